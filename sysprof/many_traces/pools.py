"""The two places where the work on many traces can run. Both are a `concurrent.futures` executor."""

import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from sysprof.errors import Error
from sysprof.text import without_secrets

_CONNECT_TIMEOUT_S = 10
_LEAST_TASKS_ON_A_CLUSTER = 256


@dataclass(frozen=True)
class Pool:
    executor: Executor
    room: int
    """How many tasks to keep waiting, so that no worker idles and results do not pile up."""
    death: type[BaseException]
    """What a task raises whose worker died."""
    has_workers: Callable[[], bool] = lambda: True


def pool_for(scheduler: str | None, workers: int | None) -> AbstractContextManager[Pool]:
    if workers is not None and (scheduler is not None or not isinstance(workers, int) or workers < 1):
        raise Error("The number of workers must be 1 or more, and is for this machine only: a cluster has its own.")
    return _on_this_machine(workers) if scheduler is None else _on_dask(scheduler)


@contextmanager
def _on_this_machine(workers: int | None) -> Iterator[Pool]:
    """loky, unlike multiprocessing, neither forks nor runs the user's script again, and it can send a lambda."""
    import loky

    cores = loky.cpu_count()
    workers = workers or cores
    executor = loky.ProcessPoolExecutor(
        workers,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
        env={"POLARS_MAX_THREADS": str(max(cores // workers, 1))},
    )
    try:
        yield Pool(executor, 2 * workers, BrokenExecutor)
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _on_dask(address: str) -> Iterator[Pool]:
    try:
        import distributed
    except ImportError:
        raise Error("A cluster needs Dask. Install it with: pip install 'sysprof[fleet]'") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError):
        shown = without_secrets(str(address))
        raise Error(f"No Dask scheduler answers at {shown}. Check the address that `dask scheduler` printed.") from None
    with client:
        room = max(4 * sum(client.nthreads().values()), _LEAST_TASKS_ON_A_CLUSTER)
        yield Pool(client.get_executor(pure=False), room, distributed.KilledWorker, lambda: bool(client.nthreads()))
