"""Writes strips as images with a chainage ruler, and the geometry along them as a table."""

import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import shapely

from railpath.applications.inspection.corridors import Corridor
from railpath.applications.inspection.findings import get_track_id, round_optional
from railpath.applications.inspection.strips import METRES_PER_PX, Section, Strip
from railpath.io.sources.images import write_image
from railpath.structures.arrays import Image

RULER_HEIGHT_PX = 34
TICK_SPACING_KM = 0.01
"""Every second tick is labelled."""
RULER_BACKGROUND = (24, 33, 43)
RULER_TEXT = (231, 236, 242)
GEOMETRY_COLUMNS = ("track", "line", "km", "radius_m", "spacing_m", "image")


def write_strip(strip: Strip, centerlines: shapely.STRtree, file: Path) -> None:
    """Chainage increases to the right, and the right side of the track is at the bottom."""
    write_image(np.vstack([np.rot90(strip.image), _draw_ruler(strip.section, centerlines)]), file)


def list_geometry_rows(section: Section, centerlines: shapely.STRtree, image_name: str) -> Iterator[tuple]:
    """Yields a row of GEOMETRY_COLUMNS for each tick of the section."""
    corridor = section.corridor
    start_m = METRES_PER_PX * section.start_px
    for index, distance_m in _list_ticks(corridor, start_m, start_m + METRES_PER_PX * section.length_px):
        radius_m = round_optional(corridor.measure_radius_m(distance_m), 0)
        spacing_m = round_optional(corridor.measure_spacing_m(distance_m, centerlines), 2)
        km = round(index * TICK_SPACING_KM, 3)
        yield get_track_id(corridor), corridor.line.line_name, km, radius_m, spacing_m, image_name


def _list_ticks(corridor: Corridor, start_m: float, end_m: float) -> Iterator[tuple[int, float]]:
    """Yields the multiple of TICK_SPACING_KM and the distance of each tick from `start_m` to before `end_m`."""
    start_km = corridor.to_km(start_m)
    end_km = corridor.to_km(min(end_m, corridor.length_m))
    first_index, stop_index = (math.ceil(km / TICK_SPACING_KM - 1e-6) for km in (start_km, end_km))
    # A register's chainage can jump, which would put a tick in every pixel.
    step = max(round((stop_index - first_index) * 10 / max(end_m - start_m, 10)), 1)
    for index in range(first_index, stop_index, step):
        fraction = (index * TICK_SPACING_KM - start_km) / (end_km - start_km)
        yield index, start_m + fraction * (min(end_m, corridor.length_m) - start_m)


def _draw_ruler(section: Section, centerlines: shapely.STRtree) -> Image:
    corridor = section.corridor
    ruler = np.full((RULER_HEIGHT_PX, section.length_px, 3), RULER_BACKGROUND, np.uint8)
    start_m = METRES_PER_PX * section.start_px
    # A label of the previous section continues in this one.
    ticks = _list_ticks(corridor, max(start_m - 20, 0), start_m + METRES_PER_PX * section.length_px)
    for index, distance_m in ticks:
        x = round((distance_m - start_m) / METRES_PER_PX)
        cv2.line(ruler, (x, 0), (x, 5 if index % 2 else RULER_HEIGHT_PX), RULER_TEXT)
        if index % 2:
            continue
        radius_m = corridor.measure_radius_m(distance_m)
        spacing_m = corridor.measure_spacing_m(distance_m, centerlines)
        geometry = "straight" if radius_m is None else f"R {abs(radius_m):.0f} m {'left' if radius_m > 0 else 'right'}"
        geometry += "" if spacing_m is None else f", spacing {spacing_m:.1f} m"
        for y, text in ((14, f"km {index * TICK_SPACING_KM:.3f}"), (29, geometry)):
            cv2.putText(ruler, text, (x + 4, y), cv2.FONT_HERSHEY_SIMPLEX, 0.38, RULER_TEXT, 1, cv2.LINE_AA)
    return ruler
