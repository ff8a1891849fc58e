"""Finds where the endpoint of a branch meets another line, its trunk, and measures how the two diverge."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from railpath.geometry.polylines import fit_weighted_line
from railpath.postprocessing.config import DecoderConfig
from railpath.postprocessing.line_set import LineSet
from railpath.structures.arrays import Array, Indices, Mask

PROBE_COUNT = 40
MIN_FITTED_PROBES = 5
"""In the distance, the whole curve of a switch spans only a few rows."""
MAX_PROBED_POINTS = 400


class Divergence(NamedTuple):
    """The first curve of a branch. Distances are measured back from the probe `first_probe`."""

    first_probe: int
    """The first probe that is resolved from the trunk."""
    slope: float
    intersection_gauges: float
    """Distance to where a straight branch would meet the trunk."""
    toe_gauges: float
    """Distance to the toe, where a parabola through the branch is tangent to the trunk."""


@dataclass(eq=False)
class Contact:
    endpoint: int
    trunk: int
    heading: int
    """1 if the branch arrives in the direction of the trunk's points, else -1."""
    probes: Indices
    """Points of the branch that project onto the trunk, counted from the endpoint."""
    projections: Indices
    """The trunk's point for each probe."""
    offset_gauges: Array
    """Signed."""
    is_resolved: Mask
    """Whether the maps can show two ridges at this offset."""
    arc_gauges: Array
    """From the endpoint to each probe."""
    score: Array
    stem_point_count: int
    """Number of the trunk's points beyond the endpoint."""
    passes_trunk_end: bool
    config: DecoderConfig

    @property
    def branch(self) -> int:
        return self.endpoint // 2

    @property
    def stem_endpoint(self) -> int:
        """The trunk's endpoint beyond the toe."""
        return 2 * self.trunk + (self.heading > 0)

    @cached_property
    def side(self) -> int:
        """The sign of the offset after the branch has diverged."""
        distance_gauges = abs(self.offset_gauges)
        probe = (distance_gauges >= min(distance_gauges.max(), 1)).argmax()
        return 1 if self.offset_gauges[probe] > 0 else -1

    @cached_property
    def _max_offset_gauges(self) -> float:
        return float((abs(self.offset_gauges) * self.is_resolved).max())

    @property
    def is_duplicate(self) -> bool:
        """Whether both lines follow the same track wherever they overlap."""
        return self._max_offset_gauges < self.config.duplicate_gauges

    @cached_property
    def divergence(self) -> Divergence:
        config = self.config
        offset_gauges = self.offset_gauges * self.side
        # Unresolved ridges are biased toward each other.
        first = int((self.is_resolved & (offset_gauges > 0)).argmax())
        last_offset_gauges = min(offset_gauges[first] + config.divergence_fit_gauges, offset_gauges.max())
        last = max(int((offset_gauges >= last_offset_gauges).argmax()), 1)
        first = min(first, max(last + 1 - MIN_FITTED_PROBES, 0))
        offset_gauges = np.maximum(offset_gauges[first : last + 1], 0)
        arc_gauges = self.arc_gauges[first : last + 1] - self.arc_gauges[first]
        values = np.array([offset_gauges, np.sqrt(offset_gauges)]).T
        (slope, root_slope), (intercept, root_intercept) = fit_weighted_line(arc_gauges, values, np.ones(len(values)))
        toe_gauges = min(max(root_intercept, 0) / max(root_slope, 1e-3), config.max_toe_distance_gauges)
        if not (self.score[~self.is_resolved] > config.confident_score).any():
            bounds_gauges = np.sqrt(2 * np.array(config.turnout_radii_gauges) * max(offset_gauges[0], 0.1))
            toe_gauges = min(max(toe_gauges, bounds_gauges[0]), bounds_gauges[1])
        return Divergence(first, slope, max(intercept, 0) / max(slope, 1e-3), toe_gauges + config.toe_bias_gauges)

    @cached_property
    def is_converging(self) -> bool:
        """Whether the branch would meet the trunk within max_toe_distance_gauges."""
        is_parallel = self._max_offset_gauges <= abs(self.offset_gauges).min() + self.config.min_divergence_gauges
        if self.is_duplicate or is_parallel:
            return False
        return self.divergence.slope > 0 and self.divergence.intersection_gauges <= self.config.max_toe_distance_gauges

    @property
    def is_switch(self) -> bool:
        if not self.is_converging:
            return False
        crosses_trunk = self.is_resolved[0] and -self.side * self.offset_gauges[0] > self.config.duplicate_gauges
        return not crosses_trunk and self.divergence.slope < self.config.max_switch_slope

    @property
    def branch_index(self) -> int:
        """The branch's first resolved point, counted from the endpoint."""
        return self.probes.item(self.divergence.first_probe)

    @property
    def trunk_index(self) -> int:
        """The projection of that point onto the trunk."""
        return self.projections.item(self.divergence.first_probe)


def find_contacts(lines: LineSet) -> list[Contact]:
    """Returns, in the order of the endpoints, each one's contact with the nearest line onto which it projects."""
    contacts = []
    for endpoint, neighbors in sorted(lines.find_neighbors().items()):
        measured = (_measure_contact(lines, endpoint, trunk, index) for trunk, index in neighbors.items())
        if contact := next(filter(None, measured), None):
            contacts.append(contact)
    return contacts


def _measure_contact(lines: LineSet, endpoint: int, trunk: int, nearest_index: int) -> Contact | None:
    config = lines.config
    branch = lines.get_line_from(endpoint)[:MAX_PROBED_POINTS]
    probes = _build_probes(len(branch))
    start = max(nearest_index - 2 * MAX_PROBED_POINTS, 0)
    trunk_points = lines.lines[trunk].points[start : nearest_index + 2 * MAX_PROBED_POINTS]
    projection = lines.metric.project_points(trunk_points, branch.points[probes])
    passes_trunk_end = bool(projection.is_beyond.any())
    count = int(projection.is_beyond.argmax()) if passes_trunk_end else len(probes)
    if count < 2:
        return None

    probes = probes[:count]
    gauge_px = branch.gauge_px[probes]
    offset_px = projection.offset_px[:count]
    margin_px = (abs(offset_px) - config.resolution_gauges * gauge_px) * projection.normal_fraction[:count]
    if lines.metric.along_rows:
        heading = 1 if endpoint % 2 else -1
    else:
        behind, ahead = trunk_points.take(projection.nearest[0] + (-3, 3), mode="clip")
        heading = 1 if ((ahead - behind) / lines.endpoints.direction[endpoint]).real > 0 else -1
    trunk_index = start + projection.nearest.item(0)
    return Contact(
        endpoint,
        trunk,
        heading,
        probes,
        projections=start + projection.nearest[:count],
        offset_gauges=offset_px / gauge_px,
        is_resolved=margin_px > config.resolution_px,
        arc_gauges=lines.metric.compute_arc_gauges(branch)[probes],
        score=branch.score[probes],
        stem_point_count=len(lines.lines[trunk]) - 1 - trunk_index if heading > 0 else trunk_index,
        passes_trunk_end=passes_trunk_end,
        config=config,
    )


@cache
def _build_probes(point_count: int) -> Indices:
    """Returns indices that are densest at the endpoint."""
    return np.unique((np.linspace(0, 1, PROBE_COUNT) ** 2 * (point_count - 1)).round().astype(np.intp))
