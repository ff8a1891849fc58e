"""Dashboards, bonnets and black borders, with the labels clipped to the visible region."""

from dataclasses import replace

import cv2
import numpy as np

from railpath.geometry.polylines import find_true_runs, interpolate_x_at_rows, pair_rails_by_row
from railpath.randomness import RandomGenerator
from railpath.structures.arrays import Array, Image
from railpath.structures.scene import Rails, Scene


def occlude_edges(rng: RandomGenerator, image: Image, scene: Scene) -> tuple[Image, Scene]:
    """Returns a cab image with its bottom or its edges occluded, and its clipped labels."""
    occlusion_mask = _create_border_mask(rng, scene) if rng.bernoulli(0.3) else _create_dashboard_mask(rng, scene)
    is_black = occlusion_mask[0].any() or rng.bernoulli(0.2)
    surface = np.full_like(image, rng.choice([0, 0, 0, 16, 114, 255])) if is_black else _render_panel(rng, image)
    image = cv2.copyTo(surface, occlusion_mask, image.copy())
    tracks = [clipped_track for track in scene.tracks if (clipped_track := _clip_to_visible(track, occlusion_mask))]
    paths = [clipped_path for path in scene.paths if (clipped_path := _clip_to_visible(path, occlusion_mask))]
    return image, replace(scene, tracks=tracks, paths=paths)


def _create_border_mask(rng: RandomGenerator, scene: Scene) -> Image:
    bar_x, bar_y = rng.choice([(0, 1), (0, 1), (1, 0), (1, 1)])
    x = round(bar_x * scene.width * rng.uniform(0.03, 0.2))
    y = round(bar_y * scene.height * rng.uniform(0.04, 0.25))
    occlusion_mask = np.ones((scene.height, scene.width), np.uint8)
    occlusion_mask[y : scene.height - y, x : scene.width - x] = 0
    return occlusion_mask


def _create_dashboard_mask(rng: RandomGenerator, scene: Scene) -> Image:
    across = np.linspace(-1, 1, scene.width) + rng.gauss(0, 0.2)
    top = np.full(scene.width, 1 - rng.uniform(0.06, 0.38))
    if rng.bernoulli(0.6):
        top += rng.gauss(0.06, 0.08) * abs(across) ** rng.uniform(2, 5) + rng.gauss(0, 0.02) * across
    for _ in range(rng.choice([0, 0, 1, 2])):
        top[abs(across - rng.uniform(-1, 1)) < rng.uniform(0.05, 0.25)] -= rng.uniform(0.01, 0.07)
    return (np.arange(scene.height)[:, None] > top.clip(0.5) * scene.height).astype(np.uint8)


def _render_panel(rng: RandomGenerator, image: Image) -> Image:
    """Returns a dashboard texture with seams and instruments, and sometimes a faint reflection of `image`."""
    height, width = image.shape[:2]
    color = 255 * np.array(rng.sample_gray(0.03, 0.35) if rng.bernoulli(0.65) else rng.sample_color())
    shading = np.random.default_rng(rng.getrandbits(32)).normal(1, rng.random() * 0.3, (6, 4, 1))
    panel = cv2.resize((shading * color).clip(0, 255).astype(np.uint8), (width, height))
    for _ in range(rng.choice([0, 3, 10, 25])):
        x = rng.randrange(width)
        y = rng.randrange(height // 2, height)
        start = (x, y)
        end = (round(rng.gauss(x, width / 6)), round(rng.gauss(y, height / 8)))
        shade = (color * rng.uniform(0.2, 2.5) + rng.uniform(0, 30)).tolist()
        if rng.bernoulli(0.5):
            cv2.line(panel, start, end, shade, rng.randint(1, 4), cv2.LINE_AA)
        else:
            cv2.rectangle(panel, start, end, shade, rng.choice([-1, 2]))
    if rng.bernoulli(0.3):
        panel = cv2.addWeighted(panel, 0.9, cv2.blur(image[::-1], (9, 9)), rng.uniform(0.1, 0.35), 0)
    return panel


def _clip_to_visible[Line: Rails](line: Line, occlusion_mask: Image) -> Line | None:
    """Returns the longest unoccluded part of `line`, or None if that is under 4 rows."""
    height, width = occlusion_mask.shape
    rows = np.arange(max(line.left[-1, 1], 0), min(line.left[0, 1], height - 1))
    columns = interpolate_x_at_rows(line.center, rows).clip(0, width - 1)
    runs = find_true_runs(occlusion_mask[rows.astype(int), columns.astype(int)] == 0)
    start, stop = max(runs, key=lambda run: run[1] - run[0], default=(0, 0))
    if stop - start < 4:
        return None

    def clip_rail(rail: Array) -> Array:
        return np.column_stack([interpolate_x_at_rows(rail, rows[start:stop]), rows[start:stop]])

    left, right = pair_rails_by_row(clip_rail(line.left), clip_rail(line.right), len(line.left))
    return replace(line, left=left, right=right, seen=None, ground_m=None)
