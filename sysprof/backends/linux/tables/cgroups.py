"""`cgroups` and `processes.cgroup`, from the recorder's notes.

In cgroup v1 a process has one group for CPU, another for memory, and a third in which systemd keeps it. Together they
are its *placement*. Each placement becomes one `cgroup`, with the limits that hold in it, which may be an ancestor's.
"""

from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.recorder.cgroup_files import with_ancestors
from sysprof.backends.linux.recorder.containers import container_of
from sysprof.backends.linux.tables.keyed_notes import keyed_notes
from sysprof.trace.schema import FLOAT, INT, KEYED, TEXT, Schema, conform

_READINGS: dict[str, Schema] = {
    "cpu": {"text": TEXT, "limit": FLOAT, "throttled_ns": INT, "throttled_periods": INT},
    "memory": {"text": TEXT, "limit": FLOAT, "value": INT, "oom_kills": INT},
}
_COUNTERS = ("throttled_ns", "throttled_periods", "oom_kills")
_SAME_SWEEP_NS = 2_000_000


class Placement(NamedTuple):
    cpu: str | None = None
    memory: str | None = None
    unit: str | None = None


class ControlGroups:
    def __init__(self, recorded: Recorded) -> None:
        self._recorded, self._notes = recorded, keyed_notes(recorded)
        self.readings: dict[tuple[str, str], pl.DataFrame] = {}
        """By role and path, in time order."""
        for role, columns in _READINGS.items():
            rows = (
                self._notes.timed(f"cgroup_{role}", {**columns, "from_ns": INT})
                .drop_nulls("text")
                .sort("time_ns", maintain_order=True)
            )
            # Counters start at `from_ns`, and a rolling recording has several such starts.
            counters = (pl.col(name) for name in _COUNTERS if name in columns)
            rises = ((counter - counter.shift(1, fill_value=0)).over("text", "from_ns") for counter in counters)
            rows = rows.with_columns(rises).with_columns(
                pl.col(name).cum_sum().over("text") for name in _COUNTERS if name in columns
            )
            self.readings |= {(role, str(path)): part for (path,), part in rows.group_by("text", maintain_order=True)}
        self._limited = {place for place, rows in self.readings.items() if rows["limit"].count()}

    @cached_property
    def histories(self) -> dict[int, list[tuple[int, Placement]]]:
        """For each process key, from when on it had each placement."""
        changes = defaultdict(list)
        for key, time_ns, *paths in self._changes().iter_rows():
            changes[key].append(
                (time_ns, {role: path for role, path in zip(Placement._fields, paths, strict=True) if path})
            )
        histories: dict[int, list[tuple[int, Placement]]] = {}
        processes = self._recorded.assembly.identities.processes.sort("start_ns", nulls_last=False)
        for key, parent_key, start_ns in processes.select("process_key", "parent_key", "start_ns").iter_rows():
            history = []
            if start_ns is not None and (of_parent := histories.get(parent_key)):
                inherited = max(bisect_right(of_parent, start_ns, key=lambda entry: entry[0]) - 1, 0)
                history.append((start_ns, of_parent[inherited][1]))
            for time_ns, moves in changes.get(key, ()):
                placement = (history[-1][1] if history else Placement())._replace(**moves)
                if any(placement) and (not history or placement != history[-1][1]):
                    history.append((time_ns if history else 0, placement))
            if history:
                histories[key] = history
        return histories

    def limiting(self, role: str, path: str | None) -> list[str]:
        """Those of a group and its ancestors that have a limit of their own."""
        return [group for group in with_ancestors(path) if (role, group) in self._limited] if path else []

    def table(self) -> pl.DataFrame:
        names_by_id = dict(self._notes.timed("container").select("text", "name").drop_nulls().iter_rows())
        parts = [pl.DataFrame(schema=KEYED["cgroups"])]
        for name, placement in self._by_name.items():
            containers = (container_of(path, names_by_id) for path in (name, *placement) if path)
            labels = {"cgroup": pl.lit(name), "container": pl.lit(next(filter(None, containers), None), TEXT)}
            parts.append(conform(self._rows(placement).lazy().with_columns(**labels), KEYED["cgroups"]).collect())
        return pl.concat(parts).sort("time_ns", maintain_order=True)

    def with_cgroups(self, processes: pl.LazyFrame) -> pl.LazyFrame:
        """A process that moved is listed under its last group."""
        names = {key: self._names[history[-1][1]] for key, history in self.histories.items()}
        return processes.with_columns(
            cgroup=pl.col("process_key").replace_strict(names, default=None, return_dtype=TEXT)
        )

    def _changes(self) -> pl.DataFrame:
        """`process_key`, `time_ns`, and a path or null for each role: from /proc, and from perf's events."""
        roles = dict.fromkeys(Placement._fields, TEXT)
        changes = [self._notes.of("cgroup_member", dict(roles)).select("process_key", "time_ns", *roles)]
        moves = self._recorded.fields("cgroup:cgroup_attach_task", "dst_root", "pid", "dst_path", columns=["time_ns"])
        if moves is not None and moves.width == 4 and moves.schema["f_dst_path"] == TEXT:
            ids = dict(self._notes.timed("cgroup_hierarchy").select("name", "value").iter_rows())
            moves = moves.drop_nulls()
            keys = self._recorded.assembly.identities.process_keys(
                moves["time_ns"].to_numpy(), moves["f_pid"].to_numpy()
            )
            paths = {role: pl.when(pl.col("f_dst_root") == ids.get(role, -1)).then("f_dst_path") for role in roles}
            changes.append(moves.select(pl.Series("process_key", keys, INT), "time_ns", **paths))
        return pl.concat(changes).filter(pl.any_horizontal(pl.col(*roles).is_not_null())).sort("time_ns")

    @cached_property
    def _names(self) -> dict[Placement, str]:
        """Of the placements that processes end in. Each is named for the group that limits it, or else for its deepest.
        Two share a name only if the same limits hold in both, and the one whose paths agree best has the first choice.
        """
        last = dict.fromkeys(history[-1][1] for history in self.histories.values())
        placements = sorted(last, key=lambda placement: len(set(placement)))
        names: dict[Placement, str] = {}
        limits_of_name: dict[str, dict[str, str]] = {}
        for placement in placements:
            paths = {role: path for role, path in placement._asdict().items() if path}
            limits = {role: path for role, path in paths.items() if self.limiting(role, path)}
            name = next(iter(limits.values()), None) or max(paths.values(), key=lambda path: len(with_ancestors(path)))
            if limits_of_name.setdefault(name, limits) != limits:
                name = " ".join(f"{role}:{path}" for role, path in paths.items())
            names[placement] = name
        return names

    @cached_property
    def _by_name(self) -> dict[str, Placement]:
        """What to show under each name. Any other group that limited a process is shown too, such as a parent."""
        shown: dict[str, Placement] = {}
        for placement, name in self._names.items():
            # The figures of a group elsewhere in another hierarchy would mislead, unless it sets a limit.
            foreign = [role for role in _READINGS if getattr(placement, role) != name]
            idle = [role for role in foreign if not self.limiting(role, getattr(placement, role))]
            shown.setdefault(name, placement._replace(**dict.fromkeys(idle)))
        for placement in dict.fromkeys(placement for history in self.histories.values() for _, placement in history):
            for path in (*self.limiting("cpu", placement.cpu), *self.limiting("memory", placement.memory)):
                shown.setdefault(path, Placement(**{role: path for role in _READINGS if (role, path) in self.readings}))
        return shown

    def _readings_upwards(self, role: str, path: str | None) -> list[pl.DataFrame]:
        groups = with_ancestors(path) if path else ()
        return [self.readings[role, group] for group in groups if (role, group) in self.readings]

    def _rows(self, placement: Placement) -> pl.DataFrame:
        cpu, memory = self._readings_upwards("cpu", placement.cpu), self._readings_upwards("memory", placement.memory)
        times = pl.concat([pl.Series("time_ns", [0], INT), *(rows["time_ns"] for rows in (*cpu, *memory))]).sort()
        # Of the readings of one sweep, the last stands for all.
        times = times.filter((times.shift(-1) - times).fill_null(_SAME_SWEEP_NS) >= _SAME_SWEEP_NS)
        if first_ns := [rows["time_ns"][0] for rows in (*cpu[:1], *memory[:1])]:
            times = times.filter(times >= min(first_ns))

        def of_each(groups: list[pl.DataFrame], column: str) -> list[pl.Expr]:
            """Each group's last reading by each time."""
            values = (rows.select("time_ns", column) for rows in groups)
            found = (times.to_frame().join_asof(rows, on="time_ns", check_sortedness=False)[column] for rows in values)
            return [pl.lit(None, INT), *(pl.lit(series).alias(f"_{at}") for at, series in enumerate(found))]

        # The last readings come a moment after perf's last event, and a range leaves out its end.
        last_ns = max(self._recorded.store.info.duration_ns - 1, 0)
        rows = times.to_frame().select(
            pl.col("time_ns").clip(0, last_ns),
            cpu_limit=pl.min_horizontal(of_each(cpu, "limit")),
            # A group and its parent can be throttled at once, so their times do not add.
            throttled_ns=pl.max_horizontal(of_each(cpu, "throttled_ns")),
            memory_limit_bytes=pl.min_horizontal(of_each(memory, "limit")).cast(INT, strict=False),
            # A v2 group without the controller is charged to its nearest ancestor that has it.
            memory_bytes=pl.coalesce(of_each(memory[:1], "value")),
            oom_kills=pl.coalesce(of_each(memory[:1], "oom_kills")),
        )
        figures = pl.struct(pl.exclude("time_ns"))
        is_news = figures.ne_missing(figures.shift(1)) | figures.ne_missing(figures.shift(-1))
        return rows.unique("time_ns", keep="last", maintain_order=True).filter(is_news)


def control_groups(recorded: Recorded) -> ControlGroups:
    return recorded.store.cached("control_groups", lambda: ControlGroups(recorded))
