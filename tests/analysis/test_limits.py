from sysprof.analysis.limits import cgroup_summary
from tests.support.tiny_trace import MS, tiny_trace


def trace():
    def readings(cgroup, *figures, **limits):
        return [
            {"time_ns": at * MS, "cgroup": cgroup, "throttled_ns": ns, "memory_bytes": size, "oom_kills": 0, **limits}
            for at, ns, size in figures
        ]

    return tiny_trace(
        samples=[{"pid": 1, "stack": "main", "count": 40}, {"pid": 2, "stack": "main", "time_ns": 0}],
        processes=[{"pid": 1, "cgroup": "/web"}, {"pid": 2, "cgroup": "/batch/job"}],
        cgroups=[
            *readings("/web", (0, 0, 5)),
            *readings("/batch/job", (0, 0, 90), (10, 7, 30), (20, 9, 10), (30, 50, 70), cpu_limit=0.5),
            *readings("/batch", (0, 0, 99), cpu_limit=0.5),
            *readings("/bat", (0, 0, 99), cpu_limit=0.1),
        ],
    )


def test_the_most_throttled_comes_first_and_a_limiting_parent_is_listed():
    rows = cgroup_summary(trace()).select("cgroup", "processes", "cpu_ns", "throttled_ns", "peak_memory_bytes").rows()
    assert rows == [("/batch/job", 1, MS, 50, 90), ("/web", 1, 40 * MS, 0, 5), ("/batch", 0, None, 0, 99)]


def test_a_range_counts_from_the_last_reading_before_it():
    rows = cgroup_summary(trace().only(pid=2).between(15 * MS, 25 * MS))
    assert rows.select("cgroup", "throttled_ns", "peak_memory_bytes").rows() == [
        ("/batch/job", 2, 30),
        ("/batch", 0, 99),
    ]
