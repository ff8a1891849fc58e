"""Keeps a Python process on loopback. With this folder on PYTHONPATH, Python loads it in every child process too.

Each process writes its command line, and each address that it asks for, to the file that OFFLINE_LOG names.
An address that is not loopback is refused before a packet is sent. Sockets that native code opens are not seen.
"""

import ipaddress
import json
import os
import socket
import sys

SENDING = ("socket.connect", "socket.sendto", "socket.sendmsg")
RESOLVING = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo")
LOG = os.environ["OFFLINE_LOG"]


def record(kind, value):
    with open(LOG, "a") as log:  # noqa: PTH123
        log.write(json.dumps([kind, value]) + "\n")


def is_loopback(host):
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def check(host):
    host = host.decode() if isinstance(host, bytes) else str(host)
    if is_loopback(host):
        record("allowed", host)
    else:
        record("refused", host)
        raise PermissionError(f"{host} is not loopback")


def audit(event, arguments):
    # A Unix socket's address is a path, and a connected socket sends to None.
    if event in SENDING and isinstance(arguments[1], tuple):
        check(arguments[1][0])
    elif event in RESOLVING and arguments[0] is not None:
        check(arguments[0][0] if isinstance(arguments[0], tuple) else arguments[0])


def check_first(name):
    """These methods look a host's name up before they raise their own event."""
    method = getattr(socket.socket, name)

    def checked(self, *arguments):
        audit("socket.connect", (self, arguments[-1]))
        return method(self, *arguments)

    setattr(socket.socket, name, checked)


sys.addaudithook(audit)
for name in ("connect", "connect_ex", "sendto"):
    check_first(name)
record("started", " ".join(sys.orig_argv))
