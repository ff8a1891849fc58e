"""A small classifier that shares its weights between the two rails, so that it is equivariant to mirroring."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from railpath.geometry.blade_crop import HEIGHT, WIDTH
from railpath.models.compact.network import ResidualBlock
from railpath.models.layers import build_conv_block

STRIDE = 4
FEATURES = 64


def _build_row_convolution(input_channels: int, dilation: int) -> nn.Sequential:
    """Returns a convolution along the track."""
    convolution = nn.Conv2d(input_channels, FEATURES, (3, 1), padding=(dilation, 0), dilation=(dilation, 1), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(FEATURES), nn.ReLU(inplace=True))


class Blades(nn.Module):
    """Crops of RGB bytes (N, HEIGHT, WIDTH, 3) to logits.

    They are (N, 3) for left, right and no switch; (N, HEIGHT) for the row of the blade tips; and (N, 2, HEIGHT / 4)
    for an open blade beside the left and the right rail.
    """

    def __init__(self) -> None:
        super().__init__()
        self.rail = nn.Sequential(
            build_conv_block(3, 16, 5, stride=2),
            build_conv_block(16, 32, stride=2),
            ResidualBlock(32),
            nn.Conv2d(32, 32, 3, (1, 2), 1, bias=False),
            nn.BatchNorm2d(32),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, FEATURES, (1, WIDTH // 16), bias=False),
            nn.BatchNorm2d(FEATURES),
            nn.ReLU(inplace=True),
        )
        # A positional embedding of the row.
        self.place = nn.Parameter(torch.zeros(FEATURES, HEIGHT // STRIDE, 1))
        self.compare = _build_row_convolution(2 * FEATURES, 1)
        self.context = nn.ModuleList(_build_row_convolution(FEATURES, dilation) for dilation in (2, 4, 8, 1))
        self.head = nn.Conv2d(FEATURES, 4 + STRIDE, 1)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        levels = (crops.float() + 4).sqrt().permute(0, 3, 1, 2)
        # Normalizing each row removes the effect of shadows.
        levels = levels - levels.mean(dim=(1, 3), keepdim=True)
        levels = levels / (levels.abs().mean(dim=(1, 3), keepdim=True) + 0.3)
        left, right = levels.chunk(2, dim=3)
        halves = torch.cat([left, right.flip(3)]).contiguous(memory_format=torch.channels_last)
        rail_features = self.rail(halves) + self.place  # (2N, FEATURES, HEIGHT / 4, 1)
        opposite_features = torch.cat(rail_features.chunk(2)[::-1])
        features = self.compare(torch.cat([rail_features, opposite_features], dim=1))
        for layer in self.context:
            features = features + layer(features)
        by_rail = torch.stack(self.head(features).float()[..., 0].chunk(2), dim=1)  # (N, 2, 8, HEIGHT / 4)
        is_open, attention, vote, absent = by_rail[:, :, :4].unbind(2)
        weights = functional.softmax(attention.mean(dim=1, keepdim=True), dim=2)
        sides = (weights * vote).sum(dim=2)
        no_switch = (weights * absent).sum(dim=2).mean(dim=1, keepdim=True)
        tips = by_rail[:, :, 4:].mean(dim=1).transpose(1, 2).flatten(1)
        return torch.cat([sides, no_switch], dim=1), tips, is_open
