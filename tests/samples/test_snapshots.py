"""The emitted code of the samples, so that a change to it is seen in review.

After a deliberate change: UPDATE_SNAPSHOTS=1 pytest tests/samples/test_snapshots.py
"""

import os
import shutil
from pathlib import Path

import pytest
from support import SAMPLES, need_compiler

import transpile
from transpile.backends import get_backend
from transpile.targets import TARGETS, Options, get_target

NAMES = sorted(path.stem for path in SAMPLES.glob("*.py") if len(transpile.load(path)))
SNAPSHOTS = Path(__file__).parent / "snapshots"


def emit(sample, target):
    module = transpile.load(SAMPLES / f"{sample}.py")
    return get_target(target).emit([module[name].ir for name in module], sample, Options())


@pytest.mark.parametrize("sample", NAMES)
def test_emitted_code_is_unchanged(sample):
    emitted = {source.name: source.text for target in TARGETS for source in emit(sample, target)}
    folder = SNAPSHOTS / sample
    if os.environ.get("UPDATE_SNAPSHOTS"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for name, text in emitted.items():
            (folder / name).write_text(text, encoding="utf-8", newline="\n")
    assert emitted == {path.name: path.read_text(encoding="utf-8") for path in folder.iterdir()}


@pytest.mark.parametrize(("target", "arch"), [("cuda", "sm_90"), ("hip", "gfx942")])
@pytest.mark.parametrize("sample", NAMES)
def test_vendor_compilers_take_it(sample, target, arch):
    need_compiler(target)
    (source,) = emit(sample, target)
    binary = get_backend(target).compile(source, arch)
    assert binary.data.startswith(b"\x7fELF") and len(binary.registers) >= len(source.entries)
