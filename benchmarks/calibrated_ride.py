"""Cab rides through a given camera, on a given curve and change of gradient, with ground truth in metres.

The rasterizer supports only a pinhole and level ground. Its image is remapped, which is exact for the rail heads.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from railpath.geometry.camera import Camera
from railpath.geometry.polylines import RAIL_HEAD_M, STANDARD_GAUGE_M
from railpath.randomness import RandomGenerator
from railpath.render import overhead_structures
from railpath.render.layout import Layout, generate_layout
from railpath.render.rasterizer import Rasterizer
from railpath.render.scene_setup import Rig, Stage
from railpath.render.scenery import populate_world
from railpath.render.textures import Textures
from railpath.render.weather import sample_weather
from railpath.render.world import World
from railpath.render.world_camera import VEHICLE_TO_WORLD
from railpath.structures.arrays import Array, Image

SIGHT_M = 220.0
VERTICAL_CURVE_M = 120.0
"""The gradient changes over this length ahead of the vehicle, and is constant beyond it."""
MAX_OFF_AXIS_SLOPE = 1.8
"""A fisheye image is black where the tangent of the off-axis angle exceeds this."""
MAX_HEADING_RAD = 1.0
"""A layout's lines are functions of z, so a curve ends at this heading."""


@dataclass(frozen=True)
class LineGeometry:
    """The geometry of the line. Each curvature is in 1 / m."""

    curvature: float = 0.0
    """Positive to the left."""
    vertical_curvature: float = 0.0
    """Positive in a dip, and negative on a crest."""
    curvature_change: float = 0.0
    """The curvature that a transition curve adds."""
    transition_m: tuple[float, float] = (20.0, 50.0)
    """The z of the transition's start and end."""

    def compute_heading_sines(self, z_m: Array) -> Array:
        """Returns sin(heading), positive to the left, at the evenly spaced `z_m`."""
        curvatures = self.curvature + np.interp(z_m, self.transition_m, (0, self.curvature_change))
        sines = (np.cumsum(curvatures) - curvatures / 2) * (z_m[1] - z_m[0])
        return sines - np.interp(0, z_m, sines)

    def compute_rise_m(self, forward_m: Array) -> Array:
        curved_m = np.minimum(forward_m, VERTICAL_CURVE_M)
        return self.vertical_curvature * curved_m * (forward_m - curved_m / 2)


class CalibratedRide:
    """`ride_m` of plain line, seen by a `camera` with a mount. Add shapes to `world` before the first image."""

    def __init__(self, seed: str, textures: Textures, camera: Camera, alignment: LineGeometry, ride_m: float) -> None:
        assert camera.mount
        self.camera = camera
        self.alignment = alignment
        self._mount = camera.mount
        rng = RandomGenerator(seed)
        layout = _build_layout(rng, alignment, camera.gauge_m or STANDARD_GAUGE_M, ride_m)
        _, light = sample_weather(rng, "cab", 70)
        season = rng.choose_weighted(summer=50, autumn=25, winter=25)
        self.world = World("cab", rng, textures, layout, light, season, (-12, SIGHT_M + ride_m))
        route = [(layout.ego_lane, 0.0)]
        populate_world(
            self.world, rng.choose_weighted(ballast=80, slab=6, street=9, grass=5), 25.0, route, keep_clear=True
        )
        overhead_structures.add_skyline(self.world)
        self._stage = Stage(self.world, Rig(self._mount.height_m, -self._mount.left_m, 0, 0, 0, 1), route)
        self._rasterizer: Rasterizer | None = None
        self._prepare_remap()

    def render_image(self, z_m: float) -> Image:
        """Returns the image from position `z_m`."""
        self._rasterizer = self._rasterizer or Rasterizer(self.world)
        level_camera = self._stage.create_camera(z_m, self._pinhole_size)
        pinhole = replace(
            level_camera,
            yaw_rad=level_camera.yaw_rad - math.radians(self._mount.yaw_deg),
            pitch_rad=math.radians(self._mount.pitch_deg),
            roll_rad=math.radians(self._mount.roll_deg),
            field_of_view_rad=2 * math.atan(max(self._pinhole_size) / 2 / self.camera.lens.focal_px[0]),
        )
        image = cv2.remap(self._rasterizer.render_image(pinhole)[0], *self._remap_coordinates, cv2.INTER_CUBIC)
        image[self.camera.hidden] = (45, 42, 40)
        return image

    def compute_centerline_m(self, z_m: float) -> Array:
        """Returns the ego track's centerline ahead of `z_m`, in vehicle axes."""
        layout = self.world.layout
        points_m = np.column_stack([layout.compute_route_x_m(self._stage.route), np.zeros_like(layout.z_m), layout.z_m])
        return self.to_vehicle_axes(points_m[layout.z_m >= z_m], z_m)

    def to_vehicle_axes(self, world_m: Array, z_m: float) -> Array:
        """Returns the (N, 3) points `world_m` in the axes of the vehicle at `z_m`, with the gradient applied."""
        level_camera = self._stage.create_camera(z_m, self._pinhole_size)
        x_m, _, along_m = level_camera.position_m
        rotation, _ = cv2.Rodrigues(np.array([0, 0, -level_camera.yaw_rad]))
        points_m = (world_m - (x_m, 0, along_m)) @ VEHICLE_TO_WORLD @ rotation
        points_m[:, 2] += self.alignment.compute_rise_m(points_m[:, 0])
        return points_m

    def _prepare_remap(self) -> None:
        width, height = self.camera.lens.size
        rays = self.camera.compute_rays(np.indices((height, width), float)[::-1].reshape(2, -1).T)
        rays /= np.maximum(rays[:, :1], 1e-6)
        rays[:, 2] = self._compute_level_elevations(rays[:, 2])
        optical = rays @ self._mount.rotation
        normalized = optical[:, :2] / np.maximum(optical[:, 2:], 1e-6)
        focal_px = self.camera.lens.focal_px[0]
        half_width, half_height = (
            np.ceil(np.minimum(abs(normalized).max(axis=0), MAX_OFF_AXIS_SLOPE) * focal_px).astype(int) + 2
        )
        self._pinhole_size = (int(2 * half_width + 1), int(2 * half_height + 1))
        coordinates = (normalized * focal_px + (half_width, half_height)).clip(-1e4, 1e4).astype(np.float32)
        self._remap_coordinates = (coordinates[:, 0].reshape(height, width), coordinates[:, 1].reshape(height, width))

    def _compute_level_elevations(self, elevations: Array) -> Array:
        """Maps the `elevations` (z / x) of ground points to those that they would have on level ground."""
        forward_m = np.geomspace(0.2, 5000, 4000)
        level_elevations = -self._mount.height_m / forward_m
        # Ground behind a crest is occluded.
        graded_elevations = np.maximum.accumulate(
            level_elevations + self.alignment.compute_rise_m(forward_m) / forward_m
        )
        is_visible = np.append(True, np.diff(graded_elevations) > 0)
        shifts = np.interp(
            elevations, graded_elevations[is_visible], (level_elevations - graded_elevations)[is_visible]
        )
        return np.where(elevations > graded_elevations[-1], elevations - graded_elevations[-1], elevations + shifts)


def _build_layout(rng: RandomGenerator, alignment: LineGeometry, gauge_m: float, ride_m: float) -> Layout:
    layout = generate_layout(rng, (-100, ride_m + 2 * SIGHT_M), (0, 1), rng.choices([1, 2, 3], [45, 45, 10])[0], 0)
    z_m = layout.z_m
    sines = np.clip(alignment.compute_heading_sines(z_m), -math.sin(MAX_HEADING_RAD), math.sin(MAX_HEADING_RAD))
    slopes = -np.tan(np.arcsin(sines))
    x_m = np.append(0, np.cumsum((slopes[1:] + slopes[:-1]) / 2 * np.diff(z_m)))
    return replace(layout, spine_m=x_m - np.interp(0, z_m, x_m), gauge_m=gauge_m + RAIL_HEAD_M)
