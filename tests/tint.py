"""Tint, Chrome's WGSL compiler. It rejects shaders that wgpu accepts, so every shader of the tests goes through it."""

from __future__ import annotations

import atexit
import functools
import json
import shutil
import subprocess
from pathlib import Path

_SCRIPT = Path(__file__).with_suffix(".mjs")


def missing() -> str:
    """What keeps Tint from running here, or nothing."""
    if not shutil.which("node"):
        return "Node.js is not installed"
    if not (_SCRIPT.parents[1] / "node_modules" / "webgpu").is_dir():
        return "the npm package webgpu is not installed: run `npm install`"
    return ""


@functools.cache
def _process() -> subprocess.Popen[str]:
    process = subprocess.Popen(["node", _SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
    atexit.register(process.communicate)
    return process


@functools.lru_cache(maxsize=256)
def problems(shader: str) -> tuple[str, ...]:
    """Tint's errors and warnings, each with the shader's line. They include the limits that browsers promise."""
    process = _process()
    assert process.stdin and process.stdout
    print(json.dumps(shader), file=process.stdin, flush=True)
    answer = next((line[1:] for line in process.stdout if line.startswith("=")), "")
    if not answer:
        _process.cache_clear()
        return (f"Tint stopped with status {process.wait()}",)
    lines = ["", *shader.split("\n")]
    return tuple(f"{p['line']}: {p['message']}\n{lines[p['line']]}" for p in json.loads(answer))


def validate(shader: str) -> None:
    """Raises AssertionError unless Chrome would take the shader without a warning."""
    if found := problems(shader):
        raise AssertionError("Tint rejects this shader:\n" + "\n".join(found) + "\n\n" + shader[:5000])
