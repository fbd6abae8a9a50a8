import gzip

import polars as pl
import pytest

import sysprof
from sysprof import analysis
from sysprof_parsers.profiles import lines
from tests.support.binaries import run
from tests.support.needs import need_perf

TEXT = """\
# hostname : shop
# nrcpus online : 4
Web Content 2 40/41 [003] 8.500000:     250000 cpu-clock:u:
\tffffffff81000010 do_syscall_64+0x10 ([kernel.kallsyms])
\t           1a2b3 _ZN4shop5innerEv+0x13 (inlined)
\t           1a2b3 outer(int (*)(), long)+0x53 (/opt/my shop (deleted))
\t           27249 fopen@@GLIBC_2.2.5+0x79 (/lib/libc.so.6)
\t            1160 [unknown] (/opt/my shop (deleted))

shop 40/40 [000] 8.250000: sched:sched_switch: prev_pid=40 ==> next_pid=0
\t           27249 fopen@@GLIBC_2.2.5+0x79 (/lib/libc.so.6)

swapper 0/0 [001] 8.750000:     250000 cpu-clock:u:
\tffffffff81000020 default_idle+0x10 ([kernel.kallsyms])

swapper 0/0 [001] 9.000000:     250000 cpu-clock:u:
\tffffffff81000030 tcp_rcv+0x10 ([kernel.kallsyms])
\tffffffff81000040 net_rx_action+0x10 ([kernel.kallsyms])

"""


def opened(folder, content):
    (folder / "input").write_bytes(content if isinstance(content, bytes) else content.encode())
    return sysprof.open(folder / "input")


def everything(trace):
    return [table.collect().rows() for table in (trace.events, trace.samples, trace.stacks, trace.problems)]


def test_each_field_lands_in_its_column(tmp_path):
    trace = opened(tmp_path, TEXT)
    samples = trace.samples.collect()
    assert samples.select("time_ns", "cpu", "pid", "tid", "process", "thread", "cpu_ns", "function", "idle").rows() == [
        (250_000_000, 3, 40, 41, "shop", "Web Content 2", 250_000, "do_syscall_64", False),
        (500_000_000, 1, 0, 0, "swapper", "swapper", 250_000, "default_idle", True),
        (750_000_000, 1, 0, 0, "swapper", "swapper", 250_000, "tcp_rcv", False),
    ]
    stack = trace.stacks.filter(stack_id=samples["stack_id"][0]).collect()
    assert stack.select("function", "module", "inlined", "kernel").rows() == [
        ("do_syscall_64", "[kernel.kallsyms]", False, True),
        ("shop::inner", "my shop (deleted)", True, False),
        ("outer(int (*)(), long)", "my shop (deleted)", False, False),
        ("fopen", "libc.so.6", False, False),
        (None, "my shop (deleted)", False, False),
    ]
    fields = trace.payload("sched:sched_switch").collect()["fields"]
    assert fields.to_list() == [{"details": "prev_pid=40 ==> next_pid=0"}]
    assert (trace.info.hostname, trace.info.cpus, trace.info.duration_ns) == ("shop", 4, 750_000_000)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", " \r\n").encode("utf-16"),
        TEXT.expandtabs().rstrip().encode("utf-8-sig"),
        gzip.compress(TEXT.encode()),
    ],
    ids=["powershell", "pasted", "gzipped"],
)
def test_a_file_reads_alike_however_it_was_saved_and_wherever_a_batch_ends(tmp_path, monkeypatch, content):
    clean = everything(opened(tmp_path, TEXT))
    monkeypatch.setattr(lines, "_BATCH_CHARACTERS", 150)
    assert everything(opened(tmp_path, content)) == clean


def test_unreadable_lines_are_counted_and_their_frames_go_to_no_other_sample(tmp_path):
    text = "Warning:\n" + TEXT.replace("swapper 0/0 [001] 9.000000:", "swapper 0/0 [0")
    trace = opened(tmp_path, text)
    [(count, message)] = trace.problems.filter(code="unread_lines").select("count", "message").collect().rows()
    assert count == 4
    assert "`Warning:`" in message
    assert "tcp_rcv" not in trace.stacks.collect()["function"]


@pytest.fixture(scope="module")
def recording(planted, tmp_path_factory):
    need_perf()
    path = tmp_path_factory.mktemp("recorded") / "perf.data"
    run("perf", "record", "-qN", "--no-bpf-event", "-ge", "cpu-clock:u", "-o", path, planted, "cpu", "0.1")
    return path


@pytest.mark.parametrize(
    ("options", "stated"),
    [
        ("", {"time_ns", "tid", "cpu_ns"}),
        ("--header --ns -F +pid,+srcline --show-task-events", {"time_ns", "pid", "tid", "cpu_ns"}),
        ("-G -F comm,pid,tid,period,event,ip,sym", {"pid", "tid", "cpu_ns"}),
        ("-F comm,tid,ip,sym", {"tid"}),
        ("-F ip,sym,dso", set()),
    ],
)
def test_the_text_of_a_recording_has_its_top_functions(recording, tmp_path, options, stated):
    native = sysprof.open(recording)
    text = opened(tmp_path, run("perf", "script", "-i", recording, "--no-inline", *options.split()))

    def top(trace):
        functions = analysis.top_functions(trace).filter(pl.col("function").str.contains("^(hot_|via_|run_cpu)"))
        columns = pl.col("self_share") if "-G" in options else pl.col("self_share", "total_share")
        return functions.select("function", columns.round(6)).filter(pl.sum_horizontal(columns) > 0).sort("*").rows()

    assert top(text) == top(native) != []
    ours, theirs = text.samples.collect(), native.samples.collect()
    for column in ("pid", "tid", "cpu_ns"):
        assert ours[column].equals(theirs[column]) if column in stated else not ours[column].count()
    assert text.info.has_times == ("time_ns" in stated)
    assert "unread_lines" not in text.problems.collect()["code"]
