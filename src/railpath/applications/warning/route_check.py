"""Searches the routes that the train may take for obstructions, with no object classes."""

from dataclasses import dataclass

import cv2
import numpy as np

from railpath.geometry.route_strip import CLOSE_UP_ZOOM, MIN_GAUGE_PX, RouteStrip
from railpath.inference.obstruction_segmenter import ObstructionSegmenter
from railpath.structures.arrays import Image
from railpath.structures.obstacle import OBSTRUCTION_LABEL, Obstacle
from railpath.structures.scene import Path, Scene

MIN_PROBABILITY = 0.4
"""Of a pixel that belongs to an obstruction. It is under the 0.5 that one of two mirrored passes can give alone."""
MIN_FOULING_SCORE = 0.85
"""A lower peak probability gives unknown, and so caution. On rendered empty track, 0.7 to 0.95 give equal results."""
MIN_AREA_PX = 20
"""In the strip, where an object of 0.5 m is 19 px wide."""
MIN_COVERED_FRACTION = 0.5
"""Of an obstruction's box. Another box that covers this much of it shows the same object."""


@dataclass(frozen=True)
class RouteCheck:
    obstructions: list[Obstacle]
    end_row: float
    """Every route that the train may take was searched from its start up to this image row."""


def get_possible_routes(scene: Scene) -> list[Path]:
    """Returns the set route or, where none is known to be set, all routes."""
    return [path for path in scene.paths if path.set] or scene.paths


def check_routes(scene: Scene, image: Image, device: str = "cpu") -> RouteCheck | None:
    """Returns None if `scene` has no route that is wide enough to search."""
    obstructions: list[Obstacle] = []
    end_rows = []
    for route in get_possible_routes(scene):
        strip = RouteStrip.along(route, scene.height)
        end_rows.append(strip.end_row if strip else np.inf)
        is_close_up = strip and strip.is_close_up(scene.width)
        close_up = RouteStrip.along(route, scene.height, CLOSE_UP_ZOOM) if is_close_up else None
        for window in filter(None, (strip, close_up)):
            segmenter = ObstructionSegmenter("cab", scene.bundle, device)
            probabilities = predict_probabilities(segmenter, window.resample(image))
            obstructions += remove_covered(extract_obstructions(probabilities, window), obstructions)
    if min(end_rows, default=np.inf) == np.inf:
        return None
    return RouteCheck(obstructions, min(max(end_rows), scene.height))


def predict_probabilities(segmenter: ObstructionSegmenter, strip_image: Image) -> np.ndarray:
    """A strip with any candidate is also run mirrored, and the mean is returned. False detections seldom repeat."""
    [probabilities], _ = segmenter.analyze(strip_image)
    if probabilities.max() < MIN_PROBABILITY:
        return probabilities
    [mirrored], _ = segmenter.analyze(cv2.flip(strip_image, 1))
    return (probabilities + mirrored[:, ::-1]) / 2


def extract_obstructions(probabilities: np.ndarray, strip: RouteStrip) -> list[Obstacle]:
    """Returns one obstacle, in image pixels, for each connected region of `probabilities`."""
    region_count, regions = cv2.connectedComponents((probabilities > MIN_PROBABILITY).view(np.uint8))
    obstructions = []
    for region_index in range(1, region_count):
        rows, columns = (regions == region_index).nonzero()
        score = float(probabilities[rows, columns].max())
        points = strip.to_image_points(np.column_stack([columns, rows]).astype(float))
        box = np.concatenate([points.min(axis=0) - 0.5, points.max(axis=0) + 0.5])
        # An object often hides the end of its route. Past an end that is only too coarse, nothing can be told.
        is_in_range = box[3] > strip.end_row or strip.gauges_px[0] > 1.2 * MIN_GAUGE_PX
        if len(rows) >= MIN_AREA_PX and is_in_range:
            obstructions.append(Obstacle(box, label=OBSTRUCTION_LABEL, score=score))
    return obstructions


def remove_covered(obstructions: list[Obstacle], covering: list[Obstacle]) -> list[Obstacle]:
    """Returns the `obstructions` that no box of `covering` already stands for."""
    return [item for item in obstructions if not any(_is_covered(item, other) for other in covering)]


def _is_covered(item: Obstacle, other: Obstacle) -> bool:
    overlap = (np.minimum(item.box[2:], other.box[2:]) - np.maximum(item.box[:2], other.box[:2])).clip(0)
    return bool(overlap.prod() >= MIN_COVERED_FRACTION * (item.box[2:] - item.box[:2]).prod())
