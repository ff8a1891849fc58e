"""Projects a scene's tracks onto the ground. Points are forward + i·right, in metres."""

import cmath
from dataclasses import dataclass

import numpy as np

from railpath.geometry.camera import Camera
from railpath.geometry.polylines import project_onto_polyline
from railpath.structures.arrays import Array, Mask, Points, to_complex, to_pairs
from railpath.structures.pixel_grid import is_inside_image
from railpath.structures.scene import Scene, Track

BORDER_FRACTION = 0.03
"""A track that ends within this fraction of the image height from the border leaves the image."""
MIN_LENGTH_M = 0.5
SAME_TRACK_M = 1.5
"""Lines closer than this are the same track. It is under half of any track spacing."""
TANGENT_LENGTH_M = 4.0


@dataclass(frozen=True, eq=False)
class GroundTrack:
    """A centerline, from behind the drone to ahead of it."""

    id: int
    center: Points
    seen: Mask
    in_view: Mask
    """Whether each point lies inside the image, away from its border."""
    switches: Points
    """The toes that lie on this track."""
    gap: tuple[complex, complex] | None = None
    """The two sides of a gap that the decoder left open, and `extend_track` closed."""


def project_tracks(scene: Scene, camera: Camera, rail_spacing_m: float) -> list[GroundTrack]:
    """Projects the tracks that were detected in this frame, and not only carried over from an earlier one."""
    switches_px = np.array([junction.point for junction in scene.junctions if junction.kind == "switch"])
    switches = _project_to_ground(camera, switches_px) if len(switches_px) else np.empty(0, complex)
    tracks = [_project_track(track, switches, camera, rail_spacing_m) for track in scene.tracks if not track.carried]
    return [track for track in tracks if track and abs(track.center[-1] - track.center[0]) >= MIN_LENGTH_M]


def _project_to_ground(camera: Camera, pixels: Array) -> Points:
    forward, left, _ = camera.intersect_ground(pixels).T
    return forward - 1j * left


def _project_track(track: Track, switches: Points, camera: Camera, rail_spacing_m: float) -> GroundTrack | None:
    left = _project_to_ground(camera, track.left)
    right = _project_to_ground(camera, track.right)
    is_below_horizon = np.isfinite(left + right)
    seen = (np.ones(len(left), bool) if track.seen is None else track.seen)[is_below_horizon]
    if not seen.any():
        return None
    left = left[is_below_horizon]
    right = right[is_below_horizon]
    scale_m = rail_spacing_m / max(float(np.median(abs(right - left)[seen])), 1e-9)
    center = (left + right) / 2 * scale_m
    size = camera.lens.size
    is_in_view = is_inside_image(track.center[is_below_horizon], size, -BORDER_FRACTION * size[1])
    order = slice(None, None, 1 if center[0].real <= center[-1].real else -1)
    toes = np.array([toe for toe in switches * scale_m if compute_distance_m(center, toe) < SAME_TRACK_M], complex)
    return GroundTrack(track.id, center[order], seen[order], is_in_view[order], toes)


def compute_distance_m(line: Points, point: complex) -> float:
    nearest = project_onto_polyline(to_pairs(np.array(line)), np.array([[point.real, point.imag]]), beyond=False)
    return float(abs(to_complex(nearest)[0] - point))


def compute_start_tangent(line: Points) -> complex:
    """The unit tangent at the first point of `line`."""
    steps = line[1:] - line[0]
    is_distant = abs(steps) >= TANGENT_LENGTH_M
    step = steps[is_distant.argmax()] if is_distant.any() else steps[-1]
    return cmath.rect(1, cmath.phase(step))


def compute_lateral_gap_m(before: Points, after: Points) -> float:
    """The lateral misalignment of two segments across a gap. On one arc, the gap's chord bisects their tangents."""
    directions = [compute_start_tangent(after)] if len(after) > 1 else []
    if len(before) > 1:
        directions.append(-compute_start_tangent(before[::-1]))
    chord = after[0] - before[-1]
    mean_direction = cmath.rect(1, cmath.phase(sum(directions) if directions else chord))
    return abs((chord / mean_direction).imag)
