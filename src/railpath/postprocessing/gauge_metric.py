"""How lengths are measured in each view. The rest of the decoder calls a metric and is independent of the view."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from railpath.structures.arrays import Array, Indices, Mask, Points, Size, to_pairs
from railpath.structures.centerline import Centerline
from railpath.structures.pixel_grid import is_inside_image

FOCAL_LENGTH_RATIO = 0.85
"""Focal length of a typical lens over the longer image side. Only approximate distances depend on it."""
PRIOR_GAUGE_GROWTH, PRIOR_WEIGHT = 0.6, 40
"""The gauge growth at a typical camera height, and its weight in squared rows."""
MIN_GAUGE_GROWTH = 0.075
HORIZONTAL_WIDTH_PX = 10.0
"""Cab view: the width of a track that is horizontal in the image, where the network locates its ridge less well."""
OVERHANG_PX = 2.5
"""A point that is farther beyond a line's end has no projection on it."""


class Projection(NamedTuple):
    """Of some points onto a line."""

    nearest: Indices
    """The line's point that corresponds to each."""
    offset_px: Array
    """Signed distance from the line, in the direction in which the metric measures the gauge."""
    normal_fraction: Array
    """The fraction of offset_px that is normal to the line."""
    is_beyond: Mask


@dataclass(frozen=True)
class GaugeMetric:
    """Overhead view: isotropic, with the gauge normal to the track."""

    size: Size
    growth: float = 0.0
    """Increase of gauge_px per row."""
    searched_fraction: float = 1.0
    """The fraction of the image on which the network ran."""
    along_rows: ClassVar[bool] = False
    """If true, corresponding rail points share a row, and every line runs from near to far."""

    @property
    def searched_side_px(self) -> float:
        """The side of a square with the searched area."""
        return math.sqrt(math.prod(self.size) * self.searched_fraction)

    def is_near_border(self, points: Points, margin_px: float) -> Mask:
        return ~is_inside_image(to_pairs(points), self.size, -margin_px)

    def compute_gauge_direction(self, direction: Any) -> Any:
        """Returns unit vectors from the left rail to the right rail."""
        return 1j * np.sign(direction)

    def compute_width_px(self, gauge_px: Any, direction: Any) -> Any:
        """Returns the rail distance normal to a track with this unit `direction`."""
        return gauge_px

    def compute_length_px(self, gauge_px: Any) -> Any:
        """Returns the apparent length of one gauge of track."""
        return gauge_px

    def compute_magnification(self, line: Centerline) -> Array:
        """Returns the perspective scale at each point of `line`, relative to its first point."""
        rows_px = line.points.imag - line.points.imag[0]
        return np.maximum(1 + self.growth * rows_px / line.gauge_px[0], 0)

    def project_points(self, line: Points, points: Points) -> Projection:
        stride = 3
        vertices = np.concatenate([line[:-1:stride], line[-1:]])
        nearest = abs(points[:, None] - vertices).argmin(axis=1)
        direction = np.sign(vertices.take(nearest + 1, mode="clip") - vertices.take(nearest - 1, mode="clip") + 1e-9)
        relative = (points - vertices[nearest]) / direction
        is_before = (nearest == 0) & (relative.real < -OVERHANG_PX)
        is_after = (nearest == len(vertices) - 1) & (relative.real > OVERHANG_PX)
        steps = np.round(relative.real / (abs(line[1] - line[0]) + 1)).astype(np.intp).clip(-1, 1)
        index = (nearest * stride + steps).clip(0, len(line) - 1)
        return Projection(index, relative.imag, np.ones(len(points)), is_before | is_after)

    def compute_steps_px(self, points: Points) -> Array:
        """Returns the advance from each point to the next."""
        return np.abs(points[1:] - points[:-1])

    def compute_sample_step_px(self, line: Centerline) -> float:
        """Returns the spacing of the points at which rails are fitted."""
        return min(max(line.gauge_px.item(len(line) // 2) / 8, 3), 6)

    def compute_arc_gauges(self, line: Centerline) -> Array:
        """Returns the ground distance from the first point of `line` to each point."""
        arc_gauges = np.zeros(len(line))
        gauge_px = np.sqrt(line.gauge_px[1:] * line.gauge_px[:-1])
        np.cumsum(self.compute_steps_px(line.points) / self.compute_length_px(gauge_px), out=arc_gauges[1:])
        return arc_gauges


@dataclass(frozen=True)
class CabGaugeMetric(GaugeMetric):
    """Cab view: the gauge is measured along the row, and distance is inversely proportional to it."""

    ego_entry: complex | None = None
    """Where the ego track enters the image, if the camera's mount is known."""
    along_rows: ClassVar[bool] = True

    @classmethod
    def from_segments(cls, size: Size, segments: list[Centerline], ego_entry: complex | None = None) -> Self:
        """Takes the perspective from the longest segment."""
        return cls(size, fit_gauge_growth(max(segments, key=len)) if segments else 1.0, ego_entry=ego_entry)

    @property
    def expected_entry(self) -> complex:
        """`ego_entry`, or else the center of the bottom row."""
        return complex(self.size[0] / 2, self.size[1] - 1) if self.ego_entry is None else self.ego_entry

    def compute_gauge_direction(self, direction: Any) -> Any:
        return 1 + 0j

    def compute_width_px(self, gauge_px: Any, direction: Any) -> Any:
        return gauge_px * abs(direction.imag) + HORIZONTAL_WIDTH_PX * abs(direction.real)

    def compute_length_px(self, gauge_px: Any) -> Any:
        return gauge_px * gauge_px / (FOCAL_LENGTH_RATIO * max(self.size) * self.growth)

    def project_points(self, line: Points, points: Points) -> Projection:
        line_heights = -line.imag
        heights = -points.imag
        index = np.minimum(line_heights.searchsorted(heights - 1), len(line) - 1)
        direction = np.sign(line.take(index + 2, mode="clip") - line.take(index - 2, mode="clip") + 1e-9)
        overhang_px = heights - np.minimum(np.maximum(heights, line_heights[0]), line_heights[-1])
        steepness: Array = np.abs(direction.imag).astype(float, copy=False)
        # Linear extrapolation, since an oblique line moves many pixels in one row beyond its end.
        x = np.interp(heights, line_heights, line.real) + overhang_px * direction.real / (steepness + 1e-3)
        return Projection(index, points.real - x, steepness, abs(overhang_px) > OVERHANG_PX)

    def compute_steps_px(self, points: Points) -> Array:
        return abs(points.imag[1:] - points.imag[:-1])

    def compute_sample_step_px(self, line: Centerline) -> float:
        return 4.0


def fit_gauge_growth(line: Centerline) -> float:
    """Cab view: returns the increase of gauge_px per row, which is constant on level ground."""
    rows = line.points.imag
    rows = rows - rows.sum() / len(rows)
    growth = (rows @ line.gauge_px + PRIOR_WEIGHT * PRIOR_GAUGE_GROWTH) / (rows @ rows + PRIOR_WEIGHT)
    return max(float(growth), MIN_GAUGE_GROWTH)
