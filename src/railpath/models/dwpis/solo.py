"""The instance branch, SOLOv2 (section 3.1): each grid cell predicts a score and a mask kernel."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from railpath.models.dwpis.grids import GRIDS
from railpath.models.layers import resize_maps


@dataclass(frozen=True)
class SoloWidths:
    pyramid: int
    tower: int
    tower_depth: int
    mask: int
    kernel: int
    groups: int


STANDARD = SoloWidths(pyramid=256, tower=512, tower_depth=4, mask=128, kernel=256, groups=32)
NARROW = SoloWidths(pyramid=32, tower=32, tower_depth=2, mask=32, kernel=32, groups=4)


def _build_conv_block(inputs: int, outputs: int, groups: int, kernel: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(groups, outputs), nn.ReLU(inplace=True))


def _build_conv_stack(inputs: int, outputs: int, groups: int, depth: int) -> nn.Sequential:
    stack = nn.Sequential(_build_conv_block(inputs, outputs, groups))
    for _ in range(depth - 1):
        stack.append(_build_conv_block(outputs, outputs, groups))
    return stack


def append_coordinates(maps: Tensor) -> Tensor:
    """CoordConv: two more channels, which hold x and y from -1 to 1."""
    ys = _create_coordinates(maps.shape[2], maps)
    xs = _create_coordinates(maps.shape[3], maps)
    blank = torch.zeros_like(maps[:, :1])
    return torch.cat([maps, blank + xs, blank + ys[:, None]], dim=1)


def _create_coordinates(count: int, reference: Tensor) -> Tensor:
    steps = torch.arange(count, device=reference.device).float()
    last = steps[-1:].clamp(min=1)
    return (2 * steps / last - 1).to(reference.dtype)


class FeaturePyramid(nn.Module):
    """FPN: levels of strides 4 to 32 become P2 to P6."""

    def __init__(self, inputs: list[int], width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(nn.Conv2d(channels, width, 1) for channels in inputs)
        self.smoothers = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in inputs)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        merged = [lateral(level) for lateral, level in zip(self.laterals, levels)]
        for index in reversed(range(len(merged) - 1)):
            coarser = nn.functional.interpolate(merged[index + 1], merged[index].shape[2:])
            merged[index] = merged[index] + coarser
        pyramid = [smoother(level) for smoother, level in zip(self.smoothers, merged)]
        return [*pyramid, pyramid[-1][:, :, ::2, ::2]]


class MaskFeatures(nn.Module):
    """P2 to P5, each brought to stride 4 by repeated convolution and upsampling, and summed."""

    def __init__(self, widths: SoloWidths) -> None:
        super().__init__()
        self.paths = nn.ModuleList()
        for level in range(4):
            coordinates = 2 if level == 3 else 0
            path = _build_conv_stack(widths.pyramid + coordinates, widths.mask, widths.groups, depth=max(level, 1))
            self.paths.append(path)
        self.last = _build_conv_block(widths.mask, widths.kernel, widths.groups, 1)

    def forward(self, pyramid: list[Tensor]) -> Tensor:
        total = self.paths[0](pyramid[0])
        for level in (1, 2, 3):
            maps = append_coordinates(pyramid[level]) if level == 3 else pyramid[level]
            for step, unit in enumerate(self.paths[level].children(), 1):
                maps = resize_maps(unit(maps), pyramid[level - step].shape[2:])
            total = total + maps
        return self.last(total)


class Solo(nn.Module):
    def __init__(self, inputs: list[int], widths: SoloWidths) -> None:
        super().__init__()
        self.pyramid = FeaturePyramid(inputs, widths.pyramid)
        self.mask_features = MaskFeatures(widths)
        self.category_tower = _build_conv_stack(widths.pyramid, widths.tower, widths.groups, widths.tower_depth)
        self.kernel_tower = _build_conv_stack(widths.pyramid + 2, widths.tower, widths.groups, widths.tower_depth)
        self.category_head = nn.Conv2d(widths.tower, 1, 3, padding=1)
        self.kernel_head = nn.Conv2d(widths.tower, widths.kernel, 3, padding=1)
        # Each cell starts with an instance probability of 0.01.
        for head, bias in ((self.category_head, -math.log(99)), (self.kernel_head, 0)):
            nn.init.normal_(head.weight, std=0.01)
            nn.init.constant_(head.get_parameter("bias"), bias)

    def forward(self, levels: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Category logits (N, cells), kernels (N, cells, D) and mask features (N, D, H/4, W/4)."""
        pyramid = self.pyramid(levels)
        halved = resize_maps(pyramid[0], pyramid[1].shape[2:])
        doubled = resize_maps(pyramid[4], pyramid[3].shape[2:])
        categories = []
        kernels = []
        for level, side in zip([halved, *pyramid[1:4], doubled], GRIDS):
            grid = resize_maps(level, (side, side))
            category = self.category_head(self.category_tower(grid))  # (N, 1, side, side)
            categories.append(category.flatten(1))
            kernel = self.kernel_head(self.kernel_tower(append_coordinates(grid)))  # (N, D, side, side)
            kernels.append(kernel.flatten(2).transpose(1, 2))
        logits = torch.cat(categories, dim=1).float()
        return logits, torch.cat(kernels, dim=1), self.mask_features(pyramid)
