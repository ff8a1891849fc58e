"""FC-HarDNet-70, the encoder and decoder of section II-B and figure 5."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from railpath.models.layers import build_conv_block, resize_maps

STEM = ((16, 2), (24, 1), (32, 2), (48, 1))
"""Channels and stride."""
BLOCKS = ((10, 4, 64), (16, 4, 96), (18, 8, 160), (24, 8, 224), (32, 8, 320))
"""Growth, layers, and the channels after the block."""
MULTIPLIER = 1.7


def list_linked_layers(layer: int) -> list[int]:
    """Layer L reads layer L - 2**i for each 2**i that divides L. Layer 0 is the block's input."""
    return [layer - 2**power for power in range(layer.bit_length()) if layer % 2**power == 0]


def _compute_layer_width(layer: int, growth: int) -> int:
    """Returns an even channel count, which grows by MULTIPLIER for each additional link."""
    channels = growth * MULTIPLIER ** (len(list_linked_layers(layer)) - 1)
    return int(channels + 1) // 2 * 2


class HarDBlock(nn.Module):
    def __init__(self, inputs: int, growth: int, layers: int) -> None:
        super().__init__()
        indices = range(1, layers + 1)
        widths = [inputs] + [_compute_layer_width(index, growth) for index in indices]
        self.layers = nn.ModuleList()
        for index in indices:
            linked = sum(widths[link] for link in list_linked_layers(index))
            self.layers.append(build_conv_block(linked, widths[index]))
        self.kept = [index for index in indices if index % 2 or index == layers]
        self.outputs = sum(widths[index] for index in self.kept)

    def forward(self, features: Tensor) -> Tensor:
        outputs = [features]
        for index, layer in enumerate(self.layers, 1):
            linked = [outputs[link] for link in list_linked_layers(index)]
            concatenated = torch.cat(linked, dim=1) if len(linked) > 1 else linked[0]
            outputs.append(layer(concatenated))
        return torch.cat([outputs[index] for index in self.kept], dim=1)


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        inputs = 3
        self.stem = nn.Sequential()
        for channels, stride in STEM:
            self.stem.append(build_conv_block(inputs, channels, stride=stride))
            inputs = channels
        blocks = []
        for growth, layers, channels in BLOCKS:
            blocks.append(HarDBlock(inputs, growth, layers))
            inputs = channels
        self.blocks = nn.ModuleList(blocks)
        self.transitions = nn.ModuleList()
        for block, (_, _, channels) in zip(blocks, BLOCKS):
            self.transitions.append(build_conv_block(block.outputs, channels, 1))
        self.skip_channels = [block.outputs for block in blocks[:-1]]

    def forward(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        features = self.stem(images)  # (N, 48, H/4, W/4)
        skips: list[Tensor] = []
        for block, transition in zip(self.blocks, self.transitions):
            if skips:
                features = functional.avg_pool2d(features, 2)
            features = block(features)
            skips.append(features)
            features = transition(features)
        return features, skips[:-1]  # (N, 320, H/64, W/64), and strides 4 to 32


class FCHarDNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.halvings = nn.ModuleList()
        self.blocks = nn.ModuleList()
        self.outputs = BLOCKS[-1][2]
        levels = list(zip(self.encoder.skip_channels, BLOCKS))
        for skipped, (growth, layers, _) in reversed(levels):
            concatenated = self.outputs + skipped
            block = HarDBlock(concatenated // 2, growth, layers)
            self.halvings.append(build_conv_block(concatenated, concatenated // 2, 1))
            self.blocks.append(block)
            self.outputs = block.outputs

    def forward(self, images: Tensor) -> Tensor:
        features, skips = self.encoder(images)
        for halving, block, skip in zip(self.halvings, self.blocks, reversed(skips)):
            features = resize_maps(features, skip.shape[2:], align_corners=True)
            features = torch.cat([features, skip], dim=1)
            features = block(halving(features))
        return features  # (N, 48, H/4, W/4)
