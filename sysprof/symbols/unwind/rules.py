"""The unwinding rules of one module, by module offset."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from sysprof.symbols.symbolizer import Symbolizer
from sysprof_parsers.elf.dwarf import rules
from sysprof_parsers.elf.dwarf.call_frames import debug_frame_rules, eh_frame_rules
from sysprof_parsers.elf.dwarf.implied_rules import python_trampoline_rules, with_implied_rules
from sysprof_parsers.elf.dwarf.machines import Machine
from sysprof_parsers.elf.dwarf.rules import RuleTable
from sysprof_parsers.elf.file import ElfFile
from sysprof_parsers.errors import FormatError
from sysprof_parsers.go.function_table import go_functions
from sysprof_parsers.go.unwinding_rules import go_rules

_HIGHEST_ADDRESS = 1 << 62
_NO_RULES = (
    "some code there has neither call frame information nor a frame pointer. Build it with "
    "-fasynchronous-unwind-tables, or give its debug file with --symbols"
)
_NO_FRAME_POINTER = (
    "the code that was compiled at run time keeps no frame pointer. Java needs -XX:+PreserveFramePointer, which "
    "`sysprof record --runtimes` sets, and python -X perf needs its perf-PID.map"
)
_GO_SWITCH = (
    "Go had switched to its system stack (to collect garbage, call C or read the clock), and the goroutine's own stack "
    "was not copied. Frame pointers (--stacks fp) lead across the switch"
)


@dataclass(frozen=True)
class ModuleRules:
    table: RuleTable
    obstacle: str | None = None
    """Why rules are missing that the module may well have, and the remedy. No frame pointer is trusted there."""
    usual_end: str = _NO_RULES
    """Why a stack may end in the module although there is no obstacle, and the remedy."""


def module_rules(symbolizer: Symbolizer, module_key: int, machine: Machine) -> ModuleRules:
    if symbolizer.modules["kind"][module_key] in ("anonymous", "jit"):
        trampolines = symbolizer.jit_code(module_key).filter(pl.col("function").str.starts_with("py::"))
        starts, sizes_bytes = (trampolines[name].to_numpy().astype(np.int64) for name in ("start", "size_bytes"))
        return ModuleRules(python_trampoline_rules(starts, sizes_bytes, machine), usual_end=_NO_FRAME_POINTER)
    if symbolizer.is_precompiled_dotnet(module_key):
        return ModuleRules(rules.EMPTY, usual_end="some precompiled methods keep no frame pointer")
    files = symbolizer.elf_files(module_key)
    if files and (files[0].machine, files[0].word_bytes, files[0].little_endian) != (machine.elf_machine, 8, True):
        obstacle = "only x86-64 and aarch64 code can be unwound. Record it with frame pointers"
        return ModuleRules(rules.EMPTY, obstacle)

    table, has_go_rules = rules.EMPTY, False
    damage: list[str] = []
    for read, file in [*((eh_frame_rules, file) for file in files[:1]), *((debug_frame_rules, file) for file in files)]:
        table = table.over(_attempt(partial(read, file), file, damage) or rules.EMPTY)
    if files and files[0].has_code:
        if go_table := _attempt(partial(_go_rules, files[0], machine), files[0], damage):
            table, has_go_rules = go_table.over(table), True
        table = _attempt(partial(with_implied_rules, table, files[0], machine), files[0], damage) or table
    by_offset = _by_offset(table, files[0]) if files else table
    if damage:
        return ModuleRules(by_offset, f"{damage[0]}. Give an intact copy with --symbols")
    if not files or not files[0].has_code:
        lack = "only its debug file is at hand" if files else "the recorded build of it is not at hand"
        return ModuleRules(by_offset, f"{lack}. Give the binary itself with --symbols")
    return ModuleRules(by_offset, usual_end=_GO_SWITCH if has_go_rules else _NO_RULES)


def _go_rules(binary: ElfFile, machine: Machine) -> RuleTable | None:
    functions = go_functions(binary)
    return go_rules(functions, machine) if functions else None


def _attempt(read: Callable[[], RuleTable | None], file: ElfFile, damage: list[str]) -> RuleTable | None:
    try:
        return read()
    except FormatError as error:
        damage.append(f"{file.path or 'its file'} is damaged: {error}")
        return None


def _by_offset(table: RuleTable, binary: ElfFile) -> RuleTable:
    starts, found = [rules.EMPTY.starts], [rules.EMPTY.rules]
    rows_left = 2 * len(table.starts)  # only a damaged file has segments that overlap
    for offset, size_bytes, address in binary.loaded_ranges:
        if size_bytes and max(offset, address) + size_bytes < _HIGHEST_ADDRESS and rows_left >= 0:
            first, last = np.searchsorted(table.starts, [address, address + size_bytes])
            addresses = np.append(address, table.starts[first:last])
            starts.append(np.append(addresses - address, size_bytes) + offset)
            found.append(np.append(table.rules_at(addresses), rules.NO_RULE))
            rows_left -= last - first
    return RuleTable.of_rows(np.concatenate(starts), np.concatenate(found), table.words)
