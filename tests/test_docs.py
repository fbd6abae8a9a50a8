"""The docs stay true: their examples run, their links lead somewhere, and they list every column and option.

A page's `python` blocks run in order, with `sysprof`, `pl` and `trace` defined. In its `sh` blocks, each line that
starts with `sysprof` runs, unless it would record or needs a pipe, a server or a terminal: then it must only parse.
"""

import os
import re
import shlex
import shutil
from dataclasses import fields

import polars as pl
import pytest
import typer

import sysprof
from sysprof.backends.inputs.demo import demo_path
from sysprof.cli.app import command_line, with_command
from sysprof.trace.info import TraceInfo
from sysprof.trace.schema import PUBLIC, SPAN, WHO
from tests.support.command_line import sysprof_command
from tests.support.etl_builder import APP, MS, EtlBuilder
from tests.support.needs import FIXTURES, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

ONLY_PARSED = {"record", "doctor", "--tui", "--symbol-servers", "--symbols", "--kallsyms", "-", "--help"}


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return [code for language, code in found if language in languages]


def commands(page):
    """The arguments of each `sysprof` in the page's shell blocks."""
    for line in "".join(blocks(page, "sh", "bash", "shell")).replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for part in re.split(r"\0(?:\|\|?|&&?|;|<|>>?)\0", "\0".join(lexer)):
            if match := re.fullmatch(r"(?:(?:sudo|\w+=[^\0]*|python3?\0-m)\0)*sysprof(?:\0(.*))?", part):
                yield match[1].split("\0") if match[1] else []


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    sysprof.open(demo_path()).save(folder / "run.sysprof")
    for name in ("before.sysprof", "after.sysprof"):
        shutil.copytree(folder / "run.sysprof", folder / name, copy_function=os.link)
    shutil.copy(FIXTURES / "system-6.1.data", folder / "perf.data")
    etl = EtlBuilder()
    etl.interval()
    etl.process(100, "app.exe", tids=[104])
    etl.image(100, r"C:\app.exe", APP)
    etl.sample(MS, 104, [APP + 16, APP + 32])
    etl.write(folder / "trace.etl")
    return folder


@pytest.fixture
def scratch(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "page", copy_function=os.link))


@each_page
@pytest.mark.usefixtures("scratch")
def test_python_examples_run(page):
    names = {"sysprof": sysprof, "pl": pl, "trace": sysprof.open("run.sysprof")}
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), names)
        if (result := names.pop("result", None)) is not None:
            assert result.height, f"no rows from:\n{code}"


@each_page
@pytest.mark.usefixtures("scratch")
def test_shell_examples_run(page):
    group = typer.main.get_command(command_line())
    for words in commands(page):
        if not ONLY_PARSED & set(words):
            outcome = sysprof_command(*words)
            assert outcome.status == 0, f"{shlex.join(words)}: {outcome.err}"
        elif "--help" not in words:
            name, *arguments = with_command(words)
            assert group.commands[name].make_context(name, arguments).params


@each_page
def test_links_lead_to_pages_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for file, heading in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def documented(heading):
    """The names and types in the table under a heading of tables.md."""
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", text_of("tables.md"), re.MULTILINE | re.DOTALL)[1]
    rows = []
    for names, second in re.findall(r"^\| ([`*].*?) \|(.*?)\|", section, re.MULTILINE):
        group = names.startswith("*")
        rows += (
            documented(names.strip("*")) if group else [(name, second.strip()) for name in re.findall(r"\w+", names)]
        )
    return rows


@pytest.mark.parametrize(("heading", "schema"), [*PUBLIC.items(), ("who", WHO), ("span", SPAN)])
def test_tables_page_has_every_column_in_order_with_its_type(heading, schema):
    assert documented(heading) == [(name, str(dtype)) for name, dtype in schema.items()]


def test_tables_page_has_every_table_and_fact():
    assert re.findall(r"^## ([a-z_]+)$", text_of("tables.md"), re.MULTILINE) == list(PUBLIC)
    assert {name for name, _ in documented("trace.info")} == {field.name for field in fields(TraceInfo)}


def test_every_option_is_documented():
    for name, command in typer.main.get_command(command_line()).commands.items():
        page = text_of("recording.md" if name in ("record", "doctor") else "cli.md")
        assert f"sysprof {name}" in page
        for option in (parameter for parameter in command.params if parameter.opts[0].startswith("-")):
            assert any(re.search(rf"{spelling}\b", page) for spelling in option.opts), f"{name} {option.opts}"
