"""From a pprof profile to a Store."""

from datetime import UTC, datetime, timedelta

from sysprof import text
from sysprof.backends.inputs.source import Source
from sysprof.backends.profiles.tables import store_of
from sysprof.trace.info import TraceInfo
from sysprof.trace.store import Store
from sysprof_parsers.profiles.pprof import read_pprof


def read(source: Source) -> Store:
    profile = read_pprof(source.files[0])
    start_ns, duration_ns = int(profile.facts["time_ns"]), int(profile.facts["duration_ns"])
    start = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=start_ns // 1000) if start_ns > 0 else None
    info = TraceInfo(os="unknown", recorder="pprof", start=start, duration_ns=max(duration_ns, 0))
    store = store_of(profile, info, source)
    message = (
        f"This is no CPU profile: the shares shown are of {profile.primary_events[0]}. "
        f"It holds {profile.facts['types']}; choose one with --event."
    )
    store.problems.add("profile_only", profile.primary_events[0] not in ("cpu", "samples"), text.printable(message))
    return store
