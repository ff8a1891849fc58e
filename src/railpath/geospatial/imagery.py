"""The interface to nadir imagery that orthophotos and flight mosaics both implement."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import shapely

from railpath.errors import InputError
from railpath.geometry.polylines import RAIL_HEAD_M
from railpath.io.gis.plane import Plane
from railpath.structures.arrays import Image, Mask, Points, Size
from railpath.structures.maps import SURVEY_GAUGE_PX

GAUGE_PX = SURVEY_GAUGE_PX
"""All imagery is resampled to this rail spacing."""
CELL_PX = 8
"""The cell size of the valid-data masks."""
MIN_GAUGE_PX = 4.0
"""The minimum rail spacing in the source imagery. Below it the two rails merge."""


@dataclass(frozen=True)
class Grid:
    """Square pixels on a plane, with north up. Pixels are complex x + iy, with their centers on integers."""

    first_m: complex
    """The center of the first pixel."""
    metres_per_px: float
    size: Size

    @classmethod
    def from_area(cls, area: shapely.Geometry, metres_per_px: float) -> Grid:
        """Returns a grid that covers `area`. It is aligned to whole cells from the plane's origin, for any `area`."""
        west, south, east, north = np.divide(area.bounds, CELL_PX * metres_per_px)
        left = math.floor(west) * CELL_PX
        top = math.ceil(north) * CELL_PX
        size = (math.ceil(east) * CELL_PX - left, top - math.floor(south) * CELL_PX)
        return cls(complex(left + 0.5, top - 0.5) * metres_per_px, metres_per_px, size)

    def to_metres(self, pixels: Points) -> Points:
        return self.first_m + pixels.conjugate() * self.metres_per_px

    def to_pixels(self, points_m: Points) -> Points:
        return (points_m - self.first_m).conjugate() / self.metres_per_px

    @property
    def corners(self) -> Points:
        """In pixels, clockwise from the top left."""
        width, height = self.size
        return np.array([0, width, width + 1j * height, 1j * height]) - (0.5 + 0.5j)

    @property
    def outline(self) -> shapely.Polygon:
        return to_polygon(self.to_metres(self.corners))

    def crop(self, x: int, y: int, size: Size) -> Grid:
        return Grid(self.first_m + complex(x, -y) * self.metres_per_px, self.metres_per_px, size)

    def compute_overlap(self, area: shapely.Geometry) -> tuple[tuple[slice, slice], Grid] | None:
        """Returns the rows and columns that `area` intersects, and their subgrid."""
        intersection = shapely.get_coordinates(self.outline.intersection(area))
        if not len(intersection):
            return None
        pixels = self.to_pixels(intersection @ (1, 1j))
        left, top = (max(math.floor(axis.min()), 0) for axis in (pixels.real, pixels.imag))
        right = min(math.ceil(pixels.real.max()) + 1, self.size[0])
        bottom = min(math.ceil(pixels.imag.max()) + 1, self.size[1])
        return np.s_[top:bottom, left:right], self.crop(left, top, (right - left, bottom - top))


class Imagery(Protocol):
    """The imagery of one connected region."""

    plane: Plane
    outlines: shapely.STRtree
    """The footprints of its tiles or frames, in the plane's metres."""
    version: str
    """Changes whenever `read` would return another image."""
    accuracy_m: float | None
    """The error of its positions in WGS 84, if known."""

    def read(self, grid: Grid) -> tuple[Image, Mask]:
        """Returns the RGB image on `grid`, and its valid-data mask."""
        ...


def to_polygon(points: Points) -> shapely.Polygon:
    return shapely.Polygon(np.column_stack([points.real, points.imag]))


def compute_rail_spacing_m(gauge_m: float) -> float:
    """Returns the distance between the centers of the rail heads, which is what an image shows."""
    return gauge_m + RAIL_HEAD_M


def check_resolution(source: object, metres_per_px: float, gauge_m: float) -> None:
    max_metres_per_px = compute_rail_spacing_m(gauge_m) / MIN_GAUGE_PX
    if metres_per_px > max_metres_per_px:
        raise InputError(
            f"{source}: the resolution of {metres_per_px:.2f} m a pixel is too coarse to show rails;"
            f" a gauge of {gauge_m:g} m needs {max_metres_per_px:.2f} m or finer"
        )
