"""One rule for each cause. A rule is given the entries of the account that no earlier rule has taken."""

from collections.abc import Callable, Iterable

from sysprof.analysis.diagnosis.finding import Charge, Finding
from sysprof.analysis.diagnosis.rules import (
    cpu,
    cpu_contention,
    cpu_quota,
    disk,
    gc,
    interrupts,
    killed,
    lock,
    memory_growth,
    memory_limit,
    network,
    paging,
    process_churn,
    round_trips,
    serial,
    sleep,
    stall,
    system_calls,
)

# Where two causes fit the same time, the deeper one comes first.
RULES: tuple[Callable[[Charge], Iterable[Finding]], ...] = (
    killed.find,
    cpu_quota.find,
    memory_limit.find,
    gc.find,
    interrupts.find,
    cpu_contention.find,
    lock.find,
    round_trips.find,
    process_churn.find,
    system_calls.find,
    disk.find,
    memory_growth.find,
    serial.find,
    cpu.find,
    paging.find,
    network.find,
    sleep.find,
    stall.find,
)
