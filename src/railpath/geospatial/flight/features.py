"""Extracts and matches the SIFT features of a frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from railpath.io.sources.frames import Frame
from railpath.structures.arrays import Array, Indices, Mask, Size
from railpath.structures.pixel_grid import fill_between_rails
from railpath.structures.scene import Track

FEATURE_SIDE_PX, FEATURE_CELL_PX = 640, 18
MAX_DISTANCE_RATIO = 0.75
"""Lowe's ratio test, which rejects a match between neighbouring sleepers."""
BED_HALF_WIDTH_GAUGES = 3.0
"""Ground within this distance of a centerline is assumed to lie at rail height."""
MIN_MATCH_COUNT = 12


@dataclass
class Features:
    pixels: Array
    descriptors: np.ndarray
    is_on_bed: Mask


def extract_features(frame: Frame, tracks: list[Track]) -> Features:
    size = limit_size(frame.size, FEATURE_SIDE_PX)
    scale = np.divide(frame.size, size)
    gray = cv2.cvtColor(frame.get_image(size), cv2.COLOR_RGB2GRAY)
    # Ballast and grass have low contrast.
    sift = cv2.SIFT.create(contrastThreshold=0.01)
    keypoints = _select_strongest_per_cell(sift.detect(gray))
    if not keypoints:
        return Features(np.zeros((0, 2)), np.zeros((0, 128), np.uint8), np.zeros(0, bool))
    keypoints, descriptors = sift.compute(gray, keypoints)
    pixels = np.array([keypoint.pt for keypoint in keypoints])
    bed_mask = np.zeros_like(gray)
    for track in tracks:
        half_width = BED_HALF_WIDTH_GAUGES * (track.right - track.left)
        fill_between_rails(bed_mask, (track.center - half_width) / scale, (track.center + half_width) / scale)
    columns, rows = pixels.astype(int).T
    return Features((pixels + 0.5) * scale - 0.5, descriptors.astype(np.uint8), bed_mask[rows, columns] > 0)


def match_features(first: Features, second: Features) -> tuple[Indices, Indices]:
    """Returns the indices of the matches in `first` and in `second`."""
    if min(len(first.pixels), len(second.pixels)) < MIN_MATCH_COUNT:
        return np.zeros(0, int), np.zeros(0, int)
    candidates = cv2.BFMatcher().knnMatch(first.descriptors.astype("f"), second.descriptors.astype("f"), k=2)
    matches = [best for best, second_best in candidates if best.distance < MAX_DISTANCE_RATIO * second_best.distance]
    return np.array([match.queryIdx for match in matches], int), np.array([match.trainIdx for match in matches], int)


def limit_size(size: Size, max_side_px: int) -> Size:
    scale = min(max_side_px / max(size), 1)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _select_strongest_per_cell(keypoints: Sequence[cv2.KeyPoint]) -> Sequence[cv2.KeyPoint]:
    """The globally strongest keypoints would all lie on trees."""
    cells = {}
    for keypoint in sorted(keypoints, key=lambda keypoint: keypoint.response):
        x, y = keypoint.pt
        cells[x // FEATURE_CELL_PX, y // FEATURE_CELL_PX] = keypoint
    return list(cells.values())
