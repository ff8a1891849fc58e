"""Images of generic objects that can lie on a track, drawn from shaded primitives and random textures."""

import colorsys
import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from railpath.randomness import Color, RandomGenerator, scale_color
from railpath.structures.arrays import Array, Image

CANVAS_PX = 192
"""Shapes are drawn in a unit square, at this resolution."""
MINERAL_COLORS: list[Color] = [(0.5, 0.48, 0.46), (0.75, 0.68, 0.58), (0.3, 0.28, 0.27), (0.5, 0.38, 0.28)]
WOOD_COLORS: list[Color] = [(0.3, 0.22, 0.15), (0.6, 0.48, 0.32), (0.42, 0.38, 0.33), (0.75, 0.68, 0.55)]
LEAF_COLORS: list[Color] = [(0.25, 0.38, 0.14), (0.14, 0.24, 0.11), (0.45, 0.5, 0.2), (0.45, 0.33, 0.16)]


class Canvas:
    def __init__(self, rng: RandomGenerator) -> None:
        self.rng = rng
        self.rgba = np.zeros((CANVAS_PX, CANVAS_PX, 4), np.uint8)

    def fill_polygon(self, points: Array | list, color: Color) -> None:
        cv2.fillPoly(self.rgba, [(np.asarray(points) * CANVAS_PX).astype(np.int32)], _to_rgba(color))

    def draw_line(self, start: tuple[float, float], end: tuple[float, float], width: float, color: Color) -> None:
        first, last = ((round(x * CANVAS_PX), round(y * CANVAS_PX)) for x, y in (start, end))
        cv2.line(self.rgba, first, last, _to_rgba(color), max(round(width * CANVAS_PX), 1))

    def fill_ellipse(self, x: float, y: float, x_radius: float, y_radius: float, color: Color) -> None:
        angles = np.linspace(0, 2 * math.pi, 20)
        self.fill_polygon(np.column_stack([x + x_radius * np.cos(angles), y + y_radius * np.sin(angles)]), color)

    def draw_stone(self, x: float, y: float, radius: float, color: Color) -> None:
        """A polygon whose facets are lit from above."""
        rng = self.rng
        corner_count = rng.randint(4, 9)
        angles = (np.arange(corner_count) + [rng.random() for _ in range(corner_count)]) * 2 * math.pi / corner_count
        radii = radius * np.array([rng.uniform(0.7, 1) for _ in angles])
        corners = np.column_stack([x + radii * np.cos(angles), y + rng.uniform(0.5, 1) * radii * np.sin(angles)])
        apex = np.array([x + rng.gauss(0, radius / 5), y - rng.uniform(0, radius / 3)])
        inner_corners = apex + (corners - apex) * rng.uniform(0.1, 0.75)
        contrast = rng.uniform(0.15, 0.6)
        for index, angle in enumerate(angles):
            gain = 0.8 - contrast * math.sin(angle) + rng.gauss(0, 0.1)
            facet = [corners[index - 1], corners[index], inner_corners[index], inner_corners[index - 1]]
            self.fill_polygon(facet, scale_color(color, max(gain, 0.1)))
        self.fill_polygon(inner_corners, scale_color(color, rng.uniform(0.9, 1.3)))


def _to_rgba(color: Color) -> tuple[float, ...]:
    return *(255 * channel for channel in color), 255


def _draw_rock(canvas: Canvas) -> None:
    canvas.draw_stone(0.5, 0.5, 0.48, canvas.rng.jitter_color(canvas.rng.choice(MINERAL_COLORS), 0.25))


def _draw_heap(canvas: Canvas) -> None:
    rng = canvas.rng
    color = rng.jitter_color(rng.choice(MINERAL_COLORS), 0.25)
    height = rng.uniform(0.25, 0.8)
    radius = rng.log_uniform(0.03, 0.14)
    if rng.bernoulli(0.5):
        canvas.fill_ellipse(0.5, 0.88 - height / 2, 0.36, height / 2, scale_color(color, rng.uniform(0.25, 0.9)))
    for y in sorted(0.88 - height * rng.triangular(0, 1, 0.2) for _ in range(min(round(0.5 / radius**1.5), 70))):
        x = 0.5 + rng.triangular(-0.4, 0.4, 0) * (1 - 0.5 * (0.88 - y) / height)
        canvas.draw_stone(x, y, radius * rng.log_uniform(0.5, 1.6), rng.jitter_color(color, 0.18))


def _draw_beam(canvas: Canvas, width: float | None = None) -> None:
    """A log, a plank or a pipe."""
    rng = canvas.rng
    color = rng.jitter_color(rng.choice(WOOD_COLORS)) if rng.bernoulli(0.7) else rng.sample_color()
    width = width or rng.log_uniform(0.05, 0.3)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        rise = rng.uniform(0.02, 0.25) * rng.sample_sign()
        y = rng.uniform(0.4, 0.6)
        for fraction, gain in ((1, 0.4), (0.75, 0.8), (0.4, 1.15)):
            center = y - (1 - fraction) * width / 3
            start = (0.02 + width / 2, center - rise)
            end = (0.98 - width / 2, center + rise)
            canvas.draw_line(start, end, width * fraction, scale_color(color, gain))


def _draw_pole(canvas: Canvas) -> None:
    _draw_beam(canvas, canvas.rng.log_uniform(0.018, 0.05))


def _draw_box(canvas: Canvas) -> None:
    rng = canvas.rng
    color = rng.sample_color()
    top = rng.uniform(0.3, 0.7)
    depth = np.array([rng.uniform(-0.2, 0.2), -rng.uniform(0.05, 0.28)])
    front = np.array([[0.22, top], [0.78, top], [0.78, 0.98], [0.22, 0.98]])
    for index, gain in ((0, 0.55), (2, 0.6), (1, 1.25)):
        edge = front[[index - 1, index]]
        canvas.fill_polygon([*edge, *(edge + depth)[::-1]], scale_color(color, gain))
    canvas.fill_polygon(front, scale_color(color, 0.9))


def _draw_barrel(canvas: Canvas) -> None:
    rng = canvas.rng
    color = rng.sample_color()
    radius = rng.uniform(0.2, 0.42)
    cap_radius = radius * rng.uniform(0.15, 0.5)
    canvas.fill_ellipse(0.5, 0.78, radius, cap_radius, scale_color(color, 0.6))
    for fraction, gain in ((1, 0.6), (0.8, 0.8), (0.5, 1), (0.2, 1.15)):
        left = 0.5 - radius * fraction
        canvas.fill_polygon([(left, 0.22), (1 - left, 0.22), (1 - left, 0.8), (left, 0.8)], scale_color(color, gain))
    for y in (rng.uniform(0.3, 0.75) for _ in range(rng.randint(0, 3))):
        canvas.draw_line((0.53 - radius, y), (0.47 + radius, y), rng.uniform(0.01, 0.08), rng.sample_color())
    canvas.fill_ellipse(0.5, 0.22, radius, cap_radius, rng.choice([rng.sample_color(), scale_color(color, 1.3)]))
    if rng.bernoulli(0.3):
        canvas.rgba = np.ascontiguousarray(np.rot90(canvas.rgba))


def _draw_branch(canvas: Canvas) -> None:
    rng = canvas.rng
    wood = rng.jitter_color(rng.choice(WOOD_COLORS))
    leaf = rng.jitter_color(rng.choice(LEAF_COLORS), 0.3)
    leaves_per_twig = rng.choice([0, 2, 5, 8])
    leaf_radius = rng.log_uniform(0.012, 0.035)
    spread_rad = rng.uniform(0.25, 0.6)
    is_upright = rng.bernoulli(0.3)
    root = (0.5, 0.98, -math.pi / 2) if is_upright else (0.02, 0.6, rng.gauss(-0.1, 0.15))
    limbs = [(*root, 0.28, rng.uniform(0.02, 0.06))]
    for x, y, angle, length, width in limbs:
        end = (x + length * math.cos(angle), y + length * math.sin(angle))
        canvas.draw_line((x, y), end, width, rng.jitter_color(wood))
        if length > 0.1:
            limbs += [(*end, rng.gauss(angle, spread_rad), length * rng.uniform(0.6, 0.8), width * 0.6) for _ in "ab"]
        for _ in range(leaves_per_twig):
            leaf_x, leaf_y = (rng.gauss(coordinate, 0.06) for coordinate in end)
            canvas.fill_ellipse(leaf_x, leaf_y, leaf_radius * 1.4, leaf_radius, rng.jitter_color(leaf, 0.35))


def _draw_person(canvas: Canvas) -> None:
    rng = canvas.rng
    skin = scale_color((0.75, 0.56, 0.45), rng.uniform(0.3, 1.1))
    coat, trousers = (scale_color(rng.sample_color(), rng.choice([0.3, 0.7, 1])) for _ in range(2))
    for side in (-1, 1):
        knee = (rng.gauss(0.5 + side * 0.05, 0.035), 0.74)
        foot = (rng.gauss(knee[0] + side * 0.02, 0.04), rng.uniform(0.93, 0.97))
        canvas.draw_line((0.5 + side * 0.04, 0.52), knee, 0.085, rng.jitter_color(trousers))
        canvas.draw_line(knee, foot, 0.06, rng.jitter_color(trousers))
        canvas.fill_ellipse(*foot, 0.045, 0.022, rng.sample_gray(0.02, 0.5))
        hand = (0.5 + side * rng.uniform(0.05, 0.2), rng.uniform(0.35, 0.55))
        canvas.draw_line((0.5 + side * 0.09, 0.2), hand, 0.05, rng.choice([skin, rng.jitter_color(coat)]))
    canvas.draw_line((0.5, 0.24), (0.5, rng.uniform(0.44, 0.6)), rng.uniform(0.14, 0.22), coat)
    canvas.fill_ellipse(0.5, 0.065, 0.055, 0.06, rng.sample_gray(0.02, 0.3))
    canvas.fill_ellipse(
        rng.gauss(0.5, 0.01), 0.09, 0.045, 0.05, skin if rng.bernoulli(0.6) else rng.sample_gray(0.02, 0.3)
    )


def _draw_animal(canvas: Canvas) -> None:
    rng = canvas.rng
    color = rng.jitter_color(rng.choice(WOOD_COLORS), 0.5)
    for x in (0.2, 0.27, 0.6, 0.67):
        canvas.draw_line((x, 0.65), (rng.gauss(x, 0.04), 0.96), 0.05, scale_color(color, 0.7))
    canvas.fill_ellipse(0.44, 0.58, 0.33, rng.uniform(0.12, 0.2), color)
    canvas.draw_line((0.7, 0.55), (0.88, rng.uniform(0.3, 0.85)), 0.13, rng.jitter_color(color))


def _draw_lump(canvas: Canvas) -> None:
    """A rounded shape of no particular kind, such as a sack."""
    rng = canvas.rng
    color = rng.sample_color()
    for _ in range(rng.randint(1, 6)):
        x_radius, y_radius = (rng.uniform(0.12, 0.3) for _ in range(2))
        canvas.fill_ellipse(
            rng.uniform(0.3, 0.7), rng.uniform(0.35, 0.7), x_radius, y_radius, rng.jitter_color(color, 0.3)
        )


def _draw_panel(canvas: Canvas) -> None:
    """An upright rectangle or ellipse in one or two flat colors, with no cue of depth."""
    rng = canvas.rng
    color = colorsys.hsv_to_rgb(rng.random(), rng.random(), rng.uniform(0.05, 1))
    half_width = rng.uniform(0.2, 0.48)
    if rng.bernoulli(0.25):
        canvas.fill_ellipse(0.5, 0.5, half_width, 0.48, color)
        return
    for bottom, shade in ((0.98, color), (rng.uniform(0.02, 0.5), rng.choice([color, rng.sample_color()]))):
        left = 0.5 - half_width
        canvas.fill_polygon([(left, 0.02), (1 - left, 0.02), (1 - left, bottom), (left, bottom)], shade)


class SpriteKind(NamedTuple):
    draw: Callable[[Canvas], None]
    weight: float
    """How often it is chosen."""
    sizes_m: tuple[float, float]
    """The range of its longer side."""
    photo_probability: float
    """Of taking a photograph's colors, and not only its detail."""


SPRITE_KINDS = {
    "rock": SpriteKind(_draw_rock, 5, (0.25, 2.2), 0.35),
    "heap": SpriteKind(_draw_heap, 4, (1.0, 6.0), 0.15),
    "beam": SpriteKind(_draw_beam, 2, (0.7, 4.0), 0.25),
    "pole": SpriteKind(_draw_pole, 1, (1.4, 3.5), 0.0),
    "box": SpriteKind(_draw_box, 2, (0.3, 2.8), 0.5),
    "barrel": SpriteKind(_draw_barrel, 2, (0.25, 1.6), 0.25),
    "branch": SpriteKind(_draw_branch, 4, (0.9, 4.0), 0.1),
    "person": SpriteKind(_draw_person, 3, (1.1, 1.9), 0.15),
    "animal": SpriteKind(_draw_animal, 1, (0.7, 2.2), 0.3),
    "lump": SpriteKind(_draw_lump, 4, (0.3, 3.0), 0.7),
    "panel": SpriteKind(_draw_panel, 9, (0.4, 2.0), 0.0),
}


def create_sprite(rng: RandomGenerator, kind: str, photograph: Image) -> np.ndarray:
    """Returns float32 RGBA from 0 to 1, cropped to the object and with premultiplied alpha.

    Args:
        rng: Decides the shape, the colors and the texture.
        kind: A key of SPRITE_KINDS.
        photograph: Any RGB image. A random crop of it is the texture.
    """
    canvas = Canvas(rng)
    SPRITE_KINDS[kind].draw(canvas)
    left, top, width, height = cv2.boundingRect(canvas.rgba[..., 3].copy())
    sprite = canvas.rgba[top : top + height, left : left + width].astype(np.float32) / 255
    texture = crop_texture(rng, photograph, (width, height))
    colors: np.ndarray = cv2.GaussianBlur(sprite, (0, 0), rng.uniform(0.4, 1.2))[..., :3]
    if rng.bernoulli(SPRITE_KINDS[kind].photo_probability):
        shading = colors.mean(axis=2, keepdims=True)
        colors = texture * (shading / (shading[sprite[..., 3] > 0].mean() + 0.01)) ** rng.uniform(0.3, 1)
    elif kind != "panel" and rng.bernoulli(0.8):
        detail = texture.mean(axis=2, keepdims=True)
        colors *= 1 + (detail - detail.mean()) / (detail.std() + 0.02) * rng.uniform(0.03, 0.3)
    if kind != "panel":
        colors *= np.linspace(1.1, rng.uniform(0.6, 1.1), height, dtype=np.float32)[:, None, None]
    sprite[..., :3] = colors.clip(0, 1) * sprite[..., 3:]
    return sprite[:, :: rng.sample_sign()]


def crop_texture(rng: RandomGenerator, photograph: Image, size: tuple[int, int]) -> np.ndarray:
    """Returns a random square of `photograph`, resized to `size`, as float32 from 0 to 1."""
    height, width = photograph.shape[:2]
    side = max(round(min(height, width) * rng.log_uniform(0.1, 0.8)), 1)
    left = rng.randint(0, width - side)
    top = rng.randint(0, height - side)
    return cv2.resize(photograph[top : top + side, left : left + side], size).astype(np.float32) / 255
