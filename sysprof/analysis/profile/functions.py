"""Tables of functions, modules and source lines."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from sysprof.analysis.profile.call_tree import ROOT, Array, chunks
from sysprof.analysis.profile.labels import NAME_COLUMNS, NO_STACK, TRUNCATED, labels_of
from sysprof.analysis.profile.measures import Measure, tally
from sysprof.analysis.profile.stack_profile import Figures, Profile, figure_columns, figures_of, profile_of, sums
from sysprof.errors import Error
from sysprof.trace.frame_names import frame_names
from sysprof.trace.schema import KEYED
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View


def top_functions(
    trace: Trace, *, of: str = "cpu", event: str | None = None, totals: bool = True, inlined: bool = False
) -> pl.DataFrame:
    """Functions with their own share and, unless `totals` is false, that of all they call. Most self first."""
    view = view_of(trace)
    measure, names = Measure.checked(view, of, event), labels_of(view.store, inlined).names
    return _top(view, measure, names.select(NAME_COLUMNS), None, totals=totals, inlined=inlined)


def top_modules(trace: Trace, *, of: str = "cpu", event: str | None = None, totals: bool = True) -> pl.DataFrame:
    """Binaries with their own share and, unless `totals` is false, that of all they call. Most self first."""
    view = view_of(trace)
    measure, modules = Measure.checked(view, of, event), labels_of(view.store).names["module"]
    module_of_label = modules.rank("dense").fill_null(0).cast(pl.Int32).to_numpy()
    names = modules.unique().sort().to_frame()
    return _top(view, measure, names, module_of_label, totals=totals, inlined=False)


def callers(
    trace: Trace,
    function: str,
    *,
    module: str | None = None,
    of: str = "cpu",
    event: str | None = None,
    inlined: bool = False,
) -> pl.DataFrame:
    """The direct callers of a function, each with the function's total under it. Largest first."""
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
    of: str = "cpu",
    event: str | None = None,
    inlined: bool = False,
) -> pl.DataFrame:
    """What a function calls directly, each with its total under the function. Largest first."""
    view = view_of(trace)
    profile = profile_of(view, Measure.checked(view, of, event), inlined=inlined)
    tree = profile.tree
    nodes = np.flatnonzero(_is_named(profile, function, module)[tree.labels][tree.parents[1:]]) + 1
    return _neighbours(profile, nodes, tree.labels[nodes])


def top_lines(
    trace: Trace, *, function: str | None = None, module: str | None = None, event: str | None = None
) -> pl.DataFrame:
    """Source lines by their samples, hottest first. `function` may name a compiled or an inlined function."""
    view = view_of(trace)
    rows = tally(view, Measure.checked(view, "cpu", event), stacks=False)
    lines = view.store.frame("source_lines").filter(pl.col("level") == 0, pl.col("line").is_not_null())
    lines = lines.select("frame_id", "file", "line", inlined_function=pl.when("inlined").then("function"))
    found = rows.with_columns(frame_id=_own_frames(view, rows)).join(lines, on="frame_id")
    found = found.with_columns(frame_names(view.store).select("function", "module")[found["frame_id"]])
    if function is not None:
        found = found.filter((pl.col("function") == function) | (pl.col("inlined_function") == function))
    if module is not None:
        found = found.filter(module=module)
    place = ["function", "module", "inlined_function", "file", "line"]
    found = found.group_by(place).agg(pl.col(list(figures_of(rows))).sum())
    table = found.select(place).with_columns(figure_columns("self", figures_of(found), float(rows["size"].sum())))
    return _largest_first(table, ["self_share"], place)


def stack(trace: Trace, stack_id: int | None, *, inlined: bool = True) -> pl.DataFrame:
    """The frames of one stack, leaf first. A `stack_id` of None, as a row without a stack has, gives no rows."""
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


def self_figures(view: View, measure: Measure, inlined: bool = False) -> tuple[Array, Figures]:
    """Labels, which may repeat, and their own figures. Reads no stacks."""
    rows = tally(view, measure, stacks=False)
    return labels_of(view.store, inlined).innermost(_own_frames(view, rows)), figures_of(rows)


def _top(
    view: View, measure: Measure, names: pl.DataFrame, row_of_label: Array | None, *, totals: bool, inlined: bool
) -> pl.DataFrame:
    """Self and total for each row of `names`, which are the labels themselves unless `row_of_label` pools them."""

    def rows_of(labels: Array) -> Array:
        return labels if row_of_label is None else row_of_label[labels]

    total: Figures = {}
    if totals:
        profile = profile_of(view, measure, inlined=inlined)
        tree, figures = profile.tree, profile.figures
        leaf_labels, nodes = tree.labels[profile.leaves], tree.first_uses
        if row_of_label is not None:
            nodes = tree.outermost(nodes, rows_of(tree.labels[nodes]))
        total = _totals_by(profile, nodes, rows_of(tree.labels[nodes]), names.height)
    else:
        leaf_labels, figures = self_figures(view, measure, inlined)
    own, whole = sums(figures, rows_of(leaf_labels), names.height), figures["size"].sum()
    table = names.with_columns(*figure_columns("self", own, whole), *figure_columns("total", total, whole))
    return _largest_first(table.filter(_occurs(total or own)), ["self_share", "total_share"], names.columns)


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
