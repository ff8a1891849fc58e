"""Adds ground, track and scenery to a world's layout, for either view."""

from railpath.render import land, lineside, overhead_structures
from railpath.render.layout import Leg
from railpath.render.trackwork import add_tracks
from railpath.render.world import World


def populate_world(world: World, bed: str, span_m: float, route: list[Leg], keep_clear: bool) -> None:
    """Adds the ground, the tracks on their kind of `bed`, and the scenery. The image covers about `span_m`."""
    rng = world.rng
    is_cab = world.view == "cab"
    land.add_ground_cover(world, span_m)
    verges_m = land.add_verges(world)
    urban = bed in ("street", "grass") or (bed == "none" and rng.bernoulli(0.65))
    if (
        bed == "street"
        or (bed == "grass" and rng.bernoulli(0.6))
        or (bed == "none" and rng.bernoulli(0.85 if is_cab else 0.6))
    ):
        verges_m = {side: rng.log_uniform(1.5 if is_cab else 0.9, 8) for side in (-1, 1)}
        left_m, right_m = (side * (world.find_outer_offset_m(side, 0) + verges_m[side]) for side in (-1, 1))
        world.bars.clear()
        land.add_road(world, left_m, right_m)
        for lane in ((left_m, min(left_m + 3, -2.5)), (max(right_m - 3, 2.5), right_m)):
            lineside.add_cars(world, *lane, rng.choice([0, 1, 3, 6]))
        lineside.add_cars(world, -1, 1, not keep_clear and rng.bernoulli(0.3))
    if bed != "none":
        add_tracks(world, bed)
    add_surroundings(world, bed, verges_m, route, urban, keep_clear)


def add_surroundings(
    world: World, bed: str, verges_m: dict[int, float], route: list[Leg], urban: bool, keep_clear: bool = False
) -> None:
    """Adds the objects beside and above the tracks. With `keep_clear`, it adds no trains."""
    rng = world.rng
    is_cab = world.view == "cab"
    for side in (-1, 1):
        lineside.add_side_scenery(world, side, verges_m[side], urban)
    lineside.add_clutter(world)
    if rng.bernoulli((0.55 if is_cab else 0.2) * {"none": 0.3, "main-line": 4}.get(bed, 1)):
        lineside.add_catenary(world)
    other_lanes = [lane for lane in world.layout.lanes if lane not in dict(route)]
    if other_lanes and not keep_clear and rng.bernoulli(0.15):
        lineside.add_train(world, rng.choice(other_lanes), world.sample_position_m())
    if bed != "none" and not keep_clear and rng.bernoulli(0.04):
        lineside.add_train(world, route[-1][0], max(world.sample_position_m(), route[-1][1]) + 20)
    if rng.bernoulli(0.1 if is_cab else 0.05):
        overhead_structures.add_overbridge(world)
    if rng.bernoulli(0.05):
        overhead_structures.add_truss(world)
    if not is_cab:
        overhead_structures.add_canopy(world, world.scenery_span_m[0] * -1)
    elif not urban and rng.bernoulli(0.07):
        overhead_structures.add_tunnel(world)
