"""Cuts straightened strips from a survey, and runs the obstruction network along them.

A strip's rows run along the track in the direction of increasing chainage, and its columns from right to left, so that
it is not mirrored.
"""

import math
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from railpath.applications.inspection.corridors import Corridor
from railpath.applications.inspection.surveys import Survey
from railpath.structures.arrays import Array, Image, Mask

METRES_PER_PX = 0.1
STRIP_WIDTH_PX = 112
WINDOW_LENGTH_PX = 224
WINDOW_STRIDE_PX = 196
"""21 of a window's 24 rows of feature cells. The other rows are context."""
WINDOW_LEAD_PX = 9
"""One row of feature cells, by which a window starts before the rows that it is responsible for."""
SECTION_LENGTH_PX = 5 * WINDOW_STRIDE_PX
OFFSETS_M = METRES_PER_PX * ((STRIP_WIDTH_PX - 1) / 2 - np.arange(STRIP_WIDTH_PX))
"""Of each column, positive to the right of the track."""

type ClassName = Literal["obstruction", "vegetation", "vehicle", "cover"]
CLASSES: tuple[ClassName, ...] = ("obstruction", "vegetation", "vehicle", "cover")


class Segmenter(Protocol):
    def analyze(self, strip: Image) -> tuple[np.ndarray, np.ndarray]:
        """Returns a window's probabilities (len(CLASSES), H, W) and unit-length features (24, 12, C)."""
        ...


@dataclass(frozen=True)
class Section:
    """A part of a corridor that is read and stored as one strip."""

    corridor: Corridor
    start_px: int
    length_px: int

    @property
    def distances_m(self) -> Array:
        """Along the corridor, of each row."""
        return METRES_PER_PX * (self.start_px + 0.5 + np.arange(self.length_px))

    @property
    def window_count(self) -> int:
        return math.ceil(self.length_px / WINDOW_STRIDE_PX)


@dataclass
class Strip:
    """A section's pixels, with the context that its windows need before and after it."""

    section: Section
    padded_image: Image
    padded_valid: Mask

    @property
    def image(self) -> Image:
        return self.padded_image[WINDOW_LEAD_PX : WINDOW_LEAD_PX + self.section.length_px]

    @property
    def valid(self) -> Mask:
        return self.padded_valid[WINDOW_LEAD_PX : WINDOW_LEAD_PX + self.section.length_px]


@dataclass
class Segmentation:
    probabilities: np.ndarray
    """(len(CLASSES), rows, columns), which is 0 where there is no data."""
    features: list[np.ndarray | None]
    """Of each window; None for one without data."""
    valid: Mask


def split_into_sections(corridor: Corridor) -> list[Section]:
    length_px = max(round(corridor.length_m / METRES_PER_PX), 1)
    starts_px = range(0, length_px, SECTION_LENGTH_PX)
    return [Section(corridor, start_px, min(SECTION_LENGTH_PX, length_px - start_px)) for start_px in starts_px]


def cut_strip(survey: Survey, section: Section, shift_m: complex) -> Strip:
    """`shift_m` leads from the map to the same ground in `survey`."""
    row_count = (section.window_count - 1) * WINDOW_STRIDE_PX + WINDOW_LENGTH_PX
    distances_m = section.distances_m[0] + METRES_PER_PX * (np.arange(row_count) - WINDOW_LEAD_PX)
    points_m = section.corridor.locate_grid(distances_m, OFFSETS_M) + shift_m
    return Strip(section, *survey.sample_image(section.corridor.plane, points_m, METRES_PER_PX))


def segment_strip(segmenter: Segmenter, strip: Strip) -> Segmentation:
    window_count = strip.section.window_count
    probabilities = np.zeros((len(CLASSES), window_count * WINDOW_STRIDE_PX, STRIP_WIDTH_PX), np.float32)
    features: list[np.ndarray | None] = [None] * window_count
    for index in range(window_count):
        start_px = index * WINDOW_STRIDE_PX
        window = slice(start_px, start_px + WINDOW_LENGTH_PX)
        if strip.padded_valid[window].any():
            window_probabilities, features[index] = segmenter.analyze(strip.padded_image[window])
            core = window_probabilities[:, WINDOW_LEAD_PX : WINDOW_LEAD_PX + WINDOW_STRIDE_PX]
            probabilities[:, start_px : start_px + WINDOW_STRIDE_PX] = core
    return Segmentation(probabilities[:, : strip.section.length_px] * strip.valid, features, strip.valid)
