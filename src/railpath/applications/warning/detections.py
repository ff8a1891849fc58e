"""Takes an object detector's output in the shapes that it commonly has."""

from collections.abc import Callable
from typing import Any

import numpy as np

from railpath.errors import InputError
from railpath.structures.arrays import Array, Size
from railpath.structures.obstacle import Obstacle


def convert_to_obstacles(boxes: Any, size: Size) -> list[Obstacle]:
    """Returns unclassified obstacles from an N×4 or N×6 array, from supervision's `Detections`, or from `Obstacle`s."""
    if boxes is None:
        return []
    if isinstance(boxes, list) and all(isinstance(item, Obstacle) for item in boxes):
        return boxes
    if hasattr(boxes, "xyxy"):
        return _convert_detections(boxes, size)
    obstacles = []
    for row in _parse_box_rows(boxes):
        obstacle = Obstacle(row[:4])
        if len(row) == 6:
            obstacle.score = float(row[4])
            obstacle.label = f"{row[5]:g}"
        obstacles.append(obstacle)
    return obstacles


def _convert_detections(detections: Any, size: Size) -> list[Obstacle]:
    obstacles = [Obstacle(row[:4]) for row in _parse_box_rows(detections.xyxy)]
    labels = (getattr(detections, "data", None) or {}).get("class_name", getattr(detections, "class_id", None))
    columns: dict[str, tuple[Any, Callable]] = {
        "label": (labels, str),
        "score": (getattr(detections, "confidence", None), float),
        "id": (getattr(detections, "tracker_id", None), int),
        "lower_edge": (
            getattr(detections, "mask", None),
            lambda mask: _extract_lower_edge(np.asarray(mask, bool), size),
        ),
    }
    for name, (values, convert) in columns.items():
        if values is None:
            continue
        if len(values) != len(obstacles):
            raise InputError(f"got {len(obstacles)} boxes, but {len(values)} values for their {name}")
        for obstacle, value in zip(obstacles, values):
            setattr(obstacle, name, convert(value))
    return obstacles


def _extract_lower_edge(mask: np.ndarray, size: Size) -> Array | None:
    """The bottom of the mask in each of its columns."""
    if mask.shape != size[::-1]:
        raise InputError(f"got a mask of shape {mask.shape}, but it must be the image's, {size[::-1]}")
    columns = np.flatnonzero(mask.any(axis=0))
    rows = size[1] - 0.5 - mask[::-1, columns].argmax(axis=0)
    return np.column_stack([columns, rows]) if len(columns) else None


def _parse_box_rows(boxes: Any) -> Array:
    rule = "boxes must be N×4 numbers (left, top, right, bottom) or N×6 (with score and class)"
    try:
        # `tolist` also fetches a tensor from a GPU.
        rows = np.array(boxes.tolist() if hasattr(boxes, "tolist") else boxes, float)
    except TypeError, ValueError:
        raise InputError(f"got a {type(boxes).__name__} that is no table of numbers, but {rule}") from None
    if not rows.size:
        return np.empty((0, 4))
    if rows.shape[1:] not in ((4,), (6,)):
        raise InputError(f"got the shape {rows.shape}, but {rule}")
    if not np.isfinite(rows).all():
        raise InputError(f"got NaN or infinity, but {rule}")
    if (rows[:, 2:4] < rows[:, :2]).any():
        raise InputError("a box ends before it begins; give left, top, right, bottom, and not a width and height")
    return rows
