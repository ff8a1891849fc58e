"""A track graph as short straight steps, for measuring one network against another."""

import numpy as np
from scipy.spatial import KDTree

from railpath.geometry.polylines import find_true_runs
from railpath.geospatial.line_snapping import compute_distances_m
from railpath.geospatial.site import compute_length_m
from railpath.structures.arrays import Array, Indices, Mask, Points, to_pairs
from railpath.structures.graph import Edge, TrackGraph

STEP_M = 0.5


def sample_edges(graph: TrackGraph, step_m: float) -> list[Points]:
    """Returns, for each edge, the centers of two or more equal steps of about `step_m`."""
    return [_sample_edge(edge, edge.line.points, step_m) for edge in graph.edges]


def _sample_edge(edge: Edge, values: np.ndarray, step_m: float) -> np.ndarray:
    distances_m = compute_distances_m(edge.line.points)
    count = max(round(distances_m[-1] / step_m), 2)
    return np.interp((np.arange(count) + 0.5) * distances_m[-1] / count, distances_m, values)


def concatenate_points(lines: list[Points]) -> Points:
    """Unlike `np.concatenate`, accepts an empty list."""
    return np.concatenate([np.zeros(0, complex), *lines])


class TrackSamples:
    """Each array has one value per step, ordered by edge."""

    def __init__(self, graph: TrackGraph) -> None:
        lines = sample_edges(graph, STEP_M)
        counts = list(map(len, lines))
        self.graph = graph
        self.points = concatenate_points(lines)
        self.directions = np.exp(1j * np.angle(concatenate_points(list(map(np.gradient, lines)))))
        self.steps_m = np.repeat([compute_length_m(edge) / count for edge, count in zip(graph.edges, counts)], counts)
        self.scores = concatenate_points([_sample_edge(edge, edge.line.score, STEP_M) for edge in graph.edges]).real
        self.edge_indices = np.repeat(np.arange(len(counts)), counts)
        self._edge_starts = np.cumsum([0, *counts])

    def find_nearest(self, points: Points, mask: Mask | None = None) -> tuple[Array, Indices]:
        """Returns the distance from each of `points` to the nearest step within `mask`, and that step's index.

        Without any such step, the distances are infinite.
        """
        candidates = np.arange(len(self.points)) if mask is None else np.flatnonzero(mask)
        if not len(candidates):
            return np.full(len(points), np.inf), np.zeros(len(points), np.intp)
        nearest = candidates[KDTree(to_pairs(self.points[candidates])).query(to_pairs(points))[1]]
        # The real part is along the step, and the imaginary part across it.
        offsets_m = (points - self.points[nearest]) / self.directions[nearest]
        return np.hypot(np.maximum(abs(offsets_m.real) - STEP_M / 2, 0), offsets_m.imag), nearest

    def find_runs(self, mask: Mask, min_length_m: float) -> list[slice]:
        """Returns the runs of `mask` within one edge that are at least `min_length_m` long."""
        runs = []
        for first, last in zip(self._edge_starts, self._edge_starts[1:]):
            runs += [slice(first + start, first + stop) for start, stop in find_true_runs(mask[first:last])]
        return [run for run in runs if self.steps_m[run].sum() >= min_length_m]
