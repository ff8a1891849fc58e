"""Coordinate transforms, and the local metric projection in which a survey is processed."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyproj
import shapely

from railpath.structures.arrays import Array, Points, to_complex, to_pairs

WGS84 = "EPSG:4326"
ELLIPSOID = pyproj.Geod(ellps="WGS84")
GROUP_DISTANCE_DEG = 0.003
"""About 300 m. Shapes within this distance of each other share a plane."""


@lru_cache(maxsize=64)
def _create_transformer(source_crs: str, target_crs: str) -> pyproj.Transformer:
    """The axis order of input and output is easting or longitude first."""
    # pyproj reads PROJ_NETWORK at import, which may precede that of this package.
    pyproj.network.set_network_enabled(False)
    return pyproj.Transformer.from_crs(source_crs, target_crs, always_xy=True)


def transform_coordinates(coordinates: Array, source_crs: str, target_crs: str) -> Array:
    """Returns (N, 2) `coordinates` in `target_crs`."""
    x, y = _create_transformer(source_crs, target_crs).transform(coordinates[:, 0].tolist(), coordinates[:, 1].tolist())
    return np.column_stack([x, y])


def compute_geodesic_length_m(degrees: Array) -> float:
    """Returns the length of a line of (N, 2) longitudes and latitudes."""
    return ELLIPSOID.line_length(*degrees.T.tolist())


@dataclass(frozen=True)
class Plane:
    """A transverse Mercator projection about an origin. Points are complex: metres east + i × metres north.

    The scale error is under 0.01% within 90 km east and west of the origin.
    """

    longitude: float
    latitude: float

    @classmethod
    def from_degrees(cls, degrees: Array) -> Plane:
        """Returns the plane at the median of `degrees`, rounded so that it does not depend on how imagery is tiled."""
        longitude, latitude = np.quantile(degrees, 0.5, axis=0, method="lower").round(1)
        return cls(float(longitude), float(latitude))

    @property
    def crs(self) -> str:
        return f"+proj=tmerc +lon_0={self.longitude} +lat_0={self.latitude} +datum=WGS84 +units=m"

    def to_metres(self, degrees: Array) -> Points:
        """Takes (N, 2) longitudes and latitudes."""
        return to_complex(transform_coordinates(degrees, WGS84, self.crs))

    def to_degrees(self, points_m: Points) -> Array:
        return transform_coordinates(to_pairs(points_m), self.crs, WGS84)


def group_nearby_shapes(shapes: list[shapely.Geometry]) -> list[list[int]]:
    """Returns the indices of `shapes`, which are in degrees, as groups that are connected within GROUP_DISTANCE_DEG."""
    boxes = shapely.box(*(shapely.bounds(shapes) + GROUP_DISTANCE_DEG / 2 * np.array([-1, -1, 1, 1])).T)
    regions = shapely.get_parts(shapely.union_all(boxes))
    centroids = shapely.STRtree(shapely.centroid(boxes))
    return sorted(sorted(centroids.query(region, "contains").tolist()) for region in regions)
