import csv
import io
import json
from datetime import timedelta

import polars as pl

from sysprof.export.rows import write_csv, write_json


def written(write, *batches):
    file = io.BytesIO()
    write(batches, file)
    return file.getvalue().decode()


ODD = pl.DataFrame(
    {
        "^.*$": pl.Series([2**64 - 1, None], dtype=pl.UInt64),
        "raw": [b"\0\xff", None],
        "fields": [{"data": [b"a"], "*": "x"}, None],
        "ratio": [float("nan"), 0.5],
        "lasted": [timedelta(seconds=1), None],
    }
)


def test_json_takes_every_type_and_any_number_of_batches():
    first = {"^.*$": 2**64 - 1, "raw": "00ff", "fields": {"data": ["61"], "*": "x"}, "ratio": None, "lasted": "PT1S"}
    rows = json.loads(written(write_json, ODD.clear(), ODD, ODD.head(1)))
    assert rows == [first, dict.fromkeys(first) | {"ratio": 0.5}, first]
    assert json.loads(written(write_json, ODD.clear())) == []


def test_csv_has_one_header_and_nested_values_as_json():
    rows = list(csv.DictReader(io.StringIO(written(write_csv, ODD, ODD))))
    assert [row["raw"] for row in rows] == ["00ff", ""] * 2
    assert json.loads(rows[0]["fields"]) == {"data": ["61"], "*": "x"}
    assert written(write_csv, ODD.clear()) == "^.*$,raw,fields,ratio,lasted\n"


def test_names_stay_text():
    names = ["=1+1", "@a", "\x1b[2J\n", "\x9b\u202e", 'a,"b"', "日本"]
    rows = pl.DataFrame({"name": names, "change": -1})
    as_json = written(write_json, rows)
    assert [row["name"] for row in json.loads(as_json)] == names
    assert not set(as_json) & set("\x1b\x9b\u202e")
    cells = list(csv.reader(io.StringIO(written(write_csv, rows))))[1:]
    assert cells == [[name, "-1"] for name in ("'=1+1", "'@a", r"\x1b[2J\n", r"\x9b\u202e", 'a,"b"', "日本")]
