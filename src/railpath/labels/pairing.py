"""Pairs rails into tracks, and orders each pair as left and right."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from railpath.geometry.polylines import (
    compute_length,
    compute_normals,
    compute_norms,
    interpolate_x_at_rows,
    pair_rails_by_row,
    project_onto_polyline,
    resample_polyline,
)
from railpath.structures.arrays import Array
from railpath.structures.scene import View

POINT_COUNT = 48
MAX_UNGROUPED_RAILS = 60
SAMPLE_COUNT = 16
MAX_RELATIVE_ERROR = 0.22
"""The largest relative difference between a pair's gauge and that of the image's other tracks."""


def align_rails(first: Array, second: Array, view: View) -> tuple[Array, Array] | None:
    """Returns two rails of any order and direction as left and right with corresponding points, or else None."""
    if min(len(first), len(second)) < 2:
        return None
    if view == "cab":
        top, bottom = _find_row_overlap(first, second)
        if bottom - top < 2:
            return None
        rail, other = pair_rails_by_row(first, second, POINT_COUNT)
        to_right_px = (other - rail)[:, 0]
    else:
        longer, shorter = sorted((first, second), key=compute_length, reverse=True)
        runs_upwards = longer[0, 1] >= longer[-1, 1]
        rail = resample_polyline(longer if runs_upwards else longer[::-1], POINT_COUNT)
        other = project_onto_polyline(shorter, rail)
        to_right_px = (other - rail) * compute_normals(rail)
    return (rail, other) if to_right_px.sum() > 0 else (other, rail)


def _find_row_overlap(first: Array, second: Array) -> tuple[float, float]:
    top = max(first[:, 1].min(), second[:, 1].min())
    bottom = min(first[:, 1].max(), second[:, 1].max())
    return top, bottom


@dataclass
class _Pair:
    rails: tuple[int, int]
    rows: Array
    gauges_px: Array
    trend: Array
    """The slope and intercept of the gauge as a function of the row."""
    length_px: float


def _measure_cab_pair(rails: list[Array], indices: tuple[int, int]) -> _Pair | None:
    """Returns None unless the gauge grows linearly with the row, as in the cab view."""
    first, second = (rails[index] for index in indices)
    top, bottom = _find_row_overlap(first, second)
    shorter_px = min(np.ptp(first[:, 1]), np.ptp(second[:, 1]))
    if bottom - top < max(0.3 * shorter_px, 2):
        return None
    rows = np.linspace(top, bottom, SAMPLE_COUNT)
    gauges_px = interpolate_x_at_rows(second, rows) - interpolate_x_at_rows(first, rows)
    gauges_px *= np.sign(gauges_px.sum())
    trend = np.polyfit(rows, gauges_px, 1)
    residual_px = abs(np.polyval(trend, rows) - gauges_px).mean()
    is_widening = trend[0] > 0.03 and gauges_px.min() > 0
    if is_widening and residual_px < 0.08 * gauges_px.mean():
        return _Pair(indices, rows, gauges_px, trend, bottom - top)
    return None


def _measure_overhead_pair(rails: list[Array], indices: tuple[int, int]) -> _Pair | None:
    """Returns None unless the gauge is about constant, as in the overhead view."""
    shorter, longer = sorted((rails[index] for index in indices), key=compute_length)
    samples = resample_polyline(shorter, SAMPLE_COUNT)
    facing = project_onto_polyline(longer, samples)
    gauges_px = compute_norms(facing - samples)
    is_constant = gauges_px.min() > max(0.5 * gauges_px.max(), 1)
    # A projected point may lie beyond the longer rail's end.
    off_rail_px = compute_norms(resample_polyline(longer, 32) - facing[:, None]).min(axis=1)
    is_beside = off_rail_px < compute_length(longer) / 31
    if is_constant and is_beside.mean() > 0.3:
        trend = np.array([0, np.median(gauges_px)])
        return _Pair(indices, samples[:, 1], gauges_px, trend, compute_length(shorter))
    return None


def _have_consistent_sides(rails: list[Array], sides: list[str | None], pair: _Pair) -> bool:
    """Returns False if the labels state both rails' sides, and their positions contradict that."""
    if not all(sides[index] for index in pair.rails):
        return True
    left_to_right = sorted(pair.rails, key=lambda index: interpolate_x_at_rows(rails[index], pair.rows).mean())
    return [sides[index] for index in left_to_right] == ["left", "right"]


class _Pairing(NamedTuple):
    pairs: list[_Pair]
    covered_px: float
    near_gauge_px: float


def pair_rails(rails: list[Array], sides: list[str | None], view: View) -> list[tuple[int, int]]:
    """Returns index pairs with a common gauge: the narrowest that covers about the maximum rail length.

    Args:
        rails: Polylines in any order and direction.
        sides: For each rail, "left" or "right" if the labels state it.
        view: Selects how the gauge is measured.
    """
    usable = [index for index, rail in enumerate(rails) if len(rail) > 1][:MAX_UNGROUPED_RAILS]
    measure = _measure_cab_pair if view == "cab" else _measure_overhead_pair
    measured = [measure(rails, indices) for indices in combinations(usable, 2)]
    pairs = [pair for pair in measured if pair and _have_consistent_sides(rails, sides, pair)]
    if not pairs:
        return []
    rows = np.array([pair.rows for pair in pairs])  # (pairs, SAMPLES)
    gauges_px = np.array([pair.gauges_px for pair in pairs])
    pairings = []
    for model in pairs:
        errors_px = abs(np.polyval(model.trend, rows) - gauges_px)
        selected = _select_best_pairs(pairs, errors_px.mean(axis=1) / gauges_px.mean(axis=1))
        covered_px = sum(pair.length_px for pair in selected)
        if view == "cab" and _converges_early(model, rows):
            covered_px /= 2
        near_gauge_px = float(np.polyval(model.trend, rows.max()))
        pairings.append(_Pairing(selected, covered_px, near_gauge_px))
    max_px = max(pairing.covered_px for pairing in pairings)
    best_candidates = [pairing for pairing in pairings if pairing.covered_px >= 0.9 * max_px]
    best = min(best_candidates, key=lambda pairing: pairing.near_gauge_px)
    return [pair.rails for pair in best.pairs]


def _select_best_pairs(pairs: list[_Pair], relative_errors: Array) -> list[_Pair]:
    """Greedily selects disjoint pairs, by descending length and goodness of fit."""
    scores = [
        pair.length_px * (MAX_RELATIVE_ERROR - relative_error) for pair, relative_error in zip(pairs, relative_errors)
    ]
    fitting_count = (relative_errors < MAX_RELATIVE_ERROR).sum()
    selected = []
    used_rails: set[int] = set()
    for index in np.argsort(scores)[::-1][:fitting_count]:
        pair = pairs[index]
        if used_rails.isdisjoint(pair.rails):
            selected.append(pair)
            used_rails.update(pair.rails)
    return selected


def _converges_early(pair: _Pair, rows: Array) -> bool:
    """The two left rails of a switch also converge, but earlier than perspective makes a track's rails converge."""
    slope, offset_px = pair.trend
    convergence_row = -offset_px / slope
    return bool(convergence_row >= rows.min() + 0.03 * np.ptp(rows))
