"""The formats that sysprof opens. A file is known by its first bytes, whatever its name."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Literal, TypeAlias

from sysprof_parsers.binary.text import decoded
from sysprof_parsers.etl.signature import is_etl
from sysprof_parsers.perf.signature import is_perf_data
from sysprof_parsers.profiles.signatures import is_folded, is_perf_script, is_pprof

if TYPE_CHECKING:
    from sysprof.backends.inputs.source import Source
    from sysprof.trace.store import Store

HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Format:
    name: str
    signature: Callable[[bytes], bool]
    """Takes up to the first HEAD_BYTES of a file."""
    reader: str
    """A module with `read(source) -> Store`. It is imported only for a file of this format."""

    def read(self, source: "Source") -> "Store":
        store: Store = import_module(self.reader).read(source)
        return store


PERF_DATA = Format("perf.data", is_perf_data, "sysprof.backends.linux.load")
ETL = Format("ETL", is_etl, "sysprof.backends.windows.load")
RECORDINGS = (PERF_DATA, ETL)
"""Those that are looked for in a folder."""
FORMATS = (
    *RECORDINGS,
    Format("pprof", is_pprof, "sysprof.backends.profiles.pprof"),
    Format("perf script text", is_perf_script, "sysprof.backends.profiles.perf_script"),
    Format("folded stacks", is_folded, "sysprof.backends.profiles.folded"),
)
"""The first that fits is taken."""

Packing: TypeAlias = Literal["zip", "gzip", "zstd", "xz", "bzip2"]

_PACKINGS: dict[Packing, bytes] = {
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "gzip": rb"\x1f\x8b\x08",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "xz": rb"\xfd7zXZ\x00",
    "bzip2": rb"BZh\d1AY&SY",
}
_RECORD_AGAIN = "Record with `sysprof record`, `perf record` or WPR."
_LOOK_ALIKES = (
    (rb"version https://git-lfs", "is a Git LFS pointer, not the trace itself. Run `git lfs pull`."),
    (rb"/annex/objects/|\.git/annex/", "is a git-annex pointer, not the trace itself. Run `git annex get`."),
    (rb"\x17\x08\x44tracing", f"is an ftrace trace.dat. Read it with trace-cmd or KernelShark. {_RECORD_AGAIN}"),
    (
        rb"\x5e\x97\xca\xfd|\xfd\xca\x97\x5e",
        f"is a .syscap capture of GNOME's Sysprof, an unrelated program. Open it there. {_RECORD_AGAIN}",
    ),
    (rb"\x7fELF|MZ\x90\x00", "is a program, not a trace. To profile it, run `sysprof record -- PROGRAM`."),
    (rb"PAR1", "is one Parquet table. Open the .sysprof folder that holds it."),
    (rb"(?s:.{257})ustar", "is a tar archive. Unpack it, and open the trace inside."),
    (rb"7z\xbc\xaf|Rar!|MSCF", "is a 7z, RAR or cabinet archive. Unpack it, and open the trace inside."),
    (rb"Nettrace", f"is a .NET EventPipe trace (.nettrace). Open it with PerfView. {_RECORD_AGAIN}"),
    (
        rb"\xff\xfeP\x00E\x00R\x00F\x00",
        "is a perf.data that was converted to UTF-16, as PowerShell's `>` does. Copy it again as binary.",
    ),
    (rb"# tracer: ", f"is ftrace's text output. {_RECORD_AGAIN}"),
    (
        rb"(?s:.*)# (Samples:|Total Lost Samples)",
        "is text that `perf report` printed. Open the perf.data that it came from, or what `perf script` prints of it.",
    ),
)  # fmt: skip


def content_of(head: bytes) -> Format | Packing | None:
    for packing, magic in _PACKINGS.items():
        if re.match(magic, head):
            return packing
    found = next((candidate for candidate in FORMATS if candidate.signature(head)), None)
    # Text has no true signature, so a text that is known to be something else goes first.
    return found if found in RECORDINGS or not (found and _look_alike(head)) else None


def why_foreign(head: bytes) -> str:
    """The rest of a sentence about a file that is no trace, and what to do."""
    if not head:
        return "is empty. Record or copy it again."
    if remark := _look_alike(head):
        return remark
    names = ", ".join(known.name for known in FORMATS)
    return f"is not a {names} or a saved trace, or its start is cut or damaged. {_RECORD_AGAIN}"


def _look_alike(head: bytes) -> str | None:
    spellings = (head, decoded(head).encode())
    return next((remark for pattern, remark in _LOOK_ALIKES for text in spellings if re.match(pattern, text)), None)
