"""Converts a TrackGraph to a scene: tracks, routes, switches and junctions."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from railpath.postprocessing.config import DecoderConfig
from railpath.postprocessing.gauge_metric import CabGaugeMetric, GaugeMetric
from railpath.postprocessing.rail_fitting import FittedRails
from railpath.postprocessing.routes import Route, find_routes
from railpath.structures.arrays import Array, to_complex
from railpath.structures.centerline import Centerline
from railpath.structures.graph import Node, TrackGraph, Walk, concatenate_walk
from railpath.structures.maps import FINE, Maps
from railpath.structures.pixel_grid import is_inside_image
from railpath.structures.scene import Junction, Path, Scene, Switch, Track

RailFitter = Callable[[list[Centerline]], list[FittedRails]]
TOLERANCE_PX = 0.5
"""Maximum deviation of a simplified rail from its curve, in the pixels of the user's image."""
MIN_POINT_COUNT = 32
"""A straight line also keeps this many points, so that `seen` and the metres have that resolution."""


def build_scene(
    graph: TrackGraph,
    metric: GaugeMetric,
    config: DecoderConfig,
    fit_lines: RailFitter,
    tolerance_px: float,
    maps: Maps | None = None,
) -> Scene:
    """Returns the scene in the graph's pixels, with the rails of `fit_lines` simplified to `tolerance_px`."""
    scene = Scene("cab" if metric.along_rows else "overhead", *metric.size)
    walks = [walk if metric.along_rows else _orient_upward(walk) for walk in graph.iterate_tracks()]
    if not walks:
        return scene
    lines = {walk[0]: concatenate_walk(walk) for walk in walks}
    routes = find_routes(graph, lines, metric, config, maps) if isinstance(metric, CabGaugeMetric) else []
    ego = routes[0].walk[0] if routes else None
    walks.sort(key=lambda walk: (walk[0] != ego, _compute_sort_key(lines[walk[0]], metric)))

    # Without a switch the route is the ego track's own line, which is fitted once.
    unique_lines = list(dict.fromkeys([*lines.values(), *(route.line for route in routes)]))
    fitted = dict(zip(unique_lines, fit_lines(unique_lines)))
    rails = {line: _simplify_rails(fitted[line], metric, tolerance_px) for line in unique_lines}
    walks = [walk for walk in walks if fitted[lines[walk[0]]].support >= config.min_rail_support]
    for index, walk in enumerate(walks):
        line = lines[walk[0]]
        scene.tracks.append(Track(**rails[line], score=line.mean_score, id=index))
    scene.paths = [Path(**rails[route.line], score=route.score, id=index) for index, route in enumerate(routes)]
    scene.switches = _build_switches(routes)
    scene.junctions = _build_junctions(walks, metric)
    return scene


def _orient_upward(walk: Walk) -> Walk:
    if walk[0].node.point.imag >= walk[-1].reversed.node.point.imag:
        return walk
    return [leg.reversed for leg in reversed(walk)]


def _compute_sort_key(line: Centerline, metric: GaugeMetric) -> float:
    """Cab tracks are sorted from the center outward, and overhead tracks by descending visible length."""
    if metric.along_rows:
        return abs(line.points.item(0).real - metric.size[0] / 2) / line.gauge_px.item(0)
    return -float(line.score.sum())


def _simplify_rails(fitted: FittedRails, metric: GaugeMetric, tolerance_px: float) -> dict[str, Any]:
    """Keeps the points that the curvature requires, and the two points at each change of `seen`."""
    rails = np.array([fitted.left, fitted.right])
    points = to_complex(rails)
    # A chord over n steps deviates from a curve by n² / 8 of its second difference. Half of the tolerance is margin.
    second_difference_px = abs(points[:, 2:] - 2 * points[:, 1:-1] + points[:, :-2]).max(axis=0)
    curve_density = np.sqrt(second_difference_px / (4 * tolerance_px))
    # The minimum density is higher where the track is distant.
    min_density = (abs(points[1, 1:-1] - points[0, 1:-1]) + 1) ** -0.5
    min_density *= (MIN_POINT_COUNT - 1) / (min_density.sum() + 1e-9)
    cumulative_count = np.maximum(curve_density, min_density).cumsum().astype(np.intp)

    is_kept = np.ones(len(fitted.seen), bool)
    is_kept[2:-1] = cumulative_count[1:] > cumulative_count[:-1]
    changes = fitted.seen[1:] != fitted.seen[:-1]
    is_kept[1:] |= changes
    is_kept[:-1] |= changes
    left, right = rails = rails[:, is_kept]

    first_row, second_row = left[:2, 1].tolist()
    bottom = metric.size[1] - 0.5
    if metric.along_rows and bottom - FINE < first_row > second_row:
        # The maps' last row extends to the image border.
        rails[:, 0] += (rails[:, 0] - rails[:, 1]) * ((bottom - first_row) / (first_row - second_row))
    return {"left": left, "right": right, "seen": fitted.seen[is_kept]}


def _build_switches(routes: list[Route]) -> list[Switch]:
    """Returns where routes diverge, from near to far. Routes with different entries diverge at the bottom."""
    routes_by_node: dict[Node | None, set[int]] = {}
    for (index, route), (other_index, other) in combinations(enumerate(routes), 2):
        leg, other_leg = next(pair for pair in zip(route.walk, other.walk) if pair[0] != pair[1])
        node = leg.node if leg.node is other_leg.node else None
        routes_by_node.setdefault(node, set()).update((index, other_index))
    points = {node: node.point if node else routes[0].line.points.item(0) for node in routes_by_node}
    nodes = sorted(points, key=lambda node: -points[node].imag)
    return [Switch(_to_pair(points[node]), sorted(routes_by_node[node]), index) for index, node in enumerate(nodes)]


def _build_junctions(walks: list[Walk], metric: GaugeMetric) -> list[Junction]:
    tracks_by_node: dict[Node, set[int]] = {}
    for index, walk in enumerate(walks):
        for node in (walk[0].node, *(leg.reversed.node for leg in walk)):
            tracks_by_node.setdefault(node, set()).add(index)
    return [
        Junction("switch" if node.kind == "switch" else "crossing", _to_pair(node.point), sorted(tracks))
        for node, tracks in tracks_by_node.items()
        if len(tracks) > 1 and is_inside_image(_to_pair(node.point), metric.size)
    ]


def _to_pair(point: complex) -> Array:
    return np.array([point.real, point.imag])
