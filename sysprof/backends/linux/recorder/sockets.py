"""Notes the sockets of every network namespace, and their counters whenever those change."""

import os
import time
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from sysprof.backends.linux import endpoints
from sysprof.backends.linux.recorder import libc
from sysprof.backends.linux.recorder.access import SUDO
from sysprof.backends.linux.recorder.events import Scope, format_of, tracepoint
from sysprof.backends.linux.recorder.observer import Observer, Recording
from sysprof.backends.recorder.checks import Check

if TYPE_CHECKING:
    from sysprof.backends.linux.recorder.sock_diag import Reading, SockDiag

_TELLING_STATES = (
    endpoints.LISTEN, endpoints.SYN_SENT, endpoints.ESTABLISHED, endpoints.FIN_WAIT1, endpoints.LAST_ACK,
    endpoints.CLOSE,
)  # fmt: skip
_CLONE_NEWNET = 0x40000000
_OTHERS_BUDGET_NS = 2_000_000
"""For each sweep. A dump walks the whole machine's table of connections, however few its namespace has."""


@dataclass
class _Namespace:
    diag: "SockDiag"
    is_new: bool
    """It was made during the recording, so all that its sockets have counted belongs to the recording."""
    noted: dict[int, "Reading"] = field(default_factory=dict)
    """By cookie."""
    swept_ns: int = 0


class Sockets(Observer):
    """Three sources make up for one another. A dump has every living socket, but misses brief ones. The kernel
    announces each TCP socket's last counters as it frees it, but not whose it was. The tracepoint has the exact times
    and the thread that connects or closes, but no counters. `tables/sockets.py` joins them.
    """

    title = "sockets"
    sweep_every_ns = 200_000_000

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._namespaces: dict[int, _Namespace] = {}
        """By inode."""
        self._own = _namespace_of("self")
        self._namespace_of_pid: dict[int, int] = {}
        self._members: Counter[int] = Counter()
        self._protocols: list[str] = []
        self._has_swept = False

    def perf_events(self, scope: Scope) -> Iterable[str]:
        if (
            self.recording.request.cpu_only
            or not scope.tracefs
            or not format_of(scope.tracefs, endpoints.STATE_CHANGES)
        ):
            return ()
        return tracepoint(
            endpoints.STATE_CHANGES, "none", " || ".join(f"newstate == {state}" for state in _TELLING_STATES)
        )

    def start(self, scope: Scope) -> Iterable[Check]:
        if self.recording.request.cpu_only:
            return ()
        from sysprof.backends.linux.recorder.sock_diag import PROTOCOLS, SockDiag

        with suppress(OSError):
            own = self._namespaces[self._own] = _Namespace(SockDiag(), is_new=False)
            self._protocols = list(filter(own.diag.can_list, PROTOCOLS))
        lacking = [protocol for protocol in PROTOCOLS if protocol not in self._protocols]
        unlisted = f"The kernel does not list its {', '.join(lacking)} sockets, so they are left out."
        modules = f"Run `sudo modprobe -a {' '.join(f'{protocol}_diag' for protocol in lacking)}`."
        brief = "Connections that last under a quarter of a second may be left out, since tracepoints are not recorded."
        return [
            Check("sockets", "Sockets", not lacking, unlisted, modules),
            Check("brief_connections", "Brief connections", bool(scope.tracefs), brief, SUDO if os.geteuid() else ""),
        ]

    def found(self, pid: int, in_family: bool) -> None:
        namespace = _namespace_of(pid) if self._protocols else 0
        if not namespace or namespace == self._namespace_of_pid.get(pid):
            return
        self.ended(pid)
        self._namespace_of_pid[pid] = namespace
        self._members[namespace] += 1
        if namespace not in self._namespaces:
            # Only root may enter another namespace.
            with suppress(OSError):
                self._namespaces[namespace] = _Namespace(_diag_beside(pid), is_new=self._has_swept)

    def executed(self, pid: int, in_family: bool) -> None:
        self.found(pid, in_family)  # `unshare` and `ip netns exec` move just before

    def ended(self, pid: int) -> None:
        if namespace := self._namespace_of_pid.pop(pid, None):
            self._members[namespace] -= 1

    def sweep(self, family: Collection[int], everyone: Collection[int]) -> None:
        near = {self._own, *(self._namespace_of_pid.get(pid) for pid in family)}
        budget_ns = _OTHERS_BUDGET_NS
        for number, namespace in sorted(self._namespaces.items(), key=lambda item: item[1].swept_ns):
            if number in near or not namespace.swept_ns:
                self._read(number, namespace)
            elif not self._members[number]:
                self._leave(number)
            elif budget_ns > 0:
                began_ns = time.thread_time_ns()
                self._read(number, namespace)
                budget_ns -= time.thread_time_ns() - began_ns
        self._has_swept = True

    def stop(self) -> None:
        for number in list(self._namespaces):
            self._leave(number)

    def _leave(self, number: int) -> None:
        namespace = self._namespaces.pop(number)
        try:
            self._read(number, namespace)
        finally:
            namespace.diag.close()
        self.recording.journal.problem(
            "lost_socket_counters",
            namespace.diag.ends.overflows,
            "Connections ended faster than their last counters could be read, so some lack bytes.",
        )

    def _read(self, number: int, namespace: _Namespace) -> None:
        now_ns, is_baseline = time.monotonic_ns(), not (namespace.swept_ns or namespace.is_new)
        note = partial(
            self.recording.journal.write, "socket", namespace=number, from_ns=namespace.swept_ns, time_ns=now_ns
        )
        earlier, namespace.swept_ns = namespace.noted, now_ns
        for last in namespace.diag.ended():
            if last.remote and not is_baseline:
                note(ended=1, **last._asdict())
                earlier.pop(last.cookie, None)
        namespace.noted = {
            reading.cookie: reading for protocol in self._protocols for reading in namespace.diag.living(protocol)
        }
        for cookie, reading in namespace.noted.items():
            if earlier.pop(cookie, None) != reading:
                note(baseline=int(is_baseline), **reading._asdict())
        for cookie in earlier:
            note(ended=1, cookie=cookie)


def _namespace_of(pid: int | str) -> int:
    try:
        return os.stat(f"/proc/{pid}/ns/net").st_ino  # noqa: PTH116
    except OSError:
        return 0


def _diag_beside(pid: int) -> "SockDiag":
    """Made in the process's namespace, by a thread that then ends, so that no thread of ours stays in there."""
    from concurrent.futures import ThreadPoolExecutor

    from sysprof.backends.linux.recorder.sock_diag import SockDiag

    def enter_and_make() -> SockDiag:
        with open(f"/proc/{pid}/ns/net", "rb") as namespace:  # noqa: PTH123
            libc.call("setns", namespace.fileno(), _CLONE_NEWNET)
        return SockDiag()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter_and_make).result()
