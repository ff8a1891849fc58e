"""Quantizes a network's convolutions to 8 bits, which CPUs run two to three times as fast as float32."""

import logging
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from onnxscript.optimizer import optimize

from railpath.structures.arrays import Image


class ImageReader(CalibrationDataReader):
    def __init__(self, images: Iterable[Image]) -> None:
        self._feeds = ({"picture": image[None]} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantize_model(model: onnx.ModelProto, calibration_images: Iterable[Image]) -> onnx.ModelProto:
    """`calibration_images` set each layer's activation range, so they should vary as much as later inputs."""
    model = optimize(model)
    # ONNX Runtime would log advice to optimize the model, although that was just done.
    logging.disable(logging.WARNING)
    try:
        with TemporaryDirectory() as directory:
            file = Path(directory, "quantized.onnx")
            quantize_static(
                model,
                file,
                ImageReader(calibration_images),
                op_types_to_quantize=["Conv", "Relu"],
                per_channel=True,
                # With 7-bit kernels, accumulators cannot overflow on processors without VNNI.
                reduce_range=True,
                activation_type=QuantType.QUInt8,
            )
            model = onnx.load(file)
    finally:
        logging.disable(logging.NOTSET)
    _remove_output_quantization(model.graph)
    return model


def _remove_output_quantization(graph: onnx.GraphProto) -> None:
    """Subpixel positions need the last convolution's output at full precision."""
    *_, last_convolution = (node for node in graph.node if node.op_type == "Conv")
    for _ in ("QuantizeLinear", "DequantizeLinear"):
        [consumer] = (node for node in graph.node if last_convolution.output[0] in node.input)
        last_convolution.output[0] = consumer.output[0]
        graph.node.remove(consumer)
