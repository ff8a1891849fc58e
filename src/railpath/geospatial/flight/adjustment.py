"""Solves for all keyframes at once, by least squares over the ties, GPS, the gauge and any logged heading.

Each keyframe has the two complex unknowns of a `MapTransform`, and every observation is linear in them. Without a
logged heading, the heading follows from the image motion and the GPS motion.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from railpath.geospatial.flight.feature_matching import MapTransform, Tie
from railpath.geospatial.flight.keyframes import Keyframe
from railpath.structures.arrays import Array, Indices, Points

GPS_SIGMA_M = 3.0
VIDEO_STEP_SIGMA_M, STILL_STEP_SIGMA_M = 0.2, 0.4
"""GPS error drifts slowly, so the difference of consecutive positions is more precise than either."""
GAUGE_RELATIVE_SIGMA, ALTITUDE_RELATIVE_SIGMA = 0.07, 0.5
COMPASS_SIGMA_RAD = 0.05
ROTATION_SIGMA_RAD = 0.3
"""Between consecutive keyframes. It propagates the heading across frames without matches."""
PRIOR_SIGMA = 3.0
"""Of a weak prior that only regularizes the system, in radians or relative."""

DEFAULT_HEIGHT_M = 30.0
ITERATION_COUNT = 4


class Observations(NamedTuple):
    """The equations real(matrix @ unknowns) = values, with the standard deviations `sigmas`."""

    matrix: sparse.csr_array
    values: Array
    sigmas: Array
    correlated_count: int = 1
    """This many rows have the same error, and together have the weight of one."""


class Adjustment:
    def __init__(self, keyframes: list[Keyframe], gps_m: Points, rail_spacing_m: float) -> None:
        self.gps_m = gps_m
        self.frame_count = len(keyframes)
        self.rounding_m = np.array([keyframe.pose.rounding_m for keyframe in keyframes])
        self.video_steps = np.flatnonzero([later.is_successor_of(earlier) for earlier, later in pairwise(keyframes)])
        self.gauge_heights_m = np.array([rail_spacing_m / _measure_rail_spacing(keyframe) for keyframe in keyframes])
        self.heights_m, self.height_sigmas = self._estimate_heights(keyframes)
        logged_rad = -np.radians(np.array([keyframe.pose.heading_deg for keyframe in keyframes], float))
        self.has_heading = np.isfinite(logged_rad)
        course_rad = np.angle(np.gradient(gps_m)) - np.pi / 2 if self.frame_count > 1 else 0.0
        self.headings = np.exp(1j * np.where(self.has_heading, logged_rad, course_rad))

    def _estimate_heights(self, keyframes: list[Keyframe]) -> tuple[Array, Array]:
        """Returns each frame's height above the rails, and its relative standard deviation."""
        has_gauge = np.isfinite(self.gauge_heights_m)
        heights_m = np.array([keyframe.pose.height_m for keyframe in keyframes], float)
        if has_gauge.any():
            # The logged height is above the take-off point, so only its differences are used.
            logged_m = np.nan_to_num(heights_m)
            biases_m = (self.gauge_heights_m - logged_m)[has_gauge]
            heights_m = logged_m + np.interp(np.arange(self.frame_count), np.flatnonzero(has_gauge), biases_m)
        is_known = heights_m > 1
        sigmas = np.where(has_gauge, GAUGE_RELATIVE_SIGMA, np.where(is_known, ALTITUDE_RELATIVE_SIGMA, PRIOR_SIGMA))
        return np.where(is_known, heights_m, DEFAULT_HEIGHT_M), sigmas

    def solve(self, ties: list[Tie], initial: list[MapTransform] | None = None) -> list[MapTransform]:
        """Runs iteratively reweighted least squares, which suppresses outliers."""
        gps_rows = self._build_gps_rows()
        image_rows = [*self._build_rotation_rows(), *([self._build_tie_rows(ties)] if ties else [])]
        # A height constraint needs a heading, so the first solution uses both only as priors.
        priors = self._build_scale_rows(self.headings, min_sigma=PRIOR_SIGMA)
        unknowns = np.array(initial).T.ravel() if initial else _solve_system([*gps_rows, *image_rows, *priors])
        for _ in range(ITERATION_COUNT):
            normalized_rows = [self._normalize_by_height(rows, unknowns) for rows in image_rows]
            scale_rows = self._build_scale_rows(unknowns[: self.frame_count])
            unknowns = _solve_system([*gps_rows, *normalized_rows, *scale_rows], unknowns)
        return [MapTransform(*pair) for pair in unknowns.reshape(2, -1).T.tolist()]

    def _normalize_by_height(self, rows: Observations, unknowns: Points) -> Observations:
        """Linearizes the residuals relative to the frame's height. Residuals in metres would favour a smaller map."""
        residuals_m = (rows.matrix @ unknowns).real
        frame_indices = rows.matrix.indices[rows.matrix.indptr[:-1]] % self.frame_count
        correction = self._build_matrix(frame_indices, residuals_m / unknowns[frame_indices], 0)
        return Observations(rows.matrix - correction, -residuals_m, rows.sigmas)

    def _build_matrix(
        self, frame_indices: Indices, scale_factor: Points | complex, position_factor: Points | complex
    ) -> sparse.csr_array:
        """One row for each of `frame_indices`: scale_factor × scale + position_factor × position."""
        row_count = len(frame_indices)
        rows = np.tile(np.arange(row_count), 2)
        factors = np.concatenate([np.broadcast_to(factor, row_count) for factor in (scale_factor, position_factor)])
        columns = np.concatenate([frame_indices, frame_indices + self.frame_count])
        return sparse.csr_array((factors.astype(complex), (rows, columns)), (row_count, 2 * self.frame_count))

    def _build_gps_rows(self) -> list[Observations]:
        # Interpolation reduces the quantization error to about a quarter of the step.
        rounding_m = self.rounding_m / 4
        positions = self._build_matrix(np.arange(self.frame_count), 0, 1)
        step_sigmas_m = np.full(self.frame_count - 1, STILL_STEP_SIGMA_M)
        step_sigmas_m[self.video_steps] = VIDEO_STEP_SIGMA_M
        steps = positions[1:] - positions[:-1]
        return [
            *_split_complex_rows(positions, self.gps_m, np.hypot(GPS_SIGMA_M, rounding_m)),
            *_split_complex_rows(steps, np.diff(self.gps_m), np.hypot(step_sigmas_m, rounding_m[1:])),
        ]

    def _build_rotation_rows(self) -> list[Observations]:
        steps = self.video_steps
        differences = self._build_matrix(steps + 1, 1, 0) - self._build_matrix(steps, 1, 0)
        sigmas = ROTATION_SIGMA_RAD * self.heights_m[steps]
        return _split_complex_rows(differences, np.zeros(len(steps), complex), sigmas)

    def _build_tie_rows(self, ties: list[Tie]) -> Observations:
        counts = [len(tie.directions) for tie in ties]
        first_indices, second_indices, first_points, second_points, directions, sigmas_m = zip(*ties)
        axes = np.concatenate(directions).conjugate()
        first = self._build_matrix(np.repeat(first_indices, counts), axes * np.concatenate(first_points), axes)
        second = self._build_matrix(np.repeat(second_indices, counts), axes * np.concatenate(second_points), axes)
        return Observations(first - second, np.zeros(len(axes)), np.repeat(sigmas_m, counts))

    def _build_scale_rows(self, scales: Points, min_sigma: float = 0.0) -> list[Observations]:
        """Constrains the heights, measured along the current `scales`, and the headings.

        A compass or gauge error is constant during a flight, so more frames do not reduce it.
        """
        count = self.frame_count
        moduli_m = np.maximum(abs(scales), self.heights_m)
        heights = self._build_matrix(np.arange(count), np.exp(-1j * np.angle(scales)), 0)
        headings = self._build_matrix(np.arange(count), -1j * self.headings.conjugate(), 0)
        heading_sigmas = np.where(self.has_heading, COMPASS_SIGMA_RAD, PRIOR_SIGMA)
        return [
            Observations(heights, self.heights_m, np.maximum(self.height_sigmas, min_sigma) * moduli_m, count),
            Observations(headings, np.zeros(count), np.maximum(heading_sigmas, min_sigma) * moduli_m, count),
        ]


def _measure_rail_spacing(keyframe: Keyframe) -> float:
    """In units of the camera's height; NaN without a track."""
    spacings = []
    for track in keyframe.tracks:
        left = keyframe.project_to_ground(track.left)
        right = keyframe.project_to_ground(track.right)
        # Perpendicular to the track: in an oblique view, paired rail points are not opposite on the ground.
        spacings += abs(((right - left) * np.exp(-1j * np.angle(np.gradient(left + right)))).imag).tolist()
    valid_spacings = [spacing for spacing in spacings if spacing > 0]
    return float(np.median(valid_spacings)) if valid_spacings else np.nan


def _split_complex_rows(matrix: sparse.csr_array, values: Points, sigmas: Array) -> list[Observations]:
    return [Observations(matrix, values.real, sigmas), Observations(-1j * matrix, values.imag, sigmas)]


def _solve_system(observations: list[Observations], previous_solution: Points | None = None) -> Points:
    matrices, values, sigmas, correlated_counts = zip(*observations)
    matrix = sparse.vstack(matrices, format="csr")
    targets = np.concatenate(values)
    weights = np.concatenate(sigmas) ** -2.0
    if previous_solution is not None:
        # Cauchy weights, which halve at three standard deviations.
        weights /= 1 + weights * ((matrix @ previous_solution).real - targets) ** 2 / 9
    weights /= np.repeat(correlated_counts, list(map(len, values)))
    real_matrix = sparse.hstack([matrix.real, -matrix.imag], format="csr")
    weighted = real_matrix.T @ sparse.diags_array(weights)
    solution = spsolve((weighted @ real_matrix).tocsc(), weighted @ targets)
    return solution[: matrix.shape[1]] + 1j * solution[matrix.shape[1] :]
