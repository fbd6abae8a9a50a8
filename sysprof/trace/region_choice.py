"""Narrows a View to the time inside the regions of one name."""

import polars as pl

from sysprof import text
from sysprof.errors import Error
from sysprof.trace.spelling import offer
from sysprof.trace.stretches import Stretches
from sysprof.trace.view import View


def within_region(view: View, name: str) -> View:
    """The chosen threads' own regions of this name count, or anyone's if they have none. A kind is a name too."""
    regions = _named(View(view.store, chosen=view.chosen), name)
    if regions.is_empty():
        regions = _named(View(view.store), name)
    if regions.is_empty():
        lasting = view.store.scan("regions").filter(pl.col("duration_ns").ne_missing(0))
        names = lasting.select(pl.col("name").drop_nulls().unique(maintain_order=True)).collect().to_series()
        raise Error(f"No region is named {name!r}. {offer(name, names.to_list())}")
    # A region that never ended lasts until the recording does.
    end_ns = (pl.col("start_ns") + pl.col("duration_ns")).fill_null(view.store.info.duration_ns)
    stretches = Stretches.merged(regions.select("start_ns", end_ns=end_ns))
    if stretches.starts_ns.is_empty():
        first = text.moment(max(regions["start_ns"][0], 0))
        raise Error(f"{name!r} marks a moment, at {first}, and has no length. Start or end a range there instead.")
    return view.within(stretches)


def _named(view: View, name: str) -> pl.DataFrame:
    regions = view.scan("regions")
    by_name = regions.filter(name=name).select("start_ns", "duration_ns").collect()
    return by_name if by_name.height else regions.filter(kind=name).select("start_ns", "duration_ns").collect()
