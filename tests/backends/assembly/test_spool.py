from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import sysprof
from sysprof.backends.assembly.spool import Spool

DTYPES = st.sampled_from(["i1", "u1", "u2", "i4", "u4", "i8", "u8", "?", "f4"])
COLUMNS = arrays(DTYPES, array_shapes(min_side=0, max_dims=2))


@settings(max_examples=100)
@given(COLUMNS, COLUMNS)
def test_a_column_comes_back_from_the_file_as_it_went_in(first, second):
    chunks = Spool(memory_bytes=-1)
    chunks.append({"kept": first, "replaced": first})
    chunks.append({"next": first})
    chunks.update(0, {"replaced": second})
    for found, column in zip((*chunks.read(0).values(), chunks.read(1)["next"]), (first, second, first), strict=True):
        np.testing.assert_array_equal(found, column, strict=True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("rows", [10, 1 << 20])
def test_a_full_folder_is_named_even_if_the_write_fails_behind_the_caller(monkeypatch, rows):
    monkeypatch.setattr("tempfile.TemporaryFile", lambda prefix: Path("/dev/full").open("r+b"))  # noqa: SIM115
    chunks = Spool(memory_bytes=0)

    def write_and_read():
        chunks.append({"values": np.arange(rows)})
        chunks.read(0)

    with pytest.raises(sysprof.Error, match="Set TMPDIR"):
        write_and_read()
