"""Accumulates evidence for the end of the track, so that a few frames that miss an end do not cancel it."""

import numpy as np

from railpath.applications.follow.measurement import Measurement

CELL_M = 0.25
RANGE_M = 100.0
ABSENCE_WEIGHT = 3.0
"""The weight of an observation without track, relative to one with track."""
ABSENCE_LENGTH_M = 15.0
"""Beyond an end, the length that counts as observed."""
SLOW_WEIGHT = 0.4
"""The frames of a slow or hovering drone have correlated errors, and so less weight."""
MIN_EVIDENCE_S = -2.0
MAX_EVIDENCE_S = 0.5
MIN_GAP_EVIDENCE_S = 0.3
CONFIRMED_END_EVIDENCE_S = -1.0


class EndFilter:
    """A 1D occupancy grid along the track, from the drone forward. A cell holds seconds of evidence for track."""

    def __init__(self) -> None:
        self._ahead_m = np.arange(0, RANGE_M, CELL_M)
        self._evidence_s = np.zeros_like(self._ahead_m)

    def advance(self, forward_m: float) -> None:
        self._ahead_m -= forward_m
        passed_count = int(np.clip(-self._ahead_m[0] // CELL_M, 0, len(self._ahead_m)))
        self._ahead_m += passed_count * CELL_M
        self._evidence_s = np.concatenate([self._evidence_s[passed_count:], np.zeros(passed_count)])

    def update(self, track: Measurement, elapsed_s: float, is_slow: bool) -> float | None:
        """Adds one frame's `track`, and returns the distance to the nearest current or earlier end.

        A gap in `track` only cancels negative evidence. It is an end, unless other frames linked its two sides.
        Only a track that leaves the image counts against a confirmed end. Overhead wires beyond a buffer stop are
        detected as a track of varying length, whereas the track beyond an occlusion continues.
        """
        gap_start_m, gap_stop_m = track.gap_m or (0, 0)
        is_in_gap = (self._ahead_m > gap_start_m) & (self._ahead_m < gap_stop_m)
        visible_m = track.visible_m
        is_confirmed_end = self._evidence_s < CONFIRMED_END_EVIDENCE_S
        if track.has_end and is_confirmed_end.any():
            visible_m = min(visible_m, self._ahead_m[is_confirmed_end.argmax()] - CELL_M / 2)
        has_track = self._ahead_m <= visible_m
        max_evidence_s = np.where(is_in_gap, self._evidence_s.clip(0), MAX_EVIDENCE_S)
        self._evidence_s[has_track] += elapsed_s * (SLOW_WEIGHT if is_slow else 1)
        if track.has_end:
            is_past_end = ~has_track & (self._ahead_m < max(visible_m, 0) + ABSENCE_LENGTH_M)
            self._evidence_s[is_past_end] -= elapsed_s * ABSENCE_WEIGHT
        self._evidence_s = self._evidence_s.clip(MIN_EVIDENCE_S, max_evidence_s)
        is_absent = has_track & (self._evidence_s < np.where(is_in_gap, MIN_GAP_EVIDENCE_S, 0))
        if is_absent.any():
            return float(self._ahead_m[is_absent.argmax()])
        return float(visible_m) if track.has_end else None
