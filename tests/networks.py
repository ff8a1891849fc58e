"""Writes and reads small vector files for the tests of maps. Coordinates are metres east + i × metres north."""

import json

import numpy as np
import pyogrio.raw
import shapely

from railpath.io.gis.plane import WGS84, Plane, transform_coordinates

PLANE = Plane(9.0, 47.0)
MAIN = [0, 300]
BRANCH = [100, 150 + 5j, 300 + 5j]
"""Starts in the middle of the main line's only segment."""


def to_geometry(coordinates_m, crs=WGS84):
    """Returns a LineString for a list, and a Point for a number."""
    degrees = PLANE.to_degrees(np.array(coordinates_m, complex).reshape(-1))
    coordinates = transform_coordinates(degrees, WGS84, crs)
    return shapely.LineString(coordinates) if np.ndim(coordinates_m) else shapely.Point(coordinates[0])


def to_metres(geometry, crs=WGS84):
    return PLANE.to_metres(transform_coordinates(shapely.get_coordinates(geometry), crs, WGS84))


def format_feature(coordinates_m, properties):
    geometry = shapely.geometry.mapping(to_geometry(coordinates_m))
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def write_geojson(file, *features):
    """Each feature is (coordinates, properties), or only the coordinates of a line with railway=rail."""
    pairs = [feature if isinstance(feature, tuple) else (feature, {"railway": "rail"}) for feature in features]
    file.write_text(json.dumps({"type": "FeatureCollection", "features": [format_feature(*pair) for pair in pairs]}))
    return file


def write_ogr_layer(file, name, coordinates_m, crs=WGS84, append=False, **columns):
    geometries = [to_geometry(coordinates, crs) for coordinates in coordinates_m]
    arrays = [np.array(values) if None not in values else np.array(values, object) for values in columns.values()]
    options = {"layer": name, "geometry_type": geometries[0].geom_type, "crs": crs, "append": append}
    pyogrio.raw.write(file, shapely.to_wkb(geometries), arrays, list(columns), **options)
    return file


def read_rows(file, layer=None):
    """Returns the features that GDAL reads, as dicts with the key `geometry`. A null number is None."""
    metadata, _, geometries, arrays = pyogrio.raw.read(file, layer=layer, datetime_as_string=True)
    columns = {
        name: [None if value != value else value for value in array.tolist()]
        for name, array in zip(metadata["fields"], arrays)
    }
    if geometries is not None:
        columns["geometry"] = shapely.from_wkb(geometries)
    return [dict(zip(columns, values)) for values in zip(*columns.values())]


def list_properties(file, geometry_type):
    """Returns the properties of the features of one type in a GeoJSON file."""
    features = json.loads(file.read_text())["features"]
    return [feature["properties"] for feature in features if feature["geometry"]["type"] == geometry_type]
