"""Places and removes uprobes. They are global and outlive their maker, so their group is named after our process."""

import itertools
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sysprof.backends.linux.recorder import procfs
from sysprof.errors import Error

_OURS = re.compile(rb"^[pr]:(sysprof_(\d+)_\d+)/", re.MULTILINE)
_LONGEST_NAME = 48
_serial_numbers = itertools.count(1)


@dataclass(frozen=True)
class Target:
    binary: Path
    function: str
    file_offset: int
    has_exceptions: bool = False


class Probes:
    def __init__(self, tracefs: Path) -> None:
        self.events: list[str] = []
        """As perf names them."""
        self._control = tracefs / "uprobe_events"
        self._group = f"sysprof_{os.getpid()}_{next(_serial_numbers)}"

    def place(self, targets: Sequence[Target]) -> None:
        taken: set[str] = set()
        for target in targets:
            stem = re.sub(r"^(?=\d)|\W+", "_", target.function, flags=re.ASCII)[-_LONGEST_NAME:].lstrip("0123456789")
            names = (f"{stem or 'f'}_{number}" if number > 1 else stem or "f" for number in itertools.count(1))
            name = next(name for name in names if name not in taken and not name.endswith("__return"))
            taken.add(name)
            try:
                self._place(target, name)
            except OSError as error:
                raise Error(
                    f"The kernel refused a probe on {target.function} in {target.binary}: {error.strerror}. "
                    f"{self._control.with_name('error_log')} may say more."
                ) from error

    def remove(self) -> None:
        """Nothing may be recording them. What cannot be removed stays in `events`."""
        for event in list(self.events):
            with suppress(OSError):
                with suppress(FileNotFoundError):
                    self._write(f"-:{event.replace(':', '/')}")
                self.events.remove(event)

    def _place(self, target: Target, name: str) -> None:
        descriptor = os.open(target.binary, os.O_PATH)
        try:
            # The kernel splits the line at blanks, and knows no quoting.
            plain = re.fullmatch(r"[\w/.+-]+", str(target.binary), re.ASCII)
            place = f"{target.binary if plain else f'/proc/{os.getpid()}/fd/{descriptor}'}:{target.file_offset:#x}"
            for kind, event in (("p", name), ("r", f"{name}__return")):
                # The stack pointer pairs a return with its entry, also after a longjmp.
                self._write(f"{kind}:{self._group}/{event} {place} sp=$stack")
                self.events.append(f"{self._group}:{event}")
        finally:
            os.close(descriptor)

    def _write(self, line: str) -> None:
        # O_TRUNC would remove everybody's probes, and a file object's seek is refused.
        descriptor = os.open(self._control, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(descriptor, line.encode() + b"\n")
        finally:
            os.close(descriptor)


def abandoned_groups(tracefs: Path) -> list[str]:
    """Those of a sysprof that was killed."""
    groups = dict(_OURS.findall(procfs.read_whole(f"{tracefs}/uprobe_events")))
    return [group.decode() for group, pid in groups.items() if not procfs.is_running(int(pid))]


def removal_advice(groups: Sequence[str]) -> str:
    options = " ".join(f"-d '{group}:*'" for group in groups)
    return f"Remove them with `sudo perf probe {options}`."
