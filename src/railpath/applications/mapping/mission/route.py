"""Selects the track to fly along and the launch point, in the metres of one site."""

import math
from typing import NamedTuple

import numpy as np
import shapely

from railpath.applications.mapping.mission.options import MissionOptions, Position
from railpath.errors import UsageError
from railpath.geometry.polylines import compute_length, compute_normals, resample_polyline
from railpath.geospatial.routing import Router
from railpath.geospatial.site import Site, to_line_string
from railpath.io.gis.plane import Plane
from railpath.structures.arrays import Points, to_complex, to_pairs

MAX_TRACK_DISTANCE_M = 20.0
"""From a position in `along` to the track that it selects."""
MAX_LAUNCH_DISTANCE_M = 2000.0
LAUNCH_CLEARANCE_M = 10.0
"""From the default launch point to every track."""
MIN_ROUTE_LENGTH_M = 1.0
SAMPLE_SPACING_M = 2.0


class Route(NamedTuple):
    plane: Plane
    track_m: Points
    """The centerline, with points SAMPLE_SPACING_M apart."""
    path_m: Points
    """The drone's position beside each point of `track_m`."""
    launch_m: complex
    launch_clearance_m: float
    """From the launch point to the nearest track."""


def select_route(sites: list[Site], options: MissionOptions) -> Route:
    sites = [site for site in sites if site.graph.edges]
    if not sites:
        raise UsageError("no track was found, so there is no route to fly")
    site, line_m = _find_chosen_line(sites, options) if len(options.along) else _find_longest_line(sites)
    if len(line_m) < 2 or compute_length(to_pairs(line_m)) < MIN_ROUTE_LENGTH_M:
        raise UsageError("the start and the end of the mission are the same position")
    router = Router(site.graph)
    if options.launch is None:
        launch_m = _find_default_launch(router, line_m[0])
    else:
        launch_m = _project_launch(site.plane, options.launch, line_m)
        if len(options.along) < 2 and abs(line_m[-1] - launch_m) < abs(line_m[0] - launch_m):
            line_m = line_m[::-1]
    clearance_m = float(router.project_points(np.array([launch_m])).distance_m[0])
    return Route(site.plane, *_offset_line(sample_line(line_m), options.offset_m), launch_m, clearance_m)


def sample_line(line_m: Points) -> Points:
    """Resamples a polyline at intervals of at most SAMPLE_SPACING_M."""
    line = to_pairs(line_m)
    point_count = math.ceil(compute_length(line) / SAMPLE_SPACING_M) + 1
    return to_complex(np.ascontiguousarray(resample_polyline(line, point_count)))


def _find_longest_line(sites: list[Site]) -> tuple[Site, Points]:
    candidates = [(site, Router(site.graph).find_longest_route()) for site in sites]
    return max(candidates, key=lambda candidate: abs(np.diff(candidate[1])).sum())


def _find_chosen_line(sites: list[Site], options: MissionOptions) -> tuple[Site, Points]:
    site = min(sites, key=lambda site: _measure_track_distance_m(site, options.along[0]))
    for longitude, latitude in options.along:
        if _measure_track_distance_m(site, (longitude, latitude)) > MAX_TRACK_DISTANCE_M:
            raise UsageError(
                f"no track lies within {MAX_TRACK_DISTANCE_M:g} m of latitude {latitude}, longitude {longitude}"
                f" in the network at latitude {site.plane.latitude}, longitude {site.plane.longitude}"
            )
    router = Router(site.graph)
    positions = router.project_points(site.plane.to_metres(np.array(options.along, float)))
    if len(options.along) == 1:
        return site, router.get_whole_track(positions.edge_indices[0])
    line_m = router.find_shortest_route(positions)
    if line_m is None:
        raise UsageError("no surface route joins the two positions without reversing; plan the parts separately")
    return site, line_m


def _measure_track_distance_m(site: Site, position: Position) -> float:
    point_m = site.plane.to_metres(np.array([position], float))
    return float(Router(site.graph).project_points(point_m).distance_m[0]) if np.isfinite(point_m).all() else math.inf


def _project_launch(plane: Plane, launch: Position, line_m: Points) -> complex:
    launch_m = complex(plane.to_metres(np.array([launch], float))[0])
    if not to_line_string(line_m).dwithin(shapely.Point(launch_m.real, launch_m.imag), MAX_LAUNCH_DISTANCE_M):
        raise UsageError(
            f"the launch point, at latitude {launch[1]} and longitude {launch[0]},"
            f" is over {MAX_LAUNCH_DISTANCE_M:g} m from the route"
        )
    return launch_m


def _find_default_launch(router: Router, start_m: complex) -> complex:
    """The nearest point beside the route's start that is LAUNCH_CLEARANCE_M from every track.

    Points beyond a line's end do not qualify, since the track may continue there outside the map.
    """
    line = router.lines.geometries[router.project_points(np.array([start_m])).edge_indices[0]]
    along_m = line.project(shapely.Point(start_m.real, start_m.imag))
    chord = shapely.get_coordinates(line.interpolate([max(along_m - 5, 0), along_m + 5])) @ (1, 1j)
    normal = 1j * np.exp(1j * np.angle(chord[1] - chord[0]))
    distances_m = np.outer(np.arange(LAUNCH_CLEARANCE_M + 0.5, MAX_LAUNCH_DISTANCE_M), (-1, 1)).ravel()
    candidates_m = start_m + normal * distances_m
    return complex(candidates_m[(router.project_points(candidates_m).distance_m >= LAUNCH_CLEARANCE_M).argmax()])


def _offset_line(track_m: Points, offset_m: float) -> tuple[Points, Points]:
    """Returns the points of `track_m` and their offsets, without those where the offset path runs backward."""
    # With y up, `compute_normals` points to the left.
    path_m = track_m - offset_m * (compute_normals(to_pairs(track_m)) @ (1, 1j))
    while (is_backward := (np.diff(path_m) * np.diff(track_m).conjugate()).real <= 0).any():
        is_kept = ~(np.append(is_backward, False) | np.insert(is_backward, 0, False))
        track_m = track_m[is_kept]
        path_m = path_m[is_kept]
    if len(path_m) < 2:
        raise UsageError(f"the offset of {offset_m:g} m exceeds the radius of the route's curve")
    return track_m, path_m
