"""Random programs get the right gradient, or are refused. TRANSPILE_GRADIENT_PROGRAMS says how many to draw."""

import os
from collections import Counter

from autodiff import programs
from autodiff.judge import Case, assert_backend_agrees

import transpile

COUNT = int(os.environ.get("TRANSPILE_GRADIENT_PROGRAMS", "25"))
BATCH = 50


def draw(load, seeds):
    """The case of each program, or the reason for its refusal."""
    module = load(programs.HEADER + "".join(map(programs.program, seeds)))
    for seed in seeds:
        kernel = module[f"k{seed}"]
        try:
            yield Case(kernel, programs.THREADS, programs.arguments(seed))
        except transpile.CompileError as error:
            yield error.diagnostic.reason


def test_no_gradient_is_wrong(load):
    tally = Counter()
    for first in range(0, COUNT, BATCH):
        for case in draw(load, range(first, min(first + BATCH, COUNT))):
            if isinstance(case, str):
                tally["refused"] += 1
                continue
            outcome = case.differences()
            assert outcome.status != "fail", f"{case.kernel.name}: {outcome.message}"
            tally[outcome.status] += 1
        print(f"\nOf {tally.total()} programs: {dict(tally)}", end="")
    assert tally["refused"] <= max(1, 0.02 * COUNT) and tally["inconclusive"] <= 0.005 * COUNT


def test_backend_agrees_with_the_interpreter(load, backend):
    seeds = range(COUNT // 10)
    for first in range(0, len(seeds), BATCH):
        cases = [case for case in draw(load, seeds[first : first + BATCH]) if not isinstance(case, str)]
        assert_backend_agrees(backend, cases, rtol=1e-2)
