"""A short, seeded stretch of each fuzzing target."""

import random

import fuzz
import pytest

TRIES = {"spec": 250, "formula": 50, "model": 150, "edges": 60, "dates": 40}
TRIES |= {"snns": 400, "fann": 400, "proben1": 300, "onnx": 200}


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_a_changed_file_opens_or_is_refused(target, tmp_path):
    rng = random.Random(0)
    contents = [fuzz.mutated(target, rng.choice(fuzz.seeds(target)), rng) for _ in range(TRIES[target])]
    accepted = [fuzz.attempt(target, content, tmp_path) for content in contents]
    assert 0.03 < sum(accepted) / len(accepted) < 0.9, "the changes must reach both outcomes"
