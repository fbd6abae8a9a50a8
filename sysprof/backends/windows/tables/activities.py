"""The `regions` that programs name themselves: Start and Stop events of any provider, and marks."""

import re

import polars as pl

from sysprof.backends.assembly.brackets import paired
from sysprof.backends.windows.recorded_events import Recorded
from sysprof.trace.schema import ADDRESS, INT, TEXT
from sysprof_parsers.etl import dotnet_events, headers
from sysprof_parsers.etl.formats import Format

MARK = "PerfInfo/Mark"

# These also give the two opcodes to events that are no pair, such as a throw or the birth of another process.
_KERNEL_PROCESS = "22fb2cd6-0e7b-422b-a0c7-2fad1fd0e716"
_LOOSE_PROVIDERS = (*dotnet_events.PROVIDER_NAMES, _KERNEL_PROCESS)
_OPCODE_NAME, _BRACKET_WORD = re.compile(r"/[^/]*$"), re.compile(r"(?<=[^/])[_ ]?(Start|Stop|Begin|End)$")

_ID = ("activity_low", "activity_high")
_HAS_ID = (pl.col("activity_low") != 0) | (pl.col("activity_high") != 0)
# Each round pairs, of the events that are left, those that meet a condition and agree in some columns. Threads can
# share an activity id, and processes can happen to, so the closest match goes first.
_ROUNDS = (
    (pl.lit(True), ("task", "who_id", *_ID)),
    (_HAS_ID, ("name", "pid", *_ID)),
    (_HAS_ID, ("name", *_ID)),
)


def marks(recorded: Recorded) -> pl.DataFrame:
    """Those of `wpr -marker` and `xperf -m`."""
    return recorded.fields((MARK,), {"Message": TEXT}).select(
        "who_id", start_ns="time_ns", duration_ns=0, start_event_id="event_id", kind=pl.lit("mark"), name="Message"
    )


def activities(recorded: Recorded) -> pl.DataFrame:
    events, spans = _starts_and_stops(recorded), []
    for condition, keys in _ROUNDS:
        pairs, events = paired(events, keys, condition)
        spans.append(pairs)
    # Where only one of the two has an id, the thread must do. Two different ids are two activities.
    pairs, events = paired(events, ("task", "who_id"), may_pair=~(_HAS_ID & _HAS_ID.shift(-1)))
    unpaired = events.filter(~pl.col("is_loose"))
    pairs = _without_coincidences(pl.concat([*spans, pairs]), unpaired)
    recorded.store.problems.add("unpaired_regions", unpaired.height + 2 * pairs["duration_ns"].null_count())
    return pl.concat([pairs, unpaired.filter("opens")], how="diagonal").select(
        "who_id", "duration_ns", "name", start_ns="time_ns", start_event_id="event_id", kind=pl.lit("activity")
    )


def _without_coincidences(pairs: pl.DataFrame, unpaired: pl.DataFrame) -> pl.DataFrame:
    """Where most of an activity's starts and stops found no partner, it moves between threads.

    The few that met on one thread are then no pairs either, and lose their duration.
    """
    missed = unpaired.group_by("name").agg(missed=pl.min_horizontal(pl.col("opens").sum(), (~pl.col("opens")).sum()))
    is_chance = ~_HAS_ID & (pl.col("missed") > pl.len().over("name"))
    return pairs.join(missed, on="name", how="left").with_columns(
        duration_ns=pl.when(is_chance).then(None).otherwise("duration_ns")
    )


def _starts_and_stops(recorded: Recorded) -> pl.DataFrame:
    formats = {number: recorded.payloads.formats[number] for number in sorted(recorded.payloads.counts)}
    chosen = {number: format_ for number, format_ in formats.items() if _brackets_an_activity(format_)}
    described = pl.DataFrame(
        [(number, *_described(recorded, format_)) for number, format_ in chosen.items()],
        {"format_id": INT, "task": TEXT, "name": pl.Categorical(), "opens": pl.Boolean(), "is_loose": pl.Boolean()},
        orient="row",
    ).with_columns(pl.col("task").rank("dense"))
    wanted = {"format_id": INT, "pid": INT, **dict.fromkeys(_ID, ADDRESS)}
    events = recorded.fields_of_formats(list(chosen), wanted, ("event_id", "time_ns", "who_id"))
    return events.drop("event").with_columns(pl.col(_ID).fill_null(0)).join(described, on="format_id")


def _brackets_an_activity(format_: Format) -> bool:
    is_collection = format_.provider == dotnet_events.RUNTIME and format_.event.startswith("GC/")
    return format_.opcode in (headers.START, headers.STOP) and not is_collection


def _described(recorded: Recorded, format_: Format) -> tuple[str, str, bool, bool]:
    """What a Start shares with its Stop on one thread, the activity's name, and `opens` and `is_loose`."""
    manifests = recorded.types.manifests
    provider, _, event = format_.name(manifests).partition("/")
    if format_.schema or (format_.manifest_key and not event.startswith("EventID(")):
        # `Request/Start`, or from some EventSources `RequestStart/Start` with `RequestStop/Stop`.
        stem = _BRACKET_WORD.sub("", _OPCODE_NAME.sub("", event))
        name = f"{provider}/{stem}"
    else:
        name = f"{provider}/Task({format_.task})"
    is_loose = format_.provider in _LOOSE_PROVIDERS
    task = f"{name} {format_.task}" if is_loose else name
    return task, name, format_.opcode == headers.START, is_loose
