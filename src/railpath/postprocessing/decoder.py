"""The decoder of both views: maps → segments → TrackGraph → Scene."""

from railpath.postprocessing.config import CAB, OVERHEAD, DecoderConfig
from railpath.postprocessing.gauge_measurement import measure_gauge
from railpath.postprocessing.gauge_metric import CabGaugeMetric, GaugeMetric
from railpath.postprocessing.graph_builder import build_graph
from railpath.postprocessing.peaks import extract_segments_along_rows, extract_segments_at_any_angle
from railpath.postprocessing.rail_fitting import FittedRails, fit_rails
from railpath.postprocessing.scene_builder import TOLERANCE_PX, build_scene
from railpath.structures.centerline import Centerline
from railpath.structures.graph import TrackGraph
from railpath.structures.maps import RAIL, Maps
from railpath.structures.scene import Scene, View

DEFAULT_CONFIGS = {"cab": CAB, "overhead": OVERHEAD}


def extract_segments(
    maps: Maps, view: View, config: DecoderConfig, own_track: complex | None = None, searched_fraction: float = 1.0
) -> tuple[list[Centerline], GaugeMetric]:
    """Returns the unlinked segments and the view's metric. The arguments are those of `decode_maps`."""
    if view == "cab":
        segments = extract_segments_along_rows(maps, config)
        return segments, CabGaugeMetric.from_segments(maps.size, segments, own_track)
    return extract_segments_at_any_angle(maps, config), GaugeMetric(maps.size, searched_fraction=searched_fraction)


def decode_graph(maps: Maps, view: View, config: DecoderConfig) -> TrackGraph:
    return build_graph(*extract_segments(maps, view, config), config, maps)


def decode_maps(
    maps: Maps,
    view: View,
    config: DecoderConfig | None = None,
    enlargement: float = 1.0,
    own_track: complex | None = None,
    searched_fraction: float = 1.0,
) -> Scene:
    """Returns the scene in the pixels of `maps`.

    Args:
        maps: The network's output.
        view: "cab" or "overhead".
        config: By default, that of the view.
        enlargement: The lines get enough points for an image that is this many times as large.
        own_track: Cab view: where the ego track enters the image, if that is known.
        searched_fraction: Overhead view: the fraction of the image on which the network ran.
    """
    config = config or DEFAULT_CONFIGS[view]
    segments, metric = extract_segments(maps, view, config, own_track, searched_fraction)
    if view == "cab" and metric.growth < config.min_gauge_growth:
        return Scene(view, *maps.size)

    def fit_lines(lines: list[Centerline]) -> list[FittedRails]:
        if view == "overhead":
            lines = [measure_gauge(line, maps.lines[RAIL], config) for line in lines]
        return fit_rails(lines, maps.lines[RAIL], metric, config)

    graph = build_graph(segments, metric, config, maps)
    return build_scene(graph, metric, config, fit_lines, TOLERANCE_PX / enlargement, maps)
