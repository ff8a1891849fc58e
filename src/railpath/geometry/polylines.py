"""Polylines in an image. A line is an (N, 2) array of x, y with pixel centers on integers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from railpath.structures.arrays import Array, Size

STANDARD_GAUGE_M = 1.435
RAIL_HEAD_M = 0.07
"""Gauge is measured between the heads' inner faces, but railpath's rails follow their centers."""


def compute_norms(vectors: Array) -> Array:
    return np.hypot(vectors[..., 0], vectors[..., 1])


def compute_arc_lengths(line: Array) -> Array:
    """Returns the distance along `line` at each of its points."""
    return np.concatenate([[0.0], np.cumsum(compute_norms(line[1:] - line[:-1]))])


def compute_length(line: Array) -> float:
    return float(compute_arc_lengths(line)[-1])


def interpolate_columns(positions: Array, sample_positions: Array, values: Array) -> Array:
    """`np.interp` for each column of `values`."""
    return np.array([np.interp(positions, sample_positions, column) for column in values.T]).T


def resample_polyline(line: Array, count: int) -> Array:
    arc_lengths = compute_arc_lengths(line)
    return interpolate_columns(np.linspace(0, arc_lengths[-1], count), arc_lengths, line)


def compute_tangents(line: Array) -> Array:
    """Returns unit vectors in the direction of travel."""
    first = line[1:2] - line[:1]
    inner = line[2:] - line[:-2]
    last = line[-1:] - line[-2:-1]
    steps = np.concatenate([first, inner, last])
    return steps / np.maximum(compute_norms(steps), 1e-9)[:, None]


def compute_normals(line: Array) -> Array:
    """Returns unit vectors to the right of travel, in image axes (y down)."""
    return compute_tangents(line)[:, ::-1] * (-1.0, 1.0)


def orthogonalize_rails(left: Array, right: Array) -> tuple[Array, Array]:
    """Returns stretched or sheared rails with each pair of points normal to the centerline again."""
    center = (left + right) / 2
    normals = compute_normals(center)
    half_gauge = normals * ((right - center) * normals).sum(axis=1, keepdims=True)
    return center - half_gauge, center + half_gauge


def compute_focal_length_px(span_px: float, field_of_view_rad: float) -> float:
    return span_px / 2 / math.tan(field_of_view_rad / 2)


def find_true_runs(flags: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Returns the start and stop index of each run of True in `flags`."""
    padded = np.concatenate([[False], flags, [False]])
    edges = (padded[1:] != padded[:-1]).nonzero()[0].tolist()
    return list(zip(edges[::2], edges[1::2]))


def solve_assignment(costs: Array, limit: float) -> dict[int, int]:
    """Returns the minimum-cost one-to-one map from rows to columns, using only pairs that cost less than `limit`."""
    is_allowed = costs < limit
    rows, columns = is_allowed.nonzero()
    if len(set(rows.tolist())) == len(set(columns.tolist())) == len(rows):
        return dict(zip(rows.tolist(), columns.tolist()))
    # SciPy's optimizers take longer to import than a still takes to detect.
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(np.where(is_allowed, costs, limit))
    pairs = zip(rows.tolist(), columns.tolist())
    return {row: column for row, column in pairs if is_allowed[row, column]}


def compute_weighted_median(values: Array, weights: Array) -> float:
    order = values.argsort()
    median_index = weights[order].cumsum().searchsorted(weights.sum() / 2)
    return float(values[order[median_index]])


def fit_weighted_line(positions: Array, values: np.ndarray, weights: Array) -> tuple[Any, Any]:
    """Returns the slope and intercept of the weighted least-squares line. `values` may be scalars or points."""
    normalized_weights = weights / weights.sum()
    mean_position = normalized_weights @ positions
    leverage = normalized_weights * (positions - mean_position)
    slope = leverage @ values / (leverage @ positions + 1e-12)
    return slope, normalized_weights @ values - slope * mean_position


def interpolate_x_at_rows(line: Array, rows: Array) -> Array:
    """Returns the x of `line` in each of `rows`, extrapolated linearly beyond its ends."""
    xs, ys = line[line[:, 1].argsort(kind="stable")].T
    result = np.interp(rows, ys, xs, np.nan, np.nan)
    if not np.isnan(result).any():
        return result
    result = np.interp(rows, ys, xs)
    if ys[-1] > ys[0]:
        # The slope is taken over 10% of the line, since the last segment of a traced line is noisy.
        baseline_px = 0.1 * (ys[-1] - ys[0])
        near_top, near_bottom = np.interp([ys[0] + baseline_px, ys[-1] - baseline_px], ys, xs)
        above = np.minimum(rows - ys[0], 0) * (near_top - xs[0])
        below = np.maximum(rows - ys[-1], 0) * (xs[-1] - near_bottom)
        result += (above + below) / baseline_px
    return result


def sample_at_rows(line: Array, rows: Array) -> Array:
    """Returns `line` resampled with one point in each of `rows`."""
    return np.column_stack([interpolate_x_at_rows(line, rows), rows])


def pair_rails_by_row(left: Array, right: Array, count: int = 32) -> tuple[Array, Array]:
    """Returns two cab-view rails resampled on `count` common rows, near to far, more densely at the far end."""
    top = max(left[:, 1].min(), right[:, 1].min())
    bottom = max(left[:, 1].max(), right[:, 1].max())
    rows = top + (bottom - top) * np.linspace(1, 0, count) ** 1.7
    return sample_at_rows(left, rows), sample_at_rows(right, rows)


def project_onto_polyline(line: Array, points: Array, beyond: bool = True) -> Array:
    """Returns the nearest point on `line` to each of `points`. With `beyond`, its end segments are extrapolated."""
    starts = line[:-1]
    steps = line[1:] - starts
    squared_lengths = np.maximum((steps**2).sum(axis=1), 1e-12)
    offsets = points[:, None] - starts  # (points, steps, 2)
    fractions = (offsets * steps).sum(axis=2) / squared_lengths  # Each point's position along each segment.
    projections = starts + fractions.clip(0, 1)[..., None] * steps
    nearest = compute_norms(projections - points[:, None]).argmin(axis=1)
    min_fraction = np.where(beyond & (nearest == 0), -np.inf, 0)
    max_fraction = np.where(beyond & (nearest == len(steps) - 1), np.inf, 1)
    fraction = fractions[np.arange(len(points)), nearest].clip(min_fraction, max_fraction)
    return starts[nearest] + fraction[:, None] * steps[nearest]


def clip_rail_polygon(left: Array, right: Array, size: Size) -> Array:
    """Returns the polygon between two rails, clipped to an image of `size`."""
    outline = np.concatenate([left, right[::-1]])
    for axis, side_px in enumerate(size):
        outline = _clip_polygon(outline, -outline[:, axis] - 0.5)
        outline = _clip_polygon(outline, outline[:, axis] - (side_px - 0.5))
    return outline


def _clip_polygon(outline: Array, outside_px: Array) -> Array:
    """Clips `outline` at a straight border, given each vertex's signed distance `outside_px`."""
    vertices = []
    for index, point in enumerate(outline):
        current_px = outside_px[index]
        previous_px = outside_px[index - 1]
        if previous_px * current_px < 0:
            to_previous = outline[index - 1] - point
            vertices.append(point + to_previous * current_px / (current_px - previous_px))
        if current_px <= 0:
            vertices.append(point)
    return np.array(vertices).reshape(-1, 2)
