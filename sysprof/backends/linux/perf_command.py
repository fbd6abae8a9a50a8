"""What perf's own command line says about a recording. The file has no other word on what was recorded."""

import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePosixPath

# Short options that take no value may come before another in one word, as in `-gp 12`.
_SWITCHES = "-[abdgiqsvzBNRTW]*"
_TASKS = re.compile(rf"(?:{_SWITCHES}(?P<letter>[put])|--(?P<word>pid|tid|uid)=?)(?P<value>.*)")
_CPUS = re.compile(rf"{_SWITCHES}C.*|--cpu(=.*)?")
_WITHOUT_VALUE = re.compile(rf"{_SWITCHES}|--(all-cpus|switch-events|sample-cpu|quiet|no-[\w-]+)|.*=.*|-[a-zA-Z]\d.*")
_SLEEP = re.compile(r"(\d{1,7}(?:\.\d*)?)([smh]?)")
_UNIT_NS = {"": 10**9, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}


@dataclass(frozen=True)
class PerfCommand:
    options: list[str]
    workload: list[str]
    """The command that perf started."""

    @classmethod
    def of(cls, words: list[str]) -> "PerfCommand":
        options = list(takewhile(lambda word: word != "--", words))
        first = options.index("record") + 1 if "record" in options else 0
        for at in range(first, len(options)):
            before = options[at - 1] if at > first else "-"
            is_value = before.startswith("-") and not _WITHOUT_VALUE.fullmatch(before)
            if not options[at].startswith("-") and not is_value:
                return cls(options[first:at], words[at:] if first else words[len(options) + 1 :])
        return cls(options[first:], words[len(options) + 1 :])

    @property
    def has_some_cpus(self) -> bool:
        return any(map(_CPUS.fullmatch, self.options))

    @property
    def is_attached(self) -> bool:
        """To tasks that were running already. A workload then only sets the length, and is not recorded."""
        return any(map(_TASKS.fullmatch, self.options))

    @property
    def attached_ids(self) -> list[int]:
        """Of `-p` and `-t`. A process's id is that of its main thread, so all are ids of threads."""
        ids: list[int] = []
        for word, following in zip(self.options, [*self.options[1:], ""], strict=False):
            if (found := _TASKS.fullmatch(word)) and (found["letter"] or found["word"]) not in ("u", "uid"):
                ids += map(int, re.findall(r"\d{1,9}", found["value"] or following))
        return ids

    @property
    def sleep_ns(self) -> int | None:
        """The length of a workload that is `sleep`."""
        match self.workload:
            case [program, length] if PurePosixPath(program).name == "sleep" and (found := _SLEEP.fullmatch(length)):
                return round(float(found[1]) * _UNIT_NS[found[2]])
        return None
