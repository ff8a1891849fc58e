"""Interprets the shapes of one image as a scene."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from railpath.geometry.outlines import (
    extract_boundary_rails,
    extract_medial_line,
    is_branching,
    split_converging_outline,
    split_joined_rails,
)
from railpath.geometry.polylines import compute_length, compute_norms, resample_polyline
from railpath.io.formats.annotations import AnnotationFile, Shape, Skipped
from railpath.labels.junction_marks import apply_switch_marks, build_marked_junctions
from railpath.labels.pairing import align_rails, pair_rails
from railpath.labels.roles import Role, may_hide_rails, normalize_label
from railpath.postprocessing.label_graph import add_routes, find_label_junctions
from railpath.structures.arrays import Array
from railpath.structures.scene import Path, Scene, Track, View

FAR_ENDS_REASON = "far ends, where the outlines of several tracks run together"
BRANCHES_REASON = "branches of switches, which one outline cannot tell apart"
MIN_HORIZON_FRACTION = 0.9
"""A single track's rails converge beyond this fraction of its rows. Two merging tracks converge earlier."""
TOLERANCE_GAUGES = 0.2
TOLERANCE_PX = 4
"""An outline's tolerance is the larger of these two."""


class RailPair(NamedTuple):
    left: Array
    right: Array
    attributes: dict[str, Any]

    def build_fields(self, index: int) -> dict[str, Any]:
        """Returns the constructor arguments that `Track` and `Path` share."""
        seen = self.attributes.get("seen", [])
        return {
            "left": self.left,
            "right": self.right,
            "score": float(self.attributes.get("score", 1.0)),
            "id": int(self.attributes.get("id", index)),
            "carried": bool(self.attributes.get("carried")),
            "seen": np.array(seen, bool) if len(seen) == len(self.left) else None,
        }


def interpret_annotations(annotation: AnnotationFile, view: View, roles: dict[str, Role], skipped: Skipped) -> Scene:
    """Returns the scene that the shapes of `annotation` describe.

    Args:
        annotation: The shapes of one image.
        view: cab or overhead.
        roles: The role of each class, from `assign_roles`.
        skipped: Counts the shapes that are dropped.
    """
    shapes_by_role: dict[Role, list[Shape]] = defaultdict(list)
    dropped = Skipped()
    for shape in annotation.shapes:
        role = roles[normalize_label(shape.label)]
        if role in ("rail", "track", "route", "unreadable") and shape.kind not in ("line", "polygon"):
            dropped[f"shapes of class {shape.label!r} that mark no single rail or track"] += 1
        else:
            shapes_by_role["rail" if role == "track" and shape.kind == "line" else role].append(shape)
    tracks = _extract_from_rails(shapes_by_role["rail"], annotation, view, dropped)
    tracks += _extract_from_areas(shapes_by_role["track"], annotation, view, dropped)
    route_lines = [shape for shape in shapes_by_role["route"] if shape.kind == "line"]
    route_areas = [shape for shape in shapes_by_role["route"] if shape.kind != "line"]
    routes = _extract_from_rails(route_lines, annotation, view, dropped)
    routes += _extract_from_areas(route_areas, annotation, view, dropped)
    if view == "overhead":
        tracks += routes
        routes = []
    skipped.update(dropped)
    skipped.update(f"shapes of class {shape.label!r}" for shape in shapes_by_role["ignore"])

    scene = Scene(view, annotation.width, annotation.height, source=str(annotation.reference.path))
    scene.extra = dict(annotation.attributes)
    scene.extra.pop("view", None)
    scene.frame = int(scene.extra.pop("frame", 0))
    scene.time = scene.extra.pop("time", None)
    scene.tracks = [Track(**track.build_fields(index)) for index, track in enumerate(tracks)]
    for index, route in enumerate(routes):
        is_set = bool(route.attributes.get("set"))
        scene.paths.append(Path(**route.build_fields(index), set=is_set))
    has_tracks = bool(tracks or routes)
    if dropped or any(may_hide_rails(shape.label, has_tracks) for shape in shapes_by_role["ignore"]):
        # A dropped rail must not be trained on or scored as background.
        scene.extra["partial"] = True
    if view == "cab" and any(shape.kind == "polygon" for shape in shapes_by_role["rail"]):
        # In the cab view an outline includes the rail's side, so its medial line is offset from the rail head.
        scene.extra["rough"] = True
    if view == "cab":
        if not routes:
            add_routes(scene, [track.attributes.get("ego") for track in tracks])
        scene = apply_switch_marks(scene, shapes_by_role["switch"], [route.attributes for route in routes], skipped)
    junction_marks = shapes_by_role["junction"] + (shapes_by_role["switch"] if view == "overhead" else [])
    scene.junctions = build_marked_junctions(scene, junction_marks)
    # Files that railpath exported mark every junction, so a missing mark was deleted on purpose.
    is_exported = any("score" in track.attributes for track in tracks)
    if not junction_marks and len(tracks) > 1 and not is_exported:
        scene.junctions = find_label_junctions(scene)
    return scene


def _extract_from_areas(
    shapes: list[Shape], annotation: AnnotationFile, view: View, dropped: Skipped
) -> list[RailPair]:
    size = (annotation.width, annotation.height)
    rail_pairs = []
    for shape in shapes:
        components = split_converging_outline(shape.parts, size) if view == "cab" else [shape.parts]
        if len(components) > 1:
            dropped[FAR_ENDS_REASON] += 1
        for parts in components:
            edges = extract_boundary_rails(parts, size, along_rows=view == "cab")
            rails = edges and align_rails(*edges, view)
            if rails and (view == "cab" or _has_linear_gauge(*rails)):
                track = RailPair(*rails, shape.attributes)
                rail_pairs += _remove_branches(track, [replace(shape, parts=parts)], annotation, view, dropped)
            else:
                dropped["areas that are not one track"] += 1
    return rail_pairs


def _extract_from_rails(
    shapes: list[Shape], annotation: AnnotationFile, view: View, dropped: Skipped
) -> list[RailPair]:
    rails = []
    for shape in shapes:
        rails += [replace(shape, parts=parts) for parts in _split_rails(shape, annotation, view, dropped)]
    lines = [_extract_rail_line(rail, annotation) for rail in rails]
    pairs = _find_grouped_pairs(rails)
    ungrouped = sorted(set(range(len(rails))).difference(*pairs))
    ungrouped_lines = [lines[index] for index in ungrouped]
    known_sides = [rails[index].attributes.get("side") for index in ungrouped]
    for first, second in pair_rails(ungrouped_lines, known_sides, view):
        pairs.append((ungrouped[first], ungrouped[second]))
    unpaired_indices = set(ungrouped).difference(*pairs)
    unpaired_lines = [lines[index] for index in unpaired_indices if rails[index].kind == "polygon"]

    rail_pairs = []
    paired_count = 0
    for first, second in pairs:
        line_pair = (lines[first], lines[second])
        have_scores = "score" in rails[first].attributes and "score" in rails[second].attributes
        is_exported = have_scores and len(line_pair[0]) == len(line_pair[1]) > 1
        track = line_pair if is_exported else align_rails(*line_pair, view)
        if track and not any(_lies_between(line, *track) for line in unpaired_lines):
            paired_count += 2
            outlines = [rails[index] for index in (first, second) if rails[index].is_traced]
            rail_pairs += _remove_branches(
                RailPair(*track, rails[first].attributes), outlines, annotation, view, dropped
            )
    if unpaired_count := len(rails) - paired_count:
        dropped["rails without a partner"] += unpaired_count
    return rail_pairs


def _extract_rail_line(rail: Shape, annotation: AnnotationFile) -> Array:
    if rail.kind != "polygon":
        return rail.parts[0]
    line, _ = extract_medial_line(rail.parts, (annotation.width, annotation.height))
    return line


def _find_grouped_pairs(rails: list[Shape]) -> list[tuple[int, int]]:
    """Returns the index pairs of rails that share a group."""
    groups = defaultdict(list)
    for index, rail in enumerate(rails):
        if rail.group is not None:
            groups[rail.group].append(index)
    return [(members[0], members[1]) for members in groups.values() if len(members) == 2]


def _split_rails(shape: Shape, annotation: AnnotationFile, view: View, dropped: Skipped) -> list[list[Array]]:
    """Splits a cab-view outline that includes several rails, which merge at the far end."""
    if shape.kind != "polygon" or view != "cab":
        return [shape.parts]
    components = split_converging_outline(shape.parts, (annotation.width, annotation.height))
    if len(components) <= 2:
        return split_joined_rails(shape.parts)
    dropped[FAR_ENDS_REASON] += 1
    return components


def _remove_branches(
    track: RailPair, outlines: list[Shape], annotation: AnnotationFile, view: View, dropped: Skipped
) -> list[RailPair]:
    """Truncates `track` where its outlines branch. Beyond a switch, its two rails would be of different tracks."""
    size = (annotation.width, annotation.height)
    has_fork = any(is_branching(outline.parts, size, along_rows=view == "cab") for outline in outlines)
    kept: RailPair | None = track
    if view == "cab" and (has_fork or any(outline.is_traced for outline in outlines)):
        kept = _truncate_at_widening(track)
    elif has_fork:
        kept = None
    if has_fork or kept is not track:
        dropped[BRANCHES_REASON] += 1
    return [kept] if kept else []


def _truncate_at_widening(track: RailPair) -> RailPair | None:
    """Truncates a cab-view track where its gauge exceeds the linear trend of its near half.

    Returns None if the near half already spans several tracks.
    """
    rows = track.left[:, 1]
    gauges_px = compute_norms(track.right - track.left)
    fractions = (rows[0] - rows) / np.ptp(rows)
    is_near = fractions < 0.5
    trend_px = np.polyval(np.polyfit(rows[is_near], gauges_px[is_near], 1), rows)
    is_too_wide = gauges_px - trend_px > np.maximum(TOLERANCE_GAUGES * trend_px, TOLERANCE_PX)
    if not is_too_wide.any():
        return track
    end = is_too_wide.argmax()
    if is_near[end] or (trend_px[fractions < MIN_HORIZON_FRACTION] < 0).any():
        return None
    return RailPair(track.left[:end], track.right[:end], track.attributes)


def _lies_between(line: Array, left: Array, right: Array) -> bool:
    """Returns True if `line` lies between the rails, which shows that they belong to different tracks."""
    area = np.concatenate([left, right[::-1]]).astype(np.float32)
    samples = resample_polyline(line, 20).tolist()
    is_within = [cv2.pointPolygonTest(area, point, measureDist=True) > TOLERANCE_PX for point in samples]
    within_px = np.mean(is_within) * compute_length(line)
    return bool(within_px > 0.5 * compute_length((left + right) / 2))


def _has_linear_gauge(left: Array, right: Array) -> bool:
    """Returns True if an overhead gauge varies only linearly, by perspective. At a switch or crossing it does not."""
    gauges_px = compute_norms(right - left)
    steps = np.arange(len(gauges_px))
    trend_px = np.polyval(np.polyfit(steps, gauges_px, 1), steps)
    deviation_px = np.percentile(abs(gauges_px - trend_px), 90)
    return bool(deviation_px < max(TOLERANCE_GAUGES * gauges_px.mean(), TOLERANCE_PX))
