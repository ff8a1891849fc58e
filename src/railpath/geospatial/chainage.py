"""Linear referencing: the line name and kilometre value of a position, and of each track of a map."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from railpath.geospatial.line_snapping import compute_distances_m
from railpath.geospatial.site import compute_length_m, to_line_string
from railpath.geospatial.site_features import KM_DECIMALS, SiteFeatures
from railpath.io.gis.columns import POSITION_COLUMNS, get_value, parse_km
from railpath.io.gis.plane import Plane
from railpath.io.gis.reference import TrackLine, TrackPoint
from railpath.structures.arrays import Array, Indices, Mask, Points, to_pairs
from railpath.structures.graph import Edge, Walk, concatenate_walk

MAX_OFFSET_M = 30.0
"""A track within this distance of a line with chainage takes its kilometre values from that line."""
SAMPLE_STEP_M, END_SAMPLE_COUNT = 2.0, 15
MILESTONE_OFFSETS_M = (15.0, 1.0)
"""The milestones beside a track are tried first. If they belong to several lines, only those on the track are used."""
MAX_SCALE_ERROR = 0.25
"""The difference between two milestones may deviate from the distance between them by this fraction."""


class Locations(NamedTuple):
    """Each array has one value per queried point."""

    line_indices: Indices
    km: Array
    offsets_m: Array
    """The distance from the line. It is positive to the right, looking towards increasing kilometres."""
    is_beside: Mask
    """False for a point beyond an end of its line."""


class ChainageIndex:
    """Finds the nearest line that has chainage."""

    def __init__(self, lines: Sequence[TrackLine], plane: Plane) -> None:
        self.lines = [line for line in lines if line.start_km is not None]
        self._tree = shapely.STRtree([to_line_string(plane.to_metres(line.degrees)) for line in self.lines])
        self._chainage_km = np.array([(line.start_km, line.end_km) for line in self.lines], float)

    def locate_points(self, points_m: Points) -> Locations:
        """Requires at least one line."""
        points = shapely.points(to_pairs(points_m))
        (_, indices), distances_m = self._tree.query_nearest(points, return_distance=True, all_matches=False)
        lines = self._tree.geometries[indices]
        fractions = shapely.line_locate_point(lines, points, normalized=True)
        start_km, end_km = self._chainage_km[indices].T
        before, after = (
            shapely.get_coordinates(
                shapely.line_interpolate_point(lines, (fractions + step).clip(0, 1), normalized=True)
            )
            @ (1, 1j)
            for step in (-1e-5, 1e-5)
        )
        directions = np.where(end_km < start_km, before - after, after - before)
        sides = np.where(((points_m - before) * directions.conjugate()).imag > 0, -1, 1)
        is_beside = (fractions > 0) & (fractions < 1)
        return Locations(indices, start_km + fractions * (end_km - start_km), sides * distances_m, is_beside)


def transfer_chainage(
    features: SiteFeatures, index: ChainageIndex, edges: Sequence[Edge], shift_m: complex = 0
) -> None:
    """Sets `line`, `start_km` and `end_km` of `edges` that run beside a line of `index`.

    The other unnamed edges lose their chainage, so that `extend_chainage` can continue the new one.
    `shift_m` is the displacement of `features` from the lines of `index`.
    """
    for edge in edges:
        properties = features.lines[edge].properties
        estimate = _estimate_chainage(edge.line.points - shift_m, index) if index.lines else None
        if estimate:
            line_name, start_km, end_km = estimate
            properties.update(line=line_name or properties["line"], start_km=start_km, end_km=end_km)
        elif not properties["line"]:
            properties.update(start_km=None, end_km=None)


def _estimate_chainage(points_m: Points, index: ChainageIndex) -> tuple[str | None, float, float] | None:
    distances_m = compute_distances_m(points_m)
    length_m = distances_m[-1]
    sample_count = max(round(length_m / SAMPLE_STEP_M), 3)
    samples_m = (np.arange(sample_count) + 0.5) * length_m / sample_count
    locations = index.locate_points(np.interp(samples_m, distances_m, points_m))
    # Unnamed lines each have their own chainage.
    groups = np.array(
        [index.lines[line_index].line_name or line_index for line_index in locations.line_indices], object
    )
    is_usable = locations.is_beside & (abs(locations.offsets_m) <= MAX_OFFSET_M)
    if not is_usable.any():
        return None
    group, group_size = Counter(groups[is_usable]).most_common(1)[0]
    if group_size < 2:
        return None
    is_usable &= groups == group
    samples_m, km = samples_m[is_usable], locations.km[is_usable]
    km_per_m = np.median(np.diff(km) / np.diff(samples_m))
    # A line that crosses the track has no chainage along it.
    if abs(km_per_m) < 0.5 / 1000:
        return None
    start_km = np.median((km - km_per_m * samples_m)[:END_SAMPLE_COUNT])
    end_km = np.median((km + km_per_m * (length_m - samples_m))[-END_SAMPLE_COUNT:])
    return group if isinstance(group, str) else None, _round_km(start_km), _round_km(end_km)


def list_edges_without_chainage(features: SiteFeatures) -> list[Edge]:
    return [edge for edge, feature in features.lines.items() if feature.properties["start_km"] is None]


def apply_milestones(features: SiteFeatures, points: Sequence[TrackPoint]) -> None:
    """Interpolates missing chainage along each track that passes two or more milestones."""
    values_km = [parse_km(get_value(point.properties, *POSITION_COLUMNS)) for point in points]
    milestones = [
        (point.degrees, km) for point, km in zip(points, values_km) if point.tag == "milestone" and km is not None
    ]
    if len(milestones) < 2:
        return
    tree = shapely.STRtree(
        shapely.points(to_pairs(features.plane.to_metres(np.array([degrees for degrees, _ in milestones]))))
    )
    milestones_km = np.array([km for _, km in milestones])
    for walk in features.graph.iterate_tracks():
        track = to_line_string(concatenate_walk(walk).points)
        for max_offset_m in MILESTONE_OFFSETS_M:
            nearby = tree.query(track, "dwithin", max_offset_m)
            # Parallel tracks each have a milestone with the same value.
            km, first_indices = np.unique(milestones_km[nearby], return_index=True)
            positions_m = shapely.line_locate_point(track, tree.geometries[nearby[first_indices]])
            scales = np.diff(positions_m) / np.diff(km) / 1000
            if len(scales) and (abs(scales * np.sign(scales[0]) - 1) <= MAX_SCALE_ERROR).all():
                order = positions_m.argsort()
                bounds_m = _compute_leg_bounds_m(walk)
                overhang_m = bounds_m - bounds_m.clip(positions_m.min(), positions_m.max())
                bounds_km = np.interp(bounds_m, positions_m[order], km[order]) + np.sign(scales[0]) * overhang_m / 1000
                _set_missing_chainage(features, walk, bounds_km)
                break


def extend_chainage(features: SiteFeatures, is_survey: bool = False) -> None:
    """Fills missing chainage by continuing it along each track. A track that has none starts at 0.

    It starts at its western end if `is_survey`, and otherwise follows the direction in which it was drawn.
    """
    for walk in features.graph.iterate_tracks():
        if is_survey and walk[0].node.point.real > walk[-1].reversed.node.point.real:
            walk = [leg.reversed for leg in reversed(walk)]
        bounds_m = _compute_leg_bounds_m(walk)
        rows = [features.lines[leg.edge].properties for leg in walk]
        known_indices = [index for index, row in enumerate(rows) if row["start_km"] is not None]
        if not known_indices:
            _set_missing_chainage(features, walk, bounds_m / 1000)
            continue
        for index in set(range(len(walk))) - set(known_indices):
            nearest = min(known_indices, key=lambda known_index: abs(known_index - index))
            entry_km, exit_km = (rows[nearest]["start_km"], rows[nearest]["end_km"])[
                :: 1 if walk[nearest].forward else -1
            ]
            anchor_km, anchor_m = (exit_km, bounds_m[nearest + 1]) if index > nearest else (entry_km, bounds_m[nearest])
            bounds_km = anchor_km + (bounds_m[index : index + 2] - anchor_m) / (1000 if exit_km >= entry_km else -1000)
            _set_missing_chainage(features, walk[index : index + 1], bounds_km)
            rows[index]["line"] = rows[index]["line"] or rows[nearest]["line"]


def _compute_leg_bounds_m(walk: Walk) -> Array:
    return np.cumsum([0, *(compute_length_m(leg.edge) for leg in walk)])


def _set_missing_chainage(features: SiteFeatures, walk: Walk, bounds_km: Array) -> None:
    for leg, entry_km, exit_km in zip(walk, bounds_km, bounds_km[1:]):
        properties = features.lines[leg.edge].properties
        if properties["start_km"] is None:
            start_km, end_km = (entry_km, exit_km) if leg.forward else (exit_km, entry_km)
            properties.update(start_km=_round_km(start_km), end_km=_round_km(end_km))


def _round_km(km: float) -> float:
    # Adding 0.0 turns -0.0 into 0.0.
    return round(float(km), KM_DECIMALS) + 0.0
