"""`train --config`, and the config file of each shipped network."""

import math
import tomllib
from functools import cache
from pathlib import Path

import pytest
from training_jobs import run_train
from typer import BadParameter

from railpath import UsageError
from railpath.inference.model_file import WEIGHTS_DIRECTORY, read_model
from railpath.render.writer import write_stills
from railpath.training.config_file import RenderSpec, scale_counts
from railpath.training.initial_model import resolve_initial_model

CONFIG_FILES = sorted((Path(__file__).parent.parent / "configs").glob("*.toml"))


@pytest.fixture
def captured_jobs(tmp_path, monkeypatch, renderer):
    """Makes `train` stop before its first step and append its job here. All renderers share one set of textures."""
    jobs = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("railpath.cli.train._run_job", jobs.append)
    textures = renderer("cab").textures
    monkeypatch.setattr("railpath.render.renderer.Textures", lambda *_: textures)
    return jobs


def create_sample_inputs(options, renderer):
    """Writes one rendered scene at each path that `options` names, since the real images are not in the repository."""
    view = options.get("view") or resolve_initial_model(options["model"], None, fresh=True).metadata.view
    paths = [*options.get("data", []), *options.get("unlabelled", [])]
    paths += [table["materials"] for table in (options, *options.get("render", [])) if "materials" in table]
    for path in map(Path, set(paths)):
        directory = path.parent if path.suffix else path
        list(write_stills(renderer(view), directory, 1, "ballast"))
        if path.suffix:
            (directory / "labels.jsonl").copy(directory / "copy").rename(path)
        elif str(path) not in options.get("data", []):
            (directory / "labels.jsonl").unlink()


@cache
def read_options(file):
    return tomllib.loads(file.read_text())


@pytest.mark.parametrize("file", CONFIG_FILES, ids=lambda file: file.stem)
def test_a_shipped_config_trains(file, captured_jobs, renderer):
    options = read_options(file)
    create_sample_inputs(options, renderer)
    # The shipped network replaces one that an earlier config would have trained.
    model = ["--model=compact"] if options.get("model", "").startswith("runs/") else []
    run_train("--config", file, "--steps=2", "--batch=2", "--rendered=1", *model)
    [job] = captured_jobs
    assert len(job.dataset.rendered_scenes) == len(options.get("render", []))
    assert all(map(math.isfinite, job.train_network()))
    assert job.step == 2


def test_every_shipped_network_has_a_config_with_its_architecture():
    configured = []
    for options in map(read_options, CONFIG_FILES):
        model = "compact" if options.get("model", "runs/").startswith("runs/") else options["model"]
        overrides = {name: options.get(name, {}) for name in ("settings", "widths")}
        metadata = resolve_initial_model(model, options.get("view"), fresh=True, **overrides).metadata
        configured.append((metadata.model, metadata.role, metadata.widths))
    for file in WEIGHTS_DIRECTORY.glob("*.onnx"):
        metadata = read_model(file, None)[1]
        assert (metadata.model, metadata.role, metadata.widths) in configured, file.name


def test_the_command_line_overrides_the_file(captured_jobs):
    content = (
        'model = "tpenet"\nsteps = 9\nbatch = 3\nsettings = {correction = false}\n[[render]]\ncount = 2\nseed = 1\n'
    )
    Path("a.toml").write_text(content + "size = [96, 64]")
    run_train("--config=a.toml", "--steps=5")
    [job] = captured_jobs
    assert (job.trainer.config.steps, job.trainer.config.batch_size) == (5, 3)
    assert job.task.metadata.settings["correction"] is False
    assert [scene.width for scene in job.dataset.rendered_scenes] == [96, 96]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("stepz = 3", "unknown key 'stepz'"),
        ("steps = ", "not a TOML file"),
        ("steps = [3]", "steps must be a single value"),
        ("steps = 2.5", "valid integer"),
        ("steps = 0", "greater than or equal to 1"),
        ('data = "labels"', "data must be an array"),
        ("[render]\ncount = 1", "array of tables"),
        ("[[render]]\ncount = 1", "needs the integers"),
        ("[[render]]\ncount = 1\nseed = 1\nsize = [1, 1]", "from 32 to 8192"),
        ("[[render]]\ncount = 1\nseed = 1\nsteps = 5", "unknown key 'steps'"),
        ("[[render]]\ncount = 1\nseed = 1\n" * 2, "the same seed"),
    ],
)
def test_an_invalid_config_is_refused(captured_jobs, content, message):
    Path("a.toml").write_text(content)
    with pytest.raises((UsageError, BadParameter), match=message):
        run_train("--config=a.toml", "--view=cab")


def test_scaled_counts_keep_their_proportions():
    specs = [RenderSpec(count, seed=0) for count in (900, 99, 1)]
    assert [spec.count for spec in scale_counts(specs, 100)] == [90, 10, 1]
    assert scale_counts(specs, 0) == []
