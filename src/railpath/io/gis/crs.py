"""Validates coordinate reference systems, and estimates the error of their datum shift to WGS 84."""

import re
import warnings
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyproj
from pyproj.transformer import AreaOfInterest, TransformerGroup

from railpath.errors import InputError, UsageError
from railpath.io.gis.plane import WGS84, transform_coordinates
from railpath.structures.arrays import Array

WGS84_SEMI_MAJOR_M = 6378137.0
GEOCENTRIC_ACCURACY_M = 2.0
"""For a registered datum on the WGS 84 or GRS 80 ellipsoid that has no published shift, such as CGCS2000."""
UNSTATED_ACCURACY_M = 5.0
"""For a shift whose accuracy is not stated, such as the TOWGS84 parameters of a file."""


def parse_crs(text: str) -> str:
    """Returns the WKT of the horizontal part of the CRS that `text` names.

    Raises:
        UsageError: `text` is not a geographic or projected CRS.
    """
    try:
        crs = pyproj.CRS(text).to_2d()
    except pyproj.exceptions.CRSError:
        crs = None
    # PROJ matches a partial name, such as "Swiss", to an arbitrary CRS.
    is_name = not re.search(r"[:=\[{]|^\d+$", text)
    is_partial_name = crs and is_name and crs.name.replace(" ", "").lower() != text.replace(" ", "").lower()
    if not crs or is_partial_name or not (crs.is_geographic or crs.is_projected):
        raise UsageError(f"{text}: not a reference system that PROJ knows; give its code, as in EPSG:25832")
    return crs.to_wkt()


def resolve_crs(file: Path, file_crs: str | None, default_crs: str | None, coordinates: Array) -> tuple[str, float]:
    """Returns the horizontal CRS of `file` as WKT, and the accuracy of its shift to WGS 84 in metres.

    Args:
        file: The file's name, for messages.
        file_crs: The CRS that the file declares, if any.
        default_crs: Used if `file_crs` is missing or has no datum.
        coordinates: (N, 2) coordinates of the file. The accuracy of a datum shift depends on the region.
    """
    try:
        crs = pyproj.CRS(file_crs).to_2d() if file_crs else None
    except pyproj.exceptions.CRSError:
        raise InputError(f"{file}: its reference system is not one that PROJ knows") from None
    if crs and not (crs.is_geographic or crs.is_projected):
        crs = None
    if default_crs and not (crs and _has_datum(crs)):
        crs = pyproj.CRS(parse_crs(default_crs))
    if not crs:
        raise InputError(f"{file}: has coordinates but no reference system; name it, as in --crs EPSG:25832")
    wkt = crs.to_wkt()
    degrees = transform_coordinates(coordinates, wkt, WGS84)
    # Longitudes may continue past 180.
    if not (abs(degrees) <= (360, 90)).all():
        raise InputError(f"{file}: its coordinates are outside the valid range of its reference system, {crs.name}")
    accuracy_m = estimate_datum_accuracy_m(wkt, degrees)
    if accuracy_m is None and _has_datum(crs):
        raise InputError(f"{file}: PROJ has no datum shift from {crs.name} to WGS 84 at these coordinates")
    if accuracy_m is None:
        raise InputError(
            f"{file}: its reference system has no datum, so positions could be over 100 m off;"
            " name the complete system, as in --crs EPSG:31467"
        )
    return wkt, accuracy_m


def check_output_crs(text: str) -> None:
    """Raises UsageError unless `text` names a CRS with a datum."""
    if not _has_datum(pyproj.CRS(parse_crs(text))):
        raise UsageError(f"{text}: has no datum, so positions could be over 100 m off; give an EPSG code")


def estimate_datum_accuracy_m(crs: str, degrees: Array) -> float | None:
    """Returns the accuracy of the shift between `crs` and WGS 84 at (N, 2) `degrees`, or None if there is no shift."""
    if not len(degrees):
        return 0.0
    longitude, latitude = np.quantile(degrees, 0.5, axis=0, method="lower").round(2).tolist()
    return _query_datum_accuracy_m(crs, (longitude + 180) % 360 - 180, latitude)


@lru_cache(maxsize=64)
def _query_datum_accuracy_m(wkt: str, longitude: float, latitude: float) -> float | None:
    crs = pyproj.CRS(wkt)
    if crs.datum and crs.datum.name.startswith("World Geodetic System 1984"):
        return 0.0
    area = AreaOfInterest(longitude, latitude, longitude, latitude)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        # The warning names a datum grid that is not installed. The accuracy is that of the installed operations.
        operations = TransformerGroup(crs, WGS84, area_of_interest=area, allow_ballpark=False).transformers
    if operations:
        accuracies_m = [operation.accuracy for operation in operations if operation.accuracy >= 0]
        return min(accuracies_m, default=UNSTATED_ACCURACY_M)
    if not crs.ellipsoid or crs.ellipsoid.semi_major_metre != WGS84_SEMI_MAJOR_M:
        return None
    # Without a datum, GRS 80 is ambiguous: the Greek grid uses it with a shift of 300 m.
    return GEOCENTRIC_ACCURACY_M if _has_datum(crs) or crs.ellipsoid.name == "WGS 84" else None


def _has_datum(crs: pyproj.CRS) -> bool:
    if crs.is_bound:
        return True
    if not crs.datum or crs.datum.name.lower().startswith(("unknown", "not specified", "undefined")):
        return False
    return bool(crs.geodetic_crs and crs.geodetic_crs.to_authority(min_confidence=60))


def format_crs(crs: str) -> str:
    """Returns a code such as "EPSG:2056", or the WKT of a CRS that has none."""
    authority = pyproj.CRS(crs).to_authority(min_confidence=90)
    return ":".join(authority) if authority else crs


def describe_crs(crs: str) -> str:
    """Returns the name of `crs`, for messages."""
    return pyproj.CRS(crs).name


def is_wgs84(crs: str) -> bool:
    return pyproj.CRS(crs).equals(WGS84, ignore_axis_order=True)


def project_degrees(degrees: Array, crs: str) -> Array:
    """Returns (N, 2) `degrees` in `crs`, rounded to about a millimetre."""
    coordinates = transform_coordinates(degrees, WGS84, crs)
    # A 2D datum shift and its inverse differ by about a millimetre, which would accumulate with each save.
    coordinates += coordinates - transform_coordinates(transform_coordinates(coordinates, crs, WGS84), WGS84, crs)
    if not np.isfinite(coordinates).all():
        raise UsageError(f"the map lies outside the valid range of the output CRS, {pyproj.CRS(crs).name}")
    return coordinates.round(8 if pyproj.CRS(crs).is_geographic else 3)
