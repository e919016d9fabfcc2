"""The instructions in NVIDIA's and AMD's machine code, by entry point."""

from __future__ import annotations

import importlib.util
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from transpile.errors import BackendUnavailable


def sass(cubin: bytes) -> dict[str, list[str]]:
    """Without the padding, and the branch to itself, that follow a kernel's last instruction."""
    listing = _nvidia("nvdisasm", "--print-code", cubin)
    found = {}
    for name, code in re.findall(r"^\.text\.(\w+):$(.*?)(?=^//-----|\Z)", listing, re.MULTILINE | re.DOTALL):
        opcodes = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?\w+ )?([A-Z][\w.]*)", code)
        found[name] = [opcode for opcode in opcodes if opcode != "NOP"][:-1]
    return found


def registers(cubin: bytes) -> dict[str, int]:
    listing = _nvidia("cuobjdump", "--dump-resource-usage", cubin)
    return {name: int(count) for name, count in re.findall(r"Function (\w+):\s+REG:(\d+)", listing)}


def amd(code_object: bytes, arch: str) -> dict[str, list[str]]:
    """Without `s_nop`, which is also the padding."""
    listing = _run("llvm-objdump", ["-d", f"--mcpu={arch}"], code_object, [], "install LLVM 14 or later")
    return {
        name: [opcode for opcode in re.findall(r"^\t(\w+)", code, re.MULTILINE) if opcode != "s_nop"]
        for name, code in re.findall(r"^[0-9a-f]+ <(\w+)>:$(.*?)(?=^$|\Z)", listing, re.MULTILINE | re.DOTALL)
    }


def ptx(text: str) -> dict[str, list[str]]:
    return {
        name: re.findall(r"^\s*(?:@!?%\w+\s+)?([a-z][\w.:]*)[^:\n]*;", code, re.MULTILINE)
        for name, code in re.findall(r"\.entry (\w+)\(.*?^\{(.*?)^\}", text, re.MULTILINE | re.DOTALL)
    }


def _nvidia(tool: str, option: str, cubin: bytes) -> str:
    wheels = importlib.util.find_spec("nvidia")
    roots = (wheels and wheels.submodule_search_locations) or ()
    folders = [folder for root in roots for folder in Path(root).glob("*/bin")]
    return _run(tool, [option], cubin, folders, f"pip install nvidia-cuda-{tool}")


def _run(tool: str, options: list[str], binary: bytes, folders: list[Path], fix: str) -> str:
    program = next(filter(None, (shutil.which(tool, path=folder) for folder in (*folders, None))), None)
    if not program:
        raise BackendUnavailable(f"{tool} is missing: {fix}")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "code")).write_bytes(binary)
        return subprocess.run([program, *options, path], capture_output=True, text=True, check=True).stdout
