"""The builtins that are written in the kernel language. They are read once, and shared by every file."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from transpile import syntax
from transpile.check.helpers import Helper, Overload
from transpile.check.modules import Module
from transpile.check.scopes import Site
from transpile.check.values import ABSENT, Value

if TYPE_CHECKING:
    from transpile.check.program import Program

FOLDER = Path(__file__).parents[1] / "prelude"


class _File(Module):
    """A function's overloads can be in several files, and each file sees the others' functions."""

    def resolve(self, name: str, at: object, now: bool) -> Value:
        if self.program.prelude_helper(name):
            return self.program.prelude_helper(name) if name.startswith("_") else ABSENT
        return super().resolve(name, None, now=False)


class Prelude:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._helpers: dict[str, Helper] = {}

    @cached_property
    def _sites(self) -> dict[str, list[Site]]:
        sites: dict[str, list[Site]] = {}
        for path in sorted(FOLDER.glob("*.py")):
            module = _File(self._program, syntax.read(path, builtin=True), path.stem)
            for position in module.bindings.decorated.get("func", ()):
                sites.setdefault(position.statement.names[0], []).append(Site(module, position))
        return sites

    def helper(self, name: str) -> Helper | None:
        if name not in self._helpers and name in self._sites:
            self._helpers[name] = Helper(name, tuple(Overload(name, site) for site in self._sites[name]))
        return self._helpers.get(name)

    def names(self) -> Iterable[str]:
        return self._sites
