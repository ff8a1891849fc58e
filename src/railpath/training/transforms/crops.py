"""Geometric augmentation: crops a scaled, stretched, rotated and mirrored window from a labelled image."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from railpath.geometry.polylines import compute_norms, orthogonalize_rails, pair_rails_by_row, resample_polyline
from railpath.geometry.resizing import resize_image
from railpath.inference.cab_predictor import FAR_ZOOM
from railpath.randomness import RandomGenerator
from railpath.structures.arrays import Array, Size
from railpath.structures.maps import SURVEY_GAUGE_PX
from railpath.structures.pixel_grid import rescale_points
from railpath.structures.scene import Path, Rails, Scene, Track

NARROW_PX = 11.0
MAX_UPSCALING = 3.0
DWPIS_NARROW_PX = 20.0
DWPIS_TILE_GAUGE_PX = 30.0
DWPIS_MAX_UPSCALING = 8.0
MIN_STORED_GAUGE_PX = 14.0
"""Large training images are downsampled only as far as leaves the gauge this wide."""


class WindowPose(NamedTuple):
    zoom: float
    stretch: float
    """Widths are multiplied by this, and heights divided."""
    angle: float
    center: Array | None = None


ZoomSampler = Callable[[RandomGenerator, Scene, WindowPose, Size], WindowPose | None]
"""Returns the pose of a zoomed window like one of detection's second pass, or None to keep the given pose."""


@dataclass
class TrainingWindow:
    source_scene: Scene
    size: Size
    linear: Array
    center: Array
    """The image point that maps to the window's center."""

    def transform_points(self, points: Array) -> Array:
        return (points - self.center) @ self.linear.T + (np.array(self.size) - 1) / 2

    def prevent_aliasing(self) -> TrainingWindow:
        """Returns the same window on an image that is downsampled as in detection, which prevents aliasing."""
        size = (self.source_scene.width, self.source_scene.height)
        if compute_norms(self.linear).max() >= 0.5 or min(size) < 2:
            return self
        half = (size[0] // 2, size[1] // 2)
        linear = self.linear * size / half
        middle = rescale_points(self.center, size, half)
        return TrainingWindow(self.source_scene.resized(*half), self.size, linear, middle).prevent_aliasing()

    def crop_image(self, image: np.ndarray) -> np.ndarray:
        """Returns the window of an RGB image, or of a mask of class indices."""
        is_mask = image.ndim == 2
        size = (self.source_scene.width, self.source_scene.height)
        if image.shape[1::-1] != size:
            image = (
                cv2.resize(image, size, interpolation=cv2.INTER_NEAREST_EXACT) if is_mask else resize_image(image, size)
            )
        matrix = np.column_stack([self.linear, self.transform_points(np.zeros(2))])
        return cv2.warpAffine(image, matrix, self.size, flags=cv2.INTER_NEAREST if is_mask else cv2.INTER_LINEAR)

    @cached_property
    def scene(self) -> Scene:
        def transform_rails(rails: Rails) -> tuple[Array, Array]:
            is_mirrored = np.linalg.det(self.linear) <= 0
            left = self.transform_points(rails.right if is_mirrored else rails.left)
            right = self.transform_points(rails.left if is_mirrored else rails.right)
            return (
                pair_rails_by_row(left, right, 120)
                if self.source_scene.view == "cab"
                else orthogonalize_rails(left, right)
            )

        tracks = [Track(*transform_rails(t)) for t in self.source_scene.tracks]
        paths = [Path(*transform_rails(p)) for p in self.source_scene.paths]
        return Scene(self.source_scene.view, *self.size, tracks, paths, extra=self.source_scene.extra)

    @cached_property
    def valid_mask(self) -> np.ndarray:
        """1 where the window lies within the image."""
        mask = np.zeros(self.size[::-1], np.uint8)
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (self.source_scene.width, self.source_scene.height) - 0.5
        return cv2.fillConvexPoly(mask, self.transform_points(corners).round().astype(np.int32), 1)


def crop_whole_frame(scene: Scene, size: Size, mirror: int) -> TrainingWindow:
    return TrainingWindow(scene.resized(*size), size, np.diag([float(mirror), 1]), (np.array(size) - 1) / 2)


def sample_random_window(
    rng: RandomGenerator, scene: Scene, input_pixels: int, window: Size, zoom_sampler: ZoomSampler | None = None
) -> TrainingWindow:
    is_cab_view = scene.view == "cab"
    size = np.array([scene.width, scene.height])
    zoom = math.sqrt(input_pixels / size.prod()) * rng.log_uniform(0.85, 1.5 if rng.bernoulli(0.5) else 1.1)
    if is_cab_view:
        stretch = math.exp(rng.gauss(0, 0.2 if rng.bernoulli(0.2) else 0.06))
        angle = rng.gauss(0, 0.02)
    else:
        stretch = math.exp(rng.gauss(0, 0.03))
        angle = rng.gauss(0, 0.05) + rng.choice([0, 0, 1, 2, 2, 3]) * math.pi / 2
    pose = WindowPose(zoom, stretch, angle)
    pose = (zoom_sampler(rng, scene, pose, window) if zoom_sampler else None) or pose
    cos = math.cos(pose.angle)
    sin = math.sin(pose.angle)
    rotation = np.array([[cos, -sin], [sin, cos]])
    linear = np.diag([pose.stretch * rng.sample_sign(), 1 / pose.stretch]) @ rotation * pose.zoom
    margin = np.maximum(size - abs(np.linalg.inv(linear)) @ window, 0) / 2
    if pose.center is not None and not is_cab_view:
        return TrainingWindow(scene, window, linear, pose.center).prevent_aliasing()
    target = (size - 1) / 2 + margin * (rng.uniform(-1, 1), rng.uniform(-1, 1))
    if pose.center is not None:
        target = pose.center
    elif is_cab_view and scene.paths and rng.bernoulli(0.75):
        # The sky has no targets, so put the route's far end in the upper half of the window.
        far = scene.paths[0].center[-1]
        shift = np.array([rng.gauss(0, 0.15), rng.uniform(0.2, 0.5)])
        target = far + shift * window / zoom
    return TrainingWindow(
        scene, window, linear, target.clip((size - 1) / 2 - margin, (size - 1) / 2 + margin)
    ).prevent_aliasing()


def sample_far_crop(rng: RandomGenerator, scene: Scene, pose: WindowPose, window: Size) -> WindowPose | None:
    """With some probability, frames a route's far end as the cab predictor's second pass does."""
    if not scene.paths or not rng.bernoulli(0.45 if scene.switches else 0.15):
        return None
    zoom = pose.zoom * FAR_ZOOM
    shift = np.array([rng.gauss(0, 0.1), rng.uniform(0.05, 0.35)]) * window / zoom
    return pose._replace(zoom=zoom, center=scene.paths[0].center[-1] + shift)


def sample_dwpis_tile(rng: RandomGenerator, scene: Scene, pose: WindowPose, window: Size) -> WindowPose | None:
    """With some probability, frames a narrow track or an image without tracks as DWPIS's tiles do."""
    if not scene.tracks:
        return pose._replace(zoom=pose.zoom * rng.log_uniform(1.5, 6)) if rng.bernoulli(0.4) else None
    track = rng.choice(scene.tracks)
    gauge_px = _measure_gauge_px(track)
    if gauge_px * pose.zoom > DWPIS_NARROW_PX or not rng.bernoulli(0.6):
        return None
    zoom = min(DWPIS_TILE_GAUGE_PX * rng.log_uniform(0.7, 1.3) / gauge_px, DWPIS_MAX_UPSCALING)
    offset = np.array([rng.gauss(0, 0.2), rng.gauss(0, 0.2)]) * window / zoom
    return pose._replace(zoom=zoom, center=rng.choice(resample_polyline(track.center, 17)[1:-1]) + offset)


def sample_survey_tile(rng: RandomGenerator, scene: Scene, pose: WindowPose, window: Size) -> WindowPose | None:
    """With some probability, frames a narrow track or an image without tracks as a survey tile does."""
    center = np.array([scene.width, scene.height]) * (rng.uniform(0.3, 0.7), rng.uniform(0.3, 0.7))
    gauge_px = rng.log_uniform(3, 10) / pose.zoom
    probability = 0.3
    if scene.tracks:
        track = rng.choice(scene.tracks)
        center = rng.choice(resample_polyline(track.center, 9)[2:-2])
        gauge_px = _measure_gauge_px(track)
        probability = 0.6 * (gauge_px * pose.zoom < 1.2 * NARROW_PX)
    if not rng.bernoulli(probability):
        return None
    zoom = min(SURVEY_GAUGE_PX * rng.log_uniform(0.75, 1.4) / gauge_px, MAX_UPSCALING)
    offset = np.array([rng.gauss(0, 0.2), rng.gauss(0, 0.2)]) * window / zoom
    return pose._replace(zoom=zoom, center=center + offset)


def compute_required_pixels(scene: Scene, input_pixels: int) -> int:
    """Returns the image resolution that windows can use. Narrow overhead tracks are sampled at a higher zoom."""
    gauges = [_measure_gauge_px(track) for track in scene.tracks if scene.view == "overhead"]
    for_tiles = scene.width * scene.height * (MIN_STORED_GAUGE_PX / max(gauges, default=math.inf)) ** 2
    return round(min(max(for_tiles, 2 * input_pixels), 16 * input_pixels))


def _measure_gauge_px(track: Track) -> float:
    return float(compute_norms(track.right - track.left).mean()) + 1e-3
