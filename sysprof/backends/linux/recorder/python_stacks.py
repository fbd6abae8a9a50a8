"""Has py-spy read the stacks of every Python in the family. `linux/python/` ties them to samples and waits."""

import ctypes
import os
import re
import threading
import time
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Literal, TypeAlias

from sysprof.backends.linux.recorder import libc, procfs
from sysprof.backends.linux.recorder.events import Scope
from sysprof.backends.linux.recorder.observer import Observer, Recording
from sysprof.backends.linux.recorder.py_spy import PySpyRun, find_py_spy
from sysprof.backends.recorder.checks import Check

_News: TypeAlias = Literal["found", "executed", "ended", "stop"]

_RATE_HZ, _LEAST_RATE_HZ = 100, 5
_CPU_SHARE = 0.1
"""One py-spy may use this much of a CPU, and all together this much of the machine. A costlier one is slowed."""
_MOST_AT_ONCE = 64
_LOOK_EVERY_NS = 100_000_000
_NEWBORN_NS = 20_000_000
"""Most children have run another program or ended by this age."""
_EAGER_RUNS = 4
"""The first Pythons are read from their start, since one is often the command. A build may start thousands more."""
_SETTLED_NS = 1_000_000_000
"""By this age a py-spy's start-up no longer weighs on its cost."""
_ATTEMPTS = 2
_INTERPRETER = re.compile(rb"/(?:lib)?(?:platform-)?python[\d.]*[dmt]*(?:\.so[\d.]*)?(?: \(deleted\))?$", re.MULTILINE)
_GET_ROBUST_LIST = {"x86_64": 274, "aarch64": 100}
"""The system call's number, from asm/unistd_64.h and asm-generic/unistd.h."""

_PERMISSION = (
    "The memory of these Python processes may not be read, so their stacks show only the interpreter. Record as root "
    "or with CAP_SYS_PTRACE; for your own processes, `sysctl kernel.yama.ptrace_scope=0` is enough."
)


@dataclass
class _Process:
    seen_ns: int
    next_look_ns: int
    run: PySpyRun | None = None
    rate_hz: int = _RATE_HZ
    failures: int = 0
    noted_tids: set[int] = field(default_factory=set)


class PythonStacks(Observer):
    """Starting a program is too slow for the watcher's thread, so the news goes to a thread of this observer's own."""

    title = "Python stacks"

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._news: SimpleQueue[tuple[_News, int]] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="sysprof-python", daemon=True)
        self._finisher = ThreadPoolExecutor(1, "sysprof-py-spy")
        self._processes: dict[int, _Process] = {}
        self._told: set[int] = set()
        """Only likely Pythons are news, since each waking of the thread costs a busy build time."""
        self._with_waits = False
        self._runs_begun = 0

    def start(self, scope: Scope) -> Iterable[Check]:
        # Without switches nothing tells a waiting thread's stack from a running one's, so py-spy must leave it out.
        self._with_waits = not (self.recording.request.cpu_only and scope.kernel)
        if self.recording.request.stacks != "none":
            self._thread.start()
        return ()

    def found(self, pid: int, in_family: bool) -> None:
        if in_family and _is_called_python(pid):
            self._tell("found", pid)

    def executed(self, pid: int, in_family: bool) -> None:
        if in_family and _is_called_python(pid):
            self._tell("executed", pid)
        else:
            self.ended(pid)

    def mapped(self, pid: int, paths: Collection[str]) -> None:
        """Many programs embed the interpreter, or rename themselves."""
        if pid not in self._told and _INTERPRETER.search(os.fsencode("\n".join(paths))):
            self._tell("executed", pid)

    def ended(self, pid: int) -> None:
        if pid in self._told:
            self._tell("ended", pid)
            self._told.discard(pid)

    def stop(self) -> None:
        if self._thread.is_alive():
            self._tell("stop", 0)
            self._thread.join()
        self._finisher.shutdown()

    def _tell(self, news: _News, pid: int) -> None:
        if self._thread.is_alive():
            self._told.add(pid)
            self._news.put((news, pid))

    def _serve(self) -> None:
        try:
            while self._take_news():
                for pid, process in list(self._processes.items()):
                    if time.monotonic_ns() >= process.next_look_ns:
                        self._look_at(pid, process)
        except OSError as error:
            message = f"Running py-spy failed ({error}), so Python stacks are missing from then on."
            self.recording.journal.problem("python_unreadable", 1, message)
        finally:
            for process in self._processes.values():
                self._finish(process)

    def _take_news(self) -> bool:
        """Waits until there is news or a look is due, and takes all the news. False if the recording is over."""
        due_ns = min((process.next_look_ns for process in self._processes.values()), default=None)
        timeout_s = None if due_ns is None else max(due_ns - time.monotonic_ns(), 0) / 1e9
        with suppress(Empty):
            while (item := self._news.get(timeout=timeout_s))[0] != "stop":
                self._hear(*item)
                timeout_s = 0
            return False
        return True

    def _hear(self, news: _News, pid: int) -> None:
        if process := self._processes.pop(pid, None):
            self._finish(process)
        if news != "ended":
            now_ns, is_eager = time.monotonic_ns(), news == "executed" and self._runs_begun < _EAGER_RUNS
            self._processes[pid] = _Process(now_ns, now_ns if is_eager else now_ns + _NEWBORN_NS)

    def _look_at(self, pid: int, process: _Process) -> None:
        if process.run:
            self._check_run(pid, process, process.run)
        if not process.run and pid in self._processes and _is_python(pid):
            self._begin_run(pid, process)
        now_ns = time.monotonic_ns()
        if process.run:
            self._note_threads(pid, process)
            process.next_look_ns = now_ns - now_ns % _LOOK_EVERY_NS + _LOOK_EVERY_NS
        else:
            # A program may load the interpreter later, most likely while it is young.
            process.next_look_ns = now_ns + max(2 * (now_ns - process.seen_ns), _NEWBORN_NS)

    def _begin_run(self, pid: int, process: _Process) -> None:
        if not procfs.may_inspect(pid) and procfs.is_running(pid):
            self._give_up(pid, "python_permission", _PERMISSION)
        elif not (program := find_py_spy()):
            self._give_up(pid, "python_unreadable", "Python functions need py-spy. Run `pip install py-spy`.")
        elif self._running() >= _MOST_AT_ONCE:
            message = f"Only {_MOST_AT_ONCE} Python processes are read at once. Record one of the others with --pid."
            self._give_up(pid, "python_unreadable", message)
        else:
            process.run = PySpyRun(program, self.recording, pid, process.rate_hz, self._with_waits)
            self._runs_begun += 1

    def _check_run(self, pid: int, process: _Process, run: PySpyRun) -> None:
        """Let go of a run that has ended or costs too much, so that the next can begin."""
        if run.exit_code is None:
            allowed = _CPU_SHARE * min((os.cpu_count() or 1) / self._running(), 1)
            can_be_slowed = run.rate_hz > _LEAST_RATE_HZ and time.monotonic_ns() - run.started_ns > _SETTLED_NS
            if can_be_slowed and (share := run.cpu_share()) > 1.5 * allowed:
                process.rate_hz = max(int(run.rate_hz * allowed / share), _LEAST_RATE_HZ)
                self._finish(process)
            return
        complaint = run.complaint() if run.exit_code and procfs.is_running(pid) else None
        self._finish(process)
        if complaint is None:
            return
        process.failures += 1
        if "permission denied" in complaint.lower():
            self._give_up(pid, "python_permission", _PERMISSION)
        elif process.failures >= _ATTEMPTS:
            message = f"py-spy could not read these Python processes ({complaint}). A newer py-spy may."
            self._give_up(pid, "python_unreadable", message)

    def _finish(self, process: _Process) -> None:
        if run := process.run:
            process.run = None
            run.ask_to_stop()
            self._finisher.submit(run.finish)

    def _give_up(self, pid: int, code: str, message: str) -> None:
        del self._processes[pid]
        self.recording.journal.problem(code, 1, message)

    def _running(self) -> int:
        return sum(process.run is not None for process in self._processes.values())

    def _note_threads(self, pid: int, process: _Process) -> None:
        """Before Python 3.11, py-spy knows a thread only by its `pthread_t`, unless it may stop the process."""
        tids = set(procfs.numbered(f"/proc/{pid}/task"))
        process.noted_tids &= tids
        for tid in tids - process.noted_tids:
            if address := _robust_list_head(tid):
                process.noted_tids.add(tid)
                self.recording.journal.write("pthread", pid=pid, tid=tid, time_ns=time.monotonic_ns(), value=address)


def _is_python(pid: int) -> bool:
    """By its mapped files, unless those are secret, as another user's are."""
    maps = procfs.read_whole(f"/proc/{pid}/maps")
    return bool(_INTERPRETER.search(maps)) if maps else _is_called_python(pid)


def _is_called_python(pid: int) -> bool:
    return bool(_INTERPRETER.search(b"/" + procfs.read(f"/proc/{pid}/cmdline").partition(b"\0")[0]))


def _robust_list_head(tid: int) -> int:
    """An address inside the structure that the thread's `pthread_t` points to, or 0. See get_robust_list(2)."""
    head, size = ctypes.c_void_p(), ctypes.c_size_t()
    if number := _GET_ROBUST_LIST.get(os.uname().machine):
        with suppress(OSError):
            libc.call("syscall", ctypes.c_long(number), ctypes.c_long(tid), ctypes.byref(head), ctypes.byref(size))
    return head.value or 0
