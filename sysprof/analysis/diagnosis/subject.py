"""Whose time is to be explained."""

from dataclasses import dataclass

import polars as pl

from sysprof.errors import Error
from sysprof.trace.ancestors import with_descendants
from sysprof.trace.view import View, looked_up


@dataclass(frozen=True)
class Subject:
    members: pl.Series
    """One flag for each identity."""
    roots: pl.DataFrame
    """The chosen processes that descend from no other chosen one. Empty for the whole machine."""

    @property
    def is_machine(self) -> bool:
        return self.roots.is_empty()

    def has(self, who_id: str = "who_id") -> pl.Expr:
        """For rows with a column of identities, whether each is a member."""
        return looked_up(self.members, who_id).fill_null(False)


def subject_of(view: View, pid: int | None) -> Subject:
    """The process `pid`, else those that the view is narrowed to, else the recorded command, else the machine."""
    store = view.store
    identities, processes = store.frame("identities"), store.frame("processes")
    key = pl.col("process_key")
    if pid is not None:
        chosen = processes.filter(pl.col("pid") == pid) if abs(pid) < 2**63 else processes.clear()
        if chosen.is_empty():
            raise Error(f"This trace has no process with pid {pid}. `sysprof report` lists its processes.")
    elif view.chosen is not None:
        chosen = processes.filter(key.is_in(identities["process_key"].filter(view.chosen).implode()))
    else:
        chosen = processes.filter(pl.col("role") == "command")
    others = bystanders(view)
    if chosen.is_empty():
        return Subject(~others if view.chosen is None else view.chosen & ~others, chosen)

    in_tree = with_descendants(processes, chosen["process_key"]).implode()
    members = identities.select(key.is_in(in_tree)).to_series().fill_null(False)
    if pid is None and view.chosen is not None:
        # A choice of threads holds within the chosen processes.
        threads = pl.col("thread_key").is_in(identities["thread_key"].filter(view.chosen).implode())
        kept = threads | pl.lit(view.chosen) | ~key.is_in(chosen["process_key"].implode())
        members &= identities.select(kept).to_series().fill_null(False)
    roots = chosen.filter(~pl.col("parent_key").is_in(in_tree).fill_null(False))
    return Subject(members & ~others, roots if roots.height else chosen)


def bystanders(view: View) -> pl.Series:
    """For each identity, whether it is the recorder or the idle thread."""
    recorders = view.store.frame("processes").filter(pl.col("role") == "recorder")["process_key"]
    ignored = pl.col("process_key").is_in(recorders.implode()) | (pl.col("tid") == 0)
    return view.store.frame("identities").select(ignored.fill_null(False)).to_series()
