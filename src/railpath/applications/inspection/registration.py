"""Registers a map to a survey by its rails, and an earlier survey to the current one by phase correlation.

Both are measured in square blocks and pooled over neighboring blocks, since a flight's error varies along it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from scipy.spatial import KDTree

from railpath.applications.inspection.corridors import SAMPLE_STEP_M, Corridor
from railpath.applications.inspection.surveys import Survey
from railpath.geometry.polylines import compute_weighted_median
from railpath.geospatial.imagery import GAUGE_PX, Grid, compute_rail_spacing_m
from railpath.inference.detector import Detector
from railpath.io.gis.plane import Plane
from railpath.structures.arrays import Array, Image, Mask, Points, to_pairs

BLOCK_SIDE_M = 120.0
BLOCK_MARGIN_M = 10.0
MAX_MAP_SHIFT_M = 6.0
MAX_SURVEY_SHIFT_M = 12.0
SHIFT_STEP_M = 0.2
RAIL_SIGMA_M = 0.25
"""The expected deviation of a mapped centerline from the detected one."""
MAX_RAIL_DISTANCE_M = 1.5
POOLING_SIGMA_M = 150.0
MIN_MATCH_FRACTION = 0.15
"""If a smaller fraction of the mapped track matches detected rails, the map is not shifted."""
PRIOR_WEIGHT = 0.15
"""The fraction of the match score that is lost at MAX_MAP_SHIFT_M from the expected shift."""
MIN_CORRELATION = 0.05
"""The lowest phase correlation peak that counts as a registration."""
CORRELATION_METRES_PER_PX = 0.3
THUMBNAIL_SIDE_PX = 180

_STEP_COUNT = round(MAX_MAP_SHIFT_M / SHIFT_STEP_M)
_STEPS_M = SHIFT_STEP_M * np.arange(-_STEP_COUNT, _STEP_COUNT + 1)
CANDIDATE_SHIFTS_M = _STEPS_M + 1j * _STEPS_M[:, None]

type BlockKey = tuple[int, int]


@dataclass
class Block:
    """The measurements in one block. Shifts are complex: metres east + i × metres north."""

    center_m: complex
    map_point_count: int
    match_scores: Array
    """For each of CANDIDATE_SHIFTS_M, the soft count of map points that lie on detected rails."""
    rails: shapely.Geometry
    """The detected centerlines of the current survey."""
    before_shift_m: complex = 0
    """From a position in the current survey to the same ground in the earlier one."""
    correlation: float = 0.0


@dataclass(frozen=True)
class Shifts:
    current_m: complex
    """From a position in the map to the same ground in the current survey."""
    before_m: complex | None
    """From the current survey to the earlier one; None if they could not be registered."""


def group_into_blocks(corridors: Iterable[Corridor]) -> dict[BlockKey, shapely.Geometry]:
    """Returns the mapped centerlines within each block that a track passes through."""
    parts: dict[BlockKey, list[shapely.Geometry]] = {}
    for corridor in corridors:
        points = shapely.get_coordinates(corridor.centerline.segmentize(BLOCK_SIDE_M / 20))
        for column, row in np.unique(points // BLOCK_SIDE_M, axis=0).astype(int).tolist():
            bounds = BLOCK_SIDE_M * np.array([column, row, column + 1, row + 1])
            parts.setdefault((column, row), []).append(shapely.clip_by_rect(corridor.centerline, *bounds))
    return {key: shapely.GeometryCollection(lines) for key, lines in sorted(parts.items())}


def get_block_center(key: BlockKey) -> complex:
    return complex(key[0] + 0.5, key[1] + 0.5) * BLOCK_SIDE_M


class BlockMeasurer:
    def __init__(self, current: Survey, before: Survey | None, detector: Detector, gauge_m: float) -> None:
        self._current = current
        self._before = before
        self._detector = detector
        self._metres_per_px = compute_rail_spacing_m(gauge_m) / GAUGE_PX

    def measure_block(self, plane: Plane, key: BlockKey, map_lines: shapely.Geometry) -> tuple[Block, Image] | None:
        """Returns the block and an RGB thumbnail of it, or None if the current survey has no data there."""
        center_m = get_block_center(key)
        side_px = math.ceil((BLOCK_SIDE_M + 2 * BLOCK_MARGIN_M) / self._metres_per_px)
        first_m = center_m + (side_px - 1) / 2 * self._metres_per_px * complex(-1, 1)
        grid = Grid(first_m, self._metres_per_px, (side_px, side_px))
        points_m = grid.to_metres(np.arange(side_px) + 1j * np.arange(side_px)[:, None])
        image, valid = self._current.sample_image(plane, points_m, self._metres_per_px)
        if not valid.any():
            return None
        rails = self._detect_rails(image, grid)
        map_points_m = _sample_lines(map_lines)
        columns, rows = to_pairs(grid.to_pixels(map_points_m)).round().astype(int).T
        map_points_m = map_points_m[valid[rows, columns]]
        block = Block(center_m, len(map_points_m), _compute_match_scores(map_points_m, rails, center_m), rails)
        if self._before:
            before_image, before_valid = self._before.sample_image(plane, points_m, self._metres_per_px)
            shift = _correlate_images(image, before_image, valid & before_valid, self._metres_per_px)
            block.before_shift_m, block.correlation = shift
        margin_px = round(BLOCK_MARGIN_M / self._metres_per_px)
        core = image[margin_px:-margin_px, margin_px:-margin_px]
        return block, cv2.resize(core, (THUMBNAIL_SIDE_PX, THUMBNAIL_SIDE_PX), interpolation=cv2.INTER_AREA)

    def _detect_rails(self, image: Image, grid: Grid) -> shapely.Geometry:
        pieces = self._detector.extract_centerlines(image, GAUGE_PX)
        lines = [to_pairs(grid.to_metres(piece.points)) for piece in pieces if len(piece) > 1]
        return shapely.MultiLineString(lines).simplify(SHIFT_STEP_M / 4)


def _sample_lines(lines: shapely.Geometry) -> Points:
    """Returns points SAMPLE_STEP_M apart along `lines`."""
    parts = shapely.get_parts(shapely.get_parts(lines))
    points = [shapely.line_interpolate_point(part, np.arange(0, part.length, SAMPLE_STEP_M)) for part in parts]
    return shapely.get_coordinates(np.concatenate([[], *points])) @ (1, 1j)


def _compute_match_scores(map_points_m: Points, rails: shapely.Geometry, center_m: complex) -> Array:
    """Cross-correlates the map's points with a Gaussian of the distance to the nearest detected centerline."""
    half_px = round((BLOCK_SIDE_M / 2 + 1) / SHIFT_STEP_M)

    def rasterize_points(points_m: Points, half_side_px: int) -> np.ndarray:
        edges_m = SHIFT_STEP_M * (np.arange(-half_side_px, half_side_px + 2) - 0.5)
        offsets_m = points_m - center_m
        return np.histogram2d(offsets_m.imag, offsets_m.real, [edges_m, edges_m])[0].astype(np.float32)

    rail_points_m = shapely.get_coordinates(rails.segmentize(SHIFT_STEP_M / 2)) @ (1, 1j)
    is_off_rail = rasterize_points(rail_points_m, half_px + _STEP_COUNT) == 0
    distances_m = SHIFT_STEP_M * cv2.distanceTransform(is_off_rail.view(np.uint8), cv2.DIST_L2, 5).clip(0, 100)
    likelihoods = np.exp(-0.5 * (distances_m / RAIL_SIGMA_M) ** 2)
    return cv2.matchTemplate(likelihoods, rasterize_points(map_points_m, half_px), cv2.TM_CCORR).astype(np.float16)


def _correlate_images(image: Image, other: Image, valid: Mask, metres_per_px: float) -> tuple[complex, float]:
    """Returns the shift from `image` to `other` and the height of its peak, which is 0 if it is implausible."""
    side_px = cv2.getOptimalDFTSize(round(len(image) * metres_per_px / CORRELATION_METRES_PER_PX / 2)) * 2
    size = (side_px, side_px)
    # The edges of the data must not correlate, so the weights fall to 0 before them.
    inner = cv2.erode(cv2.resize(valid.view(np.uint8), size), np.ones((15, 15), np.uint8))
    window = cv2.createHanningWindow(size, cv2.CV_32F)
    weights = cv2.blur(inner.astype(np.float32), (11, 11)) * window
    if not weights.any():
        return 0, 0.0

    def extract_detail(rgb: Image) -> np.ndarray:
        gray = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
        # In the logarithm, texture has the same contrast in sun and in shadow.
        levels = np.log(gray.astype(np.float32) + 8)
        return (levels - cv2.GaussianBlur(levels, (0, 0), 3)) * weights

    (x, y), correlation = cv2.phaseCorrelate(extract_detail(image), extract_detail(other))
    # Chance peaks are higher in a smaller area.
    correlation *= float(np.linalg.norm(weights) / np.linalg.norm(window))
    shift_m = complex(x, -y) * len(image) * metres_per_px / side_px
    return shift_m, correlation if abs(shift_m) <= MAX_SURVEY_SHIFT_M else 0.0


class Registration:
    """The pooled result of the blocks of one plane."""

    def __init__(self, blocks: list[Block]) -> None:
        self._blocks = blocks
        self._centers = KDTree(np.reshape([(block.center_m.real, block.center_m.imag) for block in blocks], (-1, 2)))

    def estimate_shifts(self, point_m: complex) -> Shifts:
        blocks = self._find_blocks(point_m, 2 * POOLING_SIGMA_M)
        if not blocks:
            return Shifts(0, None)
        weights = np.exp(-0.5 * (np.array([abs(block.center_m - point_m) for block in blocks]) / POOLING_SIGMA_M) ** 2)
        before_shift_m = _pool_before_shifts(blocks, weights)
        scores = np.tensordot(weights, [block.match_scores for block in blocks], 1)
        if scores.max() <= MIN_MATCH_FRACTION * (weights @ [block.map_point_count for block in blocks]):
            return Shifts(0, before_shift_m)
        # Straight track leaves the shift along it open. The map was most likely drawn on one of the surveys.
        expected_shifts_m = [0] if before_shift_m is None else [0, before_shift_m]
        deviations_m = np.min([abs(CANDIDATE_SHIFTS_M + shift_m) for shift_m in expected_shifts_m], axis=0)
        posterior = scores * (1 - PRIOR_WEIGHT * np.sqrt(deviations_m / MAX_MAP_SHIFT_M))
        return Shifts(complex(CANDIDATE_SHIFTS_M.flat[posterior.argmax()]), before_shift_m)

    def are_on_rails(self, points_m: Points) -> Mask:
        """Returns whether rails were detected near each of the points, which are in the current survey's frame."""
        center_m = points_m.mean()
        blocks = self._find_blocks(center_m, float(abs(points_m - center_m).max()) + BLOCK_SIDE_M)
        rails = shapely.STRtree(shapely.get_parts([block.rails for block in blocks]))
        indices, _ = rails.query(shapely.points(to_pairs(points_m)), "dwithin", MAX_RAIL_DISTANCE_M)
        return np.isin(np.arange(len(points_m)), indices)

    def _find_blocks(self, point_m: complex, radius_m: float) -> list[Block]:
        return [self._blocks[index] for index in self._centers.query_ball_point((point_m.real, point_m.imag), radius_m)]


def _pool_before_shifts(blocks: list[Block], weights: Array) -> complex | None:
    correlations = np.array([block.correlation for block in blocks])
    weights = weights * correlations * (correlations >= MIN_CORRELATION)
    if not weights.any():
        return None
    shifts_m = np.array([block.before_shift_m for block in blocks], complex)
    return complex(compute_weighted_median(shifts_m.real, weights), compute_weighted_median(shifts_m.imag, weights))
