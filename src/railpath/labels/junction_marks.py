"""Builds switches and junctions from the points and boxes that mark them."""

from dataclasses import replace
from typing import Any

import numpy as np

from railpath.geometry.polylines import compute_norms, interpolate_x_at_rows, project_onto_polyline
from railpath.geometry.switches import mark_set_route, sample_gauges
from railpath.io.formats.annotations import JUNCTIONS, Shape, Skipped
from railpath.labels.roles import normalize_label
from railpath.structures.arrays import Array
from railpath.structures.scene import Junction, Path, Rails, Scene, Side, Switch

ON_TRACK_GAUGES = 0.75
"""The largest distance from a track's centerline at which a mark is on that track."""
MAX_DISTANCE_RATIO = 1.5
"""Routes that diverge at more than this multiple of a mark's distance do so at another switch."""


def apply_switch_marks(
    scene: Scene, marks: list[Shape], route_attributes: list[dict[str, Any]], skipped: Skipped
) -> Scene:
    """Returns a cab scene with the marked switches and their settings.

    Args:
        scene: Has its paths, and also its switches if the paths were derived from tracks.
        marks: Points at the blade tips, or boxes and lines around the blades.
        route_attributes: The attributes of each annotated path; empty if the paths were derived.
        skipped: Counts the marks that are on no facing switch of the ego routes.
    """
    marks = [mark for mark in marks if mark.parts]
    if _are_routes_unedited(route_attributes) and all(_is_mark_unedited(mark, len(route_attributes)) for mark in marks):
        scene.switches = [_build_exported_switch(mark, index) for index, mark in enumerate(marks)]
        return scene
    sides_by_switch: dict[int, set[Side | None]] = {}
    switches = list(scene.switches)
    for mark in marks:
        corners = np.concatenate(mark.parts)
        # The blades begin at the near end of a box.
        xs, ys = corners.T
        toe = np.array([xs.min() + np.ptp(xs) / 2, ys.max()])
        paths = [index for index, path in enumerate(scene.paths) if _passes_through(path, toe)]
        index = _find_switch_index(scene, switches, paths, corners)
        if index is None and route_attributes and len(paths) > 1:
            index = len(switches)
            switches.append(Switch(toe, paths, index))
        if index is None:
            skipped["switches at which none of the train's routes part"] += 1
            continue
        sides_by_switch.setdefault(index, set()).add(_get_mark_side(mark))
        if np.ptp(corners, axis=0).any():
            toe[0] = interpolate_x_at_rows(scene.paths[paths[0]].center, toe[1:])[0]
        switches[index] = replace(switches[index], point=toe)
    for index, sides in sides_by_switch.items():
        # Contradictory marks leave the setting unknown.
        known_sides = sides - {None}
        side = known_sides.pop() if len(known_sides) == 1 else None
        switches[index] = replace(switches[index], set=side)
    return mark_set_route(replace(scene, switches=switches))


def _get_mark_side(mark: Shape) -> Side | None:
    name = normalize_label(mark.label)
    if name.endswith("left"):
        return "left"
    return "right" if name.endswith("right") else None


def _are_routes_unedited(route_attributes: list[dict[str, Any]]) -> bool:
    """Returns True if there are routes, and they are those that railpath exported, in the same order."""
    in_order = all(attributes.get("index", index) == index for index, attributes in enumerate(route_attributes))
    return bool(route_attributes) and in_order and all("score" in attributes for attributes in route_attributes)


def _is_mark_unedited(mark: Shape, path_count: int) -> bool:
    paths = mark.attributes.get("paths")
    if paths is None or not all(0 <= index < path_count for index in paths):
        return False
    return _get_mark_side(mark) == mark.attributes.get("set")


def _build_exported_switch(mark: Shape, index: int) -> Switch:
    switch_id = int(mark.attributes.get("id", index))
    return Switch(mark.parts[0][0], mark.attributes["paths"], switch_id, _get_mark_side(mark))


def _passes_through(path: Path, point: Array) -> bool:
    row = point[1:]
    offset_px = abs(interpolate_x_at_rows(path.center, row) - point[0])
    reaches_row = point[1] >= path.center[:, 1].min()
    return bool(reaches_row and offset_px < ON_TRACK_GAUGES * sample_gauges(path, row))


def _find_switch_index(scene: Scene, switches: list[Switch], paths: list[int], corners: Array) -> int | None:
    """Returns the index of the switch at which `paths` diverge, or None if that is far beyond the mark."""
    for index, switch in enumerate(switches):
        if set(switch.paths) == set(paths):
            # The gauge in pixels is inversely proportional to the distance.
            rows = np.array([corners[:, 1].min(), switch.point[1]])
            at_mark_px, at_switch_px = sample_gauges(scene.paths[paths[0]], rows)
            if at_mark_px / at_switch_px < MAX_DISTANCE_RATIO:
                return index
    return None


def build_marked_junctions(scene: Scene, marks: list[Shape]) -> list[Junction]:
    junctions = []
    for mark in marks:
        if mark.parts:
            point = np.concatenate(mark.parts).mean(axis=0)
            ids = [track.id for track in scene.tracks]
            track_ids = mark.attributes.get("tracks")
            if track_ids is None or not set(track_ids) <= set(ids):
                track_ids = [
                    track.id for track in scene.tracks if measure_distance_gauges(track, point) < ON_TRACK_GAUGES
                ]
            is_crossing = normalize_label(mark.label) == JUNCTIONS["crossing"]
            junctions.append(Junction("crossing" if is_crossing else "switch", point, track_ids))
    return junctions


def measure_gauge_near(rails: Rails, point: Array) -> float:
    """Returns the gauge in pixels at the centerline vertex nearest to `point`."""
    nearest = compute_norms(rails.center - point).argmin()
    return max(float(compute_norms(rails.right[nearest] - rails.left[nearest])), 1)


def measure_distance_gauges(rails: Rails, point: Array) -> float:
    nearest = project_onto_polyline(rails.center, point[None], beyond=False)[0]
    return float(compute_norms(nearest - point)) / measure_gauge_near(rails, point)
