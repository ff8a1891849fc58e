"""Rasterizes tracks to masks."""

from collections.abc import Sequence

import cv2
import numpy as np

from railpath.geometry.polylines import compute_norms
from railpath.structures.arrays import Size
from railpath.structures.pixel_grid import fill_between_rails, to_fixed_point
from railpath.structures.scene import Rails

BACKGROUND_CLASS, AREA_CLASS, RAIL_CLASS = range(3)
RAIL_WIDTH_GAUGES = 0.06


def rasterize_union(items: Sequence[Rails], size: Size) -> np.ndarray:
    mask = np.zeros(size[::-1], np.uint8)
    for item in items:
        fill_between_rails(mask, item.left, item.right)
    return mask.view(bool)


def rasterize_class_map(items: Sequence[Rails], size: Size) -> np.ndarray:
    """Returns TPE-Net's class map: background, the area between the rails, and rail."""
    classes = rasterize_union(items, size).astype(np.uint8)
    for item in items:
        gauges_px = compute_norms(item.right - item.left)
        widths_px = np.round(gauges_px * RAIL_WIDTH_GAUGES).clip(1, 200).astype(int).tolist()
        for rail in (item.left, item.right):
            points = to_fixed_point(rail).tolist()
            for start, end, width_px in zip(points, points[1:], widths_px):
                cv2.line(classes, start, end, RAIL_CLASS, width_px, shift=4)
    return classes
