"""The telemetry of one image."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from railpath.structures.arrays import Size

NADIR_PITCH_DEG = 90.0
DEFAULT_FOCAL_MM = 24.0
"""The 35 mm equivalent focal length of DJI's wide cameras."""


@dataclass(frozen=True)
class Pose:
    """A value that was not logged is None."""

    longitude: float
    latitude: float
    height_m: float | None = None
    """Above the take-off point, which may lie well above or below the track."""
    heading_deg: float | None = None
    """Of the top of the image, clockwise from north."""
    pitch_deg: float | None = None
    """Down from the horizon. 90 is nadir, and a larger value points backward."""
    focal_mm: float | None = None
    """The 35 mm equivalent."""
    rounding_m: float = 0.0
    """The quantization step of the logged position."""

    @property
    def degrees(self) -> tuple[float, float]:
        return self.longitude, self.latitude


class Orientation(NamedTuple):
    """The fields of the same names in `Pose`."""

    heading_deg: float | None
    pitch_deg: float | None


def convert_gimbal_angles(
    yaw_deg: float | None, pitch_up_deg: float | None, roll_deg: float | None, body_yaw_deg: float | None
) -> Orientation:
    """Converts DJI's Euler angles, of which any may be missing, to a camera orientation without roll."""
    if yaw_deg == pitch_up_deg == 0 and not roll_deg:
        # Some models write zeros in place of the gimbal's angles.
        return Orientation(body_yaw_deg, None)
    heading_deg = body_yaw_deg if yaw_deg is None else yaw_deg
    if pitch_up_deg is None:
        return Orientation(heading_deg, None)
    if not roll_deg:
        return Orientation(heading_deg, -pitch_up_deg)
    # At nadir, roll and yaw rotate about one axis. Past nadir, the log has 180° on both, and a mirrored pitch.
    pitch_rad = -math.radians(pitch_up_deg)
    roll_rad = math.radians(roll_deg)
    rotation_rad = math.atan2(math.sin(pitch_rad) * math.sin(roll_rad), math.cos(roll_rad))
    pitch_deg = math.degrees(math.atan2(math.sin(pitch_rad), math.cos(pitch_rad) * math.cos(rotation_rad)))
    return Orientation(heading_deg if yaw_deg is None else yaw_deg + math.degrees(rotation_rad), pitch_deg)


def is_valid_fix(longitude: float, latitude: float) -> bool:
    """Without a GPS fix a drone logs a position near (0, 0), where there is no land within 1°."""
    is_in_range = abs(longitude) <= 180 and abs(latitude) <= 90
    return is_in_range and max(abs(longitude), abs(latitude)) >= 1


def compute_focal_px(focal_mm: float, size: Size) -> float:
    """Converts a 35 mm equivalent, which refers to the diagonal. A 16:9 image is a cropped 4:3 sensor."""
    aspect_ratio = max(size) / min(size)
    frame_width_mm = 36.0 if math.isclose(aspect_ratio, 3 / 2, rel_tol=0.02) else 34.6
    return focal_mm / frame_width_mm * max(size)
