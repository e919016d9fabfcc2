struct Params { n: u32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> ends: array<u32>;
@group(0) @binding(2) var<storage, read> position: array<f32>;
@group(0) @binding(4) var<storage, read_write> adj_position: array<atomic<u32>>;
@group(0) @binding(5) var<storage, read_write> adj_energy: array<f32>;

fn add(at: u32, value: f32) {
    var seen = atomicLoad(&adj_position[at]);
    loop {
        let swap = atomicCompareExchangeWeak(&adj_position[at], seen, bitcast<u32>(bitcast<f32>(seen) + value));
        if swap.exchanged { break; }
        seen = swap.old_value;
    }
}

fn place(i: u32) -> vec3f {
    return vec3f(position[3u * i], position[3u * i + 1u], position[3u * i + 2u]);
}

fn push(i: u32, amount: vec3f) {
    add(3u * i, amount.x);
    add(3u * i + 1u, amount.y);
    add(3u * i + 2u, amount.z);
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.n { return; }
    let a = ends[2u * id.x];
    let b = ends[2u * id.x + 1u];
    let along = place(a) - place(b);
    let size = length(along);
    let amount = along * select(0.0, adj_energy[id.x] * (size - 1.0) / size, size > 0.0);
    adj_energy[id.x] = 0.0;
    push(a, amount);
    push(b, -amount);
}
