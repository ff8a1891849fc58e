"""Detects track segments one window at a time, so that memory does not grow with the area."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import rasterio.features
import shapely
from rasterio.transform import Affine
from scipy.spatial import KDTree
from shapely.geometry import shape

from railpath.geometry.polylines import find_true_runs
from railpath.geometry.resizing import resize_image
from railpath.geospatial.imagery import CELL_PX, GAUGE_PX, Grid, Imagery
from railpath.inference import slicer
from railpath.inference.detector import Detector
from railpath.io.sources.pixel_values import suppress_header_warnings
from railpath.structures.arrays import Image, Mask, Size, to_pairs
from railpath.structures.centerline import Centerline
from railpath.structures.pixel_grid import is_inside_image

MIN_MARGIN_PX = 64
"""Context that is read around each window."""
WINDOW_PX = 8 * slicer.STEP_PX
"""The margin costs one more tile on each axis, so large windows are more efficient."""
SEAM_PX = 8
"""A window keeps its detections this far beyond its boundary, so that a track along a seam is not lost."""
DUPLICATE_PX = 0.25 * GAUGE_PX
"""Points of two windows within this distance are one detection."""
FILL_VALUE = 110
"""Replaces invalid pixels. The boundary of a black or white collar would be the strongest line in the image."""
OVERVIEW_PX = 2400


@dataclass(frozen=True)
class MapWindow:
    grid: Grid
    """Of the whole site."""
    x: int
    y: int
    size: Size

    @property
    def key(self) -> str:
        return f"{self.grid.size} {self.x} {self.y} {self.size}"

    @property
    def margin(self) -> tuple[int, int]:
        """Left and top. It aligns the network's tiles with the ground, independently of the window's position."""
        origin = self.grid.crop(self.x, self.y, self.size).first_m.conjugate() / self.grid.metres_per_px
        left, top = (
            (math.floor(position) - MIN_MARGIN_PX) % slicer.STEP_PX + MIN_MARGIN_PX
            for position in (origin.real, origin.imag)
        )
        return left, top

    @property
    def with_margin(self) -> Grid:
        left, top = self.margin
        width = slicer.round_up_to_tiles(left + self.size[0] + MIN_MARGIN_PX)
        height = slicer.round_up_to_tiles(top + self.size[1] + MIN_MARGIN_PX)
        return self.grid.crop(self.x - left, self.y - top, (width, height))

    @property
    def overview_slices(self) -> tuple[slice, slice]:
        """The window's rows and columns in the overview image."""
        zoom = compute_overview_zoom(self.grid)
        rows = slice(round(self.y * zoom), round((self.y + self.size[1]) * zoom))
        return rows, slice(round(self.x * zoom), round((self.x + self.size[0]) * zoom))


@dataclass
class WindowResult:
    """Coordinates are pixels of the site's grid."""

    window: MapWindow
    segments: list[Centerline]
    valid_area: shapely.Geometry
    thumbnail: bytes
    """A JPEG for the overview, or empty."""


def compute_overview_zoom(grid: Grid) -> float:
    return min(OVERVIEW_PX / max(grid.size), 1)


def build_window_grid(imagery: Imagery, grid: Grid, side_px: int) -> list[MapWindow]:
    """Returns the windows that intersect a sheet or a frame, in row-major order."""
    windows = []
    for x, y, *_ in slicer.build_tile_grid(grid.size, side_px, side_px):
        size = (min(side_px, grid.size[0] - x), min(side_px, grid.size[1] - y))
        if len(imagery.outlines.query(grid.crop(x, y, size).outline, "intersects")):
            windows.append(MapWindow(grid, x, y, size))
    return windows


def detect_in_window(detector: Detector, window: MapWindow, image: Image, is_valid: Mask) -> WindowResult:
    """`image` and `is_valid` are the imagery on `window.with_margin`."""
    cells = is_valid[CELL_PX // 2 :: CELL_PX, CELL_PX // 2 :: CELL_PX].astype(np.uint8)
    # Closing fills the holes that a nodata value of 0 leaves in shadows.
    closed = cv2.morphologyEx(cells, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    width, height = window.size
    left, top = window.margin
    window_cells = closed[top // CELL_PX : (top + height) // CELL_PX, left // CELL_PX : (left + width) // CELL_PX]
    if not window_cells.any():
        return WindowResult(window, [], shapely.Polygon(), b"")
    image[~is_valid] = FILL_VALUE
    thumbnail = _encode_thumbnail(image[top : top + height, left : left + width], window)
    last_cell = np.subtract(closed.shape[::-1], 1)
    segments = []
    for segment in _detect_segments(detector, image, is_valid):
        columns, rows = (to_pairs(segment.points) // CELL_PX).astype(int).clip(0, last_cell).T
        segment.points = segment.points - complex(left, top)
        is_kept = is_inside_image(to_pairs(segment.points), window.size, SEAM_PX) & (closed[rows, columns] > 0)
        segment.points += complex(window.x, window.y)
        segments += _split_segment(segment, is_kept)
    to_grid = Affine(CELL_PX, 0, window.x - 0.5, 0, CELL_PX, window.y - 0.5)
    with suppress_header_warnings():
        polygons = list(rasterio.features.shapes(window_cells, window_cells > 0, transform=to_grid))
    return WindowResult(window, segments, shapely.MultiPolygon([shape(polygon) for polygon, _ in polygons]), thumbnail)


def _detect_segments(detector: Detector, image: Image, is_valid: Mask) -> list[Centerline]:
    """Runs only the tiles that intersect the bounding box of `is_valid`."""
    left, top, width, height = cv2.boundingRect(is_valid.view(np.uint8))
    x = left - left % slicer.STEP_PX
    y = top - top % slicer.STEP_PX
    right = x + slicer.round_up_to_tiles(left + width - x)
    bottom = y + slicer.round_up_to_tiles(top + height - y)
    segments = detector.extract_centerlines(image[y:bottom, x:right], GAUGE_PX)
    for segment in segments:
        segment.points = segment.points + complex(x, y)
    return segments


def _encode_thumbnail(image: Image, window: MapWindow) -> bytes:
    rows, columns = window.overview_slices
    size = (columns.stop - columns.start, rows.stop - rows.start)
    return cv2.imencode(".jpg", resize_image(image, size)[..., ::-1])[1].tobytes() if min(size) else b""


def _split_segment(segment: Centerline, is_kept: Mask) -> list[Centerline]:
    return [segment[start:stop] for start, stop in find_true_runs(is_kept) if stop - start > 1]


def remove_seam_duplicates(results: list[WindowResult]) -> list[Centerline]:
    """Returns all segments. Points that two windows both detected remain only in the longer segment."""
    segments = [segment for result in results for segment in result.segments]
    if not segments:
        return []
    counts = [len(segment) for segment in segments]
    points = np.concatenate([segment.points for segment in segments])
    window_indices = np.repeat([index for index, result in enumerate(results) for _ in result.segments], counts)
    first, second = KDTree(to_pairs(points)).query_pairs(DUPLICATE_PX, output_type="ndarray").T
    # A track along the limit of SEAM_PX is fragmented in one window, and complete in the adjacent one.
    point_counts = np.repeat(counts, counts)
    shorter = np.where(point_counts[first] < point_counts[second], first, second)
    is_kept = np.ones(len(points), bool)
    is_kept[shorter[window_indices[first] != window_indices[second]]] = False
    masks = np.split(is_kept, np.cumsum(counts)[:-1])
    return [part for segment, mask in zip(segments, masks) for part in _split_segment(segment, mask)]
