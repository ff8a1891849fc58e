"""Training of the blade networks, on crops along labelled routes that are perturbed like detected ones."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from railpath.geometry.blade_crop import HEIGHT, SIZE, BladeCrop
from railpath.geometry.switches import are_tips_visible, find_divergence_row, split_branches
from railpath.models.blades.network import STRIDE, Blades
from railpath.randomness import RandomGenerator
from railpath.structures.arrays import Array, Image, Size
from railpath.structures.scene import Path, Scene, Switch
from railpath.training.tasks.base import Task
from railpath.training.transforms.crops import TrainingWindow

CONSISTENT_CLASSES = {
    "left": (1, 0, 0),
    "right": (0, 1, 0),
    None: (1, 1, 0),
    "no switch": (0, 0, 1),
    "ignored": (1, 1, 1),
}
"""For each label, which of the classes (left, right, no switch) are consistent with it."""
HEEL_GAUGES = 0.15
"""An open blade stands off its stock rail up to where the routes are this far apart."""
TIP_SIGMA_ROWS = 1.5
FALSE_SWITCH_PROBABILITY = 0.06
"""That an image with a switch gives a crop of plain track instead."""
SEARCH_GAUGES_PX = (12, 28)
"""The range of the gauge at the far end of a search crop."""
SEARCH_MARGIN_ROWS = 12
"""Tips within this many rows of a search crop's top show too little of their blades to be labelled either way."""


class BladesTask(Task):
    """The blade classifier, which reads the side of a detected switch."""

    augmentation = "blades"
    rendered_group: ClassVar[str | None] = "blades"
    crop_size = SIZE

    @property
    def window_sizes(self) -> tuple[Size, ...]:
        return (SIZE,)

    def create_network(self) -> nn.Module:
        return Blades()

    def create_sample(self, rng: RandomGenerator, scene: Scene, image: Image, size: Size) -> tuple[np.ndarray, ...]:
        """Returns a crop, the consistent classes, the tips' distribution, the open blade's rows and their weight."""
        switches = [switch for switch in scene.switches if len(switch.paths) > 1]
        if not switches or rng.bernoulli(FALSE_SWITCH_PROBABILITY):
            crop = _perturb_crop(rng, _sample_false_switch(rng, scene))
            return crop.crop_image(image), *_build_class_targets("no switch", open_weight=not switches)
        switch = rng.choice(switches)
        left, right = (scene.paths[rng.choice(indices)] for indices in split_branches(scene, switch))
        crop = _perturb_crop(rng, BladeCrop.between_routes(left, right, rng.uniform(0.35, 0.7)))
        return crop.crop_image(image), *_build_switch_targets(crop, scene, switch, left, right)

    def build_targets(self, window: TrainingWindow) -> tuple[np.ndarray, ...]:
        raise NotImplementedError("the blade networks train on crops along the routes, not on whole frames")

    def compute_losses(self, outputs: Any, targets: list[Tensor], progress: float) -> dict[str, Tensor]:
        class_logits, tip_logits, open_logits = outputs
        is_consistent, target_tips, target_open, open_weight = targets
        log_probabilities = class_logits.log_softmax(dim=1).masked_fill(is_consistent == 0, -torch.inf)
        return {
            "setting": -log_probabilities.logsumexp(dim=1).mean(),
            "tips": -0.3 * (target_tips * tip_logits.log_softmax(dim=1)).sum(dim=1).mean(),
            "open": 5 * functional.binary_cross_entropy_with_logits(open_logits, target_open, open_weight),
        }

    def activate_outputs(self, outputs: Any) -> dict[str, Tensor]:
        class_logits, tip_logits, _ = outputs
        return {"setting": class_logits.softmax(dim=1), "tips": tip_logits.softmax(dim=1)}


class BladeSearchTask(BladesTask):
    """The blade search, which tells whether one route passes a facing switch, without knowing of a branch."""

    rendered_group = None

    def create_sample(self, rng: RandomGenerator, scene: Scene, image: Image, size: Size) -> tuple[np.ndarray, ...]:
        index = rng.randrange(max(len(scene.paths), 1))
        route = scene.paths[index] if scene.paths else _create_default_route(scene)
        crop = _perturb_crop(rng, BladeCrop.along_route(route, rng.log_uniform(*SEARCH_GAUGES_PX)))
        switches = [switch for switch in scene.switches if index in switch.paths and len(switch.paths) > 1]
        switches = [switch for switch in switches if switch.point[1] > crop.rows[0]]
        readable = [switch for switch in switches if crop.rows[SEARCH_MARGIN_ROWS] < switch.point[1] < crop.rows[-1]]
        if not readable:
            label = "ignored" if switches else "no switch"
            return crop.crop_image(image), *_build_class_targets(label, open_weight=not scene.switches)
        switch = max(readable, key=lambda switch: switch.point[1])
        left, right = (scene.paths[indices[0]] for indices in split_branches(scene, switch))
        return crop.crop_image(image), *_build_switch_targets(crop, scene, switch, left, right)


def _build_class_targets(label: str | None, open_weight: float = 0.0) -> list[np.ndarray]:
    return [
        np.array(CONSISTENT_CLASSES[label], np.float32),
        np.zeros(HEIGHT, np.float32),
        np.zeros((2, HEIGHT // STRIDE), np.float32),
        np.full((1, 1), open_weight, np.float32),
    ]


def _build_switch_targets(crop: BladeCrop, scene: Scene, switch: Switch, left: Path, right: Path) -> list[np.ndarray]:
    # Another switch may have an open blade in the crop too.
    is_open_known = len(scene.switches) == 1 and switch.set is not None
    is_consistent, tips, is_open, open_weight = _build_class_targets(switch.set, is_open_known)
    if switch.set is None:
        # A label without a side need not have its point at the tips.
        return [is_consistent, tips, is_open, open_weight]
    toe_row = crop.to_crop_row(switch.point[1])
    heel_row = crop.to_crop_row(find_divergence_row([left, right], HEEL_GAUGES))
    rows = np.arange(HEIGHT)
    # The last row represents tips that lie below the image.
    tip_row = toe_row if are_tips_visible(scene, switch) else HEIGHT - 1
    tips[:] = np.exp(-0.5 * ((rows - tip_row) / TIP_SIGMA_ROWS) ** 2)
    is_on_blade = (rows >= heel_row - 1) & (rows <= toe_row + 1)
    is_open[int(switch.set == "right")] = is_on_blade.reshape(-1, STRIDE).mean(axis=1)
    return [is_consistent, tips / tips.sum(), is_open, open_weight]


def _create_default_route(scene: Scene) -> Path:
    """Returns the first route or track, or a straight route up the center of an image that has neither."""
    if lines := scene.paths or scene.tracks:
        return Path(lines[0].left, lines[0].right)
    return Path(*np.array([[[0.3, 1], [0.49, 0.3]], [[0.7, 1], [0.51, 0.3]]]) * (scene.width, scene.height))


def _sample_false_switch(rng: RandomGenerator, scene: Scene) -> BladeCrop:
    """Returns a crop where a false route leaves a true one, nearer than any true switch."""
    route = _create_default_route(scene)
    rows = route.left[:, 1]
    far_row = max([rows[-1], *(switch.point[1] for switch in scene.switches)])
    divergence_row = far_row + (rows[0] - far_row) * rng.log_uniform(0.02, 0.5)
    gauges_px = route.right[:, 0] - route.left[:, 0]
    # Like that of a real branch, the offset is quadratic in the distance from the toe.
    distances = np.interp(divergence_row, rows[::-1], gauges_px[::-1]) / np.maximum(gauges_px, 1)
    toe_distance = rng.uniform(0.3, 0.9)
    offsets = np.zeros_like(route.left)
    offsets[:, 0] = rng.sample_sign() * 0.5 * gauges_px * ((distances - toe_distance).clip(0) / (1 - toe_distance)) ** 2
    return BladeCrop.between_routes(route, Path(route.left + offsets, route.right + offsets))


def _perturb_crop(rng: RandomGenerator, crop: BladeCrop) -> BladeCrop:
    def sample_noise(sigma: float) -> Array:
        knots = [rng.gauss(0, sigma) for _ in range(rng.randint(2, 7))]
        return np.interp(np.linspace(0, len(knots) - 1, HEIGHT), np.arange(len(knots)), knots)

    # The decoder often joins two routes late, which biases the far end of the crop towards one of them.
    bias = rng.gauss(0, 0.06) * np.linspace(1, 0, HEIGHT) ** rng.uniform(2, 8)
    centers = crop.centers + crop.gauges_px * (sample_noise(0.018) + bias) + sample_noise(0.4)
    gauges_px = crop.gauges_px * np.exp(rng.gauss(0, 0.025) + sample_noise(0.02))
    return replace(crop, centers=centers, gauges_px=gauges_px)
