"""TraceLogging: events that carry their own name and schema."""

import io
from typing import IO

import construct as c

from sysprof_parsers.errors import FormatError
from sysprof_parsers.etl import schema_types as types
from sysprof_parsers.etl.values import NARROW, PORT, U8, U16, Extent, Layout, Number, Repeat, Run, named_struct

_MORE, _TYPE_MASK, _COUNT_MASK = 0x80, 0x1F, 0x60
_FIXED_COUNT, _VARYING_COUNT, _CUSTOM = 0x20, 0x40, 0x60

_TAGS = c.RepeatUntil(lambda tag, _tags, _context: not tag & _MORE, U8)
PROVIDER_TRAITS = c.Struct("size" / U16, "name" / NARROW)
SCHEMA = c.Struct("size" / U16, "tags" / _TAGS, "name" / NARROW)
FIELD = c.Struct(
    "name" / NARROW,
    "type" / U8,
    "format" / c.If(c.this.type & _MORE, U8),
    "tags" / c.If(lambda field: (field.format or 0) & _MORE, _TAGS),
    "count" / c.If(c.this.type & _COUNT_MASK == _FIXED_COUNT, U16),
    "custom" / c.If(c.this.type & _COUNT_MASK == _CUSTOM, Run("bytes", Extent.PREFIX)),
)

# By type and format: the fields that mean more than their type says.
_FORMATTED: dict[tuple[int, int], Layout] = {
    (types.UINT8, 3): Number("B", "flag"),
    (types.UINT32, 3): Number("L", "flag"),
    (types.UINT16, 7): PORT,
    (types.UINT32, 8): types.IPV4,
}
_AS_TEXT = 2
_CHARACTERS = {types.UINT8: ("narrow", 1), types.UINT16: ("wide", 2)}


def name_in(item: bytes, layout: c.Struct) -> str | None:
    """Of PROVIDER_TRAITS, or of a SCHEMA."""
    try:
        return (str(layout.parse(item).name) or None) if item else None
    except c.ConstructError:
        return None


def layout_of(schema: bytes, pointer_bytes: int) -> c.Struct | None:
    """None if the schema cannot be read."""
    stream = io.BytesIO(schema)
    try:
        SCHEMA.parse_stream(stream)
        return _Schema(stream, len(schema), pointer_bytes).members(None, 0)
    except (c.ConstructError, FormatError):
        return None


class _Schema:
    def __init__(self, stream: IO[bytes], size_bytes: int, pointer_bytes: int) -> None:
        self._stream, self._size_bytes, self._pointer_bytes = stream, size_bytes, pointer_bytes
        self._fields = 0

    def members(self, count: int | None, depth: int) -> c.Struct:
        """The next `count` fields, or all."""
        members: list[tuple[str, Layout]] = []
        while self._stream.tell() < self._size_bytes if count is None else len(members) < count:
            self._fields += 1
            types.check_size(self._fields, depth)
            field = FIELD.parse_stream(self._stream)
            layout = self._layout(field.type, (field.format or 0) & ~_MORE, field["count"], depth)
            if layout is not None:
                members.append((field.name, layout))
            elif count:
                count -= 1
        return named_struct(members)

    def _layout(self, flagged_type: int, format_: int, fixed_count: int | None, depth: int) -> Layout | None:
        """None for a field that holds nothing."""
        in_type, counting = flagged_type & _TYPE_MASK, flagged_type & _COUNT_MASK
        count = Extent.PREFIX if fixed_count is None else fixed_count
        if counting == _CUSTOM:
            return Run("bytes", Extent.PREFIX)
        if counting == _FIXED_COUNT and format_ == _AS_TEXT and in_type in _CHARACTERS:
            return Run(_CHARACTERS[in_type][0], count, _CHARACTERS[in_type][1])
        element: Layout
        if in_type == types.STRUCT:
            element = self.members(format_, depth + 1)
        elif in_type:
            element = _FORMATTED.get((in_type, format_)) or types.field_of(in_type, self._pointer_bytes)
        if not in_type or (isinstance(element, c.Struct) and not element.subcons):
            return U16 if counting == _VARYING_COUNT else None
        return Repeat(element, count) if counting else element
