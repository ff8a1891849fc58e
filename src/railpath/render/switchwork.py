"""The parts of a switch: blades that lie as it is set, slide chairs, rods, the point machine and the frog."""

from itertools import pairwise

import numpy as np

from railpath.randomness import RandomGenerator, scale_color
from railpath.render.layout import Turnout
from railpath.render.shapes import Bar, Strip
from railpath.render.world import World

BLADE_SEGMENT_FRACTIONS = (0, 0.08, 0.18, 0.3, 0.45, 0.7, 1)
"""An open blade is drawn as straight segments between these fractions of its length."""


def lay_switches(world: World, rails: dict[tuple[int, int], Bar], is_embedded: bool) -> None:
    """Adds `rails`, which are keyed by line and side (-1 for left), with a switch wherever lines meet."""
    rng = world.rng
    running_rails = list(rails.values())
    blades: list[Bar] = []
    for turnout in world.layout.list_turnouts():
        # The gap is on the side that the train takes, so the open blade belongs to the other track.
        side = world.layout.get_set_side(turnout)
        unused_line = turnout.trunk if side == turnout.side else turnout.branch
        rail = rails[unused_line, side]
        length_m = _compute_blade_length_m(world, turnout, rng.uniform(0.2, 0.4))
        span_m = _compute_span_m(turnout, 0, length_m)
        running_rails = [segment for bar in running_rails for segment in _remove_span(bar, rail, span_m)]
        blades += _build_open_blade(rng, rail, turnout, length_m, is_embedded)
        blades += _build_polished_stock_rails(rng, rails, turnout, length_m)
        if not is_embedded:
            _add_slide_chairs(world, rng, turnout, length_m)
            _add_frog(world, rng, rails, turnout)
        _add_point_machine(world, rng, turnout, is_embedded)
    world.bars += running_rails + blades


def _compute_span_m(turnout: Turnout, near_m: float, far_m: float) -> tuple[float, float]:
    """Returns the range of z from `near_m` to `far_m` past the toe, towards the frog."""
    first, second = (turnout.toe_m + turnout.direction * distance_m for distance_m in (near_m, far_m))
    return min(first, second), max(first, second)


def _find_separation_distance_m(world: World, turnout: Turnout, min_separation_m: float) -> float | None:
    """Returns the distance from the toe at which the two tracks are first `min_separation_m` apart."""
    layout = world.layout
    separation_m = abs(layout.lines[turnout.branch].offset_m - layout.lines[turnout.trunk].offset_m)
    distances_m = abs(
        layout.z_m[layout.compute_extent_mask(turnout.branch) & (separation_m > min_separation_m)] - turnout.toe_m
    )
    return float(distances_m.min()) if len(distances_m) else None


def _compute_blade_length_m(world: World, turnout: Turnout, heel_m: float) -> float:
    return float(np.clip(_find_separation_distance_m(world, turnout, heel_m) or 9, 3, 20))


def _remove_span(bar: Bar, rail: Bar, span_m: tuple[float, float]) -> list[Bar]:
    """Returns the parts of `bar` outside `span_m` if it lies on `rail`, or else the whole bar."""
    if (bar.line, bar.offset_m) != (rail.line, rail.offset_m):
        return [bar]
    segments = bar._replace(end_m=min(bar.end_m, span_m[0])), bar._replace(start_m=max(bar.start_m, span_m[1]))
    return [segment for segment in segments if segment.start_m < segment.end_m]


def _build_open_blade(
    rng: RandomGenerator, rail: Bar, turnout: Turnout, length_m: float, is_embedded: bool
) -> list[Bar]:
    throw_m = rng.uniform(0.09, 0.14) if is_embedded else rng.uniform(0.13, 0.21)
    inward = -np.sign(rail.offset_m)
    exponent = rng.uniform(1, 1.35)
    taper_fraction = rng.uniform(0.2, 0.55)
    # Wheels touch a blade only where it is wide enough to carry them, so its tip stays rusty.
    rust_fraction = rng.uniform(0, 0.4)
    polished_fraction = rail.polished_fraction * (rng.random() if rng.bernoulli(0.3) else 1)
    segments = []
    for fractions in pairwise(BLADE_SEGMENT_FRACTIONS):
        center_fraction = sum(fractions) / 2
        start_m, end_m = _compute_span_m(turnout, fractions[0] * length_m, fractions[1] * length_m)
        first_m, last_m = (
            inward * throw_m * (1 - fraction) ** exponent for fraction in fractions[:: turnout.direction]
        )
        segment = rail._replace(
            offset_m=rail.offset_m + first_m,
            lateral_slope=(last_m - first_m) / (end_m - start_m),
            width_m=rail.width_m * min(0.2 + 0.8 * center_fraction / taper_fraction, 1),
            start_m=start_m,
            end_m=end_m,
            polished_fraction=polished_fraction * float(np.clip((center_fraction - rust_fraction) / 0.15 + 0.5, 0, 1)),
        )
        segments.append(segment)
    return segments


def _build_polished_stock_rails(
    rng: RandomGenerator, rails: dict[tuple[int, int], Bar], turnout: Turnout, length_m: float
) -> list[Bar]:
    """Trains on either track polish the stock rails at the toe, even if the branch is seldom used."""
    stock = rails[turnout.branch, turnout.side]
    polished_fraction = rails[turnout.trunk, turnout.side].polished_fraction
    start_m, end_m = _compute_span_m(turnout, 0, length_m * rng.uniform(0.2, 0.6))
    return (
        [stock._replace(start_m=start_m, end_m=end_m, polished_fraction=polished_fraction)]
        if polished_fraction > stock.polished_fraction
        else []
    )


def _add_slide_chairs(world: World, rng: RandomGenerator, turnout: Turnout, length_m: float) -> None:
    """Adds greased plates under both blades, and often a dark stain along them."""
    half_gauge_m = world.layout.gauge_m / 2
    chair_width_m = rng.uniform(0.2, 0.42)
    start_m, end_m = _compute_span_m(turnout, -0.4, length_m * rng.uniform(0.6, 1))
    color = rng.sample_gray(0.02, 0.15) if rng.bernoulli(0.75) else rng.sample_gray(0.2, 0.6)
    chair = Strip(turnout.trunk, 0, 0, color, start_m=start_m, end_m=end_m, depth_m=0.14, opacity=rng.random())
    stain = chair._replace(
        color=scale_color(color, 0.5), edge_noise_m=0.2, opacity=rng.bernoulli(0.5) * rng.random() * 0.7
    )
    chair = chair._replace(period_m=rng.uniform(0.55, 0.7), duty=rng.uniform(0.2, 0.4), dash_jitter=rng.random() * 0.5)
    for left_m, right_m in (
        (-half_gauge_m - 0.1, chair_width_m - half_gauge_m),
        (half_gauge_m - chair_width_m, half_gauge_m + 0.1),
    ):
        world.strips += [strip._replace(left_m=left_m, right_m=right_m) for strip in (stain, chair)]


def _add_point_machine(world: World, rng: RandomGenerator, turnout: Turnout, is_embedded: bool) -> None:
    """Adds the machine or lever beside the toe, with its rods. In a street it is under a cover between the rails."""
    half_gauge_m = world.layout.gauge_m / 2
    beside_m = rng.sample_sign() * (half_gauge_m + rng.uniform(0.7, 1.6))
    color = rng.sample_gray(0.03, 0.5)
    if is_embedded:
        start_m, end_m = _compute_span_m(turnout, 0, rng.uniform(0.5, 1.2))
        cover = Strip(
            turnout.trunk, -half_gauge_m * 0.6, half_gauge_m * 0.6, color, start_m=start_m, end_m=end_m, depth_m=0
        )
        world.strips.append(cover._replace(opacity=rng.random()))
        return
    for rod in range(rng.randint(0, 4)):
        distance_m = 0.2 + rod * rng.uniform(0.3, 2)
        start_m, end_m = _compute_span_m(turnout, distance_m, distance_m + rng.log_uniform(0.05, 0.4))
        left_m, right_m = (half_gauge_m, -half_gauge_m) if rod else (beside_m, -np.sign(beside_m) * half_gauge_m)
        edges_m = min(left_m, right_m), max(left_m, right_m)
        world.strips.append(Strip(turnout.trunk, *edges_m, color, start_m=start_m, end_m=end_m, depth_m=0.08))
    if rng.bernoulli(0.7):
        near = world.compute_position(turnout.toe_m, beside_m, line=turnout.trunk)
        far = world.compute_position(turnout.toe_m + rng.uniform(0.5, 1.3), beside_m, line=turnout.trunk)
        world.add_box(near, far, 0.5, rng.uniform(0.2, 0.6), rng.sample_color(), world.choose_texture("concrete"))


def _add_frog(world: World, rng: RandomGenerator, rails: dict[tuple[int, int], Bar], turnout: Turnout) -> None:
    """Adds the check rails and wing rails."""
    distance_m = _find_separation_distance_m(world, turnout, world.layout.gauge_m)
    if distance_m is None:
        return
    frog_m = turnout.toe_m + turnout.direction * distance_m
    half_length_m = rng.uniform(1.5, 3)
    inner_m = world.layout.gauge_m / 2 - 0.12
    for line, side in ((turnout.branch, turnout.side), (turnout.trunk, -turnout.side)):
        rail = rails[line, side]
        check = rail._replace(offset_m=side * inner_m, start_m=frog_m - half_length_m, end_m=frog_m + half_length_m)
        wing = rail._replace(offset_m=-side * inner_m, start_m=frog_m - 1.2, end_m=frog_m + 1.2)
        world.bars += [
            check._replace(polished_fraction=0, top_color=rng.jitter_color(rail.side)),
            wing._replace(polished_fraction=rail.polished_fraction / 2),
        ]
