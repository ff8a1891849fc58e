"""Painted tracks with colored rectangles at known positions, and a segmenter that classifies by color."""

import json

import cv2
import numpy as np
from yard_surveys import write_geotiff

from railpath.applications.inspection.strips import CLASSES
from railpath.io.gis.plane import WGS84, transform_coordinates
from railpath.render.yards import CRS, ORIGIN_M

LENGTH_M = 150
WIDTH_M = 40
PIXEL_M = 0.1
TRACK_NORTHINGS_M = (0.0, 4.5)
COLORS = {"obstruction": (250, 20, 20), "vegetation": (20, 220, 20), "vehicle": (20, 20, 250), "cover": (250, 250, 20)}


class ColorSegmenter:
    """Stands in for the obstruction network. Its features are each cell's chromaticity."""

    def __init__(self, *_):
        pass

    def analyze(self, strip):
        assert strip.shape == (224, 112, 3)
        probabilities = [abs(strip.astype(int) - COLORS[name]).max(axis=2) < 70 for name in CLASSES]
        cells = cv2.resize(strip.astype(np.float32), (12, 24), interpolation=cv2.INTER_AREA) + 1
        return np.array(probabilities, np.float32), cells / np.linalg.norm(cells, axis=2, keepdims=True)


def paint_tracks(rectangles=(), northings_m=TRACK_NORTHINGS_M):
    """Tracks from west to east. A rectangle is (class, metres from the west edge, northing, length, width)."""
    shape = (round(WIDTH_M / PIXEL_M), round(LENGTH_M / PIXEL_M))
    noise = np.random.default_rng(0).normal(size=shape)
    gray = 120 + 50 * cv2.GaussianBlur(noise, (0, 0), 1.5) + 100 * cv2.GaussianBlur(noise, (0, 0), 8)

    def select_rows(northing_m, width_m):
        top = (WIDTH_M / 2 - northing_m - width_m / 2) / PIXEL_M
        return slice(round(top), round(top + width_m / PIXEL_M))

    for northing_m in northings_m:
        gray[select_rows(northing_m, 2.6), np.arange(shape[1]) % 6 < 2] += 45
        for side_m in (-0.75, 0.75):
            gray[select_rows(northing_m + side_m, 0.2)] = 45
    image = np.repeat(gray.clip(0, 255).astype(np.uint8)[..., None], 3, axis=2)
    for name, center_m, northing_m, length_m, width_m in rectangles:
        columns = slice(round((center_m - length_m / 2) / PIXEL_M), round((center_m + length_m / 2) / PIXEL_M))
        image[select_rows(northing_m, width_m), columns] = COLORS[name]
    return image


def write_survey(file, image, shift_m=0, **options):
    """The west edge is at ORIGIN_M + `shift_m`."""
    write_geotiff(file, image, ORIGIN_M + LENGTH_M / 2 + shift_m, PIXEL_M, **options)
    return file


def to_degrees(points_m):
    """Takes complex metres from the west end of the first track."""
    points_m = ORIGIN_M + np.atleast_1d(points_m)
    return transform_coordinates(np.column_stack([points_m.real, points_m.imag]), CRS, WGS84)


def write_register(file, line_name="Valley line", is_reversed=False, length_m=LENGTH_M, extra_lines=()):
    """The tracks "T0" and "T1", with km 12 at the west edge. Chainage increases to the east, unless `is_reversed`."""
    end_km = 12 + (-1 if is_reversed else 1) * length_m / 1000
    properties = {"railway": "rail", "line": line_name, "start_km": 12.0, "end_km": end_km}
    lines = [
        (np.array([0, length_m]) + 1j * northing_m, properties | {"id": f"T{index}"})
        for index, northing_m in enumerate(TRACK_NORTHINGS_M)
    ]
    features = [
        {
            "type": "Feature",
            "properties": properties,
            "geometry": {"type": "LineString", "coordinates": to_degrees(points_m).tolist()},
        }
        for points_m, properties in [*lines, *extra_lines]
    ]
    file.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return file
