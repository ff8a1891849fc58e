from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from typer import Argument, Context, Option

from railpath.cli.evaluate import evaluate
from railpath.cli.options import Classes, OptionalView, Settings, parse_assignments
from railpath.cli.terminal import print_message, report_skipped, track_progress
from railpath.errors import UsageError, require_extra

if TYPE_CHECKING:
    from railpath.structures.scene import Scene, View
    from railpath.training.job import TrainingJob


class Defaults(NamedTuple):
    steps: int
    learning_rate: float
    rendered_count: int


FINE_TUNING_DEFAULTS = Defaults(600, 3e-4, 600)
FRESH_DEFAULTS = Defaults(14_000, 2e-3, 0)
RENDER_SEED_OFFSET = 7_000_000
"""Keeps the seed of the rendered training scenes apart from the seeds of users' test sets."""


def apply_config_file(context: Context, file: Path | None) -> Path | None:
    """Makes the values in `file` the defaults of the other options."""
    if file:
        from railpath.training.config_file import read_options

        parameters = [parameter for parameter in context.command.params if parameter.name != "config"]
        is_repeatable = {str(each.name): each.multiple or each.nargs != 1 for each in parameters}
        context.default_map = read_options(file, is_repeatable)
    return file


def train(
    data: Annotated[
        list[Path] | None, Argument(help="Label files or directories, in any format that `convert` reads.")
    ] = None,
    config: Annotated[
        Path | None,
        Option(callback=apply_config_file, is_eager=True, help="A TOML file with these options, and scenes to render."),
    ] = None,
    view: OptionalView = None,
    model: Annotated[
        str,
        Option(
            metavar="NAME|PATH",
            help="The network to train: compact, compact-survey, compact-along, blades, blade-search, obstructions, "
            "tpenet, dwpis, or a model that `train` wrote.",
        ),
    ] = "compact",
    fresh: Annotated[bool, Option("--fresh", help="Start from random weights, with --model's architecture.")] = False,
    preset: Annotated[
        Literal["paper"] | None,
        Option(help="Train tpenet or dwpis from random weights as its paper does, and score the test split."),
    ] = None,
    out: Annotated[Path | None, Option(help="The output directory. Default: runs/VIEW.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Default: 600, or 14,000 with --fresh.")] = None,
    batch: Annotated[int | None, Option(min=2, help="Images per step. Default: 12.")] = None,
    learning_rate: Annotated[float | None, Option(min=0, help="Default: 0.0003, or 0.002 with --fresh.")] = None,
    rendered: Annotated[
        int | None,
        Option(min=0, help="Scenes to render and mix in against forgetting. Default: 600, or 0 with --fresh."),
    ] = None,
    rendered_fraction: Annotated[
        float | None, Option(min=0, max=1, help="The fraction of samples that are rendered scenes. Default: 0.5.")
    ] = None,
    materials: Annotated[Path | None, Option(help="Photographs without rails, as textures for those scenes.")] = None,
    unlabelled: Annotated[
        list[Path] | None, Option(help="A directory of images for the default model to label. Repeatable.")
    ] = None,
    partial: Annotated[
        bool | None,
        Option(
            "--partial/--complete", help="Whether tracks in view may be unlabelled. Default: inferred from the labels."
        ),
    ] = None,
    widths: Annotated[
        list[str] | None, Option("--width", metavar="NAME=CHANNELS", help="Prune a layer of compact. Repeatable.")
    ] = None,
    teacher_weight: Annotated[
        float | None, Option(min=0, max=1, help="Distil: the weight of --model's own predictions beside the labels.")
    ] = None,
    workers: Annotated[int | None, Option(min=0, help="Processes that load data. Default: by the core count.")] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same run.")] = 0,
    settings: Settings = None,
    classes: Classes = None,
) -> None:
    """Fine-tune, distil or train one network of a model.

    Writes the whole model to OUT, for `detect --model OUT`. To resume a stopped run, give the same command again.
    """
    require_extra("train", "training", "torch", "accelerate", "onnxscript", "numba")
    from railpath.inference.registry import MODEL_SPECS
    from railpath.training.config_file import RenderSpec, read_render_specs, scale_counts
    from railpath.training.initial_model import resolve_initial_model
    from railpath.training.job import TrainingJob
    from railpath.training.training_config import PAPER_PRESETS, TrainingConfig

    if preset and model not in PAPER_PRESETS:
        raise UsageError("--preset paper needs --model tpenet or --model dwpis")
    paper = PAPER_PRESETS[model] if preset else None
    view = view or (MODEL_SPECS[model].view if model in MODEL_SPECS else None)
    scenes = _read_scenes(data or [], view, parse_assignments(classes), partial)
    view = scenes[0].view if scenes else view
    initial = resolve_initial_model(model, view, fresh, paper, parse_assignments(settings), parse_assignments(widths))
    view = initial.metadata.view
    render_specs = read_render_specs(config) if config else []
    if rendered is not None:
        render_specs = scale_counts(render_specs, rendered)
    if not (scenes or unlabelled or render_specs):
        raise UsageError("give label files, --unlabelled, or a --config with [[render]] tables")

    defaults = FRESH_DEFAULTS if fresh or paper else FINE_TUNING_DEFAULTS
    training_config = TrainingConfig(defaults.steps, learning_rate=defaults.learning_rate)
    if paper:
        scenes, validation_scenes, test_scenes = paper.split_scenes(scenes, seed)
        training_config = paper.create_config(len(scenes), batch)
    overrides = {
        "steps": steps,
        "batch_size": batch,
        "learning_rate": learning_rate,
        "rendered_fraction": rendered_fraction,
        "teacher_weight": teacher_weight,
        "worker_count": workers,
        "seed": seed,
    }
    given = {name: value for name, value in overrides.items() if value is not None}
    training_config = replace(training_config, **given)  # type: ignore[arg-type]
    scenes += _label_images(unlabelled or [], view)
    job = TrainingJob(scenes, out or Path("runs") / view, initial, training_config)
    report_skipped(job.skipped)

    specs_by_directory = {f"rendered/{spec.name}": spec for spec in render_specs}
    if not render_specs and (count := defaults.rendered_count if rendered is None else rendered):
        specs_by_directory["rendered"] = RenderSpec(count, RENDER_SEED_OFFSET + seed, job.task.rendered_group)
    with track_progress("Rendering", sum(spec.count for spec in specs_by_directory.values())) as advance:
        for directory, spec in specs_by_directory.items():
            for _ in job.add_rendered_scenes(replace(spec, materials=spec.materials or materials), directory):
                advance()
    _run_job(job)
    if paper and job.is_main_process:
        job.write_split("validation", validation_scenes)
        outputs = {"json_file": job.output_directory / "scores.json", "report": job.output_directory / "report.html"}
        evaluate(job.write_split("test", test_scenes), model=str(job.model_file), overwrite=True, **outputs)  # type: ignore[arg-type]


def _read_scenes(sources: list[Path], view: View | None, classes: dict[str, str], partial: bool | None) -> list[Scene]:
    from railpath.labels.reading import read_labels

    scenes: list[Scene] = []
    for source in sources:
        labels = read_labels(source, scenes[0].view if scenes else view, classes)
        report_skipped(labels.skipped)
        scenes += labels.scenes
    if partial is not None:
        for scene in scenes:
            scene.extra["partial"] = partial
    return scenes


def _label_images(directories: list[Path], view: View) -> list[Scene]:
    from railpath.training.data_sources import list_unlabelled_images, predict_labels

    files = list_unlabelled_images(directories)
    scenes = []
    with track_progress("Labelling", len(files)) as advance:
        for scene in predict_labels(files, view):
            scenes.append(scene)
            advance()
    return scenes


def _run_job(job: TrainingJob) -> None:
    step_count = job.trainer.config.steps
    if job.step:
        print_message(f"Resuming at step {job.step} of {step_count}")
    with track_progress("Training", step_count, job.step) as advance:
        for loss in job.train_network():
            advance(f"loss {loss:.3f}")
    if not job.is_main_process:
        return
    distance_px = job.export_bundle()
    result = "its outputs agree with PyTorch's"
    if distance_px is not None:
        result = f"its rails lie within {distance_px:.2f} px of PyTorch's"
    elif job.task.finds_tracks:
        result += ", but it finds no track with confidence yet"
    print_message(f"Wrote {job.model_file}; {result}")
    print_message(f"Run the whole model with --model {job.output_directory}")
