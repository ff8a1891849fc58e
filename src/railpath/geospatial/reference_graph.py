"""Builds a graph from the lines of a reference file, which does not state which legs of a junction are passable."""

import cmath
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, pairwise

import numpy as np
import shapely
from scipy.spatial import KDTree

from railpath.geospatial.line_snapping import compute_distances_m, snap_loose_ends, to_vertex_keys
from railpath.geospatial.reference_regions import crop_reference, project_geometry, split_into_regions
from railpath.geospatial.site import BORDER_M, Site, to_line_string
from railpath.io.gis.columns import get_tag
from railpath.io.gis.plane import Plane
from railpath.io.gis.reference import Reference, TrackLine, TrackPoint
from railpath.structures.arrays import Points, to_pairs
from railpath.structures.centerline import Centerline
from railpath.structures.graph import Edge, Leg, Node, TrackGraph

REGISTER_SNAP_M = 0.2
"""In a register, a loose end within this distance of another line is connected to it."""
DRAWN_SNAP_M = 1.5
"""The same for a line that was added to a map or moved. It is under half the distance between two tracks."""
JUNCTION_POINT_M = 5.0
"""A switch's point may lie this far from the junction of its lines."""
MAX_TURN_RAD = math.radians(50)
HEADING_BASELINE_M = 8.0
HIDDEN_STEP_M = 0.5
"""The vertex spacing of a line that has hidden ranges."""


@dataclass
class LinePart:
    """The range of a source line from which an edge was made."""

    line: TrackLine
    start_m: float
    end_m: float
    line_length_m: float


@dataclass
class SourcedGraph:
    """A graph in the metres of a plane, with the features of the file from which each element was made."""

    graph: TrackGraph = field(default_factory=TrackGraph)
    parts: dict[Edge, LinePart] = field(default_factory=dict)
    points: dict[Node, list[TrackPoint]] = field(default_factory=dict)


def build_reference_sites(reference: Reference) -> list[Site]:
    """Returns a site for each region of `reference`. Tunnels are not part of the graphs."""
    sites = []
    for plane, region in split_into_regions(reference):
        if region.coverage:
            area = project_geometry(region.coverage, plane).buffer(0)
        else:
            lines = shapely.MultiLineString([line.degrees for line in region.lines + region.tunnels])
            area = project_geometry(lines, plane).convex_hull.buffer(2 * BORDER_M)
        sites.append(
            Site(plane, _build_surface_graph(region, plane, None), area, accuracy_m=reference.accuracy_m or None)
        )
    return sites


def build_reference_graph(reference: Reference, plane: Plane, area: shapely.Geometry) -> TrackGraph:
    """Returns the surface tracks of `reference` within `area`, in the metres of `plane`. Hidden points score 0."""
    return _build_surface_graph(crop_reference(reference, plane, area), plane, area)


def _build_surface_graph(reference: Reference, plane: Plane, area: shapely.Geometry | None) -> TrackGraph:
    sourced = connect_lines(reference.lines, reference, plane, area, split_sharp_turns=True)
    for edge, part in sourced.parts.items():
        if part.line.hidden_ranges_m:
            points = shapely.get_coordinates(to_line_string(edge.line.points).segmentize(HIDDEN_STEP_M)) @ (1, 1j)
            edge.line = _to_centerline(points)
            distances_m = part.start_m + compute_distances_m(points)
            for start_m, end_m in part.line.hidden_ranges_m:
                edge.line.score[(start_m <= distances_m) & (distances_m <= end_m)] = 0
        if reference.is_map:
            edge.line.score *= part.line.properties.get("score") or 1
    return sourced.graph


def connect_lines(
    lines: list[TrackLine],
    reference: Reference,
    plane: Plane,
    area: shapely.Geometry | None = None,
    split_sharp_turns: bool = False,
) -> SourcedGraph:
    """Snaps `lines`, splits them where they share a vertex, and classifies the nodes.

    Args:
        lines: Lines of `reference`. They are never merged, so each edge has one source line.
        reference: Its points give the types of the nodes.
        plane: The projection of the graph.
        area: If given, the lines are clipped to it.
        split_sharp_turns: Whether to add a node at each turn of over MAX_TURN_RAD, so that no route reverses there.
    """
    polylines = snap_loose_ends([plane.to_metres(line.degrees) for line in lines], _list_tolerances_m(lines, reference))
    polylines = list(map(_remove_repeated_vertices, polylines))
    use_counts = Counter(key for points in polylines for key in to_vertex_keys(points))
    sourced = SourcedGraph()
    nodes: dict[complex, Node] = {}
    used_vertex_sequences = set()
    for line, polyline in zip(lines, polylines):
        distances_m = compute_distances_m(polyline)
        keys = to_vertex_keys(polyline)
        is_shared = [use_counts[key] > 1 for key in keys]
        for first, last in pairwise(_find_split_indices(polyline, is_shared, split_sharp_turns)):
            vertex_sequence = tuple(keys[first : last + 1])
            # OpenStreetMap's ways and a register's routes may overlap.
            if vertex_sequence in used_vertex_sequences and not reference.is_map:
                continue
            used_vertex_sequences |= {vertex_sequence, vertex_sequence[::-1]}
            for offset_m, points in _clip_line(polyline[first : last + 1], area):
                start_m = distances_m[first] + offset_m
                part = LinePart(line, start_m, start_m + compute_distances_m(points)[-1], distances_m[-1])
                sourced.parts[_add_edge(sourced.graph, nodes, points)] = part
    sourced.points = _match_points(list(nodes.values()), reference, plane)
    for node, node_points in sourced.points.items():
        _classify_node(node, node_points)
    return sourced


def _remove_repeated_vertices(points: Points) -> Points:
    keys = to_vertex_keys(points)
    return points[[True, *(key != next_key for key, next_key in pairwise(keys))]]


def _add_edge(graph: TrackGraph, nodes: dict[complex, Node], points: Points) -> Edge:
    """Adds any missing end node to `nodes`, which is indexed by vertex key."""
    ends = points[[0, -1]]
    start, stop = (nodes.setdefault(key, Node("border", end)) for key, end in zip(to_vertex_keys(ends), ends.tolist()))
    return graph.add_edge(_to_centerline(np.array([start.point, *points[1:-1].tolist(), stop.point])), start, stop)


def find_attached_node_ids(lines: list[TrackLine], reference: Reference) -> list[tuple[object, object]]:
    """Returns, for both ends of each line of a map, the id of its `from` or `to` node if it still lies there."""
    node_degrees = {point.properties.get("id"): point.degrees for point in reference.points}
    node_degrees.pop(None, None)

    def find_node_id(line: TrackLine, end: int) -> object:
        node_ids = [line.properties.get(key) for key in (("to", "from") if end else ("from", "to"))]
        gaps_deg = [abs(node_degrees.get(node_id, np.inf) - line.degrees[end]).max() for node_id in node_ids]
        return next((node_id for node_id, gap_deg in zip(node_ids, gaps_deg) if gap_deg < 1e-7), None)

    return [(find_node_id(line, 0), find_node_id(line, -1)) for line in lines]


def _list_tolerances_m(lines: list[TrackLine], reference: Reference) -> list[tuple[float, float]]:
    if not reference.is_map:
        return [(REGISTER_SNAP_M, REGISTER_SNAP_M)] * len(lines)
    node_ids = find_attached_node_ids(lines, reference)
    return [(DRAWN_SNAP_M * (start is None), DRAWN_SNAP_M * (stop is None)) for start, stop in node_ids]


def _find_split_indices(points: Points, is_shared: list[bool], split_sharp_turns: bool) -> list[int]:
    is_split = np.array(is_shared)
    is_split[0] = is_split[-1] = True
    if split_sharp_turns:
        steps = np.diff(points)
        is_split[1:-1] |= abs(np.angle(steps[1:] / steps[:-1])) > MAX_TURN_RAD
    return np.flatnonzero(is_split).tolist()


def _clip_line(points: Points, area: shapely.Geometry | None) -> Iterator[tuple[float, Points]]:
    """Yields each part of a line within `area`, after its distance from the line's start."""
    if area is None or area.covers(line := to_line_string(points)):
        yield 0.0, points
        return
    for part in shapely.get_parts(line.intersection(area)):
        if part.length > 0.01:
            yield line.project(shapely.get_point(part, 0)), shapely.get_coordinates(part) @ (1, 1j)


def _to_centerline(points: Points) -> Centerline:
    count = len(points)
    return Centerline(points, np.ones(count), np.ones(count), np.zeros(count))


def _match_points(nodes: list[Node], reference: Reference, plane: Plane) -> dict[Node, list[TrackPoint]]:
    """Returns the points of `reference` at each node, the nearest first."""
    matches: dict[Node, list[tuple[float, TrackPoint]]] = {node: [] for node in nodes}
    junctions = [node for node in nodes if len(node.legs) > 2]
    junction_tree, node_tree = (
        KDTree(to_pairs(np.array([node.point for node in group], complex))) for group in (junctions, nodes)
    )
    # A point that the user added to a map without a node's tag, such as a signal, is a feature of its own.
    points = [point for point in reference.points if point.tag != "milestone" and (point.tag or _is_map_node(point))]
    positions_m = plane.to_metres(np.reshape([point.degrees for point in points], (-1, 2)))
    for point, position_m in zip(points, to_pairs(positions_m)):
        # A map's own nodes lie exactly on their lines, even if they are no longer junctions.
        is_junction = point.tag in ("switch", "railway_crossing") and not (
            reference.is_map and point.properties.get("id")
        )
        candidates, tree, max_distance_m = (
            (junctions, junction_tree, JUNCTION_POINT_M) if is_junction else (nodes, node_tree, DRAWN_SNAP_M)
        )
        distance_m, index = tree.query(position_m)
        if distance_m <= max_distance_m:
            matches[candidates[index]].append((distance_m, point))
    return {node: [point for _, point in sorted(pairs, key=lambda pair: pair[0])] for node, pairs in matches.items()}


def _is_map_node(point: TrackPoint) -> bool:
    return bool(point.properties.get("id") or point.properties.get("end"))


def compute_heading(leg: Leg) -> complex:
    """Returns the unit vector in which `leg` leaves its node."""
    points = leg.edge.line.points[:: 1 if leg.forward else -1]
    offset_m = np.interp(HEADING_BASELINE_M, compute_distances_m(points), points) - leg.node.point
    return cmath.rect(1, cmath.phase(offset_m))


def _classify_node(node: Node, points: list[TrackPoint]) -> None:
    tags = {point.tag for point in points}
    end_kinds = {get_tag(point.properties, "end") for point in points}
    switch_kinds = {get_tag(point.properties, "railway:switch") for point in points}
    _pair_legs(node)
    if len(node.legs) == 1:
        node.is_buffer = "buffer_stop" in tags or "buffer" in end_kinds
        # An untagged line may stop only because its imagery or extract does.
        node.kind = "end" if node.is_buffer or "hidden" in end_kinds else "border"
    elif len(node.legs) == 2:
        # Two legs are not passable where the boundary of an extract cuts a switch at its toe.
        node.kind = "joint" if node.through else "border"
    elif len(node.through) > 1:
        node.kind = "crossing"
        slip_curve_count = 0 if "switch" not in tags else 1 if "single_slip" in switch_kinds else 2
        del node.turning[slip_curve_count:]
    else:
        node.kind = "switch"


def _pair_legs(node: Node) -> None:
    headings = {leg: compute_heading(leg) for leg in node.legs} if len(node.legs) > 1 else {}
    turns_rad = {pair: abs(cmath.phase(-headings[pair[0]] / headings[pair[1]])) for pair in combinations(node.legs, 2)}
    passable = sorted((pair for pair in turns_rad if turns_rad[pair] < MAX_TURN_RAD), key=turns_rad.__getitem__)
    pair_counts = Counter(leg for pair in passable for leg in pair)
    for pair in passable:
        is_unpaired = not any(leg in through_pair for through_pair in node.through for leg in pair)
        toe_first = pair if pair_counts[pair[0]] >= pair_counts[pair[1]] else pair[::-1]
        (node.through if is_unpaired else node.turning).append(toe_first)
