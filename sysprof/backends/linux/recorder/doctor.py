"""Checks a Linux machine by making a moment's recording, so that what it reports is what `record` would get."""

import tempfile
from contextlib import closing
from pathlib import Path

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.linux.recorder.access import find_tracefs
from sysprof.backends.linux.recorder.probes import abandoned_groups, removal_advice
from sysprof.backends.linux.recorder.recorder import PerfRecorder, RefusedError
from sysprof.backends.recorder.checks import Check
from sysprof.backends.recorder.journal import Journal
from sysprof.backends.recorder.request import Request


def check_linux() -> list[Check]:
    checks: list[Check] = []
    with tempfile.TemporaryDirectory(prefix="sysprof-") as folder, closing(Journal(Path(folder))) as journal:
        try:
            with closing(PerfRecorder(Request(), Path(folder), journal)) as recorder:
                perf = recorder.perf
                checks.append(Check("perf", "perf", True, f"{perf.path} {perf.version}", essential=True))
                recorder.start(None)
            recorder.wait_until_gone()
            checks.append(Check("samples", "CPU samples", True, essential=True))
            found = (*recorder.checks, _disk_delays(), recorder.access.uprobes())
            checks += (Check(check.code, check.title, True) if check.ok else check for check in found)
        except RefusedError as error:
            checks.append(error.check)
    return [*checks, *_leftovers()]


def _disk_delays() -> Check:
    counts = procfs.counts_delays()
    if procfs.setting("task_delayacct") is not None:
        where = "" if procfs.in_first_namespace("pid") else " on the host"
        fix = f"Run `sudo sysctl kernel.task_delayacct=1`{where}."
    else:
        fix = "Use a kernel with CONFIG_TASK_DELAY_ACCT." if counts is None else "Boot without `nodelayacct`."
    detail = "The kernel does not count it, so `processes.disk_delay_ns` is null. Waits for a disk are recorded anyway."
    return Check("disk_delays", "Each process's disk delay", bool(counts), detail, fix)


def _leftovers() -> list[Check]:
    if not (tracefs := find_tracefs()):
        return []
    if groups := abandoned_groups(tracefs):
        detail = "A recording that was killed left probes behind. They cost nothing while nobody records them."
        return [Check("leftovers", "No probes left behind", False, detail, removal_advice(groups))]
    return [Check("leftovers", "No probes left behind", True)]
