"""The peers' networks that speed.py times. Their weights are random, since only the time matters."""

import io
import warnings
from functools import partial

import numpy as np
import timm
import torch
from torch import nn

from railpath.inference import backends
from railpath.models.tpenet.network import TPENet


def create_tep_net():
    """Returns a call that runs TEP-Net's bare ResNet-18 regression network at 512×512 in OpenVINO."""
    features = timm.create_model("resnet18", num_classes=0, global_pool="")
    head = [nn.Conv2d(512, 8, 1), nn.Flatten(), nn.Linear(2048, 2048), nn.ReLU(), nn.Linear(2048, 129)]
    batch = np.random.default_rng(0).random((1, 3, 512, 512), np.float32)
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        network = nn.Sequential(features, *head).eval()
        torch.onnx.export(network, (torch.from_numpy(batch),), file, input_names=["picture"], dynamo=False)
    return partial(backends.create_backend(file.getvalue(), "openvino", allow_bfloat16=True).run, batch)


def create_tpe_net(size=(960, 540)):
    """Returns a call that runs TPE-Net's bare network in PyTorch."""
    network = TPENet().eval().to(memory_format=torch.channels_last)
    batch = torch.zeros(1, size[1], size[0], 3, dtype=torch.uint8)
    return torch.inference_mode()(lambda: network(batch))
