"""Finds tie points: ground points that two keyframes both show."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from railpath.geometry.polylines import resample_polyline
from railpath.geospatial.flight.features import FEATURE_SIDE_PX, MIN_MATCH_COUNT, match_features
from railpath.geospatial.flight.keyframes import Keyframe
from railpath.structures.arrays import Points, to_pairs

INLIER_TOLERANCE_PX = 1.5
"""At FEATURE_SIDE_PX."""
TRACK_POINT_COUNT, QUERY_STRIDE = 400, 8
CANDIDATE_SHIFTS_M = np.arange(-6, 6.01, 0.2)
"""The lateral offsets that GPS error can cause between two passes."""
SHIFT_SIGMA_M = 4.0
MAX_TRACK_DISTANCE_M, MAX_TRACK_ANGLE_RAD = 0.35, 0.1
MIN_INLIER_SPREAD_M = 1.0
TRACK_TIE_POINT_COUNT = 8
FEATURE_TIE_SIGMA_M, TRACK_TIE_SIGMA_M = 0.1, 0.5


class Tie(NamedTuple):
    """Ground points of two keyframes whose map positions are equal along `directions`."""

    first_index: int
    second_index: int
    first_points: Points
    second_points: Points
    directions: Points
    sigma_m: float

    def compute_residual_m(self, transforms: list[MapTransform]) -> float:
        first_m = transforms[self.first_index].apply(self.first_points)
        return float(abs(first_m - transforms[self.second_index].apply(self.second_points)).mean())


class MapTransform(NamedTuple):
    """The similarity from the output of `Keyframe.project_to_ground` to map coordinates."""

    scale: complex
    """Its modulus is the height above the rails, and its argument the heading, anticlockwise."""
    position_m: complex

    def apply(self, ground_points: Points) -> Points:
        return self.scale * ground_points + self.position_m


def compute_tolerance_px(keyframe: Keyframe) -> float:
    return INLIER_TOLERANCE_PX * max(max(keyframe.lens.size) / FEATURE_SIDE_PX, 1)


def find_feature_tie(keyframes: list[Keyframe], first_index: int, second_index: int) -> Tie | None:
    """Prefers features on the track bed, since treetops and roofs have parallax against the rails."""
    first = keyframes[first_index]
    second = keyframes[second_index]
    first_matches, second_matches = match_features(first.features, second.features)
    if len(first_matches) < MIN_MATCH_COUNT:
        return None
    first_points = first.project_to_ground(first.features.pixels[first_matches])
    second_points = second.project_to_ground(second.features.pixels[second_matches])
    is_on_ground = np.isfinite(first_points) & np.isfinite(second_points)
    tolerance = 2 * compute_tolerance_px(first) / first.lens.focal_px[0]
    for selection in (is_on_ground & first.features.is_on_bed[first_matches], is_on_ground):
        if selection.sum() < MIN_MATCH_COUNT:
            continue
        similarity, inlier_mask = cv2.estimateAffinePartial2D(
            to_pairs(first_points[selection]), to_pairs(second_points[selection]), ransacReprojThreshold=tolerance
        )
        # Many-to-one matches would fit a degenerate similarity of scale 0.
        if similarity is None or len(set(second_matches[selection][inlier_mask[:, 0] > 0])) < MIN_MATCH_COUNT:
            continue
        inliers = first_points[selection][inlier_mask[:, 0] > 0]
        # Four exact points replace the inliers, whose noise would bias the map's scale toward 0.
        anchors = inliers.mean() + inliers.std() * np.array([1, 1j, -1, -1j]).repeat(2)
        targets = complex(*similarity[:, 0]) * anchors + complex(*similarity[:, 2])
        return Tie(first_index, second_index, anchors, targets, np.tile([1, 1j], 4), FEATURE_TIE_SIGMA_M)
    return None


def find_track_tie(
    keyframes: list[Keyframe], transforms: list[MapTransform], first_index: int, second_index: int
) -> Tie | None:
    """Matches the centerlines, which constrain the lateral offset even where no features match."""
    first_points, first_tangents = (values[::QUERY_STRIDE] for values in _sample_tracks(keyframes[first_index]))
    second_points, second_tangents = _sample_tracks(keyframes[second_index])
    if not len(first_points) or not len(second_points):
        return None
    first_m = transforms[first_index].apply(first_points)
    normals = 1j * first_tangents * np.exp(1j * np.angle(transforms[first_index].scale))
    mean_normal = np.sqrt((normals**2).sum())
    mean_normal /= abs(mean_normal) or 1
    # These arrays have the shape (shift, point).
    shifted_m = first_m + CANDIDATE_SHIFTS_M[:, None] * mean_normal
    tree = KDTree(to_pairs(transforms[second_index].apply(second_points)))
    distances_m, nearest = tree.query(to_pairs(shifted_m))
    second_normals = 1j * second_tangents[nearest] * np.exp(1j * np.angle(transforms[second_index].scale))
    is_inlier = (distances_m < MAX_TRACK_DISTANCE_M) & (abs((normals / second_normals).imag) < MAX_TRACK_ANGLE_RAD)
    scores = (is_inlier * (1 - distances_m)).sum(axis=1) * np.exp(-0.5 * (CANDIDATE_SHIFTS_M / SHIFT_SIGMA_M) ** 2)
    best = scores.argmax()
    inliers = np.flatnonzero(is_inlier[best])
    if len(inliers) < 2 or first_m[inliers].std() < MIN_INLIER_SPREAD_M:
        return None
    inliers = inliers[np.linspace(0, len(inliers) - 1, TRACK_TIE_POINT_COUNT).astype(int)]
    targets = second_points[nearest[best, inliers]]
    return Tie(first_index, second_index, first_points[inliers], targets, normals[inliers], TRACK_TIE_SIGMA_M)


def _sample_tracks(keyframe: Keyframe) -> tuple[Points, Points]:
    """Returns ground points along the centerlines, and the unit tangent at each."""
    centerlines = [resample_polyline(track.center, TRACK_POINT_COUNT) for track in keyframe.tracks]
    lines = list(map(keyframe.project_to_ground, centerlines))
    points = np.concatenate([np.zeros(0, complex), *lines])
    steps = np.concatenate([np.zeros(0, complex), *map(np.gradient, lines)])
    is_valid = abs(steps) > 0
    return points[is_valid], steps[is_valid] / abs(steps[is_valid])
