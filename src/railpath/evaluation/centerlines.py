"""Overhead metrics for one frame: the skeleton F-measure, and track matching by mask IoU."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from railpath.evaluation.common import compute_f_measure, compute_iou, divide_or_zero
from railpath.geometry.polylines import compute_arc_lengths, interpolate_columns
from railpath.structures.arrays import Array
from railpath.structures.pixel_grid import is_inside_image
from railpath.structures.scene import Scene

TOLERANCES = {"center_f": 0.01, "center_f_tight": 0.005}
"""As fractions of the image diagonal."""
MAX_LINE_POINTS = 100_000


def sample_centerlines(scene: Scene) -> Array:
    """Returns points on every centerline, at a spacing of one pixel."""
    lines = [np.empty((0, 2))]
    for track in scene.tracks:
        along_px = compute_arc_lengths(track.center)
        length_px = along_px[-1]
        step_px = max(length_px / MAX_LINE_POINTS, 1)
        lines.append(interpolate_columns(np.arange(0, length_px, step_px), along_px, track.center))
    points = np.concatenate(lines)
    return points[is_inside_image(points, (scene.width, scene.height))]


def has_neighbor(points: Array, others: Array, radius_px: float) -> np.ndarray:
    """Returns, for each of `points`, whether one of `others` is within `radius_px`."""
    distances_px, _ = KDTree(others).query(points, distance_upper_bound=radius_px)
    return np.isfinite(distances_px)


def score_centerlines(target: Scene, prediction: Scene) -> dict[str, float]:
    """Returns the metrics of one frame. Both scenes must have the same size, and `target` at least one track."""
    target_points = sample_centerlines(target)
    predicted_points = sample_centerlines(prediction)
    metrics = {}
    for name, tolerance in TOLERANCES.items():
        radius_px = tolerance * np.hypot(target.width, target.height)
        covered_count = has_neighbor(target_points, predicted_points, radius_px).sum()
        # Matching is one to one, so a duplicated line has a precision of 0.5.
        true_positives = min(has_neighbor(predicted_points, target_points, radius_px).sum(), covered_count)
        precision = divide_or_zero(true_positives, len(predicted_points))
        recall = divide_or_zero(covered_count, len(target_points))
        metrics[name] = compute_f_measure(precision, recall)

    size = (target.width, target.height)
    masks = [track.mask(*size) for track in target.tracks]
    predicted_masks = [track.mask(*size) for track in prediction.tracks]
    ious = np.array([[compute_iou(mask, other) for other in predicted_masks] for mask in masks])
    paired_ious = ious[linear_sum_assignment(ious, maximize=True)]
    match_count = (paired_ious >= 0.5).sum()
    metrics["track_precision"] = divide_or_zero(match_count, len(predicted_masks))
    metrics["track_recall"] = match_count / len(masks)
    metrics["iou"] = paired_ious.sum() / len(masks)
    return {name: float(value) for name, value in metrics.items()}
