"""A Trace from a few rows, for tests of whatever reads the unified tables.

    tiny_trace(
        samples=[{"stack": "main;work", "count": 3}, {"stack": "main;libc.so!read;kernel!vfs_read", "pid": 7}],
        thread_states=[{"start_ns": 0, "duration_ns": 5 * MS, "state": "sleeping", "waker_tid": 7, "stack": "main"}],
        disk_io=[{"start_ns": 0, "duration_ns": MS, "device": "sda", "op": "read", "size_bytes": 4096}],
        processes=[{"pid": 7, "process": "child", "parent_pid": 1, "exit_code": 3}],
    )

Rows have the public columns, and whatever they leave out is null. Also:

- Who: `pid` (1), `tid` (the pid), `process` (that of `processes`, else `app`), `thread` (the process's name).
  A process_key equals its pid and a thread_key its tid, unless the row gives one.
  A row whose `pid` is None belongs to nobody, as do those of `cgroups` and `interrupts`.
- `stack` is outermost first: text with `;`, or a list. A frame is `function` (in `app`), `module!function`, or
  `module!0x10` for an unknown one; the module `kernel` is the kernel. `outer>inner` has `inner` inlined, and
  `function@file.c:12` a source line. A first frame `...` marks a truncated stack.
- A sample has `time_ns` (1 ms after the last), `count` (1; repeats 1 ms apart), `name` (`cpu-clock`), `weight` and
  `cpu_ns` (1 ms), `cpu` (0), and `frame` (the stack's leaf). The first name is the primary event.
- `events` are other events, with a `name` and a `kind` (`other`). Other keywords go to TraceInfo.
"""

import polars as pl

from sysprof.trace.info import TraceInfo
from sysprof.trace.schema import KEYED
from sysprof.trace.store import Store
from sysprof.trace.trace import Trace
from sysprof.trace.view import View

MS = 1_000_000
_TIMED = (
    "thread_states", "disk_io", "file_io", "memory", "page_faults", "calls", "network_io", "descriptor_uses", "cgroups",
    "interrupts", "regions", "allocations", "exceptions",
)  # fmt: skip


def tiny_trace(*, samples=(), events=(), processes=(), threads=(), sockets=(), problems=(), **tables_and_info):
    builder = _Builder(processes, threads)
    tables = {"events": builder.events(samples, events)}
    for table in _TIMED:
        tables[table] = sorted((builder.keyed(row) for row in tables_and_info.pop(table, ())), key=_time_ns)
    ran = any(row["state"] == "running" for row in tables["thread_states"])
    sampled = any(row.get("cpu_ns") for row in tables["events"])
    ends = [_time_ns(row) + (row.get("duration_ns") or row.get("cpu_ns") or 0) for t in tables.values() for row in t]
    info = {
        "os": "linux",
        "cpus": 2,
        "records": len(tables["events"]),
        "duration_ns": max(ends, default=0),
        "cpu_time_from": "switches" if ran else "samples" if sampled else None,
    }
    tables["sockets"] = [builder.keyed(row) | {"socket_key": key} for key, row in enumerate(sockets)]
    store = Store(TraceInfo(**info | tables_and_info))
    for table, rows in (tables | builder.look_ups()).items():
        columns = {name: [row.get(name) for row in rows] for name in KEYED[table]}
        store.provide(table, pl.DataFrame(columns, schema=KEYED[table]))
    for problem in problems:
        store.problems.add(**problem)
    return Trace(View(store))


def _time_ns(row):
    return row["start_ns"] if "start_ns" in row else row["time_ns"]


class _Rows(dict):
    """Distinct rows by a key, numbered in order of arrival."""

    def id_of(self, key, **row):
        return self.setdefault(key, {"id": len(self), **row})["id"]


class _Builder:
    def __init__(self, processes, threads):
        self.types, self.identities, self.modules, self.frames, self.nodes = (_Rows() for _ in range(5))
        self.processes, self.threads, self.source_lines = {}, {}, []
        for row in processes:
            defaults = {"process_key": row["pid"], "process": "app", "parent_key": row.get("parent_pid")}
            self.processes[row.get("process_key", row["pid"])] = defaults | row
        for row in threads:
            who = self.who(row)
            self.threads[who["thread_key"]] |= row

    def who(self, row):
        pid = row.get("pid", 1)
        tid, process_key = row.get("tid", pid), row.get("process_key", pid)
        first = {"process_key": process_key, "pid": pid, "process": row.get("process", "app")}
        process = row.get("process", self.processes.setdefault(process_key, first)["process"])
        thread_key = row.get("thread_key", tid)
        thread = row.get("thread", self.threads.get(thread_key, {}).get("thread", process))
        who = first | {"process": process, "tid": tid, "thread": thread, "thread_key": thread_key}
        self.threads.setdefault(thread_key, dict(who))
        return who | {"who_id": self.identities.id_of(tuple(who.values()), **who)}

    def keyed(self, row):
        extra = {"waker_key": row.get("waker_tid"), "stack_id": self.stack_id(row.get("stack"))}
        is_nobodys = row.get("pid", 1) is None or "cgroup" in row or ("cpu" in row and "module" in row)
        return extra | row | ({} if is_nobodys else self.who(row))

    def events(self, samples, others):
        rows, time_ns, primary = [], -MS, samples[0].get("name", "cpu-clock") if samples else None
        for sample in samples:
            name, keyed = sample.get("name", "cpu-clock"), self.keyed(sample)
            leaf = sample.get("frame") or (_frames_of(sample.get("stack")) or [None])[-1]
            defaults = {"cpu": 0, "weight": MS, "cpu_ns": MS if name == primary else None, "idle": False}
            defaults["type_id"] = self.types.id_of(name, name=name, kind="sample", primary=name == primary)
            defaults["frame_id"] = self.frame_id(leaf) if leaf else None
            first_ns = sample.get("time_ns", time_ns + MS)
            for repeat in range(sample.get("count", 1)):
                time_ns = first_ns + repeat * MS
                rows.append(defaults | keyed | {"time_ns": time_ns})
        for row in others:
            type_id = self.types.id_of(row["name"], name=row["name"], kind=row.get("kind", "other"), primary=False)
            rows.append({"type_id": type_id, "idle": False} | self.keyed(row))
        return [row | {"event_id": event_id} for event_id, row in enumerate(sorted(rows, key=_time_ns))]

    def stack_id(self, stack):
        frames = _frames_of(stack)
        if not frames:
            return None
        truncated, node = frames[0] == "...", -1
        for frame in frames[truncated:]:
            key = (node, self.frame_id(frame), truncated)
            node = self.nodes.id_of(key, parent=node, frame_id=key[1], truncated=truncated, is_stack=False)
        self.nodes[key]["is_stack"] = True
        return node

    def frame_id(self, frame):
        if frame in self.frames:
            return self.frames[frame]["id"]
        module, _, code = frame.partition("!") if "!" in frame else ("app", "", frame)
        module_key = self.modules.id_of(
            module, module_key=len(self.modules), module=module, path=f"/{module}", kind="elf"
        )
        # Markup such as <b>x</b> is a name, not a chain of inlined functions.
        levels = [level.partition("@") for level in ([code] if "<" in code else code.split(">"))]
        unknown = code.startswith("0x")
        offset = int(code, 16) if unknown else 0x1000 + 16 * len(self.frames)
        frame_id = self.frames.id_of(
            frame,
            address=(module_key + 1 << 32) + offset,
            module_key=module_key,
            module_offset=offset,
            kernel=module == "kernel",
            is_return=False,
            function=None if unknown else levels[0][0],
        )
        if len(levels) > 1 or levels[0][2]:
            for level, (function, _, place) in enumerate(reversed(levels)):
                file, _, line = place.rpartition(":")
                row = {"frame_id": frame_id, "level": level, "function": function, "inlined": level < len(levels) - 1}
                self.source_lines.append(row | {"file": file or None, "line": int(line) if line else None})
        return frame_id

    def look_ups(self):
        names = ("identities", "modules", "frames", "nodes", "processes", "threads")
        tables = {name: list(getattr(self, name).values()) for name in names}
        return tables | {"event_types": list(self.types.values()), "source_lines": self.source_lines}


def _frames_of(stack):
    return stack.split(";") if isinstance(stack, str) else list(stack or ())
