"""The local names of one function.

Most are plain variables, which keep their first type. The others are aliases: names for arrays, tuples, functions
and the like. Those exist only while checking, so what one means must not depend on the path that a thread takes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from transpile.check.refusals import Refusal
from transpile.check.values import ABSENT, Value, describe, identity
from transpile.ir import nodes as n
from transpile.ir.types import Type

Aliases = Mapping[str, Value]


@dataclass(frozen=True)
class Unusable:
    """What an alias is when it has no one meaning."""

    why: str

    def refusal(self, name: str) -> Refusal:
        help = "use each array under a name of its own, or move this into the branches"
        return Refusal(f"`{name}` {self.why}", help, "arrays chosen at run time")


DEPENDS_ON_PATH = Unusable("refers to different things, depending on the path that a thread takes")


class Variables:
    def __init__(self) -> None:
        # By name; those that hold the leaves of an alias have dotted names.
        self.plain: dict[str, n.Var] = {}
        # Never changed in place, so that remembering its state at a branch costs nothing.
        self.aliases: Aliases = {}
        self.alias_reads: list[tuple[str, Value]] = []
        # Variables that are sure to hold a constant here, and those of them that each open block has set.
        self.known: dict[n.Var, Value] = {}
        self.ever_known: set[n.Var] = set()
        self._learnt: list[list[n.Var]] = [[]]

    def read(self, name: str) -> Value:
        value = self.aliases.get(name, ABSENT)
        if value is ABSENT:
            return self.plain.get(name, ABSENT)
        if isinstance(value, Unusable):
            raise value.refusal(name)
        self.alias_reads.append((name, value))
        return value

    def declare(self, name: str, type: Type) -> n.Var:
        """The variable of this name. One that exists must have the type."""
        var = self.plain.get(name)
        if var is None or (var.type != type and name.partition(".")[0] == "_"):
            var = self.plain[name] = n.Var(name, type)
        if var.type != type:
            help = "a variable keeps its first type: convert the value, or use another name"
            raise Refusal(f"`{name}` is {var.type}, and cannot become {type}", help)
        return var

    def alias(self, name: str, value: Value) -> None:
        self.aliases = {**self.aliases, name: value}

    def unalias(self, name: str) -> None:
        self.aliases = {other: value for other, value in self.aliases.items() if other != name}

    def check_kind(self, name: str, value: Value, is_plain: bool) -> None:
        """Refuses to turn a plain variable into an alias, or the reverse."""
        if name in (self.aliases if is_plain else self.plain):
            message = f"`{name}` already holds another kind of value, and cannot become {describe(value)}"
            raise Refusal(message, "a variable keeps its first type: use another name")

    def learn(self, var: n.Var, constant: Value) -> None:
        self.known[var] = constant
        self.ever_known.add(var)
        self._learnt[-1].append(var)

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.plain:
                self.known.pop(self.plain[name], None)

    def enter(self) -> None:
        """Starts a block that may not run."""
        self._learnt.append([])

    def leave(self) -> None:
        for var in self._learnt.pop():
            self.known.pop(var, None)

    def join(self, paths: list[Aliases]) -> None:
        """Carries on from whichever of these states a thread arrives in."""
        if not paths:
            return
        self.aliases = paths[0]
        for other in paths[1:]:
            if other is not self.aliases:
                clashes = dict.fromkeys(differences(self.aliases, other), DEPENDS_ON_PATH)
                self.aliases = {**other, **self.aliases, **clashes}


def differences(first: Aliases, second: Aliases) -> list[str]:
    """The names that both have, with different meanings."""
    return [
        name
        for name, value in first.items()
        if (other := second.get(name, value)) is not value and identity(other) != identity(value)
    ]
