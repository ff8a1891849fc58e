"""The training task of TPE-Net."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
import torch
from torch import Tensor, nn

from railpath.errors import InputError
from railpath.geometry.rasterization import rasterize_class_map
from railpath.models.tpenet import targets as tpenet_targets
from railpath.models.tpenet.classes import CLASS_OF_RAILSEM19
from railpath.models.tpenet.losses import compute_tpenet_loss
from railpath.models.tpenet.network import TPENet
from railpath.structures.arrays import Size
from railpath.training.tasks.base import Task
from railpath.training.transforms.crops import TrainingWindow


class TPENetTask(Task):
    @property
    def window_sizes(self) -> tuple[Size, ...]:
        return (320, 192), (320, 192), (448, 224)

    def create_network(self) -> nn.Module:
        return TPENet(self.metadata.settings["classes"], self.metadata.settings["channels"])

    def build_targets(self, window: TrainingWindow) -> tuple[np.ndarray, ...]:
        scene = window.scene
        settings = self.metadata.settings
        tracks = scene.tracks or scene.paths
        size = (scene.width, scene.height)
        classes = rasterize_class_map(tracks, size)
        known = window.valid_mask
        if scene.extra.get("partial") or (scene.paths and not scene.tracks):
            # With partial labels, the background may contain tracks.
            labelled = (classes > 0).view(np.uint8)
            known = known & cv2.dilate(labelled, np.ones((9, 25), np.uint8))
        if "mask" in scene.extra:
            mask = window.crop_image(_read_mask(Path(scene.extra["mask"])))
            classes = mask if settings["classes"] == 19 else tpenet_targets.merge_railsem19_classes(mask)
        elif settings["classes"] == 19:
            # Without a mask only the track's own classes are known.
            classes = np.array([tpenet_targets.IGNORE_INDEX, 12, 17], np.uint8)[classes]
        classes[(known == 0) | (classes >= settings["classes"])] = tpenet_targets.IGNORE_INDEX
        return classes, tpenet_targets.build_regression_maps(tracks, size, settings["channels"]), known

    def compute_losses(self, outputs: Any, targets: list[Tensor], progress: float) -> dict[str, Tensor]:
        return compute_tpenet_loss(outputs[0], outputs[1], *targets)

    def activate_outputs(self, outputs: Any) -> dict[str, Tensor]:
        logits, regression = outputs
        probabilities = logits.softmax(dim=1)
        if self.metadata.settings["classes"] == 19:
            sums = []
            for merged_class in range(3):
                members = [index for index, merged in enumerate(CLASS_OF_RAILSEM19) if merged == merged_class]
                sums.append(probabilities[:, members].sum(dim=1))
            probabilities = torch.stack(sums, dim=1)
        return {"classes": probabilities, "regression": regression}


def _read_mask(file: Path) -> np.ndarray:
    try:
        with PIL.Image.open(file) as mask:
            return np.asarray(mask.getchannel(0))
    except OSError as error:
        raise InputError(f"{file}: {error.strerror or error}") from None
