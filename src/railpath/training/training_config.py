"""The hyperparameters of a training run, and the papers' presets."""

import math
import random
from dataclasses import dataclass, replace
from typing import Literal

from railpath.errors import UsageError
from railpath.structures.arrays import Size
from railpath.structures.scene import Scene


@dataclass(frozen=True)
class TrainingConfig:
    steps: int
    batch_size: int = 12
    learning_rate: float = 2e-3
    seed: int = 0
    optimizer: Literal["muon", "sgd"] = "muon"
    weight_decay: float = 0.1
    schedule: Literal["trapezoidal", "polynomial", "multistep"] = "trapezoidal"
    warmup_steps: int = 150
    max_gradient_norm: float = 5.0
    whole_frame_size: Size | None = None
    """If set, samples are whole images at this size without augmentation, as in the papers."""
    mirror: bool = True
    """Whether whole images are flipped horizontally at random."""
    rendered_fraction: float = 0.5
    """The fraction of samples that are rendered scenes, if the run has both those and labelled images."""
    teacher_weight: float = 0.0
    """The weight of the distillation loss. The loss against the labels has weight 1 - teacher_weight."""
    worker_count: int | None = None
    """The number of DataLoader processes. By default it depends on the core count and the device."""

    def compute_learning_rate(self, step: int) -> float:
        progress = step / self.steps
        decay = {
            "trapezoidal": min(1, (1 - progress) / 0.6),
            "polynomial": (1 - progress) ** 0.9,
            "multistep": 0.1 ** ((progress >= 27 / 36) + (progress >= 33 / 36)),
        }[self.schedule]
        warmup_steps = min(self.warmup_steps, self.steps // 10)
        return self.learning_rate * decay * min((step + 1) / (warmup_steps + 1), 1)


@dataclass(frozen=True)
class Preset:
    """A paper's training procedure."""

    config: TrainingConfig
    epochs: int
    split_sizes: tuple[int, int, int]
    """The paper's training, validation and test image counts. Other data sets are split in proportion."""
    settings: dict[str, str]

    def split_scenes(self, scenes: list[Scene], seed: int) -> tuple[list[Scene], list[Scene], list[Scene]]:
        """Returns the training, validation and test scenes."""
        if len(scenes) < 3:
            raise UsageError(f"the paper's split needs three or more images, but there are {len(scenes)}")
        shuffled = random.Random(seed).sample(scenes, len(scenes))
        scale = len(scenes) / sum(self.split_sizes)
        validation_count, test_count = (max(round(size * scale), 1) for size in self.split_sizes[1:])
        held_out_count = validation_count + test_count
        return shuffled[held_out_count:], shuffled[:validation_count], shuffled[validation_count:held_out_count]

    def create_config(self, image_count: int, batch_size: int | None = None) -> TrainingConfig:
        """Returns `config` with the number of steps that `epochs` passes over `image_count` images take."""
        steps = math.ceil(self.epochs * image_count / (batch_size or self.config.batch_size))
        return replace(self.config, steps=steps)


PAPER_PRESETS = {
    "tpenet": Preset(
        TrainingConfig(
            steps=0,
            batch_size=8,
            learning_rate=0.001,
            optimizer="sgd",
            weight_decay=5e-4,
            schedule="polynomial",
            warmup_steps=0,
            max_gradient_norm=math.inf,
            whole_frame_size=(960, 540),
            mirror=False,
        ),
        epochs=100,
        split_sizes=(6000, 1000, 1500),
        settings={},
    ),
    "dwpis": Preset(
        TrainingConfig(
            steps=0,
            batch_size=6,
            learning_rate=0.01,
            optimizer="sgd",
            weight_decay=1e-4,
            schedule="multistep",
            warmup_steps=500,
            max_gradient_norm=35.0,
            whole_frame_size=(960, 544),
        ),
        epochs=360,
        split_sizes=(2277, 655, 303),
        settings={"backbone": "elan", "epochs": "360"},
    ),
}
