"""Unpacks compressed files, archives and pipes into a temporary folder, within limits."""

import os
import re
import shutil
import tempfile
import time
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

from sysprof import progress, text
from sysprof.backends.inputs.formats import HEAD_BYTES, Packing, content_of, why_foreign
from sysprof.errors import Error

FREE_BYTES = 256 << 20
MAX_EXPANSION = 500
"""Beyond FREE_BYTES, in bytes for each packed byte."""
MAX_MEMBERS, MAX_TAR_MEMBERS = 20_000, 200_000

_PIECE_BYTES = 1 << 20
# `perf archive` holds PATH/BUILD_ID/elf for each binary, and a link to that folder under .build-id.
_IN_PERF_CACHE = re.compile(r"^.*/([0-9a-f]{2})([0-9a-f]{14,38}/(elf|debug|vdso|kallsyms))$")
_UNSAFE_IN_A_NAME = re.compile(r'[\x00-\x1f<>:"|?*]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I)


class Unpacker:
    """Owns the temporary folder, which lasts as long as this object."""

    def __init__(self, name: str) -> None:
        self.damaged_files = 0
        self._name = name
        self._root: Path | None = None
        self._written_bytes = 0
        self._input_bytes: int | None = None

    def copy(self, stream: BinaryIO) -> Path:
        """Parsers seek, and a pipe cannot."""
        progress.report("Receiving the trace")
        return self._trace_file(stream.read, lambda: None)

    def decompress(self, path: Path, packing: Packing) -> Path:
        size = path.stat().st_size
        with path.open("rb") as file, _decompressing(file, packing) as read:

            def check() -> None:
                progress.report("Unpacking", file.tell() / size)
                _refuse_bomb(self._name, self._written_bytes, self._input_bytes or file.tell())

            unpacked = self._trace_file(read, check)
        self._input_bytes = self._input_bytes or size
        _date(unpacked, path.stat().st_mtime)
        return unpacked

    def extract(self, path: Path) -> Path:
        import zipfile

        folder = self._new_folder()
        try:
            archive = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
            raise Error(f"{self._name} is a cut or damaged zip archive. Copy it again.") from error
        with archive:
            members = [member for member in archive.infolist() if member.filename[-1:] not in "/\\"]
            if len(members) > MAX_MEMBERS:
                raise Error(f"{self._name} holds more than {MAX_MEMBERS:,} files. Unpack the trace, and open that.")
            if any(member.flag_bits & 1 for member in members):
                raise Error(f"{self._name} is encrypted. Unpack it with its password, and open the trace inside.")
            total_bytes = self._written_bytes + sum(member.file_size for member in members)
            _refuse_bomb(self._name, total_bytes, self._input_bytes or path.stat().st_size)
            for member in members:
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    # Python would unpack the others without a bound on memory.
                    raise Error(f"{self._name} uses a compression other than deflate. Unpack it with 7-Zip or unzip.")
                try:
                    target = _place_of(member.filename, folder)
                    packed, file = archive.open(member), target.open("xb")
                except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
                    self.damaged_files += 1
                    continue
                with packed, file:
                    for piece in self._pieces(packed.read1):  # type: ignore[attr-defined]
                        self._write(file, piece)
                        progress.report("Unpacking", self._written_bytes / max(total_bytes, 1))
                with suppress(OverflowError, ValueError):
                    _date(target, min(time.mktime((*member.date_time, 0, 0, -1)), path.stat().st_mtime))
        return folder

    def extract_tar(self, path: Path) -> Path:
        """Its regular files. Links are never made, so what perf's cache reaches by a link goes to the link's place."""
        import lzma
        import tarfile

        folder, packed_bytes, unpacked_bytes = self._new_folder(), path.stat().st_size, 0
        try:
            with tarfile.open(path, "r|*") as archive:
                for count, member in enumerate(archive):
                    if count >= MAX_TAR_MEMBERS:
                        raise Error(f"{path} holds more than {MAX_TAR_MEMBERS:,} files. Unpack it yourself.")
                    if member.isfile() and (packed := archive.extractfile(member)):
                        unpacked_bytes += member.size
                        _refuse_bomb(str(path), unpacked_bytes, packed_bytes)
                        progress.report("Unpacking symbols")
                        name = _IN_PERF_CACHE.sub(r".build-id/\1/\2", member.name)
                        with _place_of(name, folder).open("wb") as file:
                            shutil.copyfileobj(packed, file)
        except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, FileExistsError, IsADirectoryError):
            self.damaged_files += 1
        return folder

    def _trace_file(self, read: Callable[[int], bytes], check: Callable[[], None]) -> Path:
        pieces, head = self._pieces(read), b""
        while len(head) < HEAD_BYTES and (piece := next(pieces, b"")):
            head += piece
        if not content_of(head[:HEAD_BYTES]):
            cause = "is cut or damaged. Copy it again." if self.damaged_files else why_foreign(head[:HEAD_BYTES])
            raise Error(f"{self._name} {cause}")
        target = self._new_folder() / "trace"
        with target.open("xb") as file:
            self._write(file, head)
            for piece in pieces:
                self._write(file, piece)
                check()
        return target

    def _pieces(self, read: Callable[[int], bytes]) -> Iterator[bytes]:
        """As far as the data can be unpacked."""
        import lzma
        import zipfile

        import zstandard

        try:
            while piece := read(_PIECE_BYTES):
                yield piece
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError, zipfile.BadZipFile):
            self.damaged_files += 1

    def _write(self, file: BinaryIO, piece: bytes) -> None:
        self._written_bytes += file.write(piece)

    def _new_folder(self) -> Path:
        if self._root is None:
            self._root = Path(tempfile.mkdtemp(prefix="sysprof-"))
            weakref.finalize(self, shutil.rmtree, self._root, ignore_errors=True)
        return Path(tempfile.mkdtemp(dir=self._root))

    def clean_up(self) -> None:
        if self._root:
            shutil.rmtree(self._root, ignore_errors=True)


def _refuse_bomb(name: str, unpacked_bytes: int, packed_bytes: int) -> None:
    if unpacked_bytes > FREE_BYTES + MAX_EXPANSION * packed_bytes:
        raise Error(
            f"{name} expands from {text.size(packed_bytes)} to {text.size(unpacked_bytes)} or more, which no "
            "trace does. If you trust it, unpack it yourself."
        )


def is_tar(path: Path) -> bool:
    """Plain, or compressed with gzip, bzip2 or xz."""
    import tarfile

    with suppress(OSError, EOFError, zlib.error):
        return path.is_file() and tarfile.is_tarfile(path)
    return False


@contextmanager
def _decompressing(file: BinaryIO, packing: Packing) -> Iterator[Callable[[int], bytes]]:
    """`read1` hands out what it has, where `read` would lose it at a cut."""
    import bz2
    import gzip
    import lzma

    import zstandard

    if packing == "zstd":
        unpacker = zstandard.ZstdDecompressor(max_window_size=1 << 30)
        with unpacker.stream_reader(file, read_across_frames=True, closefd=False) as reader:
            yield reader.read1
    else:
        openers: dict[str, Callable[[BinaryIO], BufferedIOBase]] = {
            "gzip": gzip.open,
            "xz": lzma.open,
            "bzip2": bz2.open,
        }
        with openers[packing](file) as stream:
            yield stream.read1


def _date(path: Path, modified_s: float) -> None:
    """A trace's date tells whether a binary without a build id was rebuilt after it."""
    os.utime(path, (modified_s, modified_s))


def _place_of(member_name: str, folder: Path) -> Path:
    """Inside `folder` on every system, whatever the name says. Windows tools write backslashes."""
    parts = [_UNSAFE_IN_A_NAME.sub("_", part) for part in re.split(r"[/\\]", member_name) if part not in ("", ".")]
    target = folder.joinpath(*parts[-32:])
    target.parent.mkdir(parents=True, exist_ok=True)
    return target
