// Elements for each invocation: 4
struct Params { scale: f32, n: u32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<vec2u>;
@group(0) @binding(2) var<storage, read_write> y: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if 4u * id.x >= params.n { return; }
    let halves = x[id.x];
    let v = vec4f(unpack2x16float(halves.x), unpack2x16float(halves.y)) * params.scale;
    let size = min(abs(v), vec4f(448.0));
    let bits = bitcast<vec4u>(size);
    let normal = ((bits + 0x7FFFFu + ((bits >> vec4u(20u)) & vec4u(1u))) >> vec4u(20u)) - 960u;
    let magnitude = select(normal, vec4u(round(size * 512.0)), size < vec4f(0.015625));
    let code = magnitude | ((bitcast<vec4u>(v) >> vec4u(24u)) & vec4u(0x80u));
    y[id.x] = code.x | (code.y << 8u) | (code.z << 16u) | (code.w << 24u);
}
