"""Colours. Hues follow the Okabe-Ito set, which colour-blind people can tell apart; glyphs repeat what they say."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from rich.style import Style
from textual.color import Color
from textual.theme import BUILTIN_THEMES, Theme

_ON_COLOUR = "#14171c"
_PROCESS_HUES = (
    "#6cb8ec", "#eab04a", "#4cc6a0", "#d994bb", "#e3d962", "#a5a0f0", "#ef8f62", "#a9cb73",
)  # fmt: skip
_FLAME_HUES = {
    "user": ("#f2a65a", "#f5cf78", "#ea8464", "#f6bb92"),
    "kernel": ("#7db7e8", "#a9d3f2", "#6c9fd8", "#8fcbdc"),
    "Python": ("#b9a8f0", "#d3c6f7", "#a194e0", "#c4b4dc"),
    "inlined": ("#8fd3b0", "#b3e3bf", "#6fc0a4", "#a5cf9a"),
    "unnamed": ("#aab0ba", "#c3c8d0", "#969daa", "#b4b2b0"),
}
FLAME_SHADES = 4
PROCESS_HUES = len(_PROCESS_HUES)


@cache
def style(color: str | None = None, on: str | None = None, **attributes: bool) -> Style:
    """Styles are shared, because Rich caches what it derives from each."""
    return Style(color=color, bgcolor=on, **attributes)  # type: ignore[arg-type]


@cache
def blend(first: str, second: str, fraction: float) -> str:
    return Color.parse(first).blend(Color.parse(second), fraction).hex6


@dataclass(frozen=True)
class Palette:
    name: str
    dark: bool
    background: str
    panel: str
    foreground: str
    muted: str
    faint: str
    accent: str
    green: str
    amber: str
    red: str
    purple: str
    plain: bool = False
    """NO_COLOR is set: colours are dropped, so only glyphs, bold, underline and reverse video show."""
    ranks: Mapping[int, int] = field(default_factory=dict, compare=False)
    """Each process's place by CPU time, so that the busiest ones never share a hue."""

    def ranking(self, ranks: Mapping[int, int]) -> "Palette":
        return replace(self, ranks=ranks)

    @cached_property
    def base(self) -> Style:
        return style("default", "default") if self.plain else style(self.foreground, self.background)

    @cached_property
    def bar(self) -> Style:
        return self.base if self.plain else style(self.foreground, self.panel)

    @cached_property
    def status(self) -> Style:
        return style(bold=True) if self.plain else style(self.foreground, blend(self.background, self.panel, 0.55))

    @cached_property
    def stale(self) -> Style:
        return style(dim=True) if self.plain else style(self.faint, self.background)

    def ink(self, role: str, **attributes: bool) -> Style:
        """Text in one of the colours above, by its name."""
        return style(getattr(self, role), **attributes)

    def cursor(self, focused: bool) -> Style:
        if self.plain:
            return style(reverse=True) if focused else style(underline=True)
        return style(on=blend(self.background, self.accent, 0.3 if focused else 0.1))

    def filled(self, color: str) -> Style:
        """A solid box with readable text on it."""
        return style(reverse=True) if self.plain else style(_ON_COLOUR, color)

    @cached_property
    def inverse(self) -> Style:
        return style(reverse=True, bold=True) if self.plain else style(self.background, self.accent, bold=True)

    def tint(self, role: str, fraction: float = 0.3) -> Style:
        """A background that leaves the glyphs on it readable."""
        return style(underline=True) if self.plain else style(on=blend(self.background, getattr(self, role), fraction))

    def hue_of(self, process_key: int | None) -> int:
        return self.ranks.get(process_key or 0, 0) % PROCESS_HUES

    def process_color(self, process_key: int | None) -> str:
        return self.muted if process_key is None else self.hue_color(self.hue_of(process_key))

    def hue_color(self, hue: int) -> str:
        """`hue` is below PROCESS_HUES."""
        return _PROCESS_HUES[hue] if self.dark else blend(_PROCESS_HUES[hue], "#000000", 0.15)

    def frame_color(self, kind: str, shade: int) -> str:
        """`shade` is below FLAME_SHADES."""
        return _FLAME_HUES[kind][shade]

    def change_color(self, change: float) -> str:
        """From blue at -1, through grey, to red at +1."""
        return blend("#c9cdd4", "#f2705f" if change > 0 else "#559ff0", round(min(abs(change), 1), 1))

    def theme(self) -> Theme:
        if self.plain:
            ansi = BUILTIN_THEMES["ansi-dark"]
            reverse = {"input-cursor-text-style": "reverse", "block-cursor-text-style": "reverse"}
            return replace(ansi, name=self.name, variables={**ansi.variables, **reverse})
        return Theme(
            name=self.name, dark=self.dark, primary=self.accent, secondary=self.purple, accent=self.accent,
            warning=self.amber, error=self.red, success=self.green, foreground=self.foreground,
            background=self.background, surface=self.background, panel=self.panel,
        )  # fmt: skip


DARK = Palette(
    "sysprof-dark", dark=True, background="#14171c", panel="#222731", foreground="#dde2ea", muted="#8d97a8",
    faint="#434b5a", accent="#6cb8ec", green="#4cc6a0", amber="#eab04a", red="#f07f5c", purple="#d994bb",
)  # fmt: skip
LIGHT = Palette(
    "sysprof-light", dark=False, background="#fcfcfa", panel="#e8ebef", foreground="#1f2630", muted="#5d6776",
    faint="#bcc3cd", accent="#0a6cb0", green="#00896a", amber="#b07400", red="#c74e12", purple="#a8487f",
)  # fmt: skip
PLAIN = replace(DARK, name="sysprof-plain", plain=True)

PALETTES = {palette.name: palette for palette in (DARK, LIGHT, PLAIN)}
