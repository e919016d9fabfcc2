"""What NVRTC and hipRTC share: one C interface under two prefixes, called in a child process, behind the cache.

The child keeps a compiler's crash from being ours. hipRTC aborts on an architecture that it does not know.
"""

from __future__ import annotations

import ctypes
import json
import os
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from transpile.toolchains import Missing, cache, workers

in_worker = workers.Pool().call
_EMPTY_KERNEL = 'extern "C" __global__ void empty() {}\n'
# The source's name in logs. The user's would make cache entries differ for no reason.
_NAME = "source"
# NVRTC writes "source(3): error: ...", and clang "/tmp/.../source:3:7: error: ...".
_ERROR = re.compile(rf"\b{_NAME}[(:](\d+)(?:\)|:\d+): (?:fatal |catastrophic )?error(?: #\S+)?: (.*)")


class Compiled(NamedTuple):
    """`registers` is for each entry point: per thread on NVIDIA, vector registers on AMD."""

    data: bytes
    registers: dict[str, int]


class Rejected(Exception):
    """The compiler refused the source, or crashed on it. `line` is in the source, or 0 if it named none."""

    def __init__(self, message: str, line: int = 0, log: str = "") -> None:
        super().__init__(message)
        self.line = line
        self.log = log


class UnknownArchitecture(ValueError):
    pass


class Compiler(ABC):
    """One installed run-time compiler."""

    title: str
    prefix: str
    # What the C interface calls the machine code.
    product: str
    suffix: str
    default_arch: str
    arch_pattern: str

    def __init__(self, library: str) -> None:
        # Through a link in another folder, it would not find the libraries beside it, and would crash.
        self.library = str(Path(library).resolve())
        try:
            self.version = in_worker(_version, self.library, self.prefix)
        except OSError as error:
            raise Missing(f"{self.title} at {library} cannot be loaded: {error}") from error

    @property
    @abstractmethod
    def description(self) -> str:
        """Its name and version."""

    @abstractmethod
    def options(self, arch: str) -> list[str]:
        """The flags that choose the architecture, find the vendor's headers, and make it report registers."""

    @abstractmethod
    def registers(self, log: str) -> dict[str, int]: ...

    def compile(self, text: str, arch: str | None = None, flags: Sequence[str] = ()) -> Compiled:
        """Machine code for `text`. Raises `Rejected` or `UnknownArchitecture`. Several threads may call at once."""
        arch = arch or self.default_arch
        unknown = UnknownArchitecture(f"{self.description} does not know the architecture {arch!r}")
        if not re.fullmatch(self.arch_pattern, arch):
            raise unknown
        try:
            return self._cached(text, [*self.options(arch), *flags])
        except Rejected as rejected:
            if not rejected.line and self._works(self.default_arch) and not self._works(arch):
                raise unknown from None
            raise

    def _works(self, arch: str) -> bool:
        try:
            self._cached(_EMPTY_KERNEL, self.options(arch))
        except Rejected:
            return False
        return True

    def _cached(self, text: str, options: list[str]) -> Compiled:
        file = Path(self.library)
        key = [self.description, file.name, str(file.stat().st_size), *options, text]
        registers, _, data = cache.cached(key, lambda: self._build(text, options)).partition(b"\n")
        return Compiled(data, json.loads(registers))

    def _build(self, text: str, options: list[str]) -> bytes:
        try:
            with tempfile.TemporaryDirectory(prefix="transpile-", ignore_cleanup_errors=True) as scratch:
                data, log = in_worker(_compile, self.library, self.prefix, self.product, text, options, scratch)
        except workers.Crashed as crash:
            raise Rejected(f"{self.title} {crash}", log=crash.output) from None
        if data is not None:
            return json.dumps(self.registers(log)).encode() + b"\n" + data
        if located := _ERROR.search(log):
            raise Rejected(f"{self.title}: {located[2]}", int(located[1]), log)
        errors = [line for line in log.splitlines() if re.search("error|fatal", line, re.IGNORECASE)]
        raise Rejected(f"{self.title}: {errors[0].strip() if errors else 'compilation failed'}", log=log)


def _version(library: str, prefix: str) -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    ctypes.CDLL(library)[prefix + "Version"](ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def _compile(
    library: str, prefix: str, product: str, text: str, options: list[str], scratch: str
) -> tuple[bytes | None, str]:
    """The machine code, or None, and the log."""
    os.environ["TMPDIR"] = scratch  # A compiler that crashes leaves its files behind.
    functions = ctypes.CDLL(library)
    program = ctypes.c_void_p()

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        functions[f"{prefix}Get{what}Size"](program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value + 1)
        functions[f"{prefix}Get{what}"](program, buffer)
        return buffer.raw[: size.value]

    if functions[prefix + "CreateProgram"](ctypes.byref(program), text.encode(), _NAME.encode(), 0, None, None):
        return None, "error: cannot create a program"
    try:
        encoded = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
        failed = functions[prefix + "CompileProgram"](program, len(options), encoded)
        return None if failed else fetch(product), fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
    finally:
        functions[prefix + "DestroyProgram"](ctypes.byref(program))
