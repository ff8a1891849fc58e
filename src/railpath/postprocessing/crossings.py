"""Finds where two lines meet away from their endpoints: crossings and tangent contacts."""

from collections import defaultdict
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from railpath.geometry.proximity import find_pairs_among
from railpath.postprocessing.contacts import Contact
from railpath.postprocessing.line_set import LineSet

CHORD_POINTS = 6


class Crossing(NamedTuple):
    point: complex
    lines: tuple[int, int]


class ChordPairs:
    """The lines as chords of CHORD_POINTS steps, in nearby pairs that belong to different lines."""

    def __init__(self, lines: LineSet) -> None:
        self.lines = lines
        spans = zip(lines.first_indices, lines.last_indices)
        starts = np.concatenate([np.arange(first, last, CHORD_POINTS) for first, last in spans])
        line = lines.line_indices[starts]
        origin = lines.joined.points[starts]
        chord = lines.joined.points[np.minimum(starts + CHORD_POINTS, lines.last_indices[line])] - origin + 1e-9
        pairs = np.array(find_pairs_among(origin + chord / 2, abs(chord).max()))
        first, second = pairs[:, line[pairs[0]] != line[pairs[1]]]
        self.start = starts[first]
        self.line_pairs = np.array([line[first], line[second]]).T
        self.origin = origin[first]
        self.chord = chord[first]
        # The ends of the second chord, in coordinates in which the first runs from 0 to 1.
        self.other_start = (origin[second] - self.origin) / self.chord
        self.other_stop = self.other_start + chord[second] / self.chord

    @cached_property
    def crossings(self) -> list[Crossing]:
        start = self.other_start
        stop = self.other_stop
        changes_side = ((start.imag < 0) != (stop.imag < 0)).nonzero()[0]
        by_lines = defaultdict(list)
        for pair in sorted(changes_side.tolist(), key=self.start.item):
            fraction = start[pair].imag / (start[pair].imag - stop[pair].imag)
            position = (start[pair] + fraction * (stop[pair] - start[pair])).real
            if 0 <= position < 1:
                line, other = self.line_pairs[pair].tolist()
                point = complex(self.origin[pair] + position * self.chord[pair])
                by_lines[line, other].append(Crossing(point, (line, other)))
        return [crossing for group in by_lines.values() for crossing in self._merge_crossings(group)]

    def _merge_crossings(self, group: list[Crossing]) -> list[Crossing]:
        """Unresolved lines may intersect repeatedly. Such a cluster is one crossing if its count is odd, else none."""
        line, other = (self.lines.lines[index] for index in group[0].lines)
        clusters = [group[:1]]
        for previous, crossing in pairwise(group):
            center = sum(int(abs(line.points - each.point).argmin()) for each in (previous, crossing)) // 2
            distance_gauges = abs(other.points - line.points[center]).min() / line.gauge_px[center]
            if distance_gauges > self.lines.config.duplicate_gauges:
                clusters.append([])
            clusters[-1].append(crossing)
        return [cluster[len(cluster) // 2] for cluster in clusters if len(cluster) % 2]

    def find_tangent_contacts(self, contacts: list[Contact]) -> list[tuple[int, int, int]]:
        """Returns (line, point index, other line) where two lines touch, but neither cross nor have a contact."""
        lines = self.lines
        normal_fraction = abs((lines.metric.compute_gauge_direction(self.chord) / np.sign(self.chord)).imag)
        width_px = lines.joined.gauge_px[self.start] * normal_fraction
        distance_gauges = abs(self.other_start.imag * self.chord) / (width_px + 1e-9)
        close = ((distance_gauges < lines.config.tangent_gauges) & (abs(self.other_start.real - 0.5) < 0.6)).nonzero()[
            0
        ]
        if not len(close):
            return []
        known = {frozenset((contact.branch, contact.trunk)) for contact in contacts}
        known |= {frozenset(crossing.lines) for crossing in self.crossings}
        tangent_contacts = []
        for pair in close[distance_gauges[close].argsort()].tolist():
            line, other = self.line_pairs[pair].tolist()
            index = self.start.item(pair) + round(self.other_start.item(pair).real * CHORD_POINTS)
            index -= lines.first_indices.item(line)
            if frozenset((line, other)) not in known and self._is_tangent(line, index, other):
                known.add(frozenset((line, other)))
                tangent_contacts.append((line, index, other))
        return tangent_contacts

    def _is_tangent(self, line: int, index: int, other: int) -> bool:
        """Confirms a contact with the metric, since in the cab view one chord can span many gauges of track."""
        lines = self.lines
        if not CHORD_POINTS < index < len(lines.lines[line]) - CHORD_POINTS:
            return False
        nearby = lines.lines[line][index - 2 : index + 3]
        offset_px = lines.metric.project_points(lines.lines[other].points, nearby.points).offset_px
        return bool((abs(offset_px) < lines.config.tangent_gauges * nearby.gauge_px).any())

    def find_true_crossings(self, switches: list[Contact]) -> list[Crossing]:
        """Returns `crossings` without those where the branch of a switch only overshoots its trunk."""

        def is_overshoot(switch: Contact, crossing: Crossing) -> bool:
            if {switch.branch, switch.trunk} != set(crossing.lines):
                return False
            has_diverged = switch.offset_gauges * switch.side > self.lines.config.duplicate_gauges
            crossing_index = abs(self.lines.get_line_from(switch.endpoint).points - crossing.point).argmin()
            return bool(crossing_index <= switch.probes[has_diverged.argmax()])

        return [each for each in self.crossings if not any(is_overshoot(switch, each) for switch in switches)]
