"""A random program and its arguments, from a seed. No two threads touch one element, but for atomics that commute."""

import random
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from fuzz.expressions import Expressions, Helper, Place, may_overflow, routes, spell
from transpile.ir import types as t
from transpile.ir.layout import storage_dtype
from transpile.ops import numeric

THREADS = 37
SLOTS = 3
HEADER = "import transpile.lang as tp\n"
# Keywords, builtins and macros of the targets, names that emitted code has uses for, and what is not ASCII.
AWKWARD = """
    auto double union template switch default new this namespace register signed half short char long main static
    let var fn loop target self ref ptr array vec3f f16 f32 u32 select bitcast override discard alias enable atomic
    params dim dim0 threadIdx blockIdx warpSize gridDim printf errno linux NULL INFINITY M_PI y0 j1 sinf floor exp
    tp_min tp_half x x_len x_ x_2 X _x __x x__y _ index value code words status naïve θ Δt 变量 defined
""".split()  # noqa: SIM905
_PORTABLE = [type for type in t.SCALARS.values() if type is not t.FLOAT64]
_ATOMIC = (t.INT32, t.UINT32, t.FLOAT32, t.FLOAT16, t.BFLOAT16, t.INT16, t.UINT16)


class Program(NamedTuple):
    """`source` goes below `HEADER`. Programs of different seeds can share a file."""

    seed: int
    source: str
    dim: tuple[int, ...]
    args: tuple
    has_float64: bool

    @property
    def name(self):
        return f"program_{self.seed}"


def generate(seed):
    return _Writer(seed).program()


class _Writer(Expressions):
    def __init__(self, seed):
        draw = random.Random(seed)
        self.has_float64 = draw.random() < 0.1
        extra = [t.FLOAT64] if self.has_float64 else []
        super().__init__(draw, list(dict.fromkeys([t.BOOL, t.INT32, *extra, *draw.sample(_PORTABLE, 3), t.FLOAT32])))
        self.seed = seed
        self.types = list(self.scalars)
        self.lines = []
        self.indent = 0
        self.names = set()
        self.atomics = []
        self.procedures = []
        self.result = None
        self.loops = 0

    def line(self, text):
        self.lines.append("    " * self.indent + text)

    @contextmanager
    def block(self, head, *places):
        """What is first assigned inside is not used outside."""
        self.line(head)
        outer, self.places = self.places, [*self.places, *places]
        self.indent += 1
        yield
        self.indent -= 1
        self.places = outer

    def name(self, stem="v"):
        name = self.pick(*AWKWARD)
        if name in self.names or self.chance(0.5):
            name = f"{stem}{len(self.names)}"
        self.names.add(name)
        return name

    def global_name(self, stem):
        return f"{self.name(stem)}_{self.seed}".replace("__", "_")

    def any_type(self):
        return self.pick(*self.types)

    def declare_types(self):
        numbers = [type for type in self.scalars if type.is_integer or type.is_float]
        vector = t.Vector(self.pick(*numbers), self.pick(2, 2, 3, 3, 4, 5))
        self.line(f"{spell(vector)} = tp.types.vector({vector.length}, tp.{vector.scalar})")
        self.types.append(vector)
        if vector.length <= 3 and self.chance(0.6):
            matrix = t.Matrix(vector.scalar, self.pick(2, vector.length), vector.length)
            self.line(f"{spell(matrix)} = tp.types.matrix({matrix.shape}, tp.{matrix.scalar})")
            self.types.append(matrix)
        for _ in range(self.pick(0, 1, 1, 2)):
            fields = tuple((self.name("field"), self.any_type()) for _ in range(self.random.randint(1, 3)))
            struct = t.Struct(self.global_name("Struct"), fields)
            self.line("@tp.struct")
            with self.block(f"class {struct.name}:"):
                for name, type in fields:
                    self.line(f"{name}: {spell(type)}")
            self.types.append(struct)

    def define(self, decorator, name, params):
        self.line(f"@tp.{decorator}")
        return self.block(f"def {name}({', '.join(f'{place.text}: {spell(place.type)}' for place in params)}):")

    def helper(self, inputs):
        params = [Place(self.name(), self.any_type()) for _ in range(self.random.randint(1, 2))]
        if self.chance(0.4):
            params.append(Place(self.name("table"), self.pick(*inputs).type, writable=False))
        usable = [helper for helper in self.helpers if arrays_of(helper.params) <= arrays_of(p.type for p in params)]
        name, self.result, every = self.global_name("helper"), self.any_type(), self.helpers
        with self.define("func", name, params):
            self.places, self.helpers = params.copy(), usable
            self.statements(self.random.randint(0, 2), depth=1)
            self.line(f"return {self.value(self.result)}")
        self.helpers = [*every, Helper(name, tuple(place.type for place in params), self.result)]
        self.result = None

    def procedure(self, output):
        """A helper with an effect: it swaps a value with one of the thread's own elements."""
        name, element = self.global_name("swap"), output.type.element
        row, value, old = Place(self.name("row"), t.Array(element)), Place(self.name(), element), self.name()
        with self.define("func", name, [row, value]):
            slot = f"{row.text}[{self.random.randrange(-SLOTS, SLOTS)}]"
            self.line(f"{old} = {slot}")
            self.line(f"{slot} = {value.text}")
            self.line(f"return {old}")
        return name, output

    def program(self):
        self.declare_types()
        inputs = [Place(self.name("input"), t.Array(self.any_type(), self.pick(1, 1, 2)), False) for _ in range(3)]
        uniforms = [Place(self.name(), self.any_type()) for _ in range(self.pick(0, 1, 2))]
        outputs = [Place(self.name("output"), t.Array(type, 2)) for type in self.random.sample(self.types, 3)]
        sums = [Place(self.name("total"), t.Array(self.pick(*_ATOMIC))) for _ in range(self.pick(0, 0, 1, 2))]
        for _ in range(self.pick(0, 1, 1, 2)):
            self.helper(inputs)
        self.procedures = [self.procedure(self.pick(*outputs)) for _ in range(self.pick(0, 0, 1))]
        self.atomics = [(place, self.pick(*atomic_operations(place.type.element))) for place in sums]
        params = [*inputs, *uniforms, *outputs, *sums]
        self.random.shuffle(params)
        with self.define("kernel", f"program_{self.seed}", params):
            dim = self.thread_index()
            rows = [
                Place(f"{place.text}[{self.tid}]", t.Array(place.type.element, shape=(SLOTS,))) for place in outputs
            ]
            self.places = [Place(self.tid, t.INT32, False), *inputs, *uniforms, *rows]
            self.statements(self.random.randint(3, 6), depth=2)
            for row in rows:
                self.line(f"{row.text}[0] = {self.value(row.type.element, 2)}")
        data = np.random.default_rng(self.seed)
        shapes = dict.fromkeys(outputs, (THREADS, SLOTS)) | dict.fromkeys(uniforms, ())
        args = (
            np.zeros(5, storage_dtype(place.type.element))
            if place in sums
            else random_values(data, getattr(place.type, "element", place.type), shapes.get(place, shape_of(place)))
            for place in params
        )
        return Program(self.seed, "\n".join(self.lines) + "\n", dim, tuple(args), self.has_float64)

    def thread_index(self):
        self.tid = self.name()
        if self.chance(0.8):
            self.line(f"{self.tid} = tp.tid()")
            return (THREADS,)
        row, column = self.name(), self.name()
        self.line(f"{row}, {column} = tp.tid()")
        self.line(f"{self.tid} = {row} * 7 + {column}")
        return (THREADS // 7, 7)

    def statements(self, count, depth):
        for _ in range(count):
            simple = [self.declaration, self.assignment, self.assignment, self.update, self.swap, self.local_array]
            effects = [self.atomic] * bool(self.atomics) + [self.invocation] * bool(self.procedures)
            nested = [lambda: self.branch(depth - 1), lambda: self.loop(depth - 1)] * 2 if depth else []
            self.pick(*simple, *nested, *effects * 2)()

    def declaration(self):
        place = Place(self.name(), self.any_type())
        self.line(f"{place.text} = {self.value(place.type)}")
        self.places.append(place)

    def local_array(self):
        place = Place(self.name("local"), t.Array(self.pick(*self.scalars), shape=(3,)))
        self.line(f"{place.text} = tp.zeros(shape=3, dtype={spell(place.type.element)})")
        self.line(f"{place.text}[{self.index(3, 1)}] = {self.value(place.type.element, 2)}")
        self.places.append(place)

    def targets(self, type):
        return [(place, steps) for place in self.places if place.writable for steps in routes(place.type, type)]

    def assignment(self):
        type = self.any_type()
        if not (targets := self.targets(type)):
            return self.declaration()
        return self.line(f"{self.follow(*self.pick(*targets), 2)} = {self.value(type)}")

    def update(self):
        type = self.pick(*(type for type in self.scalars if type.is_integer))
        # On an array in memory, this is an atomic, and WGSL has none for 64 bits.
        in_memory = type.bits < 64 or self.has_float64
        if not (targets := [target for target in self.targets(type) if in_memory or "[" not in target[0].text]):
            return self.declaration()
        operator = self.pick("&", "|", "^", ">>", *(() if may_overflow(type) else ("+", "-", "*", "<<")))
        return self.line(f"{self.follow(*self.pick(*targets), 2)} {operator}= {self.value(type, 2)}")

    def swap(self):
        type = self.any_type()
        if not (targets := self.targets(type)):
            return self.declaration()
        a, b = (self.follow(*self.pick(*targets), 0) for _ in range(2))
        return self.line(f"{a}, {b} = {self.value(type, 1)}, {a}")

    def atomic(self):
        place, operation = self.pick(*self.atomics)
        type = place.type.element
        if operation in ("add", "sub") and type.kind != "unsigned":
            # Outside loops, and with one bit from each thread, even a bfloat16 sum is exact.
            if self.loops:
                return self.assignment()
            value = f"{spell(type)}({self.value(t.BOOL, 2)})"
        else:
            value = self.tame(type, 2) if type.is_float else self.value(type, 2)
        return self.line(f"tp.atomic_{operation}({place.text}, {self.index(5, 2)}, {value})")

    def invocation(self):
        name, output = self.pick(*self.procedures)
        element = output.type.element

        def call(value):
            return f"{name}({output.text}[{self.tid}], {value})"

        first, second, condition = call(self.value(element, 1)), self.value(element, 1), self.value(t.BOOL, 1)
        forms = (call(first), f"{first} if {condition} else {second}", f"tp.where({condition}, {second}, {first})")
        place = Place(self.name(), element)
        self.line(f"{place.text} = {self.pick(*forms)}")
        self.places.append(place)

    def body(self, depth):
        self.statements(self.random.randint(1, 2), depth)

    def leave(self):
        exits = ["break", "continue"] * 2 if self.loops else []
        self.line(self.pick(*exits, f"return {self.value(self.result, 1)}" if self.result else "return"))

    def branch(self, depth):
        """Every arm may assign one new variable, which then outlives the statement."""
        heads = ["if", *["elif"] * self.pick(0, 0, 1, 2)]
        merged = Place(self.name(), self.any_type()) if self.chance(0.3) else None
        for head in [*heads, *(["else"] if merged or self.chance(0.4) else [])]:
            with self.block("else:" if head == "else" else f"{head} {self.value(t.BOOL, 2)}:"):
                self.body(depth)
                if merged:
                    self.line(f"{merged.text} = {self.value(merged.type, 1)}")
                if self.chance(0.4 if self.loops else 0.1):
                    self.leave()
        if merged:
            self.places.append(merged)

    def loop(self, depth):
        counter = Place(self.name("k"), t.INT32, writable=False)
        start, stop = (f"{self.value(t.INT32, 1)} % {size}" for size in (3, 5))
        step = f"({self.leaf(t.INT32, 0)} % 3 | 1)"
        bounds = self.pick(
            "3", "3", stop, f"{start}, {stop}", f"{stop}, -2, -2", f"{start}, {stop}, {step}", None, None
        )
        if bounds is None:
            self.line(f"{counter.text} = {start}")
        head = f"while {counter.text} < 3 and {self.value(t.BOOL, 1)}:"
        self.loops += 1
        with self.block(f"for {counter.text} in range({bounds}):" if bounds else head, counter):
            if bounds is None:
                self.line(f"{counter.text} += 1")
            self.body(depth)
        self.loops -= 1
        if bounds in (None, "3"):
            self.places.append(counter)


def arrays_of(types):
    return {type for type in types if isinstance(type, t.Array)}


def atomic_operations(type):
    if type.bits == 16:
        return ("add",)
    return ("add", "sub", "min", "max", *(("or", "xor") if type.is_integer else ()))


def shape_of(place):
    return (11,) if getattr(place.type, "ndim", 1) == 1 else (3, 5)


def random_values(data, type, shape):
    """Mostly modest numbers, with limits, infinities and NaNs among them, and no subnormal of float32."""
    array = np.zeros(shape, storage_dtype(type))
    if isinstance(type, t.Struct):
        for name, field in type.fields:
            array[name] = random_values(data, field, shape)
        return array
    (scalar,) = t.scalars_in(type)
    rare = data.random(array.shape) < 0.25
    if scalar is t.BOOL:
        array[...] = data.random(array.shape) < 0.5
    elif scalar.is_integer:
        anything = data.integers(*scalar.limits, array.shape, array.dtype, endpoint=True)
        array[...] = np.where(rare, anything, data.integers(-9, 10, array.shape).astype(array.dtype))
    else:
        odd = data.choice([np.nan, np.inf, -np.inf, 0, 2.5, -0.5, 3e9, -7e4, 1e19], array.shape)
        with np.errstate(all="ignore"):
            array[...] = numeric.convert(np.where(rare, odd, data.normal(0, 4, array.shape)), t.FLOAT64, scalar)
    return array
