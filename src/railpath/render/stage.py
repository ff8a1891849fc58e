"""Chooses a scenario, builds its world, and places the camera in it."""

import math
from itertools import count

from railpath.randomness import RandomGenerator
from railpath.render import cab_scenes
from railpath.render.ground_truth import MAX_CAB_PITCH_RAD
from railpath.render.layout import SPINE, generate_layout
from railpath.render.scene_setup import Rig, Stage
from railpath.render.scenery import populate_world
from railpath.render.textures import Textures
from railpath.render.weather import sample_weather
from railpath.render.world import World
from railpath.structures.arrays import Size
from railpath.structures.scene import View

CAB_SIGHT_M = cab_scenes.SIGHT_M


def build_stage(
    view: View, seed: str, textures: Textures, size: Size, ride_m: float = 0.0, group: str | None = None
) -> Stage:
    """Builds a world around z = 0, or along the first `ride_m`. A ride always has rails and no obstacles.

    `group` makes a scene of that group more likely, but does not guarantee one.
    """
    if view == "overhead":
        return _build_overhead_stage(seed, textures, size, ride_m)
    scenario = "any" if ride_m else cab_scenes.choose_scenario(seed, group)
    if scenario != "from-above":
        return cab_scenes.build_cab_stage(seed, textures, size, scenario, ride_m)
    # A negative for the cab view: tracks in an aerial image get no cab labels.
    stages = (_build_overhead_stage(f"{seed} {attempt}", textures, size, 0.0) for attempt in count())
    stage = next(stage for stage in stages if stage.mount.pitch_rad > MAX_CAB_PITCH_RAD)
    stage.world.groups[:] = [scenario]
    return stage


def _build_overhead_stage(seed: str, textures: Textures, size: Size, ride_m: float) -> Stage:
    rng = RandomGenerator(seed)
    rig, span_m = _sample_drone_rig(rng, size, bool(ride_m))
    bed = rng.choose_weighted(ballast=66, slab=5, street=1, grass=0.5, none=0 if ride_m else 12)
    if bed == "ballast" and RandomGenerator(f"{seed} upkeep").bernoulli(0.5 if span_m > 45 else 0.1):
        bed = "main-line"
    lane_count = 0 if bed == "none" else rng.choices([1, 2, 3, 4, 6], [62, 33, 12, 8, 4])[0]
    junction_count = rng.choices([0, 1, 2, 3], [150, 46, 18, 6])[0]
    extent_m = span_m * (0.7 + 1.5 * math.cos(rig.pitch_rad)) + 5
    focus_m = (-25 - span_m / 3, span_m * rng.uniform(0.02, 0.4))
    if ride_m:
        junction_count = math.ceil(ride_m / 70)
        focus_m = (15, ride_m + 15)
    layout = generate_layout(rng, (-3 * extent_m - 60, ride_m + 2 * extent_m + 60), focus_m, lane_count, junction_count)
    weather_kind, light = sample_weather(rng, "overhead", 1.6 * math.hypot(rig.height_m, rig.behind_m))
    if bed == "main-line" and weather_kind == "sun" and rng.bernoulli(0.35):
        # Specular reflection of the sun on the rail heads.
        light = light._replace(specular=rng.sample_gray(1.5, 5))
    season = rng.choose_weighted(summer=48, autumn=22, winter=21, snow=4)
    world = World("overhead", rng, textures, layout, light, season, (-extent_m, extent_m + ride_m))
    world.groups += [
        weather_kind,
        "no-rails" if bed == "none" else bed,
        *["snow"] * (season == "snow"),
        *["high"] * (span_m > 60),
    ]
    if lane_count and not junction_count and not ride_m and rng.bernoulli(0.15):
        layout.lines[rng.choice(layout.lanes)].end_m = span_m * rng.gauss(0, 0.15)
        world.groups.append("track-end")
    route = next(layout.iterate_routes(layout.ego_lane, 0.0)) if lane_count else [(SPINE, 0.0)]
    populate_world(world, bed, span_m, route, keep_clear=bool(ride_m))
    world.quads[:] = [quad for quad in world.quads if quad.corner_m[1] + max(quad.up_m[1], 0) < 0.7 * rig.height_m]
    return Stage(world, rig, route)


def _sample_drone_rig(rng: RandomGenerator, size: Size, is_ride: bool) -> tuple[Rig, float]:
    """Returns the rig, and the width of ground in its image in metres."""
    spans_m = [(2.9, 9), (9, 32), (32, 220)]
    weights = [0, 49, 0] if is_ride else [26, 49, 25]
    [(min_span_m, max_span_m)] = rng.choices(spans_m, weights)
    span_m = rng.log_uniform(min_span_m, max_span_m)
    field_of_view_rad = math.radians(rng.uniform(35, 85))
    distance_m = span_m / 2 / math.tan(field_of_view_rad / 2)
    pitch_rad = math.radians(90 - rng.bernoulli(0.55) * rng.triangular(0, 50, 15))
    if is_ride:
        yaw_rad = rng.gauss(0, 0.08)
    elif rng.bernoulli(0.45):
        yaw_rad = rng.gauss(0, 0.3)
    else:
        yaw_rad = rng.uniform(-math.pi, math.pi)
    beside_m = span_m * rng.gauss(0, 0.05 if is_ride else 0.17)
    behind_m = distance_m * math.cos(pitch_rad) + span_m * rng.gauss(0, 0.1) * min(size) / max(size)
    return Rig(distance_m * math.sin(pitch_rad), beside_m, yaw_rad, pitch_rad, 0.0, field_of_view_rad, behind_m), span_m
