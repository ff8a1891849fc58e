"""Extracts segments from the maps: the CENTER map's peaks in each row, chained from row to row."""

import math
from itertools import compress, pairwise

import cv2
import numpy as np

from railpath.postprocessing.config import DecoderConfig
from railpath.structures.arrays import Array, Indices, Points, to_pairs
from railpath.structures.centerline import BUFFER_MARK, JUNCTION_MARK, SLIP_MARK, Centerline
from railpath.structures.maps import (
    AREA,
    AUX,
    BUFFER,
    CENTER,
    COS_DOUBLE,
    COVER,
    FINE,
    JUNCTION,
    LOG_GAUGE,
    SIN_DOUBLE,
    SLIP,
    TYPICAL_GAUGE_PX,
    Maps,
    to_pixels,
)

MIN_SEGMENT_POINTS = 3
SLIP_OFFSET_GAUGES = 0.6
"""Lateral position of the SLIP map's peaks."""


def extract_segments_along_rows(maps: Maps, config: DecoderConfig) -> list[Centerline]:
    """Returns the unbroken segments of centerline, each ordered from the bottom up."""
    return _extract_segments(maps, config, transposed=False, max_slope=math.inf)


def extract_segments_at_any_angle(maps: Maps, config: DecoderConfig) -> list[Centerline]:
    """Returns the unbroken segments of centerline, scanning rows or columns according to their direction."""
    cos_double = maps.shape[COS_DOUBLE]
    is_horizontal = float(np.vdot(maps.shape[AREA], cos_double)) > 0
    segments = _extract_segments(maps, config, is_horizontal, config.main_axis_slope)
    threshold = math.cos(2 * math.atan(1 / config.main_axis_slope))
    is_across = cos_double < -threshold if is_horizontal else cos_double > threshold
    if np.count_nonzero(maps.lines[CENTER, ::2, ::2][is_across] > config.min_cross_ridge_height) >= MIN_SEGMENT_POINTS:
        segments += _extract_segments(maps, config, not is_horizontal, 1 / config.main_axis_slope)
    return segments


def _extract_segments(maps: Maps, config: DecoderConfig, transposed: bool, max_slope: float) -> list[Centerline]:
    """If `transposed`, `rows` and `x` denote the image's columns and y."""
    center = cv2.transpose(maps.lines[CENTER]) if transposed else maps.lines[CENTER]
    rows, columns, x, height = _find_row_peaks(center, config.min_ridge_height)
    shape = maps.sample_shape(columns, rows) if transposed else maps.sample_shape(rows, columns)
    gauge_px = TYPICAL_GAUGE_PX * np.exp(shape[LOG_GAUGE])
    angle = np.arctan2(shape[SIN_DOUBLE], shape[COS_DOUBLE]) / 2
    slope = np.tan(angle if transposed else np.pi / 2 - angle).clip(-config.max_ridge_slope, config.max_ridge_slope)
    # A ridge is low both where a track is uncertain and where only its position is. AREA separates the two cases.
    score = np.sqrt(np.minimum(height * config.ridge_gain, 1) * shape[AREA])
    if len(shape) > COVER:
        score *= 1 - shape[COVER]

    is_kept = abs(slope) < max_slope
    ripples = ((rows[1:] == rows[:-1]) & (x[1:] - x[:-1] < config.ripple_gauges * gauge_px[1:])).nonzero()[0]
    x[ripples] = x[ripples + 1] = (x[ripples] + x[ripples + 1]) / 2
    is_kept[ripples + (height[ripples + 1] <= height[ripples])] = False
    kept = is_kept.nonzero()[0]
    if not len(kept):
        return []

    order, starts = _chain_peaks(rows[kept], x[kept], gauge_px[kept], slope[kept], config)
    points = to_pixels(rows) + 1j * x if transposed else x + 1j * to_pixels(rows)
    peaks = Centerline(points, gauge_px, score, shape[AUX])
    if len(shape) > JUNCTION:
        peaks.marks[:, JUNCTION_MARK] = shape[JUNCTION]
    if len(shape) > BUFFER:
        peaks.marks[:, BUFFER_MARK] = shape[BUFFER]
        peaks.marks[:, SLIP_MARK:] = _sample_slip_marks(maps, points, 1j * np.exp(1j * angle), gauge_px)
    return _split_chains(peaks[kept[order]], starts, config)


def _find_row_peaks(center: np.ndarray, min_height: float) -> tuple[Indices, Indices, Array, Array]:
    """Returns the row, column, subpixel x and height of each peak, sorted by row and column."""
    flat = center.ravel()
    width = center.shape[1]
    # The kernel (1, 2, 1) / 4 is applied only to the few cells above min_height.
    cells = (flat[2:-2] > min_height).nonzero()[0]
    taps = (flat[shift:].take(cells) for shift in range(5))
    sums = [first + second for first, second in pairwise(taps)]
    rise = sums[2] - sums[0]
    fall = sums[1] - sums[3]
    height = (sums[1] + sums[2]) / 4
    peaks = ((rise > 0) & (fall >= 0) & (height > min_height)).nonzero()[0]
    # The first and last cell of a row have a tap in another row.
    peaks = peaks[(cells[peaks] + 3) % width > 1]
    rows, columns = divmod(cells[peaks] + 2, width)
    rise = rise[peaks]
    return rows, columns, to_pixels(columns + rise / (rise + fall[peaks]) - 0.5), height[peaks]


def _sample_slip_marks(maps: Maps, points: Points, normals: Points, gauge_px: Array) -> Array:
    """Returns the columns of `Centerline.marks` from SLIP_MARK on."""
    probes = points + np.array([[1], [-1]]) * normals * gauge_px * SLIP_OFFSET_GAUGES
    columns, rows = ((to_pairs(probes.ravel()) + 0.5) // FINE).astype(np.intp).T
    right, left = maps.sample_shape(rows, columns)[SLIP].reshape(2, -1)
    return np.column_stack([right + left, to_pairs(normals * (right - left))])


def _chain_peaks(
    rows: Indices, x: Array, gauge_px: Array, slope: Array, config: DecoderConfig
) -> tuple[Indices, Indices]:
    """Returns the order that groups the peaks into top-down chains, and the start of each chain in that order.

    Two peaks of adjacent rows are chained if they are mutual nearest neighbors.
    """
    # With the rows concatenated, one sorted search finds every peak's nearest neighbor in the adjacent row.
    row_length = 1e6
    keys = rows * row_length + x
    midpoints = (keys[1:] + keys[:-1]) / 2
    lateral_step = slope * FINE
    key_step = row_length + lateral_step
    above = midpoints.searchsorted(keys - key_step)
    below = midpoints.searchsorted(keys + key_step)

    indices = np.arange(len(keys))
    error_px = abs(keys[above] + (key_step + key_step[above]) / 2 - keys)
    tolerance_px = config.chain_tolerance_gauges * gauge_px + config.chain_tolerance_slope * abs(lateral_step)
    is_chained = (below[above] == indices) & (error_px < config.noise_px + tolerance_px)

    # Pointer jumping: each iteration doubles the distance to the ancestor.
    roots = np.where(is_chained, above, indices)
    for _ in range(int(rows[-1] - rows[0]).bit_length()):
        roots = roots[roots]
    order = roots.argsort(kind="stable")
    return order, (~is_chained[order]).nonzero()[0]


def _split_chains(chains: Centerline, starts: Indices, config: DecoderConfig) -> list[Centerline]:
    """Returns each chain reversed, and trimmed to its first and last point above min_endpoint_score."""
    confident = (chains.score > config.min_endpoint_score).nonzero()[0]
    bounds = pairwise([*confident.searchsorted(starts).tolist(), len(confident)])
    is_valid = np.maximum.reduceat(chains.score, starts) > config.min_segment_score
    segments = []
    for first, stop in compress(bounds, is_valid.tolist()):
        if stop - first >= MIN_SEGMENT_POINTS:
            top = confident.item(first)
            segments.append(chains[confident.item(stop - 1) : top - 1 if top else None : -1])
    return segments
