"""The single lines around the panes: tabs, views, titles and the footer."""

from collections.abc import Callable, Sequence
from functools import partial

from rich.segment import Segment
from rich.style import Style

from sysprof.tui.cells import Line, clipped, width_of
from sysprof.tui.host import Key
from sysprof.tui.layout import Tab, View
from sysprof.tui.theme import Palette
from sysprof.tui.widgets.canvas import Buttons


def dot(palette: Palette) -> Segment:
    return Segment(" · ", palette.ink("faint"))


def filled_to(buttons: Buttons, width: int, background: Style) -> Buttons:
    buttons.line = list(Segment.apply_style(Segment.adjust_line_length(buttons.line, width), background))
    return buttons


def tab_bar(tabs: Sequence[Tab], current: Tab, show: Callable[[Tab], object], palette: Palette, width: int) -> Buttons:
    """Where cells are scarce, only the current tab keeps the spaces around its name."""
    buttons = Buttons()
    spare = width - sum(len(tab.title) + 4 for tab in tabs)
    gap = " " * min(max((spare - 1) // len(tabs), 0), 2)
    if spare > 0:
        buttons.add([Segment(" ")])
    for number, tab in enumerate(tabs, 1):
        if tab is current:
            label = [Segment(f" {number} {tab.title} ", palette.inverse)]
        else:
            name = palette.ink("muted", dim=True) if tab.is_empty else palette.ink("foreground")
            label = [Segment(f" {number} ", palette.ink("accent")), Segment(tab.title, name)]
            if spare >= 0:
                label.append(Segment(" "))
        buttons.add(label, partial(show, tab))
        buttons.add([Segment(gap)])
    return buttons


def view_bar(
    views: Sequence[View], current: View, show: Callable[[View], object], palette: Palette, width: int
) -> Buttons:
    """Where they do not all fit, it starts late enough to show the current one and the next."""
    buttons, first = Buttons(), 0
    up_to_next = views.index(current) + 2
    while first < views.index(current) and sum(len(view.title) + 3 for view in views[first:up_to_next]) + 4 > width:
        first += 1
    buttons.add([Segment(" v", palette.ink("accent", bold=True)), Segment("…" if first else " ")])
    for view in views[first:]:
        chosen = palette.cursor(True) + palette.ink("foreground", bold=True)
        buttons.add(
            [Segment(f" {view.title} ", chosen if view is current else palette.ink("muted"))], partial(show, view)
        )
        buttons.add([Segment(" ")])
    if width_of(buttons.line) > width + 2:
        buttons.line = [*Segment.adjust_line_length(buttons.line, width - 2), Segment("…", palette.ink("muted"))]
    return buttons


def title_rule(title: str, legend: list[Line], focused: bool, palette: Palette, width: int) -> Line:
    rule = palette.ink("faint")
    ink = palette.ink("accent", bold=True) if focused else palette.ink("muted", bold=not palette.plain)
    left = [Segment(" ─ ", rule), Segment(clipped(title, width - 6), ink), Segment(" ")]
    right: Line = []
    for item in legend:
        if width_of(left) + width_of(right) + width_of(item) + 6 > width:
            break
        right += [Segment("  " if right else " "), *item]
    right += [Segment(" ─ " if right else " ", rule)]
    return [*left, Segment("─" * (width - width_of(left) - width_of(right)), rule), *right]


def footer(keys: Sequence[Key], press: Callable[[Key], object], palette: Palette, width: int) -> Buttons:
    fitting, left = [], width
    for key in sorted((key for key in keys if key.label), key=lambda key: key.spare):
        if (cells := len(key.cap) + len(key.label) + 3) <= left:
            fitting.append(key)
            left -= cells
    buttons = Buttons()
    for key in filter(fitting.__contains__, keys):
        label = [
            Segment(f" {key.cap} ", palette.ink("accent", bold=True)),
            Segment(f"{key.label} ", palette.ink("muted")),
        ]
        buttons.add(label, partial(press, key))
    return filled_to(buttons, width, palette.bar)
