"""Builds a TrackGraph from segments: links them, resolves junctions, rejects false tracks, and splits at the nodes."""

from collections import defaultdict
from itertools import compress, pairwise

from railpath.postprocessing.config import DecoderConfig
from railpath.postprocessing.contacts import Contact
from railpath.postprocessing.crossings import Crossing
from railpath.postprocessing.extrapolation import extrapolate_to_border
from railpath.postprocessing.filtering import select_candidates, select_tracks
from railpath.postprocessing.gauge_metric import GaugeMetric
from railpath.postprocessing.junctions import Intersections, find_intersections, resolve_junctions
from railpath.postprocessing.line_set import LineSet
from railpath.postprocessing.linking import link_segments
from railpath.postprocessing.stubs import find_stub
from railpath.postprocessing.toes import Toe, extend_to_toe
from railpath.structures.arrays import Mask
from railpath.structures.centerline import Centerline
from railpath.structures.graph import Leg, Node, TrackGraph
from railpath.structures.maps import Maps


def build_graph(
    segments: list[Centerline], metric: GaugeMetric, config: DecoderConfig, maps: Maps | None = None
) -> TrackGraph:
    """Returns the graph of the tracks that `segments` show.

    Args:
        segments: Unbroken parts of centerlines.
        metric: The view's metric.
        config: The view's parameters.
        maps: If given, they separate a track's end from an occlusion, and a distant crossing from a switch.
    """
    segments = [segment for segment in segments if len(segment) > 1]
    if not segments:
        return TrackGraph()
    lines = link_segments(LineSet(segments, metric, config))
    candidates = _keep_lines(lines, select_candidates(lines))
    if not candidates:
        return TrackGraph()
    intersections = resolve_junctions(candidates)
    tracks = _keep_lines(intersections.lines, select_tracks(intersections.lines, intersections.contacts))
    if not tracks:
        return TrackGraph()
    return _assemble_graph(intersections if tracks is intersections.lines else find_intersections(tracks), maps)


def _keep_lines(lines: LineSet, is_kept: Mask) -> LineSet | None:
    if is_kept.all():
        return lines
    return lines.replace_lines(list(compress(lines.lines, is_kept))) if is_kept.any() else None


def _assemble_graph(intersections: Intersections, maps: Maps | None) -> TrackGraph:
    lines, contacts, chord_pairs = intersections
    switches = [contact for contact in contacts if contact.is_switch and not lines.is_at_border[contact.endpoint]]
    switches = _sort_switches(switches)
    crossings = chord_pairs.find_true_crossings(switches) if chord_pairs else []
    extended = list(lines.lines)
    for switch in list(switches) if lines.metric.along_rows else ():
        if maps and (stub := find_stub(lines, switch, maps)):
            continuation, point = stub
            switches.remove(switch)
            extended[switch.branch] = Centerline.concatenate([extended[switch.branch], continuation])
            crossings.append(Crossing(point, (switch.branch, switch.trunk)))

    endpoint_nodes: dict[int, Node] = {}
    for endpoint in sorted(set(range(2 * len(lines))) - {switch.endpoint for switch in switches}):
        extension = extrapolate_to_border(lines, endpoint, maps) if lines.config.max_extrapolation_gauges else None
        if extension:
            line = extended[endpoint // 2]
            parts = [line, extension] if endpoint % 2 else [extension[::-1], line]
            extended[endpoint // 2] = Centerline.concatenate(parts)
        endpoint_nodes[endpoint] = Node("border" if extension or lines.is_at_border[endpoint] else "end", 0j)

    toes = []
    for switch in switches:
        if toe := extend_to_toe(extended, lines, switch):
            toes.append(toe)
        else:
            stem_node = endpoint_nodes.get(switch.stem_endpoint)
            endpoint_nodes[switch.endpoint] = Node(stem_node.kind if stem_node else "end", 0j)
    return _split_at_nodes(extended, endpoint_nodes, toes, crossings)


def _sort_switches(switches: list[Contact]) -> list[Contact]:
    """Puts each trunk's own switch first, since in a ladder the next branch runs along the extended trunk.

    Where two lines are each other's trunk, only the switch with the longer stem remains.
    """
    by_endpoint = {switch.endpoint: switch for switch in switches}

    def is_redundant(switch: Contact) -> bool:
        other = by_endpoint.get(switch.stem_endpoint)
        if not other or other.stem_endpoint != switch.endpoint:
            return False
        return (other.stem_point_count, other.endpoint) > (switch.stem_point_count, switch.endpoint)

    kept = {switch.endpoint: switch for switch in switches if not is_redundant(switch)}

    def compute_depth(switch: Contact) -> int:
        visited = {switch}
        while (switch := kept.get(switch.stem_endpoint, switch)) not in visited:
            visited.add(switch)
        return len(visited)

    return sorted(kept.values(), key=compute_depth)


def _split_at_nodes(
    lines: list[Centerline], endpoint_nodes: dict[int, Node], toes: list[Toe], crossings: list[Crossing]
) -> TrackGraph:
    """Splits the lines into edges, and records at each node which edges continue each other."""
    for endpoint, node in endpoint_nodes.items():
        node.point = lines[endpoint // 2].points.item(-1 if endpoint % 2 else 0)
    interior_nodes: dict[int, list[Node]] = defaultdict(list)
    for toe in toes:
        endpoint_nodes[toe.contact.endpoint] = Node("switch", toe.point)
        interior_nodes[toe.contact.trunk].append(endpoint_nodes[toe.contact.endpoint])
    for crossing in crossings:
        node = Node("crossing", crossing.point)
        for index in crossing.lines:
            interior_nodes[index].append(node)

    graph = TrackGraph()
    endpoint_legs: dict[int, Leg] = {}
    for index, line in enumerate(lines):
        splits = [(int(abs(line.points - node.point).argmin()), node) for node in interior_nodes[index]]
        splits.sort(key=lambda split: split[0])
        splits = [(0, endpoint_nodes[2 * index]), *splits, (len(line) - 1, endpoint_nodes[2 * index + 1])]
        edges = [
            graph.add_edge(line[first : last + 1], start, stop) for (first, start), (last, stop) in pairwise(splits)
        ]
        for before, after in pairwise(edges):
            after.start.through.append((Leg(before, False), Leg(after, True)))
        endpoint_legs[2 * index] = Leg(edges[0], True)
        endpoint_legs[2 * index + 1] = Leg(edges[-1], False)

    for toe in toes:
        node = endpoint_nodes[toe.contact.endpoint]
        trunk, stem = node.through[0][:: toe.contact.heading]
        pairs = [(stem, trunk), (stem, endpoint_legs[toe.contact.endpoint])]
        if toe.is_branch_straighter:
            pairs.reverse()
        node.through = pairs[:1]
        node.turning = pairs[1:]
    return graph
