"""Edits the lines until each follows one track: removes duplicates, and separates diamonds from pairs of switches."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from railpath.postprocessing.contacts import Contact, find_contacts
from railpath.postprocessing.crossings import ChordPairs
from railpath.postprocessing.line_set import LineSet
from railpath.postprocessing.peaks import MIN_SEGMENT_POINTS
from railpath.structures.centerline import Centerline

MAX_ITERATIONS = 20
PX_PER_ITERATION = 2000
"""A line of a map can be far longer than an image, and adds one iteration for each such length."""


class GraphEdit(NamedTuple):
    """Replaces the lines with the indices `old` by the lines `new`."""

    old: set[int]
    new: list[Centerline]


class Intersections(NamedTuple):
    """All contacts and crossings of some lines."""

    lines: LineSet
    contacts: list[Contact]
    chord_pairs: ChordPairs | None


def find_intersections(lines: LineSet) -> Intersections:
    if len(lines) < 2:
        return Intersections(lines, [], None)
    return Intersections(lines, find_contacts(lines), ChordPairs(lines))


def resolve_junctions(lines: LineSet) -> Intersections:
    """Returns the edited lines with their intersections."""
    intersections = find_intersections(lines)
    for _ in range(MAX_ITERATIONS + int(lines.length_px.max() / PX_PER_ITERATION)):
        lines, contacts, chord_pairs = intersections
        edits = list(_remove_duplicates(lines, contacts)) or list(_resolve_diamonds(lines, contacts))
        if not edits and chord_pairs:
            edits = list(_split_tangent_contacts(chord_pairs, contacts))
        if not edits:
            break
        intersections = find_intersections(_apply_edits(lines, edits))
    return intersections


def _apply_edits(lines: LineSet, edits: list[GraphEdit]) -> LineSet:
    """At most one edit modifies a line. Several may depend on a line that they leave unchanged."""
    removed: set[int] = set()
    required: set[int] = set()
    added: list[Centerline] = []
    for edit in edits:
        unchanged = {index for index in edit.old if lines.lines[index] in edit.new}
        if removed.isdisjoint(edit.old) and required.isdisjoint(edit.old - unchanged):
            removed |= edit.old - unchanged
            required |= unchanged
            added += [line for line in edit.new if line not in (lines.lines[index] for index in unchanged)]
    kept = [line for index, line in enumerate(lines.lines) if index not in removed]
    return lines.replace_lines(kept + [line for line in added if len(line) > 1])


def _remove_duplicates(lines: LineSet, contacts: list[Contact]) -> Iterator[GraphEdit]:
    """Where two lines follow one track, removes that part of the branch, starting with the shortest branch."""
    config = lines.config
    for contact in sorted(contacts, key=lambda contact: lines.weighted_length_px[contact.branch]):
        coincident_count = int((abs(contact.offset_gauges) > config.coincident_gauges).argmax())
        if contact.is_duplicate:
            start = contact.probes.item(-1) + 1
        elif coincident_count >= MIN_SEGMENT_POINTS:
            start = contact.probes.item(coincident_count)
        else:
            continue
        old = {contact.branch, contact.trunk}
        trunk = lines.lines[contact.trunk]
        rest = lines.get_line_from(contact.endpoint)[start:]
        if len(rest) < MIN_SEGMENT_POINTS or lines.metric.compute_arc_gauges(rest)[-1] < config.min_remainder_gauges:
            yield GraphEdit(old, [trunk])
        elif contact.is_duplicate and contact.passes_trunk_end:
            yield GraphEdit(old, [_splice_lines(trunk, rest, contact.heading)])
        else:
            yield GraphEdit(old, [trunk, rest[::-1] if contact.endpoint % 2 else rest])


def _splice_lines(trunk: Centerline, rest: Centerline, heading: int) -> Centerline:
    """Extends `trunk` by the part of `rest` beyond its end, and preserves its direction."""
    trunk = trunk[::-heading]
    nearest = int(abs(rest.points - trunk.points.item(-1)).argmin())
    return trunk.bridge_to(rest[min(nearest + 1, len(rest) - 1) :])[::-heading]


def _split_tangent_contacts(chord_pairs: ChordPairs, contacts: list[Contact]) -> Iterator[GraphEdit]:
    """Both ridges changed tracks at a junction. Splitting one gives two ordinary contacts."""
    lines = chord_pairs.lines.lines
    for line, index, other in chord_pairs.find_tangent_contacts(contacts):
        yield GraphEdit({line, other}, [lines[line][:index], lines[line][index + 1 :], lines[other]])


def _resolve_diamonds(lines: LineSet, contacts: list[Contact]) -> Iterator[GraphEdit]:
    """A diamond resembles a trailing switch before a facing switch, but its tracks are merged for a shorter length."""
    by_trunk = defaultdict(list)
    for contact in contacts:
        if contact.is_converging and not lines.is_at_border[contact.endpoint]:
            by_trunk[contact.trunk].append(contact)
    for trunk, trunk_contacts in by_trunk.items():
        if len(trunk_contacts) < 2:
            continue
        arc_gauges = lines.metric.compute_arc_gauges(lines.lines[trunk])
        trunk_contacts.sort(key=lambda contact: (contact.trunk_index, -contact.heading))
        for entering, leaving in pairwise(trunk_contacts):
            if entering.heading < 0 or leaving.heading > 0 or entering.branch == leaving.branch:
                continue
            # Each index is accurate only to one point.
            merged_gauges = arc_gauges[max(leaving.trunk_index - 1, 0)] - arc_gauges[entering.trunk_index]
            expected_gauges = entering.divergence.intersection_gauges + leaving.divergence.intersection_gauges
            if merged_gauges <= lines.config.max_diamond_length_ratio * expected_gauges:
                yield GraphEdit({trunk, entering.branch, leaving.branch}, _cross_lines(lines, entering, leaving))


def _cross_lines(lines: LineSet, entering: Contact, leaving: Contact) -> list[Centerline]:
    """Returns the two tracks through a diamond."""
    trunk = lines.lines[entering.trunk]
    branch_before = lines.get_line_from(entering.endpoint)[entering.branch_index :][::-1]
    branch_after = lines.get_line_from(leaving.endpoint)[leaving.branch_index :]
    trunk_before = trunk[: entering.trunk_index + 1]
    trunk_after = trunk[leaving.trunk_index :]
    if entering.side != leaving.side:
        return [trunk_before.bridge_to(trunk_after), branch_before.bridge_to(branch_after)]
    # The trunk's ridge entered on one track and left on the other.
    return [trunk_before.bridge_to(branch_after), branch_before.bridge_to(trunk_after)]
