"""The output maps of the compact network, which the decoders read."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from railpath.structures.arrays import Array, Indices, Points, Size, to_pairs

FINE, COARSE = 2, 4
"""Strides of the two groups of maps, in pixels of the network's input."""
CENTER, RAIL = range(2)
AREA, AUX, LOG_GAUGE, COS_DOUBLE, SIN_DOUBLE = range(5)
JUNCTION = 5
"""Heatmap of switch toes and crossing centers, without the toes of slip curves. It and later channels are optional."""
SLIP = 6
"""One peak for each slip curve, 0.6 gauges from the center of its crossing toward that curve."""
BUFFER = 7
"""Heatmap of visible track ends. It is 0 where a track passes under an occluder or leaves the image."""
COVER = 8
"""Probability of a roof, a bridge deck or foliage. It is 0 on trains and on track that shows through a truss."""
BRIDGE, TREES = range(9, 11)
"""The parts of COVER that are a bridge deck and foliage. The remainder is a canopy or a shed roof."""
ALIGNED_CHANNEL_COUNT = 11
"""Number of `shape` channels of the aligned-window network."""
TYPICAL_GAUGE_PX = 40.0
SURVEY_GAUGE_PX = 11.0
"""The gauge on the canvas of a tiled search."""
STRETCH = np.array([16, 6]) / SURVEY_GAUGE_PX
"""Horizontal and vertical scale of an aligned window. Most detail lies across a track."""


@dataclass(frozen=True)
class Maps:
    lines: np.ndarray
    """(2, H/2, W/2): ridges from 0 to 1 along each CENTER line and RAIL head."""
    shape: np.ndarray
    """(5 or more, H/4, W/4), or coarser. AREA is the probability of lying between two rails. AUX is that of a route
    (cab), a track end (whole overhead frames) or a train (tiles). Near a centerline, the next channels are
    log(gauge / TYPICAL_GAUGE_PX) and the doubled angle of the direction. In the cab view, gauge is horizontal."""

    @classmethod
    def empty(cls, size: Size, shape_maps: int = 5) -> Self:
        width, height = size
        lines = np.zeros((2, height // FINE, width // FINE), np.float32)
        return cls(lines, np.zeros((shape_maps, height // COARSE, width // COARSE), np.float32))

    @property
    def size(self) -> Size:
        return self.lines.shape[2] * FINE, self.lines.shape[1] * FINE

    def sample_shape(self, rows: Indices, columns: Indices) -> Array:
        """Returns the (channels, N) values of `shape` at these cells of `lines`. Indices are clipped to the border."""
        count, height, width = self.shape.shape
        stride_ratio = self.lines.shape[2] // width
        cells = np.ravel_multi_index((rows // stride_ratio, columns // stride_ratio), (height, width), "clip")
        return self.shape.reshape(count, -1).take(cells, axis=1).astype(float)


def to_pixels(cells: np.ndarray, stride: int = FINE) -> Array:
    return cells * stride + (stride - 1) / 2


def to_cells(pixels: Array, stride: int = FINE) -> Array:
    return (pixels - (stride - 1) / 2) / stride


def sample_ridge_map(ridges: np.ndarray, points: Points) -> np.ndarray:
    """Samples one of the `lines` maps bilinearly at a two-dimensional array of `points` in pixels."""
    return cv2.remap(ridges, to_cells(to_pairs(points)).astype(np.float32), None, cv2.INTER_LINEAR)
