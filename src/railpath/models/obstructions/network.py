"""DINOv2-S (Meta AI, Apache-2.0), frozen, and a convolutional head for each view on four of its blocks."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from railpath.geometry.route_strip import STRIP_SIZE
from railpath.models.obstructions.channels import OVERHEAD_CLASSES, STRIDE

ENCODER_NAME = "vit_small_patch14_dinov2.lvd142m"
ENCODER_WIDTH = 384
PATCH_PX = 14
HEAD_WIDTH = 128
TAPPED_BLOCKS = (1, 3, 5, 7)
"""The encoder is truncated after the last of them."""


class Int8Linear(nn.Module):
    """A frozen linear layer whose weight is stored in 8 bits, with one scale for each output. It computes in float."""

    weight: Tensor
    scale: Tensor
    bias: Tensor

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        scale = layer.weight.detach().abs().amax(dim=1, keepdim=True) / 127 + 1e-12
        self.register_buffer("weight", (layer.weight.detach() / scale).round().to(torch.int8))
        self.register_buffer("scale", scale)
        self.register_buffer("bias", layer.bias.detach())

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.linear(tokens, self.weight.float() * self.scale, self.bias)


class Head(nn.Sequential):
    """Patch features (N, C, H/14, W/14) to logits (N, classes, H/2, W/2)."""

    def __init__(self, input_channels: int, class_count: int) -> None:
        upscale_factor = PATCH_PX // STRIDE
        super().__init__(
            nn.Dropout2d(0.2),
            nn.Conv2d(input_channels, HEAD_WIDTH, 1),
            nn.GELU(),
            nn.Conv2d(HEAD_WIDTH, HEAD_WIDTH, 3, padding=1),
            nn.GELU(),
            nn.Conv2d(HEAD_WIDTH, HEAD_WIDTH, 3, padding=2, dilation=2),
            nn.GELU(),
            nn.Conv2d(HEAD_WIDTH, class_count * upscale_factor**2, 1),
            nn.PixelShuffle(upscale_factor),
        )
        nn.init.constant_(self.get_parameter("7.bias"), -3.0)


class ObstructionNetwork(nn.Module):
    """RGB bytes (N, 336, 168, 3) to logits (N, 5, 168, 84), and the last block's features (N, 384, 24, 12)."""

    def __init__(self, pretrained: bool = False, tapped_blocks: tuple[int, ...] = TAPPED_BLOCKS) -> None:
        """With `pretrained`, the encoder's weights are downloaded from the Hugging Face hub."""
        super().__init__()
        self.tapped_blocks = tapped_blocks
        self.encoder: nn.Module = timm.create_model(ENCODER_NAME, pretrained=pretrained, img_size=STRIP_SIZE[::-1])
        self.encoder.prune_intermediate_layers(list(tapped_blocks), prune_norm=True)  # type: ignore[operator]
        self.encoder.requires_grad_(False)
        for name, layer in list(self.encoder.named_modules()):
            if isinstance(layer, nn.Linear):
                self.encoder.set_submodule(name, Int8Linear(layer))
        self.cab_head = Head(ENCODER_WIDTH * len(tapped_blocks), 1)
        self.overhead_head = Head(ENCODER_WIDTH * len(tapped_blocks), len(OVERHEAD_CLASSES))

    def encode(self, images: Tensor) -> list[Tensor]:
        """Returns the layer-normalized patch features of each tapped block."""
        normalized = ((images.float() - 115) / 58).permute(0, 3, 1, 2)
        block_outputs = self.encoder.forward_intermediates(  # type: ignore[operator]
            normalized, list(self.tapped_blocks), output_fmt="NLC", intermediates_only=True
        )
        grid_shape = (-1, STRIP_SIZE[1] // PATCH_PX, STRIP_SIZE[0] // PATCH_PX, ENCODER_WIDTH)
        return [
            functional.layer_norm(tokens, (ENCODER_WIDTH,)).reshape(grid_shape).permute(0, 3, 1, 2)
            for tokens in block_outputs
        ]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        block_features = self.encode(images)
        features = torch.cat(block_features, dim=1)
        logits = torch.cat([self.cab_head(features), self.overhead_head(features)], dim=1)
        return logits.float(), block_features[-1]
