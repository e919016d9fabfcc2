"""The hand-written shaders that ours are raced against."""

import pytest
from support import need_backend

from benchmarks import wgsl
from benchmarks.suite.cases import CASES


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_baseline_gives_our_results(case):
    need_backend("wgsl")
    *_, judged = wgsl.compare(case, 4096, rounds=1)
    assert judged.at_most == 1.1 and judged.ours > 0 and judged.theirs > 0
