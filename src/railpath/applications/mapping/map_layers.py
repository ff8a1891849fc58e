"""Builds the layers that a map file holds: tracks, nodes, review and coverage."""

from collections.abc import Iterator, Mapping

import numpy as np
import shapely

from railpath.geospatial.line_snapping import compute_distances_m
from railpath.geospatial.site_features import LINE_FIELDS, NODE_FIELDS
from railpath.io.gis.columns import parse_ranges_m
from railpath.io.gis.layers import Feature, GeometryType, Layer, infer_fields
from railpath.io.gis.plane import Plane
from railpath.io.gis.styles import build_style

TRACK_COLORS = {"seen": "#ffd600", "inferred": "#ff40a0"}
NODE_COLORS = {"switch": "#00c8ff", "railway_crossing": "#6eff6e", "buffer": "#ff4632", "hidden": "#ff9f1a"}
REVIEW_COLORS = {"gap": TRACK_COLORS["inferred"], "hidden_end": NODE_COLORS["hidden"], "switch": NODE_COLORS["switch"]}
REVIEW_FIELDS = {"rank": int, "kind": str, "feature_id": int, "uncertainty": float, "length_m": float}
MIN_GAP_M, HALF_UNCERTAINTY_GAP_M = 3.0, 20.0
"""The uncertainty of a gap is length / (length + HALF_UNCERTAINTY_GAP_M)."""
HIDDEN_END_UNCERTAINTY = 0.75
"""A hidden end ranks with a gap of 60 m, since it usually is a gap that could not be bridged."""
MIN_CONFIDENT_SWITCH_SCORE = 0.7


def build_track_layer(features: list[Feature], stored_fields: Mapping[str, type]) -> Layer:
    expression = """if("seen" < 0.5, 'inferred', 'seen')"""
    return _build_layer("tracks", "LineString", features, LINE_FIELDS, stored_fields, expression, TRACK_COLORS)


def build_node_layer(features: list[Feature], stored_fields: Mapping[str, type]) -> Layer:
    expression = 'coalesce("end", "railway")'
    return _build_layer("nodes", "Point", features, NODE_FIELDS, stored_fields, expression, NODE_COLORS)


def _build_layer(
    name: str,
    geometry_type: GeometryType,
    features: list[Feature],
    own_fields: dict[str, type],
    stored_fields: Mapping[str, type],
    style_expression: str,
    colors: dict[str, str],
) -> Layer:
    """The user's columns follow `own_fields`, and keep the types that `stored_fields` gives them."""
    fields = infer_fields(feature.properties for feature in features)
    fields = (
        own_fields | {name: stored_fields.get(name, field_type) for name, field_type in fields.items()} | own_fields
    )
    return Layer(name, geometry_type, fields, features, build_style(geometry_type, style_expression, colors))


def build_coverage_layer(coverage: shapely.Geometry | list[shapely.Geometry] | None) -> Layer:
    features = [Feature(polygon, {}) for polygon in shapely.get_parts(coverage) if not polygon.is_empty]
    return Layer("coverage", "Polygon", {}, features, build_style("Polygon", "1", {}), is_auxiliary=True)


def build_review_layer(tracks: Layer, nodes: Layer, stored: Layer | None) -> Layer:
    """Returns a point for each item to check, the most uncertain first.

    If the map has a `stored` review layer, its rows are kept instead, except those that an edit has resolved.
    """
    items = sorted(
        [*_find_gaps(tracks), *_find_uncertain_nodes(nodes)], key=lambda item: -item.properties["uncertainty"]
    )
    features = [Feature(point, {"rank": rank} | properties) for rank, (point, properties) in enumerate(items, 1)]
    fields = REVIEW_FIELDS
    if stored:
        open_items = {(item.properties["kind"], item.properties["feature_id"]) for item in items}
        fields = REVIEW_FIELDS | dict(stored.fields) | REVIEW_FIELDS
        # A gap may have passed to another id when its line was split.
        features = [
            Feature(point, properties)
            for point, properties in stored.features
            if properties.get("kind") not in ("hidden_end", "switch")
            or (properties["kind"], properties.get("feature_id")) in open_items
        ]
    return Layer("review", "Point", fields, features, build_style("Point", "kind", REVIEW_COLORS), is_auxiliary=True)


def _create_item(
    point: shapely.Point, kind: str, feature_id: int, uncertainty: float, length_m: float | None = None
) -> Feature:
    return Feature(
        point, {"kind": kind, "feature_id": feature_id, "uncertainty": round(uncertainty, 3), "length_m": length_m}
    )


def _find_gaps(tracks: Layer) -> Iterator[Feature]:
    for geometry, properties in tracks.features:
        for start_m, end_m in parse_ranges_m(properties.get("inferred_m")):
            if (length_m := round(end_m - start_m, 1)) >= MIN_GAP_M:
                degrees = shapely.get_coordinates(geometry)
                plane = Plane.from_degrees(degrees)
                points_m = plane.to_metres(degrees)
                center_m = np.interp([(start_m + end_m) / 2], compute_distances_m(points_m), points_m)
                center = shapely.Point(plane.to_degrees(center_m)[0])
                yield _create_item(
                    center, "gap", properties["id"], length_m / (length_m + HALF_UNCERTAINTY_GAP_M), length_m
                )


def _find_uncertain_nodes(nodes: Layer) -> Iterator[Feature]:
    for point, properties in nodes.features:
        score = properties.get("score")
        if properties.get("end") == "hidden":
            yield _create_item(point, "hidden_end", properties["id"], HIDDEN_END_UNCERTAINTY)
        elif (
            properties.get("railway") in ("switch", "railway_crossing")
            and score is not None
            and score < MIN_CONFIDENT_SWITCH_SCORE
        ):
            yield _create_item(point, "switch", properties["id"], 1 - score)
