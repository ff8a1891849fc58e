"""Estimates the roll from horizontal sleepers and vertical masts. A single track does not constrain it."""

import math

import cv2
import numpy as np

from railpath.geometry.camera import Camera
from railpath.geometry.polylines import compute_norms
from railpath.structures.arrays import Array, Image

MIN_EDGE_FRACTION = 0.02
"""The minimum edge length, as a fraction of the image width."""
MAX_ROLL_DEG = 15.0
ALONG_TRACK_DEG = 10.0
"""An edge within this angle of the direction to the vanishing point may be parallel to the track."""
PEAK_WIDTH_DEG = 0.4


def detect_edges(gray: Image) -> Array:
    """Returns the (N, 2, 2) end points of the line segments in `gray`."""
    segments = cv2.createLineSegmentDetector().detect(gray)[0]
    edges = np.empty((0, 2, 2)) if segments is None else segments.reshape(-1, 2, 2).astype(float)
    return edges[compute_norms(edges[:, 1] - edges[:, 0]) > MIN_EDGE_FRACTION * gray.shape[1]]


def compute_roll_votes(edges: Array, camera: Camera, curvature: float) -> Array:
    """Returns (N, 2): the residual roll in degrees that makes each edge horizontal or vertical, and its length."""
    assert camera.mount
    rays = camera.compute_rays(edges.reshape(-1, 2))
    ends = (rays[:, 1:] / np.maximum(rays[:, :1], 1e-3)).reshape(-1, 2, 2)  # left and up, as slopes
    step = ends[:, 1] - ends[:, 0]
    midpoints = ends.mean(axis=1)
    angle_deg = np.degrees(np.arctan2(step[:, 1], step[:, 0]))
    radial_deg = np.degrees(np.arctan2(midpoints[:, 1], midpoints[:, 0]))
    is_across = abs((angle_deg - radial_deg + 90) % 180 - 90) > ALONG_TRACK_DEG
    # In a curve the sleepers are radial, and all have the same slope in the image.
    is_sleeper = (abs(step[:, 0]) > abs(step[:, 1])) & (midpoints[:, 1] < 0)
    angle_deg += is_sleeper * math.degrees(camera.mount.height_m * curvature)
    roll_deg = 45 - (angle_deg + 45) % 90
    return np.column_stack([roll_deg, compute_norms(edges[:, 1] - edges[:, 0])])[is_across]


def find_mode_deg(votes: Array) -> float | None:
    """Returns the mode of the roll `votes`, weighted by squared edge length; None if there are no votes."""
    step_deg = 0.02
    bins = np.arange(-MAX_ROLL_DEG, MAX_ROLL_DEG + step_deg, step_deg)
    counts, _ = np.histogram(votes[:, 0], bins, weights=votes[:, 1] ** 2)
    if not counts.any():
        return None
    density = cv2.GaussianBlur(counts[None].astype(float), (0, 0), PEAK_WIDTH_DEG / step_deg)
    return float(bins[density.argmax()] + step_deg / 2)
