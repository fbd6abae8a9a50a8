"""What this user may record on this machine, and for each gap, why and what grants it."""

import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.linux.recorder.events import Scope
from sysprof.backends.linux.recorder.install_advice import install_advice
from sysprof.backends.linux.recorder.perf import Perf
from sysprof.backends.recorder.checks import Check

SUDO = "Record with sudo."
_HOST = "Record on the host, or start the container with --privileged --pid=host --network=host."
_CAP_IPC_LOCK, _CAP_SYS_ADMIN, _CAP_PERFMON = 14, 21, 38
_USUAL_TRACEFS = ("/sys/kernel/tracing", "/sys/kernel/debug/tracing")


def find_tracefs() -> Path | None:
    """Where it is mounted, if we may read it."""
    mounted = re.findall(rb"^\S+ (\S+) tracefs ", procfs.read_whole("/proc/mounts"), re.MULTILINE)
    places = (*_USUAL_TRACEFS, *map(os.fsdecode, mounted))
    return next((Path(place) for place in places if procfs.read(f"{place}/events/header_page")), None)


class Access:
    def __init__(self, perf: Perf) -> None:
        self._perf = perf
        self._paranoid = procfs.setting("perf_event_paranoid")
        self.sees_all_pids = procfs.in_first_namespace("pid")
        own_users = not procfs.in_first_namespace("user")
        self.in_container = own_users or not self.sees_all_pids
        self._capabilities = 0 if own_users else int((procfs.status_field("self", "CapEff") or ["0"])[0], 16)
        self._privileged = self._can(_CAP_PERFMON) or self._can(_CAP_SYS_ADMIN) or _has_capabilities(perf.path)

    @property
    def may_lock_memory(self) -> bool:
        return self._can(_CAP_IPC_LOCK) or self._paranoid == -1

    @cached_property
    def tracefs(self) -> Path | None:
        return find_tracefs() if self._perf.knows_tracepoints() else None

    def scopes(self) -> list[Scope]:
        """Those worth trying, the widest first."""
        level = -1 if self._privileged else 2 if self._paranoid is None else self._paranoid
        scopes = []
        # In a pid namespace every outsider looks like the idle thread, and tracepoints use the host's numbers.
        if self.sees_all_pids and level <= 0:
            scopes += [Scope(True, True, self.tracefs)] if level < 0 and self.tracefs else []
            scopes.append(Scope(True, True))
        if level <= 1:
            scopes.append(Scope(False, True))
        return [*scopes, Scope(False, False)]

    def refusal(self, complaint: str) -> Check:
        """Why not even the narrowest scope worked."""
        fix = self._grant(2)
        if self._paranoid is None:
            why, fix = "this kernel has no perf events", "Use a kernel with CONFIG_PERF_EVENTS (WSL2, not WSL1)."
        elif self._paranoid > 2 and not self._can(_CAP_SYS_ADMIN):
            # These levels come from a patch of Debian's and Ubuntu's, which knows only CAP_SYS_ADMIN.
            why = f"kernel.perf_event_paranoid is {self._paranoid}, which allows only root to record"
            why += " (CAP_PERFMON is not enough)" if self._privileged or self.in_container else ""
            if self.in_container:
                fix = "Start the container with --cap-add SYS_ADMIN, or record on the host."
        elif self.in_container and re.search("permi|access|limited", complaint, re.IGNORECASE):
            why, fix = "this container forbids perf events", "Start it with --cap-add PERFMON, or record on the host."
        else:
            why, fix = f"perf says: {complaint}", "" if self._privileged else SUDO
        return Check("samples", "CPU samples", False, f"Nothing can be recorded: {why}.", fix, essential=True)

    def checks(self, scope: Scope, complaint: str | None) -> list[Check]:
        """Of the scope that worked. `complaint` is perf's about a wider one."""
        why = f"kernel.perf_event_paranoid is {self._paranoid}"
        if complaint:
            why = f"perf says: {complaint}"
        kernel = f"CPU samples leave out the time in the kernel ({why})."
        if not self.sees_all_pids:
            why = "this is a container"
        others = f"Other processes are left out, so contention has no culprit ({why})."
        fix = self._grant(-1) if self.in_container or not self._privileged else "Try a newer perf."
        if scope.system_wide and not self.tracefs:
            why, fix = self._tracefs_trouble()
        elif fix != _HOST and not self._privileged:
            fix = SUDO
        tracepoints = f"Disk requests, wakers and the stacks of waits are left out ({why})."
        return [
            Check("kernel", "Time in the kernel", scope.kernel, kernel, self._grant(1)),
            Check("system", "Other processes", scope.system_wide, others, self._grant(0)),
            Check("tracepoints", "Disk requests, wakers and wait stacks", bool(scope.tracefs), tracepoints, fix),
        ]

    def kernel_symbols(self, shown: bool) -> Check:
        detail = "Kernel functions have no names, so waits have no reasons (the kernel hides its addresses)."
        fix = "Run `sudo sysctl kernel.kptr_restrict=1`, and record with sudo."
        if procfs.setting("kptr_restrict") != 2:
            fix = _HOST if self.in_container else SUDO
        return Check("kernel_symbols", "Kernel function names", shown, detail, fix)

    def compression(self) -> Check:
        detail = (
            "This perf was built without zstd. To keep the recording small, samples are rarer and their copies of the "
            "stack shorter, so more stacks are truncated."
        )
        fix = "Use a perf for which `perf version --build-options` shows zstd on, such as that of Debian 12."
        return Check("compression", "Full-size stack samples", self._perf.compresses, detail, fix)

    def connector(self, cause: str | None) -> Check:
        detail = f"Exit codes, and the command lines of brief processes, are left out (proc connector: {cause})."
        fix = self._for_netlink("CONFIG_PROC_EVENTS")
        return Check("process_events", "Exit codes and all command lines", not cause, detail, fix)

    def taskstats(self, cause: str | None) -> Check:
        detail = f"Each process's I/O bytes, peak memory and delays are left out (taskstats: {cause})."
        return Check("counters", "I/O bytes and peak memory", not cause, detail, self._for_netlink("CONFIG_TASKSTATS"))

    def uprobes(self) -> Check:
        why, fix = "", ""
        if not self.sees_all_pids:
            why, fix = "this is a container", _HOST
        elif not self.tracefs:
            why, fix = self._tracefs_trouble()
        elif not (self.tracefs / "uprobe_events").exists():
            why, fix = "this kernel has no uprobe events", "Use a kernel with CONFIG_UPROBE_EVENTS."
        elif not os.access(self.tracefs / "uprobe_events", os.W_OK) or not self._privileged:
            why, fix = "only root may place probes", SUDO
        return Check("calls", "Call counts (--calls)", not why, f"Calls cannot be counted: {why}.", fix)

    def _tracefs_trouble(self) -> tuple[str, str]:
        if find_tracefs():
            return "this perf was built without tracepoints", f"Another build has them. {install_advice()}"
        if os.geteuid() != 0:
            return "only root may read tracefs", SUDO
        return "tracefs is not mounted", "Run `mount -t tracefs tracefs /sys/kernel/tracing` as root."

    def _grant(self, paranoid: int) -> str:
        if self.in_container:
            return _HOST
        return f"Record with sudo, or run `sudo sysctl kernel.perf_event_paranoid={paranoid}`."

    def _for_netlink(self, option: str) -> str:
        if self.in_container:
            return _HOST
        return SUDO if os.geteuid() != 0 else f"Record in the host's network namespace, on a kernel with {option}."

    def _can(self, capability: int) -> bool:
        return bool(self._capabilities >> capability & 1)


def _has_capabilities(program: str) -> bool:
    """The kernel's documentation suggests giving perf itself CAP_PERFMON."""
    with suppress(OSError):
        return bool(os.getxattr(program, "security.capability"))
    return False
