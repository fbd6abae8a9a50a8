"""DWARF's ways to write a number, for compiled loops and for Python.

The compiled readers return the value and the position after it. Bytes outside the data read as zeros, so a loop
checks its position once per record instead of once per field.
"""

from typing import Any

import numpy as np

from sysprof_parsers.binary.blobs import MAX_NAME_BYTES
from sysprof_parsers.columns.arrays import Bytes, Int64s
from sysprof_parsers.errors import FormatError
from sysprof_parsers.machine_code.decorators import helper

WIDE_LENGTH = 0xFFFFFFFF
"""In place of a length: a 64-bit one follows, and section offsets take 64 bits too."""
_MAX_LEB_BITS = 140


@helper
def fixed(data: Bytes, at: int, size_bytes: int) -> tuple[int, int]:
    value = 0
    if at >= 0:
        for index in range(min(size_bytes, 8, len(data) - at)):
            value |= int(np.int64(data[at + index])) << (8 * index)
    return value, at + size_bytes


@helper
def leb128(data: Bytes, at: int, is_signed: bool) -> tuple[int, int]:
    value, shift, byte = 0, 0, 0x80
    while byte & 0x80 and shift < _MAX_LEB_BITS:
        byte = int(np.int64(data[at])) if 0 <= at < len(data) else 0
        if shift < 64:
            value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
    if is_signed and byte & 0x40 and shift < 64:
        value |= -1 << shift
    return value, at


@helper
def low_bits(count: int) -> int:
    """A mask of 1 to 64 bits, as a signed 64-bit number."""
    return -1 if count >= 64 else (1 << count) - 1


@helper
def first_at_least(ascending: Int64s, value: int) -> int:
    """np.searchsorted, which takes a second longer to compile."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


@helper
def is_tombstone(address: Any) -> Any:
    """What linkers put in place of the address of a function that they dropped. Also takes an array."""
    return (address >= -2) & (address <= 1)


def numbers_at(data: Bytes, positions: Int64s, sizes_bytes: Int64s) -> Int64s:
    """Numbers of up to 8 bytes; -1 for those that lie outside."""
    inside = (positions >= 0) & (positions <= len(data) - sizes_bytes)
    values, places = np.full(len(positions), -1, np.int64), np.arange(8)
    used = places < sizes_bytes[inside, None]
    values[inside] = (data[positions[inside, None] + places * used] * used).view("<i8").ravel()
    return values


def wrapped(value: int) -> int:
    """As a signed 64-bit number."""
    return (value + 2**63) % 2**64 - 2**63


class Cursor:
    """Reads the fields of one header, and raises FormatError at its end."""

    def __init__(self, data: Bytes, at: int, end: int | None = None) -> None:
        self._data = data.data
        self.at = at
        self.end = len(data) if end is None else min(end, len(data))

    def take(self, size_bytes: int) -> bytes:
        if not 0 <= self.at <= self.at + size_bytes <= self.end:
            raise FormatError(f"{size_bytes:,} bytes at offset {self.at:,} lie outside their DWARF record")
        self.at += size_bytes
        return self._data[self.at - size_bytes : self.at].tobytes()

    def fixed(self, size_bytes: int, *, signed: bool = False) -> int:
        return int.from_bytes(self.take(size_bytes), "little", signed=signed)

    def leb128(self, *, signed: bool = False) -> int:
        value = 0
        for shift in range(0, _MAX_LEB_BITS, 7):
            (byte,) = self.take(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return wrapped(value - (0x80 << shift) if signed and byte & 0x40 else value)
        raise FormatError(f"the number before offset {self.at:,} has no end")

    def text(self) -> str:
        for most_bytes in (256, MAX_NAME_BYTES):
            length = self._data[max(self.at, 0) : min(self.at + most_bytes, self.end)].tobytes().find(0)
            if length >= 0:
                return self.take(length + 1)[:-1].decode(errors="replace")
        raise FormatError(f"the text at offset {self.at:,} has no end")

    def enter_record(self) -> int:
        """Read a record's length and end there. Returns the size of the section offsets in it."""
        length, offset_bytes = self.fixed(4), 4
        if length == WIDE_LENGTH:
            length, offset_bytes = self.fixed(8), 8
        if length > self.end - self.at:
            raise FormatError(f"the DWARF record at offset {self.at:,} claims {length:,} bytes")
        self.end = self.at + length
        return offset_bytes
