"""Samples the imagery of one survey at arbitrary positions."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from railpath.geospatial.imagery import Grid, Imagery
from railpath.io.gis.plane import Plane
from railpath.structures.arrays import Image, Mask, Points, to_pairs

NO_DATA_GRAY = 110
"""Fills pixels without data. The edge of a black area would be the strongest feature in an image."""
READ_MARGIN_M = 3.0


class Survey:
    """All imagery of one date, which may consist of several separate sites."""

    def __init__(self, sites: Sequence[Imagery]) -> None:
        self._sites = sites
        self._footprints = shapely.STRtree([_compute_footprint(site) for site in sites])

    def intersects(self, geometry: shapely.Geometry) -> bool:
        """Returns True if any imagery overlaps a `geometry` in degrees."""
        return len(self._footprints.query(geometry, "intersects")) > 0

    def sample_image(self, plane: Plane, points_m: Points, metres_per_px: float) -> tuple[Image, Mask]:
        """Returns the RGB values at (H, W) `points_m` of `plane`, and where they have data.

        The points must span a few hundred metres at most, and be about `metres_per_px` apart.
        """
        image = np.full((*points_m.shape, 3), NO_DATA_GRAY, np.uint8)
        valid = np.zeros(points_m.shape, bool)
        border_m = np.concatenate([points_m[0], points_m[-1], points_m[::8, 0], points_m[::8, -1]])
        bounds = shapely.multipoints(to_pairs(border_m)).envelope.buffer(READ_MARGIN_M).envelope
        corners_m = shapely.get_coordinates(bounds) @ (1, 1j)
        corners = plane.to_degrees(corners_m)
        for index in sorted(self._footprints.query(shapely.Polygon(corners), "intersects")):
            site = self._sites[index]
            site_corners_m = site.plane.to_metres(corners)
            # Both planes are conformal, so locally they differ by a similarity transform.
            scale = (site_corners_m[2] - site_corners_m[0]) / (corners_m[2] - corners_m[0])
            grid = Grid.from_area(shapely.Polygon(to_pairs(site_corners_m)), metres_per_px)
            pixels = grid.to_pixels(site_corners_m[0] + (points_m - corners_m[0]) * scale)
            coordinates = np.stack([pixels.real, pixels.imag], axis=-1).astype(np.float32)
            site_image, site_valid = site.read(grid)
            is_new = cv2.remap(site_valid.view(np.uint8), coordinates, None, cv2.INTER_NEAREST).view(bool) & ~valid
            cv2.copyTo(cv2.remap(site_image, coordinates, None, cv2.INTER_CUBIC), is_new.view(np.uint8), image)
            valid |= is_new
        return image, valid


def _compute_footprint(site: Imagery) -> shapely.Geometry:
    """Returns the outline of `site` in degrees."""
    outline_m = shapely.union_all(shapely.make_valid(site.outlines.geometries))
    return shapely.transform(outline_m, lambda points: site.plane.to_degrees(points @ (1, 1j)))
