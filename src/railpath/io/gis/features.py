"""Reads and writes layers of features, in the format that a file's suffix names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyproj
import shapely

from railpath.errors import InputError, UsageError
from railpath.io.files import write_atomically
from railpath.io.gis.crs import is_wgs84, parse_crs, project_degrees, resolve_crs
from railpath.io.gis.geojson import read_geojson, write_geojson
from railpath.io.gis.layers import Layer
from railpath.io.gis.osm import read_osm, write_osm
from railpath.io.gis.plane import WGS84, transform_coordinates
from railpath.io.pages.tables import write_csv

INPUT_SUFFIXES = (".geojson", ".json", ".gpkg", ".shp", ".osm", ".pbf")
MAP_SUFFIXES = (".geojson", ".gpkg", ".osm", ".kml", ".dxf")
OUTPUT_SUFFIXES = (*MAP_SUFFIXES, ".csv")
WGS84_ONLY_SUFFIXES = (".osm", ".kml")
PARSE_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RuntimeError,
    ParseError,
    shapely.errors.ShapelyError,
)


@dataclass
class GeoreferencedLayer:
    """A layer that was converted to WGS 84."""

    layer: Layer
    source_crs: str
    accuracy_m: float
    """The accuracy of the datum shift from `source_crs`."""


def read_layers(file: Path) -> tuple[list[Layer], dict[str, Any]]:
    """Returns the layers of `file` in their own CRSs, and its summary."""
    if not file.is_file():
        raise InputError(f"{file}: no such file")
    suffix = file.suffix.lower()
    if suffix not in INPUT_SUFFIXES:
        raise InputError(f"{file}: a network's name must end in .geojson, .gpkg, .shp, .osm or .osm.pbf")
    try:
        if suffix in (".gpkg", ".shp"):
            # Imported on demand, since it loads a second copy of GDAL.
            from railpath.io.gis.ogr import read_ogr_layers

            return read_ogr_layers(file)
        return read_osm(file) if suffix in (".osm", ".pbf") else read_geojson(file)
    except PARSE_ERRORS as error:
        raise InputError(f"{file}: cannot be read as a {suffix} file ({error})") from None


def convert_to_degrees(file: Path, layer: Layer, default_crs: str | None) -> GeoreferencedLayer:
    """Converts a layer of `file` to WGS 84. `default_crs` applies if the layer has no CRS and is not in degrees."""
    coordinates = shapely.get_coordinates(layer.geometries)
    is_in_degrees = bool((abs(coordinates) <= (180, 90)).all())
    if not layer.crs and not is_in_degrees and not default_crs:
        raise InputError(
            f"{file}: its coordinates are not degrees, and it has no reference system; name it, as in --crs EPSG:25832"
        )
    crs, accuracy_m = resolve_crs(file, layer.crs or (WGS84 if is_in_degrees else None), default_crs, coordinates)
    geometries = shapely.transform(layer.geometries, lambda points: transform_coordinates(points, crs, WGS84))
    return GeoreferencedLayer(replace(layer, features=layer.replace_geometries(geometries), crs=None), crs, accuracy_m)


def check_output_format(file: Path, crs: str | None = None, suffixes: tuple[str, ...] = OUTPUT_SUFFIXES) -> None:
    """Raises UsageError unless `file` has one of `suffixes`, and its format can hold coordinates in `crs`."""
    suffix = file.suffix.lower()
    if suffix not in suffixes:
        raise UsageError(f"{file}: the name must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}")
    if crs and not is_wgs84(parse_crs(crs)) and suffix in WGS84_ONLY_SUFFIXES:
        raise UsageError(f"{file}: a {suffix} file is always in WGS 84, so it takes no other output CRS")
    # SQLite would apply the write-ahead log of the old file to the new one.
    log_file = file.with_name(f"{file.name}-wal")
    if suffix == ".gpkg" and log_file.is_file() and log_file.stat().st_size:
        raise UsageError(f"{file}: is open for editing in another program; close it there, or choose another name")


def select_output_crs(file: Path, layers: list[Layer], preferred_crs: str | None) -> str:
    """Returns `preferred_crs` if it suits the format of `file`. The default is WGS 84, or UTM for a DXF file."""
    suffix = file.suffix.lower()
    if suffix != ".dxf":
        return WGS84 if suffix in WGS84_ONLY_SUFFIXES else preferred_crs or WGS84
    if preferred_crs and pyproj.CRS(preferred_crs).is_projected:
        return preferred_crs
    degrees = np.concatenate([shapely.get_coordinates(layer.geometries) for layer in layers])
    longitude, latitude = degrees[0] if len(degrees) else (0, 0)
    return f"EPSG:{(32601 if latitude >= 0 else 32701) + int((longitude + 180) % 360 // 6)}"


def write_layers(
    file: Path, layers: list[Layer], summary: Mapping[str, Any], crs: str | None = None, template: Path | None = None
) -> None:
    """Writes `layers` atomically.

    Args:
        file: Its suffix is one of OUTPUT_SUFFIXES.
        layers: Features in WGS 84 degrees.
        summary: Stored in a GeoJSON file or a GeoPackage.
        crs: The output CRS. The default is WGS 84, or the UTM zone for a DXF file.
        template: A GeoPackage whose styles and other tables are copied, if `file` is a GeoPackage too.
    """
    check_output_format(file, crs)
    output_crs = parse_crs(crs) if crs else select_output_crs(file, layers, None)
    layers = [_project_layer(layer, output_crs) for layer in layers]
    # Writing through a link would truncate a `template` that is the same file.
    with write_atomically(file.resolve() if file.is_symlink() else file) as temporary_path:
        match file.suffix.lower():
            case ".geojson":
                write_geojson(temporary_path, layers, summary, output_crs)
            case ".osm":
                write_osm(temporary_path, layers)
            case ".csv":
                _write_csv(temporary_path, layers)
            case suffix:
                from railpath.io.gis import ogr

                if suffix == ".gpkg":
                    ogr.write_geopackage(temporary_path, layers, summary, output_crs, template)
                else:
                    (ogr.write_kml if suffix == ".kml" else ogr.write_dxf)(temporary_path, layers, output_crs)


def _project_layer(layer: Layer, crs: str) -> Layer:
    geometries = shapely.transform(layer.geometries, lambda degrees: project_degrees(degrees, crs))
    return replace(layer, features=layer.replace_geometries(geometries), crs=crs)


def _write_csv(file: Path, layers: list[Layer]) -> None:
    """Writes a row for each feature, with the `x` and `y` of its midpoint. Auxiliary layers are omitted."""
    layers = [layer for layer in layers if not layer.is_auxiliary]
    names = list(dict.fromkeys(name for layer in layers for name in layer.fields))
    rows = []
    for layer in layers:
        for geometry, properties in layer.features:
            point = geometry.interpolate(0.5, normalized=True) if geometry.length else geometry.centroid
            rows.append([*map(properties.get, names), round(point.x, 8), round(point.y, 8)])
    write_csv(file, [*names, "x", "y"], rows)
