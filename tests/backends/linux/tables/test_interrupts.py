from tests.support.tracepoints import Tracepoints, problem_counts, rows


def test_entries_and_exits_pair_on_their_cpu_and_never_across_a_loss(tmp_path):
    built = Tracepoints()
    built.event(5, "irq:softirq_exit", vec=1)
    built.event(10, "irq:softirq_entry", vec=3)
    built.event(11, "irq:softirq_entry", vec=3, cpu=1)
    built.event(12, "irq:irq_handler_entry", irq=24, name="nvme0q1")
    built.event(14, "irq:irq_handler_exit", irq=24)
    built.event(20, "irq:softirq_exit", vec=3)
    built.event(31, "irq:softirq_exit", vec=3, cpu=1)
    built.event(40, "irq_vectors:local_timer_entry", vector=236)
    built.event(43, "irq_vectors:local_timer_exit", vector=236)
    built.event(100, "irq:softirq_entry", vec=9)
    built.lose(500)
    built.event(510, "irq:softirq_exit", vec=9)
    trace = built.open(tmp_path)
    assert rows(trace.interrupts, "start_ns", "duration_ns", "cpu", "kind", "name") == [
        (10, 10, 0, "softirq", "NET_RX"), (11, 20, 1, "softirq", "NET_RX"), (12, 2, 0, "irq", "nvme0q1"),
        (40, 3, 0, "irq", "local_timer"), (100, None, 0, "softirq", "RCU"),
    ]  # fmt: skip
    assert problem_counts(trace)["unpaired_interrupts"] == 1
