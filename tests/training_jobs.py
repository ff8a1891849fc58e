"""Helpers for the tests of `train`."""

from functools import cache

from railpath.cli import app
from railpath.training.initial_model import resolve_initial_model
from railpath.training.job import TrainingJob
from railpath.training.training_config import TrainingConfig


def create_job(scenes, output_directory, model="compact", *, fresh=False, widths=None, steps=1, **config):
    initial = resolve_initial_model(str(model), scenes[0].view, fresh, widths=widths or {})
    return TrainingJob(scenes, output_directory, initial, TrainingConfig(steps, **{"batch_size": 2} | config))


@cache
def render_clear_scene(renderer):
    """Returns the image and labels of a scene whose first track is well lit and unoccluded."""
    if renderer.view == "cab":
        return next(renderer.generate_ride(30))
    return next(
        (image, scene)
        for image, scene in renderer.generate_stills("ballast")
        if len(scene.tracks) == 1 and {"tree-cover", "high"}.isdisjoint(scene.extra["groups"])
    )


def run_train(*arguments):
    """Runs `railpath train` in this process. Errors are raised."""
    app(["train", *map(str, arguments)], standalone_mode=False)
