"""The training task of the compact model."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from railpath.models.compact.losses import compute_compact_loss, compute_distillation_weights, compute_map_loss
from railpath.models.compact.network import Compact
from railpath.models.compact.targets import build_junction_map, build_targets
from railpath.structures.maps import AREA, COARSE, JUNCTION, LOG_GAUGE, SIN_DOUBLE
from railpath.training.tasks.base import Task
from railpath.training.transforms import crops
from railpath.training.transforms.crops import TrainingWindow

TEACHER_FLIPS = {"cab": ((), (-1,)), "overhead": ((), (-1,), (-2,), (-1, -2))}
"""For each view, the map axes to flip. The mean prediction over these flips is more accurate than one pass."""


class CompactTask(Task):
    quantized = True

    @property
    def zoom_sampler(self) -> crops.ZoomSampler:
        return crops.sample_far_crop if self.metadata.view == "cab" else crops.sample_survey_tile

    def create_network(self) -> nn.Module:
        return Compact(widths=self.metadata.widths)

    def build_targets(self, window: TrainingWindow) -> tuple[np.ndarray, ...]:
        maps, weights = build_targets(window.scene)
        shape = maps.shape
        if self.metadata.widths.get("shape_maps", JUNCTION) > JUNCTION:
            junctions = window.source_scene.junctions
            junction_map = build_junction_map(
                window.scene, [window.transform_points(junction.point) for junction in junctions]
            )
            # Labels with several tracks and no junctions may omit them.
            is_labelled = bool(junctions) or len(window.source_scene.tracks) < 2
            shape = np.concatenate([shape, [junction_map * shape[AREA]]])
            weights = np.concatenate([weights, [weights[0] * is_labelled]])
        return maps.lines, shape, weights * window.valid_mask[2::COARSE, 2::COARSE]

    def compute_losses(self, outputs: Any, targets: list[Tensor], progress: float) -> dict[str, Tensor]:
        output_lines, output_shape = outputs
        lines, shape, weights = targets
        losses = compute_compact_loss(
            (output_lines, output_shape[:, :JUNCTION]), lines, shape[:, :JUNCTION], weights[:, :4]
        )
        if weights.shape[1] > 4:
            losses["junction"] = 0.5 * compute_map_loss(
                output_shape[:, JUNCTION], shape[:, JUNCTION], weights[:, 4], 30
            )
        return losses

    def activate_outputs(self, outputs: Any) -> dict[str, Tensor]:
        lines, shape = outputs
        parts = [shape[:, :LOG_GAUGE].sigmoid(), shape[:, LOG_GAUGE:JUNCTION]]
        if shape.shape[1] > JUNCTION:
            parts.append(shape[:, JUNCTION:].sigmoid())
        return {"lines": lines.sigmoid(), "shape": torch.cat(parts, dim=1)}

    @torch.no_grad()
    def predict_targets(self, teacher: nn.Module, images: Tensor) -> list[Tensor]:
        """Returns the teacher's maps for `images`, averaged over TEACHER_FLIPS, as targets for `losses`."""
        all_lines = []
        all_shapes = []
        for axes in TEACHER_FLIPS[self.metadata.view]:
            maps = self.activate_outputs(teacher(images.flip([axis - 1 for axis in axes])))
            maps["shape"][:, SIN_DOUBLE] *= (-1) ** len(axes)
            all_lines.append(maps["lines"].flip(axes))
            all_shapes.append(maps["shape"].flip(axes))
        lines = torch.stack(all_lines).mean(dim=0)
        shape = torch.stack(all_shapes).mean(dim=0)
        return [lines, shape, compute_distillation_weights(lines)]
