"""Narrows a View to the threads that the keywords of `Trace.only` name."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import polars as pl

from sysprof.errors import Error
from sysprof.trace.cgroups import cgroup_names, processes_in
from sysprof.trace.schema import TEXT, WHO
from sysprof.trace.spelling import offer
from sysprof.trace.store import Store
from sysprof.trace.view import View

_ROLES = ("command", "recorder")


Choice: TypeAlias = dict[str, pl.Series]


def checked(wanted: Mapping[str, object]) -> Choice:
    """`wanted` has a value, several or None for any of the *who* columns, `role` and `cgroup`."""
    choice = {}
    for keyword, value in wanted.items():
        if value is not None:
            values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            try:
                choice[keyword] = pl.Series(values, dtype=WHO.get(keyword, TEXT)).drop_nulls()
            except (TypeError, OverflowError) as error:
                raise Error(f"{value!r} is not a valid {keyword}.") from error
    return choice


def only(view: View, choice: Choice) -> View:
    for keyword, values in choice.items():
        if keyword == "role":
            keyword, values = "process_key", keys_in_role(view.store, *values)
        elif keyword == "cgroup":
            keyword, values = "process_key", processes_in(view.store, values)
        view = view.only(pl.col(keyword).is_in(values.implode()))
    return view


def keys_in_role(store: Store, *roles: str) -> pl.Series:
    return store.frame("processes").filter(pl.col("role").is_in(roles))["process_key"]


def known(store: Store, column: str) -> pl.Series:
    """Every value that a *who* column has in the whole recording."""
    tables = ("identities", "threads" if column == "tid" else "processes")
    return pl.concat(store.frame(table)[column] for table in tables).drop_nulls().unique(maintain_order=True)


def first_slip(store: Store, choice: Choice) -> str | None:
    """A sentence about the first name or number that the recording does not have at all."""
    for keyword, values in choice.items():
        match keyword, _unknown(store, keyword, values):
            case "process", [name, *_]:
                return f"No process is named {name!r}. {offer(name, known(store, keyword).to_list())}"
            case "cgroup", [name, *_]:
                return f"No process is in a cgroup or container named {name!r}. {offer(name, cgroup_names(store))}"
            case "role", [role, *_]:
                return f"There is no role {role!r}. The roles are {' and '.join(_ROLES)}."
            case _, [number, *_]:
                return f"This trace has no {keyword} {number}."
    return None


def _unknown(store: Store, keyword: str, values: pl.Series) -> list[Any]:
    if keyword == "role":
        return [role for role in values if role not in _ROLES]
    if keyword == "cgroup":
        return [name for name in values if processes_in(store, [name]).is_empty()]
    if keyword in ("pid", "tid", "process"):
        return values.filter(~values.is_in(known(store, keyword).implode())).to_list()
    return []
