"""Resolves `train --model` to the network to train, its initial weights, and the bundle that it belongs to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from railpath.errors import UsageError
from railpath.inference.bundle import DEFAULT_MODEL, ModelBundle, load_bundle
from railpath.inference.model_file import WEIGHTS_DIRECTORY, ModelMetadata, locate_model, read_model
from railpath.inference.registry import MODEL_SPECS, ROLES, resolve_settings
from railpath.models.compact.network import Compact, Widths
from railpath.structures.scene import View
from railpath.training.export import load_weights
from railpath.training.pruning import copy_pruned_weights
from railpath.training.tasks.base import DEFAULT_INPUT_PIXELS, create_task
from railpath.training.training_config import Preset


@dataclass(frozen=True)
class InitialModel:
    metadata: ModelMetadata
    """Of the network to train."""
    bundle: ModelBundle
    """The run writes a copy of it, with the trained network in the role `metadata.role`."""
    weights: bytes | None = None
    """The content of the model file to start from, or None for random weights."""
    stored_metadata: ModelMetadata | None = None
    """Of `weights`. Its widths differ from those of `metadata` if the network is pruned."""
    is_shipped: bool = False
    """Whether `weights` is a file of the installed package."""

    def load_stored_network(self) -> nn.Module:
        """Returns the network in `weights`, unpruned."""
        assert self.weights
        assert self.stored_metadata
        network = create_task(self.stored_metadata).create_network()
        load_weights(network, self.weights)
        return network

    def create_network(self) -> nn.Module:
        """Returns the network to train, with its initial weights."""
        network = create_task(self.metadata).create_network()
        if not self.weights:
            return network
        stored = self.load_stored_network()
        if not isinstance(stored, Compact) or not isinstance(network, Compact):
            return stored
        for name, width, stored_width in zip(Widths._fields, network.widths, stored.widths):
            if width > stored_width and name != "shape_maps":
                raise UsageError(f"the width {name} is {width}, but the model has only {stored_width}; add --fresh")
        copy_pruned_weights(stored, network)
        return network


def resolve_initial_model(
    model: str,
    view: View | None,
    fresh: bool = False,
    preset: Preset | None = None,
    settings: Mapping[str, Any] = {},
    widths: Mapping[str, Any] = {},
) -> InitialModel:
    """Raises UsageError if the arguments contradict each other or the model file.

    Args:
        model: The name of a shipped network, an ONNX file, or a bundle, whose primary network is then trained.
        view: Required only if `model` serves both views.
        fresh: Whether to start from random weights.
        preset: Implies `fresh` if `model` is a name.
        settings: Overrides of the model's settings.
        widths: Overrides of the fields of `Widths`, for a compact network.
    """
    if model in MODEL_SPECS and (fresh or preset):
        initial = _describe_untrained_model(model, view, preset)
    else:
        initial = _read_trained_model(model, view)
    stored = initial.metadata
    spec = MODEL_SPECS[stored.model]
    resolved = resolve_settings(
        spec.training_settings | spec.decoding_settings, stored.settings, preset.settings if preset else {}, settings
    )
    # The terms of the trained model depend on the user's data, so the shipped licence is not inherited.
    metadata = replace(stored, settings=resolved, licence="not stated", widths=stored.widths | _parse_widths(widths))
    if widths and (metadata.model != DEFAULT_MODEL or metadata.role != metadata.view):
        raise UsageError("--width applies only to the whole-frame networks of compact")
    if fresh or not initial.weights:
        return InitialModel(metadata, initial.bundle)
    if metadata.role != stored.role or any(resolved[name] != stored.settings[name] for name in spec.training_settings):
        raise UsageError("these settings change the network or its training, so they need --fresh")
    return replace(initial, metadata=metadata)


def _describe_untrained_model(model: str, view: View | None, preset: Preset | None) -> InitialModel:
    spec = MODEL_SPECS[model]
    if view and spec.view not in (None, view):
        raise UsageError(f"{model} is for the {spec.view} view, not {view}")
    bundle = load_bundle(model if spec.predictors else DEFAULT_MODEL, view or spec.view)
    input_pixels = math.prod(preset.config.whole_frame_size or ()) if preset else DEFAULT_INPUT_PIXELS
    return InitialModel(
        ModelMetadata(model, bundle.view, input_pixels, multiple=4 if model == "tpenet" else 32), bundle
    )


def _read_trained_model(model: str, view: View | None) -> InitialModel:
    bundle = load_bundle(model, view)
    file = locate_model(model, bundle.view)
    if model == DEFAULT_MODEL or file.suffix == ".json" or file.is_dir():
        file = bundle.files[bundle.roles[0]]
    weights, metadata = read_model(file, None)
    if ROLES[metadata.role].view is None:
        metadata = replace(metadata, view=bundle.view)
    return InitialModel(metadata, bundle, weights, metadata, is_shipped=file.resolve().parent == WEIGHTS_DIRECTORY)


def _parse_widths(widths: Mapping[str, Any]) -> dict[str, int]:
    for name, value in widths.items():
        if name not in Widths._fields:
            raise UsageError(f"there is no width {name!r}; the widths are {', '.join(Widths._fields)}")
        allowed = range(5, 7) if name == "shape_maps" else range(4, 1025)
        if str(value) not in map(str, allowed):
            raise UsageError(f"the width {name} is {value}, but must be an integer from {allowed[0]} to {allowed[-1]}")
    return {name: int(value) for name, value in widths.items()}
