"""Reads a track network from a railpath map, a register or an OpenStreetMap extract."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from railpath.io.gis import columns
from railpath.io.gis.feature_selection import (
    find_exclusion_reason,
    get_node_tag,
    list_exclusion_reasons,
    select_line_layers,
)
from railpath.io.gis.features import convert_to_degrees, read_layers
from railpath.io.gis.layers import Feature, Layer, Properties, infer_fields
from railpath.io.gis.plane import WGS84, compute_geodesic_length_m
from railpath.structures.arrays import Array

MAP_COLUMNS = frozenset({"id", "railway", "from", "to", "length_m"})
"""The columns that identify the tracks of a map that any version of railpath wrote."""
MAP_LAYERS = ("tracks", "nodes")


@dataclass
class TrackLine:
    degrees: Array
    """(N, 2) longitudes and latitudes."""
    properties: Properties = field(default_factory=dict)
    id: int | str | None = None
    line_name: str | None = None
    start_km: float | None = None
    """The chainage at the first vertex. It may be greater than `end_km`."""
    end_km: float | None = None
    gauge_m: float | None = None
    is_tunnel: bool = False
    hidden_ranges_m: list[tuple[float, float]] = field(default_factory=list)
    """The inferred or covered stretches, in metres from the first vertex."""


@dataclass
class TrackPoint:
    degrees: Array
    """The longitude and the latitude."""
    tag: str | None
    """One of NODE_TAGS. It is None for the untagged nodes of a railpath map."""
    properties: Properties = field(default_factory=dict)


@dataclass
class Reference:
    """A track network as a file describes it, converted to WGS 84."""

    lines: list[TrackLine] = field(default_factory=list)
    """The surface tracks."""
    tunnels: list[TrackLine] = field(default_factory=list)
    points: list[TrackPoint] = field(default_factory=list)
    file: Path | None = None
    is_map: bool = False
    """Whether railpath wrote the file. Only then are `summary`, `coverage`, `review` and `candidates` set."""
    template: Path | None = None
    """The GeoPackage of a map, whose styles and other layers a new version of that map keeps."""
    crs: str = WGS84
    """The file's own CRS."""
    accuracy_m: float = 0.0
    """The larger of the map's stored accuracy and that of the datum shift from `crs`."""
    line_fields: dict[str, type] = field(default_factory=dict)
    point_fields: dict[str, type] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    coverage: shapely.Geometry | None = None
    """The ground that the map's imagery showed."""
    review: Layer | None = None
    candidates: Layer | None = None
    """The lines that the map's survey detected but rejected."""
    other_lines: list[Feature] = field(default_factory=list)
    """The lines of a map that a user marked as no track, such as `railway=abandoned`."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The number of features that were left out, by reason."""
    last_id: int = 0
    """The highest id that a map has ever had."""


def read_reference(file: Path, layer_name: str | None = None, crs: str | None = None) -> Reference:
    """Reads the tracks and railway nodes of `file`, and counts the features that are neither.

    Args:
        file: A .geojson, .gpkg, .shp, .osm or .osm.pbf file.
        layer_name: The layer that holds the tracks. By default it is selected by its name or its `railway` tags.
        crs: The CRS of a file that names none.
    """
    layers, summary = read_layers(file)
    # The user may keep a copy of the tracks under another name.
    map_layers = [layer for layer in layers if layer.fields.keys() >= MAP_COLUMNS]
    map_layer = min(map_layers, key=lambda layer: layer.name != "tracks", default=None)
    is_map = bool(map_layer) and layer_name in (None, map_layer and map_layer.name)
    reference = Reference(file=file, is_map=is_map)
    if map_layer and is_map:
        _read_map_annotations(reference, file, layers, summary)
        reference.template = file if file.suffix.lower() == ".gpkg" and map_layer.name == "tracks" else None
        # The user's other layers stay in the file, and are no part of the network.
        layers = [layer for layer in layers if layer is map_layer or layer.name in MAP_LAYERS]
        line_layers = [map_layer]
    else:
        layers = [_flatten_layer(layer) for layer in layers if not layer.is_auxiliary]
        line_layers = select_line_layers(file, layers, layer_name)
    for layer in layers:
        _add_layer(reference, file, layer, any(layer is other for other in line_layers), crs)
    if is_map:
        ids = [feature.properties.get("id") for layer in layers for feature in layer.features]
        reference.last_id = max(value for value in [0, summary.get("last_id"), *ids] if isinstance(value, int))
    return reference


def _read_map_annotations(reference: Reference, file: Path, layers: list[Layer], summary: dict[str, Any]) -> None:
    reference.summary = summary
    reference.accuracy_m = summary.get("accuracy_m") or 0.0
    for layer in layers:
        # The main layer of a GeoJSON file has the file's name, which may be any of these.
        if layer.fields.keys() >= MAP_COLUMNS:
            continue
        if layer.name == "review":
            reference.review = convert_to_degrees(file, layer, None).layer
        elif layer.name == "candidates":
            reference.candidates = convert_to_degrees(file, layer, None).layer
        elif layer.name == "coverage" and layer.features:
            geometries = convert_to_degrees(file, layer, None).layer.geometries
            reference.coverage = shapely.MultiPolygon(shapely.get_parts(geometries).tolist())


def _flatten_layer(layer: Layer) -> Layer:
    features = [Feature(geometry, columns.flatten_tags(properties)) for geometry, properties in layer.features]
    fields = infer_fields(feature.properties for feature in features)
    fields |= {
        name: field_type for name, field_type in layer.fields.items() if name in fields and field_type is not str
    }
    return replace(layer, features=features, fields=fields)


def _add_layer(reference: Reference, file: Path, layer: Layer, has_tracks: bool, crs: str | None) -> None:
    """Adds the layer's tracks if `has_tracks`, and its railway nodes."""
    reasons = list_exclusion_reasons(layer, reference.is_map)
    selected = []
    for feature, reason, dimension in zip(layer.features, reasons, shapely.get_dimensions(layer.geometries)):
        if dimension < 0 or feature.geometry.is_empty:
            reference.skipped["features without geometry"] += 1
        elif dimension == 0 and not (reference.is_map or get_node_tag(feature.properties, layer.name)):
            reference.skipped["points that are no switch, crossing, buffer stop or milestone"] += 1
        elif dimension == 1 and not has_tracks:
            reference.skipped[f"lines of the layer {layer.name}"] += 1
        elif dimension == 1 and reason and not reference.is_map:
            reference.skipped[f"lines with {reason}"] += 1
        elif dimension == 2:
            reference.skipped["polygons"] += 1
        else:
            selected.append(feature)
    if not selected and not reference.is_map:
        return
    converted = convert_to_degrees(file, replace(layer, features=selected), crs)
    reference.accuracy_m = max(reference.accuracy_m, converted.accuracy_m)
    if has_tracks:
        reference.crs = converted.source_crs
    for geometry, properties in converted.layer.features:
        is_point = shapely.get_dimensions(geometry) == 0
        fields = reference.point_fields if is_point else reference.line_fields
        for name in properties:
            # Two layers may give one column different types.
            fields[name] = layer.fields[name] if fields.get(name, layer.fields[name]) is layer.fields[name] else str
        if is_point:
            tag = get_node_tag(properties, "" if reference.is_map else layer.name)
            reference.points += [TrackPoint(point, tag, properties) for point in shapely.get_coordinates(geometry)]
        elif reference.is_map and find_exclusion_reason(properties, is_tagged=True, is_map=True):
            reference.other_lines.append(Feature(geometry, properties))
        else:
            for line in parse_lines(geometry, properties, reference.is_map):
                (reference.tunnels if line.is_tunnel else reference.lines).append(line)


def parse_lines(geometry: shapely.Geometry, properties: Properties, is_map: bool) -> list[TrackLine]:
    """Returns a line for each part of a feature. The parts divide the feature's chainage by their lengths."""
    parts = [shapely.get_coordinates(part) for part in getattr(geometry, "geoms", [geometry]) if part.length]
    lengths_m = list(map(compute_geodesic_length_m, parts))
    bounds_m = [0.0, *accumulate(lengths_m)]
    chainage = columns.parse_chainage(properties, bounds_m[-1])
    bounds_km = np.interp(bounds_m, [0, bounds_m[-1]], chainage).tolist() if chainage else [None] * len(bounds_m)
    line_name = properties.get("line") if is_map else columns.get_value(properties, *columns.LINE_COLUMNS)
    inferred_ranges_m = columns.parse_ranges_m(properties.get("inferred_m")) if len(parts) == 1 else []
    return [
        TrackLine(
            degrees=part,
            properties=properties,
            id=properties.get("id") if is_map else columns.get_value(properties, *columns.ID_COLUMNS),
            line_name=None if line_name is None else str(line_name),
            start_km=bounds_km[index],
            end_km=bounds_km[index + 1],
            gauge_m=columns.parse_gauge_m(properties),
            is_tunnel=columns.is_underground(properties),
            hidden_ranges_m=[(0.0, length_m)] if columns.is_covered(properties) else inferred_ranges_m,
        )
        for index, (part, length_m) in enumerate(zip(parts, lengths_m))
    ]


def merge_references(references: list[Reference]) -> Reference:
    """Returns the features of several files as one register, since the ids of separate maps would collide."""
    if len(references) == 1:
        return references[0]
    merged = Reference(file=references[0].file, crs=references[0].crs)
    for reference in references:
        merged.lines += reference.lines
        merged.tunnels += reference.tunnels
        merged.points += reference.points
        merged.skipped += reference.skipped
        merged.accuracy_m = max(merged.accuracy_m, reference.accuracy_m)
    return merged
