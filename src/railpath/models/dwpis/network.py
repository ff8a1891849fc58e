"""Both branches on one backbone (section 3.3, figure 4)."""

from torch import Tensor, nn

from railpath.models.dwpis import solo
from railpath.models.dwpis.backbone import apply_simam, build_backbone
from railpath.models.dwpis.lsn import LinearSpanPyramid
from railpath.models.layers import normalize_images, resize_maps


class DWPIS(nn.Module):
    """RGB bytes (N, H, W, 3) to `category`, `kernels` and `features`, and to `skeleton`, as its branches allow."""

    def __init__(
        self, name: str = "elan", attention: bool = True, branches: str = "both", pretrained: bool = False
    ) -> None:
        super().__init__()
        self.backbone, channels = build_backbone(name, pretrained)
        self.attention = attention
        widths = solo.NARROW if name == "narrow" else solo.STANDARD
        span_channels = 16 if name == "narrow" else 32
        self.instances = solo.Solo(channels[1:], widths) if branches != "skeleton" else None
        self.skeleton = LinearSpanPyramid(channels, span_channels) if branches != "instance" else None

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        height, width = images.shape[1:3]
        # ELAN concatenates a pooled and a strided map, so every level needs an even width and height.
        padding = (0, -width % 32, 0, -height % 32)
        padded = nn.functional.pad(normalize_images(images), padding)
        levels = self.backbone(padded)  # Strides 2 to 32.
        if self.attention:
            levels = [apply_simam(level) for level in levels]
        outputs = {}
        if self.instances is not None:
            category, kernels, features = self.instances(levels[1:])
            outputs = {
                "category": category,
                "kernels": kernels,
                "features": _crop_to_stride(features, height, width, 4),
            }
        if self.skeleton is not None:
            outputs["skeleton"] = _crop_to_stride(self.skeleton(levels), height, width, 2)
        return outputs


def _crop_to_stride(maps: Tensor, height: int, width: int, stride: int) -> Tensor:
    """Removes the padding, and first resizes maps that Inception's unpadded convolutions left too small."""
    rows = (height + -height % 32) // stride
    columns = (width + -width % 32) // stride
    if maps.shape[2:] != (rows, columns):
        maps = resize_maps(maps, (rows, columns))
    return maps[:, :, : height // stride, : width // stride]
