"""A server on the loopback interface that sleeps before each answer, and a client for it."""

import subprocess
import sys
from contextlib import contextmanager

ROUNDS = 4
_SERVER = """
import socket, time
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
peer, _ = listener.accept()
while peer.recv(1):
    time.sleep(0.1)
    peer.send(b"x")
"""


@contextmanager
def sleepy_server():
    """Gives its pid and its port."""
    with subprocess.Popen([sys.executable, "-c", _SERVER], stdout=subprocess.PIPE) as server:
        try:
            yield server.pid, int(server.stdout.readline())
        finally:
            server.kill()


def client_of(port):
    """A command for bash."""
    return f"exec 3<>/dev/tcp/127.0.0.1/{port}; for _ in {{1..{ROUNDS}}}; do printf x >&3; read -n1 <&3; done"
