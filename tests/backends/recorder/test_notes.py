import polars as pl
import pytest

from sysprof.backends.recorder.journal import NOTES, Journal
from sysprof.backends.recorder.notes import read_notes, with_roles


def write(folder):
    journal = Journal(folder)
    journal.write("command_line", pid=7, time_ns=5, text="ls \udcff\n'é'")
    journal.write("exit", pid=7, time_ns=9, value=-9)
    journal.close()
    return (folder / NOTES).read_bytes()


def test_notes_come_back(tmp_path):
    write(tmp_path)
    notes = read_notes(tmp_path)
    assert notes.flaw is None and notes.of("exit")["value"].to_list() == [-9]
    assert notes.of("command_line")["text"].to_list() == ["ls ?\n'é'"]


def test_a_cut_costs_only_the_last_line(tmp_path):
    (tmp_path / NOTES).write_bytes(write(tmp_path)[:-5])
    notes = read_notes(tmp_path)
    assert notes.flaw == "is cut short" and notes.rows["kind"].to_list() == ["version", "command_line"]


@pytest.mark.parametrize(
    "content",
    [b"", b"\0" * 99, b"[1]\n", b'{"kind": "version", "value": 1}\n{{{\n', b'{"kind": "version", "value": 2}\n'],
)
def test_damaged_or_newer_notes_are_set_aside(tmp_path, content):
    (tmp_path / NOTES).write_bytes(content)
    notes = read_notes(tmp_path)
    assert notes.flaw and notes.rows.is_empty()


def test_a_folder_without_notes_has_none(tmp_path):
    assert read_notes(tmp_path) is None and read_notes(None) is None


@pytest.mark.parametrize(
    ("subject", "roles"),
    [
        (4, [None, "recorder", "recorder", "recorder", "command", "command", None]),
        (1, [None, "command", "recorder", "recorder", "command", "command", "command"]),
    ],
    ids=["a command", "the script itself"],
)
def test_roles(subject, roles):
    # A shell; sysprof; perf and its child; the command and its child; another child of the script that records.
    processes = pl.DataFrame({"process_key": range(7), "parent_key": [None, 0, 1, 2, 1, 4, 1]})
    assert with_roles(processes, pl.Series([subject]), pl.Series([1]), pl.Series([2]))["role"].to_list() == roles
