"""Words what was lost or skipped in a perf.data."""

import polars as pl

from sysprof.backends.linux.first_pass import Collection
from sysprof.backends.linux.side_band import has_misc, made_up, records_of
from sysprof.trace.problems import Problems
from sysprof_parsers.perf.attrs import TRACEPOINT
from sysprof_parsers.perf.codes import KNOWN_RECORDS, MISC_FILTERED_BY_BPF, Record

_NO_FEATURES = "Event names, tracepoint formats and build ids, which perf writes last, are missing"
_PARSER_FLAWS = {
    "unfinished": (
        "unfinished",
        f"perf did not finish this file; every whole record was read. {_NO_FEATURES}. Stop perf with Ctrl-C.",
    ),
    "cut_bytes": (
        "cut_short",
        f"The file lacks this many bytes of records; every whole one was read. {_NO_FEATURES}. Copy the file again.",
    ),
    "unread_bytes": ("unread_bytes", None),
    "unflushed_tail": (
        "unflushed_tail",
        "perf left the last records of one buffer in its compressor, at most about 128 KiB, so a few events at the "
        "very end are missing. The file is not damaged. Record without -z if the last moment matters.",
    ),
    "undecompressed_bytes": ("damaged_compression", None),
    "damaged_metadata": ("damaged_metadata", None),
    "missing_parts": ("missing_parts", None),
    "unknown_event_id": ("unknown_event_id", None),
    "malformed_records": (
        "malformed_records",
        "Records that are shorter than their fields were skipped, so totals may be too low. Copy the file again.",
    ),
}


def count_flaws(collection: Collection, problems: Problems) -> None:
    metadata, counts, clock = collection.metadata, collection.record_counts, collection.clock
    for flaw, count in metadata.flaws.items():
        code, message = _PARSER_FLAWS[flaw]
        problems.add(code, count, message)
    _count_losses(collection, problems)
    unknown = sorted(counts.keys() - KNOWN_RECORDS)
    problems.add(
        "unknown_records",
        sum(counts[record_type] for record_type in unknown),
        f"Records of an unknown type ({', '.join(map(str, unknown[:8]))}) were skipped. A newer sysprof may read them.",
    )
    problems.add("throttled", counts[Record.THROTTLE])
    problems.add("hardware_trace", counts[Record.AUXTRACE])
    problems.add("no_timestamps", clock.untimed_samples)
    problems.add("impossible_times", clock.impossible_times)
    unformatted = (
        collection.types.tallies[type_id].events
        for origin, type_id in collection.types.ids.items()
        if (attr := collection.types.attr_of(origin)) and attr.type == TRACEPOINT and not metadata.format_of(attr)
    )
    problems.add("missing_formats", sum(unformatted))


def _count_losses(collection: Collection, problems: Problems) -> None:
    def total(rows: pl.DataFrame) -> int:
        return int(rows["lost"].clip(0, 2**40).sum())

    lost = total(records_of(collection, Record.LOST))
    samples = records_of(collection, Record.LOST_SAMPLES).filter(~has_misc(MISC_FILTERED_BY_BPF))
    # perf ends a file with each event's total, which includes what the LOST records have told already.
    lost = max(lost, total(samples.filter(made_up())))
    problems.add(
        "lost_events",
        lost,
        "The kernel dropped events from a full buffer, so counts and times are too low and names may be missing. "
        "Record with a lower rate (-F), fewer events or a larger buffer (-m).",
    )
    problems.add(
        "lost_events",
        total(samples.filter(~made_up())),
        "The CPU could not deliver these samples, so counts and times are too low. Record with a lower rate.",
    )
