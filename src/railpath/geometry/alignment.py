"""Fits a route's horizontal alignment and vertical profile together, as circular arcs joined by transitions.

Far away the gauge is a few pixels wide and gives the depth only to 10%, which in a curve is a lateral error of metres.
The curve's shape in the image is more precise, and constrains the depth as far as the curvature is constant. That
distance is unknown, so the fit averages several hypotheses, each weighted by its marginal likelihood.

The parameters are one vector: the `GAUGE`, the `PROFILE` coefficients of `compute_gradient_basis`, the lateral
`OFFSET`, and the `PLAN`: sin(heading), the curvature, and the curvature's change between each two of `KNOTS_M`.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from railpath.geometry.back_projection import (
    MAX_DEPTH_M,
    PROFILE_SIGMAS,
    UNSEEN_SIGMA_FACTOR,
    RailObservation,
    TrackProfile,
    compute_gradient_basis,
)
from railpath.geometry.curves import MAX_HEADING_SINE, fit_near_circle
from railpath.geometry.polylines import RAIL_HEAD_M
from railpath.structures.arrays import Array

KNOTS_M = np.array([0, 8, 13, 18, 24, 31, 40, 54, 75, 110, 200])
KNOT_SPACINGS_M = np.diff(KNOTS_M)
CURVATURE_CHANGE_SIGMAS = (1 / 300, 1 / 30)
"""Between two knots: at a switch or in a transition curve, and at a street corner."""
SINGLE_CIRCLE_ODDS = 20.0
"""Against each of those. The errors of adjacent points are correlated, which overstates the evidence for a change."""
CENTER_SIGMA = 0.8
WIDTH_SIGMA = 2.5
ROW_SIGMA = 1.0
"""The standard errors of a point's column, width and row, in units of `RailObservation.sigma_rad`."""
END_ROW_SIGMA = 2.5
END_DECAY_ROWS = 5.0
"""In the same unit. The network underestimates the curvature in a route's last few rows."""
RAIL_SIGMA_M = 0.005
MAX_WIDTH_SIGMA_FRACTION = 0.12
OBLIQUE_SIGMA_FRACTION = 0.8
"""The relative error of the width of a track that runs along an image row. It scales with sin²(heading)."""
OUTLIER_SIGMAS = 3.0
MAX_ITERATION_COUNT = 4
CONVERGED_SIGMAS = 1.0
"""The iteration stops after a step that moves no prediction by more than this many standard errors."""
MAX_RADIUS_M = 4000.0
"""A wider curve counts as straight."""
SIGNIFICANT_SIGMAS = 2.0
"""A curvature counts if it differs from 0 by this many standard errors."""

GAUGE = 0
PROFILE = slice(1, 1 + len(PROFILE_SIGMAS))
OFFSET = PROFILE.stop
PLAN = slice(OFFSET + 1, None)
CURVATURES = slice(OFFSET + 2, None)
PRIOR_SIGMAS = np.array([0.3, *PROFILE_SIGMAS, 10, 0.5, 0.02])
"""Of the parameters up to the curvature. Only the profile's are narrow enough to affect the fit."""


@dataclass(frozen=True)
class Alignment:
    """A route's centerline in vehicle axes. The mount's height sets the scale."""

    points_m: Array
    curvatures: Array
    """At each point, in 1 / m, positive to the left."""
    curvature_sigmas: Array
    gauge_m: float
    """Between the centers of the rail heads."""

    def scale_to_gauge(self, gauge_m: float, height_m: float) -> Alignment:
        """Returns the alignment scaled about a camera at `height_m`, so that its gauge is `gauge_m`."""
        scale = gauge_m / self.gauge_m
        camera_m = np.array([0, 0, height_m])
        return replace(
            self,
            points_m=camera_m + scale * (self.points_m - camera_m),
            curvatures=self.curvatures / scale,
            curvature_sigmas=self.curvature_sigmas / scale,
            gauge_m=gauge_m,
        )

    def find_radius_m(self, range_m: float) -> float | None:
        """Returns the radius within `range_m` where |curvature| has the largest lower bound; None if none exceeds 0."""
        lower_bounds = abs(self.curvatures) - SIGNIFICANT_SIGMAS * self.curvature_sigmas
        lower_bounds[self.points_m[:, 0] > range_m] = 0
        curvature = float(self.curvatures[lower_bounds.argmax()])
        return 1 / curvature if lower_bounds.max() > 0 and abs(curvature) > 1 / MAX_RADIUS_M else None


def fit_alignment(initial: TrackProfile, height_m: float) -> Alignment:
    """Refines the `initial` estimate, which uses the gauge alone, by Gauss-Newton steps."""
    observation = initial.observation
    scale = height_m * initial.gauge_in_heights / initial.gauge_m
    circle = fit_near_circle(scale * initial.points_m, initial.error_m)
    plan = [np.sin(circle.heading_rad), circle.curvature, *np.zeros(len(KNOT_SPACINGS_M))]
    parameters = np.array([scale * initial.gauge_m, *initial.profile, circle.offset_m, *plan])
    prior_means = np.zeros_like(parameters)
    prior_means[GAUGE] = parameters[GAUGE]
    model = _RouteModel(parameters, observation, height_m, scale * initial.points_m[:, 0])
    for iteration in range(MAX_ITERATION_COUNT):
        residuals, jacobian, sigmas = model.linearize(observation)
        if iteration > 1:  # Before that, a large residual comes from the initial estimate and is no outlier.
            sigmas = np.hypot(sigmas, residuals / OUTLIER_SIGMAS)
        targets = residuals + jacobian @ (parameters - prior_means)
        deviations, covariance = _average_hypotheses(jacobian / sigmas[:, None], targets / sigmas)
        step_sigmas = abs(jacobian @ (prior_means + deviations - parameters) / sigmas)
        parameters = prior_means + deviations
        model = _RouteModel(parameters, observation, height_m, model.depths_m)
        if step_sigmas.max() < CONVERGED_SIGMAS and abs(residuals / sigmas).max() < OUTLIER_SIGMAS:
            break
    return _build_alignment(model, covariance, observation, height_m)


def _build_alignment(model: _RouteModel, covariance: Array, observation: RailObservation, height_m: float) -> Alignment:
    depths_m = model.depths_m
    residuals, _, sigmas = model.linearize(observation)
    # Where the model cannot follow the rails, each point stays within the outlier limit of its observed bearing.
    tolerance = OUTLIER_SIGMAS * sigmas[: len(depths_m)]
    bearing = np.clip(model.left_m / depths_m, observation.bearing - tolerance, observation.bearing + tolerance)
    points_m = np.column_stack([depths_m, depths_m * bearing, height_m + depths_m * observation.elevation])

    ramps = np.clip((depths_m[:, None] - KNOTS_M[:-1]) / KNOT_SPACINGS_M, 0, 1)
    basis = np.column_stack([np.ones_like(depths_m), ramps])
    curvatures = basis @ model.parameters[CURVATURES]
    fit_sigmas = np.sqrt(abs((basis @ covariance[CURVATURES, CURVATURES] * basis).sum(axis=1)))
    gauge_residuals_m = abs(residuals[len(depths_m) :]) * depths_m
    curvature_sigmas = np.hypot(fit_sigmas, _compute_misplacement_sigmas(depths_m, curvatures, gauge_residuals_m))
    gauge_m = max(float(model.parameters[GAUGE]), RAIL_HEAD_M)
    return Alignment(points_m, curvatures, curvature_sigmas, gauge_m)


def _compute_misplacement_sigmas(depths_m: Array, curvatures: Array, gauge_residuals_m: Array) -> Array:
    """Returns, for each point, the curvature that a misplaced rail could explain, as happens at a frog.

    Such a rail shifts adjacent center points alike, by half the gauge residual, which the fit's covariance omits.
    An offset e within a curve of length L is equivalent to a curvature of 8e / L².
    """
    indices = np.arange(len(depths_m))
    # Row i marks the points that have under half of point i's curvature. Its curve lies between the nearest of them.
    is_outside = curvatures * curvatures[:, None] < curvatures[:, None] ** 2 / 2
    starts = np.where(is_outside & (indices < indices[:, None]), indices + 1, 0).max(axis=1)
    ends = np.where(is_outside & (indices > indices[:, None]), indices - 1, indices[-1]).min(axis=1)
    lengths_m = np.maximum(depths_m[ends] - depths_m[starts], 1e-3)
    offsets_m = np.maximum.accumulate(gauge_residuals_m)[ends] / 2
    return 8 * offsets_m / lengths_m**2


class _Linearization(NamedTuple):
    """One row for each point's bearing, and then one for each point's width."""

    residuals: Array
    jacobian: Array
    sigmas: Array


class _RouteModel:
    """The centerline that `parameters` describe, at each observed elevation. `a_by_b` is the derivative da / db."""

    def __init__(self, parameters: Array, observation: RailObservation, height_m: float, depths_m: Array) -> None:
        self.parameters = parameters
        # Newton steps from `depths_m` to the intersection of each ray with the profile.
        for _ in range(2):
            basis = compute_gradient_basis(depths_m)
            gradient = basis @ parameters[PROFILE]
            gradient_by_log_depth = (compute_gradient_basis(1.01 * depths_m) @ parameters[PROFILE] - gradient) / 0.01
            depression = height_m / depths_m
            # Without the clamp, the step diverges for a ray that is tangent to a crest.
            incidence = (depression + gradient_by_log_depth).clip(0.3 * depression, 3 * depression)
            step = ((gradient - observation.elevation - depression) / incidence).clip(-0.3, 0.4)
            depths_m = np.maximum.accumulate(np.minimum(depths_m / (1 + step), MAX_DEPTH_M))
        self.depths_m = depths_m
        self.depth_by_elevation = depths_m / incidence
        self.depth_by_profile = -self.depth_by_elevation[:, None] * basis

        nodes_m = np.concatenate([[0, depths_m[0] / 2], depths_m])
        sine_basis = _compute_sine_basis(nodes_m)
        sines = (sine_basis @ parameters[PLAN]).clip(-MAX_HEADING_SINE, MAX_HEADING_SINE)
        cosines = np.sqrt(1 - sines**2)
        steps_m = nodes_m[1:] - nodes_m[:-1]
        self.left_m = parameters[OFFSET] + (steps_m * _average_pairs(sines) / _average_pairs(cosines)).cumsum()[1:]
        self.left_by_plan = (steps_m[:, None] * _average_pairs(sine_basis / cosines[:, None] ** 3)).cumsum(axis=0)[1:]
        self.sines = sines[2:]
        self.cosines = cosines[2:]

    def linearize(self, observation: RailObservation) -> _Linearization:
        depths_m = self.depths_m
        bearing = self.left_m / depths_m
        bearing_by_depth = (self.sines / self.cosines - bearing) / depths_m
        # An image row cuts an oblique track wider than its gauge.
        width_by_gauge = 1 / (depths_m * self.cosines)
        width = self.parameters[GAUGE] * width_by_gauge

        jacobian = np.zeros((2, len(depths_m), len(self.parameters)))
        bearing_jacobian, width_jacobian = jacobian
        bearing_jacobian[:, PROFILE] = bearing_by_depth[:, None] * self.depth_by_profile
        bearing_jacobian[:, OFFSET] = 1 / depths_m
        bearing_jacobian[:, PLAN] = self.left_by_plan / depths_m[:, None]
        width_jacobian[:, GAUGE] = width_by_gauge
        width_jacobian[:, PROFILE] = (-width / depths_m)[:, None] * self.depth_by_profile

        rows_to_end = (observation.elevation.max() - observation.elevation) / observation.sigma_rad
        row_sigmas = ROW_SIGMA + END_ROW_SIGMA * np.exp(-rows_to_end / END_DECAY_ROWS)
        center_sigmas = np.hypot(CENTER_SIGMA, row_sigmas * bearing_by_depth * self.depth_by_elevation)
        width_sigmas = np.minimum(WIDTH_SIGMA * observation.sigma_rad, MAX_WIDTH_SIGMA_FRACTION * width)
        width_sigmas = np.hypot(width_sigmas, OBLIQUE_SIGMA_FRACTION * width * self.sines**2)
        sigmas = np.hypot([center_sigmas * observation.sigma_rad, width_sigmas], RAIL_SIGMA_M / depths_m)
        sigmas *= np.where(observation.seen, 1, UNSEEN_SIGMA_FACTOR)
        residuals = np.concatenate([observation.bearing - bearing, observation.width - width])
        return _Linearization(residuals, jacobian.reshape(len(residuals), -1), sigmas.ravel())


@cache
def _build_hypotheses() -> tuple[Array, Array]:
    """Returns the prior precision matrix and log weight of each hypothesis: one circle, or a change from a knot on."""
    count = len(KNOT_SPACINGS_M)
    from_each_knot = np.triu(np.ones((count, count)))
    changes = np.vstack([np.zeros(count), *(sigma * from_each_knot for sigma in CURVATURE_CHANGE_SIGMAS)])
    sigmas = np.hstack([np.tile(PRIOR_SIGMAS, (len(changes), 1)), changes + 1e-6])
    odds = np.full(len(changes), 1 / count)
    odds[0] = SINGLE_CIRCLE_ODDS
    return np.eye(sigmas.shape[1]) / sigmas[:, None] ** 2, np.log(odds) - np.log(sigmas).sum(axis=1)


def _average_hypotheses(design: Array, targets: Array) -> tuple[Array, Array]:
    """Returns the mean and covariance of the hypotheses' least-squares solutions, weighted by marginal likelihood."""
    prior_precisions, log_priors = _build_hypotheses()
    precisions = design.T @ design + prior_precisions  # (hypotheses, parameters, parameters)
    information = design.T @ targets
    solutions = np.linalg.solve(precisions, information[None, :, None])[..., 0]
    log_weights = (solutions @ information - np.linalg.slogdet(precisions)[1]) / 2 + log_priors
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    mean = weights @ solutions
    between_hypotheses = (weights * (solutions - mean).T) @ (solutions - mean)
    return mean, np.linalg.inv(precisions[weights.argmax()]) + between_hypotheses


def _compute_sine_basis(depths_m: Array) -> Array:
    """Returns one column for each `PLAN` parameter. The derivative of sin(heading) by depth is the curvature."""
    past_knot_m = depths_m[:, None] - KNOTS_M[:-1]
    within_span_m = past_knot_m.clip(0, KNOT_SPACINGS_M)
    integrated_ramps_m = within_span_m / KNOT_SPACINGS_M * (past_knot_m - within_span_m / 2)
    return np.column_stack([np.ones_like(depths_m), depths_m, integrated_ramps_m])


def _average_pairs(values: Array) -> Array:
    return (values[1:] + values[:-1]) / 2
