"""Reads the ground size of a pixel from an image file's metadata. It works without the `map` extra."""

import math
import re
import struct
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

from PIL import Image, TiffImagePlugin

from railpath.io.sources.pixel_values import suppress_header_warnings
from railpath.io.telemetry.geotags import read_camera_tags
from railpath.io.telemetry.pose import NADIR_PITCH_DEG, compute_focal_px

EARTH_RADIUS_M = 6_378_137.0
PIXEL_SCALE, TIE_POINT, TRANSFORMATION, GEO_KEYS, GEO_TEXT = 33550, 33922, 34264, 34735, 34737
"""TIFF tags."""
MODEL_TYPE, PROJECTED_CRS, LINEAR_UNITS = 1024, 3072, 3076
"""GeoTIFF keys."""
GEOGRAPHIC_MODEL = 2
UNIT_LENGTHS_M = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
"""By EPSG code: metre, foot and US survey foot."""
MERCATOR_CODES = (3857, 3785, 3395)
MERCATOR_NAME = re.compile(r"Pseudo.Mercator|Web.Mercator|World.Mercator", re.IGNORECASE)
WKT_UNIT = re.compile(r'UNIT\["[^"]*",\s*([\d.]+)')
WKT_HORIZONTAL_END = re.compile(r"VERT_?CR?S\[|TARGETCRS\[")
MAX_AREA_IN_DEGREES = 1e-8
"""A smaller pixel area is in degrees: in metres it would be a pixel of under 0.1 mm."""
MAX_OFF_NADIR_DEG = 45
"""A more oblique image has no single scale."""
DRONE_FORMATS = ("JPEG", "TIFF", "PNG", "WEBP")


class GroundScale(NamedTuple):
    metres_per_px: float
    source: Literal["geotiff", "world file", "dji"]
    """DJI's height is above the take-off point, so its scale is only an initial estimate."""


def read_ground_scale(file: Path) -> GroundScale | None:
    """Returns the scale at full resolution, or None if the metadata does not determine one. Opens `file` once."""
    try:
        with file.open("rb") as stream, suppress_header_warnings():
            scale = _read_geotiff_scale(stream) or _read_world_file_scale(file) or _read_drone_scale(stream)
    except (
        OSError,
        ValueError,
        TypeError,
        IndexError,
        SyntaxError,
        OverflowError,
        struct.error,
        Image.DecompressionBombError,
    ):
        # The image reader reports a corrupt file.
        return None
    return scale if scale and 0 < scale.metres_per_px < math.inf else None


def _read_geotiff_scale(stream: BinaryIO) -> GroundScale | None:
    tags = _read_geotiff_tags(stream)
    if GEO_KEYS not in tags:
        return None
    if TRANSFORMATION in tags:
        matrix = tags[TRANSFORMATION]
        pixel_area = matrix[0] * matrix[5] - matrix[1] * matrix[4]
        northing = matrix[7]
    elif PIXEL_SCALE in tags and TIE_POINT in tags:
        pixel_area = tags[PIXEL_SCALE][0] * tags[PIXEL_SCALE][1]
        northing = tags[TIE_POINT][4]
    else:
        return None
    keys = dict(zip(tags[GEO_KEYS][4::4], tags[GEO_KEYS][7::4]))
    unit_m: float | None
    if keys.get(MODEL_TYPE) == GEOGRAPHIC_MODEL:
        unit_m = _compute_degree_length_m(northing)
    elif keys.get(PROJECTED_CRS) in MERCATOR_CODES or MERCATOR_NAME.search(tags.get(GEO_TEXT, "")):
        unit_m = _compute_mercator_unit_m(northing)
    elif LINEAR_UNITS in keys:
        unit_m = UNIT_LENGTHS_M.get(keys[LINEAR_UNITS])
    else:
        # GeoTIFF 1.1, which GDAL writes for a compound CRS, omits the unit that the EPSG code implies.
        unit_m = _look_up_unit_m(keys.get(PROJECTED_CRS))
    return GroundScale(math.sqrt(abs(pixel_area)) * unit_m, "geotiff") if unit_m else None


def _read_geotiff_tags(stream: BinaryIO) -> dict[int, Any]:
    """Parses only the first directory, since Pillow cannot open every GeoTIFF as an image."""
    header = stream.read(16)
    if header[:4] not in TiffImagePlugin.PREFIXES:
        return {}
    is_big_tiff = b"+" in header[2:4]
    directory = TiffImagePlugin.ImageFileDirectory_v2(header if is_big_tiff else header[:8])
    stream.seek(directory.next)
    directory.load(stream)
    return {tag: directory[tag] for tag in directory if PIXEL_SCALE <= tag <= GEO_TEXT}


def _look_up_unit_m(epsg_code: int | None) -> float | None:
    """Returns None for an unknown code, and without pyproj, whose database has the units."""
    if not epsg_code or not find_spec("pyproj"):
        return None
    import pyproj

    try:
        return pyproj.CRS.from_epsg(epsg_code).axis_info[0].unit_conversion_factor
    except pyproj.exceptions.CRSError:
        return None


def _read_world_file_scale(file: Path) -> GroundScale | None:
    suffix = file.suffix.lower()
    world_file = _find_sidecar(file, f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld")
    if not world_file:
        return None
    east_by_x, north_by_x, east_by_y, north_by_y, _, northing = map(float, world_file.read_text("utf-8-sig").split())
    pixel_area = abs(east_by_x * north_by_y - east_by_y * north_by_x)
    crs_file = _find_sidecar(file, ".prj", f"{file.suffix}.aux.xml")
    wkt = WKT_HORIZONTAL_END.split(crs_file.read_text("latin-1"))[0] if crs_file else ""
    if pixel_area < MAX_AREA_IN_DEGREES and abs(northing) <= 90:
        unit_m = _compute_degree_length_m(northing)
    elif MERCATOR_NAME.search(wkt):
        unit_m = _compute_mercator_unit_m(northing)
    else:
        # The axes' unit follows those of the ellipsoid and the projection parameters.
        unit_m = float((WKT_UNIT.findall(wkt) or [1])[-1])
    return GroundScale(math.sqrt(pixel_area) * unit_m, "world file")


def _find_sidecar(file: Path, *suffixes: str) -> Path | None:
    names = (file.stem + spelling for suffix in suffixes for spelling in (suffix, suffix.upper()))
    return next(filter(Path.is_file, map(file.with_name, names)), None)


def _compute_degree_length_m(latitude: float) -> float:
    """The geometric mean of a degree of longitude and a degree of latitude."""
    return math.radians(EARTH_RADIUS_M) * math.sqrt(math.cos(math.radians(latitude)))


def _compute_mercator_unit_m(northing: float) -> float:
    return 1 / math.cosh(northing / EARTH_RADIUS_M)


def _read_drone_scale(stream: BinaryIO) -> GroundScale | None:
    image = Image.open(stream, formats=DRONE_FORMATS)
    tags = read_camera_tags(image)
    if not tags.height_m or not tags.focal_mm or tags.pitch_deg is None:
        return None
    if abs(tags.pitch_deg - NADIR_PITCH_DEG) > MAX_OFF_NADIR_DEG:
        return None
    distance_m = tags.height_m / math.sin(math.radians(tags.pitch_deg))
    return GroundScale(distance_m / compute_focal_px(tags.focal_mm, image.size), "dji")
