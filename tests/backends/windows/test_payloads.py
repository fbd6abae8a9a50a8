"""Events whose schema is in the trace."""

import struct

import pytest

from sysprof_parsers.etl import manifests, records
from sysprof_parsers.etl.headers import Item
from sysprof_parsers.etl.machine_events import METADATA
from tests.support.etl_builder import MS, packed
from tests.support.etl_builder_checks import fields, problems, rows

PROVIDER = "01234567-89ab-cdef-0123-456789abcdef"


def wide(text):
    return f"{text}\0".encode("utf-16-le")


def tracelogging(etl, declared, payload, name=b"Event", provider=b"Mine"):
    items = {Item.PROVIDER_TRAITS: b"\0\0" + provider + b"\0", Item.SCHEMA: b"\0\0\x81\0" + name + b"\0" + declared}
    etl.event(PROVIDER, MS, payload, items=items)


def event_info(etl, properties, top=None, provider="Mine", task="Work ", opcode="win:Start"):
    """Describes event 1. A property is a name and the fields of `manifests.PROPERTY`."""
    at, texts = manifests.EVENT_INFO.sizeof() + len(properties) * manifests.PROPERTY.sizeof(), b""

    def text(value):
        nonlocal texts
        texts += wide(value)
        return at + len(texts) - len(wide(value))

    names = {"provider_name_at": text(provider), "task_name_at": text(task), "opcode_name_at": text(opcode)}
    counts = {"properties": len(properties), "top_properties": top or len(properties)}
    info = packed(manifests.EVENT_INFO, provider=PROVIDER, id=1, opcode=1, **names, **counts)
    info += b"".join(packed(manifests.PROPERTY, name_at=text(name), **stated) for name, stated in properties)
    etl.merged(METADATA, 32, 9 * MS, payload=info + texts)


def test_tracelogging_arrays_structs_and_odd_names(etl, opened):
    declared = b"".join([
        b"fixed\0\x26\2\0", b"texts\0\x41", b"points\0\xd8\2", b"x\0\x0c", b"label\0\x17", b"nothing\0\0",
        b"tagged\0\x88\x88\x81\1", b"custom\0\x6e\2\0ab", b"*\0\x04", b"event_id\0\x04", b"\0\x04", b"texts\0\x0d",
        b"letters\0\xa4\2\3\0",
    ])  # fmt: skip
    payload = struct.pack("<3H", 1, 2, 2) + wide("a") + wide("") + struct.pack("<HdH", 1, 0.5, 2) + b"\xe9t"
    tracelogging(etl, declared, payload + bytes([10, 0, 0, 1]) + b"\1\0z" + bytes([1, 2, 3, 1, 0, 0, 0]) + b"abc")
    tracelogging(etl, declared, payload[:5])
    whole, cut = fields(opened(etl), "Mine/Event")
    assert whole == {
        "fixed": [1, 2], "texts": ["a", ""], "points": [{"x": 0.5, "label": "ét"}], "tagged": "10.0.0.1",
        "custom": b"z", "field*": 1, "event_id_2": 2, "field": 3, "texts_2": True, "letters": "abc",
    }  # fmt: skip
    assert cut == dict.fromkeys(whole) | {"fixed": [1, 2]}


def test_one_name_with_several_schemas(etl, opened):
    tracelogging(etl, b"a\0\x04b\0\x04", b"\1\2")
    tracelogging(etl, b"a\0\x02", b"text\0")
    tracelogging(etl, b"a\0\x1f", b"?")
    blank = dict.fromkeys(("a", "b", "a_2", "raw"))
    assert fields(opened(etl), "Mine/Event") == [
        blank | {"a": 1, "b": 2},
        blank | {"a_2": "text"},
        blank | {"raw": b"?"},
    ]


def test_a_provider_cannot_pass_for_the_kernel(etl, opened):
    for name in (
        "PerfInfo/Sample",
        "Thread/CSwitch",
        "DiskIO/Read",
        "FileIO/Read",
        "Memory/HardFault",
        "Process/PerfCtr",
    ):
        provider, _, event = name.encode().partition(b"/")
        tracelogging(etl, b"", b"", event, provider)
    trace = opened(etl)
    assert set(rows(trace.between(MS).events, "kind")) == {"other"}
    for table in (trace.samples, trace.thread_states, trace.disk_io, trace.file_io, trace.page_faults, trace.memory):
        assert table.collect().is_empty()


def test_working_sets_from_the_provider_that_perfview_uses(etl, opened):
    entries = {"flags": manifests.IS_STRUCT | manifests.COUNT_FROM_FIELD, "in_type": 2, "out_type": 2}
    properties = [
        ("Count", {"in_type": 8}),
        ("Info", entries),
        ("ProcessID", {"in_type": 8}),
        ("WorkingSetPageCount", {"in_type": 16}),
    ]
    event_info(etl, properties, 2, "Microsoft-Windows-Kernel-Memory", "MemInfoWS", "")
    etl.event(PROVIDER, MS, struct.pack("<IIQIQ", 2, 100, 3, 200, 5), id=1)
    assert rows(opened(etl).memory, "time_ns", "pid", "resident_bytes") == [(MS, 100, 3 * 4096), (MS, 200, 5 * 4096)]


def test_a_schema_that_merging_stored(etl, opened):
    event_info(
        etl,
        [
            ("Count", {"in_type": 6}),
            ("Bytes", {"in_type": 14, "flags": manifests.LENGTH_FROM_FIELD}),
            ("Items", {"flags": manifests.IS_STRUCT | manifests.COUNT_FROM_FIELD, "in_type": 4, "out_type": 2}),
            ("Port", {"in_type": 6, "out_type": 22}),
            ("Where", {"in_type": 16}),
            ("Name", {"in_type": 1, "length": 2}),
        ],
        top=4,
    )
    items = b"".join(struct.pack("<Q", 2**63 + number) + wide(name) for number, name in enumerate("xy"))
    etl.event(PROVIDER, MS, b"\2\0ab" + items + b"\1\xbb", id=1)
    etl.event(PROVIDER, MS, b"other", id=2)
    trace = opened(etl)
    assert fields(trace, "Mine/Work/Start") == [
        {
            "Count": 2,
            "Bytes": b"ab",
            "Items": [{"Where": 2**63, "Name": "x"}, {"Where": 2**63 + 1, "Name": "y"}],
            "Port": 443,
        }
    ]
    assert fields(trace, "Mine/EventID(2)") == [{"raw": b"other"}]


@pytest.mark.parametrize(
    "stated",
    [
        {"flags": manifests.IS_STRUCT, "in_type": 0, "out_type": 1},
        {"flags": manifests.IS_STRUCT, "in_type": 500, "out_type": 500},
        {"flags": manifests.COUNT_FROM_FIELD, "in_type": 4},
        {"in_type": 999},
    ],
)
def test_a_schema_that_makes_no_sense_leaves_the_raw_bytes(etl, opened, stated):
    event_info(etl, [("Odd", stated)])
    etl.event(PROVIDER, MS, b"data", id=1)
    assert fields(opened(etl), "Mine/Work/Start") == [{"raw": b"data"}]


@pytest.mark.parametrize(("prologue", "is_read"), [("", True), ('<!DOCTYPE m [<!ENTITY a "b">]>', False)])
def test_the_manifest_of_an_event_source(etl, opened, prologue, is_read):
    text = f"""{prologue}<m xmlns="urn:events"><provider name="Shop"><event value="3" task="Pay" template="t"/>
        <template tid="t"><data name="n" inType="win:UInt8"/><data name="b" inType="win:Binary" length="n"/></template>
        </provider></m>""".encode()
    for number, part in ((1, text[50:]), (0, text[:50])):
        etl.event(PROVIDER, 0, manifests.MANIFEST_CHUNK.build({"total": 2, "number": number, "text": part}), id=65534)
    etl.event(PROVIDER, MS, b"\2ab", id=3)
    name, expected = ("Shop/Pay", {"n": 2, "b": b"ab"}) if is_read else (f"{PROVIDER}/EventID(3)", {"raw": b"\2ab"})
    assert fields(opened(etl), name) == [expected]


def test_too_many_types_of_event(etl, opened):
    etl.event(PROVIDER, MS)
    record = etl.records[0].pop()[1]
    etl.records[1] = [(MS, record[:40] + struct.pack("<H", n) + record[42:]) for n in range(records.MAX_FORMATS)]
    trace = opened(etl)
    assert problems(trace) == {"too_many_event_types": 4}
    assert len(fields(trace, "Unnamed")) == 4
