"""Words what was lost or skipped in an ETL."""

from collections import Counter

from sysprof.backends.windows.first_pass import Collection
from sysprof.trace.problems import Problems
from sysprof_parsers.etl.records import MAX_FORMATS

_REMEDY = "Record fewer events, or with larger or more buffers."
_WORDS = {
    "lost_events": (
        "lost_events",
        f"Windows dropped events from a full buffer, so figures are too low and names may be missing. {_REMEDY}",
    ),
    "lost_buffers": (
        "lost_buffers",
        f"Windows could not write these whole buffers, so counts and times are too low. {_REMEDY}",
    ),
    "cut_files": (
        "cut_short",
        "A file ends early; every whole record was read. Later events are missing, and so are the names and cached "
        "stacks that Windows writes last. Copy the file again.",
    ),
    "unfinished_files": (
        "unfinished",
        "A file was copied while Windows was still writing it, so its latest events and its rundown of names are "
        "missing. Stop the session first.",
    ),
    "damaged_buffers": (
        "damaged_buffers",
        "Damaged buffers were skipped in whole or in part, so counts and times are too low. Copy the file again.",
    ),
    "unreadable_files": (
        "unreadable_files",
        "These .etl files of the recording have a cut or damaged header and were skipped. Copy them again.",
    ),
    "wrapped_logs": (
        "circular_log",
        "A circular log has overwritten its oldest events, so the start of the trace is empty or has only some CPUs. "
        "Narrow the range with --from, or record to a larger file.",
    ),
    "malformed_records": (
        "malformed_records",
        "Records that are shorter than their fields, or have an impossible time, were skipped, so totals may be too "
        "low. Copy the file again.",
    ),
    "unnamed_records": (
        "too_many_event_types",
        f"The trace has more than {MAX_FORMATS:,} types of event. The records of the others are `Unnamed` and feed no "
        "table. Record fewer providers.",
    ),
    "overlapping_files": (
        "overlapping_files",
        "This many files have CPU samples. If one is the merge of the others, everything counts twice; open it alone.",
    ),
    "unrelated_files": (
        "unrelated_files",
        "These files come from another boot or machine than the first, so processes with one id are confused. "
        "Open each recording on its own.",
    ),
    "unweighed_samples": (
        "no_sampling_interval",
        "The trace does not state its sampling interval, so samples give shares but no CPU time. "
        "Record again, and let the recorder stop the session.",
    ),
    "undefined_stacks": (
        "missing_stacks",
        "Windows cached these halves of stacks and the trace lacks their frames, so stacks are missing or incomplete. "
        "The trace was cut or filtered, or lost events; open the original, or record again.",
    ),
    "wrong_stacks": (
        "wrong_stacks",
        "The cached stacks of these samples do not begin at the sampled address, and were left out. "
        "The trace lost events; record again.",
    ),
    "distrusted_stacks": (
        "wrong_stacks",
        "Samples prove many of this trace's cached stacks wrong, so all were left out. "
        "A tool has filtered the trace, or it lost events; open the original, or record again.",
    ),
    "ambiguous_stacks": (
        "ambiguous_stacks",
        "Events of one thread share a time and have different stacks, so they get none. "
        "Record with the performance counter as the clock.",
    ),
}
# Windows moves the boot time when it sets the clock.
_SAME_BOOT_FILETIME = 60 * 10**7


def file_flaws(collection: Collection) -> Counter[str]:
    reader = collection.reader
    headers = [log.fields for log in reader.logs.values()]
    return reader.flaws + collection.flaws + Counter(
        lost_events=sum(header.EventsLost for header in headers),
        lost_buffers=sum(header.BuffersLost for header in headers),
        overlapping_files=len(collection.sampled_logs) * (len(collection.sampled_logs) > 1),
        unrelated_files=sum(abs(h.BootTime - reader.first_log.fields.BootTime) > _SAME_BOOT_FILETIME for h in headers),
    )  # fmt: skip


def count_flaws(flaws: Counter[str], problems: Problems) -> None:
    for flaw, (code, message) in _WORDS.items():
        problems.add(code, flaws[flaw], message)
