"""Unwinding rules for well-known code that linkers, C libraries and kernels leave without call frame information."""

import re
from functools import reduce

import numpy as np

from sysprof_parsers.columns.arrays import Int64s
from sysprof_parsers.elf.dwarf import expressions, rules
from sysprof_parsers.elf.dwarf.machines import X86_64, Machine
from sysprof_parsers.elf.dwarf.rules import RuleTable, word_of
from sysprof_parsers.elf.file import ElfFile, Section
from sysprof_parsers.elf.layouts import PF_X, PT_LOAD

_PT_INTERP = 3
_MAX_ENTRY_BYTES = 128
_MAX_LIBRARY_BYTES, _MAX_STATIC_PROGRAM_BYTES = 4 << 20, 128 << 20
_X86_ENTRY_BYTES, _X86_PUSH, _X86_PUSH_BYTES, _X86_PUSH_SLOT = 16, 0x68, 5, b"\xff\x35"
_X86_END_BRANCH = bytes.fromhex("f30f1efa")
_AARCH64_PUSH, _PLT_HEADER_BYTES = bytes.fromhex("f07bbfa9"), 32
_X86_CLONE_TAIL = bytes.fromhex("0f05 4885c0 7c")  # syscall; test %rax, %rax; jl
_X86_CLONE_TAIL_BYTES = 10
_X86_MUSL_THREAD_START = bytes.fromhex("31ed 5f 41ffd1")  # in __clone: xor %ebp, %ebp; pop %rdi; call *%r9
# glibc's __start_context: mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi
_X86_CONTEXT_END = bytes.fromhex("4889dc 488b3c24 4885ff")
_PYTHON_TRAMPOLINE_BYTES = (11, 15)  # [endbr64;] sub $8, %rsp; call *%rcx; add $8, %rsp; ret


def with_implied_rules(stated: RuleTable, elf: ElfFile, machine: Machine) -> RuleTable:
    code = _c_library_code(elf)
    signal_returns = _addresses_of(machine.signal_return_code, code)
    clone_tails = _addresses_of(_X86_CLONE_TAIL, code) if machine is X86_64 else []
    # A return address is looked up one byte earlier. aarch64's vdso describes its signal return wrongly, or not at all.
    signals = RuleTable.of_ranges(
        [address - 1 for address in signal_returns], len(machine.signal_return_code) + 2, machine.signal_rule()
    )
    fallbacks = [
        *_plt_rules(elf, machine),
        RuleTable.of_ranges(clone_tails, _X86_CLONE_TAIL_BYTES, _clone_parent_rule()),
        _entry_rule(stated, elf, machine),
    ]
    if machine is X86_64:
        return _x86_roots(code).over(stated).over(reduce(RuleTable.over, [*fallbacks, signals]))
    return signals.over(stated).over(reduce(RuleTable.over, fallbacks))


def python_trampoline_rules(starts: Int64s, sizes_bytes: Int64s, machine: Machine) -> RuleTable:
    """For the `py::` functions of `python -X perf`. Those of other sizes or machines keep a frame pointer."""
    if machine is not X86_64:
        return rules.EMPTY
    known = np.isin(sizes_bytes, _PYTHON_TRAMPOLINE_BYTES)
    starts, sizes_bytes = starts[known], sizes_bytes[known]
    calling = RuleTable.of_ranges(starts + sizes_bytes - 7, 6, machine.leaf_rule(8))
    return calling.over(RuleTable.of_ranges(starts, sizes_bytes, machine.leaf_rule()))


def _x86_roots(code: dict[int, bytes]) -> RuleTable:
    """Where musl's threads begin, and what the function of a coroutine from glibc's `makecontext` returns to."""
    threads = _addresses_of(_X86_MUSL_THREAD_START, code)
    with_end_branch = _addresses_of(_X86_END_BRANCH + _X86_CONTEXT_END, code)
    contexts = with_end_branch or _addresses_of(_X86_CONTEXT_END, code)
    # Nothing calls __start_context, just as nothing calls a signal's return. It is looked up one byte earlier too.
    uncalled = RuleTable.of_ranges([start - 1 for start in contexts], 1, X86_64.outermost_rule(rules.SIGNAL_FRAME))
    return uncalled.over(RuleTable.of_ranges(threads, len(_X86_MUSL_THREAD_START), X86_64.outermost_rule()))


def _c_library_code(elf: ElfFile) -> dict[int, bytes]:
    """The executable segments by address, if the file could be the vdso or a C library, or have one linked in."""
    text = elf.section(".text")
    has_own_entry = elf.entry not in (0, text and text.address) or not elf.section(".dynamic")
    is_static = has_own_entry and not any(segment.type == _PT_INTERP for segment in elf.segments)
    most_bytes = _MAX_STATIC_PROGRAM_BYTES if is_static else _MAX_LIBRARY_BYTES
    segments = [segment for segment in elf.segments if segment.type == PT_LOAD and segment.flags & PF_X]
    if not elf.has_code or sum(segment.file_bytes for segment in segments) > most_bytes:
        return {}
    return {segment.address: elf.blob.read(segment.offset, segment.file_bytes).tobytes() for segment in segments}


def _addresses_of(instructions: bytes, code: dict[int, bytes]) -> list[int]:
    pattern = re.compile(re.escape(instructions))
    return [start + match.start() for start in code if 0 <= start < 1 << 62 for match in pattern.finditer(code[start])]


def _clone_parent_rule() -> list[int]:
    """glibc ends the FDE of `clone` before the system call, since the child has no caller. The child's %rax is 0."""
    column, result = X86_64.return_column, 0
    return [
        word_of(0, column, 1), word_of(rules.FROM_REGISTER, X86_64.stack_pointer, 8),
        word_of(rules.COMPUTED, column, 1),
        expressions.REGISTER, X86_64.stack_pointer, expressions.LOAD, 8,
        expressions.REGISTER, result, expressions.CONSTANT, 0, expressions.UNEQUAL, 0,
        expressions.TIMES, 0, expressions.END, 0,
    ]  # fmt: skip


def _entry_rule(stated: RuleTable, elf: ElfFile, machine: Machine) -> RuleTable:
    """The entry points of glibc's loader and of musl's programs do not say that nothing called them."""
    text = elf.section(".text")
    is_program = any(segment.type == _PT_INTERP for segment in elf.segments) or not elf.section(".dynamic")
    if not 0 < elf.entry < 1 << 62 or (text and text.address == elf.entry and not is_program):
        return rules.EMPTY  # older linkers give every library an entry point: the start of its code
    if stated.rules_at(np.array([elf.entry]))[0] != rules.NO_RULE:
        return rules.EMPTY
    following = stated.starts[np.searchsorted(stated.starts, elf.entry, "right") :][:1]
    size_bytes = int(following.min(initial=elf.entry + _MAX_ENTRY_BYTES)) - elf.entry
    return RuleTable.of_ranges([elf.entry], size_bytes, machine.outermost_rule())


def _plt_rules(elf: ElfFile, machine: Machine) -> list[RuleTable]:
    """Only bfd and gold describe their PLT, and only on x86-64."""
    tables = []
    for name in (".plt", ".plt.sec", ".plt.got", ".iplt"):
        if (section := elf.section(name)) and section.size <= elf.blob.size_bytes and section.address < 1 << 62:
            if name == ".plt":
                tables += _x86_lazy_binding(section) if machine is X86_64 else _aarch64_lazy_binding(section, machine)
            tables.append(RuleTable.of_ranges([section.address], section.size, machine.leaf_rule()))
    return tables


def _x86_lazy_binding(plt: Section) -> list[RuleTable]:
    """An entry that is not yet bound pushes its index and jumps to the header, which pushes another word."""
    code = plt.read()
    header, first = (code[at : at + _X86_ENTRY_BYTES].tobytes() for at in (0, _X86_ENTRY_BYTES))
    if not header.startswith(_X86_PUSH_SLOT):
        return []
    push_at = len(_X86_END_BRANCH) if first.startswith(_X86_END_BRANCH) else 6
    pushes = np.arange(_X86_ENTRY_BYTES + push_at, len(code), _X86_ENTRY_BYTES)
    pushed = pushes[code[pushes] == _X86_PUSH] + _X86_PUSH_BYTES
    return [
        RuleTable.of_ranges([plt.address], 6, X86_64.leaf_rule(8)),
        RuleTable.of_ranges([plt.address + 6], _X86_ENTRY_BYTES - 6, X86_64.leaf_rule(16)),
        RuleTable.of_ranges(plt.address + pushed, _X86_ENTRY_BYTES - push_at - _X86_PUSH_BYTES, X86_64.leaf_rule(8)),
    ]


def _aarch64_lazy_binding(plt: Section, machine: Machine) -> list[RuleTable]:
    push_at = plt.read()[:8].tobytes().find(_AARCH64_PUSH)
    if push_at < 0:
        return []
    return [RuleTable.of_ranges([plt.address + push_at + 4], _PLT_HEADER_BYTES - push_at - 4, machine.leaf_rule(16))]
