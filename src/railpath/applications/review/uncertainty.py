"""Scores the uncertainty of each frame's result, without labels."""

from dataclasses import dataclass

import numpy as np

from railpath.geometry.polylines import compute_norms, project_onto_polyline
from railpath.structures.scene import Rails, Scene

UNCERTAINTY_THRESHOLD = 0.3
"""A frame with at least this uncertainty counts towards a "doubtful" event."""
MIN_JUMP_GAUGES = 0.3
MAX_DRIFT_CHANGE_GAUGES_S = 1.0
"""The rate at which the true lateral drift may change, which matters if records are far apart."""
MAX_STEP_S = 0.5
"""Across a longer step between records, a jump is indistinguishable from motion."""
SAMPLE_COUNT = 7
LOST_UNCERTAINTY = 0.6
"""Below that of a clearly wrong result, since the frame may have no rails."""
CARRIED_UNCERTAINTY = 0.7
INFERRED_UNCERTAINTY = 0.6
COUNT_CHANGE_UNCERTAINTY = 0.2


@dataclass(frozen=True)
class Uncertainty:
    value: float
    """From 0 to 1."""
    reason: str
    is_lost: bool = False
    jump_gauges: float = 0.0
    """The line's lateral jump since the previous record; 0 if its motion is plausible."""


def get_primary_lines(scene: Scene) -> list[Rails]:
    """Returns the routes of a cab scene or the tracks of an overhead scene, best first."""
    return list(scene.paths if scene.view == "cab" else scene.tracks)


class UncertaintyScorer:
    """Takes the scenes of one video in order."""

    def __init__(self) -> None:
        self._previous_lines: list[Rails] = []
        self._drift_gauges: float | None = None

    def score_scene(self, scene: Scene, step_s: float) -> Uncertainty:
        """`step_s` is the time since the previous scene."""
        lines = get_primary_lines(scene)
        previous_lines = self._previous_lines if step_s <= MAX_STEP_S else []
        self._previous_lines = lines
        jump_gauges = self._measure_jump(lines, previous_lines, step_s)
        if not lines:
            return Uncertainty(LOST_UNCERTAINTY, "no route" if scene.view == "cab" else "no track", is_lost=True)
        best = lines[0]
        inferred_fraction = 0.0 if best.seen is None else 1 - float(best.seen.mean())
        has_count_changed = bool(previous_lines) and len(previous_lines) != len(lines)
        causes = [
            (1 - best.score, f"score {best.score:.2f}"),
            (CARRIED_UNCERTAINTY * best.carried, "carried over from an earlier frame"),
            (INFERRED_UNCERTAINTY * inferred_fraction, f"{inferred_fraction:.0%} inferred"),
            (COUNT_CHANGE_UNCERTAINTY * has_count_changed, "the number of lines changes"),
            (jump_gauges / (jump_gauges + MIN_JUMP_GAUGES), f"jumps {jump_gauges:.1f} gauges"),
        ]
        value, reason = max(causes, key=lambda cause: cause[0])
        return Uncertainty(value, reason, jump_gauges=jump_gauges)

    def _measure_jump(self, lines: list[Rails], previous_lines: list[Rails], step_s: float) -> float:
        """Returns the change in lateral drift, so that a drone's constant drift is no jump."""
        previous_drift_gauges = self._drift_gauges
        if not lines or not previous_lines:
            self._drift_gauges = None
            return 0.0
        # The best line may drop in rank without moving, as when a switch is classified.
        self._drift_gauges = min((measure_lateral_offset(previous_lines[0], line) for line in lines), key=abs)
        if previous_drift_gauges is None:
            return 0.0
        change_gauges = min(abs(self._drift_gauges - previous_drift_gauges), abs(self._drift_gauges))
        return change_gauges if change_gauges > MIN_JUMP_GAUGES + MAX_DRIFT_CHANGE_GAUGES_S * step_s else 0.0


def measure_lateral_offset(line: Rails, other: Rails) -> float:
    """Returns the median offset of `other` to the right of `line`, in gauges."""
    indices = np.arange(1, SAMPLE_COUNT + 1) * len(line.left) // (SAMPLE_COUNT + 2)
    points = line.center[indices]
    gauge_vectors = line.right[indices] - line.left[indices]
    offsets = project_onto_polyline(other.center, points) - points
    signs = np.sign((offsets * gauge_vectors).sum(axis=1))
    offsets_gauges = signs * compute_norms(offsets) / np.maximum(compute_norms(gauge_vectors), 1)
    return float(np.sort(offsets_gauges)[SAMPLE_COUNT // 2])
