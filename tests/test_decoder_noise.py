"""A decoder returns a valid scene for arbitrary network outputs."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from railpath import Scene
from railpath.inference import dwpis_predictor as dwpis
from railpath.inference import tpenet_predictor as tpenet
from railpath.postprocessing.config import DWPIS_FRAME, SURVEY
from railpath.postprocessing.decoder import decode_maps
from railpath.structures.maps import Maps


def generate_smooth_noise(rng, channels, height, width):
    coarse = rng.normal(0, 1, (channels, rng.integers(1, 12), rng.integers(2, 40))).astype("f4")
    return np.array([cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in coarse])


def apply_sigmoid(logits):
    return 1 / (1 + np.exp(-2 * logits))


def generate_maps(rng, height=40, width=64):
    shape = generate_smooth_noise(rng, 5, height, width) + np.array([1, 0, -0.7, -1, 0], "f4")[:, None, None]
    shape[:2] = apply_sigmoid(shape[:2])
    return Maps(apply_sigmoid(generate_smooth_noise(rng, 2, 2 * height, 2 * width)), shape)


DECODERS = {
    "cab": lambda rng: decode_maps(generate_maps(rng), "cab"),
    "overhead": lambda rng: decode_maps(generate_maps(rng), "overhead"),
    "survey": lambda rng: decode_maps(generate_maps(rng), "overhead", replace(SURVEY, min_group_gauges=5)),
    "tpenet": lambda rng: tpenet.decode_outputs(
        apply_sigmoid(generate_smooth_noise(rng, 3, 120, 200) - 1), 9 * generate_smooth_noise(rng, 1, 120, 200), True, 6
    ),
    "dwpis": lambda rng: decode_maps(
        dwpis.convert_to_maps(
            rng.normal(-5, 1, 3872).astype("f4"),
            rng.normal(0, 1, (3872, 4)).astype("f4"),
            generate_smooth_noise(rng, 4, 32, 48),
            20 * generate_smooth_noise(rng, 1, 64, 96)[0],
        ),
        "overhead",
        DWPIS_FRAME,
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", DECODERS)
def test_random_maps(name):
    scenes = [DECODERS[name](np.random.default_rng(seed)) for seed in range(150)]
    assert any(scene.tracks for scene in scenes)
    for scene in scenes:
        restored = Scene.from_dict(json.loads(json.dumps(scene.to_dict(), allow_nan=False)))
        assert all(0 <= rails.score <= 1 for rails in (*restored.tracks, *restored.paths))
        assert all(1 < len(switch.paths) <= len(restored.paths) for switch in restored.switches)
