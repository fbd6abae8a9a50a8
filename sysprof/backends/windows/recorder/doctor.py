"""Checks a Windows machine, without starting a recording."""

import re
import subprocess
import sys
from pathlib import Path

from sysprof.backends.recorder.checks import Check
from sysprof.backends.windows.recorder.recorder import INSTANCE_PATTERN, is_running
from sysprof.backends.windows.recorder.wpr import ELEVATE, INSTALL, find_program


def check_windows() -> list[Check]:
    wpr, elevated = find_program("wpr"), is_elevated()
    checks = [
        Check("wpr", "wpr.exe", True, str(wpr), essential=True)
        if wpr
        else Check("wpr", "wpr.exe", False, "wpr.exe is not installed.", INSTALL, essential=True),
        Check("elevated", "Elevation", True, essential=True)
        if elevated
        else Check("elevated", "Elevation", False, "WPR records only for an administrator.", ELEVATE, essential=True),
    ]
    logman = find_program("logman")
    return [*checks, *(_sessions(logman) if logman and elevated else ())]


def is_elevated() -> bool:
    if sys.platform == "win32":
        import ctypes

        return bool(ctypes.windll.shell32.IsUserAnAdmin())
    return False


def _sessions(logman: Path) -> list[Check]:
    try:
        done = subprocess.run([logman, "query", "-ets"], capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    listing = done.stdout.decode(errors="replace")
    left = sorted({found[0] for found in re.finditer(INSTANCE_PATTERN, listing) if not is_running(int(found[1]))})
    checks = [Check("leftovers", "No recording left behind", True)]
    if left:
        commands = " and ".join(f"`wpr -cancel -instancename {name}`" for name in left)
        detail = "A recording whose sysprof was killed still runs, and fills the disk."
        checks = [Check("leftovers", "No recording left behind", False, detail, f"End it with {commands}.")]
    if "NT Kernel Logger" in listing:
        detail = "Another tool records kernel events, and may hold the CPU samples."
        checks.append(Check("kernel_logger", "The kernel's collector is free", False, detail, "End its recording."))
    return checks
