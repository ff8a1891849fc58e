"""The interface between the trainer and a network: sampling, targets, losses and output activations."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from railpath.inference.model_file import ModelMetadata
from railpath.inference.registry import MODEL_SPECS
from railpath.randomness import RandomGenerator
from railpath.structures.arrays import Image, Size
from railpath.structures.scene import Scene
from railpath.training.transforms import crops
from railpath.training.transforms.crops import TrainingWindow

DEFAULT_INPUT_PIXELS = 512 * 288


@dataclass
class Task(ABC):
    metadata: ModelMetadata
    quantized: ClassVar[bool] = False
    """Whether the model file computes in 8 bits."""
    augmentation: ClassVar[str | None] = None
    """Its key in `photometric.EFFECT_PROBABILITIES`, if that is not its view."""
    rendered_group: ClassVar[str | None] = None
    """The group of rendered scenes that fine-tuning mixes in, or None for all."""
    crop_size: ClassVar[Size | None] = None
    """Set if the network takes crops of one size from the full-resolution image, and returns no scene."""

    @property
    def finds_tracks(self) -> bool:
        return MODEL_SPECS[self.metadata.model].predictors is not None

    @property
    def zoom_sampler(self) -> crops.ZoomSampler | None:
        """Samples windows like the zoomed crops that detection takes of distant or narrow tracks."""
        return None

    @property
    def window_sizes(self) -> tuple[Size, ...]:
        """Window sizes, used in rotation. Small ones are fast, and large ones give the context that detection has."""
        if self.metadata.view == "cab":
            return (384, 192), (256, 128), (384, 192), (512, 256), (256, 256)
        return (384, 256), (288, 288), (384, 256), (192, 448), (480, 288)

    def register_scenes(self, scenes: list[Scene]) -> None:  # noqa: B027
        """Is called with all training scenes before the first step, for a task that mixes them within a sample."""

    def sample_window(self, rng: RandomGenerator, scene: Scene, size: Size) -> TrainingWindow:
        return crops.sample_random_window(rng, scene, self.metadata.input_pixels, size, self.zoom_sampler)

    def create_sample(self, rng: RandomGenerator, scene: Scene, image: Image, size: Size) -> tuple[np.ndarray, ...]:
        """Returns a random window of `image`, followed by its targets."""
        window = self.sample_window(rng, scene, size)
        return window.crop_image(image), *self.build_targets(window)

    @abstractmethod
    def create_network(self) -> nn.Module: ...

    @abstractmethod
    def build_targets(self, window: TrainingWindow) -> tuple[np.ndarray, ...]: ...

    @abstractmethod
    def compute_losses(self, outputs: Any, targets: list[Tensor], progress: float) -> dict[str, Tensor]:
        """Returns the loss terms to sum. `progress` is the completed fraction of the run."""

    @abstractmethod
    def activate_outputs(self, outputs: Any) -> dict[str, Tensor]:
        """Returns the outputs of the model file, by the names that its decoder reads."""

    def predict_targets(self, teacher: nn.Module, images: Tensor) -> list[Tensor]:
        """Returns the predictions of `teacher` as targets for `losses`. Only a task that can distil overrides this."""
        raise NotImplementedError(f"{type(self).__name__} does not support distillation")


def create_task(metadata: ModelMetadata) -> Task:
    if metadata.role == "survey":
        return resolve_name("railpath.training.tasks.survey_task:SurveyTask")(metadata)
    return resolve_name(MODEL_SPECS[metadata.model].task)(metadata)
