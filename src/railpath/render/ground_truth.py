"""Projects a layout into a camera, as exact labels for tracks, routes, switches and junctions."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations

import numpy as np

from railpath.geometry.polylines import (
    compute_arc_lengths,
    compute_normals,
    compute_norms,
    find_true_runs,
    interpolate_columns,
    interpolate_x_at_rows,
    pair_rails_by_row,
    project_onto_polyline,
)
from railpath.geometry.switches import mark_set_route
from railpath.render.layout import Layout, Leg, Turnout
from railpath.render.world_camera import WorldCamera
from railpath.structures.arrays import Array
from railpath.structures.pixel_grid import is_inside_image
from railpath.structures.scene import Junction, Path, Scene, Side, Switch, Track, View

MIN_GAUGE_FRACTION = 0.004
"""Of the image's longer side. Cab labels end where the gauge, normal to the track, is narrower."""
MAX_CAB_PITCH_RAD = math.radians(55)
"""A camera with a larger pitch counts as aerial, and gets no cab labels."""
MIN_SEPARATION_GAUGES = 0.3
"""A switch under the camera is labelled until its tracks are this far apart. A branch that stays closer is not."""
MIN_SEPARATED_ROWS_FRACTION = 0.01
"""Two routes are distinct if half a gauge apart over this many rows, as a fraction of the image's longer side."""


class GroundTruthBuilder:
    def __init__(
        self, layout: Layout, camera: WorldCamera, hidden: Array | None = None, sight_m: float = np.inf
    ) -> None:
        self.layout = layout
        self.camera = camera
        self.sight_m = sight_m
        self.hidden = np.zeros(camera.size[::-1]) if hidden is None else hidden
        self.z_m = np.arange(layout.z_m[0], layout.z_m[-1], 0.125)

    def build_scene(self, view: View, route: list[Leg]) -> Scene:
        scene = Scene(view, *self.camera.size)
        if view == "cab" and self.camera.pitch_rad > MAX_CAB_PITCH_RAD:
            return scene
        for index in self.layout.tracks:
            line = self.layout.lines[index]
            legs = [(index, line.start_m)]
            rail_pairs = self._label_cab_rails(legs, line.end_m) if view == "cab" else self._label_overhead_rails(index)
            scene.tracks += [
                Track(left, right, id=len(scene.tracks) + offset) for offset, (left, right) in enumerate(rail_pairs)
            ]
        if view == "cab" and scene.tracks:
            self._add_routes(scene, route)
            return mark_set_route(scene)
        if len(scene.tracks) > 1:
            scene.junctions = list(self._find_junctions(scene.tracks))
        return scene

    def _project_ground(self, x_m: Array, z_m: Array | None = None) -> tuple[Array, Array]:
        z = self.z_m if z_m is None else z_m
        return self.camera.project(np.column_stack([x_m, np.zeros_like(x_m), z]))

    def _is_visible(self, points: Array) -> np.ndarray:
        x, y = points.round().clip(0, np.array(self.camera.size) - 1).astype(int).T
        return is_inside_image(points, self.camera.size) & (self.hidden[y, x] < 0.7)

    def _label_cab_rails(self, route: list[Leg], end_m: float) -> list[tuple[Array, Array]]:
        layout = self.layout
        size = self.camera.size
        (left, depth), (right, right_depth) = (
            self._project_ground(
                np.interp(self.z_m, layout.z_m, layout.compute_route_x_m(route, side * layout.gauge_m / 2))
            )
            for side in (-1, 1)
        )
        is_usable = (np.minimum(depth, right_depth) > 0.3) & (self.z_m >= route[0][1]) & (self.z_m <= end_m)
        is_usable &= (depth < self.sight_m) & (_compute_normal_widths(left, right) > MIN_GAUGE_FRACTION * max(size))
        is_usable[1:] &= (np.diff(left[:, 1]) < 0) & (np.diff(right[:, 1]) < 0)
        center = (left + right) / 2
        is_usable &= is_inside_image(left, size, 8) | is_inside_image(right, size, 8) | is_inside_image(center, size, 8)
        is_visible = self._is_visible(left).astype(int) + self._is_visible(right) + self._is_visible(center) >= 2
        rail_pairs = []
        for start, stop in find_true_runs(is_usable):
            # A short occlusion is bridged, but a track ends at its last visible point.
            visible_indices = start + np.flatnonzero(is_visible[start:stop])
            gaps = np.flatnonzero(depth[visible_indices[1:]] > 1.8 * depth[visible_indices[:-1]] + 3)
            for part in np.split(visible_indices, gaps + 1):
                first = start if len(part) and depth[part[0]] < 1.5 * depth[start] + 1 else part[:1].sum()
                if len(part) > 2 and center[first, 1] - center[part[-1], 1] > 3:
                    rail_pairs.append(pair_rails_by_row(left[first : part[-1] + 1], right[first : part[-1] + 1], 120))
        return rail_pairs

    @cached_property
    def _through_xs_m(self) -> list[Array]:
        """Each line's x. An overhead image does not identify the main line, so the straighter track continues."""
        layout = self.layout
        xs_m = [layout.compute_x_m(line) for line in range(len(layout.lines))]
        for index, line in enumerate(layout.lines):
            if (line.leaves is None) == (line.joins is None):
                continue
            trunk, toe_m, direction = (
                (line.leaves, line.start_m, 1) if line.leaves else (line.joins or 0, line.end_m, -1)
            )
            branch_curvature, trunk_curvature = (
                abs(np.interp(toe_m + direction * np.array([-15, 0, 15]), layout.z_m, xs_m[i]) @ (1, -2, 1))
                for i in (index, trunk)
            )
            # An earlier swap may have moved the trunk away from this toe.
            meet_at_toe = abs(np.interp(toe_m, layout.z_m, xs_m[index] - xs_m[trunk])) < 0.01
            if branch_curvature < trunk_curvature and meet_at_toe:
                xs_m[index], xs_m[trunk] = (
                    xs_m[trunk],
                    np.where(direction * (layout.z_m - toe_m) > 0, xs_m[index], xs_m[trunk]),
                )
        return xs_m

    def _label_overhead_rails(self, line: int) -> list[tuple[Array, Array]]:
        layout = self.layout
        size = self.camera.size
        track_line = layout.lines[line]
        x = np.interp(self.z_m, layout.z_m, self._through_xs_m[line])
        trunks = [
            np.interp(self.z_m, layout.z_m, self._through_xs_m[i]) for i in (track_line.leaves, track_line.joins) if i
        ]
        is_separate = (
            np.min([abs(x - trunk) for trunk in trunks] or [x * 0 + np.inf], axis=0)
            > MIN_SEPARATION_GAUGES * layout.gauge_m
        )
        is_separate |= layout.is_slip(line)
        heading = np.arctan(np.gradient(x, self.z_m))
        half_gauge_m = layout.gauge_m / 2 * np.array([np.cos(heading), -np.sin(heading)])
        (left, depth), (right, _) = (
            self._project_ground(x + side * half_gauge_m[0], self.z_m + side * half_gauge_m[1]) for side in (-1, 1)
        )
        center = (left + right) / 2
        gauge_px = compute_norms(right - left)
        is_usable = (depth > 0.5) & (self.z_m >= track_line.start_m) & (self.z_m <= track_line.end_m)
        is_usable &= is_inside_image(left, size, 4) | is_inside_image(right, size, 4) | is_inside_image(center, size, 4)
        rail_pairs = []
        for start, stop in find_true_runs(is_usable):
            arc_lengths_px = compute_arc_lengths(center[start:stop])
            visible_px = (self._is_visible(center) & is_separate)[start + 1 : stop] @ np.diff(arc_lengths_px)
            if visible_px > max(0.7 * np.median(gauge_px[start:stop]), 0.12 * arc_lengths_px[-1], 0.03 * max(size)):
                positions_px = np.linspace(0, arc_lengths_px[-1], max(32, round(arc_lengths_px[-1] / 16)))
                rails = [interpolate_columns(positions_px, arc_lengths_px, rail[start:stop]) for rail in (left, right)]
                runs_upward = center[start, 1] >= center[stop - 1, 1]
                rail_pairs.append((rails[0], rails[1]) if runs_upward else (rails[1][::-1], rails[0][::-1]))
        return rail_pairs

    def _find_junctions(self, tracks: list[Track]) -> Iterator[Junction]:
        """Yields each toe and crossing in an overhead image at which labelled tracks meet."""
        layout = self.layout
        candidates = [(turnout.branch, turnout.toe_m, False) for turnout in layout.list_turnouts()]
        for line, other in combinations(layout.tracks, 2):
            if line not in (layout.lines[other].leaves, layout.lines[other].joins):
                candidates += [(line, z_m, True) for z_m in self._find_crossings_m(line, other)]
        for line, z_m, is_crossing in candidates:
            x_m = np.interp([z_m], layout.z_m, self._through_xs_m[line])
            point, depth = self._project_ground(x_m, np.array([z_m]))
            if depth[0] < 0.5 or not is_inside_image(point[0], self.camera.size):
                continue
            track_ids = [track.id for track in tracks if _passes_through(track, point)]
            if len(track_ids) > 1:
                yield Junction("crossing" if is_crossing else "switch", point[0], track_ids)

    def _find_crossings_m(self, line: int, other: int) -> Array:
        """Returns each z at which the two lines cross."""
        layout = self.layout
        separation_m = self._through_xs_m[line] - self._through_xs_m[other]
        valid_indices = np.flatnonzero(
            layout.compute_extent_mask(line) & layout.compute_extent_mask(other) & (abs(separation_m) > 0.01)
        )
        changes = np.flatnonzero(np.diff(separation_m[valid_indices] > 0))
        before, after = valid_indices[changes], valid_indices[changes + 1]
        fraction = separation_m[before] / (separation_m[before] - separation_m[after])
        return layout.z_m[before] + fraction * (layout.z_m[after] - layout.z_m[before])

    def _add_routes(self, scene: Scene, ego_route: list[Leg]) -> None:
        layout = self.layout
        camera_z_m = self.camera.position_m[2]
        line = [leg for leg, from_m in ego_route if from_m <= camera_z_m or leg == ego_route[0][0]][-1]
        points, depth = self._project_ground(np.interp(self.z_m, layout.z_m, layout.compute_x_m(line)))
        nearest_visible_z_m = self.z_m[np.argmax((depth > 0.3) & (points[:, 1] < scene.height))]
        starts = [(line, camera_z_m)]
        for index in layout.tracks:
            branch = layout.lines[index]
            if (
                branch.leaves is not None
                and branch.start_m < camera_z_m < branch.end_m
                and line in (index, branch.leaves)
            ):
                separation_m = np.interp(
                    nearest_visible_z_m, layout.z_m, branch.offset_m - layout.lines[branch.leaves].offset_m
                )
                if abs(separation_m) < MIN_SEPARATION_GAUGES * layout.gauge_m:
                    starts.append((branch.leaves if line == index else index, camera_z_m))
        kept_routes: list[list[Leg]] = []
        for route in (route for start in starts for route in layout.iterate_routes(*start)):
            rail_pairs = self._label_cab_rails(route, layout.lines[route[-1][0]].end_m)
            path = Path(*rail_pairs[0], id=len(kept_routes)) if rail_pairs else None
            if path and all(
                _are_separated(path, other, MIN_SEPARATED_ROWS_FRACTION * max(self.camera.size))
                for other in scene.paths
            ):
                scene.paths.append(path)
                kept_routes.append(route)
        paths_by_turnout: dict[Turnout, set[int]] = {}
        for (i, first), (j, second) in combinations(enumerate(kept_routes), 2):
            if turnout := self._find_diverging_turnout(first, second):
                paths_by_turnout.setdefault(turnout, set()).update((i, j))
        for turnout in sorted(paths_by_turnout, key=lambda turnout: turnout.toe_m):
            paths = sorted(paths_by_turnout[turnout])
            if turnout.toe_m > nearest_visible_z_m:
                z_m = np.array([turnout.toe_m])
                point = self._project_ground(np.interp(z_m, layout.z_m, layout.compute_x_m(turnout.trunk)), z_m)[0][0]
            else:
                # Blade tips below the image get the first point of the routes.
                point = scene.paths[paths[0]].center[0].clip(None, (np.inf, scene.height - 1))
            side: Side = "right" if layout.get_set_side(turnout) > 0 else "left"
            scene.switches.append(Switch(point, paths, len(scene.switches), side))

    def _find_diverging_turnout(self, first: list[Leg], second: list[Leg]) -> Turnout | None:
        """Returns the switch at which two routes diverge. They may start on its two tracks, just past its toe."""
        differing = set(first) ^ set(second)
        divergence_m = min(from_m for _, from_m in differing)
        lines = {line for line, from_m in differing if from_m == divergence_m}
        for turnout in self.layout.list_turnouts():
            if (
                turnout.direction > 0
                and turnout.branch in lines
                and (turnout.toe_m == divergence_m or turnout.trunk in lines)
            ):
                return turnout
        return None


def _passes_through(track: Track, point: Array) -> bool:
    distance_px = compute_norms(project_onto_polyline(track.center, point, beyond=False) - point)[0]
    return bool(distance_px < MIN_SEPARATION_GAUGES * compute_norms(track.right - track.left).mean())


def _compute_normal_widths(left: Array, right: Array) -> Array:
    return abs(((right - left) * compute_normals((left + right) / 2)).sum(axis=1))


def _are_separated(path: Path, other: Path, min_row_count: float) -> bool:
    rows = np.arange(max(path.left[-1, 1], other.left[-1, 1]), path.left[0, 1])
    separation_px = abs(interpolate_x_at_rows(path.center, rows) - interpolate_x_at_rows(other.center, rows))
    return bool(
        (separation_px > 0.5 * (interpolate_x_at_rows(path.right, rows) - interpolate_x_at_rows(path.left, rows))).sum()
        >= min_row_count
    )
