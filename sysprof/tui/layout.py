"""Tabs, their views, and how a view's panes share the screen."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from textual.geometry import Region

from sysprof.tui.panes.pane import Pane
from sysprof.tui.place import Place, TabId, ViewId


class Room(NamedTuple):
    wide: bool
    tall: bool

    @classmethod
    def of(cls, width: int, height: int) -> "Room":
        return cls(width >= 120, height >= 32)


@dataclass(frozen=True)
class Part:
    """A pane or a split, with its weight among its neighbours. A `snug` pane gives back the rows it has no use for."""

    content: "Layout"
    weight: int = 1
    snug: bool = False


@dataclass(frozen=True)
class Split:
    parts: tuple[Part, ...]
    side_by_side: bool


Layout: TypeAlias = Pane[Any] | Split


def rows(*parts: Part | Layout | None) -> Split:
    return Split(tuple(part if isinstance(part, Part) else Part(part) for part in parts if part), False)


def columns(*parts: Part | Layout | None) -> Split:
    return Split(rows(*parts).parts, True)


def with_details(main: Layout, details: Layout, room: Room) -> Split:
    """The details go to the side where there is room, else below."""
    return (columns if room.wide else rows)(Part(main, 2), details)


@dataclass(frozen=True)
class View:
    id: ViewId
    layout: Callable[[Room], Layout]
    focus: Pane[Any] | None = None
    """The pane that has the keyboard at first, if not the first one."""

    @property
    def title(self) -> str:
        return self.id.title


@dataclass(frozen=True)
class Tab:
    id: TabId
    title: str
    views: tuple[View, ...]
    is_empty: bool = False

    def view_at(self, place: Place) -> View:
        return next((view for view in self.views if view.id == place.views.get(self.id)), self.views[0])


def placed(layout: Layout, region: Region) -> Iterator[tuple[Pane[Any], Region]]:
    """Each pane's region, whose first row is for its title."""
    if isinstance(layout, Pane):
        yield layout, region
        return
    offset = 0
    for part, length in zip(layout.parts, _lengths(layout, region), strict=True):
        if layout.side_by_side:
            yield from placed(part.content, Region(region.x + offset, region.y, length, region.height))
        else:
            yield from placed(part.content, Region(region.x, region.y + offset, region.width, length))
        offset += length


def _lengths(split: Split, region: Region) -> list[int]:
    left = region.width if split.side_by_side else region.height
    weights = sum(part.weight for part in split.parts)
    lengths: dict[int, int] = {}
    share = left / max(weights, 1)
    for index, part in enumerate(split.parts):
        if part.snug and not split.side_by_side and len(lengths) + 1 < len(split.parts):
            lengths[index] = min(_wanted_height(part.content, region.width), int(share * part.weight))
            left, weights = left - lengths[index], weights - part.weight
    for index, part in enumerate(split.parts):
        if index not in lengths:
            lengths[index] = round(left * part.weight / weights)
            left, weights = left - lengths[index], weights - part.weight
    return [lengths[index] for index in range(len(split.parts))]


def _wanted_height(layout: Layout, width: int) -> int:
    if isinstance(layout, Pane):
        return layout.wanted_height(width) + 1
    heights = [
        _wanted_height(part.content, width // (len(layout.parts) if layout.side_by_side else 1))
        for part in layout.parts
    ]
    return max(heights) if layout.side_by_side else sum(heights)
