"""All lines of an image in shared arrays, so that their endpoints and neighbors are computed in one pass."""

from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from railpath.geometry.proximity import find_pairs_within
from railpath.postprocessing.config import DecoderConfig
from railpath.postprocessing.gauge_metric import GaugeMetric
from railpath.structures.arrays import Array, Indices, Mask, Points
from railpath.structures.centerline import Centerline

SPARSE_STEP_GAUGES = 0.15
_WINDOW_FRACTIONS = np.linspace(0, 1, 12)
_MEAN_WEIGHTS = np.full(len(_WINDOW_FRACTIONS), 1 / len(_WINDOW_FRACTIONS))
_SLOPE_WEIGHTS = 0.5 - _WINDOW_FRACTIONS


class Rays(NamedTuple):
    """Straight lines that were fitted to parts of the lines."""

    point: Points
    direction: Points
    """Unit vectors that point away from the fitted part."""
    gauge_px: Array


class LineSet:
    """Endpoint 2n is the first point of line n, and endpoint 2n + 1 is its last point."""

    def __init__(self, lines: list[Centerline], metric: GaugeMetric, config: DecoderConfig) -> None:
        self.lines = lines
        self.metric = metric
        self.config = config
        self.joined = Centerline.concatenate(lines)
        bounds = np.array([0, *accumulate(map(len, lines))])
        self.first_indices = bounds[:-1]
        self.last_indices = bounds[1:] - 1

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def arc_px(self) -> Array:
        """Arc length along `joined`. It increases monotonically across all lines."""
        arc_px = np.zeros(len(self.joined))
        np.cumsum(abs(self.joined.points[1:] - self.joined.points[:-1]), out=arc_px[1:])
        return arc_px

    @cached_property
    def length_px(self) -> Array:
        return self.arc_px[self.last_indices] - self.arc_px[self.first_indices]

    @cached_property
    def weighted_length_px(self) -> Array:
        """Each line's length, weighted by score."""
        return self.integrate_values(self.joined.score)

    @cached_property
    def mean_scores(self) -> Array:
        """`Centerline.mean_score` of each line."""
        weights = self.joined.score * self.joined.gauge_px
        totals = np.add.reduceat(weights * self.joined.score, self.first_indices)
        return totals / (np.add.reduceat(weights, self.first_indices) + 1e-9)

    @cached_property
    def line_indices(self) -> Indices:
        """For each point of `joined`, the index of its line."""
        return np.arange(len(self)).repeat(self.last_indices - self.first_indices + 1)

    @cached_property
    def endpoint_indices(self) -> Indices:
        """For each endpoint, its index in `joined`."""
        return np.array([self.first_indices, self.last_indices]).T.ravel()

    @cached_property
    def sparse_indices(self) -> Indices:
        """Indices into `joined` of the endpoints, and of points about SPARSE_STEP_GAUGES apart."""
        steps_gauges = (self.arc_px[1:] - self.arc_px[:-1]) / self.joined.gauge_px[1:]
        cells = (steps_gauges.cumsum() / SPARSE_STEP_GAUGES).astype(np.intp)
        is_kept = np.ones(len(self.joined), bool)
        is_kept[2:] = cells[1:] > cells[:-1]
        is_kept[self.endpoint_indices] = True
        return is_kept.nonzero()[0]

    @cached_property
    def endpoints(self) -> Rays:
        """Fitted over a window, since single points are noisy."""
        window_px = np.minimum(self.compute_window_px(self.endpoint_indices), self.length_px.repeat(2))
        window_px[1::2] *= -1
        return self.fit_rays(self.arc_px[self.endpoint_indices], window_px)

    @cached_property
    def is_at_border(self) -> Mask:
        """For each endpoint, whether its line leaves the image there."""
        return self.metric.is_near_border(self.joined.points[self.endpoint_indices], self.config.border_px)

    def integrate_values(self, values: np.ndarray) -> Array:
        """Returns the integral of per-point `values` along each line."""
        weighted = np.zeros(len(values))
        steps_px = self.metric.compute_steps_px(self.joined.points)
        steps_px += self.config.lateral_length_weight * (self.arc_px[1:] - self.arc_px[:-1] - steps_px)
        weighted[1:] = steps_px * np.minimum(values[1:], values[:-1])
        weighted[self.first_indices] = 0
        return np.add.reduceat(weighted, self.first_indices)

    def compute_window_px(self, indices: Indices) -> Array:
        """Returns the length over which a direction is fitted at these points of `joined`."""
        length_px = self.metric.compute_length_px(self.joined.gauge_px[indices])
        return self.config.direction_window_px + self.config.direction_window_gauges * length_px

    def fit_rays(self, start_px: Array, window_px: Array) -> Rays:
        """Fits a straight line to the points from arc length `start_px` to `start_px + window_px`."""
        arc_px = start_px[..., None] + window_px[..., None] * _WINDOW_FRACTIONS
        samples = np.interp(arc_px, self.arc_px, self.joined.points)
        center = samples @ _MEAN_WEIGHTS
        direction = np.sign(samples @ _SLOPE_WEIGHTS + 1e-9)
        to_start = direction * ((samples[..., 0] - center) / direction).real
        gauge_px = np.interp(arc_px, self.arc_px, self.joined.gauge_px) @ _MEAN_WEIGHTS
        return Rays(center + to_start, direction, np.maximum(gauge_px + self.metric.growth * to_start.imag, 1))

    def find_neighbors(self) -> dict[int, dict[int, int]]:
        """Maps each endpoint to the other lines within contact_gauges, nearest first, and each to its nearest point."""
        points = self.joined.points
        endpoints = points[self.endpoint_indices]
        width_px = self.metric.compute_width_px(self.endpoints.gauge_px, self.endpoints.direction)
        # The points of an oblique line are far apart.
        step_px = abs(endpoints - points[np.array([self.first_indices + 1, self.last_indices - 1]).T.ravel()])
        radius_px = self.config.contact_gauges * width_px + self.config.noise_px + step_px / 2
        sources, targets = find_pairs_within(endpoints, points, radius_px)
        pairs = (self.line_indices[targets] != sources // 2).nonzero()[0]
        pairs = pairs[abs(points[targets[pairs]] - endpoints[sources[pairs]]).argsort()]
        # The first pair of each endpoint and line is the nearest one.
        keys = sources[pairs] * len(self) + self.line_indices[targets[pairs]]
        pairs = pairs[np.sort(np.unique(keys, return_index=True)[1])]
        target_lines = self.line_indices[targets[pairs]]
        target_indices = targets[pairs] - self.first_indices[target_lines]
        neighbors: dict[int, dict[int, int]] = {}
        for endpoint, line, index in zip(sources[pairs].tolist(), target_lines.tolist(), target_indices.tolist()):
            neighbors.setdefault(endpoint, {})[line] = index
        return neighbors

    def get_line_from(self, endpoint: int) -> Centerline:
        """Returns the line of `endpoint`, ordered to start there."""
        line = self.lines[endpoint // 2]
        return line[::-1] if endpoint % 2 else line

    def replace_lines(self, lines: list[Centerline]) -> LineSet:
        """Returns a set of other `lines` with the same metric and config."""
        return LineSet(lines, self.metric, self.config)
