"""One recording of a program whose files, sockets and bytes are known."""

import json
import os
import socket
import sys
from types import SimpleNamespace

import polars as pl
import pytest

import sysprof
from sysprof import analysis
from tests.support.needs import need, need_program
from tests.support.recording import need_everything, of_command, problems

PROGRAM = """
import fcntl, json, mmap, os, socket, struct, sys, time

def child(name, work):
    if not (pid := os.fork()):
        with open("/proc/self/comm", "w") as comm:
            comm.write(name)
        work()
        os._exit(0)
    return pid

def cold(path):
    with open(path, "wb") as file:
        file.write(bytes(40 << 12))
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

def read_pages():
    file = os.open("read.bin", os.O_RDONLY)
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_RANDOM)
    for page in range(40):
        os.pread(file, 1, page << 12)

def touch_pages():
    with open("mapped.bin", "rb") as file:
        sum(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)[::4096])

def serve():
    for _ in range(5):
        with listener.accept()[0] as connection:
            connection.recv(99)
            time.sleep(0.002)
            connection.sendall(bytes(1000))
    unix.accept()[0].recv(1)

def ask():
    for _ in range(5):
        with socket.create_connection(listener.getsockname()[:2]) as connection:
            connection.sendall(bytes(30))
            connection.recv(1000, socket.MSG_WAITALL)
    with socket.socket(socket.AF_UNIX) as connection, socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        connection.connect("door")
        datagrams.bind(("127.0.0.1", 0))
        time.sleep(1.2)

with socket.socket() as any_socket:  # the loopback of a new namespace is down
    fcntl.ioctl(any_socket, 0x8914, struct.pack("16sh22x", b"lo", 1))
cold("read.bin"), cold("mapped.bin")
os.waitpid(child("reader", read_pages), 0), os.waitpid(child("mapper", touch_pages), 0)
listener = socket.create_server((sys.argv[1], 0), family=socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET)
unix = socket.create_server("door", family=socket.AF_UNIX)
for pid in child("server", serve), child("client", ask):
    os.waitpid(pid, 0)
print(json.dumps(listener.getsockname()[1]))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    need_everything()
    folder, host = tmp_path_factory.mktemp("files").resolve(), "::1" if socket.has_dualstack_ipv6() else "127.0.0.1"
    need(os.major(folder.stat().st_dev), "a temporary folder on a disk")
    with pytest.MonkeyPatch.context() as patch, (folder / "printed").open("w") as printed:
        patch.chdir(folder)
        command = [need_program("unshare"), "--net", sys.executable, "-ISc", PROGRAM, host]
        trace = sysprof.record(command, output="run.sysprof", stdout=printed)
    assert "watching_failed" not in problems(trace)
    port = json.loads((folder / "printed").read_text())
    return SimpleNamespace(trace=of_command(trace), folder=folder, address=f"{host.replace('::1', '[::1]')}:{port}")


def test_brief_connections_in_a_new_namespace_have_both_ends_and_exact_bytes(run):
    rows = analysis.socket_summary(run.trace, by=("process_name", "protocol", "role", "address", "peer"))
    assert rows.head(2).sort("process").drop("retransmits", "rtt_ns").rows() == [
        ("client", "tcp", "connected", run.address, "server", 5, 150, 5000),
        ("server", "tcp", "accepted", run.address, "client", 5, 5000, 150),
    ]
    assert set(rows.select("process", "protocol", "role", "peer").rows()) >= {
        ("client", "unix", "connected", "server"), ("server", "unix", "accepted", "client"),
        ("client", "udp", "listening", None),
    }  # fmt: skip


def test_the_clients_waits_are_on_the_servers_socket(run):
    rows = analysis.system_call_summary(run.trace.only(process="client"), by=("call", "target"))
    answers = rows.filter(call="recvfrom").row(0, named=True)
    assert (answers["target"], answers["size_bytes"]) == (f"tcp {run.address} (server)", 1000)


@pytest.mark.parametrize(("process", "name"), [("reader", "read.bin"), ("mapper", "mapped.bin")])
def test_each_read_of_a_briefly_opened_file_names_it(run, process, name):
    reads = run.trace.disk_io.filter(process=process, op="read", content="data")
    sizes = reads.group_by("path").agg(pl.col("size_bytes").sum()).collect()
    assert dict(sizes.rows()).get(str(run.folder / name)) == 40 << 12
