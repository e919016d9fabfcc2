@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

var<workgroup> most: array<f32, 256>;
var<workgroup> sum: array<f32, 256>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) t: u32) {
    let value = x[id.x];
    most[t] = value;
    workgroupBarrier();
    for (var stride = 128u; stride > 0u; stride >>= 1u) {
        if t < stride { most[t] = max(most[t], most[t + stride]); }
        workgroupBarrier();
    }
    let weight = exp(value - most[0]);
    sum[t] = weight;
    workgroupBarrier();
    for (var stride = 128u; stride > 0u; stride >>= 1u) {
        if t < stride { sum[t] += sum[t + stride]; }
        workgroupBarrier();
    }
    y[id.x] = weight / sum[0];
}
