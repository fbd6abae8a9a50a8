"""Whether this machine, and a file on it, are still what was recorded. For where there is no build id to tell."""

import os
import re
import sys
import time
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from sysprof.symbols.modules import Module
from sysprof.trace.info import TraceInfo
from sysprof_parsers.elf.file import build_id_in
from sysprof_parsers.elf.layouts import layouts

_INODE_MASK = 0xFFFFFFFF  # overlayfs puts its layer in the upper bits


class Machine:
    def __init__(self, info: TraceInfo, trace_file: Path | None) -> None:
        self._info, self._trace_file = info, trace_file
        self.same_host = self.same_release = self.other_host = False
        if sys.platform == "linux" and info.os == "linux":
            ours = os.uname()
            self.same_host = info.hostname == ours.nodename
            self.same_release = self.same_host and info.os_version == ours.release
        self.other_host = bool(info.hostname) and not self.same_host

    def runs_kernel(self, kernel: Module | None) -> bool:
        """Whether the recorded kernel is the running one."""
        if kernel and kernel.known_id and (running := running_build_id()):
            return kernel.has_id(running)
        return self.same_release

    def objection(self, module: Module, status: os.stat_result) -> str | None:
        """Why the file now at the module's path may not be the one that was mapped, as a predicate."""
        if self.other_host or not (module.inode or self.same_release):
            return "cannot be trusted, since the trace is from another machine and has no build id for it"
        if _is_other_file(module, status):
            return "is not the file that was recorded: it was rebuilt or replaced, or ran in a container"
        if self._began_by_ns is None:
            return "cannot be trusted, since the trace has neither a build id for it nor a date"
        # perf's cache makes hard links, which change ctime; so that counts only where no inode shows a replacement.
        changed_ns = status.st_mtime_ns if module.inode else max(status.st_mtime_ns, status.st_ctime_ns)
        return "was rebuilt or changed since the recording began" if changed_ns > self._began_by_ns else None

    def replaced_while_recording(self, module: Module, status: os.stat_result) -> bool:
        if not _is_other_file(module, status) or self._began_by_ns is None:
            return False
        return 0 <= status.st_mtime_ns - self._began_by_ns <= self._info.duration_ns

    @cached_property
    def _began_by_ns(self) -> int | None:
        """The latest that the recording can have begun, in Unix time."""
        if self._info.start:
            return int(self._info.start.timestamp() * 1e9)
        if not self._trace_file:
            return None
        # Copying the trace makes the first bound late, and a reboot the second. Neither can be early.
        bounds = []
        with suppress(OSError):
            bounds.append(self._trace_file.stat().st_mtime_ns)
        if self._info.clock_origin_ns and (uptime_ns := _uptime_ns()):
            bounds.append(time.time_ns() - uptime_ns + self._info.clock_origin_ns)
        return min(bounds, default=None)


def _is_other_file(module: Module, status: os.stat_result) -> bool:
    return bool(module.inode and (module.inode ^ status.st_ino) & _INODE_MASK)


def _uptime_ns() -> int | None:
    """No later than now on perf's clock, which is the scheduler's unless CLOCK_MONOTONIC was asked for."""
    with suppress(OSError):
        if found := re.search(rb"se\.exec_start\s*:\s*(\d+)\.", Path("/proc/thread-self/sched").read_bytes()):
            return min(int(found[1]) * 1_000_000, time.monotonic_ns())
    return None


@cache
def running_build_id(module_name: str | None = None) -> str | None:
    """Of the running kernel, or of one of its loaded modules."""
    path = Path(f"/sys/module/{module_name}/notes/.note.gnu.build-id" if module_name else "/sys/kernel/notes")
    try:
        return (
            build_id_in(path.read_bytes(), layouts(8, sys.byteorder == "little")) if sys.platform == "linux" else None
        )
    except (OSError, ValueError):
        return None


@cache
def running_vdso() -> bytes | None:
    """The code that the kernel maps into this process, as into every other of its word size."""
    with suppress(OSError):
        if found := re.search(rb"^(\w+)-(\w+) .*\[vdso\]$", Path("/proc/self/maps").read_bytes(), re.MULTILINE):
            import ctypes

            return ctypes.string_at(int(found[1], 16), int(found[2], 16) - int(found[1], 16))
    return None
