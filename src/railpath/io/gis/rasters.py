"""Reads one georeferenced image of any size, a window at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
import pyproj
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import RasterioError
from rasterio.windows import Window

from railpath.errors import InputError
from railpath.io.gis.crs import resolve_crs
from railpath.io.gis.offline import create_offline_environment, detect_driver, list_raster_files
from railpath.io.gis.plane import WGS84, compute_geodesic_length_m, transform_coordinates
from railpath.io.sources.pixel_values import compute_display_range, normalize_to_bytes, suppress_header_warnings
from railpath.io.sources.tiffs import find_color_bands
from railpath.structures.arrays import Array, Image, Mask, Size

SAMPLES_PER_SIDE, SAMPLE_SIZE_PX = 8, 64
"""The patches from which the display range of a raster of more than 8 bits is computed."""
UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])


@dataclass(frozen=True)
class RasterTile:
    """Pixel coordinates follow GDAL: (0, 0) is the outer corner of the first pixel."""

    file: Path
    driver: str
    size: Size
    crs: str
    """The horizontal CRS, as WKT."""
    accuracy_m: float
    """The accuracy of the datum shift from `crs` to WGS 84."""
    to_crs: Array
    """The 3×3 matrix that maps a pixel (x, y, 1) to coordinates in `crs`."""
    bands: tuple[int, ...]
    """Red, green and blue, or one band of gray values or palette indices."""
    display_range: tuple[float, float] | None
    """The values that map to black and white. None for an 8-bit raster."""
    version: str
    """Changes when the file, or one that it refers to, is modified."""

    def to_coordinates(self, pixels: Array, crs: str) -> Array:
        """Returns the coordinates in `crs` of (N, 2) `pixels`."""
        return transform_coordinates(_apply_affine(self.to_crs, pixels), self.crs, crs)

    def to_pixels(self, coordinates: Array, crs: str) -> Array:
        """Returns the pixels at (N, 2) `coordinates` in `crs`."""
        native_coordinates = transform_coordinates(coordinates, crs, self.crs)
        if self.is_in_degrees:
            # A raster's longitudes may continue past 180.
            native_coordinates[:, 0] -= 360 * np.round((native_coordinates[:, 0] - self.to_crs[0, 2]) / 360)
        return _apply_affine(np.linalg.inv(self.to_crs).astype(float), native_coordinates)

    @cached_property
    def is_in_degrees(self) -> bool:
        return pyproj.CRS(self.crs).is_geographic

    def compute_outline(self, crs: str) -> Array:
        """Returns the boundary in `crs`, with 8 points per side, since reprojection may curve the sides."""
        corners = UNIT_SQUARE * self.size
        return self.to_coordinates(
            np.linspace(corners[:-1], corners[1:], 8, endpoint=False, axis=1).reshape(-1, 2), crs
        )

    @property
    def metres_per_px(self) -> float:
        """The ground length of a pixel's longer side."""
        corner = self.to_coordinates(np.array([(1, 0), (0, 0), (0, 1)]) + np.divide(self.size, 2), WGS84)
        return max(compute_geodesic_length_m(corner[:2]), compute_geodesic_length_m(corner[1:]))

    def read(self, corner: tuple[int, int], span: Size, size: Size) -> tuple[Image, Mask]:
        """Returns the RGB image of a window, downsampled to `size` using any overviews, and its valid-data mask."""
        window = Window(*corner, *span)
        with open_dataset(self.file, self.driver) as raster:
            is_palette = raster.colorinterp[0] == ColorInterp.palette
            values = raster.read(
                self.bands,
                window=window,
                out_shape=(len(self.bands), size[1], size[0]),
                resampling=Resampling.nearest if is_palette else Resampling.average,
            )
            valid = _read_valid_mask(raster, window, values)
            image = np.moveaxis(values, 0, -1)
            if is_palette:
                palette = np.array(list(raster.colormap(1).values()), np.uint8)
                return palette[:, :3].take(values[0], axis=0, mode="clip"), valid
        image = normalize_to_bytes(image, *self.display_range) if self.display_range else image
        return np.ascontiguousarray(np.broadcast_to(image, (*valid.shape, 3))), valid


def open_raster(file: Path, crs: str | None = None) -> RasterTile | None:
    """Returns None for an image that is not georeferenced. `crs` applies if the file has no CRS or no datum."""
    driver = detect_driver(file)
    if not driver:
        return None
    version = str([(str(part), part.stat().st_size, part.stat().st_mtime_ns) for part in list_raster_files(file)])
    with open_dataset(file, driver) as raster:
        if raster.transform.is_identity and (raster.gcps[0] or raster.rpcs):
            raise InputError(f"{file}: has only control points or RPCs; rectify it first, as with gdalwarp")
        if raster.transform.is_identity or raster.transform.is_degenerate:
            return None
        size = (raster.width, raster.height)
        to_crs = np.reshape(tuple(raster.transform), (3, 3))
        file_crs = raster.crs.to_wkt() if raster.crs else _read_prj_file(file)
        horizontal_crs, accuracy_m = resolve_crs(file, file_crs, crs, _apply_affine(to_crs, UNIT_SQUARE * size))
        bands = tuple(dict.fromkeys(find_color_bands(raster)))
        display_range = None if raster.dtypes[0] == "uint8" else _sample_display_range(raster, bands)
    return RasterTile(file.resolve(), driver, size, horizontal_crs, accuracy_m, to_crs, bands, display_range, version)


@contextmanager
def open_dataset(file: Path, driver: str) -> Iterator[rasterio.DatasetReader]:
    """Opens `file` with network access disabled. GDAL's errors inside the block become InputError."""
    try:
        with create_offline_environment():
            with suppress_header_warnings():
                raster = rasterio.open(file.resolve(), driver=driver)
            with raster:
                yield raster
    except RasterioError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"{file}: the raster cannot be read ({cause})") from None


def _read_prj_file(file: Path) -> str | None:
    """A world file holds coordinates, but not their CRS."""
    prj_file = next(filter(Path.is_file, map(file.with_suffix, (".prj", ".PRJ"))), None)
    return prj_file.read_text("utf-8-sig", "replace") if prj_file else None


def _read_valid_mask(raster: rasterio.DatasetReader, window: Window, values: np.ndarray) -> Mask:
    valid = np.isfinite(values).all(axis=0) if values.dtype.kind == "f" else np.ones(values.shape[1:], bool)
    if MaskFlags.nodata in raster.mask_flag_enums[0]:
        return valid & (values != raster.nodata).any(axis=0)
    if MaskFlags.all_valid in raster.mask_flag_enums[0]:
        return valid
    return valid & (raster.read_masks(1, window=window, out_shape=valid.shape) > 0)


def _sample_display_range(raster: rasterio.DatasetReader, bands: tuple[int, ...]) -> tuple[float, float]:
    """Returns one range for the whole raster, so that all its windows have the same brightness."""
    width = min(SAMPLE_SIZE_PX, raster.width)
    height = min(SAMPLE_SIZE_PX, raster.height)
    columns = np.linspace(0, raster.width - width, SAMPLES_PER_SIDE).astype(int)
    rows = np.linspace(0, raster.height - height, SAMPLES_PER_SIDE).astype(int)
    samples = []
    for row, column in product(rows, columns):
        window = Window(column, row, width, height)
        values = raster.read(bands, window=window)
        samples.append(values[:, _read_valid_mask(raster, window, values)].ravel())
    if not sum(map(len, samples)):
        # A narrow corridor of valid data can pass between all the patches.
        step = math.ceil(max(raster.shape) / 1000)
        values = raster.read(bands, out_shape=(len(bands), raster.height // step or 1, raster.width // step or 1))
        samples.append(values[:, _read_valid_mask(raster, Window(0, 0, raster.width, raster.height), values)].ravel())
    sample = np.concatenate(samples)
    return compute_display_range(sample[None]) if len(sample) else (0, 255)


def _apply_affine(matrix: Array, points: Array) -> Array:
    return points @ matrix[:2, :2].T + matrix[:2, 2]
