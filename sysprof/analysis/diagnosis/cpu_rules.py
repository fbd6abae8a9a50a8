"""Findings about time on a CPU, and in the queue for one."""

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import Evidence, Finding, at, heaviest, process_name
from sysprof.analysis.diagnosis.pieces import within
from sysprof.analysis.diagnosis.places import Place, places, shortened
from sysprof.trace.view import looked_up

# Fewer samples than this single out no function.
_FEWEST_SAMPLES = 5
_MANY_WAKES = _MANY_CALLS = 1000
_NOTABLE_KERNEL_SHARE = 0.3
# Below this share, no one function is worth tuning by itself.
_HOT_SHARE = 0.15


def hottest(evidence: Evidence) -> Place | None:
    """Time in the kernel counts for the function that entered it."""
    samples = evidence.samples
    if samples.height < _FEWEST_SAMPLES:
        return None
    return next(iter(places(evidence.view.store, samples["user_frame"], samples["weight"])), None)


def cpu(evidence: Evidence) -> Finding:
    samples, place = evidence.samples, hottest(evidence)
    summary = f"{evidence.name} ran on a CPU for {evidence.cost}"
    summary += f", {place.share:.0%} of it in {place}" if place else ""
    wakes = evidence.pieces["ns"].filter(evidence.pieces["activity"] == "cpu_queue")
    if len(wakes) >= _MANY_WAKES and 2 * wakes.sum() >= evidence.cost_ns:
        summary += f", and took {text.duration(int(wakes.sum()))} more to get a CPU {len(wakes):,} times"
        return evidence.finding("cpu", f"{summary}; hand over more work at a time.", place)
    if place is None:
        return evidence.finding("cpu", f"{summary}; record with more samples to see in which function.", None)
    kernel_share = int(samples["weight"].filter(samples["in_kernel"]).sum()) / max(int(samples["weight"].sum()), 1)
    calls = evidence.own("calls").select("function").collect()["function"]
    if len(calls) >= _MANY_CALLS:
        name, count = calls.value_counts(name="calls").sort(-pl.col("calls").cast(pl.Int64), "function").row(0)
        advice = f"{shortened(name or 'a function')} had {count:,} calls, each slowed by its probe, so try fewer"
    elif kernel_share >= _NOTABLE_KERNEL_SHARE:
        advice = f"{kernel_share:.0%} was in the kernel, so try fewer system calls and page faults"
    elif place.function is None:
        advice = "give its symbols with --symbols to see which function to speed up"
    elif place.function.startswith("_PyEval_EvalFrame"):
        advice = "that is the interpreter, so run Python 3.12 or later with `-X perf` to see your own functions"
    elif place.share >= _HOT_SHARE:
        advice = "make that function faster, or call it less often"
    else:
        advice = "no function stands out, so look in the flame graph for work to skip, or spread it over more CPUs"
    return evidence.finding("cpu", f"{summary}; {advice}.", place)


def cpu_contention(evidence: Evidence) -> Finding:
    intervals, view = evidence.intervals, evidence.view
    queued = evidence.pieces.with_columns(looked_up(intervals["cpu"], "next_row"))
    runs = intervals.filter(pl.col("state") == "running").select("cpu", "who_id", "start_ns", "end_ns").sort("start_ns")
    on_cpu = runs.partition_by("cpu", as_dict=True)
    parts = [within(on_cpu[cpu], own) for cpu, own in queued.partition_by("cpu", as_dict=True).items() if cpu in on_cpu]
    rivals = pl.concat([runs.clear(), *parts]).with_columns(*view.who(), ns=pl.col("end_ns") - pl.col("start_ns"))
    place = evidence.waiting_place()
    place = place if place and place.function else None
    summary = f"{evidence.name} was ready to run{at(place)} but waited {evidence.cost} for a CPU"
    advice = "run fewer things at once, allow it more CPUs, or raise its priority"
    if 2 * rivals["ns"].sum() >= evidence.cost_ns:
        names = rivals.group_by("process").agg(pl.col("ns").sum(), threads=pl.col("thread_key").n_unique())
        name, rival_ns, threads = names.sort(-pl.col("ns"), "process").row(0)
        cpus = rivals["cpu"].unique()
        where = f"CPU {cpus[0]}" if len(cpus) == 1 and (view.store.info.cpus or 1) > 1 else "the CPU"
        summary += f", while {shortened(name or 'unnamed')} ({text.counted(threads, 'thread')}) had {where}"
        summary += f" for {rival_ns / evidence.cost_ns:.0%} of that"
    elif view.store.info.system_wide:
        summary += " that the trace shows no one else using"
        advice = "check for a CPU quota, or for load outside its container"
    return evidence.finding("cpu_contention", f"{summary}; {advice}.", place)


def process_churn(evidence: Evidence, churning: pl.DataFrame) -> Finding:
    """`churning` are the short-lived processes, marked `is_brief`, and those that did little but start them."""
    brief, processes = churning.filter("is_brief"), evidence.view.store.frame("processes")
    starters = brief.join(processes, left_on="parent_key", right_on="process_key", how="semi")
    if starters.is_empty():
        who = heaviest(evidence.view, evidence.pieces)
    else:
        who = processes.filter(pl.col("process_key") == starters["parent_key"].mode().min()).row(0, named=True)
    name, count = brief.group_by("process").len().sort(-pl.col("len").cast(pl.Int64), "process").row(0)
    others = "" if starters["parent_key"].n_unique() == 1 else " and others"
    summary = (
        f"{process_name(who)}{others} started {brief.height:,} short-lived processes ({count:,} of them "
        f"{shortened(name or 'unnamed')}), which took {evidence.cost}; "
        "do that work in one process, or give each more to do."
    )
    return evidence.finding("process_churn", summary, None, who | {"tid": None})
