"""The docs stay true: their examples run, their links lead somewhere, and every flag and column in them exists.

A page's `python` blocks run in order, with `sysprof`, `pl` and `trace` defined, and so does the example in the
docstring of each public function. In `sh`, `console` and `yaml` blocks, each `sysprof` command runs, unless it would
record, needs a pipe, a server or a terminal, or quotes the output for a recording that we do not have. Then it must
only parse.
"""

import doctest
import inspect
import os
import re
import shlex
import shutil
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import fields
from datetime import timedelta
from functools import cache

import polars as pl
import pytest
import typer

import sysprof
from sysprof.backends.inputs.demo import demo_path
from sysprof.cli.app import command_line, with_command
from sysprof.many_traces import pools
from sysprof.trace.info import TraceInfo
from sysprof.trace.schema import KEYED, PUBLIC, SPAN, WHO
from tests.support.command_line import sysprof_command
from tests.support.etl_builder import APP, MS, EtlBuilder
from tests.support.needs import FIXTURES, ROOT
from tests.support.tiny_trace import tiny_trace

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

COMMANDS = typer.main.get_command(command_line()).commands
ONLY_PARSED = {
    "record", "doctor", "mark", "top",
    "--tui", "--symbol-servers", "--symbols", "--kallsyms", "--scheduler", "-", "--help",
}  # fmt: skip
READ = {"pid": 0, "start_ns": 0, "duration_ns": 1000, "op": "read", "size_bytes": 512}
FLAG = r"(?<![\w-])--[a-z][a-z-]*"


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return [code for language, code in found if language in languages]


def spans(page):
    """What stands between backticks, outside the blocks."""
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose)]


def commands(page):
    """The arguments of each `sysprof` in the page's shell blocks."""
    scripts = blocks(page, "sh", "bash", "shell")
    for session in blocks(page, "console", "text", ""):
        scripts += re.findall(r"^\$ ((?:.*\\\n)*.*\n)", session, re.MULTILINE)
    for job in blocks(page, "yaml"):
        scripts += re.findall(r"^[ -]*(?:run: )?((?:sudo )?sysprof .*\n)", job, re.MULTILINE)
    for line in "".join(scripts).replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for part in re.split(r"\0(?:\|\|?|&&?|;|<|>>?)\0", "\0".join(lexer)):
            if match := re.fullmatch(r"(?:(?:sudo|\w+=[^\0]*|python3?\0-m)\0)*sysprof(?:\0(.*))?", part):
                yield match[1].split("\0") if match[1] else []


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """The files that examples may name."""
    folder = tmp_path_factory.mktemp("examples")
    demo = sysprof.open(demo_path())
    demo.save(folder / "run.sysprof")
    for name in ("before.sysprof", "after.sysprof"):
        shutil.copytree(folder / "run.sysprof", folder / name, copy_function=os.link)
    tiny_trace(samples=[{"pid": 0, "process": "build", "stack": "main;work"}], disk_io=[READ]).save(folder / "small")
    for name in (f"{runs}/{run}.sysprof" for runs in ("before", "after", "hosts") for run in "ab"):
        shutil.copytree(folder / "small", folder / name, copy_function=os.link)
    shutil.copy(FIXTURES / "system-6.1.data", folder / "perf.data")
    (folder / "app.log").write_text(f"{(demo.info.start + timedelta(seconds=1)).isoformat()} GET /orders\n")
    (folder / "stacks.folded").write_text("main;parse 3\nmain;render 5\n")
    etl = EtlBuilder()
    etl.interval()
    etl.process(100, "app.exe", tids=[104])
    etl.image(100, r"C:\app.exe", APP)
    etl.sample(MS, 104, [APP + 16, APP + 32])
    etl.write(folder / "trace.etl")
    return folder


@pytest.fixture
def scratch(examples, tmp_path, monkeypatch):
    """A folder of the test's own, in which the example files can be read."""
    for path in examples.iterdir():
        if path.is_dir():
            shutil.copytree(path, tmp_path / path.name, copy_function=os.link)
        else:
            os.link(path, tmp_path / path.name)
    monkeypatch.chdir(tmp_path)
    # A worker process takes a second or two to start, and has tests of its own.
    with ThreadPoolExecutor(1) as threads:
        monkeypatch.setattr(pools, "_on_this_machine", lambda _: nullcontext(pools.Pool(threads, 1, BrokenExecutor)))
        yield


@pytest.fixture(scope="module")
def trace(examples):
    return sysprof.open(examples / "run.sysprof")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
@pytest.mark.usefixtures("scratch")
def test_python_examples_run(page, trace):
    names = {"sysprof": sysprof, "pl": pl, "trace": trace}
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), names)
        if (result := names.pop("result", None)) is not None:
            assert result.height, f"no rows from:\n{code}"


@pytest.mark.parametrize("page", [page for page in PAGES if list(commands(page))], ids=lambda page: page.name)
@pytest.mark.usefixtures("scratch")
def test_shell_examples_run(page):
    for words in commands(page):
        is_quoted = f"$ sysprof {' '.join(words[:2])}" in page.read_text(encoding="utf-8")
        is_elsewhere = "s3://" in "".join(words) or (is_quoted and not any(map(os.path.exists, words)))
        if not ONLY_PARSED & set(words) and not is_elsewhere:
            outcome = sysprof_command(*words)
            assert outcome.status == 0, f"{shlex.join(words)}: {outcome.err}"
        elif "--help" not in words:
            name, *arguments = with_command(words)
            assert COMMANDS[name].make_context(name, arguments).params


def public_functions():
    for owner in (sysprof, sysprof.analysis, sysprof.export, sysprof.Trace):
        names = getattr(owner, "__all__", None) or [name for name in vars(owner) if not name.startswith("_")]
        yield from ((name, getattr(owner, name)) for name in names if inspect.isfunction(getattr(owner, name)))


def test_every_public_function_explains_its_parameters_and_has_an_example():
    lacking = []
    for name, function in public_functions():
        parameters = inspect.signature(function).parameters.keys() - {"self", "trace", "before", "after"}
        described = re.findall(r"^ {4}(\w+):", inspect.getdoc(function).partition("Args:")[2], re.MULTILINE)
        lacking += [f"{name}: {parameter}" for parameter in sorted(parameters - set(described))]
        lacking += [] if ">>> " in function.__doc__ else [f"{name}: an example"]
    assert lacking == []


@pytest.mark.usefixtures("scratch")
def test_the_examples_of_docstrings_run(trace):
    names = {
        "sysprof": sysprof,
        "analysis": sysprof.analysis,
        "pl": pl,
        "trace": trace,
        "before": trace,
        "after": trace,
    }
    for name, function in public_functions():
        for example in doctest.DocTestParser().get_examples(function.__doc__):
            code = compile(example.source, name, "exec")
            if name != "record":
                exec(code, names)


def flags_of(*commands):
    return {"--help", "--version"} | {flag for command in commands for option in command.params for flag in option.opts}


@cache
def other_programs_flags():
    """Those that a page shows after another program's name, and those in the code that is not our command line."""
    lines = [line for page in PAGES for line in (*spans(page), *"".join(blocks(page, "sh")).splitlines())]
    lines = [line for line in lines if not re.match(r"-|(sudo )?sysprof", line)]
    for folder in ("sysprof/backends", "sysprof/symbols", "parsers", "tests/benchmarks"):
        lines += [file.read_text(encoding="utf-8") for file in (ROOT / folder).rglob("*.py")]
    return set(re.findall(FLAG, "\n".join(lines)))


@each_page
def test_every_flag_exists(page):
    ours, wrong = flags_of(*COMMANDS.values()) | {"--install-completion", "--show-completion"}, []
    for span in spans(page):
        if own := re.match(r"(?:sudo )?sysprof (\w+)(.*?)(?: -- |\||$)", span):
            wrong += set(re.findall(FLAG, own[2])) - (flags_of(COMMANDS[own[1]]) if own[1] in COMMANDS else ours)
        elif flag := re.match(FLAG, span):
            wrong += {flag[0]} - ours - other_programs_flags()
    assert wrong == []


def columns_of(table):
    """The kernel's files, such as memory.max, have the same form."""
    kernels = {"max", "high", "current", "stat", "events", "peak"} if table == "memory" else set()
    return {*PUBLIC[table], *KEYED.get(table, ()), *dir(pl.LazyFrame), "py", "md", "parquet", *kernels}


@cache
def words_of_the_source():
    files = [file for folder in ("sysprof", "parsers") for file in (ROOT / folder).rglob("*.py")]
    return set(re.findall(r"\w+", "".join(file.read_text(encoding="utf-8") for file in files)))


@each_page
def test_every_column_exists(page):
    """`table.column` must be that table's. A lone name with the ending of a column must at least be in use."""
    wrong = []
    for span in spans(page):
        if (named := re.fullmatch(r"(?:trace\.)?(\w+)\.(\w+)", span)) and named[1] in PUBLIC:
            wrong += {named[2]} - columns_of(named[1])
        elif re.fullmatch(r"[a-z][a-z0-9_]*_(ns|bytes|key|share|count)", span):
            stem = re.sub(r"^(before|after|self|total|p\d\d|running|runnable|sleeping|blocked|unknown)_", "", span)
            wrong += [] if {span, stem} & words_of_the_source() else [span]
    assert wrong == []


def test_the_analyses_page_has_the_keywords_and_columns_of_every_analysis(trace):
    page = text_of("analyses.md")
    groups = dict(re.findall(r"^\| \*(\w+)\* \|(.*)\|$", page, re.MULTILINE))
    rows = re.findall(r"^\| `(\w+)\((.*?)\)` \|.*\|(.*)\|$", page, re.MULTILINE)
    assert sorted(name for name, _, _ in rows) == sorted(sysprof.analysis.__all__)
    needed = {"before": trace, "after": trace, "trace": trace, "function": "main", "stack_id": None, "cgroup": "/"}
    for name, keywords, columns in rows:
        function = getattr(sysprof.analysis, name)
        parameters = inspect.signature(function).parameters
        listed = re.findall(r"(?:^|, )([a-z_]+)", re.sub(r"\(.*?\)", "", keywords))
        assert listed == [word for word in parameters if word not in ("trace", "before", "after")], name
        if "](" in columns:
            continue  # Another page has them.
        arguments = {
            word: needed[word] for word, parameter in parameters.items() if parameter.default is parameter.empty
        }
        result = function(**arguments | ({"by": None} if "by" in parameters else {}))
        for group, members in groups.items():
            columns = columns.replace(f"*{group}*", members)
        assert sorted(re.findall(r"`(\w+)`", columns)) == sorted(result.columns), name


@each_page
def test_links_lead_to_pages_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for file, heading in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], heading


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
    for name, command in COMMANDS.items():
        own_page = {"record": "recording.md", "doctor": "recording.md", "mark": "recording.md", "top": "tui.md"}
        page = text_of(own_page.get(name, "cli.md"))
        assert f"sysprof {name}" in page
        for option in (parameter for parameter in command.params if parameter.opts[0].startswith("-")):
            assert any(re.search(rf"{spelling}\b", page) for spelling in option.opts), f"{name} {option.opts}"
