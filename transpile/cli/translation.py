"""What `emit` and `compile` share: from a selection to the sources and their manifest."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from transpile.cli import console
from transpile.cli.selection import Selection
from transpile.hosts import Bundle
from transpile.ir.nodes import Kernel
from transpile.targets import Options, get_target, manifest


class Translation:
    """Sorts kernels by the targets that take them, and prints the diagnostics."""

    def __init__(
        self, selection: Selection, targets: Sequence[str], strict: bool, options: Options, wrt: Sequence[str] | None
    ) -> None:
        targets = list(dict.fromkeys(targets))
        verdicts = list(selection.verdicts(targets, options, strict, wrt))
        self.failed = selection.report(verdicts) > 0
        self.stem = Path(selection.path).stem
        self.options = options
        self._sound = {verdict.name for verdict in verdicts if not verdict.failed}
        self.kernels = [verdict.kernel for verdict in verdicts if verdict.kernel and verdict.targets]
        taken = {target: [v.kernel for v in verdicts if v.kernel and target in v.targets] for target in targets}
        self.by_target = {target: kernels for target, kernels in taken.items() if kernels}
        if not verdicts and not self.failed:
            console.note(f"error: {selection.path} has no kernels\nhelp: decorate a function with @wp.kernel")
        if self.kernels and not self.failed:
            _check_parameters(self.kernels, options, wrt or ())

    def bundle(self) -> Bundle:
        stem, options = self.stem, self.options
        sources = {name: get_target(name).emit(kernels, stem, options) for name, kernels in self.by_target.items()}
        return Bundle(stem, manifest.build(stem, self.kernels, sources, options), sources, self.kernels, options)

    def may_replace(self, old_manifest: Path) -> bool:
        """A refused kernel does not keep the others from being written, unless earlier output would lose it."""
        if not self.failed:
            return True
        try:
            lost = [name for name in json.loads(old_manifest.read_bytes())["kernels"] if name not in self._sound]
        except (OSError, ValueError, KeyError, TypeError):
            return True
        if lost:
            console.note(f"error: {old_manifest.parent} is left as it was, since it would lose {console.some(lost)}")
            console.note("help: fix the errors, or name the other kernels with -k")
        return not lost


def _check_parameters(kernels: Sequence[Kernel], options: Options, wrt: Sequence[str]) -> None:
    """A kernel ignores names that it lacks, so a misspelt one would otherwise pass unnoticed."""
    scopes = [{*dict(kernel.signature), *(param.name for param in kernel.params)} for kernel in kernels]
    for option, groups in (("--alias", options.aliases), ("--wrt", [(name,) for name in wrt])):
        for names in groups:
            if not any(scope.issuperset(names) for scope in scopes):
                wanted = " and ".join(f"a parameter {name!r}" for name in names)
                raise click.BadParameter(f"no kernel has {wanted}", param_hint=option)
