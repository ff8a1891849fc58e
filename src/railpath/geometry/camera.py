"""The camera model: a lens (intrinsics) and a mount (extrinsics).

Vehicle axes, in metres: x forward, y left and z up. The origin is at rail-head height directly below the camera.
"""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from railpath.bindings import get_implementation
from railpath.errors import UsageError
from railpath.geometry.lens import Lens
from railpath.structures.arrays import Array, Mask, Size
from railpath.structures.pixel_grid import is_inside_image, rescale_points, to_fixed_point
from railpath.structures.scene import Scene

GAUGE_RANGE_M = (0.1, 3.0)
"""From miniature railways to beyond the broadest gauge. A value in cm, mm or inches is outside it."""
MOUNT_RANGES = {
    "height_m": (0.01, 500.0),
    "pitch_deg": (-360.0, 360.0),
    "yaw_deg": (-360.0, 360.0),
    "roll_deg": (-360.0, 360.0),
    "left_m": (-100.0, 100.0),
}
"""For any camera, including a drone's."""
CAB_MOUNT_RANGES = {"height_m": (0.1, 7.0), "left_m": (-3.0, 3.0)}
"""For a camera on a rail vehicle, which is inside the loading gauge."""
MAX_CAB_AXIS_ANGLE_DEG = 80.0
"""The largest angle between a cab camera's optical axis and the direction of travel."""
_OPTICAL_TO_BODY = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def validate_gauge(gauge_m: float, name: str = "gauge_m") -> None:
    """Raises UsageError unless `gauge_m` is a plausible track gauge in metres. The message calls it `name`."""
    _validate_range(name, gauge_m, GAUGE_RANGE_M, "; standard gauge is 1.435")


def _validate_range(name: str, value: float, bounds: tuple[float, float], hint: str = "") -> None:
    if not bounds[0] <= value <= bounds[1]:
        unit = "degrees" if name.endswith("_deg") else "metres"
        raise UsageError(f"{name} is {value:g}, but it must be from {bounds[0]:g} to {bounds[1]:g} {unit}{hint}")


def _clamp_value(value: float, bounds: tuple[float, float]) -> float:
    return min(max(value, bounds[0]), bounds[1])


def build_rotation_matrix(yaw_rad: float, pitch_rad: float, roll_rad: float) -> Array:
    """Returns the rotation from optical axes to vehicle axes, with the sign conventions of `Mount`."""
    yaw, _ = cv2.Rodrigues(np.array([0.0, 0.0, yaw_rad]))
    pitch, _ = cv2.Rodrigues(np.array([0.0, pitch_rad, 0.0]))
    roll, _ = cv2.Rodrigues(np.array([roll_rad, 0.0, 0.0]))
    return yaw @ pitch @ roll @ _OPTICAL_TO_BODY


@dataclass(frozen=True)
class Mount:
    """The camera's pose on the vehicle. The rotations apply in the order yaw, pitch, roll."""

    height_m: float
    """Above the rail heads."""
    pitch_deg: float = 0.0
    """Down is positive."""
    yaw_deg: float = 0.0
    """Left is positive."""
    roll_deg: float = 0.0
    """About x: positive raises the camera's left side."""
    left_m: float = 0.0
    """The lateral offset from the track's centerline."""
    hidden: tuple[tuple[float, float], ...] = ()
    """A polygon, in pixels, of the region that the vehicle occludes, such as its dashboard."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", tuple((float(x), float(y)) for x, y in self.hidden))
        numbers = [self.height_m, self.pitch_deg, self.yaw_deg, self.roll_deg, self.left_m, *np.ravel(self.hidden)]
        if not np.isfinite(numbers).all():
            raise UsageError("the mount has a value that is not a number")
        if self.height_m <= 0:
            raise UsageError(f"height_m is {self.height_m}, but the camera must be above the rails")
        for name, bounds in MOUNT_RANGES.items():
            _validate_range(name, getattr(self, name), bounds)
        if 0 < len(self.hidden) < 3:
            raise UsageError("hidden must be a polygon of three or more [x, y]")
        if self.hidden and np.abs(self.hidden).max() <= 1:
            raise UsageError("hidden is normalized from 0 to 1, but it must be in pixels")

    def apply_estimates(self, **estimates: float) -> Self:
        """Returns a copy with fields that were estimated from an image, each clamped to `MOUNT_RANGES`."""
        clamped: dict[str, Any] = {name: _clamp_value(value, MOUNT_RANGES[name]) for name, value in estimates.items()}
        return replace(self, **clamped)

    def validate_for_cab(self) -> None:
        """Raises UsageError unless a camera on a rail vehicle that looks along the track can have this mount."""
        for name, bounds in CAB_MOUNT_RANGES.items():
            _validate_range(name, getattr(self, name), bounds, " for the cab view")
        if self.rotation[0, 2] < math.cos(math.radians(MAX_CAB_AXIS_ANGLE_DEG)):
            raise UsageError(
                f"pitch_deg is {self.pitch_deg:g} and yaw_deg is {self.yaw_deg:g}, but the cab view needs a camera "
                "that looks along the track, where both are near 0"
            )

    @cached_property
    def rotation(self) -> Array:
        """The rotation from optical axes to vehicle axes."""
        return build_rotation_matrix(
            math.radians(self.yaw_deg), math.radians(self.pitch_deg), math.radians(self.roll_deg)
        )


@dataclass(frozen=True)
class Camera:
    """A lens on a vehicle.

    Args:
        lens: The intrinsics.
        mount: Without one, the camera is assumed to look along the vehicle with no roll, and each frame's rails give
            its height and pitch.
        gauge_m: Sets the metric scale. Without it, the mount's height does, or else standard gauge.

    Example:
        camera = railpath.Camera.load("camera.yaml")
        scene = camera.measure(detector("photo.jpg"))
    """

    lens: Lens
    mount: Mount | None = None
    gauge_m: float | None = None

    def __post_init__(self) -> None:
        if self.gauge_m is not None:
            validate_gauge(self.gauge_m)

    @staticmethod
    def load(file: str | os.PathLike[str], topic: str | None = None) -> Camera:
        """Reads a ROS or OpenCV calibration `file`, or a bag's `CameraInfo`, for the images of `topic`."""
        return get_implementation("Camera.load")(Path(file), topic)

    def save(self, file: str | os.PathLike[str]) -> None:
        """Writes `file` as ROS's calibration YAML, with the mount."""
        get_implementation("Camera.save")(self, Path(file))

    def measure(self, scene: Scene) -> Scene:
        """Returns a cab `scene` with `ground_m` on tracks and routes, and `sight_m` and `radius_m` on routes."""
        return get_implementation("Camera.measure")(self, scene)

    def apply_gauge_estimate(self, gauge_m: float) -> Self:
        """Returns a copy with a `gauge_m` that was estimated from an image, clamped to `GAUGE_RANGE_M`."""
        return replace(self, gauge_m=_clamp_value(gauge_m, GAUGE_RANGE_M))

    def resized(self, size: Size) -> Self:
        """Returns the camera for images that were resized to `size`. Another aspect ratio raises InputError."""
        if size == self.lens.size:
            return self
        mount = self.mount
        if mount and mount.hidden:
            vertices = rescale_points(np.array(mount.hidden), self.lens.size, size)
            mount = replace(mount, hidden=tuple((x, y) for x, y in vertices.tolist()))
        return replace(self, lens=self.lens.resized(size), mount=mount)

    def compute_rays(self, pixels: Array) -> Array:
        """Returns the (N, 3) unnormalized viewing directions, in vehicle axes, of (N, 2) `pixels`."""
        return self.lens.compute_rays(pixels) @ (self.mount.rotation if self.mount else _OPTICAL_TO_BODY).T

    def project(self, points_m: Array) -> Array:
        """Returns the pixels of (N, 3) points in vehicle axes; NaN for those outside the lens's valid range."""
        mount = self._require_mount()
        return self.lens.project((np.asarray(points_m, float) - (0, 0, mount.height_m)) @ mount.rotation)

    def intersect_ground(self, pixels: Array) -> Array:
        """Returns the (N, 3) intersections of the rays of `pixels` with the plane z = 0; NaN above the horizon."""
        height_m = self._require_mount().height_m
        rays = self.compute_rays(pixels)
        descent = np.where(rays[:, 2:] < 0, -rays[:, 2:], np.nan)
        return rays * height_m / descent + (0, 0, height_m)

    @property
    def hidden(self) -> Mask:
        """A read-only (height, width) mask of the pixels that the vehicle occludes."""
        return _rasterize_polygon(self.mount.hidden if self.mount else (), self.lens.size)

    def is_visible(self, pixels: Array) -> Mask:
        """Returns, for each of (N, 2) `pixels`, whether it is inside the image and not occluded by the vehicle."""
        is_visible = is_inside_image(pixels, self.lens.size)
        columns, rows = np.clip(pixels[is_visible].round(), 0, np.subtract(self.lens.size, 1)).astype(int).T
        is_visible[is_visible] = ~self.hidden[rows, columns]
        return is_visible

    @cached_property
    def ego_track_px(self) -> Array | None:
        """The nearest visible pixel of the ego track's centerline; None without a mount."""
        if not self.mount:
            return None
        forward_m = np.geomspace(0.3, 100, 600)
        centerline_m = np.column_stack(
            [forward_m, np.full_like(forward_m, -self.mount.left_m), np.zeros_like(forward_m)]
        )
        pixels = self.project(centerline_m)
        return next(iter(pixels[self.is_visible(pixels)]), None)

    def _require_mount(self) -> Mount:
        if not self.mount:
            raise UsageError("the camera has no mount; `railpath calibrate` finds it")
        return self.mount


@lru_cache(maxsize=4)
def _rasterize_polygon(polygon: tuple[tuple[float, float], ...], size: Size) -> Mask:
    mask = np.zeros(size[::-1], np.uint8)
    if polygon:
        cv2.fillPoly(mask, [to_fixed_point(np.array(polygon))], 1, shift=4)
    mask.flags.writeable = False
    return mask.view(bool)
