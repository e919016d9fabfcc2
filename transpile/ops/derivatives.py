"""The derivative rules that do not fit on a line of the table. `g` is the adjoint of the result `y`.

At a kink, each makes Warp's choice.
"""

from __future__ import annotations

from transpile.ops.terms import Term, apply, either


def choice(first: Term, g: Term) -> tuple[Term, Term]:
    """All of the adjoint goes to one of two operands."""
    return apply("select", first, g, 0), apply("select", first, 0, g)


def minimum(g: Term, y: Term, a: Term, b: Term) -> tuple[Term, Term]:
    return choice(either(a < b, apply("isnan", b)), g)


def maximum(g: Term, y: Term, a: Term, b: Term) -> tuple[Term, Term]:
    return choice(either(a > b, apply("isnan", b)), g)


def clamp(g: Term, y: Term, x: Term, low: Term, high: Term) -> tuple[Term, Term, Term]:
    raised = apply("max", low, x)
    to_raised, to_high = minimum(g, y, raised, high)
    to_low, to_x = maximum(to_raised, raised, low, x)
    return to_x, to_low, to_high


def copysign(g: Term, y: Term, x: Term, sign: Term) -> tuple[Term, None]:
    return g * (apply("copysign", 1, x) * apply("copysign", 1, sign)), None


def quotient(g: Term, y: Term, a: Term, b: Term) -> tuple[Term, Term]:
    """With one division."""
    return g * (1 / b), -(g * (1 / b) * (a * (1 / b)))


def power(g: Term, y: Term, a: Term, b: Term) -> tuple[Term, Term]:
    # Unguarded, both are zero times infinity at a zero base.
    return (
        apply("select", apply("eq", b, 0), 0, g * (b * apply("pow", a, b - 1))),
        apply("select", apply("eq", a, 0), 0, g * (y * apply("log", a))),
    )


def arcsine(g: Term, x: Term) -> Term:
    """Zero where the operand is clamped."""
    return apply("select", apply("abs", x) < 1, g / apply("sqrt", (1 - x) * (1 + x)), 0)


def angle(g: Term, y: Term, rise: Term, run: Term) -> tuple[Term, Term]:
    """Zero at the origin."""
    square = rise * rise + run * run
    return apply("select", square > 0, run / square * g, 0), apply("select", square > 0, -rise / square * g, 0)


def gaussian(x: Term) -> Term:
    """The slope of erf."""
    return 1.1283791670955126 * apply("exp", -(x * x))
