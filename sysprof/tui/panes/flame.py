"""A flame graph with its root at the top: zoom, search, and an inverted view."""

from collections.abc import Callable
from functools import partial

import polars as pl
from rich.segment import Segment
from rich.style import Style

from sysprof import text
from sysprof.tui.cells import Line, fit, fit_function, swatch
from sysprof.tui.host import Host, Key
from sysprof.tui.jobs import Request
from sysprof.tui.panes.columns import INLINED_MARK, frame_kind
from sysprof.tui.panes.flame_boxes import Boxes, Path, fetch_boxes
from sysprof.tui.panes.pane import SEARCH, Row, Title
from sysprof.tui.panes.row_list import Drill, Listing
from sysprof.tui.place import Choice, PaneId, Place
from sysprof.tui.queries import Query
from sysprof.tui.theme import Palette, blend, style

INVERTED = Choice("inverted", False)
ZOOMED_TO = Choice[Path]("zoomed_to", ())
SEARCH_HINT = "part of a function's name, or a regular expression"

_NARROW_MARK = "░"


def marking(place: Place, flame: PaneId, function: str | None) -> Place:
    """That flame graph zoomed out, with this function marked."""
    pattern = pl.escape_regex(function) if function else ""
    return place.choosing(SEARCH.of(flame), pattern).forgetting(ZOOMED_TO.of(flame))


def matched_legend(root: Row, search: str, palette: Palette) -> Line:
    found = f"{text.percent(root['matched_share'] or 0)} match “{search[:24]}”"
    return [Segment(text.printable(found), palette.ink("purple", bold=True))]


def time_amount(node: Row) -> str:
    if node["total_ns"] is None:
        return text.counted(node["total_samples"] or 0, "sample")
    return text.duration(node["total_ns"])


class Flame(Listing[Boxes]):
    def __init__(
        self,
        host: Host,
        id: str,
        title: Title,
        tree: Callable[[Place], Query],
        amount: Callable[[Row], str] = time_amount,
    ) -> None:
        """`amount` spells out a node's total."""
        super().__init__(host, id, title, Drill("zoom in", self._zoom))
        self._tree, self._amount = tree, amount
        self._path: Path = ()
        self._box: Row | None = None
        self._adapted: Boxes | None = None
        self._placed_for_rows = 0
        self._searched = ""
        self._steered = False

    @property
    def total(self) -> int:
        return len(self.data.levels) if self.data else 0

    @property
    def current(self) -> Row | None:
        return self._box

    @property
    def title(self) -> str:
        notes = [super().title]
        if self.choice(INVERTED):
            notes.append("inverted")
        if self.data and self.data.zoomed and self.data.zoomed["depth"]:
            notes.append(f"zoomed to {text.percent(self.data.zoomed['total_share'])}")
        return " · ".join(notes)

    def table_query(self) -> Query:
        chosen = {"inverted": self.choice(INVERTED), "under": self.choice(ZOOMED_TO), "search": self.choice(SEARCH)}
        return self._tree(self.place).also(**{keyword: value or None for keyword, value in chosen.items()})

    def request(self) -> Request:
        cells = max(self.width - 2, 1)
        return Request(fetch_boxes, (self.table_query().also(min_share=1 / cells), cells))

    def adapt(self, data: Boxes) -> None:
        # The height changes when a neighbouring pane gets its rows, which may be before or after this one does.
        if data is not self._adapted or (self.rows != self._placed_for_rows and not self._steered):
            self._adapted, self._placed_for_rows = data, self.rows
            self._box = self._first_box(data) if data.levels else None
        if self._box:
            self._path = data.path(self._box)
            self.place_cursor(self._box["depth"])

    def _first_box(self, data: Boxes) -> Row:
        """Where the cursor starts in a new graph. Also scrolls there."""
        box = data.find(self._path)
        if not (self._steered or self.choice(ZOOMED_TO)):
            # Start-up code can fill the screen with frames of full width, so start where the graph branches.
            trunk_end = data.trunk_end()
            box = trunk_end if trunk_end["depth"] > self.rows * 2 // 3 else data.levels[0][0]
            self.top = max(box["depth"] - self.rows // 3, 0)
        if (search := self.choice(SEARCH)) != self._searched:
            self._searched = search
            if matches := [match for level in data.levels for match in level if match["matches"]]:
                box, self._steered = max(matches, key=lambda match: match["total_share"]), True
        if data.zoomed and box["depth"] <= data.zoomed["depth"]:
            # The frames above the zoomed one say little, so most of the height goes to those below.
            self.top = max(box["depth"] - 2, 0)
        return box

    def _select(self, box: Row | None) -> None:
        if box:
            self._box, self._steered = box, True
            self.place_cursor(box["depth"])
        self.reload()

    def move_to(self, row: int) -> None:
        """Up to the caller, or down along the widest callees."""
        if not (self.data and (box := self._box)):
            return
        while box["depth"] > max(row, 0):
            box = self.data.nodes[box["parent"]]
        while box["depth"] < min(row, self.total - 1):
            below = self.data.children(box) or self.data.levels[box["depth"] + 1]
            nearest = min(below, key=partial(_distance, box))
            box = max(self.data.children(box), key=lambda child: child["total_share"], default=nearest)
        self._select(box)

    def _step(self, boxes: int) -> None:
        if self.data and self._box:
            level = self.data.levels[self._box["depth"]]
            index = [box["node"] for box in level].index(self._box["node"]) + boxes
            self._select(level[min(max(index, 0), len(level) - 1)])

    def point_at(self, x: int, y: int) -> bool:
        level = self.data.levels[self.top + y] if self.data and self.top + y in self.rows_in_view else []
        box = next((box for box in level if box["left"] <= x - 1 < box["right"]), None)
        self._select(box)
        return box is not None

    def _zoom(self, _place: Place, _box: Row) -> Place:
        return self.chosen(ZOOMED_TO, self._path)

    def _invert(self) -> None:
        self._path, self._steered = (), False
        self.host.go(self.chosen(INVERTED, not self.choice(INVERTED)).forgetting(self.own(ZOOMED_TO)))

    def commands(self) -> list[Key]:
        return [
            Key("left h", self.once_listed(partial(self._step, -1)), "move", 6, "←↑↓→"),
            Key("right l", self.once_listed(partial(self._step, 1))),
            *super().commands(),
            self.search_key(SEARCH_HINT),
            Key("i", self._invert, "invert", 3, title="Invert the flame graph"),
        ]

    def paint(self, data: Boxes) -> list[Line]:
        if not data.levels:
            return self.note("Nothing in this selection.")
        depths = range(self.top, min(self.top + self.rows, self.total + 1))
        return self.with_scroll_bar([self._level(data, depth) for depth in depths])

    def _level(self, data: Boxes, depth: int) -> Line:
        """Blank space under a box reads as its self time, so callees too narrow to draw leave a texture."""
        gaps = [" "] * data.levels[0][0]["right"]
        for caller in data.levels[depth - 1] if depth else ():
            for cell in range(caller["callees_left"], caller["right"]):
                gaps[cell] = _NARROW_MARK
        texture, faint = "".join(gaps), self.palette.ink("faint")
        line, x = [Segment(" ")], 0
        for box in data.levels[depth] if depth < self.total else ():
            cells, chosen = box["right"] - box["left"], box is self._box and self.focused
            line += [
                Segment(texture[x : box["left"]], faint),
                Segment(self._edge(box, chosen) + self._label(box, cells - 1), self._style(box, chosen)),
            ]
            x = box["right"]
        return [*line, Segment(texture[x:], faint)]

    def _edge(self, box: Row, chosen: bool) -> str:
        if chosen:
            return "▸"
        return "*" if box["matches"] and self.palette.plain else "▏"

    def _label(self, box: Row, cells: int) -> str:
        if cells < 3:
            return " " * cells
        mark, caption = self.mark(box), self.caption(box)
        if len(mark) + len(box["function"]) + len(caption) + 3 < cells:
            return fit(f"{mark}{box['function']}  {caption}", cells)
        return mark + fit_function(box["function"], cells - len(mark))

    def mark(self, box: Row) -> str:
        """What stands before a box's name."""
        return INLINED_MARK if box["inlined"] else ""

    def caption(self, box: Row) -> str:
        return text.percent(box["total_share"])

    def color(self, box: Row) -> str:
        return self.palette.frame_color(frame_kind(box), box["shade"])

    def _style(self, box: Row, chosen: bool) -> Style:
        palette = self.palette
        if chosen and palette.plain:
            return style(bold=True, underline=True)
        if chosen:
            return style(palette.background, palette.foreground, bold=True)
        if box["matches"]:
            return palette.filled("#e08ad8") + style(bold=True)
        above_zoom = self.data and self.data.zoomed and box["depth"] < self.data.zoomed["depth"]
        if (above_zoom or self.choice(SEARCH)) and not palette.plain:
            return style(palette.foreground, blend(palette.background, self.color(box), 0.3), italic=box["inlined"])
        return palette.filled(self.color(box)) + style(italic=box["inlined"])

    def legend(self) -> list[Line]:
        if (search := self.choice(SEARCH)) and self.data and self.data.levels and not self.is_loading:
            return [matched_legend(self.data.levels[0][0], search, self.palette)]
        if self.total <= self.rows:
            return self.color_legend()
        shown = self.rows_in_view
        depths = f"depth {shown.start}–{shown.stop - 1} of {self.total - 1}"
        return [[Segment(depths, self.palette.ink("muted"))], *self.color_legend()]

    def color_legend(self) -> list[Line]:
        palette = self.palette
        kinds = {frame_kind(box) for level in self.data.levels for box in level} if self.data else set()
        items = [[Segment(f"{INLINED_MARK} inlined", palette.ink("green"))]] if "inlined" in kinds else []
        if not palette.plain:
            named = (kind for kind in ("Python", "user", "kernel") if kind in kinds)
            items += [swatch(palette.frame_color(kind, 0), kind, palette) for kind in named]
        return [*items, [Segment(f"{_NARROW_MARK} too narrow", palette.ink("muted"))]]

    def status(self) -> str:
        if not (box := self._box):
            return ""
        kind = frame_kind(box)
        parts = self.figures(box), box["function"], box["module"], kind if kind in ("inlined", "kernel") else None
        return " · ".join(part for part in parts if part)

    def figures(self, box: Row) -> str:
        total = f"{text.percent(box['total_share'])} ({self._amount(box)})"
        return f"{total}, self {text.percent(box['self_share'])}"


def _distance(box: Row, other: Row) -> int:
    return int(max(other["left"] - box["right"], box["left"] - other["right"]))
