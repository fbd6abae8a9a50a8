"""The call tree, the view by module, and the filters on stacks."""

from sysprof.tui.place import ViewId
from tests.support.tiny_trace import tiny_trace
from tests.support.tui_driver import exploring, synchronous, words


def tree_rows(user):
    return [words(line.replace("▸", "")) for line in user.section("Call tree").splitlines()[1:] if line.strip()]


def names(user):
    return [row.split()[-1] for row in tree_rows(user)[1:]]


@synchronous
async def test_the_call_tree_opens_along_the_hot_path_and_by_keys(story):
    async with exploring(story) as user:
        await user.show(ViewId.CALL_TREE)
        assert names(user) == ["main", "parse", "hot", "emit", "start"]
        assert user.status == "total 50.0%, self 50.0% · hot · app"
        await user.press("down", "*")
        assert user.status == "total 25.0%, self 25.0% · warm · app"
        await user.press("left", "left")
        assert "warm" not in names(user)
        await user.press("home", "down", "enter")
        assert names(user) == ["main", "start"]
        await user.press("escape")
        await user.answer("/", "^(vfs|under)_")
        assert "25.0% match" in user.text
        assert {"vfs_write", "under_lock"} <= set(names(user))


@synchronous
async def test_bottom_up_starts_with_self_time_and_shares_it_among_the_callers():
    samples = [
        {"stack": "main;a;copy", "count": 6},
        {"stack": "main;b;copy", "count": 2},
        {"stack": "main;a", "count": 2},
    ]
    async with exploring(tiny_trace(samples=samples)) as user:
        await user.show(ViewId.CALL_TREE)
        await user.press("i", "home", "down", "down")
        assert user.status == "total 80.0%, self 20.0% · a · app"
        await user.press("up", "right", "down")
        assert user.status == "self 60.0% · a · app"


@synchronous
async def test_modules_lead_to_their_functions(story):
    async with exploring(story) as user:
        await user.show(ViewId.MODULES)
        await user.press("down", "enter")
        assert "8.3%" in user.line_with("kernel  ")
        assert "vfs_write" in user.section("Functions in kernel")
        assert "hot" not in user.text


@synchronous
async def test_filters_hold_in_every_view_of_stacks_and_in_the_copied_code(story):
    async with exploring(story) as user:
        await user.press("2")
        await user.click("emit")
        await user.press("F", "enter", "K")
        assert "through emit · without kernel" in user.text
        assert "parse" not in user.text
        await user.press("v")
        assert "25.0%" in user.line_with("emit  ")
        await user.press("c")
        assert "filter_stacks(focus=('^emit$',), hide=('^kernel$',), own_code=True)" in user.app.clipboard
        await user.press("escape", "F")
        await user.click("Stop focusing on emit")
        assert "parse" in user.section("Functions")
        await user.answer("F", "no_such")
        assert "No function or module matches “no_such”" in user.status


@synchronous
async def test_code_without_a_name_is_charged_to_its_nearest_named_caller_and_says_so():
    async with exploring(tiny_trace(samples=[{"stack": "main;SeqNext;app!0x10", "count": 4}])) as user:
        await user.press("2", "v")
        assert "SeqNext + unnamed" in user.line_with("▸ ")
        assert "100.0% is in code without names" in user.status
        await user.press("F")
        await user.click("Show native frames")
        assert "app+0x10" in user.line_with("▸ ")
