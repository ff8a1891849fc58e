"""Track layouts: the position of each track, and the switches between them. Every line is a function x(z)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from railpath.randomness import RandomGenerator
from railpath.structures.arrays import Array

STEP_M = 0.5
SPINE = 0
"""The index of the reference line for the scenery. It has no rails."""


@dataclass
class Line:
    offset_m: Array
    """To the right of the spine, at each z of the layout."""
    start_m: float
    end_m: float
    leaves: int | None = None
    """The line that this one branches from at its start."""
    joins: int | None = None
    """The line that this one merges into at its end."""


Leg = tuple[int, float]
"""A line index and a z. The route follows that line from that z to its next leg."""


@dataclass(frozen=True)
class Turnout:
    """A switch in a layout."""

    trunk: int
    branch: int
    toe_m: float
    direction: int
    """1 if it is facing for a train that travels towards +z, and -1 if it is trailing."""
    side: int
    """1 if the branch lies to the right of the trunk, and -1 if to the left."""


@dataclass
class Layout:
    z_m: Array
    spine_m: Array
    gauge_m: float
    """Between the centers of the rail heads."""
    lines: list[Line] = field(default_factory=list)
    lanes: list[int] = field(default_factory=list)
    """The through tracks, from left to right."""
    reverse: set[Turnout] = field(default_factory=set)
    """The switches that are set for their branch. All others are set for their trunk."""

    @property
    def tracks(self) -> range:
        return range(SPINE + 1, len(self.lines))

    @property
    def ego_lane(self) -> int:
        """The through track that lies on the spine."""
        return min(self.lanes, key=lambda lane: abs(self.lines[lane].offset_m[0]))

    def add_line(self, line: Line) -> int:
        self.lines.append(line)
        return len(self.lines) - 1

    def compute_x_m(self, line: int, beside_m: float = 0.0) -> Array:
        """Returns x at each z for `line`, or for its parallel `beside_m` to the right."""
        x = self.spine_m + self.lines[line].offset_m * np.hypot(1, np.gradient(self.spine_m, STEP_M))
        return x + beside_m * np.hypot(1, np.gradient(x, STEP_M)) if beside_m else x

    def compute_extent_mask(self, line: int) -> np.ndarray:
        return (self.z_m >= self.lines[line].start_m) & (self.z_m <= self.lines[line].end_m)

    def is_slip(self, line: int) -> bool:
        """Returns True if `line` connects two tracks that cross between its ends."""
        current_line = self.lines[line]
        if not (current_line.leaves and current_line.joins):
            return False
        separation_m = (self.lines[current_line.leaves].offset_m - self.lines[current_line.joins].offset_m)[
            self.compute_extent_mask(line)
        ]
        return bool(separation_m.min(initial=0) < 0 < separation_m.max(initial=0))

    def iterate_routes(self, line: int, from_m: float) -> Iterator[list[Leg]]:
        """Yields every route from `from_m` on `line`, starting with the one that takes no branch."""
        current_line = self.lines[line]
        continuations = (
            [[]] if current_line.joins is None else self.iterate_routes(current_line.joins, current_line.end_m)
        )
        yield from ([(line, from_m), *continuation] for continuation in continuations)
        for index, branch in enumerate(self.lines):
            if branch.leaves == line and branch.start_m >= from_m:
                yield from (
                    [(line, from_m), *continuation] for continuation in self.iterate_routes(index, branch.start_m)
                )

    def list_turnouts(self) -> list[Turnout]:
        turnouts = []
        for branch, line in enumerate(self.lines):
            for trunk, toe_m, direction in ((line.leaves, line.start_m, 1), (line.joins, line.end_m, -1)):
                if trunk is not None:
                    separation_m = np.interp(
                        toe_m + 4 * direction, self.z_m, line.offset_m - self.lines[trunk].offset_m
                    )
                    turnouts.append(Turnout(trunk, branch, toe_m, direction, 1 if separation_m > 0 else -1))
        return turnouts

    def get_set_side(self, turnout: Turnout) -> int:
        """Returns the side that `turnout` is set for: 1 for the right, and -1 for the left."""
        return turnout.side if turnout in self.reverse else -turnout.side

    def follow_blades(self, line: int, from_m: float) -> list[Leg]:
        """Returns the route that the blades give from `from_m` on `line`."""
        reversed_branches = [
            (turnout.branch, turnout.toe_m)
            for turnout in self.reverse
            if turnout.direction > 0 and turnout.trunk == line and turnout.toe_m >= from_m
        ]
        current_line = self.lines[line]
        if reversed_branches:
            return [(line, from_m), *self.follow_blades(*min(reversed_branches, key=lambda leg: leg[1]))]
        return [
            (line, from_m),
            *([] if current_line.joins is None else self.follow_blades(current_line.joins, current_line.end_m)),
        ]

    def set_switches_for(self, route: list[Leg]) -> None:
        """Sets the switches along `route` for it, including trailing ones and those behind its start."""
        lines = {line for line, _ in route}
        for turnout in self.list_turnouts():
            if turnout.branch in lines:
                self.reverse.add(turnout)
            elif turnout.trunk in lines and (turnout.direction < 0 or turnout.toe_m < route[0][1]):
                self.reverse.discard(turnout)

    def compute_route_x_m(self, route: list[Leg], beside_m: float = 0.0) -> Array:
        x = self.compute_x_m(route[0][0], beside_m)
        for line, from_m in route[1:]:
            x = np.where(self.z_m >= from_m, self.compute_x_m(line, beside_m), x)
        return x


def generate_layout(
    rng: RandomGenerator,
    span_m: tuple[float, float],
    focus_m: tuple[float, float],
    lanes: int,
    junctions: int,
    first_m: float | None = None,
    ladder_probability: float = 0.18,
) -> Layout:
    """Returns a random layout over `span_m` of z, whose junctions start within `focus_m`.

    The first starts at `first_m`, if given. `ladder_probability` is the probability that a siding branches again.
    """
    z = np.arange(*span_m, STEP_M)
    gauge_m = rng.choices([1.505, 1.07, 1.137, 1.59, 1.745, 0.82], [70, 7, 6, 7, 8, 2])[0]
    layout = Layout(z, _generate_spine(rng, z), gauge_m, [Line(np.zeros_like(z), *span_m)])
    spacing_m = gauge_m + rng.uniform(1.9, 3.3)
    offsets_m = np.cumsum([spacing_m + rng.bernoulli(0.2) * rng.uniform(0.5, 5) for _ in range(lanes)])
    for offset_m in offsets_m - (rng.choice(offsets_m.tolist()) if lanes else 0):
        layout.lanes.append(layout.add_line(Line(np.full_like(z, offset_m), *span_m)))
    junction_count = 0
    for _ in range(3 * junctions if lanes else 0):
        candidate = replace(layout, lines=list(layout.lines))
        start_m = rng.uniform(*focus_m) if junction_count or first_m is None else first_m
        _add_junction(rng, candidate, start_m, ladder_probability)
        if junction_count < junctions and not _has_collision(candidate, first_new_index=len(layout.lines)):
            layout = candidate
            junction_count += 1
    return layout


def _has_collision(layout: Layout, first_new_index: int) -> bool:
    """Returns True if a line from `first_new_index` on overlaps an earlier junction."""
    earlier = [line for line in range(SPINE + 1, first_new_index) if line not in layout.lanes]
    for old, new in product(earlier, range(first_new_index, len(layout.lines))):
        separation_m = abs(layout.lines[old].offset_m - layout.lines[new].offset_m)
        if (separation_m[layout.compute_extent_mask(old) & layout.compute_extent_mask(new)] < 3.2).any():
            return True
    return False


def _generate_spine(rng: RandomGenerator, z: Array) -> Array:
    """Returns x for straights and curves with transitions. The line passes through the origin, heading along z."""
    min_radius_m = {"straight": 1e5, "main": rng.log_uniform(250, 2500), "tight": rng.log_uniform(45, 250)}[
        rng.choose_weighted(straight=35, main=47, tight=18)
    ]
    curvature = np.zeros_like(z)
    start_m = z[0]
    heading = 0.0
    while start_m < z[-1]:
        segment_curvature = rng.bernoulli(0.75) * rng.sample_sign() * rng.uniform(0.4, 1) / min_radius_m
        length_m = min(rng.uniform(25, 220), 0.6 / max(abs(segment_curvature), 1e-9))
        segment_curvature *= -1 if abs(heading + segment_curvature * length_m) > 0.6 else 1
        curvature[z >= start_m] = segment_curvature
        start_m = start_m + length_m
        heading = heading + segment_curvature * length_m
    angle = np.cumsum(np.convolve(curvature, np.ones(21) / 21, "same")) * STEP_M
    x = np.cumsum(np.tan(np.tanh(angle - np.interp(0, z, angle)))) * STEP_M
    return x - np.interp(0, z, x)


def compute_s_curve(distance_m: Array, radius_m: float, slope: float, shift_m: float) -> tuple[Array, float]:
    """Returns the lateral offset along a curve, a straight and a reverse curve, and their total length."""
    slope = min(slope, math.sqrt(shift_m / radius_m))
    arc_m = slope * radius_m
    length_m = slope * radius_m + shift_m / slope

    def compute_ramp(along_m: Array) -> Array:
        return along_m.clip(0, arc_m) ** 2 / (2 * radius_m) + (along_m - arc_m).clip(0) * slope

    return compute_ramp(distance_m) - compute_ramp(distance_m - (length_m - arc_m)), length_m


def _add_junction(rng: RandomGenerator, layout: Layout, start_m: float, ladder_probability: float) -> None:
    z = layout.z_m
    lanes = layout.lanes
    radius_m = rng.log_uniform(110, 900) if rng.bernoulli(0.85) else rng.log_uniform(30, 110)
    slope = rng.uniform(1.4, 2.1) / math.sqrt(radius_m)
    lane_index = min(range(len(lanes)), key=lambda i: abs(layout.lines[lanes[i]].offset_m[0]) * rng.random() ** 2)
    lane = lanes[lane_index]
    side = rng.sample_sign()
    base_m = layout.lines[lane].offset_m
    if rng.bernoulli(0.1):
        _add_diamond(rng, layout, lane, start_m + 15, side * rng.uniform(0.11, 0.35))
    elif 0 <= lane_index + side < len(lanes):
        other = lanes[lane_index + side]
        shift_m, length_m = compute_s_curve(
            z - start_m, radius_m, slope, abs(layout.lines[other].offset_m[0] - base_m[0])
        )
        kind = rng.choose_weighted(facing=55, trailing=35, scissors=10)
        if kind != "trailing":
            layout.add_line(Line(base_m + side * shift_m, start_m, start_m + length_m, lane, other))
        if kind != "facing":
            advance_m = rng.uniform(0, length_m * 0.7) if kind == "trailing" else 0
            shift_m = np.interp(z + advance_m, z, shift_m)
            trailing_start_m = start_m - advance_m
            layout.add_line(
                Line(
                    layout.lines[other].offset_m - side * shift_m,
                    trailing_start_m,
                    trailing_start_m + length_m,
                    other,
                    lane,
                )
            )
    else:
        _add_sidings(rng, layout, lane, start_m, side, radius_m, slope, ladder_probability)


def _add_sidings(
    rng: RandomGenerator,
    layout: Layout,
    lane: int,
    start_m: float,
    side: int,
    radius_m: float,
    slope: float,
    ladder_probability: float,
) -> None:
    """Adds an outward branch, and sometimes a ladder of further branches from it."""
    z = layout.z_m
    direction = 1 if rng.bernoulli(0.62) else -1
    toe_m = start_m if direction > 0 else start_m + rng.uniform(5, 35)
    diverges = False
    for _ in range(
        rng.choices([1, 2, 3], [1 - ladder_probability, ladder_probability * 7 / 9, ladder_probability * 2 / 9])[0]
    ):
        diverges = diverges or rng.bernoulli(0.4)
        angle = slope * rng.uniform(1, 3) if diverges else slope
        shift_m, _ = compute_s_curve(
            direction * (z - toe_m), radius_m, min(angle, 0.6), 200 if diverges else rng.uniform(4, 6)
        )
        offset_m = layout.lines[lane].offset_m + side * shift_m
        lane = layout.add_line(
            Line(offset_m, toe_m, z[-1], leaves=lane) if direction > 0 else Line(offset_m, z[0], toe_m, joins=lane)
        )
        if rng.bernoulli(0.3):
            # The through track takes part or all of the curve, as in a Y switch.
            layout.spine_m = layout.spine_m - side * rng.choice((0.5, 1.0)) * shift_m
        toe_m += direction * slope * radius_m * rng.uniform(1.2, 1.8)


def _add_diamond(rng: RandomGenerator, layout: Layout, lane: int, center_m: float, slope: float) -> None:
    z = layout.z_m
    base_m = layout.lines[lane].offset_m
    crossing_line = layout.add_line(Line(base_m + slope * (z - center_m), z[0], z[-1]))
    if abs(slope) < 0.18 and rng.bernoulli(0.5):
        half_length_m = rng.uniform(8, 12)
        slip_m = slope * (z - center_m + half_length_m).clip(0) ** 2 / (4 * half_length_m)
        layout.add_line(Line(base_m + slip_m, center_m - half_length_m, center_m + half_length_m, lane, crossing_line))
        if rng.bernoulli(0.6):
            layout.add_line(
                Line(
                    layout.lines[crossing_line].offset_m - slip_m,
                    center_m - half_length_m,
                    center_m + half_length_m,
                    crossing_line,
                    lane,
                )
            )
