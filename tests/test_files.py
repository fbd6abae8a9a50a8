import os

import pytest

import sysprof
from sysprof import files
from sysprof.files import atomic_file, atomic_folder


def write(path, content, force=False):
    with atomic_file(path, force) as file:
        file.write(content)


def test_a_file_appears_whole_and_is_replaced_only_when_forced(tmp_path):
    path = tmp_path / "out"
    with atomic_file(path) as file:
        file.write(b"one")
        assert not path.exists()
    with pytest.raises(sysprof.Error, match="--force"):
        write(path, b"two")
    with pytest.raises(TypeError):
        write(path, None, force=True)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"one", [path])
    write(path, b"two", force=True)
    assert path.read_bytes() == b"two"


def test_an_output_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(sysprof.Error, match="already exists"), atomic_file(tmp_path / "out"):
        (tmp_path / "out").write_text("theirs")
    assert (tmp_path / "out").read_text() == "theirs"


@pytest.mark.parametrize(("name", "message"), [("none/out", "there is no folder"), (".", "is a folder")])
def test_bad_places_are_explained(tmp_path, name, message):
    with pytest.raises(sysprof.Error, match=message):
        write(tmp_path / name, b"", force=True)


@pytest.mark.skipif(os.name == "nt", reason="needs named pipes")
def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write(tmp_path / "pipe", b"through")
    assert os.read(reader, 100) == b"through"
    os.close(reader)


@pytest.mark.parametrize("in_one_step", [True, False])
def test_a_folder_is_replaced_whole(tmp_path, monkeypatch, in_one_step):
    if not in_one_step:
        monkeypatch.setattr(files, "_exchanged", lambda *_: False)
    for name in ("old", "new"):
        with atomic_folder(tmp_path / "out", force=True) as folder:
            (folder / name).touch()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["new", "out"]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_a_file_gets_the_usual_mode_or_that_of_the_one_it_replaces(tmp_path):
    path, usual = tmp_path / "out", tmp_path / "usual"
    usual.touch()
    write(path, b"one")
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o640)
    write(path, b"two", force=True)
    assert path.stat().st_mode & 0o777 == 0o640
