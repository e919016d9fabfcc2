// The matrices are square.
struct Params { n: u32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> c: array<f32>;

var<workgroup> left: array<array<f32, 16>, 16>;
var<workgroup> right: array<array<f32, 16>, 16>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) t: vec3u) {
    var total = 0.0;
    for (var base = 0u; base < params.n; base += 16u) {
        left[t.y][t.x] = a[id.y * params.n + base + t.x];
        right[t.y][t.x] = b[(base + t.y) * params.n + id.x];
        workgroupBarrier();
        for (var k = 0u; k < 16u; k++) {
            total += left[t.y][k] * right[k][t.x];
        }
        workgroupBarrier();
    }
    c[id.y * params.n + id.x] = total;
}
