"""Finds the perf program, and what it can do."""

import mmap
import os
import re
import resource
import shutil
import subprocess
from pathlib import Path

from sysprof.backends.linux.recorder import procfs
from sysprof.errors import Error

_QUERY_TIMEOUT_S = 30
_MOST_BUFFER_BYTES, _ALL_BUFFERS_BYTES = 16 << 20, 512 << 20
_UBUNTU_TOOLS = Path("/usr/lib")
_VERSIONED = ("linux-tools*/**/perf", "../bin/perf_[0-9]*")
"""Where Ubuntu, and Debian before 12, keep the perf of each kernel."""


class PerfMissingError(Error):
    pass


class Perf:
    """Raises PerfMissingError unless there is a perf that runs."""

    def __init__(self) -> None:
        # The user's own configuration could change what is recorded.
        self.environment = {**os.environ, "LC_ALL": "C", "PERF_CONFIG": os.devnull, "DEBUGINFOD_URLS": ""}
        on_path = shutil.which("perf")
        # That may be a wrapper that wants the running kernel's own package, although any perf would do.
        others = sorted((os.path.normpath(path) for at in _VERSIONED for path in _UBUNTU_TOOLS.glob(at)), reverse=True)
        for self.path in filter(None, (on_path, *others)):
            if version := re.match(r"perf version ?(.*)", self._ask("version")[1]):
                self.version: str = version[1]
                self._usage = self._ask("record", "-h")[1]
                return
        raise PerfMissingError(f"{on_path} does not run." if on_path else "perf is not installed.")

    def has(self, option: str) -> bool:
        return option in self._usage

    def is_at_least(self, major: int, minor: int) -> bool:
        """A build that does not give its version is taken to be recent."""
        numbers = re.match(r"(\d+)\.(\d+)", self.version)
        return numbers is None or (int(numbers[1]), int(numbers[2])) >= (major, minor)

    @property
    def compresses(self) -> bool:
        """A perf that was built without zstd lacks the option."""
        return self.has("--compression-level")

    def knows_tracepoints(self) -> bool:
        """As on any use of a tracepoint, perf mounts tracefs if nobody has."""
        return self._ask("record", "--dry-run", "-e", "sched:sched_switch")[0] == 0

    def _ask(self, *arguments: str) -> tuple[int, str]:
        try:
            done = subprocess.run(
                [self.path, *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                env=self.environment, timeout=_QUERY_TIMEOUT_S, start_new_session=True, check=False,
            )  # fmt: skip
        except (OSError, subprocess.TimeoutExpired):
            return 1, ""
        return done.returncode, done.stdout.decode(errors="replace")


def buffer_sizes(may_lock_memory: bool) -> list[int]:
    """Pages for each CPU, the most first. Other recordings of the same user may have taken part of the allowance."""
    cpus = os.cpu_count() or 1
    size_bytes = min(_MOST_BUFFER_BYTES, _ALL_BUFFERS_BYTES // cpus)
    limit_bytes = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if not may_lock_memory and limit_bytes != resource.RLIM_INFINITY:
        allowed_bytes = (procfs.setting("perf_event_mlock_kb") or 0) * 1024 + limit_bytes // cpus
        size_bytes = min(size_bytes, allowed_bytes - mmap.PAGESIZE)
    pages = 1 << max(size_bytes // mmap.PAGESIZE, 1).bit_length() - 1
    return [pages >> shift for shift in (0, 2, 4, 6) if not shift or pages >> shift >= 16]
