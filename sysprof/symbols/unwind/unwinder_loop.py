"""The compiled walk from a sample's registers up through its copy of the stack.

For each frame, the address gives a module and then a rule (see `sysprof_parsers.elf.dwarf.rules`), and the rule turns
the frame's registers into its caller's. Where a module has no rule, the frame pointer is tried, and then whether the
frame lies right below the root. A walk never guesses a caller. It ends in one of three ways:

    WHOLE        the last frame has no caller: its rule says so, or its return address is 0
    DUMP_ENDED   the next return address lies beyond the bytes that were copied
    LOST         nothing says where the next return address is

Compiled code cannot read files. On meeting a module whose rules are not there yet, the loop returns, and is called
again for the same sample once they are.
"""

from typing import Any, NamedTuple

import numpy as np

from sysprof.symbols.address_maps import change_at
from sysprof_parsers.binary.reads import i64
from sysprof_parsers.columns.arrays import Bytes, Int32s, Int64s
from sysprof_parsers.elf.dwarf import expressions as op
from sysprof_parsers.elf.dwarf import rules
from sysprof_parsers.elf.dwarf.expressions import combined
from sysprof_parsers.elf.dwarf.numbers import low_bits
from sysprof_parsers.elf.dwarf.rules import COLUMNS, parts_of
from sysprof_parsers.machine_code.decorators import compiled, helper

WHOLE, DUMP_ENDED, LOST = range(3)
"""How a walk ended."""
UNREAD = -1
"""In place of a module's first row: its rules are not there yet."""
FRAME_POINTER_RULE = 0
"""The position of that rule in `Code.words`."""
SPARE_WORDS = 8
"""A chain takes at most these, and one for each 8 bytes of its stack."""
RECENT_SLOTS = 1 << 14
SCRATCH_WORDS = 2 * COLUMNS + op.MAX_STACK

_UNMAPPED, _MUST_READ = -3, -4  # in place of a rule
_CALLERS, _OPERANDS = COLUMNS, 2 * COLUMNS  # the parts of `scratch` after the frame's own registers
_FINE = -1
_MAX_FRAME_BYTES = 1 << 20
_MAX_START_UP_FRAME_BYTES = 64


class Code(NamedTuple):
    """What is mapped where, and the rules of the modules that were read so far."""

    bounds: Int64s
    nodes: Int32s
    module_keys: Int32s
    biases: Int64s
    modules: Int64s
    """Rows of: first row in `starts`, the row after the last, and whether frame pointers may bridge a gap."""
    starts: Int64s
    """Module offsets."""
    rules: Int64s
    words: Int64s
    recent: Int64s
    """A cache, in rows of: address, root + 1, rule, module."""


class Conventions(NamedTuple):
    stack_pointer: int
    frame_pointer: int
    program_counter: int
    link_register: int
    """-1 if there is none."""
    address_mask: int
    known_columns: int
    """A bit for each register that samples hold."""
    user_marker: int
    truncated_marker: int


@helper
def _rule_at(code: Code, root: int, address: int) -> tuple[int, int]:
    """The rule and the module."""
    scrambled = (address + root * 40503) * 0x5851F42D4C957F2D  # any large odd factors would do
    recent, slot = code.recent, (scrambled >> 40) & (RECENT_SLOTS - 1)
    if recent[slot, 0] != address or recent[slot, 1] != root + 1:
        change = change_at(code.bounds, code.nodes, root, address)
        module = int(np.int64(code.module_keys[change])) if change >= 0 else -1
        if module < 0:
            return _UNMAPPED, -1
        first = code.modules[module, 0]
        if first == UNREAD:
            return _MUST_READ, module
        low, high, offset = first, code.modules[module, 1], address - code.biases[change]
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if code.starts[middle] <= offset else (low, middle)
        recent[slot, 0], recent[slot, 1], recent[slot, 3] = address, root + 1, module
        recent[slot, 2] = code.rules[low - 1] if low > first else rules.NO_RULE
    return recent[slot, 2], recent[slot, 3]


@helper
def _evaluate(
    words: Int64s, at: int, depth: int, scratch: Int64s, known: int, stack: Bytes, base: int
) -> tuple[int, int]:
    """An expression's value, and _FINE or why it has none. `depth` operands are in place already."""
    top = _OPERANDS + depth - 1
    while words[at] != op.END:
        operation, operand, held = words[at], words[at + 1], top - _OPERANDS + 1
        at += 2
        if operation == op.CONSTANT:
            scratch[top + 1], top = operand, top + 1
        elif operation == op.REGISTER and known >> operand & 1:
            scratch[top + 1], top = scratch[operand], top + 1
        elif operation == op.PICK and operand < held:
            scratch[top + 1], top = scratch[top - operand], top + 1
        elif operation == op.LOAD and held and 1 <= operand <= 8:
            if not 0 <= scratch[top] - base <= len(stack) - 8:
                return 0, DUMP_ENDED
            scratch[top] = i64(stack, scratch[top] - base) & low_bits(8 * operand)
        elif operation == op.DROP and held:
            top -= 1
        elif operation == op.SWAP and held > 1:
            scratch[top], scratch[top - 1] = scratch[top - 1], scratch[top]
        elif op.AND <= operation <= op.UNEQUAL and held > 1:
            scratch[top - 1], top = combined(operation, scratch[top - 1], scratch[top]), top - 1
        else:
            return 0, LOST
    return scratch[top], _FINE if top >= _OPERANDS else LOST


@helper
def _step(
    words: Int64s, rule: int, cfa_word: int, scratch: Int64s, known: int, stack: Bytes, base: int, pointer: int
) -> tuple[int, int]:
    """Replace the registers with the caller's. Returns which are known, and _FINE or how the walk ends."""
    _, return_column, count = parts_of(words[rule])
    how, column, value = parts_of(cfa_word)
    if how == rules.COMPUTED:
        cfa, state = _evaluate(words, rule + 1 + value, 0, scratch, known, stack, base)
    else:
        cfa, state = scratch[column] + value, _FINE if known >> column & 1 else LOST
    restored, lost = 0, 0
    for at in range(rule + 2, rule + 2 + count):
        how, column, value = parts_of(words[at])
        found, outcome = cfa + value, _FINE
        if how == rules.UNDEFINED:
            outcome = WHOLE
        elif how == rules.IN_REGISTER:
            found, outcome = (scratch[value], _FINE) if 0 <= value < COLUMNS and known >> value & 1 else (0, LOST)
        elif how == rules.COMPUTED or how == rules.SAVED_AT_COMPUTED:
            scratch[_OPERANDS] = cfa
            found, outcome = _evaluate(words, at + value, 1, scratch, known, stack, base)
        if outcome == _FINE and (how == rules.SAVED_AT_OFFSET or how == rules.SAVED_AT_COMPUTED):
            if 0 <= found - base <= len(stack) - 8:
                found = i64(stack, found - base)
            elif found < scratch[pointer] <= cfa:
                found = scratch[column]  # an epilogue has popped it already, and compilers do not say so
            else:
                outcome = DUMP_ENDED
        scratch[_CALLERS + column] = found
        restored |= 1 << column
        if outcome != _FINE:
            lost |= 1 << column
            state = outcome if column == return_column and (state == _FINE or outcome == WHOLE) else state
    scratch[pointer] = cfa
    for at in range(rule + 2, rule + 2 + count):
        column = words[at] & 0xFF
        scratch[column] = scratch[_CALLERS + column]
    return (known | restored | 1 << pointer) & ~lost, state


@helper
def _saved_at(words: Int64s, rule: int, column: int) -> int:
    """How far below the CFA a rule keeps this register; 0 if it does not."""
    for at in range(rule + 2, rule + 2 + (words[rule] >> 16)):
        how, saved_column, value = parts_of(words[at])
        if how == rules.SAVED_AT_OFFSET and saved_column == column:
            return -value
    return 0


@helper
def _check_frame_pointer(
    code: Code, root: int, machine: Conventions, scratch: Int64s, known: int, stack: Bytes, base: int
) -> tuple[int, int]:
    """Whether the frame pointer is that of the current frame: _FINE, how the walk ends, or _MUST_READ and a module.

    Code that keeps none leaves an outer frame's in the register, and following that would skip frames unnoticed. A
    return address into that frame would lie between the two pointers, or in the link register. JIT frames are full of
    stale ones, so only a step back into compiled code is held to this.
    """
    low, high = scratch[machine.stack_pointer] - base, scratch[machine.frame_pointer] - base
    if not (known >> machine.frame_pointer & 1 and 0 <= low <= high and high - low <= _MAX_FRAME_BYTES) or high & 7:
        return LOST, -1
    if high > len(stack) - 16:
        return DUMP_ENDED, -1
    caller = i64(stack, high + 8) & machine.address_mask
    if machine.link_register >= 0 and caller == 0 and i64(stack, high) == 0:
        return WHOLE, -1  # on aarch64 the register has no other use, so this is the record that ends the chain
    rule, module = _rule_at(code, root, caller - 1)
    if rule == _UNMAPPED:
        return LOST, -1
    if rule < 0:
        return _MUST_READ if rule == _MUST_READ else _FINE, module
    link = scratch[machine.link_register] if machine.link_register >= 0 and known >> machine.link_register & 1 else 0
    for at in range(low, high + 8, 8):
        address = (i64(stack, at) if at < high else link) & machine.address_mask
        rule, module = _rule_at(code, root, address - 1)
        if rule == _MUST_READ:
            return _MUST_READ, module
        if rule < 0 or address == caller:
            continue
        if machine.link_register >= 0:
            keeps_one = _saved_at(code.words, rule, machine.frame_pointer) != 0
        else:
            keeps_one = code.words[rule + 1] & 0xFF == machine.frame_pointer
        if keeps_one:
            return LOST, -1
    return _FINE, -1


@helper
def _is_outermost(words: Int64s, rule: int) -> bool:
    _, return_column, count = parts_of(words[rule])
    for at in range(rule + 2, rule + 2 + count):
        how, column, _ = parts_of(words[at])
        if how == rules.UNDEFINED and column == return_column:
            return True
    return False


@helper
def _root_above(code: Code, root: int, machine: Conventions, stack: Bytes, low: int) -> tuple[int, int]:
    """For a frame without a rule that begins at `low`: the return address into a root that called it.

    musl has no rules for the small functions between `_start` and `main`, or `clone` and a thread's function. They are
    known by the root's return address, which is the first one above them that has a rule. Returns 0 if there is none,
    and a module if that must be read first (else -1).
    """
    for at in range(max(low, 0), min(low + _MAX_START_UP_FRAME_BYTES, len(stack) - 7), 8):
        address = i64(stack, at) & machine.address_mask
        rule, module = _rule_at(code, root, address - 1)
        if rule == _MUST_READ:
            return 0, module
        if rule >= 0:
            return address if _is_outermost(code.words, rule) else 0, -1
    return 0, -1


@helper
def _walk(
    code: Code, root: int, machine: Conventions, scratch: Int64s, stack: Bytes, chain: Int64s
) -> tuple[int, int, int]:
    """Returns the words used, how the walk ended (or _MUST_READ), and the module where it did."""
    pointer, known = machine.stack_pointer, machine.known_columns
    base, address = scratch[pointer], scratch[machine.program_counter]
    used, sure, last_module = 0, len(chain), -1
    is_exact, pointer_is_exact = True, True
    while used + 3 <= len(chain):
        rule, module = _rule_at(code, root, address if is_exact else address - 1)
        if rule == _MUST_READ:
            return used, _MUST_READ, module
        if rule == _UNMAPPED and used:
            return min(used, sure), LOST, last_module
        flags, return_column, _ = parts_of(code.words[max(rule, FRAME_POINTER_RULE)])
        if is_exact or flags & rules.SIGNAL_FRAME:  # nothing calls the code that a signal handler returns to
            chain[used], used = machine.user_marker, used + 1
        chain[used], used, last_module = address, used + 1, module

        by_frame_pointer = rule < 0
        if by_frame_pointer:
            if rule != rules.NO_RULE or not code.modules[module, 2]:
                return used, LOST, module
            state, unread = _check_frame_pointer(code, root, machine, scratch, known, stack, base)
            if state in (LOST, DUMP_ENDED) and not is_exact and pointer_is_exact:
                outermost, unread = _root_above(code, root, machine, stack, scratch[pointer] - base)
                if outermost:
                    chain[used] = outermost
                    return used + 1, WHOLE, module
                state = _MUST_READ if unread >= 0 else state
            if state != _FINE:
                return used, state, unread if state == _MUST_READ else module
            rule, known, sure = FRAME_POINTER_RULE, 1 << machine.frame_pointer, used
        cfa_word, old_pointer = code.words[rule + 1], scratch[pointer]
        if not pointer_is_exact and cfa_word & 0xFF == pointer:
            # On aarch64 a frame record lies anywhere in its frame, so only the caller's own record locates its frame.
            distance = _saved_at(code.words, rule, machine.frame_pointer)
            if distance == 0 or flags & rules.SIGNAL_FRAME:
                return used, LOST, module
            cfa_word = rules.word_of(rules.FROM_REGISTER, machine.frame_pointer, distance)
        known, state = _step(code.words, rule, cfa_word, scratch, known, stack, base, pointer)
        if state != _FINE:
            return used, state, module
        is_signal = flags & rules.SIGNAL_FRAME != 0
        rose = scratch[pointer] - old_pointer >= (0 if is_exact else 8)
        if not (rose or is_signal) or not known >> return_column & 1:
            return min(used, sure), LOST, module
        address = scratch[machine.program_counter] = scratch[return_column] & machine.address_mask
        if address == 0 and not is_signal and not by_frame_pointer:
            return used, WHOLE, module
        known |= 1 << machine.program_counter
        if not is_signal:
            known &= ~(1 << return_column)  # the caller's own return address must come from its own rule
        is_exact = is_signal
        pointer_is_exact = not by_frame_pointer or machine.link_register < 0
    return used, LOST, last_module


@compiled
def walk_stacks(
    code: Code,
    machine: Conventions,
    roots: Int32s,
    registers: Int64s,
    data: Bytes,
    dumps: Int64s,
    first: int,
    scratch: Int64s,
    words: Int64s,
    starts: Int64s,
    endings: Any,
) -> tuple[int, int]:
    """Walk the samples from `first` on, up to one that needs an unread module. Returns those two.

    `registers` go by column. `dumps` has rows of start and size, and `endings` of how and in what module.
    """
    for sample in range(first, len(roots)):
        for column in range(registers.shape[1]):
            scratch[column] = registers[sample, column]
        stack, begin = data[dumps[sample, 0] : dumps[sample, 0] + dumps[sample, 1]], starts[sample]
        chain = words[begin : begin + len(stack) // 8 + SPARE_WORDS]
        used, ending, module = _walk(code, int(np.int64(roots[sample])), machine, scratch, stack, chain)
        if ending == _MUST_READ:
            return sample, module
        if ending != WHOLE:
            chain[used], used = machine.truncated_marker, used + 1
        starts[sample + 1], endings[sample, 0], endings[sample, 1] = begin + used, ending, module
    return len(roots), -1
