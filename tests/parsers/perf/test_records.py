"""The compiled decoder, against a plain construct decode of the same bytes."""

import json
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sysprof_parsers.columns.chains import FIRST_MARKER
from sysprof_parsers.perf.codes import REGISTERS_ABI_SIMD, Branch, Read, Record, Sample
from sysprof_parsers.perf.reader import PerfReader
from sysprof_parsers.perf.zstd_stream import Unzstd
from tests.support.needs import CORPUS, corpus_file
from tests.support.perf_builder import PerfBuilder

INDEX = CORPUS / "perf" / "expected.json"
EXPECTED = json.loads(INDEX.read_text()) if INDEX.exists() else {"expected.json": {}}


def check_sample(reader, batch, index):
    row, attr = batch.rows[index], reader.metadata.attrs[batch.rows["attr"][index]]

    def piece(at, size):
        return batch.data[at : at + size].tobytes()

    plain = reader.metadata.layouts.sample(attr).parse(piece(row["offset"] + 8, row["size"] - 8))
    for name in {"ip", "pid", "tid", "time", "cpu", "period"} & plain.keys():
        assert int(row[name]) % 2**64 == plain[name] % 2**64
    if "chain" in plain and not attr.branch_sample_type & Branch.CALL_STACK:
        words = batch.words[batch.starts[index] : batch.starts[index + 1]].view(np.uint64).tolist()
        assert words[: len(plain.chain)] == list(plain.chain)
    if "raw" in plain:
        assert piece(row["raw_at"], row["raw_size"]) == plain.raw
    if "branches" in plain:
        assert row["branch_count"] == plain.branches.count
    if "stack" in plain:
        assert piece(row["stack_at"], row["stack_size"]) == plain.stack.bytes[: plain.stack.used or 0]
    for at, layout in (("costs_at", "sample_costs"), ("places_at", "sample_places")):
        part = getattr(reader.metadata.layouts, layout)(attr.sample_type)
        assert piece(row[at], part.sizeof()) == part.build(plain)


@pytest.mark.parametrize("name", EXPECTED)
def test_real_samples(name):
    reader = PerfReader([corpus_file(f"perf/{name}")])
    stored_frames = 0
    for batch in reader:
        samples = np.flatnonzero(batch.rows["type"] == Record.SAMPLE)
        for index in samples[:: len(samples) // 20 + 1]:
            check_sample(reader, batch, index)
        addresses_before = np.append(0, np.cumsum(batch.words.view(np.uint64) < FIRST_MARKER))
        stored_frames += np.diff(addresses_before[batch.starts])[samples].sum()
    if "lbr" not in name:
        assert stored_frames == EXPECTED[name].get("stored_frames", stored_frames)


def flags_of(kind):
    return st.sets(st.sampled_from(list(kind))).map(sum)


@given(
    order=st.sampled_from("<>"),
    sample_type=flags_of(Sample),
    read_format=flags_of(Read),
    branch_type=flags_of([Branch.HW_INDEX, Branch.COUNTERS]),
    abi=st.sampled_from([0, 2, 2 | REGISTERS_ABI_SIMD]),
    count=st.integers(0, 3),
)
def test_any_choice_of_fields_in_either_byte_order(
    tmp_path_factory, order, sample_type, read_format, branch_type, abi, count
):
    registers = {"user_registers": 0b1011, "interrupt_registers": 0b11}
    builder = PerfBuilder(
        order, sample_type=sample_type, read_format=read_format, branch_sample_type=branch_type, **registers
    )
    simd = {"vectors": 2, "vector_words": 2, "predicates": 1, "predicate_words": 1, "words": [7] * 5}
    member = {"value": 5, "id": 100, "lost": 0, "time_enabled": 1, "time_running": 1}
    words = ("addr", "stream_id", "weight", "weight_struct", "data_src", "transaction", "phys_addr", "cgroup")
    fields = {name: 1000 + place for place, name in enumerate((*words, "data_page_size", "code_page_size"))}
    fields |= {name: {"abi": abi, "values": [9] * mask.bit_count(), "simd": simd} for name, mask in registers.items()}
    fields |= {
        "read": {**member, "count": count, "members": [member] * (count if read_format & Read.GROUP else 1)},
        "chain": list(range(1, count + 1)),
        "raw": b"abcd" * (2 * count + 1),
        "branches": {
            "count": count, "hardware_index": 1, "counters": [1] * count,
            "entries": [{"source": 1, "target": 2, "flags": 3}] * count,
        },
        "stack": {"size": 16 * count, "bytes": bytes(range(16 * count)), "used": 8 * count},
        "aux": bytes(8 * count),
    }  # fmt: skip
    builder.sample(5, 77, 0xFFFF_8000_0000_1234, **fields)
    reader = PerfReader([builder.write(tmp_path_factory.getbasetemp() / "fields.data")])
    (batch,) = reader
    assert batch.rows["attr"].tolist() == [0]
    check_sample(reader, batch, 0)


def test_a_decompressor_is_freed_with_its_stream():
    dropped = weakref.ref(Unzstd())  # outside the assert, which would keep it alive
    assert dropped() is None
