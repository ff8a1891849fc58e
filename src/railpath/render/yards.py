"""Georeferenced rendered yards: their ground-truth network and their orthophoto."""

import math
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.transform import Affine

from railpath.geometry.polylines import RAIL_HEAD_M, STANDARD_GAUGE_M
from railpath.io.files import write_atomically
from railpath.io.gis.features import Layer, write_layers
from railpath.io.gis.plane import WGS84, transform_coordinates
from railpath.randomness import RandomGenerator
from railpath.render.rasterizer import Rasterizer
from railpath.render.survey.site_builder import build_site
from railpath.render.survey.survey_renderer import FLYING_HEIGHT_M
from railpath.render.textures import Textures
from railpath.render.world import World
from railpath.render.world_camera import WorldCamera
from railpath.structures.arrays import Array, Points, Size, to_pairs

CRS, ORIGIN_M = "EPSG:32632", 500_000 + 5_300_000j
"""The origin is on the central meridian of the UTM zone, where grid north is true north."""
PIXEL_M, BLUR_PX = 0.15, 0.5


@dataclass
class Yard:
    world: World
    rotation_rad: float
    """The clockwise angle from the world's z axis to north."""

    @classmethod
    def build(cls, seed: int, textures: Textures, reach_m: float) -> Yard:
        """Builds a standard-gauge yard with at least one switch, extending about `reach_m` east and west."""
        worlds = (build_site(f"map {seed} {attempt}", "yard", textures, reach_m).world for attempt in count())
        world = next(world for world in worlds if _is_standard_yard(world))
        return cls(world, math.pi / 2 + RandomGenerator(f"turn {seed}").uniform(-0.3, 0.3))

    def to_map_coordinates(self, points_m: Points) -> Points:
        """Converts world coordinates x + iz to easting + i·northing."""
        return ORIGIN_M + points_m * np.exp(1j * self.rotation_rad)

    def to_degrees(self, points_m: Points) -> Array:
        return _to_degrees(to_pairs(self.to_map_coordinates(points_m)))

    def write_network(self, file: Path, area: shapely.Geometry | None = None) -> None:
        """Writes the ground-truth tracks and switches within `area`, or within the span that has scenery."""
        layout = self.world.layout
        tracks = Layer("tracks", "LineString", {"railway": str})
        switches = Layer("nodes", "Point", {"railway": str, "slip": int})
        for index in layout.tracks:
            line = layout.lines[index]
            start_m, end_m = np.clip([line.start_m, line.end_m], *self.world.scenery_span_m)
            if start_m == end_m:
                continue
            z_m = np.linspace(start_m, end_m, 2 + int(end_m - start_m))
            centerline = shapely.LineString(
                to_pairs(self.to_map_coordinates(np.interp(z_m, layout.z_m, layout.compute_x_m(index)) + 1j * z_m))
            )
            for part in shapely.get_parts(centerline.intersection(area) if area else centerline):
                if part.length:
                    tracks.add(_to_degrees(shapely.get_coordinates(part)), {"railway": "rail"})
            has_toe = [bool(line.leaves) and start_m == line.start_m, bool(line.joins) and end_m == line.end_m]
            for toe in shapely.get_coordinates(centerline)[[0, -1]][has_toe]:
                if not area or shapely.contains_xy(area, *toe):
                    switches.add(_to_degrees(toe[None])[0], {"railway": "switch", "slip": int(layout.is_slip(index))})
        write_layers(file, [tracks, switches], {})


def _is_standard_yard(world: World) -> bool:
    lines = world.layout.lines
    toes_m = [line.start_m for line in lines if line.leaves] + [line.end_m for line in lines if line.joins]
    has_switch = any(abs(toe_m) < 0.7 * world.scenery_span_m[1] for toe_m in toes_m)
    return has_switch and math.isclose(world.layout.gauge_m, STANDARD_GAUGE_M + RAIL_HEAD_M)


def _to_degrees(points_m: Array) -> Array:
    return transform_coordinates(points_m, CRS, WGS84)


def write_orthophoto(image_file: Path, network_file: Path, size: Size, seed: int, textures: Textures) -> None:
    """Writes a yard as a GeoTIFF, and its ground-truth network as GeoJSON."""
    width_m, height_m = np.multiply(size, PIXEL_M)
    yard = Yard.build(seed, textures, math.hypot(width_m, height_m) / 2)
    field_of_view_rad = 2 * math.atan(max(width_m, height_m) / 2 / FLYING_HEIGHT_M)
    camera = WorldCamera((0, FLYING_HEIGHT_M, 0), yard.rotation_rad, math.pi / 2, 0, field_of_view_rad, size)
    image = cv2.GaussianBlur(Rasterizer(yard.world).render_image(camera)[0], (0, 0), BLUR_PX)
    transform = Affine(PIXEL_M, 0, ORIGIN_M.real - width_m / 2, 0, -PIXEL_M, ORIGIN_M.imag + height_m / 2)
    options = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90}
    with (
        write_atomically(image_file) as temporary_path,
        rasterio.open(temporary_path.resolve(), "w", "GTiff", *size, 3, CRS, transform, "uint8", **options) as raster,
    ):
        raster.write(np.moveaxis(image, 2, 0))
        area = shapely.box(*raster.bounds)
    yard.write_network(network_file, area)
