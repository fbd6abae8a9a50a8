"""From the text of `perf script` to a Store."""

import re

from sysprof.backends.inputs.source import Source
from sysprof.backends.profiles.tables import store_of
from sysprof.trace.info import TraceInfo
from sysprof.trace.store import Store
from sysprof_parsers.profiles.perf_script import TRACEPOINT, read_perf_script


def read(source: Source) -> Store:
    profile = read_perf_script(source.files[0])
    store = store_of(profile, _info({name: str(value) for name, value in profile.facts.items()}), source, TRACEPOINT)
    store.problems.add("lost_events", int(profile.facts["lost"]))
    return store


def _info(header: dict[str, str]) -> TraceInfo:
    """From what `perf script --header` prints."""
    cpus = re.fullmatch(r"\d{1,4}", header.get("nrcpus online", ""))
    memory = re.fullmatch(r"(\d{1,14}) kB", header.get("total memory", ""))
    return TraceInfo(
        os="linux",
        os_version=header.get("os release"),
        arch=header.get("arch"),
        cpus=int(cpus[0]) if cpus else None,
        cpu_model=header.get("cpudesc"),
        memory_bytes=int(memory[1]) * 1024 if memory else None,
        hostname=header.get("hostname"),
        recorder=f"perf script {header.get('perf version', '')}".strip(),
        command_line=header.get("cmdline"),
    )
