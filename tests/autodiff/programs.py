"""Draws kernels full of loops, branches, jumps and mutation, whose threads never race."""

import random

import numpy as np

THREADS, WIDTH = 5, 6
HEADER = """
@wp.struct
class Body:
    mass: float
    tag: int
    position: wp.vec3
"""
PARAMETERS = (
    "x: wp.array[float], w: wp.array[wp.vec3], picks: wp.array[int], y: wp.array[float], rows: wp.array2d[float], "
    "out: wp.array2d[float], total: wp.array[float], bodies: wp.array[Body], n: int"
)
UNARY = ("wp.sin({})", "wp.tanh({})", "wp.abs({})", "(-{})", "wp.exp(wp.cos({}))", "wp.sqrt(1.0 + wp.abs({}))")
BINARY = ("({} + {})", "({} - {})", "({} * {})", "({} * {})", "({} / (2.0 + wp.cos({})))", "wp.min({}, {})")


def arguments(seed):
    rng = np.random.default_rng(seed)

    def floats(*shape):
        return rng.uniform(-1.5, 1.5, shape).astype(np.float32)

    bodies = np.zeros(THREADS, [("mass", "f4"), ("tag", "i4"), ("position", "f4", 3)])
    bodies["mass"], bodies["position"] = floats(THREADS), floats(THREADS, 3)
    picks = rng.integers(-WIDTH, WIDTH, WIDTH).astype(np.int32)
    tables = floats(THREADS, WIDTH), floats(THREADS, WIDTH)
    return floats(WIDTH), floats(WIDTH, 3), picks, floats(THREADS), *tables, floats(WIDTH), bodies, 4


def program(seed):
    """The kernel `k{seed}` and its helpers."""
    rng, helpers, sources = random.Random(seed), [], []
    for number in range(rng.randint(0, 2)):
        name, writes = f"helper{seed}_{number}", rng.random() < 0.4
        sources.append(_Routine(rng, list(helpers), is_kernel=False, writes=writes).source(name))
        helpers.append(name)
    return "".join([*sources, _Routine(rng, helpers, is_kernel=True, writes=True).source(f"k{seed}")])


class _Routine:
    def __init__(self, rng, helpers, is_kernel, writes):
        self.rng, self.helpers, self.is_kernel, self.writes = rng, helpers, is_kernel, writes
        self.counters, self.loops, self.lines = [], 0, []

    def source(self, name):
        if self.is_kernel:
            head = [f"@wp.kernel\ndef {name}({PARAMETERS}):", "i = wp.tid()", "a = x[i]", "u = w[i]"]
        else:
            arrays = "x: wp.array[float], w: wp.array[wp.vec3], picks: wp.array[int], y: wp.array[float]"
            head = [f"@wp.func\ndef {name}(a: float, u: wp.vec3, {arrays}, total: wp.array[float], i: int, n: int):"]
        head += ["b = x[0] * a", "c = float(0.5)", "v = w[1]", "m = wp.mat22(a, 1.0, b, 0.5)", "k = int(0)"]
        head += ["s = Body()", "t = wp.zeros(shape=3, dtype=float)"]
        self.block(1, self.rng.randint(3, 7) if self.is_kernel else self.rng.randint(1, 3))
        value = f"a + b * c + wp.dot(u, v) + {self.scalar(1)}"
        last = f"y[i] += {value}" if self.is_kernel else f"return wp.sin({value})"
        return "\n" + "\n    ".join(head) + "\n" + "".join(self.lines) + f"    {last}\n"

    def pick(self, *makers):
        return self.rng.choice(makers)()

    def index(self, size):
        """From -size up to size - 1."""
        choices = [str(self.rng.randrange(-size, size)), f"(k + i) % {size}", f"picks[i] % {size}"]
        return self.rng.choice(choices + [f"{counter} % {size}" for counter in self.counters])

    def local(self):
        return self.pick(
            *[lambda: self.rng.choice("abc")] * 5,
            lambda: f"{self.rng.choice(['u', 'v', 's.position'])}[{self.index(3)}]",
            lambda: f"m[{self.index(2)}, {self.index(2)}]",
            lambda: "s.mass",
            lambda: f"t[{self.index(3)}]",
        )

    def owned(self):
        """A place in memory that only this thread touches."""
        if not self.is_kernel:
            return "y[i]"
        return self.pick(
            lambda: "y[i]",
            lambda: f"rows[i, {self.rng.choice([self.rng.randrange(-WIDTH, WIDTH), 'picks[i]'])}]",
            lambda: "bodies[i].mass",
            lambda: f"bodies[i].position[{self.index(3)}]",
        )

    def scalar(self, depth):
        if depth == 0:
            leaves = [self.local] * 5 + [lambda: f"x[{self.index(WIDTH)}]"] * 2 + [self.owned] * self.writes
            return self.pick(*leaves, lambda: f"{self.rng.uniform(0.2, 1.5):.2f}")

        def operand():
            return self.scalar(self.rng.randrange(depth))

        def call():
            return f"{self.rng.choice(self.helpers)}({operand()}, {self.vector(0)}, x, w, picks, y, total, i, n)"

        return self.pick(
            *[lambda: self.rng.choice(BINARY).format(operand(), operand())] * 5,
            *[lambda: self.rng.choice(UNARY).format(operand())] * 2,
            lambda: f"({operand()} if {self.condition()} else {operand()})",
            lambda: "wp.where({0} > 0.1, wp.log({0}), {1})".format(self.local(), operand()),
            lambda: self.rng.choice(["wp.length({})", "wp.dot({}, u)"]).format(self.vector(depth - 1)),
            *[call] * bool(self.helpers),
        )

    def vector(self, depth):
        if depth == 0:
            return self.rng.choice(["u", "v", "s.position", f"w[{self.index(WIDTH)}]"])
        return self.pick(
            lambda: f"({self.vector(depth - 1)} {self.rng.choice('+-')} {self.vector(0)})",
            lambda: f"({self.vector(depth - 1)} * wp.sin({self.scalar(0)}))",
            lambda: f"wp.normalize(wp.cross({self.vector(depth - 1)}, w[2]) + w[3])",
            lambda: f"wp.vec3({self.scalar(0)}, {self.scalar(0)}, {self.scalar(0)})",
        )

    def condition(self):
        def comparison():
            return f"{self.scalar(0)} > {self.rng.uniform(-0.7, 0.7):.3f}"

        return self.pick(
            comparison,
            comparison,
            lambda: f"{self.index(3)} == 1",
            lambda: f"({comparison()} {self.rng.choice(['and', 'or'])} {comparison()})",
        )

    def value(self):
        """Bounded inside a loop, so that nothing overflows."""
        value = self.scalar(self.rng.randint(1, 3))
        return f"wp.sin({value})" if self.counters else value

    def simple(self):
        operator = self.rng.choice(["=", "=", "+=", "-=", "*="])
        makers = [lambda: f"{self.local()} {operator} {self.value()}"] * 8 + [
            lambda: f"{self.rng.choice(['u', 'v', 's.position'])} {self.rng.choice(['=', '+='])} {self.vector(2)}",
            lambda: self.rng.choice(["a, b = b, a", "m = wp.transpose(m) * 0.9", "u, v = v, u", "c = a"]),
            lambda: self.rng.choice(["k += 1", "k = (k * 3 + 1) % 7"]),
        ]
        if self.writes:
            makers += [lambda: f"{self.owned()} {operator} {self.value()}"] * 3
            makers.append(lambda: f"wp.atomic_add(total, {self.index(WIDTH)}, {self.value()})")
        if self.is_kernel:
            makers.append(lambda: f"out[i, {self.index(WIDTH)}] {self.rng.choice(['=', '+='])} {self.value()}")
            makers.append(lambda: self.rng.choice(["s = bodies[i]", "bodies[i] = s"]))
        return self.pick(*makers)

    def emit(self, depth, text):
        self.lines.append("    " * depth + text + "\n")

    def block(self, depth, count):
        for _ in range(count):
            draw = self.rng.random() if depth < 4 else 1
            if draw < 0.2:
                self.branch(depth)
            elif draw < 0.42 and len(self.counters) < 1 + self.is_kernel:
                self.loop(depth)
            else:
                self.emit(depth, self.simple())

    def branch(self, depth):
        arms = [f"if {self.condition()}:", f"elif {self.condition()}:", "else:"]
        for arm in self.rng.choice([arms[:1], arms[:1], arms[::2], arms]):
            self.emit(depth, arm)
            self.block(depth + 1, self.rng.randint(1, 2))
            if self.rng.random() < 0.4:
                leave = "return" if self.is_kernel else f"return wp.sin({self.scalar(1)})"
                self.emit(depth + 1, self.rng.choice([leave, *["break", "continue"] * 2 * bool(self.counters)]))

    def loop(self, depth):
        self.loops += 1
        counter = f"j{self.loops}"
        if self.rng.random() < 0.3:
            self.emit(depth, f"{counter} = int(0)")
            self.emit(depth, f"while {counter} < n{self.rng.choice(['', f' and {self.condition()}'])}:")
            self.emit(depth + 1, f"{counter} += {self.rng.choice(['1', '1 + k % 2'])}")
        else:
            bounds = ["n", "3", "i", "1, n + i, 2", "n, 0, -1", "k % 3, n", "picks[i]"]
            bounds += ["n * 10"] * (self.is_kernel and not self.counters and self.rng.random() < 0.3)
            bound = self.rng.choice(bounds)
            self.emit(depth, f"for {counter} in range({bound}):")
            if self.is_kernel and bound in ("n", "3") and self.rng.random() < 0.1:
                earlier = self.rng.choice([counter, f"{counter} + 1", f"{counter} + 2"])
                self.emit(depth + 1, f"rows[i, {counter} + 1] = wp.sin(rows[i, {earlier}] * {self.scalar(0)})")
        self.counters.append(counter)
        self.block(depth + 1, self.rng.randint(1, 3))
        self.counters.pop()
