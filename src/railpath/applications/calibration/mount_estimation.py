"""Estimates the mount as the median over the frames of a ride."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from railpath.applications.calibration import dashboard, roll
from railpath.errors import InputError
from railpath.geometry.back_projection import back_project_rails
from railpath.geometry.camera import Camera, Mount
from railpath.geometry.curves import fit_circle
from railpath.geometry.polylines import STANDARD_GAUGE_M
from railpath.geometry.resizing import resize_image
from railpath.geometry.route_metrics import estimate_mount
from railpath.structures.arrays import Array, Image, Mask
from railpath.structures.pixel_grid import rescale_points
from railpath.structures.scene import Path, Scene

MIN_FRAME_COUNT = 3
MAX_WIDTH_PX = 960
"""Frames are downscaled to this width for storage and edge detection."""
MAX_DEVIATIONS = {"height_m": 0.3, "pitch_deg": 1.5, "yaw_deg": 3.0}
"""A larger median absolute deviation means that the frames are not from one fixed camera."""


@dataclass(frozen=True)
class Calibration:
    camera: Camera
    frame_count: int
    """The number of frames with a route."""
    notes: list[str]
    """Notes on the values that could not be estimated."""


def calibrate_camera(camera: Camera, scenes: Iterable[Scene]) -> Calibration:
    """Returns `camera` with the mount and dashboard estimated from cab `scenes`, which must have their images."""
    routes: list[Path] = []
    gray_images: list[Image] = []
    width, height = camera.lens.size
    scale = min(MAX_WIDTH_PX / width, 1)
    size = (round(width * scale), round(height * scale))
    for scene in scenes:
        camera.resized((scene.width, scene.height))  # Raises for another aspect ratio.
        if scene.paths and scene.image is not None:
            routes.append(scene.resized(*size).paths[0])
            gray_images.append(cv2.cvtColor(resize_image(scene.image, size), cv2.COLOR_RGB2GRAY))
    if len(routes) < MIN_FRAME_COUNT:
        raise InputError(
            f"{len(routes)} frames show a route, but calibrating needs {MIN_FRAME_COUNT}; a minute is best"
        )

    doubts = []
    gauge_m = camera.gauge_m or STANDARD_GAUGE_M
    scaled_camera = Camera(camera.lens.resized(size), gauge_m=gauge_m)
    is_static = dashboard.find_static_pixels(gray_images, np.any([route.mask(*size) for route in routes], axis=0))
    if is_static is None:
        doubts.append("the vehicle hardly moves, so no dashboard was detected")
        is_static = np.zeros(size[::-1], bool)
    hidden = dashboard.trace_outline(is_static, horizon_row=float(np.median([route.center[-1, 1] for route in routes])))
    mount = _estimate_median_mount(routes, scaled_camera, Mount(1.0, hidden=tuple(map(tuple, hidden))))
    edges = [_remove_static_edges(roll.detect_edges(gray), is_static) for gray in gray_images]
    # Yaw and pitch depend weakly on the roll and vice versa, so the estimates alternate.
    for _ in range(2):
        residual_deg = _estimate_residual_roll_deg(routes, edges, replace(scaled_camera, mount=mount))
        mount = _estimate_median_mount(
            routes, scaled_camera, replace(mount, roll_deg=mount.roll_deg + (residual_deg or 0))
        )
    if residual_deg is None:
        doubts.append("no horizontal or vertical edges are visible, so the roll is taken as 0")
    vertices = rescale_points(hidden, size, camera.lens.size).round().tolist()
    mount = replace(mount, roll_deg=round(mount.roll_deg, 2), hidden=tuple(map(tuple, vertices)))
    return Calibration(Camera(camera.lens, mount, gauge_m), len(routes), doubts)


def _estimate_median_mount(routes: list[Path], camera: Camera, base_mount: Mount) -> Mount:
    """Returns the median mount over `routes`, with the roll and dashboard of `base_mount`."""
    mounts = [estimate_mount(route, camera, base_mount) for route in routes]
    medians = {}
    for name in ("height_m", "pitch_deg", "yaw_deg", "left_m"):
        values = np.array([getattr(mount, name) for mount in mounts])
        medians[name] = round(float(np.median(values)), 3)
        if (deviation := np.median(abs(values - medians[name]))) > MAX_DEVIATIONS.get(name, np.inf):
            raise InputError(f"{name} varies by {deviation:.1f} between frames; give video from one fixed camera")
    return replace(base_mount, **medians)  # type: ignore[arg-type]


def _remove_static_edges(edges: Array, is_static: Mask) -> Array:
    """Returns the edges that are not part of the vehicle."""
    columns, rows = edges.mean(axis=1).clip(0, np.array(is_static.shape[::-1]) - 1).astype(int).T
    return edges[~is_static[rows, columns]]


def _estimate_residual_roll_deg(routes: list[Path], edges: list[Array], camera: Camera) -> float | None:
    votes = []
    for route, segments in zip(routes, edges):
        profile = back_project_rails(route, camera)
        visible_edges = segments[camera.is_visible(segments.mean(axis=1))]
        votes.append(
            roll.compute_roll_votes(visible_edges, camera, fit_circle(profile.points_m, profile.error_m).curvature)
        )
    return roll.find_mode_deg(np.concatenate(votes))
