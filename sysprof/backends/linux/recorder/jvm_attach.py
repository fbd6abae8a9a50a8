"""Gives a running HotSpot JVM a diagnostic command, as `jcmd` does.

jcmd itself is a JVM, which takes a third of a second of CPU to start, and runtime images lack it. A JVM that gets
SIGQUIT while the file .attach_pidN exists opens the socket .java_pidN, both in its own /tmp and with its own idea of
its process id. See `AttachListener::is_init_trigger` in OpenJDK.
"""

import os
import signal
import socket
import stat
import struct
import time
from contextlib import suppress
from pathlib import Path

from sysprof.backends.linux.recorder import procfs

_LISTENING_WITHIN_S, _POLL_S, _ANSWER_WITHIN_S = 2.0, 0.01, 5.0
_MAX_MAP_BYTES = 256 << 20
_PEER = struct.Struct("iII")  # struct ucred


class AttachError(Exception):
    """Its text goes on from "The JVM"."""


def is_hotspot(pid: int) -> bool:
    """Whether it is one, and has started up: until then, SIGQUIT would kill it. OpenJ9 would write a dump."""
    maps = procfs.read_whole(f"/proc/{pid}/maps")
    if b"/libjvm.so" not in maps or b"/libj9vm" in maps:
        return False
    names = {procfs.read(f"/proc/{pid}/task/{tid}/comm").strip() for tid in procfs.numbered(f"/proc/{pid}/task")}
    return bool(names & {b"Signal Dispatch", b"Attach Listener"})


class Jvm:
    """Holds the JVM's /tmp open, so that what the JVM leaves there stays in reach after it and its container end."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._inner_pid = (procfs.status_field(pid, "NSpid") or [str(pid)])[-1]
        self._uid = Path(f"/proc/{pid}").stat().st_uid
        self._tmp_descriptor = os.open(f"/proc/{pid}/root/tmp", os.O_PATH | os.O_DIRECTORY)
        self._tmp = Path(f"/proc/self/fd/{self._tmp_descriptor}")
        self.perf_map = self._tmp / f"perf-{self._inner_pid}.map"

    def close(self) -> None:
        os.close(self._tmp_descriptor)

    def run(self, command: str) -> float:
        """Gives the seconds that the answer took. Raises AttachError or OSError."""
        with self._connected() or self._woken() as connection:
            began_s = time.monotonic()
            connection.sendall(b"\0".join([b"1", b"jcmd", command.encode(), b"", b"", b""]))
            with connection.makefile("rb") as answer:
                status, remark = answer.readline(16).strip(), answer.read(200).decode(errors="replace").strip()
        if status != b"0":
            raise AttachError(f"refused {command} ({remark or 'no answer'})")
        return time.monotonic() - began_s

    def read_perf_map(self) -> bytes:
        """Empty if there is none. Anyone can write to /tmp, so it must be a plain file of the JVM's or root's."""
        with suppress(OSError), os.fdopen(os.open(self.perf_map, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            found = os.fstat(file.fileno())
            if stat.S_ISREG(found.st_mode) and found.st_uid in (self._uid, 0) and found.st_nlink == 1:
                return file.read(min(found.st_size, _MAX_MAP_BYTES))
        return b""

    def _connected(self) -> socket.socket | None:
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(_ANSWER_WITHIN_S)
        with suppress(FileNotFoundError, ConnectionRefusedError, TimeoutError):
            connection.connect(str(self._tmp / f".java_pid{self._inner_pid}"))
            if _PEER.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER.size))[0] == self.pid:
                return connection
        connection.close()
        return None

    def _woken(self) -> socket.socket:
        # Such a JVM would take the signal for a request to print its threads among the program's output.
        if any(
            b"+DisableAttachMechanism" in procfs.read_whole(f"/proc/{self.pid}/{part}")
            for part in ("cmdline", "environ")
        ):
            raise AttachError("was started with -XX:+DisableAttachMechanism")
        caught = int((procfs.status_field(self.pid, "SigCgt") or ["0"])[0], 16)
        if not caught >> (signal.SIGQUIT - 1) & 1:
            raise AttachError("does not handle SIGQUIT")
        trigger = self._tmp / f".attach_pid{self._inner_pid}"
        trigger.touch(0o600, exist_ok=False)
        try:
            os.kill(self.pid, signal.SIGQUIT)
            for _ in range(round(_LISTENING_WITHIN_S / _POLL_S)):
                time.sleep(_POLL_S)
                if connection := self._connected():
                    return connection
                if not procfs.is_running(self.pid):
                    break
        finally:
            trigger.unlink(missing_ok=True)
        raise AttachError("did not answer")
