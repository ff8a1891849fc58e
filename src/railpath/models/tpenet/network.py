"""The segmentation branch and the two designs of the regression branch (section II-B, figure 5)."""

import torch
from torch import Tensor, nn

from railpath.models.layers import normalize_images, resize_maps
from railpath.models.tpenet.hardnet import FCHarDNet

DISTANCE_UNIT_PX = 16.0
"""Distances are predicted in this unit, so that a short run can reach those of a wide track."""


class TPENet(nn.Module):
    """RGB bytes (N, H, W, 3) to class logits (N, classes, H, W) and regression maps (N, channels, H, W).

    One channel is the distance to the nearer rail. Three are the degree of being a track point, and the distances
    to the left and to the right rail.
    """

    def __init__(self, classes: int = 3, channels: int = 1) -> None:
        super().__init__()
        self.body = FCHarDNet()
        self.class_head = nn.Conv2d(self.body.outputs, classes, 1)
        self.center_head = nn.Conv2d(self.body.outputs + classes, 1, 1)
        self.sides_head = nn.Conv2d(self.body.outputs + classes, 2, 1) if channels == 3 else None

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(normalize_images(images))  # (N, 48, H/4, W/4)
        logits = self.class_head(features)
        fused = torch.cat([features, logits.relu()], dim=1)
        center = self.center_head(fused).float()
        if self.sides_head is None:
            regression = center * DISTANCE_UNIT_PX
        else:
            sides_px = self.sides_head(fused).float() * DISTANCE_UNIT_PX
            regression = torch.cat([center, sides_px], dim=1)
        size = images.shape[1:3]
        logits = resize_maps(logits.float().contiguous(), size, align_corners=True)
        regression = resize_maps(regression.contiguous(), size, align_corners=True)
        return logits, regression
