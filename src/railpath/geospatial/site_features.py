"""The lines and nodes of a map as features with properties, from a survey or from a file."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
import shapely

from railpath.geometry.polylines import find_true_runs
from railpath.geospatial.line_snapping import compute_distances_m
from railpath.geospatial.reference_graph import LinePart, connect_lines, find_attached_node_ids
from railpath.geospatial.reference_regions import project_geometry
from railpath.geospatial.site import BORDER_M, Site, compute_inferred_length_m, compute_length_m, to_line_string
from railpath.io.gis.columns import format_ranges_m, get_value
from railpath.io.gis.feature_selection import NODE_TAGS, TRACK_TAGS, get_railway_tag
from railpath.io.gis.layers import Feature, Properties
from railpath.io.gis.plane import Plane, compute_geodesic_length_m
from railpath.io.gis.reference import Reference, TrackLine, TrackPoint
from railpath.structures.arrays import Points
from railpath.structures.graph import Edge, Node, TrackGraph

LINE_FIELDS: dict[str, type] = {
    "id": int,
    "railway": str,
    "from": int,
    "to": int,
    "length_m": float,
    "seen": float,
    "score": float,
    "inferred_m": str,
    "gauge_m": float,
    "line": str,
    "start_km": float,
    "end_km": float,
}
NODE_FIELDS: dict[str, type] = {"id": int, "railway": str, "railway:switch": str, "end": str, "score": float}
RESERVED_COLUMNS = ("id", "from", "to", "seen", "score", "inferred_m", "end")
"""In a register these names mean something else, so its columns get the prefix `reference_`."""
SIMPLIFY_TOLERANCE_M = 0.02
LENGTH_TOLERANCE_M = 0.1
"""A line whose length is within this of its stored `length_m` counts as unedited."""
PLANE_SCALE_ERROR = 0.001
MIN_INFERRED_RANGE_M = 1.0
KM_DECIMALS = 4


@dataclass
class SiteFeatures:
    """The feature, in degrees, for each edge and node of a graph. Its properties are modified in place."""

    plane: Plane
    graph: TrackGraph
    lines: dict[Edge, Feature] = field(default_factory=dict)
    nodes: dict[Node, Feature] = field(default_factory=dict)

    def add_line(self, edge: Edge, points_m: Points, properties: Properties) -> None:
        degrees = self.plane.to_degrees(points_m)
        defaults = dict.fromkeys(LINE_FIELDS) | {"railway": "rail"}
        defaults["length_m"] = round(compute_geodesic_length_m(degrees), 2)
        self.lines[edge] = Feature(shapely.LineString(degrees), _merge_properties(defaults, properties))

    def add_node(self, node: Node, properties: Properties) -> None:
        point = shapely.Point(self.plane.to_degrees(np.array([node.point]))[0])
        self.nodes[node] = Feature(point, dict.fromkeys(NODE_FIELDS) | properties)


def _merge_properties(base: Properties, update: Properties) -> Properties:
    """A null in `update` does not replace a value."""
    return base | {name: value for name, value in update.items() if value is not None or name not in base}


def _get_node_tags(node: Node) -> Properties:
    """Returns OpenStreetMap's tags, and `end`."""
    railway = "switch" if node.switch_kind else "railway_crossing" if node.kind == "crossing" else None
    if node.end_kind == "buffer":
        railway = "buffer_stop"
    return {"railway": railway, "railway:switch": node.switch_kind, "end": node.end_kind}


def build_survey_features(site: Site) -> SiteFeatures:
    """Returns the features of a detected graph, without ids or chainage."""
    features = SiteFeatures(site.plane, site.graph)
    for node in site.graph.nodes:
        features.add_node(node, _get_node_tags(node) | {"score": _round_optional(node.score)})
    for edge in site.graph.edges:
        properties = {
            "seen": round(1 - compute_inferred_length_m(edge) / (compute_length_m(edge) or 1), 3),
            "score": round(edge.line.mean_score, 3),
            "inferred_m": format_ranges_m(_find_inferred_ranges_m(edge)),
            "gauge_m": _round_optional(edge.gauge_m),
        }
        simplified = to_line_string(edge.line.points).simplify(SIMPLIFY_TOLERANCE_M)
        features.add_line(edge, shapely.get_coordinates(simplified) @ (1, 1j), properties)
    return features


def _find_inferred_ranges_m(edge: Edge) -> list[tuple[float, float]]:
    """Each range runs from the last seen point before a gap to the first one after it."""
    distances_m = np.pad(compute_distances_m(edge.line.points), 1, "edge")
    ranges_m = [(distances_m[start], distances_m[stop + 1]) for start, stop in find_true_runs(edge.line.score == 0)]
    return [(start_m, end_m) for start_m, end_m in ranges_m if end_m - start_m >= MIN_INFERRED_RANGE_M]


def _round_optional(value: float | None) -> float | None:
    return None if value is None else round(float(value), 3)


def build_reference_features(region: Reference, plane: Plane) -> tuple[SiteFeatures, list[TrackPoint]]:
    """Returns the features of one region of a file, tunnels included, and the points that became nodes."""
    lines = region.lines + region.tunnels
    if region.is_map:
        lines = list(map(_reconcile_edit, lines, find_attached_node_ids(lines, region), strict=True))
    sourced = connect_lines(lines, region, plane)
    features = SiteFeatures(plane, sourced.graph)
    for edge, part in sourced.parts.items():
        features.add_line(edge, edge.line.points, _get_part_properties(part, region.is_map))
    interior = project_geometry(region.coverage or shapely.Polygon(), plane).buffer(-BORDER_M)
    unmatched_points = {point.properties.get("id"): point for point in region.points if region.is_map}
    for points in sourced.points.values():
        for point in points:
            unmatched_points.pop(point.properties.get("id"), None)
    used_points = []
    for node, points in sourced.points.items():
        if not points:
            points = _claim_moved_node(node, sourced.parts, unmatched_points)
        if not points and len(node.legs) == 1 and interior.contains(shapely.Point(node.point.real, node.point.imag)):
            node.kind = "end"
        features.add_node(node, _get_stored_node_properties(node, points, region.is_map))
        used_points += points
    return features, used_points


def _reconcile_edit(line: TrackLine, node_ids: tuple[object, object]) -> TrackLine:
    """Returns `line` with its chainage and hidden ranges corrected, if a GIS reversed, split or extended it."""
    stored = line.properties
    length_m = compute_geodesic_length_m(line.degrees)
    stored_length_m = stored.get("length_m") or length_m
    start_id, stop_id = node_ids
    chainage = None if line.start_km is None or line.end_km is None else (line.start_km, line.end_km)
    ranges_m = line.hidden_ranges_m
    is_reversed = start_id == stored.get("to") if start_id else stop_id == stored.get("from")
    if is_reversed and stored.get("from") != stored.get("to"):
        chainage = chainage and chainage[::-1]
        ranges_m = [(stored_length_m - end, stored_length_m - start) for start, end in reversed(ranges_m)]
    if abs(length_m - stored_length_m) > LENGTH_TOLERANCE_M and not (start_id and stop_id):
        # The end that is still on its node keeps its chainage.
        offset_m = 0.0 if start_id else stored_length_m - length_m
        ranges_m = [(start - offset_m, end - offset_m) for start, end in ranges_m]
        if chainage:
            km_per_m = (chainage[1] - chainage[0]) / stored_length_m
            chainage = (chainage[0] + km_per_m * offset_m, chainage[0] + km_per_m * (offset_m + length_m))
        if not (start_id or stop_id):
            chainage, ranges_m = None, []
    start_km, end_km = chainage or (None, None)
    return replace(line, start_km=start_km, end_km=end_km, hidden_ranges_m=ranges_m)


def _get_part_properties(part: LinePart, is_map: bool) -> Properties:
    line = part.line
    length_m = part.end_m - part.start_m
    properties = dict(line.properties) if is_map else _convert_register_line(line)
    length_change_m = abs((properties.get("length_m") or np.inf) - length_m)
    is_unedited = is_map and length_change_m <= LENGTH_TOLERANCE_M + PLANE_SCALE_ERROR * length_m
    if not is_unedited:
        properties["length_m"] = None
    if part.start_m:
        properties["id"] = None
    properties["start_km"] = properties["end_km"] = None
    if line.start_km is not None and line.end_km is not None:
        chainage = np.interp([part.start_m, part.end_m], [0, part.line_length_m], [line.start_km, line.end_km])
        is_whole = length_m == part.line_length_m
        properties["start_km"], properties["end_km"] = chainage.round(6 if is_whole else KM_DECIMALS).tolist()
    if properties.get("inferred_m"):
        ranges_m = np.reshape(line.hidden_ranges_m, (-1, 2)) - part.start_m
        if not is_unedited:
            ranges_m = ranges_m.clip(0, length_m)
            properties["seen"] = round(1 - float(np.diff(ranges_m).sum()) / length_m, 3)
        properties["inferred_m"] = format_ranges_m([(max(start, 0), end) for start, end in ranges_m if end > start])
    return properties


def _convert_register_line(line: TrackLine) -> Properties:
    properties = _rename_reserved_columns(line.properties)
    tag = get_railway_tag(line.properties)
    if properties.get("railway") and tag not in TRACK_TAGS:
        properties["reference_railway"] = properties["railway"]
    if line.id is not None:
        properties["reference_id"] = line.id
    railway = tag if tag in TRACK_TAGS else None
    return properties | {"id": line.id, "railway": railway, "line": line.line_name, "gauge_m": line.gauge_m}


def _rename_reserved_columns(properties: Properties) -> Properties:
    return {f"reference_{name}" if name in RESERVED_COLUMNS else name: value for name, value in properties.items()}


def _claim_moved_node(
    node: Node, parts: dict[Edge, LinePart], unmatched_points: dict[object, TrackPoint]
) -> list[TrackPoint]:
    """Returns the point of a node that stayed behind when its line was moved, and removes it from the candidates."""
    for leg in node.legs:
        part = parts[leg.edge]
        is_line_end = part.start_m == 0 if leg.forward else part.end_m > part.line_length_m - 0.01
        node_id = part.line.properties.get("from" if leg.forward else "to")
        if is_line_end and node_id is not None and node_id in unmatched_points:
            point = unmatched_points.pop(node_id)
            if len(node.legs) == 1:
                node.is_buffer = point.tag == "buffer_stop"
                node.kind = "end" if node.is_buffer or point.properties.get("end") == "hidden" else "border"
            return [point]
    return []


def _get_stored_node_properties(node: Node, points: list[TrackPoint], is_map: bool) -> Properties:
    properties: Properties = {}
    for point in reversed(points):
        point_properties = point.properties if is_map else _rename_reserved_columns(point.properties)
        properties = _merge_properties(properties, point_properties)
    if not is_map:
        properties["id"] = properties.get("reference_id")
    tags = _get_node_tags(node)
    # The user's own value, such as `level_crossing`, does not depend on the graph.
    if not tags["railway"] and get_railway_tag(properties) not in NODE_TAGS:
        del tags["railway"]
    stored_tag = next((point.tag for point in points if point.tag in ("switch", "railway_crossing")), None)
    # The lines of a slip, a diamond and a three-way switch can look alike, so the stored tags decide.
    if stored_tag and len(node.legs) > 3:
        switch_kind = get_value(properties, "railway:switch") or node.switch_kind or "default"
        tags |= {"railway": stored_tag, "railway:switch": switch_kind if stored_tag == "switch" else None}
    return properties | tags


def assign_ids(sites: Iterable[SiteFeatures], last_id: int = 0, other_features: Iterable[Feature] = ()) -> int:
    """Gives each feature without a unique positive `id` a new one, and sets `from` and `to`. Returns the highest id.

    Lines and nodes share one sequence, since GDAL takes a GeoJSON `id` for the feature's primary key.

    Args:
        sites: Modified in place.
        last_id: The highest id that the map ever had. The id of a deleted feature is not used again.
        other_features: Features of the same file whose ids are taken.
    """
    sites = list(sites)
    rows = [feature.properties for site in sites for feature in site.nodes.values()]
    rows += [feature.properties for site in sites for feature in site.lines.values()]
    used_ids = {feature.properties.get("id") for feature in other_features} - {None}
    rows_without_id = []
    for row in rows:
        if type(row["id"]) is int and row["id"] > 0 and row["id"] not in used_ids:
            used_ids.add(row["id"])
        else:
            rows_without_id.append(row)
    last_id = max([last_id, *(used_id for used_id in used_ids if isinstance(used_id, int))])
    for row, new_id in zip(rows_without_id, count(last_id + 1)):
        row["id"] = new_id
    for site in sites:
        for edge, feature in site.lines.items():
            feature.properties["from"] = site.nodes[edge.start].properties["id"]
            feature.properties["to"] = site.nodes[edge.stop].properties["id"]
    return last_id + len(rows_without_id)
