"""A stripped Go program, beside the symbols and the DWARF of its unstripped twin."""

import json
from contextlib import suppress

import numpy as np
import polars as pl
import pytest

import sysprof
from sysprof_parsers.elf.dwarf.machines import X86_64
from sysprof_parsers.elf.file import ElfFile
from sysprof_parsers.errors import FormatError
from sysprof_parsers.go.function_table import go_functions
from sysprof_parsers.go.locations import locate_in_go
from sysprof_parsers.go.unwinding_rules import go_rules
from tests.support.binaries import mutations, run
from tests.support.sampling import frames_per_sample, record
from tests.support.snapshots import PROGRAMS, need_x86_linux

SOURCE = PROGRAMS / "goroutines.go"


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    need_x86_linux()
    full, stripped = (tmp_path_factory.mktemp("go") / name for name in ("full", "stripped"))
    run("go", "build", "-o", full, SOURCE)
    run("strip", "-o", stripped, full)
    return full, stripped


@pytest.fixture(scope="module")
def samples(twins):
    trace = sysprof.open(record(twins[1].parent, twins[1]))
    return frames_per_sample(trace, trace.stacks), dict(trace.problems.select("code", "message").collect().rows())


def test_lines_and_inlined_functions_are_those_of_dwarf(twins):
    functions = go_functions(ElfFile(twins[1]))
    addresses = np.arange(functions.entries[0], functions.ends[-1], 211, dtype=np.uint64)
    found, ours = locate_in_go(functions, addresses), {}
    for address, function, file, line in zip(found.addresses, found.functions, found.files, found.lines, strict=True):
        name = found.names[function][0] if function >= 0 else None
        ours.setdefault(int(address), []).append((name, found.paths[file].rpartition("/")[2], line))

    printed = run("llvm-symbolizer", "--output-style=JSON", "-e", twins[0], stdin="\n".join(map(hex, ours)))
    agreeing = 0
    for answer in map(json.loads, printed.splitlines()):
        levels = [(row["FunctionName"], row["FileName"].rpartition("/")[2], row["Line"]) for row in answer["Symbol"]]
        agreeing += ours[int(answer["Address"], 16)] == [*levels[:-1], (None, *levels[-1][1:])]
    assert sum(len(levels) > 1 for levels in ours.values()) > 100
    assert agreeing > 0.995 * len(ours) > 1000  # DWARF leaves out the wrappers that the compiler makes


def test_a_goroutine_is_named_and_whole(samples):
    hot = samples[0].filter(sampled="main.hot")
    assert hot.height > 20
    assert not hot["truncated"].any()
    compiled = {
        tuple(name for name, is_inlined in zip(*row, strict=True) if not is_inlined)
        for row in hot.select("function", "inlined").rows()
    }
    assert {(names[:2], names[-1]) for names in compiled} == {(("main.hot", "main.work"), "runtime.goexit")}
    line = 1 + SOURCE.read_text().splitlines().index("\t\thot()")
    assert ("main.work", str(SOURCE), line) in hot.select(pl.col("function", "file", "line").explode()).rows()
    assert "missing_symbols" not in samples[1]


def test_no_caller_is_made_up_beyond_a_switch_of_stacks(samples):
    switched = samples[0].filter(pl.col("function").list.contains("runtime.systemstack"))
    assert switched.height > 10
    assert switched.select(pl.col("function").list.last(), "truncated").unique().rows() == [
        ("runtime.systemstack", True)
    ]
    assert "system stack" in samples[1]["unwinding_stopped"]


@pytest.mark.thorough
def test_a_damaged_table_raises_nothing_but_a_format_error(twins):
    content, table = twins[1].read_bytes(), ElfFile(twins[1]).section(".gopclntab")
    begin, end, intact = table.offset, table.offset + table.size, 0
    header_only = (mutated + content[begin + 72 : end] for mutated in mutations(content[begin : begin + 72], 30))
    for mutated in (*header_only, *mutations(content[begin:end], 30)):
        with suppress(FormatError):
            functions = go_functions(ElfFile(content[:begin] + mutated.ljust(table.size) + content[end:]))
            if functions:
                addresses = functions.entries.astype(np.uint64) + 9
                functions.symbols().look_up(addresses)
                go_rules(functions, X86_64)
                intact += len(locate_in_go(functions, addresses).addresses) > 0
    assert 0 < intact < 60
