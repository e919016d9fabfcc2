"""Which statements of a module, class or host function bind and change which names. Nothing here is parsed."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from transpile.syntax import Statement

_CONTINUES = ("elif", "else", "except", "finally")
_MUTATORS = frozenset(
    {
        "append",
        "extend",
        "insert",
        "pop",
        "popitem",
        "remove",
        "clear",
        "update",
        "setdefault",
        "sort",
        "reverse",
        "fill",
    }
)
_ALIAS = re.compile(r"\s*(\w+)\s*=\s*([^\W\d][\w.]*)\s*(?:#|$)")
_BY_NAME = re.compile(r"""^\s*(?:setattr\(\s*([\w.]+)\s*,|globals\(\)\[)\s*["'](\w+)["']""")
# The body of a function with one of these decorators is not host code.
_DEVICE = ("kernel", "func", "func_grad", "func_replay")


class Clause(NamedTuple):
    """One clause of a compound statement, after the `earlier` ones of the same statement."""

    statement: Statement
    earlier: tuple[Statement, ...]

    @property
    def head(self) -> Statement:
        return self.earlier[0] if self.earlier else self.statement


class Position(NamedTuple):
    """A statement of a scope, with its place among them, and the clauses that it is inside."""

    order: int
    statement: Statement
    clauses: tuple[Clause, ...]


class Change(NamedTuple):
    """A statement that changes part of `path`, or rebinds it from an inner function."""

    path: str
    statement: Statement


class Bindings:
    def __init__(self, statements: list[Statement]) -> None:
        self.statements = statements
        self.positions: list[Position] = []
        self.by_name: dict[str, list[Position]] = {}
        self.headers: dict[Statement, ast.stmt] = {}
        self._add(statements, ())

    def _add(self, statements: list[Statement], clauses: tuple[Clause, ...]) -> None:
        chain: tuple[Statement, ...] = ()
        for statement in statements:
            position, kind = Position(len(self.positions), statement, clauses), statement.kind
            self.positions.append(position)
            for name in dict.fromkeys(statement.names) if kind != "global" else ():
                self.by_name.setdefault(name, []).append(position)
            chain = chain if kind in _CONTINUES else ()
            if statement.body and kind not in ("def", "class"):
                self._add(statement.body, (*clauses, Clause(statement, chain)))
            chain = (*chain, statement)

    def position(self, statement: Statement) -> Position:
        return self._positions[statement]

    @cached_property
    def _positions(self) -> dict[Statement, Position]:
        return {position.statement: position for position in self.positions}

    @cached_property
    def decorated(self) -> dict[str, list[Position]]:
        """The definitions, by the last name of each of their decorators."""
        found: dict[str, list[Position]] = {}
        for position in self.positions:
            for decorator in position.statement.decorators:
                found.setdefault(decorator.rpartition(".")[2], []).append(position)
        return found

    @cached_property
    def shared(self) -> set[str]:
        """The names that are declared `global` or `nonlocal`."""
        return {name for _, statement, _ in self.positions if statement.kind == "global" for name in statement.names}

    @cached_property
    def changes(self) -> dict[str, list[Change]]:
        """Every change to a name of this scope, or to what is reached through one, by each name in its path."""
        found: dict[str, list[Change]] = {}
        for change in self._changes():
            for name in dict.fromkeys(change.path.split(".")):
                found.setdefault(name, []).append(change)
        return found

    def _changes(self) -> Iterator[Change]:
        # After `a = b`, a change to part of `a` is one to `b`.
        same: dict[str, str] = {}
        for _, statement, _ in self.positions:
            if statement.kind in ("def", "class"):
                if not any(decorator.rpartition(".")[2] in _DEVICE for decorator in statement.decorators):
                    yield from inner(statement).escaping(statement)
                continue
            line = statement.source.lines[statement.first_line - 1]
            if alias := _ALIAS.match(line):
                same[alias[1]] = alias[2]
            for path in _changed_by(statement, line):
                yield Change(path, statement)
                root, dot, rest = path.partition(".")
                if root in same:
                    yield Change(same[root] + dot + rest, statement)

    def escaping(self, definition: Statement) -> Iterator[Change]:
        """The changes that this function or class makes to the scopes around it."""
        shared = self.shared
        for name in sorted(shared & self.by_name.keys()):
            yield Change(name, self.by_name[name][0].statement)
        for change in self._changes():
            root, dot, rest = change.path.partition(".")
            if root == "cls" and definition.kind == "class":
                yield Change(definition.names[0] + dot + rest, change.statement)
            elif root in shared or root == "cls" or self._is_outer(root, definition):
                yield change

    def _is_outer(self, name: str, definition: Statement) -> bool:
        """A module that a function imports is the same one that others see."""
        local = [position for position in self.by_name.get(name, ()) if position.statement.kind != "import"]
        return definition.kind == "class" or not (local or name in definition.parameters)


def _changed_by(statement: Statement, line: str) -> Iterator[str]:
    if "(" not in line:
        yield from statement.changes
    elif named := _BY_NAME.search(line):
        yield ".".join(filter(None, named.groups()))
    else:
        yield from statement.changes
        owner, _, method = statement.callee.rpartition(".")
        if method in _MUTATORS and owner:
            yield owner


def inner(definition: Statement) -> Bindings:
    """The bindings of a function's or class's body. They are worked out once, and last as long as it does."""
    if definition not in _INNER:
        _INNER[definition] = Bindings(definition.body)
    return _INNER[definition]


_INNER: WeakKeyDictionary[Statement, Bindings] = WeakKeyDictionary()
