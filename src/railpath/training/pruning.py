"""Structured pruning: initializes a narrower compact network with the most important channels of a trained one."""

from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor

from railpath.models.compact.network import Compact


class Layer(NamedTuple):
    """A convolution `name.0` with its batch norm `name.1`. Tensors that are added share a channel group."""

    name: str
    input_group: str
    output_group: str


@torch.no_grad()
def copy_pruned_weights(source: Compact, target: Compact) -> None:
    """Copies into `target` the highest-ranked channels of `source`. `target` must be no wider in any layer."""
    weights = source.state_dict()
    layers = _list_layers(source)
    importances = _compute_importances(weights, layers)
    indices = {"image": torch.arange(3)}
    for layer in layers:
        channel_count = len(target.get_parameter(f"{layer.name}.0.weight"))
        indices[layer.output_group] = importances[layer.output_group].topk(channel_count).indices.sort().values

    for layer in layers:
        outputs = indices[layer.output_group]
        kernel = f"{layer.name}.0.weight"
        weights[kernel] = weights[kernel][outputs][:, indices[layer.input_group]]
        for statistic in ("weight", "bias", "running_mean", "running_var"):
            key = f"{layer.name}.1.{statistic}"
            weights[key] = weights[key][outputs]
    # Output maps that `source` lacks keep their initial weights.
    for key, trained in (
        ("head.weight", source.head.weight[:, indices["decoder4"]]),
        ("head.bias", weights["head.bias"]),
    ):
        initial = target.get_parameter(key)
        weights[key] = torch.cat([trained, initial[len(trained) :]])[: len(initial)]
    target.load_state_dict(weights)


def _list_layers(network: Compact) -> list[Layer]:
    layers = [Layer("down4.0", "image", "stem"), Layer("down4.1", "stem", "encoder4")]
    for stride, stage in ((8, network.down8), (16, network.down16), (32, network.down32)):
        group = f"encoder{stride}"
        layers.append(Layer(f"down{stride}.0", f"encoder{stride // 2}", group))
        for index in range(1, len(stage)):
            block = f"down{stride}.{index}"
            layers += [Layer(f"{block}.first", group, block), Layer(f"{block}.second", block, group)]
    for stride, input_group in ((16, "encoder32"), (8, "decoder16"), (4, "decoder8")):
        layers.append(Layer(f"up{stride}.match", input_group, f"encoder{stride}"))
        layers.append(Layer(f"up{stride}.merge", f"encoder{stride}", f"decoder{stride}"))
    return layers


def _compute_importances(weights: dict[str, Tensor], layers: list[Layer]) -> dict[str, Tensor]:
    """For each group: the variance of each channel, times the squared norm of the kernels that read it."""
    variances: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
    sensitivities = defaultdict(lambda: torch.zeros(()), decoder4=weights["head.weight"].square().sum(dim=(0, 2, 3)))
    for layer in layers:
        scale = weights[f"{layer.name}.1.weight"]
        gain = scale / (weights[f"{layer.name}.1.running_var"] + 1e-5).sqrt()
        kernel = weights[f"{layer.name}.0.weight"] * gain[:, None, None, None]
        variances[layer.output_group] = variances[layer.output_group] + scale.square()
        sensitivities[layer.input_group] = sensitivities[layer.input_group] + kernel.square().sum(dim=(0, 2, 3))
    return {group: variance * sensitivities[group] for group, variance in variances.items()}
