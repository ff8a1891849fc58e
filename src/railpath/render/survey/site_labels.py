"""The labels of a rendered site. labels/README.md defines the keys that are added to `Scene.extra`."""

from dataclasses import replace

import cv2
import numpy as np

from railpath.geometry.polylines import compute_arc_lengths, compute_norms, interpolate_columns, project_onto_polyline
from railpath.render.ground_truth import GroundTruthBuilder
from railpath.render.shapes import Quad
from railpath.render.survey.fittings import list_track_ends
from railpath.render.survey.site_builder import Site
from railpath.render.world import World
from railpath.render.world_camera import WorldCamera
from railpath.structures.arrays import Array, Mask
from railpath.structures.pixel_grid import is_inside_image
from railpath.structures.scene import Scene, Track

MAX_VISIBLE_OPACITY = 0.6
SLIP_OFFSET_GAUGES = 0.6
SLIP_MATCH_GAUGES = 0.15
"""A track is a slip curve if all of its centerline is this close to one."""
BUFFER_APPROACH_M = np.array([1.0, 2.5, 4.0])
"""A track end is labelled if the track is visible at these distances from it."""


def mark_seen(track: Track, opacity: Array) -> Track:
    """Returns the track with at least one point per gauge of length, and with `seen` set from the `opacity` mask."""
    arc_lengths = compute_arc_lengths(track.center)
    gauge_px = compute_norms(track.right - track.left).mean()
    positions = np.linspace(0, arc_lengths[-1], max(len(arc_lengths), 2 + int(arc_lengths[-1] / gauge_px)))
    left = interpolate_columns(positions, arc_lengths, track.left)
    right = interpolate_columns(positions, arc_lengths, track.right)
    return replace(track, left=left, right=right, seen=_is_visible((left + right) / 2, opacity))


def build_labels(site: Site, camera: WorldCamera, opacity: Array, tree_mask: Mask) -> Scene:
    """Returns the site's tracks, junctions, trains, occluders, track ends and slips as `camera` sees them."""
    world = site.world
    scene = GroundTruthBuilder(world.layout, camera).build_scene("overhead", [])
    scene.tracks = [mark_seen(track, opacity) for track in scene.tracks]
    trains = [_project_line(world, camera, t.line, np.linspace(t.start_m, t.end_m, 12)) for t in site.trains]
    slip_points, slip_track_ids = _find_slips(world, camera, scene.tracks)
    shapes = {
        "trains": [train for train in trains if is_inside_image(train, camera.size).any()],
        "roofs": _trace_polygons(_rasterize_quads(site.roofs, camera)),
        "bridges": _trace_polygons(_rasterize_quads(site.bridges, camera)),
        "trees": _trace_polygons(tree_mask),
        "buffers": _find_visible_ends(world, camera, opacity),
        "slips": slip_points,
    }
    scene.extra["groups"] = sorted(set(world.groups))
    scene.extra["slip_tracks"] = slip_track_ids
    for key, items in shapes.items():
        scene.extra[key] = [(points / camera.size).round(4).tolist() for points in items]
    return scene


def _is_visible(points: Array, opacity: Array) -> Mask:
    x, y = points.round().clip(0, np.array(opacity.shape[::-1]) - 1).astype(int).T
    return opacity[y, x] < MAX_VISIBLE_OPACITY


def _project_line(world: World, camera: WorldCamera, line: int, z_m: Array) -> Array:
    return camera.project(np.array([world.compute_position(z, 0, 0, line) for z in z_m]))[0]


def _rasterize_quads(quads: list[Quad], camera: WorldCamera) -> Mask:
    mask = np.zeros(camera.size[::-1], np.uint8)
    for quad in quads:
        corners_m = quad.corner_m + np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) @ np.array([quad.across_m, quad.up_m])
        cv2.fillConvexPoly(mask, camera.project(corners_m)[0].round().astype(np.int32), 1)
    return mask > 0


def _trace_polygons(mask: Mask) -> list[Array]:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    polygons = (cv2.approxPolyDP(contour, 1.5, closed=True)[:, 0].astype(float) for contour in contours)
    return [polygon for polygon in polygons if len(polygon) > 2]


def _find_visible_ends(world: World, camera: WorldCamera, opacity: Array) -> list[Array]:
    ends = []
    for line, end_m, direction in list_track_ends(world):
        points = _project_line(world, camera, line, end_m - direction * np.append(0, BUFFER_APPROACH_M))
        if is_inside_image(points, camera.size).all() and _is_visible(points[1:], opacity).all():
            ends.append(points[0])
    return ends


def _find_slips(world: World, camera: WorldCamera, tracks: list[Track]) -> tuple[list[Array], list[int]]:
    """Returns the SLIP peak of each slip curve, and the ids of the `tracks` that are slip curves."""
    layout = world.layout
    points = []
    track_ids = []
    for index in filter(layout.is_slip, layout.tracks):
        line = layout.lines[index]
        center_m = (line.start_m + line.end_m) / 2
        trunk = line.leaves or 0
        side = np.sign((line.offset_m - layout.lines[trunk].offset_m)[world.find_station(center_m)])
        peak_m = world.compute_position(center_m, side * SLIP_OFFSET_GAUGES * layout.gauge_m, 0, trunk)
        points.append(camera.project(np.array([peak_m]))[0][0])
        curve = _project_line(world, camera, index, np.linspace(line.start_m, line.end_m, 12))
        for track in tracks:
            distances = compute_norms(project_onto_polyline(curve, track.center, beyond=False) - track.center)
            if distances.max() < SLIP_MATCH_GAUGES * compute_norms(track.right - track.left).mean():
                track_ids.append(track.id)
    return points, track_ids
