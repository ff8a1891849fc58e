"""Adds metres to scenes, and estimates the mount that a scene implies."""

import math
from collections.abc import Callable
from dataclasses import replace
from statistics import median, median_low

import numpy as np

from railpath.errors import UsageError
from railpath.geometry.alignment import Alignment, fit_alignment
from railpath.geometry.back_projection import back_project_rails, compute_range_m
from railpath.geometry.camera import Camera, Mount
from railpath.geometry.curves import fit_near_circle
from railpath.geometry.polylines import RAIL_HEAD_M, STANDARD_GAUGE_M, compute_arc_lengths
from railpath.structures.arrays import Array
from railpath.structures.scene import Junction, Path, Rails, Scene, Track

SMOOTHING_WINDOW_S = 0.4
SAME_LINE_TOLERANCE_PX = 0.5
MAX_MOUNT_ITERATION_COUNT = 3
MOUNT_TOLERANCE_DEG = 0.5
MOUNT_HEIGHT_TOLERANCE = 0.1
"""A mount estimate has converged after a step that changes its angles and its relative height by less than these."""

MountEstimator = Callable[[Rails, Camera], Mount]


def measure_scene(camera: Camera, scene: Scene, estimator: MountEstimator | None = None) -> Scene:
    """Implements `Camera.measure`. If `camera` has no mount, `estimator` gives it; the default is `estimate_mount`."""
    if scene.view != "cab":
        raise UsageError(f"the scene's view is {scene.view}, but a camera measures only the cab view")
    if camera.mount:
        camera.mount.validate_for_cab()
    camera = camera.resized((scene.width, scene.height))
    scene = replace(scene, camera=camera, found_mount=None)
    if not scene.paths and not scene.tracks:
        return scene
    if not camera.mount:
        scene.found_mount = _estimate_forward_mount(scene, camera, estimator or estimate_mount)
        camera = complete_camera(camera, scene)
    assert camera.mount
    height_m = camera.mount.height_m
    alignments = [fit_alignment(back_project_rails(path, camera), height_m) for path in scene.paths]
    if alignments:
        gauge_m = camera.gauge_m + RAIL_HEAD_M if camera.gauge_m else alignments[0].gauge_m
        alignments = [alignment.scale_to_gauge(gauge_m, height_m) for alignment in alignments]
        camera = camera.apply_gauge_estimate(gauge_m - RAIL_HEAD_M)
    range_m = compute_range_m(camera)
    paths = [_measure_path(path, alignment, range_m) for path, alignment in zip(scene.paths, alignments)]
    tracks = _measure_tracks(scene, alignments, camera, range_m)
    return replace(scene, paths=paths, tracks=tracks, junctions=_filter_junctions(scene, tracks))


class SmoothedMeasurer:
    """Measures the scenes of one video. A route's `sight_m` and `radius_m` are medians over SMOOTHING_WINDOW_S."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self._history: list[tuple[float, Path]] = []
        self._previous_mount: Mount | None = None

    def __call__(self, scene: Scene) -> Scene:
        now_s = scene.time
        if now_s is None:
            return measure_scene(self.camera, scene)
        self._history = [(time_s, path) for time_s, path in self._history if 0 <= now_s - time_s <= SMOOTHING_WINDOW_S]
        scene = measure_scene(self.camera, scene, self._update_mount)
        self._history.extend((now_s, path) for path in scene.paths)
        return replace(scene, paths=[self._smooth_path(path) for path in scene.paths])

    def _update_mount(self, ego_track: Rails, camera: Camera) -> Mount:
        """Starts from the previous frame's mount, from which the estimate usually converges in one step."""
        self._previous_mount = estimate_mount(ego_track, camera, self._previous_mount if self._history else None)
        return self._previous_mount

    def _smooth_path(self, path: Path) -> Path:
        recent_paths = [other for _, other in self._history if other.id == path.id]
        sight_m = median(other.sight_m or 0.0 for other in recent_paths)
        curvature = median_low(1 / other.radius_m if other.radius_m else 0 for other in recent_paths)
        return replace(path, sight_m=sight_m, radius_m=1 / curvature if curvature else None)


def complete_camera(camera: Camera, scene: Scene) -> Camera:
    """Returns `camera` with a mount and a gauge. Missing values are estimated from the ego track of `scene`."""
    if not camera.mount:
        mount = scene.found_mount or _estimate_forward_mount(scene, camera, estimate_mount)
        return replace(camera, mount=mount, gauge_m=camera.gauge_m or STANDARD_GAUGE_M)
    if camera.gauge_m or not scene.paths:
        return camera
    return camera.apply_gauge_estimate(back_project_rails(scene.paths[0], camera).gauge_m - RAIL_HEAD_M)


def estimate_mount(ego_track: Rails, camera: Camera, initial_mount: Mount | None = None) -> Mount:
    """Returns the mount that explains the image of `ego_track`. It keeps the roll of `initial_mount`."""
    camera = replace(camera, mount=None, gauge_m=camera.gauge_m or STANDARD_GAUGE_M)
    mount = initial_mount or Mount(1.0)
    # Each step is exact only if the mount's pitch and height are nearly correct.
    for _ in range(MAX_MOUNT_ITERATION_COUNT):
        track = back_project_rails(ego_track, replace(camera, mount=mount), trust_mount=False)
        circle = fit_near_circle(track.points_m, track.error_m)
        previous = mount
        mount = mount.apply_estimates(
            height_m=track.gauge_m / track.gauge_in_heights,
            pitch_deg=mount.pitch_deg + math.degrees(math.atan(track.profile[0])),
            yaw_deg=mount.yaw_deg - math.degrees(circle.heading_rad),
            left_m=-circle.offset_m,
        )
        step_deg = max(abs(mount.pitch_deg - previous.pitch_deg), abs(mount.yaw_deg - previous.yaw_deg))
        if step_deg < MOUNT_TOLERANCE_DEG and abs(mount.height_m / previous.height_m - 1) < MOUNT_HEIGHT_TOLERANCE:
            break
    return mount


def is_same_line(track: Rails, path: Rails) -> bool:
    """Returns True if both have the same points, as the ego track and the route have on plain line."""
    if track.left.shape != path.left.shape:
        return False
    return bool(abs(track.center - path.center).max() <= SAME_LINE_TOLERANCE_PX)


def _estimate_forward_mount(scene: Scene, camera: Camera, estimator: MountEstimator) -> Mount:
    """A camera without a mount is assumed to have no yaw."""
    ego_track = (scene.paths or scene.tracks)[0]
    return replace(estimator(ego_track, camera), yaw_deg=0)


def _truncate_line[Line: Rails](line: Line, points_m: Array, range_m: float) -> Line:
    """Returns `line` with `points_m` as its `ground_m`, cut at a depth of `range_m`. It keeps at least two points."""
    end = int(points_m[:, 0].searchsorted(range_m))
    if end == len(points_m):
        return replace(line, ground_m=points_m)
    kept = slice(max(end + 1, 2))
    left, right, points_m = line.left[kept].astype(float), line.right[kept].astype(float), points_m[kept].copy()
    if end:
        near_m, far_m = points_m[-2:, 0]
        fraction = (range_m - near_m) / (far_m - near_m)
        points_m[-1] = points_m[-2] + fraction * (points_m[-1] - points_m[-2])
        for rail in (left, right):
            # Pixels are linear in inverse depth.
            rail[-1] = rail[-2] + fraction * far_m / range_m * (rail[-1] - rail[-2])
    seen = None if line.seen is None else line.seen[kept]
    return replace(line, left=left, right=right, seen=seen, ground_m=points_m)


def _measure_path(path: Path, alignment: Alignment, range_m: float) -> Path:
    """Switches refer to routes by index, so a route that starts beyond `range_m` stays, with a `sight_m` of 0."""
    path = _truncate_line(path, alignment.points_m, range_m)
    points_m = path.ground_m
    assert points_m is not None
    distances_m = np.hypot(*points_m[0, :2]) + compute_arc_lengths(points_m)
    seen_m = distances_m if path.seen is None else distances_m[path.seen]
    sight_m = float(seen_m.max(initial=0)) if points_m[0, 0] < range_m else 0.0
    return replace(path, sight_m=sight_m, radius_m=alignment.find_radius_m(range_m))


def _measure_tracks(scene: Scene, alignments: list[Alignment], camera: Camera, range_m: float) -> list[Track]:
    """Returns the tracks that start within `range_m`. Only one that coincides with a route gets the slower fit."""
    tracks = []
    for track in scene.tracks:
        route_fits = (alignment for path, alignment in zip(scene.paths, alignments) if is_same_line(track, path))
        fit = next(route_fits, None) or back_project_rails(track, camera)
        if fit.points_m[0, 0] < range_m:
            tracks.append(_truncate_line(track, fit.points_m, range_m))
    return tracks


def _filter_junctions(scene: Scene, kept_tracks: list[Track]) -> list[Junction]:
    """Returns the junctions of `scene` that refer to no dropped track."""
    dropped_ids = {track.id for track in scene.tracks} - {track.id for track in kept_tracks}
    return [junction for junction in scene.junctions if dropped_ids.isdisjoint(junction.tracks)]
