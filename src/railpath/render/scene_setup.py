"""A finished world, and the camera that travels through it."""

import math
from dataclasses import dataclass

import numpy as np

from railpath.geometry.camera import Camera, Mount
from railpath.geometry.lens import Lens
from railpath.geometry.polylines import RAIL_HEAD_M, compute_focal_length_px
from railpath.render.layout import Leg
from railpath.render.world import World
from railpath.render.world_camera import WorldCamera
from railpath.structures.arrays import Size


@dataclass(frozen=True)
class Rig:
    """How the camera sits on its vehicle."""

    height_m: float
    beside_m: float
    yaw_rad: float
    pitch_rad: float
    roll_rad: float
    field_of_view_rad: float
    behind_m: float = 0.0
    """How far the camera stands back, against its own heading, from the point on the route."""


@dataclass
class Stage:
    world: World
    mount: Rig
    route: list[Leg]
    """The way that the vehicle goes."""

    def build_calibration(self, size: Size) -> Camera:
        """Returns the true lens, mount and gauge of a cab camera."""
        rig = self.mount
        focal_px = compute_focal_length_px(max(size), rig.field_of_view_rad)
        lens = Lens(size, (focal_px, focal_px), ((size[0] - 1) / 2, (size[1] - 1) / 2))
        pitch_deg, yaw_deg, roll_deg = map(math.degrees, (rig.pitch_rad, -rig.yaw_rad, rig.roll_rad))
        mount = Mount(rig.height_m, pitch_deg, yaw_deg, roll_deg, -rig.beside_m)
        return Camera(lens, mount, self.world.layout.gauge_m - RAIL_HEAD_M)

    def create_camera(self, z_m: float, size: Size) -> WorldCamera:
        layout = self.world.layout
        mount = self.mount
        behind, x, ahead = np.interp([z_m - 2, z_m, z_m + 2], layout.z_m, layout.compute_route_x_m(self.route))
        yaw = math.atan2(ahead - behind, 4) + mount.yaw_rad
        sin = math.sin(yaw)
        cos = math.cos(yaw)
        x = x + mount.beside_m * cos - mount.behind_m * sin
        z = z_m - mount.beside_m * sin - mount.behind_m * cos
        return WorldCamera((x, mount.height_m, z), yaw, mount.pitch_rad, mount.roll_rad, mount.field_of_view_rad, size)
