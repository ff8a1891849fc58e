"""Labels4Rails: annotations/NAME.json for images/NAME.png."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from railpath.geometry.polylines import compute_norms
from railpath.io.formats.annotations import (
    RAIL_LABEL,
    SWITCHES,
    AnnotationFile,
    Context,
    Shape,
    parse_points,
    translate_read_errors,
)
from railpath.io.sources.images import read_image_size
from railpath.structures.arrays import Array

LABELS4RAILS_SIZE = (1920, 1080)
SPLINE_STEPS = 8


def read_annotations(file: Path, data: dict[str, Any], context: Context) -> Iterator[AnnotationFile]:
    shapes = []
    for key, track in data["tracks"].items():
        with translate_read_errors(file, f"track {key}"):
            attributes = {"ego": track["relative position"] == "ego"}
            for side in ("left rail", "right rail"):
                if control_points := track[side]["points"]:
                    shapes.append(
                        Shape(
                            RAIL_LABEL,
                            "line",
                            [interpolate_spline(_parse_control_points(control_points))],
                            key,
                            attributes,
                        )
                    )
    for key, switch in (data.get("switches") or {}).items():
        with translate_read_errors(file, f"switch {key}"):
            if switch["kind"] == "fork" and switch["marks"]:
                label = SWITCHES.get(switch["direction"], SWITCHES[None])
                shapes.append(Shape(label, "box", [_parse_control_points(switch["marks"])]))
            else:
                context.skipped["boxes of switches that are not facing"] += 1
    reference = context.find_image(file, f"../images/{file.stem}.png")
    if not reference.found_path:
        suffixless_reference = context.find_image(file, f"../images/{file.stem}")
        reference = suffixless_reference if suffixless_reference.found_path else reference
    tag_groups = data.get("tag groups") or {}
    groups = [str(tag) for tags in tag_groups.values() for tag in tags]
    size = read_image_size(reference.found_path) if reference.found_path else LABELS4RAILS_SIZE
    # Only the ego track and its neighbours are labelled.
    yield AnnotationFile(reference, *size, shapes, {"view": "cab", "groups": groups, "partial": True})


def _parse_control_points(control_points: list[dict[str, float]]) -> Array:
    return parse_points([(mark["x"], mark["y"]) for mark in control_points])


def interpolate_spline(control_points: Array) -> Array:
    """Returns the rail as the tool displays it: a centripetal Catmull-Rom spline through `control_points`."""
    is_distinct = compute_norms(np.diff(control_points, axis=0)) > 0
    control_points = control_points[np.concatenate([[True], is_distinct])]
    if len(control_points) < 2:
        return control_points
    # The tool adds a control point one pixel below each end.
    offset = np.array([0, 1])
    steps = np.diff([control_points[0] + offset, *control_points, control_points[-1] + offset], axis=0)
    spans = np.sqrt(compute_norms(steps))[:, None]
    slopes = steps / spans
    before = spans[:-1]
    after = spans[1:]
    tangents = (slopes[:-1] * after + slopes[1:] * before) / (before + after)
    knots = before[:, 0].cumsum()
    curve = CubicHermiteSpline(knots, control_points, tangents)
    last_index = len(knots) - 1
    positions = np.linspace(0, last_index, SPLINE_STEPS * last_index + 1)
    return curve(np.interp(positions, np.arange(len(knots)), knots))
