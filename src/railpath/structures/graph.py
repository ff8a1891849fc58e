"""Track topology. Both views, labels and maps build this graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from railpath.structures.centerline import Centerline

NodeKind = Literal["switch", "crossing", "end", "border", "joint"]
"""A line stops at an `end` inside the image, and leaves the image at a `border`. A slip is a `crossing`.
At a `joint`, two features of a map file continue each other."""
EndKind = Literal["buffer", "hidden", "border"]
SwitchKind = Literal["default", "single_slip", "double_slip"]
"""The values of OpenStreetMap's `railway:switch` tag."""


@dataclass(eq=False)
class Node:
    kind: NodeKind
    point: complex
    legs: list[Leg] = field(default_factory=list, repr=False)
    through: list[tuple[Leg, Leg]] = field(default_factory=list, repr=False)
    """The pairs of legs that are one track: one at a switch, and two at a crossing."""
    turning: list[tuple[Leg, Leg]] = field(default_factory=list, repr=False)
    """The other pairs that a train can pass: one at a switch, none at a diamond, one or two at a slip."""
    is_buffer: bool = False
    """Whether a buffer stop was detected at this `end`."""
    score: float | None = None
    """Confidence in the node, from 0 to 1. None for a graph that was read from a file."""

    @property
    def end_kind(self) -> EndKind | None:
        """None at a junction. Without a detected buffer stop, the track may continue under an occlusion."""
        if self.kind == "end":
            return "buffer" if self.is_buffer else "hidden"
        return "border" if self.kind == "border" else None

    @property
    def switch_kind(self) -> SwitchKind | None:
        """None at an end, a border or a diamond crossing."""
        if self.kind == "crossing" and self.turning:
            return "single_slip" if len(self.turning) == 1 else "double_slip"
        return "default" if self.kind == "switch" else None

    @property
    def passable_pairs(self) -> list[tuple[Leg, Leg]]:
        """Every pair of legs that a train can pass. At a switch, each pair begins with the leg before the toe."""
        return self.through + self.turning

    def get_successors(self, arrival: Leg) -> list[Leg]:
        """Returns the legs on which a train can leave after arriving on `arrival`, the straighter first."""
        return _find_partners(self.passable_pairs, arrival)


@dataclass(eq=False)
class Edge:
    """The track between two nodes."""

    line: Centerline
    start: Node
    stop: Node
    gauge_m: float | None = None
    """The measured gauge, between the inner faces of the rail heads. None where it was not measured."""


class Leg(NamedTuple):
    """An edge as it leaves one of its nodes."""

    edge: Edge
    forward: bool

    @property
    def line(self) -> Centerline:
        return self.edge.line if self.forward else self.edge.line[::-1]

    @property
    def node(self) -> Node:
        return self.edge.start if self.forward else self.edge.stop

    @property
    def reversed(self) -> Leg:
        """The same edge as it leaves its other node."""
        return Leg(self.edge, not self.forward)

    def trace_track(self) -> list[Leg]:
        """Returns this leg and those that continue its track through junctions, up to that track's end."""
        walk = [self]
        while True:
            arrival = walk[-1].reversed
            successors = _find_partners(arrival.node.through, arrival)
            if not successors or successors[0] == self:
                return walk
            walk.append(successors[0])


Walk = Sequence[Leg]
"""Legs that continue one another."""


@dataclass
class TrackGraph:
    edges: list[Edge] = field(default_factory=list)

    @property
    def nodes(self) -> list[Node]:
        return list(dict.fromkeys(node for edge in self.edges for node in (edge.start, edge.stop)))

    def add_edge(self, line: Centerline, start: Node, stop: Node) -> Edge:
        edge = Edge(line, start, stop)
        start.legs.append(Leg(edge, True))
        stop.legs.append(Leg(edge, False))
        self.edges.append(edge)
        return edge

    def iterate_tracks(self) -> Iterator[Walk]:
        """Yields a walk for each track. A track runs through its junctions, and a branch starts at its toe."""
        visited: set[Edge] = set()
        for edge in self.edges:
            if edge not in visited:
                first = Leg(edge, False).trace_track()[-1].reversed
                walk = first.trace_track()
                visited.update(leg.edge for leg in walk)
                yield walk


def concatenate_walk(walk: Walk) -> Centerline:
    """Returns `walk` as one line. Consecutive edges share the point at their node."""
    return Centerline.concatenate([walk[0].line, *(leg.line[1:] for leg in walk[1:])])


def _find_partners(pairs: list[tuple[Leg, Leg]], leg: Leg) -> list[Leg]:
    return [second if first == leg else first for first, second in pairs if leg in (first, second)]
