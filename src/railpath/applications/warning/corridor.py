"""The space that a train needs along one route, with the gauge in each row as the ruler."""

from dataclasses import dataclass

import numpy as np

from railpath.geometry.camera import Camera
from railpath.geometry.curves import fit_circle
from railpath.geometry.polylines import fit_weighted_line, interpolate_x_at_rows
from railpath.structures.arrays import Array
from railpath.structures.scene import Path, Rails

UNSEEN_TURN_RAD = 0.03
UNSEEN_RADIUS_M = 150.0
"""Past its visible end, a route may turn off by this angle, and then curve this tightly."""
ROW_ERROR = 0.004
"""Between the row of a box's foot and that of the route beside it, in focal lengths."""
BEND_RAD = 0.3
"""A route that has turned this far runs nearly along the rows, where it is easily misread."""
END_ROWS = 0.015
"""In focal lengths. So near its end, a curve may flatten out along the rows instead of running on as it is drawn."""
DEPTH_RATIO = 2.5
"""Where no rails show the ground, a crest or a roll can make a position seem this many times nearer than it is."""
CARRIED_UNCERTAINTY_M = 0.5
MIN_WIDTH_RATIO = 0.75
"""A gauge below this fraction of what perspective allows is misread, as where a vehicle's edge is taken for a rail."""


@dataclass(frozen=True)
class LevelView:
    """The image that a level pinhole camera would take, in focal lengths. Each row lies at one distance."""

    camera: Camera

    def __call__(self, pixels: Array) -> Array:
        rays = self.camera.compute_rays(pixels)
        return -rays[:, 1:] / np.maximum(rays[:, :1], 1e-3)


class Corridor:
    """One route in the level view. Past its visible end it runs on as it was going, up to the horizon."""

    def __init__(self, rails: Rails, view: LevelView, gauge_m: float) -> None:
        self.rails = rails
        self.is_set = isinstance(rails, Path) and rails.set
        self._view = view
        self.gauge_m = gauge_m
        left = view(rails.left)
        right = view(rails.right)
        self.center = view(rails.center)
        rows = self.center[:, 1]
        widths = np.maximum(abs(interpolate_x_at_rows(right, rows) - interpolate_x_at_rows(left, rows)), 1e-6)
        self._end_column, self.end_row = self.center[rows.argmin()].tolist()
        self._rows = rows[::-1]
        # Each point counts for the rows that it spans, so that the dense far end does not dominate.
        weights = abs(np.gradient(rows)) + 1e-12
        cosines = np.ones_like(rows)
        # A row cuts a curve obliquely, and so wider than its gauge. The first pass gives the headings.
        for _ in range(2):
            self._cosines = cosines[::-1]
            self._perspective = fit_weighted_line(rows, widths * cosines, weights)
            forward_m = self._compute_planar_distance_m(rows)
            points_m = np.column_stack([forward_m, forward_m * self.center[:, 0]])
            error_m = 0.02 + 0.004 * forward_m
            self._circle = fit_circle(points_m, error_m)
            cosines = np.sqrt(1 - self._circle.compute_heading_sines(forward_m) ** 2)
        self._widths = widths[::-1] * self._cosines
        self._end_m = float(self._compute_planar_distance_m(self.end_row))
        # The far half may be misread, or may be where a curve begins.
        halves = np.array_split(np.arange(len(rows)), 2)
        self._half_circles = [fit_circle(points_m[half], error_m[half]) for half in halves]

    def compute_distance_m(self, rows: Array | float) -> Array:
        """How far ahead the ground in each row is; infinite from the horizon up."""
        is_seen = (self._rows[0] <= rows) & (rows <= self._rows[-1])
        widths = np.where(is_seen, np.interp(rows, self._rows, self._widths), self._predict_width(rows))
        return np.divide(self.gauge_m, widths, out=np.full_like(widths, np.inf), where=widths > 1e-6)

    def compute_row_distance_m(self, image_row: float) -> float:
        """Returns the distance of the route in a row of the image, and no more than that of its end."""
        rows = self.rails.center[::-1, 1]
        return float(self.compute_distance_m(np.interp(image_row, rows, self._rows)))

    def find_row_at(self, distance_m: float) -> float:
        """The inverse of `compute_row_distance_m`."""
        inverse_distances = np.maximum.accumulate(self._widths / self.gauge_m)
        return round(float(np.interp(1 / max(distance_m, 1e-6), inverse_distances, self.rails.center[::-1, 1])), 2)

    @property
    def camera_height_m(self) -> float:
        """Above the rail heads, as the perspective implies."""
        return self.gauge_m / max(self._perspective[0], 1e-6) * self._pitch_cosine

    def compute_plane_distances_m(self, pixels: Array) -> Array:
        """Returns how far ahead (N, 2) `pixels` meet the plane of the rail heads, up to a constant."""
        return self._compute_planar_distance_m(self._view(pixels)[:, 1]) / self._pitch_cosine

    @property
    def _pitch_cosine(self) -> float:
        """Without a mount the view is pitched: its depths are along the optical axis, and its horizon is off center."""
        slope, at_zero = self._perspective
        return float(1 / np.hypot(1, at_zero / max(slope, 1e-6)))

    def compute_offsets_m(self, columns: Array | float, rows: Array) -> Array:
        """From the centerline to ground points below the horizon, positive to the right."""
        forward_m = self.compute_distance_m(rows)
        center_m = forward_m * interpolate_x_at_rows(self.center, rows)
        if (is_past := rows < self.end_row).any():
            onward_m = self._circle.compute_left_m(forward_m) - self._circle.compute_left_m(self._end_m)
            center_m = np.where(is_past, self._end_m * self._end_column + onward_m, center_m)
        return (forward_m * columns - center_m) * np.interp(rows, self._rows, self._cosines)

    def compute_uncertainty_m(self, row: float) -> float:
        """How far the route may lie from where `compute_offsets_m` takes it to be, in one row."""
        forward_m = float(self.compute_distance_m(row))
        if self.gauge_m / forward_m < MIN_WIDTH_RATIO * self._predict_width(row):
            return np.inf
        unseen_m = max(forward_m - self._end_m, 0) if row < self.end_row else 0
        turning_m = UNSEEN_TURN_RAD * unseen_m + unseen_m**2 / (2 * UNSEEN_RADIUS_M)
        if unseen_m:
            # A curve may also end where it goes out of sight.
            end_m, step_m, onward_m = self._circle.compute_left_m(self._end_m + np.array([0, 1, unseen_m]))
            turning_m = max(turning_m, abs(onward_m - end_m - unseen_m * (step_m - end_m)))
        # Far round a curve the route runs nearly along the rows, so one row more or less moves it a long way.
        planar_m = float(self._compute_planar_distance_m(row))
        depth_error_m = ROW_ERROR * self._perspective[0] * planar_m**2 / self.gauge_m
        curving_m = abs(self._circle.curvature * planar_m * depth_error_m)
        return turning_m + curving_m + CARRIED_UNCERTAINTY_M * self.rails.carried

    def may_curve_into(self, column: float, row: float) -> bool:
        """Whether a curve may come to this column, where it is not reliably seen, at a depth that the row allows."""
        planar_m = float(self._compute_planar_distance_m(row))
        for curve in self._half_circles:
            if row < self.end_row + END_ROWS or abs(curve.curvature) * planar_m > BEND_RAD:
                depths_m = np.linspace(planar_m, DEPTH_RATIO * self._compute_planar_distance_m(row - ROW_ERROR), 8)
                is_inside = curve.curvature * (column * depths_m - curve.compute_left_m(depths_m)) > 0
                if is_inside[0] and not is_inside.all():
                    return True
        return False

    def _compute_planar_distance_m(self, rows: Array | float) -> Array:
        """How far ahead each row is, if the ground is a plane."""
        return self.gauge_m / np.maximum(self._predict_width(rows), 1e-6)

    def _predict_width(self, rows: Array | float) -> Array:
        slope, at_zero = self._perspective
        return slope * rows + at_zero
