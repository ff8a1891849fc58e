"""Selects frames to label: the most uncertain ones that differ from each other."""

from collections.abc import Mapping
from itertools import pairwise

import cv2
import numpy as np

from railpath.applications.review.media import MediaFile, downscale_frame
from railpath.applications.review.ride import Ride
from railpath.structures.arrays import Image

MAX_PROPOSAL_COUNT = 20
BIN_COUNT = 80
"""Each equal bin of the ride gives one candidate, so that a long stop in a difficult scene cannot dominate."""
THUMBNAIL_SIDE_PX = 320
MIN_SEPARATION_S = 1.0
SIMILARITY_FRACTION = 0.15
"""Two images are similar if their mean difference is below this fraction of their standard deviation."""
NOISE_GRAY_LEVELS = 2.0


def select_proposals(ride: Ride, media: Mapping[int, MediaFile]) -> dict[int, Image]:
    """Returns a thumbnail for each selected record index, the most uncertain first.

    `media` is keyed by `Clip.first_index`. Clips without an entry give no candidate.
    """
    visited: list[int] = []
    selected: dict[int, Image] = {}
    for index in _list_candidates(ride, media):
        if any(_are_close_in_time(ride, index, other) for other in visited):
            continue
        visited.append(index)
        clip = ride.get_clip(index)
        frame = media[clip.first_index].read_frame(clip.get_timestamp(index).time)
        if frame is None:
            continue
        thumbnail = downscale_frame(frame, THUMBNAIL_SIDE_PX)
        if not any(_are_similar(thumbnail, other) for other in selected.values()):
            selected[index] = thumbnail
        if len(selected) == MAX_PROPOSAL_COUNT:
            break
    return selected


def _list_candidates(ride: Ride, media: Mapping[int, MediaFile]) -> list[int]:
    """Returns the index of each bin's most uncertain record, in descending order of uncertainty."""
    uncertainties = np.array(ride.uncertainties, np.int8)
    for clip in ride.clips:
        if clip.first_index not in media:
            uncertainties[clip.record_indices.start : clip.record_indices.stop] = 0
    edges = np.unique(np.linspace(0, len(uncertainties), BIN_COUNT + 1).astype(int)).tolist()
    candidates = [start + int(uncertainties[start:stop].argmax()) for start, stop in pairwise(edges)]
    return sorted(filter(uncertainties.item, candidates), key=uncertainties.item, reverse=True)


def _are_close_in_time(ride: Ride, index: int, other_index: int) -> bool:
    clip = ride.get_clip(index)
    if clip is not ride.get_clip(other_index):
        return False
    return abs(clip.times[index - clip.first_index] - clip.times[other_index - clip.first_index]) < MIN_SEPARATION_S


def _are_similar(image: Image, other: Image) -> bool:
    first = _downsample_image(image)
    second = _downsample_image(other)
    return bool(abs(first - second).mean() < SIMILARITY_FRACTION * first.std() + NOISE_GRAY_LEVELS)


def _downsample_image(image: Image) -> np.ndarray:
    return cv2.resize(image, (32, 18), interpolation=cv2.INTER_AREA).astype(float)
