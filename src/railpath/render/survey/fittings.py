"""Objects on and above the tracks: trains, catenary, platforms, buffer stops and point machines."""

from itertools import pairwise
from typing import NamedTuple

from railpath.randomness import Color, scale_color
from railpath.render.shapes import WHITE_TEXTURE, Quad, Strip
from railpath.render.world import World


class Train(NamedTuple):
    line: int
    start_m: float
    end_m: float


def _add_slab(
    world: World, train: Train, size_m: tuple[float, float], color: Color, texture: int = WHITE_TEXTURE
) -> None:
    """Adds a horizontal rectangle above the span of `train`. `size_m` is (width, height above the rails)."""
    width_m, height_m = size_m
    start = world.compute_position(train.start_m, 0, height_m, train.line)
    end = world.compute_position(train.end_m, 0, height_m, train.line)
    along = (end[0] - start[0], 0.0, end[2] - start[2])
    scale = width_m / (along[0] ** 2 + along[2] ** 2) ** 0.5
    across = (along[2] * scale, 0.0, -along[0] * scale)
    corner = (start[0] - across[0] / 2, height_m, start[2] - across[2] / 2)
    world.quads.append(Quad(corner, across, along, color, texture, (0.3, world.rng.uniform(0.5, 2))))


def add_train(world: World, line: int, max_car_count: int) -> Train | None:
    """Adds coaches or wagons at a random position on `line`. Returns None if they would foul another track."""
    rng, layout = world.rng, world.layout
    car_m = rng.uniform(11, 26)
    car_count = rng.randint(1, max_car_count)
    start_m = world.sample_position_m() - car_count * car_m / 2
    train = Train(line, start_m, start_m + car_count * car_m)
    if train.start_m < layout.lines[line].start_m or train.end_m > layout.lines[line].end_m:
        return None
    stations = slice(world.find_station(train.start_m), world.find_station(train.end_m))
    for other in layout.tracks:
        is_too_near = (
            abs(layout.lines[other].offset_m - layout.lines[line].offset_m) < 2.5
        ) & layout.compute_extent_mask(other)
        if other != line and is_too_near[stations].mean() > 0.3:
            return None
    is_mixed = rng.bernoulli(0.4)
    width_m = rng.uniform(2.5, 3.1)
    gap_m = rng.log_uniform(0.3, 4)
    livery = _sample_livery(world)
    for car in range(car_count):
        livery = _sample_livery(world) if is_mixed else livery
        _add_car(world, Train(line, start_m + car * car_m, start_m + (car + 1) * car_m - gap_m), width_m, *livery)
    _add_slab(world, train, (width_m * 0.6, 1.0), rng.sample_gray(0.05, 0.25))
    return train


def _sample_livery(world: World) -> tuple[Color, Color, str]:
    rng = world.rng
    sides = rng.choice([rng.sample_color(), rng.jitter_color((0.8, 0.15, 0.18)), rng.sample_gray(0.1, 0.9)])
    roof = rng.choice(
        [
            rng.sample_gray(0.75, 1.3),
            rng.sample_gray(0.6, 1),
            rng.sample_gray(0.3, 0.8),
            rng.sample_color(),
            rng.jitter_color((0.4, 0.27, 0.2)),
            sides,
        ]
    )
    return sides, roof, rng.choose_weighted(plain=3, equipment=4, ribs=2, tank=1.5, load=1.5, boxes=2.5)


def _add_car(world: World, car: Train, width_m: float, sides: Color, roof: Color, top: str) -> None:
    rng = world.rng
    if top == "boxes":
        _add_flat_wagon(world, car, width_m, roof)
        return
    for height_m in (1.2, 2.2, 3.2):
        _add_slab(world, car, (width_m, height_m), scale_color(sides, height_m / 3.2))
    texture = world.choose_texture("soil", "stones") if top == "load" else world.choose_texture("concrete", "plain")
    inset_m = rng.uniform(0.1, 0.7)
    inner = Train(car.line, car.start_m + inset_m, car.end_m - inset_m)
    _add_slab(world, inner, (width_m - rng.uniform(0.1, 0.7), 3.6), roof, texture)
    if top == "tank":
        _add_slab(world, inner, (width_m * 0.35, 3.8), scale_color(roof, 1.3))
    if top == "ribs":
        for z_m in world.sample_positions_m(rng.uniform(1, 3), (inner.start_m, inner.end_m - 0.2)):
            _add_slab(world, Train(car.line, z_m, z_m + 0.2), (width_m - 0.3, 3.7), scale_color(roof, 0.7))
    for _ in range(rng.randint(2, 7) if top == "equipment" else 0):
        z_m = rng.uniform(inner.start_m, inner.end_m - 3)
        unit = Train(car.line, z_m, z_m + rng.uniform(0.5, 3))
        _add_slab(world, unit, (rng.uniform(0.6, 2), rng.uniform(3.7, 4)), rng.sample_gray(0.15, 1))


def _add_flat_wagon(world: World, car: Train, width_m: float, color: Color) -> None:
    """Adds a flat wagon with containers or lorries."""
    rng = world.rng
    _add_slab(
        world,
        car,
        (width_m - 0.3, 1.1),
        rng.jitter_color((0.25, 0.22, 0.2), 0.4),
        world.choose_texture("paving", "soil"),
    )
    start_m = car.start_m + rng.uniform(0.3, 3)
    while (length_m := rng.choice([6.1, 7.5, 12.2, 13.6])) < car.end_m - start_m:
        box = Train(car.line, start_m, start_m + length_m)
        roof = rng.choice([color, color, rng.sample_color(), rng.sample_gray(0.9, 1.4)])
        for height_m in (1.8, 2.6, 3.3, 3.9) if rng.bernoulli(0.85) else ():
            _add_slab(world, box, (2.5, height_m), scale_color(roof, height_m / 3.9))
        start_m = box.end_m + rng.uniform(0.3, 2.5)


def add_catenary(world: World) -> None:
    """Adds gantries or masts, and wires, which an oblique view displaces from their tracks."""
    rng = world.rng
    steel = rng.sample_gray(0.25, 1)
    thickness_m = rng.log_uniform(0.12, 0.7)
    is_gantry = rng.bernoulli(0.65)
    for z_m in world.sample_positions_m(rng.uniform(22, 55)):
        left_m = -world.find_outer_offset_m(-1, z_m) - 3
        right_m = world.find_outer_offset_m(1, z_m) + 3 if is_gantry else left_m + 4
        for offset_m in (left_m, right_m)[: 1 + is_gantry]:
            world.add_box(
                world.compute_position(z_m, offset_m),
                world.compute_position(z_m + 0.3, offset_m),
                0.3,
                8,
                steel,
                WHITE_TEXTURE,
            )
        ends = (world.compute_position(z_m, left_m, 7), world.compute_position(z_m + rng.gauss(0, 0.5), right_m, 7))
        world.add_panel(*ends, (0, 0.2, thickness_m), steel, WHITE_TEXTURE)
    color = rng.choice([rng.sample_gray(0.05, 0.2), rng.sample_gray(0.8, 1.2)])
    lean_m = rng.gauss(0, 0.9)
    half_m = rng.log_uniform(0.006, 0.035)
    for line in world.layout.tracks:
        for offset_m in (lean_m, lean_m * 1.25, rng.sample_sign() * rng.uniform(2.5, 4))[: rng.randint(1, 3)]:
            wire = Strip(line, offset_m - half_m, offset_m + half_m, color, hole_fraction=0.25, patch_m=9, depth_m=0)
            # Wires continue past the end of a track to their anchor.
            track_line = world.layout.lines[line]
            world.strips.append(wire._replace(start_m=track_line.start_m, end_m=track_line.end_m + 25))


def add_platforms(world: World) -> None:
    """Adds platforms with edge markings, some with a canopy, where the spacing of through tracks allows."""
    rng, layout = world.rng, world.layout
    offsets_m = [float(layout.lines[lane].offset_m[0]) for lane in layout.lanes]
    bounds_m = [offsets_m[0] - rng.uniform(6, 10), *offsets_m, offsets_m[-1] + rng.uniform(6, 10)]
    clearance_m = layout.gauge_m / 2 + 0.9
    for left_m, right_m in pairwise(bounds_m):
        left_m += clearance_m
        right_m -= clearance_m
        start_m = world.sample_position_m() - rng.uniform(20, 100)
        span_m = (max(start_m, world.scenery_span_m[0]), min(start_m + rng.uniform(50, 250), world.scenery_span_m[1]))
        stations = slice(world.find_station(span_m[0]), world.find_station(span_m[1]))
        is_crossed = any(
            (layout.compute_extent_mask(i) & (line.offset_m > left_m - 1) & (line.offset_m < right_m + 1))[
                stations
            ].any()
            for i, line in enumerate(layout.lines[1:], 1)
        )
        if right_m - left_m > 2 and span_m[1] > span_m[0] + 5 and not is_crossed and rng.bernoulli(0.7):
            _add_platform(world, span_m, left_m, right_m)


def _add_platform(world: World, span_m: tuple[float, float], left_m: float, right_m: float) -> None:
    rng = world.rng
    world.groups.append("platform")
    world.add_ribbon(
        span_m, ((left_m, 0.5), (right_m, 0.5)), rng.sample_gray(0.35, 0.85), world.choose_texture("concrete"), 9
    )
    paint = rng.choice([rng.sample_gray(0.8, 1.1), rng.jitter_color((0.85, 0.75, 0.3))])
    inset_m = rng.uniform(0.5, 1)
    for offset_m in (left_m + inset_m, right_m - inset_m, left_m + 0.1, right_m - 0.1)[: rng.choice([2, 4])]:
        world.add_ribbon(span_m, ((offset_m - 0.1, 0.51), (offset_m + 0.1, 0.51)), paint)
    if rng.bernoulli(0.5):
        roofed_m = (rng.uniform(*span_m), span_m[1] + 1)
        roof = rng.sample_gray(0.2, 0.95)
        world.add_ribbon(roofed_m, ((left_m, 4), (right_m, 4)), roof, world.choose_texture("paving", "concrete"), 12)
        for offset_m in (rng.uniform(left_m, right_m) for _ in range(rng.randint(0, 3))):
            skylight = ((offset_m, 4.1), (offset_m + rng.log_uniform(0.1, 1), 4.1))
            world.add_ribbon(roofed_m, skylight, scale_color(roof, rng.uniform(0.4, 1.4)))


def list_track_ends(world: World) -> list[tuple[int, float, int]]:
    """Returns (line, z, direction) of each dead end in `world.dressed_m`. The direction is 1 if it faces up z."""
    ends = []
    for index in world.layout.tracks:
        line = world.layout.lines[index]
        for trunk, end_m, direction in ((line.leaves, line.start_m, -1), (line.joins, line.end_m, 1)):
            if trunk is None and world.scenery_span_m[0] < end_m < world.scenery_span_m[1]:
                ends.append((index, end_m, direction))
    return ends


def add_buffer_stop(world: World, line: int, end_m: float, direction: int) -> None:
    """Adds a steel frame, a concrete block, a gravel heap or nothing just past a track's end."""
    rng = world.rng

    def add_part(near_m: float, far_m: float, width_m: float, height_m: float, color: Color) -> None:
        start_m, stop_m = sorted((end_m + direction * near_m, end_m + direction * far_m))
        _add_slab(world, Train(line, start_m, stop_m), (width_m, height_m), color)

    kind = rng.choose_weighted(frame=5, block=3, heap=2, none=1)
    width_m = world.layout.gauge_m + rng.uniform(0.4, 1.4)
    if kind == "frame":
        beam_color = rng.choice(
            [rng.sample_gray(0.7, 1.2), rng.jitter_color((0.75, 0.2, 0.15)), rng.sample_gray(0.08, 0.3)]
        )
        add_part(0, rng.uniform(0.25, 0.6), width_m, 1.1, beam_color)
        add_part(
            0.3, rng.uniform(1, 3), width_m * rng.uniform(0.3, 0.7), 0.6, rng.jitter_color((0.22, 0.17, 0.14), 0.4)
        )
    elif kind == "block":
        add_part(0, rng.uniform(0.8, 2.5), width_m, rng.uniform(0.6, 1.4), rng.sample_gray(0.35, 1))
    elif kind == "heap":
        color = rng.choice([rng.sample_gray(0.4, 0.8), world.sample_plant_color()])
        heap = Strip(
            line, -width_m / 2, width_m / 2, color, world.choose_texture("stones", "soil"), depth_m=0, edge_noise_m=0.6
        )
        start_m, stop_m = sorted((end_m, end_m + direction * rng.uniform(2, 6)))
        world.strips.append(heap._replace(start_m=start_m, end_m=stop_m))


def add_point_machines(world: World) -> None:
    """Adds a box beside most switch toes."""
    rng = world.rng
    color = rng.choice([rng.sample_gray(0.7, 1.2), rng.sample_gray(0.1, 0.4)])
    for turnout in world.layout.list_turnouts():
        if rng.bernoulli(0.7):
            offset_m = rng.sample_sign() * (world.layout.gauge_m / 2 + rng.uniform(0.9, 1.6))
            center = world.compute_position(
                turnout.toe_m + turnout.direction * rng.uniform(0, 1), offset_m, 0.2, turnout.trunk
            )
            world.add_horizontal_quad(center, (rng.uniform(0.5, 1.1), rng.uniform(0.4, 0.7)), color, WHITE_TEXTURE)
