"""A training run from labels to a model bundle. All of its files are in one output directory."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from railpath.errors import InputError, UsageError
from railpath.inference.bundle import write_bundle
from railpath.io.sources.images import read_image
from railpath.labels.reading import read_labels
from railpath.labels.stills import assign_still_paths, save_stills
from railpath.labels.writing import write_labels
from railpath.render.writer import LABELS
from railpath.structures.scene import Scene
from railpath.training.checkpoint import describe_architecture, read_checkpoint_metadata
from railpath.training.config_file import RenderSpec
from railpath.training.data_sources import prepare_scenes, render_scenes
from railpath.training.dataset import TrainingDataset
from railpath.training.export import export_network
from railpath.training.initial_model import InitialModel
from railpath.training.migration import migrate_metadata
from railpath.training.origin import Origin, compute_origin
from railpath.training.tasks.base import create_task
from railpath.training.trainer import Trainer
from railpath.training.training_config import TrainingConfig

CHECK_IMAGE_COUNT = 4
CALIBRATION_SAMPLE_COUNT = 128


class TrainingJob:
    """Starts a run in `output_directory`, or resumes the one there.

    Raises UsageError if that run had other labels, initial weights or settings.

    Example:
        >>> job = TrainingJob(scenes, Path("runs/mine"), resolve_initial_model("compact", "cab"), TrainingConfig(600))
        >>> losses = list(job.train_network())
        >>> job.export_bundle()
    """

    def __init__(
        self, scenes: list[Scene], output_directory: Path, initial: InitialModel, config: TrainingConfig
    ) -> None:
        self.output_directory = output_directory
        self.model_file = output_directory / "model.onnx"
        self.checkpoint_file = output_directory / "checkpoint.safetensors"
        self.bundle = initial.bundle
        origin = compute_origin(scenes, initial.weights, initial.is_shipped)
        torch.manual_seed(config.seed)
        if self.checkpoint_file.exists():
            initial = self._check_resumable(scenes, initial, origin)
            network = create_task(initial.metadata).create_network()
        else:
            self._check_no_model_exists()
            network = initial.create_network()
        self.task = create_task(initial.metadata)

        teacher = None
        if config.teacher_weight:
            if not initial.weights or initial.metadata.model != "compact" or initial.metadata.role == "survey":
                raise UsageError("--teacher-weight needs a trained whole-frame network of compact, and no --fresh")
            teacher = initial.load_stored_network()
        self.trainer = Trainer(self.task, network, config, self.checkpoint_file, origin, teacher)
        self.is_main_process = self.trainer.accelerator.is_main_process

        with self.trainer.accelerator.main_process_first():
            stills = assign_still_paths(scenes, output_directory / "frames")
            if self.is_main_process:
                save_stills(scenes, stills)
            usable, self.skipped = prepare_scenes(stills, self.task, output_directory / "shrunk", bool(teacher))
        if scenes and not usable:
            raise InputError(f"none of the labelled images can be used, such as {scenes[0].source}")
        self.dataset = TrainingDataset(usable, [], self.task, config)

    @property
    def step(self) -> int:
        return self.trainer.state.step

    def add_rendered_scenes(self, spec: RenderSpec, subdirectory: str) -> Iterator[int]:
        """Renders into `subdirectory` of the output directory, and yields after each scene."""
        directory = self.output_directory / subdirectory
        with self.trainer.accelerator.main_process_first():
            yield from render_scenes(spec, self.task.metadata.view, directory)
        self.dataset.rendered_scenes += read_labels(directory / LABELS).scenes

    def train_network(self) -> Iterator[float]:
        """Runs the remaining steps, and yields an exponential moving average of the loss."""
        self.task.register_scenes(self.dataset.labelled_scenes + self.dataset.rendered_scenes)
        mean_loss = None
        for losses in self.trainer.run_steps(self.dataset):
            loss = sum(losses.values())
            mean_loss = loss if mean_loss is None else 0.98 * mean_loss + 0.02 * loss
            yield mean_loss

    def export_bundle(self) -> float | None:
        """Writes `model_file`, the other networks and the manifest. Returns the result of `check_export`."""
        scenes = self.dataset.labelled_scenes + self.dataset.rendered_scenes
        images = [read_image(Path(str(scene.source))) for scene in scenes[:CHECK_IMAGE_COUNT]]
        # Augmented windows give wider activation ranges than clean images, so the ranges also cover other footage.
        augmented = replace(self.dataset, config=replace(self.dataset.config, whole_frame_size=None))
        samples = (augmented[index, self.task.window_sizes[0]][0] for index in range(CALIBRATION_SAMPLE_COUNT))
        distance_px = export_network(self.task, self.trainer.state.average, self.model_file, images, samples)
        write_bundle(self.bundle, self.model_file)
        return distance_px

    def write_split(self, name: str, scenes: list[Scene]) -> Path:
        """Writes held-out labels as NAME.jsonl, and returns that file."""
        file = self.output_directory / f"{name}.jsonl"
        write_labels(scenes, file, "records", overwrite=True)
        return file

    def _check_no_model_exists(self) -> None:
        """Without a checkpoint, a model or manifest in the output directory is not this run's to replace."""
        for file in (*self.output_directory.glob("*.onnx"), self.output_directory / "manifest.json"):
            if file.exists():
                raise UsageError(f"{file}: exists already; choose another --out")

    def _check_resumable(self, scenes: list[Scene], initial: InitialModel, origin: Origin) -> InitialModel:
        """Returns `initial` with the widths of the checkpoint, if it began from another release's shipped network."""
        stored = migrate_metadata(read_checkpoint_metadata(self.checkpoint_file), scenes, initial.weights, origin)
        if initial.is_shipped and initial.stored_metadata and initial.stored_metadata.widths == initial.metadata.widths:
            initial = replace(initial, metadata=replace(initial.metadata, widths=json.loads(stored["widths"])))
        prefix = f"{self.output_directory}: holds a run"
        if any(stored.get(name) != value for name, value in describe_architecture(initial.metadata).items()):
            raise UsageError(f"{prefix} of another model, view or settings; choose another --out")
        if stored["labels"] != origin.labels:
            advice = f"to continue from a finished run, add --model {self.model_file}"
            raise UsageError(f"{prefix} on other labels; choose another --out, and {advice}")
        if stored["weights"] != origin.weights:
            raise UsageError(f"{prefix} that started from other weights; choose another --out")
        return initial
