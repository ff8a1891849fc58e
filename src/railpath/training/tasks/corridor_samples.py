"""Overhead training strips from rendered sites, whose targets are the renderer's exact masks."""

import math
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from railpath.geometry.route_strip import STRIP_SIZE
from railpath.models.obstructions.channels import OVERHEAD_CHANNELS, OVERHEAD_GAUGE_PX
from railpath.randomness import RandomGenerator
from railpath.render.overhead_structures import add_overbridge
from railpath.render.rasterizer import Rasterizer
from railpath.render.shapes import WHITE_TEXTURE, Quad
from railpath.render.survey.site_builder import Site, build_site
from railpath.render.survey.survey_renderer import FLYING_HEIGHT_M
from railpath.render.textures import Textures
from railpath.render.world import World
from railpath.render.world_camera import WorldCamera
from railpath.structures.arrays import Image
from railpath.training.tasks.obstruction_samples import RAIL_SPACING_M, Sample, pack_sample, paste_from_above
from railpath.training.transforms.photometric import augment_image

SITE_SIZE_M = (50, 90)
STRIPS_PER_SITE = 4
CROWN_KINDS = ("crown", "bare crown", "photo crown")
MIN_COVER_HEIGHT_M = 2.0
MIN_COVER_WIDTH_M = 2.0


def sample_site_strips(seed: str, textures: Textures, photograph: Image) -> Iterator[Sample]:
    """Yields STRIPS_PER_SITE strips of a new site. Pasted objects take their texture from `photograph`."""
    rng = RandomGenerator(f"{seed} strips")
    site = build_site(seed, rng.choose_weighted(yard=14, line=3, viaduct=1, overgrown=1), textures, 60)
    world = site.world
    if rng.bernoulli(0.12):
        add_overbridge(world)
    positions = [position for _ in range(STRIPS_PER_SITE) if (position := _sample_position(rng, world))]
    object_quads = _plant_objects(rng, world, positions)
    pixel_m = rng.triangular(0.08, 0.24, 0.15)
    size = (round(SITE_SIZE_M[0] / pixel_m), round(SITE_SIZE_M[1] / pixel_m))
    field_of_view_rad = 2 * math.atan(size[1] * pixel_m / 2 / FLYING_HEIGHT_M)
    camera = WorldCamera((0, FLYING_HEIGHT_M, 0), rng.gauss(0, 0.1), math.pi / 2, 0, field_of_view_rad, size)
    image: Image = Rasterizer(world).render_image(camera)[0]
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.7))
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, rng.randint(75, 95)])
    image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    masks = _render_masks(site, camera, object_quads, pixel_m)
    for line, z_m in positions:
        pixels, _ = camera.project(
            np.array([world.compute_position(z_m + step_m, 0, 0, line) for step_m in (-5, 0, 5)])
        )
        along = (pixels[2] - pixels[0]) / np.linalg.norm(pixels[2] - pixels[0])
        along *= rng.sample_sign() * RAIL_SPACING_M / OVERHEAD_GAUGE_PX / pixel_m
        axes = np.column_stack([along[::-1] * (-1, 1) * rng.sample_sign(), along])
        origin = pixels[1] - axes @ (np.array(STRIP_SIZE) / 2 + (rng.gauss(0, 2), 0))
        transform = np.column_stack([axes, origin])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        strip = cv2.warpAffine(image, transform, STRIP_SIZE, flags=flags, borderValue=(110, 110, 110))
        obstruction, vegetation, vehicle, cover = (
            cv2.warpAffine(mask, transform, STRIP_SIZE, flags=flags) for mask in masks
        )
        pasted = np.zeros_like(obstruction)
        bushes = np.zeros_like(obstruction)
        for _ in range(rng.choice([0, 0, 1, 2])):
            paste_from_above(rng, strip, pasted, bushes, photograph, 0.5 * pixel_m * OVERHEAD_GAUGE_PX / RAIL_SPACING_M)
        targets = [cv2.max(obstruction, pasted), cv2.max(cv2.subtract(vegetation, pasted), bushes), vehicle, cover]
        strip = augment_image(rng, strip, "survey") if rng.bernoulli(0.35) else strip
        yield pack_sample(strip, OVERHEAD_CHANNELS, targets, [np.full_like(pasted, 255)] * len(targets))


def _sample_position(rng: RandomGenerator, world: World) -> tuple[int, float] | None:
    """Returns a track's index and a z on it."""
    z_m = rng.uniform(-0.4, 0.4) * SITE_SIZE_M[1]
    layout = world.layout
    lines = [index for index in layout.tracks if layout.lines[index].start_m < z_m < layout.lines[index].end_m]
    lines = [index for index in lines if abs(world.compute_position(z_m, 0, 0, index)[0]) < 0.42 * SITE_SIZE_M[0]]
    return (rng.choice(lines), z_m) if lines else None


def _plant_objects(rng: RandomGenerator, world: World, positions: list[tuple[int, float]]) -> list[Quad]:
    """Adds boxes and bushes near `positions`, and returns the boxes' quads."""
    object_quads = []
    for line, center_m in positions:
        for _ in range(rng.choice([0, 1, 2, 3, 4])):
            x, y, z = world.compute_position(center_m + rng.uniform(-11, 11), rng.gauss(0, 1.3), 0, line)
            size_m = rng.log_uniform(0.9, 3)
            if rng.bernoulli(0.5):
                size_m *= rng.choice([1.4, 1.4, 1.4, 3])
                texture = world.choose_texture("crown", "crown", "photo crown")
                world.add_horizontal_quad(
                    (x, rng.uniform(0.2, 0.8) * size_m / 2, z), (size_m, size_m), world.sample_plant_color(), texture
                )
                continue
            first_index = len(world.quads)
            half_m = size_m / 2 * np.exp(1j * rng.uniform(0, math.pi))
            start, end = ((x + sign * half_m.real, y, z + sign * half_m.imag) for sign in (-1, 1))
            color = rng.choice([rng.sample_color(), rng.sample_gray(0.1, 0.9), rng.jitter_color((0.4, 0.3, 0.2), 0.4)])
            width_m = rng.log_uniform(0.35, min(size_m, 2))
            world.add_box(
                start,
                end,
                width_m,
                rng.uniform(0.3, 1.6),
                color,
                rng.choice([WHITE_TEXTURE, world.choose_texture("concrete")]),
            )
            object_quads += world.quads[first_index:]
    return object_quads


def _render_masks(site: Site, camera: WorldCamera, object_quads: list[Quad], pixel_m: float) -> list[Image]:
    """Returns the masks of obstructions, vegetation, vehicles and cover, from 0 to 255."""
    world = site.world

    def render_mask(quads: list[Quad]) -> Image:
        if not quads:
            return np.zeros(camera.size[::-1], np.uint8)
        opacity = Rasterizer(replace(world, quads=quads)).render_image(camera)[1]
        return 255 * (cv2.GaussianBlur(opacity, (0, 0), 0.12 / pixel_m) > 0.4).astype(np.uint8)

    crown_textures = {index for kind in CROWN_KINDS for index in world.textures.kinds[kind]}
    vegetation = render_mask([quad for quad in world.quads if quad.texture in crown_textures])
    high = render_mask(
        [quad for quad in world.quads if quad.texture not in crown_textures and quad.corner_m[1] > MIN_COVER_HEIGHT_M]
    )
    vehicle = np.zeros_like(high)
    for train in site.trains:
        points_m = [
            world.compute_position(z_m, 0, 3, train.line) for z_m in np.linspace(train.start_m + 1, train.end_m - 1, 16)
        ]
        pixels = camera.project(np.array(points_m))[0].round().astype(np.int32)
        cv2.polylines(vehicle, [pixels], False, 255, round(2.8 / pixel_m))
    kernel = np.ones((round(MIN_COVER_WIDTH_M / pixel_m),) * 2, np.uint8)
    cover = cv2.morphologyEx(cv2.subtract(high, vehicle), cv2.MORPH_OPEN, kernel)
    occluded = cv2.max(cover, vehicle)
    obstruction = cv2.subtract(render_mask(object_quads), cv2.max(occluded, vegetation))
    return [obstruction, cv2.subtract(vegetation, occluded), vehicle, cover]
