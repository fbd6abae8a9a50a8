"""`disk_io` from the block layer's tracepoints, which carry no id of a request."""

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.disk_files import stack_labels, with_contents
from sysprof.backends.linux.tables.tracepoints import (
    HARD_INTERRUPT,
    SOFT_INTERRUPT,
    in_order,
    key_of,
    losses_before,
    rows_of,
    spelling,
)

_SECTOR_BYTES = 512
_MINOR_BITS = 20
# Events that run in the submitter, the surest first.
_SUBMISSIONS = ("block:block_io_start", "block:block_getrq", "block:block_bio_queue", "block:block_rq_insert")
_OF_EVERY_REQUEST = _SUBMISSIONS[:2]
# Encryption, the limits of a cgroup, device mapper, software RAID, and the workers that checksum btrfs's writes.
_FORWARDING = {
    "forwarder": r"dmcrypt_write|kcryptd_\w+|blk_throtl_dispatch_work_fn|blkg_async_bio_workfn|dm_wq_work|md_thread"
    r"|process_deferred_bios|run_one_async_done"
}
_FORWARDING_THREADS = r"^(?:dmcrypt_write|md\d+_raid)"
_ISSUE, _REQUEUE, _COMPLETE = range(3)
_OP = pl.Enum(["read", "write", "flush", "discard", "other"])
# The parts of a request that completes bit by bit start at different sectors, but the last ends where the whole does.
_REQUEST = ("dev", "op", "empty_write", "end", "epoch")
_LONGEST_REQUEUE_NS = 1_000_000_000


def disk_io(recorded: Recorded) -> pl.LazyFrame:
    names = {_ISSUE: "block:block_rq_issue", _REQUEUE: "block:block_rq_requeue", _COMPLETE: "block:block_rq_complete"}
    parts = {step: rows for step, name in names.items() if (rows := _block_events(recorded, name)) is not None}
    if _ISSUE not in parts:
        return pl.LazyFrame()
    events = in_order([rows.with_columns(step=pl.lit(step, pl.Int8)) for step, rows in parts.items()])
    # No request is paired across a loss of events.
    events = events.with_columns(epoch=losses_before(recorded, events))
    events = events.sort(*_REQUEST, maintain_order=True).with_columns(request=pl.struct(_REQUEST).rle_id())
    requests = _paired(_without_reissues(recorded, events), sees_all=bool(recorded.store.info.system_wide))
    recorded.store.problems.add(
        "unfinished_disk_requests",
        requests["duration_ns"].null_count(),
        "Disk requests have no completion, so their latency is null and disk time is too low. They outlasted the "
        "trace, events were lost, or only one command was recorded: completions show in a system-wide recording.",
    )
    requests = _with_submitters(recorded, _with_service_times(requests).sort("event_id")).with_columns(
        offset_bytes=pl.col("start") * _SECTOR_BYTES, size_bytes=pl.col("sectors") * _SECTOR_BYTES
    )
    requests = _without_forwarders(recorded, with_contents(recorded, requests))
    devices = requests["dev"].drop_nulls().unique().to_list()
    names_of = {
        dev: recorded.device_names.get(dev) or "{}:{}".format(*divmod(dev, 1 << _MINOR_BITS)) for dev in devices
    }
    device = pl.col("dev").replace_strict(names_of, default=None, return_dtype=pl.String)
    return requests.lazy().with_columns(start_ns="time_ns", start_event_id="event_id", device=device)


def _block_events(recorded: Recorded, name: str | None) -> pl.DataFrame | None:
    columns = ("event_id", "time_ns", "who_id", "stack_id")
    rows = rows_of(recorded, name, columns, "dev", "sector", "nr_sector", "rwbs", "common_flags")
    if rows is None:
        return None
    # In rwbs an F before the operation is a flush ahead of it, and an F after it forces the data out.
    letter, sectors, sector = pl.col("f_rwbs").str.extract(r"^F?([WDRFN])"), pl.col("f_nr_sector"), pl.col("f_sector")
    empty_write = (letter == "W") & (sectors == 0)
    op = letter.replace_strict({"R": "read", "W": "write", "F": "flush", "D": "discard"}, default="other")
    op = pl.when(empty_write).then(pl.lit("flush")).otherwise(op).cast(_OP)
    # Flushes and commands to the device have no position: sector 0 at one event, and -1 at the next.
    placed = (op != "flush") & (sector >= 0) & ((op != "other") | (sector > 0))
    # In an interrupt, the current task is a bystander.
    in_task = pl.col("f_common_flags").fill_null(0) & (HARD_INTERRUPT | SOFT_INTERRUPT) == 0
    return rows.select(
        "event_id",
        "time_ns",
        pl.when(in_task).then("who_id"),
        pl.when(in_task).then("stack_id"),
        dev="f_dev",
        op=op,
        empty_write=empty_write,
        flushes=pl.col("f_rwbs").str.contains("^F[WF]"),
        is_metadata=pl.col("f_rwbs").str.contains("M"),
        sectors=sectors,
        start=pl.when(placed).then(sector),
        end=pl.when(placed).then(sector + sectors),
    )


def _without_reissues(recorded: Recorded, events: pl.DataFrame) -> pl.DataFrame:
    """A request that the driver hands back is issued again. It counts once, from its first issue."""
    step = pl.col("step")

    def earlier(rows: int, what: int) -> pl.Expr:
        return ((step.shift(rows) == what) & (pl.col("request").shift(rows) == pl.col("request"))).fill_null(False)

    if (events["step"] == _REQUEUE).any():
        again = (step == _ISSUE) & earlier(1, _REQUEUE) & earlier(2, _ISSUE)
        return events.filter(~again & (step != _REQUEUE))
    if not recorded.store.info.system_wide:
        return events
    # Without the event, a requeue shows as an issue that is repeated, with too few completions left to go round.
    surplus = _unanswered(pl.when(step == _ISSUE).then(-1).otherwise(1).reverse()).reverse().over("request")
    soon = pl.col("time_ns").diff() <= _LONGEST_REQUEUE_NS
    kept = events.filter(~((step == _ISSUE) & earlier(1, _ISSUE) & surplus.shift(fill_value=False) & soon))
    recorded.store.problems.add("repeated_disk_issues", events.height - kept.height)
    return kept


def _unanswered(steps: pl.Expr) -> pl.Expr:
    """For steps of 1 and -1: which -1 finds no earlier 1 left to take."""
    floor = steps.cum_sum().cum_min().clip(upper_bound=0)
    return floor < floor.shift(fill_value=0)


def _paired(events: pl.DataFrame, *, sees_all: bool) -> pl.DataFrame:
    """The issues, with the time to their completion. Of equal requests the oldest completes first."""
    is_issue = pl.col("step") == _ISSUE
    if not sees_all:
        # Most completions are missing, so one that shows is that of the latest issue.
        events = events.with_columns(request=(is_issue | pl.col("request").diff().ne_missing(0)).cum_sum())
    # Left over are completions of what began before the trace, of a request's first parts, and doubled ones.
    events = events.filter(~_unanswered(pl.when(is_issue).then(1).otherwise(-1)).over("request"))
    events = events.with_columns(turn=pl.int_range(pl.len()).over("request", "step"))
    ends = events.filter(~is_issue).select("request", "turn", end_ns="time_ns")
    requests = events.filter(is_issue).join(ends, on=("request", "turn"), how="left")
    return requests.with_columns(duration_ns=pl.col("end_ns") - pl.col("time_ns"))


def _with_service_times(requests: pl.DataFrame) -> pl.DataFrame:
    """A disk is taken to work on one request at a time, so these add up to the time for which it was busy."""
    since_last_completion = pl.col("end_ns").diff().over("dev")
    service_ns = pl.when(pl.col("duration_ns").is_not_null()).then(
        pl.min_horizontal("duration_ns", since_last_completion)
    )
    return requests.sort("end_ns", "event_id").with_columns(service_ns=service_ns)


def _with_submitters(recorded: Recorded, requests: pl.DataFrame) -> pl.DataFrame:
    """Replaces the issuer, which may be a kworker, with the thread that submitted the request."""
    requests = requests.with_columns(submission_id=pl.lit(None, pl.Int64), submitted_ns=pl.lit(None, pl.Int64))
    for name in filter(None, (spelling(recorded, name) for name in _SUBMISSIONS)):
        submissions = _block_events(recorded, name)
        if submissions is None:
            continue
        flushes = submissions.filter("flushes").with_columns(op=pl.lit("flush", _OP))
        # A merge moves one edge of a request, and a flush has no edges.
        for candidates, *edge in ((submissions, "start"), (submissions, "end"), (flushes,)):
            requests = _adopting(requests, candidates, ["dev", "op", *edge])
    if not any(spelling(recorded, name) for name in _OF_EVERY_REQUEST):
        return requests
    # Whoever runs a disk's queue issues what others left in it.
    return requests.with_columns(pl.when(pl.col("submission_id").is_not_null()).then(pl.col("who_id", "stack_id")))


def _without_forwarders(recorded: Recorded, requests: pl.DataFrame) -> pl.DataFrame:
    """A kernel thread that only passes on the requests of others is not their submitter, and nothing tells who is."""
    by_stack = stack_labels(recorded.store, requests["stack_id"], _FORWARDING).is_not_null()
    by_name = key_of(recorded, "thread").str.contains(_FORWARDING_THREADS).fill_null(False)
    return requests.with_columns(pl.when(~(by_name | by_stack)).then("who_id"))


def _adopting(requests: pl.DataFrame, submissions: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    theirs = submissions.drop_nulls([*key, "who_id"])
    theirs = theirs.select(
        *key, "event_id", its_id="event_id", its_ns="time_ns", its_who="who_id", its_stack="stack_id"
    )
    rows = requests.join_asof(theirs, on="event_id", by=key, check_sortedness=False)
    # One submission makes one request: the first that follows it.
    found = pl.col("its_id").is_not_null() & pl.col("its_id").is_first_distinct() & pl.col("submission_id").is_null()
    same_thread = pl.col("its_who").eq_missing(pl.col("who_id"))
    stack_id = pl.coalesce("its_stack", pl.when(same_thread).then("stack_id"))
    return rows.with_columns(
        who_id=pl.when(found).then("its_who").otherwise("who_id"),
        stack_id=pl.when(found).then(stack_id).otherwise("stack_id"),
        submission_id=pl.when(found).then("its_id").otherwise("submission_id"),
        submitted_ns=pl.when(found).then("its_ns").otherwise("submitted_ns"),
    ).drop("its_id", "its_ns", "its_who", "its_stack")
