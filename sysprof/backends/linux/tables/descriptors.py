"""What a descriptor stood for at a given moment.

A descriptor keeps its meaning until it is closed or replaced, and each such call is recorded. Call the time between two
of them a *tenancy*. Whatever shows the descriptor's meaning at any one moment of a tenancy shows it for all of it:

    close(3)      open = 3        read(3)     the recorder looks     read(3)      close(3)
    ---|-------------|---------------|----------------|-----------------|------------|---
       |<-------------------------------- one tenancy ------------------------------>|

An exec, a close_range and a loss of events end the tenancies of all the process's descriptors.
"""

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.keyed_notes import keyed_notes
from sysprof.backends.linux.tables.tracepoints import gaps, key_of, rows_of
from sysprof.trace.schema import INT, TEXT

TENANCY = ("process_key", "fd", "since_ns")
_COLUMNS = ("time_ns", "who_id")
_ENDS_ONE = {"syscalls:sys_enter_close": "fd", "syscalls:sys_enter_dup2": "newfd", "syscalls:sys_enter_dup3": "newfd"}
_ENDS_ALL = ("syscalls:sys_enter_close_range", "sched:sched_process_exec")
_EVER = -(2**62)
_SETTLING_NS = 1_000_000
"""A call is recorded just before it takes effect, so a look that begins right after it may see the old meaning."""


def links(recorded: Recorded) -> pl.DataFrame:
    """Each change that the recorder saw in /proc/PID/fd: a `path`, a socket's `inode`, or neither once it is closed."""

    def build() -> pl.DataFrame:
        rows = keyed_notes(recorded).of("descriptor", {"value": INT, "text": TEXT}).sort("time_ns", maintain_order=True)
        inode = pl.col("text").str.extract(r"^socket:\[(\d+)\]$").cast(INT, strict=False)
        path = pl.when(inode.is_null()).then(pl.col("text").str.strip_suffix(" (deleted)"))
        return rows.select("time_ns", "who_id", "process_key", fd="value", inode=inode, path=path)

    return recorded.store.cached("descriptor_links", build)


def in_tenancies(recorded: Recorded, rows: pl.DataFrame, time: str = "time_ns") -> pl.DataFrame:
    """Adds `since_ns`, the start of the tenancy of each `process_key` and `fd`. It is null while events were lost.

    The rows come back in the order of `time`. A call that ends a tenancy is itself still in it.
    """
    of_one, of_all = _tenancy_ends(recorded)
    rows = rows.sort(time, maintain_order=True)
    for ends, key in ((of_one, ["process_key", "fd"]), (of_all, ["process_key"])):
        rows = rows.join_asof(
            ends, left_on=time, right_on=ends.columns[-1], by=key, allow_exact_matches=False, check_sortedness=False
        )
    lost = gaps(recorded)
    begun, over = (lost[edge].sort().search_sorted(rows[time], "left") for edge in ("start_ns", "end_ns"))
    last_loss_ns = pl.concat([pl.Series([_EVER], dtype=INT), lost["end_ns"].sort()]).gather(over)
    since_ns = pl.when(pl.lit(begun == over)).then(pl.max_horizontal("one_ns", "all_ns", last_loss_ns))
    return rows.with_columns(since_ns=since_ns).drop("one_ns", "all_ns")


def with_meanings(recorded: Recorded, uses: pl.DataFrame, opens: pl.DataFrame) -> pl.DataFrame:
    """Adds the tenancy, and its `path` or `inode`, to rows that have a `time_ns`, a `process_key` and an `fd`.

    A look gives the whole path. Without one, that of the tenancy's last of `opens` is taken as it was spelled.
    """
    opens = opens.rename({"path": "opened_path"})
    uses = in_tenancies(recorded, uses).join_asof(opens, on="time_ns", by=TENANCY, check_sortedness=False)
    # Unless closes are recorded, nothing tells how long a look holds.
    are_closes_recorded = recorded.format("syscalls:sys_enter_close") is not None
    uses = uses.join(_looked_at(recorded, uses if are_closes_recorded else uses.clear()), on=TENANCY, how="left")
    path = pl.coalesce("path", pl.when(pl.col("inode").is_null()).then("opened_path"))
    return uses.with_columns(path=path).drop("opened_path")


def _looked_at(recorded: Recorded, uses: pl.DataFrame) -> pl.DataFrame:
    """The `path` or `inode` of those tenancies of `uses` in which the recorder had a look."""
    looks = keyed_notes(recorded).of("descriptors", {"from_ns": INT}).sort("from_ns")
    # Nothing tells what was closed before the trace began.
    looks = looks.filter(pl.col("from_ns") >= 0).select("process_key", "from_ns", look_ns="time_ns")
    tenancies = uses.drop_nulls(TENANCY).group_by(TENANCY).agg(pl.col("time_ns").min()).sort("time_ns")
    found = []
    # The descriptor may not have been open yet at the look before its first use, so the look after is tried first.
    for strategy in ("forward", "backward"):
        rows = tenancies.join_asof(
            looks, left_on="time_ns", right_on="from_ns", by="process_key", strategy=strategy, check_sortedness=False
        )
        rows = rows.filter(pl.col("from_ns") >= pl.min_horizontal("time_ns", pl.col("since_ns") + _SETTLING_NS))
        rows = in_tenancies(recorded, rows.select("process_key", "fd", "look_ns", of_use="since_ns"), "look_ns")
        rows = rows.filter(pl.col("since_ns") == pl.col("of_use")).join_asof(
            links(recorded), left_on="look_ns", right_on="time_ns", by=["process_key", "fd"], check_sortedness=False
        )
        found.append(rows.select(*TENANCY, "path", "inode"))
    named = pl.concat(found).filter(pl.col("path").is_not_null() | pl.col("inode").is_not_null())
    return named.unique(TENANCY, keep="first")


def _tenancy_ends(recorded: Recorded) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The calls that end one descriptor's tenancy, and those that end all. The last column of each is the time."""

    def build() -> tuple[pl.DataFrame, pl.DataFrame]:
        of_one = [pl.DataFrame(schema={"process_key": INT, "fd": INT, "one_ns": INT})]
        of_all = [pl.DataFrame(schema={"process_key": INT, "all_ns": INT})]
        process = key_of(recorded, "process_key")
        for name, field in _ENDS_ONE.items():
            if (rows := rows_of(recorded, name, _COLUMNS, field)) is not None:
                of_one.append(rows.select(process, fd=as_descriptor(f"f_{field}"), one_ns="time_ns"))
        for name in _ENDS_ALL:
            if (rows := rows_of(recorded, name, _COLUMNS)) is not None:
                of_all.append(rows.select(process, all_ns="time_ns"))
        return pl.concat(of_one).sort("one_ns"), pl.concat(of_all).sort("all_ns")

    return recorded.store.cached("tenancy_ends", build)


def as_descriptor(argument: str) -> pl.Expr:
    """The kernel reads only the low half of the register."""
    return pl.col(argument) & 0xFFFFFFFF
