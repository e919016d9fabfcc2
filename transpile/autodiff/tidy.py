"""Makes the sweeps read well, without changing what they compute."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from transpile.autodiff.chain import is_zero, operator_of
from transpile.autodiff.jumps import Loop, when, with_blocks
from transpile.autodiff.usage import LocalRewriter, changed, is_array, written_by
from transpile.ir import build
from transpile.ir import nodes as n
from transpile.ir.effects import origin, root
from transpile.ir.types import Scalar
from transpile.ir.walk import blocks, statements

_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
_LONGEST_QUOTE = 90


def negation(condition: n.Expr) -> n.Expr:
    match condition:
        case n.Op("not", (inner,)):
            return inner
        case n.Op(name, args) if name in ("eq", "ne") or (name in _OPPOSITES and build.scalar_type(args[0]).is_integer):
            return build.op(_OPPOSITES[name], *args)
    return build.op("not", condition)


class ZeroFolder(LocalRewriter):
    """Follows which of some variables and arrays are zero, and drops the arithmetic that this makes idle."""

    def __init__(self, followed: set[n.Var], zero: set[n.Var]) -> None:
        super().__init__()
        self._followed, self._zero = followed, zero

    def place(self, place: n.Expr) -> n.Expr:
        return place

    def expr(self, expr: n.Expr) -> n.Expr:
        if isinstance(start := origin(expr), n.Var):
            return build.zero(expr.type) if start in self._zero and not is_array(start) else expr
        new = super().expr(expr)
        (name, args), before = operator_of(new), operator_of(expr)[1]
        # A zero that the user wrote stays: adding it changes the sign of -0.0.
        match name, [is_zero(now) and not is_zero(was) for now, was in zip(args, before, strict=True)]:
            case "add" | "sub", [_, True]:
                return args[0]
            case "add", [True, _]:
                return args[1]
            case "sub", [True, _] if isinstance(new.type, Scalar):
                return build.op("neg", args[1])
            case "neg" | "convert" | "mul" | "div", [True, *_]:
                return build.zero(new.type)
            case "ne", [True, _]:
                return build.FALSE
        return new

    def stmt(self, stmt: n.Stmt) -> Iterable[n.Stmt]:
        if isinstance(stmt, n.If):
            return self._branch(stmt)
        if isinstance(stmt, Loop):
            self._zero -= _soiled(stmt.body, set())
            on_entry = set(self._zero)
            loop = self.copy(stmt)
            self._zero = on_entry
            return (loop,)
        new = self.copy(stmt)
        if isinstance(new, n.Atomic) and new.op == "add" and root(new.target) in self._followed and is_zero(*new.args):
            return ()
        if isinstance(new, n.Assign):
            var = root(new.target)
            if new.value == new.target or (var in self._zero and is_zero(new.value)):
                return ()
            if new.target is var and var in self._followed and is_zero(new.value):
                self._zero.add(var)
                return (new,)
        self._zero.difference_update(written_by(new))
        return (new,)

    def _branch(self, stmt: n.If) -> Iterable[n.Stmt]:
        arms = [replace(arm, condition=self.expr(arm.condition)) for arm in stmt.arms]
        stmt = replace(stmt, arms=tuple(arm for arm in arms if arm.condition != build.FALSE))
        if not stmt.arms:
            return self.block(stmt.otherwise)
        # Said again here, so that the variable can be declared here.
        cleared = [var for var in changed([stmt]) if var in self._zero and not is_array(var)]
        on_entry, bodies, exits = self._zero, [], []
        for inner in blocks(stmt):
            self._zero = set(on_entry)
            bodies.append(self.block(inner))
            exits.append(self._zero)
        self._zero = set.intersection(*exits)
        return [*(n.Assign(var, build.zero(var.type), stmt.span) for var in cleared), with_blocks(stmt, bodies)]


def _soiled(block: Sequence[n.Stmt], soiled: set[n.Var]) -> set[n.Var]:
    """Adds what a block may leave other than zero, and takes away what it leaves zero."""
    for stmt in block:
        if inner := blocks(stmt):
            ends = [_soiled(child, set(soiled)) for child in inner]
            soiled = set().union(*ends, soiled if isinstance(stmt, Loop) else (), written_by(stmt))
        elif isinstance(stmt, n.Assign) and is_zero(stmt.value):
            soiled -= {stmt.target}
        else:
            soiled.update(written_by(stmt))
    return soiled


class Polisher(LocalRewriter):
    """Straightens branches, and quotes each line of the user's above its adjoint. It renews every variable, so that
    an adjoint shares none with the routine that it came from."""

    def __init__(self, adjoints: set[n.Var]) -> None:
        super().__init__()
        self._adjoints = adjoints
        self._renewed: dict[n.Var, n.Var] = {}
        self._quoted = 0

    def var(self, var: n.Var) -> n.Var:
        return self._renewed.setdefault(var, n.Var(var.name, var.type))

    def stmt(self, stmt: n.Stmt) -> Iterable[n.Stmt]:
        span, quote = stmt.span, []
        if span.line != self._quoted and not span.file.builtin and self._is_adjoint(stmt):
            self._quoted, text = span.line, span.text.strip()
            cut = text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
            quote = [n.Comment(f"Back through line {span.line}: {cut}", span)]
        new = self.copy(stmt)
        return [*quote, _straightened(new) if isinstance(new, n.If) else new]

    def _is_adjoint(self, stmt: n.Stmt) -> bool:
        """Whether a statement carries an adjoint back through one line."""
        inside = list(statements([stmt])) if not isinstance(stmt, Loop) else []
        return all(inner.span.line == stmt.span.line for inner in inside) and any(
            isinstance(inner, n.Atomic | n.Invoke)
            or (isinstance(inner, n.Assign) and root(inner.target) in self._adjoints and not is_zero(inner.value))
            for inner in inside
        )


def _straightened(stmt: n.If) -> n.If:
    match stmt:
        case n.If((n.Arm(condition, ()),), otherwise):
            return when(negation(condition), otherwise, stmt.span)
        case n.If(arms, (n.If() as inner,)):
            return n.If((*arms, *inner.arms), inner.otherwise, stmt.span)
    return stmt
