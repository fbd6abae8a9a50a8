"""Where the user is, and the steps that led there."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sysprof.tui.selection import Selection

_MOST_STEPS = 500


@dataclass(frozen=True)
class Place:
    """All that Esc restores. Screens are drawn from this alone."""

    selection: Selection
    tab: str = "overview"
    choices: Mapping[str, Any] = field(default_factory=dict)
    """What was chosen inside tabs, such as a view, a zoom or a search. Values are hashable."""

    def selecting(self, selection: Selection) -> "Place":
        return replace(self, selection=selection)

    def choosing(self, choices: Mapping[str, Any]) -> "Place":
        """With these choices; an empty one is forgotten."""
        return replace(self, choices={key: value for key, value in {**self.choices, **choices}.items() if value})

    def showing(self, tab: str, view: str | None = None) -> "Place":
        moved = replace(self, tab=tab)
        return moved.choosing({f"{tab}.view": view}) if view else moved


class History:
    def __init__(self, place: Place) -> None:
        self.place = place
        self._earlier: deque[Place] = deque(maxlen=_MOST_STEPS)
        self._gesture: str | None = None

    @property
    def can_go_back(self) -> bool:
        return bool(self._earlier)

    def end_gesture(self) -> None:
        self._gesture = None

    def go(self, place: Place, gesture: str | None = None) -> None:
        """Take a step. Consecutive steps of one gesture, such as the letters of a search, count as one."""
        if place == self.place:
            return
        if gesture is None or gesture != self._gesture:
            self._earlier.append(self.place)
        self.place, self._gesture = place, gesture
        if self._earlier[-1] == place:
            self.back()

    def back(self) -> None:
        if self._earlier:
            self.place, self._gesture = self._earlier.pop(), None
