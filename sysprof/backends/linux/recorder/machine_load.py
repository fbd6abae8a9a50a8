"""How busy the machine is, at the cost of reading one line."""

import os
import re
from pathlib import Path

from sysprof.backends.linux.recorder import procfs

_IDLE = 3
_OWN_TIMES = 7
_CPUS = os.cpu_count() or 1


def busy_seconds() -> float:
    """The time since boot that all CPUs together spent working, or waiting for a disk.

    The first line of /proc/stat has user, nice, system, idle, iowait, irq and softirq, in clock ticks.
    """
    with Path("/proc/stat").open("rb") as file:
        ticks = [int(word) for word in file.readline().split()[1 : 1 + _OWN_TIMES]]
    return (sum(ticks) - ticks[_IDLE]) / os.sysconf("SC_CLK_TCK")


def has_spare_cpu() -> bool:
    """Whether, at this moment, no thread waits for a CPU. The fourth word of /proc/loadavg is RUNNABLE/ALL."""
    runnable = re.search(rb"(\d+)/", procfs.read("/proc/loadavg"))
    return runnable is None or int(runnable[1]) <= _CPUS
