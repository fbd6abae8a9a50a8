import pytest

from tests.support.story_trace import story_trace


@pytest.fixture(scope="session")
def story():
    return story_trace()


@pytest.fixture(autouse=True)
def usual_terminal(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("NO_COLOR", "COLORFGBG"):
        monkeypatch.delenv(name, raising=False)
