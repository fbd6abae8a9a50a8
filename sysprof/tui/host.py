"""What panes may ask of the screen around them.

These are plain calls, not messages, so that keys typed ahead over a slow link act in the order they were typed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from sysprof.tui.place import Place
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

    def listed_if(self, is_useful: object) -> "Key":
        """The key always works, but the footer names it only where it is of use."""
        return self if is_useful else self._replace(label="")


class Option(NamedTuple):
    """A row of the list above a prompt."""

    label: str
    figure: str
    detail: str
    choose: Callable[[], object]


@dataclass(frozen=True)
class Question:
    """A line to read. A `live` answer is given after each letter. One that raises Error is asked again."""

    label: str
    answer: Callable[[str], object] = lambda _typed: None
    text: str = ""
    hint: str = ""
    live: bool = False
    options: Callable[[str], list[Option]] | None = None
    """What to offer for the text so far. `answer` gets only a text for which there is nothing."""
    heading: str = ""
    """Of the options."""


class Host(Protocol):
    source: Source
    patience_s: float
    """How long a pane may show its old figures before it fades them."""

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
