"""TPE-Net's post-processing (sections II-B to II-D): triplets, segments by sub-region, correction and fits.

Its edges feed the same track graph as the compact model's. Lengths are the authors' at 960×540, and scale with it.
"""

from itertools import groupby
from typing import NamedTuple

import cv2
import numpy as np

from railpath.geometry.rasterization import BACKGROUND_CLASS, RAIL_CLASS
from railpath.geometry.smoothing import fit_robustly
from railpath.inference.predictor import Predictor, StreamState
from railpath.io.sources.frames import Frame
from railpath.postprocessing.config import build_tpenet_config
from railpath.postprocessing.gauge_metric import CabGaugeMetric
from railpath.postprocessing.graph_builder import build_graph
from railpath.postprocessing.rail_fitting import FittedRails
from railpath.postprocessing.scene_builder import TOLERANCE_PX, build_scene
from railpath.structures.arrays import Array
from railpath.structures.centerline import Centerline
from railpath.structures.maps import FINE
from railpath.structures.scene import Scene

PEAK_SPACING_PX = 10
MIN_HALF_GAUGE_PX = 1.5
MIN_CENTER_SCORE = 0.5
"""The minimum of the paper's degree of being a track point, in the 3-channel design."""
SUB_REGION_ROWS = 3
"""In sampled rows, which are every second row."""
MAX_POINT_OFFSET_PX = 10
MAX_SEGMENT_OFFSET_PX = 25
MAX_SEGMENT_GAP_PX = 20
MAX_EDGES = 80
CORRECTION_GAUGES = 0.15
"""How far a rail point may move. From farther off it would take a guard rail or the other route's rail."""
UNCORRECTED_WEIGHT = 0.2
OUTLIER_GAUGES = 0.01


class Triplet(NamedTuple):
    """A track point with its two rail points, which lie half a gauge to each side."""

    row: int
    x: float
    gauge_px: float
    score: float


class TPENetPredictor(Predictor):
    def predict_scene(self, frame: Frame, state: StreamState) -> Scene:
        image = self.prepare_image(frame)
        outputs = self.backends["cab"].run_image(image)
        enlargement = frame.size[0] / image.shape[1]
        return decode_outputs(outputs["classes"], outputs["regression"], **self.settings, enlargement=enlargement)


def decode_outputs(
    classes: np.ndarray, regression: np.ndarray, correction: bool, degree: int, enlargement: float = 1.0
) -> Scene:
    """The scene in the maps' pixels.

    Args:
        classes: (3, H, W) probabilities of background, rail area and rail.
        regression: (1 or 3, H, W) maps of the regression branch.
        correction: Whether rail points move to the segmented rails.
        degree: Of each rail's polynomial.
        enlargement: Lines get enough points for an image that is this many times as large.
    """
    height, width = classes.shape[1:]
    scale = (width * height / (960 * 540)) ** 0.5
    sampled_rows = slice(0, height // FINE * FINE, FINE)
    triplets = find_triplets(classes[:, sampled_rows], regression[:, sampled_rows], scale)
    segments = group_into_segments(triplets, scale)
    edges = link_segments(segments, scale)
    metric = CabGaugeMetric.from_segments((width, height), edges)
    config = build_tpenet_config(scale)
    graph = build_graph(edges, metric, config)
    rail_probabilities = classes[RAIL_CLASS] if correction else None

    def fit_rails(lines: list[Centerline]) -> list[FittedRails]:
        return [_fit_polynomial_rails(line, rail_probabilities, degree) for line in lines]

    return build_scene(graph, metric, config, fit_rails, TOLERANCE_PX / enlargement)


def find_triplets(classes: np.ndarray, regression: np.ndarray, scale: float) -> list[Triplet]:
    """Section II-B: non-maximum suppression along each row; near to far, then left to right."""
    width = regression.shape[2]
    is_one_channel = len(regression) == 1
    center = cv2.blur(regression[0], (3, 1))
    window_px = 2 * round(PEAK_SPACING_PX * scale / 2) + 1
    local_maxima = cv2.dilate(center, np.ones((1, window_px), np.uint8))
    min_peak = MIN_HALF_GAUGE_PX * scale if is_one_channel else MIN_CENTER_SCORE
    is_peak = (center == local_maxima) & (center > min_peak)
    rows, xs = np.divmod(np.flatnonzero(is_peak), width)

    to_left_px = regression[0 if is_one_channel else 1, rows, xs]
    to_right_px = regression[0 if is_one_channel else 2, rows, xs]
    gauges_px = to_left_px + to_right_px
    centers = xs + (to_right_px - to_left_px) / 2
    on_track = 1 - classes[BACKGROUND_CLASS, rows, xs]
    is_inside = (xs > 0) & (xs < width - 1)
    is_kept = (on_track > 0.5) & (gauges_px > 1) & is_inside

    # A strip of road can look like the area between rails, but has no rails beside it.
    left_probabilities = _sample_rail_probabilities(classes[RAIL_CLASS], rows, xs, -to_left_px)
    right_probabilities = _sample_rail_probabilities(classes[RAIL_CLASS], rows, xs, to_right_px)
    min_probabilities = np.minimum(left_probabilities, right_probabilities)
    scores = on_track * np.minimum(0.3 + min_probabilities, 1)

    order = np.lexsort((xs, -rows))
    order = order[is_kept[order]]
    columns = [column[order].tolist() for column in (rows, centers, gauges_px, scores)]
    return list(map(Triplet, *columns, strict=False))


def _sample_rail_probabilities(
    probabilities: np.ndarray, rows: np.ndarray, xs: np.ndarray, offsets_px: np.ndarray
) -> np.ndarray:
    """Returns the maximum rail probability near each point's offset. Outside the image it is 1."""
    width = probabilities.shape[1]
    probes = xs[:, None] + offsets_px[:, None] * np.linspace(0.7, 1.4, 12)  # (points, 12)
    columns = probes.round().clip(0, width - 1).astype(int)
    is_outside = (probes < 0) | (probes >= width)
    return np.where(is_outside, 1, probabilities[rows[:, None], columns]).max(axis=1)


def group_into_segments(triplets: list[Triplet], scale: float) -> list[list[Triplet]]:
    """Section II-C: within a sub-region, a point joins the nearest segment of the rows below it or begins one."""
    max_offset_px = MAX_POINT_OFFSET_PX * scale * FINE
    segments: list[list[Triplet]] = []
    for _, points in groupby(triplets, key=lambda point: point.row // SUB_REGION_ROWS):
        region: list[list[Triplet]] = []
        for point in points:
            nearest = min(region, key=lambda segment: abs(segment[-1].x - point.x), default=None)
            if nearest:
                last = nearest[-1]
                offset_px = abs(last.x - point.x)
                if last.row == point.row and offset_px < 0.08 * point.gauge_px:
                    continue  # A second peak on one broad ridge.
                if last.row > point.row and offset_px < max_offset_px:
                    nearest.append(point)
                    continue
            region.append([point])
        segments += region
    return segments


def link_segments(segments: list[list[Triplet]], scale: float) -> list[Centerline]:
    """Section II-D: a segment extends the nearest edge. A second one that is near begins an edge, and so a switch."""
    edges: list[list[Triplet]] = []
    open_edges: list[list[Triplet]] = []
    for segment in segments:
        start = segment[0]
        open_edges = [edge for edge in open_edges if _compute_gap_px(edge, start) <= MAX_SEGMENT_GAP_PX * scale]
        nearest = min(open_edges, key=lambda edge: _compute_offset_px(edge, start), default=None)
        is_below = nearest and nearest[-1].row > start.row
        if nearest and is_below and _compute_offset_px(nearest, start) <= MAX_SEGMENT_OFFSET_PX * scale:
            nearest += segment
        else:
            edges.append(list(segment))
            open_edges.append(edges[-1])
    longest = sorted(edges, key=len, reverse=True)[:MAX_EDGES]
    return [_interpolate_edge(edge) for edge in longest if len(edge) > 2]


def _compute_gap_px(edge: list[Triplet], point: Triplet) -> int:
    return (edge[-1].row - point.row - SUB_REGION_ROWS) * FINE


def _compute_offset_px(edge: list[Triplet], point: Triplet) -> float:
    """Returns the horizontal distance between `point` and the linear extrapolation of `edge`."""
    earlier = edge[max(len(edge) - 6, 0)]
    last = edge[-1]
    rows_back = earlier.row - last.row or 1
    rows_ahead = last.row - point.row
    x_ahead = last.x + (last.x - earlier.x) * rows_ahead / rows_back
    return abs(x_ahead - point.x)


def _interpolate_edge(edge: list[Triplet]) -> Centerline:
    """Returns the edge with a point in every sampled row. TPE-Net does not tell which track is the train's own."""
    detected_rows, *columns = np.array(edge[::-1]).T
    rows = np.arange(detected_rows[-1], detected_rows[0] - 1, -1)
    xs, gauges_px, scores = (np.interp(rows, detected_rows, column) for column in columns)
    return Centerline(xs + 1j * FINE * rows, gauges_px, scores, np.full_like(xs, 0.5))


def correct_rails(left: Array, right: Array, rail_probabilities: np.ndarray) -> tuple[Array, Array]:
    """Moves each rail point to the likeliest rail pixel near it, unless the track would then widen with distance.

    Args:
        left: (N,) x of the left rail, from near to far.
        right: (N,) x of the right rail.
        rail_probabilities: (N, W) the segmentation's row at each point.
    """
    regressed_px = right - left
    max_offset_px = np.maximum(CORRECTION_GAUGES * regressed_px, 2)
    moved_left = _snap_to_rail(left, max_offset_px, rail_probabilities)
    moved_right = _snap_to_rail(right, max_offset_px, rail_probabilities)
    gauges_px = moved_right - moved_left
    nearer_px = np.concatenate([[np.inf], np.maximum(gauges_px, regressed_px)[:-1]])
    narrows = (gauges_px <= nearer_px + 1.5) & (gauges_px > 0)
    return np.where(narrows, moved_left, left), np.where(narrows, moved_right, right)


def _snap_to_rail(rail: Array, max_offset_px: Array, rail_probabilities: np.ndarray) -> Array:
    steps = np.linspace(-1, 1, 33)
    points = np.arange(len(rail))
    last_column = rail_probabilities.shape[1] - 1
    xs = rail[:, None] + max_offset_px[:, None] * steps  # (N, 33)
    columns = xs.round().clip(0, last_column).astype(int)
    is_inside = (xs >= 0) & (xs <= last_column)
    probabilities = rail_probabilities[points[:, None], columns] * is_inside
    distance_weights = 1 - 0.3 * steps**2
    best = (probabilities * distance_weights).argmax(axis=1)
    # The centroid of the run of rail pixels, whose probabilities are about equal.
    is_near_best = abs(np.arange(len(steps)) - best[:, None]) <= 6
    weights = probabilities**4 * is_near_best + 1e-12
    centers = (xs * weights).sum(axis=1) / weights.sum(axis=1)
    return np.where(probabilities[points, best] > 0.2, centers, rail)


def _fit_polynomial_rails(line: Centerline, rail_probabilities: np.ndarray | None, degree: int) -> FittedRails:
    """Section II-D: a polynomial in the row for each rail."""
    ys = line.points.imag
    left = line.points.real - line.gauge_px / 2
    right = line.points.real + line.gauge_px / 2
    corrected = (left, right)
    if rail_probabilities is not None:
        rows = ys.round().astype(int)
        corrected = correct_rails(left, right, rail_probabilities.take(rows, axis=0, mode="clip"))
    scaled_ys = 2 * (ys - ys.min()) / (np.ptp(ys) + 1e-9) - 1  # From -1 to 1.
    basis = np.vander(scaled_ys, min(degree, len(ys) - 1) + 1)
    outlier_px = 1 + OUTLIER_GAUGES * line.gauge_px
    rails = []
    for xs, regressed in zip(corrected, (left, right)):
        # A point that the segmentation did not correct is far less exact than one that it did.
        weights = np.where(xs == regressed, UNCORRECTED_WEIGHT, 1)
        fitted = fit_robustly(basis, xs, (line.score + 0.05) * weights, outlier_px)
        rails.append(np.column_stack([fitted, ys]))
    return FittedRails(rails[0], rails[1], line.score > 0)
