"""Average path length similarity (Van Etten et al., 2018), with routes that never reverse."""

import numpy as np
import shapely

from railpath.applications.mapping.samples import concatenate_points, sample_edges
from railpath.geospatial.routing import Router
from railpath.structures.arrays import Array, to_pairs
from railpath.structures.graph import TrackGraph

CONTROL_STEP_M, MAX_CONTROL_POINTS = 10.0, 500


def compute_path_similarities(source: TrackGraph, target: TrackGraph, tolerance_m: float) -> Array:
    """Returns one direction of APLS, for each pair of control points that a route in `source` joins.

    The value is 1 if the route is equally long in `target`, and 0 if `target` has none within `tolerance_m`.
    """
    if not source.edges:
        return np.zeros(0)
    router = Router(source)
    control_points = concatenate_points(sample_edges(source, CONTROL_STEP_M))
    control_points = np.random.default_rng(0).permutation(control_points)[:MAX_CONTROL_POINTS]
    # Where two tracks merge or cross, a point could be snapped to either.
    point_indices, _ = router.lines.query(shapely.points(to_pairs(control_points)), "dwithin", tolerance_m)
    control_points = control_points[np.bincount(point_indices, minlength=len(control_points)) == 1]
    if len(control_points) < 2:
        return np.zeros(0)
    lengths_m = router.compute_distances_m(router.project_points(control_points))
    is_route = np.triu(np.isfinite(lengths_m) & (lengths_m > 0))
    if not target.edges:
        return np.zeros(is_route.sum())
    target_router = Router(target)
    locations = target_router.project_points(control_points)
    is_matched = locations.distance_m <= tolerance_m
    target_lengths_m = np.where(is_matched[:, None] & is_matched, target_router.compute_distances_m(locations), np.inf)
    return 1 - np.minimum(abs(target_lengths_m[is_route] / lengths_m[is_route] - 1), 1)
