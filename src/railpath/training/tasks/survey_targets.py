"""Target maps and loss weights of the survey and aligned networks. labels/README.md defines the `extra` keys."""

import math

import cv2
import numpy as np

from railpath.geometry.polylines import compute_norms, compute_tangents, find_true_runs
from railpath.models.compact.targets import draw_ridge
from railpath.structures.arrays import Array, Mask, Size
from railpath.structures.maps import (
    AREA,
    AUX,
    CENTER,
    COARSE,
    FINE,
    LOG_GAUGE,
    RAIL,
    SURVEY_GAUGE_PX,
    TYPICAL_GAUGE_PX,
    Maps,
    to_cells,
)
from railpath.structures.pixel_grid import fill_between_rails, to_fixed_point
from railpath.structures.scene import Track
from railpath.training.transforms.crops import TrainingWindow

CENTER_SIGMA_PX = 1.45
RAIL_SIGMA_PX = 1.25
SHAPE_SIGMA_PX = 2.6
MAX_BRIDGED_GAUGES = 5
"""The centerline target continues under an occluder up to this length, such as a gantry or a car."""
OCCLUDED_WEIGHT = 0.1
"""Loss weight under a longer occluder, where the target is empty."""
NO_STRETCH = np.ones(2)
NO_VALUES = np.zeros((0, 0, 0), np.float32)


class SurveyTargets:
    """The targets of one window.

    Rails and area cover only visible track. The centerline continues under short occluders. Under a train the
    centerline and area continue, and AUX is 1. Slip curves have no centerline, so that a slip is a plain crossing.

    Args:
        window: The crop of a labelled image.
        gauge_range_px: A track outside this range belongs to another scale, and is background.
        stretch: The window's anisotropic scaling. Gauge and direction targets are those before it.
    """

    def __init__(
        self, window: TrainingWindow, gauge_range_px: tuple[float, float], stretch: Array = NO_STRETCH
    ) -> None:
        self.window = window
        self.stretch = stretch
        self.maps = Maps.empty(window.size)
        self.gauge_px = SURVEY_GAUGE_PX
        self.tracks: list[Track] = []
        """Those in the window, in its pixels."""
        self.track_counts = np.zeros_like(self.maps.shape[AREA])
        """The number of tracks on each coarse cell."""
        self._center_weights = np.zeros_like(self.track_counts)
        self._occluded = np.zeros_like(self.track_counts)

        for track in window.source_scene.tracks:
            moved = Track(
                window.transform_points(track.left), window.transform_points(track.right), id=track.id, seen=track.seen
            )
            gauges_px = np.maximum(compute_norms((moved.right - moved.left) / stretch), 1)
            self.gauge_px = float(gauges_px.mean())
            is_in_range = gauge_range_px[0] < self.gauge_px < gauge_range_px[1]
            if is_in_range and not _is_outside(moved.center, window.size, 2 * gauge_range_px[1]):
                self._draw_track(moved, gauges_px)
        if gauge_range_px[0] < self.gauge_px < gauge_range_px[1]:
            for train in self.get_shapes("trains"):
                self._draw_train(train)

    def get_shapes(self, key: str) -> list[Array]:
        """Returns the points, lines or polygons of `scene.extra[key]` in window pixels."""
        scene = self.window.source_scene
        return [
            self.window.transform_points(np.multiply(shape, (scene.width, scene.height)))
            for shape in scene.extra.get(key, [])
        ]

    def rasterize_polygons(self, key: str) -> np.ndarray:
        """Returns 1 on the coarse cells inside the polygons of `scene.extra[key]`."""
        mask = np.zeros(self.track_counts.shape, np.uint8)
        for polygon in self.get_shapes(key):
            cv2.fillPoly(mask, [to_fixed_point(to_cells(polygon, COARSE))], 1, shift=4)
        return mask

    def rasterize_line(self, line: Array, width_gauges: float) -> np.ndarray:
        """Returns 1 on the coarse cells along `line`."""
        mask = np.zeros(self.track_counts.shape, np.uint8)
        thickness = max(round(width_gauges * self.gauge_px * self.stretch[0] / COARSE), 1)
        return cv2.polylines(mask, [to_fixed_point(to_cells(line, COARSE))], False, 1, thickness, shift=4)

    def compute_weights(self) -> np.ndarray:
        """Returns the four weight maps of `compute_compact_loss`. Cells where tracks overlap count double."""
        extra = self.window.source_scene.extra
        kernel = np.ones((5, 5), np.uint8)
        weight: np.ndarray = 1 + cv2.dilate((self.track_counts > 1).astype(np.float32), kernel)
        weight[(self._occluded > 0) & (self._center_weights < 0.3)] = OCCLUDED_WEIGHT
        if extra.get("partial"):
            weight *= cv2.dilate(self.track_counts.clip(0, 1), kernel)
        weights = np.array([weight, weight, self._center_weights, weight * (not extra.get("rough"))], np.float32)
        is_labelled = (self.rasterize_polygons("ignored") == 0) | (self.maps.shape[AUX] > 0)
        return weights * is_labelled * self.window.valid_mask[2::COARSE, 2::COARSE]

    def _draw_track(self, track: Track, gauges_px: Array) -> None:
        center = track.center
        seen = np.ones(len(center), bool) if track.seen is None else track.seen
        for part in _find_slices(seen):
            self._draw_rails(track.left[part], track.right[part])
        if track.id in self.window.source_scene.extra.get("slip_tracks", []):
            return
        known = _fill_short_gaps(seen, center / self.stretch, MAX_BRIDGED_GAUGES * self.gauge_px)
        for part in _find_slices(known):
            self._draw_center(center[part], gauges_px[part])
        for start, stop in find_true_runs(~known):
            self._occluded += self.rasterize_line(center[max(start - 1, 0) : stop + 1], 1)
        self.track_counts += self.rasterize_line(center, 1)
        self.tracks.append(track)

    def _draw_train(self, line: Array) -> None:
        self._draw_center(line, np.full(len(line), self.gauge_px))
        self.maps.shape[AREA][self.rasterize_line(line, 0.7) > 0] = 1
        is_train = self.rasterize_line(line, 1.6) > 0
        self.maps.shape[AUX][is_train] = 1
        self._occluded[is_train] = 0

    def _draw_rails(self, left: Array, right: Array) -> None:
        sigmas = np.full(len(left), RAIL_SIGMA_PX * math.sqrt(self.stretch[0]) / FINE)
        for rail in (left, right):
            draw_ridge(self.maps.lines[RAIL], NO_VALUES, to_cells(rail), sigmas, rail)
        area = np.zeros(self.track_counts.shape, np.uint8)
        fill_between_rails(area, to_cells(left, COARSE), to_cells(right, COARSE))
        self.maps.shape[AREA][area > 0] = 1

    def _draw_center(self, center: Array, gauges_px: Array) -> None:
        dx, dy = compute_tangents(center / self.stretch).T
        values = np.array([np.log(gauges_px / TYPICAL_GAUGE_PX), dx * dx - dy * dy, 2 * dx * dy])
        gains = np.full(len(center), math.sqrt(self.stretch[0]))
        draw_ridge(self.maps.lines[CENTER], NO_VALUES, to_cells(center), gains * CENTER_SIGMA_PX / FINE, values)
        cells = to_cells(center, COARSE)
        draw_ridge(self._center_weights, self.maps.shape[LOG_GAUGE:], cells, gains * SHAPE_SIGMA_PX / COARSE, values)


def _is_outside(line: Array, size: Size, margin_px: float) -> bool:
    return bool((line.max(axis=0) < -margin_px).any() or (line.min(axis=0) > np.add(size, margin_px)).any())


def _find_slices(flags: Mask) -> list[slice]:
    return [slice(start, stop) for start, stop in find_true_runs(flags) if stop - start > 1]


def _fill_short_gaps(seen: Mask, center: Array, max_gap_px: float) -> Mask:
    filled = seen.copy()
    for start, stop in find_true_runs(~seen):
        if start > 0 and stop < len(seen) and math.dist(center[start], center[stop]) < max_gap_px:
            filled[start:stop] = True
    return filled
