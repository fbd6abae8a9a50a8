"""The keys of a pane that is made from many stacks: filters, and inlined functions."""

from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from sysprof.short_names import shortened
from sysprof.trace.stack_filters import KERNEL, StackFilters, unmatched
from sysprof.trace.trace import view_of
from sysprof.tui.host import Key, Option, Question
from sysprof.tui.panes.pane import Pane
from sysprof.tui.place import INLINED, STACKS
from sysprof.tui.selection import pattern_text

_NAME_CELLS = 32


def stack_keys(pane: Pane[Any]) -> list[Key]:
    return [*filter_keys(pane), inlined_key(pane)]


def inlined_key(pane: Pane[Any]) -> Key:
    shown = pane.place.choice(INLINED)
    toggle = partial(pane.host.go, pane.place.choosing(INLINED, not shown))
    return Key("n", toggle, "hide inlined" if shown else "inlined", 5, title="Show or hide inlined functions")


def filter_keys(pane: Pane[Any]) -> list[Key]:
    def ask() -> None:
        hint = "choose above, or type a name or a regular expression"
        pane.host.ask(Question("Filter", hint=hint, options=partial(_options, pane), heading="Filter the stacks"))

    filters = pane.place.choice(STACKS)
    return [
        Key("F", pane.once_current(ask), "filter", 2, title="Filter the stacks"),
        Key("K", partial(_choose, pane, _kernel_toggled(filters)), title="Hide or show the kernel's frames"),
    ]


def _choose(pane: Pane[Any], filters: StackFilters) -> None:
    pane.host.go(pane.place.choosing(STACKS, filters))


def _choose_typed(pane: Pane[Any], filters: StackFilters) -> None:
    _choose(pane, filters)
    store, inlined = view_of(pane.host.source.trace).store, pane.place.choice(INLINED)
    if slips := unmatched(store, filters, inlined=inlined):
        pane.host.say(f"No function or module matches “{slips[-1]}”. Esc takes the filter back.", failed=True)


def _without(patterns: tuple[str, ...], pattern: str) -> tuple[str, ...]:
    return tuple(other for other in patterns if other != pattern)


def _kernel_toggled(filters: StackFilters) -> StackFilters:
    return replace(filters, hide=_without(filters.hide, KERNEL) if KERNEL in filters.hide else (*filters.hide, KERNEL))


def _options(pane: Pane[Any], typed: str) -> list[Option]:
    filters, row = pane.place.choice(STACKS), pane.current or {}

    def option(label: str, detail: str, **changes: Any) -> Option:
        choose = _choose_typed if typed.strip() else _choose
        return Option(label, "", detail, partial(choose, pane, replace(filters, **changes)))

    def focus_and_hide(pattern: str, name: str) -> list[Option]:
        return [
            option(f"Focus on {name}", "keep only the stacks through it", focus=(*filters.focus, pattern)),
            option(f"Hide {name}", "its time goes to its callers", hide=(*filters.hide, pattern)),
        ]

    if pattern := typed.strip():
        return focus_and_hide(pattern, f"“{pattern}”")
    options = []
    if row.get("function") and row.get("module"):
        options += focus_and_hide(f"^{pl.escape_regex(row['function'])}$", shortened(row["function"], _NAME_CELLS))
    if row.get("module") and not row.get("kernel"):
        options += focus_and_hide(f"^{pl.escape_regex(row['module'])}$", f"module {row['module']}")
    if KERNEL not in filters.hide:
        options.append(
            option("Hide the kernel", "its time goes to the code that called it (K)", hide=(*filters.hide, KERNEL))
        )
    if filters.collapse_recursion:
        options.append(option("Show recursion in full", "", collapse_recursion=False))
    else:
        options.append(
            option("Collapse recursion", "a function that calls itself appears once", collapse_recursion=True)
        )
    if filters.own_code:
        options.append(option("Show native frames", "also the interpreter's, and code without names", own_code=False))
    else:
        options.append(option("Show own code", "charge Python functions and named callers", own_code=True))
    for pattern in filters.focus:
        options.append(option(f"Stop focusing on {pattern_text(pattern)}", "", focus=_without(filters.focus, pattern)))
    for pattern in filters.hide:
        options.append(option(f"Stop hiding {pattern_text(pattern)}", "", hide=_without(filters.hide, pattern)))
    return options
