"""Parses heartbeats: which senders are vehicles, which one to steer, and whether it accepts set-points."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from railpath.applications.follow.link import Peer
from railpath.errors import UsageError

# The values are those of MAVLink's minimal.xml.
VEHICLE_TYPES = frozenset({*range(5), *range(7, 18), *range(19, 26), 28, 29, 35, 43})
"""The MAV_TYPEs of vehicles, which exclude gimbals, cameras, antenna trackers and ground stations."""
GIMBAL_COMPONENTS = frozenset({154, *range(171, 176)})
AUTOPILOT_ARDUPILOT = 3
AUTOPILOT_INVALID = 8
AUTOPILOT_PX4 = 12
CUSTOM_MODE_FLAG = 1
GUIDED_FLAG = 8
ARMED_FLAG = 128

PX4_OFFBOARD_MODE = 6
ARDUPILOT_GUIDED_MODES = {
    **dict.fromkeys((2, 3, 4, 13, 14, 15, 29, 35, 43), 4),  # Copter
    12: 4,  # Sub
    **dict.fromkeys((1, *range(19, 26)), 15),  # Plane, where mode 4 is Acro
    **dict.fromkeys((10, 11), 15),  # Rover, where mode 4 is Hold
}
"""By MAV_TYPE, since each firmware numbers its modes differently. Blimp has no Guided mode."""


@dataclass(frozen=True)
class Vehicle:
    """The state in a vehicle's latest heartbeat."""

    system: int
    component: int
    peer: Peer
    heartbeat_time: float
    obeys: bool
    """It is armed, and in Offboard or Guided."""
    in_other_mode: bool
    """It reports a mode that ignores set-points. If it reports no mode, both this and `obeys` are False."""


def parse_heartbeat(message: Any, peer: Peer, now: float) -> Vehicle | None:
    """Returns None unless `message` is a vehicle's heartbeat."""
    if message.get_type() != "HEARTBEAT" or message.autopilot == AUTOPILOT_INVALID:
        return None
    # As a target, system 0 is the broadcast address.
    if message.type not in VEHICLE_TYPES or message.get_srcSystem() == 0:
        return None
    if message.get_srcComponent() in GIMBAL_COMPONENTS:
        return None
    accepts_set_points = _accepts_set_points(message)
    return Vehicle(
        system=message.get_srcSystem(),
        component=message.get_srcComponent(),
        peer=peer,
        heartbeat_time=now,
        obeys=accepts_set_points and bool(message.base_mode & ARMED_FLAG),
        in_other_mode=not accepts_set_points and bool(message.base_mode & CUSTOM_MODE_FLAG),
    )


def _accepts_set_points(heartbeat: Any) -> bool:
    if heartbeat.autopilot == AUTOPILOT_PX4:
        main_mode = (heartbeat.custom_mode >> 16) & 0xFF
        return main_mode == PX4_OFFBOARD_MODE
    if heartbeat.autopilot == AUTOPILOT_ARDUPILOT:
        return heartbeat.custom_mode == ARDUPILOT_GUIDED_MODES.get(heartbeat.type)
    return bool(heartbeat.base_mode & GUIDED_FLAG)


def select_vehicle(candidates: Collection[Vehicle]) -> Vehicle:
    """Returns the autopilot of the only vehicle among `candidates`. Raises UsageError if there are several."""
    systems = sorted({vehicle.system for vehicle in candidates})
    if len(systems) > 1:
        raise UsageError(f"vehicles {', '.join(map(str, systems))} are on this link: choose one with --vehicle ID")
    if len({vehicle.peer for vehicle in candidates}) > 1:
        raise UsageError(
            f"several vehicles on this link have the id {systems[0]}: give each its own MAV_SYS_ID (PX4) or"
            " MAV_SYSID (ArduPilot; SYSID_THISMAV in older releases), and choose one with --vehicle ID"
        )
    # The autopilot is component 1, and its peripherals have higher ids.
    return min(candidates, key=lambda vehicle: vehicle.component)
