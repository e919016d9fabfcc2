import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import shipped
from support import SAMPLES, need, need_backend

from transpile.backends.cpu import compiler

RUNTIME = (Path(__file__).parent / "runtime.h").read_text(encoding="utf-8")
SAMPLE_OUTPUT = "y[999] = 1999\nspeed after a second's fall = 9.81\n"
MAIN = r"""
#include <cstdio>
#include "kernels.hpp"
#include "twin.hpp"
#include "in_place.hpp"

static void show(const char* label, const tp_host::Status& status, float value = 0) {
    std::printf("%s: %s %g\n", label, status.ok() ? "ok" : status.message.c_str(), value);
}

template <int Rank>
static void show(const long long (&dim)[Rank]) {
    const auto at = tp_host::geometry(dim, 256, Rank == 2 || Rank == 3 ? dim3(0, 0, 0) : dim3(256));
    std::printf("geometry: ((%u, %u, %u), (%u, %u, %u))\n",
                at.grid.x, at.grid.y, at.grid.z, at.block.x, at.block.y, at.block.z);
}

int main() {
    using namespace kernels;
    alignas(16) static float x[1001], y[1001], dx[1001], dy[1001];
    for (int i = 0; i < 1001; i++) x[i] = i, dy[i] = 1;
    const tp_host::Array<float> whole = {x, sizeof x / sizeof *x};
    tp_host::Status status = launch_saxpy(0, 999, 2, whole, {y, 1001});
    show("aligned", status, y[998] + y[999]);
    status = launch_saxpy(0, 999, 2, {x + 1, 1000}, {y + 1, 1000});
    show("unaligned", status, y[999] + y[1000]);
    status = launch_saxpy_grad(0, 999, 2, whole, {y, 1001}, {dx, 1001}, {dy, 1001});
    show("gradient", status, dx[998] + dx[999]);
    status = twin_twin::launch_twin_saxpy(0, 1, 5, {x + 1, 1}, {y + 1000, 1});
    show("twin", status, y[1000]);
    status = same_in_place::launch_same_saxpy(0, 1, 2, {y + 1000, 1}, {y + 1000, 1});
    show("in place", status, y[1000]);
    show("not in place", same_in_place::launch_same_saxpy(0, 1, 2, {x, 1}, {y, 1}));
    show("empty", launch_saxpy(0, 0, 2, {}, {}));
    show("overlap", launch_saxpy(0, 1, 2, {x, 10}, {x + 9, 10}));
    show("adjacent", launch_saxpy(0, 1, 0, {x, 10}, {x + 10, 10}));
    show("null", launch_saxpy(0, 1, 2, {nullptr, 1}, {y, 1}));
    show("negative", launch_saxpy(0, 1, 2, {x, -1}, {y, 1}));
    show("too many", launch_saxpy(0, 1LL << 32, 2, {x, 1}, {y, 1}));

    Mix mixes[40] = {}, mix = {8, {}, 100};
    mixes[39].offset.z = 3;
    show("expectation", launch_fill(0, 3, 40, {y, 3, 40}, __float2half_rn(0.5f), {mixes, 40}, mix, 2));
    mix.flag = 7;
    status = launch_fill(0, 3, 40, {y, 3, 40}, __float2half_rn(0.5f), {mixes, 40}, mix, 2);
    show("structs", status, y[119]);

    tp_bfloat16 codes[16] = {};
    codes[15].bits = 0x4040;
    show("ragged", launch_max_kernel(0, 15, {codes, 16}, {y, 16}));
    status = launch_max_kernel(0, 16, {codes, 16}, {y, 16});
    show("blocks", status, y[8]);
    GEOMETRY
}
"""
EXPECTED = """\
aligned: ok 1996
unaligned: ok 1998
gradient: ok 2
twin: ok 5
in place: ok 15
not in place: y must be the same array as x 0
empty: ok 0
overlap: y is written, and overlaps x 0
adjacent: ok 0
null: x has elements, but is a null pointer 0
negative: x has a negative extent, or is too large 0
too many: dim is negative, or too large 0
expectation: kernels.py:23:5: expect_eq failed 0
structs: ok 401.5
ragged: dim must be a multiple of 8 0
blocks: ok 3
"""


@pytest.fixture(scope="module")
def emitted(tmp_path_factory):
    folder, common = tmp_path_factory.mktemp("cpp"), ["--host", "cpp", "-t", "cuda", "-t", "hip"]
    shipped.emit(folder, "twin.py", shipped.KERNELS, *common, "--prefix", "twin_")
    shipped.emit(folder, "in_place.py", shipped.KERNELS, *common, "-k", "saxpy", "--prefix", "same_", "--alias", "y=x")
    texts = shipped.emit(folder, "kernels.py", shipped.KERNELS, *common, "--grad")
    shown = "".join(f"show<{len(dim)}>({{{', '.join(map(str, dim))}}});" for dim in shipped.DIMS)
    return texts | {"main.cpp": MAIN.replace("GEOMETRY", shown)}


def run_on_the_shim(texts, target, folder):
    """Builds main.cpp and each kernel file as a translation unit of its own, and gives the program's output."""
    need_backend(f"{target}-cpu")
    suffix, flags = (".cu", []) if target == "cuda" else (".hip", ["-D__HIP_PLATFORM_AMD__", "-DSHIM_WARP_SIZE=64"])
    units = {f"{name}.cpp": f'#include "{name}"\n' for name in texts if name.endswith(suffix)}
    files = {**texts, **units, "runtime.h": RUNTIME, "cuda_runtime.h": ""}
    program = folder / "program"
    shutil.copy(compiler.find().build(files, ".exe", ["-I.", "-include", "runtime.h", "-O0", "-w", *flags]), program)
    program.chmod(0o755)
    return subprocess.run([program], capture_output=True, text=True, check=True, timeout=60).stdout


@pytest.mark.parametrize("target", ["cuda", "hip"])
def test_launchers_check_their_arguments_and_run(emitted, target, tmp_path):
    geometry = "".join(f"geometry: {shipped.planned(dim)}\n" for dim in shipped.DIMS)
    assert run_on_the_shim(emitted, target, tmp_path) == EXPECTED + geometry


def write_files(texts, folder):
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")


def test_nvcc_compiles_and_links_them_with_no_warning(emitted, tmp_path):
    need(shutil.which("nvcc"), "nvcc is not installed")
    write_files(emitted, tmp_path)
    command = ["nvcc", "-std=c++17", "-x", "cu", "-Werror", "all-warnings", "main.cpp", "kernels.cu", "twin.cu"]
    done = subprocess.run([*command, "in_place.cu"], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 and not done.stderr, done.stderr


def test_the_sample_runs_on_the_shim(tmp_path):
    for stem in ("saxpy", "particles"):
        texts = shipped.emit(tmp_path, None, SAMPLES / f"{stem}.py", "--host", "cpp", "-t", "cuda")
    main = (SAMPLES / "cmake" / "main.cpp").read_text(encoding="utf-8")
    assert run_on_the_shim(texts | {"main.cpp": main}, "cuda", tmp_path) == SAMPLE_OUTPUT


def build_the_sample(folder, gpu):
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    for arguments in (["-S", SAMPLES / "cmake", "-B", folder, f"-DGPU={gpu}"], ["--build", folder]):
        done = subprocess.run(["cmake", *arguments], env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr
    return folder / "simulate"


def test_the_sample_builds_with_cmake_and_nvcc(tmp_path):
    need(shutil.which("nvcc") and shutil.which("cmake"), "nvcc or CMake is not installed")
    assert build_the_sample(tmp_path / "a build", "CUDA").exists()


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "program"), [("cuda", "nvcc"), ("hip", "hipcc")])
def test_the_sample_runs_on_a_gpu(tmp_path, name, program):
    need_backend(name)
    need(shutil.which(program) and shutil.which("cmake"), f"{program} or CMake is not installed")
    assert subprocess.check_output([build_the_sample(tmp_path, name.upper())], text=True) == SAMPLE_OUTPUT
