"""Track beds for high altitudes, where stains and ballast have more contrast than the rails."""

from dataclasses import dataclass

from railpath.randomness import Color, RandomGenerator, mix_colors, scale_color
from railpath.render.layout import SPINE
from railpath.render.shapes import Strip
from railpath.render.trackwork import add_line_strip
from railpath.render.world import World

SOOT: Color = (0.08, 0.075, 0.08)


def _sample_rust_color(rng: RandomGenerator) -> Color:
    """Returns a color between fresh rust and old brake dust, which is more yellow."""
    stain = mix_colors((0.45, 0.32, 0.23), (0.5, 0.44, 0.3), rng.random())
    return rng.jitter_color(mix_colors(stain, (0.3, 0.28, 0.25), rng.random() ** 1.5), 0.17)


def make_strip(line: int, center_m: float, half_m: float, color: Color, opacity: float = 1.0) -> Strip:
    return Strip(line, center_m - half_m, center_m + half_m, color, opacity=opacity, depth_m=0)


def apply_texture(world: World, strip: Strip) -> Strip:
    if world.rng.bernoulli(0.2):
        return strip
    if world.rng.bernoulli(0.45):
        # Stones far smaller than a pixel blend into an even tone.
        return strip._replace(texture=world.choose_texture("stones"), tile_m=world.rng.uniform(0.15, 0.6))
    if world.rng.bernoulli(0.3):
        return strip._replace(
            texture=world.choose_texture("stones", "stones", "soil"), tile_m=world.rng.uniform(0.5, 2.5)
        )
    return strip._replace(texture=world.choose_texture("concrete"), tile_m=world.rng.log_uniform(0.3, 8))


@dataclass
class TrackLayers:
    """The strips of one kind of track. They are drawn by layer, so that no bed covers the rails of another track."""

    bed: list[Strip]
    sleepers: list[Strip]
    rails: list[Strip]


def lay_bed(world: World, kind: str) -> None:
    """Lays every track on `ballast` or a `viaduct`, or in a `street` or `overgrown` ground."""
    rng = world.rng
    ground_color = rng.sample_gray(0.48, 0.76) if rng.bernoulli(0.85) else rng.sample_gray(0.2, 0.85)
    if kind in ("ballast", "overgrown"):
        ground_color = mix_colors(ground_color, _sample_rust_color(rng), rng.random() ** 3 * 0.5)
    build_layers = {
        "ballast": _build_ballast_track,
        "viaduct": _build_slab_track,
        "street": _build_street_track,
        "overgrown": _build_overgrown_track,
    }[kind]
    if kind == "ballast":
        _lay_formation(world, ground_color)
    change_probability = rng.choice([0, 0.3, 0.8]) if kind != "street" else 0
    layers_by_line = {}
    layers = build_layers(world, ground_color)
    for line in world.layout.tracks:
        layers = build_layers(world, ground_color) if rng.bernoulli(change_probability) else layers
        layers_by_line[line] = layers
    for layer in ("bed", "sleepers", "rails"):
        for line, layers in layers_by_line.items():
            for strip in getattr(layers, layer):
                add_line_strip(world, strip._replace(line=line))
        if layer == "bed" and kind == "ballast":
            _lay_lineside_strips(world, ground_color)
        if layer == "sleepers":
            _lay_patches(world, kind, ground_color)


def _lay_formation(world: World, ground_color: Color) -> None:
    """Lays the surface that all tracks share."""
    rng = world.rng
    half_width_m = world.layout.gauge_m / 2 + rng.uniform(1.1, 4.5)
    surface = apply_texture(world, make_strip(SPINE, 0, half_width_m, ground_color, rng.triangular(0.75, 1, 1)))
    surface = surface._replace(edge_noise_m=rng.uniform(0.1, 1.5))
    verge = apply_texture(
        world, make_strip(SPINE, 0, half_width_m + rng.uniform(0.5, 4), world.sample_plant_color(), rng.random())
    )
    for strip in (verge._replace(edge_noise_m=2), surface)[rng.randint(0, 1) :]:
        for line in world.layout.tracks:
            add_line_strip(world, strip._replace(line=line))


def _lay_lineside_strips(world: World, ground_color: Color) -> None:
    """Lays cable troughs, walkways, drains, spare rails and rows of weeds between and beside the tracks."""
    rng = world.rng
    for line in world.layout.tracks:
        for side in (side for side in (-1, 1) if rng.bernoulli(0.3)):
            color = rng.choice(
                [
                    scale_color(ground_color, rng.uniform(0.5, 1.5)),
                    rng.sample_gray(0.6, 0.9),
                    world.sample_plant_color(),
                ]
            )
            offset_m = side * (world.layout.gauge_m / 2 + rng.uniform(1, 2.2))
            path = make_strip(line, offset_m, rng.log_uniform(0.06, 0.55), color, rng.uniform(0.4, 1))
            add_line_strip(
                world,
                path._replace(hole_fraction=rng.bernoulli(0.5) * rng.random() * 0.6, patch_m=rng.log_uniform(1, 9)),
            )


def _lay_patches(world: World, kind: str, ground_color: Color) -> None:
    """Lays renewed sections, weeds and level crossings, which cover the sleepers but not the rails."""
    rng = world.rng
    for line in world.layout.tracks:
        if rng.bernoulli(0.2):
            start_m = world.sample_position_m()
            patch = make_strip(
                line, 0, world.layout.gauge_m / 2 + 1, rng.jitter_color(ground_color, 0.2), rng.uniform(0.3, 0.8)
            )
            add_line_strip(world, patch._replace(edge_noise_m=0.3), start_m, start_m + rng.log_uniform(3, 60))
    if kind != "viaduct" and rng.bernoulli({"overgrown": 0.7, "ballast": 0.2}.get(kind, 0)):
        weeds = apply_texture(world, make_strip(SPINE, 0, 3, world.sample_plant_color(), rng.uniform(0.3, 0.9)))
        weeds = weeds._replace(hole_fraction=rng.uniform(0.4, 0.8), patch_m=rng.log_uniform(0.4, 5), edge_noise_m=1.5)
        for line in world.layout.tracks:
            add_line_strip(world, weeds._replace(line=line))
    if kind != "viaduct" and rng.bernoulli(0.4 if kind == "street" else 0.1):
        start_m = world.sample_position_m()
        road = apply_texture(world, make_strip(SPINE, 0, 200, rng.sample_gray(0.25, 0.7), rng.uniform(0.6, 1)))
        world.strips.append(road._replace(start_m=start_m, end_m=start_m + rng.uniform(4, 25)))


def _build_sleepers(world: World, ground_color: Color, strength: float) -> Strip:
    rng = world.rng
    color = scale_color(ground_color, rng.uniform(1.15, 1.6) if rng.bernoulli(0.45) else rng.uniform(0.35, 0.8))
    sleepers = make_strip(SPINE, 0, world.layout.gauge_m / 2 + rng.uniform(0.35, 0.6), color, strength)
    return sleepers._replace(
        period_m=rng.uniform(0.52, 0.78),
        duty=rng.uniform(0.33, 0.5),
        dash_jitter=rng.random() ** 2 * 0.5,
        hole_fraction=rng.bernoulli(0.5) * rng.uniform(0, 0.5),
        patch_m=rng.log_uniform(0.5, 6),
    )


def _build_rails(world: World, color: Color, rail_width_m: float, glint_probability: float) -> list[Strip]:
    """`rail_width_m` includes the foot and the shadow of a rail."""
    rng = world.rng
    half_m = world.layout.gauge_m / 2
    shadow_m = rng.gauss(0, 0.04)
    # The sun glints off one rail head or both, and blooms over several times its width.
    glinting = rng.sample((-1, 1), rng.randint(1, 2)) if rng.bernoulli(glint_probability) else []
    brightness = rng.log_uniform(0.9, 3.5)
    strips = []
    for side in (-1, 1):
        half_width_m = rail_width_m * rng.uniform(0.35, 0.65)
        strips.append(make_strip(SPINE, side * half_m + shadow_m, half_width_m, color))
        if side in glinting:
            head = make_strip(
                SPINE, side * half_m, rng.uniform(0.04, 0.08), scale_color(rng.sample_gray(0.8, 1.2), brightness)
            )
            strips.append(head._replace(hole_fraction=rng.random() * 0.4, patch_m=25))
    return strips


def _build_rail_stains(world: World, color: Color, opacity: float) -> list[Strip]:
    rng = world.rng
    stain = make_strip(SPINE, 0, rng.uniform(0.13, 0.36), color, opacity)
    stain = stain._replace(
        edge_noise_m=rng.uniform(0.05, 0.3), hole_fraction=rng.random() * 0.3, patch_m=rng.uniform(2, 9)
    )
    return _copy_to_both_rails(world, stain)


def _copy_to_both_rails(world: World, strip: Strip) -> list[Strip]:
    shifts_m = (-world.layout.gauge_m / 2, world.layout.gauge_m / 2)
    return [strip._replace(left_m=strip.left_m + shift, right_m=strip.right_m + shift) for shift in shifts_m]


def _build_extra_rails(world: World, color: Color, third_rail_probability: float) -> list[Strip]:
    """Returns guard rails, a rack, a covered third rail or, most often, nothing."""
    rng = world.rng
    half_m = world.layout.gauge_m / 2
    strips = []
    if rng.bernoulli(0.06):
        strips += [make_strip(SPINE, side * (half_m - 0.3), 0.05, color) for side in (-1, 1)]
    elif rng.bernoulli(0.06):
        strips.append(make_strip(SPINE, 0, rng.uniform(0.04, 0.12), rng.choice([color, SOOT])))
    if rng.bernoulli(third_rail_probability):
        offset_m = rng.sample_sign() * (half_m + rng.uniform(0.55, 0.85))
        strips.append(make_strip(SPINE, offset_m + rng.gauss(0, 0.15), 0.13, SOOT, rng.random()))
        strips.append(make_strip(SPINE, offset_m, rng.uniform(0.07, 0.16), rng.sample_gray(0.3, 0.95)))
    return strips


def _build_ballast_track(world: World, ground_color: Color) -> TrackLayers:
    rng = world.rng
    half_m = world.layout.gauge_m / 2
    rust = _sample_rust_color(rng)
    stones = mix_colors(rng.jitter_color(ground_color, 0.14), rust, rng.random() ** 2 * 0.5)
    shoulder = apply_texture(world, make_strip(SPINE, 0, half_m + rng.uniform(0.8, 1.6), stones, rng.random()))
    dust = make_strip(
        SPINE, 0, half_m + rng.uniform(0.2, 0.9), rng.choice([rust, rust, scale_color(ground_color, 0.5)])
    )
    dust = dust._replace(opacity=rng.bernoulli(0.65) * rng.uniform(0.1, 0.8), edge_noise_m=rng.uniform(0.1, 0.6))
    sleepers = [_build_sleepers(world, mix_colors(stones, dust.color, dust.opacity), rng.log_uniform(0.08, 0.9))]
    if rng.bernoulli(0.35):
        color = rng.choice([SOOT, rust, scale_color(ground_color, 1.3)])
        center_stain = make_strip(SPINE, 0, half_m * rng.uniform(0.3, 0.9), color, rng.uniform(0.1, 0.5))
        sleepers.append(center_stain._replace(edge_noise_m=0.25, hole_fraction=rng.random() * 0.4, patch_m=6))
    sleepers += _build_rail_stains(world, rust, rng.bernoulli(0.65) * rng.uniform(0.15, 0.7))
    steel = mix_colors(scale_color(rust, min(1, stones[1] * 1.6)), SOOT, rng.random() ** 2)
    steel = mix_colors(steel, stones, rng.random() * 0.6)
    rails = _build_rails(world, steel, rng.log_uniform(0.06, 0.22), 0.22) + _build_extra_rails(world, steel, 0.06)
    return TrackLayers([shoulder._replace(edge_noise_m=0.4), dust], sleepers, rails)


def _build_overgrown_track(world: World, ground_color: Color) -> TrackLayers:
    rng = world.rng
    bed = apply_texture(world, make_strip(SPINE, 0, world.layout.gauge_m / 2 + rng.uniform(0.2, 1.5), ground_color))
    bed = bed._replace(opacity=rng.uniform(0.1, 0.8), edge_noise_m=0.8, hole_fraction=rng.random() * 0.6)
    sleepers = _build_sleepers(world, ground_color, rng.uniform(0.2, 0.9))._replace(
        hole_fraction=rng.uniform(0.1, 0.65), dash_jitter=0.4
    )
    rails = _build_rails(world, mix_colors(_sample_rust_color(rng), SOOT, rng.random()), rng.uniform(0.07, 0.17), 0.05)
    return TrackLayers([bed], [sleepers], [rail._replace(hole_fraction=rng.random() * 0.35) for rail in rails])


def _build_slab_track(world: World, ground_color: Color) -> TrackLayers:
    """Returns a concrete deck with parapets, and rails on plinths or blocks."""
    rng = world.rng
    half_m = world.layout.gauge_m / 2
    edge_m = half_m + rng.uniform(0.8, 2.6)
    deck = rng.jitter_color(mix_colors(ground_color, (0.8, 0.76, 0.68), rng.random()), 0.1)
    rust = _sample_rust_color(rng)
    shade = make_strip(
        SPINE, world.light.shadow[0] * rng.uniform(1, 9), edge_m, (0.03, 0.05, 0.08), rng.uniform(0.5, 0.9)
    )
    bed = [shade, apply_texture(world, make_strip(SPINE, 0, edge_m, deck))]
    joints = make_strip(SPINE, 0, edge_m, SOOT, rng.random() * 0.6)._replace(period_m=rng.log_uniform(3, 25))
    bed.append(joints._replace(duty=0.12 / joints.period_m))
    for side in (-1, 1):
        bed.append(make_strip(SPINE, side * (edge_m - 0.35), rng.uniform(0.05, 0.3), SOOT, rng.random() ** 2))
        bed.append(make_strip(SPINE, side * edge_m, rng.uniform(0.08, 0.3), scale_color(deck, rng.uniform(0.9, 1.25))))
        # An oblique view shows the side of a parapet, and beyond it may be a walkway or a drain.
        for _ in range(rng.randint(0, 3)):
            offset_m = side * rng.uniform(half_m + 0.5, edge_m + 0.8)
            bed.append(
                make_strip(SPINE, offset_m, rng.log_uniform(0.04, 0.35), scale_color(deck, rng.log_uniform(0.12, 1.3)))
            )
    grime = make_strip(SPINE, 0, half_m * rng.uniform(0.4, 1.7), rng.choice([rust, SOOT]), rng.random() * 0.92)
    blocks = make_strip(
        SPINE, 0, rng.uniform(0.15, 0.3), rng.choice([SOOT, rust, scale_color(deck, 1.2)]), rng.random()
    )
    sleepers = [grime._replace(edge_noise_m=0.2), *_build_rail_stains(world, rust, rng.random() * 0.7)]
    sleepers += _copy_to_both_rails(world, blocks._replace(period_m=rng.uniform(0.6, 0.8), duty=0.4))
    steel = mix_colors(rust, SOOT, rng.uniform(0.3, 1))
    rails = _build_rails(world, steel, rng.uniform(0.1, 0.28), 0.3) + _build_extra_rails(world, steel, 0.6)
    if rng.bernoulli(0.3):
        # Against dark plinths and grime, even a dull rail head is the lighter line.
        plinth = make_strip(
            SPINE, 0, rng.uniform(0.2, 0.45), mix_colors(SOOT, rust, rng.random() * 0.5), rng.uniform(0.7, 1)
        )
        rails = _copy_to_both_rails(world, plinth) + _build_rails(
            world, rng.sample_gray(0.3, 0.7), rng.uniform(0.07, 0.12), 0.2
        )
        rails += _build_extra_rails(world, steel, 0.7)
    if rng.bernoulli(0.3):
        # A noise barrier shades part of the deck.
        depth_m = rng.uniform(0.3, 1.6)
        rails.append(
            make_strip(
                SPINE, rng.sample_sign() * (edge_m - depth_m), depth_m, (0.03, 0.04, 0.07), rng.uniform(0.5, 0.8)
            )
        )
    return TrackLayers(bed, sleepers, rails)


def _build_street_track(world: World, ground_color: Color) -> TrackLayers:
    """Returns grooved rails in the road surface, or in a lane of concrete, setts or grass."""
    rng = world.rng
    half_m = world.layout.gauge_m / 2
    bed = []
    if rng.bernoulli(0.65):
        color = (
            world.sample_plant_color()
            if rng.bernoulli(0.12)
            else rng.jitter_color(mix_colors(ground_color, (0.85, 0.77, 0.66), rng.random()))
        )
        edge_m = half_m + rng.uniform(0.3, 1.6)
        lane = apply_texture(world, make_strip(SPINE, 0, edge_m, color, rng.triangular(0.15, 1, 1)))
        kerb = make_strip(
            SPINE, 0, edge_m + rng.uniform(0.08, 0.25), rng.sample_gray(0.1, 0.95), rng.bernoulli(0.5) * rng.random()
        )
        joints = make_strip(SPINE, 0, edge_m, SOOT, rng.random() * 0.5)._replace(period_m=rng.log_uniform(1.2, 8))
        bed = [kerb, lane, joints._replace(duty=0.08 / joints.period_m)]
        if rng.bernoulli(0.3):
            # Slabs fill the space between the rails, and that between the tracks.
            slabs = make_strip(SPINE, 0, half_m + rng.choice([0.5, 2]), SOOT, rng.uniform(0.25, 0.8))
            bed.append(slabs._replace(period_m=rng.uniform(1.2, 3), duty=0.03))
        for _ in range(rng.choice([0, 0, 2, 4])):
            # Paving slabs have joints along the track too.
            bed.append(make_strip(SPINE, rng.uniform(-edge_m, edge_m), 0.015, SOOT, rng.uniform(0.2, 0.6)))
    rust = rng.jitter_color((0.5, 0.38, 0.24))
    stains = _build_rail_stains(
        world, rng.choice([rust, rust, SOOT, rng.sample_gray(0.3, 0.8)]), rng.random() ** 1.5 * 0.55
    )
    if rng.bernoulli(0.4):
        drips = make_strip(SPINE, 0, rng.uniform(0.1, 0.45), rng.choice([rust, SOOT]), rng.uniform(0.08, 0.35))
        stains.append(drips._replace(edge_noise_m=0.2, hole_fraction=0.3, patch_m=5))
    if rng.bernoulli(0.4):
        seam_m = half_m + rng.uniform(0.25, 0.7)
        stains += [make_strip(SPINE, side * seam_m, 0.02, SOOT, rng.uniform(0.3, 0.8)) for side in (-1, 1)]
    grooves = mix_colors(SOOT, rust, rng.random() * 0.6)
    return TrackLayers(bed, stains, _build_rails(world, grooves, rng.log_uniform(0.028, 0.12), 0.15))
