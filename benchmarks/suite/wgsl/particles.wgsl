struct Params { dt: f32, gravity: vec3f, n: u32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> position: array<f32>;
@group(0) @binding(2) var<storage, read_write> velocity: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.n { return; }
    let at = 3u * id.x;
    let v = vec3f(velocity[at], velocity[at + 1u], velocity[at + 2u]) + params.gravity * params.dt;
    let p = vec3f(position[at], position[at + 1u], position[at + 2u]) + v * params.dt;
    velocity[at] = v.x;
    velocity[at + 1u] = v.y;
    velocity[at + 2u] = v.z;
    position[at] = p.x;
    position[at + 1u] = p.y;
    position[at + 2u] = p.z;
}
