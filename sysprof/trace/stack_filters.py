"""Filters on stacks. A View carries them, and every analysis of stacks obeys them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeAlias

import polars as pl

from sysprof.errors import Error
from sysprof.trace.ancestors import marked_or_below
from sysprof.trace.frame_names import frame_names
from sysprof.trace.store import Store

Patterns: TypeAlias = str | Iterable[str] | None

KERNEL = "^kernel$"
"""A pattern for all of the kernel, with its modules and drivers."""

_KEPT_FOCUSES = 4


@dataclass(frozen=True)
class StackFilters:
    focus: tuple[str, ...] = ()
    """A stack is kept if each of these matches one of its frames."""
    hide: tuple[str, ...] = ()
    """A frame that matches one of these is taken out of its stack, so its time goes to its caller."""
    collapse_recursion: bool = False
    """A function that calls itself appears once."""
    own_code: bool = False
    """Self time goes to the function that a user can act on. `analysis/profile/charges.py` has the rule."""

    def added(
        self, focus: Patterns, hide: Patterns, collapse_recursion: bool | None, own_code: bool | None
    ) -> "StackFilters":
        """These filters and more. A switch that is None stays as it is."""
        return replace(
            self,
            focus=self.focus + _checked("focus", focus),
            hide=self.hide + _checked("hide", hide),
            collapse_recursion=self.collapse_recursion if collapse_recursion is None else collapse_recursion,
            own_code=self.own_code if own_code is None else own_code,
        )


def text_matches(names: pl.Expr, pattern: str, *, any_case: bool = False) -> pl.Expr:
    """Whether each name contains `pattern`, as plain text or as a regular expression.

    Names such as `operator[]` are full of signs that mean something else in a regular expression.
    """
    flags = "(?i)" if any_case else ""
    found = names.str.contains(flags + pl.escape_regex(pattern))
    if _is_regex(pattern):
        found |= names.str.contains(flags + pattern)
    return found.fill_null(False)


def frame_matches(pattern: str) -> pl.Expr:
    """For rows of names: whether the function or the module matches. The kernel's also go by the word `kernel`."""
    names = pl.col("function"), pl.col("module"), pl.when("kernel").then(pl.lit("kernel"))
    return pl.any_horizontal(text_matches(name, pattern) for name in names)


def unmatched(store: Store, filters: StackFilters, *, inlined: bool = False) -> list[str]:
    """The patterns that match no frame of the whole recording, and so are likely to be slips."""
    return [pattern for pattern in filters.focus + filters.hide if not _marked_frames(store, pattern, inlined).any()]


def focused(rows: pl.LazyFrame, store: Store, filters: StackFilters, *, inlined: bool = False) -> pl.LazyFrame:
    """Those keyed rows that pass the focus, by their `stack_id`, or by their own `frame_id` if they have one."""
    for pattern in filters.focus:
        marks = store.cached("focus_marks", lambda: lru_cache(_KEPT_FOCUSES)(_focus_marks))
        frame_ids, stack_ids = marks(store, pattern, inlined)
        passes = pl.col("stack_id").is_in(stack_ids.implode())
        if "frame_id" in rows.collect_schema():
            passes |= pl.col("frame_id").is_in(frame_ids.implode())
        rows = rows.filter(passes)
    return rows


def _focus_marks(store: Store, pattern: str, inlined: bool) -> tuple[pl.Series, pl.Series]:
    """The ids of the frames that match, and of the stacks through them."""
    frames, nodes = _marked_frames(store, pattern, inlined), store.frame("nodes")
    through = marked_or_below(nodes["parent"].to_numpy(), frames.gather(nodes["frame_id"]).to_numpy())
    return frames.arg_true().cast(pl.Int32), (nodes["is_stack"] & pl.Series(through)).arg_true().cast(pl.Int32)


def _marked_frames(store: Store, pattern: str, inlined: bool) -> pl.Series:
    marked = frame_names(store).select(frame_matches(pattern)).to_series()
    if inlined:
        lines = store.frame("source_lines").filter("inlined", text_matches(pl.col("function"), pattern))
        marked = marked.scatter(lines["frame_id"].unique().sort(), True)
    return marked


def _checked(keyword: str, patterns: Patterns) -> tuple[str, ...]:
    if patterns is None:
        return ()
    listed = tuple(patterns) if isinstance(patterns, Iterable) and not isinstance(patterns, str) else (patterns,)
    for pattern in listed:
        if not isinstance(pattern, str) or not pattern:
            raise Error(f"{keyword}={pattern!r} is not possible. Give a name or a regular expression, as text.")
    return listed


def _is_regex(pattern: str) -> bool:
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError:
        return False
    return True
