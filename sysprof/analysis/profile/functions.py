"""Tables of functions, modules and source lines."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from sysprof.analysis.profile.call_tree import ROOT, Array, chunks
from sysprof.analysis.profile.charges import charged_frames, charged_nodes
from sysprof.analysis.profile.labels import NAME_COLUMNS, NO_STACK, TRUNCATED, Labels, labels_of, sampled_labels
from sysprof.analysis.profile.measures import Measure, tally
from sysprof.analysis.profile.stack_profile import Figures, Profile, figure_columns, figures_of, profile_of, sums
from sysprof.errors import Error
from sysprof.trace.frame_names import frame_names, is_python
from sysprof.trace.measure_kinds import Of
from sysprof.trace.schema import KEYED
from sysprof.trace.stack_filters import frame_matches
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View


def top_functions(
    trace: Trace, *, of: Of = "cpu", event: str | None = None, totals: bool = True, inlined: bool = False
) -> pl.DataFrame:
    """Functions with their own share and, unless `totals` is false, that of all they call. Most self first.

    After `filter_stacks(own_code=True)` there is one more column, `unnamed_share`: the part of `self_share` that was
    spent in callees without names.

    Example:
        >>> sysprof.analysis.top_functions(trace).select("function", "self_share", "total_share")

    Args:
        trace: The trace, or a part of one. Its stack filters apply.
        of: What to count for each stack.
        event: A sampled event to count in place of the primary one.
        totals: False leaves the `total_` columns null, which is faster.
        inlined: Give inlined functions rows of their own.
    """
    view = view_of(trace)
    measure = Measure.checked(view, of, event)
    labels = _labels_needed(view, measure, totals=totals, inlined=inlined)
    return _top(view, measure, labels, labels.names.select(NAME_COLUMNS), None, totals=totals, inlined=inlined)


def top_modules(trace: Trace, *, of: Of = "cpu", event: str | None = None, totals: bool = True) -> pl.DataFrame:
    """Binaries with their own share and, unless `totals` is false, that of all they call. Most self first.

    Example:
        >>> sysprof.analysis.top_modules(trace).select("module", "self_share")

    Args:
        trace: The trace, or a part of one. Its stack filters apply, except for `own_code`.
        of: What to count for each stack.
        event: A sampled event to count in place of the primary one.
        totals: False leaves the `total_` columns null, which is faster.
    """
    view = view_of(trace)
    view = replace(view, stack_filters=replace(view.stack_filters, own_code=False))
    measure = Measure.checked(view, of, event)
    labels = _labels_needed(view, measure, totals=totals, inlined=False)
    modules = labels.names["module"]
    module_of_label = modules.rank("dense").fill_null(0).cast(pl.Int32).to_numpy()
    names = modules.unique().sort().to_frame()
    return _top(view, measure, labels, names, module_of_label, totals=totals, inlined=False)


def callers(
    trace: Trace,
    function: str,
    *,
    module: str | None = None,
    of: Of = "cpu",
    event: str | None = None,
    inlined: bool = False,
) -> pl.DataFrame:
    """The direct callers of a function, each with the function's total under it. Largest first.

    Example:
        >>> sysprof.analysis.callers(trace, "stem_words")

    Args:
        trace: The trace, or a part of one. Its stack filters apply.
        function: Its whole name.
        module: Its module, where several have a function of that name.
        of: What to count for each stack.
        event: A sampled event to count in place of the primary one.
        inlined: Give inlined functions rows of their own.
    """
    view = view_of(trace)
    profile = profile_of(view, Measure.checked(view, of, event), inlined=inlined)
    tree = profile.tree
    nodes = np.flatnonzero(_is_named(profile, function, module)[tree.labels] & (tree.parents > ROOT))
    return _neighbours(profile, nodes, tree.labels[tree.parents[nodes]])


def callees(
    trace: Trace,
    function: str,
    *,
    module: str | None = None,
    of: Of = "cpu",
    event: str | None = None,
    inlined: bool = False,
) -> pl.DataFrame:
    """What a function calls directly, each with its total under the function. Largest first.

    Example:
        >>> sysprof.analysis.callees(trace, "main")

    Args:
        trace: The trace, or a part of one. Its stack filters apply.
        function: Its whole name.
        module: Its module, where several have a function of that name.
        of: What to count for each stack.
        event: A sampled event to count in place of the primary one.
        inlined: Give inlined functions rows of their own.
    """
    view = view_of(trace)
    profile = profile_of(view, Measure.checked(view, of, event), inlined=inlined)
    tree = profile.tree
    nodes = np.flatnonzero(_is_named(profile, function, module)[tree.labels][tree.parents[1:]]) + 1
    return _neighbours(profile, nodes, tree.labels[nodes])


def top_lines(
    trace: Trace, *, function: str | None = None, module: str | None = None, event: str | None = None
) -> pl.DataFrame:
    """Source lines by their samples, hottest first. `function` may name a compiled or an inlined function.

    Example:
        >>> sysprof.analysis.top_lines(trace).select("file", "line", "self_share")

    Args:
        trace: The trace, or a part of one. Its stack filters apply, and the lines of hidden frames are left out.
        function: Only the lines of this function.
        module: Only the lines of this module.
        event: A sampled event to count in place of the primary one.
    """
    view = view_of(trace)
    rows = _frames_with_lines(view, Measure.checked(view, "cpu", event))
    lines = view.store.frame("source_lines").filter(pl.col("level") == 0, pl.col("line").is_not_null())
    lines = lines.select("frame_id", "file", "line", inlined_function=pl.when("inlined").then("function"))
    found = rows.join(lines, on="frame_id")
    found = found.with_columns(frame_names(view.store).select("function", "module", "kernel")[found["frame_id"]])
    for pattern in view.stack_filters.hide:
        found = found.filter(~frame_matches(pattern))
    if function is not None:
        found = found.filter((pl.col("function") == function) | (pl.col("inlined_function") == function))
    if module is not None:
        found = found.filter(module=module)
    place = ["function", "module", "inlined_function", "file", "line"]
    found = found.group_by(place).agg(pl.col(list(figures_of(rows))).sum())
    table = found.select(place).with_columns(figure_columns("self", figures_of(found), float(rows["size"].sum())))
    return _largest_first(table, ["self_share"], place)


def stack(trace: Trace, stack_id: int | None, *, inlined: bool = True) -> pl.DataFrame:
    """The frames of one stack, leaf first. A `stack_id` of None, as a row without a stack has, gives no rows.

    Example:
        >>> sysprof.analysis.stack(trace, trace.samples.select("stack_id").drop_nulls().first().collect().item())

    Args:
        trace: The trace. The stack is given whole, whatever the filters.
        stack_id: From the `stack_id` column of any table.
        inlined: Give inlined functions rows of their own.
    """
    store = view_of(trace).store
    nodes = store.frame("nodes")
    if stack_id is not None and not 0 <= stack_id < nodes.height:
        raise Error(f"This trace has no stack {stack_id}. Take a stack_id from one of its tables.")
    path, parents, node = [], nodes["parent"].to_numpy(), -1 if stack_id is None else int(stack_id)
    while node >= 0:
        path.append(node)
        node = int(parents[node])
    frame_ids = nodes["frame_id"].gather(pl.Series(path, dtype=pl.Int64))
    frames = frame_names(store)[frame_ids].drop("inlined").with_columns(frame_ids).with_row_index("place")
    lines = store.frame("source_lines") if inlined and path else pl.DataFrame(schema=KEYED["source_lines"])
    is_inlined = pl.col("inlined").fill_null(False)
    rows = (
        frames.join(lines, on="frame_id", how="left", suffix="_inlined")
        .filter(~is_inlined | pl.col("function_inlined").is_not_null())
        .sort("place", "level")
        .with_columns(is_inlined, function=pl.when(is_inlined).then("function_inlined").otherwise("function"))
    )
    if path and nodes["truncated"][path[0]]:
        labels = labels_of(store)
        rows = pl.concat([rows, labels.names[labels.own(np.array([TRUNCATED]))]], how="diagonal")
    return rows.select(pl.int_range(pl.len(), dtype=pl.Int64).alias("depth"), *NAME_COLUMNS, "file", "line")


def self_figures(view: View, measure: Measure, labels: Labels, inlined: bool = False) -> tuple[Array, Figures]:
    """Labels, which may repeat, and their own figures. Reads no stacks unless a filter needs them.

    With `own_code`, the figure `unnamed` is the `size` that a label is charged for callees without names.
    """
    store, filters = view.store, view.stack_filters
    if not filters.own_code and not filters.hide:
        rows = tally(view, measure, stacks=False, inlined=inlined)
        return labels.innermost(_own_frames(view, rows)), figures_of(rows)
    profile = profile_of(view, measure, inlined=inlined)
    if not filters.own_code:
        return profile.tree.labels[profile.leaves], profile.figures
    nodes, for_unnamed = charged_nodes(store, labels, profile.tree, profile.leaves)
    return profile.tree.labels[nodes], profile.figures | {"unnamed": np.where(for_unnamed, profile.figures["size"], 0)}


def _labels_needed(view: View, measure: Measure, *, totals: bool, inlined: bool) -> Labels:
    """Self time by address needs no stacks, which in a large profile are then never built."""
    filters = view.stack_filters
    needs_stacks = totals or inlined or filters.own_code or filters.hide or filters.focus
    if needs_stacks or (tally(view, measure, stacks=False)["stack_id"] >= 0).any():
        return labels_of(view.store, inlined)
    return sampled_labels(view.store)


def _top(
    view: View,
    measure: Measure,
    labels: Labels,
    names: pl.DataFrame,
    row_of_label: Array | None,
    *,
    totals: bool,
    inlined: bool,
) -> pl.DataFrame:
    """Self and total for each row of `names`, which are the labels themselves unless `row_of_label` pools them."""

    def rows_of(own_labels: Array) -> Array:
        return own_labels if row_of_label is None else row_of_label[own_labels]

    total: Figures = {}
    if totals:
        profile = profile_of(view, measure, inlined=inlined)
        tree, nodes = profile.tree, profile.tree.first_uses
        if row_of_label is not None:
            nodes = tree.outermost(nodes, rows_of(tree.labels[nodes]))
        total = _totals_by(profile, nodes, rows_of(tree.labels[nodes]), names.height)
    if totals and not view.stack_filters.own_code:
        leaf_labels, figures = tree.labels[profile.leaves], profile.figures
    else:
        leaf_labels, figures = self_figures(view, measure, labels, inlined)
    own, whole = sums(figures, rows_of(leaf_labels), names.height), figures["size"].sum()
    table = names.with_columns(*figure_columns("self", own, whole), *figure_columns("total", total, whole))
    if "unnamed" in own:
        table = table.with_columns(unnamed_share=own["unnamed"] / (whole or 1))
    return _largest_first(table.filter(_occurs(total or own)), ["self_share", "total_share"], names.columns)


def _frames_with_lines(view: View, measure: Measure) -> pl.DataFrame:
    """A tally whose `frame_id` is the frame that holds each row's line."""
    store = view.store
    has_python = view.stack_filters.own_code and frame_names(store).select(is_python(store).any()).item()
    rows = tally(view, measure, stacks=has_python, inlined=True)
    frame_ids = pl.Series(_own_frames(view, rows))
    if has_python:
        charged = charged_frames(store, rows["stack_id"].set(rows["stack_id"] < 0, None))
        frame_ids = charged["frame_id"].zip_with(charged["python"], frame_ids)
    return rows.with_columns(frame_id=frame_ids)


def _own_frames(view: View, rows: pl.DataFrame) -> Array:
    """For each row of a tally, its frame, or else the leaf of its stack."""
    frame_ids, stack_ids = rows["frame_id"].to_numpy().copy(), rows["stack_id"].to_numpy()
    if (by_stack := (frame_ids == NO_STACK) & (stack_ids >= 0)).any():
        frame_ids[by_stack] = view.store.frame("nodes")["frame_id"].to_numpy()[stack_ids[by_stack]]
    return frame_ids


def _is_named(profile: Profile, function: str, module: str | None) -> Array:
    wanted = pl.col("function") == function
    if module is not None:
        wanted &= pl.col("module").eq_missing(module)
    return profile.names.select(wanted).to_series().to_numpy()


def _neighbours(profile: Profile, nodes: Array, labels: Array) -> pl.DataFrame:
    outermost = profile.tree.outermost(nodes, labels)
    total = _totals_by(profile, outermost, labels[np.searchsorted(nodes, outermost)], profile.names.height)
    table = profile.names.select(NAME_COLUMNS).with_columns(figure_columns("total", total, profile.whole))
    return _largest_first(table.filter(_occurs(total)), ["total_share"], NAME_COLUMNS)


def _totals_by(profile: Profile, nodes: Array, groups: Array, count: int) -> Figures:
    summed = {column: np.zeros(count, values.dtype) for column, values in profile.figures.items()}
    for part in chunks(len(nodes)):
        for column, values in profile.totals(nodes[part]).items():
            np.add.at(summed[column], groups[part], values)
    return summed


def _occurs(figures: Figures) -> pl.Series:
    return pl.Series((figures["samples"] != 0) | (figures["size"] != 0))


def _largest_first(table: pl.DataFrame, figures: Sequence[str], names: Sequence[str]) -> pl.DataFrame:
    return table.sort(*figures, *names, descending=[True] * len(figures) + [False] * len(names), nulls_last=True)
