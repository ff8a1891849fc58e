"""Cab view: separates a distant crossing from a switch. The track beyond it may span too few rows to be a segment."""

import numpy as np

from railpath.postprocessing.contacts import Contact
from railpath.postprocessing.line_set import LineSet
from railpath.postprocessing.peaks import MIN_SEGMENT_POINTS
from railpath.structures.centerline import Centerline
from railpath.structures.maps import CENTER, FINE, Maps, sample_ridge_map

_RAY_DISTANCES_GAUGES = np.linspace(0, 2.5, 30)
_RAY_ROTATIONS = np.exp(1j * np.array([0, -0.06, 0.06, -0.15, 0.15]))


def find_stub(lines: LineSet, switch: Contact, maps: Maps) -> tuple[Centerline, complex] | None:
    """If the branch's ridge continues straight through the trunk, returns that continuation and the crossing point."""
    config = lines.config
    if switch.heading < 0 or lines.endpoints.gauge_px[switch.endpoint] > config.max_stub_gauge_px:
        return None
    ray = _trace_ridge(lines, switch.endpoint, maps)
    if len(ray) < MIN_SEGMENT_POINTS or not 0 < ray.points[0].imag - ray.points[-1].imag < config.max_stub_height_px:
        return None
    trunk = lines.lines[switch.trunk].points
    projection = lines.metric.project_points(trunk, ray.points)
    overshoot_gauges = -switch.side * projection.offset_px / ray.gauge_px
    crossing_index = abs(overshoot_gauges).argmin()
    nearby = trunk.take(projection.nearest[-1] + np.arange(-4, 5), mode="clip")
    clearance_px = abs(np.linspace(nearby[:-1], nearby[1:], 5) - ray.points[-1]).min()
    is_separate = overshoot_gauges[-1] > config.duplicate_gauges and clearance_px > config.min_stub_clearance_px
    # If the trunk ends here, the continuing ridge is the stem of a switch.
    trunk_continues = ray.points[crossing_index].imag - trunk[-1].imag > FINE
    return (ray[1:], ray.points.item(crossing_index)) if is_separate and trunk_continues else None


def _trace_ridge(lines: LineSet, endpoint: int, maps: Maps) -> Centerline:
    """Returns the longest ray from `endpoint` that stays on the CENTER ridge."""
    start = lines.get_line_from(endpoint)[:1]
    # (rotations, distances)
    rays = lines.endpoints.direction[endpoint] * _RAY_ROTATIONS[:, None] * _RAY_DISTANCES_GAUGES * start.gauge_px
    is_on_ridge = sample_ridge_map(maps.lines[CENTER], start.points + rays) > lines.config.stub_ridge_height
    counts = np.minimum.accumulate(is_on_ridge, axis=1).sum(axis=1)
    ray = rays[counts.argmax(), : counts.max()]
    gauge_px = np.maximum(start.gauge_px + lines.metric.growth * ray.imag, 1)
    return Centerline(start.points + ray, gauge_px, start.score.repeat(len(ray)), start.aux.repeat(len(ray)))
