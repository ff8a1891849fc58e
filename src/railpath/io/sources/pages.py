"""Multi-page image files: TIFF, HEIF and animations."""

from collections.abc import Iterator
from pathlib import Path

from railpath.io.sources.frames import Frame, create_array_frame
from railpath.io.sources.images import has_16_bit_color, list_pages, needs_gdal, open_image, read_page
from railpath.io.sources.tiffs import read_tiff
from railpath.structures.arrays import Image

DEFAULT_DURATION_MS = 100
"""What browsers use for a frame without a duration."""


def read_pages(file: Path) -> Iterator[Frame]:
    """Yields each page as a frame. Only an animation's frames have times, so only those are tracked."""
    for index, (pixels, time_s) in enumerate(_decode_pages(file)):
        frame = create_array_frame(pixels)
        frame.source = str(file)
        frame.index = index
        frame.time = time_s
        yield frame


def _decode_pages(file: Path) -> Iterator[tuple[Image, float | None]]:
    pages = list_pages(file)
    if needs_gdal(file) or _is_16_bit_tiff(file):
        yield from ((read_tiff(file, page), None) for page in pages)
        return
    elapsed_ms = 0.0
    with open_image(file) as image:
        for page in pages:
            pixels = read_page(file, image, page)
            yield pixels, None if image.format in ("TIFF", "HEIF") else round(elapsed_ms / 1000, 6)
            elapsed_ms += image.info.get("duration") or DEFAULT_DURATION_MS


def _is_16_bit_tiff(file: Path) -> bool:
    with open_image(file) as image:
        return image.format == "TIFF" and has_16_bit_color(image)
