"""Interprets the blade networks' outputs: the tips and the side of each facing switch, and blades without a branch."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from railpath.geometry.blade_crop import HEIGHT, BladeCrop
from railpath.geometry.switches import get_other_branch, mark_set_route, select_paths, split_branches
from railpath.structures.arrays import Array
from railpath.structures.maps import AREA, AUX, Maps
from railpath.structures.pixel_grid import make_rescaler
from railpath.structures.scene import Junction, Scene, Side, Switch

Classifier = Callable[[BladeCrop], dict[str, np.ndarray]]
"""From a crop to `setting`, the probabilities of left, right and no switch; and `tips`, their probability by row."""

MIN_LOG_ODDS = 3.0
"""A side is reported from these log odds."""
MAX_ABSENT_PROBABILITY = 0.98
"""A detected switch is dropped if the probability of no switch exceeds this."""
BELOW_IMAGE_ROWS = 5
"""Tips in this many last rows of the crop mean that they lie below the image."""
OFF_ROUTE_WEIGHT = 6.0
"""The log odds of a missed branch for each gauge of route area beside the decoded routes."""
BLUR_CELLS = 3
"""Added to the gauge in cells, since the maps of a far route are blurred beyond its rails."""
MAX_OFF_ROUTE_GAUGES = 1.0
"""No route is `set` with more route area than this beside the decoded routes, even if their switches are read."""
MAX_BRANCH_LOG_ODDS = 0.7
"""A route without a detected switch is `set` only up to these log odds of a missed branch."""


def read_blades(scene: Scene, classify: Classifier, switches: list[Switch] | None = None) -> Scene:
    """Returns `scene` with its switches read, false ones dropped, and the set route first.

    Args:
        scene: In the cab view, with its best route first.
        classify: Runs the blade classifier on the scene's image.
        switches: The switches to read; by default all.
    """
    readings = {}
    junctions = scene.junctions
    false_routes: set[int] = set()
    for switch in scene.switches if switches is None else switches:
        left, right = split_branches(scene, switch)
        crop = BladeCrop.between_routes(scene.paths[left[0]], scene.paths[right[0]])
        outputs = classify(crop)
        readings[switch] = reading = _interpret_outputs(scene, switch, crop, **outputs)
        if outputs["setting"][2] > MAX_ABSENT_PROBABILITY:
            false_routes.update(get_other_branch(scene, switch, min(switch.paths)))
            junctions = [junction for junction in junctions if not _is_same_node(junction, switch)]
        junctions = [replace(each, point=reading.point) if _is_same_node(each, switch) else each for each in junctions]
    scene = replace(scene, switches=[readings.get(switch, switch) for switch in scene.switches], junctions=junctions)
    return mark_set_route(
        select_paths(scene, [index for index in range(len(scene.paths)) if index not in false_routes])
    )


def measure_off_route_gauges(scene: Scene, maps: Maps) -> float:
    """Returns the most route area that a row of `maps` has beside the routes of `scene`, as a width in gauges.

    That area lies between rails that the decoder did not pair into a route.
    """
    row_count, column_count = maps.shape.shape[1:]
    to_cells = make_rescaler((scene.width, scene.height), (column_count, row_count))
    routes = [to_cells(np.array([path.left, path.right]))[:, ::-1] for path in scene.paths]
    # A route's far end is blurred over two more rows.
    rows = np.arange(max(int(min(left[0, 1] for left, _ in routes)) - 2, 0), row_count)
    rails_x = np.array([[np.interp(rows, rail[:, 1], rail[:, 0]) for rail in rails] for rails in routes])
    left_x, right_x = rails_x.swapaxes(0, 1)[..., None]  # (routes, rows, 1)
    columns = np.arange(column_count)
    is_outside = (np.maximum(left_x - columns, columns - right_x).min(axis=0) - 0.5).clip(0, 1)
    widths = (maps.shape[AREA, rows] * maps.shape[AUX, rows] * is_outside).sum(axis=1, keepdims=True)
    return float((widths / (abs(right_x - left_x).min(axis=0) + BLUR_CELLS)).max(initial=0))


def compute_branch_log_odds(setting: Array, off_route_gauges: float) -> float:
    """Combines the blade search's probabilities of left, right and no switch with `measure_off_route_gauges`."""
    absent = float(setting[2])
    return math.log((1 - absent + 1e-4) / (absent + 1e-4)) + OFF_ROUTE_WEIGHT * off_route_gauges


def needs_blade_search(scene: Scene) -> bool:
    """Returns True if the first route is set only because no switch was detected."""
    return bool(scene.paths) and scene.paths[0].set and not scene.switches


def classify_side(evidence: float) -> Side | None:
    """Returns the side for these log odds of right over left, or None if they are under `MIN_LOG_ODDS`."""
    if abs(evidence) < MIN_LOG_ODDS:
        return None
    return "right" if evidence > 0 else "left"


def _is_same_node(junction: Junction, switch: Switch) -> bool:
    return junction.kind == "switch" and junction.point.tolist() == switch.point.tolist()


def _interpret_outputs(scene: Scene, switch: Switch, crop: BladeCrop, setting: Array, tips: Array) -> Switch:
    left, right, absent = setting.tolist()
    # The probability of no switch is divided between the sides, which weakens the evidence for either.
    smoothing = absent / 2 + 1e-5
    evidence = math.log((right + smoothing) / (left + smoothing))
    point = switch.point if absent > 0.5 else _locate_tips(scene, switch, crop, tips)
    return replace(switch, point=point, set=classify_side(evidence), evidence=evidence)


def _locate_tips(scene: Scene, switch: Switch, crop: BladeCrop, probabilities: Array) -> Array:
    """Returns the center of the track at the blade tips, or the routes' nearest point if the tips are out of view."""
    median_row = float(np.interp(0.5, probabilities.cumsum(), np.arange(HEIGHT) + 0.5))
    point = crop.to_image_point(median_row)
    nearest = np.mean([scene.paths[index].center[0] for index in switch.paths], axis=0)
    return nearest if median_row > HEIGHT - BELOW_IMAGE_ROWS or point[1] > nearest[1] else point
