"""The permanent way: ballast or slab, sleepers, and what covers them."""

import numpy as np

from railpath.randomness import Color, mix_colors, scale_color
from railpath.render.layout import SPINE
from railpath.render.rails import RUST_COLORS, lay_rails
from railpath.render.shapes import Strip
from railpath.render.streets import ROAD_HALF_LENGTH_M, add_crossing
from railpath.render.world import SNOW, World

BLACK: Color = (0.02, 0.02, 0.02)
BALLAST_COLORS: list[Color] = [
    (0.42, 0.41, 0.41),
    (0.36, 0.3, 0.25),
    (0.22, 0.2, 0.19),
    (0.55, 0.5, 0.44),
    (0.4, 0.35, 0.35),
]


def add_tracks(world: World, kind: str, crossing_m: tuple[float, float] | None = None) -> None:
    """Lays every track on a `kind` of bed: `ballast`, `slab`, `main-line`, or embedded in `street` or `grass`.

    If `crossing_m` is given, a road crosses over that range of z.
    """
    rng = world.rng
    layout = world.layout
    if kind == "main-line":
        _lay_main_line(world)
        return
    ballast_color = rng.jitter_color(rng.choice(BALLAST_COLORS), 0.22)
    stone_texture = world.choose_texture("stones", "stones", "stones", "stones", "surface", "soil")
    shoulder_m = rng.uniform(0.8, 2.3)
    edge_noise_m = rng.uniform(0.1, 1.1)
    tile_m = rng.uniform(1.8, 5)
    dust_texture = world.choose_texture("concrete")
    dust_opacity = rng.bernoulli(0.75) * rng.uniform(0.2, 0.85)
    for index in layout.tracks:
        half_width_m = layout.gauge_m / 2 + shoulder_m
        bed = Strip(
            index,
            -half_width_m,
            half_width_m,
            rng.jitter_color(ballast_color, 0.1),
            stone_texture,
            tile_m + index / 100,
            edge_noise_m=edge_noise_m,
        )
        if kind == "slab":
            bed = bed._replace(
                color=rng.sample_gray(0.35, 0.7), texture=world.choose_texture("concrete"), edge_noise_m=0
            )
        if kind in ("ballast", "slab"):
            add_line_strip(world, bed)
            add_line_strip(world, bed._replace(texture=dust_texture, opacity=dust_opacity))
    if kind in ("ballast", "slab"):
        _lay_sleepers(world, kind, ballast_color)
    else:
        _lay_embedded_surface(world, kind)
    _add_track_cover(world, kind)
    if crossing_m:
        add_crossing(world, crossing_m)
    lay_rails(world, kind)


def _lay_main_line(world: World) -> None:
    """Lays one smooth bed with low-contrast sleepers. From high up, only the rails and their rust are visible."""
    rng = world.rng
    half_gauge_m = world.layout.gauge_m / 2
    ballast_color = mix_colors(
        rng.jitter_color(rng.choice(BALLAST_COLORS), 0.15), rng.jitter_color((0.55, 0.49, 0.44)), rng.random()
    )
    rust_color = mix_colors(rng.jitter_color(rng.choice(RUST_COLORS)), (0.36, 0.24, 0.2), rng.random())
    half_width_m = half_gauge_m + rng.uniform(1.6, 3.5)
    bed = Strip(
        SPINE,
        -half_width_m,
        half_width_m,
        ballast_color,
        world.choose_texture("stones"),
        rng.uniform(1.8, 3),
        edge_noise_m=rng.random(),
    )
    dust = bed._replace(
        texture=world.choose_texture("concrete"), tile_m=rng.log_uniform(4, 30), opacity=rng.uniform(0.3, 1)
    )
    sleeper = Strip(
        SPINE,
        -half_gauge_m - 0.55,
        half_gauge_m + 0.55,
        ballast_color,
        period_m=0.6,
        duty=0.42,
        hole_fraction=rng.random() * 0.4,
    )
    stain_opacity = rng.uniform(0, 0.45)
    stain_m = rng.uniform(0.1, 0.4)
    contrast = rng.gauss(0, 0.12)
    for index in world.layout.tracks:
        add_line_strip(world, bed._replace(line=index))
        add_line_strip(world, dust._replace(line=index))
    for index in world.layout.tracks:
        add_line_strip(
            world, sleeper._replace(line=index, color=scale_color(ballast_color, 1 + contrast + rng.gauss(0, 0.04)))
        )
        band_m = half_gauge_m + rng.uniform(0.2, 1.2)
        add_line_strip(
            world, Strip(index, -band_m, band_m, rust_color, opacity=rng.random() ** 2 * 0.5, edge_noise_m=0.5)
        )
        for rail_m in (-half_gauge_m, half_gauge_m):
            add_line_strip(
                world,
                Strip(index, rail_m - stain_m, rail_m + stain_m, rust_color, opacity=stain_opacity, edge_noise_m=0.2),
            )
    _add_track_cover(world, "main-line")
    lay_rails(world, "main-line", mix_colors(rust_color, ballast_color, rng.uniform(0, 0.55)))


def add_line_strip(world: World, strip: Strip, start_m: float = -np.inf, end_m: float = np.inf) -> None:
    """Adds `strip` from `start_m` to `end_m`, clipped to the extent of its line."""
    world.strips.append(world.clip_to_line(strip, start_m, end_m))


def _lay_sleepers(world: World, kind: str, ballast_color: Color) -> None:
    rng = world.rng
    half_gauge_m = world.layout.gauge_m / 2
    rust_color = rng.jitter_color(rng.choice(RUST_COLORS))
    stain_opacity = rng.bernoulli(0.6) * rng.uniform(0.1, 0.6)
    period_m = rng.uniform(0.52, 0.75)
    half_length_m = half_gauge_m + rng.uniform(0.35, 0.62)
    shadow_opacity = rng.uniform(0.05, 0.85)
    # From the cab, the shadows between sleepers cover more of the image.
    duty = rng.uniform(0.27, 0.5)
    shadow_duty = rng.uniform(0.08, 0.4 if world.view == "cab" else 0.22)
    is_twin_block = rng.bernoulli(0.6 if kind == "slab" else 0.1)
    has_clips = rng.bernoulli(0.75)
    phase = rng.random()
    sleeper = None
    is_waisted = rng.bernoulli(0.2)
    has_brake_dust = rng.bernoulli(0.35)
    for index in reversed(world.layout.tracks):
        if sleeper is None or rng.bernoulli(0.25):
            color = {
                "concrete": mix_colors(rng.sample_gray(0.42, 0.75), ballast_color, rng.random() * 0.6),
                "timber": rng.jitter_color((0.2, 0.16, 0.13), 0.35),
                "dusty": rng.jitter_color(ballast_color, 0.2),
            }[rng.choose_weighted(concrete=55, timber=22, dusty=23)]
            sleeper = Strip(
                index, -half_length_m, half_length_m, color, world.choose_texture("concrete", "concrete", "soil"), 1.5
            )
            sleeper = sleeper._replace(period_m=period_m, duty=duty, phase=phase, dash_jitter=rng.random() ** 2 * 0.4)
            sleeper = sleeper._replace(
                hole_fraction=rng.bernoulli(0.55) * rng.uniform(0.05, 0.6), edge_noise_m=rng.random() * 0.12
            )
            sleeper = sleeper._replace(patch_m=rng.log_uniform(0.3, 4), opacity=1 - rng.bernoulli(0.1) * rng.random())
        sleeper = sleeper._replace(line=index)
        twin_spans_m = [(-half_length_m, -half_gauge_m / 2), (half_gauge_m / 2, half_length_m)]
        for left_m, right_m in twin_spans_m if is_twin_block else [(-half_length_m, half_length_m)]:
            block = sleeper._replace(left_m=left_m, right_m=right_m)
            shadow = block._replace(color=BLACK, phase=phase - shadow_duty, duty=shadow_duty)
            add_line_strip(world, shadow._replace(opacity=shadow_opacity * block.opacity))
            add_line_strip(world, block)
        for rail_m in (-half_gauge_m, half_gauge_m):
            add_line_strip(
                world, Strip(index, rail_m - 0.28, rail_m + 0.28, rust_color, opacity=stain_opacity, edge_noise_m=0.35)
            )
            if has_clips:
                clip = Strip(
                    index, rail_m - 0.15, rail_m + 0.15, scale_color(rust_color, 0.7), period_m=period_m, depth_m=0.14
                )
                add_line_strip(
                    world,
                    clip._replace(
                        duty=duty * 0.55, phase=phase + duty * 0.2, hole_fraction=sleeper.hole_fraction * 0.5
                    ),
                )
        if has_brake_dust:
            band = Strip(
                index, -half_gauge_m - 0.5, half_gauge_m + 0.5, rng.jitter_color((0.38, 0.28, 0.21)), edge_noise_m=0.6
            )
            add_line_strip(world, band._replace(opacity=rng.uniform(0.1, 0.6)))
        if is_waisted:
            waist_m = half_gauge_m * 0.55
            waist = Strip(index, -waist_m, waist_m, ballast_color, world.choose_texture("stones"), 3, edge_noise_m=0.2)
            add_line_strip(world, waist._replace(period_m=period_m, duty=1 - duty * 0.7, phase=phase + duty * 0.85))
        if rng.bernoulli(0.3):
            oil_color = rng.choice([BLACK, rust_color, rng.sample_gray(0.3, 0.7)])
            oil = Strip(index, -half_gauge_m / 2, half_gauge_m / 2, oil_color, edge_noise_m=0.4)
            add_line_strip(world, oil._replace(opacity=rng.uniform(0.15, 0.5)))
        if rng.bernoulli(0.35 if kind == "slab" else 0.05):
            band_m = rng.log_uniform(0.015, 0.25)
            add_line_strip(world, Strip(index, -band_m, band_m, rng.sample_gray(0.05, 0.6)))


def _lay_embedded_surface(world: World, kind: str) -> None:
    rng = world.rng
    half_gauge_m = world.layout.gauge_m / 2
    surface = Strip(
        SPINE, 0, 0, rng.sample_gray(0.22, 0.6), world.choose_texture("concrete", "paving"), rng.uniform(2, 7)
    )
    if kind == "grass":
        lawn_texture = world.choose_texture("soil", "surface", *["concrete"] * (world.view == "cab"))
        surface = surface._replace(color=world.sample_plant_color(), texture=lawn_texture)
    half_width_m = half_gauge_m + rng.uniform(0.3, 2.6)
    has_own_surface = kind == "grass" or rng.bernoulli(0.55)
    border_m = rng.bernoulli(0.45) * rng.uniform(0.07, 0.2)
    edging_color = rng.sample_gray(0.1, 0.55)
    for index in world.layout.tracks:
        opacity = float(has_own_surface)
        add_line_strip(
            world, surface._replace(line=index, left_m=-half_width_m, right_m=half_width_m, depth_m=0, opacity=opacity)
        )
    if kind == "grass" and world.view == "cab" and rng.bernoulli(0.5):
        # Motion blur makes a mown lawn uniform in color.
        lawn_color = mix_colors(surface.color, rng.jitter_color((0.33, 0.3, 0.1)), rng.random())
        uniform_strip = Strip(SPINE, -half_width_m, half_width_m, lawn_color, depth_m=0, opacity=rng.uniform(0.5, 0.9))
        for index in world.layout.tracks:
            add_line_strip(world, uniform_strip._replace(line=index))
    for index in world.layout.tracks:
        for rail_m in (-half_gauge_m, half_gauge_m) if border_m else ():
            add_line_strip(
                world,
                Strip(
                    index, rail_m - border_m, rail_m + border_m, edging_color, depth_m=0, opacity=0.7, edge_noise_m=0.03
                ),
            )


def _add_track_cover(world: World, kind: str) -> None:
    """Adds weeds, snow and level crossings."""
    rng = world.rng
    half_gauge_m = world.layout.gauge_m / 2
    if kind == "ballast" and rng.bernoulli(0.3):
        weeds = Strip(
            SPINE, -60, 60, world.sample_plant_color(), world.choose_texture("soil", "surface"), rng.uniform(2, 6)
        )
        depth_m = rng.choice([0.04, 0.12, 0.12])
        world.strips.append(
            weeds._replace(hole_fraction=rng.uniform(0.45, 0.9), patch_m=rng.log_uniform(0.3, 3), depth_m=depth_m)
        )
    if world.season == "snow":
        snow = Strip(
            SPINE, -1e4, 1e4, rng.jitter_color(SNOW, 0.05), world.choose_texture("concrete"), rng.uniform(2, 9)
        )
        world.strips.append(snow._replace(hole_fraction=rng.uniform(0.01, 0.6), depth_m=rng.choice([0.04, 0.1, 0.1])))
        thaw_m = rng.log_uniform(0.08, 0.45)
        wet_color = rng.sample_gray(0.08, 0.4)
        # A plough leaves a wider band outside the rails than between them.
        center_m = half_gauge_m + rng.uniform(0, 0.9) * thaw_m
        for index in world.layout.tracks if rng.bernoulli(0.7) else ():
            for rail_m in (-center_m, center_m):
                add_line_strip(
                    world,
                    Strip(index, rail_m - thaw_m, rail_m + thaw_m, wet_color, opacity=0.85, edge_noise_m=thaw_m / 2),
                )
    if rng.bernoulli(0.2):
        world.groups.append("level-crossing")
        start_m = world.sample_position_m()
        end_m = start_m + rng.log_uniform(2.5, 22)
        road = Strip(
            SPINE,
            -ROAD_HALF_LENGTH_M,
            ROAD_HALF_LENGTH_M,
            rng.sample_gray(0.2, 0.7),
            world.choose_texture("concrete", "paving"),
            rng.uniform(3, 9),
        )
        world.strips.append(road._replace(start_m=start_m, end_m=end_m, depth_m=0))
        deck = road._replace(color=rng.sample_gray(0.1, 0.7), texture=world.choose_texture("paving"), depth_m=0)
        for index in world.layout.tracks if rng.bernoulli(0.6) else ():
            add_line_strip(
                world, deck._replace(line=index, left_m=-half_gauge_m - 0.7, right_m=half_gauge_m + 0.7), start_m, end_m
            )
        if rng.bernoulli(0.5):
            zebra_m = rng.uniform(start_m, end_m)
            for left_m in np.arange(-9, 9, 1.0).tolist():
                marking = Strip(SPINE, left_m, left_m + 0.45, rng.sample_gray(0.7, 0.8), depth_m=0, hole_fraction=0.2)
                world.strips.append(marking._replace(start_m=zebra_m, end_m=min(zebra_m + 3, end_m)))
