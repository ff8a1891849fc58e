"""Samples terrain elevations from a digital elevation model (DEM) of any size."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyproj
import rasterio
from rasterio.windows import Window
from scipy.ndimage import map_coordinates

from railpath.errors import InputError
from railpath.io.gis.plane import WGS84
from railpath.io.gis.rasters import RasterTile, open_dataset, open_raster
from railpath.structures.arrays import Array

UNIT_LENGTHS_M = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet", "international foot"), 0.3048),
    **dict.fromkeys(("us survey foot", "foot_us", "ftus", "us-ft"), 1200 / 3937),
}
ELEVATION_RANGE_M = (-500, 9000)
"""A value outside this range is an undeclared nodata value."""
BLOCK_PX = 512


@dataclass(frozen=True)
class ElevationModel:
    tile: RasterTile
    metres_per_value: float
    """The band's scale times its unit."""
    offset_m: float

    @classmethod
    def open(cls, file: Path) -> ElevationModel:
        tile = open_raster(file) if file.is_file() else None
        if not tile:
            raise InputError(f"{file}: the DEM must be an existing GeoTIFF or VRT with a georeference")
        with open_dataset(tile.file, tile.driver) as dataset:
            if dataset.count > 2 or dataset.dtypes[0] == "uint8":
                raise InputError(f"{file}: is an image or a hillshade, but a DEM has one band of elevations")
            unit_m = _find_vertical_unit_m(file, dataset, tile.crs)
            return cls(tile, dataset.scales[0] * unit_m, dataset.offsets[0] * unit_m)

    def sample(self, degrees: Array) -> Array:
        """Interpolates bilinearly at (N, 2) longitudes and latitudes. Returns metres, and NaN without data."""
        pixels = self.tile.to_pixels(degrees, WGS84)
        inside = np.flatnonzero(((pixels >= 0) & (pixels <= self.tile.size)).all(axis=1))
        blocks = pixels[inside] // BLOCK_PX
        values = np.full(len(degrees), np.nan)
        with open_dataset(self.tile.file, self.tile.driver) as dataset:
            for block in np.unique(blocks, axis=0):
                indices = inside[(blocks == block).all(axis=1)]
                values[indices] = self._sample_window(dataset, pixels[indices] - 0.5)
        return values

    def _sample_window(self, dataset: rasterio.DatasetReader, pixels: Array) -> Array:
        start = np.floor(pixels.min(axis=0)).clip(0).astype(int)
        stop = np.minimum(np.floor(pixels.max(axis=0)) + 2, self.tile.size).astype(int)
        values = dataset.read(1, window=Window(*start, *(stop - start)), masked=True).astype(float).filled(np.nan)
        elevations_m = values * self.metres_per_value + self.offset_m
        elevations_m[(elevations_m < ELEVATION_RANGE_M[0]) | (elevations_m > ELEVATION_RANGE_M[1])] = np.nan
        return map_coordinates(elevations_m, (pixels - start).T[::-1], order=1, mode="nearest")


def _find_vertical_unit_m(file: Path, dataset: rasterio.DatasetReader, horizontal_crs: str) -> float:
    """From the band's unit, or else the CRS's vertical axis. Without either, a CRS in feet is ambiguous."""
    if unit := dataset.units[0]:
        if unit.lower() not in UNIT_LENGTHS_M:
            raise InputError(f"{file}: the unit of its elevations is {unit!r}, but must be m or ft")
        return UNIT_LENGTHS_M[unit.lower()]
    crs = pyproj.CRS(dataset.crs.to_wkt() if dataset.crs else horizontal_crs)
    if vertical_axes := [axis for axis in crs.axis_info if axis.direction == "up"]:
        return vertical_axes[0].unit_conversion_factor
    if crs.is_projected and crs.axis_info[0].unit_conversion_factor != 1:
        raise InputError(
            f"{file}: its CRS is in {crs.axis_info[0].unit_name}, and its elevations have no unit;"
            " set one with gdal_edit -units ft, or -units m"
        )
    return 1.0
