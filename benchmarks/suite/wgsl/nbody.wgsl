struct Params { n: u32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> position: array<f32>;
@group(0) @binding(2) var<storage, read_write> force: array<f32>;

fn place(i: u32) -> vec3f {
    return vec3f(position[3u * i], position[3u * i + 1u], position[3u * i + 2u]);
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.n { return; }
    let here = place(id.x);
    var total = vec3f();
    for (var j = 0u; j < params.n; j++) {
        let offset = place(j) - here;
        let inverse = inverseSqrt(dot(offset, offset) + 0.01);
        total += offset * (inverse * inverse * inverse);
    }
    force[3u * id.x] = total.x;
    force[3u * id.x + 1u] = total.y;
    force[3u * id.x + 2u] = total.z;
}
