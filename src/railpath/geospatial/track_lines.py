"""Completes a map, a register or an OpenStreetMap extract: connected lines, each with an id and chainage."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from railpath.errors import InputError
from railpath.geospatial import chainage
from railpath.geospatial.reference_regions import split_into_regions
from railpath.geospatial.site_features import SiteFeatures, assign_ids, build_reference_features
from railpath.io.gis.layers import Feature
from railpath.io.gis.reference import Reference, TrackLine, TrackPoint, parse_lines, read_reference


def read_track_lines(file: Path, layer: str | None = None, crs: str | None = None) -> Reference:
    """Reads a network whose lines run from node to node, and all have `id`, `start_km` and `end_km`.

    The id is the register's if it has one, and otherwise that of the map that `railpath map FILE` writes.

    Args:
        file: A .geojson, .gpkg, .shp, .osm or .osm.pbf file.
        layer: The layer that holds the tracks. By default it is selected by its name or its `railway` tags.
        crs: The CRS of a file that names none.

    Raises:
        InputError: The file cannot be read, or holds no track.
    """
    reference = read_reference(file, layer, crs)
    check_has_tracks(reference)
    return complete_reference(reference)


def check_has_tracks(reference: Reference) -> None:
    if not reference.lines and not reference.tunnels:
        skipped = "".join(f"; left out {count} {reason}" for reason, count in reference.skipped.items())
        raise InputError(f"{reference.file}: holds no railway lines{skipped}")


def complete_reference(reference: Reference) -> Reference:
    """Returns `reference` with its lines snapped, split at junctions, and given any missing ids and chainage."""
    sites, _, _ = build_map_features(reference)
    lines = [line for site in sites for line in _to_track_lines(site.lines.values())]
    surface_lines = [line for line in lines if not line.is_tunnel]
    return replace(reference, lines=surface_lines, tunnels=[line for line in lines if line.is_tunnel])


def build_map_features(reference: Reference) -> tuple[list[SiteFeatures], list[TrackPoint], int]:
    """Returns the features of each region of `reference`, the points that are on no node, and the highest id."""
    sites = []
    used_point_ids: set[int] = set()
    for plane, region in split_into_regions(reference):
        features, points = build_reference_features(region, plane)
        used_point_ids.update(map(id, points))
        chainage.apply_milestones(features, region.points)
        if edges := chainage.list_edges_without_chainage(features):
            # A map's unnamed tracks each count from their own start, which a new neighbor should not copy.
            sources = [row for row in features.lines.values() if row.properties["start_km"] is not None]
            lines = [line for line in _to_track_lines(sources) if line.line_name or not reference.is_map]
            chainage.transfer_chainage(features, chainage.ChainageIndex(lines, plane), edges)
            chainage.extend_chainage(features)
        sites.append(features)
    unused_points = [point for point in reference.points if id(point) not in used_point_ids]
    other_features = [Feature(None, point.properties) for point in unused_points if reference.is_map]
    last_id = assign_ids(sites, reference.last_id, other_features + reference.other_lines)
    return sites, unused_points, last_id


def _to_track_lines(features: Iterable[Feature]) -> list[TrackLine]:
    lines = []
    for geometry, properties in features:
        for line in parse_lines(geometry, properties, is_map=True):
            lines.append(replace(line, id=properties.get("reference_id") or line.id))
    return lines
