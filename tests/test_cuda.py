"""What can be checked of `device="cuda"` without a GPU: the graph that it gets, and how it is started."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import measure_gap_px

from railpath import Detector, UsageError
from railpath.inference import backends, model_file
from railpath.inference.dequantization import dequantize_model
from railpath.training.export import InferenceModel, load_weights
from railpath.training.tasks.base import create_task

CUDA = "CUDAExecutionProvider"


def list_operators(model):
    return {node.op_type for node in onnx.load_from_string(model).graph.node}


@pytest.fixture
def gpu_build(monkeypatch):
    """A mock of onnxruntime-gpu that computes on the CPU. It reports CUDA once the libraries are loaded."""

    class Session(onnxruntime.InferenceSession):
        providers = ("CPUExecutionProvider",)
        models = ()

        def __init__(self, model, options, providers, **extra_options):
            if providers == [CUDA]:
                Session.models += (model,)
            super().__init__(model, options, ["CPUExecutionProvider"], **extra_options)

        def get_providers(self):
            return self.providers

    def preload_dlls():
        Session.providers += (CUDA,)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, "CPUExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", preload_dlls)
    return Session


@pytest.mark.parametrize(
    "file", sorted(model_file.WEIGHTS_DIRECTORY.glob("compact-*.onnx")), ids=lambda file: file.stem
)
def test_the_unquantized_file_computes_what_pytorch_does(file, picture):
    data, metadata = model_file.read_model(file, None)
    task = create_task(metadata)
    network = task.create_network()
    load_weights(network, data)
    batch = np.ascontiguousarray(np.stack([picture[-128:, 320:512], picture[-128:, 128:320]]))
    with torch.no_grad():
        expected = InferenceModel(task, network).eval()(torch.tensor(batch))
    predicted = backends.create_backend(dequantize_model(data), "onnxruntime").run(batch)
    assert onnx.load_from_string(dequantize_model(data)).graph.input[0].type.tensor_type.shape.dim[0].dim_param
    for name, maps in expected.items():
        # A network may have more maps than the file that it was loaded from.
        np.testing.assert_allclose(predicted[name], maps[:, : predicted[name].shape[1]], atol=1e-3)


def test_a_float_model_is_unchanged():
    data = model_file.locate_model("dwpis", None).read_bytes()
    assert dequantize_model(data) == data


def test_cuda_gets_floats_and_finds_the_same_rails(gpu_build, picture, detector):
    predicted = Detector("cab", device="cuda")(picture)
    assert gpu_build.models
    for model in gpu_build.models:
        assert not list_operators(model) & {"QuantizeLinear", "DequantizeLinear"}
    assert measure_gap_px(predicted.paths[0].left, detector("cab")(picture).paths[0].left) < 0.5


def test_a_silent_fallback_to_the_cpu_is_an_error(gpu_build, monkeypatch):
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    with pytest.raises(UsageError, match="CUDA is not available"):
        Detector("cab", device="cuda")


def test_a_missing_driver_is_named_in_one_line(gpu_build, monkeypatch):
    def raise_driver_error(*arguments, **options):
        raise RuntimeError("CUDA failure 35:\n driver version is insufficient")

    monkeypatch.setattr(gpu_build, "__init__", raise_driver_error)
    with pytest.raises(UsageError, match=r"CUDA is not available.*35: driver version"):
        backends.create_backend(model_file.locate_model("dwpis", None).read_bytes(), device="cuda")
