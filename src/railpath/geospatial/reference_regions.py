"""Splits and crops a reference to regions that one plane can represent."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import shapely

from railpath.io.gis.plane import Plane, group_nearby_shapes
from railpath.io.gis.reference import Reference, TrackPoint
from railpath.structures.arrays import to_pairs

MARGIN_M = 100.0
POINT_MARGIN_DEG = 0.001


def split_into_regions(reference: Reference) -> Iterator[tuple[Plane, Reference]]:
    """Yields each connected group of lines and coverage polygons, with its plane and the points near it."""
    lines = reference.lines + reference.tunnels
    shapes = [shapely.LineString(line.degrees) for line in lines] + shapely.get_parts(reference.coverage).tolist()
    for group in group_nearby_shapes(shapes) if shapes else []:
        region = shapely.GeometryCollection([shapes[index] for index in group])
        plane = Plane.from_degrees(shapely.get_coordinates(region))
        region_lines = [lines[index] for index in group if index < len(lines)]
        polygons = [shapes[index] for index in group if index >= len(lines)]
        yield (
            plane,
            replace(
                reference,
                lines=[line for line in region_lines if not line.is_tunnel],
                tunnels=[line for line in region_lines if line.is_tunnel],
                points=_select_points(reference.points, region.envelope.buffer(POINT_MARGIN_DEG)),
                coverage=shapely.MultiPolygon(polygons) if polygons else None,
            ),
        )


def crop_reference(reference: Reference, plane: Plane, area: shapely.Geometry, margin_m: float = MARGIN_M) -> Reference:
    """Returns the features near `area`. A plane cannot represent the far side of the earth."""
    bounds = _compute_bounds(plane, area, margin_m)
    lines, tunnels = (
        [line for line in group if bounds.intersects(shapely.LineString(line.degrees))]
        for group in (reference.lines, reference.tunnels)
    )
    return replace(reference, lines=lines, tunnels=tunnels, points=_select_points(reference.points, bounds))


def crop_geometry(geometries: Iterable[shapely.Geometry], plane: Plane, area: shapely.Geometry) -> shapely.Geometry:
    """Returns the collection of those `geometries`, in degrees, that lie near `area`."""
    bounds = _compute_bounds(plane, area, MARGIN_M)
    return shapely.GeometryCollection([geometry for geometry in geometries if bounds.intersects(geometry)])


def _compute_bounds(plane: Plane, area: shapely.Geometry, margin_m: float) -> shapely.Geometry:
    """Returns a prepared polygon in degrees."""
    bounds = shapely.transform(area.envelope.buffer(margin_m), lambda points: plane.to_degrees(points @ (1, 1j)))
    shapely.prepare(bounds)
    return bounds


def _select_points(points: list[TrackPoint], bounds: shapely.Geometry) -> list[TrackPoint]:
    is_inside = shapely.contains_xy(bounds, np.reshape([point.degrees for point in points], (-1, 2)))
    return [point for point, is_selected in zip(points, is_inside) if is_selected]


def project_geometry(geometry: shapely.Geometry, plane: Plane) -> shapely.Geometry:
    """Returns `geometry`, which is in degrees, in the metres of `plane`."""
    return shapely.transform(geometry, lambda degrees: to_pairs(plane.to_metres(degrees)))
