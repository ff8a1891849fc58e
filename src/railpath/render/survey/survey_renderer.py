"""Renders labelled survey images: a site composited onto real ground, with the blur of an orthophoto."""

import math
from pathlib import Path

import cv2
import numpy as np

from railpath.randomness import RandomGenerator
from railpath.render.rasterizer import Rasterizer
from railpath.render.survey.land_photos import PIXEL_M, LandPhotos
from railpath.render.survey.site_builder import KINDS, build_site
from railpath.render.survey.site_labels import build_labels
from railpath.render.survey.site_labels import mark_seen as mark_seen
from railpath.render.textures import Textures
from railpath.render.world import World
from railpath.render.world_camera import WorldCamera
from railpath.structures.arrays import Array, Image, Size
from railpath.structures.scene import Scene

GAUGES_PX = (4.8, 14.0)
WIDE_GAUGES_PX = (14.0, 26.0)
WIDE_GAUGE_PROBABILITY = 0.12
"""Of a gauge in WIDE_GAUGES_PX."""
MIN_TRAM_GAUGE_PX = 7.0
"""At a smaller gauge, rails in a street are invisible."""
FLYING_HEIGHT_M = 900.0
PHOTOGRAPH_PROBABILITY = 0.17
"""That an image is a photograph without a rendered site, if photographs were given."""

FloatImage = np.ndarray
"""An image in float32, before it is rounded to bytes."""


class SurveyRenderer:
    def __init__(self, size: Size, textures: Textures, photographs: list[Path]) -> None:
        self.size = size
        self.textures = textures
        self.land = LandPhotos(photographs) if photographs else None

    def render_still(self, seed: str, kind: str | None = None) -> tuple[Image, Scene]:
        """Renders a site of `kind`, or of a random one of the KINDS."""
        rng = RandomGenerator(f"{seed} survey")
        blur_px = rng.triangular(0.25, 0.85, 0.45)
        if self.land and not kind and rng.bernoulli(PHOTOGRAPH_PROBABILITY):
            return self._render_photograph(rng, self.land, blur_px)
        kind = kind or rng.choose_weighted(**KINDS)
        gauge_px = rng.log_uniform(MIN_TRAM_GAUGE_PX if kind == "tram" else GAUGES_PX[0], GAUGES_PX[1])
        gauge_px = rng.log_uniform(*WIDE_GAUGES_PX) if rng.bernoulli(WIDE_GAUGE_PROBABILITY) else gauge_px
        reach_m = 0.6 * max(self.size) * 1.5 / gauge_px
        land = self.land if rng.bernoulli(0.96) else None
        site = build_site(seed, kind, self.textures, reach_m, bare=land is not None)
        pixel_m = site.world.layout.gauge_m / gauge_px
        camera = _sample_camera(rng, site.world, pixel_m, self.size)
        # Below PIXEL_M, a photograph can keep either its scale or its sharpness.
        scale_exponent = rng.uniform(-0.5, 1) if pixel_m < PIXEL_M else 1
        zoom = (PIXEL_M / pixel_m) ** scale_exponent * rng.uniform(0.85, 1.1)
        ground = _compensate_blur(_sample_ground(rng, land, site.world, camera, zoom), blur_px) if land else None
        pixels, opacity = Rasterizer(site.world).render_image(camera, ground)
        image: FloatImage = pixels.astype(np.float32)
        if kind == "truss":
            # Track counts as visible between members that are thinner than the gauge.
            kernel = np.ones((int(gauge_px) | 1,) * 2, np.uint8)
            opacity = cv2.morphologyEx(opacity, cv2.MORPH_OPEN, kernel).astype(float)
        crowns = np.zeros_like(opacity)
        if land:
            image, crowns = _add_photo_details(rng, land, image, zoom)
        return _apply_camera_effects(rng, image, blur_px), build_labels(
            site, camera, np.maximum(opacity, crowns), crowns > 0.5
        )

    def _render_photograph(self, rng: RandomGenerator, land: LandPhotos, blur_px: float) -> tuple[Image, Scene]:
        """Renders ground without a site. It gets the same effects, so that they do not reveal the label."""
        zoom = rng.log_uniform(0.6, 1.4)
        image: FloatImage = _compensate_blur(land.sample_distractor(rng, self.size, zoom), blur_px).astype(np.float32)
        image, _ = _add_photo_details(rng, land, image, zoom)
        scene = Scene("overhead", *self.size, extra={"groups": ["no-rails", "survey"]})
        return _apply_camera_effects(rng, image, blur_px), scene


def _sample_camera(rng: RandomGenerator, world: World, pixel_m: float, size: Size) -> WorldCamera:
    span_m = pixel_m * max(size)
    offset_m = (
        rng.uniform(-world.find_outer_offset_m(-1, 0), world.find_outer_offset_m(1, 0)) * 0.7
        + rng.gauss(0, 0.08) * span_m
    )
    yaw = rng.uniform(0, 2 * math.pi)
    tilt_rad = abs(rng.gauss(0, 0.1))
    back_m = FLYING_HEIGHT_M * math.sin(tilt_rad)
    position = (offset_m - back_m * math.sin(yaw), FLYING_HEIGHT_M * math.cos(tilt_rad), -back_m * math.cos(yaw))
    return WorldCamera(position, yaw, math.pi / 2 - tilt_rad, 0.0, 2 * math.atan(span_m / 2 / FLYING_HEIGHT_M), size)


def _sample_ground(rng: RandomGenerator, land: LandPhotos, world: World, camera: WorldCamera, zoom: float) -> Image:
    if rng.bernoulli(0.9 if "tram" in world.groups else 0.3):
        (origin, ahead), _ = camera.project(np.array([world.compute_position(0, 0), world.compute_position(5, 0)]))
        return land.sample_street(rng, camera.size, zoom, origin, math.atan2(*(ahead - origin)[::-1]))
    return (
        land.sample_distractor(rng, camera.size, zoom)
        if rng.bernoulli(0.5)
        else land.sample_crop(rng, camera.size, zoom)
    )


def _sharpen_image(image: Image, radius_px: float, amount: float) -> Image:
    return cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), radius_px), -amount, 0)


def _compensate_blur(photograph: Image, blur_px: float) -> Image:
    """Sharpens a photograph, which is already blurred and will be blurred again with the site."""
    return _sharpen_image(photograph, blur_px, 1)


def _convert_to_gray(image: Image) -> FloatImage:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)


def _sample_smooth_noise(rng: RandomGenerator, size: Size, wavelength_px: float) -> FloatImage:
    """Returns noise with a standard deviation of about 1."""
    generator = np.random.default_rng(rng.getrandbits(32))
    cells = generator.standard_normal((2 + int(size[1] / wavelength_px), 2 + int(size[0] / wavelength_px)), np.float32)
    return cv2.resize(cells, size, interpolation=cv2.INTER_CUBIC)


def _add_photo_details(
    rng: RandomGenerator, land: LandPhotos, image: FloatImage, zoom: float
) -> tuple[FloatImage, Array]:
    """Adds the grain, shadows and trees of other photographs. Returns the image and the opacity of the trees."""
    size = (image.shape[1], image.shape[0])
    other = np.log(land.sample_crop(rng, size, min(zoom, 1)).astype(np.float32) + 30)
    grain = other - cv2.GaussianBlur(other, (0, 0), rng.uniform(1, 3))
    grain = np.tanh(grain / (1.5 * grain.std() + 1e-3)) * rng.log_uniform(0.006, 0.06)
    image = image * (1 + grain)
    if rng.bernoulli(0.15):
        shapes = cv2.GaussianBlur(_convert_to_gray(land.sample_crop(rng, size, zoom * rng.uniform(1, 2))), (0, 0), 1.2)
        shade = ((np.percentile(shapes[::4, ::4], rng.uniform(8, 45)) - shapes) / 6).clip(0, 1)[..., None]
        sky = np.array([0.8, 1, 1.2], np.float32) * rng.uniform(0.17, 0.6)
        image = image + shade * (image * (sky - 1) + np.float32(rng.uniform(0, 14)))
    crowns = np.zeros(image.shape[:2], np.float32)
    if rng.bernoulli(0.13):
        woods = land.sample_foliage(rng, size, zoom)
        leaves = _convert_to_gray(woods)
        raggedness = (leaves - leaves.mean()) / (3 * leaves.std() + 1)
        outline = _sample_smooth_noise(rng, size, rng.uniform(25, 70) * zoom) + raggedness
        crowns = ((outline - rng.uniform(0.5, 1.4)) * 8).clip(0, 1)
        shadow = np.roll(crowns, (rng.randint(-12, 12), rng.randint(-12, 12)), (0, 1))
        image = image * (1 - rng.uniform(0.3, 0.7) * shadow[..., None])
        image = image + crowns[..., None] * (woods - image)
    return image, crowns


def _apply_camera_effects(rng: RandomGenerator, image: FloatImage, blur_px: float) -> Image:
    """Applies blur, noise, haze, contrast, sharpening and JPEG compression, as in published orthophotos."""
    image = cv2.GaussianBlur(image, (0, 0), blur_px)
    if rng.bernoulli(0.4):
        image += _sample_smooth_noise(rng, image.shape[1::-1], 1)[..., None] * rng.log_uniform(0.6, 4)
    if rng.bernoulli(0.55):
        image = _sharpen_image(image, rng.uniform(0.8, 1.6), rng.uniform(0.2, 1.3))
    level = float(image[::8, ::8].mean())
    contrast = rng.log_uniform(0.55, 1.25)
    tint = np.array([rng.gauss(0, 4) for _ in range(3)], np.float32)
    image = (image - level) * contrast + (level + rng.uniform(-12, 30) + tint)
    pixels = image.clip(0, 255).astype(np.uint8)
    _, data = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, rng.randint(65, 97)])
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR_RGB))
