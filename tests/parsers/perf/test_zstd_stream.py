import random

import numpy as np
import pytest
import zstandard

from sysprof_parsers.perf.zstd_stream import SPARE_BYTES, Unzstd


def as_perf_packs(plain):
    """Flushed, but with no end to its frame."""
    packer = zstandard.ZstdCompressor().compressobj()
    return np.frombuffer(packer.compress(plain) + packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK), np.uint8)


def unpacked(unzstd, pieces, room_bytes):
    parts, buffer = [], np.empty(room_bytes + SPARE_BYTES, np.uint8)
    for piece in pieces:
        unzstd.feed(piece)
        while filled := unzstd.fill(buffer, 0):
            parts.append(buffer[:filled].tobytes())
    return b"".join(parts)


@pytest.mark.parametrize("seed", range(12))
def test_every_byte_comes_out_however_input_and_room_are_cut(seed):
    generator = random.Random(seed)
    plain = b"".join(
        generator.randbytes(generator.randrange(9000)) + bytes(generator.randrange(400_000)) for _ in range(8)
    )
    packed = as_perf_packs(plain)
    pieces = np.split(packed, sorted(generator.sample(range(len(packed)), seed % 4)))
    unzstd = Unzstd()
    assert unpacked(unzstd, pieces, generator.choice((1, 5000, 1 << 20))) == plain
    assert (unzstd.used_bytes, unzstd.lost_bytes) == (len(packed), 0)


def test_damage_keeps_what_came_before_and_counts_the_rest():
    plain, unzstd = b"record" * 1000, Unzstd()
    garbage = np.full(100_000, 0xFF, np.uint8)
    assert unpacked(unzstd, [as_perf_packs(plain), garbage, garbage], 1 << 20) == plain
    assert unzstd.lost_bytes == 2 * len(garbage)
