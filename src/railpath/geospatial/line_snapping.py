"""Connects lines that were drawn to meet, but share no vertex."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import shapely

from railpath.geospatial.site import to_line_string
from railpath.structures.arrays import Array, Points

VERTEX_DECIMALS = 3
"""Vertices that are equal when rounded to a millimetre are the same."""
VERTEX_REUSE_M = 0.2
"""An existing vertex this close to a new junction becomes the junction."""
TAPER_RATIO = 5
"""A line bends towards its snapped end over this many times the gap. The rest of it does not move."""


def compute_distances_m(points: Points) -> Array:
    """Returns the distance of each vertex from the first, along the line."""
    return np.concatenate([[0.0], abs(points[1:] - points[:-1]).cumsum()])


def to_vertex_keys(points: Points) -> list[complex]:
    return points.round(VERTEX_DECIMALS).tolist()


def snap_loose_ends(lines: Sequence[Points], tolerances_m: Sequence[tuple[float, float]]) -> list[Points]:
    """Returns `lines` with each loose end moved onto the end of another line, or else onto the nearest line.

    Args:
        lines: Polylines in metres.
        tolerances_m: How far the first and the last vertex of each line may move. 0 fixes the vertex.
    """
    lines = list(lines)
    use_counts = Counter(key for line in lines for key in to_vertex_keys(line))
    tree = shapely.STRtree(list(map(to_line_string, lines)))
    for index, line_tolerances_m in enumerate(tolerances_m):
        for direction, tolerance_m in zip((1, -1), line_tolerances_m):
            # The loose end is the first vertex of `line`.
            line = lines[index][::direction]
            if not tolerance_m or use_counts[to_vertex_keys(line[:1])[0]] > 1:
                continue
            end = shapely.Point(line[0].real, line[0].imag)
            neighbors = [other for other in tree.query(end, "dwithin", tolerance_m) if other != index]
            if not neighbors:
                continue
            neighbor_ends = np.concatenate([lines[other][[0, -1]] for other in neighbors])
            target = neighbor_ends[abs(neighbor_ends - line[0]).argmin()]
            if abs(target - line[0]) > tolerance_m:
                nearest = neighbors[shapely.distance(end, tree.geometries[neighbors]).argmin()]
                lines[nearest], target = _insert_vertex(lines[nearest], end)
            lines[index] = _move_first_vertex(line, target)[::direction]
            use_counts[to_vertex_keys(np.array([target]))[0]] += 2
    return lines


def _insert_vertex(line: Points, point: shapely.Point) -> tuple[Points, complex]:
    """Returns `line` with a vertex at the projection of `point`, and that vertex."""
    distances_m = compute_distances_m(line)
    distance_m = to_line_string(line).project(point)
    nearest = abs(distances_m - distance_m).argmin()
    if abs(distances_m[nearest] - distance_m) < VERTEX_REUSE_M:
        return line, line[nearest]
    vertex = complex(np.interp(distance_m, distances_m, line))
    return np.insert(line, distances_m.searchsorted(distance_m), vertex), vertex


def _move_first_vertex(line: Points, target: complex) -> Points:
    gap_m = abs(target - line[0])
    if gap_m < VERTEX_REUSE_M:
        return np.array([target, *line[1:]])
    distances_m = compute_distances_m(line)
    taper_m = min(TAPER_RATIO * gap_m, distances_m[-1] / 2)
    return np.array([target, np.interp(taper_m, distances_m, line), *line[distances_m > taper_m + 0.01]])
