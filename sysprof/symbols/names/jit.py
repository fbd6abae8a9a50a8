"""Names for code that was compiled at run time, from the files that Python, Node, Java and others write for perf."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from sysprof import text
from sysprof.symbols.modules import Doubt, Lack, Module, Naming, base_name
from sysprof.symbols.options import SymbolOptions
from sysprof.symbols.problems import REUSED
from sysprof.symbols.search.folders import Places
from sysprof.symbols.search.same_machine import Machine
from sysprof.trace.info import TraceInfo
from sysprof.trace.problems import Problems
from sysprof_parsers.binary.blobs import FileBlob
from sysprof_parsers.columns.arrays import Bools, UInt64s
from sysprof_parsers.columns.symbol_table import no_hits
from sysprof_parsers.errors import FormatError
from sysprof_parsers.jit.jitdump import Jitdump, read_jitdump
from sysprof_parsers.jit.perf_map import PerfMap, read_perf_map

JITDUMP_NAME = r"/jit-\d+(-\w+)?\.dump$"
_NO_MAP = Lack(
    "its runtime left no perf map",
    "Record with `sysprof record --runtimes`, which makes Java, Node and .NET write one, or give it with --symbols",
    place="code compiled at run time",
)
_LAST_NAMED = (
    "at addresses that held several functions in turn. A perf map has no times, so the last one is named: record "
    "with jitdump (node --perf-prof) for exact names."
)
_LATEST_NS = 2**62


def name_from_perf_map(module: Module, addresses: UInt64s, places: Places, machine: Machine) -> Naming:
    methods = _perf_map(module, places, machine)
    if methods is None:
        return Naming(no_hits(len(addresses)), _NO_MAP)
    hits, reused = methods.look_up(addresses)
    lack = Lack("the map does not cover these addresses", "Have the runtime write it after the work is done")
    return Naming(hits, lack, Doubt(REUSED, _LAST_NAMED, reused))


def jit_code(module: Module, places: Places, machine: Machine) -> pl.DataFrame:
    """`start` (as a module offset), `size_bytes` and `function` of the methods of an `anonymous` or `jit` module."""
    rows = []
    if module.kind == "anonymous" and (methods := _perf_map(module, places, machine)):
        names = map(methods.name, range(len(methods.names)))
        rows = list(zip(methods.starts.tolist(), methods.sizes.tolist(), names, strict=True))
    elif module.kind == "jit" and module.pid is not None:
        dump = _jitdump(module.pid, module.file_path, places, machine, Problems())
        rows = [(0, size_bytes, name) for _, _, size_bytes, name in dump.methods] if dump else []
    return pl.DataFrame(rows, {"start": pl.UInt64, "size_bytes": pl.UInt64, "function": pl.String}, orient="row")


def _perf_map(module: Module, places: Places, machine: Machine) -> PerfMap | None:
    name = f"perf-{module.pid}.map"
    for path in _files([name], f"/tmp/{name}", places, machine):
        with suppress(OSError, FormatError):
            blob = FileBlob(path)
            return read_perf_map(blob.read(0, blob.size_bytes).tobytes())
    return None


def _files(names: list[str], recorded_path: str, places: Places, machine: Machine) -> Iterator[Path]:
    """These files have no id, so this machine's own count only if it is the recorded one."""
    for name in names:
        yield from places.kept(name)
    yield from places.under_roots(recorded_path)
    for name in names:
        yield from places.named(name)
    if machine.same_host and not places.trace_paths.refusal(recorded_path):
        yield Path(recorded_path)


def jit_mappings(
    modules: pl.DataFrame,
    mappings: pl.DataFrame,
    info: TraceInfo,
    folder: Path | None,
    options: SymbolOptions,
    problems: Problems,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Add a mapping for each method in the jitdumps that the recorded processes announced by mapping them."""
    is_marker = modules["path"].str.contains(JITDUMP_NAME).fill_null(False)
    if not is_marker.any():
        return modules, mappings
    places, machine = Places(options, folder), Machine(info, None)
    markers = (
        mappings.filter(pl.col("module_key").is_in(is_marker.arg_true().to_list()), pl.col("pid").is_not_null())
        .sort("time_ns", maintain_order=True)
        .unique(["pid", "module_key"], keep="last", maintain_order=True)  # after an exec, the file is written anew
    )
    added_modules: list[dict[str, object]] = []
    added_mappings: list[pl.DataFrame] = []
    since: dict[int, int] = {}
    for pid, module_key, marked_ns in markers.select("pid", "module_key", "time_ns").iter_rows():
        path = modules["path"][module_key]
        dump = _jitdump(pid, path, places, machine, problems)
        if dump and dump.methods:
            methods = _methods(dump, marked_ns, info, path, problems)
            added_mappings.append(methods.with_columns(pid=pid, module_key=modules.height + len(added_modules)))
            added_modules.append({"path": path, "kind": "jit", "pid": pid})
            since.setdefault(pid, marked_ns)
    if not added_modules:
        return modules, mappings
    anonymous = (modules["kind"] == "anonymous").arg_true().to_list()
    return (
        pl.concat([modules, pl.DataFrame(added_modules)], how="diagonal_relaxed"),
        pl.concat([_arenas_first(mappings, anonymous, since), *added_mappings], how="diagonal_relaxed"),
    )


def _jitdump(pid: int, recorded_path: str, places: Places, machine: Machine, problems: Problems) -> Jitdump | None:
    flaw = "is missing, or the trace is from another machine"
    for path in _files([f"jit-{pid}.dump", base_name(recorded_path)], recorded_path, places, machine):
        try:
            dump = read_jitdump(FileBlob(path))
        except (OSError, FormatError) as error:
            flaw = f"cannot be used ({error})"
            continue
        message = f"{recorded_path} ends in a cut or damaged record, so the code compiled after it has no names."
        problems.add("jitdump", 1 if dump.unread_bytes else 0, text.printable(message))
        return dump
    message = f"{recorded_path} {flaw}, so compiled code may lack names. Give an intact copy with --symbols."
    problems.add("jitdump", 1, text.printable(message))
    return None


def _methods(dump: Jitdump, marked_ns: int, info: TraceInfo, path: str, problems: Problems) -> pl.DataFrame:
    """The first method at an address holds from the marker on, so only a reused address depends on the clocks."""
    times, starts, sizes, names = zip(*dump.methods, strict=True)
    begins, lengths = np.array(starts, np.uint64), np.array(sizes, np.uint64)
    loaded_ns = (
        np.minimum(np.array(times, np.uint64), _LATEST_NS).astype(np.int64) - (info.clock_origin_ns or 0) % _LATEST_NS
    )
    shared = _overlapping(begins, begins + lengths)
    if not dump.monotonic:
        loaded_ns[:] = marked_ns
    # perf dates a recording only when it was told which clock to use.
    if not dump.monotonic or info.start is None:
        message = (
            f"Methods in {path} took each other's addresses, and its clock is not the recording's, so some may be "
            "mistaken for each other. Record with `sysprof record` or `perf record -k mono`."
        )
        problems.add("jitdump", int(shared.sum()), text.printable(message))
    methods = {
        "time_ns": np.where(shared, np.maximum(loaded_ns, marked_ns), marked_ns),
        "start": begins,
        "size_bytes": lengths,
        "function": pl.Series(names, dtype=pl.String).replace("", None),
    }
    return pl.DataFrame(methods).with_columns(action=pl.lit("map"), start_offset=pl.lit(0, pl.Int64))


def _overlapping(starts: UInt64s, ends: UInt64s) -> Bools:
    """Which ranges share an address with another."""
    order = np.argsort(starts)
    starts, ends, shared = starts[order], ends[order], np.zeros(len(order), np.bool_)
    shared[order[1:]] = starts[1:] < np.maximum.accumulate(ends)[:-1]
    shared[order[:-1]] |= ends[:-1] > starts[1:]
    return shared


def _arenas_first(mappings: pl.DataFrame, anonymous_keys: list[int], since: dict[int, int]) -> pl.DataFrame:
    """Keep the methods from being buried, when each change of protection maps their whole arena anew.

    From its marker until it execs, a process's arenas date from the marker, but for those that took the place of a
    file. Its unmaps, which stand for mappings of data, are dropped.
    """
    time_ns, action = pl.col("time_ns"), pl.col("action")
    rows = mappings.sort("time_ns", maintain_order=True).with_row_index()
    rows = rows.with_columns(
        end=pl.col("start") + pl.col("size_bytes"),
        marked_ns=pl.col("pid").replace_strict(since, default=None, return_dtype=pl.Int64),
    )
    ours, is_marked = rows.drop_nulls("marked_ns"), time_ns > pl.col("marked_ns")
    later = ours.filter(is_marked).filter(action.is_in(["clear", "copy"]).cum_sum().over("pid") == 0)
    is_arena = pl.col("module_key").is_in(anonymous_keys)
    files = ours.filter(action == "map", ~is_arena).sort("start")
    files = files.select("pid", file_start="start", reach=pl.col("end").cum_max().over("pid"))
    arenas = later.filter(action == "map", is_arena).sort("end").join_asof(
        files, left_on="end", right_on="file_start", by="pid", allow_exact_matches=False, check_sortedness=False
    )  # fmt: skip
    moved = arenas.filter((pl.col("reach") <= pl.col("start")).fill_null(True))["index"].to_list()
    return (
        rows.filter(~pl.col("index").is_in(later.filter(action == "unmap")["index"].to_list()))
        .with_columns(time_ns=pl.when(pl.col("index").is_in(moved)).then("marked_ns").otherwise(time_ns))
        .select(mappings.columns)
    )
