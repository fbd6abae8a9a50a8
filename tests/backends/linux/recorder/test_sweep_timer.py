from types import SimpleNamespace

import pytest

from sysprof.backends.linux.recorder import sweep_timer

MS = 1_000_000


@pytest.mark.parametrize(
    ("has_spare_cpu", "gives_way", "sweeps"), [(True, True, 2000), (False, True, 400), (False, False, 2000)]
)
def test_sweeps_keep_to_their_share_of_a_cpu_and_to_their_beat(monkeypatch, has_spare_cpu, gives_way, sweeps):
    clock, times_ns = SimpleNamespace(now_ns=10**12 + 7, cpu_ns=0), []
    fake = SimpleNamespace(monotonic_ns=lambda: clock.now_ns, thread_time_ns=lambda: clock.cpu_ns)
    monkeypatch.setattr(sweep_timer, "time", fake)
    monkeypatch.setattr(sweep_timer, "has_spare_cpu", lambda: has_spare_cpu)

    def sweep():
        times_ns.append(clock.now_ns)
        clock.cpu_ns += MS // 2

    paced = sweep_timer.Paced(sweep, 50 * MS, gives_way=gives_way)
    while clock.now_ns < 10**12 + 100_000 * MS:
        clock.now_ns = paced.due_ns
        paced.run_if_due()
    assert len(times_ns) == pytest.approx(sweeps, rel=0.05)
    assert not any(time_ns % (50 * MS) for time_ns in times_ns)
