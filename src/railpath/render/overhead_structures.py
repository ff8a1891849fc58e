"""Objects above the line or in the background: bridges, tunnels, overhanging trees and hills."""

from itertools import pairwise

from railpath.randomness import scale_color
from railpath.render.lineside import add_plant
from railpath.render.shapes import WHITE_TEXTURE, Quad
from railpath.render.world import GROUND_M, World


def _compute_clearance_m(world: World, span_m: tuple[float, float], margin_m: float) -> tuple[float, float]:
    return -world.find_outer_offset_m(-1, *span_m) - margin_m, world.find_outer_offset_m(1, *span_m) + margin_m


def add_overbridge(world: World) -> None:
    rng = world.rng
    start_m = world.sample_position_m()
    span_m = (start_m, start_m + rng.log_uniform(3, 30 if world.view == "cab" else 9))
    left_m, right_m = _compute_clearance_m(world, span_m, rng.uniform(3, 7))
    height_m = rng.uniform(5, 7)
    color = rng.sample_gray(0.2, 0.65)
    texture = world.choose_texture("concrete", "paving")
    center_m = (span_m[0] + span_m[1]) / 2
    deck = (
        world.compute_position(center_m, left_m - 30, height_m),
        world.compute_position(center_m + rng.gauss(0, 4), right_m + 30, height_m),
    )
    world.add_box(*deck, span_m[1] - span_m[0], rng.uniform(1, 2), scale_color(color, 0.6), texture, 6)
    for beside_m in (left_m, right_m):
        world.add_ribbon(span_m, ((beside_m, GROUND_M), (beside_m, height_m)), scale_color(color, 0.6), texture)
    world.roofs.append((*span_m, rng.uniform(0.3, 0.8)))
    world.groups.append("bridge")


def add_tunnel(world: World) -> None:
    rng = world.rng
    start_m = world.scenery_span_m[0] if rng.bernoulli(0.65) else world.sample_position_m() + 20
    span_m = (start_m, start_m + rng.uniform(30, 200))
    left_m, right_m = _compute_clearance_m(world, span_m, rng.uniform(2.1, 3.2))
    world.quads[:] = [quad for quad in world.quads if not span_m[0] - 8 < quad.corner_m[2] < span_m[1]]
    daylight = rng.log_uniform(0.06, 0.6)
    height_m = rng.uniform(4.8, 6.5)
    color = scale_color(rng.sample_gray(0.2, 0.6), daylight)
    texture = world.choose_texture("concrete", "paving", "surface")
    profile = [
        (left_m, -0.3),
        (left_m, 3.2),
        (left_m + 1.3, height_m),
        (right_m - 1.3, height_m),
        (right_m, 3.2),
        (right_m, -0.3),
    ]
    for (x0, y0), (x1, y1) in pairwise(profile):
        world.add_ribbon(span_m, ((x0, y0), (x1 + (x1 - x0) * 0.04, y1 + (y1 - y0) * 0.04)), color, texture)
    for level_m in (rng.uniform(0.3, 3) for _ in range(rng.randint(0, 3))):
        beside_m = rng.choice([left_m + 0.4, right_m - 0.4])
        world.add_ribbon(
            span_m, ((beside_m, level_m), (beside_m, level_m + 0.07)), scale_color(rng.sample_color(), daylight)
        )
    portal_color = rng.choice([world.sample_plant_color(), rng.sample_gray(0.2, 0.5)])
    for x0, x1, floor_m in (
        (left_m - 25, left_m, -0.3),
        (right_m, right_m + 25, -0.3),
        (left_m, right_m, height_m - 0.5),
    ):
        world.add_panel(
            world.compute_position(start_m, x0, floor_m),
            world.compute_position(start_m, x1, floor_m),
            (0, 14 - floor_m, 0),
            portal_color,
            texture,
            6,
        )
    world.roofs.append((*span_m, daylight))
    world.groups.append("tunnel")


def add_truss(world: World) -> None:
    rng = world.rng
    start_m = world.sample_position_m() - 10
    span_m = (start_m, start_m + rng.uniform(25, 90))
    color = rng.sample_color()
    height_m = rng.choice([1.2, 2.0, 6.5])
    bay_m = rng.uniform(3, 6)
    for beside_m in _compute_clearance_m(world, span_m, rng.uniform(2, 3)):
        for level_m in (0, height_m):
            world.add_ribbon(span_m, ((beside_m, level_m - 0.2), (beside_m + 0.2, level_m + 0.2)), color)
        for z in world.sample_positions_m(bay_m, span_m):
            for slant_m in (0, bay_m):
                world.add_panel(
                    world.compute_position(z, beside_m - 0.12),
                    world.compute_position(z + 0.3, beside_m + 0.12),
                    (0, height_m, slant_m),
                    color,
                    WHITE_TEXTURE,
                )
    world.groups.append("bridge")


def add_skyline(world: World) -> None:
    rng = world.rng
    z = world.scenery_span_m[1]
    for layer in range(rng.randint(1, 3)):
        height_m = rng.log_uniform(12, 60 + 120 * layer)
        texture = world.choose_texture("skyline", "skyline", "photo skyline")
        corner = (-3000.0, -1.0, z + 60 + 300 * layer)
        color = world.sample_plant_color()
        hills = Quad(corner, (6000, 0, 0), (0, height_m, 0), color, texture, (1500 / height_m, 1), (rng.random(), 0))
        world.quads.append(hills._replace(casts_shadow=False))


def add_canopy(world: World, extent_m: float) -> None:
    """Adds tree crowns for the overhead view, out to `extent_m` on each side. Some of them occlude the tracks."""
    rng = world.rng
    start_m, end_m = world.scenery_span_m
    colors = [world.sample_plant_color() for _ in range(4)]
    for side in (-1, 1):
        max_height_m = rng.log_uniform(2, 11)
        setback_m = rng.uniform(1.5, 4) + rng.bernoulli(0.4) * rng.uniform(0, 12)
        tree_count = rng.choice([0, 0.2, 1, 2]) * (end_m - start_m) * extent_m / max_height_m**2 * 2
        for _ in range(min(round(tree_count), 700)):
            z = rng.uniform(start_m, end_m)
            height_m = max_height_m * rng.uniform(0.4, 1)
            beside_m = world.find_outer_offset_m(side, z) + setback_m + height_m * 0.15 + rng.random() * extent_m
            add_plant(world, world.compute_position(z, side * beside_m), height_m, rng.jitter_color(rng.choice(colors)))
    if rng.bernoulli(0.5):
        world.groups.append("tree-cover")
        for _ in range(rng.randint(1, 2 + round((end_m - start_m) / 15))):
            z = rng.uniform(start_m, end_m)
            beside_m = rng.gauss(0, 2.2)
            color = rng.choice(colors)
            for _ in range(rng.randint(1, 4)):
                base = world.compute_position(z + rng.gauss(0, 1.2), beside_m + rng.gauss(0, 1))
                add_plant(world, base, rng.log_uniform(1.2, 9), rng.jitter_color(color))
    if extent_m > 18 and rng.bernoulli(0.2):
        world.groups.append("dense-cover")
        center_m = rng.gauss(0, extent_m / 5)
        length_m = rng.uniform(0.15, 0.5) * extent_m
        for _ in range(round(4 * length_m)):
            base = world.compute_position(center_m + length_m * rng.uniform(-0.5, 0.5), rng.uniform(-10, 10))
            add_plant(world, base, rng.uniform(5, 9), rng.jitter_color(rng.choice(colors)))
    for _ in range(rng.choice([0, 0, 1, 2])):
        z = rng.uniform(start_m, end_m)
        skew_m = rng.gauss(0, 60)
        gap_m = rng.uniform(0.3, 1.5)
        for shift_m in (0, gap_m):
            world.add_panel(
                (-80, 3, z - skew_m + shift_m),
                (80, 3, z + skew_m + shift_m),
                (0.02, 0, 0.02),
                rng.sample_gray(0.05, 0.6),
                WHITE_TEXTURE,
            )
