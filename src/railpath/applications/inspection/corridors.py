"""A track's corridor: positions by distance along the track and offset from it, and the geometry along it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from scipy.ndimage import gaussian_filter1d

from railpath.io.gis.plane import Plane
from railpath.io.gis.reference import TrackLine
from railpath.structures.arrays import Array, Points, to_pairs

SAMPLE_STEP_M = 0.5
HEADING_SIGMA_M = 3.0
"""Smooths the heading, so that a polyline's vertices do not fold the strip."""
RADIUS_CHORD_M = 40.0
MAX_RADIUS_M = 5000.0
"""A track with a larger radius is reported as straight."""
MAX_SPACING_M = 15.0


@dataclass(eq=False)
class Corridor:
    """Distances run in the direction of increasing chainage. Offsets are positive to the right."""

    line: TrackLine
    plane: Plane

    @cached_property
    def centerline(self) -> shapely.LineString:
        degrees = self.line.degrees[::-1] if self._is_reversed else self.line.degrees
        return shapely.LineString(to_pairs(self.plane.to_metres(degrees)))

    @property
    def length_m(self) -> float:
        return self.centerline.length

    @property
    def _is_reversed(self) -> bool:
        return (self.line.end_km or 0) < (self.line.start_km or 0)

    def to_km(self, distance_m: float) -> float:
        start_km, end_km = sorted([self.line.start_km or 0.0, self.line.end_km or 0.0])
        return start_km + (end_km - start_km) * distance_m / self.length_m

    def locate_points(self, distances_m: Array) -> Points:
        """Returns points of the centerline. Beyond its ends it continues straight."""
        vertex_distances_m, vertices = self._extended_vertices
        return np.interp(distances_m, vertex_distances_m, vertices)

    def compute_headings(self, distances_m: Array) -> Points:
        """Returns unit vectors along the track."""
        margin_m = 4 * HEADING_SIGMA_M
        samples_m = np.arange(distances_m.min() - margin_m, distances_m.max() + margin_m, SAMPLE_STEP_M)
        tangents = gaussian_filter1d(np.gradient(self.locate_points(samples_m)), HEADING_SIGMA_M / SAMPLE_STEP_M)
        return np.exp(1j * np.angle(np.interp(distances_m, samples_m, tangents)))

    def locate_grid(self, distances_m: Array, offsets_m: Array) -> Points:
        """Returns points of shape (len(distances_m), len(offsets_m))."""
        right = -1j * self.compute_headings(distances_m)
        return self.locate_points(distances_m)[:, None] + right[:, None] * offsets_m

    def measure_radius_m(self, distance_m: float) -> float | None:
        """Returns the radius over a chord of RADIUS_CHORD_M, positive to the left; None on straight track."""
        half_chord_m = min(RADIUS_CHORD_M, self.length_m) / 2
        center_m = np.clip(distance_m, half_chord_m, self.length_m - half_chord_m)
        first, middle, last = self.locate_points(center_m + half_chord_m * np.array([-1, 0, 1]))
        turn_rad = np.angle((last - middle) * np.conj(middle - first))
        curvature = 2 * math.sin(turn_rad) / max(abs(last - first), 1e-6)
        return float(1 / curvature) if abs(curvature) * MAX_RADIUS_M > 1 else None

    def measure_spacing_m(self, distance_m: float, centerlines: shapely.STRtree) -> float | None:
        """Returns the distance across to the nearest other of `centerlines`; None beyond MAX_SPACING_M."""
        left, center, right = self.locate_grid(np.array([distance_m]), MAX_SPACING_M * np.array([-1, 0, 1]))[0]
        normal = shapely.LineString(to_pairs(np.array([left, right])))
        nearby = centerlines.geometries[centerlines.query(normal, "intersects")]
        crossings = shapely.get_coordinates(
            [normal.intersection(line) for line in nearby if line is not self.centerline]
        )
        return float(abs(crossings @ (1, 1j) - center).min()) if len(crossings) else None

    @cached_property
    def _extended_vertices(self) -> tuple[Array, Points]:
        """The vertices and their distances, with one more vertex 1 km beyond each end."""
        vertices = shapely.get_coordinates(self.centerline) @ (1, 1j)
        distances_m = np.cumsum(abs(np.diff(vertices, prepend=vertices[0])))
        inset_m = min(2 * HEADING_SIGMA_M, self.length_m)
        outward = vertices[[0, -1]] - np.interp([inset_m, self.length_m - inset_m], distances_m, vertices)
        before, after = vertices[[0, -1]] + 1000 * np.exp(1j * np.angle(outward))
        return np.array([-1000, *distances_m, self.length_m + 1000]), np.array([before, *vertices, after])
