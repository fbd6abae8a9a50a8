"""Records on Linux: the widest `perf record` that the machine allows, and a watcher beside it."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.linux.recorder.access import SUDO, Access
from sysprof.backends.linux.recorder.events import Scope, event_arguments
from sysprof.backends.linux.recorder.install_advice import install_advice
from sysprof.backends.linux.recorder.observer import Helpers, Recording
from sysprof.backends.linux.recorder.perf import Perf, PerfMissingError, buffer_sizes
from sysprof.backends.linux.recorder.perf_run import PerfRun, scratch_file
from sysprof.backends.linux.recorder.probes import Probes, Target, removal_advice
from sysprof.backends.linux.recorder.stack_shedding import StackShedding
from sysprof.backends.linux.recorder.symbol_files import keep_kernel_symbols
from sysprof.backends.linux.recorder.watch import Watch
from sysprof.backends.recorder.checks import Check
from sysprof.backends.recorder.journal import Journal, create_private
from sysprof.backends.recorder.request import Request
from sysprof.backends.recorder.session import RESERVE_BYTES
from sysprof.errors import Error

_BALLAST_BYTES = 4 << 20
"""Held back for the end of the files, in case something else fills the disk."""
_DISTORTING_SWITCHES_PER_S = 20_000
"""For each thread that can run."""


class RefusedError(Error):
    def __init__(self, check: Check) -> None:
        super().__init__(check.message)
        self.check = check


class PerfRecorder:
    def __init__(self, request: Request, folder: Path, journal: Journal, targets: Sequence[Target] = ()) -> None:
        """`targets` are probed besides those that the request names."""
        try:
            self.perf = Perf()
        except PerfMissingError as error:
            raise RefusedError(Check("perf", "perf", False, str(error), install_advice(), essential=True)) from error
        self.access = Access(self.perf)
        self.checks: list[Check] = []
        self.gaps: list[Check] = []
        self.cautions: list[str] = []
        self._request, self._folder, self._journal = request, folder, journal
        self._data, self._ballast = folder / "perf.data", folder / "ballast"
        self._recording = Recording(request, folder, journal, self.access, Helpers(journal))
        self._thread = ThreadPoolExecutor(1, "sysprof-watcher")
        self._watch = self._new_watch()
        self._scope: Scope | None = None
        self._targets = list(targets)
        self._probes: Probes | None = None
        self._run: PerfRun | None = None
        self._closing_run: PerfRun | None = None
        self._shedding: StackShedding | None = None
        self._names_kept = self._is_prepared = False
        self._death: str | None = None
        self._arguments: list[str] = []
        self._switches = (time.monotonic(), procfs.switch_counts()[0])
        self._counts_switches = False

    def start(self, launcher_tid: int | None) -> None:
        request = self._request
        self._check_request()
        if request.calls:
            from sysprof.backends.linux.recorder.probe_targets import find_targets

            self._targets += find_targets(request)
        if self._targets:
            self._place_probes()
        roots = [request.pid, *procfs.descendants([request.pid])] if request.pid else []
        scope, complaint = self._start_perf(launcher_tid, roots)
        self._counts_switches = scope.system_wide and not request.cpu_only
        self.checks = self.access.checks(scope, complaint)
        if scope.kernel:
            self.checks.append(self.access.kernel_symbols(self._names_kept))
        if request.stacks == "dwarf":
            self.checks.append(self.access.compression())
        self._journal.write("system_wide", value=int(scope.system_wide))
        self._scope = scope
        self.checks += self._watch.start(scope, roots)
        unwanted = "tracepoints" if request.cpu_only else None
        self.gaps = [check for check in self.checks if not check.ok and check.code != unwanted]

    def tick(self) -> int:
        if self._run:
            self._run.flush()
        return self._look()

    def _look(self) -> int:
        """Gives the size of perf's file."""
        if self._shedding:
            self._shedding.look()
        try:
            return self._data.stat().st_size
        except OSError:
            return 0

    def failure(self) -> str | None:
        if self._run is None:
            return self._death
        if self._run.is_running():
            return None
        # perf ends with the last process that it is attached to, a moment before /proc shows it.
        if self._request.pid:
            time.sleep(0.2)
            if not procfs.is_running(self._request.pid):
                return None
        return f"perf stopped: {self._run.complaint()}."

    def distortion(self) -> str | None:
        if self._shedding and self._shedding.has_shed_waits:
            return (
                "Threads switch so often that waits are recorded without stacks for now. --cpu-only slows them least."
            )
        then_s, before = self._switches
        if not self._counts_switches or time.monotonic() - then_s < 1:
            return None
        switches, runnable = procfs.switch_counts()
        rate = (switches - before) / (time.monotonic() - then_s)
        self._switches = (time.monotonic(), switches)
        if rate < _DISTORTING_SWITCHES_PER_S * min(max(runnable - 1, 1), os.cpu_count() or 1):
            return None
        return f"Threads switch {rate:,.0f} times a second, and recording each switch slows them. Try --cpu-only."

    def is_running(self, pid: int) -> bool:
        return procfs.is_running(pid)

    def descendants(self, pid: int) -> list[int]:
        return procfs.descendants([pid])

    def stop(self) -> None:
        with ExitStack() as steps:  # last to first, whichever fails
            steps.callback(self._ballast.unlink, missing_ok=True)
            steps.callback(self._remove_probes)
            steps.callback(self._finish_perf)
            steps.callback(self._watch.stop)
            steps.callback(self._free_ballast_if_needed)
            shedding, self._shedding = self._shedding, None
            if shedding:
                shedding.close(self._journal)
            if self._run:
                self._run.ask_to_stop()

    def close(self) -> None:
        self.stop()
        self._watch.close()
        self._thread.shutdown()
        self._watch.keep_symbol_files()

    def wait_until_gone(self) -> None:
        if self._closing_run:
            self._closing_run.stop()

    def _new_watch(self) -> Watch:
        return Watch(self._recording, self._thread)

    def _new_data_file(self) -> BinaryIO:
        self._data.unlink(missing_ok=True)
        return os.fdopen(create_private(self._data), "wb")

    def _free_ballast_if_needed(self) -> None:
        """Otherwise it goes last, so that the disk request to discard it stays out of the trace."""
        with suppress(OSError):
            if shutil.disk_usage(self._folder).free < RESERVE_BYTES:
                self._ballast.unlink()

    def _check_request(self) -> None:
        if procfs.read("/proc/self/stat").partition(b" ")[0] != b"%d" % os.getpid():
            detail = "/proc is missing, or shows another pid namespace."
            fix = "Mount this one's: `mount -t proc proc /proc`, or `unshare --mount-proc`."
            raise RefusedError(Check("proc", "/proc", False, detail, fix, essential=True))
        wanted_hz, most_hz = self._request.frequency_hz, procfs.setting("perf_event_max_sample_rate")
        if wanted_hz and most_hz and wanted_hz > most_hz:
            raise Error(f"{wanted_hz:,} Hz is above kernel.perf_event_max_sample_rate, {most_hz:,}. Lower -F.")
        pid = self._request.pid
        if pid and (group := procfs.status_field(pid, "Tgid")) and int(group[0]) != pid:
            raise Error(f"{pid} is a thread of process {group[0]}. Give that id.")

    def _place_probes(self) -> None:
        if not (uprobes := self.access.uprobes()).ok or not self.access.tracefs:
            raise RefusedError(uprobes)
        self._probes = Probes(self.access.tracefs)
        self._probes.place(self._targets)
        if unwinding := sorted({target.binary.name for target in self._targets if target.has_exceptions}):
            self.cautions.append(
                f"An exception or panic that unwinds through a probed function of {', '.join(unwinding)} will end "
                "the program, because the probe replaces the return address."
            )

    def _remove_probes(self) -> None:
        probes, self._probes = self._probes, None
        if probes:
            self.wait_until_gone()  # a probe that is in use cannot be removed
            probes.remove()
            advice = removal_advice(sorted({event.partition(":")[0] for event in probes.events}))
            self._journal.problem("probes_left", len(probes.events), f"Another tool is using our probes. {advice}")

    def _start_perf(self, launcher_tid: int | None, roots: list[int]) -> tuple[Scope, str | None]:
        complaint = None
        for scope in self.access.scopes():
            if self._probes and not scope.tracefs:
                raise Error(f"Calls cannot be counted: perf says: {complaint}.")
            arguments = [*self._target(scope, launcher_tid, roots), *self._watch.perf_events(scope)]
            if self._try_shedding(scope, arguments):
                return scope, complaint
            refusal = self._try([*self._events(scope, twins=False), *arguments])
            if refusal is None:
                return scope, complaint
            complaint = refusal
        raise RefusedError(self.access.refusal(complaint or ""))

    def _try_shedding(self, scope: Scope, arguments: list[str]) -> bool:
        """A user who chose the stacks of waits gets them all."""
        request = self._request
        is_wanted = request.wait_stacks is None and request.stacks != "none" and not request.cpu_only
        if not (is_wanted and scope.tracefs and self.perf.has("--control")):
            return False
        if self._try(["--delay=-1", *self._events(scope, twins=True), *arguments]) or self._run is None:
            return False
        with suppress(OSError), self._data.open("rb") as data:
            self._shedding = StackShedding(self._run.pid, data, scope.tracefs)
            return True
        run, self._run = self._run, None
        run.stop()
        return False

    def _events(self, scope: Scope, twins: bool) -> list[str]:
        probes = self._probes.events if self._probes else ()
        return event_arguments(
            self._request,
            scope,
            probes,
            self._watch.recording.watcher_tid,
            compressed=self.perf.compresses,
            twins=twins,
        )

    def _prepare(self) -> None:
        """Whatever can be done in the quarter of a second that perf takes to start."""
        if self._is_prepared:
            return
        self._is_prepared = True
        with suppress(OSError), os.fdopen(create_private(self._ballast), "wb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, _BALLAST_BYTES)
        for number, name in procfs.device_names().items():
            self._journal.write("device", value=number, name=name)
        with ThreadPoolExecutor(1, "sysprof-kallsyms") as thread:
            names_kept = thread.submit(keep_kernel_symbols, self._folder)
            for module in ("sysprof.backends.linux.recorder.netlink", "sysprof_parsers.perf.header"):
                import_module(module)
        self._names_kept = names_kept.result()

    def _target(self, scope: Scope, launcher_tid: int | None, roots: list[int]) -> list[str]:
        if scope.system_wide:
            return ["-a"]
        if launcher_tid:
            return ["-t", str(launcher_tid), "--inherit"]
        if roots and not procfs.may_inspect(roots[0]):
            raise Error(f"Process {roots[0]} is another user's, or protected. {SUDO}")
        return ["-p", ",".join(str(pid) for pid in roots or procfs.numbered("/proc") if procfs.may_inspect(pid))]

    def _try(self, arguments: list[str]) -> str | None:
        """Start perf, asking for less as long as that may help. Gives its complaint if nothing does."""
        sizes, build_ids = buffer_sizes(self.access.may_lock_memory), self.perf.has("--buildid-mmap")
        while True:
            self._arguments = [*self._options(build_ids), "-m", str(sizes[0]), *arguments]
            with self._new_data_file() as output:
                run = self._run = PerfRun(self.perf, self._arguments, output.fileno())
            self._prepare()
            if run.began():
                self._recording.has_build_ids = self._watch.recording.has_build_ids = build_ids
                self._journal.write("recorder_tree", pid=run.pid, time_ns=time.monotonic_ns())
                return None
            self._run = None
            run.stop()
            complaint = run.complaint()
            if build_ids and "build id" in complaint:  # kernels before 5.12
                build_ids = False
            elif len(sizes) > 1 and ("mapping pages" in complaint or "mmap" in complaint):
                del sizes[0]
            else:
                return complaint

    def _options(self, build_ids: bool) -> Iterator[str]:
        yield from ("-k", "mono", "--no-buildid-cache")
        yield from (option for option in ("--no-bpf-event", "--compression-level") if self.perf.has(option))
        if build_ids:
            yield "--buildid-mmap"
        if self.perf.has("--max-size") and not self._request.last_s:
            # We stop first, unless we are suspended.
            yield f"--max-size={min(self._request.max_size_bytes + (64 << 20), 2**62):.0f}B"

    def _finish_perf(self) -> None:
        run, self._run = self._run, None
        if run is None:
            return
        self._closing_run = run
        run.finish_file()
        from sysprof.backends.linux.recorder import repair

        with suppress(OSError), self._data.open("r+b") as data:
            if repair.is_unfinished(data):
                run.stop()
                self._death = f"perf stopped: {run.complaint()}."
                with scratch_file() as twin:
                    self._record_twin(twin)
                    repair.finish(data, twin)

    def _record_twin(self, twin: BinaryIO) -> str | None:
        """An empty recording with the same events. Gives perf's complaint if it fails."""
        run = PerfRun(self.perf, _for_twin(self._arguments, self.access.may_lock_memory), twin.fileno())
        began = run.began()
        run.stop()
        return None if began else run.complaint()


def _for_twin(arguments: list[str], may_lock_memory: bool) -> list[str]:
    """Whom perf was attached to may be gone, and it may hold all the memory that the user may lock."""
    values = {"-p": str(os.getpid()), "-t": str(os.getpid())} | ({} if may_lock_memory else {"-m": "1"})
    return [values.get(option, word) for option, word in zip(["", *arguments], arguments, strict=False)]
