"""Tab 5: the process tree, with lifetimes, exit codes and command lines."""

from collections.abc import Callable, Hashable
from functools import partial

from rich.segment import Segment

from sysprof import analysis, text
from sysprof.trace.signal_names import signal_name
from sysprof.tui.cells import Line, fit
from sysprof.tui.contents import Contents
from sysprof.tui.host import Host, Key
from sysprof.tui.jobs import Request
from sysprof.tui.layout import Layout, Part, Room, Tab, View, rows
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.columns import Column
from sysprof.tui.panes.entries import Entries, Entry
from sysprof.tui.panes.pane import SEARCH, Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.side_table import Side, SideTable, side_column
from sysprof.tui.panes.table import SEEK, SORT, Seek
from sysprof.tui.place import Choice, PaneId, Place, TabId, ViewId
from sysprof.tui.queries import Query, Source, Where
from sysprof.tui.selection import Selection
from sysprof.tui.tabs.cgroups import cgroups_view
from sysprof.tui.tabs.shared import absent, showing_its_work, with_thread
from sysprof.tui.theme import Palette, style

_OPENED = Choice[frozenset[int]]("opened", frozenset(), is_of_one_trace=True)
"""The keys of the processes whose threads are shown."""
_ALL_THREADS = Choice("all_threads", False)


def build(host: Host, contents: Contents) -> Tab:
    if not contents.has("processes"):
        return Tab(
            TabId.PROCESSES, "Processes", (absent(host, contents, "processes", ViewId.PROCESS_TREE),), is_empty=True
        )
    shown = [
        Column("process", "Name", 18, grow=2, searched=True, draw=partial(_draw_name, host), extra=14),
        Column("pid", "ID", 7, right=True, searched=True, draw=_draw_id),
        Column(
            "exit_code",
            "Exit",
            10 if contents.os == "windows" else 5,
            right=True,
            spare=1,
            searched=True,
            draw=_draw_exit,
        ),
        column.duration("cpu_ns", "CPU", spare=1),
        column.duration("wait_ns", "Wait", spare=2),
        column.size("disk_read_bytes", "Read", spare=4),
        column.size("disk_written_bytes", "Written", spare=3),
        Column("command_line", "Command line", 24, grow=2, spare=5, role="muted", searched=True),
    ]
    if contents.has_times:
        shown.append(side_column(width=14))
    drill = Drill("drill in", lambda place, row: showing_its_work(with_thread(place, row), contents))
    tree = SideTable(
        host, PaneId.PROCESS_TREE, "Process tree", _query, shown, drill, empty="No process lived in this selection."
    )
    tree.beside(Side(lambda row: (row["start_ns"], row["end_ns"], row["thread_key"] is None), _lifetime_bars))
    tree.with_keys(_keys)
    details = Entries(
        host,
        "process",
        lambda _place, row: _name(row) if row else "Details",
        lambda _place, row: Request(_details, (tuple(row.items()),)) if row else None,
    ).following(tree)

    def layout(room: Room) -> Layout:
        return rows(Part(tree, 4 if room.tall else 2, snug=True), details)

    views = [View(ViewId.PROCESS_TREE, layout)]
    if contents.has("cgroups"):
        views.append(cgroups_view(host))
    return Tab(TabId.PROCESSES, "Processes", tuple(views))


def _query(place: Place, _row: Row | None) -> Query:
    opened, all_threads = place.choice(_OPENED), place.choice(_ALL_THREADS)
    query = Query.of(place.selection, analysis.process_tree, threads=bool(opened or all_threads) or None)
    if opened:
        return query.then(Where(f"thread_key IS NULL OR process_key IN ({', '.join(map(str, sorted(opened)))})"))
    return query


def _keys(tree: SideTable) -> list[Key]:
    opened, all_threads = tree.place.choice(_OPENED), tree.place.choice(_ALL_THREADS)

    def show(opened: frozenset[int], all_threads: bool) -> None:
        place = tree.chosen(SEEK, Seek(process_key=tree.current["process_key"]) if tree.current else None)
        tree.host.go(place.choosing(_OPENED, opened).choosing(_ALL_THREADS, all_threads), "threads")

    def toggle() -> None:
        if row := tree.current:
            show(frozenset() if all_threads else tree.place.choice(_OPENED) ^ {row["process_key"]}, all_threads=False)

    return [
        Key("space", tree.once_current(toggle), "threads", 1, title="Show or hide this process's threads"),
        Key("T", partial(show, frozenset(), not (opened or all_threads)), title="Show or hide all threads"),
    ]


def _name(row: Row) -> str:
    if row["thread_key"] is None:
        return text.who(row["process"], row["pid"])
    return f"Thread {text.who(row['thread'], row['tid'])}"


def _draw_name(host: Host, row: Row, width: int, palette: Palette) -> Line:
    is_flat = host.place.choice(SORT.of(PaneId.PROCESS_TREE)) or host.place.choice(SEARCH.of(PaneId.PROCESS_TREE))
    depth = 0 if is_flat else row["depth"]
    most = max(width - 12, 2) // 2
    guides = "│ " * depth if depth <= most else "⋯ " + "│ " * (most - 1)
    is_thread = row["thread_key"] is not None
    name = fit(row["thread" if is_thread else "process"] or "unnamed", width - len(guides) - 2)
    return [
        Segment(guides, palette.ink("faint")),
        Segment("◦ " if is_thread else "● ", style(palette.process_color(row["process_key"]))),
        Segment(name, palette.ink("muted" if is_thread else "foreground")),
    ]


def _draw_id(row: Row, width: int, palette: Palette) -> Line:
    return [
        Segment(
            fit(str(row["pid"] if row["thread_key"] is None else row["tid"]), width, right=True), palette.ink("muted")
        )
    ]


def _draw_exit(row: Row, width: int, palette: Palette) -> Line:
    code = row["exit_code"]
    if row["signal"]:
        name = signal_name(row["signal"]).removeprefix("SIG")
        return [Segment(fit(name, width, right=True, keep_end=True), palette.ink("red", bold=True))]
    shown = fit("" if code is None else column.code_text(code), width, right=True, keep_end=True)
    return [Segment(shown, palette.ink("red", bold=True) if code else palette.ink("muted"))]


def _lifetime_bars(
    _source: Source, selection: Selection, lives: tuple[tuple[int | None, int | None, bool], ...], width: int
) -> dict[Hashable, str]:
    """An arrowhead marks a life that goes on beyond the range."""
    drawn: dict[Hashable, str] = {}
    for life in lives:
        start_ns, end_ns, is_process = life
        before, after = start_ns is None or start_ns < selection.start_ns, end_ns is None or end_ns > selection.end_ns
        first = 0 if before else min(selection.column_of(start_ns or 0, width), width - 1)
        last = width - 1 if after else min(selection.column_of(end_ns or 0, width), width - 1)
        cells = ["━" if is_process else "─"] * max(last - first + 1, 1)
        cells[0] = "◂" if before else cells[0]
        cells[-1] = "▸" if after else cells[-1]
        drawn[life] = " " * first + "".join(cells)
    return drawn


def _details(_source: Source, items: tuple[tuple[str, Hashable], ...]) -> list[Entry]:
    row: Row = dict(items)

    def listed(show: Callable[[float], str], **words: str) -> str:
        return ", ".join(f"{show(row[name])} {word}" for name, word in words.items() if row[name])

    start = "Began before the trace" if row["start_ns"] is None else f"From {row['start_ns'] / 1e9:.6f} s"
    end = "outlived it" if row["end_ns"] is None else f"ended at {row['end_ns'] / 1e9:.6f} s"
    code = "" if row["exit_code"] is None else f", exit code {column.code_text(row['exit_code'])}"
    if row["signal"]:
        code = f", by {signal_name(row['signal'])}"
    parent = "" if row["parent_pid"] is None else f"; child of {row['parent_pid']}"
    family = {"tree_cpu_ns": "CPU with its descendants"} if row["children"] else {}
    facts = {
        "Command": row["command_line"],
        "Role": {"command": "Part of the recorded command", "recorder": "Part of the recorder"}.get(row["role"]),
        "Life": f"{start}, {end}{code}{parent}",
        "Cgroup": row["cgroup"],
        "Time": listed(
            text.duration,
            cpu_ns="CPU",
            runnable_ns="runnable",
            blocked_ns="blocked",
            sleeping_ns="sleeping",
            unknown_ns="unknown",
            **family,
        ),
        "Disk": listed(text.size, disk_read_bytes="read", disk_written_bytes="written"),
        "Whole life": listed(
            text.size, read_bytes="read", written_bytes="written", peak_resident_bytes="resident at most"
        ),
        "Calls": ", ".join(
            f"{text.counted(row[f'{op}_calls'], op)} of {text.size(row[f'{op}_call_bytes'])} in all"
            for op in ("read", "write")
            if row[f"{op}_calls"]
        ),
    }
    return [Entry(label, value) for label, value in facts.items() if value]
