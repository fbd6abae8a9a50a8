"""Takes in what `sysprof mark` and `sysprof.region` send during a recording. `sysprof/marks.py` is the other end."""

import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from sysprof import marks
from sysprof.backends.recorder.journal import Journal, create_private

MARKS = "marks.tsv"
"""In the raw folder."""
_MOST_BYTES = 256 << 20


class MarkInbox:
    def __init__(self, folder: Path, journal: Journal) -> None:
        self._copy_path, self._journal = folder / MARKS, journal
        self._size_bytes = 0
        self._descriptor: int | None = None
        self._open()

    def add_mark(self, text: str) -> None:
        """For this recording alone."""
        self.collect()
        now_ns = time.perf_counter_ns()
        self._keep(marks.line_of("mark", now_ns, now_ns, 0, text))

    def forget_before(self, time_ns: int) -> None:
        """Drop what ended before then, and begin an empty inbox. A line that reaches both inboxes is read as one."""
        if self._descriptor is None or not self.collect():
            return
        old_path, old_descriptor = self._path, self._descriptor
        self._open()
        with os.fdopen(old_descriptor, "rb") as old:
            lines = (self._copy_path.read_bytes() + old.read()).splitlines(keepends=True)
        old_path.unlink(missing_ok=True)
        self._copy_path.unlink()
        self._size_bytes = 0
        ends = ((line, line.split(b"\t")[2:3]) for line in lines)
        self._keep(b"".join(line for line, end in ends if end and end[0].isdigit() and int(end[0][:19]) >= time_ns))

    def copy_to(self, folder: Path) -> None:
        if self.collect():
            shutil.copy(self._copy_path, folder)

    def collect(self) -> int:
        """Move what has arrived to the raw folder. Gives the bytes so far."""
        with suppress(OSError):
            while self._descriptor is not None and (lines := os.read(self._descriptor, 1 << 20)):
                self._keep(lines)
                if self._size_bytes > _MOST_BYTES:
                    message = "There were too many marks and regions, so the later ones are left out. Name fewer."
                    self._journal.problem("not_recorded_marks", 1, message)
                    self._remove()
        return self._size_bytes

    def close(self) -> None:
        self.collect()
        self._remove()

    def _open(self) -> None:
        self._path = Path(marks.inbox_folder(), f"{os.getpid()}-{os.urandom(6).hex()}{marks.SUFFIX}")
        try:
            self._descriptor = _open_inbox(self._path)
        except OSError as error:
            self._descriptor = None
            message = f"Marks and regions are left out: {self._path.parent} cannot be written ({error.strerror})."
            self._journal.problem("not_recorded_marks", 1, f"{message} Make it a folder that anyone may write.")

    def _keep(self, lines: bytes) -> None:
        if not self._copy_path.exists():
            os.close(create_private(self._copy_path))
        self._size_bytes += len(lines)
        with self._copy_path.open("ab") as copy:
            copy.write(lines)

    def _remove(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
            with suppress(OSError):
                self._path.unlink()
                self._path.parent.rmdir()  # unless another recording runs


def _open_inbox(path: Path) -> int:
    if sys.platform == "win32":
        path.parent.mkdir(parents=True, exist_ok=True)
        return os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL | os.O_BINARY)
    import fcntl

    with suppress(FileExistsError):
        path.parent.mkdir()
        path.parent.chmod(0o1777)
    _remove_abandoned(path.parent)
    # It gets its name once it is locked, so that nobody takes it for abandoned.
    unnamed = path.with_suffix(".new")
    descriptor = os.open(unnamed, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    unnamed.rename(path)
    # Root records every user's programs, so each may add marks. None may read them.
    os.fchmod(descriptor, 0o600 if os.geteuid() else 0o622)
    return descriptor


def _remove_abandoned(folder: Path) -> None:
    """The inboxes of recorders that were killed."""
    if sys.platform != "win32":
        for path in folder.glob(f"*{marks.SUFFIX}"):
            with suppress(OSError), os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)) as inbox:
                if not marks.is_in_use(inbox.fileno()):
                    path.unlink()
