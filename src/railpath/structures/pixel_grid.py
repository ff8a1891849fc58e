"""The pixel coordinate convention: pixel centers lie on integers."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from railpath.structures.arrays import Array, Mask, Size


def is_inside_image(points: Array, size: Size, margin: float = 0.0) -> Mask:
    """Returns whether each point is inside an image of `size`, or at most `margin` pixels outside it."""
    width, height = size
    x = points[..., 0]
    y = points[..., 1]
    tolerance = 0.5 + margin
    in_columns = (x >= -tolerance) & (x <= width - 1 + tolerance)
    in_rows = (y >= -tolerance) & (y <= height - 1 + tolerance)
    return in_columns & in_rows


def make_rescaler(old_size: Size, new_size: Size) -> Callable[[Array], Array]:
    """Returns a function that maps points from an image of `old_size` to one of `new_size`."""
    scale = np.array([new_size[0] / old_size[0], new_size[1] / old_size[1]])
    shift = (scale - 1) / 2
    return lambda points: points * scale + shift


def rescale_points(points: Array, old_size: Size, new_size: Size) -> Array:
    return make_rescaler(old_size, new_size)(points)


def to_fixed_point(points: Array) -> NDArray[np.int32]:
    """Returns `points` for OpenCV's drawing calls with `shift=4`."""
    return np.round(points.clip(-1e5, 1e5) * 16).astype(np.int32)


def fill_between_rails(canvas: NDArray, left: Array, right: Array, value: float | tuple[int, ...] = 1) -> None:
    outline = np.concatenate([left, right[::-1]])
    cv2.fillPoly(canvas, [to_fixed_point(outline)], value, shift=4)
