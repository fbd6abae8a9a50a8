import random

import polars as pl

from sysprof.analysis.fleet.outliers import outliers


def traits_of(**traces):
    rows = [
        (trace, "total" if name == "cpu" else "function", name, float(value), 0.0)
        for trace, values in traces.items()
        for name, value in values.items()
    ]
    return pl.DataFrame(rows, schema=["trace", "kind", "name", "value", "error"], orient="row")


def hosts(kind, count, **shares):
    chance = random.Random(kind)
    usual = {"cpu": 5e9, **shares}
    return {f"{kind}{n}": {name: value * chance.gauss(1, 0.05) for name, value in usual.items()} for n in range(count)}


def test_a_second_kind_of_machine_is_not_odd_but_a_single_host_is():
    fleet = hosts("web", 140, serve=0.6, parse=0.4) | hosts("db", 60, scan=0.9, parse=0.1)
    assert outliers(traits_of(**fleet)).is_empty()
    odd = {"spins": {"cpu": 5e9, "serve": 0.42, "parse": 0.28, "spin": 0.3}, "slow": fleet["web0"] | {"cpu": 12e9}}
    found = outliers(traits_of(**fleet, **odd))
    assert found.select("trace", "name").rows() == [("spins", "spin"), ("slow", "cpu")]
    assert found.select("value", "usual").row(0) == (0.3, 0.0)


def test_lacking_what_all_others_have_is_odd_but_an_unknown_total_is_not():
    found = outliers(traits_of(**hosts("web", 9, serve=0.7, log=0.3), quiet={"serve": 0.7}))
    assert found.select("trace", "name", "value").rows() == [("quiet", "log", 0.0)]


def test_of_two_traces_neither_is_the_odd_one():
    assert outliers(traits_of(a={"serve": 1}, b={"scan": 1})).is_empty()
