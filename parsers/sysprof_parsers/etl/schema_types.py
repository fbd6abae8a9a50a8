"""The field types that TraceLogging and manifests share, by Windows' numbers for them."""

from sysprof_parsers.errors import FormatError
from sysprof_parsers.etl.values import (
    FILETIME,
    GUID,
    I8,
    I16,
    I32,
    I64,
    NARROW,
    POINTERS,
    U8,
    U16,
    U32,
    U64,
    WIDE,
    Extent,
    Layout,
    Number,
    Run,
    wide,
)  # fmt: skip

MAX_FIELDS, MAX_NESTING = 1024, 8
"""An event with a larger schema keeps its raw bytes."""

WIDE_TEXT, NARROW_TEXT, UINT8, UINT16, UINT32, BINARY, STRUCT = 1, 2, 4, 6, 8, 14, 24
IPV4, IPV6 = Run("ip", 4), Run("ip", 16)

_COUNTED_WIDE, _COUNTED_NARROW, _COUNTED_BYTES = (
    wide(Extent.PREFIX),
    Run("narrow", Extent.PREFIX),
    Run("bytes", Extent.PREFIX),
)
_TYPES: dict[int, tuple[str, Layout]] = {
    1: ("UnicodeString", WIDE), 2: ("AnsiString", NARROW), 3: ("Int8", I8), 4: ("UInt8", U8), 5: ("Int16", I16),
    6: ("UInt16", U16), 7: ("Int32", I32), 8: ("UInt32", U32), 9: ("Int64", I64), 10: ("UInt64", U64),
    11: ("Float", Number("f", "float")), 12: ("Double", Number("d", "float")), 13: ("Boolean", Number("L", "flag")),
    14: ("Binary", _COUNTED_BYTES), 15: ("GUID", GUID), 16: ("Pointer", POINTERS[8]), 17: ("FILETIME", FILETIME),
    18: ("SYSTEMTIME", Run("system_time", 16)), 19: ("SID", Run("sid", Extent.SID)), 20: ("HexInt32", U32),
    21: ("HexInt64", POINTERS[8]), 22: ("CountedUnicodeString", _COUNTED_WIDE),
    23: ("CountedAnsiString", _COUNTED_NARROW), 25: ("CountedBinary", _COUNTED_BYTES), 300: ("", _COUNTED_WIDE),
    301: ("", _COUNTED_NARROW), 304: ("", wide(Extent.REST)), 305: ("", Run("narrow", Extent.REST)), 306: ("", wide(1)),
    307: ("", Run("narrow", 1)),
}  # fmt: skip
_POINTER_TYPES, _TOKEN_SID = (16, 308), 310

TYPE_OF_NAME = {f"win:{name}": number for number, (name, _) in _TYPES.items() if name}


def field_of(in_type: int, pointer_bytes: int, length: int | str | None = None) -> Layout:
    """`length` is a number of characters or bytes, or the field that holds it."""
    if length is not None and in_type in (WIDE_TEXT, NARROW_TEXT, BINARY):
        return wide(length) if in_type == WIDE_TEXT else Run("bytes" if in_type == BINARY else "narrow", length)
    if in_type in _POINTER_TYPES:
        return POINTERS[pointer_bytes]
    if in_type == _TOKEN_SID:
        return Run("sid", Extent.TOKEN_SID, pointer_bytes)
    if in_type not in _TYPES:
        raise FormatError(f"a field has the unknown type {in_type}")
    return _TYPES[in_type][1]


def check_size(fields: int, depth: int) -> None:
    if fields > MAX_FIELDS or depth > MAX_NESTING:
        raise FormatError(f"a schema has more than {MAX_FIELDS} fields, or nests deeper than {MAX_NESTING}")
