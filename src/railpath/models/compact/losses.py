"""The compact model's losses, against labels and against a teacher network."""

import torch
from torch import Tensor
from torch.nn import functional

from railpath.structures.maps import AREA, AUX, CENTER, COS_DOUBLE, LOG_GAUGE, RAIL


def compute_map_loss(logits: Tensor, target: Tensor, weight: Tensor, gain: float) -> Tensor:
    """Returns gain × cross entropy + Dice. The first calibrates the map; the second preserves thin ridges."""
    entropy = functional.binary_cross_entropy_with_logits(logits, target, weight)
    probability = logits.sigmoid()
    squared_error = (weight * (probability - target).square()).sum()
    dice = squared_error / ((weight * (probability.square() + target.square())).sum() + 10)
    return gain * entropy + dice


def compute_compact_loss(
    outputs: tuple[Tensor, Tensor], lines: Tensor, shape: Tensor, weights: Tensor
) -> dict[str, Tensor]:
    """Returns the loss terms. `lines`, `shape` and `weights` are batches of what `build_targets` returns."""
    output_lines, output_shape = (maps.contiguous() for maps in outputs)
    line_weights = functional.interpolate(weights[:, ::3].contiguous(), scale_factor=2.0)
    regression_weights = weights[:, 2:3] / (weights[:, 2].sum() + 10)
    errors = (output_shape[:, LOG_GAUGE:] - shape[:, LOG_GAUGE:]).abs() * regression_weights
    return {
        "center": 1.5 * compute_map_loss(output_lines[:, CENTER], lines[:, CENTER], line_weights[:, 0], 10),
        "rail": compute_map_loss(output_lines[:, RAIL], lines[:, RAIL], line_weights[:, 1], 10),
        "area": 0.5 * compute_map_loss(output_shape[:, AREA], shape[:, AREA], weights[:, 0], 3),
        "aux": 0.4 * compute_map_loss(output_shape[:, AUX], shape[:, AUX], weights[:, 1], 3),
        "gauge": 2 * errors[:, 0].sum(),
        "direction": 0.5 * errors[:, COS_DOUBLE - LOG_GAUGE :].sum(),
    }


def compute_distillation_weights(teacher_lines: Tensor) -> Tensor:
    """Returns the `weights` of `compute_compact_loss` for targets that a teacher predicted.

    Every cell counts. Gauge and direction count near the teacher's centerlines, where the decoder reads them.
    """
    near_center = functional.max_pool2d(teacher_lines[:, CENTER, None], 6, 2, 2)[:, 0]  # (N, H/4, W/4)
    uniform = torch.ones_like(near_center)
    return torch.stack([uniform, uniform, near_center, uniform], dim=1)
