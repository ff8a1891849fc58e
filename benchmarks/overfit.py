"""Trains full-size DWPIS on two frames, exports it, and scores it on them. Takes about five minutes on one core."""

import tempfile
from dataclasses import replace
from pathlib import Path

from common import save_results

from railpath import Detector, read_labels
from railpath.evaluation.evaluation import evaluate_scenes
from railpath.render.renderer import Renderer
from railpath.render.writer import write_stills
from railpath.training.initial_model import resolve_initial_model
from railpath.training.job import TrainingJob
from railpath.training.training_config import TrainingConfig

SIZE = (160, 128)
STEP_COUNT = 80

with tempfile.TemporaryDirectory() as directory:
    list(write_stills(Renderer("overhead", SIZE, 2), Path(directory), 12, "one-to-five-tracks"))
    scenes = read_labels(directory).scenes
    scenes = sorted(scenes, key=lambda scene: -min(track.mask(*SIZE).sum() for track in scene.tracks))[:2]
    initial = resolve_initial_model("dwpis", "overhead", fresh=True, settings={"backbone": "elan"})
    initial = replace(initial, metadata=replace(initial.metadata, input_pixels=SIZE[0] * SIZE[1]))
    config = TrainingConfig(STEP_COUNT, batch_size=2, whole_frame_size=SIZE, mirror=False)
    job = TrainingJob(scenes, Path(directory) / "run", initial, config)
    losses = [sum(terms.values()) for terms in job.trainer.run_steps(job.dataset)]
    distance_px = job.export_bundle()
    detector = Detector(model=job.model_file)
    scores = evaluate_scenes(scenes, [detector(scene.source) for scene in scenes]).groups["all"]
    parameter_count = sum(weight.numel() for weight in job.trainer.state.network.parameters())
    results = {"parameters": parameter_count, "steps": STEP_COUNT, "first_loss": losses[0], "last_loss": losses[-1]}
    save_results("overfit", results | {"export_gap_px": distance_px} | scores)
