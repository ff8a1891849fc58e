"""Derives routes and junctions for labels that have only tracks, with the same graph builder as detection."""

from dataclasses import replace

import numpy as np

from railpath.geometry.polylines import compute_norms, project_onto_polyline
from railpath.postprocessing.config import CAB_LABELS, OVERHEAD_LABELS
from railpath.postprocessing.gauge_metric import CabGaugeMetric, GaugeMetric
from railpath.postprocessing.graph_builder import build_graph
from railpath.postprocessing.rail_fitting import FittedRails
from railpath.postprocessing.scene_builder import TOLERANCE_PX, build_scene
from railpath.structures.arrays import to_complex, to_pairs
from railpath.structures.centerline import STEP_PX, Centerline
from railpath.structures.graph import TrackGraph
from railpath.structures.scene import Junction, Scene, Track

CAB_HEIGHT_PX = 576
"""Cab labels are scaled to the map height for which the config is tuned."""
MAX_POINT_COUNT = 100_000
CONFIGS = {"cab": CAB_LABELS, "overhead": OVERHEAD_LABELS}
AUX_BY_EGO = {True: 1.0, False: 0.3, None: 0.5}


def build_label_graph(scene: Scene, ego: list[bool | None] | None = None) -> tuple[TrackGraph, GaugeMetric]:
    """Returns the graph in the pixels of the metric's size. `ego` says for each track whether it is the ego track."""
    metric = GaugeMetric((scene.width, scene.height))
    if scene.view == "cab":
        metric = CabGaugeMetric((max(round(scene.width * CAB_HEIGHT_PX / scene.height), 1), CAB_HEIGHT_PX))
    tracks = zip(scene.resized(*metric.size).tracks, ego or [None] * len(scene.tracks))
    segments = [_resample_track(track, AUX_BY_EGO[is_ego], metric) for track, is_ego in tracks]
    segments = [segment for segment in segments if len(segment) > 2]
    if scene.view == "cab":
        metric = CabGaugeMetric.from_segments(metric.size, segments)
    return build_graph(segments, metric, CONFIGS[scene.view]), metric


def add_routes(scene: Scene, ego: list[bool | None]) -> None:
    """Sets the paths and switches of a cab scene from its tracks. `ego` is as for `build_label_graph`."""
    decoded = _decode_labels(scene, ego)
    scene.paths = [replace(path, score=1.0, seen=None) for path in decoded.paths]
    scene.switches = decoded.switches


def find_label_junctions(scene: Scene) -> list[Junction]:
    """Returns the junctions of a labelled scene's tracks, with the ids of those tracks."""

    def contains_point(track: Track, point: np.ndarray) -> bool:
        nearest = compute_norms(track.center - point).argmin()
        distance_px = compute_norms(project_onto_polyline(track.center, point[None], beyond=False) - point)[0]
        return bool(distance_px < compute_norms(track.right - track.left)[nearest] / 2)

    return [
        replace(junction, tracks=[track.id for track in scene.tracks if contains_point(track, junction.point)])
        for junction in _decode_labels(scene, None).junctions
    ]


def _decode_labels(scene: Scene, ego: list[bool | None] | None) -> Scene:
    graph, metric = build_label_graph(scene, ego)
    tolerance_px = TOLERANCE_PX * metric.size[1] / scene.height
    decoded = build_scene(graph, metric, CONFIGS[scene.view], lambda lines: list(map(_to_rails, lines)), tolerance_px)
    return decoded.resized(scene.width, scene.height)


def _resample_track(track: Track, aux: float, metric: GaugeMetric) -> Centerline:
    """Returns the part within the image's rows, with points STEP_PX apart."""
    points = to_complex(track.center)
    arc_px = np.concatenate([[0], metric.compute_steps_px(points).cumsum()])
    count = min(int(arc_px[-1] / STEP_PX), MAX_POINT_COUNT) + 1
    sample_px = np.linspace(0, arc_px[-1], count)
    gauge_px = np.maximum(np.interp(sample_px, arc_px, compute_norms(track.right - track.left)), 1)
    line = Centerline(np.interp(sample_px, arc_px, points), gauge_px, np.ones(count), np.full(count, aux))
    return line[(abs(line.points.imag - metric.size[1] / 2) <= metric.size[1] / 2 + 1).nonzero()[0]]


def _to_rails(line: Centerline) -> FittedRails:
    """Returns the rails as labelled, without smoothing or extrapolation below the label. Only routes keep them."""
    line = line[min(int(np.argmax(line.score > 0)), len(line) - 2) :]
    half_gauge_px = line.gauge_px / 2
    return FittedRails(to_pairs(line.points - half_gauge_px), to_pairs(line.points + half_gauge_px), line.score > 0)
