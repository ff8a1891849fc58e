"""Labels for the rendered objects that stand on or close beside a route."""

import cv2
import numpy as np

from railpath.render.rasterizer import Rasterizer
from railpath.render.scene_setup import Stage
from railpath.render.world_camera import WorldCamera
from railpath.structures.arrays import Array
from railpath.structures.obstacle import Clearance, Obstacle, Status
from railpath.structures.scene import Scene

MAX_GAPS_M: dict[Status, float] = {"fouls": 1.3, "near": 1.9}
"""From the centerline to the nearest point of a quad."""
HEIGHTS_M = (0.15, 3.0)
"""A quad counts if it reaches above the first height, and starts below the second."""
MAX_DISTANCE_M = 200.0


def label_obstacles(stage: Stage, rasterizer: Rasterizer, camera: WorldCamera, scene: Scene) -> list[Obstacle]:
    """Returns an outlined obstacle for each group of objects near the route that the vehicle takes."""
    quads = rasterizer.quads
    steps = np.linspace(0, 1, 16)[:, None, None]
    edges = quads["corner_m"] + steps * quads["across_m"]
    points_m = np.concatenate([edges, edges + quads["up_m"]])  # (32, quads, 3)
    layout = stage.world.layout
    gaps_m = abs(points_m[..., 0] - np.interp(points_m[..., 2], layout.z_m, layout.compute_route_x_m(stage.route)))
    distances_m = points_m[..., 2] - camera.position_m[2]
    gaps_m[(points_m[..., 1] > HEIGHTS_M[1]) | (distances_m < 0) | (distances_m > MAX_DISTANCE_M)] = np.inf
    is_standing = (points_m[..., 1].max(axis=0) > HEIGHTS_M[0]) & (quads["glow"] == 0)
    # The sides of a plant's quad are mostly transparent, so it fouls only if its center does.
    is_plant = np.isin(quads["texture"], _get_plant_textures(stage))
    gaps_m = np.where(is_plant, np.maximum(gaps_m, gaps_m[len(steps) // 2].clip(max=MAX_GAPS_M["fouls"])), gaps_m)
    obstacles = []
    min_gap_m = 0.0
    for status, max_gap_m in MAX_GAPS_M.items():
        is_selected = is_standing & (min_gap_m <= gaps_m.min(axis=0)) & (gaps_m.min(axis=0) < max_gap_m)
        min_gap_m = max_gap_m
        if not is_selected.any():
            continue
        mask = rasterizer.render_mask(quads[is_selected], camera) > 0.5
        contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        for contour in contours:
            outline: Array = cv2.approxPolyDP(contour, 1, closed=True)[:, 0].astype(float)
            box = np.concatenate([outline.min(axis=0), outline.max(axis=0)])
            # It was measured against the vehicle's own route only.
            verdicts = [Clearance(status if path.set else "unknown") for path in scene.paths]
            obstacles.append(Obstacle(box, verdicts, outline=outline))
    return obstacles


def _get_plant_textures(stage: Stage) -> list[int]:
    kinds = stage.world.textures.kinds
    return [index for name in kinds if name.endswith(("tree", "crown", "conifer", "skyline")) for index in kinds[name]]
