"""A record's warning level and its cause."""

from typing import Any

from railpath.structures.obstacle import Obstacle, WarningLevel
from railpath.structures.scene import Scene

CLEARANCE_KEYS = ("clear_m", "clear_row", "speed_m_s", "stopping_m", "camera_state")


def get_clearance_values(scene: Scene) -> dict[str, Any]:
    """Returns the record's value for each of `CLEARANCE_KEYS`, or None."""
    return {key: getattr(scene, key) for key in CLEARANCE_KEYS}


def get_obstacle_level(obstacle: Obstacle) -> WarningLevel:
    """An obstacle is harmless only if it is clear of the set route and fouls no other route."""
    status = obstacle.status_on_route or obstacle.status
    if status == "fouls":
        return "stop"
    return "none" if status == "clear" and obstacle.status != "fouls" else "caution"


def get_warning_level(scene: Scene) -> WarningLevel | None:
    """Returns None if the scene was not checked. Records may have obstacles without a warning."""
    if scene.warning or not scene.obstacles:
        return scene.warning
    if not scene.paths:
        return "unknown"
    levels = set(map(get_obstacle_level, scene.obstacles))
    return "stop" if "stop" in levels else "caution" if "caution" in levels else "none"


def describe_status(obstacle: Obstacle) -> str:
    status = obstacle.status_on_route or obstacle.status
    return "fouls another route" if status != "fouls" and obstacle.status == "fouls" else status


def describe_cause(scene: Scene) -> str:
    """Returns the reason for the scene's warning, or "" if this record does not hold it."""
    level = get_warning_level(scene)
    if level == "unknown" and scene.camera_state in ("frozen", "blocked"):
        return f"camera {scene.camera_state}"
    if level not in ("stop", "caution"):
        return ""
    if causes := [obstacle for obstacle in scene.obstacles if get_obstacle_level(obstacle) == level]:
        nearest = max(causes, key=lambda obstacle: obstacle.box[3])
        distance = "" if nearest.distance_m is None else f" at {nearest.distance_m:.0f} m"
        status = describe_status(nearest).replace("unknown", "clearance unknown")
        return f"{nearest.label or 'object'}{distance}" + ("" if level == "stop" else f", {status}")
    clear_m = scene.clear_m
    stopping_m = scene.stopping_m
    if level == "caution" and clear_m is not None and stopping_m is not None and clear_m < stopping_m:
        return f"clear for {clear_m:.0f} m, but stopping takes {stopping_m:.0f} m"
    return ""
