"""Words what was lost or skipped in an ETL."""

from collections import Counter

from sysprof.backends.windows.first_pass import Collection
from sysprof.trace.problems import Problems

_REMEDY = "Record fewer events, or with larger or more buffers."
_WORDS = {
    "lost_events": (
        "lost_events",
        f"Windows dropped events from a full buffer, so figures are too low and names may be missing. {_REMEDY}",
    ),
    "lost_buffers": ("lost_buffers", None),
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
    "damaged_buffers": ("damaged_buffers", None),
    "unreadable_files": ("unreadable_files", None),
    "wrapped_logs": ("circular_log", None),
    "malformed_records": (
        "malformed_records",
        "Records that are shorter than their fields, or have an impossible time, were skipped, so totals may be too "
        "low. Copy the file again.",
    ),
    "unnamed_records": ("too_many_event_types", None),
    "overlapping_files": ("overlapping_files", None),
    "unrelated_files": ("unrelated_files", None),
    "unweighed_samples": ("no_sampling_interval", None),
    "undefined_stacks": ("missing_stacks", None),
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
    "ambiguous_stacks": ("ambiguous_stacks", None),
}
# Windows moves the boot time when it sets the clock.
_SAME_BOOT_FILETIME = 60 * 10**7


def file_flaws(collection: Collection) -> Counter[str]:
    reader = collection.reader
    headers = [log.fields for log in reader.logs.values()]
    sampled_files = len(collection.sampled_logs)
    return reader.flaws + collection.flaws + Counter(
        lost_events=sum(header.EventsLost for header in headers),
        lost_buffers=sum(header.BuffersLost for header in headers),
        overlapping_files=sampled_files if sampled_files > 1 else 0,
        unrelated_files=sum(abs(h.BootTime - reader.first_log.fields.BootTime) > _SAME_BOOT_FILETIME for h in headers),
    )  # fmt: skip


def count_flaws(flaws: Counter[str], problems: Problems) -> None:
    for flaw, (code, message) in _WORDS.items():
        problems.add(code, flaws[flaw], message)
