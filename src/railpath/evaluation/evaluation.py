"""Scores predictions against labels: per frame, per group, and for the whole set."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from railpath.errors import InputError
from railpath.evaluation import centerlines, instances, route_scores, switch_scores
from railpath.evaluation.common import compute_evaluation_size, divide_or_zero
from railpath.geometry.rasterization import rasterize_class_map, rasterize_union
from railpath.structures.scene import Scene

Metrics = dict[str, float]
Counts = dict[str, tuple[float, int]]
"""The numerator and denominator of each metric."""
ERROR_METRICS = ("false_alarms", "set_wrong")
"""Metrics for which lower is better."""
METHODS = {
    "cab": "Lengths are measured with the longer side at 960 px, and a rail pixel is hit within 4 px in x and y. "
    "Figures marked lenient follow TPE-Net's authors: the lower half only, and any shared pixel makes a match. "
    "The others judge every labelled row, and a match needs F ≥ 0.5 and half of the route's own rows.",
    "overhead": "center_f is the skeleton F-measure within 1% of the diagonal, and center_f_tight within 0.5%. "
    "Tracks match one to one at mask IoU ≥ 0.5. dwpis_mAP is the mean of the AP columns, as in that paper.",
}


@dataclass
class Evaluation:
    targets: list[Scene]
    predictions: list[Scene]
    frames: list[Metrics]
    groups: dict[str, Metrics]
    """Means over frames, with their count as `frames`. Junction counts are pooled over a group's frames."""
    whole_set: Metrics

    @property
    def method(self) -> str:
        return METHODS[self.targets[0].view]

    def find_worst_frames(self, count: int) -> list[int]:
        def compute_mean_score(index: int) -> float:
            metrics = self.frames[index]
            strict = {name: value for name, value in metrics.items() if "lenient" not in name}
            scores = [1 - value if name in ERROR_METRICS else value for name, value in strict.items()]
            return float(np.mean(scores))

        scored_indices = [index for index, metrics in enumerate(self.frames) if metrics]
        return sorted(scored_indices, key=compute_mean_score)[:count]

    def to_dict(self) -> dict[str, Any]:
        names = [{"source": target.source, "frame": target.frame} for target in self.targets]
        frames = [name | metrics for name, metrics in zip(names, self.frames)]
        summary = {"groups": self.groups, "whole_set": self.whole_set, "frames": frames}
        return {"view": self.targets[0].view, "method": self.method} | summary


def match_results(targets: list[Scene], results: list[Scene]) -> list[Scene | None]:
    """Returns each target's result or None, matched by file name and frame index, and then by path."""
    results_by_key: dict[str, list[Scene]] = defaultdict(list)
    for result in results:
        results_by_key[_get_match_key(result)].append(result)
    matches = []
    for target in targets:
        file = Path(target.source or "")
        candidates = results_by_key[_get_match_key(target)]
        if len(candidates) > 1:
            same_path = [result for result in candidates if Path(result.source or "").resolve() == file.resolve()]
            candidates = same_path or [result for result in candidates if Path(result.source or "").name == file.name]
            if len(candidates) != 1:
                raise InputError(f"{file}: several results have this file name, and its path does not single one out")
        matches.append(candidates[0] if candidates else None)
    return matches


def _get_match_key(scene: Scene) -> str:
    """Returns a key that is equal for an image or a video frame and the still that `convert` saves of it."""
    file = Path(scene.source or "")
    suffix = f"-{scene.frame:06}"
    is_saved_frame = file.suffix == ".jpg" and re.search(r"-\d{6}$", file.stem)
    return file.stem if is_saved_frame else file.stem + suffix


def evaluate_scenes(targets: list[Scene], predictions: list[Scene]) -> Evaluation:
    """Scores each of `predictions` against the scene at the same index of `targets`."""
    frames = []
    counts_by_group: dict[str, list[Counts]] = defaultdict(list)
    confusion = np.zeros((3, 3))
    has_junctions = any(target.junctions for target in targets)
    scored_predictions = []
    for label, result in zip(targets, predictions):
        result = _remove_unlabelled_tracks(result.resized(label.width, label.height), label)
        scored_predictions.append(result)
        size = compute_evaluation_size(label)
        target = label.resized(*size)
        prediction = result.resized(*size)
        counts: Counts = {name: (value, 1) for name, value in _score_frame(target, prediction).items()}
        counts.update(switch_scores.score_setting(target, prediction))
        if has_junctions:
            counts.update(switch_scores.score_junctions(target, prediction))
        frames.append(_pool_counts([counts]))
        names = ["all", *label.extra.get("groups", [])]
        for group in dict.fromkeys(map(str, names)):
            counts_by_group[group].append(counts)
        if target.view == "cab" and (target.paths or not target.extra.get("partial")):
            confusion += _compute_confusion(target, prediction)
    groups = {
        group: {"frames": len(frame_counts)} | _pool_counts(frame_counts)
        for group, frame_counts in counts_by_group.items()
    }
    if targets[0].view == "cab":
        whole_set = _compute_class_ious(confusion)
    else:
        whole_set = instances.score_instances(targets, scored_predictions, groups["all"].get("center_f", 0))
    return Evaluation(targets, predictions, frames, groups, whole_set)


def _compute_confusion(target: Scene, prediction: Scene) -> np.ndarray:
    """Returns pixel counts by target class (rows) and predicted class (columns)."""
    size = (target.width, target.height)
    has_all_tracks = target.tracks and not target.extra.get("partial")
    target_classes = rasterize_class_map(target.tracks if has_all_tracks else target.paths, size)
    predicted_classes = rasterize_class_map(prediction.tracks if has_all_tracks else prediction.paths, size)
    cells = (3 * target_classes + predicted_classes).ravel()
    return np.bincount(cells, minlength=9).reshape(3, 3)


def _compute_class_ious(confusion: np.ndarray) -> Metrics:
    intersection = confusion.diagonal()
    unions = confusion.sum(axis=0) + confusion.sum(axis=1) - intersection
    ious = divide_or_zero(intersection, unions)
    background, area, rail = ious.tolist()
    return {"mIoU": float(ious.mean()), "background_iou": background, "area_iou": area, "rail_iou": rail}


def _remove_unlabelled_tracks(prediction: Scene, target: Scene) -> Scene:
    """With partial overhead labels, removes the predicted tracks that overlap no labelled one."""
    if target.view != "overhead" or not target.extra.get("partial"):
        return prediction
    labelled = rasterize_union(target.tracks, (target.width, target.height))
    kept = []
    for track in prediction.tracks:
        mask = track.mask(target.width, target.height)
        if (mask & labelled).sum() > 0.25 * mask.sum():
            kept.append(track)
    return replace(prediction, tracks=kept)


def _score_frame(target: Scene, prediction: Scene) -> Metrics:
    if target.view == "overhead" and target.tracks:
        return centerlines.score_centerlines(target, prediction)
    if target.paths:
        strict = route_scores.score_routes(target, prediction, strict=True)
        lenient = route_scores.score_routes(target, prediction, strict=False)
        return strict | {f"lenient_{name}": value for name, value in lenient.items()}
    if target.extra.get("partial"):
        # A prediction may be a track that the partial labels omit.
        return {}
    return {"false_alarms": float(bool(prediction.paths or (prediction.tracks and not target.tracks)))}


def _pool_counts(frame_counts: list[Counts]) -> Metrics:
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for counts in frame_counts:
        for name, count in counts.items():
            sums[name] += count
    return {name: float(numerator / denominator) for name, (numerator, denominator) in sums.items()}
