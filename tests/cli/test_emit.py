import json
import subprocess
import sys

import pytest
from processes import eventually
from support import need_compiler

from transpile.backends import get_backend
from transpile.targets import get_target
from transpile.toolchains import Missing


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_files_and_manifest(command, kernels, tmp_path):
    kernels("saxpy", "precise")
    done = command("emit", "kernels.py", "-o", "out", "--grad", "--wrt", "x")
    names = {"kernels.cu", "kernels.hip", "kernels.saxpy.wgsl", "kernels.saxpy_grad.wgsl", "kernels.json"}
    assert set(contents(tmp_path / "out")) == names and len(done.stdout.splitlines()) == 5
    manifest = json.loads((tmp_path / "out/kernels.json").read_text())["kernels"]
    assert list(manifest) == ["saxpy", "saxpy_grad", "precise", "precise_grad"]
    assert list(manifest["precise"]["targets"]) == ["cuda", "hip"]


def test_one_target_and_no_folder_prints_the_same_source(command, kernels, tmp_path):
    kernels("saxpy")
    command("emit", "kernels.py", "-o", "out")
    for target, name in [("cuda", "kernels.cu"), ("wgsl", "kernels.saxpy.wgsl")]:
        assert command("emit", "kernels.py", "-t", target).stdout_bytes == (tmp_path / "out" / name).read_bytes()
    assert '#line 6 "kernels.py"' in command("emit", "kernels.py", "-t", "hip", "--line-directives").stdout


def test_a_refused_kernel_spares_the_others_but_never_drops_out_of_good_files(command, kernels, tmp_path):
    kernels("saxpy", "broken")
    command("emit", "kernels.py", "-o", "out", status=1)
    assert b"saxpy" in contents(tmp_path / "out")["kernels.cu"]
    path = kernels("saxpy", "precise")
    command("emit", "kernels.py", "-o", "out")
    good = contents(tmp_path / "out")
    path.write_text(path.read_text().replace("0.1", "nowhere"))
    assert "left as it was" in command("emit", "kernels.py", "-o", "out", status=1).stderr
    path.write_text("")
    assert "no kernels" in command("emit", "kernels.py", "-o", "out", status=1).stderr
    assert contents(tmp_path / "out") == good


def test_check_finds_stale_output_and_writes_nothing(command, kernels, tmp_path):
    path, line = kernels("saxpy"), ["emit", "kernels.py", "-o", "out", "--host", "cpp"]
    assert "kernels.hpp is missing" in command(*line, "--check", status=1).stderr
    assert not (tmp_path / "out").exists()
    command(*line)
    header = tmp_path / "out/kernels.hpp"
    header.write_bytes(header.read_bytes().replace(b"\n", b"\r\n"))
    assert command(*line, "--check").output == ""
    before = contents(tmp_path / "out")
    path.write_text(path.read_text().replace("+ y", "- y"))
    assert "kernels.cu is stale" in command(*line, "--check", status=1).stderr
    assert contents(tmp_path / "out") == before


def test_watch_follows_imports_and_outlives_errors(write, tmp_path):
    write("SCALE = 2.0", "constants.py")
    source = "from constants import SCALE\n@wp.kernel\ndef k(x: wp.array[float]):\n    x[0] = SCALE"
    write(source)
    line = [sys.executable, "-m", "transpile", "emit", "kernels.py", "-t", "cuda", "-o", "out", "--watch"]
    output, log = tmp_path / "out/kernels.cu", tmp_path / "log"
    with log.open("w") as stream, subprocess.Popen(line, cwd=tmp_path, stdout=stream, stderr=stream) as watcher:
        try:
            eventually(lambda: "watching 2 files" in log.read_text())
            write("SCALE = 3.25", "constants.py")
            eventually(lambda: "3.25f" in output.read_text())
            write(source + " +")
            eventually(lambda: "kernels.py:6:" in log.read_text())
            write(source + " + x[1]")
            eventually(lambda: "x[1]" in output.read_text())
        finally:
            watcher.terminate()


def test_emit_imports_no_heavy_package(kernels, tmp_path):
    line = [sys.executable, "-X", "importtime", "-m", "transpile", "emit", kernels("saxpy"), "-t", "cuda"]
    imported = {
        row.split("|")[-1].strip() for row in subprocess.run(line, capture_output=True, text=True).stderr.split("\n")
    }
    assert "transpile.targets.cfamily.printer" in imported
    assert not imported & {"numpy", "subprocess", "importlib.metadata", "transpile.targets.wgsl.target"}


@pytest.fixture
def compilers():
    for name in ("cuda", "hip", "wgsl"):
        need_compiler(name)


def test_compile_writes_a_binary_for_each_architecture(command, kernels, tmp_path, compilers):
    kernels("saxpy")
    archs = ["--arch", "sm_80", "--arch", "sm_90", "--arch", "gfx90a:xnack-"]
    table = [line.split() for line in command("compile", "kernels.py", *archs, "-o", "out").stdout.splitlines()]
    assert [row[1:3] for row in table[1:5]] == [
        ["cuda", "sm_80"],
        ["cuda", "sm_90"],
        ["hip", "gfx90a:xnack-"],
        ["wgsl", "-"],
    ]
    binaries = json.loads((tmp_path / "out/kernels.binaries.json").read_text())["binaries"]
    assert len(binaries) == 3
    for binary, row in zip(binaries, table[1:], strict=False):
        assert (tmp_path / "out" / binary["file"]).read_bytes().startswith(b"\x7fELF")
        assert 0 < binary["registers"]["saxpy"] == int(row[3])


def test_many_kernels_become_several_binaries(command, kernels, tmp_path, compilers):
    kernels("saxpy", "precise")
    command("compile", "kernels.py", "-t", "cuda", "--arch", "sm_90", "--grad", "--part-size", 3, "-o", "out")
    binaries = json.loads((tmp_path / "out/kernels.binaries.json").read_text())["binaries"]
    assert [(binary["file"], binary["kernels"]) for binary in binaries] == [
        ("kernels.sm_90.cubin", ["saxpy", "saxpy_grad", "precise"]),
        ("kernels.part2.sm_90.cubin", ["precise_grad"]),
    ]
    assert b"precise_grad" in (tmp_path / "out/kernels.part2.sm_90.cubin").read_bytes()


def test_an_unknown_architecture_spares_the_others(command, kernels, compilers):
    kernels("saxpy")
    done = command("compile", "kernels.py", "-t", "cuda", "--arch", "sm_90", "--arch", "sm_11", status=2)
    assert "sm_11" in done.stderr and "sm_90" in done.stdout


def test_a_vendors_error_is_at_the_python_line_and_hides_no_other_kernel(
    command, kernels, tmp_path, monkeypatch, compilers
):
    kernels("saxpy", "precise")
    emit = get_target("cuda").emit
    monkeypatch.setattr(
        get_target("cuda"), "emit", lambda *args: [s._replace(text=s.text.replace("0.1", "oops")) for s in emit(*args)]
    )
    done = command("compile", "kernels.py", "-t", "cuda", "-o", "out", status=1)
    assert done.stderr.startswith("kernels.py:10:") and done.stderr.count("error: NVRTC") == 1
    assert "saxpy" in done.stdout and not (tmp_path / "out").exists()


def test_a_missing_compiler_is_status_3(command, kernels, monkeypatch, compilers):
    def missing():
        raise Missing("hipRTC is not installed", "transpile setup")

    kernels("saxpy")
    monkeypatch.setattr(get_backend("hip"), "compiler", missing)
    done = command("compile", "kernels.py", status=3)
    assert "help: transpile setup" in done.stderr and "cuda" in done.stdout
