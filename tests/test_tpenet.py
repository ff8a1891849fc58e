import math

import numpy as np
import pytest
import torch
from helpers import (
    build_layout,
    create_facing_branch,
    create_parallel_line,
    create_trailing_branch,
    label_layout,
    sample_straight_line,
)

from railpath import Track
from railpath.evaluation import route_scores
from railpath.geometry.rasterization import rasterize_class_map
from railpath.inference import tpenet_predictor as tpenet
from railpath.inference.registry import MODEL_SPECS, resolve_settings
from railpath.models.tpenet.losses import compute_bootstrapped_cross_entropy, compute_tpenet_loss
from railpath.models.tpenet.network import TPENet
from railpath.models.tpenet.targets import build_regression_maps, merge_railsem19_classes

DEFAULTS = resolve_settings(MODEL_SPECS["tpenet"].decoding_settings)
"""The decoding settings of a model that is trained from random weights."""


def count_parameters(*modules):
    return sum(weight.numel() for module in modules for weight in module.parameters())


def test_parameter_counts():
    three, nineteen = TPENet(3), TPENet(19)
    assert count_parameters(three.body.encoder) == 2_378_908
    assert count_parameters(three.body) == 4_118_326
    assert count_parameters(three.body, three.class_head) == 4_118_473
    assert count_parameters(nineteen.body, nineteen.class_head) == 4_119_257
    assert count_parameters(TPENet(3, 3)) - count_parameters(three) == 2 * (48 + 3 + 1)


def test_any_size():
    logits, regression = TPENet(19, 3).eval()(torch.zeros(1, 135, 77, 3, dtype=torch.uint8))
    assert (logits.shape, regression.shape) == ((1, 19, 135, 77), (1, 3, 135, 77))


def test_ground_truth_where_two_tracks_overlap():
    tracks = [Track(sample_straight_line((x, 1), (x, 0)), sample_straight_line((x + 4, 1), (x + 4, 0))) for x in (1, 3)]
    assert build_regression_maps(tracks, (9, 2), 1)[0, 0].tolist() == [0, 0, 1, 2, 1, 2, 1, 0, 0]
    assert build_regression_maps(tracks, (9, 2), 3)[:, 1].tolist() == [
        [0, 0, 0.5, 1, 0.5, 1, 0.5, 0, 0],
        [0, 0, 1, 0, 1, 2, 3, 4, 0],
        [0, 4, 3, 4, 3, 2, 1, 0, 0],
    ]
    assert merge_railsem19_classes(np.array([0, 3, 12, 15, 17, 18, 255])).tolist() == [0, 1, 1, 0, 2, 2, 255]


def create_logits_with_losses(*losses):
    probabilities = torch.tensor(losses).neg().exp()
    return torch.stack([probabilities, 1 - probabilities]).log()[None, :, None]


@pytest.mark.parametrize(("min_pixel_count", "expected"), [(1, (2 + 1) / 2), (3, (2 + 1 + 0.2) / 3), (99, 3.3 / 4)])
def test_bootstrapped_cross_entropy(min_pixel_count, expected):
    loss = compute_bootstrapped_cross_entropy(
        create_logits_with_losses(0.1, 2.0, 0.2, 1.0), torch.zeros(1, 1, 4), min_pixel_count
    )
    assert loss.item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("errors", "expected"), [([3.0], 0.4 * 3), ([0.1, 2.0, 4.0], 20 * 0.1 + 0.2 * 3)])
def test_equations_4_and_5(errors, expected):
    predicted = torch.tensor(errors).view(1, -1, 1, 1).expand(1, -1, 1, 4)
    terms = compute_tpenet_loss(
        torch.zeros(1, 2, 1, 4), predicted, torch.zeros(1, 1, 4), predicted * 0, torch.ones(1, 1, 4)
    )
    assert sum(terms.values()).item() == pytest.approx(math.log(2) + expected)


def build_ideal_maps(expected, channels):
    size = (expected.width, expected.height)
    return np.eye(3, dtype="f4")[rasterize_class_map(expected.tracks, size)].transpose(2, 0, 1), build_regression_maps(
        expected.tracks, size, channels
    )


@pytest.mark.parametrize(
    ("lines", "channels", "paths"),
    [
        ([create_parallel_line(4)], 3, 1),
        ([create_parallel_line(4)], 1, 1),
        ([create_facing_branch(6)], 1, 2),
        ([create_trailing_branch(22)], 1, 1),
    ],
)
def test_post_processing_of_ideal_maps(lines, channels, paths):
    expected = label_layout(build_layout(*lines)).resized(960, 540)
    predicted = tpenet.decode_outputs(*build_ideal_maps(expected, channels), **DEFAULTS)
    assert len(predicted.paths) == paths
    assert min(route_scores.score_routes(expected, predicted, strict=False).values()) > 0.9


@pytest.mark.parametrize(("toe", "side", "curve"), [(6, 1, 0), (15, -1, 0), (10, 1, 1 / 300)])
def test_the_default_degree_follows_both_routes_of_a_switch_where_a_parabola_cannot(toe, side, curve):
    expected = label_layout(build_layout(create_facing_branch(toe, side), curve=curve)).resized(960, 540)
    maps = build_ideal_maps(expected, 1)
    by_default = route_scores.score_routes(expected, tpenet.decode_outputs(*maps, **DEFAULTS), strict=False)
    by_parabola = route_scores.score_routes(
        expected, tpenet.decode_outputs(*maps, **DEFAULTS | {"degree": 2}), strict=False
    )
    assert min(by_default.values()) > 0.98
    assert by_parabola["pixel_precision"] < 0.9


def test_correction_keeps_a_faint_rail_if_a_brighter_one_is_out_of_range():
    probabilities = np.zeros((1, 200))
    probabilities[0, 49:52] = 0.5
    probabilities[0, 74:77] = 1
    left, _ = tpenet.correct_rails(np.array([52.0]), np.array([150.0]), probabilities)
    assert left == pytest.approx([50], abs=0.6)


def test_correction_fixes_a_regression_that_is_too_narrow():
    expected = label_layout(build_layout()).resized(960, 540)
    classes, regression = build_ideal_maps(expected, 1)
    recalls = [
        route_scores.score_routes(
            expected, tpenet.decode_outputs(classes, regression * 0.85, **DEFAULTS | {"correction": on}), False
        )["pixel_recall"]
        for on in (False, True)
    ]
    assert recalls[0] < 0.3 < 0.95 < recalls[1]


def test_correction_never_widens_the_track_with_distance():
    probabilities = np.zeros((2, 200))
    probabilities[0, 49:52] = probabilities[0, 149:152] = probabilities[1, 39:42] = probabilities[1, 159:162] = 1
    left, right = tpenet.correct_rails(np.array([53.0, 52]), np.array([147.0, 148]), probabilities)
    assert (left, right) == (pytest.approx([50, 52], abs=0.6), pytest.approx([150, 148], abs=0.6))
