"""How the obstruction network's heads are trained. Its encoder stays frozen."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from railpath.geometry.route_strip import STRIP_SIZE
from railpath.inference.model_file import WEIGHTS_DIRECTORY
from railpath.io.sources.images import read_image
from railpath.models.obstructions.losses import compute_obstruction_loss
from railpath.models.obstructions.network import ObstructionNetwork
from railpath.randomness import RandomGenerator
from railpath.render.textures import Textures
from railpath.structures.arrays import Image, Size
from railpath.structures.obstacle import OBSTRUCTION_LABEL
from railpath.structures.scene import Scene
from railpath.training.export import load_weights
from railpath.training.tasks.base import Task
from railpath.training.tasks.corridor_samples import sample_site_strips
from railpath.training.tasks.obstruction_samples import sample_cab_strip, sample_overhead_strip
from railpath.training.transforms.crops import TrainingWindow
from railpath.training.transforms.pasting import PasteSources

MIN_CUTOUT_PX = 10

_get_textures = cache(Textures)


@dataclass
class ObstructionTask(Task):
    crop_size = STRIP_SIZE
    augmentation = "none"
    """The strip is augmented after pasting, so that no effect tells a pasted object from its background."""
    _image_files: list[Path] = field(default_factory=list)
    _labelled_boxes: list[tuple[Path, np.ndarray]] = field(default_factory=list)

    @property
    def window_sizes(self) -> tuple[Size, ...]:
        return (STRIP_SIZE,)

    def create_network(self) -> nn.Module:
        """Returns new heads on the shipped encoder, which is DINOv2 as published. Nothing is downloaded."""
        shipped = ObstructionNetwork()
        load_weights(shipped, (WEIGHTS_DIRECTORY / "obstructions.onnx").read_bytes())
        network = ObstructionNetwork()
        network.encoder = shipped.encoder
        return network

    def register_scenes(self, scenes: list[Scene]) -> None:
        self._image_files = [Path(str(scene.source)) for scene in scenes]
        # Rendered objects have outlines, and add nothing to the sprites.
        self._labelled_boxes = [
            (file, obstacle.box.clip(0).astype(int))
            for file, scene in zip(self._image_files, scenes)
            for obstacle in scene.obstacles
            if obstacle.outline is None and obstacle.label != OBSTRUCTION_LABEL
        ]

    def create_sample(self, rng: RandomGenerator, scene: Scene, image: Image, size: Size) -> tuple[np.ndarray, ...]:
        sources = PasteSources(read_image(rng.choice(self._image_files)) if self._image_files else image)
        if self._labelled_boxes:
            file, (left, top, right, bottom) = rng.choice(self._labelled_boxes)
            cutout = read_image(file)[top:bottom, left:right]
            sources = sources._replace(cutout=cutout if min(cutout.shape[:2]) >= MIN_CUTOUT_PX else None)
        # A rendered overhead scene has no masks of crowns or structures, so a site that has them replaces it.
        if scene.view == "overhead" and "trains" in scene.extra:
            for sample in sample_site_strips(f"train {rng.random()}", _get_textures(), sources.photograph):
                return sample
        sample_strip = sample_cab_strip if scene.view == "cab" else sample_overhead_strip
        return sample_strip(rng, scene, image, sources)

    def build_targets(self, window: TrainingWindow) -> tuple[np.ndarray, ...]:
        raise NotImplementedError("the targets of a strip come from `create_sample`")

    def compute_losses(self, outputs: Any, targets: list[Tensor], progress: float) -> dict[str, Tensor]:
        masks, weights = targets
        return compute_obstruction_loss(outputs[0], masks / 255, weights / 255)

    def activate_outputs(self, outputs: Any) -> dict[str, Tensor]:
        logits, features = outputs
        return {"probabilities": logits.sigmoid(), "features": features}
