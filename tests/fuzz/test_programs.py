"""A short run of the random programs."""

from fuzz.compare import compare
from fuzz.programs import generate
from transpile.backends import get_backend

SEEDS = range(16)


def test_random_programs(backend):
    failures, counts = compare(
        [generate(seed) for seed in SEEDS], [] if backend == "interp" else [get_backend(backend)]
    )
    assert not failures
    assert counts[backend] > len(SEEDS) // 2


def test_a_seed_always_gives_one_program():
    assert generate(5).source == generate(5).source != generate(6).source
