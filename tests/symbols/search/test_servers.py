"""Against a server of our own, on loopback."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sysprof import progress
from tests.support.binaries import build, build_dll, build_id, dll_address, dll_module, functions_of, name


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        fault, content = self.path.split("/")[1], self.server.files.get(self.path)
        if fault == "silent":
            self.server.finished.wait(10)
            return
        content = {"cut": b"\x7fELF", "portal": b"<html>Sign in</html>", "huge": b"\x7fELF"}.get(fault, content)
        self.send_response(500 if fault == "broken" else 200 if content else 404)
        self.send_header("Content-Length", {"cut": 100, "huge": 1 << 50}.get(fault, len(content or b"")))
        self.end_headers()
        self.wfile.write(content or b"")

    def log_message(self, *_arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("SYSPROF_SYMBOL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.finished = {}, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.finished.set()
        server.shutdown()


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    binary = build(tmp_path_factory.mktemp("built") / "program", "-g")
    module = {"kind": "elf", "path": "/gone/program", "build_id": build_id(binary)}
    return module, [functions_of(binary)["main"][0]], binary.read_bytes()


def test_debuginfod_is_asked_only_on_request_and_only_once(server, program, monkeypatch):
    module, offsets, content = program
    server.files[f"/good/buildid/{module['build_id']}/debuginfo"] = content
    monkeypatch.setenv("DEBUGINFOD_URLS", f"{server.url}/empty {server.url}/good/")
    assert (name(module, offsets).functions, server.asked) == ([None], [])
    reports = []
    with progress.listening(lambda stage, fraction: reports.append((stage.split()[0], fraction))):
        for _ in range(2):
            named = name(module, offsets, servers=True)
            assert (named.functions, named.problems, len(server.asked)) == (["main"], [], 2)
    assert ("Downloading", 1.0) in reports


def test_a_miss_is_remembered_and_a_wrong_file_is_neither_used_nor_kept(server, program, monkeypatch):
    module, offsets, content = program
    monkeypatch.setenv("DEBUGINFOD_URLS", server.url)
    server.files[f"/buildid/{'ab' * 20}/debuginfo"] = content
    for _ in range(2):
        assert name(module | {"build_id": "ab" * 20}, offsets, servers=True).functions == [None]
    assert [path.split("/")[-1] for path in server.asked] == ["debuginfo", "executable", "debuginfo"]


@pytest.mark.parametrize("fault", ["silent", "broken", "cut", "portal", "huge"])
def test_a_failing_server_costs_one_request_and_one_warning(server, program, monkeypatch, tmp_path, fault):
    module, offsets, content = program
    if fault == "silent":
        monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "1")
    server.files[f"/good/buildid/{module['build_id']}/debuginfo"] = content
    monkeypatch.setenv("DEBUGINFOD_URLS", f"{server.url}/{fault} {server.url}/good")
    modules = [module | {"build_id": "ab" * 20}, module]
    named = name(modules, [(0, 0), (1, offsets[0])], servers=True)
    assert named.functions == [None, "main"]
    assert f"{server.url}/{fault} failed" in named.message("symbol_server")
    assert sum(path.startswith(f"/{fault}") for path in server.asked) == 1
    assert [path.read_bytes() for path in (tmp_path / "cache").rglob("debuginfo")] == [content]


def test_a_server_that_refuses_connections_costs_one_warning(server, program, monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{unheard.getsockname()[1]}")
        named = name([program[0], program[0] | {"build_id": "ab" * 20}], [(0, 0), (1, 0)], servers=True)
    assert [count for code, count, _ in named.problems if code == "symbol_server"] == [1]


@pytest.mark.parametrize(("stated", "limit_s"), [("", 90), ("soon", 90), ("200", 200), ("0", 1e6), ("-1", 1e6)])
def test_the_timeout_is_that_of_other_debuginfod_clients(server, program, monkeypatch, stated, limit_s):
    limits, connect = [], socket.create_connection
    monkeypatch.setattr(
        socket, "create_connection", lambda to, limit, *rest: limits.append(limit) or connect(to, limit)
    )
    monkeypatch.setenv("DEBUGINFOD_URLS", server.url)
    monkeypatch.setenv("DEBUGINFOD_TIMEOUT", stated)
    name(*program[:2], servers=True)
    assert set(limits) == {limit_s}


def test_a_file_url_is_read_in_place(server, program, monkeypatch, tmp_path):
    module, offsets, content = program
    served = tmp_path / "my store" / "buildid" / module["build_id"] / "debuginfo"
    served.parent.mkdir(parents=True)
    served.write_bytes(content)
    monkeypatch.setenv("DEBUGINFOD_URLS", (tmp_path / "my store").as_uri())
    assert name(module, offsets).functions == [None]
    named = name(module, offsets, servers=True)
    assert (named.functions, named.problems) == (["main"], [])


def test_asking_with_no_server_set_says_so(server, program):
    assert "DEBUGINFOD_URLS is not set" in name(*program[:2], servers=True).message("symbol_server")


def test_a_microsoft_symbol_server_gives_the_pdb_or_else_the_image(server, tmp_path, monkeypatch):
    dll = build_dll(tmp_path / "built")
    module, offsets = dll_module(dll), [dll_address(dll, word) for word in ("first_export", "area")]
    server.files[f"/pdbs/shapes.pdb/{module['build_id']}/shapes.pdb"] = dll.with_suffix(".pdb").read_bytes()
    server.files[f"/images/shapes.dll/{module['link_time']:08X}{module['size_bytes']:x}/shapes.dll"] = dll.read_bytes()
    for store, expected in ("images", None), ("pdbs", "shapes::Circle::area"):
        monkeypatch.setenv("_NT_SYMBOL_PATH", f"{tmp_path / 'none'};SRV*{tmp_path / 'store'}*{server.url}/{store}")
        assert name(module, offsets).functions == [None, None]
        assert name(module, offsets, servers=True).functions == ["first_export", expected]
