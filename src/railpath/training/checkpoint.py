"""Saves and restores the state of a training run as one safetensors file."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from railpath.errors import InputError, UsageError
from railpath.inference.model_file import ModelMetadata
from railpath.inference.registry import MODEL_SPECS
from railpath.io.files import write_atomically
from railpath.training.migration import migrate_weights
from railpath.training.origin import Origin

CHECKPOINT_VERSION = "1"


def read_checkpoint_metadata(file: Path) -> dict[str, str]:
    try:
        with safe_open(file, "pt") as stored:
            metadata = stored.metadata() or {}
    except SafetensorError as error:
        raise InputError(f"{file}: not a checkpoint ({error})") from None
    if metadata.get("version") != CHECKPOINT_VERSION:
        raise InputError(f"{file}: not a checkpoint of version {CHECKPOINT_VERSION}")
    return metadata


def describe_architecture(metadata: ModelMetadata) -> dict[str, str]:
    """Returns the checkpoint metadata that must be equal for a run to resume."""
    settings = {name: metadata.settings[name] for name in MODEL_SPECS[metadata.model].training_settings}
    return {
        "model": metadata.model,
        "view": metadata.view,
        "settings": json.dumps(settings),
        "widths": json.dumps(metadata.widths, sort_keys=True),
    }


@dataclass
class TrainingState:
    metadata: ModelMetadata
    origin: Origin
    network: nn.Module
    average: nn.Module
    """The exponential moving average of `network`. This is the one that is exported."""
    optimizers: list[torch.optim.Optimizer]
    step: int = 0

    def save_checkpoint(self, file: Path) -> None:
        tensors = self.network.state_dict(prefix="network/") | self.average.state_dict(prefix="average/")
        for optimizer_index, optimizer in enumerate(self.optimizers):
            for index, values in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{optimizer_index}/{index}/{name}": value for name, value in values.items()}
        metadata = describe_architecture(self.metadata) | asdict(self.origin)
        metadata |= {"version": CHECKPOINT_VERSION, "optimizers": self._format_optimizers(), "step": str(self.step)}
        with write_atomically(file) as temporary_path:
            save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, temporary_path, metadata)

    def load_checkpoint(self, file: Path) -> None:
        metadata = read_checkpoint_metadata(file)
        tensors = load_file(file)
        weights = migrate_weights(_select_by_prefix(tensors, "network/"), self.network)
        is_same_network = _get_shapes(weights) == _get_shapes(self.network.state_dict())
        if not is_same_network or metadata["optimizers"] != self._format_optimizers():
            raise UsageError(f"{file}: belongs to a run of another model or optimizer; choose another --out")
        self.network.load_state_dict(weights)
        self.average.load_state_dict(migrate_weights(_select_by_prefix(tensors, "average/"), self.average))
        for index, optimizer in enumerate(self.optimizers):
            _load_optimizer_state(optimizer, _select_by_prefix(tensors, f"optimizer{index}/"))
        self.step = int(metadata["step"])

    def _format_optimizers(self) -> str:
        return " ".join(type(optimizer).__name__ for optimizer in self.optimizers)


def _get_shapes(tensors: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}


def _select_by_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def _match_layout(value: Tensor, parameter: Tensor) -> Tensor:
    """A fused optimizer needs its state in the parameter's memory format. Rows that `migrate_weights` added get 0."""
    matched = torch.zeros_like(parameter)
    matched[: len(value)] = value
    return matched


def _load_optimizer_state(optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    state = {}
    for index, parameter in enumerate(parameters):
        state[index] = {
            name: _match_layout(value, parameter) if value.ndim else value.clone()
            for name, value in _select_by_prefix(tensors, f"{index}/").items()
        }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
