struct Params { scale: f32, rows: u32, columns: u32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> steps: array<i32>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.y >= params.rows || id.x >= params.columns { return; }
    let c = vec2f(id.xy) * params.scale - vec2f(2.0, 1.25);
    var z = vec2f();
    var count = 0;
    while count < 200 && dot(z, z) < 4.0 {
        z = vec2f(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c;
        count++;
    }
    steps[id.y * params.columns + id.x] = count;
}
