"""Adds the recorder's notes to the tables of an ETL."""

from pathlib import Path

import polars as pl

from sysprof.backends.assembly.assemble import Assembly
from sysprof.backends.recorder.mark_rows import add_marks
from sysprof.backends.recorder.notes import Notes, apply_common, read_notes, with_roles
from sysprof.trace.view import View


def apply_notes(folder: Path, assembly: Assembly) -> None:
    store = assembly.store
    add_marks(folder, store, assembly.identities)
    if notes := read_notes(folder):
        apply_common(notes, store)
        store.refine("processes", lambda processes: _with_roles(processes.collect(), notes))
        if View(store).events(pl.col("primary")).head(1).collect().is_empty():
            message = "WPR recorded no CPU samples. Antivirus software or another profiler may hold the counters."
            store.problems.add("no_samples", 1, message)


def _with_roles(processes: pl.DataFrame, notes: Notes) -> pl.DataFrame:
    """Windows reuses ids quickly. Ours was in use before the trace began, and so was that of a `--pid`."""

    def noted(kind: str) -> pl.Expr:
        return pl.col("pid").is_in(notes.of(kind)["pid"].implode())

    launched = notes.of("subject")["text"].count() > 0
    our_child = pl.col("parent_pid").is_in(notes.of("recorder")["pid"].implode())
    elder = pl.col("start_ns").is_null()
    subjects = processes.filter(noted("subject"), our_child & ~elder if launched else elder)["process_key"].head(1)
    helpers = processes.filter(noted("recorder_tree"), our_child, ~pl.col("process_key").is_in(subjects.implode()))
    own = processes.filter(noted("recorder"), elder)
    return with_roles(processes, subjects, own["process_key"], helpers["process_key"])
