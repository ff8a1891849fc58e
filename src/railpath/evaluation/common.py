"""Ratios and sizes that the metrics share."""

from typing import Any

import numpy as np

from railpath.structures.arrays import Size
from railpath.structures.scene import Scene

LONG_SIDE_PX = 960
"""Lengths are measured with the image's longer side scaled to this value, as in TPE-Net."""


def compute_evaluation_size(scene: Scene) -> Size:
    scale = LONG_SIDE_PX / max(scene.width, scene.height)
    width = max(round(scene.width * scale), 1)
    height = max(round(scene.height * scale), 1)
    return width, height


def divide_or_zero(numerator: Any, denominator: Any) -> Any:
    """Returns `numerator / denominator`, and 0 where `denominator` is 0."""
    return numerator / np.where(denominator, denominator, np.inf)


def compute_f_measure(precision: Any, recall: Any) -> Any:
    return divide_or_zero(2 * precision * recall, precision + recall)


def compute_iou(first: np.ndarray, second: np.ndarray) -> float:
    intersection = np.count_nonzero(first & second)
    union = np.count_nonzero(first | second)
    return float(divide_or_zero(intersection, union))
