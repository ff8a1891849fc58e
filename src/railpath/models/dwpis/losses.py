"""Equations 1, 2 and 4."""

import math

import torch
from torch import Tensor
from torch.nn import functional

MASK_WEIGHT = 3.0
FOCAL_ALPHA = 0.25
FOCAL_GAMMA = 2


def compute_dice_loss(probabilities: Tensor, target: Tensor, power: int = 2) -> Tensor:
    """Returns the loss for each row of two (rows, pixels) tensors."""
    intersection = (probabilities * target).sum(dim=1)
    total = (probabilities**power).sum(dim=1) + (target**power).sum(dim=1)
    return 1 - 2 * intersection / (total + 0.002)


def compute_focal_loss(logits: Tensor, target: Tensor) -> Tensor:
    errors = (logits.sigmoid() - target).abs()
    balance = torch.where(target > 0, FOCAL_ALPHA, 1 - FOCAL_ALPHA)
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return (balance * errors**FOCAL_GAMMA * cross_entropy).sum()


def compute_instance_loss(
    outputs: dict[str, Tensor], masks: Tensor, assignments: Tensor, is_complete: Tensor
) -> Tensor:
    """Equation 1.

    Args:
        outputs: The network's outputs.
        masks: (N, instances, H/4, W/4).
        owners: (N, instances, cells).
        is_complete: (N,) whether all tracks are labelled. If not, no cell is a negative example.
    """
    positive = assignments.any(dim=1)
    counted = positive | is_complete[:, None]
    losses = []
    for kernels, features, target, assigned in zip(outputs["kernels"], outputs["features"], masks, assignments):
        instance, cell = assigned.nonzero(as_tuple=True)
        logits = kernels[cell] @ features.flatten(1)  # The dynamic 1×1 convolution.
        losses.append(compute_dice_loss(logits.float().sigmoid(), target.flatten(1)[instance]))
    mask_loss = torch.cat(losses).sum() / assignments.sum().clamp(min=1)
    category_loss = compute_focal_loss(outputs["category"][counted], positive[counted].float()) / (positive.sum() + 1)
    return category_loss + MASK_WEIGHT * mask_loss


def compute_skeleton_loss(logits: Tensor, target: Tensor, known: Tensor) -> Tensor:
    """Equation 2: Dice on the fused output and on the five units', where `known` is 1.

    Dice is taken over the batch, since for one image without tracks it is 1 whatever is predicted. The fused
    output uses power 1, which drives its logits to the magnitude that the threshold of equation 3 needs.
    """
    probabilities = (logits.sigmoid().transpose(0, 1) * known).flatten(1)  # (6, the batch's pixels)
    target = (target * known).flatten()[None]
    fused_loss = compute_dice_loss(probabilities[:1], target, power=1).sum()
    units_loss = compute_dice_loss(probabilities[1:], target).sum()
    return fused_loss + units_loss


def compute_skeleton_weight(epoch: float, alpha: float = 36 / 0.9, beta: float = 36) -> float:
    """Equation 4a."""
    return 0.5 + 0.5 * math.tanh((epoch - alpha) / beta / 2)
