import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sysprof_parsers.columns.arrays import starts_of
from sysprof_parsers.columns.repeats import first_alike


def alike(records):
    sizes = np.array([len(record) for record in records], np.int64)
    return first_alike(np.frombuffer(bytearray(b"".join(records)), np.uint8), starts_of(sizes)[:-1], sizes).tolist()


@given(st.lists(st.binary(max_size=30), min_size=1, max_size=5).flatmap(lambda few: st.lists(st.sampled_from(few))))
def test_a_record_is_only_ever_given_an_equal_one_that_stands_for_itself(records):
    found = alike(records)
    assert all(
        first <= at and records[first] == records[at] and found[first] == first for at, first in enumerate(found)
    )


def test_every_byte_counts_and_repeats_are_found():
    records = [bytes(at) + b"x" + bytes(19 - at) for at in range(20)]
    assert alike(records * 2) == [*range(20)] * 2


def test_records_that_share_a_hash_stay_apart():
    records = [np.array(words, "<i8").tobytes() for words in ([1, 0, 7], [0, 31, 7], [1, 0, 7])]
    assert alike(records) == [0, 1, 2]
