"""Renders an evaluation as a self-contained HTML page."""

import base64
from collections.abc import Iterator
from html import escape
from pathlib import Path

import cv2
import numpy as np

from railpath.evaluation import centerlines, route_scores
from railpath.evaluation.common import compute_evaluation_size
from railpath.evaluation.evaluation import Evaluation, Metrics
from railpath.geometry.resizing import resize_image
from railpath.io.drawing import blend_layers
from railpath.labels.stills import iterate_images
from railpath.structures.arrays import Array, Image
from railpath.structures.scene import Scene

TARGET_COLOR = (40, 90, 255)
HIT_COLOR = (0, 255, 0)
FALSE_POSITIVE_COLOR = (255, 0, 0)
PLOTTED_METRICS = ("iou", "pixel_recall", "pixel_precision", "center_f")
WORST_FRAME_COUNT = 12
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 76em; padding: 0 1em; color: #1c2126 }
.table { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .8em; text-align: right; border-bottom: 1px solid #dde } th:first-child { text-align: left }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(22em, 1fr)); gap: 1em }
figure { margin: 0; overflow-wrap: anywhere } img, svg { width: 100% } rect { fill: #285aff } text { font-size: 9px }
"""


def render_report(evaluation: Evaluation, title: str) -> str:
    plots = []
    for name in PLOTTED_METRICS:
        if values := [metrics[name] for metrics in evaluation.frames if name in metrics]:
            plots.append(_render_histogram(name, values))
    frame_figures = [
        _render_frame_figure(evaluation, index) for index in evaluation.find_worst_frames(WORST_FRAME_COUNT)
    ]
    return f"""<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{escape(title)}</title><style>{STYLE}</style><h1>{escape(title)}</h1><p>{escape(evaluation.method)}</p>
<h2>By group</h2>{_render_table(evaluation.groups)}<h2>Whole set</h2>{_render_table({"all": evaluation.whole_set})}
<h2>Frames by figure</h2><div class="grid">{"".join(plots)}</div>
<h2>Worst frames</h2><p>The labels are blue, hits are green, and false points are red.</p>
<div class="grid">{"".join(frame_figures)}</div></html>"""


def build_table_rows(groups: dict[str, Metrics]) -> list[list[str]]:
    """Returns a header row, then one row per metric with one column per group."""
    rows = [["", *groups]]
    for name in groups["all"]:
        decimals = 0 if name == "frames" else 3
        cells = [f"{metrics[name]:.{decimals}f}" if name in metrics else "" for metrics in groups.values()]
        rows.append([name, *cells])
    return rows


def _render_table(groups: dict[str, Metrics]) -> str:
    def render_row(cells: list[str], tag: str) -> str:
        name, *values = map(escape, cells)
        return f"<tr><th>{name}" + "".join(f"<{tag}>{value}" for value in values)

    heading, *rows = build_table_rows(groups)
    body = "".join(render_row(cells, "td") for cells in rows)
    return f'<div class="table"><table>{render_row(heading, "th")}{body}</table></div>'


def _render_histogram(name: str, values: list[float]) -> str:
    counts, _ = np.histogram(values, 20, (0, 1))
    bars = ""
    for index, count in enumerate(counts):
        x = 10 + 14 * index
        height = 85 * count / counts.max()
        bars += f'<rect x="{x}" y="{100 - height:.1f}" width="13" height="{height:.1f}"/>'
        bars += f'<text x="{x + 6.5}" y="{97 - height:.1f}" text-anchor="middle">{count or ""}</text>'
    ticks = ""
    for value in (0, 0.25, 0.5, 0.75, 1):
        ticks += f'<text x="{10 + 280 * value}" y="112" text-anchor="middle">{value}</text>'
    axis = '<path d="M10 100.5H290" stroke="#889"/>'
    return f'<figure><svg viewBox="0 0 300 116">{bars}{axis}{ticks}</svg><figcaption>{name}</figcaption></figure>'


def _render_frame_figure(evaluation: Evaluation, index: int) -> str:
    target = evaluation.targets[index]
    size = compute_evaluation_size(target)
    prediction = evaluation.predictions[index].resized(*size)
    # Results can be scored without their images, and are then drawn on gray.
    gray = np.full((1, 1, 3), 60, np.uint8)
    images = dict(iterate_images([target], on_error=lambda _: None))
    canvas = resize_image(images.get(0, gray), size)
    _draw_comparison(canvas, target.resized(*size), prediction)
    _, jpeg = cv2.imencode(".jpg", canvas[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])
    data = base64.b64encode(jpeg.data).decode()

    title = Path(target.source or "").name
    if target.frame:
        title += f", frame {target.frame}"
    metrics = evaluation.frames[index]
    names = [name for name in metrics if not name.startswith(("lenient", "matched"))]
    values = ", ".join(f"{name} {metrics[name]:.2f}" for name in names)
    caption = f"<b>{escape(title)}</b> {values}"
    return f'<figure><img alt="" src="data:image/jpeg;base64,{data}"><figcaption>{caption}</figcaption></figure>'


def _draw_comparison(canvas: Image, target: Scene, prediction: Scene) -> None:
    labelled = target.paths if target.view == "cab" else target.tracks
    # Blended twice, for a higher opacity.
    blend_layers(canvas, [(TARGET_COLOR, rails) for rails in labelled] * 2)
    for points, are_hits in _classify_points(target, prediction):
        pixels = points.round().astype(int).tolist()
        for pixel, is_hit in zip(pixels, are_hits):
            cv2.circle(canvas, pixel, 2, HIT_COLOR if is_hit else FALSE_POSITIVE_COLOR, cv2.FILLED)


def _classify_points(target: Scene, prediction: Scene) -> Iterator[tuple[Array, np.ndarray]]:
    """Yields the predicted points, and whether each is a true positive."""
    size = (target.width, target.height)
    if target.view == "overhead":
        points = centerlines.sample_centerlines(prediction)
        radius_px = centerlines.TOLERANCES["center_f"] * np.hypot(*size)
        yield points, centerlines.has_neighbor(points, centerlines.sample_centerlines(target), radius_px)
        return
    target_routes = [route_scores.RouteRows(path, size) for path in target.paths]
    top = min((route.top for route in target_routes), default=0)
    for path in prediction.paths if target_routes else [*prediction.tracks, *prediction.paths]:
        xs = route_scores.RouteRows(path, size).get_rail_xs(top)  # (2, H)
        are_hits = np.zeros(xs.shape, bool)
        for route in target_routes:
            are_hits |= route_scores.find_hits(xs, route.get_rail_xs(0))
        is_visible = np.isfinite(xs)
        _, rows = np.nonzero(is_visible)
        yield np.column_stack([xs[is_visible], rows]), are_hits[is_visible]
