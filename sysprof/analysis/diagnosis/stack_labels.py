"""What the names on a stack, or of a thread, say about the work. Stripped programs have none, so these are hints."""

import polars as pl

from sysprof.trace.ancestors import marked_or_below
from sysprof.trace.frame_names import PYTHON_KIND
from sysprof.trace.stack_walks import first_marked, labelled
from sysprof.trace.store import Store
from sysprof.trace.system_calls import CALL_PREFIX
from sysprof.trace.view import View

_ENTRY = f"^{CALL_PREFIX}"
_KERNEL_WORK = {
    "interrupt": r"^(?:_*irq_exit\w*|\w*common_interrupt|do_IRQ|_*handle_irq_event\w*|\w*sysvec_(?:apic_timer|call)\w*"
    r"|el[01]\w*_(?:irq|interrupt)\w*|run_ksoftirqd)",
    "reclaim": r"^(?:try_to_free_mem_cgroup_pages|_*mem_cgroup_handle_over_high|do_swap_page)",
    "accept": rf"{_ENTRY}accept|^inet_csk_accept|^unix_accept",
    "connect": rf"{_ENTRY}connect|^_*inet_stream_connect|^unix_stream_connect|^tcp_child_process",
    "socket": rf"{_ENTRY}(?:recv|send)(?:to|from|m?msg)?(?:\.|$)|^sock_(?:read|write)_iter",
    "read": rf"{_ENTRY}p?readv?(?:64|2)?(?:\.|$)",
    "write": rf"{_ENTRY}p?writev?(?:64|2)?(?:\.|$)",
    "poll": rf"{_ENTRY}p?poll|^do_sys_poll",
    "event_loop": rf"{_ENTRY}(?:p?select|epoll_|io_uring_enter)|^(?:do_select|ep_poll|do_epoll_wait)",
    "sleep": r"^(?:do_nanosleep|hrtimer_nanosleep)",
    "fault": r"^(?:_*handle_mm_fault|\w*page_fault|do_user_addr_fault|do_mem_abort)",
}
_RUNTIME_WORK = {
    "gc": (
        # Go
        r"^runtime\.(?:gc(?:BgMarkWorker|AssistAlloc|Drain|Start|MarkDone|MarkTermination|WriteBarrier)|bgsweep"
        r"|sweepone|wbBufFlush|GC$)|^gcWriteBarrier"
        # V8
        r"|v8::internal::(?:Heap::(?:CollectGarbage|PerformGarbageCollection)|Scavenger|ConcurrentMarking::"
        r"|IncrementalMarking::(?:Step|Advance)|MarkCompactCollector::|Sweeper::|Evacuator::|MinorMark|\w*Evacuation)"
        # HotSpot
        r"|^(?:VM_(?:GC_|G1|GenCollect|Parallel)|G1(?:Young|Full|Evacuate|ConcurrentMark|CM|ParScan|ConcurrentRefine)"
        r"|PS(?:Scavenge|ParallelCompact|PromotionManager)|(?:DefNewGeneration|GenCollectedHeap|SerialHeap)::\w*collect"
        r"|ConcurrentGCThread::)"
        # CPython, .NET, Ruby, Boehm
        r"|^(?:gc_collect_(?:main|with_callback|generations|region)|_?PyGC_Collect|_Py_RunGC|collect_with_callback)"
        r"|^(?:WKS|SVR)::(?:gc_heap::(?:garbage_collect|gc1|gc_thread_function)|GCHeap::GarbageCollect)"
        r"|^(?:gc_(?:marks|sweep)(?:_\w+)?|garbage_collect|GC_(?:try_to_collect_inner|mark_from|collect_or_expand))$"
    ),
    "jit": r"^(?:CompileBroker::|v8::internal::(?:compiler|maglev)::|v8::internal::OptimizingCompile)",
}
# Linux keeps the first 15 characters of a thread's name.
_RUNTIME_THREADS = {
    "gc": r"^(?:GC Thread#|G1 (?:Conc#|Main Marker|Refine#)|VM Thread$|[ZX](?:Worker|Driver)|Shenandoah|GC task thread"
    r"|\.NET (?:Server GC|BGC))",
    "jit": r"^(?:C[12] CompilerThre|JVMCI|\.NET Tiered)",
    "tools": r"^(?:Attach Listener|\.NET (?:EventPipe|Debug))",
}
_ALLOCATES_CONTAINER = (
    r"^(?:_PyObject_GC_(?:New|NewVar|Link|Malloc)|_?PyType_(?:GenericAlloc|AllocNoTrack)|PyTuple_New)$"
)
_PYTHON = r"(?i)^(?:lib)?python[\d.]*[dm]?(?:\.so.*|\.exe|\.dll)?$"


def frames_with_modules(store: Store) -> pl.DataFrame:
    """The keyed `frames`, with the `module`, `path` and `kind` of each one's module."""

    def build() -> pl.DataFrame:
        frames = store.frame("frames")
        return frames.hstack(
            store.frame("modules").select(pl.col("module", "path", "kind").gather(frames["module_key"]))
        )

    return store.cached("frames_with_modules", build)


def kernel_work(store: Store, stack_ids: pl.Series) -> pl.Series:
    """What the kernel was doing on each stack: a key of _KERNEL_WORK, or null."""
    return labelled(store, stack_ids, _KERNEL_WORK, kernel=True)


def runtime_work(store: Store, stack_ids: pl.Series, who_ids: pl.Series) -> pl.Series:
    """`gc`, `jit` or `tools` where a stack, or the name of its thread, shows a runtime's own work."""
    by_stack = labelled(store, stack_ids, _RUNTIME_WORK, kernel=False).cast(pl.String)
    by_stack = by_stack.set(_in_nameless_collector(store).gather(stack_ids).fill_null(False), "gc")
    return by_stack.fill_null(_runtime_work_by_name(store).gather(who_ids))


def runtime_threads(store: Store) -> pl.Series:
    """For each identity, whether it is a runtime's helper: most of its samples are of collecting or compiling."""

    def build() -> pl.Series:
        samples = _sampled_stacks(store)
        is_runtime = runtime_work(store, samples["stack_id"], samples["who_id"]).is_not_null()
        shares = samples.with_columns(own=samples["len"] * is_runtime).group_by("who_id").sum()
        helpers = shares.filter(pl.col("own") >= 0.8 * pl.col("len"))["who_id"]
        identities = store.frame("identities")
        # Go runs its collector on any thread, and the main one is never a helper.
        by_samples = pl.int_range(pl.len()).is_in(helpers.implode()) & (pl.col("tid") != pl.col("pid"))
        return identities.select(by_samples).to_series().fill_null(False) | _runtime_work_by_name(store).is_not_null()

    return store.cached("runtime_threads", build)


def collector_threads(store: Store) -> pl.Series:
    """For each identity, whether its name is that of a collector's thread."""
    return (_runtime_work_by_name(store) == "gc").fill_null(False)


def python_threads(store: Store) -> pl.Series:
    """For each identity, whether a sample shows it in the Python interpreter."""

    def build() -> pl.Series:
        samples, frames = _sampled_stacks(store), frames_with_modules(store)
        in_python = (frames["module"].str.contains(_PYTHON) | (frames["kind"] == PYTHON_KIND)).fill_null(False)
        seen = samples["who_id"].filter(first_marked(store, samples["stack_id"], in_python).is_not_null())
        return pl.int_range(store.frame("identities").height, eager=True).is_in(seen.implode())

    return store.cached("python_threads", build)


def _in_nameless_collector(store: Store) -> pl.Series:
    """For each stack. A stripped CPython exports the functions that allocate a container, and those start a collection
    when one is due. Nothing else that they call is two nameless functions deep.
    """

    def build() -> pl.Series:
        frames, nodes = frames_with_modules(store), store.frame("nodes")
        allocates = frames["function"].str.contains(_ALLOCATES_CONTAINER).fill_null(False)
        if not allocates.any():
            return pl.repeat(False, nodes.height, eager=True)
        is_nameless = (frames["function"].is_null() & frames["module"].str.contains(_PYTHON)).fill_null(False)
        parents = nodes["parent"].set(nodes["parent"] < 0, None)
        nameless, under_allocation = (
            is_nameless.gather(nodes["frame_id"]),
            allocates.gather(nodes["frame_id"]).gather(parents),
        )
        starts = (nameless & (nameless & under_allocation).gather(parents)).fill_null(False)
        in_kernel = frames["kernel"].gather(nodes["frame_id"]).fill_null(False)
        return pl.Series(marked_or_below(nodes["parent"].to_numpy(), starts.to_numpy())) & ~in_kernel

    return store.cached("in_nameless_collector", build)


def _runtime_work_by_name(store: Store) -> pl.Series:
    tests = (
        pl.when(pl.col("thread").str.contains(names)).then(pl.lit(work)) for work, names in _RUNTIME_THREADS.items()
    )
    return store.frame("identities").select(pl.coalesce(tests)).to_series()


def _sampled_stacks(store: Store) -> pl.DataFrame:
    samples = View(store).events(pl.col("primary")).drop_nulls(["who_id", "stack_id"])
    return store.cached("sampled_stacks", lambda: samples.group_by("who_id", "stack_id").len().collect())
