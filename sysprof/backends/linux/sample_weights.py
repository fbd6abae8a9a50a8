"""How much CPU time the weight of a sample stands for."""

import numpy as np
import polars as pl

from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.linux.event_types import is_clock
from sysprof.backends.linux.first_pass import Collection
from sysprof_parsers.columns.arrays import Columns
from sysprof_parsers.perf.codes import AttrFlag, Sample

_PROBED_CHUNKS = 8
_PROBED_COLUMNS = ("time_ns", "type_id", "tid", "cpu", "weight")


def cpu_ns_per_weight(collection: Collection) -> dict[int, float]:
    """For the primary types whose weight can be turned into time."""
    types, rates = collection.types, {}
    for type_id, attr in types.primary_ids().items():
        tally, has_period = types.tallies[type_id], attr.sample_type & (Sample.PERIOD | Sample.READ)
        frequency_hz = attr.period if attr.flags & AttrFlag.FREQUENCY else 0
        if is_clock(attr) and (has_period or not frequency_hz):
            rates[type_id] = 1.0
        elif (is_clock(attr) or types.is_cycles(attr)) and frequency_hz and tally.weight:
            nominal = tally.events / frequency_hz * 1e9 / tally.weight
            if is_clock(attr) or collection.clock.untimed_samples:
                rates[type_id] = nominal
            elif observed := _observed_ns_per_cycle(collection, type_id):
                rates[type_id] = min(nominal, observed)
    return rates


def with_cpu_time(chunk: Columns, rates: dict[int, float]) -> Columns:
    if "weight" not in chunk or not rates:
        return chunk
    cpu_ns = np.full(len(chunk["weight"]), ABSENT, np.int64)
    for type_id, rate in rates.items():
        scaled = chunk["weight"] if rate == 1 else np.rint(np.minimum(chunk["weight"].clip(0) * rate, 2.0**62))
        np.copyto(cpu_ns, scaled, casting="unsafe", where=chunk["type_id"] == type_id)
    return chunk | {"cpu_ns": cpu_ns}


def _observed_ns_per_cycle(collection: Collection, type_id: int) -> float | None:
    """The most that a usual cycle can have lasted, or None if no thread has two samples.

    A frequency is only the kernel's aim. Each counter starts with a tiny period, so a short-lived thread has far more
    samples than its time would give. But a sample's cycles cannot take longer than the time since the thread's
    sample before it. This is the median of that bound over all cycles.
    """
    indices = range(0, len(collection.events), len(collection.events) // _PROBED_CHUNKS + 1)
    chunks = (collection.events.read(index, _PROBED_COLUMNS) for index in indices)
    samples = pl.concat([pl.DataFrame(chunk) for chunk in chunks if "weight" in chunk] or [pl.DataFrame()])
    if samples.is_empty():
        return None
    cycles, since_ns = pl.col("weight").cast(pl.Float64), pl.col("time_ns").diff().over("tid", "cpu")
    bounds = (
        samples.filter(pl.col("type_id") == type_id, cycles > 0)
        .sort("time_ns")
        .select(cycles, bound=since_ns / cycles)
        .filter(pl.col("bound") > 0)
        .sort("bound")
    )
    return bounds.filter(cycles.cum_sum() >= cycles.sum() / 2)["bound"].first()  # type: ignore[return-value]
