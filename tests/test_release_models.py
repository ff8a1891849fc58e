"""The model files and checkpoints of earlier releases still work. Each release is taken from the git history."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path

import pytest
import torch
from helpers import measure_gap_px
from PIL import Image
from safetensors.torch import load_file
from training_jobs import create_job, render_clear_scene

from railpath import Detector, UsageError, read_labels
from railpath.inference import backends
from railpath.training.export import InferenceModel
from railpath.training.initial_model import resolve_initial_model
from railpath.training.tasks.base import create_task

TESTS_DIRECTORY = Path(__file__).parent
COMMITS = {"0.4.0": "0327476", "0.5.0": "fbd502b"}
TRACK_NETWORKS = {"compact-cab": "cab", "compact-overhead": "overhead", "tpenet": "cab", "dwpis": "overhead"}
MODEL_FILES = [(version, name) for version in COMMITS for name in TRACK_NETWORKS]
MODEL_FILES_0_5_0 = [("0.5.0", name) for name in ("compact-survey", "compact-along", "blades")]
RUNS = [("compact", "cab", False), ("compact", "overhead", True), ("tpenet", "cab", False), ("dwpis", "overhead", True)]
"""Model, view, and whether the run starts from random weights."""
RUNS_BY_VERSION = {"0.4.0": RUNS, "0.5.0": [*RUNS, ("compact-along", "overhead", False)]}
TRAINING_SCRIPT = """
import ast, sys
from pathlib import Path
import railpath.training.job as old
from railpath import read_labels

for model, view, fresh in ast.literal_eval(sys.argv[1]):
    scenes = read_labels(f"{view}.jsonl").scenes
    recipe = old.Recipe(1, batch=2, whole_frames=(128, 96))
    list(old.Job(scenes, Path(f"{model}-{view}"), *old.starting_point(model, view, fresh, None, {}), recipe).train())
"""
"""Uses the API of the earlier releases."""


@pytest.fixture(scope="module")
def extract_release(tmp_path_factory):
    @cache
    def extract(version):
        command = ["git", "archive", COMMITS[version], "src"]
        result = subprocess.run(command, cwd=TESTS_DIRECTORY.parent, capture_output=True)
        if result.returncode:
            pytest.skip(f"the git history does not hold release {version}")
        directory = tmp_path_factory.mktemp(version)
        with tarfile.open(fileobj=io.BytesIO(result.stdout)) as archive:
            archive.extractall(directory)
        return directory / "src"

    return extract


@pytest.fixture(scope="module")
def train_with_release(extract_release, tmp_path_factory):
    """Returns a directory with labels, and the runs that the release itself trained on them for one step."""

    @cache
    def train(version):
        directory = shutil.copytree(TESTS_DIRECTORY / "release_0_4_0", tmp_path_factory.mktemp(version) / "runs")
        for view, size in {"cab": (640, 352), "overhead": (512, 288)}.items():
            Image.effect_noise(size, 40).convert("RGB").save(directory / f"{view}.png")
        environment = os.environ | {"PYTHONPATH": str(extract_release(version)), "ORT_DISABLE_TELEMETRY": "1"}
        command = [sys.executable, "-c", TRAINING_SCRIPT, repr(RUNS_BY_VERSION[version])]
        subprocess.run(command, cwd=directory, env=environment, check=True)
        return directory

    return train


@pytest.mark.parametrize(("version", "name"), MODEL_FILES)
def test_a_model_file_detects(extract_release, renderer, version, name):
    image, expected = render_clear_scene(renderer(TRACK_NETWORKS[name]))
    scene = Detector(model=extract_release(version) / f"railpath/weights/{name}.onnx", threads=1)(image)
    assert min(measure_gap_px(track.center, expected.tracks[0].center) for track in scene.tracks) < 3


@pytest.mark.parametrize(("version", "name"), MODEL_FILES + MODEL_FILES_0_5_0)
def test_a_model_file_loads_for_training_with_the_same_outputs(extract_release, ride, version, name):
    initial = resolve_initial_model(str(extract_release(version) / f"railpath/weights/{name}.onnx"), None)
    task = create_task(initial.metadata)
    width, height = task.crop_size or (256, 128)
    batch = ride(initial.metadata.view)[0][0][None, -height:, 200 : 200 + width].copy()
    with torch.no_grad():
        outputs = InferenceModel(task, initial.create_network()).eval()(torch.tensor(batch))
    for output_name, expected in backends.create_backend(initial.weights, "onnxruntime", threads=1).run(batch).items():
        actual = outputs[output_name][:, : expected.shape[1]].numpy()
        assert abs(actual - expected).mean() < (0.1 if task.quantized else 0.001) * expected.std(), output_name


@pytest.mark.parametrize(
    ("version", "model", "view", "fresh"),
    [(version, *run) for version, runs in RUNS_BY_VERSION.items() for run in runs],
)
def test_a_checkpoint_resumes(train_with_release, tmp_path, version, model, view, fresh):
    directory = train_with_release(version)
    output_directory = shutil.copytree(directory / f"{model}-{view}", tmp_path / "run")
    scenes = read_labels(directory / f"{view}.jsonl").scenes
    job = create_job(scenes, output_directory, model, fresh=fresh, steps=2, whole_frame_size=(128, 96))
    assert job.step == 1
    stored = load_file(job.checkpoint_file)
    for key, value in job.trainer.state.average.state_dict(prefix="average/").items():
        assert torch.equal(value[: len(stored[key])] if value.ndim else value, stored[key]), key
    list(job.train_network())
    assert create_job(scenes, output_directory, model, fresh=fresh).step == 2


@pytest.mark.parametrize("version", COMMITS)
def test_a_checkpoint_refuses_other_labels(train_with_release, version):
    directory = train_with_release(version)
    scenes = read_labels(directory / "overhead.jsonl").scenes
    with pytest.raises(UsageError, match="other labels"):
        create_job(scenes * 2, directory / "compact-overhead", fresh=True)


def test_labels_that_cannot_be_verified_are_reported(train_with_release, caplog):
    directory = train_with_release("0.4.0")
    create_job(read_labels(directory / "cab.jsonl").scenes * 2, directory / "compact-cab")
    assert "its labels cannot be verified" in caplog.text
