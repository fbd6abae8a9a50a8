import gzip

import pytest

import sysprof
from sysprof import analysis, export
from tests.support.story_trace import story_trace

STRINGS = ["", "alloc_objects", "count", "alloc_space", "bytes", "inner", "outer", "a.go", "/bin/shop", "pid"]


def message(*fields):
    """Of pairs of a field's number and its value, a small number or bytes."""
    return b"".join(
        bytes([number << 3, value]) if isinstance(value, int) else bytes([number << 3 | 2, len(value)]) + value
        for number, value in fields
    )


def heap_profile(first_value=bytes([3])):
    """One sample has its numbers packed, and the other not. The sample types come last."""
    lines = (4, message((1, 1), (2, 10))), (4, message((1, 2), (2, 20)))
    return message(
        (2, message((1, bytes([7, 9])), (2, first_value + bytes([96])), (3, message((1, 9), (3, 42))))),
        (2, message((1, 9), (2, 1), (2, 32))),
        (3, message((1, 1), (2, 100), (4, 16), (5, 8))),
        (4, message((1, 7), (2, 1), (3, 104), *lines)),
        (4, message((1, 9), (2, 1), (3, 108))),
        (5, message((1, 1), (2, 5), (4, 7))),
        (5, message((1, 2), (2, 6), (4, 7))),
        *((6, text.encode()) for text in STRINGS),
        (1, message((1, 1), (2, 2))),
        (1, message((1, 3), (2, 4))),
    )


def opened(folder, content):
    (folder / "input").write_bytes(content)
    return sysprof.open(folder / "input")


def test_each_sample_type_is_an_event_and_the_last_is_the_primary(tmp_path):
    trace = opened(tmp_path, gzip.compress(heap_profile()))
    samples = trace.samples.collect()
    assert samples.select("name", "primary", "weight", "cpu_ns", "pid", "function").rows() == [
        ("alloc_objects", False, 3, None, 42, "outer"),
        ("alloc_objects", False, 1, None, None, None),
        ("alloc_space", True, 96, None, 42, "outer"),
        ("alloc_space", True, 32, None, None, None),
    ]
    stack = trace.stacks.filter(stack_id=samples["stack_id"][0]).collect()
    assert stack.select("function", "inlined", "file", "line", "module", "module_offset").rows() == [
        ("inner", True, "a.go", 10, "shop", 20),
        ("outer", False, "a.go", 20, "shop", 20),
        (None, False, None, None, "shop", 24),
    ]
    assert "no CPU profile: the shares shown are of alloc_space" in " ".join(trace.problems.collect()["message"])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (heap_profile()[:-3], "cut short"),
        (heap_profile(b""), "a value for each"),
        (heap_profile(b"\xff" * 9 + b"\1"), "difference of two profiles"),
        (heap_profile().replace(bytes([7, 9]), bytes([7, 8])), "refers to a location"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_one_is_refused_with_the_cause(tmp_path, content, words):
    with pytest.raises(sysprof.Error, match=words):
        opened(tmp_path, content)


def test_our_export_reads_back_equal(tmp_path):
    export.write(story_trace(), tmp_path / "story.pb.gz", "pprof")
    read_back = sysprof.open(tmp_path / "story.pb.gz")
    ours, theirs = (analysis.top_functions(trace).sort("function") for trace in (read_back, story_trace()))
    columns = [name for name in theirs.columns if name != "kernel" and "weight" not in name]
    assert ours.select(columns).rows() == theirs.select(columns).rows()
    processes = (
        trace.samples.filter("primary", idle=False).collect()["process"] for trace in (read_back, story_trace())
    )
    assert next(processes).sort().equals(next(processes).sort())
