"""Converts any image file, PIL image or array to an RGB uint8 array, with its orientation applied."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from PIL import ExifTags, ImageFile, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from railpath.errors import InputError
from railpath.io.files import write_atomically
from railpath.io.sources.pixel_values import (
    TOO_LARGE_MESSAGE,
    compute_display_range,
    mask_nodata,
    normalize_to_bytes,
    suppress_header_warnings,
    validate_image_size,
)
from railpath.io.sources.tiffs import is_preview, list_tiff_pages, read_tiff, read_tiff_size
from railpath.structures.arrays import Image, Size

ImageInput = np.ndarray | PIL.Image.Image | str | os.PathLike[str]
FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "AVIF", "PPM", "GIF", "JPEG2000"]
TIFF_SUFFIXES = (".tif", ".tiff")
HEIF_SUFFIXES = (".heic", ".heif", ".hif")
ANIMATION_SUFFIXES = (".png", ".apng", ".webp", ".avif", ".gif")
OPENCV_COMPRESSIONS = ("raw", "packbits", "tiff_lzw", "tiff_deflate", "tiff_adobe_deflate")
GDAL_NODATA_TAG = 42113
Tag = ExifTags.Base


def to_rgb(image_input: ImageInput) -> Image:
    if isinstance(image_input, np.ndarray):
        return _convert_array(image_input)
    if isinstance(image_input, PIL.Image.Image):
        return _convert_pil_image(ImageOps.exif_transpose(image_input))
    if isinstance(image_input, str | os.PathLike):
        return read_image(Path(image_input))
    raise InputError(f"got a {type(image_input).__name__}, but an image is an RGB array, a PIL image or a path")


def read_image(file: Path | io.BytesIO, min_size: Size | None = None) -> Image:
    """Returns the image of `file`. A JPEG is decoded at a reduced scale if that is at least `min_size`."""
    if isinstance(file, Path) and needs_gdal(file):
        return read_tiff(file, list_pages(file)[0])
    with open_image(file) as image:
        if has_16_bit_color(image):
            data = file.read_bytes() if isinstance(file, Path) else file.getvalue()
            deep_pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
            if deep_pixels is not None:
                return _convert_array(mask_nodata(deep_pixels[..., ::-1], _get_nodata(image)))
        # For HEIF, `draft` would decode the embedded thumbnail, which may predate an edit.
        if min_size and image.format != "HEIF":
            image.draft(None, min_size[::-1] if _is_transposed(image) else min_size)
        if image.format == "TIFF":
            return read_page(file, image, image.tell())
        ImageOps.exif_transpose(image, in_place=True)
        return _convert_pil_image(image)


def read_page(name: object, image: ImageFile.ImageFile, page: int) -> Image:
    """Returns the page at index `page` of an open multi-page `image`."""
    with suppress_header_warnings():
        try:
            image.seek(page)
        except TypeError, KeyError:
            raise InputError(f"{name}: is damaged or cut off at page {page + 1}") from None
        validate_image_size(name, *image.size)
        image.load()
    return _convert_pil_image(ImageOps.exif_transpose(image), _get_nodata(image))


def read_image_size(file: Path | io.BytesIO) -> Size:
    if isinstance(file, Path) and needs_gdal(file):
        return read_tiff_size(file, list_pages(file)[0])
    with open_image(file) as image:
        return (image.height, image.width) if _is_transposed(image) else image.size


def list_pages(file: Path) -> list[int]:
    """Returns the page indices of a TIFF, a HEIF or an animation, and [0] for any other or unreadable file."""
    suffix = file.suffix.lower()
    if suffix not in TIFF_SUFFIXES + HEIF_SUFFIXES + ANIMATION_SUFFIXES or not os.path.isfile(file):  # noqa: PTH113
        return [0]
    with suppress(OSError, ValueError, SyntaxError, TypeError, OverflowError, struct.error):
        if suffix in TIFF_SUFFIXES:
            return list_tiff_pages(file)
        with open_image(file) as image:
            # The additional images of an MPO are previews.
            return [0] if image.format == "MPO" else list(range(getattr(image, "n_frames", 1)))
    return [0]


def has_16_bit_color(image: ImageFile.ImageFile) -> bool:
    """Pillow keeps only the high byte of 16-bit color, which would quantize a narrow value range."""
    return image.mode.startswith("RGB") and ";16" in str(image.tile[:1]) and image.format != "BMP"


def needs_gdal(file: Path) -> bool:
    """Returns True for a TIFF that Pillow would reject or misread. GDAL is slower to import, and ignores EXIF."""
    if file.suffix.lower() not in TIFF_SUFFIXES:
        return False
    try:
        with open_image(file) as image:
            if not isinstance(image, TiffImageFile):
                return False
            tags = image.tag_v2
            compression = image.info.get("compression")
            # OpenCV reads 16-bit color, but only from the first page and only with `OPENCV_COMPRESSIONS`.
            is_unsupported_by_opencv = has_16_bit_color(image) and (
                image.tell() > 0 or compression not in OPENCV_COMPRESSIONS
            )
            is_misread_as_gray = len(image.getbands()) < 3 <= tags.get(Tag.SamplesPerPixel, 1)
    except InputError:
        with suppress(OSError), file.open("rb") as data:
            return data.read(2) in (b"II", b"MM")
        return False
    bits = np.max(tags.get(Tag.BitsPerSample, 1))
    is_planar = tags.get(Tag.SamplesPerPixel, 1) > 1 and tags.get(Tag.PlanarConfiguration) == 2
    return bool(is_planar and bits > 8) or compression == "webp" or is_unsupported_by_opencv or is_misread_as_gray


def _is_transposed(image: PIL.Image.Image) -> bool:
    # Pillow applies the orientation to a TIFF's size, but not to that of other formats.
    return image.format != "TIFF" and image.getexif().get(Tag.Orientation) in (5, 6, 7, 8)


def write_image(pixels: Image, file: Path, comment: str = "") -> None:
    exif = PIL.Image.Exif()
    exif[Tag.ImageDescription] = comment
    with write_atomically(file) as temporary_path:
        PIL.Image.fromarray(pixels).save(
            temporary_path, quality=90, compress_level=1, exif=exif.tobytes() if comment else b""
        )


def read_image_comment(file: Path) -> str | None:
    """Returns the `comment` that `write_image` stored, or None."""
    with suppress(InputError), open_image(file) as image:
        return image.getexif().get(Tag.ImageDescription)
    return None


@contextmanager
def open_image(file: Path | io.BytesIO) -> Iterator[ImageFile.ImageFile]:
    """Opens an image and reads its header. A decoding error in the block becomes an InputError."""
    name = file if isinstance(file, Path) else "a frame"
    formats = FORMATS
    if isinstance(file, Path) and file.suffix.lower() in HEIF_SUFFIXES:
        import pillow_heif

        pillow_heif.register_heif_opener()
        formats = [*FORMATS, "HEIF"]
    try:
        with suppress_header_warnings():
            image = PIL.Image.open(file, formats=formats)
            # Malformed EXIF warns on first access. A PNG's EXIF may follow the pixel data.
            if image.format != "PNG":
                image.getexif()
        with image:
            if isinstance(file, Path) and isinstance(image, TiffImageFile) and is_preview(image.tag_v2):
                image.seek(list_pages(file)[0])
            validate_image_size(name, *image.size)
            yield image
    except InputError:
        raise
    except PIL.Image.DecompressionBombError:
        raise InputError(f"{name}: {TOO_LARGE_MESSAGE}") from None
    except UnidentifiedImageError:
        raise InputError(f"{name}: not an image in a format that railpath reads") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise InputError(f"{name}: {getattr(error, 'strerror', None) or error}") from None


def _get_nodata(image: PIL.Image.Image) -> float | None:
    text = image.tag_v2.get(GDAL_NODATA_TAG) if isinstance(image, TiffImageFile) else None
    return float(str(text)) if text else None


def _convert_pil_image(image: PIL.Image.Image, nodata: float | None = None) -> Image:
    is_direct_mode = image.mode in ("RGB", "L", "F") or image.mode.startswith("I")
    values = np.asarray(image if is_direct_mode else image.convert("RGBA").convert("RGB"))
    return _convert_array(mask_nodata(values, nodata))


def _convert_array(array: np.ndarray) -> Image:
    if array.ndim == 2:
        array = array[..., None]
    has_channels = array.ndim == 3 and array.shape[2] in (1, 3, 4)
    has_numbers = array.size > 0 and array.dtype.kind in "buif"
    if not (has_channels and has_numbers):
        raise InputError(
            f"got {array.dtype} of shape {array.shape}, but an image is (H, W) or (H, W, 1, 3 or 4) numbers"
        )
    array = np.ascontiguousarray(_convert_to_bytes(array[..., :3]))
    return array if array.shape[2] == 3 else cv2.cvtColor(array, cv2.COLOR_GRAY2RGB)


def _convert_to_bytes(array: np.ndarray) -> Image:
    return array if array.dtype == np.uint8 else normalize_to_bytes(array, *compute_display_range(array))
