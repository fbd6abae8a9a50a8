"""A few seeded inputs for each target. `python run.py fuzz` runs the long campaign."""

from itertools import islice

import pytest

from tests.fuzzing.campaign import mutated
from tests.fuzzing.targets import TARGETS

WHOLE_TRACES = ("perf", "etl", "saved")
MOST_PROFILES_READ = 8  # most are refused at once, but each of the others goes through every analysis


@pytest.mark.thorough
@pytest.mark.parametrize("name", TARGETS)
def test_mutated_inputs_are_read_or_refused(name, tmp_path):
    target, read = TARGETS[name], 0
    for data in islice(mutated(target.seeds(tmp_path), seed=1), 12 if name in WHOLE_TRACES else 80):
        try:
            target.digest(data, tmp_path)
            read += 1
        except target.allowed as error:
            assert str(error).isprintable()
        if name == "profiles" and read == MOST_PROFILES_READ:
            break
    assert read
