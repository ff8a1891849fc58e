"""How far the route was checked and found free."""

import numpy as np

from railpath.applications.warning.classifier import ClearanceClassifier
from railpath.applications.warning.corridor import Corridor
from railpath.geometry.polylines import find_true_runs
from railpath.structures.obstacle import Obstacle

OBSTACLE_DISTANCE_FACTOR = 0.9
"""The route is clear to this fraction of an obstacle's distance, which allows for the error in its bottom row."""
MIN_HIDDEN_GAUGES = 0.15
"""The image height of inferred rails, in gauges, from which they could hide an object of 0.5 m."""


def compute_clear_distance_m(classifier: ClearanceClassifier, end_row: float, obstacles: list[Obstacle]) -> float:
    """Returns the distance to the first of: `end_row`, hidden rails, and an obstacle that may foul the route."""
    distances_m = []
    for corridor in classifier.possible_corridors:
        distances_m.append(corridor.compute_row_distance_m(max(end_row, _find_visible_end_row(corridor))))
        for obstacle in obstacles:
            if obstacle.status_on_route in ("fouls", "unknown"):
                distances_m.append(OBSTACLE_DISTANCE_FACTOR * corridor.compute_row_distance_m(obstacle.box[3]))
    return min(distances_m)


def _find_visible_end_row(corridor: Corridor) -> float:
    rails = corridor.rails
    rows = rails.center[:, 1]
    if rails.seen is None:
        return float(rows[-1])
    gauges_px = abs(rails.right[:, 0] - rails.left[:, 0])
    for start, stop in find_true_runs(~rails.seen):
        # Rails that leave the image at its bottom or side are inferred there, but hidden by nothing.
        if start > 0 and rows[start] - rows[stop - 1] >= MIN_HIDDEN_GAUGES * gauges_px[start]:
            return float(rows[start])
    return float(rows[np.flatnonzero(rails.seen).max(initial=0)])
