"""Generates the routes for `flight.py`."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from railpath.randomness import RandomGenerator
from railpath.render import land, lineside
from railpath.render.layout import STEP_M, Layout, Line
from railpath.render.textures import Textures
from railpath.render.trackwork import add_tracks
from railpath.render.weather import sample_weather
from railpath.render.world import World

HEIGHT_M = 20
FOLLOWED_INDEX = 1
NEIGHBOUR_INDEX = 2
CROWN_DIAMETER_M = 5
SWITCH_RADIUS_M = 300
SWITCH_CURVE_M = 30
SWITCHES = ("siding", "crossover", "trailing")


@dataclass
class Route:
    world: World
    switch: str
    cover_length_m: float
    landmarks_m: dict[str, float]
    """The northings of the switch, the cover and the end."""


def build_route(seed, length_m):
    """A track with curves, a neighbour, a switch and tree cover. It ends, and its neighbour continues."""
    rng = RandomGenerator(f"flight {seed}")
    z = np.arange(-80, length_m + 100, STEP_M)
    toe_m = rng.uniform(0.25, 0.35) * length_m
    cover_m = rng.uniform(0.7, 0.8) * length_m
    cover_length_m = rng.uniform(6, 15)
    switch = SWITCHES[seed % len(SWITCHES)]
    side = rng.sample_sign()
    spacing_m = rng.uniform(3.8, 5)

    lines = [
        Line(0 * z, z[0], z[-1]),
        Line(0 * z, z[0], length_m),
        Line(0 * z + side * spacing_m, z[0], z[-1]),
        build_branch(switch, z, toe_m, side, spacing_m),
    ]
    layout = Layout(z, generate_alignment(rng, z, toe_m), 1.505, lines, [FOLLOWED_INDEX, NEIGHBOUR_INDEX][::side])
    light = sample_weather(rng, "overhead", 60)[1]
    world = World("overhead", rng, Textures(seed=seed), layout, light, "summer", (-30, length_m + 40))
    land.add_ground_cover(world, 36)
    verges = land.add_verges(world)
    add_tracks(world, "ballast")
    for verge in (-1, 1):
        lineside.add_side_scenery(world, verge, verges[verge], urban=False)
    world.quads[:] = [quad for quad in world.quads if quad.corner_m[1] + max(quad.up_m[1], 0) < 0.6 * HEIGHT_M]
    add_tree_cover(world, rng, cover_m, cover_length_m)
    return Route(world, switch, cover_length_m, {"switch": toe_m, "cover": cover_m, "end": length_m})


def generate_alignment(rng, z, toe_m):
    """Curves down to 150 m radius. The switch lies on a straight: in a curve the main line is ambiguous."""
    headings = []
    heading = curvature = 0.0
    curve_end_m = 10
    for z_m in z:
        if z_m > curve_end_m:
            curvature = (-np.sign(heading) or rng.sample_sign()) / rng.choice([150, 150, 300, 600])
            curve_end_m = z_m + rng.uniform(50, 90)
        if abs(z_m - toe_m - 10) > 45:
            heading += curvature * STEP_M / math.cos(heading)
        headings.append(heading)
    return np.cumsum(np.tan(headings)) * STEP_M


def build_branch(switch, z, toe_m, side, spacing_m):
    def compute_offset_m(run_m):
        curve_m = run_m.clip(0, SWITCH_CURVE_M)
        return (curve_m**2 / 2 + (run_m - SWITCH_CURVE_M).clip(0) * SWITCH_CURVE_M) / SWITCH_RADIUS_M

    if switch == "siding":
        return Line(-side * compute_offset_m(z - toe_m), toe_m, toe_m + 200, leaves=FOLLOWED_INDEX)
    if switch == "trailing":
        return Line(-side * compute_offset_m(toe_m + 40 - z), z[0], toe_m + 40, joins=FOLLOWED_INDEX)
    straighten_m = toe_m + spacing_m * SWITCH_RADIUS_M / SWITCH_CURVE_M
    offset_m = side * (compute_offset_m(z - toe_m) - compute_offset_m(z - straighten_m))
    return Line(offset_m, toe_m, straighten_m + SWITCH_CURVE_M, leaves=FOLLOWED_INDEX, joins=NEIGHBOUR_INDEX)


def add_tree_cover(world, rng, z_m, length_m):
    x, _, sin, cos = world.line_samples[FOLLOWED_INDEX, world.find_station(z_m)]
    rows_m = np.linspace(-1, 1, 9) * (length_m - CROWN_DIAMETER_M) / 2
    for ahead, beside in product(rows_m, np.arange(-9, 9, 1.2)):
        position = (x + ahead * sin + beside * cos, rng.uniform(1.5, 3), z_m + ahead * cos - beside * sin)
        world.add_horizontal_quad(
            position, (CROWN_DIAMETER_M / 0.78,) * 2, world.sample_plant_color(), world.choose_texture("crown")
        )
