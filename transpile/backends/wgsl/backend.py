"""Builds shaders with wgpu."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import Any

from transpile.backends.base import Backend, Program, Status
from transpile.backends.plan import failed_expectation
from transpile.backends.wgsl.device import INSTALL, SETUP, Device, find_device, library
from transpile.backends.wgsl.launch import Pipelines, Run
from transpile.errors import BackendUnavailable, CompileError, refuse
from transpile.ir.nodes import Kernel
from transpile.launch import Launch
from transpile.targets import Options, Source


class WgslBackend(Backend):
    name = "wgsl"
    target = "wgsl"
    # On a software adapter, nothing stops an endless loop.
    runs_in_process = True

    def status(self) -> Status:
        compiler = ""
        try:
            compiler = f"wgpu {library().__version__}"
            device = find_device()
        except BackendUnavailable as error:
            return Status(problem=str(error), fix=SETUP if compiler else INSTALL)
        return Status(compiler, device.description, device.hardware)

    def emit(self, kernels: Sequence[Kernel], options: Options) -> list[Source]:
        with contextlib.suppress(BackendUnavailable):
            options = options._replace(emulate_half=options.emulate_half or not find_device().has_half)
        return super().emit(kernels, options)

    def load(self, kernels: Sequence[Kernel], sources: Sequence[Source]) -> Program:
        device, by_name = find_device(), {name: source for source in sources for name in source.entries}
        return WgslProgram(device, {kernel.name: _build(device, kernel, by_name[kernel.name]) for kernel in kernels})


def _build(device: Device, kernel: Kernel, source: Source) -> Pipelines:
    entry = source.entries[kernel.name]
    if missing := set(entry["features"]) - set(device.handle.features):
        raise BackendUnavailable(f"{device.description} lacks {', '.join(sorted(missing))}: emulate half instead")
    try:
        return Pipelines(device.handle, source.text, entry)
    except library().GPUError as error:
        raise _rejection(kernel, source, error) from None


def _rejection(kernel: Kernel, source: Source, error: Any) -> CompileError:
    """wgpu's complaint, at the Python line that the shader's line came from."""
    log = str(error).strip()
    lines = (int(number) for number in re.findall(r"^\s*(\d+) │", log, re.MULTILINE))
    span = next((source.origins[line] for line in reversed(list(lines)) if line in source.origins), kernel.span)
    return refuse(span, f"wgpu rejected {source.name}:\n{log[:2000]}", reason="vendor")


class WgslProgram(Program):
    def __init__(self, device: Device, pipelines: dict[str, Pipelines]) -> None:
        self._device = device.handle
        self._pipelines = pipelines

    def launch(self, kernel: Kernel, launch: Launch) -> None:
        pipelines = self._pipelines[kernel.name]
        with contextlib.closing(Run(self._device, pipelines, kernel, launch)) as run:
            run.submit()
            if code := run.status():
                raise failed_expectation(kernel, pipelines.entry, code)
            run.download()

    def time(self, kernel: Kernel, launch: Launch, repeats: int) -> list[float]:
        with contextlib.closing(Run(self._device, self._pipelines[kernel.name], kernel, launch)) as run:
            return [run.time() for _ in range(repeats)]
