"""Flat features beside the tracks, many of them distractors that resemble track: roads, kerbs, troughs, furrows."""

from railpath.randomness import scale_color
from railpath.render.layout import SPINE
from railpath.render.lineside import add_barrier
from railpath.render.shapes import Bar, Strip
from railpath.render.world import BROWNS, SNOW, World


def add_ground_cover(world: World, scale_m: float) -> None:
    """Adds the ground cover. `scale_m` is the approximate extent of ground in the image."""
    rng = world.rng
    for layer in range(rng.randint(2, 4)):
        texture = world.choose_texture("soil", "surface", *["photo"] * (3 if world.view == "overhead" else 1))
        is_photo = texture in world.textures.kinds["photo"]
        color = (
            world.sample_plant_color()
            if rng.bernoulli(0.7)
            else rng.choice([rng.jitter_color(rng.choice(BROWNS)), rng.sample_gray(0.2, 0.6)])
        )
        if texture not in world.textures.kinds["soil"] and rng.bernoulli(0.55):
            color = rng.jitter_color(world.textures.means[texture])
        if world.season == "snow" and rng.bernoulli(0.7):
            color = rng.jitter_color(SNOW, 0.08)
        tile_m = scale_m * rng.log_uniform(0.6, 3) if is_photo else rng.log_uniform(2, 6 + scale_m / 2)
        cover = Strip(SPINE, -1e5, 1e5, color, texture, tile_m, -1e6, 1e6)
        if layer and rng.bernoulli(0.5):
            cover = cover._replace(hole_fraction=rng.uniform(0.4, 0.75), patch_m=rng.log_uniform(1, 12))
        elif layer:
            side = rng.sample_sign()
            left_m, right_m = sorted((side * rng.uniform(1, 4 + scale_m / 3), side * rng.log_uniform(4, 300)))
            cover = cover._replace(left_m=left_m, right_m=right_m, edge_noise_m=rng.uniform(0, 2))
        world.strips.append(cover)


def add_verges(world: World) -> dict[int, float]:
    """Adds paths, roads and fields on each side. Returns their total width in metres, by side."""
    rng = world.rng
    widths_m = {}
    for side in (-1, 1):
        lanes = world.layout.lanes
        inner_m = offset_m = (abs(world.layout.lines[lanes[0 if side < 0 else -1]].offset_m[0]) if lanes else 0) + 1.9
        for _ in range(rng.choice([0, 1, 1, 2, 3])):
            offset_m += rng.log_uniform(0.1, 3 if world.view == "cab" else 6)
            kind = rng.choose_weighted(
                trough=3, path=2, road=2 if world.view == "cab" else 5, pipes=1.5, furrows=1, ruts=1
            )
            width_m = {"trough": 0.45, "path": 1.5, "road": 5.5, "pipes": 0.8, "furrows": 12, "ruts": 2}[kind]
            width_m *= rng.uniform(0.6, 1.5)
            left_m, right_m = sorted((side * offset_m, side * (offset_m + width_m)))
            _add_verge_feature(world, kind, left_m, right_m)
            offset_m += width_m
        widths_m[side] = offset_m - inner_m
    return widths_m


def _add_verge_feature(world: World, kind: str, left_m: float, right_m: float) -> None:
    rng = world.rng
    earth = Strip(
        SPINE,
        left_m,
        right_m,
        rng.jitter_color(rng.choice(BROWNS)),
        world.choose_texture("soil", "concrete"),
        edge_noise_m=0.3,
    )
    if kind == "road":
        add_road(world, left_m, right_m)
    elif kind == "path":
        world.strips.append(earth._replace(color=rng.choice([earth.color, rng.sample_gray(0.3, 0.7)])))
    elif kind == "trough":
        world.strips.append(Strip(SPINE, left_m, right_m, rng.sample_gray(0.1, 0.3)))
        covers = Strip(
            SPINE,
            left_m + 0.03,
            right_m - 0.03,
            rng.sample_gray(0.35, 0.8),
            world.choose_texture("concrete"),
            dash_jitter=0.12,
        )
        world.strips.append(
            covers._replace(period_m=rng.uniform(0.5, 1.2), duty=0.93, hole_fraction=rng.random() * 0.4)
        )
    elif kind == "pipes":
        color = rng.sample_color()
        width_m = rng.log_uniform(0.04, 0.25)
        for offset_m in (left_m, right_m)[: rng.randint(1, 2)]:
            world.bars.append(Bar(SPINE, offset_m, width_m, color, scale_color(color, 0.6), height_m=width_m))
    else:
        world.strips.append(earth._replace(opacity=rng.random()))
        row_count = 2 if kind == "ruts" else rng.randint(6, 14)
        color = rng.choice([world.sample_plant_color(), rng.sample_gray(0.1, 0.6)])
        half_width_m = rng.uniform(0.1, 0.25)
        for row in range(row_count):
            center_m = left_m + (right_m - left_m) * (row + 0.3) / (row_count - 0.4)
            world.strips.append(
                earth._replace(
                    left_m=center_m - half_width_m, right_m=center_m + half_width_m, color=color, edge_noise_m=0.15
                )
            )


def add_road(world: World, left_m: float, right_m: float) -> None:
    """Adds asphalt or concrete, with a random subset of pavements, kerbs, tyre marks, joints and markings."""
    rng = world.rng
    strips = world.strips
    color = rng.sample_gray(0.18, 0.5) if rng.bernoulli(0.55) else rng.sample_gray(0.5, 0.8)
    if rng.bernoulli(0.6):
        pavement_m = rng.uniform(0.2, 3 if world.view == "cab" else 1)
        kerb_color = rng.sample_gray(0.3, 0.8)
        strips.append(
            Strip(
                SPINE,
                left_m - pavement_m,
                right_m + pavement_m,
                rng.sample_gray(0.25, 0.65),
                world.choose_texture("paving"),
            )
        )
        for edge_m in (left_m, right_m):
            world.bars.append(
                Bar(SPINE, edge_m, rng.uniform(0.1, 0.25), kerb_color, scale_color(kerb_color, 0.7), height_m=0.11)
            )
    surface = world.choose_texture("concrete", "concrete", "concrete", "paving")
    strips.append(Strip(SPINE, left_m, right_m, color, surface, rng.uniform(2, 12)))
    if rng.bernoulli(0.4):
        joints = Strip(
            SPINE,
            left_m,
            right_m,
            scale_color(color, rng.uniform(0.55, 0.9)),
            period_m=rng.log_uniform(0.12, 6),
            duty=0.03,
        )
        strips.append(joints._replace(duty=rng.uniform(0.03, 0.1) / joints.period_m))
    for _ in range(rng.choice([0, 0, 1, 2, 3])):
        center_m = rng.uniform(left_m + 0.7, right_m - 0.7)
        half_width_m = rng.uniform(0.1, 0.35)
        tyre_mark = Strip(
            SPINE, 0, 0, scale_color(color, rng.uniform(0.5, 1.4)), opacity=rng.uniform(0.2, 0.7), edge_noise_m=0.25
        )
        for wheel_m in (center_m - 0.75, center_m + 0.75)[: rng.randint(1, 2)]:
            strips.append(
                tyre_mark._replace(
                    left_m=wheel_m - half_width_m, right_m=wheel_m + half_width_m, hole_fraction=rng.random() * 0.5
                )
            )
    for edge_m in (left_m - rng.random() ** 2, right_m + rng.random() ** 2):
        if world.view == "overhead" and rng.bernoulli(0.35):
            add_barrier(world, world.scenery_span_m, edge_m, world.choose_texture("fence"))
    if rng.bernoulli(0.75 if world.view == "cab" else 0.5):
        _add_road_markings(world, left_m, right_m)


def _add_road_markings(world: World, left_m: float, right_m: float) -> None:
    rng = world.rng
    lane_count = max(1, round((right_m - left_m) / rng.uniform(2.6, 3.8)))
    offsets_m = [left_m + 0.3 + (right_m - left_m - 0.6) * lane / lane_count for lane in range(lane_count + 1)]
    for offset_m in offsets_m + [rng.uniform(left_m, right_m) for _ in range(rng.choice([0, 0, 1, 2]))]:
        color = rng.sample_gray(0.55, 0.95) if rng.bernoulli(0.75) else rng.jitter_color((0.8, 0.65, 0.2))
        marking = Strip(SPINE, 0, 0, color, hole_fraction=rng.random() * 0.4, patch_m=0.3, opacity=rng.uniform(0.5, 1))
        if rng.bernoulli(0.45):
            marking = marking._replace(period_m=rng.log_uniform(1, 12), duty=rng.uniform(0.3, 0.7), phase=rng.random())
        half_width_m = rng.uniform(0.04, 0.1)
        for center_m in (offset_m, offset_m + 3.5 * half_width_m)[: rng.choice([0, 1, 1, 1, 2])]:
            world.strips.append(marking._replace(left_m=center_m - half_width_m, right_m=center_m + half_width_m))
    for _ in range(rng.choice([0, 1, 3, 6])):
        # Arrows, hatching, stop lines and repairs.
        position = world.compute_position(world.sample_position_m(), rng.uniform(left_m, right_m))
        size_m = (rng.log_uniform(0.1, 0.7), rng.uniform(1, 7))
        world.add_horizontal_quad(position, size_m, rng.sample_gray(0.15, 0.9), world.choose_texture("concrete"))
