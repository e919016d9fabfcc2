"""A checked kernel: its source for each target, and its launches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from transpile.ir import nodes
from transpile.targets import Options, get_target

if TYPE_CHECKING:
    from transpile.backends import Program
    from transpile.launch import Launch

Dim = int | Sequence[int]
_DEFAULTS = Options()


class Kernel:
    """Get one from `Module`. `ir` and `run` are for backends and tools, and may change between releases."""

    def __init__(self, ir: nodes.Kernel) -> None:
        self._ir = ir
        self._programs: dict[tuple[str, Options], Program] = {}

    @property
    def ir(self) -> nodes.Kernel:
        return self._ir

    @property
    def name(self) -> str:
        return self.ir.name

    def source(self, target: str, options: Options = _DEFAULTS) -> str:
        """Standalone "cuda", "hip" or "wgsl". Raises `CompileError` if the target cannot express the kernel."""
        (source,) = get_target(target).emit([self.ir], self.ir.span.file.stem, options)
        return source.text

    def launch(self, dim: Dim, *args: Any, backend: str | None = None, options: Options = _DEFAULTS) -> None:
        """Runs `dim` threads, and changes the arrays in place. If it raises, NumPy arrays are as they were.

        NumPy arrays run on the interpreter unless a backend is named.
        """
        from transpile.binding import bind

        binding = bind(self.ir, dim, args)
        self.run(binding.launch, backend or "interp", options)
        binding.write_back()

    def run(self, launch: Launch, backend: str, options: Options = _DEFAULTS) -> None:
        """Launches on arguments that are already checked."""
        program = self.program(backend, options._replace(aliases=launch.aliases))
        if all(launch.dim):
            program.launch(self.ir, launch)

    def program(self, backend: str, options: Options = _DEFAULTS) -> Program:
        """The kernel, built for a backend once."""
        if (backend, options) not in self._programs:
            from transpile.backends import get_backend

            chosen = get_backend(backend)
            self._programs[backend, options] = chosen.load([self.ir], chosen.emit([self.ir], options))
        return self._programs[backend, options]

    def __repr__(self) -> str:
        return f"<transpile.Kernel {self.name}>"
