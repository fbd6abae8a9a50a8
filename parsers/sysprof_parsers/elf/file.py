"""An ELF file's headers, sections and segments. Any method may raise FormatError; none raises anything else."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from sysprof_parsers.binary.blobs import MAX_READ_BYTES, Blob, FileBlob, MemoryBlob, name_at, parse_at, rows_of
from sysprof_parsers.columns.arrays import Array, Bytes, UInt64s
from sysprof_parsers.elf import layouts as elf
from sysprof_parsers.errors import FormatError

NO_ADDRESS = 2**64 - 1
MAX_SECTIONS = 1 << 18
MAX_LOAD_SEGMENTS = 1 << 10
MAX_EXPANSION = 1100
"""zlib cannot exceed 1,032 to 1; real debug sections stay under 20."""
_MAX_SECTION_NAME_BYTES = 256
_MAX_NOTE_BYTES, _MAX_NOTE_AREAS = 1 << 14, 16


@dataclass(frozen=True)
class Segment:
    type: int
    flags: int
    offset: int
    address: int
    file_bytes: int
    memory_bytes: int
    alignment: int


@dataclass(frozen=True)
class Section:
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    """As the header states it: for a compressed section, not the length of `data`."""
    link: int
    info: int
    alignment: int
    entry_bytes: int
    _blob: Blob = field(repr=False)
    _layouts: elf.Layouts = field(repr=False)

    @cached_property
    def data(self) -> Bytes:
        return self.read()

    def read(self) -> Bytes:
        """The content, decompressed. Unlike `data`, it is not kept."""
        if self.type == elf.SHT_NOBITS:
            return np.zeros(0, np.uint8)
        stored = self._blob.read(self.offset, self.size)
        if self.flags & elf.SHF_COMPRESSED:
            header = parse_at(self._blob, self.offset, self._layouts.compression)
            return _expand(stored[self._layouts.compression.sizeof() :], header.type, header.size)
        if self.name.startswith(".zdebug_") and stored[:4].tobytes() == b"ZLIB":
            return _expand(stored[12:], elf.COMPRESS_ZLIB, int.from_bytes(stored[4:12].tobytes(), "big"))
        return stored


class ElfFile:
    def __init__(self, source: Path | bytes | Blob) -> None:
        """Reads the headers only. A path that cannot be examined raises OSError."""
        if isinstance(source, Path | bytes):
            source = FileBlob(source) if isinstance(source, Path) else MemoryBlob(source)
        self.blob = source
        self.path = source.path if isinstance(source, FileBlob) else None
        identity = parse_at(source, 0, elf.IDENTITY)
        if identity.word_class not in (1, 2) or identity.encoding not in (1, 2):
            raise FormatError(f"ELF class {identity.word_class} with encoding {identity.encoding} is unknown")
        self.word_bytes: int = 4 * identity.word_class
        self.little_endian: bool = identity.encoding == 1
        self.layouts = elf.layouts(self.word_bytes, self.little_endian)
        self._header = parse_at(source, 0, self.layouts.header)
        self.machine: int = self._header.machine
        """The number of `e_machine`: see `layouts.EM_*`."""
        self.entry: int = self._header.entry
        self.relocatable: bool = self._header.type == elf.ET_REL
        self.segments = self._read_segments()
        self.sections = self._read_sections()
        self._named = {
            section.name.replace(".zdebug_", ".debug_", 1): section
            for section in reversed(self.sections)
            if section.type != elf.SHT_NOBITS
        }
        self.build_id = self._read_build_id()
        """In lower-case hex."""

    def section(self, name: str) -> Section | None:
        """The section of this name, if the file holds its content. A debug file lacks that of the code."""
        return self._named.get(name)

    @cached_property
    def has_code(self) -> bool:
        """False for a separate debug file."""
        return not any(
            s.flags & elf.SHF_EXECINSTR and s.type == elf.SHT_NOBITS and s.name == ".text" for s in self.sections
        )

    def address_of_offset(self, file_offsets: Array) -> UInt64s:
        """The link-time addresses of these offsets into the binary; NO_ADDRESS for those that are not loaded."""
        offsets = np.asarray(file_offsets).astype(np.uint64)
        addresses = np.full(offsets.shape, NO_ADDRESS, np.uint64)
        for offset, size_bytes, address in self.loaded_ranges:
            within = offsets - np.uint64(offset)
            addresses = np.where(within < np.uint64(size_bytes), within + np.uint64(address), addresses)
        return addresses

    def read_at_address(self, address: int, most_bytes: int) -> Bytes:
        """What the file holds from a link-time address on, up to the end of its segment."""
        for segment in self.segments:
            within = address - segment.address
            if segment.type == elf.PT_LOAD and 0 <= within < segment.file_bytes:
                return self.blob.read(segment.offset + within, min(most_bytes, segment.file_bytes - within))
        raise FormatError(f"address {address:#x} lies in no segment")

    @cached_property
    def loaded_ranges(self) -> list[tuple[int, int, int]]:
        """Offset, size and address; code comes last, so that it wins an overlap."""
        loads = [segment for segment in self.segments if segment.type == elf.PT_LOAD]
        if self.has_code or all(s.file_bytes == s.memory_bytes for s in loads if s.flags & elf.PF_X):
            return [(s.offset, s.file_bytes, s.address) for s in sorted(loads, key=lambda s: s.flags & elf.PF_X)]
        # objcopy drops the offsets from a debug file. Linkers put each segment at the first offset that is congruent
        # with its address, so they can be worked out again, up to the first segment that may end in zero-filled memory.
        ranges, end = [], 0
        for segment in loads:
            offset = end + (segment.address - end) % max(segment.alignment, 1)
            end = offset + segment.memory_bytes
            if segment.flags & elf.PF_W or end > NO_ADDRESS:
                break
            ranges.append((offset, segment.memory_bytes, segment.address))
        return ranges

    def _read_segments(self) -> list[Segment]:
        header, layout = self._header, self.layouts.segment
        if not header.segment_count:
            return []
        if header.segment_bytes != layout.sizeof() or header.segment_count > MAX_LOAD_SEGMENTS:
            raise FormatError(f"it claims {header.segment_count:,} segments of {header.segment_bytes} bytes")
        rows = rows_of(self.blob.read(header.segments_offset, header.segment_count * layout.sizeof()), layout)
        return [Segment(*row) for row in rows[list(Segment.__dataclass_fields__)].tolist()]

    def _read_sections(self) -> list[Section]:
        header, layout = self._header, self.layouts.section
        if not header.sections_offset:
            return []
        first = parse_at(self.blob, header.sections_offset, layout)  # holds the figures that outgrow the header
        count = header.section_count or first.size
        names_index = first.link if header.names_section == elf.SHN_XINDEX else header.names_section
        if header.section_bytes != layout.sizeof() or not names_index < count <= MAX_SECTIONS:
            raise FormatError(f"it claims {count:,} sections of {header.section_bytes} bytes, named by {names_index}")
        rows = rows_of(self.blob.read(header.sections_offset, count * layout.sizeof()), layout)
        names = self.blob.read(int(rows["offset"][names_index]), int(rows["size"][names_index])).tobytes()
        return [
            Section(name_at(names, name, _MAX_SECTION_NAME_BYTES), *rest, self.blob, self.layouts)  # type: ignore[call-arg]
            for name, *rest in rows.tolist()
        ]

    def _read_build_id(self) -> str | None:
        notes = sorted((s for s in self.sections if s.type == elf.SHT_NOTE), key=lambda s: "build-id" not in s.name)
        areas = [(s.offset, s.size) for s in notes]
        areas = areas or [(s.offset, s.file_bytes) for s in self.segments if s.type == elf.PT_NOTE]
        for offset, size_bytes in areas[:_MAX_NOTE_AREAS]:
            if found := build_id_in(self.blob.read(offset, min(size_bytes, _MAX_NOTE_BYTES)).tobytes(), self.layouts):
                return found
        return None


def build_id_in(notes: bytes, layouts: elf.Layouts) -> str | None:
    """The GNU build id among a run of notes."""
    position, header_bytes = 0, layouts.note.sizeof()
    while position + header_bytes <= len(notes):
        note = layouts.note.parse(notes[position : position + header_bytes])
        name = position + header_bytes
        content = name + _padded(note.name_bytes)
        if note.type == elf.NT_GNU_BUILD_ID and notes[name:content] == b"GNU\0":
            return notes[content : content + note.content_bytes].hex() or None
        position = content + _padded(note.content_bytes)
    return None


def _padded(size_bytes: int) -> int:
    return (size_bytes + 3) // 4 * 4


def _expand(packed: Bytes, method: int, size_bytes: int) -> Bytes:
    import zstandard

    if size_bytes > min(MAX_READ_BYTES, MAX_EXPANSION * len(packed) + (1 << 20)):
        raise FormatError(f"a section of {len(packed):,} bytes claims to expand to {size_bytes:,}")
    try:
        if method == elf.COMPRESS_ZLIB:
            content = zlib.decompressobj().decompress(packed.data, size_bytes + 1)
        elif method == elf.COMPRESS_ZSTD:
            reader = zstandard.ZstdDecompressor().stream_reader(packed.tobytes(), read_across_frames=True)
            content = reader.read(size_bytes + 1)
        else:
            raise FormatError(f"compression method {method} is unknown")
    except (zlib.error, zstandard.ZstdError) as error:
        raise FormatError(f"a compressed section is damaged ({error})") from error
    if len(content) != size_bytes:
        raise FormatError(f"a compressed section expands to {len(content):,} bytes instead of {size_bytes:,}")
    return np.frombuffer(content, np.uint8).copy()
