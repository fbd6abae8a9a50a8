"""The text that `perf script` prints.

A sample is a header line. If stacks were recorded, an indented line for each frame and then a blank line follow:

    make 4242/4242 [001] 8.500000: 250000 cpu-clock:
                1a2b3 inner+0x13 (inlined)
                1a2b3 outer+0x53 (/usr/bin/make)
                27249 main+0x79 (/usr/bin/make)

Nearly all lines are frames, and the same few thousand come again and again. So only the distinct ones are parsed.
"""

import re
from pathlib import Path

import polars as pl

from sysprof_parsers.profiles import perf_script_lines as layout
from sysprof_parsers.profiles.lines import is_comment, line_batches
from sysprof_parsers.profiles.profile import Profile

UNNAMED_EVENT = "samples"
TRACEPOINT = r"^[\w-]+:[\w-]*[^ukhIGHpPSDWebR:\W][\w-]*(:\w*)?$"
"""`sched:sched_switch`, but not an event with modifiers, such as `cycles:ppp`."""
_CLOCK, _CYCLES = r"^(cpu|task)-clock\b", r"(^|/)(cpu[-_])?cycles($|[:/,])"
_KERNEL_PATH = r"^\[kernel\.|vmlinu[xz][^/]*$|\.ko(\.\w+)?$"
_HEADER_FIELDS = ("comm", "pid", "tid", "cpu", "seconds", "fraction", "period", "lone_period", "event", "rest")
_ADDRESS_COLUMNS = 16
_SOURCE_MARK = "\x1f"
_LINES_FOR_LAYOUT = 2000


def read_perf_script(path: Path) -> Profile:
    reader = _Reader()
    for lines in line_batches(path):
        reader.add(lines)
    return reader.finish()


class _Reader:
    """Numbers *blocks*: each header and each blank line begins one. A block without a header is no sample."""

    def __init__(self) -> None:
        self._text = pl.Categorical(pl.Categories.random())
        self._headers: list[pl.DataFrame] = []
        self._others: list[pl.DataFrame] = []
        self._facts: dict[str, str | int] = {}
        self._blocks = 0
        self._header: str | None = None

    def add(self, lines: pl.Series) -> None:
        text, is_first = pl.col("text"), not self._others
        rows = _with_source_lines(lines.to_frame().filter(~is_comment(text)))
        # A frame's address ends further right than any comm does, also after tabs were turned into spaces.
        is_indented = text.str.starts_with("\t") | (
            text.str.extract(r"^( +[0-9a-f]+)\b").str.len_bytes() > _ADDRESS_COLUMNS
        )
        rows = rows.with_columns(may_be_header=(text != "") & ~is_indented.fill_null(False)).with_row_index()
        if is_first:
            comments = lines.filter(lines.str.starts_with("# ")).head(_LINES_FOR_LAYOUT)
            self._facts |= {
                found[1]: found[2] for line in comments if (found := re.match(r"# ([\w ]+?) ?: (.+)", line))
            }
            self._header = _header_layout(rows.head(_LINES_FOR_LAYOUT))
        headers = _headers(rows, self._header)
        is_header = pl.col("index").is_in(headers["index"].implode())
        rows = rows.with_columns(block=(is_header | (text == "")).cum_sum() + self._blocks)
        self._blocks = rows["block"].last() or self._blocks  # type: ignore[assignment]
        self._headers.append(headers.with_columns(rows["block"].gather(headers["index"])).drop("index"))
        self._others.append(rows.filter(~is_header, text != "").select("block", text.cast(self._text)))

    def finish(self) -> Profile:
        headers, others = pl.concat(self._headers), pl.concat(self._others)
        if self._header is None:
            headers, others = _without_headers(headers, others)
        is_record = pl.col("event").str.starts_with("PERF_RECORD_") | pl.col("rest").str.contains(r"^\s*PERF_RECORD_")
        lost = headers["rest"].str.extract(r"^\s*PERF_RECORD_LOST\w* lost ([0-9]{1,12})").cast(pl.Int64)
        headers = headers.filter(~is_record.fill_null(False))
        # Without a stack, a sample's address comes last in its header, after the address of its data if that is shown.
        leaves = headers.filter(~pl.col("event").str.contains(TRACEPOINT)).select(
            "block", text=pl.col("rest").str.extract(r"^(?:.*\S)?((?:\s\s+[0-9a-f]{1,16}|\s[0-9a-f]{16})(?: \S.*)?)$")
        )
        leaves = leaves.drop_nulls().join(others, on="block", how="anti").cast({"text": self._text})
        lines = pl.concat([others.with_columns(is_leaf=False), leaves.with_columns(is_leaf=True)])

        places = _places(lines["text"].unique(maintain_order=True))
        lines = lines.join(places.select("text", "place"), on="text", how="left", maintain_order="left")
        is_read = pl.col("place").is_not_null() & pl.col("block").is_in(headers["block"].implode())
        unread = lines.filter(~is_read)["text"]
        frames, levels = _frames(lines.filter(is_read), places)
        stacks = frames.filter(~pl.col("is_leaf")).group_by("block").agg(stack="frame")
        samples = headers.join(stacks, on="block", how="left", maintain_order="left").join(
            frames.filter("is_leaf").select("block", leaf="frame"), on="block", how="left", maintain_order="left"
        )
        facts = {**self._facts, "lost": int(lost.sum())}
        primary = _primary_events(samples["event"].unique(maintain_order=True).to_list())
        return Profile(_with_figures(samples, primary), levels, primary, facts, len(unread), next(iter(unread), None))


def _with_source_lines(rows: pl.DataFrame) -> pl.DataFrame:
    """Joins each `file:line` to the frame above it."""
    text = pl.col("text")
    rows = rows.with_columns(is_source=text.str.contains(layout.SOURCE_LINE))
    if not rows["is_source"].any():
        return rows.select(text)
    joined = pl.when(pl.col("is_source").shift(-1)).then(text + _SOURCE_MARK + text.shift(-1)).otherwise(text)
    return rows.select(joined.filter(~pl.col("is_source")).alias("text"))


def _header_layout(rows: pl.DataFrame) -> str | None:
    """The strictest that fits a good part of the possible headers. None if `perf script` printed frames alone."""
    candidates = rows.filter("may_be_header")["text"]
    for header in (layout.TIMED_HEADER, layout.UNTIMED_HEADER, layout.BARE_HEADER):
        fitting = candidates.str.contains(header).sum()
        if fitting and 4 * fitting >= min(len(candidates), 40):
            return header
    return None


def _headers(rows: pl.DataFrame, header: str | None) -> pl.DataFrame:
    """`index` and the fields of those lines that are headers."""
    pattern, text = header or layout.TIMED_HEADER, pl.col("text")
    fields = rows.filter("may_be_header", text.str.contains(pattern)).select("index", text.str.extract_groups(pattern))
    fields = fields.unnest("text")
    fields = fields.with_columns(pl.lit(None, pl.String).alias(name) for name in _HEADER_FIELDS if name not in fields)
    fraction_ns = pl.col("fraction").str.pad_end(9, "0").cast(pl.Int64)
    return fields.select(
        "index",
        "rest",
        pl.col("pid", "tid", "cpu").cast(pl.Int32),
        pl.col("event").fill_null(UNNAMED_EVENT),
        thread="comm",
        time_ns=pl.col("seconds").cast(pl.Int64).clip(upper_bound=9 * 10**9) * 10**9 + fraction_ns,
        period=pl.coalesce("period", "lone_period").str.strip_chars().cast(pl.Int64),
    )


def _without_headers(headers: pl.DataFrame, lines: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each block is a sample. Where no blank line parts any two frames, there are no stacks, and each line is one."""
    lines = lines.with_columns(is_frame=pl.col("text").cast(pl.String).str.contains(layout.FRAME))
    if (
        not lines["text"].cast(pl.String).str.starts_with("\t").any()
        and lines.filter("is_frame")["block"].n_unique() < 2
    ):
        lines = lines.with_columns(block=pl.int_range(pl.len(), dtype=pl.UInt32))
    blocks = lines.filter("is_frame").select(pl.col("block").unique(maintain_order=True), event=pl.lit(UNNAMED_EVENT))
    return pl.concat([headers.clear(), blocks], how="diagonal"), lines.drop("is_frame")


def _places(texts: pl.Series) -> pl.DataFrame:
    """What each distinct line says, for those that are frames. `place` is the row's number."""
    halves = texts.cast(pl.String).str.split_exact(_SOURCE_MARK, 1).struct.rename_fields(["frame", "source"])
    rows = halves.struct.unnest().select(
        texts, pl.col("frame").str.extract_groups(layout.FRAME), pl.col("source").str.extract_groups(layout.SOURCE_LINE)
    )
    rows = rows.unnest("frame", "source").drop_nulls("address")
    path, symbol = pl.col("path"), pl.col("symbol")
    address = pl.col("address").str.to_integer(base=16, dtype=pl.UInt64)
    return rows.with_row_index("place").select(
        "place",
        "text",
        address,
        pl.col("module_offset").str.to_integer(base=16),
        pl.col("line").cast(pl.Int64).replace(0, None),
        pl.col("file").replace(["??", ""], None),
        pl.when(~path.is_in(["inlined", "unknown", "[unknown]"])).then(path),
        function=pl.when(~symbol.is_in(["[unknown]", ""])).then(symbol.str.replace(r"@@?[A-Z][\w.]*$", "")),
        inlined=(path == "inlined").fill_null(False) | pl.col("inlined").is_not_null(),
        kernel=path.str.contains(_KERNEL_PATH).fill_null(False) | address.is_between(0xFF << 56, 2**64 - 4096),
    )


def _frames(lines: pl.DataFrame, places: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Makes one frame of a line and the inlined ones before it. Gives `block` and `frame`, and the frames' levels.

    perf also says `(inlined)` of a function whose name in DWARF is not its symbol's. No line at its address follows.
    """
    address, is_inlined = (places[column].gather(lines["place"]) for column in ("address", "inlined"))
    goes_on = (is_inlined & (address == address.shift(-1)) & (lines["block"] == lines["block"].shift(-1))).fill_null(
        False
    )
    lines = lines.select("block", "is_leaf", "place", goes_on=goes_on, run=(~goes_on).cum_sum() - (~goes_on))
    in_long_run = pl.col("goes_on") | pl.col("goes_on").shift(1, fill_value=False)
    runs = lines.filter(in_long_run).group_by("run", maintain_order=True).agg(places="place")
    chains = runs.select(pl.col("places").unique(maintain_order=True)).with_row_index("chain", offset=places.height)
    frames = lines.filter(~pl.col("goes_on")).join(
        runs.join(chains, on="places").drop("places"), on="run", how="left", maintain_order="left"
    )
    members = pl.concat(
        [places.select("place", frame="place"), chains.explode("places").select(place="places", frame="chain")]
    )
    levels = members.join(places.drop("text", "inlined"), on="place", maintain_order="left").drop("place")
    return frames.select("block", "is_leaf", frame=pl.coalesce("chain", "place")), levels


def _primary_events(names: list[str]) -> list[str]:
    """As for a perf.data: a clock, else cycles on every type of core, else the first counter."""
    counters = [name for name in names if not re.search(TRACEPOINT, name)]
    clocks = [name for name in counters if re.search(_CLOCK, name)]
    cycles: dict[tuple[str, bool], str] = {}
    for name in filter(re.compile(_CYCLES).search, counters):
        cycles.setdefault((name.partition("/")[0] if "/" in name else "", name.endswith(":k")), name)
    return clocks[:1] or list(cycles.values()) or counters[:1]


def _with_figures(samples: pl.DataFrame, primary: list[str]) -> pl.DataFrame:
    event = pl.col("event")
    return samples.select(
        pl.exclude("block", "rest", "period"),
        weight=pl.col("period").fill_null(1),
        cpu_ns=pl.when(event.is_in(primary) & event.str.contains(_CLOCK)).then("period"),
        details=pl.when(event.str.contains(TRACEPOINT)).then(pl.col("rest").str.strip_chars()),
    )
