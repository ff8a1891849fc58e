"""Lineside objects: trees, fences, slopes, platforms, houses, masts and vehicles."""

import math

from railpath.randomness import Color, scale_color
from railpath.render.layout import SPINE
from railpath.render.shapes import WHITE_TEXTURE, Quad, Vector
from railpath.render.world import GROUND_M, World

Span = tuple[float, float]


def add_side_scenery(world: World, side: int, verge_m: float, urban: bool) -> None:
    """Adds scenery on one `side`, in sections that each have one kind of surroundings."""
    rng = world.rng
    start_m, end_m = world.scenery_span_m
    while start_m < end_m:
        span_m = (start_m, min(start_m + rng.uniform(40, 220), end_m))
        edge_m = world.find_outer_offset_m(side, *span_m) + world.layout.gauge_m / 2
        kind = rng.choose_weighted(
            open=2, woods=1 if urban else 6, houses=9 if urban else 1.5, cutting=1, platform=1.2, wall=0.8
        )
        if kind == "platform" and not urban:
            _add_platform(world, side, span_m, edge_m + rng.uniform(0.75, 1.1))
            verge_m = max(verge_m, 5)
        elif kind == "cutting":
            toe_m = edge_m + rng.uniform(1.5, 4)
            color = rng.choice([world.sample_plant_color(), rng.sample_gray(0.2, 0.5)])
            edges = (side * toe_m, GROUND_M), (side * (toe_m + rng.uniform(1, 9)), rng.uniform(1.5, 7))
            world.add_ribbon(span_m, edges, color, world.choose_texture("soil", "surface", "photo"), rng.uniform(4, 14))
        elif kind == "wall":
            add_barrier(
                world,
                span_m,
                side * (edge_m + rng.uniform(1.3, 4)),
                world.choose_texture("paving", "concrete", "facade", "photo"),
            )
        if kind == "houses" or rng.bernoulli(0.12):
            _add_houses(world, side, span_m, verge_m + (1.5 if urban else rng.uniform(3, 15)), urban)
        if rng.bernoulli(0.45):
            add_barrier(
                world,
                span_m,
                side * (edge_m + rng.uniform(1.2, 4) + verge_m * rng.random()),
                world.choose_texture("fence"),
            )
        if world.view == "cab" and rng.bernoulli(0.15):
            add_railing(world, span_m, side * (edge_m + rng.uniform(1.2, 5)))
        setback_m = rng.choice([0, verge_m, verge_m]) + rng.log_uniform(2.5, 12)
        _add_trees(
            world, side, span_m, setback_m, rng.uniform(1.2, 4) if kind == "woods" else rng.log_uniform(6, 60), 14
        )
        if not urban and rng.bernoulli(0.6):
            _add_trees(world, side, span_m, rng.uniform(1.8, 4), rng.log_uniform(0.8, 6), rng.uniform(0.8, 3.5))
        start_m = span_m[1]


def add_barrier(world: World, span_m: Span, beside_m: float, texture: int) -> None:
    rng = world.rng
    color = rng.choice([rng.sample_gray(0.1, 0.8), rng.sample_color(), rng.jitter_color((0.15, 0.5, 0.38))])
    height_m = rng.log_uniform(0.6, 3.2)
    world.add_ribbon(span_m, ((beside_m, GROUND_M), (beside_m, height_m)), color, texture, rng.uniform(2, 6))
    if rng.bernoulli(0.5):
        world.add_ribbon(
            span_m, ((beside_m - 0.05, height_m), (beside_m + 0.05, height_m + 0.05)), scale_color(color, 1.2)
        )


def _add_platform(world: World, side: int, span_m: Span, edge_m: float) -> None:
    rng = world.rng
    world.groups.append("platform")
    height_m = rng.uniform(0.2, 1.1)
    far_m = edge_m + rng.uniform(2.5, 7)
    world.add_ribbon(
        span_m,
        ((side * edge_m, GROUND_M), (side * edge_m, height_m)),
        rng.sample_gray(0.05, 0.4),
        world.choose_texture("paving"),
    )
    boundaries_m = [
        edge_m,
        edge_m + rng.uniform(0.1, 0.5),
        edge_m + rng.uniform(0.55, 0.9),
        edge_m + rng.uniform(1, 1.3),
        far_m,
    ]
    deck_color = rng.sample_gray(0.25, 0.7)
    line_color = rng.choice([rng.sample_gray(0.6, 0.95), rng.jitter_color((0.8, 0.7, 0.2))])
    for inner_m, outer_m, color in zip(
        boundaries_m,
        boundaries_m[1:],
        (rng.sample_gray(0.4, 0.9), deck_color, rng.choice([line_color, deck_color]), deck_color),
    ):
        world.add_ribbon(
            span_m,
            ((side * inner_m, height_m), (side * outer_m + side * 0.03, height_m)),
            color,
            world.choose_texture("paving"),
        )
    if rng.bernoulli(0.35):
        world.add_ribbon(
            span_m,
            ((side * edge_m, 4.2), (side * far_m, 4.6)),
            rng.sample_gray(0.1, 0.5),
            world.choose_texture("paving"),
        )
    for z in world.sample_positions_m(rng.log_uniform(5, 40), span_m):
        add_person(world, world.compute_position(z, side * rng.uniform(edge_m + 0.6, far_m), height_m))
        world.add_sprite(world.compute_position(z + 2, side * (far_m - 1), height_m), 0.15, 3.8, deck_color)


def add_person(world: World, base: Vector) -> None:
    world.add_sprite(base, 0.7, world.rng.uniform(1.5, 1.9), world.rng.sample_color(), world.choose_texture("person"))


def _add_houses(world: World, side: int, span_m: Span, setback_m: float, urban: bool) -> None:
    rng = world.rng
    z = span_m[0]
    while z < span_m[1]:
        length_m = rng.uniform(6, 25)
        width_m = rng.uniform(4, 14)
        beside_m = side * (
            world.find_outer_offset_m(side, z, z + length_m) + 2 + setback_m + width_m / 2 + rng.uniform(0, 2)
        )
        color = rng.choice([rng.sample_color(), rng.sample_gray(0.2, 0.9), rng.jitter_color((0.45, 0.28, 0.2))])
        height_m = rng.log_uniform(3, 20 if urban and world.view == "cab" else 8)
        wall_texture = world.choose_texture("facade", "facade", "facade", "photo")
        world.add_box(
            world.compute_position(z, beside_m),
            world.compute_position(z + length_m, beside_m),
            width_m,
            height_m,
            color,
            wall_texture,
            rng.uniform(5, 14),
        )
        z += length_m + rng.bernoulli(0.3 if urban else 0.8) * rng.log_uniform(2, 40)


def _add_trees(world: World, side: int, span_m: Span, setback_m: float, step_m: float, max_height_m: float) -> None:
    rng = world.rng
    depth_m = world.rng.log_uniform(0.3, 2) * max_height_m
    colors = [world.sample_plant_color() for _ in range(3)]
    for z in world.sample_positions_m(step_m, span_m):
        height_m = max_height_m * rng.uniform(0.35, 1.1)
        beside_m = world.find_outer_offset_m(side, z) + setback_m + height_m * 0.12 + rng.random() * depth_m
        add_plant(world, world.compute_position(z, side * beside_m), height_m, rng.jitter_color(rng.choice(colors)))


def add_plant(world: World, base: Vector, height_m: float, color: Color) -> None:
    """Adds a tree or a bush: a vertical sprite for the cab view, or a horizontal one for the overhead view."""
    rng = world.rng
    is_leafless = rng.bernoulli({"summer": 0.08, "autumn": 0.3, "winter": 0.6, "snow": 0.5}[world.season])
    if world.view == "overhead":
        width_m = min(height_m * rng.uniform(0.6, 1.2), 8)
        texture = (
            world.choose_texture("bare crown")
            if is_leafless
            else world.choose_texture("crown", "crown", "crown", "photo crown")
        )
        world.add_horizontal_quad(
            (base[0], height_m * 0.3, base[2]), (width_m, width_m * rng.uniform(0.8, 1.2)), color, texture
        )
    elif height_m < 3.5:
        texture = (
            world.choose_texture("bare crown") if is_leafless else world.choose_texture("crown", "crown", "photo crown")
        )
        world.add_sprite((base[0], base[1] - height_m * 0.3, base[2]), height_m * 1.4, height_m * 1.3, color, texture)
    else:
        texture = (
            world.choose_texture("bare tree")
            if is_leafless
            else world.choose_texture("tree", "tree", "conifer", "photo tree")
        )
        world.add_sprite(base, height_m * rng.uniform(0.5, 0.85), height_m, color, texture)


def add_catenary(world: World) -> None:
    """Adds masts, gantries and wires."""
    rng = world.rng
    layout = world.layout
    steel_color = rng.sample_gray(0.1, 0.65)
    wire_color = rng.sample_gray(0.03, 0.4)
    height_m = rng.uniform(5.3, 6)
    sides = rng.choice([(-1,), (1,), (-1, 1)])
    has_gantry = rng.bernoulli(0.5)
    thickness_m = rng.uniform(0.15, 0.35)
    for z in world.sample_positions_m(rng.uniform(25, 60)):
        for side in sides:
            beside_m = side * (world.find_outer_offset_m(side, z) + rng.uniform(2.6, 3.2))
            world.add_box(
                world.compute_position(z, beside_m),
                world.compute_position(z + thickness_m, beside_m),
                thickness_m,
                height_m + 2.5,
                steel_color,
                WHITE_TEXTURE,
            )
            tip_m = (
                -side * (world.find_outer_offset_m(-side, z) + 2.8)
                if has_gantry and len(sides) == 2
                else beside_m - side * 3.2
            )
            for level_m in (height_m + 0.2, height_m + 1.5):
                world.add_panel(
                    world.compute_position(z, beside_m, level_m),
                    world.compute_position(z, tip_m, level_m),
                    (0, 0.1, 0.1),
                    steel_color,
                    WHITE_TEXTURE,
                )
    for lane in layout.lanes or [SPINE]:
        for level_m in (height_m, height_m + 1.1):
            world.add_ribbon(world.scenery_span_m, ((0, level_m), (0.02, level_m + 0.01)), wire_color, line=lane)


def add_clutter(world: World) -> None:
    """Adds signals, signs, cabinets, lamps, litter, balises and people."""
    rng = world.rng
    start_m, end_m = world.scenery_span_m
    for _ in range(round(rng.uniform(1, 14) * max(1, (end_m - start_m) / 250))):
        z = world.sample_position_m() if end_m - start_m < 400 else rng.uniform(start_m, end_m)
        side = rng.sample_sign()
        base = world.compute_position(z, side * (world.find_outer_offset_m(side, z) + rng.log_uniform(1.8, 9)))
        kind = rng.choose_weighted(sign=3, cabinet=3, person=1, litter=3, balise=1)
        if kind == "sign":
            height_m = rng.uniform(1, 6)
            size_m = rng.uniform(0.3, 1)
            world.add_sprite(base, 0.1, height_m, rng.sample_gray(0.1, 0.8))
            world.add_sprite(
                (base[0], height_m - 0.3, z - 0.2),
                size_m,
                size_m * rng.uniform(0.7, 2),
                rng.sample_color(),
                world.choose_texture("facade"),
            )
        elif kind == "cabinet":
            far_end = (base[0], base[1], z + rng.uniform(0.4, 2.5))
            world.add_box(
                base,
                far_end,
                rng.uniform(0.4, 1.2),
                rng.uniform(0.3, 2),
                rng.sample_color(),
                world.choose_texture("concrete"),
            )
        elif kind == "person":
            add_person(world, world.compute_position(z, rng.uniform(-4, 4)) if rng.bernoulli(0.3) else base)
        elif kind == "litter":
            world.add_horizontal_quad(
                base,
                (rng.log_uniform(0.1, 1.5), rng.log_uniform(0.3, 3)),
                rng.sample_color(),
                world.choose_texture("paving", "crown"),
            )
        else:
            world.add_horizontal_quad(
                world.compute_position(z, 0, -0.08), (0.45, 0.5), rng.sample_color(), WHITE_TEXTURE
            )
    for z in world.sample_positions_m(rng.uniform(8, 40)) if world.light.headlight and rng.bernoulli(0.7) else ():
        x, y, _ = world.compute_position(z, rng.gauss(0, 6 + z / 8), rng.uniform(0.5, 9))
        size_m = rng.log_uniform(1, 8)
        color = rng.choice([(1, 1, 1), (1, 0.8, 0.4), (1, 0.2, 0.1), (0.3, 1, 0.6)])
        lamp = Quad(
            (x - size_m / 2, y - size_m / 2, z), (size_m, 0, 0), (0, size_m, 0), color, world.choose_texture("halo")
        )
        world.quads.append(lamp._replace(glow=1.5, casts_shadow=False))


def add_train(world: World, line: int, start_m: float) -> None:
    rng = world.rng
    color = rng.sample_color()
    wall_texture = world.choose_texture("facade", "paving")
    length_m = rng.uniform(10, 22)
    for car_index in range(rng.randint(1, 5)):
        z = start_m + car_index * (length_m + 0.8)
        for width_m, floor_m, height_m, part_color in (
            (2.3, 0, 1, rng.sample_gray(0.03, 0.12)),
            (2.9, 0.9, rng.uniform(2.4, 3), color),
        ):
            ends = world.compute_position(z, 0, floor_m, line), world.compute_position(z + length_m, 0, floor_m, line)
            world.add_box(*ends, width_m, height_m, part_color, wall_texture, 4)


def add_cars(world: World, left_m: float, right_m: float, count: int) -> None:
    for _ in range(count):
        z_m = world.sample_position_m() + 12
        base = world.compute_position(z_m, world.rng.uniform(left_m, right_m), 0)
        add_car(world, base, math.asin(world.line_samples[SPINE, world.find_station(z_m), 2]))


def add_car(world: World, base: Vector, heading_rad: float) -> None:
    """Adds a car or a bus, whose rear end is at `base`."""
    rng = world.rng
    color = rng.sample_color()
    length_m, body_m = (10, 2.6) if rng.bernoulli(0.15) else (4.2, 0.7)
    for inset_m, floor_m, height_m, part_color in (
        (0.3, -0.2, 0.35, rng.sample_gray(0.02, 0.08)),
        (0, 0.1, body_m, color),
        (0.7, body_m + 0.1, 0.5, scale_color(color, 0.4)),
    ):
        rear, front = (
            (base[0] + distance_m * math.sin(heading_rad), floor_m, base[2] + distance_m * math.cos(heading_rad))
            for distance_m in (inset_m, length_m - inset_m)
        )
        world.add_box(
            rear, front, 1.8 - inset_m / 3, height_m, part_color, world.choose_texture("facade", "concrete"), 3
        )


def add_railing(world: World, span_m: Span, beside_m: float) -> None:
    """Adds horizontal bars on posts, a distractor that resembles rails and sleepers."""
    rng = world.rng
    if span_m[1] - span_m[0] < 1:
        return
    color = rng.sample_gray(0.4, 0.95) if rng.bernoulli(0.7) else rng.sample_color()
    height_m = rng.uniform(0.6, 2.2)
    thickness_m = rng.uniform(0.03, 0.09)
    for fraction in (1, rng.uniform(0.1, 0.3), 0.6)[: rng.randint(2, 3)]:
        level_m = GROUND_M + height_m * fraction
        world.add_ribbon(span_m, ((beside_m, level_m), (beside_m + 0.02, level_m + thickness_m)), color)
    for z_m in world.sample_positions_m(rng.log_uniform(0.6, 3), (span_m[0], min(span_m[1], span_m[0] + 70))):
        world.add_sprite(world.compute_position(z_m, beside_m), thickness_m, height_m, scale_color(color, 0.8))


def stands_within_span(quad: Quad, span_m: Span) -> bool:
    """Returns True if `quad` starts near the ground and overlaps `span_m` of z."""
    ends_m = quad.corner_m[2], quad.corner_m[2] + quad.across_m[2]
    return quad.corner_m[1] < 2.5 and max(ends_m) > span_m[0] and min(ends_m) < span_m[1]
