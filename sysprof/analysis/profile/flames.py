"""Call trees, laid out as flame graphs: inverted, zoomed, pruned and searched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import polars as pl

from sysprof.analysis.profile.call_tree import ROOT, Array, chunks, from_levels, high_of, low_of, paired, run_starts
from sysprof.analysis.profile.labels import NAME_COLUMNS
from sysprof.analysis.profile.measures import Measure
from sysprof.analysis.profile.stack_profile import Profile, figure_columns, profile_of
from sysprof.trace.measure_kinds import Of
from sysprof.trace.stack_filters import text_matches
from sysprof.trace.trace import Trace, view_of

Step: TypeAlias = str | tuple[str, str | None] | tuple[str, str | None, bool]
"""A function's name, alone or with its module and whether it is inlined."""


def call_tree(
    trace: Trace,
    *,
    of: Of = "cpu",
    event: str | None = None,
    inverted: bool = False,
    inlined: bool = False,
    by_process: bool = False,
    under: Sequence[Step] = (),
    min_share: float = 0.0,
    search: str | None = None,
) -> pl.DataFrame:
    """The tree of calls, depth first from `[all]`, with each node's self and total figures.

    `offset_share` places each box of a flame graph. Row 0's `matched_share` is the share that `search` matches.

    Example:
        >>> sysprof.analysis.call_tree(trace, min_share=0.01).select("depth", "function", "total_share")

    Args:
        trace: The trace, or a part of one. Its stack filters apply.
        of: What to count for each stack.
        event: A sampled event to count in place of the primary one.
        inverted: Bottom-up: begin with the leaves, and show their callers below them.
        inlined: Give inlined functions nodes of their own.
        by_process: Put each stack under the name of its process.
        under: A path of function names from the root. Only this path and what lies below its end are given.
        min_share: Leave out nodes smaller than this share of the path's end.
        search: Mark the functions that contain this text or match this regular expression, in any case.
    """
    view = view_of(trace)
    profile = profile_of(view, Measure.checked(view, of, event), inlined=inlined, by_process=by_process)
    boxes = flame(profile, inverted=inverted, under=under, min_share=min_share, search=search)
    profile, nodes = boxes.profile, boxes.nodes
    return boxes.names().with_columns(
        *figure_columns("self", profile.selves(nodes), profile.whole),
        *figure_columns("total", profile.totals(nodes), profile.whole),
        *boxes.layout(),
    )


@dataclass(frozen=True, eq=False)
class Boxes:
    """The nodes of a Profile that a flame graph shows."""

    profile: Profile
    nodes: Array
    label_matches: Array

    def widest(self, count: int) -> "Boxes":
        """At most so many. They still make a tree, since a child is never wider than its parent, nor before it."""
        kept = self.nodes[:0]
        for part in chunks(len(self.nodes)):
            kept = np.append(kept, self.nodes[part])
            kept = np.sort(kept[np.argsort(-self.profile.totals(kept, "size")["size"], kind="stable")[:count]])
        return replace(self, nodes=kept)

    @property
    def are_all(self) -> bool:
        """Whether every stack is shown to its end."""
        return bool(np.isin(self.profile.leaves, self.nodes).all())

    def names(self) -> pl.DataFrame:
        tree, nodes = self.profile.tree, self.nodes
        parents = pl.Series(np.searchsorted(nodes, tree.parents[nodes]), dtype=pl.Int64)
        places = {
            "node": np.arange(len(nodes), dtype=np.int64),
            "parent": parents.set(pl.Series(nodes == ROOT), None),
            "depth": tree.depths[nodes].astype(np.int64),
        }
        return pl.DataFrame(places).hstack(self.profile.names.select(NAME_COLUMNS)[tree.labels[nodes]])

    def layout(self) -> pl.DataFrame:
        profile, whole = self.profile, self.profile.whole or 1
        firsts, ends = profile.extents(self.nodes)
        zeros = np.zeros_like(firsts)
        matched = profile.between(firsts, ends, "matched")["matched"] if "matched" in profile.figures else zeros
        return pl.DataFrame(
            {
                "offset_share": profile.between(zeros, firsts, "size")["size"] / whole,
                "matches": self.label_matches[profile.tree.labels[self.nodes]],
                "matched_share": matched / whole,
            }
        )


def flame(profile: Profile, *, inverted: bool, under: Sequence[Step], min_share: float, search: str | None) -> Boxes:
    matches = np.zeros(profile.names.height, np.bool_)
    if search:
        matches[1:] = profile.names[1:].select(text_matches(pl.col("function"), search, any_case=True)).to_series()
        matched = profile.tree.below_any(profile.leaves, np.flatnonzero(matches[profile.tree.labels]))
        profile = replace(profile, figures=profile.figures | {"matched": np.where(matched, profile.figures["size"], 0)})
    steps = _labels_of_steps(profile.names, [under] if isinstance(under, str) else under)
    if inverted:
        profile = _inverted(profile, steps, min_share)
    return Boxes(profile, _shown(profile, steps, min_share), matches)


def _labels_of_steps(names: pl.DataFrame, under: Sequence[Step]) -> list[list[int]]:
    steps = [(step,) if isinstance(step, str) else tuple(step) for step in under]
    rows = names.with_row_index("label").filter(pl.col("function").is_in([str(step[0]) for step in steps]))
    fitting: dict[tuple[object, ...], list[int]] = {}
    for label, *name in rows.select("label", "function", "module", "inlined").iter_rows():
        for length in (1, 2, 3):
            fitting.setdefault(tuple(name[:length]), []).append(label)
    return [fitting.get(step, []) for step in steps]


def _shown(profile: Profile, steps: list[list[int]], min_share: float) -> Array:
    """The path as far as it occurs, and the nodes below its end that are large enough."""
    tree, path = profile.tree, [ROOT]
    for labels in steps:
        children = tree.children(path[-1], labels)
        firsts, ends = profile.extents(children)
        if not (occurs := ends > firsts).any():
            break
        path.append(int(children[occurs][profile.between(firsts, ends, "size")["size"][occurs].argmax()]))
    top = path[-1]
    least = min_share * profile.totals(np.array([top]), "size")["size"][0]
    shown = [np.array(path if len(profile.leaves) else [], np.int32)]
    below = np.arange(top + 1, tree.ends[top], dtype=np.int32)
    for part in chunks(len(below)):
        firsts, ends = profile.extents(below[part])
        shown.append(below[part][(ends > firsts) & (profile.between(firsts, ends, "size")["size"] >= least)])
    return np.concatenate(shown)


def _inverted(profile: Profile, steps: list[list[int]], min_share: float) -> Profile:
    """The stacks read from their leaves. One is followed only as far as `_shown` will show it.

    Builds one depth at a time. Each stack (a row) has a place in the `old` tree, which climbs from its leaf, and a
    place in the `new` one, which descends. Rows with the same new parent and the same label share a new node.
    """
    tree, sizes = profile.tree, profile.figures["size"]
    rows, old, new = np.arange(len(sizes)), profile.leaves, np.full(len(sizes), ROOT, np.int64)
    last_new = new.copy()
    parents, labels, starts = [np.array([-1])], [np.array([0])], [0, 1]
    least, steps = min_share * profile.whole, list(steps)
    while len(rows):
        keys = paired(new, tree.labels[old])
        order = np.argsort(keys, kind="stable")
        keys, rows, old = keys[order], rows[order], tree.parents[old[order]]
        is_first = run_starts(keys)
        groups, group_keys = np.cumsum(is_first) - 1, keys[is_first]
        group_sizes = np.add.reduceat(sizes[rows], np.flatnonzero(is_first))
        parents.append(high_of(group_keys))
        labels.append(low_of(group_keys))
        new = last_new[rows] = groups + starts[-1]
        starts.append(starts[-1] + len(group_keys))

        if steps and len(on_path := np.flatnonzero(np.isin(labels[-1], steps.pop(0)))):
            chosen = on_path[group_sizes[on_path].argmax()]
            least, followed = min_share * group_sizes[chosen], groups == chosen
        else:
            steps, followed = [], (group_sizes >= least)[groups]
        followed &= old != ROOT
        rows, old, new = rows[followed], old[followed], new[followed]
    inverse, places = from_levels(np.concatenate(parents), np.concatenate(labels), starts)
    return Profile.summed(profile.names, inverse, places[last_new], profile.figures)
