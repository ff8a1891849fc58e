"""The findings of an inspection, and their GIS layer."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
import shapely
from scipy.spatial import KDTree

from railpath.applications.inspection.corridors import Corridor
from railpath.applications.inspection.detections import Detection, Label
from railpath.io.gis.layers import Layer
from railpath.io.gis.styles import build_style
from railpath.structures.arrays import to_pairs

type FindingKind = Literal["obstruction", "vegetation", "vehicle", "hidden", "changed"]

KIND_COLORS: dict[str, str] = {
    "obstruction": "#d92d3a",
    "changed": "#d2459a",
    "vegetation": "#08794a",
    "vehicle": "#1c6fd6",
    "hidden": "#66727f",
}
KIND_AND_DETAIL: dict[Label, tuple[FindingKind, str]] = {
    "obstruction": ("obstruction", ""),
    "vegetation": ("vegetation", "within the clearance"),
    "vehicle": ("vehicle", ""),
    "cover": ("hidden", "under a structure"),
    "no imagery": ("hidden", "no imagery"),
    "no rails": ("hidden", "no rails visible"),
    "changed": ("changed", ""),
}
MAX_DUPLICATE_DISTANCE_M = 2.0


@dataclass(frozen=True)
class Finding:
    """One item of work on one track. Left and right are as seen in the direction of increasing chainage."""

    kind: FindingKind
    track: int | str
    """The id of the map's line."""
    line: str | None
    """The name of the railway line, if the map has it."""
    km: float
    """The chainage of the finding's center."""
    offset_m: float
    """From the centerline to the center of the part within the clearance, positive to the right."""
    length_m: float
    score: float
    """From 0 to 1."""
    detail: str
    radius_m: float | None
    """The track's radius, positive to the left; None on straight track."""
    spacing_m: float | None
    """The distance between the centerlines of this track and the nearest one; None beyond 15 m."""
    longitude: float
    latitude: float


@dataclass(frozen=True)
class LocatedDetection:
    corridor: Corridor
    detection: Detection

    @property
    def center_m(self) -> float:
        return (self.detection.start_m + self.detection.end_m) / 2

    @property
    def point_m(self) -> complex:
        return complex(self.corridor.locate_grid(np.array([self.center_m]), np.array([self.detection.offset_m]))[0, 0])

    def to_finding(self, centerlines: shapely.STRtree) -> Finding:
        corridor = self.corridor
        detection = self.detection
        kind, detail = KIND_AND_DETAIL[detection.label]
        longitude, latitude = corridor.plane.to_degrees(np.array([self.point_m]))[0].round(8).tolist()
        return Finding(
            kind=kind,
            track=get_track_id(corridor),
            line=corridor.line.line_name,
            km=round(corridor.to_km(self.center_m), 4),
            offset_m=round(detection.offset_m, 1) + 0.0,
            length_m=round(detection.length_m, 1),
            score=round(detection.score, 2),
            detail="covers the rails"
            if kind == "vegetation" and detection.is_occlusion
            else detection.detail or detail,
            radius_m=round_optional(corridor.measure_radius_m(self.center_m), 0),
            spacing_m=round_optional(corridor.measure_spacing_m(self.center_m, centerlines), 2),
            longitude=longitude,
            latitude=latitude,
        )


def get_track_id(corridor: Corridor) -> int | str:
    assert corridor.line.id is not None
    return corridor.line.id


def round_optional(value: float | None, decimals: int) -> float | None:
    return None if value is None else round(value, decimals)


def remove_duplicates(detections: list[LocatedDetection]) -> list[LocatedDetection]:
    """At a switch or a joint between lines, one object is within several corridors. The nearest track keeps it."""
    objects = [located for located in detections if not located.detection.is_occlusion]
    points = to_pairs(np.array([located.point_m for located in objects], complex))
    duplicates = set()
    for first_index, second_index in KDTree(points).query_pairs(MAX_DUPLICATE_DISTANCE_M):
        first = objects[first_index]
        second = objects[second_index]
        if first.corridor is not second.corridor and first.detection.label == second.detection.label:
            duplicates.add(max(first, second, key=lambda located: abs(located.detection.offset_m)))
    return [located for located in detections if located not in duplicates]


def build_layer(findings: Iterable[Finding]) -> Layer:
    """The `id` column numbers the findings from 1, as the page does."""
    rows = [asdict(finding) for finding in findings]
    track_type = int if all(isinstance(row["track"], int) for row in rows) else str
    fields = {"id": int, "kind": str, "track": track_type, "line": str}
    fields |= dict.fromkeys(["km", "offset_m", "length_m", "score"], float)
    fields |= {"detail": str, "radius_m": float, "spacing_m": float}
    layer = Layer("findings", "Point", fields, style=build_style("Point", "kind", KIND_COLORS))
    for number, row in enumerate(rows, 1):
        degrees = np.array([row.pop("longitude"), row.pop("latitude")])
        layer.add(degrees, row | {"id": number, "track": track_type(row["track"])})
    return layer
