"""Extends a branch along its trunk to the switch's toe, since the maps show both tracks as one ridge there."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from railpath.postprocessing.config import DecoderConfig
from railpath.postprocessing.contacts import Contact
from railpath.postprocessing.line_set import LineSet
from railpath.structures.arrays import Array
from railpath.structures.centerline import JUNCTION_MARK, Centerline


class Toe(NamedTuple):
    point: complex
    contact: Contact
    is_branch_straighter: bool


def extend_to_toe(extended: list[Centerline], lines: LineSet, contact: Contact) -> Toe | None:
    """Extends the contact's branch in `extended`, which holds `lines` with the changes of earlier calls.

    Returns None if the trunk leaves the image, or ends before the two tracks have merged.
    """
    metric, config, divergence = lines.metric, lines.config, contact.divergence
    to_endpoint = 1 if contact.endpoint % 2 else -1
    branch = extended[contact.branch][::to_endpoint]
    branch = branch[: max(len(branch) - contact.branch_index, 2)]
    trunk = extended[contact.trunk][:: contact.heading]
    start = int(abs(trunk.points - lines.lines[contact.trunk].points[contact.trunk_index]).argmin())
    arc_gauges = metric.compute_arc_gauges(trunk[start:])
    toe_gauges = _locate_toe(trunk.marks[start:, JUNCTION_MARK], arc_gauges, divergence.toe_gauges, config)
    has_merged = (divergence.intersection_gauges - arc_gauges[-1]) * divergence.slope < config.merged_gauges
    if has_merged and len(arc_gauges) > 1 and not lines.is_at_border[contact.stem_endpoint]:
        # Where the trunk is occluded before the toe, its last visible point stands for the toe.
        toe_gauges = min(toe_gauges, arc_gauges[-2])
    count = min(int(arc_gauges.searchsorted(toe_gauges)) + 1, len(arc_gauges))
    shared = trunk[start : start + count]

    direction = trunk.points[min(start + 3, len(trunk) - 1)] - trunk.points[max(start - 3, 0)] + 1e-9
    offset_px = contact.offset_gauges[divergence.first_probe] * branch.gauge_px[-1]
    offset = offset_px * metric.compute_gauge_direction(direction * contact.heading)
    taper = np.maximum(1 - arc_gauges[:count] / max(toe_gauges, 1e-9), 0) ** 2
    offsets = offset * taper * metric.compute_magnification(shared)
    if abs(contact.offset_gauges[0]) < config.merged_gauges or not contact.is_resolved[0]:
        # Beyond the branch's endpoint the ridge ran between both tracks, so the trunk moves to its own side.
        merged_from = abs(contact.projections.item(0) - contact.trunk_index)
        points = trunk.points.copy()
        points[start : start + count] -= offsets * np.minimum(np.arange(count) / (merged_from + 1), 1) / 2
        trunk = replace(trunk, points=points)
        extended[contact.trunk] = trunk[:: contact.heading]
        shared = trunk[start : start + count]
    extension = replace(shared, points=shared.points + offsets)
    branch = Centerline.concatenate([branch, extension[1:]])
    extended[contact.branch] = branch[::to_endpoint]

    toe_index = start + count - 1
    # Where two tracks still converge at the border, the JUNCTION map peaks there.
    is_at_border = metric.is_near_border(trunk.points[toe_index : toe_index + 1], config.toe_border_px).item()
    if is_at_border or not 0 < toe_index < len(trunk) - 1:
        return None
    is_straighter = _is_straighter(trunk[toe_index:], branch[::-1], trunk[toe_index::-1], lines)
    return Toe(trunk.points.item(toe_index), contact, is_straighter)


def _locate_toe(heights: Array, arc_gauges: Array, expected_gauges: float, config: DecoderConfig) -> float:
    """Returns the position of the JUNCTION peak in `heights` near `expected_gauges`, or else `expected_gauges`."""
    posterior = heights * np.exp(-0.5 * ((arc_gauges - expected_gauges) / config.toe_sigma_gauges) ** 2)
    if posterior.max() < config.min_junction_height:
        return expected_gauges
    weights = np.maximum(posterior - posterior.max() / 2, 0)
    return float(weights @ arc_gauges / weights.sum())


def _is_straighter(stem: Centerline, leg: Centerline, other_leg: Centerline, lines: LineSet) -> bool:
    """Returns True if `leg` continues `stem` with a smaller turn than `other_leg`. All three start at the toe."""
    stem_arc, leg_arc, other_arc = map(lines.metric.compute_arc_gauges, (stem, leg, other_leg))
    distance_gauges = min(lines.config.straightness_gauges, leg_arc[-1], other_arc[-1])
    toe = stem.points[0]
    heading = toe - np.interp(lines.config.straightness_gauges, stem_arc, stem.points) + 1e-9
    turn_rad = np.angle((np.interp(distance_gauges, leg_arc, leg.points) - toe) / heading)
    other_turn_rad = np.angle((np.interp(distance_gauges, other_arc, other_leg.points) - toe) / heading)
    return bool(abs(turn_rad) < abs(other_turn_rad))
