from tests.support.needs import FIXTURES
from tests.support.public_surface import IN_ORDER, surface


def test_all_that_was_released_is_still_there():
    now, broken = surface(), {}
    for line in (FIXTURES / "released-surface.txt").read_text(encoding="utf-8").splitlines():
        subject, _, words = line.partition(": ")
        released, current = words.split(), now.get(subject, [])
        if subject.startswith(IN_ORDER):
            broken[subject] = [item for place, item in enumerate(released) if current[place : place + 1] != [item]]
        else:
            broken[subject] = [item for item in released if item not in current]
    assert broken
    assert {subject: items for subject, items in broken.items() if items} == {}
