"""Test-time augmentation of a tile. A false track seldom appears at all four rotations."""

from collections.abc import Callable

import numpy as np

from railpath.structures.arrays import Image
from railpath.structures.maps import CENTER, COS_DOUBLE, JUNCTION, Maps

MIN_RIDGE_HEIGHT = 0.25
MIN_RIDGE_CELLS = 60
"""About four gauges of track. If the mean so far has fewer, the remaining rotations are skipped."""


def average_over_rotations(network: Callable[[Image], Maps], tile: Image) -> Maps:
    """Returns the mean of a square tile's maps over its rotations by right angles."""
    upright = network(tile)
    lines = upright.lines.copy()
    shape = upright.shape.copy()
    count = 1
    for quarter_turns in (1, 2, 3):
        if np.count_nonzero(lines[CENTER] > count * MIN_RIDGE_HEIGHT) < MIN_RIDGE_CELLS:
            break
        count += 1
        rotated = network(np.ascontiguousarray(np.rot90(tile, quarter_turns)))
        lines += np.rot90(rotated.lines, -quarter_turns, axes=(1, 2))
        restored = np.rot90(rotated.shape, -quarter_turns, axes=(1, 2)).copy()
        # A right angle negates the doubled angle's cosine and sine.
        restored[COS_DOUBLE:JUNCTION] *= (-1) ** quarter_turns
        shape += restored
    return Maps(lines / count, shape / count)
