"""pprof's profile.proto. The numbers of its fields are those in profile/encode.go of github.com/google/pprof."""

from pathlib import Path

import numpy as np
import polars as pl

from sysprof_parsers.columns.arrays import Int64s
from sysprof_parsers.columns.ranges import lists
from sysprof_parsers.errors import FormatError
from sysprof_parsers.profiles.profile import DifferenceError, Profile
from sysprof_parsers.profiles.protobuf import Messages

_SAMPLE_TYPE, _SAMPLE, _MAPPING, _LOCATION, _FUNCTION, _STRING = 1, 2, 3, 4, 5, 6
_TIME_NS, _DURATION_NS, _PERIOD_TYPE, _PERIOD, _DEFAULT_SAMPLE_TYPE = 9, 10, 11, 12, 14

_NS_PER_UNIT = {"nanoseconds": 1, "microseconds": 10**3, "milliseconds": 10**6, "seconds": 10**9}
_TEXT_LABELS = {"process": ("process", "comm"), "thread": ("thread", "thread_comm", "thread_name", "thread name")}
_NUMBER_LABELS = {"pid": ("pid",), "tid": ("tid", "thread_id", "thread id")}


def read_pprof(path: Path) -> Profile:
    profile = Messages(np.fromfile(path, np.uint8))
    strings = _Strings(profile.texts(_STRING))
    location_ids, levels = _locations(profile, strings)
    samples = profile.messages(_SAMPLE)
    owners, stacked_ids = samples.repeated(1)
    frames = _rows_with_ids(location_ids, stacked_ids, "location")
    common = _labels(samples, strings).with_columns(stack=lists(frames, np.bincount(owners, minlength=samples.count)))

    types, values = _value_types(profile.messages(_SAMPLE_TYPE), strings), samples.repeated(2)[1]
    if not types or not np.array_equal(samples.repeated(2)[0], np.repeat(np.arange(samples.count), len(types))):
        raise FormatError(f"its samples do not each have a value for each of its {len(types)} sample types")
    if (values < 0).any():
        raise DifferenceError("it has negative values")
    columns = {kind: pl.Series(values[place :: len(types)]) for place, kind in enumerate(types)}
    events = _events(columns, _value_types(profile.messages(_PERIOD_TYPE), strings), int(profile.single(_PERIOD)[0]))
    default = strings.at(profile.single(_DEFAULT_SAMPLE_TYPE))[0] or types[-1][0]
    parts = [common.with_columns(event=pl.lit(name), **figures) for name, figures in events.items()]
    rows = pl.concat(parts, how="diagonal")
    rows = rows.filter(pl.any_horizontal(pl.col("^(weight|count|cpu_ns)$") > 0))
    facts: dict[str, str | int] = {
        "time_ns": int(profile.single(_TIME_NS)[0]),
        "duration_ns": int(profile.single(_DURATION_NS)[0]),
        "types": ", ".join(f"{name} ({unit})" for name, unit in types),
    }
    return Profile(rows, levels, [default if default in events else next(iter(events))], facts)


class _Strings:
    def __init__(self, texts: list[str]) -> None:
        self._texts = pl.Series(texts or [""], dtype=pl.String).replace("", None)

    def at(self, indexes: Int64s) -> pl.Series:
        """Null for an empty one."""
        if len(indexes) and not 0 <= indexes.min() <= indexes.max() < len(self._texts):
            raise FormatError("it refers to texts that it does not hold; it may be cut short")
        return self._texts.gather(indexes)


def _rows_with_ids(ids: Int64s, wanted: Int64s, noun: str) -> pl.Series:
    rows = pl.DataFrame({"id": ids}).with_row_index("row").unique("id")
    found = pl.DataFrame({"id": wanted}).join(rows, on="id", how="left", maintain_order="left")["row"]
    if found.null_count():
        raise FormatError(f"it refers to a {noun} that it does not hold; it may be cut short")
    return found


def _value_types(messages: Messages, strings: _Strings) -> list[tuple[str, str]]:
    """The name and the unit of each."""
    names, units = (strings.at(messages.single(field)) for field in (1, 2))
    return list(zip(names.fill_null("samples"), units.fill_null("count"), strict=True))


def _events(
    columns: dict[tuple[str, str], pl.Series], period_types: list[tuple[str, str]], period: int
) -> dict[str, dict[str, pl.Series]]:
    """The number of samples, their events and their CPU time make one event. Each other type is one of its own."""
    others, figures = dict(columns), {}
    if ("samples", "count") in others:
        figures["count"] = figures["weight"] = others.pop(("samples", "count"))
        if ("events", "count") in others:
            figures["weight"] = others.pop(("events", "count"))
    for unit, unit_ns in _NS_PER_UNIT.items():
        if ("cpu", unit) in others:
            figures["cpu_ns"] = others.pop(("cpu", unit)) * unit_ns
        elif ("cpu", unit) in period_types and "count" in figures and 0 < period * unit_ns < 10**12:
            figures.setdefault("cpu_ns", figures["count"] * (period * unit_ns))
    events = {name: {"weight": values} for (name, _), values in others.items()}
    if "cpu_ns" in figures:
        return {"cpu": {"weight": figures["cpu_ns"]} | figures} | events
    return {"samples": figures} | events if figures else events


def _locations(profile: Messages, strings: _Strings) -> tuple[Int64s, pl.DataFrame]:
    """Their ids, and their levels. A location has a line for each inlined function and its own, or none at all."""
    locations, functions, mappings = (profile.messages(field) for field in (_LOCATION, _FUNCTION, _MAPPING))
    lines = locations.messages(4)
    function_rows = _rows_with_ids(functions.single(1), lines.single(1), "function")
    named = pl.DataFrame(
        {
            "frame": pl.Series(lines.owners, dtype=pl.UInt32),
            "function": strings.at(functions.single(2))
            .fill_null(strings.at(functions.single(3)))
            .gather(function_rows),
            "file": strings.at(functions.single(4)).gather(function_rows),
            "line": pl.Series(lines.single(2)).replace(0, None),
        }
    )
    modules = pl.DataFrame(
        {
            "mapping_id": mappings.single(1),
            "bias": mappings.single(2) - mappings.single(4),
            "path": strings.at(mappings.single(5)),
            "build_id": strings.at(mappings.single(6)),
        }
    )
    address = pl.col("address").replace(0, None)
    placed = (
        pl.DataFrame({"mapping_id": locations.single(2), "address": locations.single(3)})
        .with_row_index("frame")
        .join(modules.unique("mapping_id"), on="mapping_id", how="left", maintain_order="left")
        .select(
            "frame",
            "path",
            "build_id",
            address.reinterpret(signed=False),
            module_offset=address - pl.col("bias"),
            kernel=(address < 0).fill_null(False) | pl.col("path").str.starts_with("[kernel.").fill_null(False),
        )
    )
    return locations.single(1), placed.join(named, on="frame", how="left", maintain_order="left_right")


def _labels(samples: Messages, strings: _Strings) -> pl.DataFrame:
    """A row for each sample, with the labels that tools commonly use to say whose it is."""
    labels = samples.messages(3)
    texts = strings.at(labels.single(2))
    numbers = pl.select(
        pl.when(texts.is_null()).then(pl.Series(labels.single(3))).otherwise(texts.cast(pl.Int64, strict=False))
    )
    keys, columns = strings.at(labels.single(1)), {}
    for known, values in ((_TEXT_LABELS, texts), (_NUMBER_LABELS, numbers.to_series())):
        for column, spellings in known.items():
            chosen = keys.is_in(spellings).fill_null(False)
            nulls = pl.repeat(None, samples.count, dtype=values.dtype, eager=True)
            columns[column] = nulls.scatter(labels.owners[chosen.to_numpy()], values.filter(chosen))
    return pl.DataFrame(columns)
