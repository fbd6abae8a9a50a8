"""What the records of one format are called, and how their payloads are laid out."""

from dataclasses import dataclass

import construct as c

from sysprof_parsers.etl import dotnet_events, headers, machine_events, tracelogging
from sysprof_parsers.etl.kernel_events import COUNTER_SAMPLE, GROUP_OF_PROVIDER, kernel_event
from sysprof_parsers.etl.manifests import MANIFEST_ID, Manifests
from sysprof_parsers.etl.values import GUID, POINTERS, REST, U32, WIDE, fixed_part

RAW = c.Struct("raw" / REST)
_START = fixed_part(headers.MESSAGE)[0]
_STRING = c.Struct("Message" / WIDE)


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

    def name(self, manifests: Manifests) -> str:
        if self.provider is None:
            return self.event if self.counter is None else f"{self.event}({self.counter})"
        provider = self.provider_name or manifests.provider_names.get(self.provider) or self.provider
        is_known = self.layout is not None or self.manifest_key is None
        described = manifests.name(self.provider, *self.manifest_key) if self.manifest_key and not is_known else None
        return f"{provider}/{described or self.event}"

    def full_layout(self, manifests: Manifests) -> c.Struct:
        """The layout that the file states, else the known one, else the raw bytes."""
        stated = tracelogging.layout_of(self.schema, self.pointer_bytes) if self.schema else None
        if self.provider and self.manifest_key:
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
        return Format(f"Opcode({header.opcode})", provider=header.provider)

    items = _items(record[headers.EVENT.sizeof() : payload_at])
    provider_name = tracelogging.name_in(items.get(headers.Item.PROVIDER_TRAITS, b""), tracelogging.PROVIDER_TRAITS)
    provider_name = dotnet_events.PROVIDER_NAMES.get(header.provider, provider_name)
    event, layout = dotnet_events.EVENTS.get((header.provider, header.id), (f"EventID({header.id})", None))
    manifest_key, schema = None, None
    if header.flags & headers.STRING_ONLY:
        event, layout = "String", _STRING
    elif headers.Item.SCHEMA in items:
        schema, layout = items[headers.Item.SCHEMA], None
        event = (tracelogging.name_in(schema, tracelogging.SCHEMA) or event) + {1: "/Start", 2: "/Stop"}.get(
            header.opcode, ""
        )
    else:
        event, manifest_key = "ManifestData" if header.id == MANIFEST_ID else event, (header.id, header.version)
    return Format(event, layout, header.provider, provider_name, manifest_key, pointer_bytes, schema=schema)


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
