"""Where in a program the time went: the function to name in a finding."""

from dataclasses import dataclass, replace

import polars as pl

from sysprof import text
from sysprof.trace.schema import KEY
from sysprof.trace.stack_walks import first_marked
from sysprof.trace.store import Store
from sysprof.trace.view import View, looked_up

MOST_SAMPLES = 500_000
"""About as many as a finding rests on. More would move its shares by a tenth of a percent, and fill the memory."""
# Every program waits in these, so their functions say little.
_SYSTEM_LIBRARY = (
    r"(?i)^(?:(?:libc|libpthread|libstdc\+\+|ld)[.-]|\[vdso|(?:ntdll|kernelbase|kernel32|win32u|wow64\w*)\.dll)"
)
_LONGEST_NAME = 80


@dataclass(frozen=True)
class Place:
    function: str | None
    module: str | None
    share: float
    callee: str | None = None
    """The system's function that it was in."""

    def __str__(self) -> str:
        name = shortened(self.function) if self.function else f"{shortened(self.module or '')} (no symbols)"
        return f"{shortened(self.callee)} under {name}" if self.callee else name


def shortened(name: str) -> str:
    return text.printable(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…")


def user_frames(store: Store, stack_ids: pl.Series) -> pl.Series:
    """Each stack's innermost frame outside the kernel: the instruction that entered it."""
    return first_marked(store, stack_ids, ~store.frame("frames")["kernel"])


def calling_frames(store: Store, stack_ids: pl.Series) -> pl.Series:
    """The program's own function that led to a wait; failing that, any with a name; failing that, any in user space."""
    frames = _frames(store)
    user, named = ~frames["kernel"], frames["function"].is_not_null()
    own = ~frames["module"].str.contains(_SYSTEM_LIBRARY).fill_null(False)
    found = first_marked(store, stack_ids, user & named & own)
    for marked in (user & named, user):
        found = found.fill_null(first_marked(store, stack_ids, marked))
    return found


def places(store: Store, frame_ids: pl.Series, weights: pl.Series) -> list[Place]:
    """The three heaviest functions. A module's unnamed code counts as one."""
    rows = _frames(store).select(pl.col("function", "module").gather(frame_ids)).with_columns(weight=weights)
    totals = rows.group_by("function", "module").agg(pl.col("weight").sum() / max(weights.sum(), 1))
    totals = totals.filter(pl.coalesce("function", "module").is_not_null())
    return [Place(*row) for row in totals.sort(-pl.col("weight"), "function", "module").head(3).iter_rows()]


def waiting_place(store: Store, stack_ids: pl.Series, weights: pl.Series) -> Place | None:
    """The function under which most of the waiting began."""
    callers = calling_frames(store, stack_ids)
    place = next(iter(places(store, callers, weights)), None)
    if place is None or place.function is None:
        return place
    under = (store.frame("frames")["function"].gather(callers) == place.function).fill_null(False)
    inner = next(iter(places(store, user_frames(store, stack_ids.filter(under)), weights.filter(under))), place)
    return replace(place, callee=inner.function) if inner.function != place.function else place


def samples_in(view: View, pieces: pl.DataFrame) -> pl.DataFrame:
    """The CPU samples of the pieces' threads within them, with `in_kernel` and the `user_frame` that led there."""
    store, (thread,) = view.store, view.who("thread_key")
    runs = pieces.lazy().filter(pl.col("activity") == "cpu").select(thread, "start_ns", "end_ns").collect()
    samples = view.events(pl.col("primary")).filter(
        ~pl.col("idle"), thread.is_in(runs["thread_key"].unique().implode())
    )
    if (stride := samples.select(pl.len()).collect().item() // MOST_SAMPLES) > 1:
        # By a hash, because every n-th event could be the same CPU's.
        samples = samples.filter(pl.col("event_id").hash() % stride == 0).with_columns(
            pl.col("cpu_ns", "weight") * stride
        )
    rows = samples.select(thread, "time_ns", "stack_id", "frame_id", "cpu_ns", pl.col("weight").fill_null(1)).collect()
    rows = rows.join_asof(runs, left_on="time_ns", right_on="start_ns", by="thread_key", check_sortedness=False)
    rows = rows.filter(pl.col("time_ns") < pl.col("end_ns"))
    in_kernel = looked_up(store.frame("frames")["kernel"], "frame_id").fill_null(False)
    entered_from = pl.lit(user_frames(store, rows["stack_id"])).cast(KEY)
    return rows.with_columns(in_kernel=in_kernel).with_columns(
        user_frame=pl.when("in_kernel").then(pl.coalesce(entered_from, "frame_id")).otherwise("frame_id")
    )


def entered_like(store: Store, stack_ids: pl.Series) -> pl.Expr:
    """For samples: whether they are in the kernel on behalf of the same instructions as these stacks."""
    return pl.col("in_kernel") & pl.col("user_frame").is_in(
        user_frames(store, stack_ids).drop_nulls().unique().implode()
    )


def _frames(store: Store) -> pl.DataFrame:
    frames = store.frame("frames")
    return frames.with_columns(store.frame("modules")["module"].gather(frames["module_key"]))
