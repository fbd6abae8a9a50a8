from sysprof_parsers.etl.headers import Item
from tests.support.etl_builder import APP, KERNEL, MS, NTDLL
from tests.support.etl_builder_checks import problems, rows, stacks_of


def refer(etl, half, time_ns, key, tid=104):
    owner = {"EventTime": etl.ticks(time_ns), "ProcessID": 100, "ThreadID": tid}
    etl.kernel(f"StackWalk/StackKey{half}", time_ns, StackKey=key, **owner)


def define(etl, time_ns, key, frames, event="KeyDelete"):
    etl.kernel(f"StackWalk/{event}", time_ns, cpu=1, StackKey=key, Frames=frames)


def test_halves_are_joined_in_any_mix(etl, opened):
    etl.sample(1 * MS, 104, [KERNEL + 1, KERNEL + 2])
    etl.stack(1 * MS, 104, [APP + 1], cpu=1, logged_ns=2 * MS)
    etl.sample(3 * MS, 104, KERNEL + 3)
    refer(etl, "Kernel", 3 * MS, 0x10)
    etl.stack(3 * MS, 104, [APP + 2])
    etl.sample(4 * MS, 104, [KERNEL + 4])
    refer(etl, "User", 4 * MS, 0x20)
    etl.sample(5 * MS, 104, [KERNEL + 5, APP + 5, 0, 2**64 - 1])
    etl.sample(6 * MS, 104, APP + 6)
    etl.sample(7 * MS, 104, [KERNEL + 7])
    etl.stack(7 * MS, 104, [APP + 7])
    define(etl, 9 * MS, 0x10, [KERNEL + 3], "KeyRundown")
    define(etl, 9 * MS, 0x20, [APP + 3, APP + 4], "KeyRundown")
    trace = opened(etl)
    assert stacks_of(trace, trace.samples) == [
        [KERNEL + 1, KERNEL + 2, APP + 1], [KERNEL + 3, APP + 2], [KERNEL + 4, APP + 3, APP + 4], [KERNEL + 5, APP + 5],
        None, [KERNEL + 7, APP + 7],
    ]  # fmt: skip
    assert not problems(trace)


def test_a_recycled_key_means_its_next_definition(etl, opened):
    for time_ms, address in ((1, APP + 1), (3, APP + 2), (5, APP + 3)):
        etl.sample(time_ms * MS, 104, address)
        refer(etl, "User", time_ms * MS, 0x10)
    define(etl, 2 * MS, 0x10, [APP + 1])
    define(etl, 4 * MS, 0x10, [APP + 2])
    trace = opened(etl)
    assert stacks_of(trace, trace.samples) == [[APP + 1], [APP + 2], None]
    assert problems(trace) == {"missing_stacks": 1}


def test_keys_that_samples_prove_wrong_are_not_used(etl, opened):
    etl.sample(1 * MS, 104, APP + 1)
    refer(etl, "User", 1 * MS, 0x10)
    etl.switch(2 * MS, 104, 108)
    refer(etl, "User", 2 * MS, 0x10, tid=108)
    etl.sample(3 * MS, 108, [APP + 3])
    define(etl, 9 * MS, 0x10, [APP + 9], "KeyRundown")
    trace = opened(etl)
    assert stacks_of(trace, trace.between(MS).events) == [None, None, [APP + 3]]
    assert problems(trace)["wrong_stacks"] == 2


def test_one_user_half_serves_all_events_of_a_stay_in_the_kernel(etl, opened):
    for time_ms in (1, 2, 3, 5):
        etl.sample(time_ms * MS, 104, [KERNEL + time_ms])
    etl.sample(2 * MS + 100, 108, [KERNEL + 8], cpu=1)
    etl.stack(1 * MS, 104, [APP], logged_ns=4 * MS)
    trace = opened(etl)
    assert stacks_of(trace, trace.samples) == [
        [KERNEL + 1, APP], [KERNEL + 2, APP], [KERNEL + 8], [KERNEL + 3, APP], [KERNEL + 5],
    ]  # fmt: skip


def test_events_of_one_time_keep_their_own_stacks(etl, opened):
    for cpu, tid in enumerate((0, 0, 104, 108)):
        etl.sample(MS, tid, [KERNEL + cpu], cpu=cpu)
    for address in (APP + 1, APP + 2):
        etl.sample(2 * MS, 204, address)
        etl.stack(2 * MS, 204, [address], logged_ns=3 * MS)
    trace = opened(etl)
    assert stacks_of(trace, trace.samples.sort("time_ns", "cpu")) == [*([KERNEL + n] for n in range(4)), None, None]
    assert problems(trace)["ambiguous_stacks"] == 1


def test_a_sample_whose_kernel_half_is_lost_keeps_its_leaf(etl, opened):
    etl.sample(MS, 104, KERNEL + 1)
    etl.stack(MS, 104, [APP + 1, APP + 2])
    trace = opened(etl)
    assert stacks_of(trace, trace.samples) == [[KERNEL + 1, APP + 1, APP + 2]]


def test_a_stack_that_does_not_reach_the_start_of_its_thread_is_truncated(etl, opened):
    etl.image(100, r"C:\Windows\System32\ntdll.dll", NTDLL)
    etl.image(0, r"C:\Windows\System32\ntoskrnl.exe", KERNEL)
    for time_ms, frames in enumerate(([APP, NTDLL + 1], [APP] * 1000, [KERNEL + 1, KERNEL + 2]), 1):
        etl.sample(time_ms * MS, 104, frames)
    for time_ms, root in ((4, KERNEL + 3), (5, KERNEL + (1 << 30))):
        etl.sample(time_ms * MS, 8, KERNEL + 1)
        etl.stack(time_ms * MS, 8, [KERNEL + 1, root], pid=4)
    trace = opened(etl)
    assert [flags[0] for flags in stacks_of(trace, trace.samples, "truncated")] == [False, True, True, False, True]


def test_an_event_may_carry_its_stack(etl, opened):
    provider = "01234567-89ab-cdef-0123-456789abcdef"
    for kind, width in ((Item.STACK_64, 8), (Item.STACK_32, 4)):
        frames = b"".join(address.to_bytes(width, "little") for address in (0x1000 + width, 0x2000))
        etl.event(provider, (9 - width) * MS, b"x", items={kind: bytes(8) + frames})
    trace = opened(etl)
    assert stacks_of(trace, trace.between(MS).events) == [[0x1008, 0x2000], [0x1004, 0x2000]]


def test_an_event_that_names_no_thread_takes_the_stack_of_its_time_and_cpu(etl, opened):
    for cpu, tid in enumerate((104, 108)):
        etl.ready(1 * MS, 204, cpu=cpu)
        etl.stack(1 * MS, tid, [KERNEL + cpu], cpu=cpu)
        etl.stack(1 * MS, tid, [APP + cpu], cpu=1 - cpu, logged_ns=2 * MS)
    etl.kernel("Memory/VirtualAlloc", 3 * MS, ProcessID=100)
    refer(etl, "User", 3 * MS, 0x10)
    # This stack is the switch's, which came in the same tick.
    etl.ready(4 * MS, 108)
    etl.switch(4 * MS, 104, 108)
    refer(etl, "User", 4 * MS, 0x10, tid=108)
    define(etl, 9 * MS, 0x10, [APP + 3])
    trace = opened(etl)
    events = trace.between(MS).events.sort("time_ns", "cpu", "event_id")
    assert stacks_of(trace, events) == [[KERNEL, APP], [KERNEL + 1, APP + 1], [APP + 3], None, [APP + 3]]
    assert rows(events, "tid") == [104, 108, 104, None, 108]


def test_a_managed_stack_belongs_to_the_runtimes_event_before_it_on_its_thread(etl, opened):
    etl.image(100, r"C:\Windows\System32\ntdll.dll", NTDLL)
    etl.dotnet(10, 1 * MS)
    etl.dotnet(10, 2 * MS, by=(100, 108))
    etl.dotnet(82, 3 * MS, FrameCount=3, Stack=[APP + 1, APP + 2, APP + 3])
    etl.dotnet(82, 4 * MS, FrameCount=1, Stack=[APP + 4])
    trace = opened(etl)
    assert stacks_of(trace, trace.between(MS).events) == [[APP + 1, APP + 2, APP + 3], None, None, None]
    assert not problems(trace)


def test_stack_records_name_the_process_of_a_thread_that_nothing_announces(etl, opened):
    for time_ms, (tid, pid) in enumerate([(304, 100)] * 9 + [(304, 200), (308, 100), (308, 200), (204, 100)], 1):
        etl.sample(time_ms * MS, tid, APP)
        etl.stack(time_ms * MS, tid, [APP], pid=pid)
    assert set(rows(opened(etl).samples, "tid", "process")) == {(304, "app.exe"), (308, None), (204, "other.exe")}
