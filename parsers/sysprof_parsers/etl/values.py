"""The kinds of field that ETL layouts are made of. construct reads one record with them, and `columns` reads many."""

import enum
import ipaddress
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import construct as c

if TYPE_CHECKING:
    Layout: TypeAlias = c.Construct[Any, Any]
else:
    Layout = c.Construct


class Number(c.FormatField):  # type: ignore[type-arg]
    """`meaning` is `integer`, `float`, `address`, `flag` or `filetime`."""

    def __init__(self, code: str, meaning: str = "integer", order: str = "<") -> None:
        super().__init__(order, code)  # type: ignore[call-arg]
        self.meaning = meaning


I8, U8, I16, U16, I32, U32, I64, U64 = (Number(code) for code in "bBhHlLqQ")
PORT, FILETIME = Number("H", order=">"), Number("q", "filetime")
POINTERS = {4: Number("L", "address"), 8: Number("Q", "address")}


class Extent(enum.Enum):
    """Where a field ends that has neither a fixed count nor one in an earlier field."""

    NUL = enum.auto()
    PREFIX = enum.auto()
    """A u16 comes first: the bytes of a Run, or the elements of a Repeat."""
    REST = enum.auto()
    SID = enum.auto()
    TOKEN_SID = enum.auto()
    """Two pointers of `unit_bytes` and a SID, or else a u32 of 0."""


Count: TypeAlias = int | str | Extent


def _swapped(guid: bytes) -> bytes:
    """Windows stores the first three parts of a GUID little-endian."""
    return guid[3::-1] + guid[5:3:-1] + guid[7:5:-1] + guid[8:]


def _guid_text(raw: bytes) -> str:
    digits = _swapped(raw).hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def _sid_text(sid: bytes) -> str | None:
    parts = (int.from_bytes(sid[at : at + 4], "little") for at in range(8, len(sid), 4))
    return "-".join(map(str, ("S", sid[0], int.from_bytes(sid[2:8], "big"), *parts))) if sid else None


def _sid_bytes(text: str) -> bytes:
    revision, authority, *parts = map(int, text.split("-")[1:])
    return bytes([revision, len(parts)]) + authority.to_bytes(6, "big") + b"".join(map(U32.build, parts))


def _system_time(raw: bytes) -> datetime | None:
    year, month, _weekday, day, hour, minute, second, millisecond = U16[8].parse(raw)
    with suppress(ValueError):
        return datetime(year, month, day, hour, minute, second, millisecond * 1000, UTC)
    return None


def _system_time_bytes(time: datetime) -> bytes:
    return U16[8].build([time.year, time.month, 0, *time.timetuple()[2:6], time.microsecond // 1000])


def narrow_text(raw: bytes) -> str:
    """A trace does not name its code page. What is not UTF-8 is read as Western European."""
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("cp1252", "replace")


# Each form's way from bytes to a value, and back.
FORMS: dict[str, tuple[Callable[[bytes], Any], Callable[[Any], bytes]]] = {
    "wide": (lambda raw: raw.decode("utf-16-le", "replace").partition("\0")[0], lambda text: text.encode("utf-16-le")),
    "narrow": (lambda raw: narrow_text(raw.partition(b"\0")[0]), str.encode),
    "bytes": (bytes, bytes),
    "guid": (_guid_text, lambda text: _swapped(bytes.fromhex(text.replace("-", "")))),
    "ip": (lambda raw: str(ipaddress.ip_address(raw)), lambda text: ipaddress.ip_address(text).packed),
    "sid": (_sid_text, _sid_bytes),
    "system_time": (_system_time, _system_time_bytes),
}


def _stated_count(count: Count, context: Any) -> int:
    if isinstance(count, int):
        return count
    while count not in context:
        context = context["_"]
    return int(context[count])


class Run(c.Construct):  # type: ignore[type-arg]
    """`count` units of `unit_bytes`, which make one value of one of the FORMS."""

    def __init__(self, form: str, count: Count, unit_bytes: int = 1) -> None:
        super().__init__()
        self.form, self.count, self.unit_bytes = form, count, unit_bytes

    def _parse(self, stream: IO[bytes], context: Any, path: str) -> Any:
        def take(size_bytes: int) -> bytes:
            return c.stream_read(stream, size_bytes, path)

        if self.count is Extent.NUL:
            raw = unit = take(self.unit_bytes)
            while any(unit) and len(unit := stream.read(self.unit_bytes)) == self.unit_bytes:
                raw += unit
        elif self.count is Extent.REST:
            raw = stream.read()
        elif self.count is Extent.PREFIX:
            raw = take(U16.parse(take(2)))
        elif self.count is Extent.TOKEN_SID and not any(take(4)):
            raw = b""
        elif isinstance(self.count, Extent):
            take(2 * self.unit_bytes - 4 if self.count is Extent.TOKEN_SID else 0)
            raw = take(8)
            raw += take(4 * raw[1])
        else:
            raw = take(_stated_count(self.count, context) * self.unit_bytes)
        return FORMS[self.form][0](raw)

    def _build(self, value: Any, stream: IO[bytes], context: Any, path: str) -> Any:
        raw = FORMS[self.form][1](value) if value else b""
        if self.count is Extent.NUL:
            raw += bytes(self.unit_bytes)
        elif self.count is Extent.PREFIX:
            raw = U16.build(len(raw)) + raw
        elif self.count is Extent.TOKEN_SID:
            raw = b"\1".ljust(2 * self.unit_bytes, b"\0") + raw if raw else bytes(4)
        elif not isinstance(self.count, Extent):
            raw = raw.ljust(_stated_count(self.count, context) * self.unit_bytes, b"\0")
        stream.write(raw)
        return value

    def _sizeof(self, context: Any, path: str) -> int:
        if not isinstance(self.count, int):
            raise c.SizeofError(path=path)
        return self.count * self.unit_bytes


class Repeat(c.Construct):  # type: ignore[type-arg]
    """A list of `count` elements."""

    def __init__(self, element: Layout, count: Count) -> None:
        super().__init__()
        self.element, self.count = element, count

    def _plain(self, context: Any) -> Any:
        if self.count is Extent.REST:
            return c.GreedyRange(self.element)
        if self.count is Extent.PREFIX:
            return c.PrefixedArray(U16, self.element)
        return c.Array(_stated_count(self.count, context), self.element)

    def _parse(self, stream: IO[bytes], context: Any, path: str) -> Any:
        return self._plain(context)._parsereport(stream, context, path)

    def _build(self, value: Any, stream: IO[bytes], context: Any, path: str) -> Any:
        return self._plain(context)._build(value, stream, context, path)


WIDE, NARROW, GUID = Run("wide", Extent.NUL, 2), Run("narrow", Extent.NUL), Run("guid", 16)
REST = Run("bytes", Extent.REST)


def wide(count: Count) -> Run:
    return Run("wide", count, 2)


def fixed_size(layout: Layout) -> int | None:
    try:
        return layout.sizeof()
    except c.SizeofError:
        return None


def fixed_part(layout: c.Struct) -> tuple[dict[str, int], int]:
    """Where the named fields begin, up to and with the first whose size varies; and the size of those before it."""
    offsets, offset = {}, 0
    for field in layout.subcons:
        if field.name:
            offsets[field.name] = offset
        if (size_bytes := fixed_size(field)) is None:
            break
        offset += size_bytes
    return offsets, offset


def named_struct(fields: list[tuple[str, Layout]]) -> c.Struct:
    """For names that come from a trace. Makes them distinct, and keeps polars from reading one as a pattern."""
    taken, uses = {"event_id"}, dict[str, int]()
    members = []
    for wanted, field in fields:
        name = plain = f"field{wanted}" if wanted in ("", "*") or wanted.startswith("^") else wanted
        while name in taken:
            uses[plain] = uses.get(plain, 1) + 1
            name = f"{plain}_{uses[plain]}"
        taken.add(name)
        members.append(name / field)
    return c.Struct(*members)
