"""Draws the panes of one view, and hands them the mouse.

Panes are no widgets of their own: a change of view then needs no mounting, styling or layout pass.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from rich.segment import Segment
from textual import events
from textual.geometry import Region

from sysprof.text import duration
from sysprof.tui.cells import Line, clipped, overlaid
from sysprof.tui.host import Host
from sysprof.tui.layout import Layout, placed
from sysprof.tui.panes.pane import Axis, Pane
from sysprof.tui.widgets.bars import title_rule
from sysprof.tui.widgets.canvas import Buttons, Canvas


class Slot(NamedTuple):
    pane: Pane[Any]
    region: Region
    titled: bool

    @property
    def inside(self) -> Region:
        return self.region.shrink((int(self.titled), 0, 0, 0))


@dataclass
class _Drag:
    slot: Slot
    axis: Axis
    anchor: int
    column: int

    @property
    def columns(self) -> tuple[int, int]:
        return min(self.anchor, self.column), max(self.anchor, self.column) + 1


class Board(Canvas):
    DEFAULT_CSS = "Board { height: 1fr; }"

    def __init__(self, host: Host) -> None:
        super().__init__()
        self._host = host
        self.slots: list[Slot] = []
        self._drag: _Drag | None = None
        self._dragged = False
        self._covering: list[Buttons] = []

    def slots_for(self, heads: list[Pane[Any]], layout: Layout, width: int, height: int) -> list[Slot]:
        """`heads` go on top, without titles."""
        slots, y = [], 0
        for pane in heads:
            slots.append(Slot(pane, Region(0, y, width, pane.wanted_height(width)), False))
            y += slots[-1].region.height
        body = Region(0, y, width, max(height - y, 0))
        return slots + [Slot(pane, region, True) for pane, region in placed(layout, body)]

    def show(self, slots: list[Slot]) -> None:
        old, self.slots = self.slots, slots
        for slot in old:
            if all(slot.pane is not new.pane for new in slots):
                slot.pane.rest()
        for slot in slots:
            slot.pane.resize(*slot.inside.size)
            slot.pane.feed.held = slot.pane.goes_last
            slot.pane.feed.is_cancellable |= slot.pane.goes_last
        for slot in slots:
            slot.pane.reload()
        self.let_the_last_go()
        self.redraw()

    def let_the_last_go(self) -> None:
        panes = [slot.pane for slot in self.slots]
        if not any(pane.is_busy for pane in panes if not pane.goes_last):
            for pane in panes:
                if pane.feed.held:
                    pane.feed.held = False
                    pane.reload()

    def cover(self, lines: list[Buttons]) -> None:
        """Put these over the last rows."""
        if lines or self._covering:
            self._covering = lines
            self.redraw()

    def _cover_at(self, y: int) -> Buttons | None:
        return self._covering[y - self.size.height] if 0 < self.size.height - y <= len(self._covering) else None

    def line(self, y: int) -> Line:
        if cover := self._cover_at(y):
            return cover.line
        line: Line = []
        for slot in sorted(
            (slot for slot in self.slots if y in slot.region.line_range), key=lambda slot: slot.region.x
        ):
            line += Segment.adjust_line_length(self._slot_line(slot, y - slot.inside.y), slot.region.width)
        return line

    def _slot_line(self, slot: Slot, y: int) -> Line:
        pane, palette = slot.pane, self.palette
        if y < 0:
            working = [[Segment("working…", palette.ink("amber"))]] if pane.is_slow else []
            if failure := pane.side_failure:
                working = [[Segment(clipped(failure, slot.region.width // 2), palette.ink("red"))]]
            return title_rule(pane.title, working + pane.legend(), pane.focused, palette, slot.region.width)
        lines = pane.lines()
        line = lines[y] if y < len(lines) else []
        if (drag := self._drag) and drag.slot.pane is pane and drag.column != drag.anchor:
            first, end = drag.columns
            return overlaid(line, drag.axis.left + first, drag.axis.left + end, palette.cursor(True))
        return line

    def _slot_at(self, event: events.MouseEvent) -> Slot | None:
        if self._cover_at(event.y):
            return None
        return next((slot for slot in self.slots if slot.region.contains(event.x, event.y)), None)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._host.say("")
        self._dragged = False
        if event.button == 1 and (slot := self._slot_at(event)) and (axis := slot.pane.axis()):
            x = event.x - slot.region.x
            if axis.left - 1 <= x <= axis.left + axis.columns:
                self._drag = _Drag(slot, axis, axis.column(x), axis.column(x))
                self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if (drag := self._drag) and (column := drag.axis.column(event.x - drag.slot.region.x)) != drag.column:
            drag.column = column
            start_ns, end_ns = map(drag.axis.time_at, drag.columns)
            self._host.say(f"Let go to select {duration(end_ns - start_ns)}.")
            self.redraw()

    def on_mouse_up(self, event: events.MouseUp) -> None:
        if drag := self._drag:
            self._drag, drag.column = None, drag.axis.column(event.x - drag.slot.region.x)
            self.release_mouse()
            self._host.say("")
            self.redraw()
            if drag.column != drag.anchor:
                self._dragged, place = True, self._host.place
                self._host.go(place.selecting(place.selection.between(*map(drag.axis.time_at, drag.columns))))

    def on_click(self, event: events.Click) -> None:
        if cover := self._cover_at(event.y):
            cover.click(event.x)
        elif not self._dragged and (slot := self._slot_at(event)):
            self._host.focus_on(slot.pane)
            if event.y >= slot.inside.y:
                slot.pane.click(event.x - slot.region.x, event.y - slot.inside.y, event.chain)

    def _wheel(self, event: events.MouseEvent, notches: int) -> None:
        if slot := self._slot_at(event):
            (slot.pane.zoom_at if event.ctrl else slot.pane.wheel)(event.x - slot.region.x, notches)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, 1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, -1)
