"""Circles fitted to a track's centerline in plan view: x forward and y left, in metres."""

import math
from typing import NamedTuple

import numpy as np

from railpath.structures.arrays import Array

CIRCLE_RANGE_M = 80.0
"""At this distance, a track typically deviates by 1 m from its initial circle."""
MAX_HEADING_SINE = 0.96
"""A centerline is a function of x, so its heading must stay under 90°."""
_PRIOR_PRECISION = np.diag(np.array([100, 10, 0.1]) ** -2)
"""A weak zero-mean prior on the offset, the slope and the curvature, for points that do not constrain them."""


class Circle(NamedTuple):
    offset_m: float
    """y at x = 0."""
    heading_rad: float
    """At x = 0, positive to the left."""
    curvature: float
    """In 1 / m, positive to the left."""

    def compute_heading_sines(self, forward_m: Array | float) -> Array:
        """Returns sin(heading) at each x in `forward_m`. The line continues straight from MAX_HEADING_SINE on."""
        return np.clip(math.sin(self.heading_rad) + self.curvature * forward_m, -MAX_HEADING_SINE, MAX_HEADING_SINE)

    def compute_left_m(self, forward_m: Array | float) -> Array:
        """Returns y at each x in `forward_m`."""
        headings_rad = np.arcsin(self.compute_heading_sines(forward_m))
        curved_m = (np.sin(headings_rad) - math.sin(self.heading_rad)) / (self.curvature or 1)
        chords_rad = (self.heading_rad + headings_rad) / 2
        return self.offset_m + curved_m * np.tan(chords_rad) + (forward_m - curved_m) * np.tan(headings_rad)


def fit_circle(points_m: Array, sigmas_m: Array) -> Circle:
    """Returns the least-squares circle or straight line through `points_m`, whose lateral errors are `sigmas_m`."""
    x = points_m[:, 0]
    y = points_m[:, 1]
    # y = offset + slope·x + quadratic·(x² + y²)/2 is a circle.
    design = np.column_stack([np.ones_like(x), x, (x**2 + y**2) / 2])
    weighted = design.T / sigmas_m**2
    offset_m, slope, quadratic = np.linalg.solve(weighted @ design + _PRIOR_PRECISION, weighted @ y).tolist()
    curvature = quadratic / math.sqrt(max(1 + slope**2 - 2 * offset_m * quadratic, 1e-6))
    return Circle(offset_m, math.atan(slope), curvature)


def fit_near_circle(points_m: Array, sigmas_m: Array) -> Circle:
    """Returns the circle under the vehicle. Far points get less weight, since the curvature may change before them."""
    return fit_circle(points_m, np.hypot(sigmas_m, (points_m[:, 0] / CIRCLE_RANGE_M) ** 3))
