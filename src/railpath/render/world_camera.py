"""A pinhole camera in a world. World axes, in metres: x right, y up from the rail heads, z along the line."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from railpath.geometry.camera import build_rotation_matrix
from railpath.geometry.lens import Lens
from railpath.geometry.polylines import compute_focal_length_px
from railpath.structures.arrays import Array, Size

VEHICLE_TO_WORLD = np.array([[0.0, -1, 0], [0, 0, 1], [1, 0, 0]])


@dataclass(frozen=True)
class WorldCamera:
    position_m: tuple[float, float, float]
    yaw_rad: float
    """Clockwise from z, seen from above."""
    pitch_rad: float
    """Down from the horizon."""
    roll_rad: float
    field_of_view_rad: float
    """Across the image's longer side."""
    size: Size

    @property
    def focal_px(self) -> float:
        return compute_focal_length_px(max(self.size), self.field_of_view_rad)

    @cached_property
    def pixel_to_ray(self) -> Array:
        """The matrix that maps a pixel (x, y, 1) to a world direction of depth 1."""
        center_px = ((self.size[0] - 1) / 2, (self.size[1] - 1) / 2)
        lens = Lens(self.size, (self.focal_px, self.focal_px), center_px)
        rotation = build_rotation_matrix(-self.yaw_rad, self.pitch_rad, self.roll_rad)
        return VEHICLE_TO_WORLD @ rotation @ np.linalg.inv(lens.matrix)

    def project(self, points_m: Array) -> tuple[Array, Array]:
        """Returns the pixels and depths of (N, 3) world points. A pixel is invalid where its depth is not positive."""
        homogeneous = (points_m - self.position_m) @ np.linalg.inv(self.pixel_to_ray).T
        return homogeneous[:, :2] / np.maximum(homogeneous[:, 2:], 1e-6), homogeneous[:, 2]
