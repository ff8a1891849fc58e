"""Proposes candidate links between lines, and describes the geometry of each to the link scorer.

The shipped scorer is trained on these features. After any change here, run `python -m railpath.training.links`.
"""

from typing import Any, NamedTuple

import numpy as np

from railpath.geometry.proximity import find_pairs_among, find_pairs_within
from railpath.postprocessing.line_set import LineSet, Rays
from railpath.structures.arrays import Array, Indices, Points
from railpath.structures.centerline import interpolate_hermite

WINDOW_SCALES = np.array([[1.0], [3.0], [8.0]])
WINDOW_SKIPS = np.array([[0.0], [0.5], [1.5]])
"""Each line end is fitted at three scales. The longer windows skip the last points, where a fading ridge drifts."""
MAX_LENGTH_PX = 800.0
"""Keeps the lines of a large map within the range of the training examples."""
CONTEXT_GAUGES = 7.0
"""Radius in which an endpoint's adjacent lines are found."""
MIN_MERGE_OFFSET_GAUGES, MAX_MERGE_OFFSET_GAUGES = 0.7, 3.5
OCCUPANCY_RADII_GAUGES = np.array([0.2, 0.5, 1.5])
_GAP_FRACTIONS = np.linspace(0.1, 0.9, 7)[:, None]
MAX_OFFSET_GAUGES, MAX_OFFSET_SLOPE, MAX_TURN_RAD, MAX_GAUGE_ERROR = 2.5, 0.06, 1.0, 0.4
"""Loose bounds, which only limit the number of candidates."""


class LinkCandidates(NamedTuple):
    """Directed pairs of ports, sorted by source. Every pair of two endpoints occurs in both directions.

    A port is a point of a line, with a direction in which that line continues. The first ports are the endpoints, by
    their numbers. The rest are interior points, into which an endpoint may merge.
    """

    sources: Indices
    targets: Indices
    port_indices: Indices
    """Into `LineSet.joined`."""
    port_steps: Indices
    """1 if the line continues toward higher indices, else -1."""
    headings: Points
    """(2, pairs): the direction of travel at the source and at the target."""
    gap_gauges: Array
    even_features: Array
    """(pairs, features) that are invariant under mirroring."""
    odd_features: Array
    """(pairs, features) that change sign under mirroring."""


class _Context(NamedTuple):
    """The nearest other line at the left and the right of each endpoint. Arrays have the shape (2, endpoints)."""

    nearest: Indices
    step: Indices
    """Along that line, in the endpoint's outward direction."""
    offset_gauges: Array
    """CONTEXT_GAUGES where there is no line."""
    features: Array
    """(features, 2, endpoints)."""


def propose_links(lines: LineSet) -> LinkCandidates | None:
    """Returns None if no two lines can be linked."""
    port_indices = lines.endpoint_indices
    port_steps = 1 - 2 * (np.arange(len(port_indices)) % 2)
    rays = _fit_port_rays(lines, port_indices, port_steps)
    sources, targets = _pair_endpoints(lines, rays)
    if not len(sources) and not lines.config.merge_distances_gauges:
        return None
    context = _find_context(lines, rays)
    if lines.config.merge_distances_gauges:
        merging, merge_indices, merge_steps = _propose_merges(lines, rays, context)
        sources = np.append(sources, merging)
        targets = np.append(targets, len(port_indices) + np.arange(len(merging)))
        port_indices = np.append(port_indices, merge_indices)
        port_steps = np.append(port_steps, merge_steps)
        rays = _fit_port_rays(lines, port_indices, port_steps)
    if not len(sources):
        return None
    order = sources.argsort(kind="stable")
    return _describe_links(lines, rays, context, np.array([sources[order], targets[order]]), port_indices, port_steps)


def _compute_remaining_px(lines: LineSet, indices: Indices, steps: Indices) -> Array:
    """Returns the length from each point to the end of its line in the direction of `steps`, up to MAX_LENGTH_PX."""
    end_indices = lines.endpoint_indices[2 * lines.line_indices[indices] + (steps > 0)]
    return np.minimum(abs(lines.arc_px[end_indices] - lines.arc_px[indices]), MAX_LENGTH_PX)


def _fit_port_rays(lines: LineSet, indices: Indices, steps: Indices) -> Rays:
    """Returns arrays of the shape (scales, ports)."""
    remaining_px = _compute_remaining_px(lines, indices, steps)
    unit_px = lines.compute_window_px(indices)
    skip_px = np.minimum(WINDOW_SKIPS * unit_px, remaining_px / 5)
    window_px = np.minimum(WINDOW_SCALES * unit_px, remaining_px - skip_px)
    return lines.fit_rays(lines.arc_px[indices] + steps * skip_px, steps * window_px)


def _pair_endpoints(lines: LineSet, rays: Rays) -> tuple[Indices, Indices]:
    """Returns the endpoints of different lines that face each other, in both directions."""
    metric = lines.metric
    point, direction, gauge_px = rays.point[0], rays.direction[1], rays.gauge_px[0]
    first, second = find_pairs_among(point, lines.config.max_gap_gauges * gauge_px.max())
    axis = direction[first] - direction[second] + 1e-9
    gap = (point[second] - point[first]) / np.sign(axis)
    pair_gauge_px = np.sqrt(gauge_px[first] * gauge_px[second])
    length_px = metric.compute_length_px(pair_gauge_px) + 1
    is_candidate = first // 2 != second // 2
    is_candidate &= (first + second) % 2 == 1 if metric.along_rows else abs(axis) > 2 * np.cos(MAX_TURN_RAD / 2)
    is_candidate &= abs(gap.imag) < MAX_OFFSET_GAUGES * pair_gauge_px + MAX_OFFSET_SLOPE * gap.real
    is_candidate &= gap.real < lines.config.max_gap_gauges * length_px
    gauge_error_px = gauge_px[first] + metric.growth * (point[second] - point[first]).imag - gauge_px[second]
    is_candidate &= abs(gauge_error_px) < MAX_GAUGE_ERROR * np.maximum(gauge_px[first], gauge_px[second]) + 1
    # Two segments may overlap, but by less than half of either.
    shorter_px = np.minimum(lines.length_px[first // 2], lines.length_px[second // 2])
    is_candidate &= -2 * gap.real < np.minimum(length_px + lines.config.direction_window_px, shorter_px)
    first, second = first[is_candidate], second[is_candidate]
    return np.concatenate([first, second]), np.concatenate([second, first])


def _find_context(lines: LineSet, rays: Rays) -> _Context:
    points = lines.joined.points
    point, direction = rays.point[0], rays.direction[1]
    width_px = lines.metric.compute_width_px(rays.gauge_px[0], direction)
    sources, targets = find_pairs_within(point, points[lines.sparse_indices], CONTEXT_GAUGES * width_px)
    targets = lines.sparse_indices[targets]
    is_other = lines.line_indices[targets] != sources // 2
    sources, targets = sources[is_other], targets[is_other]
    relative = (points[targets] - point[sources]) / direction[sources]
    # With the farthest first, the nearest is assigned last. A point abreast is preferred to one ahead.
    order = (-abs(relative.imag) - 2 * abs(relative.real)).argsort()
    index = np.full((2, len(point)), -1)
    index[(relative.imag > 0).astype(np.intp)[order], sources[order]] = targets[order]

    exists = index >= 0
    line = lines.line_indices[index]
    ahead = np.minimum(index + 4, lines.last_indices[line])
    behind = np.maximum(index - 4, lines.first_indices[line])
    tangent = (points[ahead] - points[behind] + 1e-9) / direction
    step = np.where(tangent.real < 0, -1, 1)
    relative = (points[index] - point) / direction
    offset_gauges = np.where(exists, abs(relative.imag) / width_px, CONTEXT_GAUGES)
    window_px = lines.compute_window_px(lines.endpoint_indices)
    unscaled = [
        4 * (CONTEXT_GAUGES - offset_gauges) / (1 + 4 * offset_gauges),
        4 * relative.real / window_px,
        20 * np.angle(tangent * step) * [[-1], [1]],
        2 * _compute_remaining_px(lines, index, step) / window_px,
        2 * _compute_remaining_px(lines, index, -step) / window_px,
    ]
    return _Context(index, step, offset_gauges, np.arcsinh(unscaled) * exists)


def _propose_merges(lines: LineSet, rays: Rays, context: _Context) -> tuple[Indices, Indices, Indices]:
    """Returns the merging endpoints, and the index and step of the interior port of each."""
    is_adjacent = (context.offset_gauges > MIN_MERGE_OFFSET_GAUGES) & (context.offset_gauges < MAX_MERGE_OFFSET_GAUGES)
    side, endpoint = (is_adjacent & ~lines.is_at_border).nonzero()
    index, step = context.nearest[side, endpoint], context.step[side, endpoint]
    # (distances, endpoints)
    distance_px = np.outer(lines.config.merge_distances_gauges, rays.gauge_px[0, endpoint])
    is_on_line = distance_px + lines.compute_window_px(index) < _compute_remaining_px(lines, index, step)
    port_indices = lines.arc_px.searchsorted(lines.arc_px[index] + step * distance_px)
    columns = is_on_line.nonzero()[1]
    return endpoint[columns], port_indices[is_on_line], step[columns]


def _measure_occupancy(lines: LineSet, ends: Points, headings: Points, width_px: Array, port_lines: Indices) -> Array:
    """Returns, for (radii, pairs), the fraction of the gap that lies within that radius of a third line."""
    if lines.metric.along_rows:
        # In the cab view it would cost a sixth of the decoder's time, and does not improve the routes.
        return np.zeros((0, len(width_px)))
    probes = interpolate_hermite(ends[0], ends[1], headings[0], headings[1], _GAP_FRACTIONS)
    probe_width_px = np.tile(width_px, len(probes))
    points = lines.joined.points[lines.sparse_indices]
    queries, targets = find_pairs_within(probes.ravel(), points, OCCUPANCY_RADII_GAUGES[-1] * probe_width_px)
    target_lines = lines.line_indices[lines.sparse_indices[targets]]
    pairs = queries % len(width_px)
    is_third = (target_lines != port_lines[0][pairs]) & (target_lines != port_lines[1][pairs])
    queries, targets = queries[is_third], targets[is_third]
    distance_px = np.full(probes.size, np.inf)
    np.minimum.at(distance_px, queries, abs(points[targets] - probes.ravel()[queries]))
    return ((distance_px / probe_width_px).reshape(probes.shape) < OCCUPANCY_RADII_GAUGES[:, None, None]).mean(axis=1)


def _describe_links(
    lines: LineSet, rays: Rays, context: _Context, pairs: Indices, port_indices: Indices, port_steps: Indices
) -> LinkCandidates:
    """`pairs` has the shape (2, pairs). Each feature is scaled by its typical noise, and compressed by arcsinh."""
    metric = lines.metric
    sources, targets = pairs
    is_merge = targets >= 2 * len(lines)
    # (scales, 2, pairs)
    point = rays.point[:, pairs]
    heading = rays.direction[:, pairs] * [[1], [-1]]
    chord = point[:, 1] - point[:, 0]
    # The chord of a circular arc bisects the directions at its ends, so the imaginary part is the error.
    axis = np.sign(heading.sum(axis=1) + 1e-9)
    gap = chord / axis
    gauge_px = rays.gauge_px[0, pairs]
    width_px = metric.compute_width_px(gauge_px.min(axis=0), axis[1])
    length_px = metric.compute_length_px(np.sqrt(gauge_px.prod(axis=0))) + 1
    gap_px = gap[0].real
    gauge_error_px = rays.gauge_px[1, sources] + metric.growth * chord[1].imag - rays.gauge_px[1, targets]
    remaining_px = _compute_remaining_px(lines, port_indices, port_steps)[pairs]
    port_lines = lines.line_indices[port_indices[pairs]]

    # An interior port has no context. The target's sides are swapped, since it points against the direction of travel.
    context_pairs = np.where(is_merge, sources, pairs)
    has_context = np.array([np.ones_like(is_merge), ~is_merge])
    adjacent = context.features[:, :, context_pairs] * has_context
    offset_gauges = context.offset_gauges[:, context_pairs]
    # Where the spacing to an adjacent track is the same at both sides of a gap, that track supports the link.
    spacing_error = abs(offset_gauges[:, 0] - offset_gauges[::-1, 1])
    has_guide = (offset_gauges[:, 0] < CONTEXT_GAUGES) & (offset_gauges[::-1, 1] < CONTEXT_GAUGES) & ~is_merge
    support = has_guide / (0.3 + spacing_error)

    # A long gap is bridged with the directions of a long window.
    unit_px = lines.compute_window_px(port_indices[pairs])
    scale = (gap_px > WINDOW_SCALES[1:] * unit_px[0]).sum(axis=0)
    headings = heading[scale, :, np.arange(len(sources))].T
    occupancy = _measure_occupancy(lines, point[0], headings, width_px, port_lines)
    # Each heading is the tangent at its window's center. On a curve it turns further before the gap begins.
    lag_px = np.minimum((WINDOW_SKIPS + WINDOW_SCALES / 2)[scale, 0] * unit_px, remaining_px / 2)
    curvature = np.angle(headings[1] / headings[0]) / (lag_px.sum(axis=0) + abs(gap_px) + 1e-9)
    headings = headings * np.exp(1j * curvature * lag_px * [[1], [-1]])

    even: list[Any] = [
        [is_merge, gap_px / length_px, gap_px / 8, width_px / 20, length_px / 20, support.sum(axis=0)],
        [10 * gauge_error_px / gauge_px.max(axis=0), 5 * metric.growth * abs(axis[1].real)],
        remaining_px / 20,
        remaining_px / (abs(gap_px) + 8),
        5 * (1 - lines.mean_scores[port_lines]),
        *adjacent.sum(axis=1),
        4 * occupancy,
    ]
    noise_px = 0.1 * width_px + 1
    odd: list[Any] = [
        gap.imag / noise_px,
        gap.imag / (noise_px + 0.01 * abs(gap.real)),
        30 * np.angle(heading[:, 1] / heading[:, 0]),
        *(30 * np.angle(heading[1:] / heading[:-1])),
        [support[1] - support[0]],
        *(adjacent[:, 1] - adjacent[:, 0]),
    ]
    even_features, odd_features = (np.arcsinh(np.concatenate(rows), dtype=np.float32).T for rows in (even, odd))
    gap_gauges = np.maximum(gap_px, 0) / length_px
    return LinkCandidates(sources, targets, port_indices, port_steps, headings, gap_gauges, even_features, odd_features)
