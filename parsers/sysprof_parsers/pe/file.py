"""A Windows image: its identity, its PDB, and its exported functions. Any method may raise FormatError."""

from functools import cached_property

import numpy as np

from sysprof_parsers.binary.blobs import Blob, MemoryBlob, name_at, parse_at, rows_at, rows_of
from sysprof_parsers.columns.arrays import Array, Bytes, Int64s
from sysprof_parsers.columns.symbol_table import SymbolTable, ends_at_next
from sysprof_parsers.errors import FormatError
from sysprof_parsers.pe import layouts as pe

MAX_UNSIZED_EXPORT_BYTES = 4096
MAX_IMAGE_BYTES = 1 << 31
_BREAKPOINT, _RETURN = 0xCC, 0xC3
_FREE_SPAN_BYTES, _SPAN_PER_FILE_BYTE = 64 << 20, 32  # room for data that starts as zeros
_MAX_SECTIONS = 96  # the loader's own limit
_MAX_DEBUG_ENTRIES, _MAX_CHAIN, _MAX_NAME_BYTES = 32, 32, 1 << 12


class PeFile:
    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        offset = parse_at(blob, 0, pe.DOS_HEADER).header_offset
        header = parse_at(blob, offset, pe.HEADER)
        offset += pe.HEADER.sizeof()
        optional = parse_at(blob, offset, pe.OPTIONAL_HEADER)
        if optional.magic not in pe.DIRECTORIES_OFFSET or header.sections > _MAX_SECTIONS:
            raise FormatError(f"its header has the magic {optional.magic:#x} and {header.sections:,} sections")
        self.machine: int = header.machine
        self.link_time: int = header.link_time
        self.image_bytes: int = optional.image_bytes
        directories = blob.read(offset, header.optional_bytes)[pe.DIRECTORIES_OFFSET[optional.magic] :]
        self._directories: dict[int, tuple[int, int]] = dict(enumerate(rows_of(directories, pe.DIRECTORY).tolist()))
        self._sections = rows_of(
            blob.read(offset + header.optional_bytes, header.sections * pe.SECTION.sizeof()), pe.SECTION
        )

    def pdbs(self) -> list[tuple[str, str]]:
        """The identity and path of each PDB that it names. An NGEN image names its own and the assembly's."""
        links = []
        for entry in rows_of(self._directory(pe.DEBUG), pe.DEBUG_ENTRY)[:_MAX_DEBUG_ENTRIES]:
            if entry["type"] == pe.CODEVIEW and entry["minor_version"] != pe.PORTABLE_PDB_VERSION:
                content = self._blob.read(int(entry["offset"]), min(int(entry["size"]), _MAX_NAME_BYTES)).tobytes()
                if content.startswith(b"RSDS"):
                    link = parse_at(MemoryBlob(content), 0, pe.PDB_LINK)
                    links.append((pe.pdb_identity(link.guid, link.age), name_at(content, pe.PDB_LINK.sizeof())))
        return links

    @property
    def knows_function_bounds(self) -> bool:
        """Without unwind tables, as on x86, nothing tells where an export ends and a private function begins."""
        return self.machine in (pe.X64, pe.ARM64) and self._directories.get(pe.EXCEPTIONS, (0, 0))[1] > 0

    def exports(self) -> SymbolTable:
        starts, name_addresses = self._exported()
        limits = np.zeros(len(starts), np.int64)
        for section in self._sections[self._sections["flags"] & pe.EXECUTABLE != 0]:
            begin, end = int(section["address"]), int(section["address"]) + int(section["size"])
            limits[(starts >= begin) & (starts < end)] = end
        begins, ends, owners = self.function_parts()
        if not self.knows_function_bounds:
            limits = np.minimum(limits, starts + MAX_UNSIZED_EXPORT_BYTES)
        if self.machine != pe.ARM64:  # a function that calls nothing has no unwind table
            padded = ends_at_next(starts, limits, self._ends_of_padding()).astype(np.int64)
            limits = np.where(np.isin(starts, begins), limits, padded)
        export_ends = ends_at_next(starts, limits, np.concatenate([starts, begins, ends])).astype(np.int64)
        row_of_start = dict(zip(starts.tolist()[::-1], range(len(starts))[::-1], strict=True))
        later = np.flatnonzero((owners != begins) & np.isin(owners, starts))
        rows = np.array([*range(len(starts)), *map(row_of_start.__getitem__, owners[later].tolist())], np.int64)

        def choose_name(aliases: list[int]) -> str:
            address = int(name_addresses[rows[aliases[0]]])
            name = name_at(self._image[address : address + _MAX_NAME_BYTES].tobytes(), 0)
            return pe.undecorated(name) if self.machine == pe.X86 and "@" in name else name

        return SymbolTable(np.append(starts, begins[later]), np.append(export_ends, ends[later]), choose_name)

    def _exported(self) -> tuple[Int64s, Int64s]:
        """The address of each named export, and of its name."""
        content = self._directory(pe.EXPORTS)
        if not len(content):
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        header = parse_at(MemoryBlob(content[: pe.EXPORT_HEADER.sizeof()].tobytes()), 0, pe.EXPORT_HEADER)
        functions = self._at(header.functions_address, 4 * header.functions).view("<u4")
        names = self._at(header.names_address, 4 * header.names).view("<u4")
        ordinals = self._at(header.ordinals_address, 2 * header.names).view("<u2")
        known = ordinals < len(functions)
        starts, names = functions[ordinals[known]].astype(np.int64), names[known].astype(np.int64)
        within = starts - self._directories[pe.EXPORTS][0]
        forwarded = (within >= 0) & (within < len(content))
        return starts[~forwarded], names[~forwarded]

    def _ends_of_padding(self) -> Int64s:
        """Linkers fill the gap up to the next function's 16-byte boundary with breakpoints."""
        before, last = self._image[14:-1:16], self._image[15::16]
        return 16 * (np.flatnonzero((last == _BREAKPOINT) & np.isin(before, (_BREAKPOINT, _RETURN))) + 1)

    def function_parts(self) -> tuple[Int64s, Int64s, Int64s]:
        """From the unwind tables: where each part begins and ends, and where the function that owns it begins."""
        table = self._directory(pe.EXCEPTIONS) if self.knows_function_bounds else np.zeros(0, np.uint8)
        if self.machine != pe.X64:
            begins = rows_of(table, pe.ARM64_FUNCTION)["start"].astype(np.int64)
            return begins, begins, begins
        parts = rows_of(table, pe.X64_FUNCTION)
        owners, rows, current = parts["start"].astype(np.int64), np.arange(len(parts)), parts
        for _step in range(_MAX_CHAIN):
            addresses = current["unwind_address"].astype(np.int64)
            unwinds = rows_at(self._image, addresses & ~1, pe.X64_UNWIND)
            is_link = addresses & 1 != 0  # points straight at the part that it continues
            chained = is_link | (unwinds["version_and_flags"] & pe.CHAINED != 0)
            after_codes = addresses + pe.X64_UNWIND.sizeof() + 2 * (unwinds["codes"].astype(np.int64) + 1 & ~1)
            rows = rows[chained]
            current = rows_at(self._image, np.where(is_link, addresses & ~1, after_codes)[chained], pe.X64_FUNCTION)
            owners[rows] = current["start"]
        return parts["start"].astype(np.int64), parts["end"].astype(np.int64), owners

    def _directory(self, index: int) -> Bytes:
        address, size_bytes = self._directories.get(index, (0, 0))
        for section in self._sections if address and size_bytes else ():
            within = address - int(section["address"])
            if 0 <= within < section["file_bytes"]:
                return self._blob.read(
                    int(section["offset"]) + within, min(size_bytes, int(section["file_bytes"]) - within)
                )
        return np.zeros(0, np.uint8)

    def _at(self, address: int, size_bytes: int) -> Array:
        if address + size_bytes > len(self._image):
            raise FormatError(f"{size_bytes:,} bytes at address {address:#x} lie outside the image")
        return self._image[address : address + size_bytes]

    @cached_property
    def _image(self) -> Bytes:
        """The sections at their addresses. The zeros between them take no memory."""
        sections = self._sections[["address", "offset", "file_bytes"]].tolist()
        end = max((address + size_bytes for address, _, size_bytes in sections), default=0)
        most_bytes = min(_FREE_SPAN_BYTES + _SPAN_PER_FILE_BYTE * self._blob.size_bytes, MAX_IMAGE_BYTES)
        if end > most_bytes or sum(size_bytes for *_, size_bytes in sections) > self._blob.size_bytes:
            raise FormatError(f"its sections claim more than it holds, up to address {end:#x}")
        image = np.zeros(end, np.uint8)
        for address, offset, size_bytes in sections:
            image[address : address + size_bytes] = self._blob.read(offset, size_bytes)
        return image
