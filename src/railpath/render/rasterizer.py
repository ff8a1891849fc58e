"""Renders an image of a world."""

from dataclasses import replace

import cv2
import numpy as np

from railpath.render.ground_rasterizer import rasterize_ground
from railpath.render.quad_rasterizer import rasterize_quads
from railpath.render.shapes import Bar, Light, Quad, Strip, to_structured_array
from railpath.render.world import GROUND_M, World
from railpath.render.world_camera import WorldCamera
from railpath.structures.arrays import Array, Image


class Rasterizer:
    def __init__(self, world: World) -> None:
        self.world = world
        self.strips = to_structured_array(Strip, world.strips)
        self.bars = to_structured_array(Bar, world.bars)
        self.quads = to_structured_array(Quad, world.quads)
        self.light = to_structured_array(Light, [world.light])
        self.shadows = self.quads[self.quads["casts_shadow"]]
        fall = np.array([world.light.shadow[0], -1, world.light.shadow[1]])
        for name, floor in (("corner_m", GROUND_M), ("across_m", 0), ("up_m", 0)):
            self.shadows[name] += (self.shadows[name][:, 1:2] - floor) * fall
        z = world.layout.z_m
        self.daylight = np.ones_like(z)
        for start, end, fraction in world.roofs:
            self.daylight *= 1 - (1 - fraction) * (np.minimum(z - start, end - z) / 4 + 0.4).clip(0, 1)

    def render_image(self, camera: WorldCamera, land: Image | None = None) -> tuple[Image, Array]:
        """The RGB image, and for each pixel how much of the ground is hidden there.

        `land` is an image of the camera's size, which shows wherever the world leaves the ground bare.
        """
        width, height = camera.size
        land = np.zeros((height, width, 3), np.uint8) if land is None else land
        canvas = self._paint_quads(self.quads, camera)
        coarse = replace(camera, size=(max(width // 2, 1), max(height // 2, 1)))
        shadows = cv2.resize(np.ascontiguousarray(self._paint_quads(self.shadows, coarse)[..., 3]), camera.size)
        world = self.world
        eye = np.array(camera.position_m, float)
        ground = (world.line_samples, float(world.layout.z_m[0]), self.daylight, self.strips, self.bars)
        rasterize_ground(canvas, shadows, land, eye, camera.pixel_to_ray, *ground, world.textures.texels, self.light)
        return cv2.cvtColor(cv2.convertScaleAbs(canvas, alpha=255), cv2.COLOR_RGBA2RGB), canvas[..., 3]

    def render_mask(self, quads: np.ndarray, camera: WorldCamera) -> np.ndarray:
        """Returns the coverage of each pixel by `quads`, from 0 to 1."""
        return self._paint_quads(quads, camera)[..., 3]

    def _paint_quads(self, quads: np.ndarray, camera: WorldCamera) -> np.ndarray:
        width, height = camera.size
        offsets = quads["corner_m"] - camera.position_m
        # Each frame turns (across, up, 1) on its quad into depth × (x, y, 1) in the image.
        frames = np.linalg.inv(camera.pixel_to_ray) @ np.stack([quads["across_m"], quads["up_m"], offsets], axis=2)
        corners = frames @ np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1]])
        depths = corners[:, 2]
        rows = corners[:, 1] / np.maximum(depths, 1e-6)
        bounds = np.column_stack([rows.min(axis=1) - 1, rows.max(axis=1) + 2])
        bounds = bounds.clip(0, height).astype(np.int64)
        bounds[depths.min(axis=1) < 0.01] = (0, height)
        is_ahead = depths.max(axis=1) > 0.01
        has_area = abs(np.linalg.det(frames)) > 1e-6
        visible_indices = np.flatnonzero(is_ahead & has_area)
        centers = offsets + (quads["across_m"] + quads["up_m"]) / 2
        depth_order = centers[:, 1] if self.world.view == "overhead" else -np.hypot(centers[:, 0], centers[:, 2])
        order = visible_indices[np.argsort(-depth_order[visible_indices], kind="stable")]
        canvas = np.zeros((height, width, 4), np.float32)
        inverses = np.ascontiguousarray(np.linalg.inv(frames[order]))
        rasterize_quads(canvas, quads[order], inverses, bounds[order], self.world.textures.texels, self.light)
        return canvas
