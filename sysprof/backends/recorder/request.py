"""What to record."""

import math
import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, TypeAlias

from sysprof.errors import Error

Stream: TypeAlias = int | IO[Any] | None

STACK_KINDS = ("dwarf", "fp", "none")
DEFAULT_MAX_SIZE_BYTES = 1 << 30


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `sysprof.record`, checked."""

    command: tuple[str, ...] = ()
    duration_s: float | None = None
    pid: int | None = None
    frequency_hz: int | None = None
    stacks: str = "dwarf"
    wait_stacks: str | None = None
    calls: tuple[str, ...] = ()
    cpu_only: bool = False
    runtimes: bool = False
    last_s: float | None = None
    """Keep only so much of the end."""
    until: tuple[str, ...] = ()
    """Rules, of which the first to fire ends the recording."""
    max_size_bytes: int = DEFAULT_MAX_SIZE_BYTES
    environment: Mapping[str, str] | None = None
    stdin: Stream = None
    stdout: Stream = None
    stderr: Stream = None

    def __post_init__(self) -> None:
        if self.command and self.pid is not None:
            raise Error("Give a command to run or the pid of a running process, not both.")
        if self.runtimes and not self.command:
            raise Error("--runtimes sets a command's environment, so it needs a command to start.")
        if self.runtimes and os.name == "nt":
            raise Error("--runtimes is for Linux. On Windows, .NET's code is named without it.")
        if self.last_s is not None and not 0 < self.last_s < math.inf:
            raise Error(f"--last must be above 0 seconds, not {self.last_s}.")
        if any("\0" in word for word in self.command):
            raise Error("A command's arguments cannot hold a NUL character.")
        if self.pid is not None and not (isinstance(self.pid, int) and 0 < self.pid < 2**32):
            raise Error(f"{self.pid!r} is not a process id.")
        if self.duration_s is not None and not 0 < self.duration_s < math.inf:
            raise Error(f"The duration must be above 0 seconds, not {self.duration_s}.")
        if self.frequency_hz is not None and not (isinstance(self.frequency_hz, int) and self.frequency_hz > 0):
            raise Error(f"The frequency must be a whole number of samples a second, not {self.frequency_hz!r}.")
        if not self.max_size_bytes > 0:
            raise Error(f"The size limit must be above 0 bytes, not {self.max_size_bytes}.")
        for kind in (self.stacks, self.stacks_of_waits):
            if kind not in STACK_KINDS:
                raise Error(f"{kind!r} is not a kind of stack. Choose from {', '.join(STACK_KINDS)}.")
        if self.cpu_only and self.wait_stacks not in (None, "none"):
            raise Error("--cpu-only records no waits, so --wait-stacks has no use. Leave one of them out.")

    @property
    def cheap_stacks(self) -> str:
        """For events that can come too fast for a copy of the stack."""
        return "none" if self.stacks == "none" else "fp"

    @property
    def stacks_of_waits(self) -> str:
        return self.wait_stacks or self.cheap_stacks


def command_line(words: Sequence[str]) -> str:
    """Arguments as one line that this system's shell would split the same way."""
    line = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
    return line.encode(errors="surrogatepass" if os.name == "nt" else "surrogateescape").decode(errors="replace")
