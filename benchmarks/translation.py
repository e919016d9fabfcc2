"""Median wall time of a whole process, from its start to CUDA source or to sm_90 machine code on disk. The files hold
renamed copies of the suite's kernels, and Warp makes no backward pass. Bytecode caches are warm on both sides; for
machine code, every cache of transpile and of Warp is cold. Warp makes one cubin on one core; transpile makes one for
each 32 kernels, on every core.
"""

from __future__ import annotations

import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import peers
from benchmarks.suite.cases import FOLDER
from benchmarks.table import Row, race, seconds

_TABLE = "Translation, against Warp"
_ORDER = ("saxpy", "particles", "stencil", "gelu_half", "histogram", "nbody", "mandelbrot", "swish", "springs")
# Warp has no public way to make source alone, so this calls what its own build calls.
_WARP_SOURCE = """
import warp, many
module = warp.get_module("many")
text = warp._src.context.ModuleBuilder(module, module.resolve_options(warp.config)).codegen("cuda")
open("warp.cu", "w").write(text)
"""
_WARP_CUBIN = """
import os, warp, many
warp.config.kernel_cache_dir = os.environ["TRANSPILE_CACHE"]
warp.compile_aot_module(many, arch=90, use_ptx=False)
"""


def kernel_file(count: int) -> str:
    """`count` kernels, which take the suite's in turn."""
    head, *declarations = re.split(r"\n\n\n(?=@)", (FOLDER / "kernels.py").read_text("utf-8"))
    by_name = {re.findall(r"def (\w+)", text)[0]: text for text in declarations}
    names = itertools.islice(itertools.cycle(_ORDER), count)
    copies = [by_name[name].replace(f"def {name}(", f"def {name}_{number}(") for number, name in enumerate(names)]
    return "\n\n\n".join([head, by_name["gelu"], *copies]) + "\n"


def rows() -> Iterator[Row]:
    if not peers.installed("warp"):
        yield Row(_TABLE, "all", None, None, "Warp", note="Warp is not installed")
        return
    warp, ours = peers.title("warp"), ["-m", "transpile"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for count, speedup, rounds in ((3, 3, 15), (200, 2, 5)):
            (folder / "many.py").write_text(kernel_file(count), "utf-8")
            emit = _process(folder, [*ours, "emit", "many.py", "-t", "cuda", "-o", "out"])
            plain = _process(folder, [*ours, "emit", "many.py", "-t", "cuda", "-o", "out", "--no-wide"])
            *times, theirs = race(emit, plain, _process(folder, ["-c", _WARP_SOURCE]), rounds=rounds)
            yield Row(_TABLE, f"{count} kernels to source", times[0], theirs, warp, speedup=speedup)
            yield Row(_TABLE, f"{count} kernels to source, `--no-wide`", times[1], theirs, warp)
        theirs = _process(folder, ["-c", _WARP_CUBIN], cold=True)()
        command = [*ours, "compile", "many.py", "-t", "cuda", "--arch", "sm_90", "-o", "out"]
        yield Row(_TABLE, "200 kernels to cubin", _process(folder, command, cold=True)(), theirs, warp, speedup=3)


def _process(folder: Path, arguments: list[str], cold: bool = False) -> Callable[[], float]:
    def run() -> float:
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        if cold:
            environment["TRANSPILE_CACHE"] = tempfile.mkdtemp(dir=folder)
        command = [sys.executable, *arguments]
        return seconds(lambda: subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True))

    return run
