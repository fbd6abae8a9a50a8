from dataclasses import replace
from datetime import UTC, datetime

from sysprof.symbols.names.jit import jit_mappings
from sysprof.symbols.options import SymbolOptions
from sysprof.trace.problems import Problems
from tests.support.binaries import ELSEWHERE, name
from tests.support.jitdumps import MAPPED, MODULES, jitdump

MONOTONIC = replace(ELSEWHERE, clock_origin_ns=1000, start=datetime(2020, 1, 1, tzinfo=UTC))
METHODS = [
    ("load", 1010, 0x1000, 8, 1, "old"),
    ("load", 1020, 0x1100, 8, 2, "only"),
    ("load", 1030, 0x1004, 8, 3, "new"),
]


def with_jitdump(folder, content, info=MONOTONIC):
    if content is not None:
        (folder / "jit-7.dump").write_bytes(content)
    problems = Problems()
    modules, mappings = jit_mappings(MODULES, MAPPED, info, folder, SymbolOptions(), problems)
    return modules, mappings.sort("time_ns", maintain_order=True), problems.table()["message"].to_list()


def test_methods_hold_from_their_time_and_are_not_buried_by_their_arena(tmp_path):
    modules, mappings, messages = with_jitdump(tmp_path, jitdump(*METHODS))
    assert (modules["kind"][-1], messages) == ("jit", [])
    assert mappings.select("time_ns", "module_key", "function").rows() == [
        (5, 0, None), (5, 1, None), (5, 3, "only"), (10, 3, "old"), (30, 3, "new"), (60, 2, None), (70, 1, None),
        (80, None, None), (90, 1, None),
    ]  # fmt: skip


def test_reused_addresses_on_another_clock_are_reported(tmp_path):
    assert "-k mono" in with_jitdump(tmp_path, jitdump(*METHODS), replace(MONOTONIC, start=None))[2][0]


def test_a_missing_or_cut_jitdump_is_reported(tmp_path):
    assert "jit-7.dump is missing" in with_jitdump(tmp_path, None)[2][0]
    _, mappings, messages = with_jitdump(tmp_path, jitdump(*METHODS)[:-1])
    assert set(mappings["function"].drop_nulls()) == {"old", "only"}
    assert "cut or damaged" in messages[0]


def test_a_perf_map_from_the_recording_or_from_the_user(tmp_path):
    (tmp_path / "perf-7.map").write_text("1000 10 early\n1008 10 late\n")
    module = {"kind": "anonymous", "path": "/tmp/perf-7.map", "pid": 7}
    for source in {"folder": tmp_path}, {"symbols": [tmp_path / "perf-7.map"]}:
        named = name(module, [0x1000, 0x1008, 0x1010, 0x1018], **source)
        assert named.functions == ["early", "late", "late", None]
        assert "25.0% of the samples" in named.message("reused_jit_addresses")
    assert "--runtimes" in name(module, [0x1000]).message()
