"""Where a Question is answered. Textual's Input takes keys by messages, and would lose those typed ahead."""

import re
from collections.abc import Callable
from functools import partial

from rich.segment import Segment

from sysprof.text import printable
from sysprof.tui.cells import Line, clipped, fit, restyled, width_of
from sysprof.tui.host import Option, Question
from sysprof.tui.theme import Palette
from sysprof.tui.widgets.bars import title_rule
from sysprof.tui.widgets.canvas import Button, Buttons

_OPTION_ROWS = 14


class Prompt:
    def __init__(self, question: Question) -> None:
        self.question = question
        self.before, self.after = question.text, ""
        """The text on each side of the caret."""
        self._offered: tuple[str, list[Option]] | None = None
        self._cursor = self._top = self._rows = 0

    @property
    def options(self) -> list[Option]:
        if self._offered is None or self._offered[0] != self.text:
            self._offered = self.text, self.question.options(self.text) if self.question.options else []
            self._cursor = self._top = 0
        return self._offered[1]

    @property
    def option(self) -> Option | None:
        """The one under the cursor."""
        return self.options[self._cursor] if self.options else None

    def move(self, rows: int) -> None:
        last = len(self.options) - 1
        self._cursor = max(min(self._cursor + rows, last), 0)

    def option_lines(
        self, palette: Palette, width: int, height: int, choose: Callable[[Option], None]
    ) -> list[Buttons]:
        """The list never shrinks, so that it does not jump about while the user types."""
        if not self.question.options or height < 2:
            return []
        options = self.options
        rows = self._rows = min(max(self._rows, len(options)), _OPTION_ROWS, height - 1)
        self._top = max(min(self._top, self._cursor), self._cursor - rows + 1)
        shown = options[self._top : self._top + rows]
        label_width = min(max((len(option.label) for option in shown), default=0), width // 2)
        position = f"{self._cursor + 1:,} of {len(options):,}" if options else "nothing matches"
        title = title_rule(self.question.heading, [[Segment(position, palette.ink("muted"))]], True, palette, width)
        lines = [Buttons(Button(title))]
        for index, option in enumerate(shown, self._top):
            line = [
                Segment("▸ " if index == self._cursor else "  ", palette.ink("accent")),
                Segment(
                    fit(option.label, label_width, keep_end="/" in option.label) + fit(option.figure, 10, right=True)
                ),
                Segment("  " + fit(option.detail, width - label_width - 15), palette.ink("muted")),
            ]
            line = restyled(line, palette.cursor(True)) if index == self._cursor else line
            lines.append(Buttons(Button(line, partial(choose, option))))
        return lines + [Buttons() for _ in range(rows - len(shown))]

    @property
    def text(self) -> str:
        return self.before + self.after

    def insert(self, text: str) -> None:
        self.before += printable(" ".join(text.splitlines()))

    def edit(self, key: str, character: str | None) -> None:
        before, after = self.before, self.after
        edits = {
            "backspace ctrl+h": (before[:-1], after),
            "delete ctrl+d": (before, after[1:]),
            "left ctrl+b": (before[:-1], before[-1:] + after),
            "right ctrl+f": (before + after[:1], after[1:]),
            "home ctrl+a": ("", before + after),
            "end ctrl+e": (before + after, ""),
            "ctrl+u": ("", after),
            "ctrl+k": (before, ""),
            "ctrl+w": (re.sub(r"\S*\s*$", "", before, count=1), after),
        }
        typed = before + character if character and character.isprintable() else before
        self.before, self.after = next((edit for keys, edit in edits.items() if key in keys.split()), (typed, after))

    def line(self, palette: Palette, width: int) -> Line:
        label = Segment(f" {clipped(self.question.label, width // 2)}: ", palette.ink("accent", bold=True))
        line = [label, Segment(clipped(self.before, width - label.cell_length - 2, keep_end=True))]
        line += [Segment(printable(self.after[:1]) or " ", palette.inverse), Segment(clipped(self.after[1:], width))]
        hint = "" if self.text else clipped(self.question.hint, width - width_of(line) - 1)
        return [*line, Segment(f" {hint}", palette.ink("muted", italic=True))]
