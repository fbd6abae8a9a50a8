import pytest

from sysprof.tui.widgets.board import Board
from tests.support.story_trace import story_trace


@pytest.fixture(scope="session")
def story():
    return story_trace()


@pytest.fixture
def findings():
    """For a test that needs explain's panes."""


@pytest.fixture(autouse=True)
def findings_only_on_request(request, monkeypatch):
    """Explaining anew after every key would take most of these tests' time."""
    if "findings" not in request.fixturenames:
        monkeypatch.setattr(Board, "let_the_last_go", lambda _board: None)


@pytest.fixture(autouse=True)
def usual_terminal(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("NO_COLOR", "COLORFGBG"):
        monkeypatch.delenv(name, raising=False)
