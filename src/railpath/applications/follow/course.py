"""Estimates the direction of the followed track before a switch, by dead reckoning from the commands.

Just past a switch's toe its two legs are detected as one track, and where they separate the drone is between them.
Only the direction from before the toe then identifies the straight leg.
"""

from collections import deque
from statistics import median
from typing import NamedTuple

HISTORY_M = 48.0
FIT_WINDOW_M = 20.0
"""The direction is fitted to this length at the oldest end of the history."""
SAMPLE_SPACING_M = 1.0
MIN_CURVATURE_PER_M = 1 / 800
"""A smaller curvature is treated as noise."""


class Sample(NamedTuple):
    distance_m: float
    bearing_rad: float
    curvature_per_m: float


class CourseEstimator:
    def __init__(self) -> None:
        self.distance_m = 0.0
        self._yaw_rad = 0.0
        self._samples: deque[Sample] = deque()

    def advance(self, forward_m: float, rotation_rad: float) -> None:
        self.distance_m += forward_m
        self._yaw_rad += rotation_rad

    def add_measurement(self, heading_error_rad: float, curvature_per_m: float) -> None:
        if not self._samples or self.distance_m - self._samples[-1].distance_m >= SAMPLE_SPACING_M:
            self._samples.append(Sample(self.distance_m, self._yaw_rad + heading_error_rad, curvature_per_m))
        while self.distance_m - self._samples[0].distance_m > HISTORY_M:
            self._samples.popleft()

    def predict_heading_error_rad(self) -> float:
        """The heading error of the track that is extrapolated from the oldest samples."""
        return self._extrapolate_course().bearing_rad - self._yaw_rad

    def discard_detour(self) -> None:
        """Replaces the history by the extrapolated course, so that samples on the wrong leg do not become it."""
        current = self._extrapolate_course()
        self._samples = deque(
            Sample(
                distance_m,
                current.bearing_rad + current.curvature_per_m * (distance_m - current.distance_m),
                current.curvature_per_m,
            )
            for distance_m, _, _ in self._samples
        )

    def _extrapolate_course(self) -> Sample:
        start_m = self._samples[0].distance_m
        window = [sample for sample in self._samples if sample.distance_m - start_m < FIT_WINDOW_M]
        curvature = median(sample.curvature_per_m for sample in window)
        if abs(curvature) <= MIN_CURVATURE_PER_M:
            curvature = 0.0
        bearing = median(sample.bearing_rad + curvature * (self.distance_m - sample.distance_m) for sample in window)
        return Sample(self.distance_m, bearing, curvature)
