"""The sections of `report` that an ETL fills, from the file to the screen."""

import json
import re

import pytest

from sysprof_parsers.etl.headers import START, STOP
from tests.support.command_line import sysprof_command
from tests.support.etl_builder import KERNEL, MS


@pytest.fixture
def path(etl, tmp_path):
    etl.image(0, r"C:\drivers\slow.sys", KERNEL)
    etl.kernel("PerfInfo/DPC", 3 * MS, InitialTime=etl.ticks(MS), Routine=KERNEL + 0x40)
    etl.kernel("PerfInfo/Mark", 4 * MS, by=(100, 104), Message="[red]\x1b[2J")
    for time_ms, opcode in ((4, START), (9, STOP)):
        etl.event("01234567-89ab-cdef-0123-456789abcdef", time_ms * MS, opcode=opcode, task=7)
    for time_ms, event_id, fields in (
        (5, 9, {"Reason": 1}), (6, 1, {"Depth": 2, "Reason": 1}), (8, 3, {}),
        (9, 10, {"AllocationAmount64": 1 << 20, "TypeName": "Basket"}), (10, 80, {"ExceptionType": "SoldOut"}),
    ):  # fmt: skip
        etl.dotnet(event_id, time_ms * MS, **fields)
    return etl.write(tmp_path / "built.etl")


def test_text(path):
    shown = sysprof_command("report", path, "--section", "interrupts,regions,dotnet").out
    for line in (
        r"Interrupts +2.00 ms, 20.0% of all CPUs", r"dpc +slow.sys +slow.sys\+0x40", r"Regions +1 activity, 1 mark",
        r"5.00 ms +1 .*Task\(7\)", r"mark +\[red\]\\x1b\[2J", r"3.00 ms +1 .*gen 2 +induced +app.exe \(100\)",
        r"1.00 MiB +100.0% +Basket", r"1 +SoldOut",
    ):  # fmt: skip
        assert re.search(line, shown), line


def test_json_of_a_saved_trace_equals_that_of_the_file(path, tmp_path):
    assert sysprof_command("import", path, "-o", tmp_path / "saved").status == 0
    raw, saved = (json.loads(sysprof_command("report", name, "--json").out) for name in (path, tmp_path / "saved"))
    assert raw["dotnet"]["exceptions"] == [{"type": "SoldOut", "message": "", "count": 1}]
    assert all(raw[section] == saved[section] for section in ("interrupts", "regions", "dotnet"))
