"""Relates the tracks of one frame: which continues another, and where two separate."""

import cmath
import math
from dataclasses import replace

import numpy as np

from railpath.applications.follow.ground import (
    MIN_LENGTH_M,
    SAME_TRACK_M,
    GroundTrack,
    compute_distance_m,
    compute_lateral_gap_m,
    compute_start_tangent,
)
from railpath.geometry.polylines import find_true_runs

SHARED_BED_M = 2.0
"""Tracks nearer than this are the legs of a switch or crossing."""
SWITCH_RADIUS_M = 3.0
MAX_SWITCH_ANGLE_RAD = 0.35
MIN_LEG_SEPARATION_M = 0.3
MAX_GAP_M = 25.0
MAX_GAP_ANGLE_RAD = 0.3
"""Between the tangents on the two sides of a gap: MAX_GAP_M of a curve with an 85 m radius."""


def mark_shared_segments(track: GroundTrack, tracks: list[GroundTrack]) -> GroundTrack:
    """Where the legs of a switch overlap, only one is marked as `seen`; this marks both."""
    others = [other.center[other.seen] for other in tracks if other is not track]
    if not others:
        return track
    is_shared = abs(track.center[:, None] - np.concatenate(others)).min(axis=1) < SHARED_BED_M
    seen = track.seen.copy()
    for start, stop in find_true_runs(~track.seen):
        seen[start:stop] = is_shared[start:stop].all()
    return replace(track, seen=seen)


def extend_track(track: GroundTrack, tracks: list[GroundTrack]) -> GroundTrack:
    return _extend_across_gap(_extend_through_switch(track, tracks), tracks)


def find_facing_toes(track: GroundTrack, tracks: list[GroundTrack]) -> list[complex]:
    """The switches on `track` at which it or another track begins, and beyond which the two are seen apart.

    Under an occlusion, the decoder also reports a switch between two pieces of one track.
    """
    toes = []
    for other in tracks:
        pair = (track, other)
        starts = [leg.center[0] for leg in pair if leg.in_view[0] and _is_at_switch(track, leg.center[0])]
        if not starts or other is track or not _is_at_switch(other, starts[-1]):
            continue
        separations_m = [compute_distance_m(leg.center, tip.center[tip.seen][-1]) for leg, tip in (pair, pair[::-1])]
        if min(separations_m) > MIN_LEG_SEPARATION_M:
            toes += starts
    return toes


def _is_at_switch(track: GroundTrack, point: complex) -> bool:
    return bool((abs(track.switches - point) < SWITCH_RADIUS_M).any())


def _extend_through_switch(track: GroundTrack, tracks: list[GroundTrack]) -> GroundTrack:
    """Extends a track that ends at a switch along the straightest track that leaves the switch."""
    end = track.center[-1]
    if not track.in_view[-1] or not _is_at_switch(track, end):
        return track
    direction = -compute_start_tangent(track.center[::-1])
    candidates = []
    for other in tracks:
        beyond = ((other.center - end) / direction).real > MIN_LENGTH_M
        if other is track or beyond.sum() < 2 or compute_distance_m(other.center, end) > SAME_TRACK_M:
            continue
        turn_rad = abs(cmath.phase((other.center[-1] - end) / direction))
        if turn_rad < MAX_SWITCH_ANGLE_RAD:
            center = np.concatenate([track.center, other.center[beyond]])
            seen = np.concatenate([track.seen, other.seen[beyond]])
            in_view = np.concatenate([track.in_view, other.in_view[beyond]])
            candidates.append((turn_rad, replace(track, center=center, seen=seen, in_view=in_view)))
    return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else track


def _extend_across_gap(track: GroundTrack, tracks: list[GroundTrack]) -> GroundTrack:
    """Extends a track that is last seen inside the image along the best aligned track that is seen farther on."""
    stop = np.flatnonzero(track.seen)[-1] + 1
    before = track.center[:stop]
    if stop < 2 or not track.in_view[min(stop, len(track.center) - 1)]:
        return track
    direction = -compute_start_tangent(before[::-1])
    candidates = []
    for other in tracks:
        is_after = other.seen & (((other.center - before[-1]) / direction).real > 0)
        after = other.center[is_after]
        if len(after) < 2 or abs(after[-1] - after[0]) < MIN_LENGTH_M or abs(after[0] - before[-1]) > MAX_GAP_M:
            continue
        # A track that is also seen beside this one is a neighbour or another leg.
        is_beside = other.seen & (((other.center - before[-1]) / direction).real < -SWITCH_RADIUS_M)
        angle_rad = abs(cmath.phase(compute_start_tangent(after) / direction))
        if not is_beside.any() and angle_rad < MAX_GAP_ANGLE_RAD:
            candidates.append((compute_lateral_gap_m(before, after), other, is_after.argmax()))
    lateral_gap_m, other, start = min(candidates, key=lambda candidate: candidate[0], default=(math.inf, track, 0))
    if lateral_gap_m > SAME_TRACK_M:
        return track
    return replace(
        track,
        center=np.concatenate([before, other.center[start:]]),
        seen=np.concatenate([track.seen[:stop], other.seen[start:]]),
        in_view=np.concatenate([track.in_view[:stop], other.in_view[start:]]),
        gap=(before[-1], other.center[start]),
    )
