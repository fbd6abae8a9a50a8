from functools import cache
from itertools import count

import pytest

import sysprof
from tests.support.etl_builder import EtlBuilder
from tests.support.needs import corpus_file


@cache
def _corpus_trace(name):
    return sysprof.open(corpus_file(name if "/" in name else f"etl/{name}"))


@pytest.fixture(scope="session")
def corpus_trace():
    """Opens each real trace once. A name without a folder is in `etl`."""
    yield _corpus_trace
    _corpus_trace.cache_clear()


@pytest.fixture
def etl():
    """app.exe has the pid 100 and the threads 104 and 108; other.exe has 200 and 204."""
    builder = EtlBuilder()
    builder.process(100, "app.exe", tids=[104, 108])
    builder.process(200, "other.exe", tids=[204])
    builder.interval()
    return builder


@pytest.fixture
def opened(tmp_path):
    paths = (tmp_path / f"built{number}.etl" for number in count())
    return lambda builder, *buffers, **options: sysprof.open(builder.write(next(paths), *buffers, **options))
