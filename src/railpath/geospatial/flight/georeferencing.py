"""Computes the map transform of each keyframe, and the accuracy of the result."""

import math
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from railpath.errors import InputError
from railpath.geospatial.flight.adjustment import COMPASS_SIGMA_RAD, GPS_SIGMA_M, Adjustment
from railpath.geospatial.flight.feature_matching import MapTransform, find_feature_tie, find_track_tie
from railpath.geospatial.flight.keyframes import Keyframe
from railpath.geospatial.imagery import compute_rail_spacing_m
from railpath.structures.arrays import Points, to_pairs

MIN_BASELINE_M = 5.0
"""The GPS displacement that is needed to derive a heading from the motion."""
LOOP_CLOSURES_PER_FRAME = 2
SAME_PASS_FRAME_COUNT = 5
MAX_GPS_RESIDUAL_M = 10.0
"""A larger residual means that the telemetry belongs to other images."""


class Georeference(NamedTuple):
    transforms: list[MapTransform]
    accuracy_m: float
    gauge_ratio: float
    """The gauge in the transformed frames, divided by the given one; 1 if most frames show no track."""


def georeference_keyframes(keyframes: list[Keyframe], gps_m: Points, gauge_m: float) -> Georeference:
    adjustment = Adjustment(keyframes, gps_m, compute_rail_spacing_m(gauge_m))
    source = keyframes[0].source
    baseline_m = abs(gps_m - gps_m[0]).max()
    rounding_m = adjustment.rounding_m.max()
    if not adjustment.has_heading.any() and baseline_m < MIN_BASELINE_M + rounding_m:
        raise InputError(
            f"{source}: no heading is logged, and {baseline_m:.1f} m of motion is too little to derive one"
        )
    consecutive_pairs = list(pairwise(range(len(keyframes))))
    ties = [tie for pair in consecutive_pairs if (tie := find_feature_tie(keyframes, *pair))]
    transforms = adjustment.solve(ties)
    loop_pairs = _find_loop_closures(keyframes, transforms)
    loop_ties = [tie for pair in loop_pairs if (tie := find_feature_tie(keyframes, *pair))]
    # Sleepers, masts and wagons repeat along a line, so distant frames can match.
    ties += [tie for tie in loop_ties if tie.compute_residual_m(transforms) < MAX_GPS_RESIDUAL_M + rounding_m]
    transforms = adjustment.solve(ties, transforms)
    ties += [tie for pair in consecutive_pairs + loop_pairs if (tie := find_track_tie(keyframes, transforms, *pair))]
    transforms = adjustment.solve(ties, transforms)
    ratios = abs(np.array(transforms)[:, 0]) / adjustment.gauge_heights_m
    gauge_ratio = float(np.nanmedian(ratios)) if np.isfinite(ratios).mean() > 0.5 else 1.0
    return Georeference(transforms, _estimate_accuracy_m(source, adjustment, transforms, baseline_m), gauge_ratio)


def _find_loop_closures(keyframes: list[Keyframe], transforms: list[MapTransform]) -> list[tuple[int, int]]:
    """Returns the index pairs of frames that overlap on the ground but are not consecutive."""
    centers = [keyframe.project_to_ground(np.array([keyframe.lens.center_px])) for keyframe in keyframes]
    centers_m = np.concatenate([transform.apply(center) for transform, center in zip(transforms, centers)])
    tree = KDTree(to_pairs(centers_m))
    pairs = []
    for index, (keyframe, transform) in enumerate(zip(keyframes, transforms)):
        width_m = abs(transform.scale) * min(keyframe.lens.size) / keyframe.lens.focal_px[0]
        candidates = [
            other
            for other in tree.query_ball_point(tree.data[index], width_m + GPS_SIGMA_M)
            if other < index - (SAME_PASS_FRAME_COUNT if keyframe.is_successor_of(keyframes[other]) else 1)
        ]
        candidates.sort(key=lambda other: abs(centers_m[other] - centers_m[index]))
        pairs += [(other, index) for other in candidates[:LOOP_CLOSURES_PER_FRAME]]
    return pairs


def _estimate_accuracy_m(
    source: Path, adjustment: Adjustment, transforms: list[MapTransform], baseline_m: float
) -> float:
    scales, positions_m = np.array(transforms).T
    rounding_m = adjustment.rounding_m.max()
    residual_m = math.sqrt(np.mean(abs(positions_m - adjustment.gps_m) ** 2))
    if residual_m > MAX_GPS_RESIDUAL_M + rounding_m:
        raise InputError(
            f"{source}: the images and the telemetry do not match; their drone positions differ by {residual_m:.0f} m"
        )
    heading_sigma_rad = math.atan2(math.hypot(GPS_SIGMA_M, rounding_m / 2), baseline_m)
    if adjustment.has_heading.any():
        heading_sigma_rad = min(heading_sigma_rad, COMPASS_SIGMA_RAD)
    # The half-width of an image on the ground is about the drone's height.
    return math.hypot(GPS_SIGMA_M, rounding_m / 2, residual_m, heading_sigma_rad * np.median(abs(scales)))
