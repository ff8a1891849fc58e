"""Selects the followed track among the measurements of a frame."""

from typing import NamedTuple

from railpath.applications.follow.ground import SAME_TRACK_M
from railpath.applications.follow.measurement import Measurement

LEG_CHANGE_M = 0.5
"""A larger change of offset between frames is a change from one leg of a switch to the other."""
TURN_COST_PER_RAD = 60.0
END_COST = 0.3
"""Both are relative to the squared change of offset, in m²."""
DIVERGING_RAD = 0.04
"""Within a switch, a track that deviates this much from the predicted heading may be the branch."""
SWITCH_WIDTH_M = 5.0
NEIGHBOUR_RANGE_M = (3.0, 7.0)
PARALLEL_RAD = 0.025


class Prediction(NamedTuple):
    """The expected measurement of the followed track."""

    offset_m: float
    heading_error_rad: float
    has_end: bool

    def compute_shift_m(self, track: Measurement) -> float:
        return abs(track.offset_m - self.offset_m)

    def compute_deviation_rad(self, track: Measurement) -> float:
        return abs(track.heading_error_rad - self.heading_error_rad)

    def compute_cost(self, track: Measurement) -> float:
        end_cost = END_COST * (track.has_end and not self.has_end)
        return self.compute_shift_m(track) ** 2 + TURN_COST_PER_RAD * self.compute_deviation_rad(track) + end_cost


def select_initial_track(tracks: list[Measurement], beside_m: float) -> Measurement | None:
    return min(
        tracks, key=lambda track: abs(track.offset_m - beside_m) + 2 * abs(track.heading_error_rad), default=None
    )


def select_continuing_track(tracks: list[Measurement], prediction: Prediction) -> Measurement | None:
    candidates = [track for track in tracks if prediction.compute_shift_m(track) < SAME_TRACK_M]
    candidates = [track for track in candidates if not track.starts_ahead]
    if not candidates:
        return None
    nearest = min(candidates, key=prediction.compute_shift_m)
    return min((track for track in candidates if not _is_converging(track, nearest)), key=prediction.compute_cost)


def may_be_branch(track: Measurement, tracks: list[Measurement], prediction: Prediction) -> bool:
    """Whether `track`, within a facing switch, deviates from the prediction and no other track explains that.

    A leg that deviates more is the branch. A parallel neighbour shows that the whole line curves.
    """
    deviation_rad = prediction.compute_deviation_rad(track)
    if deviation_rad <= DIVERGING_RAD:
        return False
    for other in tracks:
        spacing_m = abs(other.offset_m - track.offset_m)
        if spacing_m < SWITCH_WIDTH_M and prediction.compute_deviation_rad(other) > deviation_rad:
            return False
        is_parallel = abs(other.heading_error_rad - track.heading_error_rad) < PARALLEL_RAD
        if is_parallel and NEIGHBOUR_RANGE_M[0] < spacing_m < NEIGHBOUR_RANGE_M[1]:
            return False
    return True


def _is_converging(track: Measurement, followed: Measurement) -> bool:
    """Whether `track` converges on `followed`, as at a trailing switch, where it is no alternative."""
    lateral_m = followed.offset_m - track.offset_m
    relative_heading_rad = track.heading_error_rad - followed.heading_error_rad
    return abs(lateral_m) > LEG_CHANGE_M and lateral_m * relative_heading_rad < 0
