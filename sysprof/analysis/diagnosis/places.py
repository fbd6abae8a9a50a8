"""Where in a program the time went: the functions to name in a finding."""

import re
from dataclasses import dataclass

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.stack_labels import frames_with_modules
from sysprof.analysis.profile.charges import STANDS_IN
from sysprof.trace.frame_names import is_python
from sysprof.trace.schema import KEY
from sysprof.trace.stack_walks import first_marked
from sysprof.trace.store import Store

# Code that the user did not write, and cannot change: where it lies, and what runtimes call their own.
_LIBRARY_MODULE = (
    r"(?i)^(?:(?:libc|libm|libpthread|libstdc\+\+|libjvm|libjava|libnode|libcoreclr|ld)[.-]|(?:lib)?python[\d.]*(?:\.so|$)"
    r"|node$|\[vdso|(?:ntdll|kernelbase|kernel32|win32u|user32|wow64\w*)\.dll)"
)
_LIBRARY_PATH = (
    r"(?i)^(?:/usr)?/lib\w*/(?:[\w-]+-linux-\w+/)?lib[^/]*\.so|\\windows\\(?:system32|syswow64|winsxs)\\"
    r"|[/\\]lib[/\\]python[\d.]*t?[/\\]|[/\\](?:site|dist)-packages[/\\]|^<frozen"
)
_LIBRARY_FUNCTION = (
    r"^(?:(?:runtime|syscall|sync|internal|os|net|io|bufio|bytes|strings|strconv|fmt|reflect|regexp|sort|slices|maps|math"
    r"|time|crypto|hash|compress|encoding|database|context|unicode|container|vendor|log)[./]"
    r"|<?(?:std|core|alloc|tokio|v8|node)::"
    r"|Builtins?[_:]|BytecodeHandler:|Interpreter$|(?:[\w.\[\]]+ )?L?(?:java|jdk|sun)[./])"
    r"| node:|/node_modules/|^py::.*(?:/lib/python|<frozen)"
)
_LONGEST_NAME = 80
# A caller is named beside its callee if it accounts for this much of the time.
_CALLER_SHARE = 0.3
_NEARLY_ALL = 0.95
_LEAST_PYTHON_SHARE = 0.1


@dataclass(frozen=True)
class Place:
    function: str | None
    module: str | None
    share: float
    callee: str | None = None
    """The library's function that it was mostly in; or, where there are no names, the library."""
    is_nearest: bool = False
    """The code itself has no name, and `function` is its nearest caller that has one."""
    inner_share: float = 1.0
    """How much of its time was in the callee, or in the code without a name."""

    def __str__(self) -> str:
        if not self.function:
            callee = f" and what it calls in {shortened(self.callee)}" if self.callee else ""
            return f"{shortened(self.module or '')}{callee} (no symbols)"
        name = shortened(_plain(self.function))
        inner = shortened(_plain(self.callee)) if self.callee else "unnamed code" if self.is_nearest else None
        if inner is None:
            return name
        return f"{inner} under {name}" if self.inner_share >= _NEARLY_ALL else f"{name} (mostly in {inner})"


def _plain(function: str) -> str:
    """V8 and `-X perf` put a prefix and a whole path around a name."""
    return re.sub(r"^(?:JS:[*~^+]?|py::)(\S+?)[ :](?:.*/)?([^/]+)$", r"\1 (\2)", function)


def shortened(name: str) -> str:
    """The middle goes, since a path or a qualified name says most at its end."""
    half = _LONGEST_NAME // 2
    return text.printable(name if len(name) <= _LONGEST_NAME else f"{name[: half // 2]}…{name[-half - half // 2 :]}")


def at(place: Place | None) -> str:
    return f" in {place}" if place else ""


def user_frames(store: Store, stack_ids: pl.Series) -> pl.Series:
    """Each stack's innermost frame outside the kernel: the instruction that entered it."""
    return first_marked(store, stack_ids, ~store.frame("frames")["kernel"])


def with_functions(store: Store, rows: pl.DataFrame) -> pl.DataFrame:
    """Adds two frames for each row's `stack_id`, or else its `frame_id`.

    `leaf` is the innermost Python frame, else the innermost user frame with a name, else any. `own` is the innermost
    frame of the user's own code, or null. `is_nearest` says that the code itself has no name, so `leaf` is a caller.
    """
    frames, stacks = _marked_frames(store), rows["stack_id"]
    exact = (
        rows["frame_id"].cast(KEY)
        if "frame_id" in rows.columns
        else pl.repeat(None, rows.height, dtype=KEY, eager=True)
    )

    def innermost(mark: str) -> pl.Series:
        """The sampled address counts as the stack's first frame, since a stack may be missing or begin further out."""
        return exact.set(~frames[mark].gather(exact).fill_null(False), None).fill_null(
            first_marked(store, stacks, frames[mark])
        )

    python, named, user = innermost("is_python"), innermost("is_named"), innermost("is_user")
    return rows.with_columns(
        leaf=python.fill_null(named).fill_null(user).fill_null(exact),
        own=innermost("is_own_python").fill_null(innermost("is_own")),
        is_nearest=(python.is_null() & (named != user)).fill_null(False),
    )


def places(store: Store, rows: pl.DataFrame, weight: str = "ns") -> list[Place]:
    """The three heaviest places of rows with a `stack_id`. Rows that have no place at all count for nothing.

    The user's own function leads where it accounts for much of the time, even if that is spent in a library.
    """
    frames = frames_with_modules(store)
    rows = with_functions(store, rows).drop_nulls("leaf")
    rows = rows.select(
        "is_nearest",
        "stack_id",
        in_library=_marked_frames(store)["is_library"].gather(rows["leaf"]),
        share=pl.col(weight) / max(rows[weight].sum(), 1),
        function=frames["function"].gather(rows["leaf"]),
        module=frames["module"].gather(rows["leaf"]),
        caller=frames["function"].gather(rows["own"]),
        caller_module=frames["module"].gather(rows["own"]),
    ).filter(pl.coalesce("function", "module").is_not_null())
    is_weighty = (pl.col("share").sum().over("caller") >= _CALLER_SHARE) & pl.col("caller").is_not_null()
    rows = rows.with_columns(
        name=pl.when(is_weighty).then("caller").otherwise("function"),
        module=pl.when(is_weighty).then("caller_module").otherwise("module"),
    )
    rows = _under_calling_library(store, rows)
    totals = rows.group_by("name", "module").agg(pl.col("share").sum()).sort(-pl.col("share"), "name", "module")
    return [_place(rows, *row) for row in totals.head(3).iter_rows()]


def _under_calling_library(store: Store, rows: pl.DataFrame) -> pl.DataFrame:
    """Where a library without names is called by another library, the caller is the one that the user knows."""
    nameless = rows.filter(pl.col("name").is_null(), "in_library")
    if nameless.is_empty():
        return rows
    callee = nameless.group_by("module").agg(pl.col("share").sum()).sort("share", "module")["module"][-1]
    frames = frames_with_modules(store)
    callers = first_marked(store, rows["stack_id"], ~frames["kernel"] & (frames["module"] != callee))
    is_library = frames["path"].str.contains(_LIBRARY_PATH) & ~frames["module"].str.contains(_LIBRARY_MODULE)
    moves = pl.col("name").is_null() & (pl.col("module") == callee) & pl.lit(is_library.gather(callers))
    return rows.with_columns(
        function=pl.when(moves).then("module").otherwise("function"),
        module=pl.when(moves).then(pl.lit(frames["module"].gather(callers))).otherwise("module"),
    )


def _place(rows: pl.DataFrame, name: str | None, module: str | None, share: float) -> Place:
    own = rows.filter(pl.col("name").eq_missing(name), pl.col("module").eq_missing(module))
    inner = own.group_by("function", "is_nearest").agg(pl.col("share").sum()).sort(-pl.col("share"), "function")
    function, is_nearest, inner_share = inner.row(0)
    if 2 * inner_share <= share:
        return Place(name, module, share)
    return Place(name, module, share, function if function != name else None, is_nearest, inner_share / share)


def has_python_frames(store: Store, rows: pl.DataFrame) -> bool:
    return first_marked(store, rows["stack_id"], _marked_frames(store)["is_python"]).is_not_null().any()


def chief_place(store: Store, rows: pl.DataFrame) -> Place | None:
    """Short waits seldom get their Python frames. Those that did speak for the others in the same call."""
    rows = with_functions(store, rows)
    in_python = _marked_frames(store)["is_python"].gather(rows["leaf"]).fill_null(False)
    rows = rows.with_columns(in_python=in_python, call=user_frames(store, rows["stack_id"]))
    python_share = (pl.col("ns").filter("in_python").sum() / pl.col("ns").sum()).over("call")
    is_known = python_share >= _LEAST_PYTHON_SHARE
    rows = rows.with_columns(
        ns=pl.when(is_known).then(pl.col("ns") * pl.col("in_python") / python_share).otherwise("ns")
    )
    place = next(iter(places(store, rows)), None)
    # Without frame pointers, the stack of every lock, queue and timed wait ends there.
    return None if place and re.match(r"_+(?:GI_+)?futex_", place.function or "") else place


def _marked_frames(store: Store) -> pl.DataFrame:
    def matches(column: str, pattern: str) -> pl.Expr:
        return pl.col(column).str.contains(pattern).fill_null(False)

    is_user = ~pl.col("kernel").fill_null(False)
    is_named = is_user & STANDS_IN
    in_python = is_named & is_python(store)
    is_library = (
        matches("module", _LIBRARY_MODULE) | matches("path", _LIBRARY_PATH) | matches("function", _LIBRARY_FUNCTION)
    )
    is_launcher = in_python & matches("path", r"/bin/[^/.]+$")
    marks = {
        "is_user": is_user,
        "is_named": is_named,
        "is_library": is_library,
        "is_python": in_python,
        "is_own": is_named & ~is_library & ~is_launcher,
        # A launcher such as bin/gunicorn is on every stack, and is no more the user's than what it starts.
        "is_own_python": in_python & ~is_library & ~is_launcher,
    }
    return store.cached(
        "marked_frames",
        lambda: frames_with_modules(store).with_columns(known=pl.col("function").is_not_null()).select(**marks),
    )
