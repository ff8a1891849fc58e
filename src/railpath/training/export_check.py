"""Compares a model file, run as detection runs it, with the PyTorch network that it was exported from."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from railpath.errors import RailpathError
from railpath.geometry.polylines import compute_norms, project_onto_polyline
from railpath.inference import backends
from railpath.inference.predictor import Predictor, StreamState, create_predictor
from railpath.io.sources.frames import Frame, create_array_frame
from railpath.structures.arrays import Image
from railpath.structures.scene import Scene, Track
from railpath.training.tasks.base import Task

Outputs = dict[str, np.ndarray]


class Tolerance(NamedTuple):
    max_relative_error: float
    """The RMS error of each output, as a fraction of its standard deviation."""
    max_distance_px: float
    """Between the rails of the two, in the network's input pixels."""
    min_track_score: float
    """Rails are compared only if a track scores above this. On an uncertain track, rounding moves them by a pixel."""


FLOAT_TOLERANCE = Tolerance(0.01, 0.1, 0.0)
QUANTIZED_TOLERANCE = Tolerance(0.35, 1.0, 0.95)


def check_export(data: bytes, model: nn.Module, task: Task, images: list[Image], file: Path) -> float | None:
    """Raises RailpathError if the model file `data` and `model` disagree on `images`. The message names `file`.

    Returns:
        The median distance in pixels between their rails, or None if no rails were compared.
    """

    @torch.no_grad()
    def run_torch(batch: np.ndarray) -> Outputs:
        return {name: maps.contiguous().numpy() for name, maps in model(torch.tensor(batch)).items()}

    tolerance = QUANTIZED_TOLERANCE if task.quantized else FLOAT_TOLERANCE
    both_backends = [backends.Backend(run_torch), backends.create_backend(data, "onnxruntime")]
    if not task.finds_tracks:
        _compare_outputs(both_backends, images, tolerance, file)
        return None
    predictors = [create_predictor(task.metadata, {}, backend) for backend in both_backends]
    frames = [create_array_frame(image) for image in images]
    _compare_outputs(
        both_backends, [frame.get_image(predictors[0].get_input_size(frame)) for frame in frames], tolerance, file
    )
    return _compare_rails(predictors, frames, tolerance, file)


def _compare_outputs(
    both_backends: list[backends.Backend], inputs: list[Image], tolerance: Tolerance, file: Path
) -> None:
    expected, actual = ([backend.run(image[None]) for image in inputs] for backend in both_backends)
    for name in expected[0]:
        expected_values = np.concatenate([outputs[name].ravel() for outputs in expected])
        actual_values = np.concatenate([outputs[name].ravel() for outputs in actual])
        error = np.sqrt(np.mean((actual_values - expected_values) ** 2)) / (expected_values.std() + 1e-3)
        if not error <= tolerance.max_relative_error:
            raise RailpathError(f"{file}: not written, since its outputs differ from PyTorch's by {error:.0%}")


def _compare_rails(predictors: list[Predictor], frames: list[Frame], tolerance: Tolerance, file: Path) -> float | None:
    # As a later frame of a video, an image gets one pass. A survey network needs the scale search of a first frame.
    frame_count = 0 if predictors[0].metadata.role == "survey" else 1
    distances_px = []
    for frame in frames:
        size = predictors[0].get_input_size(frame)
        expected, actual = (
            each.predict_scene(frame, StreamState(frame_count=frame_count)).resized(*size) for each in predictors
        )
        if any(track.score > tolerance.min_track_score for track in expected.tracks):
            # An added or dropped track raises the distance in one direction only. Displaced rails raise both.
            distances_px.append(min(_measure_distance_px(expected, actual), _measure_distance_px(actual, expected)))
    if not distances_px:
        return None
    # One image may lie at a decoder threshold, but a faulty export affects most.
    distance_px = sorted(distances_px)[(len(distances_px) - 1) // 2]
    if distance_px > tolerance.max_distance_px:
        raise RailpathError(f"{file}: not written, since its rails lie {distance_px:.2f} px from PyTorch's")
    return distance_px


def _measure_distance_px(source: Scene, target: Scene) -> float:
    """Returns the median distance from the visible rail points of `source` to the nearest rail of `target`."""
    if not source.tracks or not target.tracks:
        return np.inf
    points = np.concatenate([_get_visible_points(track) for track in source.tracks])
    rails = [rail for track in target.tracks for rail in (track.left, track.right)]
    distances_px = [compute_norms(project_onto_polyline(rail, points) - points) for rail in rails]
    return float(np.median(np.min(distances_px, axis=0)))


def _get_visible_points(track: Track) -> np.ndarray:
    """The other points are interpolated by the decoder, so they do not test the file."""
    selection = track.seen if track.seen is not None and track.seen.any() else np.s_[:]
    return np.concatenate([track.left[selection], track.right[selection]])
