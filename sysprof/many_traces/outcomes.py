"""Runs one function on many traces, and gives exactly one outcome for each, whatever happens to the workers."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from sysprof import progress, text
from sysprof.errors import Error
from sysprof.many_traces.pools import Pool, pool_for
from sysprof.trace.saved import s3

Work: TypeAlias = Callable[[str], Any]
"""From the path of a trace to something small."""

_REPORT_EVERY_S = 1


@dataclass(frozen=True)
class Failure:
    message: str


def failure_table(failures: dict[str, Failure]) -> pl.DataFrame:
    rows = sorted((encodable(name), failure.message) for name, failure in failures.items())
    return pl.DataFrame(rows, schema={"trace": pl.String, "message": pl.String}, orient="row")


def encodable(name: str) -> str:
    """polars takes no text that is not UTF-8, as a path may be."""
    return name.encode(errors="backslashreplace").decode()


def outcomes(work: Work, names: Sequence[str], scheduler: str | None, workers: int | None) -> Iterator[tuple[str, Any]]:
    """Each name with what `work` returned or a Failure, in the order in which they finish.

    When a worker dies, there is no telling which of the running tasks killed it. Those are tried again at the end, one
    at a time, and only a trace that then kills its worker once more is given up.
    """
    waiting, suspects, done = deque(names), deque[str](), 0
    while waiting or suspects:
        alone = not waiting
        with pool_for(scheduler, workers) as pool:
            tasks = _until_a_death(pool, work, suspects if alone else waiting, 1 if alone else pool.room)
            with closing(tasks):
                for name, outcome in tasks:
                    if isinstance(outcome, pool.death) and not alone:
                        suspects.append(name)
                        continue
                    if isinstance(outcome, pool.death):
                        outcome = Failure("Its worker died twice, perhaps for lack of memory. Use fewer workers.")
                    done += 1
                    progress.report(f"Read {done:,} of {text.counted(len(names), 'trace')}", done / len(names))
                    yield name, outcome


def _until_a_death(pool: Pool, work: Work, waiting: deque[str], room: int) -> Generator[tuple[str, Any], None, None]:
    """Takes names from `waiting`. After a death it takes no more, since the pool may be broken."""
    running: dict[Future[Any], str] = {}
    is_whole = True
    while running or (waiting and is_whole):
        try:
            while waiting and is_whole and len(running) < room:
                future = pool.executor.submit(_attempt, work, _for_any_folder(waiting[0]))
                running[future] = waiting.popleft()
        except pool.death:
            is_whole = False
        finished, _ = wait(running, _REPORT_EVERY_S, FIRST_COMPLETED)
        if not finished and not pool.has_workers():
            progress.report(progress.NO_WORKERS)
        for future in finished:
            outcome = _outcome(future, pool)
            is_whole = is_whole and not isinstance(outcome, pool.death)
            yield running.pop(future), outcome


def _for_any_folder(name: str) -> str:
    return name if s3.is_url(name) else os.path.abspath(name)  # noqa: PTH100


def _outcome(future: Future[Any], pool: Pool) -> Any:
    """`_attempt` raises nothing, so any other exception is about the workers and would come for every trace."""
    try:
        return future.result()
    except pool.death as death:
        return death
    except (Exception, CancelledError) as error:
        raise Error(
            f"The workers cannot do the work ({_sentence(error)}). They and a scheduler must stay up and have this "
            "version of sysprof, and the function and its result must be fit for pickling."
        ) from None


def _attempt(work: Work, path: str) -> Any:
    """Runs in a worker. No one trace may stop the others, whatever it makes the function raise."""
    try:
        return work(path)
    except (Exception, pl.exceptions.PanicException) as error:
        return Failure(_sentence(error))


def _sentence(error: BaseException) -> str:
    first_line = text.without_secrets(str(error)).strip().partition("\n")[0]
    return text.printable(first_line if isinstance(error, Error) else f"{type(error).__name__}: {first_line}")
