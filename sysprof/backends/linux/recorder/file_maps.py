"""Notes which files a process has mapped while it takes hard faults, so that each fault's address gets a path.

perf could record every data mapping, but that would cost every recording, and most have few hard faults.
"""

import time

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.recorder.journal import Journal


class FileMaps:
    """Of one process. A data file counts only between two looks that both saw it, since another may have had its
    addresses just before or after. Programs and libraries stay where they are loaded.
    """

    def __init__(self, journal: Journal, pid: int, since_ns: int) -> None:
        self._journal, self._pid, self._since_ns = journal, pid, since_ns
        self._first_seen_ns: dict[procfs.Mapping, int] = {}
        self._binaries: set[str] = set()
        self._looked_ns = since_ns

    def look(self) -> None:
        before_ns, mappings = time.monotonic_ns(), procfs.file_mappings(self._pid)
        if not mappings:
            return  # it has just ended
        after_ns, earlier = time.monotonic_ns(), self._first_seen_ns
        self._binaries |= {mapping.path for mapping in mappings if mapping.is_code}
        self._first_seen_ns = {
            mapping: earlier.pop(mapping, self._since_ns if mapping.path in self._binaries else after_ns)
            for mapping in mappings
        }
        for mapping, first_ns in earlier.items():
            self._note(mapping, first_ns, self._looked_ns)
        if earlier:
            self._since_ns = after_ns  # their addresses are free for others
        self._looked_ns = before_ns

    def close(self, end_ns: int) -> None:
        for mapping, first_ns in self._first_seen_ns.items():
            self._note(mapping, first_ns, end_ns if mapping.path in self._binaries else self._looked_ns)

    def _note(self, mapping: procfs.Mapping, first_ns: int, last_ns: int) -> None:
        if last_ns > first_ns and mapping.end < 2**63:
            self._journal.write(
                "mapping", pid=self._pid, time_ns=self._looked_ns, from_ns=first_ns, to_ns=last_ns,
                start=mapping.start, end=mapping.end, text=mapping.path,
            )  # fmt: skip
