"""Equations 2 to 5."""

import torch
from torch import Tensor
from torch.nn import functional

from railpath.models.tpenet.targets import IGNORE_INDEX

TOP_K_FRACTION = 8192 / (960 * 540)
"""The paper's K, as a fraction of its image's pixels."""
LOSS_THRESHOLD = 0.3


def compute_bootstrapped_cross_entropy(logits: Tensor, classes: Tensor, min_pixel_count: int | None = None) -> Tensor:
    """Equation 2: for each image, the mean over pixels above the threshold, or over the K hardest if fewer are."""
    losses = functional.cross_entropy(logits, classes.long(), ignore_index=IGNORE_INDEX, reduction="none")
    losses = losses.flatten(1)  # (N, pixels)
    pixel_count = losses.shape[1]
    min_pixel_count = min_pixel_count or max(round(TOP_K_FRACTION * pixel_count), 1)
    min_pixel_count = min(min_pixel_count, pixel_count)
    means = []
    for pixels in losses:
        is_hard = pixels > LOSS_THRESHOLD
        if is_hard.sum() > min_pixel_count:
            means.append((pixels * is_hard).sum() / is_hard.sum())
        else:
            means.append(pixels.topk(min_pixel_count).values.mean())
    return torch.stack(means).mean()


def compute_tpenet_loss(
    logits: Tensor, regression: Tensor, classes: Tensor, maps: Tensor, known: Tensor
) -> dict[str, Tensor]:
    """The terms of equation 4 or 5. `known` (N, H, W) is 0 at unlabelled pixels."""
    errors = (regression - maps).abs() * known[:, None]  # (N, channels, H, W)
    errors = errors.mean(dim=(0, 2, 3))  # Equation 3, for each channel.
    segmentation = {"segmentation": compute_bootstrapped_cross_entropy(logits, classes)}
    if len(errors) == 1:
        return segmentation | {"regression": 0.4 * errors[0]}
    return segmentation | {"probability": 20 * errors[0], "distances": 0.2 * errors[1:].mean()}
