"""The default network: a residual U-Net of 3×3 convolutions, which CPUs run and train fastest."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Widths(NamedTuple):
    """Channel counts. The number in a name is the stride; `hidden` is the inner width of the residual blocks."""

    stem: int = 32
    encoder4: int = 32
    encoder8: int = 64
    hidden8: int = 64
    encoder16: int = 96
    hidden16: int = 96
    encoder32: int = 128
    hidden32: int = 128
    decoder16: int = 96
    decoder8: int = 64
    decoder4: int = 32
    shape_maps: int = 5


def _build_conv_norm(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = dilation * (kernel - 1) // 2 if stride < 4 else (kernel - stride) // 2
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def _build_conv_relu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return _build_conv_norm(inputs, outputs, kernel, stride, dilation).append(nn.ReLU(inplace=True))


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, hidden_channels: int | None = None, dilation: int = 1) -> None:
        super().__init__()
        hidden_channels = hidden_channels or channels
        self.first = _build_conv_relu(channels, hidden_channels, dilation=dilation)
        self.second = _build_conv_norm(hidden_channels, channels, dilation=dilation)
        nn.init.constant_(self.second.get_parameter("1.weight"), 0.3)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.second(self.first(features)), inplace=True)


class DecoderBlock(nn.Module):
    """Upsamples by two and adds the encoder's skip connection."""

    def __init__(self, inputs: int, skip_channels: int, outputs: int) -> None:
        super().__init__()
        self.match = _build_conv_norm(inputs, skip_channels, 1)
        self.merge = _build_conv_relu(skip_channels, outputs)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        return self.merge(functional.interpolate(self.match(features), scale_factor=2.0) + skip)


def _build_encoder_stage(inputs: int, outputs: int, hidden: int, dilations: tuple[int, ...] = (1,)) -> nn.Sequential:
    downsampling = _build_conv_relu(inputs, outputs, stride=2)
    return nn.Sequential(downsampling, *(ResidualBlock(outputs, hidden, dilation) for dilation in dilations))


class Compact(nn.Module):
    """Maps RGB bytes (N, H, W, 3), with H and W multiples of 32, to the logits of the two arrays of `Maps`.

    Args:
        channels: Channel counts of the stem, and of the encoder at strides 4 and 8.
        dilations: One for each residual block at stride 32.
        shape_maps: Channel count of the second output.
        widths: Overrides fields of `Widths`, for a pruned network.
    """

    def __init__(
        self,
        channels: tuple[int, int, int] = (32, 32, 64),
        dilations: tuple[int, ...] = (1, 2, 3),
        shape_maps: int = 5,
        widths: Mapping[str, int] = {},
    ) -> None:
        super().__init__()
        self.widths = sizes = Widths(*channels, hidden8=channels[2], shape_maps=shape_maps)._replace(**widths)
        stem = _build_conv_relu(3, sizes.stem, 6, 4)
        self.down4 = nn.Sequential(stem, _build_conv_relu(sizes.stem, sizes.encoder4))
        self.down8 = _build_encoder_stage(sizes.encoder4, sizes.encoder8, sizes.hidden8)
        self.down16 = _build_encoder_stage(sizes.encoder8, sizes.encoder16, sizes.hidden16)
        # The dilations extend the receptive field to both rails of a track that is wider than half of the image.
        self.down32 = _build_encoder_stage(sizes.encoder16, sizes.encoder32, sizes.hidden32, dilations)
        self.up16 = DecoderBlock(sizes.encoder32, sizes.encoder16, sizes.decoder16)
        self.up8 = DecoderBlock(sizes.decoder16, sizes.encoder8, sizes.decoder8)
        self.up4 = DecoderBlock(sizes.decoder8, sizes.encoder4, sizes.decoder4)
        self.head = nn.Conv2d(sizes.decoder4, 8 + sizes.shape_maps, 3, padding=1)
        with torch.no_grad():
            # All ridge maps start near probability 0. The other five are AREA, AUX and the three regressions.
            self.head.get_parameter("bias").fill_(-4)[8:13] = torch.tensor([-2, -2, 0, 0, 0])

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        # The square root raises the contrast of rails in shadow.
        normalized = (images.float().sqrt() * 0.25 - 2.4).permute(0, 3, 1, 2)
        skip4 = self.down4(normalized)  # (N, encoder4, H/4, W/4)
        skip8 = self.down8(skip4)
        skip16 = self.down16(skip8)
        features = self.up16(self.down32(skip16), skip16)
        features = self.up4(self.up8(features, skip8), skip4)
        lines, shape = self.head(features).float().tensor_split([8], dim=1)
        return functional.pixel_shuffle(lines, 2), shape  # (N, 2, H/2, W/2), (N, shape_maps, H/4, W/4)
