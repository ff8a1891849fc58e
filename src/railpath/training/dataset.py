"""Training samples. A sample depends only on the seed and its index, so a resumed run gets the same sequence."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from torch.utils.data import Dataset

from railpath.io.sources.images import read_image
from railpath.randomness import RandomGenerator
from railpath.structures.arrays import Size
from railpath.structures.scene import Scene
from railpath.training.tasks.base import Task
from railpath.training.training_config import TrainingConfig
from railpath.training.transforms.crops import crop_whole_frame
from railpath.training.transforms.occlusion import occlude_edges
from railpath.training.transforms.photometric import augment_image

OCCLUSION_PROBABILITY = 0.2
"""That a cab image gets a dashboard or borders."""


@lru_cache(maxsize=8)
def _create_permutation(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


@dataclass
class TrainingDataset(Dataset):
    """Interleaves two lists of scenes by `config.rendered_fraction`. Each scene's `source` is the path of its image."""

    labelled_scenes: list[Scene]
    rendered_scenes: list[Scene]
    task: Task
    config: TrainingConfig

    def __getitem__(self, key: tuple[int, Size]) -> tuple[np.ndarray, ...]:
        """Returns the image and then the task's targets, for a sample index and a window size."""
        index, size = key
        rng = RandomGenerator(f"{self.config.seed} {index}")
        scene = self.select_scene(index)
        image = read_image(Path(str(scene.source)))
        if self.config.whole_frame_size:
            window = crop_whole_frame(scene, size, rng.sample_sign() if self.config.mirror else 1)
            return window.crop_image(image), *self.task.build_targets(window)
        augmentation = self.task.augmentation or scene.view
        if self.task.crop_size:
            # Such a crop is upsampled, so noise and blur must be added at the source resolution.
            return self.task.create_sample(rng, scene, augment_image(rng, image, augmentation), size)
        if scene.view == "cab" and rng.bernoulli(OCCLUSION_PROBABILITY):
            image, scene = occlude_edges(rng, image, scene)
        crop, *targets = self.task.create_sample(rng, scene, image, size)
        return augment_image(rng, crop, augmentation), *targets

    def select_scene(self, index: int) -> Scene:
        fraction = self.config.rendered_fraction
        if not self.labelled_scenes or not self.rendered_scenes:
            fraction = float(bool(self.rendered_scenes))
        rendered_count = math.floor(index * fraction)
        is_rendered = math.floor((index + 1) * fraction) > rendered_count
        scenes = self.rendered_scenes if is_rendered else self.labelled_scenes
        epoch, position = divmod(rendered_count if is_rendered else index - rendered_count, len(scenes))
        return scenes[_create_permutation(len(scenes), self.config.seed, epoch)[position]]
