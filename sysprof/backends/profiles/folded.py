"""From folded stacks to a Store."""

from sysprof.backends.inputs.source import Source
from sysprof.backends.profiles.tables import store_of
from sysprof.trace.info import TraceInfo
from sysprof.trace.store import Store
from sysprof_parsers.profiles.folded import read_folded


def read(source: Source) -> Store:
    profile = read_folded(source.files[0])
    store = store_of(profile, TraceInfo(os="unknown", recorder="folded stacks"), source)
    message = f"Its counts have fractions, so each weight is {profile.facts['scale']:,} times the count."
    store.problems.add("profile_only", profile.facts["scale"] != 1, message)
    return store
