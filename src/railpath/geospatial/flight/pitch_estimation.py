"""Estimates a camera pitch that was not logged. At the true pitch, two ground projections differ by a similarity."""

from itertools import groupby, pairwise

import cv2
import numpy as np

from railpath.geospatial.flight.feature_matching import compute_tolerance_px
from railpath.geospatial.flight.features import MIN_MATCH_COUNT, match_features
from railpath.geospatial.flight.keyframes import Keyframe
from railpath.io.telemetry.pose import NADIR_PITCH_DEG
from railpath.structures.arrays import Array

CANDIDATES_DEG = np.arange(NADIR_PITCH_DEG, 10, -0.5)
WINDOW_PAIR_COUNT = 9
"""The pitch is assumed constant over this many consecutive pairs of frames."""
MIN_NADIR_DEG = 85
"""On sloping ground, a nadir camera gives estimates down to this pitch."""
MAX_RESIDUAL_RATIO = 0.7
"""An oblique pitch is accepted if its residual is below this fraction of the residual at nadir."""


def assign_pitches(keyframes: list[Keyframe]) -> None:
    """Sets each `pitch_deg`. A sequence is one video, or the stills of one directory."""
    for _, group in groupby(keyframes, lambda frame: frame.source.parent if frame.time_s is None else frame.source):
        sequence = list(group)
        if len(sequence) > 1 and any(frame.pose.pitch_deg is None for frame in sequence):
            residuals = np.array([_compute_residuals(*pair) for pair in pairwise(sequence)])
            for index, frame in enumerate(sequence):
                window = residuals[max(index - WINDOW_PAIR_COUNT // 2 - 1, 0) : index + WINDOW_PAIR_COUNT // 2]
                frame.pitch_deg = _select_pitch_deg(window.sum(axis=0))
    for keyframe in keyframes:
        if keyframe.pose.pitch_deg is not None:
            keyframe.pitch_deg = keyframe.pose.pitch_deg


def _select_pitch_deg(residuals: Array) -> float:
    """Defaults to nadir, since all residuals are equal while the drone hovers."""
    best = residuals.argmin()
    is_oblique = CANDIDATES_DEG[best] < MIN_NADIR_DEG and residuals[best] < MAX_RESIDUAL_RATIO * residuals[0]
    return float(CANDIDATES_DEG[best]) if is_oblique else NADIR_PITCH_DEG


def _compute_residuals(first: Keyframe, second: Keyframe) -> Array:
    """The normalized residual of the best similarity at each of CANDIDATES_DEG; zeros if too few features match."""
    first_indices, second_indices = match_features(first.features, second.features)
    first_pixels = first.features.pixels[first_indices]
    second_pixels = second.features.pixels[second_indices]
    if len(first_indices) < 2 * MIN_MATCH_COUNT:
        return np.zeros(len(CANDIDATES_DEG))
    _, inlier_mask = cv2.findHomography(first_pixels, second_pixels, cv2.RANSAC, compute_tolerance_px(first))
    inliers = np.flatnonzero(inlier_mask)
    if len(inliers) < 2 * MIN_MATCH_COUNT:
        return np.zeros(len(CANDIDATES_DEG))
    # Both have the shape (pitch, match).
    first_points = np.array([first.project_to_ground(first_pixels[inliers], pitch) for pitch in CANDIDATES_DEG])
    second_points = np.array([second.project_to_ground(second_pixels[inliers], pitch) for pitch in CANDIDATES_DEG])
    first_points -= first_points.mean(axis=1, keepdims=True)
    second_points -= second_points.mean(axis=1, keepdims=True)
    correlation = abs((first_points * second_points.conjugate()).sum(axis=1)) ** 2
    correlation /= (abs(first_points) ** 2).sum(axis=1) * (abs(second_points) ** 2).sum(axis=1)
    residuals = np.sqrt(abs(1 - correlation))
    # A pitch that puts a match above the horizon gets the largest residual.
    return np.nan_to_num(residuals, nan=float(np.nanmax(residuals)))
