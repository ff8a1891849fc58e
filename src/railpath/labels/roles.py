"""Infers the role of each class of a label set from its name and its shapes."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Literal, get_args

import cv2
import numpy as np

from railpath.errors import UsageError
from railpath.geometry.outlines import compute_fill_fraction, extract_medial_line
from railpath.geometry.polylines import compute_length, compute_norms, resample_polyline
from railpath.io.formats.annotations import JUNCTIONS, AnnotationFile, Shape
from railpath.structures.arrays import Array

Role = Literal["rail", "track", "route", "switch", "junction", "unreadable", "ignore"]
"""`rail` is one rail, as a line or an outline. `track` is the area between two. `route` is either, on a route.

`unreadable` is a rail or track class that has no lines or polygons.
"""

_RAILWAY = re.compile(r"rail|track|tram|gleis|schiene|voie|route|ego|\bpath")
_OTHER = re.compile(r"ballast|bed|sleeper|guard|sign|railing|vehicle|on.rails|occlu|cent(er|re)|switch|trail|^tram$")
_ROUTE = re.compile(r"route|\bego|\bpath")
_SWITCH = re.compile(r"switch([ -](left|right|unknown))?")
_IGNORE_REGION = re.compile(r"ignore( area| region)?")
_PLURALS = {"line": "lines", "polygon": "polygons", "point": "points", "box": "boxes", "other": "other shapes"}
MAX_VOTE_COUNT = 100
Members = list[tuple[AnnotationFile, Shape]]
"""The shapes of one class, each with the annotation that contains it."""


def normalize_label(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(label)).casefold().replace("_", " ").split())


def may_hide_rails(label: str, has_tracks: bool) -> bool:
    """Returns True if an ignored shape of class `label` implies that the image may contain unlabelled rails."""
    name = normalize_label(label)
    is_about_rails = _RAILWAY.search(name) and not _OTHER.search(name)
    return bool(_IGNORE_REGION.fullmatch(name) or (is_about_rails and not has_tracks))


def assign_roles(annotations: list[AnnotationFile], user_roles: Mapping[str, str]) -> dict[str, Role]:
    """Returns the role of each normalized class name. Raises UsageError if one is ambiguous.

    Args:
        annotations: The whole label set.
        user_roles: The roles that the user stated, by class name.
    """
    classes: dict[str, Members] = defaultdict(list)
    for annotation in annotations:
        for shape in annotation.shapes:
            classes[normalize_label(shape.label)].append((annotation, shape))
    hint = _format_class_hint(classes)
    roles: dict[str, Role] = {}
    for name, role in user_roles.items():
        if role not in get_args(Role) or normalize_label(name) not in classes:
            raise UsageError(f"--class {name}={role} names no such class or role. {hint}")
        roles[normalize_label(name)] = role  # type: ignore[assignment]

    outlined = {name: _filter_by_kind(members, "line", "polygon") for name, members in classes.items()}
    candidates = [name for name, members in outlined.items() if members and not _SWITCH.fullmatch(name)]
    is_only_class = len(candidates) == 1
    inferred_roles = {name: _infer_role(name, outlined[name], is_only_class) for name in classes if name not in roles}
    has_rails = "rail" in (*roles.values(), *inferred_roles.values())
    for name, inferred_role in inferred_roles.items():
        if inferred_role is None and not has_rails:
            raise UsageError(f"cannot tell whether {name!r} outlines one rail or a whole track. {hint}")
        # If there are rails, an area is redundant, and is often the ballast bed and not the area between them.
        is_redundant_area = inferred_role == "track" and has_rails
        roles[name] = "ignore" if inferred_role is None or is_redundant_area else inferred_role

    inferred_areas = [name for name in inferred_roles if roles[name] == "track"]
    if len(inferred_areas) > 1 and _have_overlapping_areas(annotations, roles):
        raise UsageError(f"cannot tell which of several areas lies between the rails. {hint}")
    if classes and not user_roles and {"rail", "track", "route"}.isdisjoint(roles.values()):
        raise UsageError(f"no class of lines, polygons or masks is known to be rails or tracks. {hint}")
    return roles


def _filter_by_kind(members: Members, *kinds: str) -> Members:
    return [(annotation, shape) for annotation, shape in members if shape.kind in kinds]


def _format_class_hint(classes: dict[str, Members]) -> str:
    descriptions = []
    for name, members in classes.items():
        _, first = members[0]
        descriptions.append(f"{name!r} ({len(members)} {_PLURALS[first.kind]})")
    return f"The classes are {', '.join(descriptions)}. Map them with --class NAME=rail, track, route or ignore"


def _infer_role(name: str, members: Members, is_only_class: bool) -> Role | None:
    """Infers the role from the class `name` and its lines and polygons. Returns None if it is ambiguous."""
    if _SWITCH.fullmatch(name):
        return "switch"
    if name in JUNCTIONS.values():
        return "junction"
    may_be_rails = (is_only_class and members) or _RAILWAY.search(name)
    if _OTHER.search(name) or not may_be_rails:
        return "ignore"
    if not members:
        return "unreadable"
    if _ROUTE.search(name):
        return "route"
    kinds = Counter(shape.kind for _, shape in members)
    [(most_common_kind, _)] = kinds.most_common(1)
    if most_common_kind == "line":
        return "rail"
    if "area" in name:
        return "track"
    step = 1 + len(members) // MAX_VOTE_COUNT
    sampled_members = _filter_by_kind(members, "polygon")[::step]
    votes = Counter(_classify_outline(annotation, shape) for annotation, shape in sampled_members)
    if votes["rail"] > 3 * votes["track"]:
        return "rail"
    if votes["track"] > 3 * votes["rail"]:
        return "track"
    is_named_track = re.search("track|railway|railroad", name)
    return "track" if is_named_track and not votes["rail"] else None


def _classify_outline(annotation: AnnotationFile, shape: Shape) -> str | None:
    """Returns "rail", "track" or None. Rails are many widths apart; track areas about three, or are wide."""
    size = (annotation.width, annotation.height)
    if compute_fill_fraction(shape.parts) < 0.35:
        # Two rails that merge at the far end, without the area between them.
        return "rail"
    line, width_px = extract_medial_line(shape.parts, size)
    length_px = compute_length(line)
    same_class_shapes = [other for other in annotation.shapes if other.label == shape.label and other.kind == "polygon"]
    # In the cab view, an adjacent track's area can be as thin as a rail. The largest area is not.
    largest = max(same_class_shapes, key=_compute_area)
    largest_line, largest_width_px = extract_medial_line(largest.parts, size)
    is_wide = largest_width_px > 0.1 * compute_length(largest_line)
    if is_wide and compute_fill_fraction(largest.parts) > 0.85:
        return "track"
    others = [extract_medial_line(other.parts, size)[0] for other in same_class_shapes if other is not shape]
    if not others:
        return "track" if width_px > 0.08 * length_px else None
    longest = max(others, key=compute_length)
    longest_px = compute_length(longest)
    if not 0.6 * longest_px < length_px < longest_px / 0.6:
        return None
    distances_px = _compute_distances_px(resample_polyline(line, 9), longest)
    return "rail" if np.median(distances_px) > 4.2 * width_px else "track"


def _compute_area(shape: Shape) -> float:
    return sum(cv2.contourArea(part.astype(np.float32)) for part in shape.parts)


def _compute_distances_px(points: Array, others: Array) -> Array:
    """Returns the distance from each of `points` to the nearest of `others`."""
    return compute_norms(points[:, None] - others).min(axis=1)


def _have_overlapping_areas(annotations: list[AnnotationFile], roles: dict[str, Role]) -> bool:
    """Returns True if areas of two classes overlap, as a ballast bed and its track do."""
    for annotation in annotations[:MAX_VOTE_COUNT]:
        size = (annotation.width, annotation.height)
        polygons = [shape for shape in annotation.shapes if shape.kind == "polygon"]
        areas = [shape for shape in polygons if roles[normalize_label(shape.label)] == "track"]
        lines = [extract_medial_line(shape.parts, size) for shape in areas]
        for first, (line, width_px) in zip(areas, lines):
            for second, (other, _) in zip(areas, lines):
                if first.label != second.label and _compute_distances_px(line, other).max() < width_px / 2:
                    return True
    return False
