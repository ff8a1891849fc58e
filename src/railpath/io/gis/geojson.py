"""Reads and writes GeoJSON without GDAL, which would follow a link to a CRS."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shapely.geometry import mapping, shape

from railpath.io.gis.crs import format_crs, is_wgs84
from railpath.io.gis.layers import Feature, Layer, infer_fields


def read_geojson(file: Path) -> tuple[list[Layer], dict[str, Any]]:
    """Returns the layers in the file's own CRS, and its summary. A nested FeatureCollection is an auxiliary layer."""
    content = json.loads(file.read_bytes())
    # QGIS still writes this member for a projected layer, though RFC 7946 removed it.
    crs = (content.get("crs") or {}).get("properties", {}).get("name")
    layers = [_parse_layer(file.stem, content, crs, is_auxiliary=False)]
    for name, member in content.items():
        if isinstance(member, dict) and member.get("type") == "FeatureCollection":
            layers.append(_parse_layer(name, member, crs, is_auxiliary=True))
    summary = content.get("summary")
    return layers, summary if isinstance(summary, dict) else {}


def _parse_layer(name: str, collection: Mapping[str, Any], crs: str | None, is_auxiliary: bool) -> Layer:
    features = []
    for feature in collection.get("features", [collection]):
        geometry = feature.get("geometry", feature)
        properties = dict(feature.get("properties") or {})
        if "id" in feature:
            properties.setdefault("id", feature["id"])
        features.append(Feature(shape(geometry) if geometry else None, properties))
    fields = infer_fields(feature.properties for feature in features)
    return Layer(name, "Unknown", fields, features, is_auxiliary=is_auxiliary, crs=crs)


def write_geojson(file: Path, layers: list[Layer], summary: Mapping[str, Any], crs: str) -> None:
    """Writes one FeatureCollection. Each auxiliary layer is a nested collection, under its name."""
    content: dict[str, Any] = {"type": "FeatureCollection", "summary": summary}
    if not is_wgs84(crs):
        content["crs"] = {"type": "name", "properties": {"name": format_crs(crs)}}
    content["features"] = [feature for layer in layers if not layer.is_auxiliary for feature in _format_features(layer)]
    for layer in layers:
        if layer.is_auxiliary:
            content[layer.name] = {"type": "FeatureCollection", "features": _format_features(layer)}
    file.write_text(json.dumps(content) + "\n", encoding="utf-8")


def _format_features(layer: Layer) -> list[dict[str, Any]]:
    return [
        {"type": "Feature", "properties": properties, "geometry": mapping(geometry)}
        for geometry, properties in layer.features
    ]
