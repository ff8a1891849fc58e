"""Ground-truth maps (section II-E)."""

from collections.abc import Sequence

import numpy as np

from railpath.geometry.polylines import interpolate_x_at_rows
from railpath.models.tpenet.classes import CLASS_OF_RAILSEM19
from railpath.structures.arrays import Size
from railpath.structures.scene import Rails

IGNORE_INDEX = 255


def build_regression_maps(tracks: Sequence[Rails], size: Size, channels: int) -> np.ndarray:
    """(1, H, W) by equation 1, or (3, H, W): degree of being a track point, distance to the left, and to the right."""
    width, height = size
    maps = np.zeros((channels, height, width), np.float32)
    columns = np.arange(width, dtype=np.float32)
    for track in tracks:
        ys = track.left[:, 1]
        top = max(np.ceil(ys.min()), 0)
        bottom = min(ys.max(), height - 1)
        rows = np.arange(top, bottom + 1e-6)
        band = maps[:, int(top) : int(top) + len(rows)]
        left = interpolate_x_at_rows(track.left, rows).astype(np.float32)[:, None]
        right = interpolate_x_at_rows(track.right, rows).astype(np.float32)[:, None]
        to_left_px = columns - left  # (rows, W)
        to_right_px = right - columns
        nearer_px = np.minimum(to_left_px, to_right_px)
        if channels == 1:
            np.maximum(band[0], nearer_px, out=band[0])
            continue
        degree = 2 * nearer_px / np.maximum(right - left, 1e-3)
        np.maximum(band[0], degree, out=band[0])
        # In a shared area the later track overwrites the earlier: the error that the 1-channel design removes.
        np.copyto(band[1], to_left_px, where=nearer_px >= 0)
        np.copyto(band[2], to_right_px, where=nearer_px >= 0)
    return maps


def merge_railsem19_classes(railsem19_mask: np.ndarray) -> np.ndarray:
    table = np.full(256, IGNORE_INDEX, np.uint8)
    table[: len(CLASS_OF_RAILSEM19)] = CLASS_OF_RAILSEM19
    return table[railsem19_mask]
