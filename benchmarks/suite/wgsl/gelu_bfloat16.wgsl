// Elements for each invocation: 2
struct Params { n: u32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<u32>;
@group(0) @binding(2) var<storage, read_write> y: array<u32>;

fn gelu(v: f32) -> f32 {
    return 0.5 * v * (1.0 + tanh(clamp(0.7978846 * (v + 0.044715 * v * v * v), -15.0, 15.0)));
}

fn rounded(v: f32) -> u32 {
    let bits = bitcast<u32>(v);
    return (bits + 0x7FFFu + ((bits >> 16u) & 1u)) >> 16u;
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if 2u * id.x >= params.n { return; }
    let pair = x[id.x];
    y[id.x] = rounded(gelu(bitcast<f32>(pair << 16u))) | (rounded(gelu(bitcast<f32>(pair & 0xFFFF0000u))) << 16u);
}
