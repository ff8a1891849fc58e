"""Structures that hide tracks from above: roofs, road bridges and trusses."""

import math

import numpy as np

from railpath.randomness import Color, scale_color
from railpath.render.layout import SPINE
from railpath.render.shapes import WHITE_TEXTURE, Quad
from railpath.render.survey.beds import apply_texture, make_strip
from railpath.render.world import World

Span = tuple[float, float]


def add_roof(world: World, span_m: Span, left_m: float, right_m: float) -> None:
    """Adds a canopy or shed roof. Its seams, skylights and gutters are parallel lines that resemble rails."""
    rng = world.rng
    height_m = rng.uniform(4.6, 8)
    color = rng.choice(
        [
            rng.sample_gray(0.25, 1.15),
            rng.sample_gray(0.3, 0.7),
            rng.sample_color(),
            rng.jitter_color((0.45, 0.33, 0.27)),
        ]
    )
    texture = world.choose_texture("plain", "concrete", "concrete", "paving")
    tile_m = rng.log_uniform(3, 25)
    edges_m = np.linspace(left_m, right_m, 1 + rng.choice([1, 2, 2, 4, 6])).tolist()
    slope_gains = (1, rng.uniform(0.55, 1.1))
    for index in range(len(edges_m) - 1):
        profile = ((edges_m[index], height_m), (edges_m[index + 1], height_m))
        world.add_ribbon(span_m, profile, scale_color(color, slope_gains[index % 2]), texture, tile_m)

    line_color = rng.choice([scale_color(color, rng.log_uniform(0.35, 1.6)), rng.sample_gray(0.1, 1)])
    line_width_m = rng.log_uniform(0.05, 0.5)
    spacing_m = rng.log_uniform(0.9, 5)
    seams_m = np.arange(left_m, right_m - line_width_m, spacing_m)[:14].tolist() if rng.bernoulli(0.7) else []
    for offset_m in seams_m:
        world.add_ribbon(span_m, ((offset_m, height_m + 0.1), (offset_m + line_width_m, height_m + 0.1)), line_color)
    for z_m in world.sample_positions_m(rng.log_uniform(1, 9), span_m) if rng.bernoulli(0.5) else ():
        ends = (
            world.compute_position(z_m, left_m, height_m + 0.1),
            world.compute_position(z_m, right_m, height_m + 0.1),
        )
        world.add_panel(*ends, (0, 0, line_width_m), line_color, WHITE_TEXTURE)
    for _ in range(rng.choice([0, 0, 1, 2, 4])):
        offset_m = rng.uniform(left_m, right_m - 1.5)
        skylight = ((offset_m, height_m + 0.2), (offset_m + rng.uniform(0.4, 1.8), height_m + 0.2))
        world.add_ribbon(
            span_m, skylight, rng.sample_gray(0.15, 1), world.choose_texture("paving", "plain"), rng.uniform(2, 9)
        )


def add_road_bridge(world: World) -> None:
    """Adds a deck above all tracks, at any skew, with parapets and lane markings."""
    rng = world.rng
    center = np.array(world.compute_position(world.sample_position_m() * 0.7, 0, rng.uniform(5, 8)))
    skew_rad = rng.triangular(-1, 1, 0)
    along = np.array([math.cos(skew_rad), 0, math.sin(skew_rad)])
    across = np.array([-math.sin(skew_rad), 0, math.cos(skew_rad)])
    width_m = rng.log_uniform(2.5, 26)

    def add_band(
        offset_m: float, band_width_m: float, rise_m: float, color: Color, texture: int = WHITE_TEXTURE
    ) -> None:
        corner = center - 150 * along + (offset_m - band_width_m / 2) * across + (0, rise_m, 0)
        sides = (tuple(300 * along), tuple(band_width_m * across))
        world.quads.append(Quad(tuple(corner), *sides, color, texture, (30, band_width_m / 10)))

    add_band(0, width_m, 0, rng.sample_gray(0.25, 0.85), world.choose_texture("concrete"))
    parapet_color = rng.sample_gray(0.3, 1.1)
    parapet_width_m = min(rng.log_uniform(0.2, 3), width_m / 4)
    for side in (-1, 1):
        add_band(side * (width_m - parapet_width_m) / 2, parapet_width_m, 0.3, parapet_color)
    for offset_m in np.arange(3.3 - width_m / 2, width_m / 2 - 2, 3.3).tolist():
        add_band(offset_m, 0.15, 0.1, rng.sample_gray(0.5, 1.1))


def lay_river(world: World, span_m: Span) -> None:
    """Lays water across the spine. Call it before the track bed is laid."""
    rng = world.rng
    color = rng.jitter_color(rng.choice([(0.2, 0.3, 0.3), (0.45, 0.55, 0.55), (0.12, 0.17, 0.2), (0.45, 0.42, 0.33)]))
    water = apply_texture(world, make_strip(SPINE, 0, 300, color))
    world.strips.append(water._replace(start_m=span_m[0] + 3, end_m=span_m[1] - 3))


def add_truss(world: World, span_m: Span) -> None:
    """Adds the chords, cross beams and diagonal bracing of a through truss. The tracks show between them."""
    rng = world.rng
    color = rng.choice([rng.sample_color(), rng.sample_gray(0.15, 1), rng.jitter_color((0.4, 0.5, 0.45))])
    height_m = rng.uniform(4.5, 9)
    margin_m = rng.uniform(1.9, 3)
    left_m = -world.find_outer_offset_m(-1, *span_m) - margin_m
    right_m = world.find_outer_offset_m(1, *span_m) + margin_m
    chord_width_m = rng.uniform(0.3, 0.9)
    for offset_m in (left_m - chord_width_m, right_m):
        for level_m in (0.3, height_m):
            world.add_ribbon(span_m, ((offset_m, level_m), (offset_m + chord_width_m, level_m)), color)
    bay_m = rng.uniform(3, 9)
    beam_width_m = rng.log_uniform(0.15, 0.6)
    bracings = rng.choice([[(0, 0)], [(0, 0), (0, 1)], [(0, 0), (0, 1), (1, 0)], [(0, 1), (1, 0)]])
    for z_m in np.arange(span_m[0], span_m[1] - bay_m, bay_m).tolist():
        for left_bays, right_bays in bracings:
            start = world.compute_position(z_m + left_bays * bay_m, left_m, height_m)
            end = world.compute_position(z_m + right_bays * bay_m, right_m, height_m)
            world.add_panel(start, end, (0, 0, beam_width_m), color, WHITE_TEXTURE)
        for offset_m in (left_m, right_m):
            base = (world.compute_position(z_m, offset_m), world.compute_position(z_m + 0.4, offset_m + 0.3))
            world.add_panel(*base, (0, height_m, bay_m), color, WHITE_TEXTURE)
