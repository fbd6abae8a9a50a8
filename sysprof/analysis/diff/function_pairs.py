"""Gives the functions of two traces the same labels, across rebuilds and address randomisation."""

import numpy as np
import polars as pl

from sysprof.analysis.profile.call_tree import Array
from sysprof.analysis.profile.labels import numbered

# What compilers add to the name of a function's copy or piece, plain and as demanglers spell it, and Rust's hash.
_CLONE = r"\.(?:constprop|isra|part|cold|lto_priv|localalias|llvm|__uniq|specialized)(?:\.\d+)*"
_UNSTABLE = rf"(?: \[clone (?:{_CLONE})+\]| \((?:{_CLONE})+\)|{_CLONE}|::h[0-9a-f]{{16}})+$"
# The files in which a JIT compiler names its code carry the process id.
_JIT_FILE = r"^(perf|jit|jitted)-\d+(?:-\d+)?\.(map|dump|so)$"
# Every program has these, so sharing them says nothing.
_COMMON = ("main", "_start", "_init", "_fini", "wmain", "mainCRTStartup", "DllMain")
_MOST_MODULES_PER_FUNCTION = 16


def matched(before: pl.DataFrame, after: pl.DataFrame) -> tuple[pl.DataFrame, Array, Array]:
    """From two `Labels.names`, one table of names for both, and the new label for each of their old ones."""
    before, after = _stable(before[1:]), _stable(after[1:])
    before = before.with_columns(pl.col("module").replace(_renamed_modules(before, after)))
    function = pl.when("known").then("function").otherwise(pl.col("module") + "+?")
    names, labels = numbered(pl.concat([before, after]).with_columns(function=function))
    return names, np.append(0, labels[: before.height]), np.append(0, labels[before.height :])


def comparable(functions: pl.DataFrame) -> pl.DataFrame:
    """Rows with `function` and `module`, under names that hold from one machine or build to the next."""
    is_place = pl.col("function").str.contains(r"(?:^|\+)0x[0-9a-f]+$")
    by_module = pl.when(is_place).then(pl.col("module") + "+?").otherwise("function").alias("function")
    return _stable(functions).with_columns(by_module)


def stable_name(function: pl.Expr) -> pl.Expr:
    """A function's name without what a rebuild changes."""
    return function.str.replace(_UNSTABLE, "")


def _stable(names: pl.DataFrame) -> pl.DataFrame:
    return names.with_columns(stable_name(pl.col("function")), pl.col("module").str.replace(_JIT_FILE, "${1}-PID.${2}"))


def _renamed_modules(before: pl.DataFrame, after: pl.DataFrame) -> dict[str, str]:
    """Pairs a module that only one trace has with one that only the other has, if most of the smaller is in both."""

    def lone(names: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
        rows = names.filter("known", ~pl.col("function").is_in(_COMMON)).select("function", "module").drop_nulls()
        rows = rows.unique().join(other.select("module").unique(), on="module", how="anti")
        rows = rows.filter(pl.len().over("function") <= _MOST_MODULES_PER_FUNCTION)
        return rows.with_columns(functions=pl.len().over("module"))

    shared = lone(before, after).join(lone(after, before), on="function", suffix="_after")
    pairs = shared.group_by("module", "module_after", "functions", "functions_after").len()
    pairs = pairs.filter(2 * pl.col("len") > pl.min_horizontal("functions", "functions_after"))
    renamed: dict[str, str] = {}
    taken = set()
    for old, new, *_ in pairs.sort("len", "module", "module_after", descending=[True, False, False]).iter_rows():
        if old not in renamed and new not in taken:
            renamed[old] = new
            taken.add(new)
    return renamed
