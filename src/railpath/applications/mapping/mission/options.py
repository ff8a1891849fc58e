"""The parameters of a mission, and the camera settings that follow from them."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

from railpath.errors import UsageError
from railpath.io.telemetry.pose import DEFAULT_FOCAL_MM, compute_focal_px

MIN_HEIGHT_M = 15.0
"""Clears overhead lines with their masts and gantries."""
MAX_HEIGHT_M = 500.0
MAX_OFFSET_M = 500.0
MAX_OVERLAP_PERCENT = 95.0
MAX_SPEED_M_S = 5.0
MIN_PHOTO_INTERVAL_S = 1.0
PHOTO_ASPECT = (4, 3)
"""The short side points in the direction of flight."""

Position = tuple[float, float]
"""Longitude and latitude."""


@dataclass(frozen=True)
class MissionOptions:
    along: Sequence[Position] = ()
    """One position selects the track there, and two the route between them. With none, the longest route is flown."""
    height_m: float = 40.0
    """Above the terrain with `dem`, and otherwise above the launch point."""
    offset_m: float = 0.0
    """To the right of the track, in the direction of flight."""
    launch: Position | None = None
    dem: str | os.PathLike[str] | None = None
    overlap_percent: float = 75.0

    def __post_init__(self) -> None:
        if len(self.along) > 2:
            raise UsageError(f"along has {len(self.along)} positions; give one on a track, or a start and an end")
        if not MIN_HEIGHT_M <= self.height_m <= MAX_HEIGHT_M:
            raise UsageError(
                f"the height is {self.height_m:g} m, but must be at least {MIN_HEIGHT_M:g} m,"
                f" to clear trains, masts and overhead lines, and at most {MAX_HEIGHT_M:g} m"
            )
        if not abs(self.offset_m) <= MAX_OFFSET_M:
            raise UsageError(f"the offset is {self.offset_m:g} m, but must be within ±{MAX_OFFSET_M:g} m")
        if not 1 <= self.overlap_percent <= MAX_OVERLAP_PERCENT:
            raise UsageError(
                f"the overlap is {self.overlap_percent:g}, but must be 1 to {MAX_OVERLAP_PERCENT:g} percent"
            )

    @property
    def footprint_m(self) -> tuple[float, float]:
        """The width and length of a nadir photo on the ground."""
        scale = self.height_m / compute_focal_px(DEFAULT_FOCAL_MM, PHOTO_ASPECT)
        return PHOTO_ASPECT[0] * scale, PHOTO_ASPECT[1] * scale

    @property
    def photo_spacing_m(self) -> float:
        return math.floor(self.footprint_m[1] * (100 - self.overlap_percent)) / 100

    @property
    def speed_m_s(self) -> float:
        return min(MAX_SPEED_M_S, self.photo_spacing_m / MIN_PHOTO_INTERVAL_S)
