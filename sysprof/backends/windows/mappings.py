"""The modules of a trace, and where each process had them: PE images, and the methods that .NET compiled."""

import polars as pl

from sysprof.backends.assembly.capture import BEFORE_TRACE, MAPPINGS
from sysprof.backends.windows.paths import Volumes
from sysprof.backends.windows.payload_store import StoredPayloads
from sysprof.backends.windows.tasks import valid_id
from sysprof.trace.schema import ADDRESS, INT, KEYED, TEXT, conform
from sysprof_parsers.columns.prefetch import both
from sysprof_parsers.etl import dotnet_events

_LOAD, _UNLOAD = "Image/Load", "Image/Unload"
_IMAGE_EVENTS = (_LOAD, _UNLOAD, "Image/DCStart", "Image/DCStop")
_DOTNET_PROVIDERS = tuple(dotnet_events.PROVIDER_NAMES)
_METHOD_EVENTS, _ASSEMBLY_EVENTS = (
    {name for name, _ in dotnet_events.CODE_EVENTS.values() if name.startswith(task)} for task in ("Method", "Loader")
)
_UNKNOWN_ASSEMBLY = "[.NET JIT]"
_MOST_THREAD_ROOTS = 64


def modules_and_mappings(
    payloads: StoredPayloads, volumes: Volumes, lifecycle: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    starts = lifecycle.filter(action="process_start").select("pid", "time_ns", born_ns="time_ns")
    images, methods = both(lambda: _images(payloads, volumes), lambda: _methods(payloads))
    modules, images = _numbered(images, 0)
    assemblies, methods = _numbered(methods, modules.height)
    # Methods come second, so that they lie over an image of the same time.
    changes = [_changes(images, starts, _LOAD, _UNLOAD), _changes(methods, starts, dotnet_events.METHOD_LOAD, None)]
    return pl.concat([modules, assemblies]), pl.concat(changes).collect(engine="in-memory")


def thread_roots(modules: pl.DataFrame, mappings: pl.DataFrame) -> list[range]:
    """Where ntdll.dll and the kernel lie, in which all threads begin. A boot has one address for each."""
    keys = modules["path"].str.contains(r"(?i)\\(ntdll\.dll|ntoskrnl\.exe|ntkr[a-z]+\.exe)$").arg_true().cast(INT)
    places = mappings.filter(pl.col("module_key").is_in(keys.implode())).select("start", "size_bytes").unique()
    return [range(start, min(start + size, 2**64 - 1)) for start, size in places.rows()[:_MOST_THREAD_ROOTS]]


def method_name() -> pl.Expr:
    """`Type.Method`, from the fields of one of .NET's events."""
    return pl.concat_str(pl.col("MethodNamespace").replace("", None), "MethodName", separator=".", ignore_nulls=True)


def _images(payloads: StoredPayloads, volumes: Volumes) -> pl.DataFrame:
    place = {"ImageBase": ADDRESS, "ImageSize": ADDRESS, "ProcessID": INT}
    stated = payloads.fields(_IMAGE_EVENTS, place | {"ImageChecksum": INT, "TimeDateStamp": INT, "FileName": TEXT})
    # Merging adds an image's identity beside its event, with the same time.
    stamps = payloads.fields(("ImageID/Info",), place | {"TimeDateStamp": INT})
    pdbs = payloads.fields(("ImageID/DbgID_RSDS",), place | {"GuidSig": TEXT, "Age": INT, "PDBFileName": TEXT})
    ages = pdbs["Age"].drop_nulls().unique().to_list()
    age = pl.col("Age").replace_strict(ages, [f"{age:X}" for age in ages], default=None, return_dtype=TEXT)
    build_id = pl.col("GuidSig").str.replace_all("-", "", literal=True).str.to_uppercase() + age
    rows = stated.with_columns(path=volumes.dos_paths(stated["FileName"])).lazy()
    for extra, key, columns in (
        (stamps, "ImageSize", {"merged_stamp": pl.col("TimeDateStamp")}),
        (pdbs, "ProcessID", {"build_id": build_id, "debug_path": pl.col("PDBFileName")}),
    ):
        keys = ["time_ns", "ImageBase", key]
        rows = rows.join(extra.lazy().select(*keys, **columns).unique(keys, keep="first"), on=keys, how="left")

    # One file has several spellings, and only some of its events have its identity beside them.
    file = [pl.col("path").str.to_lowercase().str.strip_prefix("\\").str.replace(r"^[a-z]:\\", "").alias("file")]
    rows = rows.with_columns(*file, link_time=pl.coalesce("merged_stamp", "TimeDateStamp").replace(0, None))
    alike = ("file", "ImageSize", "ImageChecksum")
    for name, group in (
        ("link_time", alike),
        ("build_id", (*alike, "link_time")),
        ("debug_path", (*alike, "build_id")),
    ):
        rows = rows.with_columns(
            pl.coalesce(name, pl.when(pl.col(name).min() == pl.col(name).max()).then(pl.col(name).min()).over(group))
        )
    has_drive = pl.col("path").str.slice(1, 1) == ":"
    spelling = pl.coalesce(pl.when(has_drive).then("path").max(), pl.col("path").max()).over(*alike, "build_id")
    pointer_bytes = max((payloads.formats[f].pointer_bytes for f in payloads.formats_of(_IMAGE_EVENTS)), default=8)
    kernel_start = 1 << (8 * pointer_bytes - 1)
    in_kernel = (pl.col("ProcessID") == 0) | (pl.col("ImageBase") >= kernel_start)
    return (
        rows.filter(pl.col("ProcessID") < 2**31, pl.col("ImageSize").is_between(1, 2**32), pl.col("path").is_not_null())
        .select(
            "row", "time_ns", "event", "build_id", "debug_path", "link_time", path=spelling, kind=pl.lit("pe"),
            pid=pl.when(~in_kernel).then("ProcessID"), start="ImageBase", size_bytes=pl.col("ImageSize").cast(INT),
            length="ImageSize",
        )
        .collect(engine="in-memory")
    )  # fmt: skip


def _methods(payloads: StoredPayloads) -> pl.DataFrame:
    place = {"pid": INT, "ModuleID": ADDRESS, "MethodStartAddress": ADDRESS, "MethodSize": ADDRESS}
    # A rundown also lists the precompiled methods, which are far more and lie in images.
    stated = payloads.fields_of_formats(
        payloads.formats_of(_METHOD_EVENTS, _DOTNET_PROVIDERS),
        place | {"MethodNamespace": TEXT, "MethodName": TEXT},
        only_if=pl.col("MethodFlags") & (dotnet_events.JITTED | dotnet_events.DYNAMIC) != 0,
    )
    naming = {"pid": INT, "ModuleID": ADDRESS, "ModuleILPath": TEXT}
    assemblies = payloads.fields(_ASSEMBLY_EVENTS, naming, _DOTNET_PROVIDERS).lazy()
    # An id that stood for two files names neither.
    path = pl.col("ModuleILPath")
    paths = (
        assemblies.filter(path != "")
        .group_by("pid", "ModuleID")
        .agg(path=pl.when(path.min() == path.max()).then(path.min()))
    )
    return (
        stated.lazy()
        .filter(pl.col("pid") > 0, pl.col("MethodName").is_not_null())
        .join(paths, on=("pid", "ModuleID"), how="left")
        .select(
            "row", "time_ns", "event", pid=valid_id("pid"), start="MethodStartAddress", length="MethodSize",
            function=method_name(), path=pl.col("path").fill_null(_UNKNOWN_ASSEMBLY), kind=pl.lit("jit"),
        )
        .collect(engine="in-memory")
    )  # fmt: skip


def _numbered(rows: pl.DataFrame, first_key: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The distinct modules, and the rows in time order with their `module_key`."""
    columns = [name for name in rows.columns if name in KEYED["modules"] and name != "pid"]
    rows = rows.sort("time_ns", "row")
    modules = (
        rows.select(columns).unique(maintain_order=True).with_columns(module_key=pl.int_range(pl.len()) + first_key)
    )
    rows = rows.join(modules, on=columns, nulls_equal=True, maintain_order="left").drop(columns)
    return conform(modules.lazy(), KEYED["modules"]).collect(engine="in-memory"), rows


def _changes(rows: pl.DataFrame, starts: pl.DataFrame, load: str, unload: str | None) -> pl.LazyFrame:
    """What a rundown or an unload shows without a load has been there since its process began."""
    lives = rows.join_asof(starts, on="time_ns", by="pid", check_sortedness=False).lazy()
    ordered = lives.with_columns(pl.col("born_ns").fill_null(BEFORE_TRACE)).sort(
        "pid", "born_ns", "start", maintain_order=True
    )

    def as_before(*names: str) -> pl.Expr:
        return pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift()) for name in names)

    is_load, is_unload = pl.col("event") == load, pl.col("event").eq_missing(unload)
    is_known_place = as_before("pid", "born_ns", "start")
    is_there = (
        is_known_place & as_before(*{"module_key", "function"} & {*rows.columns}) & ~is_unload.shift(fill_value=False)
    )
    flagged = ordered.with_columns(is_old=~is_load & ~is_known_place, is_new=is_load | (is_known_place & ~is_there))
    flagged = flagged.sort("time_ns", "row").with_columns(size_bytes="length", start_offset=0, action=pl.lit("map"))
    # Of the old ones that overlap, the first to be seen was there first, and so is mapped last.
    old = flagged.filter("is_old").reverse().with_columns(time_ns="born_ns")
    later = flagged.filter(pl.col("is_new") | is_unload).with_columns(
        action=pl.when(is_unload).then(pl.lit("unmap")).otherwise("action")
    )
    return pl.concat(conform(part, MAPPINGS) for part in (old, later))
