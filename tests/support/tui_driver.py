"""Drives the TUI as a user would, with keys and the mouse, and reads what the screen shows."""

import asyncio
import time
from contextlib import asynccontextmanager, suppress
from functools import wraps

from rich.cells import cell_len
from textual import events
from textual.keys import _character_to_key

from sysprof.tui.app import Explorer
from sysprof.tui.screens.progress_bar import WaitingScreen
from sysprof.tui.screens.workbench import Workbench
from sysprof.tui.widgets.canvas import Canvas

SMALL, LARGE = (80, 24), (160, 48)
_PATIENCE_S = 120


def words(text):
    return " ".join(text.split())


def synchronous(test):
    """Lets pytest run an `async def` test."""

    @wraps(test)
    def run(*arguments, **keywords):
        return asyncio.run(test(*arguments, **keywords))

    return run


@asynccontextmanager
async def driving(app, size=SMALL, waits_for_findings=True):
    async with app.run_test(size=size) as pilot:
        user = User(app, pilot, waits_for_findings)
        await user.settle()
        yield user


def exploring(trace, size=SMALL, name="trace", waits_for_findings=True, **keywords):
    """The TUI on a Trace that is already open."""
    return driving(Explorer(name, load=lambda _path: trace, **keywords), size, waits_for_findings)


class User:
    def __init__(self, app, pilot, waits_for_findings=True):
        self.app, self.pilot, self._waits_for_findings = app, pilot, waits_for_findings

    async def drain(self):
        """Until the messages that are on their way have been handled."""
        for pump in (self.app, self.app.screen, *self.app.screen.walk_children(), self.app.screen, self.app):
            handled = asyncio.Event()
            if pump.is_running and pump.call_later(handled.set):
                # A pump that closes or crashes meanwhile never calls back.
                while pump.is_running and not (handled.is_set() or self.app._exit or self.app._exception):
                    with suppress(TimeoutError):
                        await asyncio.wait_for(handled.wait(), 0.1)
        if self.app._exception:
            raise self.app._exception

    async def until(self, condition):
        start_s = time.monotonic()
        while not condition():
            assert not self.app._exception
            assert time.monotonic() - start_s < _PATIENCE_S, f"still waiting, at\n{self.text}"
            await asyncio.sleep(min(0.002 + (time.monotonic() - start_s) / 50, 0.1))

    async def settle(self):
        """Until every query has come back."""

        def is_idle():
            if self.app._exit:
                return True
            screen = self.app.screen
            if not isinstance(screen, Workbench):
                return screen.size.area and not isinstance(screen, WaitingScreen)
            awaited = [pane for pane in screen.panes if not pane.feed.held]
            awaited = [pane for pane in awaited if self._waits_for_findings or not pane.goes_last]
            return screen.size.area and screen.panes and not any(pane.is_busy for pane in awaited)

        while not self.app._exit:
            await self.until(is_idle)
            await self.drain()
            if is_idle() and not any(canvas._redraw_due for canvas in self.app.screen.query(Canvas)):
                break

    def send(self, *keys):
        """Without waiting for anything, as over a slow link."""
        for key in keys:
            character = key if len(key) == 1 else " " if key == "space" else None
            name = _character_to_key(key) if len(key) == 1 and not key.isalnum() else key
            self.app.post_message(events.Key(name, character))

    async def press(self, *keys):
        for key in keys:
            self.send(key)
            await self.drain()
            await self.settle()

    async def type(self, text):
        self.send(*text)
        await self.drain()
        await self.settle()

    async def answer(self, key, text):
        """Open a prompt, and replace its text."""
        await self.press(key, "ctrl+u")
        await self.type(text)
        await self.press("enter")

    async def mouse(self, kind, x, y, **keywords):
        self.app.post_message(kind(None, x, y, 0, 0, 1, False, False, keywords.get("ctrl", False), x, y))
        await self.drain()
        await self.settle()

    async def drag(self, start, end):
        await self.mouse(events.MouseDown, *start)
        await self.mouse(events.MouseMove, *end)
        await self.mouse(events.MouseUp, *end)

    async def click(self, target, times=1):
        """On a cell, or on the first place where a text shows."""
        await self.pilot.click(offset=self.find(target) if isinstance(target, str) else target, times=times)
        await self.settle()

    async def show(self, view):
        """Go straight to a view, as the command palette does."""
        self.app.screen.go(self.app.screen.place.showing(view))
        await self.settle()
        assert self.app.screen.view.id == view

    async def every_view(self):
        """Visit each in turn, and give its tab."""
        for number, tab in enumerate(self.app.screen.tabs, 1):
            await self.press(str(number))
            for index in range(len(tab.views)):
                await self.press(*"v" * bool(index))
                yield tab

    @property
    def errors(self):
        feeds = (feed for pane in self.app.screen.panes for feed in (pane.feed, *pane.side_feeds))
        return [feed.error for feed in feeds if feed.error]

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def lines(self):
        return [strip.text for strip in self.strips]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def status(self):
        return self.lines[-2].strip()

    def line_with(self, text):
        return self.lines[self.find(text)[1]]

    def find(self, text):
        for y, line in enumerate(self.lines):
            if text in line:
                return cell_len(line[: line.index(text)]), y
        raise AssertionError(f"{text!r} does not show in\n{self.text}")

    def style_at(self, text):
        x, y = self.find(text)
        return next(iter(self.strips[y].crop(x, x + 1))).style

    def section(self, title):
        """What the pane with this title shows."""
        x, y = self.find(f"─ {title}")
        region = next(slot.inside for slot in self.app.screen.board.slots if slot.region.contains(x, y - 2))
        rows = self.strips[region.y + 2 : region.bottom + 2]
        return "\n".join(strip.crop(region.x, region.right).text.rstrip() for strip in rows)
