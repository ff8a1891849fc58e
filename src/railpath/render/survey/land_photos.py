"""Crops of orthophotos without rails, used as ground under rendered track and as shadows and trees above it."""

import math
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from railpath.io.sources.images import read_image
from railpath.randomness import RandomGenerator
from railpath.structures.arrays import Array, Image, Size

PIXEL_M = 0.2
"""The assumed ground sample distance of the photographs."""
THUMBNAIL_PX = 96


class RoadAxis(NamedTuple):
    """The most road-like straight line across a photograph."""

    roughness: float
    """Low if the line is gray and uniform along its length."""
    center: Array
    angle_rad: float


@lru_cache(maxsize=400)
def _read_cached(file: Path) -> Image:
    return read_image(file)


@cache
def _make_thumbnail(file: Path) -> Array:
    return cv2.resize(_read_cached(file), (THUMBNAIL_PX, THUMBNAIL_PX), interpolation=cv2.INTER_AREA).astype(np.float32)


@cache
def _score_foliage(file: Path) -> float:
    """Returns a score that is high for dark, green, textured images."""
    red, green, _ = np.moveaxis(_make_thumbnail(file), 2, 0)
    return float(((green > red + 10) & (green < 120)).mean() * min(abs(np.diff(green)).mean(), 10))


@cache
def _score_line_coherence(file: Path) -> float:
    """Returns a score that is high for images with thin straight lines."""
    gray = cv2.cvtColor(_read_cached(file), cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine = gray - cv2.GaussianBlur(gray, (0, 0), 2)
    gradient = cv2.Sobel(fine, -1, 1, 0) + 1j * cv2.Sobel(fine, -1, 0, 1)
    doubled = gradient**2 / (abs(gradient) ** 2 + 200)
    means = [
        cv2.resize(part.astype(np.float32), None, fx=1 / 24, fy=1 / 24, interpolation=cv2.INTER_AREA)
        for part in (doubled.real, doubled.imag)
    ]
    return float(np.percentile(np.hypot(*means), 92))


@cache
def _find_road_axis(file: Path) -> RoadAxis:
    height, width = _read_cached(file).shape[:2]
    thumbnail = _make_thumbnail(file)
    center = (THUMBNAIL_PX - 1) / 2
    best = RoadAxis(math.inf, np.zeros(2), 0.0)
    for degrees in range(0, 180, 2):
        rotation = cv2.getRotationMatrix2D((center, center), degrees, 1)
        rows = cv2.warpAffine(thumbnail, rotation, thumbnail.shape[:2], borderMode=cv2.BORDER_REFLECT)[20:-20, 8:-8]
        mean = rows.mean(axis=1)
        roughness = (
            abs(rows[..., 1] - mean[:, 1:2]).mean(axis=1) + np.ptp(mean, axis=1) + 0.3 * (70 - mean[:, 1]).clip(0)
        )
        roughness = np.convolve(roughness, np.ones(7) / 7, "valid")
        if roughness.min() < best.roughness:
            row = roughness.argmin() + 23
            ends = np.array([[center, row, 1], [center + 1, row, 1]]) @ cv2.invertAffineTransform(rotation).T
            ends *= np.array([width, height]) / THUMBNAIL_PX
            best = RoadAxis(float(roughness.min()), ends[0], math.atan2(*(ends[1] - ends[0])[::-1]))
    return best


class LandPhotos:
    def __init__(self, files: list[Path]) -> None:
        self.files = files

    def _sample_files(self, rng: RandomGenerator, count: int) -> list[Path]:
        return rng.choices(self.files, k=count)

    def sample_crop(self, rng: RandomGenerator, size: Size, zoom: float, file: Path | None = None) -> Image:
        """Returns a randomly rotated crop of `file`, or of a random photograph."""
        image = _read_cached(file or rng.choice(self.files))
        image_size = np.array(image.shape[1::-1])
        max_offset = np.maximum(image_size - np.array(size) / zoom, 0.2 * image_size) / 2
        center = image_size / 2 + max_offset * (rng.uniform(-1, 1), rng.uniform(-1, 1))
        return _warp_image(image, size, zoom, rng.uniform(0, 2 * math.pi), center, np.array(size) / 2)

    def sample_distractor(self, rng: RandomGenerator, size: Size, zoom: float) -> Image:
        """Returns a crop that is biased toward photographs with straight lines."""
        return self.sample_crop(
            rng, size, zoom, max(self._sample_files(rng, rng.randint(1, 4)), key=_score_line_coherence)
        )

    def sample_foliage(self, rng: RandomGenerator, size: Size, zoom: float) -> Image:
        return self.sample_crop(rng, size, zoom, max(self._sample_files(rng, 16), key=_score_foliage))

    def sample_street(self, rng: RandomGenerator, size: Size, zoom: float, point: Array, angle_rad: float) -> Image:
        """Returns a crop with a road that passes through `point` at `angle_rad`."""
        file = min(self._sample_files(rng, 4), key=lambda file: _find_road_axis(file).roughness)
        road = _find_road_axis(file)
        rotation_rad = angle_rad - road.angle_rad + math.pi * rng.bernoulli(0.5)
        return _warp_image(_read_cached(file), size, zoom, rotation_rad, road.center, point)


def _warp_image(image: Image, size: Size, zoom: float, rotation_rad: float, source: Array, target: Array) -> Image:
    """Scales and rotates `image` so that its point `source` maps to `target`. Borders are reflected."""
    linear = zoom * np.array(
        [[math.cos(rotation_rad), -math.sin(rotation_rad)], [math.sin(rotation_rad), math.cos(rotation_rad)]]
    )
    matrix = np.column_stack([linear, target - linear @ source])
    if zoom < 0.7:
        image = cv2.GaussianBlur(image, (0, 0), 0.35 / zoom)
    return cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
