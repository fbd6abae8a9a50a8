"""What the records of one format are called, and how their payloads are laid out."""

from dataclasses import dataclass
from typing import Any

import construct as c

from sysprof_parsers.etl import dotnet_events, headers, machine_events, tracelogging
from sysprof_parsers.etl.kernel_events import COUNTER_SAMPLE, GROUP_OF_PROVIDER, kernel_event
from sysprof_parsers.etl.manifests import MANIFEST_ID, Manifests
from sysprof_parsers.etl.values import GUID, POINTERS, REST, U32, WIDE, fixed_part

RAW = c.Struct("raw" / REST)
_START = fixed_part(headers.MESSAGE)[0]
_STRING = c.Struct("Message" / WIDE)
_SUFFIXES = {headers.START: "/Start", headers.STOP: "/Stop"}


@dataclass(frozen=True)
class Format:
    event: str
    layout: c.Struct | None = None
    provider: str | None = None
    """A GUID. None for the events of the kernel and of merging, whose names and layouts no file can change."""
    provider_name: str | None = None
    manifest_key: tuple[int, int] | None = None
    """The id and version, of an event that a manifest may describe."""
    pointer_bytes: int = 8
    has_ids: bool = True
    """Whether the header has a pid and a tid."""
    counter: int | None = None
    """For the samples of a hardware counter: its number."""
    by_merging: bool = False
    schema: bytes | None = None
    """Of a TraceLogging event."""
    opcode: int = 0
    task: int = 0
    has_activity_id: bool = False
    """These three are from the header of a provider's event."""

    def name(self, manifests: Manifests) -> str:
        if self.provider is None:
            return self.event if self.counter is None else f"{self.event}({self.counter})"
        provider = self.provider_name or manifests.provider_names.get(self.provider) or self.provider
        # The events that name .NET's code are called the same in every trace. Others go by what the file calls them.
        if self.manifest_key and (self.provider, self.manifest_key[0]) not in dotnet_events.CODE_EVENTS:
            return f"{provider}/{manifests.name(self.provider, *self.manifest_key) or self.event}"
        return f"{provider}/{self.event}"

    def full_layout(self, manifests: Manifests) -> c.Struct:
        """The layout that the file states, else the known one, else the raw bytes."""
        stated = tracelogging.layout_of(self.schema, self.pointer_bytes) if self.schema else None
        # The manifest of .NET gives a stack two frames, however many follow.
        if self.provider and self.manifest_key and self.event != dotnet_events.STACK:
            stated = manifests.layout(self.provider, *self.manifest_key, self.pointer_bytes)
        return next(layout for layout in (stated, self.layout, RAW) if layout is not None)


def format_of(record: bytes, payload_at: int) -> Format:
    """From a record that the walk has found whole."""
    if record[_START["marker"]] == headers.MESSAGE_MARKER:
        return _message_format(record)
    kind = headers.HEADERS[record[_START["type"]]]
    header, pointer_bytes = kind.layout.parse(record), kind.pointer_bytes
    group = header.get("group", GROUP_OF_PROVIDER.get(header.get("provider", "")))
    if group is not None:
        event, layout = kernel_event(group, header.opcode, header.version, pointer_bytes)
        counter = None
        if (group, header.opcode) == COUNTER_SAMPLE and layout and len(record) - payload_at >= fixed_part(layout)[1]:
            counter = layout.parse(record[payload_at:]).ProfileSource
        return Format(event, layout, pointer_bytes=pointer_bytes, has_ids="tid" in header, counter=counter)
    if added := machine_events.added_by_merging(header.provider, POINTERS[pointer_bytes]):
        event, fields = added[1].get(header.opcode, (f"Opcode({header.opcode})", None))
        layout = None if fields is None else c.Struct(*fields)
        return Format(f"{added[0]}/{event}", layout, pointer_bytes=pointer_bytes, by_merging=True)
    if kind.layout is not headers.EVENT:
        return Format(f"Opcode({header.opcode})", provider=header.provider, opcode=header.opcode)
    return _provider_format(header, record[headers.EVENT.sizeof() : payload_at], pointer_bytes)


def _provider_format(header: Any, raw_items: bytes, pointer_bytes: int) -> Format:
    items = _items(raw_items)
    provider_name = tracelogging.name_in(items.get(headers.Item.PROVIDER_TRAITS, b""), tracelogging.PROVIDER_TRAITS)
    provider_name = dotnet_events.PROVIDER_NAMES.get(header.provider, provider_name)
    known = dotnet_events.dotnet_event(header.provider, header.id, pointer_bytes)
    event, layout = known or (f"EventID({header.id})", None)
    manifest_key, schema = None, None
    if header.flags & headers.STRING_ONLY:
        event, layout = "String", _STRING
    elif headers.Item.SCHEMA in items:
        schema, layout = items[headers.Item.SCHEMA], None
        event = (tracelogging.name_in(schema, tracelogging.SCHEMA) or event) + _SUFFIXES.get(header.opcode, "")
    else:
        event, manifest_key = "ManifestData" if header.id == MANIFEST_ID else event, (header.id, header.version)
    return Format(
        event, layout, header.provider, provider_name, manifest_key, pointer_bytes, schema=schema, opcode=header.opcode,
        task=header.task, has_activity_id=True,
    )  # fmt: skip


def _message_format(record: bytes) -> Format:
    header = headers.MESSAGE.parse(record)
    source = record[headers.MESSAGE.sizeof() + (4 if header.flags & headers.HAS_SEQUENCE else 0) :]
    provider = "WPP"
    if header.flags & headers.HAS_COMPONENT:
        provider = f"Component({U32.parse(source)})"
    elif header.flags & headers.HAS_GUID:
        provider = GUID.parse(source)
    return Format(f"Message({header.id})", provider=provider)


def _items(raw: bytes) -> dict[int, bytes]:
    items, at = {}, 0
    while at < len(raw):
        item = headers.ITEM.parse(raw[at : at + headers.ITEM.sizeof()])
        items[item.type] = raw[at + headers.ITEM.sizeof() :][: item.data_size]
        at += item.size
    return items
