"""A flame graph with its root at the top: zoom, search, and an inverted view."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl
from rich.segment import Segment
from rich.style import Style

from sysprof import text
from sysprof.tui.cells import Line, fit
from sysprof.tui.history import Place
from sysprof.tui.host import Host, Key
from sysprof.tui.jobs import Request
from sysprof.tui.panes.columns import INLINED_MARK
from sysprof.tui.panes.pane import Row, Title
from sysprof.tui.panes.row_list import Drill, Listing
from sysprof.tui.queries import Query, Source
from sysprof.tui.theme import blend, style

_TRUNK_SHARE = 0.6
_NARROW_MARK = "░"

Path = tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class Boxes:
    """A call tree's nodes, each with its `left` and `right` cell."""

    nodes: dict[int, Row]
    levels: list[list[Row]]
    zoomed: Row | None

    def path(self, box: Row) -> Path:
        steps = []
        while box["parent"] is not None:
            steps.append((box["function"], box["module"]))
            box = self.nodes[box["parent"]]
        return tuple(reversed(steps))

    def children(self, box: Row) -> list[Row]:
        below = self.levels[box["depth"] + 1] if box["depth"] + 1 < len(self.levels) else []
        return [child for child in below if child["parent"] == box["node"]]

    def trunk_end(self) -> Row:
        """The deepest box that holds most of the whole."""
        box = self.levels[0][0]
        while child := next((c for c in self.children(box) if c["total_share"] > _TRUNK_SHARE), None):
            box = child
        return box

    def find(self, path: Path) -> Row:
        """The end of the path, or as much of it as there is."""
        box = self.levels[0][0]
        for step in path:
            child = next((c for c in self.children(box) if (c["function"], c["module"]) == step), None)
            if child is None:
                break
            box = child
        return box


def fetch_boxes(source: Source, query: Query, cells: int) -> Boxes:
    nodes = {node["node"]: node for node in source.rows(query).filter(pl.col("total_share") > 0).collect().to_dicts()}
    levels: list[list[Row]] = [[] for _ in range(1 + max((node["depth"] for node in nodes.values()), default=-1))]
    for node in nodes.values():
        levels[node["depth"]].append(node)
    if not levels:
        return Boxes({}, [], None)
    under: Any = dict(query.keywords).get("under", ())
    zoomed = Boxes(nodes, levels, None).find(under)
    for node in nodes.values():
        start = (node["offset_share"] - zoomed["offset_share"]) / zoomed["total_share"]
        end = start + node["total_share"] / zoomed["total_share"]
        node["left"], node["right"] = max(round(start * cells), 0), min(round(end * cells), cells)
        # A comparison has no self share, and so marks no narrow callees.
        own = node.get("self_share", node["total_share"]) / zoomed["total_share"]
        node["callees_left"] = round((start + own) * cells) if node["depth"] >= zoomed["depth"] else cells
    levels = [[node for node in level if node["right"] > node["left"]] for level in levels]
    return Boxes(nodes, [level for level in levels if level], zoomed)


def time_amount(node: Row) -> str:
    return (
        text.counted(node["total_samples"] or 0, "sample")
        if node["total_ns"] is None
        else text.duration(node["total_ns"])
    )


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
        self._searched: str | None = None
        self._steered = False

    @property
    def total(self) -> int:
        return len(self.data.levels) if self.data else 0

    @property
    def current(self) -> Row | None:
        return self._box

    @property
    def title(self) -> str:
        zoom = self.data.zoomed if self.data else None
        notes = ["inverted"] * bool(self.choice("inverted"))
        notes += [f"zoomed to {text.percent(zoom['total_share'])}"] if zoom and zoom["depth"] else []
        return " · ".join([super().title, *notes])

    def _query(self, **more: Hashable) -> Query:
        tree = self._tree(self.place)
        chosen = {name: self.choice(name) for name in ("inverted", "under", "search")}
        return Query.of(tree.selection, tree.origin, **dict(tree.keywords), **chosen, **more)

    def table_query(self) -> Query:
        return self._query()

    def request(self) -> Request:
        cells = max(self.width - 2, 1)
        return Request(fetch_boxes, (self._query(min_share=1 / cells), cells))

    def adapt(self, data: Boxes) -> None:
        if data is not self._adapted:
            self._adapted, self._box = data, data.find(self._path) if data.levels else None
            if data.levels and not (self._steered or self.choice("under")):
                # Start-up code can fill the screen with frames of full width, so start where the graph branches.
                trunk_end = data.trunk_end()
                self._box = trunk_end if trunk_end["depth"] > self.rows * 2 // 3 else data.levels[0][0]
                self.top = max(self._box["depth"] - self.rows // 3, 0)
            if (search := self.choice("search")) != self._searched:
                self._searched = search
                matches = [box for level in data.levels for box in level if box["matches"]]
                self._box = max(matches, key=lambda box: box["total_share"], default=self._box)
                self._steered |= bool(matches)
            if data.zoomed and self._box and self._box["depth"] <= data.zoomed["depth"]:
                # The frames above the zoomed one say little, so most of the height goes to those below.
                self.top = max(self._box["depth"] - 2, 0)
        if self._box:
            self._path = data.path(self._box)
            self.place_cursor(self._box["depth"])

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
        return self.chosen({"under": self._path})

    def _invert(self) -> None:
        self._path, self._steered = (), False
        self.host.go(self.chosen({"inverted": not self.choice("inverted"), "under": None}))

    def commands(self) -> list[Key]:
        return [
            Key("left h", self.once_listed(partial(self._step, -1)), "move", 6, "←↑↓→"),
            Key("right l", self.once_listed(partial(self._step, 1))),
            *super().commands(),
            self.search_key("part of a function's name"),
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
            edge = "▸" if chosen else "*" if box["matches"] and self.palette.plain else "▏"
            label = self.label(box) if cells > 3 else ""
            if len(label) + len(caption := self.caption(box)) + 4 < cells:
                label += f"  {caption}"
            line += [
                Segment(texture[x : box["left"]], faint),
                Segment(edge + fit(label, cells - 1), self._style(box, chosen)),
            ]
            x = box["right"]
        return [*line, Segment(texture[x:], faint)]

    def label(self, box: Row) -> str:
        return f"{INLINED_MARK if box['inlined'] else ''}{box['function']}"

    def caption(self, box: Row) -> str:
        return text.percent(box["total_share"])

    def color(self, box: Row) -> str:
        kind = "inlined" if box["inlined"] else "kernel" if box["kernel"] else "user" if box["module"] else "unnamed"
        return self.palette.frame_color(kind, box["function"])

    def _style(self, box: Row, chosen: bool) -> Style:
        palette = self.palette
        if chosen:
            return (
                style(bold=True, underline=True)
                if palette.plain
                else style(palette.background, palette.foreground, bold=True)
            )
        if box["matches"]:
            return palette.filled("#e08ad8") + style(bold=True)
        above_zoom = self.data and self.data.zoomed and box["depth"] < self.data.zoomed["depth"]
        if (above_zoom or self.choice("search")) and not palette.plain:
            return style(palette.foreground, blend(palette.background, self.color(box), 0.3), italic=box["inlined"])
        return palette.filled(self.color(box)) + style(italic=box["inlined"])

    def legend(self) -> list[Line]:
        if (search := self.choice("search")) and self.data and self.data.levels and not self.is_loading:
            found = f"{text.percent(self.data.levels[0][0]['matched_share'] or 0)} match “{search[:24]}”"
            return [[Segment(text.printable(found), self.palette.ink("purple", bold=True))]]
        shown = self.rows_in_view
        depths = [Segment(f"depth {shown.start}–{shown.stop - 1} of {self.total - 1}", self.palette.ink("muted"))]
        return [depths] * (self.total > self.rows) + self.color_legend()

    def color_legend(self) -> list[Line]:
        inlined = [[Segment(f"{INLINED_MARK} inlined", self.palette.ink("green"))]] * ("inlined" in self.place.choices)
        swatches = [self.swatch(self.palette.frame_color(kind, ""), kind) for kind in ("user", "kernel")]
        narrow = [Segment(f"{_NARROW_MARK} too narrow", self.palette.ink("muted"))]
        return [*inlined, *swatches * (not self.palette.plain), narrow]

    def swatch(self, color: str, label: str) -> Line:
        return [Segment("■ ", style(color)), Segment(label, self.palette.ink("muted"))]

    def status(self) -> str:
        if not (box := self._box):
            return ""
        where = [box["module"], "inlined" if box["inlined"] else "kernel" if box["kernel"] else None]
        return " · ".join([self.figures(box), box["function"], *(part for part in where if part)])

    def figures(self, box: Row) -> str:
        total = f"{text.percent(box['total_share'])} ({self._amount(box)})"
        return f"{total}, self {text.percent(box['self_share'])}"


def _distance(box: Row, other: Row) -> int:
    return int(max(other["left"] - box["right"], box["left"] - other["right"]))
