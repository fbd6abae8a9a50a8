"""What a perf.data says about itself. A file has it in its header and features; a pipe stream sends it as records."""

from collections import Counter
from dataclasses import dataclass, field

import construct as c

from sysprof_parsers.errors import FormatError
from sysprof_parsers.perf.attrs import TRACEPOINT, Attr, parse_attr, parse_ids
from sysprof_parsers.perf.codes import MISC_BUILD_ID_SIZE, MODE_MASK, Feature, Mode, Record
from sysprof_parsers.perf.layouts import Layouts, until_nul
from sysprof_parsers.perf.tracing_data import EventFormat, parse_tracing_data

MAX_ATTRS = 1 << 14
MAX_METADATA_BYTES = 256 << 20

TEXT_FEATURES = (Feature.HOSTNAME, Feature.OS_RELEASE, Feature.VERSION, Feature.ARCH, Feature.CPU_MODEL)
METADATA_RECORDS = (
    Record.ATTR, Record.EVENT_TYPE, Record.TRACING_DATA, Record.BUILD_ID, Record.EVENT_UPDATE, Record.FEATURE,
    *(record for record in Record if record.name.startswith("SIMPLEPERF")),
)  # fmt: skip
_UPDATE_NAME = 2
_OLDEST_ATTR_BYTES = 64


@dataclass
class Metadata:
    layouts: Layouts
    attrs: list[Attr] = field(default_factory=list)
    texts: dict[Feature, str] = field(default_factory=dict)
    command_line: list[str] = field(default_factory=list)
    cpus: int | None = None
    memory_bytes: int | None = None
    branch_depth: int | None = None
    wall_minus_clock_ns: int | None = None
    started_ns: int | None = None
    """When perf set out to record, on the clock of the events. Only with `-k` does the file say."""
    is_directory: bool = False
    build_ids: dict[str, str] = field(default_factory=dict)
    formats: dict[int, EventFormat] = field(default_factory=dict)
    kallsyms: bytes = b""
    flaws: Counter[str] = field(default_factory=Counter)
    """What could not be read, by kind. The backend words it."""
    _names_by_id: dict[int, str] = field(default_factory=dict)
    _names_by_config: dict[int, str] = field(default_factory=dict)
    _split_record: bytearray = field(default_factory=bytearray)

    def add_attr(self, attr: Attr) -> None:
        if len(self.attrs) >= MAX_ATTRS:
            raise FormatError(f"it describes more than {MAX_ATTRS:,} events")
        self.attrs.append(attr)

    def format_of(self, attr: Attr) -> EventFormat | None:
        return self.formats.get(attr.config) if attr.type == TRACEPOINT else None

    def name_of(self, attr: Attr) -> str:
        # A tracepoint keeps its plain name, whatever terms it was recorded with.
        if event_format := self.format_of(attr):
            return event_format.name
        by_id = next((self._names_by_id[id_] for id_ in attr.ids if id_ in self._names_by_id), None)
        by_config = self._names_by_config.get(attr.config) if attr.type == TRACEPOINT else None
        return by_id or attr.stored_name or by_config or attr.made_up_name

    def add_feature(self, feature: int, body: bytes) -> None:
        try:
            if body:
                self._add_feature(feature, body)
        except (c.ConstructError, OverflowError):
            self.flaws["damaged_metadata"] += 1

    def add_record(self, record_type: int, misc: int, body: bytes) -> None:
        try:
            self._add_record(record_type, misc, body)
        except (c.ConstructError, OverflowError):
            self.flaws["damaged_metadata"] += 1

    def _add_feature(self, feature: int, body: bytes) -> None:
        layouts = self.layouts
        if feature in TEXT_FEATURES:
            self.texts[Feature(feature)] = until_nul(layouts.text.parse(body))
        elif feature == Feature.TRACING_DATA:
            tracing_data = parse_tracing_data(body)
            self.formats |= tracing_data.formats
            self.kallsyms = tracing_data.kallsyms or self.kallsyms
        elif feature == Feature.BUILD_ID:
            self._add_build_ids(body)
        elif feature == Feature.CPU_COUNTS:
            self.cpus = layouts.cpu_counts.parse(body).online or None
        elif feature == Feature.TOTAL_MEMORY:
            self.memory_bytes = layouts.u64.parse(body) % 2**53 * 1024 or None
        elif feature == Feature.COMMAND_LINE:
            self.command_line = [until_nul(word) for word in layouts.texts.parse(body)]
        elif feature == Feature.EVENT_DESCRIPTIONS:
            self._add_descriptions(body)
        elif feature == Feature.DIRECTORY_FORMAT:
            self.is_directory = True
        elif feature == Feature.CLOCK_DATA:
            clock = layouts.clock_data.parse(body)
            self.wall_minus_clock_ns = clock.wall_ns - clock.clock_ns if clock.wall_ns else None
            self.started_ns = clock.clock_ns or None
        elif feature == Feature.CPU_CAPABILITIES:
            values = {until_nul(entry.name): until_nul(entry.value) for entry in layouts.capabilities.parse(body)}
            depth = values.get("branches", "")[:4]
            self.branch_depth = int(depth) if depth.isdecimal() else None

    def _add_record(self, record_type: int, misc: int, body: bytes) -> None:
        layouts = self.layouts
        if record_type == Record.ATTR:
            size = layouts.u32.parse(body[4:8]) or _OLDEST_ATTR_BYTES
            self.add_attr(parse_attr(layouts, body[:size], body[size:]))
        elif record_type == Record.EVENT_TYPE:
            event_type = layouts.event_type.parse(body)
            self._names_by_config[event_type.config] = until_nul(event_type.name)
        elif record_type in (Record.TRACING_DATA, Record.SIMPLEPERF_TRACING_DATA):
            self._add_feature(Feature.TRACING_DATA, layouts.text.parse(body))
        elif record_type == Record.BUILD_ID:
            self._add_build_id(misc, body)
        elif record_type == Record.FEATURE:
            record = layouts.feature_record.parse(body)
            self.add_feature(record.feature, record.body)
        elif record_type == Record.EVENT_UPDATE:
            update = layouts.event_update.parse(body)
            if update.what == _UPDATE_NAME:
                self._names_by_id[update.id] = until_nul(update.value)
        else:
            self._add_simpleperf_record(record_type, body)

    def _add_simpleperf_record(self, record_type: int, body: bytes) -> None:
        if record_type == Record.SIMPLEPERF_KALLSYMS:
            self.kallsyms = self.layouts.text.parse(body)
        elif record_type == Record.SIMPLEPERF_EVENT_IDS:
            for entry in self.layouts.simpleperf_event_ids.parse(body):
                if entry.attr < len(self.attrs):
                    self.attrs[entry.attr].ids.append(entry.id % 2**63)
        elif record_type == Record.SIMPLEPERF_SPLIT and len(self._split_record) < MAX_METADATA_BYTES:
            self._split_record += body
        elif record_type == Record.SIMPLEPERF_SPLIT_END:
            whole, self._split_record = bytes(self._split_record), bytearray()
            header = self.layouts.record_header.parse(whole)
            self._add_record(header.type, header.misc, whole[self.layouts.record_header.sizeof() :])

    def _add_descriptions(self, body: bytes) -> None:
        events = self.layouts.event_descriptions.parse(body).events
        for index, event in enumerate(events):
            name, ids = until_nul(event.name), parse_ids(self.layouts, event.ids)
            self._names_by_id |= dict.fromkeys(ids, name)
            if len(events) == len(self.attrs):
                self.attrs[index].stored_name = name

    def _add_build_ids(self, table: bytes) -> None:
        at, header_bytes = 0, self.layouts.record_header.sizeof()
        while at < len(table):
            header = self.layouts.record_header.parse(table[at : at + header_bytes])
            self._add_build_id(header.misc, table[at + header_bytes : at + header.size])
            at += header.size

    def _add_build_id(self, misc: int, body: bytes) -> None:
        entry = self.layouts.build_id.parse(body)
        build_id = entry.id[: entry.id_size] if misc & MISC_BUILD_ID_SIZE else entry.id
        while not misc & MISC_BUILD_ID_SIZE and build_id.endswith(bytes(4)):  # older perf pads short ids
            build_id = build_id[:-4]
        path, mode = until_nul(entry.path), misc & MODE_MASK
        if mode == Mode.KERNEL and ".ko" not in path and not path.startswith("["):  # a vmlinux file
            path = "[kernel.kallsyms]"
        if build_id and mode not in (Mode.GUEST_KERNEL, Mode.GUEST_USER):
            self.build_ids[path] = build_id.hex()
