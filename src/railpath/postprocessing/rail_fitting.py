"""Snaps centerlines to the RAIL map and fits smooth rails. All lines of a frame are solved as one banded system."""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from railpath.geometry.smoothing import Smoother
from railpath.postprocessing.config import DecoderConfig
from railpath.postprocessing.gauge_metric import GaugeMetric
from railpath.structures.arrays import Array, Indices, Mask, Points, to_pairs
from railpath.structures.centerline import Centerline
from railpath.structures.maps import FINE, to_cells
from railpath.structures.pixel_grid import is_inside_image

MAX_REMAP_ROWS = 30_000
"""cv2.remap accepts fewer than 32,768 rows."""
_PROBES = np.linspace(-1, 1, 11, dtype=np.float32)
_PROBE_PRIOR = np.exp(-1.1 * _PROBES**2)
_RAY_TO_PROBES = np.kron([np.ones_like(_PROBES), _PROBES], np.eye(2, dtype=np.float32))
_PARABOLA_TAPS = np.array([[0], [1], [2]])
_RAIL_SIDES = np.array([[-0.5], [0.5]])


class FittedRails(NamedTuple):
    """Both rails, with corresponding points."""

    left: Array
    right: Array
    seen: Mask
    support: float = 1.0
    """The mean RAIL height of the weaker rail where the track is visible."""


class Samples(NamedTuple):
    """Uniformly resampled lines, concatenated."""

    bounds: Indices
    center: Points
    gauge_px: Array
    weight: Array
    """From 0, where a sample is occluded, to 1."""
    step_px: Array
    is_seen: Mask
    is_inferred: Mask
    """Inserted by the decoder. A sample that is neither seen nor inferred is a prediction under an occluder."""


def fit_rails(
    lines: list[Centerline], rail_map: np.ndarray, metric: GaugeMetric, config: DecoderConfig
) -> list[FittedRails]:
    """Returns the rails of each line. Their points correspond in the metric's gauge direction."""
    bounds, center, gauge_px, weight, step_px, is_seen, is_inferred = _resample_lines(lines, metric, config)
    inferred_weight = config.inferred_weight * is_inferred
    weight += 1e-4
    firsts = bounds[:-1]
    lasts = bounds[1:] - 1
    scale_px = gauge_px / metric.growth if metric.along_rows else gauge_px
    smoothing_px = np.minimum(config.smoothing_px + config.smoothing_gauges * scale_px, config.max_smoothing_px)
    stiffness = np.square(np.square(smoothing_px / step_px))
    stiffness[lasts] = 0
    stiffness[lasts - 1] = 0
    smooth_values = Smoother(stiffness)

    center = smooth_values(center, weight + inferred_weight)
    gauge_px = np.maximum(smooth_values(gauge_px, weight / config.gauge_stiffness), 1)
    gauge_direction = _compute_gauge_directions(center, firsts, lasts, metric)
    rails = center + _RAIL_SIDES * (gauge_direction * gauge_px)
    window_px = np.maximum(config.snap_gauges * gauge_px, config.min_snap_px)
    (left_px, right_px), heights = _snap_to_ridge(rail_map, rails, gauge_direction, window_px)
    # From overhead, the RAIL map is as unreliable under an occluder as the CENTER map.
    left_weight, right_weight = heights * heights * (1 if metric.along_rows else weight)

    # The gauge needs both rails. Once it is known, either rail determines the center.
    pair_weight = np.minimum(left_weight, right_weight)
    prior_weight = config.centerline_prior_weight * weight
    gauge_weight = pair_weight + prior_weight
    widening_px = smooth_values(
        (right_px - left_px) * pair_weight / gauge_weight, gauge_weight / config.gauge_stiffness
    )
    center_weight = left_weight + right_weight + 2 * prior_weight
    shift_px = (left_weight * (left_px + widening_px / 2) + right_weight * (right_px - widening_px / 2)) / center_weight
    center = smooth_values(center + gauge_direction * shift_px, center_weight + inferred_weight)
    gauge_px = np.maximum(gauge_px + widening_px, 1)
    gauge_direction = _compute_gauge_directions(center, firsts, lasts, metric)
    lefts, rights = to_pairs(center + _RAIL_SIDES * (gauge_direction * gauge_px))

    supports = np.ones(len(lines))
    if config.min_rail_support:
        # A rail outside the image is no evidence against its track.
        weaker_height = np.minimum(*np.where(is_inside_image(to_pairs(rails), metric.size), heights, 1))
        supports = np.add.reduceat(weaker_height * weight, firsts) / np.add.reduceat(weight, firsts)
    return [
        FittedRails(lefts[first:stop], rights[first:stop], is_seen[first:stop], support)
        for (first, stop), support in zip(pairwise(bounds.tolist()), supports.tolist())
    ]


def _resample_lines(lines: list[Centerline], metric: GaugeMetric, config: DecoderConfig) -> Samples:
    joined = Centerline.concatenate(lines)
    counts = list(map(len, lines))
    stops = np.cumsum(counts)
    arc_px = np.zeros(len(joined))
    np.cumsum(metric.compute_steps_px(joined.points) + 1e-6, out=arc_px[1:])

    positions_px, steps_px = [], []
    for line, start_px, stop_px in zip(lines, arc_px[stops - counts].tolist(), arc_px[stops - 1].tolist()):
        step_count = max(round((stop_px - start_px) / metric.compute_sample_step_px(line)), 3)
        steps_px.append((stop_px - start_px) / step_count)
        positions_px.append(start_px + np.arange(step_count + 1) * steps_px[-1])
    sample_px = np.concatenate(positions_px)
    sample_counts = list(map(len, positions_px))

    score_fraction = joined.score / (np.maximum.reduceat(joined.score, stops - counts).repeat(counts) + 1e-9)
    visibility = np.interp(score_fraction, (config.occluded_score_fraction, config.clear_score_fraction), (0, 1))
    weight = np.interp(sample_px, arc_px, visibility * visibility)
    return Samples(
        np.cumsum([0, *sample_counts]),
        np.interp(sample_px, arc_px, joined.points),
        np.interp(sample_px, arc_px, joined.gauge_px),
        weight,
        np.maximum(steps_px, 0.5).repeat(sample_counts),
        (weight > 0) & (np.interp(sample_px, arc_px, joined.aux) < config.occluded_aux),
        np.interp(sample_px, arc_px, joined.score) == 0,
    )


def _compute_gauge_directions(center: Points, firsts: Indices, lasts: Indices, metric: GaugeMetric) -> Points:
    tangents = np.empty_like(center)
    tangents[1:-1] = center[2:] - center[:-2]
    tangents[firsts] = center[firsts + 1] - center[firsts]
    tangents[lasts] = center[lasts] - center[lasts - 1]
    return metric.compute_gauge_direction(tangents)


def _snap_to_ridge(rail_map: np.ndarray, points: Points, direction: Points, window_px: Array) -> tuple[Array, Array]:
    """Returns the offset along `direction` and the height of the best ridge near each of (2, N) `points`."""
    rays = np.empty((*points.shape, 2), np.complex64)
    rays[..., 0] = to_cells(points.view(float)).view(complex)
    rays[..., 1] = direction * window_px / FINE
    probes = (rays.view(np.float32).reshape(-1, 4) @ _RAY_TO_PROBES).reshape(-1, len(_PROBES), 2)
    chunks = [probes[first : first + MAX_REMAP_ROWS] for first in range(0, len(probes), MAX_REMAP_ROWS)]
    profiles = np.concatenate([cv2.remap(rail_map, chunk, None, cv2.INTER_LINEAR) for chunk in chunks])

    peaks = (profiles[:, 1:-1] * _PROBE_PRIOR[1:-1]).argmax(axis=1)
    row_starts = np.arange(0, profiles.size, len(_PROBES))
    before, height, after = profiles.take(row_starts + peaks + _PARABOLA_TAPS).astype(float)
    # Parabolic interpolation of the peak.
    refinement = ((after - before) / np.maximum(4 * height - 2 * (before + after), 2e-3)).clip(-0.7, 0.7)
    fractions = _PROBES[1] + (peaks + refinement) * (_PROBES[1] - _PROBES[0])
    return fractions.reshape(2, -1) * window_px, height.reshape(2, -1)
