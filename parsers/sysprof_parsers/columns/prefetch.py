"""Gives a second core work."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")
Other = TypeVar("Other")


def one_ahead(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """The same items, none of which is None. Another thread makes each while the one before it is in use.

    That thread's exceptions are raised here, in their turn. Closing this generator ends it, and closes `items`.
    """
    context = copy_context()

    def following() -> Item | None:
        return context.run(next, items, None)

    with closing(items), ThreadPoolExecutor(1, "sysprof-reader") as worker:
        coming = worker.submit(following)
        while (item := coming.result()) is not None:
            coming = worker.submit(following)
            yield item


def both(first: Callable[[], Item], second: Callable[[], Other]) -> tuple[Item, Other]:
    """The results of two functions, which run side by side."""
    with ThreadPoolExecutor(1, "sysprof-worker") as worker:
        coming = worker.submit(copy_context().run, second)
        return first(), coming.result()
