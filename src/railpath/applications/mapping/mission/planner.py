"""Combines the route and the terrain into a mission."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from railpath.applications.mapping.mission.flight_plan import FlightPlan, Waypoint
from railpath.applications.mapping.mission.options import MissionOptions
from railpath.applications.mapping.mission.qgroundcontrol import write_qgroundcontrol_plan
from railpath.applications.mapping.mission.route import LAUNCH_CLEARANCE_M, Route, sample_line, select_route
from railpath.applications.mapping.mission.terrain import Terrain
from railpath.applications.mapping.mission.wpml import write_wpml_archive
from railpath.errors import UsageError
from railpath.geometry.polylines import compute_arc_lengths
from railpath.geospatial.site import Site
from railpath.io.files import write_atomically
from railpath.io.gis.plane import Plane
from railpath.structures.arrays import Array, Points, to_pairs

HORIZONTAL_TOLERANCE_M, VERTICAL_TOLERANCE_M = 0.25, 0.75
"""The largest deviation of the straight segments from the sampled path."""
MAX_WAYPOINT_COUNT = 65_000
"""Both formats index their items with 16 bits."""

Writer = Callable[[Path, FlightPlan], None]
WRITERS: dict[str, Writer] = {".plan": write_qgroundcontrol_plan, ".kmz": write_wpml_archive}


@dataclass(frozen=True)
class Mission:
    options: MissionOptions
    route: Route
    plan: FlightPlan

    @property
    def length_m(self) -> float:
        """Along the track, without the transit and the return."""
        return float(abs(np.diff(self.route.path_m)).sum())

    def save(self, file: Path) -> None:
        write = get_mission_writer(file)
        with write_atomically(file) as temporary_path:
            write(temporary_path, self.plan)

    def describe(self, file: Path) -> list[str]:
        """Returns the lines that a pilot must read before flying `file`."""
        options, plan, route = self.options, self.plan, self.route
        datum = "the terrain" if options.dem else "the launch point"
        ends_m = abs(route.path_m[[0, -1]] - route.launch_m)
        minutes = math.ceil((self.length_m + ends_m.sum()) / plan.speed_m_s / 60)
        photo_count = int(self.length_m / plan.photo_spacing_m) + 1
        lines = [
            f"A mission of {self.length_m:.0f} m, {options.height_m:g} m above {datum}, is in {file}",
            f"It takes {photo_count} photos, {plan.photo_spacing_m:g} m apart, at {plan.speed_m_s:g} m/s;"
            f" about {minutes} min with the return",
            f"Launch at {plan.takeoff.latitude:.6f},{plan.takeoff.longitude:.6f}, {ends_m[0]:.0f} m from the start:"
            " every altitude is relative to the ground there" + ("" if options.launch else "; --launch moves it"),
        ]
        if options.dem:
            lines.append(f"For a return on failsafe, set the return altitude to {plan.return_altitude_m:.0f} m or more")
        else:
            lines.append("No DEM was given, so the mission does not follow the terrain; add --dem, or check the ground")
        if route.launch_clearance_m < LAUNCH_CLEARANCE_M:
            lines.append(f"The launch point is only {route.launch_clearance_m:.1f} m from a track")
        if abs(options.offset_m) > options.footprint_m[0] / 2:
            lines.append(f"At an offset of {options.offset_m:g} m, the track lies outside the photos")
        return lines


def get_mission_writer(file: Path) -> Writer:
    if file.suffix.lower() not in WRITERS:
        raise UsageError(f"{file}: a mission's name must end in .plan (QGroundControl) or .kmz (DJI)")
    return WRITERS[file.suffix.lower()]


def plan_mission(sites: list[Site], options: MissionOptions) -> Mission:
    route = select_route(sites, options)
    terrain = Terrain(Path(options.dem) if options.dem else None, route.plane, route.launch_m)
    survey_ground_m = np.maximum(terrain.sample_track(route.track_m), terrain.sample_ground(route.path_m, "the route"))
    transit_m = sample_line(np.array([route.launch_m, route.path_m[0]]))
    transit_ground_m = terrain.sample_ground(transit_m, "the path from the launch point")
    return_m = sample_line(np.array([route.path_m[-1], route.launch_m]))
    return_ground_m = terrain.sample_ground(return_m, "the return to the launch point")

    survey = _simplify_path(route.plane, route.path_m, survey_ground_m + options.height_m)
    takeoff, *transit = _simplify_path(route.plane, transit_m, transit_ground_m + options.height_m)
    if len(survey) + len(transit) > MAX_WAYPOINT_COUNT:
        raise UsageError(f"the route needs over {MAX_WAYPOINT_COUNT} waypoints; select a part of it with --along")
    highest_ground_m = np.concatenate([survey_ground_m, transit_ground_m, return_ground_m]).max()
    crosses_ridge = return_ground_m.max() > max(survey_ground_m[-1], 0) + VERTICAL_TOLERANCE_M
    ridge_altitude_m = math.ceil(return_ground_m.max() + options.height_m)
    plan = FlightPlan(
        takeoff=takeoff,
        transit=transit[:-1],
        survey=survey,
        speed_m_s=options.speed_m_s,
        photo_spacing_m=options.photo_spacing_m,
        return_altitude_m=math.ceil(highest_ground_m + options.height_m),
        final_climb=survey[-1]._replace(altitude_m=ridge_altitude_m) if crosses_ridge else None,
    )
    return Mission(options, route, plan)


def _simplify_path(plane: Plane, path_m: Points, altitudes_m: Array) -> list[Waypoint]:
    """Keeps the points that either the ground track or the altitude profile needs."""
    path = to_pairs(path_m)
    profile = np.column_stack([compute_arc_lengths(path), altitudes_m])
    indices = np.union1d(_find_vertices(path, HORIZONTAL_TOLERANCE_M), _find_vertices(profile, VERTICAL_TOLERANCE_M))
    rows = np.column_stack([plane.to_degrees(path_m[indices]).round(8), altitudes_m[indices].round(2)])
    return [Waypoint(*row) for row in rows.tolist()]


def _find_vertices(line: Array, tolerance: float) -> list[int]:
    """Returns the indices that Douglas-Peucker simplification keeps. Shapely carries them as z values."""
    if len(line) < 2:
        return [0]
    simplified = shapely.LineString(np.column_stack([line, np.arange(len(line))])).simplify(tolerance)
    return [round(index) for _, _, index in simplified.coords]
