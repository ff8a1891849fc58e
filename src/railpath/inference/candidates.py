"""Track candidates: points at which a network found a ridge, with its direction and gauge."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import cv2
import numpy as np

from railpath.geometry.polylines import compute_length, compute_tangents, resample_polyline
from railpath.inference.scale_config import SCALE_CONFIG
from railpath.inference.scale_estimation import measure_gauge_px
from railpath.structures.arrays import Array, Mask, Points, Size, to_complex, to_pairs
from railpath.structures.maps import CENTER, COARSE, COS_DOUBLE, LOG_GAUGE, SIN_DOUBLE, TYPICAL_GAUGE_PX, Maps
from railpath.structures.pixel_grid import rescale_points
from railpath.structures.scene import Track

CELL_PX = 16
"""Maps are pooled to one candidate per cell of this side."""
TRACK_STEP_GAUGES = 2
RIDGE_WIDTH_PX = 1.8
"""The integral across a confident ridge, after `vote_exponent` is applied. It converts an area to a length."""


class Candidates(NamedTuple):
    points: Points
    orientations: Points
    """The angle is twice the track's direction, and the magnitude is the ridge's strength."""
    gauges_px: Array
    lengths_px: Array
    """The length of track that each stands for, weighted by confidence."""

    @classmethod
    def from_maps(cls, maps: Maps) -> Self:
        rows, columns = maps.shape.shape[1:]
        grid_size = (math.ceil(columns * COARSE / CELL_PX), math.ceil(rows * COARSE / CELL_PX))

        def pool_cells(layer: np.ndarray) -> np.ndarray:
            return cv2.resize(layer, grid_size, interpolation=cv2.INTER_AREA)

        center = cv2.resize(maps.lines[CENTER], (columns, rows), interpolation=cv2.INTER_AREA)
        cos, sin, log_gauges = (pool_cells(center * maps.shape[index]) for index in (COS_DOUBLE, SIN_DOUBLE, LOG_GAUGE))
        # A track continues through the neighbouring cells, and an isolated peak does not.
        smoothed = cv2.blur(cos, (3, 3)) + 1j * cv2.blur(sin, (3, 3))
        min_strength = SCALE_CONFIG.min_candidate_strength
        is_candidate = (np.hypot(cos, sin) > min_strength) & (abs(smoothed) > min_strength / 2)
        y, x = np.add(is_candidate.nonzero(), 0.5)
        return cls(
            x * maps.size[0] / grid_size[0] + 1j * y * maps.size[1] / grid_size[1],
            smoothed[is_candidate],
            TYPICAL_GAUGE_PX * np.exp(log_gauges[is_candidate] / pool_cells(center)[is_candidate]),
            pool_cells(center**SCALE_CONFIG.vote_exponent)[is_candidate] * CELL_PX**2 / RIDGE_WIDTH_PX,
        )

    @classmethod
    def from_track(cls, track: Track) -> Self:
        gauge_px = measure_gauge_px(track)
        length_px = compute_length(track.center)
        count = 2 + int(length_px / (TRACK_STEP_GAUGES * gauge_px))
        line = resample_polyline(track.center, count)
        lengths_px = np.full(count, track.score**SCALE_CONFIG.vote_exponent * length_px / count)
        return cls(_to_points(line), _to_points(compute_tangents(line)) ** 2, np.full(count, gauge_px), lengths_px)

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        empty = (np.zeros(0, complex), np.zeros(0, complex), np.zeros(0), np.zeros(0))
        return cls._make(map(np.concatenate, zip(empty, *parts)))

    def select(self, mask: Mask) -> Self:
        return type(self)(self.points[mask], self.orientations[mask], self.gauges_px[mask], self.lengths_px[mask])

    def rescale(self, size: Size, new_size: Size) -> Self:
        """Returns the candidates of an image of `size` in the pixels of the same image at `new_size`."""
        zoom = new_size[0] / size[0]
        points = _to_points(rescale_points(to_pairs(self.points), size, new_size))
        return self._replace(points=points, gauges_px=self.gauges_px * zoom, lengths_px=self.lengths_px * zoom)


def _to_points(pairs: Array) -> Points:
    return to_complex(np.ascontiguousarray(pairs, float))
