"""Turns a corridor's class probabilities and feature distances into intervals along it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from railpath.applications.inspection.changes import compute_feature_distances
from railpath.applications.inspection.strips import CLASSES, METRES_PER_PX, OFFSETS_M, ClassName, Section, Segmentation
from railpath.geometry.polylines import find_true_runs
from railpath.structures.arrays import Mask

type Label = ClassName | Literal["no imagery", "no rails", "changed"]

MIN_PROBABILITY = 0.5
MIN_AREA_M2 = 0.3
"""Of an object or of vegetation, within the clearance."""
RAIL_HALF_WIDTH_M = 0.75
IS_BETWEEN_RAILS = abs(OFFSETS_M) <= RAIL_HALF_WIDTH_M
MIN_OCCLUSION_LENGTH_M = 4.0
"""A shorter occlusion is a gantry or an object, not a vehicle or a hidden stretch."""
MIN_NO_RAILS_LENGTH_M = 12.0
OCCLUSION_MARGIN_M = 1.5
MAX_GAP_M: dict[Label, float] = {"vehicle": 5.0, "cover": 2.0, "vegetation": 2.0}
"""Detections of one label are merged across a gap up to this length, or else across DEFAULT_MAX_GAP_M."""
DEFAULT_MAX_GAP_M = 0.5
MIN_FEATURE_DISTANCE = 0.25
MIN_PROBABILITY_CHANGE = 0.6
OCCLUSIONS: tuple[Label, ...] = ("vehicle", "cover", "no imagery")


@dataclass(frozen=True)
class Detection:
    label: Label
    start_m: float
    end_m: float
    offset_m: float
    """Of the centroid, positive to the right."""
    area_m2: float
    score: float
    occluded_m: float = 0.0
    """The length over which it covers most of the area between the rails."""
    detail: str = ""

    @property
    def length_m(self) -> float:
        return self.end_m - self.start_m

    @property
    def is_occlusion(self) -> bool:
        """Whether the track under it cannot be inspected."""
        return self.label != "changed" and self.occluded_m >= MIN_OCCLUSION_LENGTH_M

    def overlaps(self, other: Detection, margin_m: float = 0.0) -> bool:
        return self.start_m - margin_m < other.end_m and other.start_m < self.end_m + margin_m


class CorridorDetector:
    """Takes the sections of one corridor, and keeps only intervals of them.

    Args:
        half_width_m: Of the clearance. Nothing outside it is detected.
    """

    def __init__(self, half_width_m: float) -> None:
        self._is_in_clearance = abs(OFFSETS_M) <= half_width_m
        self._current: list[Detection] = []
        self._before: list[Detection] = []
        self._changes: list[Detection] = []
        self._missing_rails: list[Detection] = []

    def add_section(
        self, section: Section, current: Segmentation, before: Segmentation | None, has_rails: Mask
    ) -> None:
        """`has_rails` tells for each row whether the track network found the track there."""
        self._current += self._detect_classes(section, current)
        self._missing_rails += _detect_rows(section, "no rails", ~has_rails)
        if before:
            self._before += self._detect_classes(section, before)
            self._changes += self._detect_changes(section, current, before)

    def list_detections(self) -> list[Detection]:
        current = _filter_detections(self._current)
        occlusions = [detection for detection in current if detection.is_occlusion]
        unexplained = _subtract_intervals(_merge_detections(self._missing_rails), current)
        no_rails = [detection for detection in unexplained if detection.length_m >= MIN_NO_RAILS_LENGTH_M]
        # What either survey does not show has not changed.
        occlusions += [detection for detection in _filter_detections(self._before) if detection.is_occlusion]
        changes = [
            change
            for change in _merge_detections(self._changes)
            if change.area_m2 >= MIN_AREA_M2
            and not any(change.overlaps(occlusion, OCCLUSION_MARGIN_M) for occlusion in occlusions)
        ]
        return sorted([*current, *no_rails, *changes], key=lambda detection: detection.start_m)

    def _detect_classes(self, section: Section, segmentation: Segmentation) -> Iterator[Detection]:
        probabilities = segmentation.probabilities
        best_indices = np.where(probabilities.max(axis=0) >= MIN_PROBABILITY, probabilities.argmax(axis=0), -1)
        for index, label in enumerate(CLASSES):
            yield from self._detect_components(section, label, best_indices == index, probabilities[index])
        yield from _detect_rows(section, "no imagery", ~segmentation.valid[:, IS_BETWEEN_RAILS].all(axis=1))

    def _detect_changes(self, section: Section, current: Segmentation, before: Segmentation) -> Iterator[Detection]:
        """Shadows and sensors also move the features, so the probability of an object must change with them."""
        distances = compute_feature_distances(current, before)
        increase = current.probabilities[:2].max(axis=0) - before.probabilities[:2].max(axis=0)
        for detail, change in (("appeared", increase), ("disappeared", -increase)):
            mask = (distances >= MIN_FEATURE_DISTANCE) & (change >= MIN_PROBABILITY_CHANGE)
            for detection in self._detect_components(section, "changed", mask, change):
                yield replace(detection, detail=detail)

    def _detect_components(self, section: Section, label: Label, mask: Mask, scores: np.ndarray) -> Iterator[Detection]:
        count, components, statistics, centroids = cv2.connectedComponentsWithStats(
            (mask & self._is_in_clearance).view(np.uint8)
        )
        for index in range(1, count):
            _, top, _, height, area_px = statistics[index].tolist()
            component = components[top : top + height] == index
            is_occluded = component[:, IS_BETWEEN_RAILS].mean(axis=1) > 0.5
            yield Detection(
                label,
                start_m=METRES_PER_PX * (section.start_px + top),
                end_m=METRES_PER_PX * (section.start_px + top + height),
                offset_m=float(OFFSETS_M[0] - METRES_PER_PX * centroids[index, 0]),
                area_m2=area_px * METRES_PER_PX**2,
                score=float(scores[top : top + height][component].mean()),
                occluded_m=METRES_PER_PX * int(is_occluded.sum()),
            )


def _detect_rows(section: Section, label: Label, is_detected: Mask) -> Iterator[Detection]:
    for start, stop in find_true_runs(is_detected):
        start_m = METRES_PER_PX * (section.start_px + start)
        length_m = METRES_PER_PX * (stop - start)
        yield Detection(label, start_m, start_m + length_m, 0.0, 2 * RAIL_HALF_WIDTH_M * length_m, 1.0, length_m)


def _merge_detections(detections: list[Detection]) -> list[Detection]:
    """Merges those of one label and detail that are adjacent along the track, also across sections."""
    merged: list[Detection] = []
    for detection in sorted(detections, key=lambda detection: (detection.label, detection.detail, detection.start_m)):
        max_gap_m = MAX_GAP_M.get(detection.label, DEFAULT_MAX_GAP_M)
        is_same_kind = merged and (merged[-1].label, merged[-1].detail) == (detection.label, detection.detail)
        if is_same_kind and detection.overlaps(merged[-1], max_gap_m):
            merged[-1] = _merge_pair(merged[-1], detection)
        else:
            merged.append(detection)
    return merged


def _merge_pair(first: Detection, second: Detection) -> Detection:
    area_m2 = first.area_m2 + second.area_m2
    return replace(
        first,
        end_m=max(first.end_m, second.end_m),
        offset_m=(first.offset_m * first.area_m2 + second.offset_m * second.area_m2) / area_m2,
        area_m2=area_m2,
        score=(first.score * first.area_m2 + second.score * second.area_m2) / area_m2,
        occluded_m=first.occluded_m + second.occluded_m,
    )


def _filter_detections(detections: list[Detection]) -> list[Detection]:
    """Merges detections, and drops small ones and those on top of a vehicle or a structure."""
    merged = _merge_detections(detections)
    occlusions = [detection for detection in merged if detection.label in OCCLUSIONS and detection.is_occlusion]
    objects = [
        detection
        for detection in merged
        if detection.label not in OCCLUSIONS
        and detection.area_m2 >= MIN_AREA_M2
        and (detection.is_occlusion or not any(detection.overlaps(other, OCCLUSION_MARGIN_M) for other in occlusions))
    ]
    return occlusions + objects


def _subtract_intervals(detections: list[Detection], others: list[Detection]) -> list[Detection]:
    """Returns the parts of `detections` that are outside all `others`."""
    for other in others:
        parts = (
            part
            for detection in detections
            for part in (
                replace(detection, end_m=min(detection.end_m, other.start_m)),
                replace(detection, start_m=max(detection.start_m, other.end_m)),
            )
        )
        detections = [replace(part, occluded_m=part.length_m) for part in parts if part.length_m > 0]
    return detections
