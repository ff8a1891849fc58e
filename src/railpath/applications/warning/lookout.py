"""The warning: whether the route was checked and is free, how far, and what is on it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from railpath.applications.warning.blind_zone import BlindZone
from railpath.applications.warning.camera_monitor import CameraMonitor
from railpath.applications.warning.classifier import ClearanceClassifier
from railpath.applications.warning.clear_distance import OBSTACLE_DISTANCE_FACTOR, compute_clear_distance_m
from railpath.applications.warning.detections import convert_to_obstacles
from railpath.applications.warning.paced_search import PacedSearch
from railpath.applications.warning.route_check import MIN_FOULING_SCORE, RouteCheck, check_routes, remove_covered
from railpath.applications.warning.speed_estimation import SpeedEstimator
from railpath.applications.warning.warning_filter import URGENCY, ObstacleTracker, WarningFilter, WarningState
from railpath.defaults import HALF_WIDTH_M
from railpath.errors import UsageError
from railpath.geometry.camera import validate_gauge
from railpath.structures.arrays import Image
from railpath.structures.obstacle import Obstacle, WarningLevel
from railpath.structures.scene import Scene

MIN_CLEAR_M = 20.0
"""A route that was checked for less than this gives unknown, not none."""
CHECK_INTERVAL_S = 0.075
"""In a recording, the obstruction network runs at most once in this time."""
MAX_CHECK_AGE_S = 1.0
MAX_OBJECTS_AGE_S = 5.0
"""An older search of the route, or by the object detector, cannot show that the route is free."""
ASSUMED_SPEED_M_S = 40.0
"""Where the speed is unknown, the clear distance of a reused search shrinks at this rate."""
REACTION_S = 1.5


class Lookout:
    """Checks the frames of one video in order, and gives one steady warning.

    Args:
        gauge_m: Gives the scale. By default the camera's, or else standard gauge.
        field_of_view_deg: Horizontal. It gives distances where no camera has measured the scene.
        half_width_m: Of the corridor that the train needs.
        braking_m_s2: The vehicle's deceleration. It gives `stopping_m`, and caution where `clear_m` is less.
        find_objects: A function of an image and its scene that returns boxes, such as an `ObjectDetector`.
        device: "cpu" or "cuda", for the obstruction network.

    Example:
        lookout = railpath.Lookout(field_of_view_deg=60)
        for scene in detector.stream("ride.mp4"):
            scene = lookout(scene)
    """

    def __init__(
        self,
        gauge_m: float | None = None,
        field_of_view_deg: float | None = None,
        half_width_m: float = HALF_WIDTH_M,
        *,
        braking_m_s2: float | None = None,
        find_objects: Callable[[Image, Scene], Any] | None = None,
        device: str = "cpu",
    ) -> None:
        if gauge_m is not None:
            validate_gauge(gauge_m)
        for name, value in (("half_width_m", half_width_m), ("braking_m_s2", braking_m_s2)):
            if value is not None and not 0 < value < math.inf:
                raise UsageError(f"{name} is {value}, but it must be a positive number")
        self._options = (gauge_m, field_of_view_deg, half_width_m)
        self._braking_m_s2 = braking_m_s2
        self._route_search = PacedSearch(partial(check_routes, device=device), CHECK_INTERVAL_S)
        self._object_search = PacedSearch(lambda scene, image: find_objects(image, scene)) if find_objects else None
        self._camera_monitor = CameraMonitor()
        self._speed_estimator = SpeedEstimator()
        self._tracker = ObstacleTracker()
        self._filter = WarningFilter()
        self._blind_zone = BlindZone()

    def __call__(self, scene: Scene, boxes: Any = None, *, speed_m_s: float | None = None) -> Scene:
        """Returns `scene` with `obstacles`, `warning`, `clear_m` and the other keys of the warning.

        Args:
            scene: From the cab view. Without its image, the route cannot be checked, and the warning is never none.
            boxes: An N×4 array of left, top, right, bottom; an N×6 array that adds score and class; or anything
                shaped like supervision's `Detections`, whose masks are used too.
            speed_m_s: The vehicle's own. By default it is measured from the video.
        """
        if scene.view != "cab":
            raise UsageError(f"the scene's view is {scene.view}, but clearance needs the cab view")
        if speed_m_s is not None and not math.isfinite(speed_m_s):
            raise UsageError(f"speed_m_s is {speed_m_s}, but it must be a finite number")
        classifier = ClearanceClassifier(scene, *self._options)
        objects = convert_to_obstacles(boxes, (scene.width, scene.height))
        result = replace(scene, speed_m_s=speed_m_s, camera_state=None, extra=dict(scene.extra))
        check, check_age_s = None, math.inf
        if (image := _read_image(scene)) is not None:
            self._observe_motion(result, image, classifier)
            check, check_age_s = self._route_search.update_result(scene, image)
            if self._object_search:
                detections, objects_age_s = self._object_search.update_result(scene, image)
                objects = objects + convert_to_obstacles(detections, (scene.width, scene.height))
                if scene.is_live:
                    result.extra["objects_age_s"] = round(objects_age_s, 2) if objects_age_s < math.inf else None
                check_age_s = check_age_s if objects_age_s <= MAX_OBJECTS_AGE_S else math.inf
        objects = [classifier.classify_obstacle(item) for item in objects]
        obstructions = _classify_obstructions(check, objects, classifier)
        result.obstacles = objects + obstructions
        _measure_clear_route(result, classifier, check, check_age_s)
        self._set_frame_warning(result, classifier, is_speed_given=speed_m_s is not None)
        if scene.time is not None:
            is_reused = check and not any(item.status_on_route == "fouls" for item in objects)
            self._filter_warning(result, classifier, scene.time, min(check_age_s, MAX_CHECK_AGE_S) if is_reused else 0)
        return _finalize_distances(result, classifier.is_lens_known, speed_m_s)

    def _observe_motion(self, scene: Scene, image: Image, classifier: ClearanceClassifier) -> None:
        """Sets `camera_state` and, if none is given, `speed_m_s`."""
        scene.camera_state = self._camera_monitor.update_state(image, scene.time, scene.speed_m_s)
        if scene.speed_m_s is None and scene.time is not None:
            corridor = next(iter(classifier.possible_corridors), None) if scene.camera_state == "ok" else None
            scene.speed_m_s = self._speed_estimator.update_speed(image, scene.time, corridor)

    def _set_frame_warning(self, scene: Scene, classifier: ClearanceClassifier, is_speed_given: bool) -> None:
        """Sets `warning`, `nearest_m` and `stopping_m` from this frame alone."""
        levels = [_get_warning_level(obstacle) for obstacle in scene.obstacles] if scene.paths else []
        levels.append("none" if (scene.clear_m or 0) >= MIN_CLEAR_M else "unknown")
        scene.stopping_m = None
        if self._braking_m_s2 and scene.speed_m_s is not None and (is_speed_given or classifier.is_lens_known):
            speed_m_s = abs(scene.speed_m_s)
            scene.stopping_m = round(speed_m_s * REACTION_S + speed_m_s**2 / (2 * self._braking_m_s2), 1)
            if scene.clear_m and classifier.is_lens_known and scene.clear_m < scene.stopping_m:
                levels.append("caution")
        scene.warning = max(levels, key=URGENCY.index)
        causes = [item for item in scene.obstacles if _get_warning_level(item) == scene.warning != "none"]
        scene.nearest_m = min((item.distance_m for item in causes if item.distance_m is not None), default=None)

    def _filter_warning(self, scene: Scene, classifier: ClearanceClassifier, time_s: float, age_s: float) -> None:
        """Replaces this frame's warning by the one that earlier frames confirm or hold."""
        assert scene.warning
        scene.obstacles = self._tracker.assign_ids(scene.obstacles, time_s)
        frame_level = scene.warning
        state = self._filter.update_warning(
            WarningState(
                time_s, round(time_s - age_s, 6), frame_level, frame_level, scene.nearest_m, bool(scene.obstacles)
            )
        )
        scene.warning = state.level
        scene.nearest_m = state.nearest_m
        corridor = next(iter(classifier.possible_corridors), None)
        visible_from_m = corridor.compute_row_distance_m(corridor.rails.center[0, 1]) if corridor else None
        is_stop = scene.warning == "stop"
        hidden_m = self._blind_zone.update_distance_m(scene.obstacles, is_stop, time_s, scene.speed_m_s, visible_from_m)
        if hidden_m is not None:
            scene.warning = "stop"
            scene.nearest_m = round(hidden_m, 1)
            scene.clear_m = scene.clear_m and 0.0
        elif state.time_s != time_s and state.frame_level == "stop" and scene.clear_m and state.nearest_m:
            # The route does not become clear past an obstacle because one search has missed it.
            advance_m = _estimate_advance_m(scene, time_s - state.evidence_time_s)
            scene.clear_m = max(min(scene.clear_m, OBSTACLE_DISTANCE_FACTOR * state.nearest_m - advance_m), 0.0)
        scene.clear_row = corridor.find_row_at(scene.clear_m) if corridor and scene.clear_m else None


def check_clearance(
    scene: Scene,
    boxes: Any = None,
    gauge_m: float | None = None,
    field_of_view_deg: float | None = None,
    half_width_m: float = HALF_WIDTH_M,
    *,
    speed_m_s: float | None = None,
    braking_m_s2: float | None = None,
) -> Scene:
    """Returns what a `Lookout` does for `scene`, with no memory of other frames. It takes the same arguments.

    Example:
        scene = railpath.check_clearance(detector("photo.jpg"), field_of_view_deg=60)
        print(scene.warning, scene.clear_m)
    """
    lookout = Lookout(gauge_m, field_of_view_deg, half_width_m, braking_m_s2=braking_m_s2)
    return replace(lookout(replace(scene, time=None), boxes, speed_m_s=speed_m_s), time=scene.time)


def _read_image(scene: Scene) -> Image | None:
    """Returns None for a scene that has no image, or no longer has it, or that was resized since."""
    try:
        image = scene.image
    except UsageError:
        return None
    return image if image is not None and image.shape[:2] == (scene.height, scene.width) else None


def _classify_obstructions(
    check: RouteCheck | None, objects: list[Obstacle], classifier: ClearanceClassifier
) -> list[Obstacle]:
    """A detector's box stands for an obstruction that it covers, unless only the obstruction fouls."""
    obstructions = [classifier.classify_obstacle(item) for item in check.obstructions] if check else []
    obstructions = [item if (item.score or 1) >= MIN_FOULING_SCORE else _mark_unknown(item) for item in obstructions]
    fouling = [item for item in obstructions if item.status == "fouls"]
    others = [item for item in obstructions if item.status in ("near", "unknown")]
    fouling_objects = [item for item in objects if item.status == "fouls"]
    return remove_covered(fouling, fouling_objects) + remove_covered(others, objects)


def _mark_unknown(obstacle: Obstacle) -> Obstacle:
    """Returns `obstacle` as unknown wherever it would foul."""
    paths = [replace(path, status="unknown") if path.status == "fouls" else path for path in obstacle.paths]
    status_on_route = "unknown" if obstacle.status_on_route == "fouls" else obstacle.status_on_route
    return replace(obstacle, paths=paths, status_on_route=status_on_route)


def _measure_clear_route(scene: Scene, classifier: ClearanceClassifier, check: RouteCheck | None, age_s: float) -> None:
    """Sets `clear_m` and `clear_row`, and the width of the corridor that is drawn."""
    scene.clear_m = 0.0 if scene.camera_state else None
    scene.clear_row = None
    if not scene.paths:
        return
    scene.extra["half_width_gauges"] = round(classifier.half_width_m / classifier.rail_spacing_m, 4)
    corridors = classifier.possible_corridors
    is_route_trusted = not classifier.are_routes_uncertain and not any(corridor.rails.carried for corridor in corridors)
    if check and is_route_trusted and scene.camera_state == "ok" and age_s <= MAX_CHECK_AGE_S:
        clear_m = compute_clear_distance_m(classifier, check.end_row, scene.obstacles)
        scene.clear_m = max(clear_m - _estimate_advance_m(scene, age_s), 0.0)
        scene.clear_row = corridors[0].find_row_at(scene.clear_m)


def _estimate_advance_m(scene: Scene, duration_s: float) -> float:
    return duration_s * (ASSUMED_SPEED_M_S if scene.speed_m_s is None else abs(scene.speed_m_s))


def _get_warning_level(obstacle: Obstacle) -> WarningLevel:
    if obstacle.status_on_route == "fouls":
        return "stop"
    return "none" if obstacle.status_on_route == "clear" and obstacle.status != "fouls" else "caution"


def _finalize_distances(scene: Scene, is_lens_known: bool, given_speed_m_s: float | None) -> Scene:
    """Removes the metres that rest on an assumed lens, or else rounds them and adds the times to collision."""
    if not is_lens_known:
        for obstacle in scene.obstacles:
            obstacle.paths = [replace(clearance, distance_m=None) for clearance in obstacle.paths]
        return replace(scene, nearest_m=None, clear_m=None, speed_m_s=given_speed_m_s)
    for obstacle in scene.obstacles:
        obstacle.time_to_collision_s = None
        if obstacle.status == "fouls" and obstacle.distance_m is not None and scene.speed_m_s and scene.speed_m_s > 0:
            obstacle.time_to_collision_s = round(obstacle.distance_m / scene.speed_m_s, 2)
    return replace(scene, clear_m=None if scene.clear_m is None else math.floor(10 * scene.clear_m) / 10)
