"""Builds cab scenes: generic line, and scenarios that random generation would seldom produce."""

import math
from dataclasses import replace

from railpath.geometry.polylines import compute_focal_length_px
from railpath.randomness import RandomGenerator
from railpath.render import land, lineside, occluders, overhead_structures, rooms, streets
from railpath.render.ground_truth import MAX_CAB_PITCH_RAD
from railpath.render.layout import SPINE, Layout, Leg, Turnout, generate_layout
from railpath.render.scene_setup import Rig, Stage
from railpath.render.scenery import add_surroundings, populate_world
from railpath.render.textures import Textures
from railpath.render.trackwork import add_tracks
from railpath.render.weather import sample_weather
from railpath.render.world import World
from railpath.structures.arrays import Size

SIGHT_M = 260.0
REAR_MARGIN_M = 12.0
SCENARIO_WEIGHTS = {
    "any": 72,
    "street-junction": 8,
    "obstructed": 4,
    "level-crossing": 4,
    "ladder": 4,
    "far-switch": 4,
    "room": 2,
    "from-above": 2,
    "blades": 0,
}
"""Relative frequencies when no group is requested. All but the first are also group names."""


def choose_scenario(seed: str, group: str | None) -> str:
    """Returns `group` if it is a scenario, or else a random scenario."""
    return (
        group if group in SCENARIO_WEIGHTS else RandomGenerator(f"{seed} subject").choose_weighted(**SCENARIO_WEIGHTS)
    )


def build_cab_stage(seed: str, textures: Textures, size: Size, scenario: str = "any", ride_m: float = 0.0) -> Stage:
    """Builds a world ahead of z = 0, or along the first `ride_m`. A ride always has rails and no obstacles."""
    rng = RandomGenerator(seed)
    rig = _sample_rig(rng, size, scenario, bool(ride_m))
    bed = _choose_bed(rng, scenario, bool(ride_m))
    sight_m = SIGHT_M
    if scenario == "blades":
        layout, toe_m = _generate_blade_layout(rng)
        sight_m = toe_m + 70
    else:
        layout = _generate_scenario_layout(rng, rig, scenario, bed, ride_m)
    weather_kind, light = sample_weather(rng, "cab", 70)
    if scenario == "street-junction" and rng.bernoulli(0.25):
        weather_kind, light = sample_weather(rng, "cab", 70, "night")
    season = rng.choose_weighted(summer=48, autumn=22, winter=21, snow=9)
    world = World("cab", rng, textures, layout, light, season, (-REAR_MARGIN_M, sight_m + ride_m))
    world.groups += [weather_kind, "no-rails" if bed == "none" else bed]
    world.groups += [scenario] * (scenario != "any") + ["snow"] * (season == "snow")
    if scenario == "any" and not ride_m and len(layout.tracks) == len(layout.lanes) > 0 and rng.bernoulli(0.15):
        layout.lines[rng.choice(layout.lanes)].end_m = _estimate_near_distance_m(rig) * rng.log_uniform(2.5, 11)
        world.groups.append("track-end")
    route = _choose_route(rng, layout, any_track=scenario in ("any", "ladder") and not ride_m)
    if scenario == "room":
        rooms.build_room(world)
        return Stage(world, replace(rig, height_m=rng.uniform(0.8, 1.6)), route)
    if scenario in ("street-junction", "level-crossing"):
        _populate_crossing(world, bed, route, is_urban=scenario == "street-junction")
    else:
        populate_world(world, bed, 25.0, route, keep_clear=bool(ride_m) or scenario == "blades")
    if scenario == "obstructed":
        occluders.add_occluders(world, route[0][0], _estimate_near_distance_m(rig))
    stage = Stage(world, rig, route)
    if scenario == "blades":
        stage.mount = _aim_rig_at_toe(rng, stage, toe_m, size)
    overhead_structures.add_skyline(world)
    return stage


def _choose_bed(rng: RandomGenerator, scenario: str, is_ride: bool) -> str:
    if scenario == "room":
        return "none"
    if scenario == "street-junction":
        return rng.choose_weighted(grass=45, street=35, slab=5, none=15)
    return rng.choose_weighted(
        ballast=66, slab=5, street=7, grass=3, none=12 if scenario == "any" and not is_ride else 0
    )


def _sample_rig(rng: RandomGenerator, size: Size, scenario: str, is_ride: bool) -> Rig:
    is_handheld = rng.bernoulli({"obstructed": 0.7, "street-junction": 0.1}.get(scenario, 0.25))
    height_m = rng.uniform(0.7, 1.9) if is_handheld else rng.triangular(1.3, 4.4, 2.4)
    if is_handheld and rng.bernoulli(0.2) and not is_ride:
        # From this height, both rails are in the image only at a distance.
        height_m = rng.uniform(0.3, 0.7)
    field_of_view_rad = math.radians(
        rng.triangular(40, 100, 62) if is_handheld or rng.bernoulli(0.8) else rng.uniform(18, 45)
    )
    horizon_fraction = rng.triangular(-0.1, 0.68 if field_of_view_rad > 0.7 else 0.4, 0.25 if is_handheld else 0.38)
    if scenario == "street-junction" and rng.bernoulli(0.6):
        # A wide-angle dashcam, whose image is mostly sky.
        field_of_view_rad = math.radians(rng.uniform(60, 105))
        horizon_fraction = rng.uniform(0.4, 0.7)
    pitch_rad = math.atan((0.5 - horizon_fraction) * size[1] / compute_focal_length_px(max(size), field_of_view_rad))
    pitch_rad = min(pitch_rad, 0.9 * MAX_CAB_PITCH_RAD)
    beside_m = rng.gauss(0, 0.45 if is_handheld else 0.35)
    yaw_rad = rng.gauss(0, field_of_view_rad * (0.09 if is_handheld else 0.05)) - beside_m * 0.03
    roll_rad = rng.gauss(0, 0.03 if is_handheld else 0.012)
    return Rig(height_m, beside_m, yaw_rad, pitch_rad, roll_rad, field_of_view_rad)


def _estimate_near_distance_m(rig: Rig) -> float:
    """Returns the approximate distance of the nearest ground in the image."""
    return max(rig.height_m, 1) * 1.2 / math.tan(rig.field_of_view_rad / 2)


def _compute_span_m(ride_m: float = 0.0) -> tuple[float, float]:
    return -3 * REAR_MARGIN_M - 60, ride_m + 2 * SIGHT_M + 60


def _sample_lane_count(rng: RandomGenerator) -> int:
    return rng.choices([1, 2, 3, 4, 6], [42, 33, 12, 8, 4])[0]


def _generate_scenario_layout(rng: RandomGenerator, rig: Rig, scenario: str, bed: str, ride_m: float) -> Layout:
    lane_count = 0 if bed == "none" else _sample_lane_count(rng)
    focus_m = (-6.0, _estimate_near_distance_m(rig) * rng.log_uniform(2.5, 11))
    if ride_m:
        return generate_layout(rng, _compute_span_m(ride_m), (15, ride_m + 15), lane_count, math.ceil(ride_m / 70))
    if scenario == "far-switch":
        width_m = 1.5 / rng.log_uniform(0.016, 0.045)
        toe_m = min(width_m / 2 / math.tan(rig.field_of_view_rad / 2), 170)
        return _generate_layout_with_toe(rng, toe_m, direction=1)
    if scenario == "ladder":
        return generate_layout(
            rng,
            _compute_span_m(),
            (-15, 1.5 * focus_m[1]),
            rng.randint(1, 5),
            rng.randint(2, 5),
            ladder_probability=0.7,
        )
    if scenario in ("street-junction", "level-crossing", "obstructed"):
        return generate_layout(rng, _compute_span_m(), focus_m, min(lane_count, 3), int(rng.bernoulli(0.12)))
    return generate_layout(rng, _compute_span_m(), focus_m, lane_count, rng.choices([0, 1, 2, 3], [30, 46, 18, 6])[0])


def _generate_layout_with_toe(rng: RandomGenerator, toe_m: float, direction: int) -> Layout:
    """Returns a layout with a switch at `toe_m` on the ego track. `direction` is 1 for facing and -1 for trailing."""
    while True:
        layout = generate_layout(
            rng,
            _compute_span_m(),
            (toe_m - 25, toe_m + 40),
            _sample_lane_count(rng),
            rng.choice([1, 1, 2, 3]),
            first_m=toe_m,
        )
        if any(_matches_turnout(turnout, layout.ego_lane, toe_m, direction) for turnout in layout.list_turnouts()):
            return layout


def _matches_turnout(turnout: Turnout, line: int, toe_m: float, direction: int) -> bool:
    return (turnout.trunk, turnout.direction) == (line, direction) and (direction < 0 or turnout.toe_m == toe_m)


def _generate_blade_layout(rng: RandomGenerator) -> tuple[Layout, float]:
    """Returns a layout and the z to aim at: usually a facing toe, which may be behind the camera."""
    toe_m = rng.log_uniform(4, 90) if rng.bernoulli(0.88) else rng.uniform(-4, 4)
    if rng.bernoulli(0.9):
        return _generate_layout_with_toe(rng, toe_m, direction=1), toe_m
    layout = _generate_layout_with_toe(rng, toe_m - 20, direction=-1)
    return layout, toe_m


def _aim_rig_at_toe(rng: RandomGenerator, stage: Stage, toe_m: float, size: Size) -> Rig:
    """Returns the rig with a narrower field of view, equivalent to a crop around the toe from a larger image."""
    rig = stage.mount
    distance_m = max(toe_m, 3 * rig.height_m)
    gauge_px = size[0] * rng.log_uniform(0.06, 0.3)
    focal_px = min(max(gauge_px * distance_m / 1.5, 0.8 * size[0]), 12 * size[0])
    forward_camera = replace(stage, mount=replace(rig, yaw_rad=0)).create_camera(0, size)
    x_m, _, z_m = stage.world.compute_position(distance_m + 5, 0, line=stage.route[0][0])
    bearing_rad = math.atan2(x_m - forward_camera.position_m[0], z_m - forward_camera.position_m[2])
    pitch_rad = math.atan(size[1] * rng.uniform(0.42, 0.55) / focal_px)
    field_of_view_rad = 2 * math.atan(max(size) / 2 / focal_px)
    return replace(
        rig, yaw_rad=bearing_rad - forward_camera.yaw_rad, pitch_rad=pitch_rad, field_of_view_rad=field_of_view_rad
    )


def _choose_route(rng: RandomGenerator, layout: Layout, any_track: bool) -> list[Leg]:
    """Chooses the ego track, sets the switches at random, and returns the route that their blades give."""
    if not layout.lanes:
        return [(SPINE, 0.0)]
    layout.reverse = {turnout for turnout in layout.list_turnouts() if rng.bernoulli(0.5)}
    line = layout.ego_lane
    # Start behind the camera, so that a toe just passed decides the ego track.
    from_m = -REAR_MARGIN_M
    if any_track and rng.bernoulli(0.3):
        origin_index = layout.z_m.searchsorted(0)
        nearby_lines = [index for index in layout.tracks if abs(layout.lines[index].offset_m[origin_index]) < 7]
        line = rng.choice([index for index in nearby_lines if layout.compute_extent_mask(index)[origin_index]])
        from_m = 0.0
    route = layout.follow_blades(line, from_m)
    layout.set_switches_for(route)
    return route


def _populate_crossing(world: World, bed: str, route: list[Leg], is_urban: bool) -> None:
    rng = world.rng
    start_m = rng.uniform(-12, 30 if rng.bernoulli(0.8) else 90)
    span_m = (start_m, max(start_m + rng.log_uniform(*((14, 60) if is_urban else (6, 28))), 8))
    land.add_ground_cover(world, 25.0)
    verges_m = streets.add_reservation(world, span_m) if is_urban else land.add_verges(world)
    if is_urban and bed in ("street", "none"):
        land.add_road(world, -world.find_outer_offset_m(-1, 0) - 3.3, world.find_outer_offset_m(1, 0) + 3.3)
    if bed != "none":
        add_tracks(world, bed, span_m)
    else:
        streets.add_crossing(world, span_m)
    first_scenery_index = len(world.quads)
    add_surroundings(world, bed, verges_m, route, urban=is_urban)
    # Remove the houses, trees and fences that stand on the crossing road.
    world.quads[first_scenery_index:] = [
        quad for quad in world.quads[first_scenery_index:] if not lineside.stands_within_span(quad, span_m)
    ]
