"""A real S3 server and a real Dask cluster, each on loopback and in processes that end with the test."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

from tests.support.needs import ROOT, need_program

LOOPBACK = "127.0.0.1"
KEY_ID, SECRET = "test-key-id", "test-secret-that-must-not-be-shown"


def aws_settings(endpoint):
    """None of the user's own settings count, and nothing asks a cloud's metadata service."""
    return {
        "AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull, "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1", "NO_PROXY": LOOPBACK,
    }  # fmt: skip


def free_ports(count):
    with ExitStack() as sockets:
        bound = [sockets.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in bound]


def eventually(attempt, what, patience_s=120):
    deadline = time.monotonic() + patience_s
    while True:
        try:
            return attempt()
        except Exception as error:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{what} did not come up") from error
            time.sleep(0.1)


@contextmanager
def running(command, log, **how):
    with log.open("ab") as output, subprocess.Popen(command, stdout=output, stderr=output, **how) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def seaweedfs(folder):
    """Gives the endpoint's URL. It answers some seconds later."""
    keys = [{"accessKey": KEY_ID, "secretKey": SECRET}]
    users = [{"name": "test", "credentials": keys, "actions": ["Admin", "Read", "List", "Write"]}]
    (folder / "s3.json").write_text(json.dumps({"identities": users}))
    flags = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = free_ports(len(flags))
    command = [
        need_program("weed"), "server", "-s3", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", f"-dir={folder}",
        f"-s3.config={folder / 's3.json'}", "-s3.port.iceberg=0", "-master.telemetry=false", "-master.peers=none",
        "-master.volumeSizeLimitMB=64", "-volume.max=32", f"-filer.localSocket={folder / 'filer'}.sock",
        f"-s3.localSocket={folder / 's3'}.sock", *(f"{flag}={port}" for flag, port in zip(flags, ports, strict=True)),
    ]  # fmt: skip
    with running(command, folder / "log", cwd=folder):
        yield f"http://{LOOPBACK}:{ports[0]}"


@contextmanager
def dask_cluster(folder, workers=2):
    """Gives the scheduler's address and the workers' processes."""
    (port,) = free_ports(1)
    address, dask = f"tcp://{LOOPBACK}:{port}", [sys.executable, "-m", "dask"]
    common = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    worker = [*dask, "worker", address, *common, "--nthreads", "1", "--no-nanny", "--local-directory", folder]
    how = {"cwd": ROOT, "env": os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)}}
    with ExitStack() as processes:
        processes.enter_context(running([*dask, "scheduler", *common, "--port", str(port)], folder / "log", **how))
        yield address, [processes.enter_context(running(worker, folder / "log", **how)) for _ in range(workers)]
