"""Joins the segments of one track across a shadow, a bridge, a train or another track, and branches to their trunks."""

from dataclasses import replace

import numpy as np

from railpath.postprocessing.line_set import LineSet
from railpath.postprocessing.link_features import LinkCandidates, propose_links
from railpath.postprocessing.link_scorer import load_link_weights, predict_link_logits
from railpath.structures.arrays import Array
from railpath.structures.centerline import Centerline


def link_segments(lines: LineSet) -> LineSet:
    """Each round after the first sees longer lines, whose directions are more accurate."""
    for _ in range(lines.config.link_rounds):
        candidates = propose_links(lines) if len(lines) > 1 else None
        if not candidates:
            break
        logits = predict_link_logits(candidates, load_link_weights("cab" if lines.metric.along_rows else "overhead"))
        lines = apply_links(lines, candidates, _compute_probabilities(candidates, logits))
    return lines


def _compute_probabilities(candidates: LinkCandidates, logits: Array) -> Array:
    """Averages the logits of both directions of each pair."""
    low = np.minimum(candidates.sources, candidates.targets)
    high = np.maximum(candidates.sources, candidates.targets)
    _, pair, counts = np.unique(low * len(candidates.port_indices) + high, return_inverse=True, return_counts=True)
    return (1 + np.tanh(np.bincount(pair, logits) / counts / 2)[pair]) / 2


def apply_links(lines: LineSet, candidates: LinkCandidates, probabilities: Array) -> LineSet:
    """Accepts links greedily: each endpoint takes at most one, and no line closes into a loop."""
    config = lines.config
    scores = probabilities - config.link_gap_penalty * np.sqrt(candidates.gap_gauges)
    likely = (scores > config.min_link_score).nonzero()[0]
    endpoint_count = 2 * len(lines)
    links: dict[int, int] = {}
    opposite = {endpoint: endpoint ^ 1 for endpoint in range(endpoint_count)}
    rows = {_get_pair(candidates, row): row for row in likely.tolist()}
    for row in likely[(-scores[likely]).argsort(kind="stable")].tolist():
        source, target = _get_pair(candidates, row)
        if source in links or target in links or opposite[source] == target:
            continue
        links[source] = row
        if target < endpoint_count:
            links[target] = rows[target, source]
            start, stop = opposite.pop(source), opposite.pop(target)
            opposite[start], opposite[stop] = stop, start
    if not links:
        return lines
    # In the cab view a line must start at its near endpoint, which has an even number.
    starts = [start for start, stop in opposite.items() if (start % 2, start) < (stop % 2, stop)]
    return lines.replace_lines([_assemble_line(lines, candidates, links, start) for start in starts])


def _get_pair(candidates: LinkCandidates, row: int) -> tuple[int, int]:
    return candidates.sources.item(row), candidates.targets.item(row)


def _assemble_line(lines: LineSet, candidates: LinkCandidates, links: dict[int, int], start: int) -> Centerline:
    """Returns the line from the endpoint `start` through all of its links. `links` maps endpoints to rows."""

    def append_target(line: Centerline, row: int) -> Centerline:
        target = candidates.targets.item(row)
        exit_heading, entry_heading = candidates.headings[:, row].tolist()
        if target < 2 * len(lines):
            following = lines.get_line_from(target)
        else:
            following = replace(lines.joined[candidates.port_indices[[target]]], score=np.zeros(1))
        # Where two segments overlap, the first one is kept.
        is_ahead = ((following.points - line.points[-1]) / entry_heading).real > 0
        following = following[int(is_ahead.argmax()) :] if is_ahead.any() else following[-1:]
        return line.bridge_to(following, exit_heading, entry_heading)

    line = lines.get_line_from(start)
    if start in links:
        line = append_target(line[::-1], links[start])[::-1]
    while start ^ 1 in links:
        row = links[start ^ 1]
        line = append_target(line, row)
        start = candidates.targets.item(row)
    return line
