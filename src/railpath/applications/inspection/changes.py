"""Compares the features of two registered strips."""

import cv2
import numpy as np

from railpath.applications.inspection.strips import (
    STRIP_WIDTH_PX,
    WINDOW_LEAD_PX,
    WINDOW_LENGTH_PX,
    WINDOW_STRIDE_PX,
    Segmentation,
)


def compute_feature_distances(current: Segmentation, before: Segmentation) -> np.ndarray:
    """Returns the cosine distance between the surveys at each pixel, which is 0 where either has no data."""
    distances = np.zeros((len(current.features), WINDOW_STRIDE_PX, STRIP_WIDTH_PX), np.float32)
    for index, (features, other) in enumerate(zip(current.features, before.features)):
        if features is not None and other is not None:
            cells = np.maximum(_match_features(features, other), _match_features(other, features))
            window = cv2.resize(cells, (STRIP_WIDTH_PX, WINDOW_LENGTH_PX))
            distances[index] = window[WINDOW_LEAD_PX : WINDOW_LEAD_PX + WINDOW_STRIDE_PX]
    return np.concatenate(distances)[: len(current.valid)] * (current.valid & before.valid)


def _match_features(features: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Returns each cell's distance to the most similar of its 3×3 neighbors in `other`, which tolerates parallax."""
    padded = np.pad(other, [(1, 1), (1, 1), (0, 0)], mode="edge")
    neighbors = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(0, 1))
    return 1 - np.einsum("yxc,yxcij->yxij", features, neighbors).max(axis=(2, 3)).astype(np.float32)
