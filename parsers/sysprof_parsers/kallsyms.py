"""The kernel's symbol list: lines of `ADDRESS TYPE NAME`, with `\\t[MODULE]` after those of a module."""

import re
import string
from functools import cached_property

import numpy as np

from sysprof_parsers.binary.text import decoded
from sysprof_parsers.columns.arrays import Bools, Int64s, UInt64s
from sysprof_parsers.columns.symbol_table import SymbolTable, ends_at_next
from sysprof_parsers.errors import FormatError

PAGE_BYTES = 4096
_FIRST_LINE = re.compile(rb"^(?:[0-9a-fA-F]{16}|[0-9a-fA-F]{8})(?= \S \S)", re.MULTILINE)
# The linker's marks of where a section begins or ends. They are no functions.
_MARK = re.compile(
    r"(__pi_)?_[se]?(init)?text|__\w+_text_(start|end)|__(start|stop|end)_\w+|__init_(begin|end)|\$[adtx].*"
)
_NIBBLES = bytes(int(chr(code), 16) if chr(code) in string.hexdigits else 0xFF for code in range(256))


class Kallsyms:
    """Parsed in bulk: there are over 100,000 lines, and a profile needs the names of a few hundred."""

    def __init__(self, content: bytes) -> None:
        self._text = text = _tidied(content)
        first = _FIRST_LINE.search(text, 0, 1 << 16)
        if not first:
            raise FormatError("its lines are not `ADDRESS TYPE NAME`")
        digits = len(first[0])
        data = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        begins = np.append(0, ends[:-1] + 1)
        begins, ends = (edge[ends - begins > digits + 3] for edge in (begins, ends))
        if not len(begins):
            raise FormatError("it lists no symbol")
        heads = np.lib.stride_tricks.sliding_window_view(data, digits + 3)[begins]
        nibbles = np.frombuffer(heads[:, :digits].tobytes().translate(_NIBBLES), np.uint8).reshape(-1, digits)
        valid = (heads[:, digits] == ord(" ")) & (heads[:, digits + 2] == ord(" "))
        valid[np.flatnonzero(nibbles > 15) // digits] = False
        packed = nibbles[:, 0::2] << 4 | nibbles[:, 1::2]
        self._addresses: UInt64s = packed.view(f">u{digits // 2}")[valid, 0].astype(np.uint64)
        self._is_code: Bools = np.isin(heads[valid, digits + 1], list(b"tTwW"))
        self._name_begins, self._ends = begins[valid] + digits + 3, ends[valid]
        self._in_module: Bools = data[self._ends - 1] == ord("]")

    @property
    def hidden(self) -> bool:
        """The kernel shows zeros to a reader who may not know its addresses."""
        return not self._addresses[self._is_code].any()

    def address_of(self, name: str) -> int | None:
        position = self._text.find(f" {name}\n".encode(errors="replace")) + 1
        row = int(np.searchsorted(self._name_begins, position))
        found = row < len(self._name_begins) and self._name_begins[row] == position
        return int(self._addresses[row]) if found else None

    def lists(self, address: int) -> bool:
        return bool((self._addresses == np.uint64(address % 2**64)).any())

    @cached_property
    def core(self) -> SymbolTable:
        """The functions of the kernel's own image."""
        return self._table(np.flatnonzero(~self._in_module))

    @cached_property
    def everything(self) -> SymbolTable:
        return self._table(np.arange(len(self._addresses)))

    def module(self, name: str) -> tuple[int, SymbolTable] | None:
        """The lowest address of a module's code, and its functions."""
        rows = self._module_rows.get(name)
        if rows is None or not self._is_code[rows].any():
            return None
        return int(self._addresses[rows][self._is_code[rows]].min()), self._table(rows)

    @cached_property
    def _module_rows(self) -> dict[str, Int64s]:
        rows: dict[bytes, list[int]] = {}
        listed = np.flatnonzero(self._in_module)
        for row, begin, end in np.column_stack([listed, self._name_begins[listed], self._ends[listed]]).tolist():
            rows.setdefault(self._text[begin : end - 1].rpartition(b"[")[2], []).append(row)
        return {name.decode(errors="replace"): np.array(members) for name, members in rows.items()}

    def _table(self, rows: Int64s) -> SymbolTable:
        """No sizes are listed. A function ends at the next symbol, and the last of a module with its page."""
        boundaries, is_code = self._addresses[rows], self._is_code[rows]
        rows, starts = rows[is_code], boundaries[is_code]
        ends = ends_at_next(starts, np.full(len(rows), 2**64 - 1, np.uint64), boundaries)
        far = ends - starts > np.where(self._in_module[rows], 1 << 16, 1 << 20).astype(np.uint64)
        ends[far] = (starts[far] | np.uint64(PAGE_BYTES - 1)) + np.uint64(1)

        def choose_name(aliases: list[int]) -> str:
            names = (self._name(row) for row in rows[aliases[::-1]].tolist())  # the last, as perf chooses
            return next((name for name in names if not _MARK.fullmatch(name)), "")

        return SymbolTable(starts, ends, choose_name)

    def _name(self, row: int) -> str:
        words = self._text[self._name_begins[row] : self._ends[row]].split(maxsplit=1)
        return words[0].decode(errors="replace") if words else ""


def _tidied(content: bytes) -> bytes:
    """As the kernel prints it: each line ends with a name or a `]`, and then `\\n`."""
    text = (decoded(content) + "\n").encode()
    data = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    if np.isin(data[ends - 1], list(b" \t")).any() or (data[ends[:-1] + 1] == ord(" ")).any():
        return b"\n".join(line.strip() for line in text.split(b"\n"))
    return text
