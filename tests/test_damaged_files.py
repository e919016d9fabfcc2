"""Real kernel files, damaged: every result is a success or a located diagnostic."""

import random

import pytest
from front_end import exercise
from mutation import mutate
from support import SAMPLES


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_no_damage_causes_a_crash(sample, tmp_path):
    text = sample.read_text(encoding="utf-8")
    assert exercise(text.encode(), tmp_path) > 0
    for seed in range(25):
        exercise(mutate(text, random.Random(seed)).encode(), tmp_path)
