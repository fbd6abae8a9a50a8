"""Work that is put off until after a file was opened."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from sysprof import text
from sysprof.bulk import bulk_work
from sysprof.errors import Error
from sysprof_parsers.errors import FormatError

Value = TypeVar("Value")


class Once(Generic[Value]):
    """Runs `work` at the first call from any thread, and then lets go of it and of all that it holds.

    The work may use up its inputs. So if it fails or is interrupted, later calls fail too.
    """

    def __init__(self, work: Callable[[], Value], file_name: str) -> None:
        self._work, self._results = [work], list[Value]()
        self._file_name, self._cause = file_name, "reading it was interrupted"
        self._lock = threading.RLock()

    def __call__(self) -> Value:
        with self._lock:
            if self._work:
                try:
                    with bulk_work():
                        self._results.append(self._work.pop()())
                except (FormatError, OSError) as error:
                    self._cause = text.printable(getattr(error, "strerror", None) or str(error))
            if not self._results:
                raise Error(f"Cannot read {self._file_name}: {self._cause}. Open it again.")
            return self._results[0]
