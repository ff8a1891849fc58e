"""Pruning and distillation of the compact network."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import build_overhead_scene, sample_straight_line
from PIL import Image
from training_jobs import create_job, render_clear_scene

from railpath import Junction, Scene, UsageError
from railpath.inference.bundle import load_bundle
from railpath.models.compact.network import Compact
from railpath.structures.maps import COARSE, JUNCTION, SIN_DOUBLE
from railpath.training.initial_model import resolve_initial_model
from railpath.training.pruning import copy_pruned_weights
from railpath.training.tasks.base import create_task
from railpath.training.transforms.crops import crop_whole_frame

STUDENT_WIDTHS = {"hidden8": 16, "hidden16": 16, "hidden32": 16}


@pytest.fixture
def unlabelled_scene(tmp_path, picture):
    file = tmp_path / "frame.png"
    Image.fromarray(picture).save(file)
    return Scene("cab", picture.shape[1], picture.shape[0], source=str(file), extra={"partial": True})


@torch.no_grad()
def test_pruning_removes_exactly_the_channels_without_effect():
    torch.manual_seed(0)
    source = Compact().eval()
    for module in source.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.running_mean.normal_(0, 0.1)
            module.weight.uniform_(1, 3)
            module.weight[1::2] = 0
    target = Compact(widths={name: width // 2 for name, width in source.widths._asdict().items()} | {"shape_maps": 6})
    copy_pruned_weights(source, target.eval())
    images = torch.randint(0, 255, (1, 64, 96, 3), dtype=torch.uint8)
    lines, shape = target(images)
    torch.testing.assert_close((lines, shape[:, :5]), source(images), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("view", ["cab", "overhead"])
def test_the_teachers_targets_agree_with_the_labels(renderer, view):
    initial = resolve_initial_model("compact", view)
    task = create_task(initial.metadata)
    image, scene = render_clear_scene(renderer(view))
    window = crop_whole_frame(scene, (512, 288), 1)
    # A shear makes the track oblique, so that a wrong sign of the direction shows.
    window = replace(window, linear=np.array([[1, 0.4], [0, 1]]))
    expected_lines, expected_shape, weights = task.build_targets(window)
    images = torch.tensor(window.crop_image(image)[None])
    lines, shape, _ = (maps[0].numpy() for maps in task.predict_targets(initial.load_stored_network().eval(), images))
    assert np.corrcoef(lines[0].ravel(), expected_lines[0].ravel())[0, 1] > 0.7
    assert np.average(abs(expected_shape[SIN_DOUBLE]), weights=weights[2]) > 0.4
    assert np.average(abs(shape - expected_shape)[SIN_DOUBLE], weights=weights[2]) < 0.2


def test_a_pruned_student_learns_from_unlabelled_images_and_loads_again(unlabelled_scene, tmp_path, monkeypatch):
    monkeypatch.setattr("railpath.training.job.CALIBRATION_SAMPLE_COUNT", 4)
    options = {"steps": 10, "teacher_weight": 1.0, "whole_frame_size": (256, 128), "mirror": False}
    job = create_job([unlabelled_scene], tmp_path / "run", widths=STUDENT_WIDTHS, **options)
    losses = [sum(terms.values()) for terms in job.trainer.run_steps(job.dataset)]
    assert losses[-1] < 0.8 * losses[0]
    job.export_bundle()
    assert load_bundle(job.output_directory).read_network("cab")[1].widths.items() >= STUDENT_WIDTHS.items()
    student = resolve_initial_model(str(job.output_directory), None).create_network()
    assert student.widths.hidden32 == 16
    torch.testing.assert_close(student.head.bias, job.trainer.state.average.head.bias)


def test_invalid_students_and_teachers_are_refused(unlabelled_scene, tmp_path):
    with pytest.raises(UsageError, match="stem is 512, but the model has only"):
        create_job([unlabelled_scene], tmp_path, widths={"stem": 512})
    for model, fresh in (("compact", True), ("tpenet", False)):
        with pytest.raises(UsageError, match="--teacher-weight needs"):
            create_job([unlabelled_scene], tmp_path, model, fresh=fresh, teacher_weight=0.5)


def test_the_junction_map_peaks_at_labelled_junctions_and_is_ignored_without_them():
    task = create_task(resolve_initial_model("compact", "overhead", fresh=True, widths={"shape_maps": 6}).metadata)
    scene = build_overhead_scene(
        sample_straight_line((100, 300), (100, -12)), sample_straight_line((100, 200), (300, -12))
    )
    assert not task.build_targets(crop_whole_frame(scene, (512, 288), 1))[2][-1].any()
    scene.junctions = [Junction("switch", np.array([100.0, 200.0]), [0, 1])]
    _, shape, weights = task.build_targets(crop_whole_frame(scene, (512, 288), -1))
    peak = np.unravel_index(shape[JUNCTION].argmax(), shape[JUNCTION].shape)
    assert np.multiply(peak, COARSE) == pytest.approx([200, 511 - 100], abs=COARSE)
    assert weights[-1][peak] > 0
