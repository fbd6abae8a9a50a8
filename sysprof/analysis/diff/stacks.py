"""What changed between the functions and call trees of two traces."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from sysprof.analysis.cpu import is_timed
from sysprof.analysis.diff.function_pairs import matched
from sysprof.analysis.diff.noise import variance, within_noise
from sysprof.analysis.events import other_event, was_recorded
from sysprof.analysis.profile.call_tree import Array, merged
from sysprof.analysis.profile.flames import Step, flame
from sysprof.analysis.profile.functions import self_figures
from sysprof.analysis.profile.labels import labels_of
from sysprof.analysis.profile.measures import Measure
from sysprof.analysis.profile.stack_profile import Figures, Profile, profile_of, sums
from sysprof.analysis.query.groups import ratio
from sysprof.analysis.query.view_cache import recent
from sysprof.trace.measure_kinds import MEASURE_KINDS, Of
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View

_SIDES = ("before", "after")
_CHANGE = ["before_ns", "after_ns", "change_ns", "before_share", "after_share"]


def diff_functions(before: Trace, after: Trace, *, event: str | None = None) -> pl.DataFrame:
    """The self time of each function in both traces. Largest change first.

    Args:
        event: Count this event in place of the CPU samples.

    Example:
        >>> sysprof.analysis.diff_functions(before, after).head(5)
    """
    views = view_of(before), view_of(after)
    names, *new_labels = matched(*(labels_of(view.store).names for view in views))
    sides = [self_figures(view, Measure.checked(view, "cpu", event), labels_of(view.store)) for view in views]
    labels = np.concatenate([new[old] for new, (old, _) in zip(new_labels, sides, strict=True)])
    figures = sums(_stacked([side for _, side in sides], _are_timed(views, "cpu", event)), labels, names.height)
    rows = names.select("function", "module").hstack(_changes(figures, figures, is_sampled=True))
    rows = rows.filter(pl.Series(figures["size"] != 0))
    rows = rows.sort(pl.col("change").abs(), "function", "module", descending=[True, False, False])
    return rows.select("function", "module", *_CHANGE, "before_samples", "after_samples", "within_noise")


def diff_call_tree(
    before: Trace,
    after: Trace,
    *,
    of: Of = "cpu",
    event: str | None = None,
    inverted: bool = False,
    under: Sequence[Step] = (),
    min_share: float = 0.0,
    search: str | None = None,
) -> pl.DataFrame:
    """The call trees of both traces as one, for a differential flame graph.

    Args:
        of: Whose stacks are counted.
        event: Count this event in place of the CPU samples.
        inverted: Start from the functions that ran, and go to their callers.
        under: The path from the root to the box whose part of the tree is wanted.
        min_share: Leave out the boxes that are narrower than this.
        search: Mark the boxes whose function matches.

    Example:
        >>> sysprof.analysis.diff_call_tree(before, after, min_share=0.01)
    """
    views = view_of(before), view_of(after)
    old, new = (profile_of(view, Measure.checked(view, of, event)) for view in views)
    both = recent(views[0], "diff_profile", (old, new), lambda: _together(old, new, _are_timed(views, of, event)))
    boxes = flame(both, inverted=inverted, under=under, min_share=min_share, search=search)
    totals, own = boxes.profile.totals(boxes.nodes), boxes.profile.selves(boxes.nodes)
    changes = _changes(totals, both.figures, is_sampled=MEASURE_KINDS[of].is_sampled)
    own_change = _changes(own, both.figures, is_sampled=False)["change_ns"].alias("self_change_ns")
    return boxes.names().with_columns(
        pl.Series("total_share", totals["size"] / (both.whole or 1)),
        *boxes.layout(),
        *changes.select(_CHANGE),
        own_change,
        *changes.select("change_score", "within_noise"),
    )


def _are_timed(views: Sequence[View], of: str, event: str | None) -> list[bool]:
    """Whether each trace could give a time, so that no rows there mean 0 ns."""
    if of == "cpu":
        sampled = [view.store.frame("event_types")["primary"].any() for view in views]
        return [
            is_sampled and is_timed(view, other_event(view.store, event))
            for view, is_sampled in zip(views, sampled, strict=True)
        ]
    kind = MEASURE_KINDS[of]
    return [kind.is_timed and was_recorded(view, kind.table) for view in views]


def _together(before: Profile, after: Profile, timed: list[bool]) -> Profile:
    names, *new_labels = matched(before.names, after.names)
    parents, labels, leaves, first = [], [], [], 0
    for profile, new in zip((before, after), new_labels, strict=True):
        tree, own_leaves = profile.tree.part(profile.leaves)
        # `merged` takes a forest, so each root is left out.
        parents.append(np.where(tree.parents[1:] > 0, tree.parents[1:] + (first - 1), -1))
        labels.append(new[tree.labels[1:]])
        leaves.append(own_leaves + (first - 1))
        first += len(tree) - 1
    tree, new_of = merged(np.concatenate(parents), np.concatenate(labels))
    return Profile.summed(names, tree, new_of[np.concatenate(leaves)], _stacked([before.figures, after.figures], timed))


def _stacked(sides: list[Figures], timed: list[bool]) -> Figures:
    """The rows of one side and then of the other, each with columns of its own. `size` is that of both together."""
    counts = [len(side["size"]) for side in sides]
    stacked: Figures = {}
    for index, (prefix, side) in enumerate(zip(_SIDES, sides, strict=True)):
        own = {"ns": side["size"]} | side if timed[index] and not counts[index] else side
        for column in own.keys() & {"samples", "ns", "size"}:
            stacked[f"{prefix}_{column}"] = np.pad(own[column], (sum(counts[:index]), sum(counts[index + 1 :])))
    if _compares_time(stacked):
        return stacked | {"size": stacked["before_ns"] + stacked["after_ns"]}
    return stacked | {"size": np.concatenate([_shares(side["size"], side["size"]) for side in sides])}


def _compares_time(figures: Figures) -> bool:
    return "before_ns" in figures and "after_ns" in figures


def _shares(sizes: Array, whole: Array) -> Array:
    return np.asarray(sizes / (whole.sum() or 1))


def _changes(figures: Figures, whole: Figures, *, is_sampled: bool) -> pl.DataFrame:
    """The public figures of both sides. `change` is in time where both have it, and else in shares."""
    figure = "ns" if _compares_time(whole) else "share"
    columns: dict[str, Array | None] = {}
    variances = []
    for side in _SIDES:
        sizes, samples = f"{side}_size", f"{side}_samples"
        columns[samples] = figures[samples]
        columns[f"{side}_ns"] = figures.get(f"{side}_ns")
        columns[f"{side}_share"] = _shares(figures[sizes], whole[sizes])
        all_of_it = whole[f"{side}_ns"][whole[samples] > 0].sum() if figure == "ns" else 1
        usual_sample = float(all_of_it / max(whole[samples].sum(), 1))
        variances.append(variance(pl.col(f"{side}_{figure}"), pl.col(samples), usual_sample) * is_sampled)
    rows = pl.DataFrame({name: values for name, values in columns.items() if values is not None})
    rows = rows.with_columns(pl.lit(None, pl.Int64).alias(name) for name in columns if name not in rows)
    before, after = pl.col(f"before_{figure}"), pl.col(f"after_{figure}")
    return rows.with_columns(
        within_noise(after - before, variances[0] + variances[1]),
        change=after - before,
        change_ns=pl.col("after_ns") - pl.col("before_ns"),
        change_score=ratio(after - before, pl.max_horizontal(before, after)).fill_null(0.0),
    )
