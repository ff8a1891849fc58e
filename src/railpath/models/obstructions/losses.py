"""The obstruction network's loss."""

from torch import Tensor
from torch.nn import functional


def compute_obstruction_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> dict[str, Tensor]:
    """All arguments are (N, channels, H, W). `weights` is 0 where a pixel's class is unknown."""
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, targets, weights)
    probabilities = logits.sigmoid()
    # Dice for each sample, so that a small object counts as much as a large one.
    squared_error = (weights * (probabilities - targets).square()).sum(dim=(2, 3))
    total = (weights * (probabilities.square() + targets.square())).sum(dim=(2, 3))
    return {"cross_entropy": 8 * cross_entropy, "dice": (squared_error / (total + 8)).mean()}
