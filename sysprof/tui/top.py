"""`sysprof top`: the explorer on a rolling recording."""

from functools import partial

from sysprof.tui.app import Explorer, MakeScreen
from sysprof.tui.live_windows import LiveWindows
from sysprof.tui.screens.live import LiveScreen


class Top(Explorer):
    def __init__(self, windows: LiveWindows) -> None:
        super().__init__()
        self._windows = windows

    def begin(self) -> None:
        self.wait_for("Starting to record", self._first_screen, self.give_up)

    def _first_screen(self) -> MakeScreen:
        return partial(LiveScreen, self._windows, self._windows.first())
