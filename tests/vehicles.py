"""Mock MAVLink vehicles on loopback."""

import socket
import threading
import time
from contextlib import suppress

from pymavlink.dialects.v20 import common

ARMED, DISARMED = 129, 1
OFFBOARD, POSITION, GUIDED, LOITER = 6 << 16, 3 << 16, 4, 5


def encode_heartbeat(system=7, component=1, vehicle_type=2, autopilot=12, flags=ARMED, mode=OFFBOARD):
    protocol = common.MAVLink(None, system, component)
    return protocol.heartbeat_encode(vehicle_type, autopilot, flags, mode, 4).pack(protocol)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def find_free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class MockVehicle(threading.Thread):
    """Sends `heartbeats` to `port`; without a port it waits for a heartbeat first, as PX4 does on USB."""

    def __init__(self, *heartbeats, port=None):
        super().__init__(daemon=True)
        self.heartbeats = heartbeats
        self.messages = []
        self.peer = port and ("127.0.0.1", port)
        self.stop_event = threading.Event()
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.settimeout(0.03)
        self.address = f"udpout:127.0.0.1:{self.socket.getsockname()[1]}"

    @property
    def set_points(self):
        return [message for message in self.messages if message.get_msgId() == 84]

    @property
    def speeds(self):
        return [message.vx for message in self.set_points]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop_event.set()
        self.join()
        self.socket.close()

    def run(self):
        protocol = common.MAVLink(None)
        while True:
            try:
                packet, sender = self.socket.recvfrom(300)
                self.messages += protocol.parse_buffer(packet)
                if self.messages[-1].get_type() == "HEARTBEAT":
                    self.peer = sender
            except TimeoutError:
                # The receive buffer is empty, so no message is lost.
                if self.stop_event.is_set():
                    return
            for packet_bytes in self.heartbeats if self.peer else ():
                with suppress(OSError):
                    self.socket.sendto(packet_bytes, self.peer)
