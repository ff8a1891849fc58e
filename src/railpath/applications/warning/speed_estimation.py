"""The vehicle's own speed, from the displacement of the ground along its route."""

import math

import cv2
import numpy as np

from railpath.applications.warning.corridor import Corridor
from railpath.geometry.polylines import interpolate_x_at_rows
from railpath.structures.arrays import Array, Image

SPEEDS_M_S = np.arange(-5, 60, 0.05)
"""The candidates."""
STEP_M = 0.025
"""Along the route, between the rows of the rectified ground."""
TEMPLATE_LENGTH_M = 3.0
OFFSETS_GAUGES = np.concatenate(
    [np.linspace(-1.1, -0.65, 20), np.linspace(-0.38, 0.38, 36), np.linspace(0.65, 1.1, 20)]
)
"""The columns of the rectified ground. They omit the rails, whose fasteners repeat with every sleeper."""
SLEEPER_DEPTH_M = 0.16
PAVED_DEPTH_M = 0.05
"""Of the ground below the rail heads, with and without visible sleepers. Deeper ground seems to move more slowly."""
SLEEPER_PERIODS_M = np.linspace(0.45, 0.8, 15)
MIN_SLEEPER_CONTRAST = 0.2
"""The amplitude at the best of those periods, over the standard deviation of the ground."""
MAX_INTERVAL_S = 0.21
SMOOTHING_S = 0.4
"""The time constant over which correlations are accumulated."""
MIN_CORRELATION = 0.1
RESTING_BAND_M_S = 2.0
MIN_RESTING_CORRELATION = 0.4
"""Dirt on the glass and compression artifacts also correlate at zero displacement."""
MAX_RIVAL_RATIO = 0.85
MIN_RIVAL_DISTANCE_M = 0.35
"""A second correlation peak this far from the best, such as that of the next sleeper, must be clearly lower."""


class SpeedEstimator:
    """Takes the frames of one video in order. Its metres are those of the corridor's lens."""

    def __init__(self) -> None:
        self._previous: tuple[float, Image] | None = None
        self._correlations: Array | None = None

    def update_speed(self, image: Image, time_s: float, corridor: Corridor | None) -> float | None:
        """Returns metres a second, negative in reverse, or None where the displacement is ambiguous."""
        gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        previous_time_s, previous_gray = self._previous or (-math.inf, gray)
        self._previous = (time_s, gray)
        interval_s = time_s - previous_time_s
        if not corridor or not 0 < interval_s <= MAX_INTERVAL_S or previous_gray.shape != gray.shape:
            self._correlations = None
            return None
        correlations = _correlate_ground(previous_gray, gray, corridor, interval_s)
        if correlations is None:
            return None
        if self._correlations is not None:
            correlations += (self._correlations - correlations) * math.exp(-interval_s / SMOOTHING_S)
        self._correlations = correlations
        best_index = int(correlations.argmax())
        speed_m_s = float(SPEEDS_M_S[best_index])
        is_rival = abs(SPEEDS_M_S - speed_m_s) * interval_s > MIN_RIVAL_DISTANCE_M
        min_correlation = MIN_RESTING_CORRELATION if abs(speed_m_s) < RESTING_BAND_M_S else MIN_CORRELATION
        if correlations[best_index] < max(min_correlation, correlations[is_rival].max(initial=0) / MAX_RIVAL_RATIO):
            return None
        return round(speed_m_s, 2) + 0.0


def _correlate_ground(previous_gray: Image, gray: Image, corridor: Corridor, interval_s: float) -> Array | None:
    """Returns the normalized cross-correlation of the two frames' ground for each of SPEEDS_M_S."""
    rails = corridor.rails
    rows = np.linspace(min(rails.center[0, 1], gray.shape[0] - 1), rails.center[-1, 1], 200)
    left = interpolate_x_at_rows(rails.left, rows)
    right = interpolate_x_at_rows(rails.right, rows)
    distances_m = corridor.compute_plane_distances_m(np.column_stack([(left + right) / 2, rows]))
    shifts_m = SPEEDS_M_S * interval_s
    template_start = math.ceil(-shifts_m[0] / STEP_M)
    template_stop = template_start + round(TEMPLATE_LENGTH_M / STEP_M)
    sample_m = distances_m[0] + STEP_M * np.arange(template_stop + math.ceil(shifts_m[-1] / STEP_M))
    if not (np.diff(distances_m) > 0).all() or sample_m[template_stop] > distances_m[-1]:
        return None
    rows, left, right = (np.interp(sample_m, distances_m, values)[:, None] for values in (rows, left, right))
    columns = (left + right) / 2 + (right - left) * OFFSETS_GAUGES
    points = np.dstack([columns, np.broadcast_to(rows, columns.shape)]).astype(np.float32)
    # Both frames are rectified with this frame's route, so that its jitter is no displacement.
    previous_ground = _remove_sleepers(_rectify_ground(previous_gray, points))
    template = _rectify_ground(gray, points[template_start:template_stop])
    correlations = cv2.matchTemplate(previous_ground, _remove_sleepers(template), cv2.TM_CCOEFF_NORMED)[:, 0]
    fine_correlations = cv2.resize(correlations[None], None, fx=8, fy=1, interpolation=cv2.INTER_CUBIC)[0]
    fine_shifts_m = ((np.arange(len(fine_correlations)) + 0.5) / 8 - 0.5 - template_start) * STEP_M
    depth_m = SLEEPER_DEPTH_M if _measure_sleeper_contrast(template) > MIN_SLEEPER_CONTRAST else PAVED_DEPTH_M
    fine_shifts_m *= 1 + depth_m / corridor.camera_height_m
    return np.interp(shifts_m, fine_shifts_m, np.nan_to_num(fine_correlations).clip(-1, 1))


def _rectify_ground(gray: Image, points: np.ndarray) -> np.ndarray:
    ground = cv2.remap(gray, points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    # What is constant along the route shows no motion.
    return ground - cv2.blur(ground, (1, 25))


def _remove_sleepers(ground: np.ndarray) -> np.ndarray:
    """What is constant across the route repeats with the sleepers, and would correlate at every multiple of them."""
    return ground - cv2.blur(ground, (9, 1))


def _measure_sleeper_contrast(ground: np.ndarray) -> float:
    phases = np.outer(2 * np.pi / SLEEPER_PERIODS_M, STEP_M * np.arange(len(ground)))
    amplitudes = abs(np.exp(1j * phases) @ ground.mean(axis=1)) * 2 / len(ground)
    return float(amplitudes.max() / (ground.std() + 1e-6))
