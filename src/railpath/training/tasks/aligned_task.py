"""Training of the aligned network, whose windows are rotated so that tracks run vertically."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from torch import Tensor, nn

from railpath.models.compact.losses import compute_map_loss
from railpath.models.compact.network import Compact
from railpath.randomness import RandomGenerator
from railpath.structures.arrays import Array, Image, Size
from railpath.structures.maps import (
    ALIGNED_CHANNEL_COUNT,
    AREA,
    COARSE,
    JUNCTION,
    STRETCH,
    SURVEY_GAUGE_PX,
    to_cells,
)
from railpath.structures.scene import Scene
from railpath.training.tasks.survey_targets import SurveyTargets
from railpath.training.tasks.survey_task import SurveyTask, sample_window
from railpath.training.transforms.crops import TrainingWindow

JUNCTION_SIGMA_GAUGES = (0.5, 1.6)
SLIP_SIGMA_GAUGES = (0.4, 2.5)
BUFFER_SIGMA_GAUGES = (0.5, 1.0)
"""Each is (across, along)."""
UNLABELLED_COVER_WEIGHT = 0.08
"""Loss weight of the cover maps away from tracks and labelled occluders, where photographs have unlabelled roofs."""
ORIENTATION_PATCH_PX = 96
JUNCTION_WEIGHT, BUFFER_WEIGHT, COVER_WEIGHT = range(4, 7)
"""Indices of the weight maps that follow those of `compute_compact_loss`."""


class LossTerm(NamedTuple):
    name: str
    scale: float
    weight_index: int
    gain: float
    """Of the cross entropy, relative to the Dice loss."""


LOSS_TERMS = (
    LossTerm("junction", 0.6, JUNCTION_WEIGHT, 80),
    LossTerm("slip", 0.15, JUNCTION_WEIGHT, 80),
    LossTerm("buffer", 0.25, BUFFER_WEIGHT, 80),
    LossTerm("cover", 0.1, COVER_WEIGHT, 5),
    LossTerm("bridge", 0.1, COVER_WEIGHT, 5),
    LossTerm("trees", 0.1, COVER_WEIGHT, 5),
)
"""For the channels from JUNCTION on."""


class AlignedTask(SurveyTask):
    augmentation = "along"
    gauge_range_px = (5.5, 19.0)

    @property
    def window_sizes(self) -> tuple[Size, ...]:
        return (160, 160), (128, 192), (192, 128), (160, 160), (256, 192)

    def create_network(self) -> nn.Module:
        return Compact(
            channels=(64, 48, 96), dilations=(1, 2), shape_maps=ALIGNED_CHANNEL_COUNT, widths=self.metadata.widths
        )

    def sample_zoom(self, rng: RandomGenerator, gauge_px: float | None) -> float:
        """Mostly scales the gauge to SURVEY_GAUGE_PX. A georeference assumes standard gauge, so some are narrower."""
        kind = rng.choose_weighted(exact=72, narrow=18, wrong=10)
        if gauge_px is None:
            return rng.log_uniform(0.25, 0.65) if kind == "narrow" else rng.log_uniform(0.65, 2.4)
        if kind == "wrong":
            return rng.log_uniform(0.8, 2.4)
        return SURVEY_GAUGE_PX / gauge_px * math.exp(rng.gauss(0, 0.15)) * (0.72 if kind == "narrow" else 1)

    def create_sample(self, rng: RandomGenerator, scene: Scene, image: Image, size: Size) -> tuple[np.ndarray, ...]:
        target = self.sample_target(rng, scene)
        heading = target.heading
        if heading is None:
            # At inference, background windows lie along the lines that most resemble a track.
            points = [np.array([scene.width, scene.height]) * (rng.random(), rng.random()) for _ in range(3)]
            orientations = [_measure_orientation(image, point) for point in points]
            best = int(np.argmax(np.abs(orientations)))
            target = target._replace(point=points[best])
            heading = np.array([np.cos(np.angle(orientations[best]) / 2), np.sin(np.angle(orientations[best]) / 2)])
        error_rad = rng.gauss(0, 0.05 if rng.bernoulli(0.75) else 0.18)
        angle_rad = math.atan2(*heading) + error_rad + math.pi * rng.bernoulli(0.5)
        window = sample_window(rng, scene, size, target, angle_rad, STRETCH)
        dense = replace(window, size=(size[0], 2 * size[1]), linear=window.linear * [[1], [2]])
        return cv2.resize(dense.crop_image(image), size, interpolation=cv2.INTER_AREA), *self.build_targets(window)

    def build_targets(self, window: TrainingWindow) -> tuple[np.ndarray, ...]:
        targets = SurveyTargets(window, self.gauge_range_px, STRETCH)
        weights = targets.compute_weights()
        junction_maps, junction_weight = _build_junction_targets(targets)
        buffer_map, buffer_weight = _build_buffer_target(targets)
        cover_maps, cover_weight = _build_cover_targets(targets)
        shape = np.concatenate([targets.maps.shape, junction_maps, [buffer_map], cover_maps], dtype=np.float32)
        extra_weights = np.array([junction_weight, buffer_weight, cover_weight]) * (weights[0] > 0)
        return targets.maps.lines, shape, np.concatenate([weights, extra_weights], dtype=np.float32)

    def compute_losses(self, outputs: Any, targets: list[Tensor], progress: float) -> dict[str, Tensor]:
        lines, shape, weights = targets
        losses = super().compute_losses(outputs, [lines, shape, weights[:, :JUNCTION_WEIGHT]], progress)
        logits = outputs[1]
        for channel, term in enumerate(LOSS_TERMS, JUNCTION):
            loss = compute_map_loss(logits[:, channel], shape[:, channel], weights[:, term.weight_index], term.gain)
            losses[term.name] = term.scale * loss
        return losses


def _measure_orientation(image: Image, point: Array) -> complex:
    """Returns the doubled angle of the thin lines around `point`. The magnitude is their coherence."""
    patch = cv2.getRectSubPix(image, (ORIENTATION_PATCH_PX, ORIENTATION_PATCH_PX), point.tolist())
    gray = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY)
    tangents = cv2.Sobel(gray, cv2.CV_32F, 0, 1) - 1j * cv2.Sobel(gray, cv2.CV_32F, 1, 0)
    return complex((tangents**2 / (abs(tangents) ** 2 + 400)).mean())


def _draw_gaussians(targets: SurveyTargets, points: list[Array], sigma_gauges: tuple[float, float]) -> np.ndarray:
    heatmap = np.zeros_like(targets.track_counts)
    sigma_x, sigma_y = SURVEY_GAUGE_PX * STRETCH / COARSE * sigma_gauges
    for point in points if targets.tracks else ():
        x, y = to_cells(point, COARSE)
        across = np.exp(-0.5 * ((np.arange(heatmap.shape[1]) - x) / sigma_x) ** 2)
        along = np.exp(-0.5 * ((np.arange(heatmap.shape[0]) - y) / sigma_y) ** 2)
        np.maximum(heatmap, np.outer(along, across), out=heatmap)
    return heatmap


def _dilate_mask(mask: np.ndarray, columns: int, rows: int) -> np.ndarray:
    return cv2.dilate(mask.astype(np.float32), np.ones((rows, columns), np.uint8))


def _build_junction_targets(targets: SurveyTargets) -> tuple[np.ndarray, np.ndarray]:
    """Returns the JUNCTION and SLIP maps, and their weight. Without junction labels it is 0 where tracks meet."""
    scene = targets.window.source_scene
    slip_tracks = set(scene.extra.get("slip_tracks", []))
    points = [
        targets.window.transform_points(junction.point)
        for junction in scene.junctions
        if junction.kind == "crossing" or slip_tracks.isdisjoint(junction.tracks)
    ]
    area = targets.maps.shape[AREA]
    junctions = _draw_gaussians(targets, points, JUNCTION_SIGMA_GAUGES) * area
    slips = _draw_gaussians(targets, targets.get_shapes("slips"), SLIP_SIGMA_GAUGES) * _dilate_mask(area, 5, 1)
    weight = np.ones_like(area) if scene.junctions else 1 - _dilate_mask(targets.track_counts > 1, 7, 21)
    return np.array([junctions, slips]), weight


def _build_buffer_target(targets: SurveyTargets) -> tuple[np.ndarray, np.ndarray]:
    """Returns the BUFFER map and its weight. Without a `buffers` key, the weight is 0 at visible track ends."""
    heatmap = _draw_gaussians(targets, targets.get_shapes("buffers"), BUFFER_SIGMA_GAUGES)
    if "buffers" in targets.window.source_scene.extra:
        return heatmap, np.ones_like(heatmap)
    ends = [track.center[end] for track in targets.tracks for end in (0, -1) if track.seen is None or track.seen[end]]
    return heatmap, (_draw_gaussians(targets, ends, (1, 4)) < 0.3).astype(np.float32)


def _build_cover_targets(targets: SurveyTargets) -> tuple[np.ndarray, np.ndarray]:
    """Returns the COVER, BRIDGE and TREES maps, and their weight."""
    roofs, bridges, trees = map(targets.rasterize_polygons, ("roofs", "bridges", "trees"))
    cover = roofs | bridges | trees
    is_labelled = np.maximum(cover, _dilate_mask(targets.maps.shape[AREA], 5, 5))
    return np.array([cover, bridges & ~trees, trees]), np.maximum(is_labelled, UNLABELLED_COVER_WEIGHT)
