"""A cab image resampled along one route, so that the gauge is equally wide at every distance."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from railpath.geometry.polylines import interpolate_x_at_rows
from railpath.structures.arrays import Array, Image, Size
from railpath.structures.scene import Rails

STRIP_SIZE: Size = (168, 336)
STRIP_GAUGE_PX = 56.0
MIN_GAUGE_PX = 16.0
"""In the image. Where the gauge is narrower, an object of 0.5 m spans under 5.3 px, and the route is not checked."""
HEADROOM_GAUGES = 1.0
"""The strip continues this far above the route's end, to show what stands there."""
MAX_STRETCH = 2.5
"""Of the rows of a short route, which is stretched to fill the strip."""
CLOSE_UP_ZOOM = 2.0
MIN_CLOSE_UP_GAUGE_FRACTION = 0.6
"""Of the image's width. A route that starts wider gets a second strip, which shows smaller things between its rails."""


@dataclass(frozen=True)
class RouteStrip:
    """Each array has one value for each row of the strip, from the top (far) to the bottom (near)."""

    rows: Array
    """The image row that it samples."""
    centers: Array
    """The image column of the route's center."""
    gauges_px: Array
    """The gauge along that image row. Above `end_row` it keeps its last value."""
    end_row: float
    """The image row where the route ends, or where its gauge falls under MIN_GAUGE_PX."""
    zoom: float = 1.0
    """The gauge in the strip, as a multiple of STRIP_GAUGE_PX."""

    @classmethod
    def along(cls, route: Rails, image_height: int, zoom: float = 1.0) -> Self | None:
        """Returns None if the route has fewer than two rows with a gauge of at least MIN_GAUGE_PX."""
        rows = np.arange(min(route.center[:, 1].max(), image_height - 1), max(route.center[:, 1].min(), 0), -1.0)
        if len(rows) < 2:
            return None
        left = interpolate_x_at_rows(route.left, rows)
        right = interpolate_x_at_rows(route.right, rows)
        gauges_px = np.minimum.accumulate(abs(right - left))
        row_count = np.count_nonzero(gauges_px >= MIN_GAUGE_PX)
        if row_count < 2:
            return None
        rows = rows[:row_count]
        gauges_px = gauges_px[:row_count]
        centers = ((left + right) / 2)[:row_count]

        # Height in the strip is measured in local gauges, which keeps the aspect ratio of a small object.
        heights_gauges = np.concatenate([[0], np.cumsum(1 / gauges_px[1:])])
        min_span_gauges = STRIP_SIZE[1] / (MAX_STRETCH * STRIP_GAUGE_PX * zoom)
        span_gauges = max(heights_gauges[-1] + HEADROOM_GAUGES / zoom**2, min_span_gauges)
        sample_gauges = np.linspace(span_gauges, 0, STRIP_SIZE[1])
        beyond_px = (sample_gauges - heights_gauges[-1]).clip(0) * gauges_px[-1]
        return cls(
            rows=np.interp(sample_gauges, heights_gauges, rows) - beyond_px,
            centers=np.interp(sample_gauges, heights_gauges, centers),
            gauges_px=np.interp(sample_gauges, heights_gauges, gauges_px),
            end_row=float(rows[-1]),
            zoom=zoom,
        )

    def is_close_up(self, image_width: int) -> bool:
        return bool(self.gauges_px[-1] >= MIN_CLOSE_UP_GAUGE_FRACTION * image_width)

    def to_image_points(self, strip_points: Array) -> Array:
        """Maps (..., 2) pixels of the strip to pixels of the image."""
        strip_rows = np.arange(len(self.rows))
        rows, centers, gauges_px = (
            np.interp(strip_points[..., 1], strip_rows, values) for values in (self.rows, self.centers, self.gauges_px)
        )
        offsets_gauges = (strip_points[..., 0] - (STRIP_SIZE[0] - 1) / 2) / (STRIP_GAUGE_PX * self.zoom)
        return np.stack([centers + offsets_gauges * gauges_px, rows], axis=-1)

    def resample(self, image: Image) -> Image:
        """Returns the strip of `image`. What lies outside the image is 0."""
        offsets_gauges = (np.arange(STRIP_SIZE[0]) - (STRIP_SIZE[0] - 1) / 2) / (STRIP_GAUGE_PX * self.zoom)
        columns = self.centers[:, None] + self.gauges_px[:, None] * offsets_gauges
        points = np.dstack([columns, np.broadcast_to(self.rows[:, None], columns.shape)]).astype(np.float32)
        # Near rows are minified severalfold, so each row samples the pyramid level that avoids aliasing.
        levels = np.log2(self.gauges_px / (STRIP_GAUGE_PX * self.zoom)).clip(0).astype(int)
        parts = []
        for level in range(levels[-1] + 1):
            if level:
                image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
                points = (points - 0.5) / 2
            if (is_at_level := levels == level).any():
                parts.append(cv2.remap(image, points[is_at_level], None, cv2.INTER_LINEAR))
        return np.concatenate(parts)
