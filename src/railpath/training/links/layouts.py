"""Samples the renderer's track layouts, and projects them as a cab camera, a low flight or a survey sees them."""

import math
from typing import NamedTuple

import numpy as np

from railpath.postprocessing.config import CAB, MAP, OVERHEAD, DecoderConfig
from railpath.randomness import RandomGenerator
from railpath.render.layout import Layout, generate_layout
from railpath.render.survey.plans import add_junctions, plan_through_tracks
from railpath.render.world_camera import WorldCamera
from railpath.structures.arrays import Array, Points, Size, to_complex
from railpath.structures.maps import COARSE, SURVEY_GAUGE_PX
from railpath.structures.scene import View

STATION_STEP_PX = 3.0
SURVEY_PROBABILITY = 0.6
CAB_SIZE, LOW_FLIGHT_SIZE = (1024, 576), (512, 288)


class ProjectedLayout(NamedTuple):
    """The tracks of a layout, without slip curves, sampled at common stations along z."""

    size: Size
    x_gauges: Array
    """(tracks, stations): lateral position on the ground. NaN where a track does not exist."""
    offset_gauges: Array
    """(tracks, stations): the same, relative to the layout's spine."""
    route_x_gauges: Array
    """(routes, stations): x_gauges of every route that a train can take."""
    points: Points
    """(tracks, stations) in pixels."""
    gauge_vectors: Points
    """(tracks, stations): from the left rail to the right rail, in pixels."""


def sample_layout(rng: RandomGenerator, view: View) -> tuple[ProjectedLayout, DecoderConfig]:
    """Returns a layout, and the config with which the decoder would process its maps."""
    if view == "cab":
        return _sample_cab_view(rng), CAB
    if rng.bernoulli(SURVEY_PROBABILITY):
        return _sample_survey(rng), MAP
    return _sample_low_flight(rng), OVERHEAD


def _sample_cab_view(rng: RandomGenerator) -> ProjectedLayout:
    position_m = (rng.gauss(0, 0.4), rng.uniform(1.3, 4), 0.0)
    field_of_view_rad = math.radians(rng.uniform(35, 100))
    pitch_rad = field_of_view_rad * rng.uniform(-0.05, 0.2)
    camera = WorldCamera(position_m, rng.gauss(0, 0.05), pitch_rad, 0, field_of_view_rad, CAB_SIZE)
    near_m = position_m[1] / math.tan(pitch_rad + math.atan(0.52 * CAB_SIZE[1] / camera.focal_px))
    far_m = min(1.5 * camera.focal_px / rng.log_uniform(5, 20), 300)
    layout = generate_layout(
        rng, (-60, 320), (-6, near_m * rng.log_uniform(2.5, 11)), rng.randint(1, 4), rng.randint(0, 3)
    )
    # Stations are evenly spaced in the image's rows.
    row_count = camera.focal_px * position_m[1] * (1 / near_m - 1 / far_m)
    z_m = 1 / np.linspace(1 / near_m, 1 / far_m, max(int(row_count / 2), 20))
    x_m = _sample_tracks(layout, z_m)
    pixels, depths = camera.project(np.column_stack([x_m.ravel(), np.zeros(x_m.size), np.tile(z_m, len(x_m))]))
    gauge_px = layout.gauge_m * camera.focal_px / np.maximum(depths.reshape(x_m.shape), 0.3)
    points = to_complex(pixels).reshape(x_m.shape)
    return _build_projection(layout, z_m, CAB_SIZE, points, gauge_px.astype(complex))


def _sample_low_flight(rng: RandomGenerator) -> ProjectedLayout:
    gauge_px = rng.log_uniform(11, rng.choice([30, 160]))
    radius_m = 1.5 * 300 / gauge_px
    layout = generate_layout(rng, (-150, 150), (-25 - radius_m / 2, radius_m / 2), rng.randint(1, 4), rng.randint(0, 3))
    scale = gauge_px / layout.gauge_m * np.exp(1j * rng.uniform(0, 2 * math.pi))
    z_m = np.arange(-300, 300, STATION_STEP_PX) / abs(scale)
    ground_m = _sample_tracks(layout, z_m) + 1j * z_m
    points = ground_m * scale + complex(*LOW_FLIGHT_SIZE) / 2 + complex(rng.gauss(0, 50), rng.gauss(0, 30))
    return _build_projection(layout, z_m, LOW_FLIGHT_SIZE, points, _compute_normals(points) * gauge_px)


def _sample_survey(rng: RandomGenerator) -> ProjectedLayout:
    radius_m = rng.log_uniform(50, 320)
    layout = plan_through_tracks(rng, (-radius_m - 150, radius_m + 150), rng.choice([1, 2, 2, 3, 4, 6]))
    layout.spine_m = layout.spine_m * rng.random()
    if rng.bernoulli(0.75):
        add_junctions(rng, layout, (-radius_m, radius_m), rng.randint(0, 5))
    # A georeference fixes the scale for standard gauge, so a narrow gauge has fewer pixels.
    gauge_px = SURVEY_GAUGE_PX * min(layout.gauge_m / 1.505, 1) * rng.log_uniform(0.9, 1.15)
    scale = gauge_px / layout.gauge_m
    z_m = np.arange(-radius_m, radius_m, STATION_STEP_PX / scale)
    points = (_sample_tracks(layout, z_m) + 1j * (z_m + radius_m)) * scale
    points += 50 - points.real.min()
    size = (int(points.real.max() + 50) // COARSE * COARSE, int(points.imag.max()) // COARSE * COARSE)
    return _build_projection(layout, z_m, size, points, _compute_normals(points) * gauge_px)


def _list_tracks(layout: Layout) -> list[int]:
    return [track for track in layout.tracks if not layout.is_slip(track)]


def _sample_tracks(layout: Layout, z_m: Array) -> Array:
    return np.array([np.interp(z_m, layout.z_m, layout.compute_x_m(track)) for track in _list_tracks(layout)])


def _compute_normals(points: Points) -> Points:
    return 1j * np.sign(np.gradient(points, axis=1))


def _build_projection(layout: Layout, z_m: Array, size: Size, points: Points, gauge_vectors: Points) -> ProjectedLayout:
    tracks = _list_tracks(layout)
    lines = [layout.lines[track] for track in tracks]
    exists = np.array([(z_m >= line.start_m) & (z_m <= line.end_m) for line in lines])
    x_gauges = np.where(exists, _sample_tracks(layout, z_m) / layout.gauge_m, np.nan)
    offset_gauges = np.array([np.interp(z_m, layout.z_m, line.offset_m) for line in lines]) / layout.gauge_m
    routes = []
    for first, line in zip(tracks, lines):
        for legs in layout.iterate_routes(first, line.start_m) if line.leaves is None else ():
            if all(track in tracks for track, _ in legs):
                leg_indices = np.searchsorted([from_m for _, from_m in legs[1:]], z_m)
                rows = np.array([tracks.index(track) for track, _ in legs])[leg_indices]
                routes.append(x_gauges[rows, np.arange(len(z_m))])
    return ProjectedLayout(size, x_gauges, offset_gauges, np.array(routes), points, gauge_vectors)
