"""The input of the blade networks: a stretch of track, rectified to straight rails at a fixed gauge."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from railpath.geometry.polylines import fit_weighted_line
from railpath.geometry.switches import (
    DIVERGED_GAUGES,
    find_common_rows,
    find_divergence_row,
    sample_centers,
    sample_gauges,
)
from railpath.structures.arrays import Array, Image
from railpath.structures.scene import Path

WIDTH, HEIGHT = SIZE = (112, 128)
GAUGE_PX = 56
_CROP_ROWS = np.arange(HEIGHT)
_DEPTH = np.linspace(0, 1, HEIGHT)
MAGNIFICATION = np.exp(0.7 * _DEPTH + 1.3 * _DEPTH**2 - 0.06)
"""The gauge in the image at each row of the crop, relative to that at its far end.

A toe may lie at down to a seventh of that distance. Rows are denser at the top, where a far switch's blades are.
"""
_DENSE_ROWS = np.arange(2 * HEIGHT) / 2 - 0.25
_DENSE_OFFSETS_GAUGES = (np.arange(2 * WIDTH, dtype=np.float32) - WIDTH + 0.5) / (2 * GAUGE_PX)


@dataclass(frozen=True)
class BladeCrop:
    """The image row, center column and gauge of each row of the crop, from far to near."""

    rows: Array
    centers: Array
    gauges_px: Array

    @classmethod
    def between_routes(cls, left: Path, right: Path, separation_gauges: float = DIVERGED_GAUGES) -> Self:
        """Returns the crop along the mean of two routes, up to where they are `separation_gauges` apart."""
        return cls._up_to_row([left, right], find_divergence_row([left, right], separation_gauges))

    @classmethod
    def along_route(cls, route: Path, far_gauge_px: float) -> Self:
        """Returns the crop along one route, up to where its gauge is `far_gauge_px`, or to its far end."""
        gauges_px = np.maximum.accumulate(route.right[::-1, 0] - route.left[::-1, 0])
        return cls._up_to_row([route], float(np.interp(far_gauge_px, gauges_px, route.left[::-1, 1])))

    @classmethod
    def _up_to_row(cls, routes: list[Path], top_row: float) -> Self:
        fitted_rows = np.linspace(top_row, max(find_common_rows(routes)[0], top_row + 8), 24)
        gauges_px = np.mean([sample_gauges(route, fitted_rows) for route in routes], axis=0)
        # On level ground the gauge is linear in the row, and zero at the horizon.
        slope, top_gauge_px = fit_weighted_line(fitted_rows - top_row, gauges_px, 1 / gauges_px)
        slope = min(max(slope, 0.1), 4)
        top_gauge_px = max(top_gauge_px, 2.0)
        rows = top_row + top_gauge_px / slope * (MAGNIFICATION - 1)
        return cls(rows, sample_centers(routes, rows).mean(axis=0), top_gauge_px * MAGNIFICATION)

    def crop_image(self, image: Image, scale: float = 1.0) -> Image:
        """Samples the crop from an `image` that is `scale` times as large as the scene. Outside it, pixels are black.

        It is sampled at twice the resolution and then averaged, so that thin rails do not alias.
        """
        rows, centers, gauges_px = (
            np.interp(_DENSE_ROWS, _CROP_ROWS, values).astype(np.float32)[:, None]
            for values in ((self.rows + 0.5) * scale - 0.5, (self.centers + 0.5) * scale - 0.5, self.gauges_px * scale)
        )
        columns = centers + gauges_px * _DENSE_OFFSETS_GAUGES
        dense = cv2.remap(image, columns, rows.repeat(2 * WIDTH, axis=1), cv2.INTER_LINEAR)
        return cv2.resize(dense, SIZE, interpolation=cv2.INTER_AREA)

    def to_crop_row(self, image_row: float) -> float:
        return float(np.interp(image_row, self.rows, _CROP_ROWS))

    def to_image_point(self, crop_row: float) -> Array:
        """Returns the center of the track at `crop_row`."""
        return np.array([np.interp(crop_row, _CROP_ROWS, values) for values in (self.centers, self.rows)])
