"""Tracks switches and crossings through a video, so that each gives one event however often it is detected.

Association is by position, not by id: junctions have none, and a switch that is detected again gets a new one.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from railpath.applications.review.events import Event, EventInterval, EventKind, Timestamp
from railpath.geometry.polylines import compute_arc_lengths, compute_norms, project_onto_polyline
from railpath.structures.arrays import Array
from railpath.structures.scene import Junction, Rails, Scene, Side
from railpath.tracking.association import associate_detections

TIMEOUT_S = 3.0
NEAR_TIMEOUT_S = 1.2
"""In the cab view, a junction that disappears near the bottom of the image has most likely been passed."""
SUPPORT_DECAY_S = 0.5
MIN_DURATION_S = 0.25
"""A junction that is detected for less is a false positive."""
MAX_OFFSET_GAUGES = 0.75
"""Between a junction and the route that it lies on."""
MAX_PASSING_DISTANCE_M = 50.0
"""In the cab view, a junction that never comes this near was not passed."""
LOG_DISTANCE_TOLERANCE = 0.6
"""The noise in the logarithm of a junction's distance. A toe's position along the track is imprecise."""
MAX_TRAIN_SPEED_M_S = 40.0
POSITION_TOLERANCE_GAUGES = 4.0
MAX_FLIGHT_SPEED = 0.8
FLIGHT_SPEED_TOLERANCE = 0.15
"""Both in image sizes a second. The first applies until the speed is estimated, and the second after that."""
BORDER_FRACTION = 0.02
BORDER_WEIGHT = 0.25
"""Routes that enter the image separately have their switch on its border, which is weak evidence of a switch."""
BEST_VIEW_FRACTION = 0.2
"""In the cab view, a switch is most visible at this fraction of the image height above the bottom."""
SETTING_DECAY = 0.8
"""The weight that earlier blade classifications keep at each new one, since later ones are nearer."""


@dataclass(frozen=True, eq=False)
class Observation:
    kind: EventKind
    point: Array
    gauge_px: float
    is_on_first_route: bool = True
    set: Side | None = None

    def estimate_distance_m(self, scene: Scene) -> float:
        """For the cab view. Assumes standard gauge and a field of view of 70 degrees."""
        return scene.width / self.gauge_px


class TrackedJunction:
    """The observations of one switch or crossing."""

    def __init__(self, scene: Scene, observation: Observation) -> None:
        self.interval = EventInterval(Timestamp.from_scene(scene))
        self.first = observation
        self.last = observation
        self.min_distance_m = math.inf
        self.kind_counts: Counter[EventKind] = Counter()
        self.setting_score = 0.0
        """Positive if the blades were classified as set left, and negative for right."""
        self.timeout_s = TIMEOUT_S
        self._support = 0.0

    def compute_support(self, timestamp: Timestamp) -> float:
        """Returns the exponentially decayed number of observations."""
        return self._support * math.exp(-self.interval.compute_gap_s(timestamp) / SUPPORT_DECAY_S)

    def add_observation(self, scene: Scene, observation: Observation) -> None:
        timestamp = Timestamp.from_scene(scene)
        self.last = observation
        self._support = self.compute_support(timestamp) + 1
        self.min_distance_m = min(self.min_distance_m, observation.estimate_distance_m(scene))
        self.kind_counts[observation.kind] += 1
        if observation.set:
            self.setting_score = SETTING_DECAY * self.setting_score + (1 if observation.set == "left" else -1)
        x, y = observation.point / (scene.width, scene.height)
        if scene.view == "cab":
            priority = -abs(1 - BEST_VIEW_FRACTION - y)
            weight = BORDER_WEIGHT if y > 1 - BORDER_FRACTION else 1.0
            self.timeout_s = NEAR_TIMEOUT_S if y > 1 - BEST_VIEW_FRACTION else TIMEOUT_S
        else:
            priority = -math.hypot(x - 0.5, y - 0.5)
            weight = 1.0
        self.interval.add_frame(timestamp, priority, weight=weight)

    def compute_cost(self, scene: Scene, observation: Observation) -> float:
        """Returns the association cost, which is below 1 if `observation` can be of this junction.

        Support lowers the cost, so that a false or passed junction does not take a switch's observations.
        """
        error = self._compute_error(scene, observation)
        return (1 + error) / (2 + self.compute_support(Timestamp.from_scene(scene))) if error < 1 else math.inf

    def _compute_error(self, scene: Scene, observation: Observation) -> float:
        """Returns the deviation from the predicted position, as a multiple of its tolerance."""
        elapsed_s = self.interval.compute_gap_s(Timestamp.from_scene(scene))
        if scene.view == "cab":
            last_m = self.last.estimate_distance_m(scene)
            distance_m = observation.estimate_distance_m(scene)
            reachable_m = min(max(distance_m, last_m - MAX_TRAIN_SPEED_M_S * elapsed_s), last_m)
            return abs(math.log(distance_m / reachable_m)) / LOG_DISTANCE_TOLERANCE
        duration_s = (self.interval.last.time or 0.0) - (self.interval.first.time or 0.0)
        has_speed = duration_s >= MIN_DURATION_S
        velocity_px_s = (self.last.point - self.first.point) / duration_s if has_speed else 0.0
        tolerance_px_s = max(scene.width, scene.height) * (FLIGHT_SPEED_TOLERANCE if has_speed else MAX_FLIGHT_SPEED)
        error_px = math.hypot(*(observation.point - self.last.point - velocity_px_s * elapsed_s))
        return error_px / (POSITION_TOLERANCE_GAUGES * observation.gauge_px + tolerance_px_s * elapsed_s)

    def to_event(self, source: str) -> Event:
        [(kind, _)] = self.kind_counts.most_common(1)
        if kind != "switch" or not self.setting_score:
            return self.interval.to_event(kind, source)
        return self.interval.to_event(kind, source, "left" if self.setting_score > 0 else "right")


class JunctionEventCollector:
    """Takes the scenes of one video in order."""

    def __init__(self) -> None:
        self._junctions: list[TrackedJunction] = []
        self._active: list[TrackedJunction] = []
        self._requires_passing = False
        self._previous: Timestamp | None = None

    def add_scene(self, scene: Scene) -> None:
        self._requires_passing = scene.view == "cab" and scene.time is not None
        timestamp = Timestamp.from_scene(scene)
        self._active = [
            junction
            for junction in self._active
            if junction.interval.is_open(self._previous, timestamp, junction.timeout_s)
        ]
        self._previous = timestamp
        observations = _list_cab_observations(scene) if scene.view == "cab" else _list_overhead_observations(scene)
        matches, _ = associate_detections(
            observations, self._active, lambda observation, junction: junction.compute_cost(scene, observation), 1
        )
        for observation, junction in zip(observations, matches):
            if junction is None:
                junction = TrackedJunction(scene, observation)
                self._active.append(junction)
                self._junctions.append(junction)
            junction.add_observation(scene, observation)

    def iterate_events(self, source: str, mean_step_s: float) -> Iterator[Event]:
        """`mean_step_s` is the mean time between consecutive records."""
        for junction in self._junctions:
            was_passed = junction.min_distance_m <= MAX_PASSING_DISTANCE_M and junction.last.is_on_first_route
            duration_s = junction.interval.weighted_frame_count * mean_step_s
            if duration_s >= MIN_DURATION_S and (was_passed or not self._requires_passing):
                yield junction.to_event(source)


def _list_overhead_observations(scene: Scene) -> list[Observation]:
    observations = []
    for junction in scene.junctions if scene.tracks else []:
        _, gauge_px = min(_measure_offset(track, junction.point) for track in scene.tracks)
        observations.append(Observation(junction.kind, junction.point, gauge_px))
    return observations


def _list_cab_observations(scene: Scene) -> list[Observation]:
    """Returns the facing switches, and the other junctions on the first route."""
    if not scene.paths:
        return []
    others: list[Observation] = []
    for junction in scene.junctions:
        offset_gauges, gauge_px = _measure_offset(scene.paths[0], junction.point)
        is_distinct = all(math.dist(junction.point, other.point) > gauge_px / 4 for other in others)
        if offset_gauges <= MAX_OFFSET_GAUGES and is_distinct:
            others.append(Observation(_classify_junction(junction, scene, gauge_px), junction.point, gauge_px))
    facing = []
    for switch in scene.switches:
        _, gauge_px = min(_measure_offset(path, switch.point) for path in scene.paths)
        facing.append(Observation("switch", switch.point, gauge_px, 0 in switch.paths, switch.set))
        # A facing switch is also in scene.junctions, where its point is not smoothed.
        duplicates = [other for other in others if abs(math.log(other.gauge_px / gauge_px)) < LOG_DISTANCE_TOLERANCE]
        if duplicates:
            others.remove(_find_nearest(duplicates, switch.point))
    return facing + others


def _find_nearest(observations: list[Observation], point: Array) -> Observation:
    return min(observations, key=lambda observation: math.dist(observation.point, point))


def _classify_junction(junction: Junction, scene: Scene, gauge_px: float) -> EventKind:
    """A switch is facing if a track starts at it, even if that track is too short to form a route."""
    if junction.kind == "crossing":
        return "crossing"
    starts = [track.center[0] for track in scene.tracks[1:] if track.id in junction.tracks]
    is_facing = any(math.dist(start, junction.point) < gauge_px / 2 for start in starts)
    return "switch" if is_facing else "trailing switch"


def _measure_offset(line: Rails, point: Array) -> tuple[float, float]:
    """Returns the distance from `point` to the centerline in gauges, and the gauge there in pixels."""
    center = line.center
    projection = project_onto_polyline(center, point[None], beyond=False)[0]
    arc_lengths_px = compute_arc_lengths(center)
    # The projection lies on the segment whose length equals the sum of its ends' distances to the projection.
    distances_px = compute_norms(center - projection)
    segment_index = (distances_px[:-1] + distances_px[1:] - np.diff(arc_lengths_px)).argmin()
    arc_length_px = arc_lengths_px[segment_index] + distances_px[segment_index]
    gauges_px = compute_norms(line.right - line.left)
    gauge_px = max(float(np.interp(arc_length_px, arc_lengths_px, gauges_px)), 1.0)
    return math.dist(point, projection) / gauge_px, gauge_px
