import polars as pl
import pytest

import sysprof
from sysprof.trace.schema import PUBLIC
from sysprof.trace.sql import query
from sysprof.trace.trace import view_of
from tests.support.small_trace import MS, small_trace


def rows(sql, trace=None, **keywords):
    return pl.concat(query(trace or small_trace(), sql, **keywords)).rows()


def test_joins_tables_in_any_case():
    sql = """-- who called?
        select k.function, count(*) as n from SAMPLES s join stacks k using (stack_id)
        where s.primary and not s.idle and depth = 1 group by 1;"""
    assert rows(sql) == [("main", 8)]


@pytest.mark.parametrize("table", PUBLIC)
def test_every_table_has_its_columns_even_with_no_rows(table):
    (batch,) = query(small_trace(), f"SELECT * FROM {table} WHERE false")
    assert batch.schema == PUBLIC[table]


def test_an_event_name_is_the_table_of_its_payload():
    assert rows('SELECT pid, fields.rwbs FROM "block:block_rq_issue"') == [(20, "W")]
    assert {("samples",), ("block:block_rq_issue",)} < set(rows("SHOW TABLES"))


def test_follows_the_narrowing_and_the_event():
    assert rows("SELECT count(*) FROM events", small_trace().between(MS, 3 * MS)) == [(2,)]
    assert rows("SELECT count(*) FROM events", event="block:block_rq_issue") == [(1,)]


def test_builds_only_the_tables_that_it_names():
    trace = small_trace()
    view_of(trace).store.refine("thread_states", lambda _rows: pytest.fail("built"))
    assert rows("SELECT count(*) FROM samples", trace) == [(8,)]


@pytest.mark.parametrize(
    ("sql", "advice"),
    [
        ("SELECT * FROM sample", "The tables are events, samples"),
        ("SELECT func FROM samples", "func.*samples has event_id, time_ns"),
        ("SELEKT 1", "SELEKT"),
        ("SELECT * FROM samples WHERE process = ‘build’", "typographic quotes"),
        ("SELECT CAST(process AS INT) FROM samples", "conversion"),
        ("SELECT * FROM samples; SELECT * FROM events", "statement"),
    ],
)
def test_a_bad_query_is_one_line_with_advice(sql, advice):
    with pytest.raises(sysprof.Error, match=advice) as raised:
        rows(sql)
    assert "\n" not in str(raised.value)
