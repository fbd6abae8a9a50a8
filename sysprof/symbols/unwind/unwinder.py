"""Turns the registers and stack copies of `--call-graph dwarf` samples into chains. See docs/stacks.md."""

from collections import Counter

import numpy as np

from sysprof import text
from sysprof.symbols.address_maps import AddressMaps
from sysprof.symbols.symbolizer import Symbolizer
from sysprof.symbols.unwind import unwinder_loop as loop
from sysprof.symbols.unwind.rules import module_rules
from sysprof.trace.problems import Problems
from sysprof_parsers.binary.buffer_pool import Buffers
from sysprof_parsers.columns.arrays import Array, Bytes, Int32s, Int64s, UInt64s, with_room
from sysprof_parsers.columns.chains import TRUNCATED, USER_FRAMES, signed
from sysprof_parsers.elf.dwarf.machines import MACHINES, Machine

_NOTABLE_SHARE = 0.01
"""A cause of short stacks that is rarer than this is left to the total in `truncated_stacks`."""
_PROGRAM_COUNTER_BITS = {"i3": 8, "i6": 8, "arm": 15, "ppc": 32, "riscv": 0, "s390": 33, "loongarch": 0, "mips": 0}


class Unwinder:
    def __init__(self, symbolizer: Symbolizer, maps: AddressMaps, arch: str | None, problems: Problems) -> None:
        self._symbolizer, self._arch, self._problems = symbolizer, arch, problems
        self._machine = MACHINES.get(arch or "")
        modules = np.full((symbolizer.modules.height, 3), loop.UNREAD, np.int64)
        words = np.array(self._machine.frame_pointer_rule() if self._machine else [], np.int64)
        nothing, recent = np.zeros(0, np.int64), np.zeros((loop.RECENT_SLOTS, 4), np.int64)
        self._code = loop.Code(
            maps.bounds, maps.nodes, maps.module_keys, maps.biases, modules, nothing, nothing, words, recent
        )
        self._used_rows, self._used_words = 0, len(words)
        self._buffers = Buffers()
        self._why_stacks_end: dict[int, str] = {}
        self._samples = self._short_dumps = self._largest_dump_bytes = self._unsupported = 0
        self._ends_in_module: Counter[int] = Counter()

    def unwind(
        self, roots: Int32s, registers: Array, register_mask: int, data: Bytes, stack_starts: Array, stack_sizes: Array
    ) -> tuple[UInt64s, Int64s]:
        """Each sample's user frames, as `Chains.intern` takes them. The mask has a bit for each register."""
        self._samples += len(roots)
        machine, values = self._machine, registers.astype(np.int64)
        if not machine or any(
            not register_mask >> machine.perf_registers[column] & 1
            for column in (machine.stack_pointer, machine.program_counter)
        ):
            return self._leaves_only(values, register_mask)
        by_column, known_columns = np.zeros((len(roots), len(machine.perf_registers)), np.int64), 0
        for column, bit in enumerate(machine.perf_registers):
            if register_mask >> bit & 1:
                by_column[:, column] = values[:, _place_of(bit, register_mask)]
                known_columns |= 1 << column
        begins = np.clip(stack_starts, 0, len(data)).astype(np.int64)
        sizes = np.clip(stack_sizes, 0, len(data) - begins).astype(np.int64)
        words = self._buffers.empty(int(sizes.sum()) // 8 + loop.SPARE_WORDS * len(roots), np.int64)
        starts, endings = np.zeros(len(roots) + 1, np.int64), np.zeros((len(roots), 2), np.int64)
        conventions, scratch = _conventions(machine, known_columns), np.zeros(loop.SCRATCH_WORDS, np.int64)
        samples = roots.astype(np.int32), by_column, data
        dumps, done = np.column_stack([begins, sizes]), 0
        while True:
            done, unread = loop.walk_stacks(
                self._code, conventions, *samples, dumps, done, scratch, words, starts, endings
            )
            if unread < 0:
                break
            self._read_module(unread, machine)
        self._tally(endings, sizes)
        return words[: starts[-1]].view(np.uint64), starts

    def count_problems(self) -> None:
        """After the last chunk: say why stacks ended early."""
        self._problems.add(
            "not_unwound",
            self._unsupported,
            f"Stack copies can be unwound only for x86-64 and aarch64, with the stack pointer and program counter. "
            f"These are of {text.printable(self._arch or 'an unknown processor')}, so their user stacks end at once. "
            "Record with frame pointers.",
        )
        if self._is_notable(self._short_dumps):
            self._problems.add(
                "short_stack_copies",
                self._short_dumps,
                f"{self._share(self._short_dumps)} of the unwound stacks are deeper than the "
                f"{text.size(self._largest_dump_bytes)} that were copied of them, and lack their outer frames. "
                "Copy more (perf record --call-graph dwarf,65528), or record with frame pointers.",
            )
        for module_key, count in self._ends_in_module.most_common():
            if self._is_notable(count):
                name, why = self._symbolizer.modules["module"][module_key], self._why_stacks_end[module_key]
                message = f"{self._share(count)} of the unwound stacks end in {name}: {why}."
                self._problems.add("unwinding_stopped", count, text.printable(message))

    def _is_notable(self, count: int) -> bool:
        return count >= _NOTABLE_SHARE * self._samples

    def _share(self, count: int) -> str:
        return text.percent(count / max(self._samples, 1))

    def _tally(self, endings: Int64s, sizes: Int64s) -> None:
        # The kernel copies nothing during exec, or while the stack grows. A larger copy would not help there.
        self._short_dumps += int(np.count_nonzero((endings[:, 0] == loop.DUMP_ENDED) & (sizes > 0)))
        self._largest_dump_bytes = max(self._largest_dump_bytes, int(sizes.max(initial=0)))
        stopped = endings[(endings[:, 0] == loop.LOST) & (endings[:, 1] >= 0) & (sizes > 0), 1]
        module_keys, counts = np.unique(stopped, return_counts=True)
        self._ends_in_module.update(dict(zip(module_keys.tolist(), counts.tolist(), strict=True)))

    def _read_module(self, module_key: int, machine: Machine) -> None:
        found = module_rules(self._symbolizer, module_key, machine)
        table, code, first_row, first_word = found.table, self._code, self._used_rows, self._used_words
        self._used_rows, self._used_words = first_row + len(table.starts), first_word + len(table.words)
        self._code = code = code._replace(
            starts=with_room(code.starts, self._used_rows),
            rules=with_room(code.rules, self._used_rows),
            words=with_room(code.words, self._used_words),
        )
        code.starts[first_row : self._used_rows] = table.starts
        code.rules[first_row : self._used_rows] = np.where(table.rules >= 0, table.rules + first_word, table.rules)
        code.words[first_word : self._used_words] = table.words
        code.modules[module_key] = first_row, self._used_rows, found.obstacle is None
        self._why_stacks_end[module_key] = found.obstacle or found.usual_end

    def _leaves_only(self, values: Int64s, register_mask: int) -> tuple[UInt64s, Int64s]:
        self._unsupported += len(values)
        bits = [bit for prefix, bit in _PROGRAM_COUNTER_BITS.items() if (self._arch or "").startswith(prefix)]
        if self._machine:
            bits = [self._machine.perf_registers[self._machine.program_counter]]
        leaves = [values[:, _place_of(bit, register_mask)] for bit in bits if register_mask >> bit & 1]
        first, last = (np.full(len(values), signed(marker)) for marker in (USER_FRAMES, TRUNCATED))
        words = np.column_stack([first, *leaves, last])
        return words.ravel().view(np.uint64), np.arange(len(values) + 1) * words.shape[1]


def _place_of(bit: int, register_mask: int) -> int:
    """A sample holds only the registers of the mask, lowest bit first."""
    return (register_mask % (1 << bit)).bit_count()


def _conventions(machine: Machine, known_columns: int) -> loop.Conventions:
    link_register = machine.return_column if machine.has_link_register else -1
    columns = machine.stack_pointer, machine.frame_pointer, machine.program_counter, link_register
    return loop.Conventions(*columns, machine.address_mask, known_columns, signed(USER_FRAMES), signed(TRUNCATED))
