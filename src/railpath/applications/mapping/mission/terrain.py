"""Computes the ground profile that a mission follows."""

from pathlib import Path

import numpy as np

from railpath.errors import InputError
from railpath.geometry.polylines import compute_arc_lengths, find_true_runs
from railpath.io.gis.elevation import ElevationModel
from railpath.io.gis.plane import Plane
from railpath.structures.arrays import Array, Points, to_pairs

MAX_TRACK_GRADIENT = 0.07
MIN_VALLEY_DEPTH_M = 3.0


class Terrain:
    """Ground elevations relative to the launch point, so the DEM's vertical datum does not matter."""

    def __init__(self, dem: Path | None, plane: Plane, launch_m: complex) -> None:
        """Without `dem`, the ground is level."""
        self._model = ElevationModel.open(dem) if dem else None
        self._plane = plane
        self._launch_elevation_m = 0.0
        self._launch_elevation_m = float(self.sample_ground(np.array([launch_m]), "the launch point")[0])

    def sample_ground(self, points_m: Points, description: str) -> Array:
        """Raises an InputError that names `description` if the DEM has no value at one of `points_m`."""
        if not self._model:
            return np.zeros(len(points_m))
        degrees = self._plane.to_degrees(points_m)
        elevations_m = self._model.sample(degrees)
        if np.isnan(elevations_m).any():
            longitude, latitude = degrees[np.isnan(elevations_m).argmax()]
            raise InputError(
                f"{self._model.tile.file}: the DEM does not cover {description},"
                f" at latitude {latitude:.6f}, longitude {longitude:.6f}"
            )
        return elevations_m - self._launch_elevation_m

    def sample_track(self, track_m: Points) -> Array:
        return interpolate_bridges(compute_arc_lengths(to_pairs(track_m)), self.sample_ground(track_m, "the track"))


def interpolate_bridges(chainage_m: Array, ground_m: Array) -> Array:
    """Replaces each valley with sides steeper than MAX_TRACK_GRADIENT by a straight line between its rims.

    A DEM omits bridges, so a drone that followed it into such a valley would hit the bridge.
    """
    rise_m = MAX_TRACK_GRADIENT * chainage_m
    forward_m = np.maximum.accumulate(ground_m + rise_m) - rise_m
    backward_m = np.maximum.accumulate((ground_m - rise_m)[::-1])[::-1] + rise_m
    is_below_envelope = np.maximum(forward_m, backward_m) > ground_m + 1e-6
    rim_m = np.minimum(np.maximum.accumulate(ground_m), np.maximum.accumulate(ground_m[::-1])[::-1])
    track_m = ground_m.copy()
    for start, stop in find_true_runs(is_below_envelope):
        span = slice(max(start - 1, 0), stop + 1)
        # A steep but monotonic slope, as on a rack railway, is no valley.
        if (rim_m - ground_m)[span].max() > MIN_VALLEY_DEPTH_M:
            deck_m = np.interp(chainage_m[span], chainage_m[span][[0, -1]], ground_m[span][[0, -1]])
            track_m[span] = np.maximum(track_m[span], deck_m)
    return track_m
