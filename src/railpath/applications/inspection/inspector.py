"""Runs an inspection: map → corridors → registration → strips → findings."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from railpath.applications.inspection import registration, strip_images
from railpath.applications.inspection.corridors import Corridor
from railpath.applications.inspection.detections import CorridorDetector
from railpath.applications.inspection.findings import LocatedDetection, get_track_id, remove_duplicates
from railpath.applications.inspection.registration import BlockMeasurer, Registration, Shifts
from railpath.applications.inspection.report import OVERVIEW_NAME, STRIPS_NAME, Inspection
from railpath.applications.inspection.strips import (
    METRES_PER_PX,
    SECTION_LENGTH_PX,
    Segmenter,
    Strip,
    cut_strip,
    segment_strip,
    split_into_sections,
)
from railpath.applications.inspection.surveys import Survey
from railpath.concurrency import prefetch_items
from railpath.io.gis.plane import Plane, group_nearby_shapes
from railpath.io.gis.reference import TrackLine
from railpath.io.pages.tables import write_csv
from railpath.io.sources.images import write_image
from railpath.structures.arrays import Points, to_pairs

RAIL_TEST_STEP_PX = 10
OVERVIEW_TOLERANCE_M = 0.2

ProgressFactory = Callable[[str, int | None], AbstractContextManager[Callable[[], None]]]


@dataclass
class _SectionImages:
    track_index: int
    shifts: Shifts
    current: Strip
    before: Strip | None


class Inspector:
    """Fills `result`. Strips are written to its image directory at once, so memory does not depend on their length."""

    def __init__(
        self,
        result: Inspection,
        surveys: tuple[Survey, Survey | None],
        measurer: BlockMeasurer,
        segmenter: Segmenter,
        half_width_m: float,
        progress: ProgressFactory,
    ) -> None:
        self._result = result
        self._current, self._before = surveys
        self._measurer = measurer
        self._segmenter = segmenter
        self._half_width_m = half_width_m
        self._progress = progress
        self._directory = Path(result.image_directory.name)
        self._tracks: list[dict[str, Any]] = []
        self._findings: list[dict[str, Any]] = []
        self._blocks: list[dict[str, Any]] = []
        self._geometry_rows: list[tuple] = []
        self._shifts: list[Shifts] = []
        self._lengths_m = dict.fromkeys(["inspected", "occluded", "compared"], 0.0)

    def inspect_lines(self, lines: list[TrackLine]) -> None:
        for name in (STRIPS_NAME, OVERVIEW_NAME):
            (self._directory / name).mkdir(parents=True)
        self._overview_plane = Plane.from_degrees(np.concatenate([line.degrees for line in lines]))
        for group in group_nearby_shapes([shapely.LineString(line.degrees) for line in lines]):
            plane = Plane.from_degrees(np.concatenate([lines[index].degrees for index in group]))
            corridors = [Corridor(lines[index], plane) for index in group]
            self._inspect_region([corridor for corridor in corridors if corridor.length_m > 0], plane)
        write_csv(self._directory / STRIPS_NAME / "geometry.csv", strip_images.GEOMETRY_COLUMNS, self._geometry_rows)
        self._result.page_data |= {
            "tracks": self._tracks,
            "findings": self._findings,
            "blocks": self._blocks,
            "halfWidth": self._half_width_m,
            "sectionLength": METRES_PER_PX * SECTION_LENGTH_PX,
        }
        self._result.measurements |= self._summarize_measurements()

    def _inspect_region(self, corridors: list[Corridor], plane: Plane) -> None:
        corridors.sort(key=lambda corridor: (corridor.line.line_name or "", str(corridor.line.id).zfill(20)))
        region = self._register_region(corridors, plane)
        centerlines = shapely.STRtree([corridor.centerline for corridor in corridors])
        track_indices = {corridor: len(self._tracks) + index for index, corridor in enumerate(corridors)}
        self._tracks += map(self._encode_track, corridors)
        section_count = sum(len(split_into_sections(corridor)) for corridor in corridors)
        detections = []
        with self._progress("Inspecting strips", section_count) as advance:
            sections = prefetch_items(self._read_sections(track_indices, region))
            for corridor, group in groupby(sections, key=lambda images: images.current.section.corridor):
                detector = CorridorDetector(self._half_width_m)
                for images in group:
                    self._inspect_section(images, detector, region)
                    self._write_section(images, centerlines)
                    advance()
                detections += [LocatedDetection(corridor, detection) for detection in detector.list_detections()]
        self._lengths_m["inspected"] += sum(corridor.length_m for corridor in corridors)
        self._lengths_m["occluded"] += _measure_occluded_m(detections)
        for located in remove_duplicates(detections):
            finding = located.to_finding(centerlines)
            self._result.findings.append(finding)
            position = {"trackIndex": track_indices[located.corridor], "distance": round(located.center_m, 2)}
            point = self._to_overview(plane, np.array([located.point_m]))[0]
            self._findings.append(asdict(finding) | position | {"point": point})

    def _register_region(self, corridors: list[Corridor], plane: Plane) -> Registration:
        lines_by_block = registration.group_into_blocks(corridors)
        blocks = []
        with self._progress("Registering imagery", len(lines_by_block)) as advance:
            for key, map_lines in lines_by_block.items():
                if measured := self._measurer.measure_block(plane, key, map_lines):
                    block, thumbnail = measured
                    write_image(thumbnail, self._directory / OVERVIEW_NAME / f"{len(self._blocks)}.jpg")
                    corners_m = block.center_m + registration.BLOCK_SIDE_M / 2 * np.array([-1 + 1j, 1 + 1j])
                    self._blocks.append({"topCorners": self._to_overview(plane, corners_m)})
                    blocks.append(block)
                advance()
        return Registration(blocks)

    def _read_sections(self, track_indices: dict[Corridor, int], region: Registration) -> Iterator[_SectionImages]:
        for corridor, track_index in track_indices.items():
            for section in split_into_sections(corridor):
                shifts = region.estimate_shifts(corridor.locate_points(section.distances_m).mean())
                before = None
                if self._before and shifts.before_m is not None:
                    before = cut_strip(self._before, section, shifts.current_m + shifts.before_m)
                yield _SectionImages(track_index, shifts, cut_strip(self._current, section, shifts.current_m), before)

    def _inspect_section(self, images: _SectionImages, detector: CorridorDetector, region: Registration) -> None:
        section = images.current.section
        current = segment_strip(self._segmenter, images.current)
        before = segment_strip(self._segmenter, images.before) if images.before else None
        points_m = section.corridor.locate_points(section.distances_m[::RAIL_TEST_STEP_PX]) + images.shifts.current_m
        has_rails = region.are_on_rails(points_m).repeat(RAIL_TEST_STEP_PX)[: section.length_px]
        detector.add_section(section, current, before, has_rails)
        if current.valid.any():
            self._shifts.append(images.shifts)
        if before:
            is_compared = (current.valid & before.valid).mean(axis=1) > 0.5
            self._lengths_m["compared"] += METRES_PER_PX * int(is_compared.sum())

    def _write_section(self, images: _SectionImages, centerlines: shapely.STRtree) -> None:
        section = images.current.section
        stem = f"{images.track_index + 1}-{section.start_px // SECTION_LENGTH_PX + 1}"
        names = {"current": f"{stem}.jpg", "before": f"{stem}-before.jpg"}
        written = {}
        for key, strip in (("current", images.current), ("before", images.before)):
            if strip and strip.valid.any():
                strip_images.write_strip(strip, centerlines, self._directory / STRIPS_NAME / names[key])
                written[key] = names[key]
        self._tracks[images.track_index]["sections"].append(written)
        self._geometry_rows += strip_images.list_geometry_rows(section, centerlines, written.get("current", ""))

    def _encode_track(self, corridor: Corridor) -> dict[str, Any]:
        vertices_m = shapely.get_coordinates(corridor.centerline.simplify(OVERVIEW_TOLERANCE_M)) @ (1, 1j)
        return {
            "id": get_track_id(corridor),
            "line": corridor.line.line_name,
            "length": round(corridor.length_m, 2),
            "startKm": corridor.to_km(0),
            "endKm": corridor.to_km(corridor.length_m),
            "points": self._to_overview(corridor.plane, vertices_m),
            "sections": [],
        }

    def _to_overview(self, plane: Plane, points_m: Points) -> list[list[float]]:
        return to_pairs(self._overview_plane.to_metres(plane.to_degrees(points_m))).round(2).tolist()

    def _summarize_measurements(self) -> dict[str, float | None]:
        def compute_median_m(shifts_m: list[complex]) -> float | None:
            return round(float(np.median(np.abs(shifts_m))), 1) if shifts_m else None

        before_shifts_m = [shifts.before_m for shifts in self._shifts if shifts.before_m is not None]
        return {
            "inspected_km": round(self._lengths_m["inspected"] / 1000, 3),
            "occluded_km": round(self._lengths_m["occluded"] / 1000, 3),
            "compared_km": round(self._lengths_m["compared"] / 1000, 3) if self._before else None,
            "map_shift_m": compute_median_m([shifts.current_m for shifts in self._shifts]),
            "before_shift_m": compute_median_m(before_shifts_m),
        }


def _measure_occluded_m(detections: list[LocatedDetection]) -> float:
    """Returns the length of the union of all occlusions. Those of one corridor are consecutive and ordered."""
    total_m = 0.0
    for _, group in groupby(detections, key=lambda located: located.corridor):
        covered_until_m = 0.0
        for detection in (located.detection for located in group if located.detection.is_occlusion):
            total_m += max(detection.end_m - max(detection.start_m, covered_until_m), 0)
            covered_until_m = max(covered_until_m, detection.end_m)
    return total_m
