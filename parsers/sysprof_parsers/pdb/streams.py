"""The container of a PDB: numbered streams, each scattered over blocks of one size."""

import numpy as np

from sysprof_parsers.binary.blobs import MAX_READ_BYTES, Blob, parse_at
from sysprof_parsers.columns.arrays import Array, Bytes, starts_of
from sysprof_parsers.errors import FormatError
from sysprof_parsers.pdb import layouts as pdb

_DELETED = 0xFFFFFFFF


class Streams:
    def __init__(self, blob: Blob) -> None:
        signature = blob.read(0, min(len(pdb.MAGIC), blob.size_bytes)).tobytes()
        if signature != pdb.MAGIC:
            portable = signature.startswith(b"BSJB")
            raise FormatError("it is a portable PDB, with no native code" if portable else "it is not a PDB 7.0")
        header = parse_at(blob, 0, pdb.SUPERBLOCK)
        self._blob, self._block_bytes = blob, header.block_bytes
        if header.block_bytes not in (1 << shift for shift in range(9, 17)):
            raise FormatError(f"its blocks claim to have {header.block_bytes:,} bytes")
        list_bytes = 4 * self._blocks_for(header.directory_bytes)
        list_blocks = _words(blob.read(pdb.SUPERBLOCK.sizeof(), 4 * self._blocks_for(list_bytes)))
        directory = _words(self._gather(_words(self._gather(list_blocks, list_bytes)), header.directory_bytes))
        if not len(directory) or directory[0] >= len(directory):
            raise FormatError("its directory of streams is cut short")
        sizes, self._blocks = directory[1 : directory[0] + 1], directory[directory[0] + 1 :]
        self._sizes = np.where(sizes == _DELETED, 0, sizes)
        self._firsts = starts_of(-(-self._sizes // self._block_bytes))
        # No two streams share a block, so reading them all costs no more than reading the file.
        if self._firsts[-1] > min(len(self._blocks), self._blocks_for(blob.size_bytes)):
            raise FormatError(f"its streams claim {self._firsts[-1]:,} blocks, more than it has")

    def read(self, stream: int, most_bytes: int = MAX_READ_BYTES) -> Bytes:
        """Empty for a stream that does not exist."""
        if stream == pdb.NO_STREAM or stream >= len(self._sizes):
            return np.zeros(0, np.uint8)
        size_bytes = min(int(self._sizes[stream]), most_bytes)
        return self._gather(self._blocks[self._firsts[stream] :][: self._blocks_for(size_bytes)], size_bytes)

    def _blocks_for(self, size_bytes: int) -> int:
        return int(-(-size_bytes // self._block_bytes))

    def _gather(self, blocks: Array, size_bytes: int) -> Bytes:
        if size_bytes > self._blob.size_bytes:
            raise FormatError(f"a stream claims {size_bytes:,} of its {self._blob.size_bytes:,} bytes")
        content = np.empty(size_bytes, np.uint8)
        runs = [*np.flatnonzero(np.diff(blocks, prepend=-2) != 1).tolist(), len(blocks)]
        for number in range(len(runs) - 1):
            part = content[runs[number] * self._block_bytes : runs[number + 1] * self._block_bytes]
            part[:] = self._blob.read(int(blocks[runs[number]]) * self._block_bytes, len(part))
        return content


def _words(content: Bytes) -> Array:
    return content[: len(content) & ~3].view("<u4").astype(np.int64)
