"""Back-projects one track into metres. The gauge gives each point's depth, so the track need not be level.

Directions are slopes (y / x, z / x) in vehicle axes, called bearing and elevation. On level track the gauge's angular
width is linear in the elevation, and a change of gradient makes it nonlinear.
"""

from dataclasses import dataclass

import numpy as np

from railpath.geometry.camera import Camera
from railpath.geometry.polylines import RAIL_HEAD_M, STANDARD_GAUGE_M, compute_arc_lengths, interpolate_x_at_rows
from railpath.structures.arrays import Array, Mask
from railpath.structures.scene import Rails

RAIL_SIGMA_FRACTION = 0.0008
"""The standard error of a rail point, as a fraction of the image width."""
RAIL_SIGMA_M = 0.015
PITCH_SIGMA_RAD = 0.006
VERTICAL_CURVATURE_SIGMA = 1 / 1500
GRADIENT_CHANGE_SIGMA = 0.007
GRADIENT_KNOTS_M = np.array([10, 20, 30, 45, 65, 100])
PROFILE_SIGMAS = np.array([PITCH_SIGMA_RAD, VERTICAL_CURVATURE_SIGMA, *[GRADIENT_CHANGE_SIGMA] * len(GRADIENT_KNOTS_M)])
"""The prior of a vertical profile: the vehicle's pitch, the vertical curvature, and a gradient change at each knot."""
UNSEEN_SIGMA_FACTOR = 30
"""The standard error of an inferred point, as a multiple of that of a seen one."""
OBLIQUE_SIGMA_FRACTION = 0.1
"""The relative error of the gauge of a track that runs along an image row. It scales with sin²(heading)."""
GAUGE_SIGMA_FACTOR = 2
"""The standard error of the gauge, as a multiple of that of a rail point."""
MAX_RELATIVE_DEPTH_SIGMA = 0.25
"""A depth counts as measured while its standard error is at most this fraction of it."""
MAX_DEPTH_M = 2000.0
"""A numerical clamp for points at the horizon."""
MAX_ITERATION_COUNT = 3
HEADING_TOLERANCE = 0.005
"""The iteration stops once cos(heading) changes by less than this fraction at every point."""


@dataclass(frozen=True)
class RailObservation:
    """One track as directions from the camera, with one entry for each center point."""

    bearing: Array
    elevation: Array
    width: Array
    """The difference of the rails' bearings at the center's elevation."""
    seen: Mask
    sigma_rad: float
    """The standard error of a rail point."""

    @classmethod
    def from_rails(cls, rails: Rails, camera: Camera) -> RailObservation:
        pixels = np.concatenate([rails.left, rails.right, rails.center])
        rays = camera.compute_rays(pixels)
        slopes = rays[:, 1:] / np.maximum(rays[:, :1], 1e-3)
        left, right, center = slopes.reshape(3, -1, 2)
        # Outside the image a rail is extrapolated linearly, which ignores lens distortion.
        left_seen, right_seen, _ = camera.is_visible(pixels).reshape(3, -1)
        elevation = center[:, 1]
        left_bearing = interpolate_x_at_rows(left[left_seen] if left_seen.sum() > 1 else left, elevation)
        right_bearing = interpolate_x_at_rows(right[right_seen] if right_seen.sum() > 1 else right, elevation)
        # With a rolled camera, one rail ends at a lower elevation than the other.
        is_paired = elevation <= min(left[:, 1].max(), right[:, 1].max()) + 1e-9
        bearing = np.where(is_paired, (left_bearing + right_bearing) / 2, center[:, 0])
        seen = left_seen & right_seen & is_paired & (True if rails.seen is None else rails.seen)
        return cls(bearing, elevation, abs(left_bearing - right_bearing), seen, _compute_rail_sigma_rad(camera))


@dataclass(frozen=True)
class TrackProfile:
    """A track's centerline in vehicle axes."""

    points_m: Array
    error_m: Array
    """Each point's lateral standard error."""
    gauge_in_heights: float
    """The gauge divided by the camera's height."""
    profile: Array
    """The coefficients of `compute_gradient_basis`. The first is the elevation of the near rails' vanishing point."""
    gauge_m: float
    """Between the centers of the rail heads."""
    observation: RailObservation


def back_project_rails(rails: Rails, camera: Camera, trust_mount: bool = True) -> TrackProfile:
    """Fits a smooth vertical profile to the gauge of `rails`. `camera` must have a mount."""
    assert camera.mount
    height_m = camera.mount.height_m
    observation = RailObservation.from_rails(rails, camera)
    bearing = observation.bearing
    elevation = observation.elevation
    gauge_m = (camera.gauge_m or STANDARD_GAUGE_M) + RAIL_HEAD_M
    prior_means, prior_sigmas = _build_prior(gauge_m / height_m, trust_mount)
    sigmas_rad = np.hypot(observation.sigma_rad, RAIL_SIGMA_M * observation.width / gauge_m)
    sigmas_rad *= np.where(observation.seen, 1, UNSEEN_SIGMA_FACTOR)
    # The initial estimate is level track, clamped by the observed gauge.
    level_width = (-prior_means[0] * elevation).clip(0.5 * observation.width, observation.width) + gauge_m / MAX_DEPTH_M
    headings = _compute_headings(np.column_stack([1 / level_width, bearing / level_width]))
    for _ in range(MAX_ITERATION_COUNT):
        # An image row cuts an oblique track wider than its gauge, which constrains its depth less.
        cosines = np.cos(headings)
        width = np.maximum(observation.width * cosines, gauge_m / MAX_DEPTH_M)
        width_sigmas = np.hypot(sigmas_rad, OBLIQUE_SIGMA_FRACTION * width * (1 - cosines**2))
        design = np.column_stack([-elevation, compute_gradient_basis(gauge_m / width)])
        coefficients = _solve_regularized(design, width, width_sigmas, prior_means, prior_sigmas)
        if camera.gauge_m is None:
            gauge_m = height_m * max(coefficients[0], 0.1 * prior_means[0])
        fitted_width = (design @ coefficients).clip(0.5 * width, 2 * width)
        depths_m = np.maximum.accumulate(gauge_m / fitted_width)
        points_m = np.column_stack([depths_m, depths_m * bearing, height_m + depths_m * elevation])
        headings = _compute_headings(points_m)
        if abs(np.cos(headings) / cosines - 1).max() < HEADING_TOLERANCE and camera.gauge_m:
            break
    relative_sigmas = GAUGE_SIGMA_FACTOR * observation.sigma_rad / fitted_width
    error_m = depths_m * np.hypot(sigmas_rad, relative_sigmas * (np.tan(headings) - bearing))
    gauge_in_heights = max(float(coefficients[0]), 1e-3)
    profile = coefficients[1:] / gauge_in_heights
    return TrackProfile(points_m, error_m, gauge_in_heights, profile, gauge_m, observation)


def compute_range_m(camera: Camera) -> float:
    """Returns the largest depth that `camera` can measure. A depth has the relative error of the gauge's width.

    The gauge errors of adjacent far points are correlated, so a fit over several points does not extend the range.
    """
    min_width = GAUGE_SIGMA_FACTOR * _compute_rail_sigma_rad(camera) / MAX_RELATIVE_DEPTH_SIGMA
    return ((camera.gauge_m or STANDARD_GAUGE_M) + RAIL_HEAD_M) / min_width


def _compute_rail_sigma_rad(camera: Camera) -> float:
    return RAIL_SIGMA_FRACTION * camera.lens.size[0] / camera.lens.focal_px[0]


def _build_prior(gauge_in_heights: float, trust_mount: bool) -> tuple[Array, Array]:
    """Returns the means (level track) and sigmas of the coefficients of the elevation and the gradient basis."""
    sigmas = gauge_in_heights * np.concatenate([[0.2], PROFILE_SIGMAS])
    means = np.zeros(len(sigmas))
    means[0] = gauge_in_heights
    if not trust_mount:
        sigmas[:2] = 10
        # A nearby change of gradient is indistinguishable from another pitch.
        sigmas[3:] = 1e-6
    return means, sigmas


def compute_gradient_basis(depths_m: Array) -> Array:
    """Returns rise / depth, with one column each for a unit of pitch, of vertical curvature, and at each knot."""
    basis = np.ones((len(depths_m), len(PROFILE_SIGMAS)))
    basis[:, 1] = np.minimum(depths_m, 300) / 2
    basis[:, 2:] = np.maximum(1 - GRADIENT_KNOTS_M / depths_m[:, None], 0)
    return basis


def _solve_regularized(design: Array, values: Array, sigmas: Array, prior_means: Array, prior_sigmas: Array) -> Array:
    """Returns the weighted least-squares coefficients under a Gaussian prior."""
    weighted = design.T / sigmas**2
    precision = weighted @ design + np.diag(prior_sigmas**-2)
    return prior_means + np.linalg.solve(precision, weighted @ (values - design @ prior_means))


def _compute_headings(points_m: Array) -> Array:
    """Returns the heading at each point in radians to the left, from a chord over two points on either side."""
    indices = np.arange(len(points_m))
    starts = np.maximum(indices - 2, 0)
    ends = np.minimum(indices + 2, indices[-1])
    chords = points_m[ends] - points_m[starts]
    arc_lengths_m = compute_arc_lengths(points_m)
    # A chord has the heading of its midpoint, which near the line's ends is not the point itself.
    midpoints_m = (arc_lengths_m[starts] + arc_lengths_m[ends]) / 2
    headings = np.column_stack([np.arctan2(chords[:, 1], chords[:, 0]), midpoints_m])
    return interpolate_x_at_rows(headings, arc_lengths_m).clip(-1.3, 1.3)
