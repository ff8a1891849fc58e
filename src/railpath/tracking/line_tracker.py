"""Tracks and smooths lines (tracks or routes) from frame to frame."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

import numpy as np

from railpath.geometry.polylines import compute_norms, project_onto_polyline
from railpath.structures.arrays import Array
from railpath.structures.scene import Rails, Scene
from railpath.tracking.association import associate_detections

MAX_AGE_S = 0.5
"""A line that is not detected for longer than this is dropped."""
TIME_CONSTANT_S = 0.16
MAX_MATCH_GAUGES = 0.45
"""Lines of consecutive frames match if their mean distance is under this."""
JUMP_GAUGES = 0.06
JUMP_FRACTION = 0.002
"""A residual of `JUMP_GAUGES` plus this fraction of the image size bypasses the filter, if it occurs twice in a row."""
MIN_HIT_COUNT = 3
"""What was detected in fewer frames may be a false positive."""
MIN_OVERLAP_FRACTION = 0.3
COMPARED_POINT_COUNTS = {"cab": 16, "overhead": 6}


@dataclass(eq=False)
class LineHistory[Line: Rails]:
    line: Line
    time_s: float
    velocity_px_s: Array = field(default_factory=lambda: np.zeros((2, 1, 2)))
    """(2, N, 2), for each point of both rails."""
    hit_count: int = 1
    jump: float = 0.0
    """The last frame's mean squared residual, from 0 to 1 at the jump threshold."""


@dataclass
class LineTracker[Line: Rails]:
    detected: list[LineHistory[Line]] = field(default_factory=list)
    """The lines of the last frame, in its order."""
    missed: list[LineHistory[Line]] = field(default_factory=list)
    ids: Iterator[int] = field(default_factory=count)

    def reset(self) -> None:
        self.detected = []
        self.missed = []

    def update(self, lines: list[Line], scene: Scene) -> None:
        """Matches and filters the `lines` of the next frame, `scene`."""
        now_s = scene.time or 0.0
        histories = [history for history in self.detected + self.missed if now_s - history.time_s <= MAX_AGE_S]
        compute_cost = partial(compute_distance_gauges, scene=scene)
        matches, self.missed = associate_detections(
            lines, histories, lambda line, history: compute_cost(line, history.line), MAX_MATCH_GAUGES
        )
        self.detected = [
            _filter_line(line, history, scene) if history else LineHistory(replace(line, id=next(self.ids)), now_s)
            for line, history in zip(lines, matches)
        ]

    def get_lines(self) -> list[Line]:
        return [history.line for history in self.detected]

    def get_carried_lines(self) -> list[Line]:
        """Returns the confirmed lines that were missed most recently."""
        latest_s = max((history.time_s for history in self.missed), default=0)
        return [
            replace(history.line, carried=True)
            for history in self.missed
            if history.time_s == latest_s and history.hit_count >= MIN_HIT_COUNT
        ]

    def swap_ids(self, first_id: int, second_id: int) -> None:
        swapped = {first_id: second_id, second_id: first_id}
        for history in self.detected + self.missed:
            if history.line.id in swapped:
                # Scenes that were already returned must not change.
                history.line = replace(history.line, id=swapped[history.line.id])


def compute_distance_gauges(line: Rails, previous: Rails, scene: Scene) -> float:
    """Returns the mean distance between two lines, or infinity if they overlap by under `MIN_OVERLAP_FRACTION`."""
    step = max(len(line.left) // COMPARED_POINT_COUNTS[scene.view], 1)
    left = line.left[::step]
    right = line.right[::step]
    points = (left + right) / 2
    center = previous.center
    if scene.view == "overhead":
        distances_px = compute_norms(project_onto_polyline(center, points) - points)
    else:
        distances_px = abs(np.interp(points[:, 1], center[::-1, 1], center[::-1, 0], np.nan, np.nan) - points[:, 0])
    distances = distances_px / (compute_norms(right - left) + 2)
    overlapping = distances[np.isfinite(distances)]
    return overlapping.sum() / len(overlapping) if len(overlapping) > MIN_OVERLAP_FRACTION * len(points) else np.inf


def _project_onto_rails(rails: Array, measured: Array, scene: Scene) -> Array:
    """Returns the point of `rails` that lies across the track from each point of `measured`. Both are (2, N, 2).

    In the cab view, rows beyond the ends of `rails` keep the offset at the end, so that no step forms.
    """
    if scene.view == "overhead":
        return np.array([project_onto_polyline(rail, points) for rail, points in zip(rails, measured)])
    projected = measured.copy()
    for (rail_x, rail_y), (x, y) in zip(rails[:, ::-1].mT, projected[:, ::-1].mT):
        rows = np.minimum(np.maximum(y, rail_y[0]), rail_y[-1])
        x += np.interp(rows, rail_y, rail_x) - np.interp(rows, y, x)
    return projected


def _filter_line[Line: Rails](line: Line, history: LineHistory[Line], scene: Scene) -> LineHistory[Line]:
    """An alpha-beta filter across the track. It predicts a constant velocity, so that it does not lag in a curve."""
    now_s = scene.time or 0.0
    elapsed_s = max(now_s - history.time_s, 1e-3)
    measured = np.array([line.left, line.right])
    previous_rails = np.array([history.line.left, history.line.right])
    previous = _project_onto_rails(previous_rails, measured, scene)
    predicted = _project_onto_rails(previous_rails + history.velocity_px_s * elapsed_s, measured, scene)
    residual = measured - predicted

    jump_px = JUMP_GAUGES * compute_norms(line.right - line.left) + JUMP_FRACTION * max(scene.width, scene.height)
    jump = np.minimum((np.maximum(*compute_norms(residual)) / jump_px) ** 2, 1)[:, None]
    bypass = np.minimum(jump, history.jump)

    alpha = 1 - math.exp(-elapsed_s / TIME_CONSTANT_S)
    beta = alpha**2 / (2 - alpha)
    left, right = predicted + (alpha + (1 - alpha) * bypass) * residual
    velocity_px_s = (predicted - previous + beta * residual) * ((1 - bypass**2) / elapsed_s)
    smoothed = replace(line, left=left, right=right, id=history.line.id)
    return LineHistory(smoothed, now_s, velocity_px_s, history.hit_count + 1, jump.sum() / len(jump))
