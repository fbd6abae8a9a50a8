"""A binary's .eh_frame and .debug_frame as one table of unwinding rules, by link-time address.

Each function has an entry (FDE) whose instructions state the rules, address by address. What many functions have in
common is in an entry of its own (CIE). The instructions are the DW_CFA ones of LLVM's BinaryFormat/Dwarf.def.
"""

from contextlib import suppress
from itertools import pairwise

import numpy as np

from sysprof_parsers.binary.blobs import MAX_READ_BYTES
from sysprof_parsers.binary.buffer_pool import Buffers
from sysprof_parsers.columns.arrays import Array, Bytes, Int64s
from sysprof_parsers.columns.chains import Chains
from sysprof_parsers.elf.dwarf import call_frames_loop as loop
from sysprof_parsers.elf.dwarf import rules
from sysprof_parsers.elf.dwarf.expressions import FAIL, steps_of
from sysprof_parsers.elf.dwarf.numbers import Cursor, wrapped
from sysprof_parsers.elf.dwarf.rules import RuleTable
from sysprof_parsers.elf.file import ElfFile
from sysprof_parsers.elf.layouts import PF_X, PT_LOAD, SHF_EXECINSTR
from sysprof_parsers.errors import FormatError

MAX_CIES = MAX_EXPRESSIONS = 1 << 17
MAX_DISTINCT_RULES = 1 << 20
MAX_CIE_BYTES, MAX_FDE_BYTES = 256, 1 << 19
_BATCH_BYTES = 1 << 17
_PT_GNU_EH_FRAME = 0x6474E550
_POINTER_BYTES = {0x0: 8, 0x2: 2, 0x3: 4, 0x4: 8}  # by the low three bits of a DW_EH_PE encoding
_NO_SECTION = np.zeros(0, np.uint8), 0
_SIGNED, _BASE_BITS, _RELATIVE, _OMITTED = 0x08, 0x70, 0x10, 0xFF


def eh_frame_rules(elf: ElfFile) -> RuleTable:
    """For a 64-bit, little-endian file."""
    return read_rules(*_eh_frame(elf), lowest_code_address(elf))


def function_bounds(elf: ElfFile) -> tuple[Int64s, Int64s]:
    """Where each function of .eh_frame begins and ends. Stripping leaves that section alone."""
    data, section_address = _eh_frame(elf) if elf.little_endian else _NO_SECTION
    fdes, cies = _entries(data, is_eh_frame=True)
    begins, ends = np.zeros((2, len(fdes)), np.int64)
    loop.read_bounds(data, fdes, cies, section_address, begins, ends)
    return begins, ends


def _eh_frame(elf: ElfFile) -> tuple[Bytes, int]:
    """The content and its address. In a file without section headers, the index of the section points to it."""
    if section := elf.section(".eh_frame"):
        return section.read(), wrapped(section.address)
    for segment in elf.segments:
        if segment.type == _PT_GNU_EH_FRAME and not elf.sections:
            header = Cursor(elf.blob.read(segment.offset, min(segment.file_bytes, 12)), 1)
            size_bytes, is_signed, is_relative = _pointer_form(header.take(3)[0])
            address = header.fixed(size_bytes, signed=is_signed) + (segment.address + 4 if is_relative else 0)
            return elf.read_at_address(address, MAX_READ_BYTES), wrapped(address)
    return _NO_SECTION


def debug_frame_rules(elf: ElfFile) -> RuleTable:
    section = elf.section(".debug_frame")
    return read_rules(section.read(), None, lowest_code_address(elf)) if section else rules.EMPTY


def lowest_code_address(elf: ElfFile) -> int:
    """As a signed number. Linkers leave the debug information of dropped functions in place, at addresses near 0."""
    code = [section.address for section in elf.sections if section.flags & SHF_EXECINSTR]
    code = code or [segment.address for segment in elf.segments if segment.type == PT_LOAD and segment.flags & PF_X]
    return min(map(wrapped, code), default=0)


def read_rules(data: Bytes, eh_frame_address: int | None, lowest_address: int) -> RuleTable:
    """Damage costs the rules of one function, or of those that share a CIE or follow a wrong length."""
    fdes, cies = _entries(data, is_eh_frame=eh_frame_address is not None)
    if not len(fdes):
        return rules.EMPTY

    distinct, buffers = Chains(), Buffers()  # a million rows have a few thousand rules
    borders = np.flatnonzero(np.diff(np.cumsum(fdes[:, 2] - fdes[:, 1]) // _BATCH_BYTES, prepend=-1, append=-1))
    batches = [
        _run(data, fdes[first:last], cies, eh_frame_address or 0, max(lowest_address, 2), distinct, buffers)
        for first, last in pairwise(borders)
    ]
    addresses, rule_ids = (np.concatenate(parts) for parts in zip(*batches, strict=True))
    words, starts = distinct.words_of(np.arange(distinct.count))
    positions = np.append(np.where(np.diff(starts) > 1, starts[:-1], rules.DAMAGED), rules.NO_RULE)
    return RuleTable.of_rows(addresses, positions[rule_ids], _with_expressions(words.view(np.int64), data))


def _entries(data: Bytes, is_eh_frame: bool) -> tuple[Int64s, Array]:
    """The usable FDEs (rows of: its CIE's number, where its own fields start, and its end), and the CIEs."""
    fdes = np.empty((len(data) // 8 + 1, 3), np.int64)
    fdes = fdes[: loop.find_fdes(data, is_eh_frame, fdes)]
    cie_offsets, fdes[:, 0] = np.unique(fdes[:, 0], return_inverse=True)
    cies = np.zeros(len(cie_offsets), loop.CIE)
    for index, offset in enumerate(cie_offsets[:MAX_CIES].tolist()):
        with suppress(FormatError):
            cies[index] = _read_cie(Cursor(data, offset), is_eh_frame)
    return fdes[(cies["pointer_bytes"][fdes[:, 0]] > 0) & (fdes[:, 2] - fdes[:, 1] <= MAX_FDE_BYTES)], cies


def _run(
    data: Bytes,
    fdes: Int64s,
    cies: Array,
    section_address: int,
    lowest_address: int,
    distinct: Chains,
    buffers: Buffers,
) -> tuple[Int64s, Array]:
    if distinct.count > MAX_DISTINCT_RULES:
        raise FormatError(f"its call frame information has over {MAX_DISTINCT_RULES:,} different rules")
    most_rows = int((fdes[:, 2] - fdes[:, 1]).sum())
    addresses, starts = np.empty(most_rows, np.int64), np.zeros(most_rows + 1, np.int64)
    words = buffers.empty(most_rows * loop.MAX_RULE_WORDS, np.int64)
    states = np.zeros((loop.STATES, loop.STATE_WORDS), np.int64)
    count = loop.run_fdes(data, fdes, cies, section_address, lowest_address, states, addresses, starts, words)
    return addresses[:count].copy(), distinct.intern(words[: starts[count]], starts[: count + 1])


def _with_expressions(words: Int64s, data: Bytes) -> Int64s:
    """Append the steps of each expression, and point to those instead of into the section."""
    hows, _, values = rules.parts_of(words)  # type: ignore[arg-type]
    users = np.flatnonzero((hows == rules.COMPUTED) | (hows == rules.SAVED_AT_COMPUTED))
    offsets, which = np.unique(np.asarray(values)[users], return_inverse=True)
    steps, positions = [FAIL, 0], np.full(len(offsets), len(words))
    for index, offset in enumerate(offsets[:MAX_EXPRESSIONS].tolist()):
        positions[index] += len(steps)
        steps += steps_of(data, offset)
    words[users] = (positions[which] - users) << 16 | words[users] & 0xFFFF
    return np.concatenate([words, np.array(steps, np.int64)])


def _pointer_form(encoding: int) -> tuple[int, bool, bool]:
    """Size, whether signed, and whether relative to its own address."""
    if encoding & 7 not in _POINTER_BYTES or encoding & _BASE_BITS not in (0, _RELATIVE):
        raise FormatError(f"pointer encoding {encoding:#x} is unknown")
    return _POINTER_BYTES[encoding & 7], bool(encoding & _SIGNED), bool(encoding & _RELATIVE)


def _read_cie(cursor: Cursor, is_eh_frame: bool) -> tuple[int, ...]:
    id_bytes = cursor.enter_record()
    identity = cursor.fixed(4 if is_eh_frame else id_bytes, signed=True)
    version, augmentation = cursor.fixed(1), cursor.text()
    if identity != (0 if is_eh_frame else -1) or version not in (1, 3, 4) or cursor.end - cursor.at > MAX_CIE_BYTES:
        raise FormatError(f"the CIE before offset {cursor.at:,} is damaged")
    if version == 4 and cursor.take(2) != bytes([8, 0]):
        raise FormatError("a CIE has addresses that are segmented or not 64 bits wide")
    code_factor, data_factor = cursor.leb128(), cursor.leb128(signed=True)
    return_column = cursor.fixed(1) if version == 1 else cursor.leb128()
    has_augmentation, encoding = augmentation.startswith("z"), 0
    if not 0 <= return_column < rules.COLUMNS or (not has_augmentation and augmentation not in ("", "S")):
        raise FormatError(f"a CIE with augmentation {augmentation!r} returns through register {return_column}")
    if has_augmentation:
        size_bytes = cursor.leb128()
        extras = Cursor(np.frombuffer(cursor.take(size_bytes), np.uint8), 0)
        for letter in augmentation:
            if letter == "R":
                encoding = extras.fixed(1)
            elif letter == "L":
                extras.take(1)
            elif letter == "P" and (personality := extras.fixed(1)) != _OMITTED:
                extras.take(_pointer_form(personality & 7)[0])
    head = rules.word_of(rules.SIGNAL_FRAME if "S" in augmentation else 0, return_column, 0)
    return code_factor, data_factor, head, *_pointer_form(encoding), has_augmentation, cursor.at, cursor.end
