"""Extracts polylines from masks and polygons: a rail's medial line, or the two boundaries of a track's area."""

import cv2
import numpy as np

from railpath.geometry.polylines import compute_norms, sample_at_rows
from railpath.structures.arrays import Array, Size
from railpath.structures.pixel_grid import is_inside_image

SLICE_COUNT = 40
MIN_SLICE_COUNT = 7
MIN_OUTLINE_PX = 16
"""A shorter contour is noise, such as a stray brush stroke."""
CONVERGING_FRACTION = 0.3
"""The fraction of an outline's rows in which perspective may merge adjacent rails or tracks."""


def find_outlines(mask: np.ndarray) -> list[Array]:
    """Returns the outer polygon of each connected component of `mask`."""
    contours, _ = cv2.findContours(np.ascontiguousarray(mask, np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    components = [contour for contour in contours if len(contour) >= MIN_OUTLINE_PX]
    return [cv2.approxPolyDP(component, 0.8, True)[:, 0].astype(float) for component in components]


def remove_looped_components(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """Returns `mask` without the components that enclose a long hole, as crossing rails do, and their count."""
    mask = np.array(mask, np.uint8, order="C")
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    extents = [compute_norms(np.ptp(contour[:, 0], axis=0)) for contour in contours]
    parents = hierarchy[0, :, 3].tolist() if contours else []
    holes = [(parent, extent) for parent, extent in zip(parents, extents) if parent >= 0]
    looped_indices = {parent for parent, extent in holes if extent > CONVERGING_FRACTION * extents[parent]}
    for index in looped_indices:
        cv2.drawContours(mask, contours, index, 0, cv2.FILLED)
    return mask, len(looped_indices)


def are_side_by_side(parts: list[Array]) -> bool:
    """Returns True if `parts` are parallel, as two rails are, and False if they are collinear pieces of one."""
    longest = max(parts, key=lambda part: np.hypot(*np.ptp(part, axis=0)))
    centered = longest - longest.mean(axis=0)
    _, _, directions = np.linalg.svd(centered, full_matrices=False)
    along = directions[0]
    summed_px = sum(np.ptp(part @ along) for part in parts)
    spanned_px = np.ptp(np.concatenate(parts) @ along)
    return bool(summed_px > 1.3 * spanned_px)


def split_converging_outline(parts: list[Array], size: Size) -> list[list[Array]]:
    """Splits a cab-view outline of several rails or tracks that merge at the far end into one outline each."""
    vertices = np.concatenate(parts).clip(0, np.array(size) - 1)
    origin = vertices.min(axis=0).astype(int)
    width, height = vertices.max(axis=0).astype(int) - origin + 1
    _, _, fill_fractions = _slice_polygon(parts)
    if len(parts) > 1 or (fill_fractions > 0.95).all():
        return [parts]
    mask = np.zeros((height, width), np.uint8)
    polygon = (parts[0] - origin).round().astype(np.int32)
    cv2.fillPoly(mask, [polygon], 1)
    best_split = [parts]
    for top_row in np.linspace(0, CONVERGING_FRACTION * height, 16).astype(int):
        mask[:top_row] = 0
        tall_outlines = [outline for outline in find_outlines(mask) if np.ptp(outline[:, 1]) > 0.1 * height]
        pieces = [[outline + origin] for outline in tall_outlines]
        best_split = max(best_split, pieces, key=len)
    return best_split


def _list_edges(parts: list[Array]) -> tuple[Array, Array]:
    """Returns the start points and the end points of all edges."""
    next_vertices = [np.roll(part, -1, axis=0) for part in parts]
    return np.concatenate(parts), np.concatenate(next_vertices)


def _compute_axes(parts: list[Array], size: Size) -> Array:
    """Returns the unit vectors across and along a polygon, as rows. Edges on the image border are ignored."""
    starts, ends = _list_edges(parts)
    is_off_border = is_inside_image((starts + ends) / 2, size, -2.5)
    steps = (ends - starts)[is_off_border] @ (1, 1j)
    # Doubling the angles makes the edges of opposite sides add up.
    doubled = steps**2 / (abs(steps) + 1e-9)
    angle_rad = np.angle(doubled.sum()) / 2
    along = np.array([np.cos(angle_rad), np.sin(angle_rad)])
    if angle_rad < 0:
        along = -along
    across = [along[1], -along[0]]
    return np.array([across, along])


def _slice_polygon(parts: list[Array]) -> tuple[Array, Array, Array]:
    """Returns the left and right ends of horizontal slices through a polygon, and each slice's fill fraction."""
    starts, ends = _list_edges(parts)
    start_xs, start_ys = starts.T
    end_xs, end_ys = ends.T
    rows = np.linspace(start_ys.min() + 0.01, start_ys.max() - 0.01, SLICE_COUNT)[:, None]
    crosses = (start_ys <= rows) != (end_ys <= rows)  # (slices, edges)
    has_crossing = crosses.any(axis=1)
    rows = rows[has_crossing]
    crosses = crosses[has_crossing]
    rises = end_ys - start_ys
    xs = start_xs + (rows - start_ys) * (end_xs - start_xs) / np.where(rises, rises, 1)
    left = np.where(crosses, xs, np.inf).min(axis=1)
    right = np.where(crosses, xs, -np.inf).max(axis=1)
    # The sign of an edge's rise tells whether a slice enters or leaves the polygon there.
    filled_px = abs((xs * crosses * np.sign(rises)).sum(axis=1))
    fill_fractions = filled_px / np.maximum(right - left, 1e-6)
    return np.column_stack([left, rows]), np.column_stack([right, rows]), fill_fractions


def compute_fill_fraction(parts: list[Array]) -> float:
    """Returns the median, over rows, of the fraction that a polygon fills between its outermost edges."""
    _, _, fill_fractions = _slice_polygon(parts)
    return float(np.median(fill_fractions)) if len(fill_fractions) else 1.0


def is_branching(parts: list[Array], size: Size, along_rows: bool) -> bool:
    """Returns True if an outline branches, as at a switch. The arguments are those of `extract_boundary_rails`."""
    axes = np.eye(2) if along_rows else _compute_axes(parts, size)
    left, right, fill_fractions = _slice_polygon([part @ axes.T for part in parts])
    gaps_px = (1 - fill_fractions) * compute_norms(right - left)
    has_gap = (fill_fractions < 0.85) & (gaps_px > 2)
    # A gap in the first or last slice is an uneven end, not a branch.
    return bool(has_gap[1:-1].any())


def extract_medial_line(parts: list[Array], size: Size) -> tuple[Array, float]:
    """Returns the medial line of a thin polygon, and the polygon's median width."""
    axes = _compute_axes(parts, size)
    left, right, _ = _slice_polygon([part @ axes.T for part in parts])
    if len(left) < MIN_SLICE_COUNT:
        return parts[0], 0.0
    medial_points = (left + right) / 2
    is_complete = is_inside_image(left @ axes, size, -2.5) & is_inside_image(right @ axes, size, -2.5)
    if is_complete.sum() > 8:
        medial_points = medial_points[is_complete]
    # The end slices are excluded, since a slanted end would bias the line towards its corner.
    line = sample_at_rows(medial_points[1:-1], left[:, 1])
    width_px = np.median(right[:, 0] - left[:, 0])
    return line @ axes, float(width_px)


def split_joined_rails(parts: list[Array]) -> list[list[Array]]:
    """Splits an outline of both rails that merge at the far end into two. Any other outline is unchanged."""
    outline = parts[0]
    left, right, fill_fractions = _slice_polygon(parts)
    if len(parts) > 1 or (fill_fractions < 0.6).mean() < 0.5:
        return [parts]
    center_xs, rows = (left + right).T / 2
    on_left = outline[:, 0] < np.interp(outline[:, 1], rows, center_xs)
    return [[outline[half]] for half in (on_left, ~on_left) if half.sum() > 2]


def extract_boundary_rails(parts: list[Array], size: Size, along_rows: bool) -> tuple[Array, Array] | None:
    """Returns the two rails that bound an area, extrapolated past the image border; None if the area branches.

    Args:
        parts: The area's polygons.
        size: The image size.
        along_rows: Whether corresponding rail points share an image row, as in the cab view.
    """
    axes = np.eye(2) if along_rows else _compute_axes(parts, size)
    left, right, fill_fractions = _slice_polygon([part @ axes.T for part in parts])
    count = len(left)
    if count < MIN_SLICE_COUNT or (fill_fractions < 0.85).mean() > 0.15:
        return None
    rows = left[:, 1]
    center_x = size[0] / 2
    if along_rows:
        off_border = [abs(side[:, 0] - center_x) < center_x - 2 for side in (left, right)]
    else:
        off_border = [is_inside_image(side @ axes, size, -1.5) for side in (left, right)]
    is_unclipped = off_border[0] & off_border[1]
    fitted = is_unclipped if is_unclipped.sum() >= MIN_SLICE_COUNT else slice(None)
    widths_px = compute_norms(right - left)
    trend_px = np.polyval(np.polyfit(rows[fitted], widths_px[fitted], 1), rows)
    # At a slanted end, a slice does not reach from rail to rail.
    is_far_from_ends = abs(np.arange(count) - count / 2) < count * 0.38
    is_complete = (widths_px > 0.8 * trend_px) | is_far_from_ends
    rails = []
    for side, is_off_border in zip((left, right), off_border):
        on_rail = is_complete & is_off_border
        if on_rail.sum() < 2:
            return None
        rails.append(sample_at_rows(side[on_rail], rows) @ axes)
    return rails[0], rails[1]
