"""Layers that several networks share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def build_conv_block(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, activation: nn.Module | None = None
) -> nn.Sequential:
    """Convolution, batch norm, and by default ReLU."""
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation or nn.ReLU(inplace=True))


def resize_maps(maps: Tensor, size: Sequence[int], align_corners: bool = False) -> Tensor:
    return functional.interpolate(maps, size=tuple(size), mode="bilinear", align_corners=align_corners)


def normalize_images(images: Tensor) -> Tensor:
    """Converts RGB bytes (N, H, W, 3) to floats (N, 3, H, W), by ImageNet's mean and standard deviation."""
    mean = torch.tensor([123.7, 116.3, 103.5], device=images.device)
    deviation = torch.tensor([58.4, 57.1, 57.4], device=images.device)
    normalized = (images.float() - mean) / deviation
    return normalized.permute(0, 3, 1, 2)
