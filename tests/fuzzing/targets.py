"""What is fuzzed: for each parser, real inputs to start from and a function that must digest any bytes.

A function may raise `sysprof.Error`, or `FormatError` where it calls a parser directly. Anything else is a fault.
"""

import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import zstandard

import sysprof
from sysprof import analysis
from sysprof.backends.inputs.archives import Unpacker
from sysprof.backends.inputs.locate import find
from sysprof.trace.schema import PUBLIC
from sysprof_parsers.binary.blobs import MemoryBlob
from sysprof_parsers.elf.dwarf.call_frames import debug_frame_rules, eh_frame_rules
from sysprof_parsers.elf.dwarf.debug_info import DebugInfo
from sysprof_parsers.elf.dwarf.locations import locate
from sysprof_parsers.elf.file import ElfFile
from sysprof_parsers.errors import FormatError
from sysprof_parsers.etl import xpress
from sysprof_parsers.etl.reader import EtlReader
from sysprof_parsers.jit.jitdump import read_jitdump
from sysprof_parsers.jit.perf_map import read_perf_map
from sysprof_parsers.kallsyms import Kallsyms
from sysprof_parsers.pdb.file import PdbFile
from sysprof_parsers.pe.file import PeFile
from sysprof_parsers.perf.fields import decode_fields
from sysprof_parsers.perf.reader import PerfReader
from sysprof_parsers.perf.tracing_data import MAGIC, parse_format, tracing_data_layout
from tests.support import binaries
from tests.support.etl_builder_xpress import compressed
from tests.support.jitdumps import jitdump
from tests.support.needs import FIXTURES, corpus_file
from tests.support.resealing import vouch_for
from tests.support.small_trace import small_trace

_LARGEST_SEED_BYTES = 200_000
_LIBRARY = ("-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,max-page-size=4096,-z,norelro")
_ADDRESSES = np.arange(0, 0x1200, 8, dtype=np.uint64)
_ANALYSES = (
    "top_functions", "call_tree", "cpu_over_time", "state_times", "top_waits", "disk_summary", "disk_over_time",
    "process_tree", "memory_over_time", "fault_summary", "call_summary", "explain",
)  # fmt: skip


@dataclass(frozen=True)
class Target:
    seeds: Callable
    """From a scratch folder, the inputs to mutate."""
    digest: Callable
    """Takes an input and that folder."""
    allowed: type = FormatError


def use_everything(trace, analyses=_ANALYSES):
    for table in PUBLIC:
        getattr(trace, table).collect()
    for name in trace.events.select("name").unique(maintain_order=True).head(12).collect().to_series():
        trace.payload(name).collect()
    for name in analyses:
        with suppress(sysprof.Error):
            getattr(analysis, name)(trace)


def _written(data, folder):
    (folder / "input").write_bytes(data)
    return folder / "input"


def _open(data, folder):
    use_everything(sysprof.open(_written(data, folder)), _ANALYSES[len(data) % 3 :: 3])


def _perf_seeds(_folder):
    paths = sorted(corpus_file("perf").glob("*.data"))
    return [path.read_bytes() for path in paths if path.stat().st_size < _LARGEST_SEED_BYTES or "system" in path.name]


def _etl_seeds(_folder):
    seeds = [path.read_bytes() for path in sorted(corpus_file("etl").glob("*.etl"))]
    for path in sorted(corpus_file("etl").glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            seeds += [archive.read(name) for name in archive.namelist() if name.endswith(".etl")][:2]
    return [seed[: 3 * _LARGEST_SEED_BYTES] for seed in seeds]


def _format_seeds(_folder):
    whole = (FIXTURES / "system-6.1.data").read_bytes()
    systems = tracing_data_layout().parse(whole[whole.index(MAGIC) :]).body.systems
    return [text for system in systems for text in system.formats]


def _format(data, _folder):
    if parsed := parse_format("fuzz", data.decode(errors="replace"), 8):
        sizes = np.array([len(data), 40, 0], np.int64).clip(max=len(data))
        decode_fields(np.frombuffer(bytearray(data), np.uint8), np.zeros(3, np.int64), sizes, parsed.fields, "<")


def _xpress(data, _folder):
    read, filled = xpress.expand(np.frombuffer(bytearray(data), np.uint8), np.zeros(1 << 16, np.uint8))
    assert read <= len(data) and filled <= 1 << 16


def _libraries(folder, *variants):
    return [binaries.build(folder / "seed", *_LIBRARY, *flags).read_bytes() for flags in variants]


def _elf(data, folder):
    module = {"kind": "elf", "path": "/gone/input"}
    binaries.name(module, range(0, 0x800, 16), symbols=[_written(data, folder)])


def _dwarf(data, _folder):
    file = ElfFile(data)
    for read in (eh_frame_rules, debug_frame_rules, lambda file: locate(DebugInfo(file), _ADDRESSES)):
        with suppress(FormatError):
            read(file)


def _windows_seeds(suffix):
    return lambda folder: [
        binaries.build_dll(folder, debug=debug).with_suffix(suffix).read_bytes() for debug in (True, False)
    ]


def _pe(data, _folder):
    file = PeFile(MemoryBlob(data))
    return file.pdbs(), file.exports().look_up(_ADDRESSES)


def _symbol_text(data, _folder):
    read_perf_map(data).look_up(_ADDRESSES)
    symbols = Kallsyms(data)
    return symbols.core.look_up(_ADDRESSES), symbols.module("ext4")


def _archive_seeds(_folder):
    content, buffer = b"PERFILE2" + bytes(range(256)) * 20, io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("run/perf.data", content)
        archive.writestr("run/kallsyms", b"hello", zipfile.ZIP_STORED)
    return [buffer.getvalue(), *(pack(content) for pack in (gzip.compress, lzma.compress, zstandard.compress))]


def _profile_seeds(folder):
    sysprof.export.write(small_trace(), folder / "seed.pprof", "pprof")
    script = b"make 4/5 [001] 8.5: 250 cpu-clock:\n\t 1a inner+0x1 (inlined)\n\t 1a outer (/bin/make)\n\n" * 3
    return [gzip.decompress((folder / "seed.pprof").read_bytes()), script, b"main;run_[k] 12\nmain;other 1.5\n"]


def _saved_files(folder):
    return sorted(
        path for path in (folder / "saved").rglob("*.parquet") if path.parts[-3] != "saved" or "keyed" in path.parts
    )


def _saved_seeds(folder):
    """The first byte says which file the rest stands for."""
    small_trace().save(folder / "saved", force=True)
    return [bytes([index]) + path.read_bytes() for index, path in enumerate(_saved_files(folder))]


def _saved(data, folder):
    """The checksums are made to fit, as in a file that was crafted and not merely damaged."""
    saved, files = folder / "saved", _saved_files(folder)
    path = files[int.from_bytes(data[:1]) % len(files)]
    whole = path.read_bytes()
    try:
        path.write_bytes(data[1:])
        vouch_for(saved, path.relative_to(saved).as_posix())
        use_everything(sysprof.open(saved), _ANALYSES[len(data) % 3 :: 3])
    finally:
        path.write_bytes(whole)
        vouch_for(saved, path.relative_to(saved).as_posix())


TARGETS = {
    "perf": Target(_perf_seeds, _open, sysprof.Error),
    "perf-records": Target(_perf_seeds, lambda data, folder: list(PerfReader([_written(data, folder)]))),
    "tracepoint-formats": Target(_format_seeds, _format),
    "etl": Target(_etl_seeds, _open, sysprof.Error),
    "etl-records": Target(_etl_seeds, lambda data, folder: list(EtlReader([_written(data, folder)]))),
    "xpress": Target(lambda folder: [compressed(seed[:4000]) for seed in _format_seeds(folder)], _xpress),
    "elf": Target(lambda folder: _libraries(folder, [], ["-m32"], ["-s"]), _elf, sysprof.Error),
    "dwarf": Target(
        lambda folder: _libraries(
            folder, ["-g", "-O2"], ["-gdwarf-4", "-O2", "-fno-asynchronous-unwind-tables"], ["-gdwarf-2", "-gz"]
        ),
        _dwarf,
    ),
    "pdb": Target(_windows_seeds(".pdb"), lambda data, _: PdbFile(MemoryBlob(data)).look_up(_ADDRESSES)),
    "pe": Target(_windows_seeds(".dll"), _pe),
    "jitdump": Target(
        lambda _: [jitdump(("load", 10, 0x1000, 8, 1, "first"), ("move", 20, 0x1004, 8, 1), ("other",))],
        lambda data, _: read_jitdump(MemoryBlob(data)),
    ),
    "symbol-text": Target(
        lambda _: [
            b"1000 20 py::work\n0x1010 8 inner\n",
            b"00001000 T _text\n00001100 t one\t[ext4]\n00001200 T _etext\n",
        ],
        _symbol_text,
    ),
    "archives": Target(
        _archive_seeds,
        lambda data, folder: find(str(_written(data, folder)), "input", Unpacker("input")),
        sysprof.Error,
    ),
    "profiles": Target(
        _profile_seeds, lambda data, folder: sysprof.open(_written(data, folder)).stacks.collect(), sysprof.Error
    ),
    "saved": Target(_saved_seeds, _saved, sysprof.Error),
}
