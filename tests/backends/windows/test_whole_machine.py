"""The one real trace with the switches, interrupts and disk requests of a whole machine."""

import json

import polars as pl
import pytest

from sysprof import analysis
from sysprof.analysis import interrupt_summary
from tests.support.etl_builder_checks import problems, rows
from tests.support.needs import corpus_file


@pytest.fixture
def trace(corpus_trace):
    return corpus_trace("etl-whole-machine/slow-ppt-trace.zip")


def test_figures_agree(trace):
    def runs(event):
        named = trace.interrupts.join(trace.events.filter(name=event), left_on="start_event_id", right_on="event_id")
        return named.select(count=pl.len(), ms=(pl.sum("duration_ns") / 1e6).round(1)).collect().row(0, named=True)

    expected = json.loads(corpus_file("etl-whole-machine/expected.json").read_text())["slow-ppt-trace.zip"]
    powerpoint = trace.only(process="POWERPNT.EXE")
    pid, cpu_ns = rows(powerpoint.processes, "pid", "cpu_ns")[0]
    count, latency_ns, service_ns = rows(trace.disk_io, pl.len(), pl.sum("duration_ns", "service_ns"))[0]
    assert expected["unconfirmed"] == {
        "records": trace.info.records,
        "samples": trace.samples.collect().height,
        "switches": trace.events.filter(kind="switch").collect().height,
        "isr": runs("PerfInfo/ISR"),
        # That figure leaves out the DPCs of timers and the threaded ones, which are rows of `interrupts` too.
        "dpc": runs("PerfInfo/DPC"),
        "powerpnt": {"pid": pid, "cpu_ms": round(cpu_ns / 1e6), "samples": powerpoint.samples.collect().height},
        "disk": {"count": count, "latency_ms": round(latency_ns / 1e6), "service_ms": round(service_ns / 1e6)},
    }
    assert problems(trace).keys() == {"truncated_stacks", "no_wakeups"}


def test_interrupts_name_their_drivers_and_tell_the_sampler_apart(trace):
    first, second = interrupt_summary(trace).select("kind", "module", "name", "runs").rows()[:2]
    assert (first, second[:2]) == (("isr", "hal.dll", "[sampling]", 136_370), ("dpc", "ndis.sys"))


def test_the_verdict_is_the_busy_program_and_not_the_zero_page_thread(trace):
    findings = analysis.explain(trace)
    assert findings["process"][0] == "POWERPNT.EXE" and not {"paging", "interrupts"} & {*findings["cause"]}


def test_explorer_is_no_child_of_the_process_that_got_its_parents_id(trace):
    assert rows(trace.processes.filter(process="explorer.exe"), "parent_pid", "parent_key") == [(2604, None)]
