"""Measures how often the decoder returns the exact graph from perfect maps of rendered junction scenes.

The truth is the renderer's layout. A graph is exact if it has every visible junction, with its kind, and no other;
if each pair of edges that it lets continue is a route through the layout; if it covers every track; and if no edge ends
where the track continues. A junction at the image border, or whose tracks are never resolved, is optional.
"""

import sys
from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations, count, islice

import numpy as np
from scipy.spatial import cKDTree

from railpath.geometry.polylines import compute_arc_lengths, compute_normals, compute_norms, interpolate_columns
from railpath.models.compact.targets import build_targets
from railpath.postprocessing.config import CAB, OVERHEAD, SURVEY
from railpath.postprocessing.decoder import decode_graph
from railpath.postprocessing.routes import mark_slips
from railpath.render.ground_truth import GroundTruthBuilder
from railpath.render.stage import build_stage
from railpath.render.textures import Textures
from railpath.structures.arrays import to_pairs
from railpath.structures.graph import concatenate_walk
from railpath.structures.maps import SURVEY_GAUGE_PX
from railpath.structures.pixel_grid import is_inside_image

SIZES = {"cab": (1024, 576), "overhead": (512, 288)}
"""Those of the detector's maps. A high flight is upscaled, as the slicer would do."""
TOLERANCE_GAUGES, TOLERANCE_PX = 8, 8
"""A node must lie within either distance of the true one."""
MARGIN_PX = 12
RESOLVED_GAUGES, RESOLVED_PX = 0.7, 8
"""Two tracks are resolved beyond both distances."""


@dataclass
class TrueJunction:
    kind: str
    position_m: np.ndarray
    is_visible: bool
    is_in_slip: bool = False


class Case:
    """A layout as one camera sees it."""

    def __init__(self, view, layout, camera, route, config):
        self.view, self.layout, self.camera, self.config = view, layout, camera, config
        self.scene = GroundTruthBuilder(layout, camera).build_scene(view, route)
        self.z = np.arange(layout.z_m[0], layout.z_m[-1], 0.1)
        self.labelled = np.concatenate(
            [resample_densely(track.center) for track in self.scene.tracks] or [np.empty((0, 2))]
        )
        self.junctions = list(self._iterate_junctions()) if len(self.scene.tracks) > 1 else []

    def project_points(self, x_m, z_m):
        """NaN behind the camera."""
        points, depth = self.camera.project(np.column_stack([x_m, np.zeros_like(x_m), z_m]))
        return np.where(depth[:, None] > 0.3, points, np.nan)

    def intersect_ground(self, point):
        ray = self.camera.pixel_to_ray @ (point.real, point.imag, 1)
        return (self.camera.position_m - ray * self.camera.position_m[1] / min(ray[1], -1e-9))[[0, 2]]

    def _sample_x(self, line):
        track = self.layout.lines[line]
        exists = (self.z >= track.start_m) & (self.z <= track.end_m)
        return np.where(exists, np.interp(self.z, self.layout.z_m, self.layout.compute_x_m(line)), np.nan)

    def _is_in_view(self, points):
        near_label = cKDTree(self.labelled).query(np.nan_to_num(points, nan=-1e4), distance_upper_bound=2)[0] < 2
        return near_label & is_inside_image(points, self.camera.size, -MARGIN_PX)

    def _is_resolved(self, line, other, index, direction):
        """Whether both tracks stay in view from an index of z until they are resolved."""
        part = slice(index, index + 1500) if direction > 0 else slice(index, max(index - 1500, 0), -1)
        x, other_x = self._sample_x(line)[part], self._sample_x(other)[part]
        points, other_points = self.project_points(x, self.z[part]), self.project_points(other_x, self.z[part])
        if len(points) < 3:
            return False
        offset_px = abs(((other_points - points) * compute_normals(points)).sum(axis=1))
        is_resolved = (abs(x - other_x) > RESOLVED_GAUGES * self.layout.gauge_m) & (offset_px > RESOLVED_PX)
        is_resolved &= compute_norms(points - points[0]) > MARGIN_PX
        stop = is_resolved.argmax() + 1
        return bool(is_resolved.any() and self._is_in_view(np.concatenate([points[:stop], other_points[:stop]])).all())

    def _iterate_junctions(self):
        lines = self.layout.lines
        crossed = set()
        for line, other in combinations(self.layout.tracks, 2):
            offset_m = self._sample_x(line) - self._sample_x(other)
            if line in (lines[other].leaves, lines[other].joins):
                continue
            for index in np.flatnonzero(np.diff(offset_m > 0) & np.isfinite(offset_m[1:] + offset_m[:-1])):
                crossed.add(frozenset((line, other)))
                is_visible = all(self._is_resolved(line, other, index, direction) for direction in (1, -1))
                has_slip = any({slip.leaves, slip.joins} == {line, other} for slip in lines)
                yield TrueJunction(
                    "crossing", np.array([self._sample_x(line)[index], self.z[index]]), is_visible, has_slip
                )
        for line in self.layout.tracks:
            track = lines[line]
            for trunk, toe_m, direction in ((track.leaves, track.start_m, 1), (track.joins, track.end_m, -1)):
                index = self.z.searchsorted(toe_m) - (direction < 0)
                if trunk is not None and 60 < index < len(self.z) - 60:
                    stem = slice(index, index - 45 * direction, -direction)
                    has_stem = self._is_in_view(self.project_points(self._sample_x(trunk)[stem], self.z[stem])).all()
                    is_visible = bool(has_stem) and self._is_resolved(line, trunk, index, direction)
                    is_in_slip = frozenset((track.leaves, track.joins)) in crossed
                    yield TrueJunction(
                        "switch", np.array([self._sample_x(trunk)[index], toe_m]), is_visible, is_in_slip
                    )

    def iterate_routes(self):
        """Yields a k-d tree of the pixels of each route through the layout."""
        layout = self.layout
        for line in (line for line in layout.tracks if layout.lines[line].leaves is None):
            for route in layout.iterate_routes(line, layout.lines[line].start_m):
                points = self.project_points(np.interp(self.z, layout.z_m, layout.compute_route_x_m(route)), self.z)
                points = points[is_inside_image(points, self.camera.size, 400)]
                if len(points) > 1:
                    yield cKDTree(resample_densely(points))


def resample_densely(line):
    arc_px = compute_arc_lengths(line)
    return interpolate_columns(np.arange(0, arc_px[-1] + 0.5), arc_px, line)


def find_error(case):
    """Returns the first error of the decoded graph, or None."""
    graph = decode_graph(build_targets(case.scene)[0], case.view, case.config)
    if case.view == "cab":
        mark_slips(graph, case.config)
    if not graph.edges:
        return "no track"
    return find_junction_error(case, graph) or find_route_error(case, graph) or find_coverage_error(case, graph)


def find_junction_error(case, graph):
    unmatched = list(case.junctions)
    slips_m = []
    for node in (node for node in graph.nodes if node.kind in ("switch", "crossing")):

        def compute_error(junction, node=node):
            gauges = np.hypot(*(case.intersect_ground(node.point) - junction.position_m)) / case.layout.gauge_m
            error_px = abs(complex(*case.project_points(*junction.position_m[:, None])[0]) - node.point)
            # A junction that is partly visible can be located only approximately.
            error = np.fmin(gauges / TOLERANCE_GAUGES, error_px / TOLERANCE_PX)
            if not junction.is_visible:
                return max(error, 1) / 3
            return error / 3 if error < 1 else error

        nearest = min(
            (junction for junction in unmatched if junction.kind == node.kind), key=compute_error, default=None
        )
        if nearest is None or compute_error(nearest) > 1:
            return f"false {node.kind}"
        unmatched = [junction for junction in unmatched if junction is not nearest]
        is_unmarked = nearest.kind == "crossing" and nearest.is_in_slip and nearest.is_visible and not node.turning
        # From overhead, slips come from the SLIP map, which these maps lack. mapping.py measures them.
        if is_unmarked and case.view == "cab":
            slips_m.append(nearest.position_m)
    for junction in unmatched:
        if junction.is_in_slip and junction.kind == "switch":
            # A slip is either a crossing that lets trains turn, or a crossing with switches around it.
            if any(np.hypot(*(junction.position_m - position_m)) < 15 for position_m in slips_m):
                return "missed slip"
        elif junction.is_visible:
            return f"missed {junction.kind}"
    return None


def find_route_error(case, graph):
    routes = list(case.iterate_routes())
    walks = [[first.reversed, second] for node in graph.nodes for first, second in node.passable_pairs]
    for line in [concatenate_walk(walk) for walk in walks] + [edge.line for edge in graph.edges]:
        tolerance_px = 0.35 * line.gauge_px + 2
        if not any((route.query(to_pairs(line.points.copy()))[0] < tolerance_px).all() for route in routes):
            return "false route"
    return None


def find_coverage_error(case, graph):
    size = case.camera.size
    predicted = cKDTree(np.concatenate([resample_densely(to_pairs(edge.line.points.copy())) for edge in graph.edges]))
    for track in case.scene.tracks:
        points = resample_densely(track.center)
        gauge_px = np.interp(
            compute_arc_lengths(points), compute_arc_lengths(track.center), compute_norms(track.right - track.left)
        )
        is_scored = is_inside_image(points, size, -MARGIN_PX)
        missed = predicted.query(points[is_scored])[0] > 0.45 * gauge_px[is_scored] + 3
        if missed.sum() > 0.1 * is_scored.sum() + 2 * MARGIN_PX:
            return "missed track"
    for node in (node for node in graph.nodes if node.kind == "end"):
        point = to_pairs(np.array([node.point]))
        near_end = any(
            compute_norms(track.center[end] - point)[0] < 2 * MARGIN_PX + compute_norms(track.right - track.left)[end]
            for track in case.scene.tracks
            for end in (0, -1)
        )
        if is_inside_image(point, size, -MARGIN_PX)[0] and not near_end:
            return "false end"
    return None


def generate_cases(view, textures, seed="graphs"):
    """Yields scenes in which at least one junction is visible."""
    for index in count():
        size = SIZES[view]
        stage = build_stage(view, f"{seed} {view} {index}", textures, size)
        layout = stage.world.layout
        if len(layout.tracks) == len(layout.lanes):
            continue
        camera, config = stage.create_camera(0, size), CAB if view == "cab" else OVERHEAD
        if view == "overhead":
            gauge_px = layout.gauge_m * camera.focal_px * np.sin(camera.pitch_rad) / camera.position_m[1]
            if gauge_px < SURVEY_GAUGE_PX:
                size = tuple(round(side * SURVEY_GAUGE_PX / gauge_px / 4) * 4 for side in size)
                camera, config = replace(camera, size=size), SURVEY
        case = Case(view, layout, camera, stage.route, config)
        if any(junction.is_visible for junction in case.junctions):
            yield case


def main(scene_count=500):
    textures = Textures()
    for view in SIZES:
        errors = Counter(map(find_error, islice(generate_cases(view, textures, "test"), scene_count)))
        exact_fraction = errors.pop(None, 0) / scene_count
        print(f"{view}: {exact_fraction:.1%} of {scene_count} graphs are exact; errors: {dict(errors)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
