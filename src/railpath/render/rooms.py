"""Indoor negatives. Floorboards, tables and skirting converge on a vanishing point, as rails do."""

from railpath.render.layout import SPINE
from railpath.render.shapes import Strip
from railpath.render.world import GROUND_M, World


def build_room(world: World) -> None:
    """Builds a room around the camera, with furniture and people."""
    rng = world.rng
    depth_m = rng.log_uniform(4, 30)
    height_m = rng.uniform(2.6, 4)
    left_m = -rng.log_uniform(1.2, 5)
    right_m = rng.log_uniform(1.2, 5)
    _add_floor(world, left_m, right_m)
    span_m = (-2.0, depth_m)
    for beside_m in (left_m, right_m):
        wall_texture = world.choose_texture("concrete", "facade", "paving", "photo")
        world.add_ribbon(
            span_m, ((beside_m, GROUND_M), (beside_m, height_m)), rng.sample_color(), wall_texture, rng.uniform(2, 6)
        )
    world.add_ribbon(
        span_m, ((left_m, height_m), (right_m, height_m)), rng.sample_gray(0.5, 0.9), world.choose_texture("paving")
    )
    corners = world.compute_position(depth_m, left_m), world.compute_position(depth_m, right_m)
    world.add_panel(*corners, (0, height_m + 0.3, 0), rng.sample_color(), world.choose_texture("facade", "photo"))
    for _ in range(rng.randint(0, 7)):
        z_m = rng.uniform(1.5, depth_m - 1)
        beside_m = rng.uniform(left_m, right_m)
        ends = (
            world.compute_position(z_m, beside_m),
            world.compute_position(z_m + rng.log_uniform(0.4, 4), beside_m + rng.gauss(0, 0.2)),
        )
        texture = world.choose_texture("concrete", "paving", "facade", "photo")
        world.add_box(*ends, rng.uniform(0.4, 1.4), rng.uniform(0.3, 1.2), rng.sample_color(), texture)
    for _ in range(rng.choice([0, 1, 1, 2, 5])):
        base = world.compute_position(rng.log_uniform(0.9, depth_m - 0.5), rng.gauss(0, 0.7))
        world.add_sprite(
            base, rng.uniform(0.6, 1), rng.uniform(1.6, 2), rng.sample_color(), world.choose_texture("person")
        )


def _add_floor(world: World, left_m: float, right_m: float) -> None:
    rng = world.rng
    surface = world.choose_texture("paving", "paving", "concrete", "surface")
    world.strips.append(Strip(SPINE, -1e4, 1e4, rng.sample_color(), surface, rng.log_uniform(1, 6)))
    for _ in range(rng.randint(0, 3)):
        center_m = rng.uniform(left_m, right_m) / 2
        half_width_m = rng.log_uniform(0.02, 0.9)
        carpet = Strip(
            SPINE,
            center_m - half_width_m,
            center_m + half_width_m,
            rng.sample_color(),
            world.choose_texture("soil", "paving"),
        )
        world.strips.append(carpet)
