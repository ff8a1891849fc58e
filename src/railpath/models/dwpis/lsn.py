"""The skeleton branch, AdaLSN with one fixed architecture (section 3.2)."""

import torch
from torch import Tensor, nn

from railpath.models.layers import resize_maps

UnitLayout = tuple[tuple[int, int, int], ...]
"""For each node: its kernel, its dilation, and the earlier node that it reads."""
DEEP_UNIT: UnitLayout = ((3, 1, 0), (3, 2, 1), (3, 4, 2), (1, 1, 0))
SHALLOW_UNIT: UnitLayout = ((3, 1, 0),)
FUSED_GAIN = 8
"""Lets a short run reach the logit of 16 that the paper's threshold asks for."""


class LinearSpanUnit(nn.Module):
    """A small graph whose output is the sum of all its nodes, the input included."""

    def __init__(self, channels: int, nodes: UnitLayout) -> None:
        super().__init__()
        self.sources = [source for _, _, source in nodes]
        self.operators = nn.ModuleList(
            nn.Conv2d(channels, channels, kernel, padding=dilation * (kernel // 2), dilation=dilation)
            for kernel, dilation, _ in nodes
        )

    def forward(self, features: Tensor) -> Tensor:
        nodes = [features]
        for operator, source in zip(self.operators, self.sources):
            nodes.append(operator(nodes[source].relu()))
        return sum(nodes[1:], features)


class LinearSpanPyramid(nn.Module):
    def __init__(self, inputs: list[int], channels: int) -> None:
        super().__init__()
        self.sides = nn.ModuleList(nn.Conv2d(count, channels, 1) for count in inputs)
        self.links = nn.ModuleList(nn.Conv2d(2 * channels, channels, 1) for _ in inputs[:-1])
        layouts = [SHALLOW_UNIT] * 2 + [DEEP_UNIT] * 3
        self.units = nn.ModuleList(LinearSpanUnit(channels, layout) for layout in layouts)
        self.fusion = LinearSpanUnit(channels, SHALLOW_UNIT)
        self.heads = nn.ModuleList(nn.Conv2d(channels, 1, 1) for _ in range(6))
        self.gains = (FUSED_GAIN, 1, 1, 1, 1, 1)
        for head, gain in zip(self.heads, self.gains):
            nn.init.normal_(head.get_parameter("weight"), std=0.05 / gain)
            nn.init.constant_(head.get_parameter("bias"), -3 / gain)

    def forward(self, levels: list[Tensor]) -> Tensor:
        """Logits (N, 6, H/2, W/2): the fused output, then each unit's from deep to shallow."""
        spans: list[Tensor] = []
        for index in reversed(range(5)):
            side = self.sides[index](levels[index])
            if spans:
                deeper = resize_maps(spans[-1], side.shape[2:])
                joined = torch.cat([side, deeper], dim=1)
                side = self.links[index](joined).relu()
            spans.append(self.units[index](side))
        total = spans[0]
        for span in spans[1:]:
            total = span + resize_maps(total, span.shape[2:])
        fused = self.fusion(total)  # (N, channels, H/2, W/2)
        outputs = []
        for head, gain, span in zip(self.heads, self.gains, [fused, *spans]):
            logits = head(span).float().contiguous()
            outputs.append(resize_maps(logits * gain, total.shape[2:]))
        return torch.cat(outputs, dim=1)
