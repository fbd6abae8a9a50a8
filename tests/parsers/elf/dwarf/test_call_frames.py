"""Rule tables beside readelf's, and the kinds of call frame information that compilers seldom write."""

import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from sysprof_parsers.elf.dwarf import rules
from sysprof_parsers.elf.dwarf.call_frames import eh_frame_rules, read_rules
from sysprof_parsers.elf.file import ElfFile
from tests.support.needs import need, need_program

X86_NAMES = ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", *(f"r{number}" for number in range(8, 16)), "ra"]
AARCH64_NAMES = [*(f"x{number}" for number in range(30)), "ra", "sp"]


def spelled(table, address, names=X86_NAMES):
    """A rule in readelf's notation, without undefined registers."""
    rule = table.rules_at(np.array([address]))[0]
    if rule < 0:
        return rule
    head, cfa = table.words[rule : rule + 2].tolist()
    how, column, value = rules.parts_of(cfa)
    row = {"CFA": "exp" if how == rules.COMPUTED else f"{names[column]}{value:+}"}
    for how, column, value in map(rules.parts_of, table.words[rule + 2 :][: head >> 16].tolist()):
        notation = {
            rules.SAVED_AT_OFFSET: f"c{value:+}",
            rules.CFA_PLUS_OFFSET: f"v{value:+}",
            rules.IN_REGISTER: f"r{value}",
            rules.SAVED_AT_COMPUTED: "exp",
            rules.COMPUTED: "vexp",
        }
        row |= {names[column]: notation[how]} if how != rules.UNDEFINED else {}
    return row


@pytest.mark.parametrize(
    ("path", "names"),
    [("/usr/lib/x86_64-linux-gnu/libc.so.6", X86_NAMES), ("/usr/aarch64-linux-gnu/lib/libc.so.6", AARCH64_NAMES)],
    ids=["x86-64", "aarch64"],
)
def test_every_row_of_glibc_is_as_in_readelf(path, names):
    need(Path(path).exists(), path)
    command = [need_program("readelf"), "--debug-dump=frames-interp,no-follow-links", path]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    table, truth = eh_frame_rules(ElfFile(Path(path))), {}
    for entry in printed.split("\n\n"):
        title, *lines = re.sub(r" \(\w+\)", "", entry.strip()).splitlines() or [""]
        for address, *cells in (line.split() for line in lines[1:] if " FDE " in title):
            if int(address, 16) < int(title.rpartition("..")[2], 16):
                row = zip(lines[0].split()[1:], cells, strict=True)
                truth[int(address, 16)] = {
                    name: cell for name, cell in row if cell not in "us" and name in ("CFA", *names)
                }
    assert len(truth) > 10_000
    assert {address: spelled(table, address, names) for address in truth} == truth


def debug_frame(*programs, wide=False):
    """One function of 16 bytes for each program, from address 0x1000 on."""

    def entry(identity, body):
        if wide:
            return struct.pack("<IQq", 0xFFFFFFFF, len(body) + 8, identity) + body
        return struct.pack("<Ii", len(body) + 4, identity) + body

    cie = entry(-1, bytes.fromhex("04 00 08 00 01 78 10 0c0708 9001"))
    fdes = [
        entry(0, struct.pack("<QQ", 0x1000 + 16 * at, 16) + bytes.fromhex(code)) for at, code in enumerate(programs)
    ]
    return np.frombuffer(b"".join([cie, *fdes]), np.uint8).copy()


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("12 06 7e", {"CFA": "rbp+16"}),
        ("13 7c", {"CFA": "rsp+32"}),
        ("11 03 7f", {"rbx": "c+8"}),
        ("2f 03 02", {"rbx": "c+16"}),
        ("14 03 02  15 06 7e", {"rbx": "v-16", "rbp": "v+16"}),
        ("05 10 04  06 10  83 02  08 03", {}),
        ("0f 02 7708  0d 06", {"CFA": "rbp+8"}),
        ("05 ff01 02  2e 10", {}),
        ("01 0810000000000000  0e 20  01 0910000000000000  0e 30", {"CFA": "rsp+32"}),
        ("04 08000000  0e 20  03 0100  0e 30", {"CFA": "rsp+32"}),
    ],
)
def test_rare_instructions(program, expected, wide):
    table = read_rules(debug_frame(program, wide=wide), None, 0)
    assert spelled(table, 0x1008) == {"CFA": "rsp+8", "ra": "c-8"} | expected
    assert spelled(table, 0xFFF) == spelled(table, 0x1010) == rules.NO_RULE


@pytest.mark.parametrize("damage", ["17", "0b", "0a" * 100, "0f 7f", "0e 80"])
def test_damage_costs_the_rest_of_one_function(damage):
    table = read_rules(debug_frame(f"44 {damage}", ""), None, 0)
    assert [spelled(table, address) == rules.DAMAGED for address in (0x1003, 0x1004, 0x100F, 0x1010)] == [
        False,
        True,
        True,
        False,
    ]


def test_a_section_cut_anywhere_keeps_the_functions_before_the_cut():
    data = debug_frame("44 0e10", "44 0e18")
    found = [spelled(read_rules(data[:size].copy(), None, 0), 0x1004) for size in range(len(data))]
    intact = len(debug_frame("44 0e10"))
    assert found == [rules.NO_RULE] * intact + [{"CFA": "rsp+16", "ra": "c-8"}] * (len(data) - intact)
