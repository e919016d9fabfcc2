"""The kernels that a command line names, and which targets take them."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import click

import transpile
from transpile.cli import console
from transpile.errors import CompileError, Diagnostic, SourceFile, Span, refuse
from transpile.ir.nodes import Kernel
from transpile.targets import Options, get_target

if TYPE_CHECKING:
    from transpile.api.module import Module

Result = TypeVar("Result")


class Verdict(NamedTuple):
    """`kernel` is None if it is refused before any target sees it. `targets` are those that take it."""

    name: str
    span: Span
    kernel: Kernel | None
    targets: tuple[str, ...]
    diagnostics: tuple[Diagnostic, ...]
    # Why each of the other targets does not take it.
    refusals: Mapping[str, Diagnostic]

    @property
    def failed(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self.diagnostics)


@dataclass(frozen=True)
class Selection:
    """A file, how to read it, and some of its kernels: all of them if `names` is empty."""

    path: str
    names: tuple[str, ...] = ()
    define: Mapping[str, str] = field(default_factory=dict)
    include: tuple[str, ...] = ()

    @functools.cached_property
    def module(self) -> Module:
        return transpile.load(self.path, define=self.define, include=self.include)

    def kernel_names(self) -> list[str]:
        known = self.module.names
        for name in self.names:
            if not self._has(name):
                choices = f"it has {console.some(known)}" if known else "it has no kernels"
                raise click.UsageError(f"{self.path} has no kernel named {name!r}; {choices}")
        return list(self.names or known)

    def unloaded(self) -> Selection:
        """A copy that will read the file afresh, and that is small enough to send to a worker."""
        return replace(self)

    def narrowed(self) -> Selection:
        """Without the names that this file lacks."""
        return replace(self, names=tuple(name for name in self.names if self._has(name)))

    def _has(self, name: str) -> bool:
        """A name need not be a declared one: it can also call a factory, or give a generic kernel's types."""
        try:
            return name in self.module or self.module[name] is not None
        except KeyError:
            return False
        except CompileError:
            return True

    def arguments(self) -> list[str]:
        """The command-line arguments that read this file again in the same way."""
        defines = (word for name, value in self.define.items() for word in ("-D", f"{name}={value}"))
        return [self.path, *defines, *(word for folder in self.include for word in ("-I", folder))]

    def kernels(self, grad: bool = False) -> tuple[list[Kernel], int]:
        """The kernels that type-check, and the number of errors, which it prints."""
        verdicts = list(self.verdicts((), Options(), gradients=() if grad else None))
        kernels = [verdict.kernel for verdict in verdicts if verdict.kernel]
        return kernels, self.report(verdicts)

    def report(self, verdicts: Sequence[Verdict]) -> int:
        """Prints what is wrong with the file and with these kernels, and returns the number of errors."""
        for text in self.messages(verdicts):
            console.note(text)
        for name in self.module.unused_defines:
            console.note(f"warning: -D {name} had no effect on {self.path}")
        return len(self.module.errors) + sum(verdict.failed for verdict in verdicts)

    def messages(self, verdicts: Sequence[Verdict]) -> list[str]:
        """Each diagnostic once, though several kernels may call the helper that it is about."""
        diagnostics = [*self.module.errors, *(found for verdict in verdicts for found in verdict.diagnostics)]
        return list(dict.fromkeys(map(str, diagnostics)))

    def verdicts(
        self, targets: Sequence[str], options: Options, strict: bool = False, gradients: Sequence[str] | None = None
    ) -> Iterator[Verdict]:
        """One for each kernel, followed by one for its gradient if `gradients` is not None.

        A refusal by only some of the targets is a warning, unless `strict`.
        """
        names = dict.fromkeys(self.kernel_names())
        for name in names:
            span = self.module.declarations.get(name) or Span(SourceFile(self.path, ()), 1)
            verdict = _judge(name, span, lambda: self.module[name].ir, targets, options, strict)  # noqa: B023
            yield verdict
            if gradients is not None and verdict.kernel:
                make = functools.partial(_adjoint, verdict.kernel, gradients, options, names)
                yield _judge(f"{verdict.name}_grad", verdict.span, make, verdict.targets, options, strict)


def _adjoint(kernel: Kernel, wanted: Sequence[str], options: Options, taken: Container[str]) -> Kernel:
    from transpile.autodiff import adjoint

    if (name := f"{kernel.name}_grad") in taken:
        raise refuse(kernel.span, f"its gradient would be named `{name}`, as another kernel is", "rename one of them")
    names = {name for name, _ in kernel.signature} | {param.name for param in kernel.params}
    try:
        return adjoint(kernel, [name for name in wanted if name in names] if wanted else None, options.aliases)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--wrt") from error


def _judge(
    name: str, span: Span, make: Callable[[], Kernel], targets: Sequence[str], options: Options, strict: bool
) -> Verdict:
    kernel = _attempt(span, make)
    if isinstance(kernel, Diagnostic):
        return Verdict(name, span, None, (), (kernel,), dict.fromkeys(targets, kernel))
    outcomes = {t: _attempt(span, functools.partial(get_target(t).check, kernel, options)) for t in targets}
    refusals = {target: outcome for target, outcome in outcomes.items() if isinstance(outcome, Diagnostic)}
    taken = tuple(target for target in targets if target not in refusals)
    diagnostics = [warning for outcome in outcomes.values() if isinstance(outcome, list) for warning in outcome]
    for refusal in refusals.values():
        tolerated = taken and not strict and refusal.reason != console.INTERNAL
        diagnostics.append(refusal._replace(severity="warning") if tolerated else refusal)
    return Verdict(kernel.name, kernel.span, kernel, taken, tuple(dict.fromkeys(diagnostics)), refusals)


def _attempt(span: Span, step: Callable[[], Result]) -> Result | Diagnostic:
    """Even a fault of ours in one kernel must not hide the others."""
    try:
        return step()
    except CompileError as error:
        return error.diagnostic
    except (OSError, MemoryError, click.ClickException):
        raise
    except Exception as error:
        message, help = console.internal_error(error)
        return Diagnostic(span, message, help, reason=console.INTERNAL)


def kernel_files(paths: Sequence[str]) -> list[str]:
    """The files among `paths`, and the Python files in its folders."""
    found: dict[Path, str] = {}
    for path in paths:
        for file in _walk(path) if Path(path).is_dir() else [path]:
            found.setdefault(Path(file).resolve(), file)
    return list(found.values())


def _walk(root: str) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        # Not hidden folders, nor virtual environments.
        folders[:] = sorted(f for f in folders if f[0] != "." and not Path(folder, f, "pyvenv.cfg").exists())
        files = (Path(folder, name) for name in sorted(names) if name.endswith(".py") and name[0] != ".")
        yield from (str(file) for file in files if file.is_file())
