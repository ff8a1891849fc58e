"""Yaws the drone before an occlusion, so that the track runs along the image's longest dimension.

With a 16:9 nadir camera this doubles the visible distance, so the far side of a long occlusion comes into view while
the drone is still before it.
"""

import math

import numpy as np

from railpath.applications.follow.measurement import Measurement
from railpath.geometry.camera import Camera
from railpath.structures.pixel_grid import is_inside_image

START_DISTANCE_M = 4.5
"""A scan starts when an occlusion is nearer than this."""
SCAN_LENGTH_M = 12.0
TIMEOUT_S = 10.0
"""A scan ends after this distance or this time. The next one starts only after this distance."""
SETTLED_RAD = 0.1
MAX_SPEED_M_S, MAX_YAWING_SPEED_M_S = 1.5, 0.6
"""During a yaw, latency turns a part of the speed into lateral motion."""
CANDIDATE_ANGLES_RAD = np.radians([0, 60, -60, 45, -45])
IMAGE_MARGIN_FRACTION = 0.1
MIN_RANGE_GAIN = 1.15
PROBE_DISTANCES = np.linspace(0, 3, 61)
"""In camera heights."""


class YawScan:
    def __init__(self) -> None:
        self.heading_error_rad = 0.0
        """The set-point of the heading controller."""
        self.is_active = False
        """True from the start of a scan until the drone is aligned with the track again."""
        self._distance_m = math.inf
        self._duration_s = 0.0

    def advance(self, forward_m: float, elapsed_s: float) -> None:
        self._distance_m += forward_m
        self._duration_s += elapsed_s

    def update(self, camera: Camera, track: Measurement, ahead_m: float | None, is_in_switch: bool) -> None:
        """There is no scan within a switch, where the selection of a leg needs an accurate yaw."""
        is_past_scan = self._distance_m > SCAN_LENGTH_M
        if is_past_scan or is_in_switch or self._duration_s > TIMEOUT_S:
            self.heading_error_rad = 0.0
            self.is_active &= abs(track.heading_error_rad) > SETTLED_RAD
        is_at_occlusion = track.is_occluded and ahead_m is not None and ahead_m < START_DISTANCE_M
        if is_past_scan and is_at_occlusion and not is_in_switch:
            self.heading_error_rad = find_longest_view_rad(camera)
            self.is_active |= self.heading_error_rad != 0
            self._distance_m = self._duration_s = 0.0

    def get_max_speed_m_s(self, track: Measurement) -> float:
        if not self.is_active:
            return math.inf
        is_settled = abs(track.heading_error_rad - self.heading_error_rad) < 2 * SETTLED_RAD
        return MAX_SPEED_M_S if is_settled else MAX_YAWING_SPEED_M_S


def find_longest_view_rad(camera: Camera) -> float:
    """The bearing, clockwise from the nose, in which the camera shows the farthest ground. 0 if the gain is small."""
    height_m = camera.mount.height_m if camera.mount else 1.0
    points = height_m * np.outer(np.exp(1j * CANDIDATE_ANGLES_RAD), PROBE_DISTANCES).ravel()
    pixels = camera.project(np.column_stack([points.real, -points.imag, np.zeros(len(points))]))
    is_visible = is_inside_image(pixels, camera.lens.size, -IMAGE_MARGIN_FRACTION * min(camera.lens.size))
    ranges = (is_visible.reshape(len(CANDIDATE_ANGLES_RAD), -1) * PROBE_DISTANCES).max(axis=1)
    return float(CANDIDATE_ANGLES_RAD[ranges.argmax()]) if ranges.max() > MIN_RANGE_GAIN * ranges[0] else 0.0
