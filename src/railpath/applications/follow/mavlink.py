"""Sends velocity set-points and heartbeats to one autopilot: no arming, no take-off, no change of mode."""

import math
import threading
import time
from contextlib import suppress
from typing import Any, Self

from railpath.applications.follow.follower import Command
from railpath.applications.follow.freshness import MAX_FRAME_AGE_S
from railpath.applications.follow.link import Peer, open_link
from railpath.applications.follow.vehicles import Vehicle, parse_heartbeat, select_vehicle
from railpath.errors import RailpathError, require_extra

PERIOD_S = 0.05
HEARTBEAT_PERIOD_S = 1.0
DISCOVERY_TIMEOUT_S = 10.0
DISCOVERY_WINDOW_S = 2.2
"""Starts at the first vehicle's heartbeat, and spans two heartbeats of every other vehicle."""
HEARTBEAT_TIMEOUT_S = 3.0
MAX_ACCELERATION_M_S2 = 1.5
MAX_BRAKING_M_S2 = 3.0
"""An end may be detected only 10 m ahead."""
MAX_READS_PER_PERIOD = 500
"""Keeps a busy link from delaying the set-points."""
FINAL_ZERO_COUNT = 5
"""More than one, since datagrams can be lost."""
BODY_FRAME = 8
VELOCITY_AND_YAW_RATE = 1479
ONBOARD_COMPUTER = 191


def encode_set_point(protocol: Any, command: Command, target: tuple[int, int], time_ms: int) -> Any:
    """Returns a SET_POSITION_TARGET_LOCAL_NED message with zero vertical velocity."""
    velocity = (command.forward_m_s, command.right_m_s, 0)
    return protocol.set_position_target_local_ned_encode(
        time_ms, *target, BODY_FRAME, VELOCITY_AND_YAW_RATE, 0, 0, 0, *velocity, 0, 0, 0, 0, command.yaw_rad_s
    )


class Autopilot:
    """Repeats the latest command at 20 Hz from a background thread, and sends zeros once it is stale.

    `__enter__` waits for the vehicle whose id is `system`, or for the only one on the link. `__exit__` sends zeros.
    """

    vehicle: Vehicle

    def __init__(self, address: str, system: int | None = None) -> None:
        require_extra("drone", "--mavlink", "pymavlink", "serial")
        from pymavlink.dialects.v20 import common

        self._dialect = common
        self._protocol = common.MAVLink(None, system or 1, ONBOARD_COMPUTER)
        self._parsers: dict[Peer, Any] = {}
        self._address = address
        self._system = system
        self._start_time = time.monotonic()
        self._next_heartbeat_time = self._start_time
        self._vehicles: dict[tuple[int, int, Peer], Vehicle] = {}
        self._target: tuple[Command | None, float] = (None, 0.0)
        self._failure: Exception | None = None
        self._stop_event = threading.Event()
        # Not a daemon, so that a second Ctrl-C or SIGHUP cannot interrupt the final zeros.
        self._thread = threading.Thread(target=self._run_send_loop)
        try:
            self._link = open_link(address)
        except OSError as error:
            raise RailpathError(f"{address}: {error.strerror or error}") from None

    def steer(self, command: Command | None, capture_time: float) -> None:
        """`taken_at` is that of the command's frame, by `time.monotonic`. A `command` of None means stop."""
        self._raise_failure()
        self._target = (command, capture_time)

    def __enter__(self) -> Self:
        try:
            self.vehicle = self._discover_vehicle()
        except BaseException as error:
            self._link.close()
            if isinstance(error, OSError):
                self._failure = error
                self._raise_failure()
            raise
        # An onboard computer shares its vehicle's id.
        self._protocol.srcSystem = self.vehicle.system
        self._thread.start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()
        if error_type is None:
            self._raise_failure()

    def _raise_failure(self) -> None:
        if self._failure:
            raise RailpathError(f"{self._address}: the link failed ({self._failure})") from None

    def _discover_vehicle(self) -> Vehicle:
        deadline = time.monotonic() + DISCOVERY_TIMEOUT_S
        candidates: list[Vehicle] = []
        while time.monotonic() < deadline:
            time.sleep(PERIOD_S)
            self._exchange_heartbeats()
            was_empty = not candidates
            candidates = [vehicle for vehicle in self._vehicles.values() if self._system in (None, vehicle.system)]
            if candidates and was_empty:
                deadline = time.monotonic() + DISCOVERY_WINDOW_S
        if candidates:
            return select_vehicle(candidates)
        expected = f"vehicle {self._system}" if self._system else "a vehicle"
        other_ids = ", ".join(map(str, sorted({vehicle.system for vehicle in self._vehicles.values()})))
        hint = f" (received: {other_ids})" if other_ids else ""
        raise RailpathError(f"{self._address}: no heartbeat from {expected} in {DISCOVERY_TIMEOUT_S:g} s{hint}")

    def _run_send_loop(self) -> None:
        previous = Command()
        try:
            while not self._stop_event.wait(PERIOD_S) and threading.main_thread().is_alive():
                self._exchange_heartbeats()
                self._update_vehicle()
                previous = self._compute_next_command(previous)
                self._send_set_point(previous)
        except Exception as error:
            self._failure = error
        finally:
            with suppress(OSError):
                for _ in range(FINAL_ZERO_COUNT):
                    self._send_set_point(Command())
                    time.sleep(0.01)
            self._link.close()

    def _update_vehicle(self) -> None:
        self.vehicle = self._vehicles[self.vehicle.system, self.vehicle.component, self.vehicle.peer]
        if time.monotonic() - self.vehicle.heartbeat_time > HEARTBEAT_TIMEOUT_S:
            raise TimeoutError(f"no heartbeat from vehicle {self.vehicle.system} for {HEARTBEAT_TIMEOUT_S:g} s")

    def _compute_next_command(self, previous: Command) -> Command:
        target, capture_time = self._target
        # In another mode zeros keep Offboard available, and make the velocity ramp start from 0 when it is selected.
        if target is None or time.monotonic() - capture_time > MAX_FRAME_AGE_S or self.vehicle.in_other_mode:
            return Command()
        return limit_acceleration(previous, target)

    def _exchange_heartbeats(self) -> None:
        self._receive_heartbeats()
        if time.monotonic() < self._next_heartbeat_time or not self._link.peers:
            return
        # On USB, PX4 sends nothing until it receives a heartbeat.
        self._next_heartbeat_time = time.monotonic() + HEARTBEAT_PERIOD_S
        dialect = self._dialect
        heartbeat = self._protocol.heartbeat_encode(
            dialect.MAV_TYPE_ONBOARD_CONTROLLER, dialect.MAV_AUTOPILOT_INVALID, 0, 0, dialect.MAV_STATE_ACTIVE
        )
        packet = self._pack_message(heartbeat)
        for peer in self._link.peers:
            self._link.write(packet, peer)

    def _receive_heartbeats(self) -> None:
        for _ in range(MAX_READS_PER_PERIOD):
            data, peer = self._link.read()
            if not data:
                return
            if peer not in self._parsers:
                self._parsers[peer] = self._dialect.MAVLink(None)
                self._parsers[peer].robust_parsing = True
            for message in self._parsers[peer].parse_buffer(data) or []:
                if vehicle := parse_heartbeat(message, peer, time.monotonic()):
                    self._vehicles[vehicle.system, vehicle.component, peer] = vehicle

    def _send_set_point(self, command: Command) -> None:
        elapsed_ms = int((time.monotonic() - self._start_time) * 1000) % 2**32
        target = (self.vehicle.system, self.vehicle.component)
        message = encode_set_point(self._protocol, command, target, elapsed_ms)
        self._link.write(self._pack_message(message), self.vehicle.peer)

    def _pack_message(self, message: Any) -> bytes:
        packet = message.pack(self._protocol)
        self._protocol.seq = (self._protocol.seq + 1) % 256
        return packet


def limit_acceleration(previous: Command, target: Command) -> Command:
    """Returns the command one period after `previous`, moved toward `target` within the acceleration limits."""
    forward_step = target.forward_m_s - previous.forward_m_s
    right_step = target.right_m_s - previous.right_m_s
    if not math.isfinite(forward_step + right_step + target.yaw_rad_s):
        return Command()
    is_braking = 0 <= target.forward_m_s < previous.forward_m_s
    limit_m_s = PERIOD_S * (MAX_BRAKING_M_S2 if is_braking else MAX_ACCELERATION_M_S2)
    fraction = limit_m_s / max(math.hypot(forward_step, right_step), limit_m_s)
    return Command(
        previous.forward_m_s + fraction * forward_step, previous.right_m_s + fraction * right_step, target.yaw_rad_s
    )
