@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> total: array<atomic<u32>>;

var<workgroup> part: array<f32, 256>;

fn add(at: u32, value: f32) {
    var seen = atomicLoad(&total[at]);
    loop {
        let swap = atomicCompareExchangeWeak(&total[at], seen, bitcast<u32>(bitcast<f32>(seen) + value));
        if swap.exchanged { break; }
        seen = swap.old_value;
    }
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) t: u32) {
    part[t] = x[id.x];
    workgroupBarrier();
    for (var stride = 128u; stride > 0u; stride >>= 1u) {
        if t < stride { part[t] += part[t + stride]; }
        workgroupBarrier();
    }
    if t == 0u { add(0u, part[0]); }
}
