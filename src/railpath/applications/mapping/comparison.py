"""Compares a mapped network with a reference, within the area that both cover."""

import math
import os
from collections import Counter
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

import numpy as np
import shapely
from scipy.optimize import linear_sum_assignment

from railpath.applications.mapping.alignment import AlignedReference, align_reference
from railpath.applications.mapping.apls import compute_path_similarities
from railpath.applications.mapping.samples import concatenate_points
from railpath.applications.mapping.verification import MapEvidence, verify_runs
from railpath.geospatial.reference_graph import compute_heading
from railpath.geospatial.reference_regions import crop_geometry, project_geometry
from railpath.geospatial.site import Site, to_line_string
from railpath.geospatial.site_features import SIMPLIFY_TOLERANCE_M
from railpath.io.gis.features import select_output_crs, write_layers
from railpath.io.gis.layers import GeometryType, Layer, Properties
from railpath.io.gis.reference import Reference
from railpath.io.gis.styles import build_style
from railpath.structures.arrays import Points
from railpath.structures.graph import TrackGraph

SAME_M = 1.0
"""Tracks within this distance match."""
SHIFTED_M = 3.0
"""Less than the distance between two tracks."""
MIN_CHANGE_LENGTH_M = 3.0
MAX_HIDDEN_LENGTH_M = 300.0
"""Track that continues a hidden end of the reference may have been there before, up to this distance."""
SWITCH_ALONG_M, SWITCH_ACROSS_M = 10.0, 2.0
"""A toe is imprecise along the track, where the two lines diverge by only a few centimetres a metre."""
SLIP_TOE_DISTANCE_M = 10.0
SWITCH_TO_CHANGE_M = 40.0
"""A switch appears or disappears with its branch, which differs from the main line within this distance of the toe."""
LOCATION_FIELDS: dict[str, type] = {"reference_id": str, "line": str, "km": float, "offset_m": float}
TRACK_FIELDS = {"change": str, "length_m": float, "shift_m": float, **LOCATION_FIELDS}
SWITCH_FIELDS = {"change": str, "railway": str, **LOCATION_FIELDS}
CHANGE_COLORS = {"missing": "#ff4632", "new": "#6eff6e", "shifted": "#ffd600"}


def _create_layer(name: str, geometry_type: GeometryType, fields: dict[str, type], is_auxiliary: bool = False) -> Layer:
    style = build_style(geometry_type, "change", {} if is_auxiliary else CHANGE_COLORS)
    return Layer(name, geometry_type, fields, style=style, is_auxiliary=is_auxiliary)


@dataclass
class Comparison:
    """The result of `TrackMap.compare`."""

    totals: Counter = field(default_factory=Counter)
    """Lengths and counts, which can be summed over several comparisons."""
    tracks: Layer = field(default_factory=lambda: _create_layer("tracks", "LineString", TRACK_FIELDS))
    switches: Layer = field(default_factory=lambda: _create_layer("switches", "Point", SWITCH_FIELDS))
    unverified_tracks: Layer = field(
        default_factory=lambda: _create_layer("unverified_tracks", "LineString", TRACK_FIELDS, is_auxiliary=True)
    )
    """Stretches that differ where one of the two maps could not see the track clearly. They are not changes."""
    unverified_switches: Layer = field(
        default_factory=lambda: _create_layer("unverified_switches", "Point", SWITCH_FIELDS, is_auxiliary=True)
    )
    """Switches that only one map has, with no changed track beside them."""
    shift_m: complex = 0j
    """The overall displacement of the map from the reference, as east + i × north. Of several sites, the largest."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The number of the reference's features that were not compared, by reason."""

    @property
    def figures(self) -> dict[str, float | None]:
        """Each precision and recall, APLS, the kilometres of each kind of change, and the overall shift.

        A figure is None if its denominator is 0, such as the switch recall on a line without switches.
        """
        shifts_m = {"": abs(self.shift_m), "_east": self.shift_m.real, "_north": self.shift_m.imag}
        return compute_figures(self.totals) | {
            f"overall_shift{axis}_m": round(value, 2) for axis, value in shifts_m.items()
        }

    def save(self, file: str | os.PathLike[str], crs: str | None = None) -> None:
        """Writes the changes to `file`, in any format of a map or as .csv. `crs` is the output CRS."""
        layers = [self.tracks, self.switches, self.unverified_tracks, self.unverified_switches]
        write_layers(Path(file), layers, self.figures, crs or select_output_crs(Path(file), layers, None))


def compare_networks(sites: list[Site], reference: Reference, candidates: Layer | None = None) -> Comparison:
    """Removes the overall shift of each site from `reference`, and compares what is left.

    `candidates` holds the lines that the survey of `sites` detected but rejected.
    """
    comparison = Comparison(skipped=reference.skipped + Counter({"tunnels": len(reference.tunnels)}))
    for site in sites:
        aligned = align_reference(site, reference)
        survey_candidates, reference_candidates = (
            project_geometry(crop_geometry(layer.geometries if layer else [], site.plane, site.area), site.plane)
            for layer in (candidates, reference.candidates)
        )
        survey_evidence = MapEvidence(aligned.survey_samples, survey_candidates, is_survey=bool(site.window_results))
        reference_evidence = MapEvidence(aligned.samples, aligned.apply_shift(reference_candidates))
        comparison.shift_m = max(comparison.shift_m, aligned.shift_m, key=abs)
        changed_points_m = _compare_tracks(comparison, aligned, survey_evidence, reference_evidence)
        _compare_switches(comparison, aligned, changed_points_m)
        for name, graphs in {"found": (site.graph, aligned.graph), "recorded": (aligned.graph, site.graph)}.items():
            similarities = compute_path_similarities(*graphs, SAME_M)
            comparison.totals.update({f"{name}_paths": len(similarities), f"{name}_similarity": similarities.sum()})
    return comparison


def compute_figures(totals: Counter) -> dict[str, float | None]:
    """Returns the figures of `Comparison.totals`, or of their sum over several comparisons."""

    def compute_ratio(numerator: str, denominator: str) -> float | None:
        return round(float(totals[numerator] / totals[denominator]), 3) if totals[denominator] else None

    similarities = [compute_ratio(f"{name}_similarity", f"{name}_paths") for name in ("found", "recorded")]
    forward, backward = (similarity or 0 for similarity in similarities)
    apls = round(2 * forward * backward / (forward + backward or 1), 3)
    kinds = ("recorded", "missing", "new", "shifted", "unverified")
    return {
        "length_precision": compute_ratio("right_m", "found_m"),
        "length_recall": compute_ratio("covered_m", "recorded_m"),
        "switch_precision": compute_ratio("same_switches", "found_switches"),
        "switch_recall": compute_ratio("same_switches", "recorded_switches"),
        "apls": None if similarities == [None, None] else apls,
        **{f"{kind}_km": round(float(totals[f"{kind}_m"]) / 1000, 3) for kind in kinds},
    }


def _compare_tracks(
    comparison: Comparison, aligned: AlignedReference, survey_evidence: MapEvidence, reference_evidence: MapEvidence
) -> dict[str, Points]:
    """Adds the totals and stretches to `comparison`. Returns the points of the verified changes of each kind."""
    survey, reference = aligned.survey_samples, aligned.samples
    is_compared = aligned.covers(survey.points)
    is_survey_only = is_compared & (reference.find_nearest(survey.points)[0] > SAME_M)
    is_reference_only = survey.find_nearest(reference.points)[0] > SAME_M
    covered_m = reference.steps_m @ ~is_reference_only
    # A duplicated line does not count twice.
    correct_m = min(survey.steps_m @ (is_compared & ~is_survey_only), covered_m)
    comparison.totals.update(found_m=survey.steps_m @ is_compared, right_m=correct_m)
    comparison.totals.update(recorded_m=reference.steps_m.sum(), covered_m=covered_m)
    # A shift leaves both sides unmatched. So a missing branch is not taken for its main line, shifted.
    shifts_m, nearest = reference.find_nearest(survey.points, is_reference_only)
    reverse_shifts_m, _ = survey.find_nearest(reference.points, is_survey_only)
    changes = {
        "missing": (reference_evidence, survey_evidence, is_reference_only & (reverse_shifts_m > SHIFTED_M)),
        "new": (survey_evidence, reference_evidence, is_survey_only & (shifts_m > SHIFTED_M)),
        "shifted": (survey_evidence, reference_evidence, is_survey_only & (shifts_m <= SHIFTED_M)),
    }
    changed_points_m = {}
    for change, (present, absent, mask) in changes.items():
        samples = present.samples
        runs = samples.find_runs(mask, MIN_CHANGE_LENGTH_M)
        # A tunnel or a forest can hide any length of track from this survey.
        are_verified = verify_runs(runs, present, absent, math.inf if change == "missing" else MAX_HIDDEN_LENGTH_M)
        if change == "shifted":
            # A line that the reference only inferred has no exact position.
            are_verified &= np.array([np.median(reference.scores[nearest[run]]) > 0 for run in runs], bool)
        changed_points_m[change] = concatenate_points([samples.points[run] for run in compress(runs, are_verified)])
        for run, is_verified in zip(runs, are_verified):
            length_m = float(samples.steps_m[run].sum())
            comparison.totals.update({f"{change}_m" if is_verified else "unverified_m": length_m})
            shift_m = round(float(np.median(shifts_m[run])), 2) if change == "shifted" else None
            properties: Properties = {"change": change, "length_m": round(length_m, 1), "shift_m": shift_m}
            layer = comparison.tracks if is_verified else comparison.unverified_tracks
            _add_stretch(layer, aligned, samples.points[run], properties)
    return changed_points_m


def _add_stretch(layer: Layer, aligned: AlignedReference, points_m: Points, properties: Properties) -> None:
    vertices_m = shapely.get_coordinates(to_line_string(points_m).simplify(SIMPLIFY_TOLERANCE_M)) @ (1, 1j)
    location = aligned.describe_location(points_m[len(points_m) // 2])
    layer.add(aligned.to_degrees(vertices_m), properties | location)


def _compare_switches(comparison: Comparison, aligned: AlignedReference, changed_points_m: dict[str, Points]) -> None:
    survey_toes, _ = _list_toes(aligned.survey_samples.graph)
    survey_toes = survey_toes[aligned.covers(survey_toes)]
    reference_toes, headings = _list_toes(aligned.graph)
    # (survey, reference), with the real part along the reference's track.
    offsets_m = (survey_toes[:, None] - reference_toes) / headings
    is_near = (abs(offsets_m.real) <= SWITCH_ALONG_M) & (abs(offsets_m.imag) <= SWITCH_ACROSS_M)
    pairs = [pair for pair in zip(*linear_sum_assignment(np.where(is_near, abs(offsets_m), 1e6))) if is_near[pair]]
    counts = {"same_switches": len(pairs), "found_switches": len(survey_toes), "recorded_switches": len(reference_toes)}
    comparison.totals.update(counts)
    for side, (change, toes) in enumerate({"new": survey_toes, "missing": reference_toes}.items()):
        for toe in np.delete(toes, [pair[side] for pair in pairs]):
            is_verified = (abs(changed_points_m[change] - toe) <= SWITCH_TO_CHANGE_M).any()
            layer = comparison.switches if is_verified else comparison.unverified_switches
            properties = {"change": change, "railway": "switch"} | aligned.describe_location(toe)
            layer.add(aligned.to_degrees(np.array([toe]))[0], properties)


def _list_toes(graph: TrackGraph) -> tuple[Points, Points]:
    """Returns the position and the heading of each switch toe.

    One map may draw a slip as one node and the other as curves with toes, so a slip counts as its toes.
    """
    toes = []
    for node in graph.nodes:
        if node.kind == "switch":
            toes.append((node.point, compute_heading(node.legs[0])))
        elif node.kind == "crossing":
            headings = [compute_heading(leg) for pair in node.turning for leg in pair]
            toes += [(node.point + SLIP_TOE_DISTANCE_M * heading, heading) for heading in headings]
    positions, toe_headings = np.array(toes, complex).reshape(-1, 2).T
    return positions.copy(), toe_headings.copy()
