"""The shared backbone and its attention (section 3.1, figure 3). A backbone has five levels, strides 2 to 32."""

from functools import partial

import torch
from torch import Tensor, nn

from railpath.models.layers import build_conv_block

TIMM_BACKBONES = ("resnet50", "resnet101", "inception_v3")


def apply_simam(features: Tensor, regularizer: float = 1e-4) -> Tensor:
    """Weights each value by its squared distance from its channel's mean. SimAM has no parameters."""
    mean = features.mean(dim=(2, 3), keepdim=True)
    squares = (features - mean).square()
    # Counted as a tensor, so that the exported graph holds for any size.
    cells = torch.ones_like(features[:1, :1]).float().sum()
    variance = squares.sum(dim=(2, 3), keepdim=True) / (cells - 1).clamp(min=1)
    inverse_energy = squares * (0.25 / (variance + regularizer)) + 0.5
    return features * torch.sigmoid(inverse_energy)


class Elan(nn.Module):
    """Two 1×1 branches, one of which continues through two 3×3 stacks. All four outputs are concatenated."""

    def __init__(self, inputs: int, hidden: int, outputs: int, depth: int, unit: partial[nn.Sequential]) -> None:
        super().__init__()
        self.short = unit(inputs, hidden, 1)
        self.long = unit(inputs, hidden, 1)
        self.stacks = nn.ModuleList()
        for _ in range(2):
            units = [unit(hidden, hidden) for _ in range(depth)]
            self.stacks.append(nn.Sequential(*units))
        self.join = unit(4 * hidden, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        parts = [self.short(features), self.long(features)]
        for stack in self.stacks:
            parts.append(stack(parts[-1]))
        return self.join(torch.cat(parts, dim=1))


class PoolAndStride(nn.Module):
    """YOLOv7's downsampling: half of the channels by pooling, and half by a strided convolution."""

    def __init__(self, channels: int, unit: partial[nn.Sequential]) -> None:
        super().__init__()
        half = channels // 2
        self.pooled = nn.Sequential(nn.MaxPool2d(2), unit(channels, half, 1))
        self.strided = nn.Sequential(unit(channels, half, 1), unit(half, half, stride=2))

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([self.strided(features), self.pooled(features)], dim=1)


class FeatureStages(nn.ModuleList):
    def forward(self, features: Tensor) -> list[Tensor]:
        levels = []
        for stage in self:
            features = stage(features)
            levels.append(features)
        return levels


def build_full_elan() -> tuple[nn.Module, list[int]]:
    unit = partial(build_conv_block, activation=nn.SiLU())
    stem = nn.Sequential(unit(3, 32), unit(32, 64, stride=2), unit(64, 64))
    first = nn.Sequential(unit(64, 128, stride=2), Elan(128, 64, 256, 2, unit))
    stages = FeatureStages([stem, first])
    for inputs, hidden, outputs in ((256, 128, 512), (512, 256, 1024), (1024, 256, 1024)):
        halving = PoolAndStride(inputs, unit)
        stages.append(nn.Sequential(halving, Elan(inputs, hidden, outputs, 2, unit)))
    return stages, [64, 256, 512, 1024, 1024]


def build_narrow_elan() -> tuple[nn.Module, list[int]]:
    """YOLOv7-tiny's layout, with fewer channels where the maps are large."""
    unit = partial(build_conv_block, activation=nn.LeakyReLU(0.1, inplace=True))
    first = nn.Sequential(unit(16, 32, stride=2), Elan(32, 16, 32, 1, unit))
    stages = FeatureStages([unit(3, 16, stride=2), first])
    for inputs in (32, 64, 128):
        elan = Elan(inputs, inputs, 2 * inputs, 1, unit)
        stages.append(nn.Sequential(nn.MaxPool2d(2), elan))
    return stages, [16, 32, 64, 128, 256]


def build_backbone(name: str, pretrained: bool = False) -> tuple[nn.Module, list[int]]:
    """Returns the module and the channel count of each of its levels."""
    if name not in TIMM_BACKBONES:
        return {"elan": build_full_elan, "narrow": build_narrow_elan}[name]()
    import timm

    module = timm.create_model(name, pretrained=pretrained, features_only=True)
    return module, module.feature_info.channels()  # type: ignore[operator, union-attr]
