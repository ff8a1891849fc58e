"""One frame of a source. It is decoded or converted lazily, and only at the requested sizes."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from railpath.errors import InputError
from railpath.geometry.resizing import halve_size, resize_image
from railpath.io.sources.images import list_pages, read_image, read_image_size
from railpath.structures.arrays import Image, Size


@dataclass
class Frame:
    size: Size
    convert: Callable[[Size], Image]
    source: str | None = None
    index: int = 0
    time: float | None = None
    """Seconds from the start of the source; None for a still."""
    arrival_time: float = field(default_factory=lambda: time.monotonic())
    connection: int = 0
    """For a live stream, the number of reconnections before this frame."""
    stamp_s: float | None = None
    """For a live stream, the sender's timestamp; None if the format has none."""
    _images: dict[Size, Image] = field(default_factory=dict)

    def get_image(self, size: Size) -> Image:
        if size not in self._images:
            self._images[size] = self.convert(size)
        return self._images[size]

    def get_smallest_image(self) -> Image:
        """Returns the smallest image that has been converted, which avoids another decode."""
        return self.get_image(min(self._images, default=self.size))

    @property
    def pixels(self) -> Image:
        return self.get_image(self.size)


def create_array_frame(pixels: Image) -> Frame:
    size = (pixels.shape[1], pixels.shape[0])
    images = {size: pixels}

    def convert_image(requested_size: Size) -> Image:
        # The halved image is cached for later requests.
        if (halved_size := halve_size(size, requested_size)) not in images:
            images[halved_size] = resize_image(pixels, halved_size)
        return images[requested_size] if requested_size in images else resize_image(images[halved_size], requested_size)

    return Frame(size, convert_image)


def create_still_frame(file: Path) -> Frame:
    if (count := len(list_pages(file))) > 1:
        raise InputError(f"{file}: holds {count} images, not one; Detector.stream reads them all")
    return Frame(read_image_size(file), lambda size: resize_image(read_image(file, size), size), str(file))
