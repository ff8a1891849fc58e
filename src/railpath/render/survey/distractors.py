"""Hard negatives: long structures whose parallel lines resemble a track from a high altitude."""

import numpy as np

from railpath.randomness import Color, scale_color
from railpath.render.layout import SPINE
from railpath.render.lineside import add_cars
from railpath.render.shapes import Strip
from railpath.render.survey.beds import SOOT, apply_texture, make_strip
from railpath.render.world import World


def lay_distractors(world: World, start_offset_m: float, side: int, count: int) -> None:
    """Lays `count` roads, roofs or walls side by side, outward from `start_offset_m` on one `side` of the spine."""
    rng = world.rng
    for _ in range(count):
        lay_kind, min_width_m, max_width_m = rng.choices(list(_KINDS), list(_KINDS.values()))[0]
        width_m = rng.uniform(min_width_m, max_width_m)
        lay_kind(world, *sorted((start_offset_m, start_offset_m + side * width_m)))
        start_offset_m += side * (width_m + rng.bernoulli(0.5) * rng.log_uniform(0.3, 6))


def _lay_line(
    world: World, center_m: float, half_m: float, color: Color, opacity: float = 1, **overrides: float
) -> None:
    world.strips.append(make_strip(SPINE, center_m, half_m, color, opacity)._replace(**overrides))  # type: ignore[arg-type]


def _lay_surface(world: World, left_m: float, right_m: float, color: Color, opacity: float = 1) -> Strip:
    surface = make_strip(SPINE, (left_m + right_m) / 2, (right_m - left_m) / 2, color, opacity)
    world.strips.append(apply_texture(world, surface))
    return surface


def _lay_joints(world: World, surface: Strip, period_m: float, color: Color) -> None:
    duty = min(world.rng.uniform(0.05, 0.15) / period_m, 0.4)
    world.strips.append(surface._replace(color=color, opacity=world.rng.random(), period_m=period_m, duty=duty))


def lay_carriageway(world: World, left_m: float, right_m: float) -> None:
    """Lays lanes with seams, markings, cars and tyre marks, which are about a gauge apart."""
    rng = world.rng
    color = rng.sample_gray(0.16, 0.45) if rng.bernoulli(0.5) else rng.sample_gray(0.45, 0.85)
    surface = _lay_surface(world, left_m, right_m, color, rng.choice([1, 1, rng.random()]))
    if rng.bernoulli(0.35):
        _lay_joints(world, surface, rng.log_uniform(3, 20), scale_color(color, 0.5))
    edges_m = np.linspace(left_m + 0.3, right_m - 0.3, 1 + max(round((right_m - left_m) / rng.uniform(2.8, 3.9)), 1))
    wear = scale_color(color, rng.uniform(0.45, 0.8) if rng.bernoulli(0.6) else rng.uniform(1.2, 1.7))
    strength = rng.uniform(0.1, 0.7)
    for center_m in ((edges_m[1:] + edges_m[:-1]) / 2).tolist():
        half_axle_m = rng.uniform(0.72, 0.98)
        for wheel_m in (center_m - half_axle_m, center_m + half_axle_m):
            for half_m in (rng.uniform(0.35, 0.55), rng.uniform(0.15, 0.3)):
                _lay_line(world, wheel_m, half_m, wear, strength * rng.uniform(0.3, 0.6), edge_noise_m=0.2)
        if rng.bernoulli(0.4):
            _lay_line(world, center_m, rng.uniform(0.2, 0.5), SOOT, rng.uniform(0.05, 0.3), edge_noise_m=0.3)
    for _ in range(round(2 * rng.random() ** 2 * (right_m - left_m))):
        streak = scale_color(color, rng.uniform(0.5, 1.4))
        offset_m = rng.uniform(left_m, right_m)
        _lay_line(world, offset_m, rng.log_uniform(0.02, 0.3), streak, rng.random() * 0.6, hole_fraction=0.4, patch_m=9)
    seams = rng.bernoulli(0.55) * rng.random()
    dashes = {"period_m": rng.uniform(4, 13), "duty": rng.uniform(0.25, 0.6)}
    for edge_m in edges_m.tolist():
        _lay_line(world, edge_m + rng.gauss(0, 0.2), rng.uniform(0.02, 0.05), SOOT, seams)
        paint = rng.sample_gray(0.7, 1.05) if rng.bernoulli(0.8) else rng.jitter_color((0.8, 0.68, 0.3))
        for shift_m in (0, rng.choice([0.3, rng.uniform(0.6, 2)]))[: rng.choice([0, 1, 1, 1, 1, 2])]:
            pattern = dashes if rng.bernoulli(0.55) else {}
            _lay_line(world, edge_m + shift_m, rng.uniform(0.04, 0.09), paint, rng.uniform(0.4, 1), **pattern)
    add_cars(world, left_m + 1, right_m - 1, rng.choice([0, 1, 3, 7]))


def _lay_pavement(world: World, left_m: float, right_m: float) -> None:
    """Lays paving slabs between kerbs, or a narrow bridge between parapets."""
    rng = world.rng
    color = rng.choice([rng.sample_gray(0.35, 0.9), rng.jitter_color((0.65, 0.5, 0.45))])
    surface = _lay_surface(world, left_m, right_m, color)
    if rng.bernoulli(0.4):
        _lay_joints(world, surface, rng.uniform(1.2, 4), scale_color(color, 0.6))
    for edge_m in (left_m, right_m):
        if rng.bernoulli(0.6):
            _lay_wall(world, edge_m - 0.12, edge_m + 0.12)


def _lay_wall(world: World, left_m: float, right_m: float) -> None:
    """Lays a wall, barrier, pipe or hedge, and its shadow."""
    rng = world.rng
    center_m = (left_m + right_m) / 2
    half_m = (right_m - left_m) / 2
    shadow_length_m = world.light.shadow[0] * rng.log_uniform(0.1, 2.5)
    is_open = rng.bernoulli(0.3)
    if is_open:
        posts = {"period_m": rng.uniform(1, 3), "duty": 0.1}
        _lay_line(world, center_m + shadow_length_m / 2, abs(shadow_length_m) / 2, SOOT, 0.7, **posts)
        _lay_line(world, center_m + shadow_length_m, half_m, SOOT, rng.uniform(0.3, 0.8))
    else:
        _lay_line(world, center_m + shadow_length_m / 2, half_m + abs(shadow_length_m) / 2, SOOT, rng.uniform(0.5, 0.9))
    if half_m > 0.3 and rng.bernoulli(0.5):
        _lay_line(
            world, center_m, half_m, scale_color(world.sample_plant_color(), 0.7), edge_noise_m=0.4, hole_fraction=0.2
        )
    else:
        _lay_line(world, center_m, half_m, rng.sample_gray(0.3, 1))


def _lay_parallel_lines(world: World, left_m: float, right_m: float) -> None:
    """Lays a ribbed or glazed roof, solar panels or rows of crops."""
    rng = world.rng
    color, lines = rng.choice(
        [
            (rng.jitter_color((0.2, 0.23, 0.35)), rng.sample_gray(0.5, 0.9)),
            (rng.sample_gray(0.3, 0.95), rng.sample_gray(0.15, 1)),
            (world.sample_plant_color(), world.sample_plant_color()),
        ]
    )
    surface = _lay_surface(world, left_m, right_m, color)
    spacing_m = rng.uniform(0.7, 2.2)
    half_m = rng.log_uniform(0.025, 0.25)
    for offset_m in np.arange(left_m, right_m, spacing_m).tolist():
        _lay_line(world, offset_m, half_m, lines)
    if rng.bernoulli(0.4):
        _lay_joints(world, surface, rng.log_uniform(0.8, 5), lines)


def _lay_running_track(world: World, left_m: float, right_m: float) -> None:
    """Lays an athletics track, which has the color of a rusty bed and lanes nearly a gauge wide."""
    rng = world.rng
    _lay_line(world, (left_m + right_m) / 2, (right_m - left_m) / 2, rng.jitter_color((0.64, 0.42, 0.36), 0.15))
    paint = rng.sample_gray(0.75, 1)
    half_m = rng.uniform(0.02, 0.05)
    for offset_m in np.arange(left_m + rng.uniform(0.1, 0.5), right_m, 1.22).tolist():
        _lay_line(world, offset_m, half_m, paint)


def _lay_dirt_road(world: World, left_m: float, right_m: float) -> None:
    rng = world.rng
    center_m = (left_m + right_m) / 2
    earth = rng.jitter_color((0.62, 0.57, 0.48))
    _lay_line(world, center_m, (right_m - left_m) / 2, earth, rng.random(), edge_noise_m=0.6)
    ruts = scale_color(earth, rng.choice([0.7, 1.2, 1.2]))
    for wheel_m in (center_m - 0.8, center_m + 0.8):
        _lay_line(
            world,
            wheel_m,
            rng.uniform(0.2, 0.4),
            ruts,
            rng.uniform(0.4, 1),
            edge_noise_m=0.4,
            hole_fraction=0.25,
            patch_m=3,
        )


def _lay_wires(world: World, left_m: float, right_m: float) -> None:
    """Lays power lines or their shadows."""
    rng = world.rng
    color = rng.choice([SOOT, rng.sample_gray(0.8, 1.1)])
    for _ in range(rng.randint(2, 6)):
        _lay_line(world, rng.uniform(left_m, right_m), rng.uniform(0.01, 0.045), color, rng.uniform(0.5, 1))


_KINDS = {
    (lay_carriageway, 3.5, 22): 7,
    (_lay_pavement, 1.2, 4): 4,
    (_lay_wall, 0.1, 1.2): 3,
    (_lay_parallel_lines, 6, 16): 2,
    (_lay_running_track, 3, 10): 1.3,
    (_lay_dirt_road, 2.5, 4.5): 1.3,
    (_lay_wires, 2, 12): 1.3,
}
"""Maps (function, minimum width in metres, maximum width) to its sampling weight."""
