"""TPE-Net's precision and recall at three levels, by its authors' protocol and by a strict one.

A rail has one pixel per row. It is a hit if the other scene's rail has one within HIT_PX in both x and y.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from railpath.evaluation.common import compute_f_measure, compute_iou, divide_or_zero
from railpath.geometry.polylines import interpolate_x_at_rows
from railpath.geometry.rasterization import rasterize_union
from railpath.structures.arrays import Array, Size
from railpath.structures.pixel_grid import is_inside_image
from railpath.structures.scene import Rails, Scene

HIT_PX = 4
MIN_FORK_ROWS = 5
TRUE_POSITIVES, POSITIVES, COVERED, TARGETS = range(4)
"""The pixel counts of a pair of routes. Precision is the ratio of the first two, and recall of the last two."""


@dataclass
class RouteRows:
    """A route as one x per rail and row; NaN where the rail is absent or outside the image."""

    path: Rails
    size: Size

    def _sample_xs(self, line: Array) -> Array:
        rows = np.arange(self.size[1], dtype=float)
        ys = line[:, 1]
        spanned = (rows >= ys.min()) & (rows <= ys.max() + 1e-6)
        return np.where(spanned, interpolate_x_at_rows(line, rows), np.nan)

    @cached_property
    def center(self) -> Array:
        return self._sample_xs(self.path.center)

    @cached_property
    def unclipped(self) -> Array:
        """(2, H): the left and the right rail, including points outside the image."""
        return np.array([self._sample_xs(self.path.left), self._sample_xs(self.path.right)])

    @property
    def gauges_px(self) -> Array:
        left, right = self.unclipped
        return right - left

    @property
    def top(self) -> float:
        return max(self.path.left[:, 1].min(), self.path.right[:, 1].min())

    def get_rail_xs(self, from_row: float) -> Array:
        rows = np.broadcast_to(np.arange(self.size[1]), self.unclipped.shape)
        points = np.stack([self.unclipped, rows], axis=2)  # (2, H, 2)
        is_visible = is_inside_image(points, self.size) & (rows >= from_row)
        return np.where(is_visible, self.unclipped, np.nan)

    def find_diverged_rows(self, others: list[RouteRows]) -> Any:
        """Returns a mask of the rows in which this route has diverged from all of `others`."""
        min_px = np.maximum(2 * HIT_PX, self.gauges_px / 4)
        is_diverged = np.full(len(min_px), bool(others))
        for other in others:
            is_diverged &= abs(self.center - other.center) > min_px
        return is_diverged


def find_hits(xs: Array, others: Array) -> Any:
    """Returns, for each pixel of `xs`, whether the same rail of `others` passes within `HIT_PX`."""
    padded = np.pad(others, ((0, 0), (HIT_PX, HIT_PX)), constant_values=np.nan)
    nearby = np.lib.stride_tricks.sliding_window_view(padded, 2 * HIT_PX + 1, axis=1)
    return (abs(nearby - xs[..., None]) <= HIT_PX).any(axis=2)


def _count_finite(xs: Array) -> int:
    return int(np.isfinite(xs).sum())


def score_routes(target: Scene, prediction: Scene, strict: bool) -> dict[str, float]:
    """Returns the metrics of one frame. Both scenes must have the same size, and `target` at least one route.

    The authors score the lower half only, and match paths that have any common pixel. The strict protocol scores every
    labelled row, and requires an F-measure of 0.5 and half of the rows that are unique to the route.
    """
    size = (target.width, target.height)
    target_routes = [RouteRows(path, size) for path in target.paths]
    predicted_routes = [RouteRows(path, size) for path in prediction.paths]
    top = min(rail[:, 1].min() for path in target.paths for rail in (path.left, path.right))
    first_row = top if strict else max(top, target.height / 2)
    predicted_routes = _select_distinct_routes(predicted_routes, first_row)
    if not strict:
        # The authors also derive their ground truth from the lower half.
        target_routes = _select_distinct_routes(target_routes, first_row)
        if not _count_pixels(target_routes, first_row):
            return {}

    counts, on_route = _compare_routes(target_routes, predicted_routes, first_row, strict)
    precision = divide_or_zero(counts[..., TRUE_POSITIVES], counts[..., POSITIVES])
    recall = divide_or_zero(counts[..., COVERED], counts[..., TARGETS])
    f_measures = compute_f_measure(precision, recall)  # (true, given)
    if strict:
        pairs = dict(zip(*linear_sum_assignment(f_measures, maximize=True)))
        matches = [pair for pair in pairs.items() if f_measures[pair] >= 0.5 and on_route[pair]]
    else:
        pairs = _match_greedily(f_measures)
        matches = list(pairs.items())

    paired = sum((counts[pair] for pair in pairs.items()), np.zeros(4))
    matched = sum((counts[pair] for pair in matches), np.zeros(4))
    missed = [route for index, route in enumerate(target_routes) if index not in pairs]
    extra = [route for index, route in enumerate(predicted_routes) if index not in pairs.values()]
    positives = paired[POSITIVES] + _count_pixels(extra, first_row)
    target_count = paired[TARGETS] + _count_pixels(missed, first_row)
    metrics = {
        "matched_pixel_precision": divide_or_zero(matched[TRUE_POSITIVES], matched[POSITIVES]),
        "matched_pixel_recall": divide_or_zero(matched[COVERED], matched[TARGETS]),
        "pixel_precision": divide_or_zero(paired[TRUE_POSITIVES], positives),
        "pixel_recall": divide_or_zero(paired[COVERED], target_count),
        "path_precision": divide_or_zero(len(matches), len(predicted_routes)),
        "path_recall": divide_or_zero(len(matches), len(target_routes)),
    }
    if strict:
        labelled = slice(max(int(top), 0), None)
        target_area = rasterize_union(target.paths, size)
        predicted_area = rasterize_union([route.path for route in predicted_routes], size)
        metrics["iou"] = compute_iou(target_area[labelled], predicted_area[labelled])
    return {name: float(value) for name, value in metrics.items()}


def _count_pixels(routes: list[RouteRows], first_row: float) -> int:
    return sum(_count_finite(route.get_rail_xs(first_row)) for route in routes)


def _compare_routes(
    target_routes: list[RouteRows], predicted_routes: list[RouteRows], first_row: float, strict: bool
) -> tuple[Array, np.ndarray]:
    """For each target and predicted route, returns the four pixel counts and whether both take the same branch."""
    counts = np.zeros((len(target_routes), len(predicted_routes), 4))
    on_route = np.ones((len(target_routes), len(predicted_routes)), bool)
    for row, route in enumerate(target_routes):
        top = max(route.top, first_row)
        target_xs = route.get_rail_xs(top)
        others = [other for other in target_routes if other is not route]
        is_own = np.isfinite(target_xs) & route.find_diverged_rows(others)
        for column, predicted_route in enumerate(predicted_routes):
            predicted_xs = predicted_route.get_rail_xs(top)
            is_covered = find_hits(target_xs, predicted_xs)
            hit_count = find_hits(predicted_xs, target_xs).sum()
            false_positives = _count_finite(predicted_xs) - hit_count
            # The authors count true positives among the target's pixels for precision too.
            true_positives = hit_count if strict else is_covered.sum()
            count = counts[row, column]
            count[TRUE_POSITIVES] = true_positives
            count[POSITIVES] = true_positives + false_positives
            count[COVERED] = is_covered.sum()
            count[TARGETS] = _count_finite(target_xs)
            on_route[row, column] = not is_own.any() or is_covered[is_own].mean() >= 0.5
    return counts, on_route


def _match_greedily(f_measures: Array) -> dict[int, int]:
    """The authors' matching: by descending F-measure, while it is positive."""
    is_allowed = f_measures > 0
    best_first = np.argsort(-f_measures[is_allowed])
    pairs: dict[int, int] = {}
    for row, column in np.argwhere(is_allowed)[best_first].tolist():
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return pairs


def _select_distinct_routes(routes: list[RouteRows], top: float) -> list[RouteRows]:
    """Removes each route that diverges from an earlier one only above the row `top`, which is not scored."""
    kept: list[RouteRows] = []
    for route in routes:
        diverged_rows = [np.flatnonzero(route.find_diverged_rows([other])) for other in kept]
        if all(not len(rows) or (rows >= top).sum() >= MIN_FORK_ROWS for rows in diverged_rows):
            kept.append(route)
    return kept
