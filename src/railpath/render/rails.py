"""Running rails, guard rails, third rails and spare rails."""

from railpath.randomness import Color, mix_colors, scale_color
from railpath.render.shapes import Bar, Strip
from railpath.render.streets import ROAD_HALF_LENGTH_M
from railpath.render.switchwork import lay_switches
from railpath.render.world import World

RUST_COLORS: list[Color] = [
    (0.27, 0.17, 0.12),
    (0.16, 0.13, 0.12),
    (0.42, 0.24, 0.14),
    (0.25, 0.22, 0.21),
    (0.1, 0.09, 0.1),
]


def lay_rails(world: World, kind: str, rust_color: Color | None = None) -> None:
    """Lays the rails of every track on this `kind` of bed, with their switches and buffer stops."""
    rng = world.rng
    layout = world.layout
    half_gauge_m = layout.gauge_m / 2
    rust_color = rust_color or rng.jitter_color(rng.choice(RUST_COLORS), 0.25)
    width_m = rng.triangular(0.055, 0.095, 0.07)
    height_m = rng.uniform(0.11, 0.18)
    is_embedded = kind in ("street", "grass")
    base_polish = rng.triangular(0.4, 1, 1) if rng.bernoulli(0.75) else 0.0
    top_color = scale_color(rust_color, rng.uniform(0.7, 1.7))
    third_rail_m = (
        rng.sample_sign() * (half_gauge_m + rng.uniform(0.35, 0.75)) if not is_embedded and rng.bernoulli(0.09) else 0.0
    )
    guard_start_m = world.sample_position_m() - 15
    guard_gap_m = rng.uniform(0.18, 0.45)
    guard_end_m = guard_start_m + rng.uniform(20, 120) if not is_embedded and rng.bernoulli(0.12) else guard_start_m
    world.groups += ["guard-rails"] if guard_end_m > guard_start_m else []
    groove_luminance = rng.uniform(0.02, 0.18)
    cover_color = rng.choice([rust_color, rng.sample_gray(0.2, 0.8), rng.sample_color()])
    # Dirt and low resolution reduce a tram's rails to two low-contrast lines.
    is_faint = is_embedded and world.view == "cab" and rng.bernoulli(0.6)
    if is_faint:
        width_m *= rng.uniform(0.6, 1)
        dirt_color = rng.sample_gray(0.25, 0.55) if rng.bernoulli(0.5) else rng.jitter_color((0.5, 0.42, 0.32))
        top_color = mix_colors(top_color, dirt_color, rng.random() ** 0.5)
        base_polish *= rng.uniform(0, 0.7)
    roads = [strip for strip in world.strips if strip.depth_m == 0 and strip.right_m == ROAD_HALF_LENGTH_M]
    running_rails: dict[tuple[int, int], Bar] = {}
    for index in reversed(layout.tracks):
        line = layout.lines[index]
        polished_fraction = base_polish * (
            rng.uniform(0, 0.7) if index not in layout.lanes and rng.bernoulli(0.3) else 1
        )
        rail = Bar(index, 0, width_m, top_color, rust_color, line.start_m, line.end_m)
        rail = rail._replace(height_m=0.01 if is_embedded else height_m, polished_fraction=polished_fraction)
        unpolished_rail = rail._replace(polished_fraction=0, top_color=rng.jitter_color(rust_color))
        for side in (-1, 1):
            groove_m = side * (half_gauge_m - 0.06)
            groove = Strip(index, groove_m - 0.03, groove_m + 0.03, (groove_luminance,) * 3, depth_m=0)
            if is_faint:
                groove = groove._replace(opacity=rng.uniform(0.1, 0.7))
            for road in roads:
                world.strips.append(world.clip_to_line(groove, road.start_m, road.end_m))
            if is_embedded:
                world.strips.append(world.clip_to_line(groove))
            if index in layout.lanes:
                world.bars.append(
                    unpolished_rail._replace(
                        offset_m=side * (half_gauge_m - guard_gap_m), start_m=guard_start_m, end_m=guard_end_m
                    )
                )
            running_rails[index, side] = rail._replace(offset_m=side * half_gauge_m)
        if third_rail_m and index in layout.lanes:
            world.bars.append(
                unpolished_rail._replace(
                    offset_m=third_rail_m, width_m=width_m * 1.8, raised_m=0.1, top_color=cover_color
                )
            )
        if line.joins is None and line.end_m < layout.z_m[-1] and rng.bernoulli(0.6):
            ends = (
                world.compute_position(line.end_m + distance_m, 0, line=index)
                for distance_m in (-0.2, rng.uniform(0.3, 2))
            )
            world.add_box(
                next(ends),
                next(ends),
                layout.gauge_m + 0.7,
                rng.uniform(0.4, 1.3),
                rng.sample_color(),
                world.choose_texture("concrete", "facade"),
            )
    lay_switches(world, running_rails, is_embedded)
    if kind == "ballast" and layout.lanes and rng.bernoulli(0.1):
        # Spare rails lie in the four-foot or beside the track.
        start_m = world.sample_position_m() - 10
        offset_m = rng.sample_sign() * rng.choice([rng.uniform(0, 0.4), half_gauge_m + 0.9])
        spare_rail = Bar(rng.choice(layout.lanes), offset_m, width_m, rust_color, rust_color, start_m)
        world.bars.append(spare_rail._replace(end_m=start_m + rng.uniform(15, 90)))
