"""Reads TIFFs with GDAL, for any band count, dtype, layout and compression."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import ExifTags
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from railpath.errors import InputError, UsageError, require_extra
from railpath.io.sources.pixel_values import (
    compute_display_range,
    mask_nodata,
    normalize_to_bytes,
    suppress_header_warnings,
    validate_image_size,
)
from railpath.structures.arrays import Image, Size

if TYPE_CHECKING:
    from rasterio import DatasetReader

REDUCED_OR_MASK = 0b101
"""The bits of NewSubfileType that mark a reduced-resolution image or a mask."""


@contextmanager
def _open_dataset(file: Path, page: int = 0) -> Iterator[DatasetReader]:
    try:
        require_extra("map", f"{file}: this kind of TIFF, unless the file is damaged,", "rasterio")
    except UsageError as error:
        # An InputError fails only this file of a batch.
        raise InputError(error) from None
    import rasterio

    # Sidecar files are not read, since they could reference other files and hosts.
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR", GDAL_PAM_ENABLED="NO"):
        try:
            with suppress_header_warnings():
                name = f"GTIFF_DIR:{page + 1}:{file.absolute()}" if page else file.absolute()
                dataset = rasterio.open(name, driver="GTiff")
            with dataset:
                validate_image_size(file, dataset.width, dataset.height)
                yield dataset
        except rasterio.errors.RasterioError, UnicodeError:
            raise InputError(f"{file}: the TIFF is damaged or cut off") from None


def read_tiff_size(file: Path, page: int = 0) -> Size:
    with _open_dataset(file, page) as dataset:
        return dataset.width, dataset.height


def is_preview(tags: ImageFileDirectory_v2) -> bool:
    """Returns True if `tags` belong to a thumbnail, an overview or a mask."""
    return bool(tags.get(ExifTags.Base.NewSubfileType, 0) & REDUCED_OR_MASK)


def list_tiff_pages(file: Path) -> list[int]:
    """Returns the indices of the TIFF's images that are not previews."""
    is_page_by_offset: dict[int, bool] = {}
    with suppress_header_warnings(), file.open("rb") as data:
        header = data.read(16)
        is_big_tiff = b"+" in header[2:4]
        tags = ImageFileDirectory_v2(header if is_big_tiff else header[:8])
        while (offset := tags.next) and offset not in is_page_by_offset:
            data.seek(offset)
            tags.load(data)
            is_page_by_offset[offset] = not is_preview(tags)
    return [index for index, is_page in enumerate(is_page_by_offset.values()) if is_page] or [0]


def find_color_bands(dataset: DatasetReader) -> list[int]:
    """Returns the 1-based indices of the red, green and blue bands, or else of the first three or the only one."""
    interpretations = [meaning.name for meaning in dataset.colorinterp]
    descriptions = [(description or "").lower() for description in dataset.descriptions]
    for names in (descriptions, interpretations):
        if {"red", "green", "blue"} <= set(names):
            return [names.index(color) + 1 for color in ("red", "green", "blue")]
    return [1, 2, 3] if dataset.count >= 3 else [1, 1, 1]


def read_tiff(file: Path, page: int = 0) -> Image:
    """Returns a page as RGB. Nodata is black, and is excluded from the display range."""
    with _open_dataset(file, page) as dataset:
        if dataset.colorinterp[0].name == "palette":
            palette = np.array(list(dataset.colormap(1).values()), np.uint8)
            return palette[:, :3].take(dataset.read(1), axis=0, mode="clip")
        if dataset.dtypes[0] == "uint8":
            return np.ascontiguousarray(np.dstack(dataset.read(find_color_bands(dataset))))
        # Reading GDAL's mask would open any overview file that the TIFF references.
        values = mask_nodata(np.dstack(dataset.read(find_color_bands(dataset))), dataset.nodata)
    return np.ascontiguousarray(normalize_to_bytes(values, *compute_display_range(values)))
