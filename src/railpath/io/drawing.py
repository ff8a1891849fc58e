"""The one drawing routine."""

from collections.abc import Sequence

import cv2
import numpy as np

from railpath.geometry.polylines import compute_arc_lengths, find_true_runs, interpolate_columns, sample_at_rows
from railpath.io.sources.images import ImageInput, to_rgb
from railpath.structures.arrays import Array, Image
from railpath.structures.obstacle import Obstacle
from railpath.structures.pixel_grid import fill_between_rails, to_fixed_point
from railpath.structures.scene import Rails, Scene

Color = tuple[int, int, int]
WHITE: Color = (255, 255, 255)
BLACK: Color = (0, 0, 0)
PALETTE: list[Color] = [(0, 230, 118), (255, 145, 0), (224, 64, 251), (0, 176, 255), (255, 234, 0), (255, 82, 82)]
OTHER_TRACK_COLOR: Color = (170, 215, 255)
STATUS_COLORS = {"fouls": (255, 40, 40), "near": (255, 200, 0), "unknown": (200, 200, 200), "clear": (90, 220, 90)}
"""From the most urgent to the least."""
WARNING_COLORS = dict(zip(("stop", "caution", "unknown", "none"), STATUS_COLORS.values()))
FILL_OPACITY = 0.3
DASH_LENGTH_WIDTHS = 5
FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_on_input(scene: Scene, image: ImageInput) -> Image:
    """Implements `Scene.draw`, which also takes a PIL image or a file."""
    return draw_scene(scene, to_rgb(image))


def draw_scene(scene: Scene, image: Image) -> Image:
    """Routes (from the air, tracks) each in a color, and other tracks as thin pale rails.

    Where a route is set, the others are thin and not filled. Inferred stretches are dashed. Switches are rings, and
    crossings are diamonds.
    """
    canvas = image.copy()
    height, width = canvas.shape[:2]
    scene = scene.resized(width, height)
    line_width = max(1, round(max(width, height) / 550))
    if scene.view == "overhead":
        _draw_tracks(canvas, scene, line_width)
    else:
        _draw_routes(canvas, scene, line_width)
    _draw_junctions(canvas, scene, line_width)
    _draw_obstacles(canvas, scene, line_width)
    return canvas


def _draw_tracks(canvas: Image, scene: Scene, line_width: int) -> None:
    layers = [(PALETTE[track.id % len(PALETTE)], track) for track in reversed(scene.tracks)]
    blend_layers(canvas, layers)
    for color, track in layers:
        _draw_rail_lines(canvas, track, [track.left, track.right], color, line_width)
        _draw_rail_lines(canvas, track, [track.center], WHITE, line_width)


def _draw_routes(canvas: Image, scene: Scene, line_width: int) -> None:
    thin_width = max(1, line_width // 2)
    for track in scene.tracks:
        _draw_rail_lines(canvas, track, [track.left, track.right], OTHER_TRACK_COLOR, thin_width)
    # The best comes last, so that the shared trunk has its color.
    layers = [(PALETTE[index % len(PALETTE)], path) for index, path in enumerate(scene.paths)][::-1]
    is_any_set = any(path.set for path in scene.paths)
    blend_layers(canvas, [(color, path) for color, path in layers if path.set or not is_any_set])
    for color, path in layers:
        thickness = line_width + 1 if path.set else thin_width if is_any_set else line_width
        _draw_rail_lines(canvas, path, [path.left, path.right], color, thickness)


def _draw_rail_lines(canvas: Image, rails: Rails, lines: list[Array], color: Color, thickness: int) -> None:
    """Lines with a point for each of the `rails`' points, dashed where those are inferred."""
    if rails.seen is None or rails.seen.all():
        stroke(canvas, lines, color, thickness)
        return
    for line in lines:
        pieces = [line[start:stop] for start, stop in find_true_runs(rails.seen)]
        for start, stop in find_true_runs(~rails.seen):
            pieces += _split_into_dashes(line[max(start - 1, 0) : stop + 1], DASH_LENGTH_WIDTHS * (thickness + 1))
        stroke(canvas, pieces, color, thickness)


def _split_into_dashes(line: Array, dash_px: int) -> list[Array]:
    along = compute_arc_lengths(line)
    count = int(np.clip(along[-1] / dash_px / 2, 1, 1000))
    ends = interpolate_columns((np.arange(2 * count) + 0.5) * along[-1] / (2 * count), along, line)
    return list(ends.reshape(count, 2, 2))


def _draw_junctions(canvas: Image, scene: Scene, line_width: int) -> None:
    radius = 3 + 3 * line_width
    toes = [switch.point for switch in scene.switches]
    # A facing switch is listed twice, perhaps a little apart.
    rings = toes + [
        junction.point
        for junction in scene.junctions
        if junction.kind == "switch" and all(np.hypot(*(junction.point - toe)) > 2 * radius for toe in toes)
    ]
    diamond = 1.3 * radius * np.array([[0, -1], [1, 0], [0, 1], [-1, 0], [0, -1]])
    diamonds = [junction.point + diamond for junction in scene.junctions if junction.kind == "crossing"]
    for stroke_color, thickness in ((BLACK, 2 * line_width + 1), (WHITE, line_width)):
        stroke(canvas, diamonds, stroke_color, thickness)
        for point in rings:
            cv2.circle(canvas, to_fixed_point(point).tolist(), radius * 16, stroke_color, thickness, cv2.LINE_AA, 4)


def _draw_obstacles(canvas: Image, scene: Scene, line_width: int) -> None:
    if half_width_gauges := scene.extra.get("half_width_gauges"):
        for path in [path for path in scene.paths if path.set] or scene.paths:
            half_width = (path.right - path.left) * half_width_gauges
            sides = [path.center - half_width, path.center + half_width]
            stroke(canvas, sides, WARNING_COLORS["stop"] if scene.warning == "stop" else WHITE, max(1, line_width // 2))
            if scene.clear_row is not None:
                bar = np.concatenate([sample_at_rows(side, np.array([scene.clear_row])) for side in sides])
                stroke(canvas, [bar], BLACK, line_width + 3)
                stroke(canvas, [bar], WHITE, line_width + 1)
    by_urgency = sorted(
        scene.obstacles,
        key=lambda obstacle: (list(STATUS_COLORS).index(_get_display_status(obstacle)), -obstacle.box[3]),
    )
    boxes = [obstacle.box.clip(-1e5, 1e5).round().astype(int).tolist() for obstacle in by_urgency]
    for obstacle, box in zip(by_urgency[::-1], boxes[::-1]):
        cv2.rectangle(canvas, box[:2], box[2:], STATUS_COLORS[_get_display_status(obstacle)], line_width)
    labels = LabelLayout(canvas)
    if scene.warning:
        labels.draw_label(
            _format_warning(scene),
            WARNING_COLORS[scene.warning],
            (2 * line_width, 2 * line_width, 0, 2 * line_width),
            font_factor=1.8,
        )
    for obstacle, box in zip(by_urgency, boxes):
        if obstacle.is_in_image((scene.width, scene.height)):
            labels.draw_label(_format_label(obstacle), STATUS_COLORS[_get_display_status(obstacle)], box)


def _format_warning(scene: Scene) -> str:
    distance = "" if scene.nearest_m is None else f" {scene.nearest_m:.0f} m"
    parts = ["no obstacle" if scene.warning == "none" else str(scene.warning).upper() + distance]
    if scene.camera_state in ("frozen", "blocked"):
        parts.append(f"camera {scene.camera_state}")
    if scene.clear_m:
        parts.append(f"clear {scene.clear_m:.0f} m")
    if scene.speed_m_s is not None:
        parts.append(f"{3.6 * scene.speed_m_s:.0f} km/h")
    return ", ".join(parts)


def _is_on_other_route(obstacle: Obstacle) -> bool:
    return obstacle.status == "fouls" and obstacle.status_on_route not in ("fouls", None)


def _get_display_status(obstacle: Obstacle) -> str:
    """The status whose color an obstacle gets."""
    return "near" if _is_on_other_route(obstacle) else obstacle.status


def _format_label(obstacle: Obstacle) -> str:
    words = [(obstacle.label or "")[:24], "on other route" if _is_on_other_route(obstacle) else obstacle.status]
    if obstacle.distance_m is not None:
        words.append(f"{obstacle.distance_m:.0f} m")
    return " ".join(filter(None, words))


class LabelLayout:
    """Text labels on filled rectangles, none of which covers an earlier one."""

    def __init__(self, canvas: Image) -> None:
        self.canvas = canvas
        self.occupied_boxes: list[tuple[int, int, int, int]] = []

    def draw_label(self, text: str, color: Color, box: Sequence[int], font_factor: float = 1.0) -> None:
        """Above `box`, below it, or up to three lines higher with a leader. With no room there, it is left out."""
        scale = font_factor * _compute_font_scale(self.canvas)
        weight = max(round(1.5 * scale), 1)
        (text_width, text_height), descent = cv2.getTextSize(text, FONT, scale, weight)
        width = text_width + 4
        height = text_height + descent + 2
        left = max(min(box[0], self.canvas.shape[1] - width), 0)
        for top in (box[1] - height, box[3], *(box[1] - lines * (height + 1) for lines in (2, 3, 4))):
            label_box = (left, top, left + width, top + height)
            if 0 <= top <= self.canvas.shape[0] - height and not any(
                _boxes_overlap(label_box, other) for other in self.occupied_boxes
            ):
                break
        else:
            return
        self.occupied_boxes.append(label_box)
        if top < box[1] - height:
            self._draw_leader(max(box[0], 0), top, box[1], color)
        self.canvas[top : top + height, left : left + width] = color
        cv2.putText(self.canvas, text, (left + 2, top + 1 + text_height), FONT, scale, BLACK, weight, cv2.LINE_AA)

    def _draw_leader(self, x: int, top: int, bottom: int, color: Color) -> None:
        """An upright line that passes behind the labels."""
        rows = np.arange(top, min(bottom, self.canvas.shape[0]))
        for label_box in self.occupied_boxes:
            if label_box[0] <= x < label_box[2]:
                rows = rows[(rows < label_box[1]) | (rows >= label_box[3])]
        self.canvas[rows, x : x + 1] = color


def _boxes_overlap(box: Sequence[int], other: Sequence[int]) -> bool:
    return box[0] < other[2] and other[0] < box[2] and box[1] < other[3] and other[1] < box[3]


def _compute_font_scale(canvas: Image) -> float:
    return max(max(canvas.shape[:2]) / 2000, 0.4)


def draw_caption(canvas: Image, text: str, corner: tuple[int, int], color: Color = WHITE) -> None:
    scale = _compute_font_scale(canvas)
    for stroke_color, shift in ((BLACK, 1), (color, 0)):
        position = (corner[0] + shift, corner[1] + shift)
        cv2.putText(canvas, text, position, FONT, scale, stroke_color, max(round(2 * scale), 1), cv2.LINE_AA)


def stroke(canvas: Image, lines: list[Array], color: Color, thickness: int) -> None:
    cv2.polylines(canvas, [to_fixed_point(line) for line in lines], False, color, thickness, cv2.LINE_AA, shift=4)


def blend_layers(canvas: Image, layers: Sequence[tuple[Color, Rails]]) -> None:
    if not layers:
        return
    points = np.concatenate([line for _, rails in layers for line in (rails.left, rails.right)])
    corner = points.min(axis=0).clip(0).astype(int)
    far_corner = points.max(axis=0).clip(0).astype(int) + 2
    region = canvas[corner[1] : far_corner[1], corner[0] : far_corner[0]]
    if region.size:
        filled = region.copy()
        for color, rails in layers:
            fill_between_rails(filled, rails.left - corner, rails.right - corner, color)
        cv2.addWeighted(region, 1 - FILL_OPACITY, filled, FILL_OPACITY, 0, dst=region)
