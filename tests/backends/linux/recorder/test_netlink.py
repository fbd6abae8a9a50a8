import os
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.recording import need_everything, wait_until

if sys.platform != "linux":
    pytest.skip("netlink", allow_module_level=True)

from sysprof.backends.linux.recorder.netlink import ProcConnector, Taskstats
from sysprof.backends.linux.recorder.process_events import Exec, Exit, Fork

# The main thread leaves first, and the process gets its code from another.
LAST_THREAD_FAILS = """
import ctypes, os, threading, time
threading.Thread(target=lambda: (time.sleep(0.1), os._exit(6))).start()
ctypes.CDLL(None).pthread_exit(0)
"""


def test_the_connector_tells_of_processes_but_not_of_threads():
    need_everything()
    with closing(ProcConnector()) as connector:
        thread = threading.Thread(target=int)
        thread.start()
        thread.join()
        with subprocess.Popen([sys.executable, "-c", LAST_THREAD_FAILS]) as child:
            pass
        events = []

        def has_ended():
            events.extend(event for event in connector.events() if event.pid in (child.pid, os.getpid()))
            return any(isinstance(event, Exit) and event.wait_status for event in events)

        wait_until(has_ended)
    assert [(type(event), event.pid) for event in events] == [(kind, child.pid) for kind in (Fork, Exec, Exit, Exit)]
    assert events[0].parent_pid == os.getpid()
    assert [event.wait_status for event in events[2:]] == [0, 6 << 8]


def test_taskstats_agree_with_proc(tmp_path):
    need_everything()
    (tmp_path / "file").write_bytes(bytes(1 << 20))
    with closing(Taskstats()) as taskstats:
        usage = taskstats.of_thread(threading.get_native_id())
        assert taskstats.of_thread(4194305) is None
    counters = dict(line.split(": ") for line in Path("/proc/thread-self/io").read_text().splitlines())
    assert usage.tid == threading.get_native_id()
    assert usage.dirtied_bytes == int(counters["write_bytes"]) and usage.read_bytes <= int(counters["read_bytes"])
