"""Roads at the line: street junctions, level crossings, and the fenced reservations of tramways."""

import math
from itertools import pairwise

import numpy as np

from railpath.randomness import Color, scale_color
from railpath.render import land, lineside
from railpath.render.layout import SPINE
from railpath.render.lineside import Span
from railpath.render.shapes import WHITE_TEXTURE, Quad, Strip
from railpath.render.world import GROUND_M, World

ROAD_HALF_LENGTH_M = 300
"""The extent of a crossing road on each side of the spine."""
GroundPosition = tuple[float, float]
"""z, and the lateral offset from the spine in metres."""


def add_reservation(world: World, crossing_m: Span) -> dict[int, float]:
    """Adds a carriageway on each side of the tracks, behind kerbs and railings. Returns their widths, by side."""
    rng = world.rng
    widths_m = {}
    for side in (-1, 1):
        outermost_m = world.find_outer_offset_m(side, 0)
        kerb_m = outermost_m + rng.uniform(1.3, 3.2)
        far_m = kerb_m + rng.uniform(4, 16)
        left_m, right_m = sorted((side * kerb_m, side * far_m))
        land.add_road(world, left_m, right_m)
        lineside.add_cars(world, left_m + 1.5, right_m - 1, rng.choice([0, 2, 5, 9]))
        if rng.bernoulli(0.7):
            for span_m in ((world.scenery_span_m[0], crossing_m[0]), (crossing_m[1], world.scenery_span_m[1])):
                lineside.add_railing(world, span_m, side * (kerb_m - 0.2))
        for z_m in world.sample_positions_m(rng.uniform(20, 45)):
            world.add_sprite(
                world.compute_position(z_m, side * far_m), 0.2, rng.uniform(7, 11), rng.sample_gray(0.2, 0.8)
            )
        widths_m[side] = far_m - outermost_m
    if rng.bernoulli(0.35):
        _add_center_railings(world, crossing_m)
    return widths_m


def _add_center_railings(world: World, crossing_m: Span) -> None:
    """Adds railings between the tracks, before the crossing."""
    rng = world.rng
    offsets_m = [world.layout.lines[lane].offset_m[0] for lane in world.layout.lanes]
    for left_m, right_m in pairwise(offsets_m):
        span_m = (max(crossing_m[0] - rng.uniform(15, 60), world.scenery_span_m[0]), crossing_m[0])
        lineside.add_railing(world, span_m, (left_m + right_m) / 2 + rng.uniform(-0.4, 0.4))


def add_crossing(world: World, span_m: Span) -> None:
    """Adds a road across the tracks, with markings and traffic."""
    rng = world.rng
    start_m, end_m = span_m
    color = rng.sample_gray(0.2, 0.6)
    surface = world.choose_texture("concrete", "concrete", "paving")
    road = Strip(
        SPINE, -ROAD_HALF_LENGTH_M, ROAD_HALF_LENGTH_M, color, surface, rng.uniform(3, 9), start_m, end_m, depth_m=0
    )
    world.strips.append(road)
    if rng.bernoulli(0.5):
        half_width_m = world.layout.gauge_m / 2 + rng.uniform(-0.1, 0.9)
        deck_color = scale_color(color, rng.uniform(0.6, 1.4)) if rng.bernoulli(0.7) else rng.sample_color()
        deck = road._replace(
            left_m=-half_width_m, right_m=half_width_m, color=deck_color, texture=world.choose_texture("paving")
        )
        world.strips += [deck._replace(line=line) for line in world.layout.lanes]
    for edge_m in (start_m + 0.5, end_m - 5):
        if end_m - start_m > 12 and rng.bernoulli(0.6):
            _add_footway(world, edge_m)
    if end_m - start_m > 12 and rng.bernoulli(0.5):
        _add_box_junction(world, (start_m + 4, end_m - 4))
    if rng.bernoulli(0.7):
        _add_lane_lines(world, span_m)
    for _ in range(rng.choice([0, 1, 3, 6])):
        _add_crossing_traffic(world, span_m)
    for side in (-1, 1):
        if rng.bernoulli(0.5):
            _add_barrier_arm(world, span_m, side)


def _sample_marking_color(world: World) -> Color:
    rng = world.rng
    return rng.sample_gray(0.5, 0.9) if rng.bernoulli(0.65) else rng.jitter_color((0.7, 0.58, 0.28))


def _add_footway(world: World, start_m: float) -> None:
    """Adds a zebra crossing, whose stripes are parallel to the rails, or a colored cycle lane."""
    rng = world.rng
    band = Strip(SPINE, -40, 40, rng.jitter_color((0.48, 0.3, 0.27)), start_m=start_m, end_m=start_m + 4.5, depth_m=0)
    if rng.bernoulli(0.4):
        world.strips.append(band._replace(opacity=rng.uniform(0.4, 1)))
    if rng.bernoulli(0.8):
        stripe = band._replace(
            color=_sample_marking_color(world), hole_fraction=rng.random() * 0.4, opacity=rng.uniform(0.4, 1)
        )
        pitch_m = rng.uniform(0.8, 1.3)
        clear_m = rng.choice([0, 2])
        for left_m in np.arange(-16 + rng.random(), 16, pitch_m).tolist():
            if abs(left_m) >= clear_m:
                world.strips.append(stripe._replace(left_m=left_m, right_m=left_m + pitch_m * 0.45))


def _add_marking(
    world: World, start: GroundPosition, end: GroundPosition, width_m: float, color: Color, duty: float = 1.0
) -> None:
    """Adds a line at any angle to the tracks, in short segments so that depth sorting puts objects in front of it."""
    length_m = math.dist(start, end)
    across = ((end[0] - start[0]) / length_m * width_m, 0.0, (start[1] - end[1]) / length_m * width_m)
    positions = np.linspace(start, end, math.ceil(length_m / 3) + 1).tolist()
    for near, far in pairwise(world.compute_position(z_m, beside_m, 0) for z_m, beside_m in positions):
        along = ((far[0] - near[0]) * duty, 0.0, (far[2] - near[2]) * duty)
        world.quads.append(Quad(near, across, along, color, WHITE_TEXTURE, casts_shadow=False))


def _add_box_junction(world: World, span_m: Span) -> None:
    """Adds the diagonal hatching of a box junction."""
    rng = world.rng
    color = scale_color(_sample_marking_color(world), rng.uniform(0.6, 1))
    left_m = -world.find_outer_offset_m(-1, span_m[0]) - rng.uniform(1.2, 5)
    right_m = world.find_outer_offset_m(1, span_m[0]) + rng.uniform(1.2, 5)
    diagonal_length_m = (right_m - left_m) * rng.uniform(0.7, 1.6)
    width_m = rng.uniform(0.07, 0.18)
    for beside_m in (left_m, right_m):
        _add_marking(world, (span_m[0], beside_m), (span_m[1], beside_m), width_m, color)
    for z_m in world.sample_positions_m(rng.uniform(2, 6), (span_m[0], span_m[1] - diagonal_length_m)):
        _add_marking(world, (z_m, left_m), (z_m + diagonal_length_m, right_m), width_m, color)
        _add_marking(world, (z_m, right_m), (z_m + diagonal_length_m, left_m), width_m, color)


def _add_lane_lines(world: World, span_m: Span) -> None:
    """Adds oblique parallel lines and kerbs, a distractor that resembles a diverging track."""
    rng = world.rng
    center_m = sum(span_m) / 2
    half_span_m = (span_m[1] - span_m[0]) / 2
    slope = rng.sample_sign() * rng.log_uniform(0.25, 6)
    half_length_m = min(half_span_m, 25 / abs(slope))
    beside_m = rng.uniform(-6, 0) * math.hypot(1, slope)
    for _ in range(rng.randint(2, 5)):
        near = (center_m - half_length_m, beside_m - slope * half_length_m)
        far = (center_m + half_length_m, beside_m + slope * half_length_m)
        color = _sample_marking_color(world) if rng.bernoulli(0.7) else rng.sample_gray(0.08, 0.5)
        _add_marking(world, near, far, rng.uniform(0.06, 0.25), color, rng.choice([1, 1, 0.4]))
        beside_m += rng.uniform(1.2, 3.2) * math.hypot(1, slope)


def _add_crossing_traffic(world: World, span_m: Span) -> None:
    rng = world.rng
    z_m = max(rng.uniform(*span_m), 9)
    beside_m = rng.gauss(0, 9)
    if rng.bernoulli(0.4):
        lineside.add_person(world, world.compute_position(z_m, beside_m, 0))
    else:
        lineside.add_car(world, world.compute_position(z_m, beside_m, 0), math.pi / 2 + rng.gauss(0, 0.3))


def _add_barrier_arm(world: World, span_m: Span, side: int) -> None:
    """Adds a signal post, and a barrier arm parallel to the track."""
    rng = world.rng
    beside_m = side * (world.find_outer_offset_m(side, *span_m) + rng.uniform(2.5, 5))
    world.add_sprite(world.compute_position(span_m[0], beside_m, GROUND_M), 0.2, 3, rng.sample_gray(0.1, 0.8))
    world.add_sprite(world.compute_position(span_m[0] - 0.1, beside_m, 2), 0.6, 1, rng.sample_gray(0.02, 0.2))
    end_m = min(span_m[1], span_m[0] + 9)
    world.add_ribbon((span_m[0], end_m), ((beside_m, 0.9), (beside_m + 0.05, 1.03)), rng.jitter_color((0.8, 0.5, 0.5)))
