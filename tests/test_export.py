"""`train` checks the model file that it writes, and loads only files that match their architecture."""

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper

from railpath import InputError, RailpathError
from railpath.training import export, export_check
from railpath.training.export_check import check_export
from railpath.training.initial_model import resolve_initial_model
from railpath.training.tasks.base import create_task


def load_shipped_network(model, view):
    initial = resolve_initial_model(model, view)
    return create_task(initial.metadata), initial.create_network(), initial.weights


def test_a_quantization_error_stops_the_export_and_keeps_the_previous_file(tmp_path, monkeypatch, picture):
    quantize_model = export.quantize_model

    def quantize_with_wrong_scale(model, samples):
        model = quantize_model(model, samples)
        [scale] = (tensor for tensor in model.graph.initializer if tensor.name == "network.head.weight_scale")
        scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) / 2, scale.name))
        return model

    monkeypatch.setattr(export, "quantize_model", quantize_with_wrong_scale)
    task, network, _ = load_shipped_network("compact", "cab")
    file = tmp_path / "model.onnx"
    file.write_bytes(b"the previous model")
    with pytest.raises(RailpathError, match="not written"):
        export.export_network(task, network, file, [picture], [picture])
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_bytes() == b"the previous model"


def test_outputs_are_compared_even_if_no_rail_is_detected(tmp_path):
    blank_image = np.full((96, 160, 3), 128, np.uint8)
    task, network, data = load_shipped_network("tpenet", "cab")
    model = export.InferenceModel(task, network).eval()
    assert check_export(data, model, task, [blank_image], tmp_path) is None
    with torch.no_grad():
        network.class_head.weight *= 0.5
    with pytest.raises(RailpathError, match="outputs differ"):
        check_export(data, model, task, [blank_image], tmp_path)


def test_displaced_rails_are_refused_at_any_output_tolerance(tmp_path, monkeypatch, picture):
    tolerance = export_check.QUANTIZED_TOLERANCE._replace(max_relative_error=np.inf)
    monkeypatch.setattr(export_check, "QUANTIZED_TOLERANCE", tolerance)
    task, network, data = load_shipped_network("compact", "cab")
    model = export.InferenceModel(task, network).eval()
    assert check_export(data, model, task, [picture], tmp_path) < 0.5
    model.register_forward_hook(lambda _, __, maps: maps | {"lines": maps["lines"].roll(1, dims=3)})
    with pytest.raises(RailpathError, match="rails lie"):
        check_export(data, model, task, [picture], tmp_path)


@pytest.mark.parametrize(("model", "key"), [("compact", "head.bias"), ("tpenet", "class_head.bias")])
@pytest.mark.parametrize(("change", "message"), [("remove", "Missing key"), ("add", "Unexpected key")])
def test_a_missing_or_unknown_weight_is_an_error(model, key, change, message):
    _, network, data = load_shipped_network(model, "cab")
    proto = onnx.load_from_string(data)
    *_, tensor = (tensor for tensor in proto.graph.initializer if tensor.name.endswith(f"network.{key}"))
    if change == "remove":
        proto.graph.initializer.remove(tensor)
    else:
        proto.graph.initializer.append(numpy_helper.from_array(np.zeros(1), f"{tensor.name}2"))
    with pytest.raises(InputError, match=f"{message}.*{key}"):
        export.load_weights(network, proto.SerializeToString())
