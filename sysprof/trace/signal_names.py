"""Names the signals of `processes.signal`. They are Linux's, whichever system reads the trace."""

# The numbers on x86, Arm and RISC-V, from 1: include/uapi/asm-generic/signal.h.
_NAMES = (
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM",
    "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO",
    "PWR", "SYS",
)  # fmt: skip


def signal_name(number: int) -> str:
    """`SIGKILL`, or `signal 40` for one without a name."""
    return f"SIG{_NAMES[number - 1]}" if 0 < number <= len(_NAMES) else f"signal {number}"
