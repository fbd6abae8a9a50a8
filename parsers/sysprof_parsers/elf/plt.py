"""Names for the stubs through which a binary calls other binaries.

Linkers disagree on the order and size of stubs, so each one is decoded: it jumps through a slot, and the slot's
relocation names the function.
"""

import numpy as np

from sysprof_parsers.binary.blobs import rows_of
from sysprof_parsers.columns.arrays import Array, Bytes, Int64s
from sysprof_parsers.columns.symbol_table import SymbolTable
from sysprof_parsers.elf import layouts as elf
from sysprof_parsers.elf.file import ElfFile, Section
from sysprof_parsers.elf.symbols import read_symbols

SECTIONS = (".plt", ".plt.sec", ".plt.got", ".iplt")
_MAX_RELOCATION_SECTIONS = 8
_BTI_C, _PAGE_BYTES = 0xD503245F, 4096
_TWO_BYTE_NOP, _END_BRANCH, _MOVE_TO_R11, _BOUNDS_PREFIX = b"\x66\x90", (0xF3, 0x0F, 0x1E), 0x41, 0xF2
_JUMP_VIA_ADDRESS, _JUMP_VIA_EBX, _JUMP_BYTES = (0xFF, 0x25), (0xFF, 0xA3), 6


def plt_table(file: ElfFile, functions: SymbolTable) -> SymbolTable:
    """`functions` names the stubs whose target is picked at run time by a function of this binary."""
    stubs = [_stubs(file, section) for name in SECTIONS if (section := file.section(name))]
    starts, ends, slots = np.concatenate([np.zeros((3, 0), np.int64), *stubs], axis=1).view(np.uint64)
    targets = _targets(file, slots)
    imports = read_symbols(file, elf.SHT_DYNSYM)

    def choose_name(rows: list[int]) -> str:
        symbol, addend = targets.get(int(slots[rows[0]]), (0, 0))
        if symbol:
            name = imports.name(symbol) if imports and symbol < len(imports.rows) else None
        else:
            name = functions.look_up(np.array([addend], np.uint64)).per_address()[0] if addend else None
        return f"{name}@plt" if name else ""

    return SymbolTable(starts, ends, choose_name)


def _targets(file: ElfFile, slots: Array) -> dict[int, tuple[int, int]]:
    """For each slot: the index of its symbol, and its addend."""
    targets = {}
    sections = [s for s in file.sections if s.type in (elf.SHT_RELA, elf.SHT_REL) and s.flags & elf.SHF_ALLOC]
    for section in sections[:_MAX_RELOCATION_SECTIONS]:
        layout = file.layouts.relocation_with_addend if section.type == elf.SHT_RELA else file.layouts.relocation
        rows = rows_of(section.read(), layout)
        for slot, info, *addend in rows[np.isin(rows["address"], slots)].tolist():
            targets[slot] = info >> (32 if file.word_bytes == 8 else 8), sum(addend)
    return targets


def _stubs(file: ElfFile, section: Section) -> Int64s:
    """Rows of starts, ends and slots."""
    if section.address >= 2**62 or file.machine not in (elf.EM_X86_64, elf.EM_386, elf.EM_AARCH64):
        return np.zeros((3, 0), np.int64)
    if file.machine == elf.EM_AARCH64:
        return _aarch64_stubs(section.data, section.address)
    return _x86_stubs(file, section)


def _x86_stubs(file: ElfFile, section: Section) -> Int64s:
    """A stub is `[endbr] [mov $number, %r11d] [bnd] jmp *SLOT`, padded to 8 or 16 bytes."""
    code = section.data
    stub_bytes = 8 if section.entry_bytes == 8 or code[6:8].tobytes() == _TWO_BYTE_NOP else 16
    entries = np.pad(code[: len(code) - len(code) % stub_bytes].reshape(-1, stub_bytes), ((0, 0), (0, 8)))
    rows = np.arange(len(entries))
    jumps = np.where((entries[:, :3] == _END_BRANCH).all(axis=1), 4, 0)
    jumps += np.where(entries[rows, jumps] == _MOVE_TO_R11, 6, 0)  # in mold's stubs
    jumps += np.where(entries[rows, jumps] == _BOUNDS_PREFIX, 1, 0)
    jumps = np.minimum(jumps, stub_bytes)
    instructions = entries[rows[:, None], jumps[:, None] + np.arange(_JUMP_BYTES)]
    operands = np.ascontiguousarray(instructions[:, 2:]).view("<i4")[:, 0].astype(np.int64)
    starts = section.address + rows * stub_bytes
    direct, from_got = ((instructions[:, :2] == jump).all(axis=1) for jump in (_JUMP_VIA_ADDRESS, _JUMP_VIA_EBX))
    if file.machine == elf.EM_X86_64:
        slots = starts + jumps + _JUMP_BYTES + operands  # relative to the next instruction
    else:
        got = file.section(".got.plt") or file.section(".got")
        slots = (operands + np.where(from_got, got.address & 0xFFFFFFFF if got else 0, 0)) & 0xFFFFFFFF
    return np.stack([starts, starts + stub_bytes, slots])[:, direct | from_got]


def _aarch64_stubs(code: Bytes, address: int) -> Int64s:
    """A stub begins `[bti c]; adrp x16, PAGE; ldr x17, [x16, OFFSET]`, and its slot is at PAGE + OFFSET."""
    words = code[: len(code) // 4 * 4].view("<u4").astype(np.int64)
    found = np.flatnonzero((words[:-1] & 0x9F00001F == 0x90000010) & (words[1:] & 0xFFC003FF == 0xF9400211))
    adrp, ldr, adrp_addresses = words[found], words[found + 1], address + 4 * found
    # A signed count of pages, whose 21 bits lie in bits 5 to 23 and then 29 to 30.
    pages = 4 * ((adrp >> 5) & 0x7FFFF) + ((adrp >> 29) & 3)
    pages = np.where(pages < 1 << 20, pages, pages - (1 << 21))
    slots = (adrp_addresses // _PAGE_BYTES + pages) * _PAGE_BYTES + 8 * ((ldr >> 10) & 0xFFF)
    starts = adrp_addresses - np.where(words[np.maximum(found - 1, 0)] == _BTI_C, 4, 0)
    return np.stack([starts, np.append(starts[1:], address + len(code))[: len(starts)], slots])
