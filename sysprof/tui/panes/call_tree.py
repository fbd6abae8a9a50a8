"""A call tree as a table whose rows open and close, top-down or bottom-up."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl
from rich.segment import Segment

from sysprof import analysis, text
from sysprof.analysis.profile.outline import Outline, bottom_up_figures
from sysprof.tui.cells import Line
from sysprof.tui.host import Host, Key
from sysprof.tui.jobs import Request
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.columns import Column
from sysprof.tui.panes.flame import INVERTED, SEARCH_HINT, matched_legend
from sysprof.tui.panes.flame_boxes import Path
from sysprof.tui.panes.pane import SEARCH, Row, Title
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.table import SEEK, Page, Seek, Table, text_widths
from sysprof.tui.place import Choice, Place
from sysprof.tui.queries import Query, Source
from sysprof.tui.theme import Palette

OPENED = Choice[frozenset[Path] | None]("opened", None)
"""Until the user opens or closes a row: the way to a search's matches, or else the hot path."""

_LEAST_SHARE = 0.0005
_NAME = Column("function", "Function", 24, grow=4, searched=True, comfort=36, extra=60)


@dataclass(frozen=True)
class OpenRows(Page):
    outline: Outline
    nodes: list[Row]
    """For each row, its node with its `path` and whether it `is_open`."""


def _fetch(source: Source, query: Query, opened: frozenset[Path] | None) -> OpenRows:
    outline, keywords = Outline(source.shown_rows(query).collect()), dict(query.keywords)
    is_open = _opened_at_first(outline, keywords) if opened is None else lambda node: node["path"] in opened
    nodes: list[Row] = []
    pending: list[Row] = [outline.root | {"path": ()}] if outline.root else []
    while pending:
        node = pending.pop()
        node["is_open"] = node["callees"] > 0 and (node["parent"] is None or is_open(node))
        nodes.append(node)
        if node["is_open"]:
            pending += [callee | {"path": _below(node["path"], callee)} for callee in reversed(outline.callees(node))]
    rows = pl.DataFrame(nodes, schema=outline.schema).with_columns(is_open=pl.Series([n["is_open"] for n in nodes]))
    if keywords.get("inverted"):
        shared = {name: keywords.get(name) for name in ("of", "event", "inlined")}
        rows = bottom_up_figures(
            rows, source.rows(Query.of(query.selection, analysis.top_functions, **shared)).collect()
        )
    return OpenRows(query, rows, 0, rows.height, text_widths(rows), outline, nodes)


def _opened_at_first(outline: Outline, keywords: Row) -> Callable[[Row], bool]:
    if keywords.get("search"):
        return lambda node: node["matches_below"]
    hot_path = outline.hot_path(outline.root) if outline.root and not keywords.get("inverted") else []
    hot_callers = {node["parent"] for node in hot_path}
    return lambda node: node["node"] in hot_callers


def _below(path: Path, callee: Row) -> Path:
    return (*path, (callee["function"], callee["module"]))


class CallTree(Table):
    is_sortable = False

    def __init__(self, host: Host, id: str, title: Title, tree: Callable[[Place], Query]) -> None:
        shown = [
            column.share("total_share", "Total", bar=5),
            column.duration("total_ns", "Time", spare=2),
            column.share("self_share", "Self"),
            column.duration("self_ns", "Time", spare=4),
            replace(_NAME, draw=self._draw_name),
            column.module(spare=3),
        ]
        super().__init__(host, id, title, lambda place, _row: tree(place), shown, Drill("fold", self._toggled))
        self._tree = tree
        self._followed: Query | None = None

    @property
    def title(self) -> str:
        return f"{super().title} · {'bottom-up' if self.choice(INVERTED) else 'top-down'}"

    @property
    def _open_rows(self) -> OpenRows | None:
        return self.data if isinstance(self.data, OpenRows) and self.cursor < self.total else None

    def table_query(self) -> Query:
        inverted, search = self.choice(INVERTED), self.choice(SEARCH)
        return self._tree(self.place).also(inverted=inverted or None, search=search or None, min_share=_LEAST_SHARE)

    def request(self) -> Request:
        return Request(_fetch, (self.table_query(), self.choice(OPENED)))

    def searching(self, text: str) -> Place:
        return super().searching(text).forgetting(self.own(OPENED), self.own(SEEK))

    def adapt(self, data: Page) -> None:
        super().adapt(data)
        if data.query != self._followed and self.choice(OPENED) is None and data.total:
            # The row that the opened ones lead to: the largest match, or the end of the hot path.
            target = data.rows["matches"] if self.choice(SEARCH) else ~data.rows["is_open"]
            self.place_cursor(int(target.arg_max() or 0))
            self.top = max(min(self.cursor - self.rows // 2, self.total - self.rows), 0)
        self._followed = data.query

    def _opening(self, opened: set[Path], closed: Path | None = None) -> Place:
        shown = {node["path"] for node in self._open_rows.nodes if node["is_open"]} if self._open_rows else set()
        return self.chosen(OPENED, frozenset((shown | opened) - {closed}))

    def _toggled(self, _place: Place, _row: Row) -> Place:
        if not self._open_rows:
            return self.place
        node = self._open_rows.nodes[self.cursor]
        return self._opening(set(), node["path"]) if node["is_open"] else self._opening({node["path"]})

    def drill(self) -> None:
        if (row := self.current) and row["callees"]:
            self.host.go(self._toggled(self.place, row), "folding")

    def _go_in(self) -> None:
        if (row := self.current) and row["is_open"]:
            self.move(1)
        else:
            self.drill()

    def _go_out(self) -> None:
        if not (self.data and (row := self.current)) or row["parent"] is None:
            return
        if row["is_open"]:
            self.drill()
        else:
            self.move_to(self.data.index_of({"node": row["parent"]}))

    def _open_hot_path(self) -> None:
        if not self._open_rows:
            return
        end = self._open_rows.nodes[self.cursor]
        path, opened = end["path"], set()
        for callee in self._open_rows.outline.hot_path(end):
            opened.add(path)
            path, end = _below(path, callee), callee
        self.host.go(self._opening(opened).choosing(self.own(SEEK), Seek(node=end["node"])), "folding")

    def _invert(self) -> None:
        self.host.go(self.chosen(INVERTED, not self.choice(INVERTED)).forgetting(self.own(OPENED), self.own(SEEK)))

    def commands(self) -> list[Key]:
        other_way = "top-down" if self.choice(INVERTED) else "bottom-up"
        return [
            self.search_key(SEARCH_HINT),
            Key("*", self.once_current(self._open_hot_path), "hot path", 1, title="Open the hot path"),
            Key("i", self._invert, other_way, 2, title="Turn the call tree over"),
            Key("right l", self.once_current(self._go_in)),
            Key("left h", self.once_current(self._go_out)),
            Key("space", self.once_current(self.drill)),
            *super().commands(),
        ]

    def _draw_name(self, row: Row, width: int, palette: Palette) -> Line:
        """A deep tree is shifted left, so that the rows around the cursor keep room for their names."""
        most = width // 3
        shift = max((self.current or row)["depth"] + 2 - most, 0)
        indent = min(row["depth"] - shift, most + 2)
        guide = "‹" if indent < 0 else " " * indent
        handle = "− " if row["is_open"] else "+ " if row["callees"] else "  "
        name = column.function_cell(row, "function", width - len(guide) - 2, palette)
        if row["matches"]:
            name = [Segment(name[0].text, palette.ink("purple", bold=True))]
        return [Segment(guide + handle, palette.ink("muted")), *name]

    def legend(self) -> list[Line]:
        if (search := self.choice(SEARCH)) and self.data and (root := self.data.row(0)) and not self.is_loading:
            return [matched_legend(root, search, self.palette)]
        return [[Segment(f"rows from {_LEAST_SHARE:.2%}", self.palette.ink("muted"))]]

    def status(self) -> str:
        if not (row := self.current):
            return ""
        figures = [f"{kind} {text.percent(row[f'{kind}_share'])}" for kind in ("total", "self") if row[f"{kind}_share"]]
        return " · ".join(part for part in (", ".join(figures), row["function"], row["module"]) if part)
