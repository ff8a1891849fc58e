"""Carries the ids and the user's columns of an earlier map over to the unchanged features of a new survey."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from railpath.applications.mapping.samples import TrackSamples
from railpath.geospatial.reference_graph import compute_heading
from railpath.geospatial.site_features import LINE_FIELDS, NODE_FIELDS, SiteFeatures
from railpath.io.gis.layers import Properties
from railpath.structures.arrays import to_pairs
from railpath.structures.graph import Node

MAX_OFFSET_M = 1.0
NODE_ALONG_M, NODE_ACROSS_M = 10.0, 1.5
"""Toes and ends are imprecise along the track."""
MIN_OVERLAP = 0.5
"""Two lines are the same if they overlap by more than this fraction of each."""


def inherit_properties(survey: SiteFeatures, previous: SiteFeatures, shift_m: complex) -> None:
    """Sets `id` and the user's columns on each feature of `survey` that matches one of `previous`.

    The `id` of every other feature is cleared.

    Both are in the same plane, and `shift_m` is the displacement of `survey` from `previous`.
    """
    for feature in [*survey.lines.values(), *survey.nodes.values()]:
        feature.properties["id"] = None
    if survey.graph.edges and previous.graph.edges:
        _inherit_lines(survey, previous, shift_m)
        _inherit_nodes(survey, previous, shift_m)


def _inherit_lines(survey: SiteFeatures, previous: SiteFeatures, shift_m: complex) -> None:
    samples, previous_samples = TrackSamples(survey.graph), TrackSamples(previous.graph)
    distances_m, nearest = previous_samples.find_nearest(samples.points - shift_m)
    is_matched = distances_m <= MAX_OFFSET_M
    edge_pairs = (samples.edge_indices[is_matched], previous_samples.edge_indices[nearest[is_matched]])
    overlaps_m = sparse.coo_array(
        (samples.steps_m[is_matched], edge_pairs), shape=(len(survey.lines), len(previous.lines))
    )
    overlaps_m.sum_duplicates()
    for index, previous_index, overlap_m in zip(overlaps_m.row, overlaps_m.col, overlaps_m.data):
        properties = survey.lines[survey.graph.edges[index]].properties
        previous_properties = previous.lines[previous.graph.edges[previous_index]].properties
        # Each part of a line that a new switch splits gets the user's columns.
        if overlap_m > MIN_OVERLAP * properties["length_m"]:
            properties |= _select_user_columns(previous_properties, LINE_FIELDS)
            if overlap_m > MIN_OVERLAP * previous_properties["length_m"]:
                properties["id"] = previous_properties["id"]


def _inherit_nodes(survey: SiteFeatures, previous: SiteFeatures, shift_m: complex) -> None:
    nodes, previous_nodes = list(survey.nodes), list(previous.nodes)
    tree, previous_tree = (
        KDTree(to_pairs(np.array([node.point for node in group]) - offset_m))
        for group, offset_m in ((nodes, shift_m), (previous_nodes, 0))
    )
    candidates = tree.sparse_distance_matrix(previous_tree, NODE_ALONG_M, output_type="ndarray")
    matched_nodes: set[Node] = set()
    for index, previous_index, _ in np.sort(candidates, order="v"):
        node, previous_node = nodes[index], previous_nodes[previous_index]
        offset_m = (node.point - shift_m - previous_node.point) / compute_heading(previous_node.legs[0])
        is_same_kind = (len(node.legs) > 2) == (len(previous_node.legs) > 2)
        if is_same_kind and abs(offset_m.imag) <= NODE_ACROSS_M and matched_nodes.isdisjoint((node, previous_node)):
            matched_nodes |= {node, previous_node}
            previous_properties = previous.nodes[previous_node].properties
            properties = survey.nodes[node].properties
            properties |= _select_user_columns(previous_properties, NODE_FIELDS) | {"id": previous_properties["id"]}


def _select_user_columns(properties: Properties, own_fields: dict[str, type]) -> Properties:
    return {name: value for name, value in properties.items() if name not in own_fields}
