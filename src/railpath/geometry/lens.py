"""Maps pixels to viewing rays and back. Optical axes: x right, y down, z forward."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from railpath.errors import InputError, UsageError
from railpath.geometry.polylines import compute_focal_length_px, compute_norms
from railpath.structures.arrays import Array, Size
from railpath.structures.pixel_grid import rescale_points

ASPECT_RATIO_TOLERANCE = 0.03
"""The relative difference up to which two aspect ratios count as equal."""
_UNDISTORT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-7)
# OpenCV 4 has another name for the overload with termination criteria.
_undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)


def have_same_aspect_ratio(size: Size, other_size: Size) -> bool:
    """Returns True if the two aspect ratios are equal within `ASPECT_RATIO_TOLERANCE`."""
    return math.isclose(size[0] / size[1], other_size[0] / other_size[1], rel_tol=ASPECT_RATIO_TOLERANCE)


@dataclass(frozen=True)
class Lens:
    """A pinhole model with OpenCV's distortion, or an equidistant fisheye model."""

    size: Size
    focal_px: tuple[float, float]
    center_px: tuple[float, float]
    """The principal point."""
    distortion: tuple[float, ...] = ()
    """OpenCV's 4, 5, 8, 12 or 14 coefficients, or a fisheye's 4."""
    fisheye: bool = False

    def __post_init__(self) -> None:
        if not np.isfinite([*self.focal_px, *self.center_px, *self.distortion]).all():
            raise UsageError("the lens has a value that is not a number")
        if min(*self.size, *self.focal_px) <= 0:
            raise UsageError("the lens's size and focal length must be positive; is the camera calibrated?")
        counts = (4,) if self.fisheye else (0, 4, 5, 8, 12, 14)
        if len(self.distortion) not in counts:
            allowed = " or ".join(map(str, counts))
            raise UsageError(
                f"the lens has {len(self.distortion)} distortion coefficients, but its model takes {allowed}"
            )

    @classmethod
    def pinhole(cls, size: Size, field_of_view_deg: float) -> Self:
        """Returns a lens without distortion, from the image `size` and the horizontal field of view."""
        # A value up to pi is far more likely in radians than that of a lens of over 600 mm.
        if not math.pi < field_of_view_deg < 180:
            raise UsageError(f"the field of view is {field_of_view_deg:g}, but it must be from 3.2 to 179 degrees")
        focal_px = compute_focal_length_px(size[0], math.radians(field_of_view_deg))
        return cls(size, (focal_px, focal_px), ((size[0] - 1) / 2, (size[1] - 1) / 2))

    @property
    def matrix(self) -> Array:
        return np.array(
            [[self.focal_px[0], 0, self.center_px[0]], [0, self.focal_px[1], self.center_px[1]], [0, 0, 1.0]]
        )

    def resized(self, size: Size) -> Self:
        """Returns the lens for images that were resized to `size`."""
        if size == self.size:
            return self
        if not have_same_aspect_ratio(size, self.size):
            raise InputError(
                f"the image is {size[0]}×{size[1]}, but the camera was calibrated at {self.size[0]}×{self.size[1]}, "
                "which is another aspect ratio; calibrate it in the recording mode"
            )
        focal_px = np.multiply(self.focal_px, size) / self.size
        center_px = rescale_points(np.array(self.center_px), self.size, size)
        return replace(self, size=size, focal_px=tuple(focal_px.tolist()), center_px=tuple(center_px.tolist()))

    def compute_rays(self, pixels: Array) -> Array:
        """Returns the (N, 3) unnormalized viewing directions of (N, 2) `pixels`."""
        normalized = (np.asarray(pixels, float) - self.center_px) / self.focal_px
        if self.fisheye:
            radius = np.maximum(compute_norms(normalized), 1e-12)
            angles, radii = self._fisheye_table
            angle = np.interp(radius, radii, angles)
            return np.column_stack([normalized * (np.sin(angle) / radius)[:, None], np.cos(angle)])
        if any(self.distortion) and len(normalized):
            identity = np.eye(3)
            normalized = _undistort(
                normalized[:, None],
                identity,
                np.array(self.distortion),
                R=identity,
                P=identity,
                criteria=_UNDISTORT_CRITERIA,
            )[:, 0]
        return np.column_stack([normalized, np.ones(len(normalized))])

    def project(self, rays: Array) -> Array:
        """Returns the pixels of (N, 3) `rays`; NaN for those outside the model's valid range."""
        off_axis = np.maximum(compute_norms(rays), 1e-12)
        angle = np.arctan2(off_axis, rays[:, 2])
        normalized = rays[:, :2] / np.maximum(rays[:, 2:], 1e-9)
        if self.fisheye:
            normalized = rays[:, :2] * (np.interp(angle, *self._fisheye_table) / off_axis)[:, None]
        elif any(self.distortion) and len(normalized):
            normalized = self._distort_points(normalized)
        return np.where((angle < self._max_angle_rad)[:, None], normalized * self.focal_px + self.center_px, np.nan)

    def _distort_points(self, normalized: Array) -> Array:
        points = np.column_stack([normalized, np.ones(len(normalized))])
        pixels, _ = cv2.projectPoints(points, np.zeros(3), np.zeros(3), np.eye(3), np.array(self.distortion))
        return np.asarray(pixels, float)[:, 0]

    @cached_property
    def _fisheye_table(self) -> tuple[Array, Array]:
        """Off-axis angles, and their radii in focal lengths. OpenCV's own inverse is limited to 90°."""
        angles = np.linspace(0, math.pi, 4000)
        radii = angles * np.polyval([*self.distortion[::-1], 1], angles**2)
        count = _count_increasing(radii)
        return angles[:count], radii[:count]

    @cached_property
    def _max_angle_rad(self) -> float:
        """The off-axis angle at which the distortion polynomial stops being monotonic."""
        if self.fisheye:
            return float(self._fisheye_table[0][-1])
        angles = np.linspace(0, math.pi / 2 - 1e-4, 400)
        if not any(self.distortion):
            return float(angles[-1])
        radii = self._distort_points(np.column_stack([np.tan(angles), np.zeros_like(angles)]))[:, 0]
        return float(angles[_count_increasing(radii) - 1])


def _count_increasing(values: Array) -> int:
    return 1 + int(np.argmin(np.append(np.diff(values) > 0, False)))
