"""Which waits lie inside a request: after a thread took work, and before it answered.

A thread *takes* work when a client wakes it, and *answers* when it wakes a client. Only a client on the same machine
shows the answer. A *front* thread is one that does either. A thread of a pool is woken by a front thread, and answers
by waking that thread's event loop.

    take       answer                 take                       answer
      |--work----|-- tick --- tick ---|--work-- sleep --work------|
                    idle     idle               in a request
"""

import polars as pl

# A handler may sleep a few times. A thread that sleeps far more often than it gets work is only ticking.
_MOST_SLEEPS_FOR_EACH_TAKE = 3


def answers_in(waits: pl.DataFrame) -> pl.DataFrame:
    """`thread_key` answered at `at_ns` someone who had waited since `asked_ns`. If `relayed`, a front thread."""
    columns = {"thread_key": "target", "at_ns": "end_ns", "asked_ns": "start_ns"}
    direct = waits.filter(pl.col("peer") == "server").drop_nulls("target").select(**columns, relayed=False)
    front = _front_threads(waits, direct)
    within_program = pl.col("peer").is_null() & pl.col("is_sibling")
    pool = waits.filter(within_program, pl.col("target").is_in(front), ~pl.col("thread_key").is_in(front))["thread_key"]
    relayed = waits.filter(
        within_program,
        pl.col("thread_key").is_in(front),
        pl.col("target").is_in(pool.unique().implode()),
        pl.col("call").is_in(["poll", "event_loop"]),
        ~pl.col("reason").is_in(["signal", "child"]),
    )
    return pl.concat([direct, relayed.select(**columns, relayed=True)])


def with_requests(waits: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """Adds `is_front`, `is_worker`, `sees_answers`, `after_take`, `before_answer` and `in_request`."""
    thread = pl.col("thread_key")
    front = _front_threads(waits, answers.filter(~pl.col("relayed")))
    is_take = (pl.col("peer") == "client").fill_null(False)
    is_dispatch = (pl.col("is_sibling") & pl.col("target").is_in(front) & ~thread.is_in(front)).fill_null(False)
    waits = waits.with_columns(
        is_front=thread.is_in(front),
        sees_answers=thread.is_in(answers["thread_key"].unique().implode()),
        tasks=(is_take | is_dispatch).sum().over(thread),
    )
    waits = _between_boundaries(waits, waits.filter(is_take, "has_end"), answers)
    waits = waits.with_columns(is_worker=pl.col("is_front") | (pl.col("tasks") > 0))

    after_take, before_answer, call = pl.col("after_take"), pl.col("before_answer"), pl.col("call")
    is_timer = pl.col("activity") == "sleep"
    was_awaited = pl.col("asked_ns") <= (pl.col("start_ns") + pl.col("end_ns")) // 2
    is_sleep = is_timer & (call == "sleep")
    sleeps_for_tasks = is_sleep & (is_sleep.sum().over(thread) <= _MOST_SLEEPS_FOR_EACH_TAKE * pl.col("tasks"))
    # An event loop that only relays its own timers is a scheduler.
    delays_answer = before_answer & (after_take | was_awaited) & (pl.col("is_front") | (call != "event_loop"))
    in_request = (
        pl.when(is_take).then(False)
        .when(is_timer).then(delays_answer.fill_null(False) | sleeps_for_tasks & ~pl.col("after_answer"))
        .when(pl.col("peer") == "server").then(pl.col("is_worker") & (before_answer | ~pl.col("after_answer")))
        # A thread on a futex waits for a lock, which is judged apart, or for a thread whose time counts by itself.
        .when(pl.col("reason").is_in(["futex", "object", "idle"])).then(False)
        .when(pl.col("sees_answers")).then(before_answer & (after_take | was_awaited))
        .otherwise(after_take & pl.col("reason").is_in(["child", "pipe"]))
    )  # fmt: skip
    return waits.with_columns(in_request=in_request.fill_null(False)).drop("tasks", "asked_ns", "after_answer")


def _front_threads(waits: pl.DataFrame, answers: pl.DataFrame) -> pl.Series:
    takers = waits.filter(pl.col("peer") == "client")["thread_key"]
    return pl.concat([takers, answers["thread_key"]]).unique().implode()


def _between_boundaries(waits: pl.DataFrame, takes: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """What each wait's thread did last and next, of taking and answering."""
    boundaries = pl.concat(
        [
            takes.select("thread_key", at_ns="end_ns", asked_ns=pl.lit(None, pl.Int64)),
            answers.select("thread_key", "at_ns", "asked_ns"),
        ]
    ).sort("at_ns")
    is_answer = pl.col("asked_ns").is_not_null()
    last = boundaries.select("thread_key", start_ns="at_ns", after_take=~is_answer, after_answer=is_answer)
    following = boundaries.select("thread_key", "asked_ns", end_ns="at_ns", before_answer=is_answer)
    return (
        waits.join_asof(last, on="start_ns", by="thread_key", check_sortedness=False)
        .join_asof(following, on="end_ns", by="thread_key", strategy="forward", check_sortedness=False)
        .with_columns(pl.col("after_take", "after_answer", "before_answer").fill_null(False))
    )
