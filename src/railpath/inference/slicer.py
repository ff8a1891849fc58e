"""The slicer: crops windows from an image, runs a network on them in batches, and blends their maps.

The canvas is the whole image at the scale that the network is to see. Window coordinates are canvas pixels.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import batched, product
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from railpath.inference.backends import Backend, Outputs
from railpath.structures.arrays import Array, Image, Size
from railpath.structures.maps import LOG_GAUGE, Maps

BATCH_SIZE = 8
TILE_PX = 384
FEATHER_PX = 24
"""A window lacks context near its borders, so its weight falls to zero over this width."""
STEP_PX = TILE_PX - 2 * FEATHER_PX
"""One tile reaches full weight before the weight of its neighbour begins to fall."""

Network = Callable[[Iterable[Image]], Iterable[Maps]]
"""From images of one size to the maps of each, lazily."""


class Region(Protocol):
    """A part of the canvas of any shape: a `Window`, or an `aligned_windows.AlignedWindow`."""

    def crop_image(self, image: Image, canvas: Size) -> Image:
        """Returns the network's input."""

    def blend_maps(self, maps: Maps, predicted: Maps, weights: np.ndarray) -> None:
        """Blends `predicted` into `maps`. `weights` accumulates for each cell of `maps.shape`, and starts at 0."""


class Window(NamedTuple):
    """An axis-aligned rectangle, whose maps overwrite those of the canvas except near its borders."""

    x: int
    y: int
    width: int
    height: int

    def crop_image(self, image: Image, canvas: Size) -> Image:
        return crop_window(image, canvas, self)

    def blend_maps(self, maps: Maps, predicted: Maps, weights: np.ndarray) -> None:
        _blend_layers(maps.lines, predicted.lines, self, maps.size)
        _blend_layers(maps.shape, predicted.shape, self, maps.size)


def predict_windows(image: Image, windows: Sequence[Region], network: Network, maps: Maps) -> Maps:
    """Blends the prediction for each window into `maps`, and returns them.

    Args:
        image: The whole image, at any resolution.
        windows: All with the same input size.
        network: Such as `partial(predictor.predict_maps, role)`.
        maps: Their size is the canvas. They are modified in place.

    Example:
        >>> predict_windows(image, build_tile_grid(canvas), network, Maps.empty(canvas))
    """
    weights = np.zeros(maps.shape.shape[1:], np.float32)
    crops = (window.crop_image(image, maps.size) for window in windows)
    for window, predicted in zip(windows, network(crops)):
        window.blend_maps(maps, predicted, weights)
    return maps


def run_batches(backend: Backend, images: Iterable[Image]) -> Iterator[Outputs]:
    """Yields the outputs for each of `images`, which must have one size. At most `BATCH_SIZE` are held at a time."""
    for batch in batched(images, BATCH_SIZE, strict=False):
        outputs = backend.run(np.stack(batch))
        yield from (dict(zip(outputs, values)) for values in zip(*outputs.values()))


def build_tile_grid(canvas: Size, tile_px: int = TILE_PX, step_px: int = STEP_PX) -> list[Window]:
    """Returns square tiles that cover `canvas`, in row-major order. The last of a row or column may extend past it."""
    columns, rows = (range(0, max(side_px - tile_px + step_px, 1), step_px) for side_px in canvas)
    return [Window(x, y, tile_px, tile_px) for y, x in product(rows, columns)]


def round_up_to_tiles(length_px: int) -> int:
    """Returns the length that the default tiles span if they are to cover `length_px`."""
    return max(math.ceil((length_px - TILE_PX) / STEP_PX), 0) * STEP_PX + TILE_PX


def warp_image(image: Image, matrix: Array, size: Size, border_mode: int = cv2.BORDER_CONSTANT) -> Image:
    """Samples an image of `size` bilinearly. `matrix` is the (2, 3) affine map from its pixels to those of `image`."""
    # OpenCV warps only images under 32,768 pixels a side, so it receives just the bounding box.
    corners = matrix @ np.array([[0, size[0], 0, size[0]], [0, 0, size[1], size[1]], [1, 1, 1, 1]])
    left, top = (corners.min(axis=1) - 1).astype(int).clip(0)
    right, bottom = (corners.max(axis=1) + 2).astype(int)
    shifted = matrix - [[0, 0, left], [0, 0, top]]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image[top:bottom, left:right], shifted, size, None, flags, border_mode)


def crop_window(image: Image, canvas: Size, window: Window) -> Image:
    """Returns `window` of an image of any resolution. Pixels outside the canvas are black."""
    x_step = image.shape[1] / canvas[0]
    y_step = image.shape[0] / canvas[1]
    matrix = np.array([[x_step, 0, (window.x + 0.5) * x_step - 0.5], [0, y_step, (window.y + 0.5) * y_step - 0.5]])
    crop = warp_image(image, matrix, (window.width, window.height), cv2.BORDER_REPLICATE)
    crop[canvas[1] - window.y :] = 0
    crop[:, canvas[0] - window.x :] = 0
    return crop


def upsample_maps(maps: Maps, zoom: int) -> Maps:
    """Returns `maps` as a canvas that is `zoom` times as large. The `shape` maps keep their resolution."""
    _, height, width = maps.lines.shape
    lines = np.empty((2, height * zoom, width * zoom), np.float32)
    for small, large in zip(maps.lines, lines):
        cv2.resize(small, large.shape[::-1], large)
    shape = maps.shape.copy()
    shape[LOG_GAUGE] += math.log(zoom)
    return Maps(lines, shape)


def _blend_layers(layers: np.ndarray, predicted: np.ndarray, window: Window, canvas: Size) -> None:
    stride = canvas[0] // layers.shape[2]
    columns = window.width // stride
    rows = window.height // stride
    if predicted.shape[2] != columns:
        stacked = predicted.reshape(-1, predicted.shape[2])
        stacked = cv2.resize(stacked, (columns, len(predicted) * rows), interpolation=cv2.INTER_AREA)
        predicted = stacked.reshape(-1, rows, columns)
    x = window.x // stride
    y = window.y // stride
    target = layers[:, y : y + rows, x : x + columns]
    # A border that lies on the canvas's border has no neighbour, and keeps its full weight.
    is_feathered = (
        window.x > 0,
        window.x + window.width < canvas[0],
        window.y > 0,
        window.y + window.height < canvas[1],
    )
    inside = np.s_[..., : target.shape[1], : target.shape[2]]
    target += (predicted[inside] - target) * _build_feather(window.width, window.height, stride, is_feathered)[inside]


@lru_cache(maxsize=64)
def _build_feather(width: int, height: int, stride: int, is_feathered: tuple[bool, ...]) -> np.ndarray:
    """Returns the weight of each cell. `is_feathered` is for the left, right, top and bottom borders."""

    def build_ramp(side_px: int, at_start: bool, at_end: bool) -> np.ndarray:
        rising = np.minimum(np.arange(stride / 2, side_px, stride, dtype=np.float32) / FEATHER_PX, 1)
        return rising**at_start * rising[::-1] ** at_end

    return np.outer(build_ramp(height, *is_feathered[2:]), build_ramp(width, *is_feathered[:2]))
