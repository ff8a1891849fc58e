"""Estimates the one translation between two maps of the same tracks."""

import numpy as np

from railpath.applications.mapping.samples import TrackSamples
from railpath.structures.arrays import Array, Points, to_pairs

MAX_SHIFT_M = 3.5
"""The search radius when both maps have exact datums. It is less than the distance between two tracks."""
MAX_SEARCH_RADIUS_M = 20.0
SEARCH_STEP_M = 0.5
SEARCH_POINT_COUNT, REFINEMENT_POINT_COUNT = 300, 5000
REFINEMENT_ITERATIONS = 8
MIN_SHIFT_M, MIN_OVERLAP_GAIN = 0.3, 0.05
"""A smaller shift, or one that improves the overlap by less, is reported as 0."""
SHIFT_PENALTY_PER_M = 0.002
"""Breaks ties in favor of the smaller shift: straight parallel tracks fit any shift along them."""


def compute_search_radius_m(*accuracies_m: float | None) -> float:
    """Returns the largest shift to expect between maps with the given positional accuracies."""
    return min(MAX_SHIFT_M + sum(filter(None, accuracies_m)), MAX_SEARCH_RADIUS_M)


def estimate_shift_m(survey: TrackSamples, reference: TrackSamples, radius_m: float) -> complex:
    """Returns the displacement of `survey` from `reference` as east + i × north, up to about `radius_m`."""
    if not len(survey.points) or not len(reference.points):
        return 0j
    # A reference may cover only a part of the survey.
    nearby_points = survey.points[reference.find_nearest(survey.points)[0] <= radius_m]
    if not len(nearby_points):
        return 0j
    points = _subsample(nearby_points, REFINEMENT_POINT_COUNT)
    shift_m = _refine_shift_m(
        points, reference, _search_shift_m(_subsample(points, SEARCH_POINT_COUNT), reference, radius_m)
    )
    overlap, shifted_overlap = _compute_overlaps(points, reference, np.array([0, shift_m]), SEARCH_STEP_M / 2)
    return shift_m if abs(shift_m) >= MIN_SHIFT_M and shifted_overlap - overlap >= MIN_OVERLAP_GAIN else 0j


def _subsample(points: Points, max_count: int) -> Points:
    return points[:: -(-len(points) // max_count)]


def _compute_overlaps(points: Points, reference: TrackSamples, shifts_m: Points, sigma_m: float) -> Array:
    """Returns, for each shift, the Gaussian-weighted fraction of `points` that it moves onto `reference`."""
    distances_m, _ = reference.find_nearest((points - shifts_m[:, None]).ravel())
    return np.exp(-0.5 * (distances_m.reshape(len(shifts_m), -1) / sigma_m) ** 2).mean(axis=1)


def _search_shift_m(points: Points, reference: TrackSamples, radius_m: float) -> complex:
    step_count = int(radius_m / SEARCH_STEP_M)
    axis_m = np.arange(-step_count, step_count + 1) * SEARCH_STEP_M
    shifts_m = (axis_m + 1j * axis_m[:, None]).ravel()
    shifts_m = shifts_m[abs(shifts_m) <= radius_m]
    scores = _compute_overlaps(points, reference, shifts_m, SEARCH_STEP_M) - SHIFT_PENALTY_PER_M * abs(shifts_m)
    return complex(shifts_m[scores.argmax()])


def _refine_shift_m(points: Points, reference: TrackSamples, shift_m: complex) -> complex:
    """Runs point-to-line ICP. A direction that the tracks do not constrain gets no shift."""
    for _ in range(REFINEMENT_ITERATIONS):
        distances_m, nearest = reference.find_nearest(points - shift_m)
        is_inlier = distances_m <= SEARCH_STEP_M
        normals = 1j * reference.directions[nearest[is_inlier]]
        offsets_m = ((points[is_inlier] - reference.points[nearest[is_inlier]]) / normals).real
        shift_m = complex(*np.linalg.lstsq(to_pairs(normals), offsets_m, rcond=0.01)[0])
    return shift_m
