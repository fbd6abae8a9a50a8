import os
import sys

import pytest

from sysprof.symbols.search import trace_paths
from sysprof.symbols.search.trace_paths import MISSING, NOT_A_FILE, ON_SHARE, TracePaths, mount_types
from tests.support.binaries import name, this_machine

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@on_linux
def test_a_fifo_is_never_opened_and_a_loop_of_links_ends(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "link").symlink_to("fifo")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "file").touch()
    (tmp_path / "here").symlink_to(tmp_path)
    refusals = [TracePaths().refusal(f"{tmp_path}/{path}") for path in ("link", "loop/x", "here/../here", "here/file")]
    assert refusals == [NOT_A_FILE, MISSING, MISSING, None]
    named = name({"kind": "elf", "path": tmp_path / "link", "build_id": "ab" * 20}, [0], info=this_machine())
    assert "link is not a regular file" in named.message()


@on_linux
@pytest.mark.parametrize(("kind", "refusal"), [("nfs4", ON_SHARE), ("autofs", ON_SHARE), ("proc", NOT_A_FILE)])
def test_nothing_below_such_a_mount_is_examined(tmp_path, monkeypatch, kind, refusal):
    tmp_path = tmp_path.resolve()
    (tmp_path / "mounts").write_text(f"source {tmp_path}/far\\040away {kind} rw 0 0\n")
    (tmp_path / "link").symlink_to("far away/program")
    monkeypatch.setattr(trace_paths, "mount_types", lambda _table: mount_types(tmp_path / "mounts"))
    # The folder does not exist, so a look at it would give MISSING.
    assert [TracePaths().refusal(f"{tmp_path}/{path}") for path in ("far away/x", "link")] == [refusal] * 2


@pytest.mark.parametrize("path", [r"\\host.invalid\share\a.pdb", "//host.invalid/share/a.dll", r"\Device\Mup\h\a.dll"])
def test_windows_shares_are_refused_by_their_spelling(path):
    assert TracePaths().refusal(path) == ON_SHARE
