"""Reads the railway features of an OpenStreetMap extract, and writes layers as OSM XML."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count, groupby
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import shapely
from defusedxml.ElementTree import iterparse

from railpath.io.gis.layers import Feature, Layer, Properties, infer_fields

PREFIX = "railpath:"
"""Marks the tags that are not OpenStreetMap's, and whose values are JSON."""
PREFIXED_KEYS = frozenset(
    {"from", "to", "length_m", "seen", "inferred_m", "score", "gauge_m", "line", "start_km", "end_km", "end"}
)

type Position = tuple[float, float]


def read_osm(file: Path) -> tuple[list[Layer], dict[str, Any]]:
    """Returns one layer of the ways and nodes that have a `railway` tag, and no summary."""
    features = list(_read_pbf(file) if file.suffix.lower() == ".pbf" else _read_xml(file))
    return [Layer("railway", "Unknown", infer_fields(feature.properties for feature in features), features)], {}


def _build_way(positions: Sequence[Position | None], properties: Properties) -> Feature:
    """A way that leaves the extract refers to nodes that are missing from it. It is split there, not joined."""
    runs = [list(run) for is_present, run in groupby(positions, bool) if is_present]
    return Feature(shapely.MultiLineString([run for run in runs if len(run) > 1]), properties)


def _read_pbf(file: Path) -> Iterator[Feature]:
    """GDAL's driver would join a way across its missing nodes."""
    import osmium

    railway_filter = osmium.filter.KeyFilter("railway")
    ways: list[tuple[list[int], Properties]] = []
    element: Any
    for element in osmium.FileProcessor(file, osmium.osm.NODE | osmium.osm.WAY).with_filter(railway_filter):
        properties = _parse_tags(element.id, dict(element.tags))
        if element.is_way():
            ways.append(([node.ref for node in element.nodes], properties))
        else:
            yield Feature(shapely.Point(element.lon, element.lat), properties)
    id_filter = osmium.filter.IdFilter(node_id for node_ids, _ in ways for node_id in node_ids)
    nodes: Any = osmium.FileProcessor(file, osmium.osm.NODE).with_filter(id_filter)
    positions = {node.id: (node.lon, node.lat) for node in nodes}
    for node_ids, properties in ways:
        yield _build_way(list(map(positions.get, node_ids)), properties)


def _read_xml(file: Path) -> Iterator[Feature]:
    """GDAL's driver needs sorted nodes before the ways, which Overpass and JOSM do not write."""
    ways = []
    for way in _iterate_elements(file, "way"):
        if properties := _parse_railway_element(way):
            ways.append(([dict(node.attrib) for node in way.iter("nd")], properties))
    way_node_ids = {node.get("ref") for nodes, _ in ways for node in nodes}
    positions = {}
    for node in _iterate_elements(file, "node"):
        if node.get("lon") and node.get("id") in way_node_ids:
            positions[node.get("id")] = _parse_position(node.attrib)
        if node.get("lon") and (properties := _parse_railway_element(node)):
            yield Feature(shapely.Point(_parse_position(node.attrib)), properties)
    for nodes, properties in ways:
        way_positions = [_parse_position(node) if "lon" in node else positions.get(node["ref"]) for node in nodes]
        yield _build_way(way_positions, properties)


def _iterate_elements(file: Path, tag: str) -> Iterator[Element]:
    """Streams the elements, since an extract holds far more than railways."""
    events = iterparse(file, ("start", "end"))
    _, root = next(events)
    if root.tag != "osm":
        raise ValueError("it is XML, but not OpenStreetMap's")
    for event, element in events:
        if event == "end" and element.tag in ("node", "way", "relation"):
            if element.tag == tag and element.get("action") != "delete":
                yield element
            root.clear()


def _parse_railway_element(element: Element) -> Properties | None:
    tags = {tag.attrib["k"]: tag.attrib["v"] for tag in element.iter("tag")}
    if not any(key == "railway" or key.startswith(PREFIX) for key in tags):
        return None
    return _parse_tags(int(element.get("id", 0)), tags)


def _parse_tags(element_id: int, tags: Mapping[str, str]) -> Properties:
    properties: Properties = {"id": element_id}
    for key, text in tags.items():
        name = key.removeprefix(PREFIX)
        properties[name] = text
        if name != key:
            with suppress(ValueError):
                properties[name] = json.loads(text)
    return properties


def _parse_position(attributes: Mapping[str, str]) -> Position:
    return float(attributes["lon"]), float(attributes["lat"])


def write_osm(file: Path, layers: list[Layer]) -> None:
    """Writes points as nodes and lines as ways that share their end nodes. Auxiliary layers are omitted.

    Routing tools need positive, sorted ids. Those would collide with OpenStreetMap's, so JOSM is told never to upload.
    """
    features = [feature for layer in layers if not layer.is_auxiliary for feature in layer.features]
    unused_ids = count(max((properties.get("id") or 0 for _, properties in features), default=0) + 1)
    nodes: dict[int, Element] = {}
    ways: dict[int, Element] = {}

    def add_node(position: Position, properties: Properties) -> int:
        node_id = properties.get("id") or next(unused_ids)
        nodes[node_id] = Element(
            "node", id=str(node_id), version="1", lat=f"{position[1]:.8f}", lon=f"{position[0]:.8f}"
        )
        _append_tags(nodes[node_id], properties)
        return node_id

    point_ids = {
        geometry.coords[0]: add_node(geometry.coords[0], properties)
        for geometry, properties in features
        if geometry.geom_type == "Point"
    }
    for geometry, properties in features:
        if geometry.geom_type == "LineString":
            way_id = properties.get("id") or next(unused_ids)
            ways[way_id] = Element("way", id=str(way_id), version="1")
            for position in geometry.coords:
                SubElement(ways[way_id], "nd", ref=str(point_ids.get(position) or add_node(position, {})))
            _append_tags(ways[way_id], properties)
    root = Element("osm", version="0.6", generator="railpath", upload="never", download="never")
    root.extend([elements[element_id] for elements in (nodes, ways) for element_id in sorted(elements)])
    indent(root)
    ElementTree(root).write(file, "utf-8", xml_declaration=True)


def _append_tags(element: Element, properties: Properties) -> None:
    for key, value in properties.items():
        if key == "id" or value is None:
            continue
        text = value if isinstance(value, str) and key not in PREFIXED_KEYS else json.dumps(value, ensure_ascii=False)
        # XML cannot hold control characters.
        text = "".join(character for character in text if character >= " " or character in "\t\n")
        SubElement(element, "tag", k=PREFIX + key if key in PREFIXED_KEYS else key, v=text)
