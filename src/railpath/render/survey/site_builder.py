"""Builds the world of a survey scene."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from railpath.randomness import RandomGenerator, mix_colors, scale_color
from railpath.render import land, lineside, overhead_structures
from railpath.render.layout import Layout
from railpath.render.shapes import Light, Quad
from railpath.render.survey import fittings, occluders, plans
from railpath.render.survey.beds import lay_bed
from railpath.render.survey.distractors import lay_carriageway, lay_distractors
from railpath.render.survey.fittings import Train
from railpath.render.textures import Textures
from railpath.render.trackwork import add_tracks
from railpath.render.world import World

KINDS = {"yard": 22, "station": 16, "line": 7, "truss": 5, "tram": 18, "viaduct": 10, "overgrown": 4, "road": 18}
"""The sampling weight of each kind of site. A road has no rails."""
TRACK_KINDS = {"station": "yard", "truss": "line"}
"""Kinds that add structures to the layout and track bed of another kind."""
MIN_OCCLUDER_HEIGHT_M = 3.0


@dataclass
class Site:
    world: World
    trains: list[Train] = field(default_factory=list)
    roofs: list[Quad] = field(default_factory=list)
    bridges: list[Quad] = field(default_factory=list)


def build_site(seed: str, kind: str, textures: Textures, reach_m: float, bare: bool = False) -> Site:
    """Builds a site of one of the KINDS, for z within ±`reach_m`. If `bare`, the caller supplies the ground."""
    rng = RandomGenerator(seed)
    visible_span_m = (-reach_m, reach_m)
    season = rng.choose_weighted(summer=5, autumn=2, winter=2)
    track_kind = TRACK_KINDS.get(kind, kind)
    layout = _plan_layout(rng, track_kind, reach_m)
    if kind == "station" and len(layout.lanes) > 2 and rng.bernoulli(0.6):
        plans.add_crossover(rng, layout, rng.uniform(-0.3, 0.3) * reach_m, lane_counts=(3, 4))
    world = World("overhead", rng, textures, layout, _sample_daylight(rng), season, visible_span_m)
    world.groups += ["survey", "no-rails" if kind == "road" else kind]
    if not bare:
        land.add_ground_cover(world, 60)
    _lay_surroundings(world, track_kind, bare)
    truss_span_m = _sample_span(world, 25, 120) if kind == "truss" else None
    if truss_span_m:
        occluders.lay_river(world, truss_span_m)
    if kind != "road":
        _lay_track(world, "viaduct" if truss_span_m and rng.bernoulli(0.4) else track_kind)
    for side in (-1, 1):
        if not bare or rng.bernoulli(0.06):
            lineside.add_side_scenery(world, side, 3, urban=kind in ("tram", "road"))
    site = Site(world)
    _add_fittings(site, track_kind)
    for end in fittings.list_track_ends(world):
        fittings.add_buffer_stop(world, *end)
    if truss_span_m:
        occluders.add_truss(world, truss_span_m)
    if kind == "station":
        _add_station_structures(site)
    if kind == "road" and rng.bernoulli(0.3):
        _add_roof(site, rng.uniform(-15, 5), rng.log_uniform(4, 35))
    return site


def _sample_span(world: World, min_length_m: float, max_length_m: float) -> tuple[float, float]:
    center_m = world.sample_position_m() * 0.7
    half_length_m = world.rng.log_uniform(min_length_m, max_length_m) / 2
    return max(center_m - half_length_m, world.scenery_span_m[0]), min(
        center_m + half_length_m, world.scenery_span_m[1]
    )


@contextmanager
def _record_occluder(world: World, quads: list[Quad]) -> Iterator[None]:
    """Appends to `quads` those that the block adds to the world above MIN_OCCLUDER_HEIGHT_M."""
    first_index = len(world.quads)
    yield
    quads += [quad for quad in world.quads[first_index:] if quad.corner_m[1] > MIN_OCCLUDER_HEIGHT_M]


def _add_roof(site: Site, left_m: float, width_m: float) -> None:
    with _record_occluder(site.world, site.roofs):
        occluders.add_roof(site.world, _sample_span(site.world, 15, 200), left_m, left_m + width_m)


def _add_station_structures(site: Site) -> None:
    """Adds point machines, canopies above the tracks, sheds beside them, and a road bridge."""
    world = site.world
    rng = world.rng
    fittings.add_point_machines(world)
    left_m = -world.find_outer_offset_m(-1, 0)
    right_m = world.find_outer_offset_m(1, 0)
    for _ in range(rng.choice([0, 1, 1, 2])):
        width_m = rng.log_uniform(4, 22)
        _add_roof(site, rng.uniform(left_m, right_m) - width_m * rng.random(), width_m)
    if rng.bernoulli(0.5):
        width_m = rng.log_uniform(4, 30)
        gap_m = rng.uniform(2, 8)
        _add_roof(site, rng.choice([right_m + gap_m, left_m - gap_m - width_m]), width_m)
    if rng.bernoulli(0.35):
        with _record_occluder(world, site.bridges):
            occluders.add_road_bridge(world)


def _plan_layout(rng: RandomGenerator, kind: str, reach_m: float) -> Layout:
    span_m = (-reach_m - 150, reach_m + 150)
    counts = {"yard": [1, 2, 3, 4, 6, 8], "line": [1, 1, 2, 2, 3], "tram": [1, 2, 2, 2], "road": [0]}
    layout = plans.plan_through_tracks(rng, span_m, rng.choice(counts.get(kind, [1, 2, 2])), kind == "tram")
    if kind in ("tram", "yard") and rng.bernoulli(0.6):
        layout.spine_m = layout.spine_m * rng.random() ** 3
    if rng.bernoulli({"yard": 0.9, "overgrown": 0.65, "road": 0}.get(kind, 0.2)):
        max_siding_count = {"yard": 6, "overgrown": 3}.get(kind, rng.randint(0, 1))
        plans.add_junctions(rng, layout, (-reach_m, reach_m), max_siding_count)
    elif layout.lanes and rng.bernoulli(0.1):
        layout.lines[rng.choice(layout.lanes)].end_m = rng.uniform(-0.5, 0.5) * reach_m
    return layout


def _sample_daylight(rng: RandomGenerator) -> Light:
    """Direct and ambient light sum to white, so that a sunlit photograph keeps its colors."""
    ambient = scale_color(mix_colors((1, 1, 1), (0.75, 0.95, 1.25), rng.random()), rng.triangular(0.15, 0.8, 0.3))
    sun = (1 - ambient[0], 1 - ambient[1], 1 - ambient[2])
    bearing = rng.uniform(0, 2 * math.pi)
    length = rng.log_uniform(0.35, 1.6)
    shadow = (length * math.sin(bearing), length * math.cos(bearing))
    haze = rng.sample_gray(0.6, 0.9)
    return Light(ambient, sun, shadow, haze, haze, 1e6, 0, 0, 1, rng.sample_gray(0.1, 0.8), 0, 1)


def _lay_surroundings(world: World, kind: str, bare: bool) -> None:
    rng = world.rng
    edges_m = {side: side * (world.find_outer_offset_m(side, 0) + rng.uniform(1.5, 5)) for side in (-1, 1)}
    is_in_road = kind == "tram" and (not bare or rng.bernoulli(0.4))
    if is_in_road:
        lay_carriageway(world, edges_m[-1], edges_m[1])
    elif kind == "road" or (kind == "viaduct" and rng.bernoulli(0.6)):
        lay_distractors(world, edges_m[-1], 1, 2)
    for side, edge_m in edges_m.items():
        if rng.bernoulli(0.85 if is_in_road or kind in ("road", "viaduct") else 0.35):
            lay_distractors(world, edge_m, side, rng.randint(1, 4))


def _lay_track(world: World, kind: str) -> None:
    rng = world.rng
    if kind in ("yard", "line") and rng.bernoulli(0.15):
        add_tracks(world, rng.choice(["ballast", "main-line"]))
    else:
        lay_bed(world, {"yard": "ballast", "line": "ballast", "tram": "street"}.get(kind, kind))


def _add_fittings(site: Site, kind: str) -> None:
    world = site.world
    rng = world.rng
    if rng.bernoulli({"overgrown": 0, "viaduct": 0.2, "road": 0.3}.get(kind, 0.6)):
        fittings.add_catenary(world)
    if kind in ("yard", "line", "tram") and rng.bernoulli(0.3):
        with _record_occluder(world, site.roofs):
            fittings.add_platforms(world)
    if kind == "tram":
        lineside.add_cars(world, -4, 4, rng.choice([0, 0, 1, 3]))
    if rng.bernoulli(0.05):
        with _record_occluder(world, site.bridges):
            overhead_structures.add_overbridge(world)
    if kind == "line" and rng.bernoulli(0.06):
        overhead_structures.add_truss(world)
    lineside.add_clutter(world)
    train_probability = rng.choice([0, 0.3, 0.7]) if kind == "yard" else 0.2
    lines = [line for line in world.layout.tracks if rng.bernoulli(train_probability)]
    trains = [fittings.add_train(world, line, 3 if kind == "tram" else 7) for line in lines]
    site.trains = [train for train in trains if train]
