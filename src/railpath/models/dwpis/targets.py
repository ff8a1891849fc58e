"""The targets of both branches for a labelled scene."""

import cv2
import numpy as np

from railpath.models.dwpis.grids import GRIDS
from railpath.structures.maps import to_cells
from railpath.structures.pixel_grid import fill_between_rails, to_fixed_point
from railpath.structures.scene import Scene

SCALE_RANGES = np.array([(1, 56), (28, 112), (56, 224), (112, 448), (224, np.inf)])
"""For each level, the range of sqrt(box area) that it is assigned, in an image whose shorter side is 448 px."""
CENTER_FRACTION = 0.2
MAX_INSTANCE_COUNT = 16


def build_instance_masks(scene: Scene) -> np.ndarray:
    """Returns (MAX_INSTANCE_COUNT, H/4, W/4): the fraction of each cell that a track covers, padded with zeros."""
    columns = scene.width // 4
    rows = scene.height // 4
    masks = np.zeros((MAX_INSTANCE_COUNT, rows, columns), np.float32)
    count = 0
    for track in scene.tracks:
        fine = np.zeros((rows * 4, columns * 4), np.uint8)
        fill_between_rails(fine, track.left, track.right, 255)
        if count < len(masks) and fine.any():
            masks[count] = cv2.resize(fine, (columns, rows), interpolation=cv2.INTER_AREA) / 255
            count += 1
    return masks


def assign_grid_cells(masks: np.ndarray) -> np.ndarray:
    """Returns (instances, cells): True around each mask's centre of mass, at the levels whose range has its size.

    Tracks that cross may share cells, and both are then trained on them.
    """
    shape = masks.shape[1:]
    assignments = [np.zeros((len(masks), side, side), bool) for side in GRIDS]
    for index, mask in enumerate(masks):
        if mask.sum() < 2:
            continue
        ys, xs = np.nonzero(mask)
        positions = np.array([ys, xs]) + 0.5
        center = positions @ mask[ys, xs] / mask.sum() / shape  # Row and column, as fractions of the image size.
        box = np.ptp(positions, axis=1) + 1
        radius = 0.5 * CENTER_FRACTION * box / shape
        scale_px = np.sqrt(box.prod()) * 448 / min(shape)
        for grid, side, (min_px, max_px) in zip(assignments, GRIDS, SCALE_RANGES):
            if min_px <= scale_px <= max_px:
                grid[index][_select_center_cells(center, radius, side)] = True
    return np.concatenate([grid.reshape(len(masks), -1) for grid in assignments], axis=1)


def _select_center_cells(center: np.ndarray, radius: np.ndarray, side: int) -> tuple[slice, slice]:
    """Returns the rows and columns of a grid within `radius` of `center`, and at most one cell from it."""
    cell = (center * side).astype(int)
    first = ((center - radius) * side).astype(int)
    last = ((center + radius) * side).astype(int)
    top, left = np.maximum(first, cell - 1).clip(0)
    bottom, right = np.minimum(last, cell + 1)
    return slice(top, bottom + 1), slice(left, right + 1)


def build_skeleton_map(scene: Scene) -> np.ndarray:
    """(H/2, W/2): 1 on every centerline, drawn about three cells wide so that erosion leaves some of it."""
    canvas = np.zeros((scene.height // 2, scene.width // 2), np.uint8)
    lines = [to_fixed_point(to_cells(track.center)) for track in scene.tracks]
    cv2.polylines(canvas, lines, isClosed=False, color=1, thickness=2, shift=4)
    return canvas.astype(np.float32)
