"""How a stripped binary points to its symbols, or carries a packed part of them."""

import zlib
from dataclasses import dataclass

from sysprof_parsers.binary.blobs import Blob, name_at
from sysprof_parsers.elf.file import ElfFile
from sysprof_parsers.errors import FormatError

MAX_UNPACKED_BYTES = 256 << 20
_PIECE_BYTES = 16 << 20


@dataclass(frozen=True)
class DebugLink:
    name: str
    checksum: int


def debug_link(file: ElfFile) -> DebugLink | None:
    section = file.section(".gnu_debuglink")
    if section is None or not 8 <= len(section.data) <= 4096:
        return None
    content = section.data.tobytes()
    return DebugLink(name_at(content, 0), int.from_bytes(content[-4:], "little" if file.little_endian else "big"))


def supplement_link(file: ElfFile) -> tuple[str, str] | None:
    """The path and id of the file into which dwz moved the debug information that several binaries share."""
    if section := file.section(".gnu_debugaltlink"):
        path, _, identity = section.data[:8192].tobytes().partition(b"\0")
    elif (section := file.section(".debug_sup")) and section.data[2:3].tobytes() == b"\0":
        path, _, identity = section.data[3:8192].tobytes().partition(b"\0")
        identity = identity[1:]
    else:
        return None
    return path.decode(errors="replace"), identity.hex()


def supplement_id(file: ElfFile) -> str | None:
    """What a link to this file states."""
    section = file.section(".debug_sup")
    return section.data[3:8192].tobytes().partition(b"\0")[2][1:].hex() if section else file.build_id


def checksum(blob: Blob) -> int:
    """What a debug link states of the file that it means."""
    value = 0
    for offset in range(0, blob.size_bytes, _PIECE_BYTES):
        value = zlib.crc32(blob.read(offset, min(_PIECE_BYTES, blob.size_bytes - offset)).data, value)
    return value


def mini_debug_info(file: ElfFile) -> ElfFile | None:
    """The symbols of local functions, which Fedora and Android leave in a stripped binary."""
    section = file.section(".gnu_debugdata")
    return None if section is None else ElfFile(unpacked(section.read().tobytes()))


def unpacked(packed: bytes) -> bytes:
    """The content of xz, zstd or gzip data: MiniDebugInfo and kernel modules come in these."""
    import lzma

    import zstandard

    try:
        if packed.startswith(b"\xfd7zXZ"):
            content = lzma.LZMADecompressor(memlimit=MAX_UNPACKED_BYTES).decompress(packed, MAX_UNPACKED_BYTES)
        elif packed.startswith(b"\x1f\x8b"):
            content = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(packed, MAX_UNPACKED_BYTES)
        else:
            content = zstandard.ZstdDecompressor().stream_reader(packed).read(MAX_UNPACKED_BYTES)
    except (lzma.LZMAError, zlib.error, zstandard.ZstdError) as error:
        raise FormatError(f"its packed symbols are damaged ({error})") from error
    if len(content) >= MAX_UNPACKED_BYTES:
        raise FormatError(f"its packed symbols exceed the limit of {MAX_UNPACKED_BYTES:,} bytes")
    return content
