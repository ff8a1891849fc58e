"""Reads the pose of a geotagged still from its EXIF and from DJI's XMP."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from PIL import ExifTags, Image

from railpath.errors import InputError
from railpath.io.sources.images import open_image
from railpath.io.telemetry.pose import Pose, convert_gimbal_angles, is_valid_fix

GPS = ExifTags.GPS


class CameraTags(NamedTuple):
    """The fields of `Pose` that do not depend on the position."""

    height_m: float | None
    heading_deg: float | None
    pitch_deg: float | None
    focal_mm: float | None


class Axis(NamedTuple):
    """Where one coordinate is stored."""

    value_tag: GPS
    hemisphere_tag: GPS
    signs: dict[str, int]
    xmp_names: tuple[str, ...]


AXES = (
    # DJI uses both spellings.
    Axis(GPS.GPSLongitude, GPS.GPSLongitudeRef, {"E": 1, "W": -1}, ("GpsLongitude", "GpsLongtitude", "Longitude")),
    Axis(GPS.GPSLatitude, GPS.GPSLatitudeRef, {"N": 1, "S": -1}, ("GpsLatitude", "Latitude")),
)


def read_still_pose(file: Path) -> Pose | None:
    """Returns None for an image without a GPS fix. Raises InputError if the hemisphere of a fix is unknown."""
    with open_image(file) as image:
        gps = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        xmp = _parse_dji_xmp(image)
        camera_tags = read_camera_tags(image)
    longitude, latitude = (_parse_degrees(gps.get(axis.value_tag)) for axis in AXES)
    if not is_valid_fix(longitude, latitude):
        return None
    longitude_sign, latitude_sign = (_find_sign(file, axis, gps, xmp) for axis in AXES)
    return Pose(longitude_sign * abs(longitude), latitude_sign * abs(latitude), *camera_tags)


def read_camera_tags(image: Image.Image) -> CameraTags:
    xmp = _parse_dji_xmp(image)
    angle_names = ("GimbalYawDegree", "GimbalPitchDegree", "GimbalRollDegree", "FlightYawDegree")
    orientation = convert_gimbal_angles(*map(xmp.get, angle_names))
    focal_mm = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    return CameraTags(xmp.get("RelativeAltitude"), *orientation, focal_mm or None)


def _parse_dji_xmp(image: Image.Image) -> dict[str, float]:
    """The numeric properties. DJI writes XML attributes, which photo editors save again as elements."""
    properties = re.findall(rb"drone-dji:(\w+)(?:=[\"']|>)([-+]?\d+(?:\.\d+)?)", image.info.get("xmp", b""))
    return {name.decode(): float(value) for name, value in properties}


def _parse_degrees(sexagesimal: Any) -> float:
    """Negative where a non-conforming writer stored signed rationals, and NaN for a missing tag."""
    if not isinstance(sexagesimal, tuple) or not sexagesimal:
        return math.nan
    degrees = sum(abs(float(part)) / 60**index for index, part in enumerate(sexagesimal))
    return -degrees if min(sexagesimal) < 0 else degrees


def _find_sign(file: Path, axis: Axis, gps: dict[int, Any], xmp: dict[str, float]) -> float:
    """From the hemisphere tag, a negative value, or DJI's signed copy of the coordinate, in that order."""
    hemisphere = gps.get(axis.hemisphere_tag, "")
    hemisphere = hemisphere.decode("latin-1") if isinstance(hemisphere, bytes) else str(hemisphere)
    if sign := axis.signs.get(hemisphere.strip()[:1].upper()):
        return sign
    if _parse_degrees(gps[axis.value_tag]) < 0:
        return -1
    if signed_degrees := next(filter(None, map(xmp.get, axis.xmp_names)), None):
        return math.copysign(1, signed_degrees)
    tag = axis.hemisphere_tag.name
    raise InputError(
        f"{file}: its hemisphere is unknown, since the EXIF tag {tag} is missing or invalid;"
        f" set it to {' or '.join(axis.signs)}, for example with exiftool"
    )
