"""Track plans for lines and yards: through tracks, crossovers, slips and ladders of sidings."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from railpath.randomness import RandomGenerator
from railpath.render.layout import Layout, Line, compute_s_curve, generate_layout

Span = tuple[float, float]


def plan_through_tracks(rng: RandomGenerator, span_m: Span, count: int, in_street: bool = False) -> Layout:
    """Returns a layout of `count` parallel tracks, centered on the spine."""
    layout = generate_layout(rng, span_m, span_m, lanes=0, junctions=0)
    layout.gauge_m = rng.choices([1.505, 1.07, 1.59, 1.745], [64, 26, 7, 3])[0]
    spacing_m = layout.gauge_m + (rng.uniform(1.45, 2.9) if in_street else rng.uniform(2.2, 3.5))
    gaps_m = [spacing_m + rng.bernoulli(0.25) * rng.uniform(0.5, 6) for _ in range(count)]
    offsets_m = np.cumsum(gaps_m)
    for offset_m in offsets_m:
        offsets = np.full_like(layout.z_m, offset_m - offsets_m.mean())
        layout.lanes.append(layout.add_line(Line(offsets, *span_m)))
    return layout


def _sample_turnout(rng: RandomGenerator) -> tuple[float, float]:
    """Returns the radius of a turnout in metres, and the slope of its branch."""
    radius_m = rng.log_uniform(70, 400)
    return radius_m, rng.uniform(1.4, 2.1) / math.sqrt(radius_m)


def add_crossover(
    rng: RandomGenerator, layout: Layout, center_m: float, lane_counts: Sequence[int] = (2, 2, 3, 4)
) -> float:
    """Adds a crossover between two through tracks, with slips on some tracks between them. Returns its length."""
    first = rng.randrange(len(layout.lanes) - 1)
    lanes = layout.lanes[first : first + rng.choice(lane_counts)][:: rng.sample_sign()]
    start, *crossed, end = (float(layout.lines[lane].offset_m[0]) for lane in lanes)
    radius_m, slope = _sample_turnout(rng)
    side = math.copysign(1, end - start)
    _, length_m = compute_s_curve(layout.z_m, radius_m, slope, abs(end - start))
    toe_m = center_m - length_m / 2
    shift, _ = compute_s_curve(layout.z_m - toe_m, radius_m, slope, abs(end - start))
    across = layout.add_line(Line(start + side * shift, toe_m, toe_m + length_m, lanes[0], lanes[-1]))
    if not crossed and rng.bernoulli(0.2):
        layout.add_line(Line(end - side * shift, toe_m, toe_m + length_m, lanes[-1], lanes[0]))
    for lane, offset_m in zip(lanes[1:], crossed):
        if rng.bernoulli(0.6):
            crossing_m = float(np.interp(abs(offset_m - start), shift, layout.z_m))
            _add_slip(layout, lane, across, crossing_m, side * slope, is_double=rng.bernoulli(0.6))
    return length_m


def _add_slip(layout: Layout, lane: int, across: int, crossing_m: float, slope: float, is_double: bool) -> None:
    half_m = 1.4 / abs(slope)
    span_m = (crossing_m - half_m, crossing_m + half_m)
    curve = slope * (layout.z_m - span_m[0]).clip(0, 2 * half_m) ** 2 / (4 * half_m)
    layout.add_line(Line(layout.lines[lane].offset_m + curve, *span_m, lane, across))
    if is_double:
        layout.add_line(Line(layout.lines[across].offset_m - curve, *span_m, across, lane))


def add_ladder(rng: RandomGenerator, layout: Layout, side: int, toe_m: float, direction: int, count: int) -> None:
    """Adds `count` sidings that branch in turn from a diagonal track, on one `side` of the through tracks.

    They diverge from `toe_m` toward greater z if `direction` is 1, and toward smaller z if it is -1.
    """
    trunk = layout.lanes[0 if side < 0 else -1]
    base = layout.lines[trunk].offset_m
    radius_m, slope = _sample_turnout(rng)
    spacing_m = layout.gauge_m + rng.uniform(2.4, 3.6)
    slope = min(slope, math.sqrt(spacing_m / radius_m))
    run_m = direction * (layout.z_m - toe_m)
    # The outermost siding is the ladder track itself, and the others leave it.
    for siding_index in range(count, 0, -1):
        shift, length_m = compute_s_curve(run_m, radius_m, slope, siding_index * spacing_m)
        own_toe_m = toe_m + direction * (length_m - slope * radius_m) * (siding_index < count)
        end_m = toe_m + direction * (length_m + rng.log_uniform(15, 500))
        start_m, stop_m = np.clip(sorted((own_toe_m, end_m)), layout.z_m[0], layout.z_m[-1]).tolist()
        if stop_m - start_m < 1:
            continue
        line = Line(base + side * shift, start_m, stop_m)
        if layout.z_m[0] < own_toe_m < layout.z_m[-1]:
            line.leaves, line.joins = (trunk, None) if direction > 0 else (None, trunk)
        siding = layout.add_line(line)
        trunk = siding if siding_index == count else trunk


def add_junctions(rng: RandomGenerator, layout: Layout, visible_span_m: Span, max_siding_count: int) -> None:
    """Adds crossovers within `visible_span_m`, and a ladder of sidings on one side or both."""
    edges_m = np.linspace(*visible_span_m, 2 + int((visible_span_m[1] - visible_span_m[0]) // 130))
    for start_m, end_m in pairwise(edges_m.tolist()) if len(layout.lanes) > 1 else ():
        if rng.bernoulli(0.7):
            add_crossover(rng, layout, (start_m + end_m) / 2 + rng.uniform(-15, 15))
    for side in rng.sample((-1, 1), rng.randint(1, 2)) if max_siding_count else ():
        direction = rng.sample_sign()
        count = rng.randint(1, max_siding_count)
        toe_m = rng.uniform(*visible_span_m) / 2 + sum(visible_span_m) / 4 - direction * rng.uniform(5, 25 * count)
        add_ladder(rng, layout, side, toe_m, direction, count)
