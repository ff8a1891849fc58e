import math

import numpy as np
import pytest
import torch
from helpers import build_overhead_scene, sample_straight_line
from torch.utils.data import default_collate

from railpath.evaluation import centerlines
from railpath.inference import dwpis_predictor as dwpis
from railpath.inference.backends import Backend
from railpath.inference.model_file import ModelMetadata
from railpath.inference.predictor import StreamState, create_predictor
from railpath.io.sources.frames import create_array_frame
from railpath.models.dwpis import losses, targets
from railpath.models.dwpis.backbone import apply_simam, build_full_elan
from railpath.models.dwpis.network import DWPIS
from railpath.postprocessing import decoder
from railpath.training.initial_model import resolve_initial_model
from railpath.training.tasks.base import create_task
from railpath.training.transforms.crops import crop_whole_frame

CROSSING = build_overhead_scene(
    sample_straight_line((150, 300), (362, -12)), sample_straight_line((362, 300), (150, -12))
)


def test_the_full_backbone_is_yolov7s():
    assert sum(weight.numel() for weight in build_full_elan()[0].parameters()) == 13_371_808


def test_simam_matches_a_manual_calculation():
    # The mean is 1, the squares 1, 1, 1 and 9, and their sum over n - 1 is 4.
    weighted = apply_simam(torch.tensor([[[[0.0, 0], [0, 4]]]]), regularizer=0)
    assert weighted[0, 0, 1, 1].item() == pytest.approx(4 / (1 + math.exp(-(9 / 16 + 0.5))))
    assert apply_simam(torch.ones(1, 1, 1, 1)).isfinite().all()


@pytest.mark.parametrize("name", ["narrow", "elan", "resnet50", "resnet101", "inception_v3"])
def test_odd_sizes_with_every_backbone(name):
    with torch.no_grad():
        outputs = DWPIS(name).eval()(torch.zeros(1, 101, 131, 3, dtype=torch.uint8))
    assert outputs["skeleton"].shape == (1, 6, 50, 65)
    assert outputs["features"].shape[2:] == (25, 32)
    assert outputs["category"].shape == outputs["kernels"].shape[:2] == (1, 40**2 + 36**2 + 24**2 + 16**2 + 12**2)


def test_the_dynamic_weight():
    assert [losses.compute_skeleton_weight(epoch) for epoch in (0, 36, 40)] == pytest.approx(
        [0.248, 0.472, 0.5], abs=1e-3
    )


def test_focal_and_dice_matches_a_manual_calculation():
    assert losses.compute_focal_loss(torch.zeros(2), torch.tensor([1.0, 0])).item() == pytest.approx(0.25 * math.log(2))
    assert losses.compute_dice_loss(torch.tensor([[0.5, 0.5]]), torch.tensor([[1.0, 0]])).item() == pytest.approx(
        1 - 1 / 1.502
    )


def run_backward_pass(scene):
    """Returns a narrow network after one backward pass over two black images with these labels, and its outputs."""
    task = create_task(resolve_initial_model("dwpis", "overhead", fresh=True).metadata)
    network = task.create_network()
    outputs = network(torch.zeros(2, scene.height, scene.width, 3, dtype=torch.uint8))
    for output in outputs.values():
        output.retain_grad()
    sample_targets = task.build_targets(crop_whole_frame(scene, (scene.width, scene.height), 1))
    sum(task.compute_losses(outputs, default_collate([sample_targets] * 2), 0.5).values()).backward()
    return network, outputs


def test_a_batch_without_tracks_trains():
    network, _ = run_backward_pass(build_overhead_scene(size=(64, 64)))
    assert all(weight.grad.isfinite().all() for weight in network.parameters())
    assert network.instances.category_head.bias.grad.item() > 0


@pytest.mark.parametrize("partial", [False, True])
def test_only_complete_labels_give_negative_examples(partial):
    scene = build_overhead_scene(sample_straight_line((16, 70), (16, -6)), gauge=16, size=(64, 64))
    scene.extra["partial"] = partial
    _, outputs = run_backward_pass(scene)
    assert (outputs["category"].grad < 0).any()
    assert outputs["skeleton"].grad[..., :12].any()
    assert (outputs["category"].grad > 0).any() != partial
    assert outputs["skeleton"].grad[..., 16:].any() != partial


def test_crossing_tracks_share_cells_and_both_are_trained():
    assignments = targets.assign_grid_cells(targets.build_instance_masks(CROSSING))
    assert (assignments[0] & assignments[1]).any()
    assert not assignments[2:].any()


def test_matrix_nms_matches_a_manual_calculation():
    masks = np.array([[1.0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1]])
    assert dwpis.matrix_nms(masks, np.array([0.9, 0.8, 0.7])) == pytest.approx([0.9, 0.8 * math.exp(-2 * 0.25), 0.7])


def test_the_threshold_is_a_logit_of_16_and_erosion_removes_isolated_pixels():
    logits = np.full((20, 20), 16.0, np.float32)
    logits[2, 2], logits[10:15] = 16.2, 16.2
    kept = dwpis.threshold_skeleton(logits, dwpis.THRESHOLD)
    assert (kept[:15].sum(), kept[24].sum()) == (0, 40)


def decode_outputs(**outputs):
    return decoder.decode_maps(dwpis.convert_to_maps(**outputs), "overhead", dwpis.DWPIS_FRAME)


def build_ideal_outputs(scene):
    masks = targets.build_instance_masks(scene)
    category, kernels = np.full(3872, -9, np.float32), np.zeros((3872, len(masks)), np.float32)
    for index in range(len(scene.tracks)):
        category[100 * index], kernels[100 * index, index] = 5, 1
    return {
        "category": category,
        "kernels": kernels,
        "features": 8 * masks - 4,
        "skeleton": 80 * targets.build_skeleton_map(scene) - 40,
    }


def test_crossing_tracks_stay_two_and_an_occlusion_is_bridged():
    outputs = build_ideal_outputs(CROSSING)
    outputs["skeleton"][20:40] = -40
    scores = centerlines.score_centerlines(CROSSING, decode_outputs(**outputs))
    assert scores["track_precision"] == scores["track_recall"] == 1
    assert scores["iou"] > 0.85


def test_the_skeleton_alone_takes_one_pass():
    batch_shapes = []

    def run(batch):
        batch_shapes.append(batch.shape)
        return {"skeleton": build_ideal_outputs(CROSSING)["skeleton"][None]}

    predictor = create_predictor(ModelMetadata("dwpis", "overhead", 512 * 288), {}, Backend(run))
    scene = predictor.predict_scene(create_array_frame(np.zeros((288, 512, 3), np.uint8)), StreamState())
    assert len(scene.tracks) == 2
    assert batch_shapes == [(1, 288, 512, 3)]


def test_a_skeleton_without_an_instance_is_dropped():
    outputs = build_ideal_outputs(CROSSING)
    assert len(decode_outputs(skeleton=outputs["skeleton"]).tracks) == 2
    assert decode_outputs(**outputs | {"category": outputs["category"] * 0 - 9}).tracks == []
