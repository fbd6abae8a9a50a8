"""The idle thread is not idle while it serves an interrupt. Only the names of its frames can tell."""

import numpy as np
import polars as pl

from sysprof.trace.ancestors import marked_or_below
from sysprof.trace.store import Store

_INTERRUPT_WORK = (
    r"^(__)?(do_softirq|handle_softirqs|do_IRQ|irq_exit(_rcu)?|common_interrupt|handle_irq_event\w*|gic_handle_irq"
    r"|el1_interrupt|net_rx_action|smp_\w+_interrupt|(asm_)?sysvec_\w+|asm_common_interrupt|softirqentry_text_start)$"
)


def with_interrupts_as_busy(store: Store, events: pl.LazyFrame) -> pl.LazyFrame:
    frames = store.frame("frames").select(pl.col("kernel") & pl.col("function").str.contains(_INTERRUPT_WORK))
    is_interrupt = frames.to_series().fill_null(False).to_numpy()
    if not is_interrupt.any():
        return events
    nodes = store.frame("nodes")
    inside = marked_or_below(nodes["parent"].to_numpy(), is_interrupt[nodes["frame_id"].to_numpy()])
    serving = [
        pl.col(key).is_in(pl.Series(np.flatnonzero(flags), dtype=pl.Int32).implode()).fill_null(False)
        for key, flags in (("stack_id", inside & nodes["is_stack"].to_numpy()), ("frame_id", is_interrupt))
    ]
    return events.with_columns(pl.col("idle") & ~pl.any_horizontal(serving))
