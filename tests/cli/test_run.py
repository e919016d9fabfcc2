import io
import json
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest
from support import need_backend

from transpile.backends import get_backend
from transpile.ir.types import SCALARS
from transpile.ops.numeric import value_dtype

ECHO = """
@wp.struct
class Body:
    place: wp.vec2
    code: tp.float8_e5m2

@wp.struct
class Scene:
    bodies: wp.array[Body]
    gain: float

@wp.kernel
def values(flag: bool, big: wp.uint64, v: wp.vec3, m: wp.mat22, body: Body, out: wp.array[wp.float64]):
    out[0] = wp.float64(flag)
    out[1] = wp.float64(big % wp.uint64(1000))
    out[2] = wp.float64(v.z)
    out[3] = wp.float64(m[1, 0])
    out[4] = wp.float64(body.place.y + float(body.code))

@wp.kernel
def arrays(grid: wp.array2d[float], points: wp.array[wp.vec2], picks: wp.array[wp.int8], codes: wp.array[tp.bfloat16]):
    pass

@wp.kernel
def scenes(scene: Scene, file: wp.array[float]):
    i = wp.tid()
    file[i] = (scene.bodies[i].place.x + float(scene.bodies[i].code)) * scene.gain
"""
ARRAYS = "run kernels.py -k arrays -o out.npz grid=none points=none picks=none codes=none"


@pytest.fixture
def run(command):
    """Runs a line, in which a later NAME=VALUE takes the place of an earlier one, and returns the saved arrays."""

    def run(line):
        command(*{word.partition("=")[0] if "=" in word else at: word for at, word in enumerate(line.split())}.values())
        with np.load("out.npz") as saved:
            return dict(saved)

    return run


def test_it_prints_what_was_written_on_any_backend(command, kernels, backend):
    kernels("saxpy")
    done = command("run", "kernels.py", "--dim", 3, "-b", backend, "a=-2", "x=1,2,3", "y=ones:3")
    assert (done.stdout, done.stderr) == ("y = [-1., -3., -5.]\n", "")


def test_values(run, write):
    write(ECHO)
    given = f"flag=True big={2**64 - 1} v=1,2,-inf m=1,2,0x10,4 body.place=0,.5 body.code=1e9 out=zeros:5"
    assert run(f"run kernels.py -k values -o out.npz {given}")["out"].tolist() == [1, 615, -np.inf, 16, 57344.5]


def test_generators(run, write):
    write(ECHO)
    saved = run(f"{ARRAYS} grid=range:2,3 points=full:4:2.5 picks=random:500 codes=ones:2")
    assert saved["grid"].tolist() == [[0, 1, 2], [3, 4, 5]] and saved["points"].tolist() == [[2.5, 2.5]] * 4
    assert (saved["picks"].min(), saved["picks"].max() > 120, saved["codes"].tolist()) == (0, True, [0x3F80] * 2)
    assert run(f"{ARRAYS} picks=full:2:0x10")["picks"].tolist() == [16, 16]
    line = f"{ARRAYS} grid=random:30,30 points=random:450,2:-3:-1 picks=random:99:-2:2"
    saved = run(line)
    assert 0 <= saved["grid"].min() < 0.02 and 0.98 < saved["grid"].max() <= 1
    assert -3 <= saved["points"].min() < saved["points"].max() <= -1 and set(saved["picks"]) == {-2, -1, 0, 1}
    assert np.array_equal(run(f"{line} picks=none")["grid"], saved["grid"])
    assert not np.array_equal(run(f"{line} --seed 1")["grid"], saved["grid"])


def test_one_array_for_two_parameters(run, kernels):
    kernels("saxpy")
    saved = run("run kernels.py --dim 2 -o out.npz a=2 x=same:y y=1,2")
    assert saved["x"].tolist() == saved["y"].tolist() == [3, 6]


def test_structs_come_whole_or_by_field_and_assignments_win(run, write):
    write(ECHO)
    bodies = np.zeros(2, [("code", ml_dtypes.float8_e5m2), ("place", ">f4", 2)])
    bodies["code"], bodies["place"][:, 0] = [0.5, 1], [10, 20]
    line = "run kernels.py -k scenes --dim 2 -o out.npz file=zeros:2"
    np.savez("whole.npz", **{"scene.bodies": bodies, "scene.gain": 2.0})
    assert run(f"{line} --inputs whole.npz")["file"].tolist() == [21, 42]
    assert run(f"{line} --inputs out.npz scene.gain=4")["file"].tolist() == [42, 84]
    np.savez("fields.npz", **{"scene.bodies.place": bodies["place"], "scene.gain": 2})
    assert run(f"{line} --inputs fields.npz scene.bodies.code=1,2 scene.gain=1")["file"].tolist() == [11, 22]


def test_every_number_format_passes_through_files_without_loss(run, write):
    types = {name: type for name, type in SCALARS.items() if name != "bool"}
    parameters = ", ".join(f"{name}_: wp.array[tp.{name}]" for name in types)
    write(f"@wp.kernel\ndef k({parameters}):\n    pass")
    random, codes = np.random.default_rng(0), {}
    for name, type in types.items():
        codes[name] = random.integers(0, 1 << type.bits, 4096, f"u{type.size}")
        np.save(name, codes[name].view(value_dtype(type)))
    first = run("run kernels.py -o out.npz " + " ".join(f"{name}_={name}.npy" for name in types))
    for saved in (first, run("run kernels.py -o out.npz --inputs out.npz")):
        assert {name: saved[f"{name}_"].tobytes() for name in types} == {n: c.tobytes() for n, c in codes.items()}


def test_files_in_any_order_of_axes_and_bytes(run, write):
    write(ECHO)
    grid = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.save("grid.npy", np.asfortranarray(grid.astype(">f4")))
    np.savez_compressed("in.npz", points=np.asfortranarray(grid.T))
    saved = run("run kernels.py -k arrays -o out.npz --inputs in.npz grid=grid.npy picks=none codes=none")
    assert np.array_equal(saved["grid"], grid) and np.array_equal(saved["points"], grid.T)


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


GOOD = npy(np.zeros(4, np.float32))
BAD_FILES = {
    "float64": npy(np.zeros(4)),
    "shape": npy(np.zeros((2, 2), np.float32)),
    "<U1": npy(np.array(["a"])),
    "cut short": GOOD[:-1],
    "cut short:": GOOD.replace(b"(4,), }" + b" " * 9, b"(2000000000,), }"),
    "the limit": GOOD.replace(b"(4,), }" + b" " * 12, b"(4000000000000,), }"),
    "damaged": GOOD[:20],
    "is damaged": GOOD.replace(b"(4,)", b"(-4)"),
    "header": np.lib.format.magic(2, 0) + (100_001).to_bytes(4, "little") + b"-" * 100_000 + b"1",
    "pickled": npy(np.array([Trap()])),
    ".npy format": pickle.dumps(Trap()),
    "not in": b"",
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_a_bad_data_file_names_the_parameter_and_runs_nothing(command, kernels, tmp_path, words):
    kernels("saxpy")
    (tmp_path / "data.npy").write_bytes(BAD_FILES[words])
    with zipfile.ZipFile("data.npz", "w") as archive:
        archive.writestr("x.npy", BAD_FILES[words])
    (tmp_path / "out.npz").write_text("earlier")
    for given in ("x=data.npy", "--inputs=data.npz"):
        message = command("run", "kernels.py", "--dim", 4, "a=1", "y=zeros:4", given, "-o", "out.npz", status=2).stderr
        assert "'x'" in message and words in message
    assert not (tmp_path / "sprung").exists() and (tmp_path / "out.npz").read_text() == "earlier"


def test_any_damage_to_an_archive_is_a_message(command, kernels, tmp_path):
    kernels("saxpy")
    np.savez_compressed("good.npz", x=np.ones(4, np.float32))
    good = (tmp_path / "good.npz").read_bytes()
    for at in range(0, len(good), 2):
        (tmp_path / "in.npz").write_bytes(good[:at] + bytes([good[at] ^ 0x55]) + good[at + 1 :] * (at % 10 > 0))
        # `a` is missing, so even an archive that is still sound gives status 2.
        command("run", "kernels.py", "--dim", 4, "--inputs", "in.npz", status=2)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("a=1 x=ones:4 y=ones:4", "--dim 64"),
        ("--dim 2,2 a=1 x=ones:4 y=ones:4", "1-d"),
        ("--dim -1", "whole numbers"),
        ("--dim 99999999999", "limit"),
        ("--dim 4 a=1 x=ones:4", "no value for 'y'"),
        ("--dim 4 z=1", "no parameter 'z'"),
        ("--dim 4 a=1 a=2", "'a' is given twice"),
        ("--dim 4 a=one", "'a' is float32: give a number"),
        ("--dim 4 a=1,2", "'a'"),
        ("--dim 4 x=1", "'x' is array[float32]: give a .npy file"),
        ("--dim 4 x=zeros", "write zeros:N"),
        ("--dim 4 x=zeros:2,2", "'x' is array[float32]: its shape"),
        ("--dim 4 x=zeros:2000000000", "'x' would take"),
        ("--dim 4 x=random:4:2:1", "'x'"),
        ("--dim 4 x=full:4:z", "'x'"),
        ("--dim 4 x=absent.npy", "'x': cannot read absent.npy"),
        ("--dim 4 x=same:a a=1", "'x'"),
        ("--dim 4 --inputs kernels.py", "not from an .npz"),
        ("--dim 4 -o kernels.py", "it saves an .npz"),
        ("--dim 4 -b wgsl --trace 0", "-b interp"),
        ("--dim 4 a=1 x=ones:4 y=ones:4 --trace 4", "no thread"),
    ],
)
def test_bad_arguments(command, kernels, line, words):
    kernels("saxpy")
    assert words in command("run", "kernels.py", *line.split(), status=2).stderr


def test_a_fault_saves_nothing(command, kernels, tmp_path):
    kernels("saxpy")
    done = command("run", "kernels.py", "--dim", 5, "a=1", "x=ones:4", "y=ones:5", "-o", "out.npz", status=1)
    assert done.stderr.startswith("kernels.py:6:") and not (tmp_path / "out.npz").exists()


def test_what_a_kernel_prints_comes_before_its_arrays(command, write):
    need_backend("cuda-cpu")
    write('@wp.kernel\ndef k(x: wp.array[int]):\n    wp.printf("é %d\\n", x[0])\n    x[0] = 1')
    for backend in ("interp", "cuda-cpu"):
        assert command("run", "kernels.py", "-b", backend, "x=full:1:7").stdout == "é 7\nx = [1]\n"


def test_the_deepest_chain_of_calls_reaches_the_child(command, write):
    need_backend("cuda-cpu")
    chain = "".join(
        f"@wp.func\ndef f{n + 1}(x: int):\n    if x > 0:\n        return f{n}(x) + 1\n    return 0\n"
        for n in range(120)
    )
    write(
        f"@wp.func\ndef f0(x: int):\n    return x\n{chain}@wp.kernel\ndef k(x: wp.array[int]):\n    x[0] = f120(x[0])"
    )
    assert command("run", "kernels.py", "-b", "cuda-cpu", "x=ones:1").stdout == "x = [121]\n"


def test_a_race_is_a_warning(command, write):
    write("@wp.kernel\ndef k(x: wp.array[int]):\n    x[0] = wp.tid()")
    assert command("run", "kernels.py", "--dim", 2, "x=zeros:1").stderr.startswith("kernels.py:5:5: warning:")


def test_tracing_and_stopping_at_a_nan(command, write):
    write("@wp.kernel\ndef k(x: wp.array[float]):\n    i = wp.tid()\n    root = wp.sqrt(x[i])\n    x[i] = root")
    line = ["run", "kernels.py", "--dim", 3, "x=4,81,-1"]
    traced = command(*line, "--trace", 1).stdout.splitlines()
    assert any("root" in row and "9" in row for row in traced[:-1]) and "nan" in traced[-1]
    assert command(*line, "--stop-at-nan", status=1).stderr.startswith("kernels.py:6:")


def test_a_backend_with_no_device_is_status_3(command, kernels, monkeypatch):
    kernels("saxpy")
    monkeypatch.setattr(get_backend("hip"), "has_driver", lambda: False)
    line = ["kernels.py", "--dim", 1, "-b", "hip", "a=1", "x=ones:1", "y=ones:1"]
    assert "no AMD GPU" in command("run", *line, status=3).stderr
    command("bench", *line, status=3)


def test_bench_counts_traffic_and_compares_with_a_copy(command, kernels):
    need_backend("cuda-cpu")
    kernels("saxpy", "broken")
    line = ["bench", "kernels.py", "-b", "cuda-cpu", "--repeats", 3, "--dim", 1000, "x=random:1000", "y=zeros:1000"]
    (row,) = json.loads(command(*line, "--json", status=1).stdout)["results"]
    assert (row["kernel"], row["dim"], row["repeats"], row["bytes"]) == ("saxpy", [1000], 3, 12_000)
    assert row["gb_per_second"] == pytest.approx(12_000 / row["median_seconds"] / 1e9)
    assert row["share_of_copy"] == pytest.approx(row["gb_per_second"] / row["copy_gb_per_second"])
    assert "emulation" in command(*line, "-k", "saxpy").stdout


def test_bench_takes_more_traffic_than_one_wgsl_binding_holds(command, write):
    need_backend("wgsl")
    write("@wp.kernel\ndef k(x: wp.array[float], y: wp.array[float]):\n    y[0] += x[0]")
    line = ["bench", "kernels.py", "-b", "wgsl", "--repeats", 1, "x=zeros:25000000", "y=zeros:25000000", "--json"]
    (row,) = json.loads(command(*line).stdout)["results"]
    assert row["bytes"] == 300_000_000


def test_compiled_code_that_crashes_is_a_message(cli, write):
    need_backend("cuda-cpu")
    write("@wp.kernel\ndef k(x: wp.array[float]):\n    x[0] = 1.0\n    x[wp.tid() + 2000000000] = 1.0")
    for name in ("run", "bench"):
        done = cli(name, "kernels.py", "-b", "cuda-cpu", "--dim", 1, "x=zeros:1")
        assert done.returncode == 1 and "interp" in done.stderr
