"""Writes QGroundControl's Plan file format, version 1, for a multicopter with PX4 or ArduPilot."""

import json
from pathlib import Path
from typing import Any

from railpath.applications.mapping.mission.flight_plan import GIMBAL_PITCH_DEG, FlightPlan, Waypoint

# The names and values are MAVLink's.
NAV_WAYPOINT, NAV_RETURN_TO_LAUNCH, NAV_TAKEOFF = 16, 20, 22
DO_CHANGE_SPEED, DO_SET_CAM_TRIGG_DIST, DO_GIMBAL_MANAGER_PITCHYAW = 178, 206, 1000
FRAME_MISSION, FRAME_GLOBAL_RELATIVE_ALT = 2, 3
AUTOPILOT_GENERIC, TYPE_QUADROTOR = 0, 2
SPEED_TYPE_GROUNDSPEED = 1
GIMBAL_ROLL_AND_PITCH_LOCK = 4 | 8
UNCHANGED_THROTTLE = -1

RELATIVE_ALTITUDE_MODE = 1
"""QGroundControl's own enumeration."""
MIN_ALTITUDE_MAGNITUDE_M = 0.1
"""ArduPilot Copter reads an altitude of 0, which a descending route can have, as "keep the current one"."""


def write_qgroundcontrol_plan(file: Path, plan: FlightPlan) -> None:
    # A DO command runs when the preceding NAV command completes.
    items = [
        _create_navigation_item(NAV_TAKEOFF, plan.takeoff),
        _create_item(DO_CHANGE_SPEED, [SPEED_TYPE_GROUNDSPEED, plan.speed_m_s, UNCHANGED_THROTTLE]),
        _create_item(DO_GIMBAL_MANAGER_PITCHYAW, [GIMBAL_PITCH_DEG, 0, 0, 0, GIMBAL_ROLL_AND_PITCH_LOCK]),
        *(_create_navigation_item(NAV_WAYPOINT, waypoint) for waypoint in [*plan.transit, plan.survey[0]]),
        _create_trigger_item(plan.photo_spacing_m),
        *(_create_navigation_item(NAV_WAYPOINT, waypoint) for waypoint in plan.survey[1:]),
        _create_trigger_item(0),
        *([_create_navigation_item(NAV_WAYPOINT, plan.final_climb)] if plan.final_climb else []),
        _create_item(NAV_RETURN_TO_LAUNCH, []),
    ]
    document = {
        "fileType": "Plan",
        "version": 1,
        "groundStation": "QGroundControl",
        "geoFence": {"version": 2, "circles": [], "polygons": []},
        "rallyPoints": {"version": 2, "points": []},
        "mission": {
            "version": 2,
            "firmwareType": AUTOPILOT_GENERIC,
            "vehicleType": TYPE_QUADROTOR,
            "globalPlanAltitudeMode": RELATIVE_ALTITUDE_MODE,
            "cruiseSpeed": plan.speed_m_s,
            "hoverSpeed": plan.speed_m_s,
            "plannedHomePosition": [plan.takeoff.latitude, plan.takeoff.longitude, 0],
            "items": [item | {"doJumpId": index} for index, item in enumerate(items, 1)],
        },
    }
    file.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


def _create_item(command: int, parameters: list[Any], frame: int = FRAME_MISSION) -> dict[str, Any]:
    parameters = parameters + [0] * (7 - len(parameters))
    return {"type": "SimpleItem", "command": command, "frame": frame, "params": parameters, "autoContinue": True}


def _create_navigation_item(command: int, waypoint: Waypoint) -> dict[str, Any]:
    """A null yaw leaves the heading to the autopilot, which by default faces the next waypoint."""
    altitude_m = (
        waypoint.altitude_m if abs(waypoint.altitude_m) >= MIN_ALTITUDE_MAGNITUDE_M else MIN_ALTITUDE_MAGNITUDE_M
    )
    parameters = [0, 0, 0, None, waypoint.latitude, waypoint.longitude, altitude_m]
    altitude = {"Altitude": altitude_m, "AltitudeMode": RELATIVE_ALTITUDE_MODE, "AMSLAltAboveTerrain": None}
    return _create_item(command, parameters, FRAME_GLOBAL_RELATIVE_ALT) | altitude


def _create_trigger_item(spacing_m: float) -> dict[str, Any]:
    """Takes one photo immediately, and then one every `spacing_m`. A spacing of 0 stops the trigger."""
    return _create_item(DO_SET_CAM_TRIGG_DIST, [spacing_m, 0, 1])
