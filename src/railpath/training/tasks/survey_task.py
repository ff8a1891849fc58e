"""Training of the survey network, which finds narrow tracks in tiles and measures their gauge."""

import math
from typing import ClassVar, NamedTuple

import numpy as np
from torch import nn

from railpath.geometry.polylines import compute_norms, compute_tangents
from railpath.models.compact.network import Compact
from railpath.randomness import RandomGenerator
from railpath.structures.arrays import Array, Size
from railpath.structures.maps import SURVEY_GAUGE_PX
from railpath.structures.scene import Scene
from railpath.training.tasks.compact_task import CompactTask
from railpath.training.tasks.survey_targets import NO_STRETCH, SurveyTargets
from railpath.training.transforms.crops import TrainingWindow

JUNCTION_PROBABILITY = 0.45
"""That a window is centered near a junction, if the image has one."""
BUFFER_PROBABILITY = 0.3
MIN_IMAGE_PX = 110
"""An image is never reduced below this length, at which it would give no context."""
FROG_POINT_COUNT = 10
"""Label points are about a gauge apart, so a frog is about this many from its toe."""
BACKGROUND_PROBABILITY = 0.22
"""That a window is centered at a random point instead of on a track."""
MAX_ZOOM = 1.25
"""The scale estimate never enlarges an image, so few windows do."""


class WindowTarget(NamedTuple):
    """The center and scale of a training window."""

    point: Array
    zoom: float
    heading: Array | None = None
    """The direction of the track at `point`, if there is one."""


class SurveyTask(CompactTask):
    rendered_group = "survey"
    augmentation = "survey"
    gauge_range_px: ClassVar[tuple[float, float]] = (3.8, 24.0)

    @property
    def window_sizes(self) -> tuple[Size, ...]:
        return (160, 160), (224, 128), (160, 160), (128, 224), (256, 256)

    def create_network(self) -> nn.Module:
        """Rails that are one pixel wide need more channels in the fine layers, and a smaller receptive field."""
        network = Compact(channels=(64, 48, 96), dilations=(1, 2), widths=self.metadata.widths)
        # Zero-mean grayscale filters respond to faint lines from the first step.
        filters = network.get_parameter("down4.0.0.weight").data
        filters[:] = filters[:, :1] - filters[:, :1].mean(dim=(2, 3), keepdim=True)
        return network

    def sample_window(self, rng: RandomGenerator, scene: Scene, size: Size) -> TrainingWindow:
        angle_rad = rng.uniform(0, 2 * math.pi) if rng.bernoulli(0.75) else rng.randrange(4) * math.pi / 2
        return sample_window(rng, scene, size, self.sample_target(rng, scene), angle_rad, NO_STRETCH)

    def build_targets(self, window: TrainingWindow) -> tuple[np.ndarray, ...]:
        targets = SurveyTargets(window, self.gauge_range_px)
        return targets.maps.lines, targets.maps.shape, targets.compute_weights()

    def sample_zoom(self, rng: RandomGenerator, gauge_px: float | None) -> float:
        """Returns the zoom for a track of `gauge_px`, or for an image without tracks."""
        kind = rng.choose_weighted(pyramid=65, survey=23, any=12)
        if gauge_px is None:
            return rng.log_uniform(0.3, 2 if kind == "survey" else MAX_ZOOM)
        if kind == "survey":
            return SURVEY_GAUGE_PX / gauge_px * math.exp(rng.gauss(0, 0.2))
        if kind == "any":
            return rng.log_uniform(0.3, MAX_ZOOM)
        min_px, max_px = self.gauge_range_px
        return rng.log_uniform(1.1 * min_px, min(0.9 * max_px, max(MAX_ZOOM * gauge_px, 1.2 * min_px))) / gauge_px

    def sample_target(self, rng: RandomGenerator, scene: Scene) -> WindowTarget:
        random_point = np.array([scene.width, scene.height]) * (rng.random(), rng.random())
        if not scene.tracks:
            return WindowTarget(random_point, self.sample_zoom(rng, None))
        track = rng.choice(scene.tracks)
        index = rng.randrange(len(track.left))
        if scene.junctions and rng.bernoulli(JUNCTION_PROBABILITY):
            junction = rng.choice(scene.junctions)
            track = next((each for each in scene.tracks if each.id == junction.tracks[-1]), track)
            index = int(compute_norms(track.center - junction.point).argmin())
            index = min(max(index + rng.randint(-FROG_POINT_COUNT, FROG_POINT_COUNT), 0), len(track.left) - 1)
        elif (buffers := scene.extra.get("buffers")) and rng.bernoulli(BUFFER_PROBABILITY):
            point = np.multiply(rng.choice(buffers), (scene.width, scene.height))
            track = min(scene.tracks, key=lambda each: compute_norms(each.center - point).min())
            index = int(compute_norms(track.center - point).argmin())
        zoom = self.sample_zoom(rng, max(math.dist(track.left[index], track.right[index]), 1))
        zoom = max(zoom, MIN_IMAGE_PX / max(scene.width, scene.height))
        if rng.bernoulli(BACKGROUND_PROBABILITY):
            return WindowTarget(random_point, zoom)
        return WindowTarget(track.center[index], zoom, compute_tangents(track.center)[index])


def sample_window(
    rng: RandomGenerator, scene: Scene, size: Size, target: WindowTarget, angle_rad: float, stretch: Array
) -> TrainingWindow:
    """Returns a rotated, stretched and randomly mirrored window near `target`, mostly inside the image."""
    rotation = np.array([[math.cos(angle_rad), -math.sin(angle_rad)], [math.sin(angle_rad), math.cos(angle_rad)]])
    linear = np.diag(stretch * target.zoom * (rng.sample_sign(), 1)) @ rotation
    to_image = np.linalg.inv(linear)
    center = target.point + to_image @ (np.array([rng.gauss(0, 0.2), rng.gauss(0, 0.2)]) * size)
    image_size = np.array([scene.width, scene.height])
    margin = np.minimum(rng.uniform(0.15, 0.5) * abs(to_image) @ size, image_size / 2)
    return TrainingWindow(scene, size, linear, center.clip(margin, image_size - margin)).prevent_aliasing()
