"""What unwinding must know of each processor. Columns are DWARF's register numbers.

Linux's asm/perf_regs.h gives the order of perf's registers, and `struct sigcontext` in asm/sigcontext.h that of the
registers that a signal saves.
"""

from dataclasses import dataclass

from sysprof_parsers.elf.dwarf.rules import (
    FROM_REGISTER,
    SAVED_AT_OFFSET,
    SIGNAL_FRAME,
    UNDEFINED,
    UNKNOWN_COLUMN,
    word_of,
)
from sysprof_parsers.elf.layouts import EM_AARCH64, EM_X86_64


@dataclass(frozen=True)
class Machine:
    elf_machine: int
    perf_registers: tuple[int, ...]
    """For each column, its bit in perf's register mask."""
    stack_pointer: int
    frame_pointer: int
    program_counter: int
    return_column: int
    address_mask: int
    """Removes the signature from a return address."""
    signal_return_code: bytes
    """What a signal handler returns to."""
    signal_context: tuple[int, ...]
    """For each column, how far above the stack pointer of that code the interrupted value lies."""

    @property
    def has_link_register(self) -> bool:
        return self.return_column != self.program_counter

    def leaf_rule(self, pushed_bytes: int = 0) -> list[int]:
        """For code that has saved nothing that its caller needs."""
        if self.has_link_register:
            return _rule(self.return_column, self.stack_pointer, pushed_bytes, {})
        return _rule(self.return_column, self.stack_pointer, pushed_bytes + 8, {self.return_column: -8})

    def go_rule(self, frame_bytes: int) -> list[int]:
        """Go keeps the link register at the bottom of a frame."""
        if self.has_link_register and frame_bytes:
            return _rule(self.return_column, self.stack_pointer, frame_bytes, {self.return_column: -frame_bytes})
        return self.leaf_rule(frame_bytes)

    def dead_end_rule(self) -> list[int]:
        """For code that has a caller, but one that cannot be found."""
        return _rule(self.return_column, UNKNOWN_COLUMN, 0, {})

    def frame_pointer_rule(self) -> list[int]:
        return _rule(self.return_column, self.frame_pointer, 16, {self.frame_pointer: -16, self.return_column: -8})

    def signal_rule(self) -> list[int]:
        return _rule(self.program_counter, self.stack_pointer, 0, dict(enumerate(self.signal_context)), SIGNAL_FRAME)

    def outermost_rule(self, flags: int = 0) -> list[int]:
        head, cfa = word_of(flags, self.return_column, 1), word_of(FROM_REGISTER, self.stack_pointer, 0)
        return [head, cfa, word_of(UNDEFINED, self.return_column, 0)]


def _rule(return_column: int, base: int, cfa_offset: int, saved: dict[int, int], flags: int = 0) -> list[int]:
    registers = [word_of(SAVED_AT_OFFSET, column, offset) for column, offset in saved.items()]
    return [word_of(flags, return_column, len(saved)), word_of(FROM_REGISTER, base, cfa_offset), *registers]


X86_64 = Machine(
    elf_machine=EM_X86_64,
    perf_registers=(0, 3, 2, 1, 4, 5, 6, 7, *range(16, 24), 8),
    stack_pointer=7,
    frame_pointer=6,
    program_counter=16,
    return_column=16,
    address_mask=-1,
    signal_return_code=bytes.fromhex("48c7c00f000000 0f05"),  # mov $15, %rax; syscall
    # The registers begin 40 bytes into the ucontext, with r8 to r15 first.
    signal_context=tuple(40 + 8 * slot for slot in (13, 12, 14, 11, 9, 8, 10, 15, *range(8), 16)),
)
AARCH64 = Machine(
    elf_machine=EM_AARCH64,
    perf_registers=tuple(range(33)),
    stack_pointer=31,
    frame_pointer=29,
    program_counter=32,
    return_column=30,
    address_mask=(1 << 48) - 1,
    signal_return_code=bytes.fromhex("681180d2 010000d4"),  # mov x8, #139; svc #0
    # After the siginfo (128 bytes), the start of the ucontext (176) and the fault address (8).
    signal_context=tuple(312 + 8 * column for column in range(33)),
)
MACHINES = {"x86_64": X86_64, "amd64": X86_64, "aarch64": AARCH64, "arm64": AARCH64}
