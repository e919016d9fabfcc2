"""Each case runs in a new process, limited to 2 GB of address space, at one size and at a tenth of it. The time is
the CPU time to check the file and emit all three targets, or to interpret the launch with every check on, after a
warm-up on a tiny input. The memory is the process's peak. Linear growth is 10x, and quadratic growth 100x.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.table import Row

_MEMORY_CAP = 2_000_000_000
_HEAD = "@wp.kernel\ndef {}(x: wp.array[float], y: wp.array[float]):\n    i = wp.tid()\n    v = x[i]\n"


def _kernel(body: str, name: str = "k") -> str:
    return _HEAD.format(name) + body + "    y[i] = v\n"


def _calls(depth: int) -> str:
    helpers = "".join(f"@wp.func\ndef f{n + 1}(v: float):\n    return f{n}(v) * v + {n}.0\n" for n in range(depth))
    return "@wp.func\ndef f0(v: float):\n    return v\n" + helpers + _kernel(f"    v = f{depth}(v)\n")


def _statements(count: int) -> str:
    steps = (f"    t{n} = v * {n}.5\n    if t{n} > x[i + {n}]:\n        v -= t{n}\n" for n in range(count // 3))
    return _kernel("".join(steps))


def _arms(count: int) -> str:
    return _kernel("".join(f"    {'el' * bool(n)}if i == {n}:\n        v += {n}.0\n" for n in range(count)))


# The larger size of each case, and its source at any size.
_CASES: dict[str, tuple[int, Callable[[int], str]]] = {
    "kernels": (1000, lambda count: "".join(_kernel(f"    v = v * {n}.0 + y[i]\n", f"k{n}") for n in range(count))),
    "statements": (6000, _statements),
    "nested calls": (120, _calls),
    "arms of an elif": (1500, _arms),
    "terms of a sum": (
        3000,
        lambda count: _kernel("    v = v" + "".join(f" + x[i + {n}]" for n in range(count)) + "\n"),
    ),
    "threads": (20_000_000, lambda _: _kernel("    v = 2.0 * v + y[i]\n")),
}


def rows() -> Iterator[Row]:
    for case, (size, _) in _CASES.items():
        (seconds, memory), (tenth_seconds, tenth_memory) = _in_child(case, size), _in_child(case, size // 10)
        name, peer = f"{size:,} {case}", f"{size // 10:,}"
        yield Row("Ten times the input", f"{name}: time", seconds, tenth_seconds, peer, at_most=15)
        yield Row("Ten times the input", f"{name}: memory", memory, tenth_memory, peer, "MB", at_most=15)


def _in_child(case: str, size: int) -> tuple[float, float]:
    command = [sys.executable, "-m", "benchmarks.scaling", case, str(size)]
    # OpenBLAS reserves address space for each core.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    root = Path(__file__).parents[1]
    seconds, memory = json.loads(subprocess.check_output(command, env=environment, cwd=root))
    return seconds, memory


def _measure(case: str, size: int, folder: Path) -> float:
    import transpile
    from transpile.targets import TARGETS, Options, get_target

    path = folder / f"size{size}.py"
    path.write_text("import warp as wp\n" + _CASES[case][1](size), encoding="utf-8")
    start = time.process_time()
    module = transpile.load(path)
    if case == "threads":
        import numpy as np

        module["k"].launch(size, np.ones(size, np.float32), np.ones(size, np.float32))
    else:
        for target in TARGETS:
            get_target(target).emit([module[name].ir for name in module], "scaling", Options())
    return time.process_time() - start


def _main(case: str, size: str) -> None:
    import resource

    # A new program starts with the peak of the process that launched it, but a fork starts afresh.
    if child := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    # macOS has no working limit on address space, and counts the peak in bytes.
    if sys.platform != "darwin":
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_CAP, _MEMORY_CAP))
    with tempfile.TemporaryDirectory() as folder:
        _measure(case, 3, Path(folder))
        seconds = _measure(case, int(size), Path(folder))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)]))


if __name__ == "__main__":
    _main(*sys.argv[1:])
