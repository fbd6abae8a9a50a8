"""The problems that bear on the chosen threads, for printing. The `problems` table always holds all of them."""

import re

import numpy as np
import polars as pl

from sysprof import text
from sysprof.symbols.problems import FLAW_CODES, report_flaws, samples_per_frame
from sysprof.trace.problems import Problems
from sysprof.trace.view import View

_TRUNCATED, _STOPPED, _SHORT = "truncated_stacks", "unwinding_stopped", "short_stack_copies"
_NOTABLE_SHARE = 0.01
_SHARES = re.compile(r"^[\d.]+% of the (unwound )?stacks( \([\d.]+% of the CPU samples\))?")


def bearing_on(view: View, problems: pl.DataFrame) -> pl.DataFrame:
    """`problems`, with the rows about symbols and stacks worked out anew from the view's own samples and stacks."""
    has_flaws = view.store.was_read("frames") or problems["code"].is_in(FLAW_CODES).any()
    if view.chosen is None or not (has_flaws or _TRUNCATED in problems["code"]):
        return problems
    stacks = view.scan("events").drop_nulls("stack_id").group_by("stack_id").len().collect()
    is_met, roots = _walk(view, stacks["stack_id"])
    own, replaced = Problems(), [_TRUNCATED, _STOPPED, _SHORT]
    _report_truncation(view, stacks.with_columns(root=roots), problems, own)
    # A trace that the first release saved does not say which frames have flaws.
    if has_flaws and (frames := view.store.frame("frames"))["flaw"].count():
        replaced += FLAW_CODES
        frames = frames.select("flaw_code", "flaw", samples=samples_per_frame(view))
        met_frames = view.store.frame("nodes")["frame_id"].filter(is_met).unique()
        report_flaws(frames.filter((pl.col("samples") > 0) | pl.int_range(pl.len()).is_in(met_frames.implode())), own)
    return pl.concat([problems.filter(~pl.col("code").is_in(replaced)), own.table()])


def _walk(view: View, stack_ids: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A flag for each node that lies on one of these stacks, and each stack's outermost node."""
    parents = view.store.frame("nodes")["parent"].to_numpy()
    is_met, reached = np.zeros(len(parents), np.bool_), stack_ids.to_numpy().copy()
    rising = np.arange(len(reached))
    while len(rising):
        is_met[reached[rising]] = True
        rising = rising[parents[reached[rising]] >= 0]
        reached[rising] = parents[reached[rising]]
    return pl.Series(is_met), pl.Series(reached)


def _report_truncation(view: View, stacks: pl.DataFrame, problems: pl.DataFrame, own: Problems) -> None:
    """`stacks` has each stack's `root` node, and in `len` its number of events."""
    nodes, notable = view.store.frame("nodes"), max(_NOTABLE_SHARE * int(stacks["len"].sum()), 1)
    truncated = stacks.filter(nodes["truncated"].gather(stacks["root"]).fill_null(False))
    if truncated["len"].sum() < notable:
        return

    def add(code: str, count: int, message: str) -> None:
        share = text.percent(count / int(stacks["len"].sum()))
        own.add(code, count, _SHARES.sub(f"{share} of the stacks", message))

    module_keys = view.store.frame("frames")["module_key"].gather(nodes["frame_id"].gather(truncated["root"]))
    ends = truncated.group_by(view.store.frame("modules")["module"].gather(module_keys)).agg(pl.col("len").sum())
    for code, count, message in problems.iter_rows():
        if code == _TRUNCATED:
            add(code, int(truncated["len"].sum()), message)
        elif code == _SHORT:
            own.add(code, count, message)
        elif code == _STOPPED:
            for module, ending in ends.drop_nulls().filter(pl.col("len") >= notable).iter_rows():
                if f" end in {text.printable(module)}: " in message:
                    add(code, min(ending, count), message)
