"""A part of a tab that shows the result of a query, which runs in a worker."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar

from rich.segment import Segment

from sysprof.tui.cells import Line, restyled, wrapped
from sysprof.tui.host import Host, Key, Question
from sysprof.tui.jobs import Feed, Request, explained
from sysprof.tui.place import Choice, Place, Value
from sysprof.tui.queries import Query
from sysprof.tui.selection import Selection, filter_notes
from sysprof.tui.theme import Palette

Data = TypeVar("Data")
Row: TypeAlias = dict[str, Any]
Title: TypeAlias = str | Callable[[Place, Row | None], str]

SEARCH = Choice("search", "")

_WHEEL_ZOOM = 1.25


class Axis(NamedTuple):
    """The cells of a pane that stand for time. Dragging over them selects a range."""

    selection: Selection
    left: int
    columns: int

    def column(self, x: int) -> int:
        return min(max(x - self.left, 0), self.columns - 1)

    def time_at(self, column: int) -> int:
        return self.selection.time_at(column, self.columns)


class Pane(Generic[Data]):
    def __init__(self, host: Host, id: str, title: Title = "") -> None:
        self.host, self.id, self._title = host, id, title
        self.width = self.height = 0
        self.focused = False
        self.goes_last = False
        """For a slow query: it waits for the other panes, and so never starts while a key is held down."""
        self.leader: Pane[Any] | None = None
        """For a pane that shows the details of another's current row: that other."""
        self.followers: list[Pane[Any]] = []
        self.feed: Feed[Data] = Feed(host, self.reload)
        self.side_feeds: list[Feed[Any]] = []
        """For what may come later than the rest."""
        self._more_keys: list[Callable[[Any], list[Key]]] = []
        self._on_show = False
        self._lines: list[Line] | None = None
        self._wait: object | None = None
        self._overdue = False
        self._deferred: list[Callable[[], object]] = []

    def following(self, leader: "Pane[Any]") -> Self:
        self.leader, self.goes_last = leader, leader.goes_last
        leader.followers.append(self)
        return self

    def with_keys(self, keys: Callable[[Self], list[Key]]) -> Self:
        self._more_keys.append(keys)
        return self

    @property
    def takes_focus(self) -> bool:
        return True

    def request(self) -> Request | None:
        """What to fetch for the current place and size, or None where there is nothing to show."""
        return None

    def adapt(self, data: Data) -> None:
        """Fit cursors to data that is up to date. Called again whenever anything may have changed."""

    def paint(self, data: Data) -> list[Line]:
        raise NotImplementedError

    @property
    def current(self) -> Row | None:
        """The row under the cursor."""
        return None

    @property
    def title(self) -> str:
        title = self._title if isinstance(self._title, str) else self._title(self.place, self.led_by)
        query = self.table_query()
        notes = filter_notes(query.selection.stacks) if query and query.selection.stacks else []
        return " · ".join([title, *notes])

    def legend(self) -> list[Line]:
        """Items for the right end of the title, the most important first."""
        return []

    def status(self) -> str:
        """A sentence on what the cursor is on."""
        return ""

    def commands(self) -> list[Key]:
        return [key for keys in self._more_keys for key in keys(self)]

    def table_query(self) -> Query | None:
        """The rows behind what is shown, for export."""
        return None

    def wanted_height(self, width: int) -> int:
        """The rows that would show everything."""
        return 1

    def axis(self) -> Axis | None:
        return None

    def zoom_anchor(self) -> float:
        """The fraction of the range that stays in place in a zoom."""
        return 0.5

    def click(self, x: int, y: int, count: int) -> None:
        """`count` is 2 for the second click of a double one."""

    def wheel(self, x: int, notches: int) -> None:
        self.zoom_at(x, notches)

    def zoom_at(self, x: int, notches: int) -> None:
        if axis := self.axis():
            anchor = (axis.time_at(axis.column(x)) - self.selection.start_ns) / max(self.selection.span_ns, 1)
            zoomed = self.selection.zoomed(_WHEEL_ZOOM**notches, min(max(anchor, 0), 1))
            self.host.go(self.place.selecting(zoomed), "zoom")

    @property
    def place(self) -> Place:
        return self.host.place

    @property
    def selection(self) -> Selection:
        return self.host.place.selection

    @property
    def palette(self) -> Palette:
        return self.host.palette

    @property
    def data(self) -> Data | None:
        return self.feed.value

    @property
    def led_by(self) -> Row | None:
        return self.leader.current if self.leader else None

    @property
    def is_loading(self) -> bool:
        return self.feed.is_loading or bool(self.leader and not self.leader.has_current)

    @property
    def has_current(self) -> bool:
        """Whether `current` is up to date."""
        return not self.is_loading

    @property
    def is_busy(self) -> bool:
        return self.is_loading or any(feed.is_loading for feed in self.side_feeds)

    @property
    def side_failure(self) -> str:
        """Why a part is missing. It must not pass for a part where nothing happened."""
        return next((explained(feed.error) for feed in self.side_feeds if feed.error and not feed.is_loading), "")

    @property
    def is_slow(self) -> bool:
        return self._overdue

    def own(self, choice: Choice[Value]) -> Choice[Value]:
        """The choice as this pane alone has it."""
        return replace(choice, pane=self.id)

    def choice(self, choice: Choice[Value]) -> Value:
        return self.place.choice(self.own(choice))

    def chosen(self, choice: Choice[Value], value: Value) -> Place:
        return self.place.choosing(self.own(choice), value)

    def searching(self, text: str) -> Place:
        return self.chosen(SEARCH, text)

    def search_key(self, hint: str = "") -> Key:
        def search(text: str) -> None:
            self.host.go(self.searching(text), "typing")

        question = Question("Search", search, self.choice(SEARCH), hint, live=True)
        return Key("/", partial(self.host.ask, question), "search", 2, title="Search")

    def once_current(self, action: Callable[[], object]) -> Callable[[], None]:
        """`action`, held back while it would act on a row of the previous search or selection."""

        def run() -> None:
            if self.has_current:
                action()
            else:
                self._deferred.append(action)

        return run

    def resize(self, width: int, height: int) -> None:
        """Also ends a rest."""
        self.width, self.height, self._on_show = width, max(height, 1), True

    def rest(self) -> None:
        """Fetch nothing until shown again."""
        self._on_show, self._deferred = False, []
        for feed in (self.feed, *self.side_feeds):
            feed.rest()

    def reload(self) -> None:
        if not self._on_show:
            return
        if self.leader is None or self.leader.has_current:
            self.feed.want(self.request())
            if (data := self.feed.fresh) is not None:
                self.adapt(data)
                self.feed.want(self.request())
        self._watch_the_wait()
        self._lines = None
        self.host.repaint(self)
        for follower in self.followers:
            follower.reload()
        while self._deferred and self.has_current:
            self._deferred.pop(0)()

    def _watch_the_wait(self) -> None:
        if not self.is_busy:
            self._wait, self._overdue = None, False
        elif self._wait is None:
            self._wait = object()
            self.host.soon(partial(self._lose_patience, self._wait), self.host.patience_s)

    def _lose_patience(self, wait: object) -> None:
        if wait is self._wait:
            self._overdue, self._lines = True, None
            self.host.repaint(self)

    def lines(self) -> list[Line]:
        if self._lines is None:
            self._lines = self.draw()
        return self._lines

    def draw(self) -> list[Line]:
        waiting = self.is_loading and self._overdue
        if self.feed.error and not self.is_loading:
            return self.note(explained(self.feed.error), "red")
        if self.data is None:
            return self.note("Working…") if waiting else []
        lines = self.paint(self.data)
        # Figures of the previous selection must not pass for those of the new one.
        return [restyled(line, over=self.palette.stale) for line in lines] if waiting else lines

    def note(self, text: str, role: str = "muted") -> list[Line]:
        return [[Segment(f"  {line}", self.palette.ink(role))] for line in wrapped(text, self.width - 4)]
