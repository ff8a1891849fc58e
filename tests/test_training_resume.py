"""A training run resumes only with the inputs that it started with."""

import shutil
from dataclasses import replace
from itertools import islice

import pytest
import torch
from training_jobs import create_job

from railpath import InputError, UsageError, read_labels
from railpath.render.writer import write_stills


@pytest.fixture(scope="module")
def label_directory(tmp_path_factory, renderer):
    directory = tmp_path_factory.mktemp("labels")
    list(write_stills(renderer("overhead"), directory, 3, "several-tracks"))
    return directory


@pytest.fixture
def scenes(label_directory):
    return read_labels(label_directory).scenes


def save_at_step(job, step):
    job.trainer.state.step = step
    job.trainer.state.save_checkpoint(job.checkpoint_file)
    return job.checkpoint_file


def widen_first_track(scene):
    """The centerline does not change."""
    track, *others = scene.tracks
    offset = (track.right - track.left) / 4
    return replace(scene, tracks=[replace(track, left=track.left - offset, right=track.right + offset), *others])


LABEL_CHANGES = {
    "image removed": lambda scenes: scenes[1:],
    "rails moved": lambda scenes: [widen_first_track(scenes[0]), *scenes[1:]],
    "image replaced": lambda scenes: [replace(scenes[0], source=scenes[1].source), *scenes[1:]],
    "now partial": lambda scenes: [replace(scene, extra=scene.extra | {"partial": True}) for scene in scenes],
}


def test_a_resumed_run_equals_an_uninterrupted_one(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("railpath.training.trainer.CHECKPOINT_INTERVAL_S", 0)

    def run_steps(name, step_count):
        job = create_job(scenes, tmp_path / name, fresh=True, steps=4)
        list(islice(job.train_network(), step_count))
        return job.trainer.state.average.state_dict()

    run_steps("resumed", 2)
    torch.testing.assert_close(run_steps("resumed", 4), run_steps("uninterrupted", 4), atol=1e-4, rtol=1e-5)
    assert [file.name for file in (tmp_path / "resumed").iterdir()] == ["checkpoint.safetensors"]


@pytest.mark.parametrize("change", LABEL_CHANGES)
@pytest.mark.parametrize("step", [2, 4], ids=["stopped", "finished"])
def test_other_labels_are_refused_and_the_checkpoint_is_kept(scenes, tmp_path, change, step):
    checkpoint_file = save_at_step(create_job(scenes, tmp_path, fresh=True, steps=4), step)
    content = checkpoint_file.read_bytes()
    with pytest.raises(UsageError, match="other labels"):
        create_job(LABEL_CHANGES[change](scenes), tmp_path, fresh=True, steps=8)
    assert checkpoint_file.read_bytes() == content


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "dwpis"}, "another model"),
        ({"model": "compact-survey"}, "another model"),
        ({"widths": {"stem": 8}}, "another model"),
        ({"optimizer": "sgd"}, "another model or optimizer"),
    ],
)
def test_another_network_is_refused(scenes, tmp_path, options, message):
    save_at_step(create_job(scenes, tmp_path), 1)
    with pytest.raises(UsageError, match=message):
        create_job(scenes, tmp_path, **options)


def test_other_initial_weights_are_refused(scenes, tmp_path):
    save_at_step(create_job(scenes, tmp_path, fresh=True), 1)
    with pytest.raises(UsageError, match="other weights"):
        create_job(scenes, tmp_path)


def test_a_corrupt_checkpoint_is_reported(scenes, tmp_path):
    file = save_at_step(create_job(scenes, tmp_path), 1)
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match="not a checkpoint"):
        create_job(scenes, tmp_path)


def test_the_same_labels_resume_from_another_directory_and_in_another_order(scenes, label_directory, tmp_path):
    save_at_step(create_job(scenes, tmp_path / "run"), 2)
    moved_scenes = read_labels(shutil.copytree(label_directory, tmp_path / "moved")).scenes
    assert create_job(moved_scenes[::-1], tmp_path / "run").step == 2
