"""The training task of DWPIS."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from railpath.models.dwpis import losses as dwpis_losses
from railpath.models.dwpis import targets as dwpis_targets
from railpath.models.dwpis.network import DWPIS
from railpath.training.tasks.base import Task
from railpath.training.transforms import crops
from railpath.training.transforms.crops import TrainingWindow


class DWPISTask(Task):
    @property
    def zoom_sampler(self) -> crops.ZoomSampler:
        return crops.sample_dwpis_tile

    def create_network(self) -> nn.Module:
        settings = self.metadata.settings
        return DWPIS(settings["backbone"], settings["attention"], settings["branches"], settings["pretrained"])

    def build_targets(self, window: TrainingWindow) -> tuple[np.ndarray, ...]:
        masks = dwpis_targets.build_instance_masks(window.scene) * window.valid_mask[2::4, 2::4]
        skeleton = dwpis_targets.build_skeleton_map(window.scene) * window.valid_mask[1::2, 1::2]
        is_complete = np.array(not window.scene.extra.get("partial"))
        # With partial labels, the background may contain tracks.
        on_track = masks.any(axis=0).repeat(2, axis=0).repeat(2, axis=1)
        known = (on_track | is_complete).astype(np.float32)
        return masks, dwpis_targets.assign_grid_cells(masks), is_complete, skeleton, known

    def compute_losses(self, outputs: Any, targets: list[Tensor], progress: float) -> dict[str, Tensor]:
        masks, assignments, is_complete, skeleton, known = targets
        weight = self._select_skeleton_weight(progress)
        terms = {}  # Their sum is equation 4b.
        if "category" in outputs:
            terms["instance"] = (1 - weight) * dwpis_losses.compute_instance_loss(
                outputs, masks, assignments, is_complete
            )
        if "skeleton" in outputs:
            terms["skeleton"] = weight * dwpis_losses.compute_skeleton_loss(outputs["skeleton"], skeleton, known)
        return terms

    def _select_skeleton_weight(self, progress: float) -> float:
        settings = self.metadata.settings
        if settings["branches"] != "both":
            return float(settings["branches"] == "skeleton")
        if settings["weight"] == "fixed":
            return 0.5
        return dwpis_losses.compute_skeleton_weight(progress * settings["epochs"], settings["alpha"], settings["beta"])

    def activate_outputs(self, outputs: Any) -> dict[str, Tensor]:
        return {name: maps[:, 0] if name == "skeleton" else maps for name, maps in outputs.items()}
