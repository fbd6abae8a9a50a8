import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from sysprof.backends.assembly import spool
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


def test_a_write_that_fails_behind_the_caller_is_raised(monkeypatch):
    def full_disk(_column):
        raise OSError("no space")

    monkeypatch.setattr(spool, "packed", full_disk)
    chunks = Spool(memory_bytes=0)
    chunks.append({"values": np.zeros(1 << 20)})
    with pytest.raises(OSError, match="no space"):
        chunks.read(0)
