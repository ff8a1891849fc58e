"""Radius searches. An image has so few points that SciPy's trees would take longer to import than to query."""

import numpy as np

from railpath.structures.arrays import Array, Indices, Points

MAX_BRUTE_FORCE_PAIRS = 10_000
BAND_LENGTH_PX = 1e8
_BAND_OFFSETS = np.array([-1, 0, 1]) * BAND_LENGTH_PX


def find_pairs_within(queries: Points, points: Points, radius_px: Array | float) -> tuple[Indices, Indices]:
    """Returns the indices into `queries` and `points` of each pair that lies within the query's `radius_px`."""
    radius_px = radius_px + np.zeros(len(queries))
    if len(queries) * len(points) <= MAX_BRUTE_FORCE_PAIRS:
        squared_px = np.square(queries.real[:, None] - points.real) + np.square(queries.imag[:, None] - points.imag)
        query_indices, point_indices = divmod(np.flatnonzero(squared_px <= np.square(radius_px)[:, None]), len(points))
        return query_indices, point_indices
    band_height_px = radius_px.max() + 1e-3

    def compute_keys(positions: Points) -> Array:
        """With horizontal bands concatenated, the neighbors of a query lie in three sorted ranges."""
        return positions.imag // band_height_px * BAND_LENGTH_PX + positions.real

    keys = compute_keys(points)
    order = keys.argsort()
    keys = keys[order]
    centers = compute_keys(queries)[:, None] + _BAND_OFFSETS
    starts = keys.searchsorted(centers - band_height_px).ravel()
    counts = keys.searchsorted(centers + band_height_px).ravel() - starts
    query_indices = (np.arange(len(starts)) // len(_BAND_OFFSETS)).repeat(counts)
    point_indices = order[np.arange(len(query_indices)) + (starts + counts - counts.cumsum()).repeat(counts)]
    is_near = abs(queries[query_indices] - points[point_indices]) <= radius_px[query_indices]
    return query_indices[is_near], point_indices[is_near]


def find_pairs_among(points: Points, radius_px: float) -> tuple[Indices, Indices]:
    """Returns each pair of `points` within `radius_px` once, with the lower index first."""
    first, second = find_pairs_within(points, points, radius_px)
    is_ordered = first < second
    return first[is_ordered], second[is_ordered]
