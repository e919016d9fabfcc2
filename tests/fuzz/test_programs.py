"""A short run of the random programs, and proof that it can fail."""

from fuzz.compare import compare
from fuzz.programs import generate
from fuzz.shrink import shrink
from transpile.backends import get_backend
from transpile.backends.cpu import CudaCpuBackend
from transpile.backends.interp import InterpBackend

SEEDS = range(16)


def test_random_programs(backend):
    failures, counts = compare([generate(seed) for seed in SEEDS], [get_backend(backend)])
    assert not failures
    assert counts[backend] > len(SEEDS) // 2


def test_a_seed_always_gives_one_program():
    assert generate(5).source == generate(5).source != generate(6).source


class Miscompiler(CudaCpuBackend):
    def emit(self, kernels, options):
        return [source._replace(text=source.text.replace(" ^ ", " | ")) for source in super().emit(kernels, options)]


def test_a_wrong_operator_is_found():
    failures, _ = compare([generate(seed) for seed in SEEDS[:6]], [Miscompiler(flags=["-O0"])])
    assert failures and all(failure.message.startswith("mismatch") for failure in failures)


class Allergic(InterpBackend):
    def load(self, kernels, sources):
        if "tp.clamp" in "".join(kernels[0].span.file.lines):
            raise RuntimeError("clamp")
        return super().load(kernels, sources)


def test_a_failing_program_shrinks():
    programs = (program for program in map(generate, range(100)) if "tp.clamp" in program.source)
    program, backends = min(programs, key=lambda program: len(program.source)), [Allergic()]
    (failure,), _ = compare([program], backends)
    smaller = shrink(program, failure, backends)
    assert smaller.source.count("tp.clamp") == 1 and len(smaller.source) < len(program.source) / 2
