from sysprof.analysis.system_calls import file_summary, read_write_summary, system_call_summary
from tests.support.tiny_trace import MS, tiny_trace

ENTRY = "main;kernel!entry_SYSCALL_64_after_hwframe;kernel!do_syscall_64"


def test_time_goes_to_the_call_and_to_its_file_or_socket():
    receive = f"{ENTRY};kernel!__x64_sys_recvfrom;kernel!__sys_recvfrom"
    trace = tiny_trace(
        samples=[
            {"stack": f"{ENTRY};kernel!x64_sys_call;kernel!ksys_pread64;kernel!vfs_read", "count": 3},
            {"stack": ENTRY},
            {"stack": "main;sys_read"},
            {"stack": "main;kernel!asm_exc_page_fault"},
        ],
        thread_states=[
            {"start_ns": 6 * MS, "duration_ns": 9 * MS, "state": "sleeping", "stack": receive, "start_event_id": 50},
            {"start_ns": 15 * MS, "duration_ns": MS, "state": "runnable", "stack": receive},
        ],
        descriptor_uses=[
            *({"event_id": n, "time_ns": n * MS, "path": "/a", "size_bytes": size} for n, size in enumerate((9, 1, 1))),
            {"event_id": 50, "time_ns": 6 * MS, "socket_key": 0},
        ],
        sockets=[{"protocol": "tcp", "role": "connected", "remote": "[::1]:6379", "peer_key": 2}],
        processes=[{"pid": 2, "process": "redis-server"}],
    )
    assert system_call_summary(trace, by=("call", "target")).rows() == [
        ("recvfrom", "tcp [::1]:6379 (redis-server)", 9 * MS, 0, 9 * MS, 1, None),
        ("pread", "/a", 3 * MS, 3 * MS, 0, 0, 1),
        ("(entry and exit)", None, MS, MS, 0, 0, None),
    ]


def test_a_windows_stack_names_its_call_and_without_switches_waiting_is_unknown():
    trace = tiny_trace(samples=[{"stack": "ntdll.dll!NtClose;kernel!KiSystemServiceCopyEnd;kernel!NtReadFile"}])
    assert system_call_summary(trace).select("call", "cpu_ns", "wait_ns").rows() == [("NtReadFile", MS, None)]


def test_counts_of_calls_pool_and_give_mean_sizes():
    counts = {"process": "dd", "read_calls": 10, "read_call_bytes": 40, "write_calls": 0, "write_call_bytes": 0}
    trace = tiny_trace(samples=[{"pid": 1}, {"pid": 2}, {"pid": 3}], processes=[counts | {"pid": n} for n in (1, 2)])
    assert read_write_summary(trace, by="process_name").rows() == [("dd", 20, 20, 80, 0, 0, 4, None)]


def test_file_operations_count_their_failures():
    opens = [{"start_ns": 0, "duration_ns": 5, "op": "open", "path": "/a", "status": status} for status in (0, 2)]
    rows = file_summary(tiny_trace(file_io=opens)).select("path", "operations", "failed", "total_ns").rows()
    assert rows == [("/a", 2, 1, 10)]
