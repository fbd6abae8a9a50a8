import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sysprof_parsers.etl.xpress import expand
from tests.support.etl_builder_xpress import compressed


def expanded(packed, size_bytes):
    plain = np.zeros(size_bytes, np.uint8)
    return plain[: expand(np.frombuffer(bytearray(packed), np.uint8), plain)[1]].tobytes()


@pytest.mark.parametrize(
    ("packed", "plain"),
    [
        (bytes.fromhex("3f000000") + b"abcdefghijklmnopqrstuvwxyz", b"abcdefghijklmnopqrstuvwxyz"),
        (bytes.fromhex("ffffff1f 616263 1700 0f ff 2601"), b"abc" * 100),
    ],
)
def test_the_examples_of_the_specification(packed, plain):
    assert expanded(packed, len(plain)) == plain
    assert compressed(plain) == packed


@settings(max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.binary(min_size=1, max_size=20), st.sampled_from([1, 2, 5, 13, 30, 300])), max_size=20))
def test_expands_what_was_compressed(runs):
    plain = b"".join(unit * count for unit, count in runs)
    assert expanded(compressed(plain), len(plain)) == plain


def test_a_match_longer_than_16_bits():
    assert expanded(compressed(bytes(70_000)), 70_000) == bytes(70_000)


def test_a_cut_stream_gives_the_bytes_before_the_cut():
    plain = b"".join(bytes([length]) * length + b"tail" for length in (3, 9, 12, 30, 250)) + bytes(600)
    packed = compressed(plain)
    prefixes = [expanded(packed[:cut], len(plain)) for cut in range(len(packed) + 1)]
    assert all(plain.startswith(prefix) for prefix in prefixes)
    assert [len(prefix) for prefix in prefixes] == sorted(map(len, prefixes))
    assert prefixes[-1] == plain


def test_mutated_streams_stay_within_their_target():
    seeded = random.Random(1)
    packed = compressed(
        b"".join(seeded.choice([b"abcd", bytes(40), b"x" * 400, seeded.randbytes(3)]) for _ in range(99))
    )
    for _ in range(3000):
        damaged = bytearray(packed)
        for _ in range(seeded.randint(1, 4)):
            damaged[seeded.randrange(len(packed))] = seeded.choice([0, 255, seeded.randrange(256)])
        guarded, size_bytes = np.full(20_064, 0xAA, np.uint8), seeded.randrange(20_000)
        assert 0 <= expand(np.frombuffer(damaged, np.uint8), guarded[32 : 32 + size_bytes])[1] <= size_bytes
        assert (guarded[:32] == 0xAA).all() and (guarded[32 + size_bytes :] == 0xAA).all()
