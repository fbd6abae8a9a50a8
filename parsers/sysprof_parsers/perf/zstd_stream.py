"""One zstd stream that arrives in pieces and has no end, unpacked straight into the caller's buffer."""

import weakref
from collections import deque

import zstandard

from sysprof_parsers.columns.arrays import Bytes

SPARE_BYTES = 2 * zstandard.BLOCKSIZE_MAX
"""With this much room, the last byte of the input brings out all that the decoder still holds."""
_PIECE_BYTES = 1 << 16  # what damage costs at most, of the data before it


class _StarvedError(Exception):
    """The library takes an empty read for the end of the stream, and never reads again."""


class Unzstd:
    def __init__(self) -> None:
        self.failed = False
        self.used_bytes = self.lost_bytes = 0
        """Of the packed stream."""
        self._pieces: deque[Bytes] = deque()
        self._piece_bytes = 0
        # The collector cannot see through the library's reader, so a cycle with it would never be freed.
        self._reader = zstandard.ZstdDecompressor().stream_reader(weakref.proxy(self), read_across_frames=True)

    def feed(self, packed: Bytes) -> None:
        if self.failed:
            self.lost_bytes += len(packed)
        elif len(packed):
            self._pieces += (packed[:-1][at : at + _PIECE_BYTES] for at in range(0, len(packed) - 1, _PIECE_BYTES))
            self._pieces.append(packed[-1:])

    def fill(self, buffer: Bytes, filled: int) -> int:
        """Go on from `filled` until the input runs out or less than SPARE_BYTES are left. Returns the bytes filled."""
        try:
            while not self.failed and filled < len(buffer) - SPARE_BYTES:
                filled += self._reader.readinto1(buffer[filled:].data)
        except _StarvedError:
            pass
        except zstandard.ZstdError:
            self.lost_bytes += self._piece_bytes
            self.give_up()
        return filled

    def give_up(self) -> None:
        self.failed = True
        self.lost_bytes += sum(map(len, self._pieces))
        self._pieces.clear()

    def read(self, _size: int) -> bytes:
        """For the library."""
        if not self._pieces:
            raise _StarvedError
        piece = self._pieces.popleft()
        self.used_bytes, self._piece_bytes = self.used_bytes + len(piece), len(piece)
        return piece.tobytes()
