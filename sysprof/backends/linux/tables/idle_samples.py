"""The idle thread is not idle while it serves an interrupt. Only the names of its frames can tell."""

from functools import partial

import numpy as np
import polars as pl

from sysprof.backends.assembly.assemble import Assembly
from sysprof.trace.ancestors import marked_or_below

INTERRUPT_WORK = (
    r"^(__)?(do_softirq|handle_softirqs|do_IRQ|irq_exit(_rcu)?|common_interrupt|handle_irq_event\w*|gic_handle_irq"
    r"|el1_interrupt|net_rx_action|smp_\w+_interrupt|(asm_)?sysvec_\w+|asm_common_interrupt|softirqentry_text_start)$"
)


def count_interrupts_as_busy(assembly: Assembly) -> None:
    """Corrects the events' `idle`, when that is first read."""
    assembly.windows.add_late_column("idle", partial(assembly.store.cached, "idle", partial(_correct, assembly)))


def _correct(assembly: Assembly) -> None:
    store, windows = assembly.store, assembly.windows
    frames = store.frame("frames").select(pl.col("kernel") & pl.col("function").str.contains(INTERRUPT_WORK))
    is_interrupt = frames.to_series().fill_null(False).to_numpy()
    if not is_interrupt.any():
        return
    nodes = store.frame("nodes")
    inside = marked_or_below(nodes["parent"].to_numpy(), is_interrupt[nodes["frame_id"].to_numpy()])
    # One more entry, for the id -1.
    serving = {"stack_id": np.append(inside, False), "frame_id": np.append(is_interrupt, False)}
    for index in range(len(windows.spool)):
        idle = windows.spool.read(index, ["idle"])["idle"]
        for name, ids in windows.read(index, serving).items():
            idle = idle & ~serving[name].take(ids)
        windows.spool.update(index, {"idle": idle})
