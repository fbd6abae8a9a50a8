import pytest

from sysprof.backends.inputs import open as opening


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    for name in ("COLUMNS", "NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def traces(monkeypatch, tmp_path):
    """Traces that a command can open by name, in an empty current folder."""
    by_name, real_open = {}, opening.open_for
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        opening, "open_for", lambda path, *more, **named: by_name.get(path) or real_open(path, *more, **named)
    )
    return by_name
