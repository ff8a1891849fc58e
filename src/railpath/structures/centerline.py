"""A part of a track as a dense polyline, before its rails are fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from railpath.structures.arrays import Array, Indices, Points

STEP_PX = 2.0
"""Spacing of inferred points."""
JUNCTION_MARK, BUFFER_MARK, SLIP_MARK, SLIP_X_MARK, SLIP_Y_MARK = range(5)
"""Columns of `Centerline.marks`: the JUNCTION and BUFFER maps at a point, the sum of the SLIP map at its two sides,
and the difference of those two as a vector toward the higher side."""
MARK_COUNT = 5


@dataclass(eq=False)
class Centerline:
    """Each array has one entry per point. Points are a few pixels apart; in the cab view they run from near to far."""

    points: Points
    gauge_px: Array
    score: Array
    """From 0 to 1, and exactly 0 where the track is inferred."""
    aux: Array
    """The AUX map: the probability of a route (cab), a track end (low flight) or a standing train (survey)."""
    marks: Array = field(default_factory=lambda: np.zeros(0))
    """(N, MARK_COUNT). It is 0 where the network lacks these maps."""

    def __post_init__(self) -> None:
        if self.marks.ndim < 2:
            self.marks = np.zeros((len(self.points), MARK_COUNT))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: slice | Indices) -> Self:
        return type(self)(
            self.points[index], self.gauge_px[index], self.score[index], self.aux[index], self.marks[index]
        )

    def to_array(self) -> Array:
        """Returns all fields as the rows of one real array, for serialization."""
        return np.array([self.points.real, self.points.imag, self.gauge_px, self.score, self.aux, *self.marks.T])

    @classmethod
    def from_array(cls, array: Array) -> Self:
        """The inverse of `to_array`."""
        x, y, gauge_px, score, aux = array[:-MARK_COUNT]
        return cls(x + 1j * y, gauge_px, score, aux, array[-MARK_COUNT:].T)

    def extract_inferred_runs(self) -> list[Self]:
        """Returns each run of points with a score of 0, including the visible point at either side of it."""
        is_inferred = np.concatenate([[False], self.score == 0, [False]])
        bounds = np.flatnonzero(np.diff(is_inferred)).reshape(-1, 2)
        return [self[max(start - 1, 0) : stop + 1] for start, stop in bounds.tolist()]

    def compute_means(self) -> list[float]:
        """Returns the means of x, y, gauge_px, score and aux. One reduction is five times as fast as five."""
        values = np.array([self.points.real, self.points.imag, self.gauge_px, self.score, self.aux])
        return (values.sum(axis=1) / len(self)).tolist()

    @property
    def mean_score(self) -> float:
        """Over the visible points, weighted by gauge_px, since a true track also scores low in the distance."""
        weights = self.score * self.gauge_px
        return float(weights @ self.score / (weights.sum() + 1e-9))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.gauge_px for part in parts]),
            np.concatenate([part.score for part in parts]),
            np.concatenate([part.aux for part in parts]),
            np.concatenate([part.marks for part in parts]),
        )

    def bridge_to(self, following: Self, exit_heading: complex = 0, entry_heading: complex = 0) -> Self:
        """Returns this line, inferred points across the gap, and `following`.

        With the unit directions of travel at both sides of the gap, the inferred points lie on a Hermite curve.
        """
        start = self.points.item(-1)
        chord = following.points.item(0) - start
        step_count = int(abs(chord) / STEP_PX)
        if step_count < 3:
            return self.concatenate([self, following])
        fraction = np.arange(1, step_count) / step_count
        direction = chord / abs(chord)
        points = interpolate_hermite(
            start, start + chord, exit_heading or direction, entry_heading or direction, fraction
        )
        gauge_px = self.gauge_px[-1] + (following.gauge_px[0] - self.gauge_px[-1]) * fraction
        aux = self.aux[-1] + (following.aux[0] - self.aux[-1]) * fraction
        return self.concatenate([self, type(self)(points, gauge_px, np.zeros_like(fraction), aux), following])


def interpolate_hermite(start: Any, stop: Any, start_heading: Any, stop_heading: Any, fraction: Array) -> Points:
    """Returns points on the cubic from `start` to `stop` with these unit headings. All arguments broadcast."""
    chord = stop - start
    start_deviation = start_heading * abs(chord) - chord
    stop_deviation = stop_heading * abs(chord) - chord
    deviation = start_deviation * (1 - fraction) - stop_deviation * fraction
    return start + fraction * (chord + (1 - fraction) * deviation)
