"""Decides whether a difference between two maps is a change, or lies where one of them could not see the track.

A change needs evidence on both sides: the track was clearly seen in one map, and the other shows no sign of it.
"""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from railpath.applications.mapping.samples import TrackSamples, concatenate_points
from railpath.geospatial.site import to_line_string
from railpath.structures.arrays import Mask, Points, to_pairs

MIN_CONFIDENT_SCORE = 0.5
SUFFICIENT_LENGTH_M = 20.0
"""A stretch needs evidence over half of its length, or over this length."""
CANDIDATE_DISTANCE_M = 1.0
OCCLUDER_RADIUS_M = 20.0
"""Whatever hides one track may hide another within this distance entirely, so that it has no hidden end."""
ADJACENT_M = 3.5
"""Stretches and ends within this distance adjoin. It is less than the distance between two tracks."""


@dataclass
class MapEvidence:
    """What one map saw, in the metres of the survey's plane."""

    samples: TrackSamples
    candidates: shapely.Geometry
    """Lines that looked like track, but were not accepted into the graph."""
    is_survey: bool = False
    """Whether the graph was detected. Its `border` ends near the imagery's edge may then be hidden ones too."""

    def list_hidden_ends(self) -> Points:
        end_kinds = ("hidden", "border") if self.is_survey else ("hidden",)
        return np.array([node.point for node in self.samples.graph.nodes if node.end_kind in end_kinds], complex)


def verify_runs(runs: list[slice], present: MapEvidence, absent: MapEvidence, max_hidden_length_m: float) -> Mask:
    """Returns whether each run of `present.samples`, which the `absent` map lacks, is a change.

    A run that continues a hidden end of `absent` is taken to be occluded, up to `max_hidden_length_m` from such an end.
    """
    if not runs:
        return np.zeros(0, bool)
    samples = present.samples
    lines = [samples.points[run] for run in runs]
    occluded_tree = KDTree(to_pairs(_find_occluded_points(lines, absent.list_hidden_ends(), max_hidden_length_m)))
    shapely.prepare(absent.candidates)
    are_verified = []
    for run, points in zip(runs, map(to_pairs, lines)):
        has_candidate = shapely.dwithin(absent.candidates, shapely.points(points), CANDIDATE_DISTANCE_M)
        is_visible = occluded_tree.query(points)[0] > OCCLUDER_RADIUS_M
        is_evidence = (samples.scores[run] >= MIN_CONFIDENT_SCORE) & is_visible & ~has_candidate
        steps_m = samples.steps_m[run]
        has_evidence = steps_m @ is_evidence >= min(steps_m.sum() / 2, SUFFICIENT_LENGTH_M)
        are_verified.append(has_evidence and has_candidate.mean() < 0.5)
    return np.array(are_verified)


def _find_occluded_points(lines: list[Points], hidden_ends: Points, max_distance_m: float) -> Points:
    """Returns the points of the lines that continue `hidden_ends`, directly or through other lines."""
    tree = shapely.STRtree(list(map(to_line_string, lines)))
    line_ends = shapely.multipoints([to_pairs(line[[0, -1]]) for line in lines])
    pairs = tree.query(line_ends, "dwithin", ADJACENT_M).astype(np.int32)
    _, labels = connected_components(sparse.coo_array((np.ones(pairs.shape[1]), pairs), (len(lines), len(lines))))
    end_indices, line_indices = tree.query(shapely.points(to_pairs(hidden_ends)), "dwithin", ADJACENT_M)
    points = concatenate_points(list(compress(lines, np.isin(labels, labels[line_indices]))))
    distances_m, _ = KDTree(to_pairs(hidden_ends[end_indices])).query(to_pairs(points))
    return points[distances_m <= max_distance_m]
