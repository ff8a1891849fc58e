"""Measures each track's offset, heading, curvature and visible length, relative to the drone."""

import cmath
import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from railpath.applications.follow.ground import (
    SAME_TRACK_M,
    GroundTrack,
    compute_lateral_gap_m,
    project_tracks,
)
from railpath.applications.follow.topology import extend_track, find_facing_toes, mark_shared_segments
from railpath.geometry.camera import Camera
from railpath.geometry.polylines import find_true_runs
from railpath.structures.arrays import Array
from railpath.structures.scene import Scene

FIT_HALF_WEIGHT_M = 14.0
"""At this distance along the track, a point has half the weight of one beside the drone."""
MIN_CURVE_M = 8.0
MAX_CURVE_START_M = 5.0
"""Curvature is measured on a track of MIN_CURVE_M or more, which begins no farther ahead than this."""
MIN_OCCLUSION_M = 4.0


@dataclass(frozen=True)
class Measurement:
    track_id: int
    offset_m: float
    heading_error_rad: float
    curvature_per_m: float
    starts_ahead: bool
    visible_m: float
    """The distance to the last reliable point ahead."""
    has_end: bool
    """Whether the track ends at `visible_m`, as opposed to leaving the image."""
    is_occluded: bool
    """Whether the decoder infers that the track continues beyond `visible_m`."""
    gap_m: tuple[float, float] | None
    """The range of distances in which this frame has neither seen nor inferred track, before an aligned one."""
    facing_switch_m: float | None
    """The distance to the farthest facing switch."""


def measure_tracks(scene: Scene, camera: Camera, rail_spacing_m: float) -> list[Measurement]:
    projected = project_tracks(scene, camera, rail_spacing_m)
    tracks = [mark_shared_segments(track, projected) for track in projected]
    return [_measure_track(extend_track(track, tracks), find_facing_toes(track, tracks)) for track in tracks]


def _find_reliable_range(track: GroundTrack, along_m: Array) -> slice:
    """The range up to the last `seen` point, cut at any occlusion that was linked to a different track."""
    segments = [slice(start, stop) for start, stop in find_true_runs(track.seen)]
    first = 0
    for before, after in pairwise(segments):
        if compute_lateral_gap_m(track.center[before], track.center[after]) > SAME_TRACK_M:
            if along_m[after.start] > 0:
                return slice(first, max(before.stop, first + 2))
            first = min(after.start, len(along_m) - 2)
    return slice(first, max(segments[-1].stop, first + 2))


def _measure_track(track: GroundTrack, toes: list[complex]) -> Measurement:
    chord_rad = cmath.phase(track.center[-1] - track.center[0])
    rotated = track.center * cmath.rect(1, -chord_rad)
    reliable = _find_reliable_range(track, rotated.real)
    along_m = rotated.real[reliable]
    lateral_m = rotated.imag[reliable]

    # Fit a parabola in coordinates along the chord.
    from_drone_m = along_m - np.clip(0, along_m[0], along_m[-1])
    weights = 1 / (1 + (from_drone_m / FIT_HALF_WEIGHT_M) ** 2)
    has_curvature = along_m[-1] - along_m[0] > MIN_CURVE_M and len(along_m) > 4 and along_m[0] < MAX_CURVE_START_M
    coefficients = np.polynomial.polynomial.polyfit(along_m, lateral_m, 2 if has_curvature else 1, w=weights)
    secant = math.hypot(1, coefficients[1])

    heading_rad = chord_rad + math.atan(coefficients[1])
    forward = cmath.rect(1, heading_rad)
    return Measurement(
        track_id=track.id,
        offset_m=float(-coefficients[0] / secant),
        heading_error_rad=heading_rad,
        curvature_per_m=float(2 * coefficients[2] / secant**3) if has_curvature else 0.0,
        starts_ahead=bool(track.in_view[0] and along_m[0] > 1),
        visible_m=float((track.center[reliable][-1] / forward).real),
        # The decoder extends each track past the image border, with points that are not `seen`.
        has_end=bool(track.in_view[min(reliable.stop, len(track.center) - 1)]),
        is_occluded=bool(abs(track.center[-1] - track.center[reliable][-1]) > MIN_OCCLUSION_M),
        gap_m=((track.gap[0] / forward).real, (track.gap[1] / forward).real) if track.gap else None,
        facing_switch_m=max((float((toe / forward).real) for toe in toes), default=None),
    )
