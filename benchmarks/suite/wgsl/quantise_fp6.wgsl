// Elements for each invocation: 4
struct Params { scale: f32, n: u32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> y: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if 4u * id.x >= params.n { return; }
    let v = x[id.x] * params.scale;
    let size = min(abs(v), vec4f(7.5));
    let bits = bitcast<vec4u>(size);
    let normal = ((bits + 0x7FFFFu + ((bits >> vec4u(20u)) & vec4u(1u))) >> vec4u(20u)) - 1008u;
    let magnitude = select(normal, vec4u(round(size * 8.0)), size < vec4f(1.0));
    let code = magnitude | ((bitcast<vec4u>(v) >> vec4u(26u)) & vec4u(0x20u));
    y[id.x] = code.x | (code.y << 8u) | (code.z << 16u) | (code.w << 24u);
}
