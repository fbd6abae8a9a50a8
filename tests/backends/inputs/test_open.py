import bz2
import gc
import gzip
import io
import lzma
import os
import tempfile
import zipfile

import pytest
import zstandard

import sysprof
from sysprof.backends.inputs import archives
from tests.support.perf_builder import PerfBuilder

SAMPLES = 3000


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    builder = PerfBuilder(sample_type=7)
    builder.sample(0, 5, 1)
    builder.records = [builder.records[0][:8] + os.urandom(8) + builder.records[0][16:] for _ in range(SAMPLES)]
    return builder.write(tmp_path_factory.mktemp("built") / "perf.data").read_bytes()


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def open_bytes(folder, data):
    (folder / "input.txt").write_bytes(data)
    return sysprof.open(folder / "input.txt")


@pytest.mark.parametrize(
    "pack",
    [
        bytes,
        gzip.compress,
        lzma.compress,
        bz2.compress,
        zstandard.compress,
        lambda data: zipped({"readme.txt": b"hello", "logs\\run\\x.bin": data}),
        lambda data: gzip.compress(zipped({"perf.data": data, "perf.data.old": data})),
    ],
)
def test_a_file_is_known_by_its_content(tmp_path, scratch, content, pack):
    samples = open_bytes(tmp_path, pack(content)).samples
    gc.collect()
    assert samples.collect().height == SAMPLES
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress])
def test_a_cut_compressed_file_gives_what_it_holds(tmp_path, content, pack):
    packed = pack(content)
    trace = open_bytes(tmp_path, packed[: len(packed) // 2])
    assert SAMPLES / 3 < trace.samples.collect().height < SAMPLES
    assert {"damaged_archive", "cut_short"} <= set(trace.problems.collect()["code"])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is empty"),
        (b"hello\n", "is not a perf.data"),
        (b"PERFILE2", "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"\x17\x08\x44tracing6\0", "trace.dat"),
        ((0xFDCA975E).to_bytes(4, "little") + bytes(252), "GNOME"),
        ("# Total Lost Samples: 0\r\n#\r\n 60.00% make\r\n".encode("utf-16"), "perf report"),
        (b"# tracer: nop\n#\n  make-12 [001] 5678.123456: sched_switch: prev_pid=12\n", "ftrace"),
        (b"\x7fELF\2\1\1", "sysprof record"),
        (gzip.compress(b"hello"), "is not a perf.data"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(gzip.compress(b""))))), "times over"),
        (zipped({"a.txt": b"hello"}), "holds no perf.data"),
        (zipped({"a": b"PERFILE2", "b": b"PERFILE2"}), r"holds 2 traces \(a, b\)"),
        (zipped({"a": b"PERFILE2"})[:40], "damaged zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_gets_one_line_that_names_it(tmp_path, scratch, data, words):
    with pytest.raises(sysprof.Error, match=words) as raised:
        open_bytes(tmp_path, data)
    assert "input.txt" in str(raised.value)
    assert "\n" not in str(raised.value)
    assert not list(scratch.iterdir())


def test_missing_paths_are_named(tmp_path):
    with pytest.raises(sysprof.Error, match="absent does not exist"):
        sysprof.open(tmp_path / "absent")
    with pytest.raises(sysprof.Error, match=r"symbols from .*absent"):
        sysprof.open(tmp_path, symbols=tmp_path / "absent")


def test_an_archive_cannot_write_outside_its_folder(tmp_path, scratch, content):
    names = ["../../../escaped", "..\\..\\..\\escaped", str(tmp_path / "escaped"), "C:escaped", "NUL"]
    trace = open_bytes(tmp_path, zipped({"perf.data": content, **dict.fromkeys(names, b"x")}))
    assert trace.samples.collect().height == SAMPLES
    assert sorted(path.name for path in tmp_path.iterdir()) == ["input.txt", "scratch"]
    assert len(list(scratch.iterdir())) == 1


@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress, lambda data: zipped({"x": data})])
def test_a_bomb_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(archives, "FREE_BYTES", 1 << 20)
    with pytest.raises(sysprof.Error, match="which no trace does"):
        open_bytes(tmp_path, pack(b"PERFILE2" + bytes(20 << 20)))


def test_too_many_members_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 2)
    with pytest.raises(sysprof.Error, match="more than 2 files"):
        open_bytes(tmp_path, zipped(dict.fromkeys("abc", b"")))
