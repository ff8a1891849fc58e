"""Overhead view: classifies the nodes of a graph by the networks' BUFFER and SLIP maps, and scores them."""

import numpy as np

from railpath.postprocessing.config import DecoderConfig
from railpath.structures.centerline import BUFFER_MARK, SLIP_MARK, SLIP_X_MARK, SLIP_Y_MARK, Centerline
from railpath.structures.graph import Edge, Leg, Node, TrackGraph, concatenate_walk


def classify_nodes(graph: TrackGraph, config: DecoderConfig) -> None:
    """Sets `score` on every node, `is_buffer` on ends, and `turning` on crossings. `graph` is in pixels."""
    slips = {_merge_into_slip(graph, edge, config) for edge in list(graph.edges)}
    for node in graph.nodes:
        arms = {leg: _extract_arm(leg, config.node_window_gauges) for leg in node.legs}
        node.score = min(float(arm.score.mean()) for arm in arms.values())
        if node.kind == "end":
            height = _extract_arm(node.legs[0], config.buffer_window_gauges).marks[:, BUFFER_MARK].max()
            node.is_buffer = bool(height > config.min_buffer_height)
        elif node.kind == "crossing" and node not in slips:
            node.turning = _find_slip_curves(node, arms, config)


def _merge_into_slip(graph: TrackGraph, edge: Edge, config: DecoderConfig) -> Node | None:
    """If `edge` joins two opposed switches whose tracks form an X, replaces all three by a double slip.

    The ridge of a slip is merged for longer than a diamond's, so the graph builder makes two switches of it.
    """
    node, other = edge.start, edge.stop
    is_short = abs(other.point - node.point) < config.max_slip_toe_gauges * edge.line.gauge_px[0]
    if not is_short or node is other or not node.kind == other.kind == "switch":
        return None
    directions = {leg: _compute_direction(leg, config) for leg in node.legs + other.legs if leg.edge is not edge}
    axis = next(iter(directions.values()))
    legs = sorted(directions, key=lambda leg: (directions[leg] / axis).imag)
    entries = [leg for leg in legs if (directions[leg] / axis).real < 0]
    exits = [leg for leg in legs if leg not in entries]
    if not len(entries) == len(exits) == 2:
        return None
    through, turning = list(zip(entries, reversed(exits))), list(zip(entries, exits))
    through_rad, turning_rad = (
        sum(abs(np.angle(-directions[first] / directions[second])) for first, second in pairs)
        for pairs in (through, turning)
    )
    if through_rad > config.max_slip_turn_ratio * turning_rad:
        return None

    graph.edges.remove(edge)
    slip = Node("crossing", (node.point + other.point) / 2, legs, through, turning)
    for leg in legs:
        # Where the toes have passed each other, a leg starts on the far side of the center.
        is_ahead = ((leg.line.points - slip.point) / directions[leg]).real > 0
        line = leg.line[min(int(is_ahead.argmax()), len(is_ahead) - 2) :]
        if leg.forward:
            leg.edge.start, leg.edge.line = slip, line
        else:
            leg.edge.stop, leg.edge.line = slip, line[::-1]
    return slip


def _compute_direction(leg: Leg, config: DecoderConfig) -> complex:
    return complex(np.sign(_extract_arm(leg, config.node_window_gauges).points[-1] - leg.node.point + 1e-9))


def _extract_arm(leg: Leg, length_gauges: float) -> Centerline:
    """Returns the first `length_gauges` of the track that leaves a node on `leg`."""
    walk = leg.trace_track()
    count = next((index for index, each in enumerate(walk) if _is_beyond(each, leg, length_gauges)), len(walk))
    line = concatenate_walk(walk[:count])
    is_beyond = abs(line.points - leg.node.point) > length_gauges * line.gauge_px[0]
    return line[: max(int(is_beyond.argmax()), 1)] if is_beyond.any() else line


def _is_beyond(leg: Leg, first: Leg, length_gauges: float) -> bool:
    return bool(abs(leg.node.point - first.node.point) > length_gauges * first.line.gauge_px[0])


def _find_slip_curves(node: Node, arms: dict[Leg, Centerline], config: DecoderConfig) -> list[tuple[Leg, Leg]]:
    """Returns the pairs of legs that a curve joins. Each curve lies in an obtuse angle of the crossing."""
    directions = {leg: _compute_direction(leg, config) for leg in arms}
    (entry, leaving), (other_entry, other_leaving) = node.through
    if (directions[leaving] / directions[other_leaving]).real < 0:
        other_entry, other_leaving = other_leaving, other_entry
    marks = np.concatenate([arm.marks for arm in arms.values()])
    mark = marks[marks[:, SLIP_MARK].argmax()]
    side = np.sign(directions[entry] + directions[other_leaving] - directions[other_entry] - directions[leaving])
    difference = (complex(mark[SLIP_X_MARK], mark[SLIP_Y_MARK]) * side.conjugate()).real
    heights = (mark[SLIP_MARK] + difference) / 2, (mark[SLIP_MARK] - difference) / 2
    curves = (entry, other_leaving), (other_entry, leaving)
    return [curve for curve, height in zip(curves, heights) if height > config.min_slip_height]
