"""Converts an 8-bit model file to a float network with a variable batch size, from its stored 16-bit weights.

CUDA has no 8-bit convolutions in ONNX Runtime. It would compute in floats anyway, and round after every layer.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.utils import Extractor

UNQUANTIZED_PREFIX = "spare."
"""The name prefix of the unquantized weights that an 8-bit file also stores."""
BATCH_NORM_EPSILON = 1e-5

Weights = dict[str, np.ndarray]


def dequantize_model(data: bytes) -> bytes:
    """Returns the network without quantization. A file without unquantized weights is returned unchanged."""
    model = onnx.load_from_string(data)
    graph = model.graph
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    if not any(name.startswith(UNQUANTIZED_PREFIX) for name in weights):
        return data
    _restore_convolutions(graph, weights)
    _remove_quantization(graph, weights)
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    # Keeps only what the outputs still depend on.
    inputs = [value.name for value in graph.input]
    outputs = [value.name for value in graph.output]
    return Extractor(model).extract_model(inputs, outputs).SerializeToString()


def _restore_convolutions(graph: onnx.GraphProto, weights: Weights) -> None:
    sources = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    for node in graph.node:
        if node.op_type != "Conv" or node.input[1] not in sources:
            continue
        layer = sources[node.input[1]].removesuffix(".weight_quantized")
        kernel, bias = _fold_batch_norm(UNQUANTIZED_PREFIX + layer, weights)
        names = [f"{layer}.float_kernel", f"{layer}.float_bias"]
        graph.initializer.extend(map(numpy_helper.from_array, (kernel, bias), names, strict=False))
        node.input[1:] = names


def _fold_batch_norm(layer: str, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """A convolution `X.0` that has no bias is followed by the batch norm `X.1`, which is folded into it."""
    kernel = weights[f"{layer}.weight"].astype(np.float32)
    if f"{layer}.bias" in weights:
        return kernel, weights[f"{layer}.bias"]
    norm = layer.removesuffix("0") + "1"
    gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + BATCH_NORM_EPSILON)
    bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
    return kernel * gain[:, None, None, None], bias


def _remove_quantization(graph: onnx.GraphProto, weights: Weights) -> None:
    convolved = {node.output[0] for node in graph.node if node.op_type == "Conv"}
    for node in graph.node:
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            continue
        source, _, zero_point = node.input
        # A zero point of 0 clips negative values, so the quantizer removed the ReLU.
        is_relu = source in convolved and weights[zero_point] == 0
        node.CopyFrom(helper.make_node("Relu" if is_relu else "Identity", [source], node.output))
