"""Classifies objects against the routes of one scene. The gauge gives the scale, so no calibration is needed."""

import math
from dataclasses import replace
from functools import cached_property

from railpath.applications.warning.corridor import Corridor, LevelView
from railpath.applications.warning.footprint import Footprint
from railpath.geometry.camera import Camera
from railpath.geometry.lens import Lens
from railpath.geometry.polylines import RAIL_HEAD_M, STANDARD_GAUGE_M, interpolate_x_at_rows
from railpath.geometry.route_metrics import complete_camera, is_same_line
from railpath.structures.obstacle import Clearance, Obstacle, select_most_urgent
from railpath.structures.scene import Rails, Scene

DEFAULT_FIELD_OF_VIEW_DEG = 60.0
"""Is assumed for an unknown lens where lengths along the route matter. No distance is reported from it."""
MIN_CONFIDENT_SCORE = 0.5
"""Where no route has this score, they may all be wrong, and nothing is clear of them."""


class ClearanceClassifier:
    def __init__(
        self, scene: Scene, gauge_m: float | None, field_of_view_deg: float | None, half_width_m: float
    ) -> None:
        size = (scene.width, scene.height)
        lens = Lens.pinhole(size, DEFAULT_FIELD_OF_VIEW_DEG if field_of_view_deg is None else field_of_view_deg)
        camera = scene.camera.resized(size) if scene.camera else Camera(lens)
        if gauge_m is not None:
            camera = replace(camera, gauge_m=gauge_m)
        self.scene = scene
        self.half_width_m = half_width_m
        self.is_lens_known = bool(scene.camera or field_of_view_deg)
        self.are_routes_uncertain = max((path.score for path in scene.paths), default=0) < MIN_CONFIDENT_SCORE or (
            not camera.mount and _is_own_track_ambiguous(scene)
        )
        self.view = LevelView(complete_camera(camera, scene) if scene.camera and scene.paths else camera)
        self.rail_spacing_m = (self.view.camera.gauge_m or STANDARD_GAUGE_M) + RAIL_HEAD_M
        self.corridors = [Corridor(path, self.view, self.rail_spacing_m) for path in scene.paths]
        self.possible_corridors = [corridor for corridor in self.corridors if corridor.is_set] or self.corridors
        """Those of the routes that the train may take."""

    def classify_obstacle(self, obstacle: Obstacle) -> Obstacle:
        """Returns `obstacle` with a clearance for each route. Its distances are from an assumed lens if need be."""
        if not self.corridors:
            return replace(obstacle, paths=[], lower_edge=None)
        clearances = [Clearance("unknown")] * len(self.corridors)
        if obstacle.is_in_image((self.scene.width, self.scene.height)):
            clearances = self._compute_clearances(obstacle)
        on_set_route = [clearance for clearance, path in zip(clearances, self.scene.paths) if path.set]
        status_on_route = select_most_urgent(on_set_route or clearances).status
        return replace(obstacle, paths=clearances, status_on_route=status_on_route, lower_edge=None)

    def _compute_clearances(self, obstacle: Obstacle) -> list[Clearance]:
        footprint = Footprint.from_obstacle(obstacle, self.view)
        clearances = [footprint.compute_clearance(corridor, self.half_width_m) for corridor in self.corridors]
        is_clear = select_most_urgent(clearances).status == "clear"
        if self.are_routes_uncertain or (is_clear and self._fouls_joined_track(obstacle, footprint)):
            return [Clearance("unknown") if clearance.status == "clear" else clearance for clearance in clearances]
        return clearances

    def _fouls_joined_track(self, obstacle: Obstacle, footprint: Footprint) -> bool:
        """A diamond or a switch may have been misread, so a track that meets a route could be the route."""
        corridors = (corridor for row, corridor in self._joined_tracks if row > obstacle.box[3])
        return any(footprint.compute_clearance(other, self.half_width_m).status == "fouls" for other in corridors)

    @cached_property
    def _joined_tracks(self) -> list[tuple[float, Corridor]]:
        """The other tracks that meet a route, each with the lowest row where it does."""
        paths = self.scene.paths
        others = [track for track in self.scene.tracks if not any(is_same_line(track, path) for path in paths)]
        rows = [max(_find_meeting_row(track, path) for path in paths) for track in others]
        joined = [(row, track) for row, track in zip(rows, others) if row > -math.inf]
        return [(row, Corridor(track, self.view, self.rail_spacing_m)) for row, track in joined]


def _find_meeting_row(track: Rails, path: Rails) -> float:
    """Returns the lowest row where the center of `track` lies between the rails of `path`, or minus infinity."""
    xs, rows = track.center[track.center[:, 1] > path.left[-1, 1]].T
    is_between = (interpolate_x_at_rows(path.left, rows) < xs) & (xs < interpolate_x_at_rows(path.right, rows))
    return float(rows[is_between].max(initial=-math.inf))


def _is_own_track_ambiguous(scene: Scene) -> bool:
    """Whether a separate track enters the image nearer to its center column than the routes do."""
    path = scene.paths[0]
    x, bottom = path.center[0]
    gauge_px = path.right[0, 0] - path.left[0, 0]
    center_x = scene.width / 2
    starts = (track.center[0, 0] for track in scene.tracks if track.left[0, 1] > bottom - 0.05 * scene.height)
    return any(abs(start - x) > gauge_px and abs(start - center_x) < abs(x - center_x) for start in starts)
