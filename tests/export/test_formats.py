"""Each format, read back by the real tool where that is at hand."""

import io
import json
import re
import subprocess
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

import sysprof
from sysprof.analysis.profile import distinct_stacks
from sysprof.export import FORMATS, export, svg
from tests.support.needs import need_program
from tests.support.tiny_trace import MS, tiny_trace

SVG = "{http://www.w3.org/2000/svg}"
ODD = '</text>]]><script>document.title="ran"</script>&amp;\x1b[2J\n\uffff界'
ODD_AS_TEXT = ODD.replace("\x1b", "\\x1b").replace("\n", "\\n")
STACKS = {("app", "main"): 1, ("app", "main", "hot"): 6, ("app", "main", "hot", "read"): 2, ("db", "main", "sort"): 1}


@pytest.fixture
def trace(monkeypatch):
    monkeypatch.setattr(distinct_stacks, "_FRAMES_PER_BATCH", 5)
    return tiny_trace(
        samples=[
            {"process": process, "pid": len(process), "stack": frames, "count": count}
            for (process, *frames), count in STACKS.items()
        ],
        thread_states=[{"start_ns": 0, "duration_ns": 7 * MS, "state": "sleeping", "stack": "main;wait", "pid": 3}],
    )


def exported(trace, format, **keywords):
    file = io.BytesIO()
    export(trace, file, format, **keywords)
    return file.getvalue()


def odd_trace():
    return tiny_trace(
        samples=[{"stack": ["main", f"m<i>!{ODD}"], "process": "a;b\r"}],
        processes=[{"pid": 1, "process": ODD, "command_line": ODD}],
    )


def test_folded_stacks(trace):
    assert exported(trace, "folded").decode().splitlines() == [f"{';'.join(s)} {n}" for s, n in STACKS.items()]
    assert exported(trace.between(0, 2 * MS), "folded") == b"app;main 1\napp;main;hot 1\n"
    assert exported(trace, "folded", of="off_cpu") == b"app;main;wait 7000000\n"


@pytest.mark.parametrize(("weights", "values"), [((50, 150), [1, 3]), ((40, 70), [40, 70])])
def test_folded_values_follow_periods_that_differ(weights, values):
    trace = tiny_trace(samples=[{"stack": f"f{weight:03}", "weight": weight} for weight in weights])
    assert [int(line.split()[-1]) for line in exported(trace, "folded").splitlines()] == values


def test_folded_time_that_samples_missed_is_in_their_unit():
    runs = [{"start_ns": 0, "duration_ns": 10 * MS, "state": "running"}]
    trace = tiny_trace(samples=[{"stack": "work", "name": "cpu-clock:u", "count": 3}], thread_states=runs)
    assert exported(trace, "folded") == b"app;[kernel, not sampled] 7\napp;work 3\n"
    assert exported(trace.between(4 * MS), "folded") == b"app;[kernel, not sampled] 6\n"


def test_speedscope_holds_the_stacks(trace):
    document = json.loads(exported(trace, "speedscope"))
    (own,), names = document["profiles"], [frame["name"] for frame in document["shared"]["frames"]]
    stacks = [tuple(names[frame] for frame in stack) for stack in own["samples"]]
    assert dict(zip(stacks, own["weights"], strict=True)) == {stack: count * MS for stack, count in STACKS.items()}
    assert (own["unit"], own["endValue"]) == ("nanoseconds", 10 * MS)


def test_speedscopes_schema_accepts_ours(trace):
    package = Path(need_program("speedscope")).resolve().parents[1]
    schema = json.loads((package / "dist" / "release" / "file-format-schema.json").read_text("utf-8"))
    for own, of in ((trace, "cpu"), (trace, "off_cpu"), (odd_trace(), "cpu")):
        jsonschema.validate(json.loads(exported(own, "speedscope", of=of)), schema)


def test_the_real_pprof_reads_our_totals_stacks_and_labels(trace, tmp_path):
    def pprof(own, *options, of="cpu"):
        (tmp_path / "ours.pb.gz").write_bytes(exported(own, "pprof", of=of))
        command = [need_program("go"), "tool", "pprof", "-unit=ms", *options, tmp_path / "ours.pb.gz"]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout

    def flat_and_cumulative(report):
        return {
            name: (flat, cum)
            for flat, cum, name in re.findall(r"(\d+)(?:ms)? +\S+% +\S+% +(\d+)ms +\S+% +(.*)", report)
        }

    assert flat_and_cumulative(pprof(trace, "-top")) == {
        "hot": ("6", "8"), "read": ("2", "2"), "main": ("1", "10"), "sort": ("1", "1"),
    }  # fmt: skip
    assert flat_and_cumulative(pprof(trace, "-top", "-tagfocus=process=db")) == {"sort": ("1", "1"), "main": ("0", "1")}
    assert flat_and_cumulative(pprof(trace, "-top", of="off_cpu")) == {"wait": ("7", "7"), "main": ("0", "7")}
    assert ODD_AS_TEXT in pprof(odd_trace(), "-top")


def slices_by_track(document):
    names = {
        (event["pid"], event["tid"]): event["args"]["name"] for event in document if event["name"] == "thread_name"
    }
    tracks = defaultdict(list)
    for event in document:
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"], names[event["pid"], event["tid"]]].append(event)
    return tracks


def test_chrome_events_show_states_disks_and_processes():
    wait = {"state": "sleeping", "reason": "futex", "waker_tid": 2, "stack": "main;lock;kernel!futex"}
    request = {"device": "sda", "op": "write", "size_bytes": 512}
    trace = tiny_trace(
        samples=[{"stack": "main;hot", "time_ns": 1500}],
        thread_states=[
            {"start_ns": 1000, "duration_ns": 2000, "state": "running"},
            wait | {"start_ns": 3000, "duration_ns": 500},
        ],
        disk_io=[request | {"start_ns": ns, "duration_ns": 2000} for ns in (-500, 1000, 2000)],
        processes=[{"pid": 1, "exit_code": 3, "start_ns": 1000, "end_ns": 4000}],
        threads=[{"tid": 2, "thread": "holder"}],
        memory=[{"time_ns": 0, "resident_bytes": 4096}],
    )
    document = json.loads(exported(trace, "chrome"))["traceEvents"]
    tracks = {name: events for (_, _, name), events in slices_by_track(document).items()}
    assert {name: [(event["name"], event["ts"], event["dur"]) for event in own] for name, own in tracks.items()} == {
        "lifetime": [("app", 1, 3)],
        "app": [("running", 1, 2), ("sleeping: futex", 3, 0.5)],
        "app stacks": [("main", 0, 1), ("hot", 0, 1)],
        "in flight 1": [("write", 0, 1.5), ("write", 2, 2)],
        "in flight 2": [("write", 1, 2)],
    }
    assert tracks["app"][1]["args"] == {"cpu": None, "function": "lock", "waker_tid": 2, "waker": "holder"}
    assert tracks["lifetime"][0]["args"]["exit_code"] == 3
    assert [(event["name"], event["ts"]) for event in document if event["ph"] in "IC"] == [
        ("resident", 0),
        ("hot", 1.5),
    ]
    assert b'"hot"' not in exported(trace, "chrome", of="off_cpu")


def test_chrome_events_have_their_stacks_and_a_flame_chart():
    stacks = {1: "main;a;x", 2: "main;a;y", 3: "main;b;y", 4: "main;b", 9: "main;b", 10: None}
    trace = tiny_trace(
        samples=[{"stack": stack, "time_ns": ms * MS} for ms, stack in stacks.items()],
        thread_states=[{"start_ns": 4 * MS, "duration_ns": 4 * MS, "state": "sleeping", "stack": "main;nap"}],
    )
    document = json.loads(exported(trace, "chrome"))

    def spelled(key):
        frame = document["stackFrames"][str(key)]
        return f"{spelled(frame['parent'])};{frame['name']}" if "parent" in frame else frame["name"]

    def chart(events):
        return [(e["name"], e["ts"] // 1000, e["dur"] // 1000) for e in events["traceEvents"] if e["cat"] == "stack"]

    with_stacks = [spelled(event["sf"]) for event in document["traceEvents"] if "sf" in event]
    assert with_stacks == ["main;nap", *filter(None, stacks.values())]
    assert chart(document) == [
        ("main", 0, 4), ("main", 8, 1), ("a", 0, 2), ("b", 2, 2), ("b", 8, 1), ("x", 0, 1), ("y", 1, 1), ("y", 2, 1),
    ]  # fmt: skip
    assert chart(json.loads(exported(trace, "chrome", of="off_cpu"))) == [("main", 4, 4), ("nap", 4, 4)]


def test_chrome_regions_never_overlap_and_marks_are_instants():
    regions = [
        {"name": "request", "kind": "activity", "start_ns": 0, "duration_ns": 3000},
        {"name": "GC", "kind": "gc", "start_ns": 2000, "duration_ns": 3000, "detail": "gen 2"},
        {"name": ODD, "kind": "log", "start_ns": 1000, "duration_ns": 0, "pid": None},
    ]
    document = json.loads(exported(tiny_trace(regions=regions), "chrome"))["traceEvents"]
    tracks = {name: events for (_, _, name), events in slices_by_track(document).items()}
    assert [(e["name"], e["ts"], e["dur"]) for e in tracks["regions 1"]] == [("request", 0, 3)]
    assert tracks["regions 2"][0]["args"] == {"kind": "gc", "detail": "gen 2"}
    assert [(event["name"], event["ts"]) for event in document if event["ph"] == "I"] == [(ODD_AS_TEXT, 1)]


def test_chrome_tracks_stay_apart_when_ids_are_reused_and_slices_never_overlap():
    edges = [number**3 * 7919 + number for number in range(300)]
    states = [{"start_ns": start, "duration_ns": end - start, "state": "running"} for start, end in pairwise(edges)]
    reused = {"process_key": 2, "thread_key": 2, "process": "again"}
    trace = tiny_trace(thread_states=[*states, states[0] | reused])
    tracks = slices_by_track(json.loads(exported(trace, "chrome"))["traceEvents"])
    assert Counter(name for _, _, name in tracks) == {"app": 1, "again (tid 1)": 1, "lifetime": 2}
    assert len({pid for pid, _, _ in tracks}) == 2
    assert all(first["ts"] + first["dur"] <= second["ts"] for first, second in pairwise(tracks[1, 1, "app"]))


def boxes_of(picture):
    groups = ElementTree.fromstring(picture).iterfind(f"{SVG}g/{SVG}g")
    return [(g.get("data-name"), g.find(f"{SVG}rect").get("width"), g.findtext(f"{SVG}title")) for g in groups]


def test_the_svg_has_a_box_for_each_node_and_drops_the_narrowest_of_too_many(trace, monkeypatch):
    assert ("hot", "80.0000%", "hot in app: 80.0%, 8.00 ms, 8 samples") in boxes_of(exported(trace, "svg"))
    assert export(trace, io.BytesIO(), "svg") == "8 boxes"
    monkeypatch.setattr(svg, "_MOST_BOXES", 4)
    assert [name for name, *_ in boxes_of(exported(trace, "svg"))] == ["[all]", "app", "main", "hot"]
    assert export(trace, io.BytesIO(), "svg") == "4 boxes, without the narrowest"


def test_names_stay_text():
    trace = odd_trace()
    assert exported(trace, "folded").decode() == f"a:b\\r;main;{ODD_AS_TEXT.replace(';', ':')} 1\n"
    assert {"name": ODD_AS_TEXT, "file": "m<i>"} in json.loads(exported(trace, "speedscope"))["shared"]["frames"]
    events = json.loads(exported(trace, "chrome"))["traceEvents"]
    assert [event["name"] for event in events if event["cat"] in ("process", "sample")] == [ODD_AS_TEXT] * 2
    picture = exported(trace, "svg", title=ODD)
    assert boxes_of(picture)[-1][0] == ODD_AS_TEXT.replace("\uffff", "\\uffff")
    assert len(ElementTree.fromstring(picture).findall(f".//{SVG}script")) == 1


@pytest.mark.parametrize("format", FORMATS)
def test_nothing_to_export_is_an_error_before_any_byte(format, trace):
    for empty, advice in ((tiny_trace(), "`sysprof record`"), (trace.only(pid=3).only(pid=2), "Widen the choice")):
        file = io.BytesIO()
        with pytest.raises(sysprof.Error, match=f"Nothing to export.*{advice}"):
            export(empty, file, format)
        assert not file.getvalue()


def test_a_profile_that_names_no_process_is_exported_as_it_came(tmp_path):
    folded = b"main 1\nmain;hot 6\nmain;hot;read 2\n"
    (tmp_path / "in.folded").write_bytes(folded)
    trace = sysprof.open(tmp_path / "in.folded")
    (tmp_path / "out.pb.gz").write_bytes(exported(trace, "pprof"))
    assert exported(trace, "folded") == exported(sysprof.open(tmp_path / "out.pb.gz"), "folded") == folded
    assert [name for name, *_ in boxes_of(exported(trace, "svg"))] == ["[all]", "main", "hot", "read"]
