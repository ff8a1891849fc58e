"""The hook under which the `cli` fixture runs every command."""

import socket
import subprocess
import sys

import pytest
from guard import Guard

# Raised by hand, so that no socket is involved even if the hook fails. These hosts are reserved for examples.
EVENTS = [
    ("socket.connect", None, ("192.0.2.1", 80)),
    ("socket.connect", None, ("::ffff:192.0.2.2", 80, 0, 0)),
    ("socket.sendto", None, ("2001:db8::1", 53, 0, 0)),
    ("socket.sendmsg", None, ("192.0.2.3", 53)),
    ("socket.getaddrinfo", b"first.invalid", 80, 0, 0, 0),
    ("socket.gethostbyname", "localhost.invalid"),
    ("socket.gethostbyaddr", "192.0.2.4"),
    ("socket.getnameinfo", ("192.0.2.5", 80)),
]


@pytest.fixture
def guard(tmp_path):
    return Guard(tmp_path / "log.jsonl")


def test_a_grandchild_is_refused_every_address_but_loopback(guard):
    script = f"""
import sys
for event in {EVENTS!r}:
    try:
        sys.audit(*event)
    except PermissionError:
        continue
    sys.exit(f"let through: {{event}}")
"""
    parent = f"import subprocess, sys; sys.exit(subprocess.call([sys.executable, '-c', {script!r}]))"
    subprocess.run([sys.executable, "-c", parent], env=guard.environment(), check=True)
    assert len(guard.logged("started")) == 2
    assert len(set(guard.logged("refused"))) == len(EVENTS)


def test_real_sockets_pass_through_the_hook(guard):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"import socket; socket.socket().connect(('localhost', {server.getsockname()[1]}))"
        subprocess.run([sys.executable, "-c", script], env=guard.environment(), check=True)
    # Once before the name is looked up, and once by Python's own event.
    assert guard.logged("allowed") == ["localhost", "localhost"]
    assert guard.logged("refused") == []
