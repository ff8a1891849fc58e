"""Metrics for the set route and for junctions, as counts that are pooled over frames."""

import numpy as np

from railpath.evaluation.route_scores import RouteRows
from railpath.geometry.polylines import compute_norms, solve_assignment
from railpath.labels.junction_marks import measure_distance_gauges, measure_gauge_near
from railpath.structures.scene import Path, Scene

Counts = dict[str, tuple[int, int]]
"""The numerator and denominator of each metric."""
MAX_JUNCTION_DISTANCE_GAUGES = 2


def score_setting(target: Scene, prediction: Scene) -> Counts:
    """Returns no counts unless `target` has several routes and one is set. Both scenes must have the same size."""
    if len(target.paths) < 2 or not any(path.set for path in target.paths):
        return {}
    is_correct = [_follows_set_route(path, target) for path in prediction.paths]
    set_results = [is_set_route for is_set_route, path in zip(is_correct, prediction.paths) if path.set]
    return {
        "set_right": (set_results == [True], 1),
        "set_wrong": (not all(set_results), 1),
        "first_is_set": (any(is_correct[:1]), 1),
    }


def _follows_set_route(path: Path, target: Scene) -> bool:
    """Returns True if `path` stays within half a gauge of the set route, and nearer to it than to the others."""
    size = (target.width, target.height)
    set_first = sorted(target.paths, key=lambda item: not item.set)
    route, *others = (RouteRows(item, size) for item in set_first)
    center = RouteRows(path, size).center
    offset_px = abs(center - route.center)
    is_near = offset_px <= route.gauges_px / 2
    for other in others:
        is_diverged = abs(other.center - route.center) > route.gauges_px / 4
        is_scored = is_diverged & np.isfinite(center)
        on_route = is_near & (offset_px < abs(center - other.center))
        if is_diverged.any() and not (is_scored.any() and on_route[is_scored].mean() >= 0.5):
            return False
    common = np.isfinite(offset_px)
    return bool(common.any() and is_near[common].mean() >= 0.5)


def score_junctions(target: Scene, prediction: Scene) -> Counts:
    """Matches junctions of the same kind one to one within two gauges, measured at the target junction."""
    costs = np.full((len(target.junctions), len(prediction.junctions)), np.inf)
    lines = [*target.tracks, *target.paths]
    for row, junction in enumerate(target.junctions if lines else []):
        track = min(lines, key=lambda item: measure_distance_gauges(item, junction.point))
        gauge_px = measure_gauge_near(track, junction.point)
        for column, other in enumerate(prediction.junctions):
            if other.kind == junction.kind:
                costs[row, column] = compute_norms(other.point - junction.point) / gauge_px
    matches = len(solve_assignment(costs, MAX_JUNCTION_DISTANCE_GAUGES))
    counts = {"junction_recall": (matches, len(target.junctions))}
    if not target.extra.get("partial"):
        counts["junction_precision"] = (matches, len(prediction.junctions))
    return {name: count for name, count in counts.items() if count[1]}
