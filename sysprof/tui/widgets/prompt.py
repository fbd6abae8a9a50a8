"""Where a Question is answered. Textual's Input takes keys by messages, and would lose those typed ahead."""

import re

from rich.segment import Segment

from sysprof.text import printable
from sysprof.tui.cells import Line, clipped, width_of
from sysprof.tui.host import Question
from sysprof.tui.theme import Palette


class Prompt:
    def __init__(self, question: Question) -> None:
        self.question = question
        self.before, self.after = question.text, ""
        """The text on each side of the caret."""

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
