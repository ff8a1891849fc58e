"""Procedural textures. Each is a square float RGBA array; a shape's color later sets its mean."""

import cv2
import numpy as np
from numpy.random import Generator

SIDE_PX = 256


def generate_noise(rng: Generator, side: int = SIDE_PX, min_cell_count: int = 4, falloff: float = 0.6) -> np.ndarray:
    """Returns fractal noise with mean 0 and standard deviation 1."""
    total = np.zeros((side, side), np.float32)
    cell_count = min_cell_count
    weight = 1.0
    while cell_count <= side:
        layer = rng.standard_normal((cell_count, cell_count), np.float32)
        total += weight * cv2.resize(layer, (side, side), interpolation=cv2.INTER_CUBIC)
        cell_count = cell_count * 2
        weight = weight * falloff
    return (total - total.mean()) / total.std()


def add_opaque_alpha(colors: np.ndarray) -> np.ndarray:
    return np.dstack([colors, np.ones(colors.shape[:2], np.float32)])


def _add_color_noise(rng: Generator, luminance: np.ndarray, sigma: float) -> np.ndarray:
    return luminance[..., None] * (
        1 + sigma * np.dstack([generate_noise(rng, len(luminance), 8, 0.8) for _ in range(3)])
    )


def generate_noise_texture(rng: Generator) -> np.ndarray:
    return add_opaque_alpha(
        0.5 + 0.17 * np.dstack([generate_noise(rng, 512, 8, falloff) for falloff in (0.7, 0.55, 0.62)])
    )


def generate_stones(rng: Generator) -> np.ndarray:
    """Ballast: Voronoi cells of random brightness, lit from one side, with dark gaps."""
    seeds = (rng.random((512, 512)) > rng.uniform(0.008, 0.02)).astype(np.uint8)
    distance, cell = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    count = int(cell.max()) + 1
    warmth = rng.normal(0, rng.uniform(0.01, 0.12), (count, 1)) * (1, 0, -1)
    colors = 0.45 * np.exp(rng.normal(0, rng.uniform(0.12, 0.42), (count, 1)) + warmth)
    shading = rng.uniform(0.1, 0.45) * np.gradient(distance, axis=0)
    gaps = rng.uniform(0.3, 0.9) * (distance / 8) ** 2
    relief = 1 + shading - gaps
    brightness = relief.clip(0.15) * (1 + 0.07 * generate_noise(rng, 512))
    return add_opaque_alpha(colors[cell.astype(int)] * brightness[..., None])


def generate_soil(rng: Generator) -> np.ndarray:
    """Grass, scrub or earth, depending on the shape's color."""
    luminance = 0.4 * np.exp(rng.uniform(0.12, 0.45) * generate_noise(rng, 512, 8, rng.uniform(0.8, 1.15)))
    return add_opaque_alpha(_add_color_noise(rng, luminance, rng.uniform(0.02, 0.1)))


def generate_concrete(rng: Generator) -> np.ndarray:
    luminance = 0.55 * np.exp(rng.uniform(0.03, 0.13) * generate_noise(rng, SIDE_PX, 4, rng.uniform(0.6, 1.0)))
    for _ in range(rng.integers(0, 4)):
        start = rng.uniform(0, SIDE_PX, 2)
        mean_step = rng.normal(0, 5, 2)
        crack = start + np.cumsum(rng.normal(mean_step, 4, (25, 2)), axis=0)
        cv2.polylines(luminance, [crack.astype(np.int32)], False, rng.uniform(0.25, 0.5))
    return add_opaque_alpha(_add_color_noise(rng, luminance, 0.01))


def generate_paving(rng: Generator) -> np.ndarray:
    """Setts, slabs, planks, tiles or corrugated sheet."""
    columns, rows = rng.choice([1, 4, 8, 16, 32], 2)
    blocks = np.exp(rng.normal(0, rng.uniform(0.02, 0.2), (rows, columns))).astype(np.float32)
    luminance = np.kron(blocks, np.ones((SIDE_PX // rows, SIDE_PX // columns), np.float32))
    joint_gain = rng.uniform(0.35, 0.85)
    luminance[:: SIDE_PX // rows] *= joint_gain
    luminance[:, :: SIDE_PX // columns] *= joint_gain
    return generate_concrete(rng) * add_opaque_alpha(np.dstack([luminance] * 3))


def generate_facade(rng: Generator) -> np.ndarray:
    """A wall with rows of windows and signs; at another scale, the side of a vehicle."""
    wall = generate_paving(rng) if rng.random() < 0.3 else generate_concrete(rng)
    columns = rng.integers(2, 8)
    rows = rng.integers(1, 5)
    window_width = rng.uniform(0.3, 0.95)
    window_height = rng.uniform(0.3, 0.7)
    glass_luminance = rng.uniform(0.03, 0.35)
    for row, column in np.ndindex(rows, columns):
        corner = np.array([(column + (1 - window_width) / 2) / columns, (row + 0.2) / rows]) * SIDE_PX
        box = np.array([*corner, window_width / columns * SIDE_PX, window_height / rows * SIDE_PX]).astype(int).tolist()
        cv2.rectangle(wall, box, (*[glass_luminance * rng.uniform(0.5, 1.6)] * 3, 1), -1)
        cv2.rectangle(wall, box, (*[glass_luminance * 2.6] * 3, 1), 2)
    for _ in range(rng.integers(0, 6)):
        left, top = rng.integers(0, SIDE_PX, 2).tolist()
        box = [left, top, int(rng.integers(10, 200)), int(rng.integers(4, 40))]
        cv2.rectangle(wall, box, (*rng.random(3).tolist(), 1), -1)
    return wall


def generate_fence(rng: Generator) -> np.ndarray:
    alpha = np.full((SIDE_PX, SIDE_PX), rng.choice([0, 0, 0.15, 0.35]), np.float32)
    gap = rng.choice([8, 16, 32, 128])
    alpha[:, np.arange(SIDE_PX) % gap < rng.integers(1, 5)] = 1
    alpha[:, :6] = 1
    for row in np.linspace(0, SIDE_PX - 30, rng.integers(2, 5)).astype(int):
        alpha[row : row + rng.integers(4, 14)] = 1
    return np.dstack([generate_concrete(rng)[..., :3], alpha])


def _draw_branches(
    rng: Generator, canvas: np.ndarray, start: np.ndarray, angle: float, length: float, width: float
) -> None:
    end = start + length * np.array([np.sin(angle), -np.cos(angle)])
    shade = rng.uniform(0.15, 0.5) * (0.5 if width > 3 else 1)
    color = (shade * 1.15, shade, shade * 0.85, 1)
    cv2.line(canvas, start.astype(int).tolist(), end.astype(int).tolist(), color, max(1, round(width)))
    for _ in range(rng.integers(2, 4) if length > 11 else 0):
        _draw_branches(rng, canvas, end, angle + rng.normal(0, 0.5), length * rng.uniform(0.58, 0.78), width * 0.62)


def generate_foliage(rng: Generator, shape: str, leaves: bool = True) -> np.ndarray:
    """A `tree` or `conifer` from the side, or a `crown` from above, which also serves as a bush."""
    side = 512
    canvas = np.zeros((side, side, 4), np.float32)
    if shape == "crown":
        for angle in rng.uniform(0, 2 * np.pi, 3 if leaves else rng.integers(6, 16)):
            _draw_branches(rng, canvas, np.array([256.0, 256.0]), angle, 72, 6)
    else:
        _draw_branches(rng, canvas, np.array([256.0, 511.0]), 0, 150, 13)
    if not leaves:
        return canvas
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j].astype(np.float32)
    outline = {
        "crown": np.hypot(x, y),
        "tree": np.hypot(x, (y + 0.15) / 0.85),
        "conifer": np.maximum(abs(x) / (0.45 * (y + 1.02)) * 0.75, abs(y) * 0.85),
    }[shape]
    clumps = generate_noise(rng, side, int(rng.choice([8, 16])), 0.55)
    fine = generate_noise(rng, side, int(rng.choice([32, 64, 128])), 0.6)
    outline_density = (0.78 - outline.clip(0, 2)) * 6 + 0.55 * clumps
    max_density = rng.uniform(-0.4, 2.2) + 0.5 * clumps
    density = np.minimum(outline_density, max_density) + 0.6 * fine
    is_leaf = (density > 0) & (outline < 0.99)
    relief = np.gradient(cv2.GaussianBlur(clumps, (0, 0), 3), axis=0)
    variation = 0.2 * clumps + rng.uniform(0.15, 0.45) * fine
    luminance = 0.36 * np.exp(variation + 0.15 * relief / relief.std() - 0.15 * y)
    canvas[is_leaf] = add_opaque_alpha(_add_color_noise(rng, luminance, 0.05))[is_leaf]
    return canvas


def generate_skyline(rng: Generator) -> np.ndarray:
    ridge = 0.4 + 0.14 * generate_noise(rng, 512, 4, rng.uniform(0.35, 0.75))[0]
    return np.dstack([generate_soil(rng)[..., :3], np.linspace(0, 1, 512)[:, None] > ridge])


def generate_person(rng: Generator) -> np.ndarray:
    canvas = np.zeros((128, 128, 4), np.float32)
    coat_color, leg_color = ((*rng.uniform(0.05, 0.9, 3).tolist(), 1) for _ in range(2))
    for hip in (50, 78):
        cv2.line(canvas, (hip, 65), (hip + int(rng.integers(-14, 14)), 127), leg_color, 22)
    cv2.ellipse(canvas, (64, 48), (42, 30), 0, 0, 360, coat_color, -1)
    cv2.ellipse(canvas, (64, 10), (17, 9), 0, 0, 360, (0.6, 0.45, 0.35, 1), -1)
    return canvas


def generate_halo(_: Generator) -> np.ndarray:
    radius = np.hypot(*np.mgrid[-1:1:64j, -1:1:64j])
    return np.dstack([np.ones((64, 64, 3)), (0.02 / (0.01 + radius**2) * (1 - radius)).clip(0, 1)])
