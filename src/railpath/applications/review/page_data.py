"""Encodes records, clips and events for the page's scripts."""

from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from railpath.applications.review.events import Event
from railpath.applications.review.media import MediaFile
from railpath.applications.review.ride import Clip
from railpath.applications.review.warning_causes import (
    describe_cause,
    describe_status,
    get_clearance_values,
    get_obstacle_level,
    get_warning_level,
)
from railpath.io.pages.assets import write_data_script
from railpath.structures.obstacle import Obstacle, select_most_urgent
from railpath.structures.scene import Rails, Scene

CHUNK_SIZE = 100
"""The number of records that the page loads at a time."""


def write_record_chunks(scenes: Iterable[Scene], directory: Path) -> Iterator[Scene]:
    """Yields `scenes` unchanged, and writes their encoded form to numbered scripts in `directory`."""
    for index, chunk in enumerate(batched(scenes, CHUNK_SIZE, strict=False)):
        write_data_script(directory / f"{index}.js", "receiveRecords", index, list(map(_encode_scene, chunk)))
        yield from chunk


def _encode_scene(scene: Scene) -> dict[str, Any]:
    return {
        "view": scene.view,
        "size": [scene.width, scene.height],
        "tracks": list(map(_encode_line, scene.tracks)),
        "paths": [
            _encode_line(path) | {"set": path.set, "sight_m": path.sight_m, "radius_m": path.radius_m}
            for path in scene.paths
        ],
        "switches": [{"point": switch.point.tolist(), "set": switch.set} for switch in scene.switches],
        "junctions": [{"point": junction.point.tolist(), "kind": junction.kind} for junction in scene.junctions],
        "obstacles": list(map(_encode_obstacle, scene.obstacles)),
        "warning": get_warning_level(scene),
        "cause": describe_cause(scene),
    } | {key: value for key, value in get_clearance_values(scene).items() if value is not None}


def _encode_line(line: Rails) -> dict[str, Any]:
    encoded: dict[str, Any] = {"id": line.id, "score": line.score}
    encoded |= {"left": _encode_points(line.left), "right": _encode_points(line.right)}
    if line.carried:
        encoded["inferred"] = list(range(len(line.left)))
    elif line.seen is not None and not line.seen.all():
        encoded["inferred"] = np.flatnonzero(~line.seen).tolist()
    if line.ground_m is not None and line.ground_m.shape[1:] == (3,) and np.isfinite(line.ground_m).all():
        encoded["ground"] = _encode_points(line.ground_m[:, :2])
    return encoded


def _encode_points(points: np.ndarray) -> list[int]:
    """Returns a flat list of x, y in hundredths. Integers are much faster to serialize and to parse than floats."""
    return (points * 100).round().astype(np.int64).ravel().tolist()


def _encode_obstacle(obstacle: Obstacle) -> dict[str, Any]:
    return {
        "box": obstacle.box.tolist(),
        "label": obstacle.label,
        "status": describe_status(obstacle),
        "level": get_obstacle_level(obstacle),
        "distance_m": select_most_urgent(obstacle.paths).distance_m,
        "offset_m": obstacle.paths[0].offset_m if obstacle.paths else None,
        "time_to_collision_s": obstacle.time_to_collision_s,
    }


def encode_event(event: Event, clip: Clip) -> dict[str, Any]:
    """Frame numbers become record indices. A warning's kind becomes its level, stop or caution."""
    level, _, cause = event.detail.partition(": ")
    return {
        "kind": level if event.kind == "warning" else event.kind,
        "set": event.set,
        "detail": cause if event.kind == "warning" else event.detail,
        "index": clip.get_record_index(event.frame),
        "startIndex": clip.get_record_index(event.start_frame),
        "endIndex": clip.get_record_index(event.end_frame),
    }


def encode_clip(clip: Clip, media: MediaFile | None) -> dict[str, Any]:
    return {
        "firstIndex": clip.first_index,
        "frames": clip.frames.tolist(),
        "times": clip.times.tolist() or None,
        "file": media and media.path.name,
        "startTime": media and media.start_s,
    }
