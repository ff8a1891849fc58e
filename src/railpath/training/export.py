"""Writes a network as an ONNX model file, and reads its weights back for further training."""

import copy
import logging
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from railpath.errors import InputError
from railpath.inference import model_file
from railpath.inference.dequantization import UNQUANTIZED_PREFIX
from railpath.inference.model_file import ModelMetadata
from railpath.io.files import write_atomically
from railpath.structures.arrays import Image
from railpath.training.export_check import check_export
from railpath.training.migration import migrate_weights
from railpath.training.quantization import quantize_model
from railpath.training.tasks.base import Task

WEIGHT_PREFIX = "network."
HALF_SUFFIX = ".half"
"""Of the names of kernels that are stored as float16."""
CONSTANT_PREFIX = "lifted_tensor_"
"""Of the names that PyTorch's exporter gives to constants in `forward`."""


class InferenceModel(nn.Module):
    """A network followed by its task's output activations."""

    def __init__(self, task: Task, network: nn.Module) -> None:
        super().__init__()
        self.task = task
        self.network = network

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.task.activate_outputs(self.network(images))


@torch.no_grad()
def export_network(
    task: Task, network: nn.Module, file: Path, images: list[Image], samples: Iterable[Image]
) -> float | None:
    """Writes `file` only if it passes `check_export`, and returns the result of that.

    Args:
        task: The task that `network` was trained for.
        network: Is not modified.
        file: The ONNX file to write.
        images: Whole RGB images, for the check.
        samples: Training inputs, to calibrate quantization. A network that finds no tracks is checked on these.
    """
    model = InferenceModel(task, copy.deepcopy(network)).cpu().eval()
    for weight in model.parameters():
        if weight.ndim == 4:
            weight.copy_(weight.half())
    samples = list(samples)
    with write_atomically(file) as temporary_path:
        proto = _convert_to_onnx(model)
        if task.quantized:
            proto = quantize_model(proto, samples)
            _add_float_weights(proto.graph, model)
        else:
            _store_kernels_as_float16(proto.graph)
        _replace_metadata(proto, task.metadata)
        onnx.save(proto, temporary_path)
        return check_export(temporary_path.read_bytes(), model, task, images if task.finds_tracks else samples, file)


def load_weights(network: nn.Module, data: bytes) -> None:
    """Loads the model file `data` into `network`. Raises InputError for a missing or unknown key or a wrong shape."""
    tensors = {
        tensor.name.removesuffix(HALF_SUFFIX): tensor for tensor in onnx.load_from_string(data).graph.initializer
    }
    # A quantized file stores the float weights, with their batch norms unfolded, under a second prefix.
    prefix = (
        UNQUANTIZED_PREFIX + WEIGHT_PREFIX
        if any(name.startswith(UNQUANTIZED_PREFIX) for name in tensors)
        else WEIGHT_PREFIX
    )
    weights = {
        name.removeprefix(prefix): torch.tensor(numpy_helper.to_array(tensor))
        for name, tensor in tensors.items()
        if name.startswith(prefix) and CONSTANT_PREFIX not in name
    }
    try:
        network.load_state_dict(migrate_weights(weights, network))
    except RuntimeError as error:
        raise InputError(f"the model file does not match its architecture: {' '.join(str(error).split())}") from None


def _convert_to_onnx(model: InferenceModel) -> onnx.ModelProto:
    for logger_name in ("torch.onnx", "torch.fx.experimental.symbolic_shapes"):
        logging.getLogger(logger_name).setLevel(logging.ERROR)
    width, height = model.task.crop_size or (384, 256)
    example = torch.zeros(1, height, width, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            (example,),
            input_names=["picture"],
            output_names=list(model(example)),
            dynamic_shapes=None if model.task.crop_size else [dict.fromkeys((1, 2), torch.export.Dim.DYNAMIC)],
            opset_version=18,
            optimize=False,
            verbose=False,
        )
    assert program
    return program.model_proto


def _replace_metadata(proto: onnx.ModelProto, metadata: ModelMetadata) -> None:
    graph = proto.graph
    # The exporter records stack traces, which contain local paths.
    parts: list[Any] = [proto, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    onnx.helper.set_model_props(proto, {model_file.METADATA_KEY: metadata.to_json()})


def _add_float_weights(graph: onnx.GraphProto, model: InferenceModel) -> None:
    for name, value in model.state_dict().items():
        stored = value.half() if value.ndim == 4 else value
        graph.initializer.append(numpy_helper.from_array(stored.numpy(), UNQUANTIZED_PREFIX + name))


def _store_kernels_as_float16(graph: onnx.GraphProto) -> None:
    kernels = [tensor for tensor in graph.initializer if len(tensor.dims) == 4]
    for kernel in kernels:
        name = kernel.name
        values = numpy_helper.to_array(kernel).astype(np.float16)
        kernel.CopyFrom(numpy_helper.from_array(values, name + HALF_SUFFIX))
        cast = onnx.helper.make_node("Cast", [name + HALF_SUFFIX], [name], to=onnx.TensorProto.FLOAT)
        graph.node.insert(0, cast)
