"""The functions in a PDB, by address relative to the image's base. Any method may raise FormatError."""

from functools import cached_property
from typing import Any

import numpy as np

from sysprof_parsers.binary.blobs import Blob, MemoryBlob, dtype_of, name_at, parse_at, rows_at, rows_of
from sysprof_parsers.columns.arrays import Array, Bytes, Int64s, starts_of
from sysprof_parsers.columns.symbol_table import Hits, SymbolTable, ends_at_next
from sysprof_parsers.errors import FormatError
from sysprof_parsers.pdb import layouts as pdb
from sysprof_parsers.pdb.procedures import Procedure, procedures_in
from sysprof_parsers.pdb.streams import Streams
from sysprof_parsers.pe import layouts as pe

_NOWHERE = 1 << 40  # beyond any image
_SECTION_ALIGNMENTS = (0x1000, 0x2000, 0x10000)


class PdbFile:
    def __init__(self, blob: Blob, image_bytes: int | None = None) -> None:
        """Reads only the identity. `image_bytes` places the sections of a PDB that does not say where they lie."""
        self._streams, self._image_bytes = Streams(blob), image_bytes
        info = self._header_of(pdb.INFO_STREAM, pdb.INFO)
        self._header = self._header_of(pdb.DEBUG_STREAM, pdb.DEBUG_HEADER)
        # Tools that rewrite a PDB raise the age in its info stream; the image knows the other one.
        self.identity = pe.pdb_identity(info.guid, self._header.age or info.age)

    def look_up(self, addresses: Array) -> Hits:
        addresses = self._before_reordering(np.clip(addresses, -1, _NOWHERE)).view(np.uint64)
        hits = self._procedures(addresses).look_up(addresses)
        return hits if (hits.indexes >= 0).all() else hits.or_else(self._publics().look_up(addresses))

    def _header_of(self, stream: int, layout: Any) -> Any:
        return parse_at(MemoryBlob(self._streams.read(stream, layout.sizeof()).tobytes()), 0, layout)

    @cached_property
    def _parts(self) -> dict[str, Bytes]:
        edges = starts_of(np.array([self._header[f"{part}_bytes"] for part in pdb.DEBUG_PARTS]))
        content = self._streams.read(pdb.DEBUG_STREAM)[pdb.DEBUG_HEADER.sizeof() :]
        if edges[-1] > len(content):
            raise FormatError(f"its debug stream claims {edges[-1]:,} of its {len(content):,} bytes")
        return dict(zip(pdb.DEBUG_PARTS, np.split(content, edges[1:]), strict=False))

    def _extra(self, index: int) -> Bytes:
        number = self._parts["extras"][2 * index : 2 * index + 2].tobytes()
        return self._streams.read(int.from_bytes(number, "little") if len(number) == 2 else pdb.NO_STREAM)

    @cached_property
    def _translations(self) -> Array:
        return rows_of(self._extra(pdb.EXTRA_TO_SOURCE), pdb.TRANSLATION)

    def _before_reordering(self, addresses: Array) -> Int64s:
        """Microsoft reordered the code of many system binaries after linking. Their symbols keep the old addresses."""
        if not len(self._translations):
            return addresses.astype(np.int64)
        rows = np.searchsorted(self._translations["address"], addresses, "right") - 1
        starts, targets = (self._translations[column][rows].astype(np.int64) for column in ("address", "target"))
        return np.where((rows >= 0) & (targets > 0), addresses - starts + targets, -1)

    @cached_property
    def _sections(self) -> Int64s:
        """Rows of start, end and whether it is code. Sections count from 1; the first and last rows are nowhere."""
        stream = pdb.EXTRA_SOURCE_SECTIONS if len(self._translations) else pdb.EXTRA_SECTIONS
        headers = rows_of(self._extra(stream), pe.SECTION)
        if len(headers):
            starts, sizes = headers["address"].astype(np.int64), np.maximum(headers["size"], headers["file_bytes"])
            is_code = headers["flags"] & pe.EXECUTABLE != 0
        else:
            mapped = rows_of(self._parts["section_map"][4:], pdb.MAPPED_SECTION)
            sizes = mapped["size"][mapped["flags"] & pdb.IS_ABSOLUTE == 0].astype(np.int64)
            starts, is_code = self._laid_out(sizes), np.zeros(len(sizes), np.bool_)
        nowhere = [[_NOWHERE, _NOWHERE, 0]]
        return np.concatenate([nowhere, np.column_stack([starts, starts + sizes, is_code]), nowhere])

    def _laid_out(self, sizes: Int64s) -> Int64s:
        """NGEN's PDBs give only the sizes. The sections follow each other, at the alignment that fills the image."""
        for alignment in _SECTION_ALIGNMENTS:
            edges = alignment + starts_of(sizes + -sizes % alignment)
            if not self._image_bytes or 0 <= edges[-1] - self._image_bytes < alignment:
                return edges[:-1]
        raise FormatError(f"its sections do not add up to the image's {self._image_bytes:,} bytes")

    def _placed(self, sections: Array, offsets: Array) -> Int64s:
        addresses: Int64s = self._section_rows(sections)[:, 0] + offsets
        return addresses

    def _section_rows(self, sections: Array) -> Int64s:
        return self._sections[np.minimum(sections.astype(np.int64), len(self._sections) - 1)]

    @cached_property
    def _contributions(self) -> tuple[Int64s, Int64s, Array]:
        """Start, end and object file of each piece that the linker placed, in address order."""
        content = self._parts["contributions"]
        is_long = int.from_bytes(content[:4].tobytes(), "little") == pdb.LONG_CONTRIBUTIONS
        rows = rows_of(content[4:], pdb.LONG_CONTRIBUTION if is_long else pdb.CONTRIBUTION)
        rows = rows[rows["size"] > 0]
        starts = self._placed(rows["section"], rows["offset"])
        order = np.argsort(starts)
        return starts[order], (starts + rows["size"])[order], rows["module"][order]

    def _procedures(self, addresses: Array) -> SymbolTable:
        """Only of the object files that hold these addresses: the rest may be gigabytes."""
        starts, _, modules = self._contributions
        streams = self._module_streams()
        if len(starts):
            wanted = np.unique(modules[np.searchsorted(starts.view(np.uint64), addresses, "right") - 1])
            streams = [streams[module] for module in wanted.tolist() if module < len(streams)]
        found: list[Procedure] = []
        for stream, size_bytes in dict(streams).items():
            found += procedures_in(self._streams.read(stream, size_bytes).tobytes())
        sections, offsets, sizes = np.array([procedure[:3] for procedure in found], np.int64).reshape(-1, 3).T
        begins = self._placed(sections, offsets)
        return SymbolTable(begins, begins + sizes, lambda rows: found[rows[0]][3])

    def _module_streams(self) -> list[tuple[int, int]]:
        content, streams, position = self._parts["modules"].tobytes(), [], 0
        dtype = dtype_of(pdb.MODULE)
        while position + dtype.itemsize <= len(content):
            streams.append(np.frombuffer(content, dtype, 1, position)[0].item())
            position += dtype.itemsize
            for _name in range(2):
                position = content.find(0, position) + 1 or len(content)
            position += -position % 4
        return streams

    def _publics(self) -> SymbolTable:
        """These have no size: each runs to the next, or to the end of the piece that the linker placed."""
        index = self._streams.read(self._header.publics_stream)
        records = self._streams.read(self._header.records_stream)
        positions = np.zeros(0, np.int64)
        if len(index):
            header = self._header_of(self._header.publics_stream, pdb.PUBLICS_HEADER)
            by_address = index[pdb.PUBLICS_HEADER.sizeof() + header.hash_bytes :][: header.addresses_bytes]
            positions = np.frombuffer(by_address.tobytes(), "<u4", len(by_address) // 4).astype(np.int64)
        rows = rows_at(records, positions, pdb.PUBLIC)
        positions, rows = positions[rows["kind"] == pdb.S_PUB32], rows[rows["kind"] == pdb.S_PUB32]
        starts, (_, limits, in_code) = (
            self._placed(rows["section"], rows["offset"]),
            self._section_rows(rows["section"]).T,
        )
        ends = ends_at_next(starts, limits, np.concatenate([starts, self._contributions[1]]))
        is_code = (rows["flags"] & pdb.PUBLIC_IS_CODE != 0) | (in_code != 0)
        strings = records.tobytes()

        def choose_name(aliases: list[int]) -> str:
            name = name_at(strings, int(positions[aliases[0]]) + pdb.PUBLIC.sizeof())
            return pe.undecorated(name) if self._header.machine == pe.X86 else name

        return SymbolTable(starts.view(np.uint64), np.where(is_code, ends, 0), choose_name)
