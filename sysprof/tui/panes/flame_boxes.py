"""Lays a call tree out on cells, for a flame graph. This runs in a worker."""

import zlib
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from sysprof.tui.panes.pane import Row
from sysprof.tui.queries import Query, Source
from sysprof.tui.theme import FLAME_SHADES

Path: TypeAlias = tuple[tuple[str, str | None], ...]
"""The function and module of each node from the root down."""

_TRUNK_SHARE = 0.6


@dataclass(frozen=True)
class Boxes:
    """A call tree's nodes, each with its `left` and `right` cell, and its `shade`."""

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
    nodes = {
        node["node"]: node for node in source.shown_rows(query).filter(pl.col("total_share") > 0).collect().to_dicts()
    }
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
    _choose_shades(levels, nodes)
    return Boxes(nodes, [level for level in levels if level], zoomed)


def _choose_shades(levels: list[list[Row]], nodes: dict[int, Row]) -> None:
    """A function keeps its own shade, unless the box above it or the one to its left has that."""
    for level in levels:
        left = None
        for box in level:
            taken = left, nodes.get(box["parent"], {}).get("shade")
            own = zlib.crc32(box["function"].encode(errors="replace"))
            shades = ((own + step) % FLAME_SHADES for step in range(FLAME_SHADES))
            left = box["shade"] = next(shade for shade in shades if shade not in taken)
