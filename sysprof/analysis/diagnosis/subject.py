"""Whose time is to be explained."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from sysprof.errors import Error
from sysprof.trace.view import View


@dataclass(frozen=True)
class Subject:
    members: pl.Series
    """One flag for each identity."""
    roots: pl.DataFrame
    """The chosen processes that descend from no other chosen one. Empty for the whole machine."""

    @property
    def is_machine(self) -> bool:
        return self.roots.is_empty()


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

    in_tree, has_chosen_ancestor = _descent(processes, chosen["process_key"])
    members = (
        identities.select(key.is_in(processes["process_key"].filter(in_tree).implode())).to_series().fill_null(False)
    )
    if pid is None and view.chosen is not None:
        # A choice of threads holds within the chosen processes.
        threads = pl.col("thread_key").is_in(identities["thread_key"].filter(view.chosen).implode())
        kept = threads | pl.lit(view.chosen) | ~key.is_in(chosen["process_key"].implode())
        members &= identities.select(kept).to_series().fill_null(False)
    roots = chosen.filter(~key.is_in(processes["process_key"].filter(has_chosen_ancestor).implode()))
    return Subject(members & ~others, roots if roots.height else chosen)


def bystanders(view: View) -> pl.Series:
    """For each identity, whether it is the recorder or the idle thread."""
    recorders = view.store.frame("processes").filter(pl.col("role") == "recorder")["process_key"]
    ignored = pl.col("process_key").is_in(recorders.implode()) | (pl.col("tid") == 0)
    return view.store.frame("identities").select(ignored.fill_null(False)).to_series()


def _descent(processes: pl.DataFrame, keys: pl.Series) -> tuple[pl.Series, pl.Series]:
    """For each process: whether it is one of `keys` or below one, and whether it is below one."""
    none = processes.height
    rows = processes["parent_key"].replace_strict(processes["process_key"], range(none), default=none).fill_null(none)
    parents = above = np.append(rows.to_numpy(), none)
    inside = np.append(processes["process_key"].is_in(keys.implode()).to_numpy(), False)
    for _ in range(none.bit_length()):
        inside, above = inside | inside[above], above[above]
    return pl.Series(inside[:none]), pl.Series(inside[parents][:none])
