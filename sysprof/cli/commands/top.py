"""`sysprof top`."""

import os
import sys
from typing import Annotated

import typer

from sysprof.cli.output import terminal
from sysprof.errors import Error


def top(
    pid: Annotated[
        int | None, typer.Option("--pid", "-p", min=1, metavar="PID", help="Watch this process and its children.")
    ] = None,
) -> None:
    """Watch the last seconds of the machine or of a process, live.

    z freezes the screen, and W saves it as a trace. Linux only.
    """
    if not terminal.is_interactive(sys.stdout):
        raise Error("`sysprof top` needs a terminal. `sysprof record -d 5` works without one.")
    # Windows are small. More threads would only wake each other, and each such switch is recorded and read again.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    from sysprof.backends.linux.recorder.machine_load import busy_seconds
    from sysprof.backends.recorder.live import live
    from sysprof.tui.live_windows import KEPT_S, LiveWindows
    from sysprof.tui.top import Top

    # Unwinding copied stacks would take seconds for each window.
    with live(pid=pid, keep_s=KEPT_S, stacks="fp") as rolling:
        app = Top(LiveWindows(rolling, busy_seconds, pid))
        app.run_in_terminal()
    if app.failure:
        raise app.failure
