"""Plans a photo mission along a track, and writes it for QGroundControl or DJI."""

from railpath.applications.mapping.mission.options import MissionOptions, Position
from railpath.applications.mapping.mission.planner import Mission, get_mission_writer, plan_mission

__all__ = [
    "Mission",
    "MissionOptions",
    "Position",
    "get_mission_writer",
    "plan_mission",
]
