"""Expands XPRESS: the plain LZ77 form of MS-XCA, which compressed buffers use."""

import numpy as np

from sysprof_parsers.binary.reads import copy, u16, u32
from sysprof_parsers.columns.arrays import Bytes
from sysprof_parsers.machine_code.decorators import compiled

_STRIDE = 16


@compiled
def expand(packed: Bytes, plain: Bytes) -> tuple[int, int]:
    """Fill `plain` until it is full, or `packed` ends or makes no sense. Returns the bytes read and filled."""
    read = filled = flags = flags_left = 0
    spare_nibble = -1
    while filled < len(plain):
        if not flags_left:
            if read + 4 > len(packed):
                break
            flags, flags_left, read = u32(packed, read), 32, read + 4
        flags_left -= 1
        is_match = flags >> flags_left & 1
        if read + is_match >= len(packed):
            break
        if not is_match:
            plain[filled] = packed[read]
            read, filled = read + 1, filled + 1
            continue
        match = u16(packed, read)
        distance, length, read = (match >> 3) + 1, match & 7, read + 2
        if length == 7 and spare_nibble >= 0:
            length, spare_nibble = length + spare_nibble, -1
        elif length == 7:
            if read >= len(packed):
                break
            nibbles = int(np.int64(packed[read]))
            length, spare_nibble, read = length + (nibbles & 15), nibbles >> 4, read + 1
        if length == 7 + 15:
            if read >= len(packed):
                break
            length, read = length + int(np.int64(packed[read])), read + 1
        if length == 7 + 15 + 255:
            if read + 2 > len(packed):
                break
            length, read = u16(packed, read), read + 2
            if not length and read + 4 <= len(packed):
                length, read = u32(packed, read), read + 4
            if length < 7 + 15:
                break
        length += 3
        if distance > filled or length > len(plain) - filled:
            break
        if distance >= min(length, _STRIDE) and filled + length + _STRIDE <= len(plain):
            # A copy of a fixed size is one instruction. What it writes beyond the match is overwritten later.
            for at in range(filled, filled + length, _STRIDE):
                copy(plain, at, plain, at - distance, _STRIDE)
        else:
            # Byte by byte, because a match may overlap its own output.
            for at in range(filled, filled + length):
                plain[at] = plain[at - distance]
        filled += length
    return read, filled
