"""An SVG picture, and how it goes into a notebook or a page."""

from dataclasses import dataclass, field
from html import escape

from sysprof.text import printable

_MOST_HEIGHT_PX = 640


@dataclass(frozen=True)
class Picture:
    """What `flame_graph` and `timeline` give. A notebook shows it when it is the last value of a cell.

    Example:
        >>> Path("timeline.svg").write_text(sysprof.export.timeline(trace).svg, "utf-8")

    Args:
        title: What it shows.
        svg: The whole picture, as the text of an SVG file.
        height_px: Its height.
    """

    title: str
    svg: str = field(repr=False)
    height_px: int = field(repr=False)

    def _repr_svg_(self) -> str:
        """For viewers that run no scripts."""
        return self.svg

    def _repr_html_(self) -> str:
        """In a frame of its own, so that its script, styles and keys meet nothing else of the page."""
        page = f'<!doctype html><body style="margin:0;display:grid;grid-template-columns:100%">{self.svg}'
        quoted = page.replace("&", "&amp;").replace("'", "&#39;")
        return (
            f'<iframe title="{as_text(self.title)}" sandbox="allow-scripts allow-modals" '
            f"style=\"width:100%;height:{min(self.height_px, _MOST_HEIGHT_PX)}px;border:0\" srcdoc='{quoted}'></iframe>"
        )


def as_text(name: str, most_characters: int | None = None) -> str:
    """An untrusted name for XML or HTML. XML cannot hold the two characters that `printable` lets through."""
    if most_characters is not None and len(name) > most_characters:
        name = name[: most_characters - 1] + "…"
    return escape(printable(name)).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
