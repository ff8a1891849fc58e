"""The compact network's target maps and loss weights for a labelled scene."""

import math

import cv2
import numpy as np
from numba import njit

from railpath.geometry.polylines import compute_norms, project_onto_polyline
from railpath.structures.arrays import Array
from railpath.structures.maps import AREA, AUX, CENTER, COARSE, FINE, LOG_GAUGE, RAIL, TYPICAL_GAUGE_PX, Maps, to_cells
from railpath.structures.pixel_grid import fill_between_rails, is_inside_image
from railpath.structures.scene import Rails, Scene

CENTER_SIGMA_GAUGES = 0.035
RAIL_SIGMA_GAUGES = 0.014
"""Standard deviations of the ridges. The center's is small so that two tracks separate soon after a switch."""
MIN_SIGMA_PX = 1.25
JUNCTION_SIGMA_GAUGES = 1.2


@njit(cache=True, fastmath=True)
def draw_ridge(
    heights: np.ndarray, values: np.ndarray, line: np.ndarray, sigmas: np.ndarray, attributes: np.ndarray
) -> None:
    """Draws a Gaussian ridge along `line` into `heights` by maximum, and there writes `attributes` into `values`."""
    for i in range(len(line) - 1):
        x0 = line[i, 0]
        y0 = line[i, 1]
        dx = line[i + 1, 0] - line[i, 0]
        dy = line[i + 1, 1] - line[i, 1]
        radius = 3 * max(sigmas[i], sigmas[i + 1])
        squared = dx * dx + dy * dy + 1e-9
        left = max(int(x0 + min(dx, 0) - radius), 0)
        right = min(int(x0 + max(dx, 0) + radius) + 2, heights.shape[1])
        top = max(int(y0 + min(dy, 0) - radius), 0)
        bottom = min(int(y0 + max(dy, 0) + radius) + 2, len(heights))
        for y in range(top, bottom):
            for x in range(left, right):
                t = min(max(((x - x0) * dx + (y - y0) * dy) / squared, 0.0), 1.0)
                sigma = sigmas[i] + t * (sigmas[i + 1] - sigmas[i])
                distance = ((x - x0 - t * dx) ** 2 + (y - y0 - t * dy) ** 2) / (sigma * sigma)
                height = math.exp(-distance / 2) if distance < 9 else 0.0
                if height > heights[y, x]:
                    heights[y, x] = height
                    for k in range(len(values)):
                        values[k, y, x] = attributes[k, i] + t * (attributes[k, i + 1] - attributes[k, i])


def build_targets(scene: Scene) -> tuple[Maps, np.ndarray]:
    """Returns maps, and (4, H/4, W/4) weights: for center and area, for AUX, for gauge and direction, and for rails."""
    lines = np.zeros((2, scene.height // FINE, scene.width // FINE), np.float32)
    shape = np.zeros((5, scene.height // COARSE, scene.width // COARSE), np.float32)
    weights = np.zeros((4, *shape.shape[1:]), np.float32)
    is_cab_view = scene.view == "cab"
    no_values = np.zeros((0, 0, 0), np.float32)
    tracks: list[Rails] = [*(scene.tracks or scene.paths)]
    for track in tracks:
        center = track.center
        gauge = np.maximum(compute_norms(track.right - track.left), 1)
        dx, dy = np.gradient(center, axis=0).T
        angle = np.arctan2(dy, dx)
        across = gauge * abs(np.sin(angle)) if is_cab_view else gauge
        attributes = np.array([np.log(gauge / TYPICAL_GAUGE_PX), np.cos(2 * angle), np.sin(2 * angle)])
        for channel, line, sigma in (
            (CENTER, center, CENTER_SIGMA_GAUGES),
            (RAIL, track.left, RAIL_SIGMA_GAUGES),
            (RAIL, track.right, RAIL_SIGMA_GAUGES),
        ):
            draw_ridge(
                lines[channel], no_values, to_cells(line), np.hypot(across * sigma, MIN_SIGMA_PX) / FINE, attributes
            )
        draw_ridge(
            weights[2], shape[LOG_GAUGE:], to_cells(center, COARSE), np.hypot(across * 0.08, 2.5) / COARSE, attributes
        )
        for end in () if is_cab_view else (0, -1):
            others = (
                project_onto_polyline(other.center, center[[end]], beyond=False)
                for other in tracks
                if other is not track
            )
            at_switch = any(compute_norms(position - center[end])[0] < gauge[end] / 2 for position in others)
            if is_inside_image(center[end], (scene.width, scene.height), -gauge[end] / 2 - 4) and not at_switch:
                sigmas = np.full(2, max(gauge[end] * 0.7, 6) / COARSE)
                draw_ridge(shape[AUX], no_values, to_cells(center[[end, end]], COARSE), sigmas, attributes)
    overlap_counts = _count_overlaps(tracks, shape[AREA])
    shape[AREA] = overlap_counts > 0
    if is_cab_view:
        shape[AUX] = _count_overlaps([*scene.paths], shape[AUX]) > 0
    weights[:2] = _compute_loss_weights(scene, overlap_counts, shape[AUX])
    weights[3] = weights[0] * (1 - _dilate_mask(overlap_counts > 0, 9) if scene.extra.get("rough") else 1)
    weights[2] *= weights[3]
    return Maps(lines, shape), weights


def build_junction_map(scene: Scene, points: list[Array]) -> np.ndarray:
    """Returns (H/4, W/4): a Gaussian at each of `points`, scaled by the gauge of the nearest track."""
    heights = np.zeros((scene.height // COARSE, scene.width // COARSE), np.float32)
    if not scene.tracks:
        return heights
    centers = np.concatenate([track.center for track in scene.tracks])
    gauges_px = np.concatenate([compute_norms(track.right - track.left) for track in scene.tracks])
    rows, columns = np.indices(heights.shape)
    for point in points:
        sigma_cells = JUNCTION_SIGMA_GAUGES * gauges_px[compute_norms(centers - point).argmin()] / COARSE + 1e-3
        x, y = to_cells(point, COARSE)
        np.maximum(heights, np.exp(-0.5 * (np.hypot(columns - x, rows - y) / sigma_cells) ** 2), out=heights)
    return heights


def _count_overlaps(tracks: list[Rails], reference: np.ndarray) -> np.ndarray:
    """Returns the number of tracks that cover each coarse cell."""
    total = np.zeros(reference.shape, np.uint8)
    for track in tracks:
        mask = np.zeros_like(total)
        fill_between_rails(mask, to_cells(track.left, COARSE), to_cells(track.right, COARSE))
        total += mask
    return total


def _dilate_mask(mask: np.ndarray, cells: int) -> np.ndarray:
    return cv2.dilate(mask.astype(np.float32), np.ones((3, cells), np.uint8))


def _estimate_horizon_row(scene: Scene) -> float:
    """Returns the row at which the gauge extrapolates to 0. No track lies above it, labelled or not."""
    rows = [0.0] if not (scene.tracks or scene.paths) else []
    for rails in scene.tracks or scene.paths:
        slope, gauge = np.polyfit(rails.left[:, 1], (rails.right - rails.left)[:, 0], 1)
        rows.append(min(-gauge / slope, rails.left[-1, 1]) if slope > 0 else 0)
    return min(rows)


def _compute_loss_weights(scene: Scene, overlap_counts: np.ndarray, aux: np.ndarray) -> np.ndarray:
    """Routes, junctions and ends get more weight. With partial labels, cells away from the tracks get none."""
    weight = 1 + _dilate_mask(overlap_counts > 1, 9)
    if scene.view == "cab":
        weight *= 0.7 + _dilate_mask(aux, 9)
    else:
        # Ends are rare, and extending a track past one is a false positive.
        weight *= 1 + 7 * (cv2.blur(aux, (9, 9)) > 0.03)
        # A wide track has a broad ridge, which would dominate the loss of a narrow one.
        gauges = [float(compute_norms(track.right - track.left).mean()) for track in scene.tracks] or [TYPICAL_GAUGE_PX]
        weight *= np.clip((TYPICAL_GAUGE_PX / (np.mean(gauges) + 1)) ** 0.35, 0.7, 1.3)
    if scene.extra.get("partial") or (scene.paths and not scene.tracks):
        known = _dilate_mask(overlap_counts > 0, 7)
        if scene.view == "cab":
            known[: max(int(_estimate_horizon_row(scene) / COARSE) - 4, 0)] = 1
        weight *= known
    routes_unknown = scene.view == "cab" and scene.tracks and not scene.paths
    return np.array([weight, weight * (not routes_unknown)])
