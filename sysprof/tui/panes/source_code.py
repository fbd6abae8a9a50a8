"""A source file around one of its hot lines, with each line's share in the margin."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from rich.segment import Segment

from sysprof import text
from sysprof.analysis.profile.line_shares import line_shares
from sysprof.errors import Error
from sysprof.symbols.search.trace_paths import TracePaths
from sysprof.tui.cells import Line, fit, wrapped
from sysprof.tui.host import Host
from sysprof.tui.jobs import Request
from sysprof.tui.panes.row_list import MARGIN, Listing
from sysprof.tui.queries import Query, Source

_MOST_BYTES = 16 << 20
_HOT_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Code:
    lines: list[str]
    shares: dict[int, float]
    warning: str = ""


@lru_cache(4)
def _read_lines(path: Path, _changed_ns: int) -> list[str]:
    with path.open("rb") as file:
        # Not splitlines: compilers do not count a form feed as a new line.
        return file.read(_MOST_BYTES).decode("utf-8-sig", errors="replace").replace("\r\n", "\n").split("\n")


def _fetch(source: Source, hot_lines: Query, file: str) -> Code:
    # A relative path is the build's, so it is looked for here only if it stays below this folder.
    path = file if Path(file).anchor or ".." in Path(file).parts else str(Path.cwd() / file)
    if refusal := TracePaths().refusal(path):
        return Code([], {}, f"{file} {refusal}, so only its line numbers are shown.")
    try:
        changed_ns = Path(path).stat().st_mtime_ns
        lines = _read_lines(Path(path), changed_ns)
    except OSError as error:
        raise Error(f"Cannot read {file}: {error.strerror}.") from error
    shares = line_shares(source.rows(hot_lines).collect(), file)
    recorded = source.trace.info.start
    newer = recorded and datetime.fromtimestamp(changed_ns / 1e9, UTC) > recorded
    return Code(lines, shares, "changed since the recording" if newer else "")


class SourceCode(Listing[Code]):
    """Follows a table of `top_lines`."""

    def __init__(self, host: Host, id: str) -> None:
        super().__init__(host, id, lambda _place, row: Path(row["file"]).name if row and row["file"] else "Source")
        self._centred: tuple[Code, int] | None = None

    @property
    def total(self) -> int:
        return len(self.data.lines) if self.data else 0

    def wanted_height(self, width: int) -> int:
        return self.total or len(wrapped(self.data.warning if self.data else "", width - 4))

    def request(self) -> Request | None:
        row, query = self.led_by, self.leader and self.leader.table_query()
        if not (query and row and row["file"]):
            return None
        return Request(_fetch, (replace(query, steps=()), row["file"]))

    def adapt(self, data: Code) -> None:
        line = (self.led_by or {}).get("line") or 1
        if (data, line) != self._centred:
            self._centred, self.cursor, self.top = (data, line), line - 1, line - 1 - self.rows // 2
        self.place_cursor(self.cursor)

    def legend(self) -> list[Line]:
        if self.data and self.total and self.data.warning:
            return [[Segment(self.data.warning, self.palette.ink("amber"))]]
        return []

    def paint(self, data: Code) -> list[Line]:
        if not data.lines:
            return self.note(data.warning)
        palette, digits, lines = self.palette, len(str(self.total)), []
        for index in self.rows_in_view:
            share = data.shares.get(index + 1)
            hot = (share or 0) >= _HOT_SHARE
            code = fit(data.lines[index][:1000].expandtabs(4), self.width - MARGIN - digits - 10)
            line = [
                Segment(
                    fit(text.percent(share) if share else "", 6, right=True),
                    palette.ink("red" if hot else "amber", bold=hot),
                ),
                Segment(f" {index + 1:>{digits}}  ", palette.ink("muted")),
                Segment(code, palette.ink("foreground" if share else "muted", bold=bool(share))),
            ]
            lines.append(self.with_cursor(line, index == self.cursor))
        return self.with_scroll_bar(lines)
