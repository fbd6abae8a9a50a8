"""Finds code that a program has moved into anonymous memory at its old address, to get huge pages for it.

Node's --use-largepages, libhugetlbfs, iodlr and HHVM do this. The new mapping hides the file's, although the code is
still the file's. But the kernel reports no munmap, so the same records would appear if a library was unloaded and a JIT
compiler took its place. Hence a mapping counts as moved text only if the file is the program itself, which is never
unloaded, or if it consists of whole huge pages.
"""

import polars as pl

_HUGE_PAGE_BYTES = 2 << 20


def with_moved_text(rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` are changes to address spaces, in order. After each move of text, the file is mapped there again."""
    is_anonymous = (pl.col("action") == "map") & (pl.col("module_kind") == "anonymous")
    if not rows.select(is_anonymous.any()).item():
        return rows
    action = pl.col("action")
    placed = rows.with_row_index("row").with_columns(
        end=pl.col("start") + pl.col("size_bytes"),
        life=action.is_in(["clear", "copy"]).cum_sum().over("pid"),
    )
    # An exec maps the program first, and /proc lists it first. After a fork, the first file is some library.
    is_forked = (action.first() == "copy").over("pid", "life")
    files = placed.with_columns(is_forked=is_forked).filter(action == "map", module_kind="elf")
    files = files.with_columns(
        is_program=~pl.col("is_forked") & (pl.col("row") == pl.col("row").min().over("pid", "life"))
    )

    anonymous = placed.filter(is_anonymous).select("pid", "life", "row", "time_ns", "start", "end")
    is_huge = (pl.col("start") % _HUGE_PAGE_BYTES == 0) & (pl.col("end") % _HUGE_PAGE_BYTES == 0)
    pairs = pl.concat([
        files.filter("is_program").join(anonymous, on=("pid", "life"), suffix="_anonymous"),
        files.filter(~pl.col("is_program")).join(anonymous.filter(is_huge), on=("pid", "life"), suffix="_anonymous"),
    ])  # fmt: skip
    moved = _moved_parts(pairs).sort("row").unique("row_anonymous", keep="last")
    again = moved.with_columns(row="row_anonymous", time_ns="time_ns_anonymous").select("row", *rows.columns)
    return pl.concat([rows.with_row_index("row"), again]).sort("row", maintain_order=True).drop("row")


def _moved_parts(pairs: pl.DataFrame) -> pl.DataFrame:
    """The pairs in which the anonymous mapping holds the file's code, each as the file's mapping of that part."""
    start, end, offset = pl.col("start"), pl.col("end"), pl.col("start_offset")
    new_start, new_end, is_program = pl.col("start_anonymous"), pl.col("end_anonymous"), pl.col("is_program")
    overlaps, lies_inside = (new_start < end) & (new_end > start), (new_start >= start) & (new_end <= end)
    replaces = (pl.col("row") < pl.col("row_anonymous")) & pl.when(is_program).then(overlaps).otherwise(lies_inside)
    # Of text that moved before the recording began, /proc shows only the odd pages that were left at either end.
    leads_up = is_program & (new_end == start) & ((new_end - new_start).cast(pl.Int64, strict=False) <= offset)
    adjoins = (new_start == end) | leads_up
    first = pl.when(replaces).then(pl.max_horizontal(start, new_start)).otherwise(new_start)
    last = pl.when(replaces).then(pl.min_horizontal(end, new_end)).otherwise(new_end)
    return pairs.filter(replaces | adjoins).with_columns(
        start=first,
        size_bytes=last - first,
        start_offset=offset + first.reinterpret(signed=True) - start.reinterpret(signed=True),
    )
