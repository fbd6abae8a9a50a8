"""`sysprof.record`: from a request to a saved trace, with the recorder of this system."""

import atexit
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from sysprof import progress
from sysprof.backends.recorder.checks import Check
from sysprof.backends.recorder.journal import Journal
from sysprof.backends.recorder.owner import invoking_user
from sysprof.backends.recorder.request import DEFAULT_MAX_SIZE_BYTES, Request, Stream
from sysprof.backends.recorder.session import Recorder, Result, Session
from sysprof.backends.recorder.signals import Interrupts
from sysprof.errors import Error
from sysprof.files import AnyPath, check_output

if TYPE_CHECKING:
    from sysprof.trace.trace import Trace

_SAVE_ELSEWHERE = "import sys, sysprof; sysprof.open(sys.argv[1]).save(sys.argv[2])"
_UNSUPPORTED = Check(
    "system", "Linux or Windows", False, f"sysprof cannot record on {sys.platform}.",
    "Record on Linux or Windows, and open the trace here.", essential=True,
)  # fmt: skip


def record(
    command: Sequence[AnyPath] | None = None,
    *,
    output: AnyPath | None = None,
    duration_s: float | None = None,
    pid: int | None = None,
    frequency_hz: int | None = None,
    stacks: Literal["dwarf", "fp", "none"] = "dwarf",
    wait_stacks: Literal["dwarf", "fp", "none"] | None = None,
    calls: Iterable[str] = (),
    cpu_only: bool = False,
    runtimes: bool = False,
    last_s: float | None = None,
    until: Iterable[str] = (),
    max_size_bytes: int = DEFAULT_MAX_SIZE_BYTES,
    force: bool = False,
    stop: threading.Event | None = None,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
) -> "Trace":
    """Record a command, a running process or the whole machine, save the trace as `output`, and open it.

    It ends with the command or process, after `duration_s`, on Ctrl-C, or when `stop` is set. A failing command raises
    nothing: `processes` has its exit code, and `problems` says what could not be recorded or was lost.

    Args:
        command: A program and its arguments. No shell is used. Without it or `pid`, the subject is the machine.
        output: The folder to write. Without it the trace lasts until Python exits.
        duration_s: Stop after this long, and end the command.
        pid: A running process to record, with its descendants.
        frequency_hz: CPU samples a second, on each CPU.
        stacks: Of CPU samples. `dwarf` suits any program; `fp` is cheaper, but needs frame pointers.
        wait_stacks: Of waits and disk requests. The default is `fp`, but none while those come very fast.
        calls: Functions whose every call is counted and timed, each as `BINARY:FUNCTION`. Linux only.
        cpu_only: Leave out waits, disks and page faults, for the least slowdown.
        runtimes: Set the environment variables that make Java, Node and .NET name their code.
        last_s: Keep only the end of the recording, and at least so much of it.
        until: Rules such as `cpu > 90% for 5s`. The first to fire ends the recording.
        max_size_bytes: Stop recording when the raw file is this large.
        force: Replace a saved trace at `output`.
        stop: Ends the recording when it is set, from another thread.
        stdin: The command's input, as in `subprocess`.
        stdout: The command's output, likewise.
        stderr: The command's error output, likewise.

    Example:
        >>> build = sysprof.record(["make", "-j8"], output="build.sysprof")  # doctest: +SKIP
    """
    if isinstance(command, str | bytes | os.PathLike):
        raise Error(f"Give the command as a list, such as ['make', '-j8'], not as {command!r}: no shell is used.")
    if command is not None and not command:
        raise Error("The command is empty. Name a program, or pass None to record the whole machine.")
    request = Request(
        command=tuple(os.fsdecode(word) for word in command or ()), duration_s=duration_s, pid=pid,
        frequency_hz=frequency_hz, stacks=stacks, wait_stacks=wait_stacks, cpu_only=cpu_only,
        calls=(calls,) if isinstance(calls, str) else tuple(calls), max_size_bytes=max_size_bytes, stdin=stdin,
        stdout=stdout, stderr=stderr, runtimes=runtimes, last_s=last_s,
        until=(until,) if isinstance(until, str) else tuple(until),
    )  # fmt: skip
    if output is None:
        output = Path(tempfile.mkdtemp(prefix="sysprof-")) / "trace.sysprof"
        atexit.register(shutil.rmtree, output.parent, ignore_errors=True)
    interrupts = Interrupts(stop)
    try:
        with interrupts.catching():
            return record_and_save(request, output, force, interrupts).trace
    finally:
        # Ctrl-C is how one ends a recording. The other signals were meant to end the program, and were only put off.
        for number in dict.fromkeys(interrupts.signals):
            if number != signal.SIGINT:
                signal.raise_signal(number)


@dataclass(frozen=True)
class Outcome:
    trace: "Trace"
    result: Result


def record_and_save(
    request: Request,
    output: AnyPath,
    force: bool,
    interrupts: Interrupts,
    warn: Callable[[str], None] = lambda _: None,
    before_saving: Callable[[Path], None] = lambda _: None,
) -> Outcome:
    """The raw files stay beside `output`, in a folder that opens too, until the saved trace holds them.

    `before_saving` gets that folder, to name it to the user: saving takes memory, and a kill leaves no time for words.
    """
    target = _check_destination(output, force)
    try:
        raw = Path(tempfile.mkdtemp(".raw", f"{target.stem[:40]}-", target.parent))
    except OSError as error:
        raise Error(f"Cannot write {output}: {error.strerror}. Choose another place.") from error
    session, owner = Session(request, raw, interrupts, warn), invoking_user()

    def save() -> None:
        before_saving(raw)
        with interrupts.abandonable():
            _save(raw, target, force)

    try:
        with ExitStack() as stack:
            if request.last_s:
                stack.enter_context(interrupts.catching_snapshots())
                session.take_snapshot = partial(_snapshot, target, stack.enter_context(ThreadPoolExecutor(1)), warn)
            session.run(new_recorder, then=save)
    except BaseException as error:
        if not (session.result.began and any(path.suffix in (".data", ".etl") for path in raw.glob("*"))):
            shutil.rmtree(raw, ignore_errors=True)
            raise
        if owner:
            owner.take(raw)
        kept = f"What was recorded is kept in {raw}, which opens like any trace."
        if isinstance(error, Error | OSError | MemoryError | KeyboardInterrupt):
            raise Error(f"{str(error).rstrip('.') or 'Saving was cut short'}. {kept}") from error
        error.add_note(kept)
        raise
    shutil.rmtree(raw, ignore_errors=True)
    if owner:
        owner.take(target)
    from sysprof.backends.inputs.open import open as open_trace

    return Outcome(open_trace(target), session.result)


def free_name(command: Sequence[str] | None = None, pid: int | None = None, suffix: str = ".sysprof") -> Path:
    """A name in the current folder that nothing has yet: `make.sysprof`, then `make-2.sysprof`."""
    stem = Path(command[0]).name.removesuffix(".exe") if command else f"pid-{pid}" if pid else "system"
    stem = re.sub(r"[^\w.+-]", "_", stem).lstrip(".-")[:40] or "trace"
    return unused_path(Path(stem), suffix)


def unused_path(stem: Path, suffix: str) -> Path:
    names = (Path(f"{stem}{f'-{number}' if number > 1 else ''}{suffix}") for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def new_recorder(request: Request, folder: Path, journal: Journal) -> Recorder:
    if sys.platform == "linux" and request.last_s:
        from sysprof.backends.linux.recorder.rolling import RollingRecorder

        return RollingRecorder(request, folder, journal)
    if sys.platform == "linux":
        from sysprof.backends.linux.recorder.recorder import PerfRecorder

        return PerfRecorder(request, folder, journal)
    if sys.platform == "win32":
        from sysprof.backends.windows.recorder.recorder import WprRecorder

        return WprRecorder(request, folder, journal)
    raise Error(_UNSUPPORTED.message)


def check_machine() -> list[Check]:
    """What `sysprof doctor` shows."""
    if sys.platform == "linux":
        from sysprof.backends.linux.recorder.doctor import check_linux

        return check_linux()
    if sys.platform == "win32":
        from sysprof.backends.windows.recorder.doctor import check_windows

        return check_windows()
    return [_UNSUPPORTED]


def _check_destination(output: AnyPath, force: bool) -> Path:
    if os.path.lexists(output):
        from sysprof.trace.saved.writer import check_destination

        check_destination(output, force)
    return check_output(output, force, folder=True)


def _snapshot(
    target: Path, saver: ThreadPoolExecutor, tell: Callable[[str], None], fill: Callable[[Path], None]
) -> None:
    """Saved beside `target` under the time of day, while the recording goes on."""
    stem = f"{target.stem}-{time.strftime('%Y%m%d-%H%M%S')}"

    def save(raw: Path) -> None:
        kept = unused_path(target.with_name(stem), ".sysprof")
        # Another process, so that the memory that saving takes is given back, and running out of it costs only this.
        words = [sys.executable, "-P", "-c", _SAVE_ELSEWHERE, str(raw), str(kept)]
        if subprocess.run(words, capture_output=True, start_new_session=True, check=False).returncode:
            kept = raw
            tell(f"The recording so far could not be saved, but is kept in {raw}, which opens like any trace.")
        else:
            shutil.rmtree(raw, ignore_errors=True)
            tell(f"The recording so far is saved as {kept}. It goes on.")
        if owner := invoking_user():
            owner.take(kept)

    try:
        raw = Path(tempfile.mkdtemp(".raw", f"{stem[-60:]}-", target.parent))
        fill(raw)
    except OSError as error:
        tell(f"The recording so far could not be written: {error.strerror}. It goes on.")
    else:
        saver.submit(save, raw)


def _save(raw: Path, target: Path, force: bool) -> None:
    progress.report("Reading the recording")
    from sysprof.backends.inputs.open import open as open_trace
    from sysprof.trace.trace import view_of

    trace = open_trace(raw)
    view_of(trace).store.raw_folder = raw
    trace.save(target, force=force)
