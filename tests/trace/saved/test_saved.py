import gc
import json
import os
import random
import shutil
import subprocess
import sys

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import sysprof
from fixtures.saved import every_table
from sysprof import progress
from sysprof.trace.saved import folder as saved_folder
from sysprof.trace.saved import reader
from sysprof.trace.schema import KEYED, PUBLIC
from sysprof.trace.trace import Trace, view_of
from tests.support.needs import FIXTURES, ROOT
from tests.support.resealing import reseal, vouch_for
from tests.support.small_trace import MS, small_trace

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions, signals or names")


def reopen(folder):
    return Trace(reader.open_saved(folder, folder.name))


def everything(trace):
    names = view_of(trace).store.frame("event_types")["name"].unique()
    tables = {table: getattr(trace, table).collect() for table in PUBLIC}
    return tables | {name: trace.payload(name).collect() for name in names}


def assert_same(first, second):
    assert first.info == second.info
    expected = everything(first)
    for name, rows in everything(second).items():
        assert_frame_equal(rows, expected[name])


def forge(folder, file, change):
    change(pl.read_parquet(folder / file)).write_parquet(folder / file)
    vouch_for(folder, file)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "run.sysprof"
    small_trace().save(path)
    return path


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run.sysprof")


@pytest.mark.parametrize("large", [False, True])
def test_reopens_with_nothing_missing(folder, large, monkeypatch):
    if large:
        monkeypatch.setattr(reader, "IN_MEMORY_ROWS", 0)
        monkeypatch.setattr(saved_folder, "_HELD_BYTES", 0)
    assert_same(small_trace(), reopen(folder))


@pytest.mark.parametrize(
    "narrow",
    [
        lambda trace: trace.between(2 * MS, 4 * MS),
        lambda trace: trace.between(6 * MS, None),
        lambda trace: trace.only(pid=10),
        lambda trace: trace.between(None, 3 * MS).only(process="copy"),
        lambda trace: trace.only(pid=999),
    ],
)
def test_narrowed_trace_keeps_its_tables_ids_and_range(tmp_path, narrow):
    part = narrow(small_trace())
    part.save(tmp_path / "part")
    again = reopen(tmp_path / "part")
    assert_same(part, again)
    assert (view_of(again).start_ns, view_of(again).end_ns) == (view_of(part).start_ns, view_of(part).end_ns)


def test_narrowing_leaves_out_the_raw_file_and_other_command_lines(folder, tmp_path):
    (folder / "raw").mkdir()
    reopen(folder).only(pid=10).save(tmp_path / "part")
    assert not (tmp_path / "part/raw").exists()
    assert pl.read_parquet(tmp_path / "part/keyed/processes.parquet")["command_line"].to_list() == ["build --all", None]


def test_duckdb_reads_the_public_columns(folder):
    for table, schema in PUBLIC.items():
        assert duckdb.read_parquet(f"{folder}/{table}/*.parquet").columns == list(schema)
    sql = f"SELECT function, sum(cpu_ns) FROM '{folder}/samples/*.parquet' GROUP BY 1 ORDER BY 2"
    assert duckdb.sql(sql).fetchall() == [("cold", 2 * MS), ("hot", 6 * MS)]


@pytest.mark.parametrize(
    "name", ["run[1].sysprof", "a=b ü#%20", "x" * 100, pytest.param("a*\udcff", marks=pytest.mark.skipif(
        sys.platform != "linux", reason="needs names that are not UTF-8"))]
)  # fmt: skip
def test_any_name_works_and_frames_survive_chdir(tmp_path, monkeypatch, name):
    monkeypatch.setattr(reader, "IN_MEMORY_ROWS", 0)
    monkeypatch.setattr(saved_folder, "_HELD_BYTES", 0)
    monkeypatch.chdir(tmp_path)
    small_trace().save(name)
    trace = reopen(tmp_path.joinpath(name).relative_to(tmp_path))
    monkeypatch.chdir(tmp_path.parent)
    samples = trace.samples
    del trace
    gc.collect()
    assert samples.collect().height == 8


def test_a_trace_can_replace_the_folder_that_it_came_from(folder):
    trace = reopen(folder)
    trace.between(0, 2 * MS).save(folder, force=True)
    assert reopen(folder).samples.collect().height == 2
    assert trace.samples.collect().height == 8
    assert os.listdir(folder.parent) == [folder.name]  # noqa: PTH208


def test_replaces_only_a_saved_trace_and_only_when_forced(folder, tmp_path):
    with pytest.raises(sysprof.Error, match=r"already exists.*--force"):
        small_trace().save(folder)
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    with pytest.raises(sysprof.Error, match="not a saved trace"):
        small_trace().save(tmp_path, force=True)
    with pytest.raises(sysprof.Error, match="not a folder"):
        small_trace().save(tmp_path / "manifest.json", force=True)
    (folder / "manifest.json").write_text("{")
    small_trace().save(folder, force=True)
    assert reopen(folder).info.cpus == 2


@pytest.mark.parametrize("manifest", ["listing", "first release", "damaged"])
@pytest.mark.parametrize("file", ["notes.txt", "samples/mine.csv", "raw/perf.txt", "more/.hidden"])
def test_a_users_file_is_never_deleted_with_the_trace(folder, file, manifest):
    (folder / "raw").mkdir()
    (folder / "raw/perf.data").touch()
    if manifest == "listing":
        reseal(folder, lambda content: content.update(raw_files=["raw/perf.data"]))
    elif manifest == "first release":
        reseal(folder, lambda content: content.pop("raw_files"))
    else:
        (folder / "manifest.json").write_text("{")
    (folder / file).parent.mkdir(exist_ok=True)
    (folder / file).write_text("mine")
    with pytest.raises(sysprof.Error, match=f"holds {file}, which sysprof did not write"):
        small_trace().save(folder, force=True)
    (folder / file).rename(folder / ".DS_Store")
    small_trace().save(folder, force=True)


@posix_only
def test_raw_files_are_linked_and_everything_is_private(folder, tmp_path):
    (folder / "raw/more").mkdir(parents=True)
    (folder / "raw/perf.data").touch(0o600)
    (folder / "raw/more/notes").write_text("notes")
    (folder / "raw/link").symlink_to(folder / "manifest.json")
    copy = tmp_path / "copy"
    reopen(folder).save(copy)
    assert (copy / "raw/perf.data").samefile(folder / "raw/perf.data")
    assert (copy / "raw/more/notes").read_text() == "notes"
    assert not (copy / "raw/link").exists()
    assert not [path for path in (copy, *copy.rglob("*")) if path.stat().st_mode & 0o077]


def test_an_interrupted_save_keeps_the_old_trace(folder):
    def interrupt(_stage, fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.listening(interrupt):
        small_trace(hot="other").save(folder, force=True)
    assert list(folder.parent.iterdir()) == [folder]
    assert_same(small_trace(), reopen(folder))


def save_in_child(folder, preparation):
    saving = "small_trace('other').save(sys.argv[1], force=True)"
    code = f"from tests.support.small_trace import small_trace\n{preparation} {saving}"
    command = [sys.executable, "-c", f"import os, sys, resource, sysprof.progress\n{code}", folder]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


@posix_only
def test_a_kill_leaves_nothing_that_passes_for_a_trace(folder):
    child = save_in_child(folder, "with sysprof.progress.listening(lambda _, done: done > 0.7 and os._exit(9)):")
    assert child.returncode == 9
    assert_same(small_trace(), reopen(folder))
    (left,) = set(folder.parent.iterdir()) - {folder}
    with pytest.raises(sysprof.Error, match="not a saved trace"):
        reopen(left)


@posix_only
def test_a_full_disk_is_a_clear_error(folder):
    child = save_in_child(folder, "if not resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)):")
    assert child.stderr.splitlines()[-1].startswith(f"sysprof.Error: Cannot write {folder}: File too large.")
    assert list(folder.parent.iterdir()) == [folder]
    assert_same(small_trace(), reopen(folder))


def test_a_newer_version_is_refused(folder):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format_version": 2}))
    with pytest.raises(sysprof.Error, match=r"run\.sysprof has format version 2.*Upgrade"):
        reopen(folder)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.unlink(), "samples/part-0.parquet.* is missing"),
        (lambda path: pl.read_parquet(path).head(1).write_parquet(path), "size of samples/part-0.parquet"),
        (lambda path: path.write_bytes(path.read_bytes()[::-1]), "checksum of samples/part-0.parquet"),
        (lambda path: shutil.copy(path, path.with_name("more.parquet")), "samples/more.parquet"),
    ],
)
def test_a_table_that_does_not_match_is_refused(folder, harm, message):
    harm(folder / "samples/part-0.parquet")
    with pytest.raises(sysprof.Error, match=message):
        reopen(folder)


@pytest.mark.parametrize(
    ("table", "column", "value"),
    [("events", "who_id", 2), ("events", "stack_id", -5), ("events", "type_id", None), ("events", "time_ns", "soon"),
     ("processes", "process_key", 0), ("nodes", "parent", 1), ("frames", "module_key", 9),
     ("thread_states", "state", "dozing")],
)  # fmt: skip
def test_a_forged_table_is_refused(folder, table, column, value):
    forge(folder, f"keyed/{table}.parquet", lambda rows: rows.with_columns(pl.lit(value).alias(column)))
    with pytest.raises(sysprof.Error, match=f"keyed/{table}.parquet"):
        everything(reopen(folder))


@pytest.mark.parametrize(
    "change",
    [
        lambda content: content["info"].update(cpus=10**12),
        lambda content: content["info"].update(duration_ns="long"),
        lambda content: content["info"].update(start="today"),
        lambda content: content["payloads"].update(x="../../other.parquet"),
        lambda content: content["files"].update({"../x.parquet": content["files"]["keyed/events.parquet"]}),
        lambda content: content["files"]["keyed/nodes.parquet"].update(rows=10**12),
        lambda content: content["files"]["keyed/nodes.parquet"].update(rows=4),
        lambda content: content.update(files=[]),
    ],
)
def test_a_forged_manifest_is_refused(folder, change):
    reseal(folder, change)
    with pytest.raises(sysprof.Error, match="is damaged"):
        everything(reopen(folder))


def test_columns_and_tables_may_come_and_go_between_releases(folder):
    forge(folder, "keyed/processes.parquet", lambda rows: rows.drop("exit_code").with_columns(later=1))
    reseal(folder, lambda content: (content["info"].update(later=1), content["files"].pop("keyed/calls.parquet")))
    tables = everything(reopen(folder))
    assert tables["processes"].schema == PUBLIC["processes"]
    assert tables["processes"]["exit_code"].to_list() == [None, None]
    assert tables["calls"].is_empty()


def keyed_rows(folder, table):
    try:
        return view_of(reopen(folder)).store.frame(table)
    except sysprof.Error:
        return None


def flipped(data, chance):
    at = chance.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :]


@pytest.mark.parametrize("file", ["manifest.json", "keyed/events.parquet"])
def test_a_flipped_bit_is_refused_or_changes_nothing(folder, monkeypatch, file):
    monkeypatch.setattr(saved_folder, "_CHECKED_AT_ONCE_BYTES", 0)
    chance, whole, expected = random.Random(1), (folder / file).read_bytes(), keyed_rows(folder, "events")
    for _ in range(40):
        (folder / file).write_bytes(flipped(whole, chance))
        rows = keyed_rows(folder, "events")
        assert rows is None or rows.equals(expected)


@pytest.mark.parametrize("table", ["events", "nodes", "identities", "thread_states"])
def test_a_flipped_bit_with_a_good_checksum_gives_a_table_or_an_error(folder, table):
    file, chance, schemas = f"keyed/{table}.parquet", random.Random(2), []
    whole = (folder / file).read_bytes()
    for _ in range(15):
        (folder / file).write_bytes(flipped(whole, chance))
        vouch_for(folder, file)
        if (rows := keyed_rows(folder, table)) is not None:
            schemas.append(rows.schema)
    assert 0 < len(schemas) < 15
    assert all(schema == KEYED[table] for schema in schemas)


def test_a_real_trace_reopens_with_nothing_missing(tmp_path):
    trace = sysprof.open(FIXTURES / "system-6.1.data")
    trace.save(tmp_path / "system")
    assert_same(trace, sysprof.open(tmp_path / "system"))


def test_every_table_of_format_version_1_still_has_its_rows():
    store = view_of(sysprof.open(FIXTURES / "saved/version-1-every-table.sysprof.zip")).store
    for table, (row,) in every_table.ROWS.items():
        known = {name: value for name, value in row.items() if name in KEYED[table]}
        assert known in store.frame(table).select(*known).to_dicts(), table


def test_format_version_1_still_opens():
    """fixtures/saved/make-saved wrote this once. The figures are perf's and the workloads' own."""
    trace = sysprof.open(FIXTURES / "saved/version-1.sysprof.zip")
    tables = everything(trace)
    assert (tables["samples"].height, tables["disk_io"].height, trace.info.hostname) == (3387, 326, "guest")
    assert tables["processes"].filter(pl.col("exit_code") > 0)["exit_code"].to_list() == [1, 2, 3]
    assert tables["sched:sched_switch"]["fields"].struct.field("next_pid").count() == 1067
    assert sysprof.analysis.top_processes(trace)["pid"][0] == 103
    assert sysprof.analysis.top_functions(trace)["function"][0] == "hot_60"
