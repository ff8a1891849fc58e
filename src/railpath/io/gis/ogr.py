"""Reads and writes the vector formats that GDAL handles: GeoPackage, Shapefile, KML and DXF."""

import json
import sqlite3
import warnings
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import date, datetime, timedelta
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import pyogrio.errors
import pyogrio.raw
import shapely

from railpath.io.gis.layers import Feature, Layer

MAGIC_BYTES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}
FIELD_TYPES = {"OFTInteger": int, "OFTInteger64": int, "OFTReal": float, "OFTDate": date, "OFTDateTime": datetime}
DTYPES = {int: "int64", float: "float64", bool: "bool", date: "datetime64[D]", datetime: "datetime64[ms]"}
STYLE_TABLE = "layer_styles"
STYLE_TEXT_FIELDS = ("f_table_catalog", "f_table_schema", "f_table_name", "f_geometry_column", "styleName", "styleQML")
STYLE_FIELDS = dict.fromkeys((*STYLE_TEXT_FIELDS, "styleSLD", "description", "owner", "ui"), str) | {
    "useAsDefault": bool,
    "update_time": datetime,
}
"""The table in which QGIS looks for the styles of a GeoPackage."""
FILE_OVERHEAD_BYTES, FEATURE_OVERHEAD_BYTES, VERTEX_BYTES = 300_000, 1000, 50
"""Generous estimates, which give the disk space to check for before writing."""
GDAL_UTC_FLAG, GDAL_OFFSET_STEP = 100, timedelta(minutes=15)
"""GDAL encodes a time zone as 100 plus its offset from UTC in quarter hours, and an unknown one as 0."""


def read_ogr_layers(file: Path) -> tuple[list[Layer], dict[str, Any]]:
    """Returns the spatial layers of a GeoPackage or Shapefile in their own CRSs, and the file's summary."""
    suffix = file.suffix.lower()
    with file.open("rb") as stream:
        # GDAL selects a driver by content, and some other drivers fetch the URLs that a file names.
        if not stream.read(16).startswith(MAGIC_BYTES[suffix]):
            raise ValueError("its header is that of another format")
    if suffix == ".shp" and not any(file.with_suffix(ending).is_file() for ending in (".dbf", ".DBF")):
        raise ValueError(f"its attribute table, {file.stem}.dbf, is missing")
    layers = []
    summary = {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Measured \(M\) geometry")
        for name in [name for name, geometry_type in pyogrio.list_layers(file) if geometry_type]:
            info = pyogrio.read_info(file, name)
            layers.append(_read_layer(file, name, info["fid_column"]))
            for key, text in (info["dataset_metadata"] or {}).items():
                with suppress(ValueError):
                    summary[key] = json.loads(text)
    return layers, summary


def _read_layer(file: Path, name: str, fid_column: str) -> Layer:
    metadata, fids, geometries, arrays = pyogrio.raw.read(file, layer=name, return_fids=True, datetime_as_string=True)
    fields = {
        field_name: bool if subtype == "OFSTBoolean" else FIELD_TYPES.get(ogr_type, str)
        for field_name, ogr_type, subtype in zip(metadata["fields"], metadata["ogr_types"], metadata["ogr_subtypes"])
    }
    columns = [[_parse_value(value, kind) for value in array] for array, kind in zip(arrays, fields.values())]
    # A register's id can be the primary key of its table.
    if fid_column and "fid" not in fid_column:
        fields[fid_column] = int
        columns.append(fids.tolist())
    rows = zip(shapely.from_wkb(geometries, on_invalid="ignore"), *columns)
    features = [Feature(geometry, dict(zip(fields, values))) for geometry, *values in rows]
    return Layer(name, "Unknown", fields, features, crs=metadata["crs"])


def _parse_value(value: Any, field_type: type) -> Any:
    if isinstance(value, bytes):
        return value.hex()
    # pyogrio returns a null number or date as NaN or NaT.
    if value is None or (isinstance(value, np.generic) and value != value):
        return None
    if field_type is float:
        # Through its text, a float32 keeps its decimal value.
        return float(str(value))
    return field_type(value) if field_type in (int, bool) else str(value)


def write_geopackage(
    file: Path, layers: list[Layer], summary: Mapping[str, Any], crs: str, template: Path | None = None
) -> None:
    """Writes a table for each layer, and their styles. The styles and other tables of a `template` are kept."""
    _reserve_disk_space(file, layers, template.stat().st_size if template else 0)
    styled_tables = _copy_geopackage(template, file) if template else []
    metadata = {name: json.dumps(value) for name, value in summary.items()}
    styles = Layer(STYLE_TABLE, "Unknown", STYLE_FIELDS)
    for layer in layers:
        # A user's column may be named like the default primary key or geometry column.
        column_names = {name.lower() for name in layer.fields}
        fid_column, geometry_column = (f"{name}_" if name in column_names else name for name in ("fid", "geom"))
        layer_options = {"FID": fid_column, "GEOMETRY_NAME": geometry_column}
        # QGIS warns of the newer version that GDAL writes by default.
        options = {"dataset_metadata": metadata, "dataset_options": {"VERSION": "1.2"}, "layer_options": layer_options}
        _write_layer(file, layer, "GPKG", crs, **options)
        if layer.style and layer.name not in styled_tables:
            values = ("", "", layer.name, geometry_column, layer.name, layer.style)
            styles.features.append(Feature(None, dict(zip(STYLE_TEXT_FIELDS, values)) | {"useAsDefault": True}))
    if styles.features:
        _write_layer(file, styles, "GPKG", None, append=bool(styled_tables), layer_options={"FID": "id"})


def _copy_geopackage(source: Path, target: Path) -> list[str]:
    """Returns the names of the tables that have a style."""
    # SQLite's backup includes the edits that a running QGIS still holds in the write-ahead log.
    with (
        closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as source_database,
        closing(sqlite3.connect(target)) as database,
    ):
        source_database.backup(database)
        database.execute("PRAGMA journal_mode = DELETE")
        has_styles = database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [STYLE_TABLE]).fetchone()
        return [name for (name,) in database.execute(f"SELECT f_table_name FROM {STYLE_TABLE}")] if has_styles else []


def write_kml(file: Path, layers: list[Layer], crs: str) -> None:
    """Writes one table with a `layer` column. Auxiliary layers are omitted."""
    fields = {"layer": str} | {
        name: kind for layer in layers if not layer.is_auxiliary for name, kind in layer.fields.items()
    }
    _write_merged_layers(file, layers, "KML", crs, fields)


def write_dxf(file: Path, layers: list[Layer], crs: str) -> None:
    """Writes the geometries on CAD layers, without attributes. Auxiliary layers are omitted."""
    _write_merged_layers(file, layers, "DXF", crs, {"Layer": str})


def _write_merged_layers(file: Path, layers: list[Layer], driver: str, crs: str, fields: Mapping[str, type]) -> None:
    """The first of `fields` receives each feature's layer name."""
    layer_field = next(iter(fields))
    features = [
        Feature(geometry, {layer_field: layer.name} | properties)
        for layer in layers
        if not layer.is_auxiliary
        for geometry, properties in layer.features
    ]
    buffer = BytesIO()
    _write_layer(buffer, Layer("railpath", "Unknown", fields, features), driver, crs)
    file.write_bytes(buffer.getvalue())


def _reserve_disk_space(file: Path, layers: list[Layer], extra_bytes: int) -> None:
    """Raises the OSError of a full disk, which GDAL would report as an unrelated SQL error. Leaves `file` empty."""
    size_bytes = FILE_OVERHEAD_BYTES + extra_bytes
    for layer in layers:
        size_bytes += FEATURE_OVERHEAD_BYTES * len(layer.features)
        size_bytes += VERTEX_BYTES * int(shapely.get_num_coordinates(layer.geometries).sum())
    with file.open("wb") as stream:
        stream.write(bytes(size_bytes))
        stream.flush()
        stream.truncate(0)


def _write_layer(target: Path | BytesIO, layer: Layer, driver: str, crs: str | None, **options: Any) -> None:
    """Without `crs`, the table has no geometry."""
    names = _deduplicate_names(list(layer.fields))
    columns = [[feature.properties.get(name) for feature in layer.features] for name in layer.fields]
    field_types = list(layer.fields.values())
    time_zones = {
        name: np.array([_encode_time_zone(value) for value in column])
        for name, column, field_type in zip(names, columns, field_types)
        if field_type is datetime
    }
    try:
        pyogrio.raw.write(
            target,
            shapely.to_wkb(layer.geometries) if crs else None,
            list(map(_build_array, columns, field_types, strict=True)),
            names,
            field_mask=[np.array([value is None for value in column], bool) for column in columns],
            layer=layer.name,
            driver=driver,
            geometry_type=layer.geometry_type if crs else None,
            crs=crs,
            gdal_tz_offsets=time_zones,
            **options,
        )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(None, str(error)) from None


def _deduplicate_names(names: list[str]) -> list[str]:
    """GDAL's column names are case-insensitive, so a repeated one gets a trailing underscore."""
    unique_names: dict[str, str] = {}
    for name in names:
        while name.lower() in unique_names:
            name += "_"
        unique_names[name.lower()] = name
    return list(unique_names.values())


def _build_array(values: list[Any], field_type: type) -> np.ndarray:
    if field_type is str:
        return np.array([value if isinstance(value, str | None) else json.dumps(value) for value in values], object)
    if field_type is datetime:
        values = [value and datetime.fromisoformat(value).replace(tzinfo=None) for value in values]
    return np.array([0 if value is None else value for value in values], DTYPES[field_type])


def _encode_time_zone(text: str | None) -> int:
    offset = datetime.fromisoformat(text).utcoffset() if text else None
    return 0 if offset is None else GDAL_UTC_FLAG + offset // GDAL_OFFSET_STEP
