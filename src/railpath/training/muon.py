"""The Muon optimizer for convolution kernels: Nesterov momentum with an orthogonalized update.

It converges in fewer steps than AdamW. `torch.optim.Muon` accepts only two-dimensional parameters.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Returns `matrix` with all singular values near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: Iterable[Tensor], lr: float, weight_decay: float, precision: torch.dtype) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})
        self.precision = precision

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.grad is None:
                    continue
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                momentum.lerp_(kernel.grad, 0.05)
                nesterov = kernel.grad.lerp(momentum, 0.95)
                matrix = nesterov.flatten(1).to(self.precision)  # (outputs, inputs × kernel cells)
                update = _orthogonalize_matrix(matrix).reshape(kernel.shape)
                # Scaled to the size of an AdamW step, so that both share one learning rate.
                step_size = group["lr"] * 0.2 * max(matrix.shape) ** 0.5
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update, alpha=step_size)
