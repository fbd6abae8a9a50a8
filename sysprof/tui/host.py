"""What panes may ask of the screen around them.

These are plain calls, not messages, so that keys typed ahead over a slow link act in the order they were typed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from sysprof.tui.history import Place
from sysprof.tui.queries import Source
from sysprof.tui.theme import Palette


class Key(NamedTuple):
    """One command. The same row serves the keyboard, the footer and the command palette."""

    keys: str
    """Characters or Textual's key names, with spaces between."""
    run: Callable[[], object]
    label: str = ""
    """Its name in the footer, if it has a place there."""
    spare: int = 1
    """Where the footer is too short, keys go in the order of this, highest first."""
    shown: str = ""
    title: str = ""
    """Its name in the command palette, if it has a place there."""

    @property
    def cap(self) -> str:
        return self.shown or self.keys.split()[0]


@dataclass(frozen=True)
class Question:
    """A line to read. A `live` answer is given after each letter. One that raises Error is asked again."""

    label: str
    answer: Callable[[str], object]
    text: str = ""
    hint: str = ""
    live: bool = False


class Host(Protocol):
    source: Source

    @property
    def place(self) -> Place: ...

    @property
    def palette(self) -> Palette: ...

    def go(self, place: Place, gesture: str | None = None, *, leaving: Place | None = None) -> None:
        """Take a step. `leaving` is what Esc comes back to, if that is not just the current place."""

    def ask(self, question: Question) -> None: ...

    def say(self, text: str, *, failed: bool = False) -> None:
        """Show a sentence in the status line until the next key."""

    def focus_on(self, pane: Any) -> None: ...

    def repaint(self, pane: object) -> None: ...

    def soon(self, callback: Callable[[], object], delay_s: float = 0) -> None:
        """Call back on the screen's thread. Without a delay, any thread may ask."""
