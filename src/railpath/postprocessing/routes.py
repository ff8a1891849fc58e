"""Cab view: finds the ego track, on which the train stands, and every route from it. This is TPE-Net's path tree."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from railpath.postprocessing.config import DecoderConfig
from railpath.postprocessing.gauge_metric import CabGaugeMetric, fit_gauge_growth
from railpath.structures.arrays import Array
from railpath.structures.centerline import STEP_PX, Centerline
from railpath.structures.graph import Leg, TrackGraph, Walk, concatenate_walk
from railpath.structures.maps import AREA, FINE, Maps

SCORED_POINT_COUNT = 15
"""A leg is scored on this many points after it has diverged."""
BORDER_POINT_COUNT = 8
"""A ridge may fade this many points before the image border."""


class Route(NamedTuple):
    walk: Walk
    line: Centerline
    """From the bottom of the image, or from the top of the dashboard."""
    score: float


def find_routes(
    graph: TrackGraph,
    tracks: dict[Leg, Centerline],
    metric: CabGaugeMetric,
    config: DecoderConfig,
    maps: Maps | None = None,
) -> list[Route]:
    """Returns the routes by descending score. `tracks` maps each track's first leg to its line."""
    entering = {leg: line for leg, line in tracks.items() if leg.node.kind != "switch"}
    ego_scores = {leg: score_ego_track(line, metric, config) for leg, line in entering.items()}
    ego = max(ego_scores, key=ego_scores.__getitem__, default=None)
    if ego is None or ego_scores[ego] < 0:
        return []
    mark_slips(graph, config)
    starts = [ego] + [leg for leg in entering if leg != ego and _shares_entry(entering[leg], entering[ego], config)]
    routes = []
    for walk, factor in islice(_iterate_walks(starts, config), config.max_routes):
        line = tracks[walk[0]] if walk == walk[0].trace_track() else concatenate_walk(walk)
        line = _extend_to_row(line, metric.expected_entry.imag, maps, config)
        *_, score, aux = line.compute_means()
        routes.append(Route(walk, line, score * (1 + aux) / 2 * factor))
    return sorted(routes, key=lambda route: -route.score)


def score_ego_track(line: Centerline, metric: CabGaugeMetric, config: DecoderConfig) -> float:
    """Returns how well `line` fits a camera that stands on it. A negative score rejects it."""
    if line.score.sum() * STEP_PX < config.min_track_px:
        return -np.inf
    near = _get_near_part(line)
    growth = fit_gauge_growth(line)
    x, y, gauge_px, score, aux = near.compute_means()
    slope = _fit_slope(near)
    below_px = metric.expected_entry.imag - y
    entry_gauge_px = gauge_px + growth * below_px
    # This is the camera's lateral distance from the track at any yaw.
    lateral_gauges = abs(slope) / growth
    entry_error_gauges = abs(x + slope * below_px - metric.expected_entry.real) / entry_gauge_px
    if metric.ego_entry is not None and entry_error_gauges > 1:
        return -np.inf
    occluded_fraction = max(1 - line.gauge_px.item(0) / entry_gauge_px, 0)
    penalty = config.ego_lateral_penalty * lateral_gauges + config.ego_entry_penalty * entry_error_gauges
    return config.ego_score_bias + score + aux - penalty - config.ego_occlusion_penalty * occluded_fraction**2


def _get_near_part(line: Centerline) -> Centerline:
    return line[: max(BORDER_POINT_COUNT, len(line) // 3)]


def _fit_slope(line: Centerline) -> float:
    """Returns dx/dy."""
    rows = line.points.imag
    rows = rows - rows.sum() / len(rows)
    return float(rows @ line.points.real / (rows @ rows + 1e-9))


def _compute_distance_gauges(line: Centerline, other: Centerline) -> Array:
    """Returns the distance along the row from each point of `line` to `other`, or NaN in rows without `other`."""
    x = np.interp(line.points.imag, other.points.imag[::-1], other.points.real[::-1], np.nan, np.nan)
    return abs(line.points.real - x) / line.gauge_px


def _shares_entry(line: Centerline, ego: Centerline, config: DecoderConfig) -> bool:
    """Returns True if `line` enters the image so close to `ego` that their switch may still be ahead of the train."""
    if abs(line.points[0] - ego.points[0]) > ego.gauge_px[0]:
        return False
    distance_gauges = _compute_distance_gauges(line, ego)
    distance_gauges = distance_gauges[np.isfinite(distance_gauges)]
    return bool(len(distance_gauges) and distance_gauges[0] < config.shared_entry_gauges)


def _extract_diverged_parts(legs: list[Leg], config: DecoderConfig) -> list[Centerline]:
    """Returns, for the track of each leg, the first visible points that are clear of the other legs' tracks."""
    lines = [concatenate_walk(leg.trace_track()) for leg in legs]
    parts = []
    for line in lines:
        is_clear = line.score > 0
        for other in lines:
            if other is not line:
                is_clear &= ~(_compute_distance_gauges(line, other) < config.contact_gauges)
        parts.append(line[is_clear.nonzero()[0][:SCORED_POINT_COUNT]])
    return parts


def mark_slips(graph: TrackGraph, config: DecoderConfig) -> None:
    """The curves of a slip are not resolved from its diamond, so only AUX shows that both exits are routes."""
    for node in graph.nodes:
        if node.kind != "crossing":
            continue
        (first_entry, first_exit), (second_entry, second_exit) = node.through
        parts = _extract_diverged_parts([first_exit, second_exit], config)
        if all(len(part) and part.aux[: SCORED_POINT_COUNT // 2].min() > config.min_slip_aux for part in parts):
            # It may be a single slip, so only the turn from the entry that is on a route is known.
            turns = [(first_entry, second_exit), (second_entry, first_exit)]
            node.turning = [max(turns, key=lambda turn: concatenate_walk(turn[0].trace_track()).aux.mean())]


def _iterate_walks(legs: list[Leg], config: DecoderConfig, visited: Walk = ()) -> Iterator[tuple[Walk, float]]:
    """Yields every walk that starts with one of `legs`, with a factor for its score."""
    for rank, (leg, probability) in enumerate(_select_legs(legs, config)):
        factor = probability**config.route_probability_power * (config.turnout_score_factor if rank else 1)
        walk = [*visited, leg]
        # Two switches with their toes in one row can form a cycle.
        successors = [
            each for each in leg.reversed.node.get_successors(leg.reversed) if each.forward and each not in walk
        ]
        if not successors:
            yield [leg], factor
        for rest, rest_factor in _iterate_walks(successors, config, walk):
            yield [leg, *rest], factor * rest_factor


def _select_legs(legs: list[Leg], config: DecoderConfig) -> list[tuple[Leg, float]]:
    """Returns the best leg and those above min_route_probability, each with its probability relative to the best."""
    if len(legs) < 2:
        return [(leg, 1.0) for leg in legs]
    probabilities = [
        float(part.score.mean() * min(config.route_aux_floor + part.aux.mean(), 1)) if len(part) > 1 else 0.0
        for part in _extract_diverged_parts(legs, config)
    ]
    best = int(np.argmax(probabilities))
    return [
        (leg, probability / probabilities[best] if probability else 1.0)
        for index, (leg, probability) in enumerate(zip(legs, probabilities))
        if index == best or probability >= config.min_route_probability
    ]


def _extend_to_row(line: Centerline, bottom_row: float, maps: Maps | None, config: DecoderConfig) -> Centerline:
    """Extrapolates `line` straight down to `bottom_row`, unless a dashboard or a frame border is in between."""
    start = line.points.item(0)
    below_px = np.arange(int((bottom_row - start.imag) / STEP_PX), 0, -1) * STEP_PX
    if not len(below_px):
        return line
    points = start + (_fit_slope(line[: max(12, len(line) // 4)]) + 1j) * below_px
    if maps and len(points) > BORDER_POINT_COUNT:
        rows, columns = (np.array([points.imag, points.real]) / FINE).astype(np.intp)
        if np.median(maps.sample_shape(rows, columns)[AREA]) < config.min_ground_area:
            return line
    gauge_px = line.gauge_px[0] + fit_gauge_growth(line) * below_px
    extension = Centerline(points, gauge_px, np.zeros_like(below_px), np.full_like(below_px, line.aux[0]))
    return Centerline.concatenate([extension, line])
