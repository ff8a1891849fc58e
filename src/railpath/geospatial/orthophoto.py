"""Mosaics adjacent raster tiles, in any CRSs and resolutions, into one image."""

import cv2
import numpy as np
import shapely

from railpath.geospatial.imagery import Grid
from railpath.io.gis.plane import WGS84, Plane, group_nearby_shapes
from railpath.io.gis.rasters import RasterTile
from railpath.structures.arrays import Array, Image, Mask, to_pairs

BLANK_TOLERANCE = 3
"""A pixel within this many levels of pure white or black may belong to a lossily compressed collar."""
BLEND_WIDTH_PX = 2
"""Pixels within this distance of a collar or a no-data region are blended with it."""
MIN_COLLAR_WIDTH_PX = 25
"""Narrower blank regions are specular highlights and shadows."""


class Orthophoto:
    def __init__(self, tiles: list[RasterTile]) -> None:
        # Where tiles overlap, color takes precedence over a height model, and fine resolution over coarse.
        self.tiles = sorted(tiles, key=lambda tile: (-len(tile.bands), round(tile.metres_per_px, 3)))
        self.plane = Plane.from_degrees(np.concatenate([tile.compute_outline(WGS84) for tile in tiles]))
        self.outlines = shapely.STRtree([shapely.Polygon(tile.compute_outline(self.plane.crs)) for tile in self.tiles])
        self.accuracy_m: float | None = max(tile.accuracy_m for tile in tiles) or None
        self.version = str([(tile.version, tile.crs, tile.to_crs.tolist()) for tile in self.tiles])

    def read(self, grid: Grid) -> tuple[Image, Mask]:
        image = np.zeros((*grid.size[::-1], 3), np.uint8)
        # 0 where no tile has data, 1 where it is blank or beside a blank, 2 where it shows the ground.
        quality = np.zeros(grid.size[::-1], np.uint8)
        for index in sorted(self.outlines.query(grid.outline, "intersects")):
            overlap = grid.compute_overlap(self.outlines.geometries[index])
            if not overlap or quality[overlap[0]].min() == 2:
                continue
            region, subgrid = overlap
            if warped := _warp_tile(self.tiles[index], subgrid, self.plane):
                colors, tile_quality = warped
                cv2.copyTo(colors, (tile_quality > quality[region]).view(np.uint8), image[region])
                np.maximum(quality[region], tile_quality, out=quality[region])
        collar = cv2.morphologyEx((quality < 2).view(np.uint8), cv2.MORPH_OPEN, _create_kernel(MIN_COLLAR_WIDTH_PX))
        return image, (quality > 0) & (collar == 0)


def group_orthophotos(tiles: list[RasterTile]) -> list[Orthophoto]:
    """Returns an orthophoto for each connected group of `tiles`."""
    groups = group_nearby_shapes([shapely.Polygon(tile.compute_outline(WGS84)) for tile in tiles])
    return [Orthophoto([tiles[index] for index in group]) for group in groups]


def _warp_tile(tile: RasterTile, grid: Grid, plane: Plane) -> tuple[Image, Image] | None:
    """Returns the colors of `tile` on `grid` and their quality, or None if it has no data there."""
    corners = tile.to_pixels(to_pairs(grid.to_metres(grid.corners)), plane.crs)
    # Over a few hundred metres, any projection is affine to within a centimetre.
    to_tile = _fit_affine(to_pairs(grid.corners), corners)
    steps = np.hypot(to_tile[:, 0], to_tile[:, 1]).round().clip(1).astype(int)
    # In whole steps, so that adjacent windows downsample the same pixels together.
    low = ((corners.min(axis=0) // steps - BLEND_WIDTH_PX) * steps).clip(0, tile.size).astype(int)
    high = ((corners.max(axis=0) // steps + 1 + BLEND_WIDTH_PX) * steps).clip(0, tile.size).astype(int)
    span = high - low
    if not span.all():
        return None
    size = -(-span // steps)
    colors, valid = tile.read(tuple(low), tuple(span), tuple(size))
    if not valid.any():
        return None
    to_window = _fit_affine(to_pairs(grid.corners), (corners - low) * size / span - 0.5)
    cubic = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    nearest = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return (
        cv2.warpAffine(colors, to_window, grid.size, flags=cubic, borderMode=cv2.BORDER_REPLICATE),
        cv2.warpAffine(_compute_quality(colors, valid), to_window, grid.size, flags=nearest),
    )


def _fit_affine(points: Array, targets: Array) -> Array:
    return np.linalg.lstsq(np.column_stack([points, np.ones(len(points))]), targets)[0].T


def _compute_quality(colors: Image, valid: Mask) -> Image:
    white = cv2.inRange(colors, np.full(3, 255 - BLANK_TOLERANCE), np.full(3, 255))
    black = cv2.inRange(colors, np.zeros(3), np.full(3, float(BLANK_TOLERANCE)))
    is_blank = (white > 0) | (black > 0) | ~valid
    near_blank = cv2.dilate(is_blank.view(np.uint8), _create_kernel(2 * BLEND_WIDTH_PX + 1))
    return valid.view(np.uint8) + (near_blank == 0)


def _create_kernel(side_px: int) -> Image:
    return np.ones((side_px, side_px), np.uint8)
