import ast
import re

from sysprof.trace.problem_codes import NOT_RECORDED, PROBLEM_CODES
from tests.support.needs import ROOT

SOURCES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "sysprof").rglob("*.py")}
REGISTRY = ROOT / "sysprof" / "trace" / "problem_codes.py"


def documented_rows():
    return [
        f"| `{code.replace(NOT_RECORDED, NOT_RECORDED + '…')}` | {about.severity.value} | {about.distorts} | "
        f"{about.advice} |"
        for code, about in PROBLEM_CODES.items()
    ]


def test_every_code_that_is_counted_is_registered():
    calls = (node for source in SOURCES.values() for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    codes = {
        call.args[0].value
        for call in calls
        if call.args
        and isinstance(call.args[0], ast.Constant)
        and re.search(r"(problems\.add|\.problem)$", ast.unparse(call.func))
    }
    assert len(codes) > 20
    assert {code for code in codes if not code.startswith(NOT_RECORDED)} - PROBLEM_CODES.keys() == set()


def test_every_registered_code_is_used():
    elsewhere = "".join(source for path, source in SOURCES.items() if path != REGISTRY)
    assert [code for code in PROBLEM_CODES if code != NOT_RECORDED and f'"{code}"' not in elsewhere] == []


def test_the_docs_list_the_registry():
    page = (ROOT / "docs" / "problems.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| `\w+…?` \| (?:loss|doubt|gap) \|.*", page, re.MULTILINE) == documented_rows()
