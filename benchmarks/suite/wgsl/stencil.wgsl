struct Params { rate: f32, rows: u32, columns: u32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> heat: array<f32>;
@group(0) @binding(2) var<storage, read_write> result: array<f32>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.y >= params.rows || id.x >= params.columns { return; }
    let at = id.y * params.columns + id.x;
    var centre = heat[at];
    if id.y > 0u && id.x > 0u && id.y < params.rows - 1u && id.x < params.columns - 1u {
        let around = heat[at - params.columns] + heat[at + params.columns] + heat[at - 1u] + heat[at + 1u];
        centre += params.rate * (around - 4.0 * centre);
    }
    result[at] = centre;
}
