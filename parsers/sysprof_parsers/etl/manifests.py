"""The schemas of manifest events that a file holds: those that merging stored, and the XML that an EventSource logs."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import construct as c

from sysprof_parsers.errors import FormatError
from sysprof_parsers.etl import schema_types as types
from sysprof_parsers.etl.values import FORMS, GUID, PORT, U8, U16, U32, Layout, Number, Repeat, named_struct

EVENT_INFO = c.Struct(
    "provider" / GUID, c.Padding(16), "id" / U16, "version" / U8, c.Padding(2), "opcode" / U8, "task" / U16,
    c.Padding(12), "provider_name_at" / U32, c.Padding(12), "task_name_at" / U32, "opcode_name_at" / U32, c.Padding(24),
    "properties" / U32, "top_properties" / U32, c.Padding(4),
)  # fmt: skip
"""Windows' TRACE_EVENT_INFO. Its properties follow it."""
PROPERTY = c.Struct(
    "flags" / U32, "name_at" / U32, "in_type" / U16, "out_type" / U16, c.Padding(4), "count" / U16, "length" / U16,
    c.Padding(4),
)  # fmt: skip
"""A struct has the index of its first member in `in_type`, and their number in `out_type`."""
IS_STRUCT, LENGTH_FROM_FIELD, COUNT_FROM_FIELD, FIXED_LENGTH, FIXED_COUNT = 0x01, 0x02, 0x04, 0x10, 0x20

MANIFEST_ID = 65534
MANIFEST_CHUNK = c.Struct(c.Padding(4), "total" / U16, "number" / U16, "text" / c.GreedyBytes)

_FORMATTED = {(types.UINT16, 22): PORT, (types.UINT32, 23): types.IPV4}
_IPV6 = (types.BINARY, 24)
_MAX_NAME_BYTES = 1024


@dataclass(frozen=True)
class _Property:
    name: str
    in_type: int = types.STRUCT
    out_type: int = 0
    length: int | str | None = None
    count: int | str | None = None
    members: list["_Property"] = field(default_factory=list)


class Manifests:
    """Takes the records that hold schemas. It reads a schema only when asked, and passes over a damaged one."""

    def __init__(self) -> None:
        self.provider_names: dict[str, str] = {}
        self._names: dict[tuple[str, int, int], str] = {}
        self._schemas: dict[tuple[str, int, int], bytes | ElementTree.Element | None] = {}
        self._chunks: dict[str, dict[int, bytes]] = {}

    def add_event_info(self, payload: bytes) -> None:
        with suppress(c.ConstructError):
            info = EVENT_INFO.parse(payload)
            key = (info.provider, info.id, info.version)
            provider, task, opcode = (
                _text_at(payload, at) for at in (info.provider_name_at, info.task_name_at, info.opcode_name_at)
            )
            if provider:
                self.provider_names.setdefault(info.provider, provider)
            self._names[key], self._schemas[key] = _event_name(info.id, task, opcode if info.opcode else ""), payload

    def add_manifest_chunk(self, provider: str, payload: bytes) -> None:
        with suppress(c.ConstructError, ElementTree.ParseError, ValueError):
            chunk = MANIFEST_CHUNK.parse(payload)
            chunks = self._chunks.setdefault(provider, {})
            chunks[chunk.number] = chunk.text
            if len(chunks) == chunk.total:
                del self._chunks[provider]
                text = b"".join(part for _, part in sorted(chunks.items())).decode(errors="replace").replace("\0", "")
                # Entities could expand without bound, and a manifest has none.
                if "<!DOCTYPE" not in text:
                    self._add_manifest(provider, ElementTree.fromstring(text))

    def name(self, provider: str, event_id: int, version: int) -> str | None:
        return self._names.get((provider, event_id, version))

    def layout(self, provider: str, event_id: int, version: int, pointer_bytes: int) -> c.Struct | None:
        schema = self._schemas.get((provider, event_id, version))
        try:
            if schema is not None:
                stated = _EventInfo(schema).top() if isinstance(schema, bytes) else _template(schema, 0)
                return _struct(stated, pointer_bytes, frozenset())
        except (c.ConstructError, FormatError):
            pass
        return None

    def _add_manifest(self, provider: str, root: ElementTree.Element) -> None:
        for element in root.findall(".//{*}provider")[:1]:
            self.provider_names.setdefault(provider, element.get("name", provider))
            templates = {template.get("tid"): template for template in element.iterfind(".//{*}template")}
            for event in element.iterfind(".//{*}event"):
                key = (provider, int(event.get("value", "")), int(event.get("version", "0")))
                task = event.get("task") or event.get("symbol", "")
                self._names.setdefault(key, _event_name(key[1], task, event.get("opcode", "")))
                self._schemas.setdefault(key, templates.get(event.get("template")))


def _event_name(event_id: int, task: str, opcode: str) -> str:
    opcode = opcode.removeprefix("win:")
    return "/".join([task or f"EventID({event_id})", *([opcode] if opcode not in ("", "Info") else [])])


def _text_at(payload: bytes, offset: int) -> str:
    return str(FORMS["wide"][0](payload[offset : offset + _MAX_NAME_BYTES])).strip() if offset else ""


class _EventInfo:
    def __init__(self, payload: bytes) -> None:
        self._payload, self._info = payload, EVENT_INFO.parse(payload)
        types.check_size(self._info.properties, 0)
        self._properties = PROPERTY[self._info.properties].parse(payload[EVENT_INFO.sizeof() :])
        self._visited = 0

    def top(self) -> list[_Property]:
        return self._run(0, self._info.top_properties, 0)

    def _run(self, first: int, count: int, depth: int) -> list[_Property]:
        self._visited += count
        types.check_size(self._visited, depth)
        return [self._property(self._at(index), depth) for index in range(first, first + count)]

    def _at(self, index: int) -> Any:
        if index >= len(self._properties):
            raise FormatError(f"a schema refers to property {index} of {len(self._properties)}")
        return self._properties[index]

    def _property(self, stated: Any, depth: int) -> _Property:
        def amount(value: int, from_field: int, is_fixed: bool) -> int | str | None:
            if stated.flags & from_field:
                return _text_at(self._payload, self._at(value).name_at)
            return value if is_fixed else None

        name = _text_at(self._payload, stated.name_at)
        count = amount(stated["count"], COUNT_FROM_FIELD, stated["count"] > 1 or stated.flags & FIXED_COUNT)
        if stated.flags & IS_STRUCT:
            return _Property(name, count=count, members=self._run(stated.in_type, stated.out_type, depth + 1))
        length = amount(stated.length, LENGTH_FROM_FIELD, stated.length or stated.flags & FIXED_LENGTH)
        return _Property(name, stated.in_type, stated.out_type, length, count)


def _template(parent: ElementTree.Element, depth: int) -> list[_Property]:
    def amount(text: str | None) -> int | str | None:
        return int(text) if text and re.fullmatch("[0-9]{1,5}", text) else text

    types.check_size(sum(1 for _ in parent.iter()), depth)
    properties = []
    for element in parent:
        name, count, tag = element.get("name", ""), amount(element.get("count")), element.tag.rpartition("}")[2]
        if tag == "struct":
            properties.append(_Property(name, count=count, members=_template(element, depth + 1)))
        elif tag == "data":
            in_type = types.TYPE_OF_NAME.get(element.get("inType", ""), 0)
            properties.append(_Property(name, in_type, 0, amount(element.get("length")), count))
    return properties


def _struct(properties: list[_Property], pointer_bytes: int, counters: frozenset[str]) -> c.Struct:
    """`counters` are the integers around the struct, which may give a count or a length."""
    names = [member.name for member in named_struct([(stated.name, U8) for stated in properties]).subcons]
    members = []
    for name, stated in zip(map(str, names), properties, strict=True):
        if unknown := {amount for amount in (stated.count, stated.length) if isinstance(amount, str)} - counters:
            raise FormatError(f"a schema takes a count from {unknown.pop()!r}, which is no earlier integer")
        layout: Layout
        if stated.members:
            layout = _struct(stated.members, pointer_bytes, counters)
        elif (stated.in_type, stated.out_type) == _IPV6 and stated.length in (None, 16):
            layout = types.IPV6
        else:
            layout = _FORMATTED.get((stated.in_type, stated.out_type)) or types.field_of(
                stated.in_type, pointer_bytes, stated.length
            )
        layout = layout if stated.count is None else Repeat(layout, stated.count)
        is_counter = isinstance(layout, Number) and layout.meaning != "float"
        counters = counters | {name} if is_counter else counters - {name}
        members.append(name / layout)
    return c.Struct(*members)
