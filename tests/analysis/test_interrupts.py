from sysprof.analysis import interrupt_summary
from tests.support.tiny_trace import MS, tiny_trace


def run(start_ms, duration_ms, kind, name, cpu=0):
    span = {"start_ns": start_ms * MS, "duration_ns": duration_ms * MS}
    return span | {"cpu": cpu, "kind": kind, "name": name, "module": "net.sys"}


def kernel(*functions):
    return ["main", *(f"kernel!{function}" for function in functions)]


def test_a_handlers_time_leaves_out_those_that_interrupted_it():
    runs = [run(0, 10, "dpc", "outer"), run(1, 4, "isr", "middle"), run(2, 1, "isr", "inner")]
    trace = tiny_trace(interrupts=[*runs, run(10, 2, "isr", "inner"), run(3, 17, "dpc", "elsewhere", cpu=1)])
    assert interrupt_summary(trace, by="name").select("name", "cpu_ns", "total_ns", "runs").rows() == [
        ("elsewhere", 17 * MS, 17 * MS, 1), ("outer", 6 * MS, 10 * MS, 1), ("inner", 3 * MS, 3 * MS, 2),
        ("middle", 3 * MS, 4 * MS, 1),
    ]  # fmt: skip
    assert interrupt_summary(trace, by=None)["share"].item() == 29 / 40


def test_a_choice_of_threads_keeps_what_interrupted_them():
    turns = [{"start_ns": 0, "duration_ns": 5 * MS, "state": "running", "cpu": cpu, "pid": cpu + 1} for cpu in (0, 1)]
    runs = [run(1, 1, "isr", "during"), run(2, 1, "isr", "beside", cpu=1), run(6, 1, "isr", "after")]
    assert interrupt_summary(tiny_trace(thread_states=turns, interrupts=runs).only(pid=1))["name"].to_list() == [
        "during"
    ]


def test_samples_name_the_innermost_handler_of_each_kind_that_was_not_logged():
    receiving = kernel("asm_common_interrupt", "common_interrupt", "__do_softirq", "net_rx_action", "tcp_v4_rcv")
    disk = kernel("asm_common_interrupt", "handle_edge_irq", "__handle_irq_event_percpu", "nvme_irq", "nvme_poll_cq")
    samples = [
        {"stack": receiving, "count": 4},
        {"stack": [*receiving, *disk[1:]], "count": 3},
        {"stack": kernel("asm_sysvec_call_function", "sysvec_call_function", "flush_tlb_func"), "count": 2},
        {"stack": kernel("vfs_read"), "count": 9},
        {"stack": "main;__do_softirq", "count": 9},
    ]
    found = interrupt_summary(tiny_trace(samples=samples))
    assert found.select("kind", "name", "cpu_ns", "samples", "runs").rows() == [
        ("softirq", "net_rx_action", 4 * MS, 4, None), ("irq", "nvme_irq", 3 * MS, 3, None),
        ("irq", "sysvec_call_function", 2 * MS, 2, None),
    ]  # fmt: skip
    both = tiny_trace(samples=samples, interrupts=[run(0, 5, "softirq", "NET_RX")])
    assert interrupt_summary(both)["name"].to_list() == ["NET_RX", "nvme_irq", "sysvec_call_function"]
