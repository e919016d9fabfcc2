struct Params { n: u32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(3) var<storage, read_write> adj_x: array<f32>;
@group(0) @binding(4) var<storage, read_write> adj_y: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.n { return; }
    let v = x[id.x];
    let gate = 1.0 / (1.0 + exp(-v));
    adj_x[id.x] += adj_y[id.x] * gate * (1.0 + v * (1.0 - gate));
    adj_y[id.x] = 0.0;
}
