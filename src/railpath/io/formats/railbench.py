"""Predictions for the RAIL-BENCH scoreboard: single rails, by file name. Its ground truth is read as COCO."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from railpath.errors import InputError
from railpath.geometry.polylines import compute_arc_lengths, find_true_runs, interpolate_columns
from railpath.structures.arrays import Array, Size
from railpath.structures.pixel_grid import is_inside_image
from railpath.structures.scene import Scene


def write_scenes(scenes: list[Scene], file: Path) -> None:
    content: dict[str, dict[str, list]] = {}
    for scene in scenes:
        name = Path(scene.source or "").name
        if name in content:
            raise InputError(f"{scene.source}: RAIL-BENCH knows images by file name alone, and two are called {name}")
        size = (scene.width, scene.height)
        rails = []
        scores = []
        for track in scene.tracks or scene.paths:
            score = float(np.clip(track.score, 0, 1))
            for segment in (*_clip_rail(track.left, size), *_clip_rail(track.right, size)):
                rails.append(segment.round(2).tolist())
                scores.append(round(score, 3))
        content[name] = {"rails": rails, "score": scores}
    file.write_text(json.dumps(content), encoding="utf-8")


def _clip_rail(rail: Array, size: Size) -> Iterator[Array]:
    """Yields the segments of `rail` inside the image, ordered bottom to top, as the benchmark requires."""
    vertex_positions = compute_arc_lengths(rail)
    positions = np.union1d(vertex_positions, np.linspace(0, vertex_positions[-1], 2000))
    line = interpolate_columns(positions, vertex_positions, rail)
    for start, stop in find_true_runs(is_inside_image(line, size, -0.5)):
        is_kept = np.isin(positions[start:stop], vertex_positions)
        is_kept[[0, -1]] = True
        segment = line[start:stop][is_kept]
        if len(segment) > 1:
            yield segment if segment[0, 1] >= segment[-1, 1] else segment[::-1]
