"""Network input sizes and image resizing. `Scene.resized` is the inverse for coordinates."""

import math
from collections.abc import Sequence

import cv2

from railpath.structures.arrays import Image, Size

MAX_ASPECT_RATIO = 16
"""The largest ratio between the sides of a network input."""


def compute_input_size(size: Sequence[int], pixel_count: int, multiple: int = 32) -> Size:
    """Returns a size of about `pixel_count` pixels with about the aspect ratio of `size`, for a constant cost."""
    aspect = min(max(size[0] / size[1], 1 / MAX_ASPECT_RATIO), MAX_ASPECT_RATIO)

    def compute_side(ratio: float) -> int:
        exact_px = math.sqrt(pixel_count * ratio)
        return max(round(exact_px / multiple), 1) * multiple

    return compute_side(aspect), compute_side(1 / aspect)


def halve_size(size: Size, min_size: Size, factor: float = 2.0) -> Size:
    """Returns `size`, halved while both sides exceed `factor` times those of `min_size`."""
    width, height = size
    while width > factor * min_size[0] and height > factor * min_size[1]:
        width //= 2
        height //= 2
    return width, height


def resize_image(image: Image, size: Size) -> Image:
    """Resizes bilinearly. A large reduction halves repeatedly first, so that aliasing does not remove thin rails."""
    height, width = image.shape[:2]
    last_width, _ = halve_size((width, height), size)
    while width > last_width:
        width //= 2
        height //= 2
        image = cv2.resize(image, (width, height))
    return cv2.resize(image, size)
