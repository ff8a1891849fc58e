"""Builds the scenes that a calibrated camera sees of a track whose geometry is known in metres."""

import numpy as np

from railpath import Path, Scene, Track
from railpath.geometry.camera import Camera, Mount
from railpath.geometry.lens import Lens
from railpath.geometry.polylines import pair_rails_by_row

SIZE = (1280, 720)
LENSES = {
    "pinhole": Lens.pinhole(SIZE, 60),
    "barrel": Lens(SIZE, (900, 905), (650, 350), (-0.3, 0.11, 0.001, -0.0005, -0.015)),
    "rational": Lens(SIZE, (800, 800), (630, 365), (0.5, 0.05, 0, 0, 0.001, 0.8, 0.08, 0)),
    "fisheye": Lens(SIZE, (420, 420), (640, 360), (-0.03, 0.004, 0, 0), fisheye=True),
}
MOUNT = Mount(2.6, pitch_deg=7, yaw_deg=-3, roll_deg=1.5, left_m=0.4)
TILTED = Camera(LENSES["barrel"], MOUNT)


def compute_arc_points(along_m, left_m=0.0, curvature=0.0, vertical_curvature=0.0):
    """Returns points on an arc that is offset by `left_m` from the arc that starts below the camera."""
    curvature = curvature or 1e-7
    heading = curvature * along_m
    x = np.sin(heading) * (1 / curvature - left_m)
    y = 1 / curvature - np.cos(heading) * (1 / curvature - left_m)
    return np.column_stack([x, y, vertical_curvature * x**2 / 2])


def project_rails(camera, left_m=0.0, sight_m=70, gauge_m=1.435, **curvatures):
    along_m = np.geomspace(1, sight_m, 500)
    center_m = left_m - camera.mount.left_m
    sides = [
        camera.project(compute_arc_points(along_m, center_m + side * (gauge_m + 0.07) / 2, **curvatures))
        for side in (1, -1)
    ]
    return pair_rails_by_row(*(pixels[camera.is_visible(pixels)] for pixels in sides))


def build_curved_route(camera, along_m, curvatures):
    """Returns the centerline and the scene of a level route that has `curvatures` at the distances `along_m`."""
    step_m = 0.1
    headings = step_m * np.cumsum(np.interp(np.arange(0, along_m[-1], step_m), along_m, curvatures))
    directions = np.column_stack([np.cos(headings), np.sin(headings), 0 * headings])
    center_m = step_m * np.cumsum(directions, axis=0) - (0, camera.mount.left_m, 0)
    sides = [camera.project(center_m + side * 1.505 / 2 * np.cross((0, 0, 1), directions)) for side in (1, -1)]
    ego_rails = pair_rails_by_row(*(pixels[camera.is_visible(pixels)] for pixels in sides))
    return center_m, Scene("cab", *camera.lens.size, [Track(*ego_rails)], [Path(*ego_rails, set=True)])


def build_route_scene(camera, **track_options):
    ego_rails = project_rails(camera, **track_options)
    return Scene("cab", *camera.lens.size, [Track(*ego_rails)], [Path(*ego_rails, set=True)])


def project_box(camera, ahead_m, left_m, size_m=(0.4, 0.5, 1.75)):
    """Returns the bounding box of a cuboid of `size_m`, whose near face is centered at `ahead_m` and `left_m`."""
    corners = np.indices((2, 2, 2)).reshape(3, -1).T - (0, 0.5, 0)
    pixels = camera.project(corners * size_m + (ahead_m, left_m - camera.mount.left_m, 0))
    return np.concatenate([pixels.min(axis=0), pixels.max(axis=0)]).clip(0, np.tile(camera.lens.size, 2) - 0.5)
