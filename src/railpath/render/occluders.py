"""People, heaps and vehicles close ahead. Their legs and edges resemble diverging rails."""

from railpath.randomness import scale_color
from railpath.render.shapes import Quad, Vector
from railpath.render.world import GROUND_M, World


def add_occluders(world: World, line: int, nearest_m: float) -> None:
    """Adds objects on or beside `line`, a little beyond `nearest_m`, the nearest ground in the image."""
    rng = world.rng
    kind = rng.choose_weighted(people=6, lorry=2, heap=2)
    z_m = nearest_m * rng.log_uniform(1.1, 3.5) + 1
    if kind == "lorry":
        _add_lorry(world, line, z_m + 4)
        return
    for _ in range(rng.choice([1, 1, 2, 3])):
        base = world.compute_position(z_m * rng.uniform(1, 1.4), rng.gauss(0, 0.7), line=line)
        if kind == "people":
            _add_pedestrian(world, base)
        else:
            texture = world.choose_texture("crown", "photo crown", "photo tree")
            world.add_sprite(base, rng.uniform(0.5, 1.8), rng.uniform(0.4, 1.3), rng.sample_color(), texture)


def _add_pedestrian(world: World, base: Vector) -> None:
    rng = world.rng
    x_m, _, z_m = base
    height_m = rng.uniform(1.1, 1.9)
    hip_m = GROUND_M + 0.5 * height_m
    shoulder_m = GROUND_M + 0.85 * height_m
    skin_color = scale_color((0.75, 0.56, 0.45), rng.uniform(0.3, 1.1))
    coat_color = rng.sample_color()
    leg_color = rng.choice([skin_color, rng.sample_color(), rng.sample_color()])
    cloth_texture = world.choose_texture("concrete", "soil", "photo")
    for side in (-1, 1):
        hip = (x_m + side * 0.02, hip_m, z_m)
        to_foot = (rng.gauss(side * 0.07, 0.12), GROUND_M - hip_m, 0.0)
        world.quads.append(Quad(hip, (side * rng.uniform(0.09, 0.17), 0, 0), to_foot, leg_color, cloth_texture))
        shoulder = (x_m + side * 0.19, shoulder_m - 0.03, z_m)
        to_hand = (side * rng.uniform(0, 0.35), -0.36 * height_m, 0.0)
        world.quads.append(
            Quad(shoulder, (side * 0.09, 0, 0), to_hand, rng.choice([skin_color, coat_color]), cloth_texture)
        )
    hem_m = hip_m - rng.choice([0.05, 0.05, 0.4])
    world.add_sprite((x_m, hem_m, z_m - 0.2), 0.42, shoulder_m - hem_m, coat_color, cloth_texture)
    world.add_sprite(
        (x_m, shoulder_m - 0.04, z_m - 0.2),
        0.3,
        0.32,
        rng.choice([skin_color, rng.sample_gray(0, 0.3)]),
        world.choose_texture("crown"),
    )


def _add_lorry(world: World, line: int, z_m: float) -> None:
    """Adds a lorry across the track. The rails are visible between its wheels."""
    rng = world.rng
    start_m = rng.uniform(-11, 0)
    end_m = start_m + rng.uniform(7, 16)
    skew = rng.gauss(0, 0.2)
    floor_m = rng.uniform(0.3, 1.1)
    ends = [world.compute_position(z_m + skew * beside_m, beside_m, floor_m, line) for beside_m in (start_m, end_m)]
    wall_texture = world.choose_texture("facade", "concrete", "photo", "paving")
    world.add_box(ends[0], ends[1], 2.5, rng.uniform(1.5, 3), rng.sample_color(), wall_texture, rng.uniform(3, 10))
    for beside_m in (start_m + 1, start_m + 2.3, end_m - 1):
        wheel = world.compute_position(z_m + skew * beside_m - 1.2, beside_m, line=line)
        world.add_sprite(wheel, 1, floor_m - GROUND_M, rng.sample_gray(0.02, 0.1))
