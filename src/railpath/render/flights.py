"""Renders a drone's round trip over a yard, as a video with DJI subtitles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from railpath.io.files import write_atomically
from railpath.io.sources.video import VideoWriter
from railpath.io.telemetry.pose import compute_focal_px
from railpath.render.rasterizer import Rasterizer
from railpath.render.textures import Textures
from railpath.render.world_camera import WorldCamera
from railpath.render.yards import Yard
from railpath.structures.arrays import Array, Points, Size

MAX_SPEED_M_S = 12.0
PASS_SPACING_M = 8.0
FOCAL_MM = 24.0
TAKEOFF_ELEVATION_M = 7.0
"""Above the rails, so that the logged height does not give the true scale."""
START_TIME = datetime(2024, 6, 1, 12)


@dataclass
class Flight:
    yard: Yard
    times_s: Array
    positions_m: Points
    """The world's x + iz."""
    yaws_rad: Array
    height_m: float = 36.0
    pitch_deg: float = 90.0

    @classmethod
    def create_round_trip(cls, seed: int, textures: Textures, seconds: float, rate: float = 10) -> Flight:
        """One pass right of the yard's axis, a 180° yaw at the far end, and a return pass left of it."""
        amplitude_m = MAX_SPEED_M_S * seconds / math.tau
        yard = Yard.build(seed, textures, amplitude_m + 60)
        times_s = np.arange(max(round(seconds * rate), 2)) / rate
        phase_rad = math.tau * times_s / seconds
        z_m = -amplitude_m * np.cos(phase_rad)
        x_m = np.interp(z_m, yard.world.layout.z_m, yard.world.layout.spine_m) + PASS_SPACING_M / 2 * np.sin(phase_rad)
        # The yaw oscillates, so that the heading differs from the course.
        yaws_rad = 0.15 * np.cos(2 * phase_rad) + math.pi / 2 * (1 + np.tanh(times_s - seconds / 2))
        return cls(yard, times_s, x_m + 1j * z_m, yaws_rad)

    def create_camera(self, index: int, size: Size) -> WorldCamera:
        center_m = self.positions_m[index]
        position_m = (center_m.real, self.height_m, center_m.imag)
        field_of_view_rad = 2 * math.atan(max(size) / 2 / compute_focal_px(FOCAL_MM, size))
        return WorldCamera(position_m, self.yaws_rad[index], math.radians(self.pitch_deg), 0, field_of_view_rad, size)

    def write_video(self, file: Path, size: Size) -> Iterator[int]:
        """Yields after each frame."""
        file.parent.mkdir(parents=True, exist_ok=True)
        rasterizer = Rasterizer(self.yard.world)
        with VideoWriter(file, quality=18) as video:
            for index, time_s in enumerate(self.times_s):
                video.write(rasterizer.render_image(self.create_camera(index, size))[0], time_s)
                yield index

    def write_subtitles(self, file: Path, drift_m: float = 0.0) -> None:
        """Writes the Mavic 3 dialect, which has no heading or pitch.

        The lateral position error changes from `-drift_m` to `+drift_m` during the flight.
        """
        errors_m = -drift_m * np.cos(math.pi * self.times_s / self.times_s[-1]) * np.exp(0.3j)
        step_s = self.times_s[1]
        cues = []
        for index, (longitude, latitude) in enumerate(self.yard.to_degrees(self.positions_m + errors_m)):
            time_s = self.times_s[index]
            cues.append(
                f"{index + 1}\n{_format_timestamp(time_s)} --> {_format_timestamp(time_s + step_s)}\n"
                f'<font size="28">FrameCnt: {index + 1}, DiffTime: {1000 * step_s:.0f}ms\n'
                f"{(START_TIME + timedelta(seconds=time_s)).isoformat(' ', 'milliseconds')}\n"
                f"[focal_len: {FOCAL_MM:.2f}] [latitude: {latitude:.6f}] [longitude: {longitude:.6f}]"
                f" [rel_alt: {self.height_m - TAKEOFF_ELEVATION_M:.3f} abs_alt: {self.height_m + 500:.3f}] </font>\n\n"
            )
        with write_atomically(file) as temporary_path:
            temporary_path.write_text("".join(cues), encoding="utf-8")


def _format_timestamp(time_s: float) -> str:
    return (datetime.min + timedelta(seconds=time_s)).time().isoformat("milliseconds").replace(".", ",")
