"""Draws the network over a downsampled image of the survey."""

import math

import cv2
import numpy as np

from railpath.applications.mapping.map_layers import NODE_COLORS, TRACK_COLORS
from railpath.geometry.polylines import find_true_runs
from railpath.geometry.resizing import resize_image
from railpath.geospatial.imagery import Grid
from railpath.geospatial.site import Site
from railpath.geospatial.windows import OVERVIEW_PX, compute_overview_zoom
from railpath.structures.arrays import Image, Points, to_pairs
from railpath.structures.pixel_grid import to_fixed_point

WHITE, BLACK = (255, 255, 255), (0, 0, 0)
COLORS = {name: tuple(bytes.fromhex(color[1:])) for name, color in (TRACK_COLORS | NODE_COLORS).items()}
LEGEND_LABELS = {"seen": "track", "railway_crossing": "crossing", "hidden": "hidden end"}
LEGEND_SIZE = (720, 30)


def draw_overview(sites: list[Site]) -> Image:
    """Returns a grid of panels, one for each site, with north up."""
    columns = math.ceil(math.sqrt(len(sites)))
    panels = [_draw_panel(site, OVERVIEW_PX // columns) for site in sites]
    rows = [_stack_horizontally(panels[first : first + columns]) for first in range(0, len(panels), columns)]
    strips = [*rows, _draw_legend()]
    return np.ascontiguousarray(_stack_horizontally([strip.swapaxes(0, 1) for strip in strips]).swapaxes(0, 1))


def _stack_horizontally(images: list[Image]) -> Image:
    height = max(map(len, images))
    return np.hstack([np.pad(image, ((0, height - len(image)), (0, 0), (0, 0))) for image in images])


def _draw_panel(site: Site, max_side_px: int) -> Image:
    image, grid = _build_background(site, max_side_px)

    def to_pixels(points_m: Points) -> np.ndarray:
        return to_fixed_point(to_pairs(grid.to_pixels(points_m)))

    for edge in site.graph.edges:
        line = to_pixels(edge.line.points)
        cv2.polylines(image, [line], False, COLORS["seen"], 2, cv2.LINE_AA, shift=4)
        inferred = [line[start:stop] for start, stop in find_true_runs(edge.line.score == 0)]
        cv2.polylines(image, inferred, False, COLORS["inferred"], 2, cv2.LINE_AA, shift=4)
    for node in site.graph.nodes:
        category = "switch" if node.switch_kind else "railway_crossing" if node.kind == "crossing" else node.end_kind
        if category in COLORS:
            center = to_pixels(np.array([node.point]))[0].tolist()
            cv2.circle(image, center, 6 << 4, BLACK, cv2.FILLED, cv2.LINE_AA, shift=4)
            cv2.circle(image, center, 4 << 4, COLORS[category], cv2.FILLED, cv2.LINE_AA, shift=4)
    _draw_scale_bar(image, grid)
    return image


def _build_background(site: Site, max_side_px: int) -> tuple[Image, Grid]:
    if not site.window_results:
        grid = Grid.from_area(site.area, max(np.ptp(np.reshape(site.area.bounds, (2, 2)), axis=0)) / max_side_px)
        return np.zeros((*grid.size[::-1], 3), np.uint8), grid
    site_grid = site.window_results[0].window.grid
    width, height = (max(round(side * compute_overview_zoom(site_grid)), 1) for side in site_grid.size)
    image = np.zeros((height, width, 3), np.uint8)
    for result in site.window_results:
        if result.thumbnail:
            thumbnail = cv2.imdecode(np.frombuffer(result.thumbnail, np.uint8), cv2.IMREAD_COLOR)
            image[result.window.overview_slices] = np.flip(np.asarray(thumbnail), axis=2)
    zoom = min(max_side_px / max(site_grid.size), 1)
    size = (max(round(site_grid.size[0] * zoom), 1), max(round(site_grid.size[1] * zoom), 1))
    first_m = site_grid.to_metres(np.array([(0.5 / zoom - 0.5) * (1 + 1j)])).item()
    return resize_image(image, size).copy(), Grid(first_m, site_grid.metres_per_px / zoom, size)


def _draw_scale_bar(image: Image, grid: Grid) -> None:
    bar_m = 10 ** math.floor(math.log10(grid.size[0] * grid.metres_per_px / 2))
    left = (10, len(image) - 10)
    right = (10 + round(bar_m / grid.metres_per_px), left[1])
    for color, thickness in ((BLACK, 5), (WHITE, 2)):
        cv2.line(image, left, right, color, thickness)
    cv2.rectangle(image, (8, left[1] - 26), (80, left[1] - 6), BLACK, cv2.FILLED)
    _draw_text(image, f"{bar_m:g} m", (12, left[1] - 11))


def _draw_legend() -> Image:
    width, height = LEGEND_SIZE
    strip = np.zeros((height, width, 3), np.uint8)
    for index, (name, color) in enumerate(COLORS.items()):
        x = 15 + index * width // len(COLORS)
        cv2.circle(strip, (x, height // 2), 5, color, cv2.FILLED, cv2.LINE_AA)
        _draw_text(strip, LEGEND_LABELS.get(name, name), (x + 12, height // 2 + 5))
    return strip


def _draw_text(image: Image, text: str, position: tuple[int, int]) -> None:
    cv2.putText(image, text, position, cv2.FONT_HERSHEY_SIMPLEX, 0.5, WHITE, 1, cv2.LINE_AA)
