import pytest

import sysprof


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    for name in ("COLUMNS", "NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def traces(monkeypatch, tmp_path):
    """Traces that a command can open by name, in an empty current folder."""
    by_name, real_open = {}, sysprof.open
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sysprof, "open", lambda path, **symbols: by_name.get(path) or real_open(path, **symbols))
    return by_name
