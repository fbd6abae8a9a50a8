"""Copies of the stack are read from the file a second time."""

import shutil

import pytest

import sysprof
from sysprof import progress
from sysprof_parsers.perf import stream
from tests.support.needs import corpus_file


def frames(trace):
    stacks = trace.stacks.sort("depth").group_by("stack_id").agg("address")
    return (
        trace.samples.select("stack_id")
        .join(stacks, on="stack_id", maintain_order="left")
        .collect()["address"]
        .to_list()
    )


def opened_while(path, change):
    """Calls `change` between the two reads."""
    with progress.listening(lambda stage, _: stage == "Resolving processes" and change()):
        return sysprof.open(path)


@pytest.fixture
def recording(tmp_path):
    return shutil.copyfile(corpus_file("perf/dwarf-gcc-5.3.data"), tmp_path / "perf.data")


@pytest.mark.parametrize("name", ["dwarf-gcc-5.3.data", "zstd-dwarf-hybrid-6.6.data", "pipe-zstd2-dwarf-6.16.data"])
def test_small_blocks_give_the_same_stacks(name, monkeypatch):
    expected = frames(sysprof.open(corpus_file(f"perf/{name}")))
    monkeypatch.setattr(stream, "BLOCK_BYTES", 20_000)
    assert frames(sysprof.open(corpus_file(f"perf/{name}"))) == expected


@pytest.mark.parametrize(
    "changed",
    [lambda content: b"", lambda content: content[:100_000], lambda content: content.replace(b"\x7f\0\0", b"\x7e\0\0")],
    ids=["emptied", "cut", "other-addresses"],
)
def test_a_file_that_is_rewritten_meanwhile_is_refused(recording, changed):
    with pytest.raises(sysprof.Error, match="changed while it was being read"):
        opened_while(recording, lambda: recording.write_bytes(changed(recording.read_bytes())))


def test_a_file_that_grows_meanwhile_is_read(recording):
    expected = frames(sysprof.open(recording))
    assert frames(opened_while(recording, lambda: recording.write_bytes(recording.read_bytes() * 2))) == expected
