// Calls the kernels of two files through their launchers. TP_VENDOR(Name) is cudaName or hipName.
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "particles.hpp"
#include "saxpy.hpp"

static void require(const tp_host::Status& status) {
    if (status.ok()) return;
    std::fprintf(stderr, "error: %s\n", status.message.c_str());
    std::exit(1);
}

// Memory that both the host and the GPU can use.
template <typename Element>
static Element* allocate(int count) {
    void* memory = nullptr;
    require(tp_host::checked(TP_VENDOR(MallocManaged)(&memory, count * sizeof(Element))));
    return static_cast<Element*>(memory);
}

int main() {
    const int n = 1000;
    tp_host::Stream stream;
    require(tp_host::checked(TP_VENDOR(StreamCreate)(&stream)));

    float *x = allocate<float>(n), *y = allocate<float>(n);
    auto* cloud = allocate<particles::Particle>(n);
    for (int i = 0; i < n; i++) {
        x[i] = i;
        y[i] = 1;
        cloud[i] = {{0, 10, 0}, {0, 0, 0}, 1};
    }

    require(saxpy::launch_saxpy(stream, n, 2.0f, {x, n}, {y, n}));
    const particles::World vacuum = {0.0f, 0.8f};
    for (int frame = 0; frame < 100; frame++) {
        require(particles::launch_step(stream, n, {cloud, n}, vacuum, 0.01f));
    }
    require(tp_host::checked(TP_VENDOR(StreamSynchronize)(stream)));

    std::printf("y[%d] = %g\n", n - 1, y[n - 1]);
    std::printf("speed after a second's fall = %.2f\n", std::fabs(cloud[n - 1].velocity.y));
}
