"""A rendered yard that is surveyed twice, with objects and bushes planted on its tracks in between."""

import json
import math
from dataclasses import replace

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.transform import Affine

from railpath.randomness import RandomGenerator
from railpath.render.rasterizer import Rasterizer
from railpath.render.survey.site_builder import build_site
from railpath.render.survey.survey_renderer import FLYING_HEIGHT_M
from railpath.render.world_camera import WorldCamera
from railpath.render.yards import BLUR_PX, CRS, ORIGIN_M, PIXEL_M, Yard

MIN_SEPARATION_M = 12.0


def write_geotiff(file, image, center_m=ORIGIN_M, pixel_m=PIXEL_M, **options):
    """Writes an RGB or gray image in CRS, and returns its outline."""
    height, width = image.shape[:2]
    bands = np.moveaxis(np.atleast_3d(image), 2, 0)
    west_m = center_m.real - width * pixel_m / 2
    transform = Affine(pixel_m, 0, west_m, 0, -pixel_m, center_m.imag + height * pixel_m / 2)
    with rasterio.open(file, "w", "GTiff", width, height, len(bands), CRS, transform, "uint8", **options) as raster:
        raster.write(bands)
        return shapely.box(*raster.bounds)


def render_survey(yard, world, size):
    """Returns the RGB image, and for each pixel the opacity of what stands above the ground."""
    field_of_view_rad = 2 * math.atan(max(size) * PIXEL_M / 2 / FLYING_HEIGHT_M)
    camera = WorldCamera((0, FLYING_HEIGHT_M, 0), yard.rotation_rad, math.pi / 2, 0, field_of_view_rad, size)
    image, opacity = Rasterizer(world).render_image(camera)[:2]
    return cv2.GaussianBlur(image, (0, 0), BLUR_PX), opacity


def plant_objects(yard, occlusion, count, rng):
    """Adds boxes, logs and bushes of 1 to 2.5 m where the track is visible, and returns their kinds and positions."""
    world = yard.world
    height, width = occlusion.shape
    free_distances_m = PIXEL_M * cv2.distanceTransform((~occlusion).view(np.uint8), cv2.DIST_L2, 5)
    planted = []
    for _ in range(50 * count):
        line = rng.choice(world.layout.tracks)
        z_m = rng.uniform(*world.scenery_span_m)
        x_m, y_m, _ = world.compute_position(z_m, rng.uniform(-1.2, 1.2), 0, line)
        point_m = complex(yard.to_map_coordinates(complex(x_m, z_m)))
        pixel = (point_m - ORIGIN_M).conjugate() / PIXEL_M + complex(width, height) / 2
        is_on_track = world.layout.lines[line].start_m < z_m < world.layout.lines[line].end_m
        is_in_image = 40 < pixel.real < width - 40 and 40 < pixel.imag < height - 40
        is_separate = all(abs(point_m - complex(*other["point_m"])) > MIN_SEPARATION_M for other in planted)
        if len(planted) == count or not (is_on_track and is_in_image and is_separate):
            continue
        if free_distances_m[int(pixel.imag), int(pixel.real)] < 2:
            continue
        kind = ("box", "bush", "log", "bush")[len(planted) % 4]
        size_m = rng.uniform(1, 2.5)
        if kind == "bush":
            # A crown has the area of a disk whose diameter is about 70% of its texture.
            world.add_horizontal_quad(
                (x_m, 0.6, z_m), (size_m / 0.7, size_m / 0.7), world.sample_plant_color(), world.choose_texture("crown")
            )
        else:
            half_m = size_m / 2 * np.exp(1j * rng.uniform(0, math.pi))
            ends = [(x_m + sign * half_m.real, y_m, z_m + sign * half_m.imag) for sign in (-1, 1)]
            width_m = size_m * rng.uniform(0.6, 1) if kind == "box" else rng.uniform(0.4, 0.6)
            color = (
                rng.choice([rng.sample_color(), rng.sample_gray(0.2, 0.8)])
                if kind == "box"
                else rng.jitter_color((0.4, 0.28, 0.17))
            )
            world.add_box(*ends, width_m, min(width_m, 1.2), color, world.choose_texture("concrete"))
        planted.append({"kind": kind, "size_m": size_m, "point_m": [point_m.real, point_m.imag]})
    return planted


def write_yard_surveys(directory, seed, textures, size=(1200, 500), object_count=8, max_shift_m=3.0):
    """Writes map.geojson, before.tif, current.tif, occlusion.tif and planted.json.

    The surveys differ in light and tone curve. With an even `seed` the map and the earlier survey are at their true
    position, and the current survey is shifted; with an odd one, the earlier survey is shifted.
    """
    directory.mkdir(parents=True, exist_ok=True)
    rng = RandomGenerator(f"inspection {seed}")
    reach_m = math.hypot(*size) * PIXEL_M / 2
    yard = Yard.build(seed, textures, reach_m)
    other_light = build_site(f"light {seed}", "road", textures, 10, bare=True).world.light
    before, opacity = render_survey(yard, replace(yard.world, light=other_light), size)
    before = cv2.LUT(before, (255 * np.linspace(0, 1, 256) ** rng.uniform(0.8, 1.25)).astype(np.uint8))
    # Masts, wires and gantries are narrower than this kernel, and hide nothing.
    occlusion = cv2.morphologyEx((opacity > 0.3).view(np.uint8), cv2.MORPH_OPEN, np.ones((4, 4), np.uint8))
    planted = plant_objects(yard, occlusion.view(bool), object_count, rng)
    current, _ = render_survey(yard, yard.world, size)
    shift_m = max_shift_m * math.sqrt(rng.random()) * np.exp(2j * math.pi * rng.random())
    options = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90}
    write_geotiff(directory / "before.tif", before, ORIGIN_M + shift_m * (seed % 2), **options)
    write_geotiff(directory / "current.tif", current, ORIGIN_M + shift_m * (1 - seed % 2), **options)
    area = write_geotiff(directory / "occlusion.tif", occlusion, compress="deflate")
    yard.write_network(directory / "map.geojson", area)
    truth = {"objects": planted, "shift_m": [shift_m.real, shift_m.imag]}
    (directory / "planted.json").write_text(json.dumps(truth))
