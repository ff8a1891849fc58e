"""DWPIS's inference (sections 3.1, 3.2 and 4.1): masks by Matrix NMS, a skeleton by threshold and erosion.

The skeleton inside the masks then becomes tracks by the same joining and fitting as the compact model's.
"""

import math
from collections.abc import Iterable, Iterator
from functools import partial

import cv2
import numpy as np

from railpath.geometry.outlines import extract_boundary_rails
from railpath.geometry.polylines import compute_norms
from railpath.geometry.resizing import halve_size
from railpath.geometry.smoothing import fit_robustly
from railpath.inference import slicer
from railpath.inference.predictor import Predictor, StreamState
from railpath.io.sources.frames import Frame
from railpath.models.dwpis.grids import GRIDS
from railpath.postprocessing.config import DWPIS_FRAME, DWPIS_TILES, DecoderConfig
from railpath.postprocessing.decoder import decode_maps
from railpath.structures.arrays import Array, Image, Mask
from railpath.structures.maps import AREA, CENTER, COS_DOUBLE, FINE, LOG_GAUGE, SIN_DOUBLE, TYPICAL_GAUGE_PX, Maps
from railpath.structures.pixel_grid import to_fixed_point
from railpath.structures.scene import Scene

MIN_AREAS = (8, 8, 16, 32, 32)
"""A mask must cover more cells than its level's stride."""
MIN_CATEGORY_SCORE = 0.1
MIN_INSTANCE_SCORE = 0.05
CONFIDENT_SCORE = 0.35
MAX_OVERLAP_FRACTION = 0.4
"""Of a mask, with masks that score higher."""
MIN_SKELETON_FRACTION = 0.4
"""Of a mask's centerline. With less skeleton, a confident instance uses that centerline."""
MAX_CANDIDATES = 500
MAX_INSTANCES = 100
NMS_SIGMA = 2.0
THRESHOLD = 1 - 1e-7
NOMINAL_GAUGE_PX = 20.0
"""The skeleton branch alone predicts no width. This exceeds `MIN_FRAME_GAUGE_PX`, or every image would be tiled."""
MIN_FRAME_GAUGE_PX = 18.0
"""In the network's pixels. Narrower tracks are upscaled to `TILE_GAUGE_PX` and tiled."""
TILE_GAUGE_PX = 30.0
MAX_TILE_ZOOM = 6.0
RETRY_ZOOMS = (0.7, 0.5)
"""A wide ridge that decodes to no track is retried at these input scales, where blur matters less."""
MIN_RIDGE = 0.25


class DWPISPredictor(Predictor):
    """One pass over the whole frame, as in the paper. Tracks that it shows to be too narrow are tiled."""

    def predict_maps(self, role: str, images: Iterable[Image]) -> Iterator[Maps]:
        for outputs in slicer.run_batches(self.backends[role], images):
            yield convert_to_maps(**outputs, threshold=self.settings["threshold"])

    def predict_scene(self, frame: Frame, state: StreamState) -> Scene:
        [maps] = self.predict_maps("overhead", [self.prepare_image(frame)])
        scene = _decode_frame(frame, maps, DWPIS_FRAME)
        on_ridge = maps.lines[CENTER, ::2, ::2] > MIN_RIDGE
        if not on_ridge.any():
            return scene
        gauge_px = TYPICAL_GAUGE_PX * math.exp(np.median(maps.shape[LOG_GAUGE][on_ridge]))
        if gauge_px < MIN_FRAME_GAUGE_PX:
            tiled = self._predict_tiles(frame, on_ridge, TILE_GAUGE_PX / gauge_px)
            return tiled if tiled.tracks else scene
        for zoom in RETRY_ZOOMS:
            if not scene.tracks and gauge_px * zoom > MIN_FRAME_GAUGE_PX:
                [maps] = self.predict_maps("overhead", [frame.get_image(self.get_input_size(frame, zoom))])
                scene = _decode_frame(frame, maps, DWPIS_FRAME)
        return scene

    def _predict_tiles(self, frame: Frame, on_ridge: Mask, zoom: float) -> Scene:
        """Runs the tiles that contain a cell of `on_ridge`, at `zoom` times the scale of the first pass."""
        canvas = self.get_input_size(frame, min(zoom, MAX_TILE_ZOOM))
        ridge_mask = cv2.resize(on_ridge.view(np.uint8), canvas, interpolation=cv2.INTER_NEAREST)
        tiles = [
            tile
            for tile in slicer.build_tile_grid(canvas)
            if ridge_mask[tile.y : tile.y + tile.height, tile.x : tile.x + tile.width].any()
        ]
        image = frame.get_image(halve_size(frame.size, canvas))
        maps = slicer.predict_windows(image, tiles, partial(self.predict_maps, "overhead"), Maps.empty(canvas))
        return _decode_frame(frame, maps, DWPIS_TILES)


def _decode_frame(frame: Frame, maps: Maps, config: DecoderConfig) -> Scene:
    return decode_maps(maps, "overhead", config, frame.size[0] / maps.size[0])


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _select_top_indices(scores: np.ndarray, is_kept: np.ndarray, max_count: int) -> np.ndarray:
    """Returns the indices of at most `max_count` kept scores, highest first."""
    return np.argsort(-scores)[: min(is_kept.sum(), max_count)]


def matrix_nms(masks: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Decayed scores for (N, pixels) binary masks that are sorted best first."""
    intersections = masks @ masks.T  # (N, N)
    areas = masks.sum(axis=1)
    unions = areas + areas[:, None] - intersections
    overlaps = np.triu(intersections / unions, 1)  # Of each row's mask with those that score lower.
    suppressed = overlaps.max(axis=0, initial=0)
    decay = np.exp(-NMS_SIGMA * (overlaps**2 - suppressed[:, None] ** 2))
    return scores * decay.min(axis=0, initial=1)


def _suppress_non_maxima(category: np.ndarray) -> np.ndarray:
    """Returns each cell's score, or 0 where a neighbour in its grid scores higher."""
    ends = np.cumsum(np.square(GRIDS))
    peaks = []
    for scores, side in zip(np.split(_sigmoid(category), ends[:-1]), GRIDS):
        local_maxima = cv2.dilate(scores.reshape(side, side), np.ones((2, 2)))
        peaks.append(scores * (scores == local_maxima.ravel()))
    return np.concatenate(peaks)


def decode_instances(category: np.ndarray, kernels: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Soft masks (N, H/4, W/4) and their scores, best first.

    Args:
        category: (cells,) logits.
        kernels: (cells, D).
        features: (D, H/4, W/4).
    """
    peaks = _suppress_non_maxima(category)
    cells = _select_top_indices(peaks, peaks > MIN_CATEGORY_SCORE, MAX_CANDIDATES)
    soft_masks = _sigmoid(kernels[cells] @ features.reshape(len(features), -1))  # (candidates, pixels)
    binary_masks = (soft_masks > 0.5).astype(np.float32)
    areas = binary_masks.sum(axis=1)
    scores = peaks[cells] * (soft_masks * binary_masks).sum(axis=1) / np.maximum(areas, 1)

    min_areas = np.repeat(MIN_AREAS, np.square(GRIDS))
    large = np.flatnonzero(areas > min_areas[cells])
    order = large[np.argsort(-scores[large])]
    scores = matrix_nms(binary_masks[order], scores[order])
    best = _select_top_indices(scores, scores >= MIN_INSTANCE_SCORE, MAX_INSTANCES)
    masks = soft_masks[order[best]].reshape(-1, *features.shape[1:])
    return masks, scores[best]


def threshold_skeleton(logits: np.ndarray, threshold: float) -> np.ndarray:
    """Equation 3 and erosion, at twice the logits' size. A threshold of 0 leaves the plain sigmoid.

    The threshold is applied to logits, since float32 can barely tell 1 - 1e-7 from 1.
    """
    logits = cv2.resize(logits, None, fx=2, fy=2)
    if threshold:
        min_logit = math.log(threshold / (1 - threshold))
        kept = (logits >= min_logit).astype(np.float32)
    else:
        kept = _sigmoid(logits)
    return cv2.erode(kept, np.ones((3, 3), np.uint8))


def convert_to_maps(
    category: np.ndarray | None = None,
    kernels: np.ndarray | None = None,
    features: np.ndarray | None = None,
    skeleton: np.ndarray | None = None,
    threshold: float = THRESHOLD,
) -> Maps:
    """Converts the outputs of either branch, or of both, to the maps that the decoder reads."""
    line = None
    if skeleton is not None:
        line = cv2.resize(threshold_skeleton(skeleton, threshold), skeleton.shape[::-1])
    if category is None or kernels is None or features is None:
        assert line is not None
        area = np.ones_like(line)
        gauge_px = np.full_like(line, NOMINAL_GAUGE_PX)
    else:
        masks, scores = decode_instances(category, kernels, features)
        area, gauge_px, line = _rasterize_instances(masks, scores, line)

    rows, columns = area.shape
    lines = np.zeros((2, rows, columns), np.float32)
    ridges = cv2.GaussianBlur(line, (0, 0), 1.2)
    lines[CENTER] = np.minimum(ridges * 1.3, 1)
    cos, sin = _estimate_directions(lines[CENTER])
    log_gauge = np.log(np.maximum(gauge_px, 4) / TYPICAL_GAUGE_PX)
    shape = np.zeros((5, rows // 2, columns // 2), np.float32)
    for channel, values in {AREA: area, LOG_GAUGE: log_gauge, COS_DOUBLE: cos, SIN_DOUBLE: sin}.items():
        shape[channel] = cv2.resize(values, (columns // 2, rows // 2))
    return Maps(lines, shape)


def _rasterize_instances(masks: np.ndarray, scores: np.ndarray, skeleton: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """Returns maps at stride 2 of the confidence and the gauge of the top instance, and of the centerlines.

    A confident instance with little skeleton uses the centerline of its mask.
    """
    _, rows, columns = masks.shape
    area, gauge_px, line = np.zeros((3, 2 * rows, 2 * columns), np.float32)
    for soft_mask, score in zip(masks, scores):
        in_mask = cv2.resize(soft_mask, None, fx=2, fy=2) > 0.5
        mask = in_mask.view(np.uint8)
        centerline, widths = _fit_mask_centerline(mask)
        if len(centerline) < 2 or (area[in_mask] > 0).mean() > MAX_OVERLAP_FRACTION:
            continue
        is_near = cv2.dilate(mask, np.ones((7, 7), np.uint8)) > 0
        is_assigned = is_near & (area == 0)
        area[is_assigned] = min(0.4 + 1.2 * score, 1)

        ys, xs = np.nonzero(is_assigned)
        direction = centerline[-1] - centerline[0]
        along = xs * direction[0] + ys * direction[1]
        gauge_px[is_assigned] = np.interp(along, centerline @ direction, widths * FINE)

        drawn = np.zeros_like(mask)
        cv2.polylines(drawn, [to_fixed_point(centerline)], isClosed=False, color=1, thickness=2, shift=4)
        on_centerline = in_mask & (drawn > 0)
        lacks_skeleton = skeleton is None or skeleton[in_mask].sum() < MIN_SKELETON_FRACTION * on_centerline.sum()
        if score > CONFIDENT_SCORE and lacks_skeleton:
            line[on_centerline] = 1
        elif skeleton is not None:
            line[is_assigned] = np.maximum(line, skeleton)[is_assigned]
    return area, gauge_px, line


def _fit_mask_centerline(mask: np.ndarray) -> tuple[Array, Array]:
    """Returns the centerline of `mask` and its widths, both smoothed; or empty arrays."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(contours, key=cv2.contourArea, default=np.zeros((0, 1, 2)))
    outline = largest[:, 0].astype(float)
    rows, columns = mask.shape
    edges = extract_boundary_rails([outline], (columns, rows), along_rows=False) if len(outline) > 3 else None
    if edges is None:
        return np.zeros((0, 2)), np.zeros(0)
    left, right = edges
    widths = compute_norms(right - left) + 1
    median_width = np.median(widths)
    parabola = np.vander(np.linspace(-1, 1, len(widths)), 3)
    straight = parabola[:, 1:]
    fitted_widths = fit_robustly(straight, widths, widths / median_width, 0.05 * median_width)
    # Where the mask is too wide or too narrow, its centerline is displaced too.
    residuals = (widths - fitted_widths) / (0.1 * median_width + 1)
    weights = 1 / (1 + residuals**2)
    centerline = (left + right) / 2
    fitted = [fit_robustly(parabola, values, weights, 0.05 * median_width + 1) for values in centerline.T]
    return np.column_stack(fitted), fitted_widths


def _estimate_directions(ridges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cosine and sine of twice the angle along the ridges, from the structure tensor."""
    dx = cv2.Sobel(ridges, -1, 1, 0)
    dy = cv2.Sobel(ridges, -1, 0, 1)
    cos = cv2.blur(dy * dy - dx * dx, (9, 9))
    sin = cv2.blur(-2 * dx * dy, (9, 9))
    norm = np.hypot(cos, sin) + 1e-3
    return cos / norm, sin / norm
