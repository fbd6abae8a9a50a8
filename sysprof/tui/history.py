"""The steps that led to where the user is."""

from collections import deque

from sysprof.tui.place import Place

_MOST_STEPS = 500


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
