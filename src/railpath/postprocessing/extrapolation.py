"""Extrapolates a track to a nearby image border, unless it visibly ends."""

import numpy as np

from railpath.geometry.polylines import fit_weighted_line
from railpath.postprocessing.config import DecoderConfig
from railpath.postprocessing.line_set import LineSet
from railpath.structures.arrays import Size, to_pairs
from railpath.structures.centerline import STEP_PX, Centerline
from railpath.structures.maps import AREA, AUX, COARSE, FINE, Maps

MIN_CURVATURE_POINTS = 10
_PROBE_DISTANCES = np.linspace(-0.5, 4, 9)
"""In units of one gauge plus two coarse cells."""


def extrapolate_to_border(lines: LineSet, endpoint: int, maps: Maps | None) -> Centerline | None:
    """Returns the inferred points from `endpoint` to the image border, or None if the track ends there."""
    config = lines.config
    point, direction, gauge_px = _get_ray(lines, endpoint)
    distance_px = _compute_border_distance_px(point, direction, gauge_px, lines.metric.size)
    max_distance_px = config.max_extrapolation_gauges * gauge_px
    is_at_border = lines.metric.is_near_border(np.array([point]), gauge_px / 2 + config.border_px).item()
    is_occluded = distance_px <= max_distance_px and maps and not _is_visible_end(lines, endpoint, maps)
    if not is_at_border and not is_occluded:
        return None
    distance_px = min(distance_px, max_distance_px)
    count = max(round(distance_px / (2 * STEP_PX)), 1)
    arc_px = np.arange(1, count + 1) * (distance_px / count)
    window_px = config.direction_window_px + config.direction_window_gauges * gauge_px
    line = lines.lines[endpoint // 2]
    curvature = _fit_curvature(line, point, direction, gauge_px, config) if distance_px > window_px else 0
    # `direction` is the tangent at the center of its window.
    points = point + direction * arc_px * (1 + 0.5j * curvature * (arc_px + window_px))
    return Centerline(points, np.full(count, gauge_px), np.zeros(count), np.zeros(count))


def _get_ray(lines: LineSet, endpoint: int) -> tuple[complex, complex, float]:
    rays = lines.endpoints
    return rays.point.item(endpoint), rays.direction.item(endpoint), rays.gauge_px.item(endpoint)


def _is_visible_end(lines: LineSet, endpoint: int, maps: Maps) -> bool:
    """Under an occluder the network still predicts some AREA ahead. Beyond a true end it predicts none."""
    point, direction, gauge_px = _get_ray(lines, endpoint)
    probes = point + direction * (gauge_px + 2 * COARSE) * _PROBE_DISTANCES
    columns, rows = ((to_pairs(np.asarray(probes, complex)) + 0.5) // FINE).astype(np.intp).T
    samples = maps.sample_shape(rows, columns)
    return bool(samples[AUX].max() + lines.config.end_bias > 2 * samples[AREA, -3:].mean())


def _fit_curvature(
    line: Centerline, point: complex, direction: complex, gauge_px: float, config: DecoderConfig
) -> float:
    """Returns the curvature near `point`, positive to the right."""
    relative = (line.points - point) / direction
    is_confident = line.score > config.curvature_score_fraction * line.score.max()
    relative = relative[is_confident & (abs(relative) < config.curvature_window_gauges * gauge_px)]
    if len(relative) < MIN_CURVATURE_POINTS:
        return 0.0
    x = relative.real
    prior_px = config.curvature_prior_gauges * gauge_px + config.curvature_prior_px
    shrinkage = 1 / (1 + (prior_px / (np.ptp(x) + 1)) ** 4)
    # The component of x² that is orthogonal to all straight lines.
    slope, intercept = fit_weighted_line(x, x * x, np.ones(len(x)))
    quadratic = x * (x - slope) - intercept
    return float(2 * shrinkage * (quadratic @ relative.imag) / (quadratic @ quadratic + 1e-9))


def _compute_border_distance_px(point: complex, direction: complex, gauge_px: float, size: Size) -> float:
    """Returns the distance along `direction` at which both rails have left the image."""
    distances_px = []
    for side_px, position, forward, lateral in (
        (size[0], point.real, direction.real, direction.imag),
        (size[1], point.imag, direction.imag, direction.real),
    ):
        margin_px = side_px - 0.5 - position if forward > 0 else position + 0.5
        distances_px.append((margin_px + gauge_px / 2 * abs(lateral)) / (abs(forward) + 1e-12))
    return max(min(distances_px), 0.1)
