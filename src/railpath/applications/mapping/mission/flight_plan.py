"""The content of a mission file, independent of its format."""

from dataclasses import dataclass
from typing import NamedTuple

GIMBAL_PITCH_DEG = -90
"""Nadir, in the sign convention of both MAVLink and WPML."""


class Waypoint(NamedTuple):
    longitude: float
    latitude: float
    altitude_m: float
    """Above the launch point."""


@dataclass(frozen=True)
class FlightPlan:
    takeoff: Waypoint
    """The launch point, and the altitude of the initial climb."""
    transit: list[Waypoint]
    """Between `takeoff` and `survey`, only where the terrain requires them."""
    survey: list[Waypoint]
    """Along the track. Photos are taken from the first to the last."""
    speed_m_s: float
    photo_spacing_m: float
    return_altitude_m: float
    """The mission's height above the highest ground under the route, the transit and the straight return."""
    final_climb: Waypoint | None
    """Above the last waypoint, if the straight return crosses ground that is higher than both of its ends."""
