"""Rejects false tracks. A railway is long, whereas a curb or a roof seam is short or has a low score."""

import numpy as np

from railpath.geometry.proximity import find_pairs_among
from railpath.postprocessing.contacts import Contact
from railpath.postprocessing.line_set import LineSet
from railpath.structures.arrays import Array, Indices, Mask

GROUPING_STRIDE = 10
"""Groups are formed from every tenth point."""


def select_candidates(lines: LineSet) -> Mask:
    """Returns which lines are long and confident enough to be a track or a branch."""
    return (lines.weighted_length_px > lines.config.min_branch_px) & (lines.mean_scores > lines.config.min_score)


def select_tracks(lines: LineSet, contacts: list[Contact]) -> Mask:
    """Returns which lines are long or are a branch of a long line, and belong to a group that is a railway."""
    config = lines.config
    # Weighted by itself, so that the near part dominates in the cab view.
    gauge_px = np.add.reduceat(lines.joined.gauge_px**2, lines.first_indices)
    gauge_px /= np.add.reduceat(lines.joined.gauge_px, lines.first_indices)
    is_wide = gauge_px > config.min_gauge_px
    is_long = is_wide & (lines.weighted_length_px > config.min_track_px + config.min_track_gauges * gauge_px)
    is_track = is_long.copy()
    for contact in contacts:
        is_track[contact.branch] |= is_long[contact.trunk] and is_wide[contact.branch] and contact.is_switch

    is_confident = is_long & (lines.mean_scores > config.min_best_score)
    reaches_border = lines.is_at_border[::2] | lines.is_at_border[1::2]
    is_confident &= reaches_border | (lines.length_px > config.min_isolated_gauges * gauge_px)
    if not config.min_group_gauges or not is_confident.any():
        return is_track & is_confident.any()
    median_gauge_px = float(np.median(lines.joined.gauge_px[is_track[lines.line_indices]]))
    groups = _label_groups(lines, is_track, config.group_distance_gauges * median_gauge_px)
    min_px = min(config.min_group_gauges * median_gauge_px, config.group_side_fraction * lines.metric.searched_side_px)
    is_railway = (np.bincount(groups, _compute_evidence_px(lines)) > min_px) & (np.bincount(groups, is_confident) > 0)
    return is_track & is_railway[groups]


def _compute_evidence_px(lines: LineSet) -> Array:
    """Returns each line's visible length, weighted by its mean score."""
    config = lines.config
    visible_px = lines.integrate_values((lines.joined.score > 0) & (lines.joined.aux < config.occluded_aux))
    weights = np.where(lines.is_at_border[::2] & lines.is_at_border[1::2], config.traversing_weight, 1)
    return weights * visible_px * lines.mean_scores**config.group_score_power


def _label_groups(lines: LineSet, is_track: Mask, distance_px: float) -> Indices:
    """Returns a label for each line. Tracks within `distance_px` of each other share one."""
    # Imported here, since it is slow to load and low flights never need it.
    from scipy.sparse import coo_array, csgraph

    indices = np.append(np.arange(0, len(lines.joined), GROUPING_STRIDE), lines.endpoint_indices)
    indices = indices[is_track[lines.line_indices[indices]]]
    pairs = lines.line_indices[indices][np.array(find_pairs_among(lines.joined.points[indices], distance_px))]
    adjacency = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(lines), len(lines)))
    return csgraph.connected_components(adjacency, directed=False)[1]
