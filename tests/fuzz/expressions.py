"""Random expressions that have one defined value on every target.

Any value can be stored, compared, converted and selected. Arithmetic that could round, overflow a signed type or make
a NaN gets only "tame" operands: whole numbers so small that every result is exact, in whatever order it is worked out.
"""

import math
from typing import NamedTuple

from transpile.ir import types as t
from transpile.ops import exact

TAME = 6
DEPTH = 3


class Place(NamedTuple):
    """Source text that can be read, and perhaps assigned."""

    text: str
    type: t.Type
    writable: bool = True


class Helper(NamedTuple):
    name: str
    params: tuple[t.Type, ...]
    result: t.Type


def spell(type):
    match type:
        case t.Scalar():
            return {t.BOOL: "bool", t.INT32: "int", t.FLOAT32: "float"}.get(type, f"tp.{type}")
        case t.Vector() | t.Matrix():
            return f"Shape{'x'.join(map(str, type.shape))}_{type.scalar}"
        case t.Array():
            return f"tp.array{'2d' if type.ndim == 2 else ''}[{spell(type.element)}]"
    return type.name


def may_overflow(type):
    return type in (t.INT32, t.INT64)


class Expressions:
    """`places` and `helpers` are what is in scope. No array is empty."""

    def __init__(self, random, scalars):
        self.random = random
        self.scalars = scalars
        self.places = []
        self.helpers = []

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def value(self, type, depth=DEPTH):
        if depth <= 0 or self.chance(0.15):
            return self.leaf(type, depth)
        depth -= 1
        helpers = [helper for helper in self.helpers if helper.result == type]
        if helpers and self.chance(0.25):
            helper = self.pick(*helpers)
            return f"{helper.name}({', '.join(self.argument(param, depth) for param in helper.params)})"
        if self.chance(0.12):
            condition, a, b = self.value(t.BOOL, depth), self.value(type, depth), self.value(type, depth)
            return self.pick(f"({a} if {condition} else {b})", f"tp.where({condition}, {a}, {b})")
        if not isinstance(type, t.Scalar):
            return self.leaf(type, depth) if isinstance(type, t.Struct) else self.composite(type, depth)
        if type.kind == "small" or self.chance(0.2):
            return self.conversion(type, depth)
        return (self.boolean if type is t.BOOL else self.integer if type.is_integer else self.real)(type, depth)

    def argument(self, type, depth):
        if isinstance(type, t.Array):
            return self.pick(*(place.text for place in self.places if place.type == type))
        return self.value(type, depth)

    def leaf(self, type, depth):
        paths = [(place, steps) for place in self.places for steps in routes(place.type, type)]
        if paths and self.chance(0.9):
            return self.follow(*self.pick(*paths), depth)
        if isinstance(type, t.Scalar):
            # Too many literals, and all that is tested is constant folding.
            return self.literal(type) if paths or self.chance(0.3) else self.conversion(type, 0)
        if isinstance(type, t.Struct):
            return (
                f"{type.name}({', '.join(self.leaf(field, 0) for _, field in type.fields) if self.chance(0.7) else ''})"
            )
        return self.construct(type, lambda: self.leaf(type.scalar, 0))

    def follow(self, place, steps, depth):
        text = place.text
        for step in steps:
            if isinstance(step, str):
                text += f".{step}"
            elif isinstance(step, t.Array):
                sizes = step.shape or [f"{place.text}.shape[{axis}]" for axis in range(step.ndim)]
                text += f"[{', '.join(self.index(size, depth) for size in sizes)}]"
            else:
                text += f"[{', '.join(self.index(size, depth) for size in step)}]"
        return text

    def index(self, size, depth):
        """In range, and as often negative as not."""
        if depth > 0 and self.chance(0.5):
            return f"{self.value(t.INT32, depth - 1)} % {size}"
        if isinstance(size, int):
            return str(self.random.randrange(-size, size))
        return self.pick("0", "-1", *(f"{place.text} % {size}" for place in self.places if place.type is t.INT32))

    def literal(self, type):
        if type is t.BOOL:
            return self.pick("True", "False")
        if type.is_integer:
            low, high = type.limits
            return (
                f"{spell(type)}({exact.round_to(self.pick(0, 1, 2, 3, -1, -5, 32, 200, low, high, high // 3), type)})"
            )
        return (
            f"{spell(type)}({self.pick(0.0, 1.0, -1.0, 0.3, -2.5, 7.0, 1000.0, -3e9, 'tp.inf', '-tp.inf', 'tp.nan')})"
        )

    def construct(self, type, item):
        count = 1 if self.chance(0.2) or math.prod(type.shape) > 6 else math.prod(type.shape)
        return f"{spell(type)}({', '.join(item() for _ in range(count))})"

    def tame(self, type, depth):
        if not isinstance(type, t.Scalar):
            return self.construct(type, lambda: self.tame(type.scalar, 0))
        if self.chance(0.25):
            return f"{spell(type)}({self.random.randint(0 if type.kind == 'unsigned' else -TAME, TAME)})"
        if type.is_integer:
            return f"({self.value(type, depth)} % {TAME})"
        whole = self.pick("floor", "ceil", "trunc", "round", "rint")
        return f"tp.clamp(tp.{whole}({self.value(type, depth)}), {-TAME}.0, {TAME}.0)"

    def conversion(self, type, depth):
        at_hand = [each for each in self.scalars if any(each in t.scalars_in(place.type) for place in self.places)]
        source = self.pick(*(self.scalars if depth > 0 else at_hand))
        x = self.value(source, depth)
        if source is t.FLOAT8_E8M0:
            # Its smallest value is a subnormal, which WGSL may flush.
            return f"{spell(type)}(tp.cast({x}, tp.uint8))"
        if type.kind == "small" and self.chance(0.3):
            return f"tp.cast(tp.uint8({x}) & {2**type.bits - 1}, {spell(type)})"
        if type.is_integer and source.is_integer and type.size == source.size and self.chance(0.5):
            return f"tp.cast({x}, tp.{type})"
        return f"{spell(type)}({x})"

    def boolean(self, type, depth):
        other = self.pick(*self.scalars)
        a, b = self.value(other, depth), self.value(other, depth)
        if other is t.BOOL:
            return f"(not {a})" if self.chance(0.3) else f"({a} {self.pick('and', 'or', '==', '!=')} {b})"
        if not other.is_integer and self.chance(0.2):
            return f"tp.{self.pick('isnan', 'isinf', 'isfinite')}({a})"
        comparison = f"{a} {self.pick('==', '!=', '<', '<=', '>', '>=')} {b}"
        if self.chance(0.15):
            return f"({comparison} {self.pick('<', '>=')} {self.leaf(other, 0)})"
        return (
            f"({comparison} {self.pick('and', 'or')} {self.value(type, depth)})"
            if self.chance(0.3)
            else f"({comparison})"
        )

    def integer(self, type, depth):
        def wild():
            return self.value(type, depth)

        def safe():
            return self.tame(type, depth) if may_overflow(type) else wild()

        def small():
            return str(self.pick(1, 2, 3, 8, 32, 37))

        return self.pick(
            lambda: f"({safe()} {self.pick('+', '-', '*')} {safe()})",
            lambda: f"({safe()} {self.pick('+', '-', '*')} {safe()} {self.pick('+', '-', '*')} {small()})",
            lambda: f"({wild()} {self.pick('&', '|', '^', '>>', '<<')} {wild()})",
            lambda: f"({wild()} {self.pick('&', '|', '^', '>>', '<<', '/', '//', '%')} {small()})",
            # Neither 0 nor -1.
            lambda: f"({wild()} {self.pick('/', '//', '%')} (({wild()} | 3) ^ 2))",
            lambda: f"tp.{self.pick('min', 'max')}({wild()}, {wild()})",
            lambda: f"tp.clamp({wild()}, {self.leaf(type, 0)}, {wild()})",
            lambda: self.pick("(-{})", "tp.abs({})").format(safe()),
            lambda: self.pick("(~{})", "tp.clz({})").format(wild()),
        )()

    def real(self, type, depth):
        def wild():
            return self.value(type, depth)

        def tame():
            return self.tame(type, depth)

        shapes = [place.type for place in self.places if isinstance(place.type, t.Vector) and place.type.scalar is type]
        if shapes and self.chance(0.2):
            vector = self.pick(*shapes)
            return f"tp.dot({self.tame(vector, 0)}, {self.tame(vector, 0)})"
        return self.pick(
            lambda: f"({tame()} {self.pick('+', '-', '*')} {tame()})",
            lambda: f"({tame()} {self.pick('-', '*')} ({tame()} {self.pick('+', '-')} {self.pick(1, 2.0)}))",
            lambda: f"({tame()} {self.pick('/ 4.0', '* -0.25', '// 2.0', '// 3.0', '% 2.5', '** 2.0')})",
            lambda: f"tp.{self.pick('min', 'max', 'min_nan', 'max_nan')}({wild()}, {wild()})",
            lambda: f"tp.{self.pick('abs', 'floor', 'ceil', 'trunc', 'round', 'rint', 'sign', 'step')}({wild()})",
            lambda: f"(-{wild()})",
        )()

    def composite(self, type, depth):
        scalar = type.scalar
        wraps = scalar.is_integer and not may_overflow(scalar)

        def operand(of=type):
            return self.value(of, depth) if wraps else self.tame(of, depth)

        choices = [
            lambda: self.construct(type, lambda: self.value(scalar, depth - 1)),
            lambda: f"({operand()} {self.pick('+', '-')} {operand()})",
            lambda: f"({operand()} * {operand(scalar)})",
            lambda: f"(-{self.value(type, depth) if scalar.is_float else operand()})",
        ]
        if isinstance(type, t.Vector):
            choices.append(
                lambda: f"tp.{self.pick('min', 'max')}({self.value(type, depth)}, {self.value(type, depth)})"
            )
            for matrix in {place.type: None for place in self.places if isinstance(place.type, t.Matrix)}:
                if matrix.row == type:
                    choices.append(lambda of=matrix: f"{self.leaf(of, depth)}[{self.index(of.rows, depth)}]")
                if matrix == t.Matrix(scalar, type.length, type.length):
                    choices.append(lambda of=matrix: f"({operand(of)} * {operand()})")
        elif type.rows == type.columns:
            choices.append(lambda: f"tp.transpose({self.value(type, depth)})")
        return self.pick(*choices)()


def routes(start, goal):
    """The ways down from one type to another. A step is a field's name, an array's type or a vector's shape."""
    if start == goal:
        yield ()
    elif isinstance(start, t.Array):
        yield from ((start, *rest) for rest in routes(start.element, goal))
    elif isinstance(start, t.Struct):
        yield from ((name, *rest) for name, field in start.fields for rest in routes(field, goal))
    elif isinstance(start, t.Vector | t.Matrix) and start.scalar == goal:
        yield (start.shape,)
