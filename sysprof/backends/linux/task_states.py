"""The letters by which `sched_switch` says what a thread becomes. Their bits differ between kernels."""

import re

SCHED_SWITCH = "sched:sched_switch"
OLDEST_LETTERS = {"S": 1, "D": 2, "T": 4, "t": 8}
"""The same in every kernel. They serve where a format spells its states with names that the file does not define."""

_FLAG = re.compile(r'\{\s*(0x[0-9a-fA-F]{1,15}|\d{1,18})[uUlL]*\s*,\s*"(\w)"\s*\}')


def state_bits(print_format: str) -> dict[str, int]:
    """The bit of each letter in `prev_state`."""
    found = {letter: int(bit, 16 if "x" in bit else 10) for bit, letter in _FLAG.findall(print_format)}
    return found or OLDEST_LETTERS
