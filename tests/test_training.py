import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import measure_gap_px
from PIL import Image
from safetensors import safe_open
from torch.utils.data import default_collate
from training_jobs import create_job, run_train

from railpath import Detector, InputError, UsageError, read_labels
from railpath.geometry.rasterization import rasterize_class_map
from railpath.inference.bundle import load_bundle
from railpath.randomness import RandomGenerator
from railpath.render.writer import write_stills
from railpath.training.dataset import TrainingDataset
from railpath.training.initial_model import resolve_initial_model
from railpath.training.tasks.base import create_task
from railpath.training.training_config import PAPER_PRESETS, TrainingConfig
from railpath.training.transforms.crops import sample_far_crop, sample_random_window, sample_survey_tile


@pytest.fixture(scope="module")
def label_directories(tmp_path_factory, renderer):
    directories = {view: tmp_path_factory.mktemp(view) for view in ("cab", "overhead")}
    for view, directory in directories.items():
        list(write_stills(renderer(view), directory, 6, "ballast"))
    return directories


@pytest.fixture
def scenes(label_directories):
    return {view: read_labels(directory).scenes for view, directory in label_directories.items()}


@pytest.fixture
def few_calibration_samples(monkeypatch):
    monkeypatch.setattr("railpath.training.job.CALIBRATION_SAMPLE_COUNT", 8)


@pytest.mark.parametrize(
    ("model", "view", "settings", "widths"),
    [
        ("compact", "cab", {}, {}),
        ("compact", "overhead", {}, {"shape_maps": 6, "stem": 8}),
        ("tpenet", "cab", {}, {}),
        ("tpenet", "cab", {"channels": 3, "classes": 19}, {}),
        ("dwpis", "overhead", {}, {}),
        ("dwpis", "overhead", {"branches": "instance", "attention": "off"}, {}),
        ("dwpis", "overhead", {"branches": "skeleton", "weight": "fixed"}, {}),
    ],
)
def test_the_loss_of_every_model_decreases(scenes, model, view, settings, widths):
    torch.manual_seed(0)
    task = create_task(resolve_initial_model(model, view, fresh=True, settings=settings, widths=widths).metadata)
    dataset = TrainingDataset(scenes[view], [], task, TrainingConfig(1, whole_frame_size=(128, 96)))
    images, *targets = default_collate([dataset[index, (128, 96)] for index in range(2)])
    network = task.create_network()
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    losses = []
    for _ in range(6):
        optimizer.zero_grad()
        loss = sum(task.compute_losses(network(images), targets, 0.5).values())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert all(weight.grad is not None for weight in network.parameters())
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(("model", "view"), [("compact", "cab"), ("tpenet", "cab"), ("dwpis", "overhead")])
def test_shipped_weights_survive_loading_and_export(scenes, tmp_path, ride, detector, model, view):
    job = create_job(scenes[view], tmp_path, model)
    image = ride(view)[0][0]
    assert job.export_bundle() < 0.1
    assert (
        measure_gap_px(Detector(model=tmp_path)(image).tracks[0].left, detector(view, model)(image).tracks[0].left)
        < 0.5
    )
    assert b"site-packages" not in job.model_file.read_bytes()


@pytest.mark.usefixtures("few_calibration_samples")
def test_training_one_network_writes_a_bundle_that_runs_the_others_unchanged(label_directories, tmp_path, ride, capsys):
    run_train(
        label_directories["overhead"],
        "--model=compact-along",
        "--steps=1",
        "--batch=2",
        "--rendered=0",
        "--out",
        tmp_path,
    )
    assert "model.onnx; its outputs agree with PyTorch's\n" in capsys.readouterr().err
    default = load_bundle("compact", "overhead")
    trained = load_bundle(tmp_path / "model.onnx")
    assert trained == load_bundle(tmp_path)
    assert trained.roles == default.roles
    changed_roles = [role for role in default.roles if trained.read_network(role)[0] != default.read_network(role)[0]]
    assert changed_roles == ["aligned"]
    # A low flight needs only the whole-frame network.
    image = ride("overhead")[0][0]
    assert Detector(model=tmp_path)(image).to_dict()["tracks"] == Detector("overhead")(image).to_dict()["tracks"]
    # Any network of that bundle can be trained next.
    assert resolve_initial_model(str(tmp_path), None).metadata.role == "overhead"
    assert resolve_initial_model(str(tmp_path / "survey.onnx"), None).bundle == trained


@pytest.mark.parametrize("name", ["model.onnx", "survey.onnx", "manifest.json"])
def test_a_new_run_replaces_no_existing_model(scenes, tmp_path, name):
    (tmp_path / name).write_text("another model")
    with pytest.raises(UsageError, match=f"{name}: exists already"):
        create_job(scenes["overhead"], tmp_path)


@pytest.mark.usefixtures("few_calibration_samples")
def test_an_unquantized_compact_file_detects_and_trains(scenes, tmp_path, picture, detector):
    job = create_job(scenes["cab"], tmp_path / "first")
    job.task.quantized = False
    job.export_bundle()
    assert b"QuantizeLinear" not in job.model_file.read_bytes()
    assert (
        measure_gap_px(Detector(model=job.model_file)(picture).paths[0].left, detector("cab")(picture).paths[0].left)
        < 0.5
    )
    second_job = create_job(scenes["cab"], tmp_path / "second", job.model_file)
    torch.testing.assert_close(
        *(list(each.trainer.state.network.parameters()) for each in (job, second_job)), rtol=0, atol=0
    )


@pytest.mark.parametrize("view", ["cab", "overhead"])
@pytest.mark.parametrize("input_pixels", [640 * 352, 160 * 96])
def test_labels_are_transformed_with_the_window(scenes, view, input_pixels):
    zoom_sampler = sample_far_crop if view == "cab" else sample_survey_tile
    for seed, scene in enumerate(scenes[view]):
        window = sample_random_window(RandomGenerator(seed), scene, input_pixels, (320, 256), zoom_sampler)
        expected = window.crop_image(rasterize_class_map(scene.tracks, (scene.width, scene.height))) > 0
        actual = (rasterize_class_map(window.scene.tracks, window.size) > 0) & (window.valid_mask > 0)
        assert (actual != expected).mean() < 0.03


@pytest.mark.parametrize(("fraction", "expected"), [(0.5, "LRLRLRLR"), (0.75, "LRRRLRRR"), (0, "LLLLLLLL")])
def test_rendered_scenes_are_interleaved_by_their_fraction(fraction, expected):
    dataset = TrainingDataset(["L"], ["R"], None, TrainingConfig(1, rendered_fraction=fraction))
    assert "".join(map(dataset.select_scene, range(8))) == expected


def test_worker_processes_give_the_same_losses(scenes, tmp_path):
    losses = [
        list(create_job(scenes["cab"], tmp_path / str(count), steps=2, worker_count=count).train_network())
        for count in (0, 1)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_unlabelled_images_get_the_default_models_tracks(label_directories, scenes, tmp_path, monkeypatch):
    jobs = []
    monkeypatch.setattr("railpath.cli.train._run_job", jobs.append)
    images_directory = label_directories["cab"] / "images"
    run_train("--unlabelled", images_directory, "--model=tpenet", "--rendered=0", "--out", tmp_path / "run")
    predicted = jobs[0].dataset.labelled_scenes
    assert all(scene.extra["partial"] for scene in predicted)
    assert (
        np.median(
            [measure_gap_px(a.paths[0].left, b.paths[0].left) for a, b in zip(predicted, scenes["cab"], strict=True)]
        )
        < 3
    )
    with pytest.raises(InputError, match="holds no images"):
        run_train("--unlabelled", tmp_path, "--view=cab")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--view=cab"], "give label files"),
        (["--model=tpenet", "--width=stem=8"], "only to the whole-frame networks"),
        (["--model=compact-survey", "--width=stem=8"], "only to the whole-frame networks"),
        (["--view=cab", "--width=trunk=8"], "no width 'trunk'"),
        (["--view=cab", "--width=stem=1.5"], "must be an integer"),
        (["--view=overhead", "--set=scale=survey"], "need --fresh"),
    ],
)
def test_contradictory_options_are_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        run_train(*arguments)


def test_fine_tuning_in_two_processes_writes_a_model(label_directories, tmp_path, ride):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", "-m"]
    arguments = ["railpath", "train", label_directories["cab"], "--steps=3", "--batch=2", "--rendered=2"]
    result = subprocess.run([*launcher, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert result.stderr.count("px of PyTorch") == 1, result.stderr
    assert "nanobind" not in result.stderr
    with safe_open(tmp_path / "runs/cab/checkpoint.safetensors", "pt") as checkpoint:
        assert checkpoint.metadata()["step"] == "3"
    image, expected = ride("cab")[0]
    assert (
        measure_gap_px(Detector(model=tmp_path / "runs/cab/model.onnx")(image).paths[0].left, expected.paths[0].left)
        < 3
    )


def write_railsem19_frame(scene, name, directory):
    size = (scene.width, scene.height)
    image_file, mask_file, json_file = (directory / part / "rs19_val" / name for part in ("jpgs", "uint8", "jsons"))
    for file in (image_file, mask_file, json_file):
        file.parent.mkdir(parents=True, exist_ok=True)
    Image.open(scene.source).save(image_file.with_suffix(".jpg"))
    mask = np.array([9, 12, 17], np.uint8)[rasterize_class_map(scene.tracks, size)]
    Image.fromarray(mask).save(mask_file.with_suffix(".png"))
    objects = [{"label": "rail", "polyline-pair": [t.right.tolist(), t.left.tolist()]} for t in scene.tracks]
    content = {"frame": name, "imgWidth": size[0], "imgHeight": size[1], "objects": objects}
    json_file.with_suffix(".json").write_text(json.dumps(content))


def test_the_tpenet_preset_on_the_railsem19_layout(cli, scenes, tmp_path):
    for index, scene in enumerate(scenes["cab"]):
        write_railsem19_frame(scene, f"rs{index:05}", tmp_path / "rs19")
    result = cli("train", "rs19", "--model=tpenet", "--preset=paper", "--steps=2", "--batch=2", "--set=classes=19")
    assert "lenient_path_recall" in result.stdout
    assert load_bundle(tmp_path / "runs/cab").read_network("cab")[1].input_pixels == 960 * 540
    assert len(read_labels(tmp_path / "runs/cab/test.jsonl").scenes) == 1


def test_the_presets_match_the_papers():
    preset = PAPER_PRESETS["tpenet"]
    assert [len(split) for split in preset.split_scenes(list(range(8500)), 0)] == [6000, 1000, 1500]
    config = preset.create_config(6000)
    assert config.steps == 75_000
    assert config.compute_learning_rate(0) == 0.001
    assert config.compute_learning_rate(37_500) == pytest.approx(0.001 * 0.5**0.9)
    assert replace(PAPER_PRESETS["dwpis"].config, steps=36_000).compute_learning_rate(28_000) == pytest.approx(0.001)
