"""The byte transport to an autopilot, over UDP, TCP or a serial port.

pymavlink's own links hide write errors, print to standard output, and share a UDP port with the ground station,
which then loses its packets. These raise OSError instead.
"""

import re
import socket
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, Protocol

from railpath.errors import UsageError

Peer = Hashable
"""The remote address. Only a listening UDP socket can have several."""

CONNECT_TIMEOUT_S = 5.0
WRITE_TIMEOUT_S = 0.5
DEFAULT_BAUD = 115200
READ_BYTES = 65536
_NETWORK_ADDRESS = re.compile(r"(udp|udpin|udpout|tcp|tcpin):([^:]+):(\d+)")
_SERIAL_ADDRESS = re.compile(r"(/dev/[^\s,]+|COM\d+)(?:,(\d+))?")


class Link(Protocol):
    peers: set[Peer]
    """The valid arguments of `write`."""

    def read(self) -> tuple[bytes, Peer]:
        """Returns the pending bytes, which may be empty, and their sender. It does not block."""

    def write(self, data: bytes, peer: Peer) -> None: ...

    def close(self) -> None: ...


def open_link(address: str) -> Link:
    """Opens `address`, which has the syntax of pymavlink and MAVProxy."""
    if port := _SERIAL_ADDRESS.fullmatch(address):
        return SerialLink(port[1], int(port[2] or DEFAULT_BAUD))
    network = _NETWORK_ADDRESS.fullmatch(address)
    if not network or int(network[3]) > 65535:
        raise UsageError(
            f"--mavlink is {address}, but must be like udpin:127.0.0.1:14540, tcp:HOST:PORT or /dev/ttyACM0,57600"
        )
    scheme = network[1]
    endpoint = (network[2], int(network[3]))
    if scheme.startswith("udp"):
        return UdpLink(endpoint, listen=scheme != "udpout")
    return TcpLink(endpoint, listen=scheme == "tcpin")


class UdpLink:
    def __init__(self, endpoint: tuple[str, int], listen: bool) -> None:
        self.peers: set[Peer] = set()
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        try:
            if listen:
                self._socket.bind(endpoint)
            else:
                self._socket.connect(endpoint)
                self.peers.add(self._socket.getpeername())
        except OSError:
            self._socket.close()
            raise
        self._is_listening = listen

    def read(self) -> tuple[bytes, Peer]:
        # A refused datagram means that no peer is listening yet. The heartbeat timeout reports that.
        with suppress(BlockingIOError, ConnectionError):
            data, peer = self._socket.recvfrom(READ_BYTES)
            self.peers.add(peer)
            return data, peer
        return b"", None

    def write(self, data: bytes, peer: Any) -> None:
        with suppress(BlockingIOError, ConnectionError):
            if self._is_listening:
                self._socket.sendto(data, peer)
            else:
                self._socket.send(data)

    def close(self) -> None:
        self._socket.close()


class TcpLink:
    def __init__(self, endpoint: tuple[str, int], listen: bool) -> None:
        self.peers: set[Peer] = set()
        if listen:
            self._socket = socket.create_server(endpoint)
            self._socket.setblocking(False)
        else:
            self._set_connection(socket.create_connection(endpoint, CONNECT_TIMEOUT_S))

    def _set_connection(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connection
        self.peers.add(None)

    def read(self) -> tuple[bytes, Peer]:
        try:
            if not self.peers:
                server = self._socket
                self._set_connection(server.accept()[0])
                server.close()
            data = self._socket.recv(READ_BYTES)
        except BlockingIOError:
            return b"", None
        if not data:
            raise ConnectionError("the peer closed it")
        return data, None

    def write(self, data: bytes, peer: Peer) -> None:
        self._socket.sendall(data)

    def close(self) -> None:
        self._socket.close()


class SerialLink:
    def __init__(self, device: str, baud: int) -> None:
        import serial

        self.peers: set[Peer] = {None}
        self._port = serial.Serial(device, baud, timeout=0, write_timeout=WRITE_TIMEOUT_S)

    def read(self) -> tuple[bytes, Peer]:
        return self._port.read(READ_BYTES), None

    def write(self, data: bytes, peer: Peer) -> None:
        self._port.write(data)

    def close(self) -> None:
        self._port.close()
