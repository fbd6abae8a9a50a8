import os
import subprocess
from functools import cache

import pytest
from hypothesis import settings

from tests.support.needs import IN_CI, WORKLOADS, need_program

# On small tables more threads only cost time. CI keeps them, to catch results that depend on their order.
if not IN_CI:
    os.environ.setdefault("POLARS_MAX_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@cache
def _records(path):
    return "need_perf" in path.read_text(encoding="utf-8") or path.parts[-3:-1] == ("linux", "recorder")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs all that records: recordings of the whole machine see each other, and each is then made once."""
    for item in items:
        if item.get_closest_marker("thorough") and not IN_CI:
            item.add_marker(pytest.mark.skip("slow: set SYSPROF_FULL_TESTS=1"))
        if _records(item.path) and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("records"))


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """The planted workloads, built with frame pointers."""
    binary = tmp_path_factory.mktemp("workloads") / "planted"
    flags = ["-O2", "-g", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread"]
    subprocess.run([need_program("cc"), *flags, WORKLOADS / "planted.c", "-o", binary], check=True)
    return binary


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keeps perf's build-id cache and our own caches out of the user's home."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PERF_BUILDID_DIR", os.fspath(home / "debug"))
        (home / "perfconfig").write_text(f"[buildid]\n\tdir = {home / 'debug'}\n")
        patch.setenv("PERF_CONFIG", os.fspath(home / "perfconfig"))
        patch.setenv("XDG_CACHE_HOME", os.fspath(home / "cache"))
        for name in ("DEBUGINFOD_URLS", "_NT_SYMBOL_PATH"):
            patch.delenv(name, raising=False)
        yield
