"""The process and thread ids of Chrome's trace events, by which viewers tell their tracks apart."""

from collections.abc import Iterator

import polars as pl

from sysprof.analysis.query.owners import process_names, thread_names
from sysprof.text import printable
from sysprof.trace.view import View, looked_up


class Tracks:
    """A process or thread keeps its own id, unless an earlier one had it. Made-up ids lie above all real ones."""

    def __init__(self, view: View) -> None:
        self._view = view
        processes, threads = process_names(view.store), thread_names(view.store)
        self._next_id = int(pl.concat([processes["pid"], threads["tid"]]).fill_null(0).to_numpy().max(initial=0)) + 1
        self._processes = self._numbered(processes, "process", "pid")
        self._threads = self._numbered(threads, "thread", "tid")
        self._threads = self._threads.with_columns(owner=self.of_processes(self._threads))
        self._made_up: list[pl.DataFrame] = []

    def of_processes(self, rows: pl.DataFrame) -> pl.Series:
        return _tracks_of(rows, self._processes, "process_key")

    def placed(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Keyed rows, with the `pid` and `tid` of their track. Those of no known thread go to 0."""
        identities = self._view.store.frame("identities")
        pids, tids = self.of_processes(identities), _tracks_of(identities, self._threads, "thread_key")
        return rows.with_columns(pid=looked_up(pids, "who_id").fill_null(0), tid=looked_up(tids, "who_id").fill_null(0))

    def new_process(self, name: str) -> int:
        ids = self._new_ids(1)
        self._made_up.append(_metadata("process_name", ids, ids, pl.Series([name])))
        return int(ids[0])

    def new_threads(self, owners: pl.Series, names: pl.Series) -> pl.Series:
        ids = self._new_ids(len(owners))
        self._made_up.append(_metadata("thread_name", owners, ids, names))
        return ids

    def names(self) -> Iterator[pl.LazyFrame]:
        """The events that name every track."""
        processes = self._processes.join(self._view.scan("processes").collect(), on="process_key", how="semi")
        threads = self._threads.join(self._view.scan("threads").collect(), on="thread_key", how="semi")
        yield _metadata("process_name", processes["track"], processes["track"], processes["name"]).lazy()
        yield _metadata("thread_name", threads["owner"], threads["track"], threads["name"]).lazy()
        yield from (rows.lazy() for rows in self._made_up)

    def _new_ids(self, count: int) -> pl.Series:
        self._next_id += count
        return pl.int_range(self._next_id - count, self._next_id, eager=True)

    def _numbered(self, rows: pl.DataFrame, name: str, own_id: str) -> pl.DataFrame:
        rows = rows.sort(f"{name}_key")
        rows = rows.with_columns(
            safe(rows[name]).fill_null("?"), keeps=pl.col(own_id).is_first_distinct() & (pl.col(own_id) >= 0)
        )
        moved = (~rows["keeps"].fill_null(False)).arg_true()
        with_id = pl.format("{} ({} {})", name, pl.lit(own_id), pl.col(own_id).cast(pl.String).fill_null("?"))
        return rows.with_columns(
            track=rows[own_id].clone().scatter(moved, self._new_ids(len(moved))),
            name=pl.when("keeps").then(name).otherwise(with_id),
        )


def safe(names: pl.Series) -> pl.Series:
    """`printable` for a column. Only the few names with anything but plain ASCII pass through Python."""
    odd = names.filter(names.str.contains("[^ -~]")).unique()
    return names.replace(odd, pl.Series([printable(name) for name in odd], dtype=pl.String))


def _tracks_of(rows: pl.DataFrame, tracks: pl.DataFrame, key: str) -> pl.Series:
    return rows.select(key).join(tracks, on=key, how="left", maintain_order="left")["track"].fill_null(0)


def _metadata(kind: str, pids: pl.Series, tids: pl.Series, names: pl.Series) -> pl.DataFrame:
    rows = pl.DataFrame({"pid": pids, "tid": tids, "name": names})
    return rows.with_columns(name=pl.lit(kind), cat=pl.lit("__metadata"), ph=pl.lit("M"), ts=0, args=pl.struct("name"))
