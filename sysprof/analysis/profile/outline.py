"""Walks the table that `call_tree` gives, one node's callees at a time."""

from typing import Any

import polars as pl

Node = dict[str, Any]


class Outline:
    def __init__(self, tree: pl.DataFrame) -> None:
        """Each node gains the number of its `callees`, and whether a search `matches_below` it."""
        callees = tree.group_by(node="parent").agg(callees=pl.len(), callees_match=(pl.col("matched_share") > 0).any())
        tree = tree.join(callees, on="node", how="left").with_columns(
            pl.col("callees").fill_null(0), matches_below=pl.col("callees_match").fill_null(False) & ~pl.col("matches")
        )
        self._by_parent = tree.sort(pl.col("parent").fill_null(-1), -pl.col("total_share"), "node")
        self._parents = self._by_parent["parent"].fill_null(-1).to_numpy()
        self.root: Node | None = self._by_parent.row(0, named=True) if tree.height else None
        self.schema = tree.schema

    def callees(self, node: Node) -> list[Node]:
        """The largest first."""
        return self._by_parent.slice(int(self._parents.searchsorted(node["node"])), node["callees"]).to_dicts()

    def hot_path(self, node: Node) -> list[Node]:
        """The nodes below this one, following the largest callee for as long as it outweighs its caller's self time."""
        path = []
        while (callees := self.callees(node)) and callees[0]["total_share"] >= node["self_share"]:
            node = callees[0]
            path.append(node)
        return path


def bottom_up_figures(inverted: pl.DataFrame, functions: pl.DataFrame) -> pl.DataFrame:
    """The rows of an inverted `call_tree`, with self and total as a table of functions has them.

    An inverted tree shares out self time: a row's `self_…` becomes the part of the top function's self time that came
    through these callers. Only the top functions have a `total_…`, which is taken from `top_functions`.
    """
    names, figures = ["function", "module", "inlined"], ["share", "ns", "samples"]
    totals = functions.select(*names, *(f"total_{figure}" for figure in figures), depth=pl.lit(1, pl.Int64))
    own = inverted.with_columns(pl.col(f"total_{figure}").alias(f"self_{figure}") for figure in figures)
    own = own.drop(f"total_{figure}" for figure in figures)
    return own.join(totals.unique(names), on=[*names, "depth"], how="left", nulls_equal=True, maintain_order="left")
