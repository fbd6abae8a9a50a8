"""Protobuf's wire format, read for all the messages of one type at once.

A message is a run of fields. Each begins with a varint of `number << 3 | wire type`, and the type gives the length of
the rest. A repeated number may come as a field for each, or packed into one; either way its bytes are varints.
"""

import numpy as np

from sysprof_parsers.columns.arrays import Bytes, Int64s
from sysprof_parsers.columns.ranges import binaries
from sysprof_parsers.elf.dwarf.numbers import leb128
from sysprof_parsers.errors import FormatError
from sysprof_parsers.machine_code.decorators import compiled

_VARINT, _FIXED_64, _LENGTH_FIRST, _FIXED_32 = 0, 1, 2, 5
_OWNER, _NUMBER, _BEGIN, _END = range(4)


class Messages:
    def __init__(self, data: Bytes, ranges: Int64s | None = None, owners: Int64s | None = None) -> None:
        """The whole of `data` as one message, or those in rows of begin and end."""
        ranges = np.array([[0, len(data)]], np.int64) if ranges is None else np.ascontiguousarray(ranges)
        self._data, self.count = data, len(ranges)
        self.owners = np.zeros(self.count, np.int64) if owners is None else owners
        """For each message, the number of the one around it."""
        field_count = _split_fields(data, ranges, np.zeros((0, 4), np.int64))
        if field_count < 0:
            raise FormatError("it is cut short, or one of its fields is damaged")
        self._fields = np.zeros((field_count, 4), np.int64)
        _split_fields(data, ranges, self._fields)

    def messages(self, number: int) -> "Messages":
        fields = self._numbered(number)
        return Messages(self._data, fields[:, _BEGIN:], fields[:, _OWNER])

    def texts(self, number: int) -> list[str]:
        begins, ends = self._numbered(number)[:, _BEGIN:].T
        return [text.decode(errors="replace") for text in binaries(self._data, begins, ends - begins)]

    def repeated(self, number: int) -> tuple[Int64s, Int64s]:
        """The message of each value, and the values."""
        fields = self._numbered(number)
        rows = np.zeros((_read_varints(self._data, fields, np.zeros((0, 2), np.int64)), 2), np.int64)
        _read_varints(self._data, fields, rows)
        return rows[:, 0], rows[:, 1]

    def single(self, number: int) -> Int64s:
        """For each message; 0 where it is left out."""
        owners, values = self.repeated(number)
        found = np.zeros(self.count, np.int64)
        found[owners] = values
        return found

    def _numbered(self, number: int) -> Int64s:
        fields: Int64s = self._fields[self._fields[:, _NUMBER] == number]
        return fields


@compiled
def _split_fields(data: Bytes, ranges: Int64s, fields: Int64s) -> int:
    """Counts the fields, and writes as many as there is room for. Gives -1 if one is damaged."""
    count = 0
    for message in range(len(ranges)):
        at, end = ranges[message, 0], ranges[message, 1]
        while at < end:
            key, at = leb128(data, at, False)
            wire_type, size_bytes = key & 7, -1
            if wire_type == _VARINT:
                size_bytes = leb128(data, at, False)[1] - at
            elif wire_type == _LENGTH_FIRST:
                size_bytes, at = leb128(data, at, False)
            elif wire_type in (_FIXED_64, _FIXED_32):
                size_bytes = 8 if wire_type == _FIXED_64 else 4
            if not 0 <= size_bytes <= end - at:
                return -1
            if count < len(fields):
                fields[count, _OWNER], fields[count, _NUMBER] = message, key >> 3
                fields[count, _BEGIN], fields[count, _END] = at, at + size_bytes
            at, count = at + size_bytes, count + 1
    return count


@compiled
def _read_varints(data: Bytes, fields: Int64s, rows: Int64s) -> int:
    """Counts the values, and writes as many as there is room for."""
    count = 0
    for field in range(len(fields)):
        at = fields[field, _BEGIN]
        while at < fields[field, _END]:
            value, at = leb128(data, at, False)
            if count < len(rows):
                rows[count, 0], rows[count, 1] = fields[field, _OWNER], value
            count += 1
    return count
