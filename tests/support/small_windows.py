"""Makes a small trace take the path of a large one."""

from unittest.mock import patch

from sysprof.backends.assembly import time_order


def small_windows(rows):
    """While this context lasts, traces open in windows of about this many events, which wait in files."""
    return patch.multiple(time_order, WINDOW_ROWS=rows, _PROBE_STRIDE=1, IN_MEMORY_WINDOWS=0)
