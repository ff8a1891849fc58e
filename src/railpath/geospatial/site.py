"""The track network of one contiguous area."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import shapely

from railpath.geometry.polylines import RAIL_HEAD_M
from railpath.geometry.smoothing import Smoother
from railpath.geospatial.imagery import CELL_PX, Grid, Imagery
from railpath.geospatial.windows import WindowResult, remove_seam_duplicates
from railpath.io.gis.plane import Plane
from railpath.postprocessing.config import MAP
from railpath.postprocessing.gauge_metric import GaugeMetric
from railpath.postprocessing.graph_builder import build_graph
from railpath.postprocessing.node_classification import classify_nodes
from railpath.structures.arrays import Array, Mask, Points, to_pairs
from railpath.structures.centerline import Centerline
from railpath.structures.graph import Edge, Leg, TrackGraph, concatenate_walk

BORDER_M = 6.0
"""A line that ends this close to the boundary of the imagery leaves the imagery."""
STIFFNESS = 4000.0
"""Smooths a line over about the fourth root of this number of points, which is two metres."""
MIN_GAUGE_POINTS = 50
"""The number of visible points from which a track's gauge is reported."""


@dataclass
class Site:
    """All coordinates are metres in `plane`. The graph's scores are 0 wherever a track is occluded."""

    plane: Plane
    graph: TrackGraph
    area: shapely.Geometry
    """The ground that the imagery covers."""
    window_results: list[WindowResult] = field(default_factory=list)
    accuracy_m: float | None = None


@dataclass(frozen=True)
class _SiteMetric(GaugeMetric):
    """The border is that of the valid imagery, since sheets can be rotated and have collars and holes."""

    valid_area: shapely.Geometry = field(default_factory=shapely.Polygon)

    def is_near_border(self, points: Points, margin_px: float) -> Mask:
        is_near = shapely.dwithin(self.valid_area.boundary, shapely.points(to_pairs(points)), margin_px)
        return is_near | ~shapely.contains_xy(self.valid_area, points.real, points.imag)


def build_site(imagery: Imagery, grid: Grid, results: list[WindowResult]) -> Site:
    """Links the segments of all windows into one graph, and converts it from the pixels of `grid` to metres."""
    valid_area = shapely.union_all([result.valid_area for result in results]).simplify(CELL_PX)
    metric = _SiteMetric(grid.size, searched_fraction=valid_area.area / math.prod(grid.size), valid_area=valid_area)
    graph = build_graph(remove_seam_duplicates(results), metric, MAP)
    for edge in graph.edges:
        line = edge.line if len(edge.line) > 1 else edge.line[np.zeros(2, np.intp)]
        edge.line = replace(line, score=_mask_occluded_scores(line))
    classify_nodes(graph, MAP)
    _separate_coincident_nodes(graph)
    _measure_gauges(graph, grid.metres_per_px)
    for edge in graph.edges:
        edge.line.points = grid.to_metres(_smooth_edge(edge))
    for node in graph.nodes:
        node.point = grid.to_metres(np.array([node.point])).item()
    area = shapely.transform(valid_area, lambda pixels: to_pairs(grid.to_metres(pixels @ (1, 1j))))
    mark_borders(graph, area)
    return Site(imagery.plane, graph, area, results, imagery.accuracy_m)


def _mask_occluded_scores(line: Centerline) -> Array:
    """Returns 0 under a standing train, and where the ridge is too weak to count as visible track."""
    return np.where((line.aux < MAP.occluded_aux) & (line.score > MAP.min_endpoint_score), line.score, 0)


def _separate_coincident_nodes(graph: TrackGraph) -> None:
    """Two toes can fall on one point, and a line of length 0 is invalid in a GIS."""
    for edge in graph.edges:
        if edge.stop.point == edge.start.point and edge.stop is not edge.start:
            successors = edge.stop.get_successors(Leg(edge, False))
            direction = successors[0].line.points[-1] - edge.stop.point if successors else 0
            edge.stop.point += complex(np.exp(1j * np.angle(direction)))


def _smooth_edge(edge: Edge) -> Points:
    """The result starts and ends exactly at the nodes, so that lines are connected in a GIS."""
    points = np.array([edge.start.point, *edge.line.points[1:-1], edge.stop.point])
    if len(points) > 2:
        weights = np.ones(len(points))
        weights[[0, -1]] = STIFFNESS
        points[1:-1] = Smoother(np.full(len(points), STIFFNESS))(points, weights)[1:-1]
    return points


def _measure_gauges(graph: TrackGraph, metres_per_px: float) -> None:
    """Sets `gauge_m` to the median over the visible points of each track, since one edge can be too short."""
    for walk in graph.iterate_tracks():
        line = concatenate_walk(walk)
        gauge_px = line.gauge_px[line.score > 0]
        for leg in walk if len(gauge_px) >= MIN_GAUGE_POINTS else ():
            leg.edge.gauge_m = float(np.median(gauge_px)) * metres_per_px - RAIL_HEAD_M


def mark_borders(graph: TrackGraph, area: shapely.Geometry) -> None:
    """Turns each end within BORDER_M of the boundary of `area` into a border, unless it is a buffer stop."""
    interior = area.buffer(-BORDER_M)
    shapely.prepare(interior)
    for node in graph.nodes:
        if node.end_kind == "hidden" and not shapely.contains_xy(interior, node.point.real, node.point.imag):
            node.kind = "border"


def to_line_string(points: Points) -> shapely.LineString:
    return shapely.LineString(np.column_stack([points.real, points.imag]))


def compute_length_m(edge: Edge) -> float:
    return float(abs(np.diff(edge.line.points)).sum())


def compute_inferred_length_m(edge: Edge) -> float:
    """Returns the length of the steps that touch a point with a score of 0."""
    is_inferred = edge.line.score == 0
    return float(abs(np.diff(edge.line.points)) @ (is_inferred[1:] | is_inferred[:-1]))
