"""Runs the aligned network on windows that are rotated along track candidates.

A network that sees tracks in one direction only separates rails from seams and kerbs better, and has more context
along them.
"""

from typing import NamedTuple

import cv2
import numpy as np

from railpath.inference import slicer
from railpath.inference.candidates import Candidates
from railpath.structures.arrays import Array, Image, Size, to_pairs
from railpath.structures.maps import AREA, COARSE, COS_DOUBLE, FINE, SIN_DOUBLE, STRETCH, Maps
from railpath.structures.pixel_grid import is_inside_image

WINDOW_SIZE: Size = (192, 192)
"""In network pixels."""
WINDOW_SIDES_PX = np.array(WINDOW_SIZE) / STRETCH
"""Across and along, in canvas pixels."""
COVERED_FRACTION = 0.6
COVERED_ANGLE_RAD = 0.2
"""A candidate needs no further window if it is within this fraction of a window's sides and this angle of its axis."""
BACKGROUND_WEIGHT = 0.15
"""Of a window's cells without track. It misses tracks that run across it, and must not outweigh their windows."""
CANVAS_WEIGHT = 0.003
"""Of the empty canvas, so that the border of a single window fades to zero."""

_RAMP = np.linspace(-0.2, 5, WINDOW_SIZE[0] // COARSE, dtype=np.float32).clip(0, 1)
_FEATHER = np.outer(_RAMP * _RAMP[::-1], _RAMP * _RAMP[::-1])
"""A window lacks context near its borders."""


class AlignedWindow(NamedTuple):
    """A `slicer.Region` that is rotated along a track. Overlapping ones are averaged."""

    center: complex
    heading: complex
    """The unit vector that points down the window."""

    def crop_image(self, image: Image, canvas: Size) -> Image:
        """Pixels outside the image are black. Rows are sampled twice as densely, or sleepers would alias."""
        dense_size = (WINDOW_SIZE[0], 2 * WINDOW_SIZE[1])
        to_image = _build_cell_transform(np.divide(canvas, image.shape[1::-1]), np.zeros(2))
        dense = slicer.warp_image(image, to_image @ self._build_canvas_transform(dense_size), dense_size)
        return cv2.resize(dense, WINDOW_SIZE, interpolation=cv2.INTER_AREA)

    def blend_maps(self, maps: Maps, predicted: Maps, weights: np.ndarray) -> None:
        """Updates the weighted mean in `maps` and the sum in `weights`, within the window's bounding box."""
        center = np.array([self.center.real, self.center.imag])
        half_size_px = abs(self._build_canvas_transform((2, 2))[:2, :2]).sum(axis=1)
        start = ((center - half_size_px) // COARSE).astype(int).clip(0)
        stop = ((center + half_size_px) // COARSE).astype(int) + 1

        def slice_box(layers: np.ndarray, stride: int) -> np.ndarray:
            (left, top), (right, bottom) = np.array([start, stop]) * (COARSE // stride)
            return layers[:, top:bottom, left:right]

        def warp_layers(layers: np.ndarray, stride: int, box: np.ndarray) -> np.ndarray:
            to_canvas = self._build_canvas_transform(layers.shape[:0:-1])
            matrix = _build_cell_transform(np.full(2, stride), start * COARSE) @ to_canvas
            return np.array([cv2.warpAffine(layer, matrix, box.shape[:0:-1]) for layer in layers])

        # The window's columns run along the heading.
        orientations = (predicted.shape[COS_DOUBLE] + 1j * predicted.shape[SIN_DOUBLE]) * -(self.heading**2)
        rotated = predicted.shape.copy()
        rotated[COS_DOUBLE] = orientations.real
        rotated[SIN_DOUBLE] = orientations.imag
        window_weight = _FEATHER * (BACKGROUND_WEIGHT + cv2.dilate(predicted.shape[AREA], np.ones((3, 7), np.uint8)))

        total_weight = slice_box(weights[None], COARSE)
        weight = warp_layers(window_weight[None], COARSE, total_weight)
        total_weight += weight
        fraction = (weight / (total_weight + CANVAS_WEIGHT))[0]
        shape = slice_box(maps.shape, COARSE)
        shape += (warp_layers(rotated, COARSE, shape) - shape) * fraction
        lines = slice_box(maps.lines, FINE)
        lines += (warp_layers(predicted.lines, FINE, lines) - lines) * cv2.resize(fraction, lines.shape[:0:-1])

    def _build_canvas_transform(self, size: Size) -> Array:
        """Returns the affine map to the canvas from the cells of an array of `size` that spans the window."""
        across, along = np.array([-1j, 1]) * self.heading * WINDOW_SIDES_PX / size
        origin = self.center - across * (size[0] - 1) / 2 - along * (size[1] - 1) / 2
        return np.array([[across.real, along.real, origin.real], [across.imag, along.imag, origin.imag], [0, 0, 1]])


def select_windows(candidates: Candidates, canvas: Size) -> list[AlignedWindow]:
    """Greedily covers each candidate with a window in its direction, starting from the strongest."""
    # A track of an earlier frame may have been extrapolated past the border.
    is_inside = is_inside_image(to_pairs(candidates.points), canvas, WINDOW_SIDES_PX[0] / 4)
    by_row = np.flatnonzero(is_inside)[candidates.points.imag[is_inside].argsort()]
    points = candidates.points[by_row]
    orientations = candidates.orientations[by_row]
    rows = points.imag.copy()
    across_px, along_px = WINDOW_SIDES_PX
    is_uncovered = np.ones(len(points), bool)
    windows = []
    for index in (-abs(orientations)).argsort(kind="stable").tolist():
        if not is_uncovered[index]:
            continue
        window = AlignedWindow(points.item(index), complex(np.exp(0.5j * np.angle(orientations[index]))))
        nearby = slice(*rows.searchsorted([rows[index] - along_px, rows[index] + along_px]))
        offsets = (points[nearby] - window.center) / window.heading
        is_within = np.maximum(abs(offsets.imag) / across_px, abs(offsets.real) / along_px) < COVERED_FRACTION / 2
        is_aligned = abs(np.angle(orientations[nearby] / window.heading**2)) < 2 * COVERED_ANGLE_RAD
        is_uncovered[nearby] &= ~(is_within & is_aligned)
        windows.append(window)
    return windows


def _build_cell_transform(cell_size_px: Array, origin_px: Array) -> Array:
    """Returns the affine map from the canvas to a grid of `cell_size_px` whose first cell starts at `origin_px`."""
    return np.column_stack([np.diag(1 / cell_size_px), (0.5 - origin_px) / cell_size_px - 0.5])
