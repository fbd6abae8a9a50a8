"""Each test runs a module of its own in new processes, since the cache matters only between them."""

import os
import subprocess
import sys

import numpy as np
import pytest

LOOP = """
import sys
import numpy as np
from sysprof_parsers.machine_code.decorators import compiled
from step import step

@compiled
def total(values, limits):
    result = 0
    for index in range(limits[0], limits[1]):
        result += step(values[index])
    return result, result < 0

values = np.arange(-6, 4)[::-2]
print(total(values, (0, 5)), end=" ")
try:
    total(values, (0, 6))
except IndexError:
    print("checked", "numba" in sys.modules)
"""
STEP = "from sysprof_parsers.machine_code.decorators import helper\n@helper\ndef step(value):\n    return value * {}\n"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    (tmp_path / "step.py").write_text(STEP.format(1))
    command, environment = [sys.executable, "-B", tmp_path / "loop.py"], {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    return lambda: subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.strip()


def test_code_is_compiled_again_only_when_its_source_or_its_cache_changed(run, tmp_path):
    assert run() == "(-5, True) checked True"
    assert run() == "(-5, True) checked False"
    (tmp_path / "step.py").write_text(STEP.format(-2))
    assert run() == "(10, False) checked True"
    (cached,) = (tmp_path / "__pycache__").glob("*.code")
    cached.write_bytes(cached.read_bytes()[:-100])
    assert run() == "(10, False) checked True"


def test_the_users_cache_serves_an_install_that_cannot_be_written(run, tmp_path):
    (tmp_path / "__pycache__").write_text("in the way, even of root")
    run()
    assert run() == "(-5, True) checked False"


def test_a_numba_that_lays_arrays_out_differently_is_refused(monkeypatch):
    from sysprof_parsers.machine_code import compiler

    monkeypatch.setattr(compiler, "ARRAY_FIELDS", compiler.ARRAY_FIELDS[::-1])
    with pytest.raises(ImportError, match=r"numba .* the fields of an array"):
        compiler.machine_code(lambda values: values[0], [np.arange(3)], "entry")
