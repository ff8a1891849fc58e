"""Shortest routes over a graph in metres. A route never reverses at a switch."""

from typing import NamedTuple

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from shapely.ops import substring

from railpath.geospatial.site import to_line_string
from railpath.structures.arrays import Array, Indices, Points
from railpath.structures.graph import Leg, TrackGraph, concatenate_walk


class TrackPositions(NamedTuple):
    """Points projected onto the graph: the edge index of each, and its distance from that edge's start."""

    edge_indices: Indices
    along_m: Array
    distance_m: Array
    """The distance from each query point to its projection."""


class Router:
    """Routes over legs, which are directed edges: edge `e` has the legs `2e`, forward, and `2e + 1`."""

    def __init__(self, graph: TrackGraph) -> None:
        self.legs = [Leg(edge, forward) for edge in graph.edges for forward in (True, False)]
        self.lines = shapely.STRtree([to_line_string(edge.line.points) for edge in graph.edges])
        self.lengths_m = shapely.length(self.lines.geometries).repeat(2)
        indices = {leg: index for index, leg in enumerate(self.legs)}
        pairs = [
            (indices[leg], indices[successor])
            for leg in self.legs
            for successor in leg.reversed.node.get_successors(leg.reversed)
        ]
        sources, targets = np.array(pairs, np.int32).reshape(-1, 2).T
        # The cost from the start of one leg to the start of its successor.
        self._adjacency = sparse.csr_array((self.lengths_m[sources], (sources, targets)), 2 * (len(self.legs),))

    def project_points(self, points_m: Points) -> TrackPositions:
        points = shapely.points(points_m.real, points_m.imag)
        (_, edges), distances_m = self.lines.query_nearest(points, return_distance=True, all_matches=False)
        return TrackPositions(edges, shapely.line_locate_point(self.lines.geometries[edges], points), distances_m)

    def compute_distances_m(self, positions: TrackPositions) -> Array:
        """The matrix of route lengths between `positions`, with inf where no route exists."""
        count = len(positions.edge_indices)
        return self._compute_directed_distances_m(positions).reshape(count, 2, count, 2).min(axis=(1, 3))

    def find_shortest_route(self, positions: TrackPositions) -> Points | None:
        """Returns the route from the first of two `positions` to the second, or None if there is none."""
        distances_m = self._compute_directed_distances_m(positions)[:2, 2:]
        if not np.isfinite(distances_m).any():
            return None
        start, end = np.unravel_index(distances_m.argmin(), (2, 2))
        leg_indices, along_m = self._locate_on_legs(positions)
        whole_legs = to_line_string(self._trace_route(leg_indices[start], leg_indices[2 + end]))
        route = substring(whole_legs, along_m[start], along_m[start] + distances_m.min())
        return shapely.get_coordinates(route) @ (1, 1j)

    def get_whole_track(self, edge_index: int) -> Points:
        """The whole track that contains an edge, straight through its junctions."""
        first_leg = self.legs[2 * edge_index + 1].trace_track()[-1].reversed
        return concatenate_walk(first_leg.trace_track()).points

    def find_longest_route(self) -> Points:
        """Returns the longest of the shortest routes that start at an end."""
        start_indices = [index for index, leg in enumerate(self.legs) if not leg.node.get_successors(leg)]
        longest = (0.0, 0, 0)
        for start_index in start_indices or [0]:
            lengths_m = np.nan_to_num(dijkstra(self._adjacency, indices=start_index) + self.lengths_m, posinf=0)
            longest = max(longest, (lengths_m.max(), start_index, lengths_m.argmax()))
        return self._trace_route(*longest[1:])

    def _locate_on_legs(self, positions: TrackPositions) -> tuple[Indices, Array]:
        """Returns the two leg indices of each position, and its distance along each leg."""
        leg_indices = (2 * positions.edge_indices[:, None] + (0, 1)).ravel()
        along_m = np.column_stack([positions.along_m, self.lengths_m[2 * positions.edge_indices] - positions.along_m])
        return leg_indices, along_m.ravel()

    def _compute_directed_distances_m(self, positions: TrackPositions) -> Array:
        leg_indices, along_m = self._locate_on_legs(positions)
        between_starts_m = np.array([dijkstra(self._adjacency, indices=index)[leg_indices] for index in leg_indices])
        distances_m = between_starts_m - along_m[:, None] + along_m
        # An earlier position on the same leg is reachable only on the opposite leg.
        return np.where(distances_m < 0, np.inf, distances_m)

    def _trace_route(self, first_index: int, last_index: int) -> Points:
        _, predecessors = dijkstra(self._adjacency, indices=first_index, return_predecessors=True)
        leg_indices = [last_index]
        while leg_indices[-1] != first_index:
            leg_indices.append(predecessors[leg_indices[-1]])
        return concatenate_walk([self.legs[index] for index in reversed(leg_indices)]).points
