"""MMAP, KSYMBOL, FORK and exec records, as modules and changes to address spaces."""

import numpy as np
import polars as pl

from sysprof.backends.assembly.capture import BEFORE_TRACE, MAPPINGS
from sysprof.backends.linux.first_pass import Collection
from sysprof.backends.linux.moved_text import with_moved_text
from sysprof.backends.linux.side_band import has_misc, records_of
from sysprof.trace.schema import ADDRESS, INT, KEYED, TEXT, conform
from sysprof_parsers.columns.ranges import numbers_at
from sysprof_parsers.perf.codes import MISC_DATA_MAPPING, MISC_EXEC, MISC_MAPPING_BUILD_ID, MODE_MASK, Mode, Record
from sysprof_parsers.perf.layouts import offsets_in
from sysprof_parsers.perf.metadata import Metadata

KERNEL_PATH = "[kernel.kallsyms]"
_ANONYMOUS = r"^(//anon|/dev/zero|/anon_hugepage|/SYSV|\[heap\]|\[stack|\[anon[:_]|$)|/libhugetlbfs\.tmp\.[^/]*$"
_LARGEST_KERNEL_MODULE_BYTES = 1 << 30
_KSYMBOL_GONE = 1
_MODULE = ("path", "kind", "build_id", "inode", "generation", "pid", "load_address", "anchor_symbol", "size_bytes")
_ROWS = {
    **MAPPINGS,
    "sequence": INT,
    **{f"module_{name}": KEYED["modules"].get(name, INT) for name in _MODULE},
}


def modules_and_mappings(
    collection: Collection, forked: pl.DataFrame, names: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`forked` and `names` are the FORK and COMM records."""
    mapped = pl.concat([records_of(collection, Record.MMAP), _with_file_ids(collection)], how="diagonal")
    mapped = mapped.with_columns(pl.col("size").reinterpret(signed=False)).sort("sequence")
    mode = pl.col("misc") & MODE_MASK
    # Guests have maps too. Their samples are never looked up, so the maps are of no use.
    in_kernel = (mode == Mode.KERNEL) | ((mode == Mode.UNKNOWN) & (pl.col("pid") < 0))
    in_process = mode.is_in([Mode.USER, Mode.UNKNOWN]) & (pl.col("pid") >= 0)
    parts = [
        *_kernel_maps(mapped.filter(in_kernel)),
        _kernel_symbols(records_of(collection, Record.KSYMBOL)),
        _process_maps(mapped.filter(in_process)),
        forked.filter("is_new", pl.col("pid") == pl.col("tid"), pl.col("pid") >= 0).with_columns(action=pl.lit("copy")),
        names.filter(has_misc(MISC_EXEC), pl.col("pid") >= 0).with_columns(action=pl.lit("clear")),
    ]
    rows = pl.concat([conform(part.lazy(), _ROWS) for part in parts]).sort("time_ns", "sequence").collect()
    return _split_off_modules(with_moved_text(rows), collection.metadata)


def _with_file_ids(collection: Collection) -> pl.DataFrame:
    """MMAP2 records, with `inode` or `build_id` in place of the field that holds either."""
    rows, layouts = records_of(collection, Record.MMAP2), collection.metadata.layouts
    width = layouts.file_by_inode.sizeof()
    files = rows["file"].cast(pl.List(pl.UInt8)).list.to_array(width).to_numpy().reshape(-1, width)
    inode_at, id_at = offsets_in(layouts.file_by_inode), offsets_in(layouts.file_by_build_id)
    inodes, generations = (
        pl.Series(numbers_at(np.ravel(files), np.arange(len(files)) * width + inode_at[name], layouts.order + "i8"))
        for name in ("inode", "generation")
    )
    digits = pl.Series(files[:, id_at["id_size"]].astype(np.int64) * 2)
    build_id = pl.col("file").bin.encode("hex").str.slice(2 * id_at["id"], digits)
    by_build_id = has_misc(MISC_MAPPING_BUILD_ID)
    return rows.with_columns(
        build_id=pl.when(by_build_id & (digits > 0)).then(build_id),
        inode=pl.when(~by_build_id & (inodes != 0)).then(inodes),
        generation=pl.when(~by_build_id & (generations != 0)).then(generations),
    )


def _process_maps(rows: pl.DataFrame) -> pl.DataFrame:
    path, is_code = pl.col("path"), ~has_misc(MISC_DATA_MAPPING)
    # A JIT that must not write to executable memory maps a memfd twice, as .NET does. A build id shows a binary in one.
    is_jit_memfd = path.str.starts_with("/memfd:") & pl.col("build_id").is_null()
    anonymous, vdso = path.str.contains(_ANONYMOUS) | is_jit_memfd, path.str.starts_with("[vdso")
    kind = pl.when(anonymous).then(pl.lit("anonymous")).when(vdso).then(pl.lit("vdso")).otherwise(pl.lit("elf"))
    return rows.with_columns(
        # Data holds no code, but it does replace the code that was there.
        action=pl.when(is_code).then(pl.lit("map")).otherwise(pl.lit("unmap")),
        size_bytes="size",
        start_offset=pl.when(anonymous).then(_signed("start")).when(vdso).then(0).otherwise("file_offset"),
        module_path=pl.when(anonymous).then(pl.format("/tmp/perf-{}.map", "pid")).otherwise(path),
        module_kind=kind,
        module_pid=pl.when(anonymous).then("pid"),
        module_build_id=pl.when(~anonymous).then("build_id"),
        module_inode=pl.when(~anonymous).then("inode"),
        # /proc shows no generation, so what perf read there is taken for the first file that the kernel reports.
        module_generation=pl.when(~anonymous).then(pl.col("generation").backward_fill().over("path", "inode")),
    )


def _kernel_maps(rows: pl.DataFrame) -> list[pl.DataFrame]:
    """The kernel's own map names a symbol and gives its address. Its start and length may be anything."""
    rows = rows.with_columns(action=pl.lit("map"), pid=None, module_build_id="build_id")
    is_main = pl.col("path").str.contains(r"^\[kernel[.\]]|vmlinu[xz][^/]*$")
    anchor, start, size = pl.col("file_offset").reinterpret(signed=False), pl.col("start"), pl.col("size")
    is_placed = anchor > 0
    starts_astray = is_placed & (start < anchor) & (anchor - start > _LARGEST_KERNEL_MODULE_BYTES)
    first = pl.when(starts_astray).then(anchor).otherwise(start)
    top = pl.lit(2**64 - 1, ADDRESS)
    end = start + pl.min_horizontal(size, top - start)
    main = rows.filter(is_main).with_columns(
        time_ns=pl.lit(BEFORE_TRACE),
        start=first,
        size_bytes=pl.when(end > pl.max_horizontal(first, anchor)).then(end).otherwise(top) - first,
        start_offset=pl.when(is_placed).then(first.reinterpret(signed=True) - pl.col("file_offset")),
        module_path=pl.lit(KERNEL_PATH),
        module_kind=pl.lit("kernel"),
        module_load_address=pl.when(is_placed).then(anchor),
        module_size_bytes=pl.when(size.is_between(1, _LARGEST_KERNEL_MODULE_BYTES)).then(size),
        module_anchor_symbol=pl.col("path").str.extract(r"\](\w+)$"),
        sequence=-1,
    )
    # An old perf lets the last module reach the end of the address space, over the kernel itself.
    is_sized = size <= _LARGEST_KERNEL_MODULE_BYTES
    modules = rows.filter(~is_main, start > 0).with_columns(
        size_bytes="size",
        start_offset=0,
        module_path="path",
        module_kind=pl.lit("kernel_module"),
        module_load_address=start,
        module_size_bytes=pl.when(is_sized).then(size),
        sequence=pl.when(is_sized).then("sequence").otherwise(-2),
    )
    return [main, modules]


def _kernel_symbols(rows: pl.DataFrame) -> pl.DataFrame:
    """Code that the kernel made at run time: BPF programs and trampolines."""
    return rows.with_columns(
        action=pl.when(pl.col("flags") & _KSYMBOL_GONE != 0).then(pl.lit("unmap")).otherwise(pl.lit("map")),
        size_bytes="size",
        start_offset=0,
        function="name",
        module_path=pl.when(pl.col("name").str.starts_with("bpf_"))
        .then(pl.lit("[bpf]"))
        .otherwise(pl.lit("[kernel.jit]")),
        module_kind=pl.lit("jit"),
    )


def _split_off_modules(rows: pl.DataFrame, metadata: Metadata) -> tuple[pl.DataFrame, pl.DataFrame]:
    is_map, columns = pl.col("action") == "map", [f"module_{name}" for name in _MODULE]
    modules = rows.filter(is_map).select(columns).unique(maintain_order=True, keep="last")
    keyed = modules.with_row_index("module_key")
    mappings = rows.drop("module_key").join(keyed, on=columns, how="left", nulls_equal=True, maintain_order="left")
    modules.columns = list(_MODULE)
    # perf reads these ids when the recording ends. If a path led to several files, the id is that of the last.
    stated = pl.col("path").replace_strict(metadata.build_ids, default=None, return_dtype=TEXT)
    file = pl.col("inode", "generation")
    is_last = pl.all_horizontal(file.is_null() | (file == file.drop_nulls().last().over("path")))
    modules = modules.with_columns(build_id=pl.coalesce("build_id", pl.when(is_last).then(stated)))
    return modules, conform(mappings.lazy(), MAPPINGS).collect()


def _signed(column: str) -> pl.Expr:
    return pl.col(column).reinterpret(signed=True)
