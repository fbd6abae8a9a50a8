"""Tracing data: the formats of the recorded tracepoints, as the kernel printed them."""

import re
from dataclasses import dataclass
from typing import Literal

import construct as c

from sysprof_parsers.perf.layouts import Layout

MAGIC = b"\x17\x08\x44tracing"
MAX_FIELDS = 256
_MAX_RECORD_BYTES = 1 << 16

_FIELD = re.compile(
    r"^\s{0,9}field(?: special)?:([^;\n]{1,999});\s*offset:(\d{1,9});\s*size:(\d{1,9});(?:\s*signed:(\d);)?",
    re.M | re.A,
)
_DECLARATION = re.compile(r"(.*?)\b(\w+) ?(?:\[([^\]]*)\])?", re.A)
_ELEMENT_BYTES = (
    (re.compile(r"\*"), 0),
    (re.compile(r"\b(char|bool|_*[us]8|u?int8_t)\b"), 1),
    (re.compile(r"\b(short|_*[us]16|u?int16_t)\b"), 2),
    (re.compile(r"\b(long long|_*[us]64|u?int64_t)\b"), 8),
    (re.compile(r"\b(long|size_t)\b"), 0),
    (re.compile(r"\b(int|unsigned|_*[us]32|u?int32_t|pid_t)\b"), 4),
)  # 0 stands for the size of a long


@dataclass(frozen=True)
class Field:
    name: str
    offset: int
    size: int
    """0 for a field that takes the rest of the record."""
    kind: Literal["integer", "address", "text", "bytes", "list"]
    signed: bool = False
    element_size: int = 1
    located: Literal["here", "from_start", "from_field"] = "here"
    """Elsewhere than `here`, the field is a u32 of length and offset."""


@dataclass(frozen=True)
class EventFormat:
    name: str
    id: int
    fields: tuple[Field, ...]
    print_format: str


@dataclass(frozen=True)
class TracingData:
    formats: dict[int, EventFormat]
    kallsyms: bytes


def tracing_data_layout() -> Layout:
    def body(order: str) -> Layout:
        u32, u64 = c.FormatField(order, "L"), c.FormatField(order, "Q")
        text, name = c.Prefixed(u64, c.GreedyBytes), c.NullTerminated(c.GreedyBytes)
        return c.Struct(
            "long_size" / c.Byte, "page_size" / u32, c.Const(b"header_page\0"), "header_page" / text,
            c.Const(b"header_event\0"), "header_event" / text, "ftrace" / c.PrefixedArray(u32, text),
            "systems" / c.PrefixedArray(u32, c.Struct("name" / name, "formats" / c.PrefixedArray(u32, text))),
            "kallsyms" / c.Optional(c.Prefixed(u32, c.GreedyBytes)),
        )  # fmt: skip

    return c.Struct(
        c.Const(MAGIC),
        "version" / c.NullTerminated(c.GreedyBytes),
        "big_endian" / c.Flag,
        "body" / c.IfThenElse(c.this.big_endian, body(">"), body("<")),
    )


def parse_tracing_data(raw: bytes) -> TracingData:
    body = tracing_data_layout().parse(raw).body
    texts = [(b"ftrace", text) for text in body.ftrace]
    texts += [(system.name, text) for system in body.systems for text in system.formats]
    long_size = 4 if body.long_size == 4 else 8
    formats = (
        parse_format(system.decode(errors="replace"), text.decode(errors="replace"), long_size)
        for system, text in texts
    )
    return TracingData({found.id: found for found in formats if found}, body.kallsyms or b"")


def parse_format(system: str, text: str, long_size: int) -> EventFormat | None:
    """None for a text without a name or an id."""
    name, number = re.search(r"^name: *(\S+)", text, re.M), re.search(r"^ID: *(\d{1,18})", text, re.M | re.A)
    if not (name and number):
        return None
    declarations, _, print_format = text.partition("print fmt:")
    fields: dict[str, Field] = {}
    for declaration, offset, size, signed in _FIELD.findall(declarations)[:MAX_FIELDS]:
        field = _field(declaration.strip(), int(offset), int(size), signed, long_size)
        if field and field.offset + field.size <= _MAX_RECORD_BYTES:
            fields.setdefault(field.name, field)
    return EventFormat(f"{system}:{name[1]}", int(number[1]), tuple(fields.values()), print_format.strip())


def _field(declaration: str, offset: int, size: int, signed_flag: str, long_size: int) -> Field | None:
    match = _DECLARATION.fullmatch(declaration)
    if not match:
        return None
    ctype, name, count = match.groups()
    signed = signed_flag == "1" if signed_flag else not re.search(r"unsigned|\b_*u\d|\*", ctype)
    located: Literal["here", "from_start", "from_field"] = (
        "from_start" if "__data_loc" in ctype else "from_field" if "__rel_loc" in ctype else "here"
    )
    if located == "here" and count is None and size in (1, 2, 4, 8):
        is_address = "*" in ctype or name in ("ip", "call_site", "address") or name.endswith(("_ip", "__probe_func"))
        return Field(name, offset, size, "address" if is_address and not signed else "integer", signed)
    element_size = next((known or long_size for pattern, known in _ELEMENT_BYTES if pattern.search(ctype)), 1)
    if count and count.isdecimal() and len(count) < 9 and int(count) and size / int(count) in (1, 2, 4, 8):
        element_size = size // int(count)
    if element_size > 1:
        return Field(name, offset, size, "list", signed, element_size, located)
    is_text = re.search(r"\bchar\b", ctype) and "unsigned" not in ctype
    return Field(name, offset, size, "text" if is_text else "bytes", located=located)
