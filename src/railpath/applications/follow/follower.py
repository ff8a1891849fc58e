"""Steers along one track. Body axes are MAVLink's: forward, right, and clockwise seen from above."""

import cmath
import math
from dataclasses import dataclass, replace

from railpath.applications.follow.course import CourseEstimator
from railpath.applications.follow.ends import EndFilter
from railpath.applications.follow.measurement import Measurement, measure_tracks
from railpath.applications.follow.scan import YawScan
from railpath.applications.follow.selection import (
    LEG_CHANGE_M,
    Prediction,
    may_be_branch,
    select_continuing_track,
    select_initial_track,
)
from railpath.errors import UsageError
from railpath.geometry.camera import Camera, Mount, validate_gauge
from railpath.geometry.lens import Lens
from railpath.geometry.polylines import RAIL_HEAD_M, STANDARD_GAUGE_M
from railpath.structures.arrays import Size
from railpath.structures.scene import Scene

# Track selection.
MAX_START_OFFSET_M = 2.5
"""At a larger offset error, the nearest track may be the neighbour of an undetected one."""
TRACK_TIMEOUT_S = 5.0
"""In this time without a detection, the drone may drift to the neighbouring track."""
MAX_HEADING_CHANGE_RAD = 0.2
"""A track whose heading differs by more than this, plus the drone's rotation, crosses the followed one."""
SWITCH_LENGTH_M = 40.0

# Velocity control.
OFFSET_GAIN = 1.0
DRIFT_GAIN = 0.25
HEADING_GAIN = 1.2
APPROACH_GAIN = 0.5
MAX_LATERAL_M_S = 1.5
MAX_DRIFT_M_S = 1.0
MAX_YAW_RAD_S = 0.6
MAX_DRIFT_ERROR_M = 1.0
"""A larger offset error is not attributed to wind."""
HALF_SPEED_ERROR_M = 3.0
BRAKING_M_S2 = 0.8
HARD_BRAKING_M_S2 = 2.0
STOP_MARGIN_M = 3.0
"""The last `seen` point can lie about 2 m beyond the true end."""
RESPONSE_TIME_S = 0.5
"""From a frame's capture until the drone's velocity follows its command."""
HOVER_M_S = 0.5
SLOW_M_S = 2.0
MAX_STEP_S = 0.3
"""The limit for dead reckoning: after a longer interval between frames, the drone has been stopped."""


@dataclass(frozen=True)
class Command:
    forward_m_s: float = 0.0
    right_m_s: float = 0.0
    yaw_rad_s: float = 0.0


@dataclass(frozen=True)
class Guidance:
    track_id: int
    offset_m: float
    """How far the drone is to the right of the centerline."""
    heading_error_rad: float
    """How far the track points to the right of the nose."""
    curvature_per_m: float
    """Positive in a right-hand curve."""
    ahead_m: float | None
    """The distance to the track's end or its last `seen` point; None if it leaves the image."""
    command: Command


@dataclass
class Follower:
    """Call it with each scene in turn. It returns None, which means stop, while the track is not detected."""

    speed_m_s: float = 2.0
    beside_m: float = 0.0
    """How far to the right of the track to fly."""
    gauge_m: float = STANDARD_GAUGE_M
    camera_yaw_deg: float = 0.0
    """Where the top of the image points, clockwise from the nose."""
    camera_pitch_deg: float = 90.0
    """Down from the horizon."""
    field_of_view_deg: float | None = None
    """Across the image. Only a tilted camera needs it."""
    camera: Camera | None = None
    """A calibrated lens, in place of the field of view. Its mount, if it has one, replaces the two angles."""

    def __post_init__(self) -> None:
        validate_gauge(self.gauge_m)
        if not 0 <= self.speed_m_s <= 20:
            raise UsageError(f"the speed is {self.speed_m_s:g} m/s, but must be 0 to 20")
        if not 20 <= self.camera_pitch_deg <= 90:
            raise UsageError(f"the camera's pitch is {self.camera_pitch_deg:g}°, but must be 20° to 90°")
        if self.camera_pitch_deg != 90 and not self.camera and not 0 < (self.field_of_view_deg or 0) < 180:
            raise UsageError("a tilted camera needs its field of view")
        if self.camera and self.field_of_view_deg:
            raise UsageError("give a camera file or a field of view, not both")
        if self.camera and self.camera.mount:
            if self.camera_yaw_deg != 0 or self.camera_pitch_deg != 90:
                raise UsageError("the camera file has a mount, so give no yaw or pitch beside it")
            if not 20 <= self.camera.mount.pitch_deg <= 160:
                raise UsageError("the camera file's mount must look down by 20° or more: pitch_deg 90 is straight down")
        if not math.isfinite(self.beside_m + self.camera_yaw_deg):
            raise UsageError("beside_m and camera_yaw_deg must be finite")
        self.reset()

    def reset(self) -> None:
        """Clears the selected track and the wind estimate, so that the next scene is treated as the first."""
        self.stop_reason: str | None = None
        """Why the last scene gave no forward motion."""
        self._previous: Guidance | None = None
        self._source: str | None = None
        self._time_s = 0.0
        self._undetected_s = 0.0
        self._drift_m_s = 0.0
        self._toe_distance_m = -math.inf
        self._course = CourseEstimator()
        self._end_filter = EndFilter()
        self._scan = YawScan()

    def __call__(self, scene: Scene, obeyed: bool = True) -> Guidance | None:
        """The guidance for an overhead `scene`.

        Pass `obeyed=False` while the drone does not fly the commands, or the wind estimate winds up.
        """
        if scene.view != "overhead":
            raise UsageError("following needs the overhead view")
        self._update_time(scene)
        if self._previous and self._undetected_s > TRACK_TIMEOUT_S:
            self.stop_reason = f"the track was lost for over {TRACK_TIMEOUT_S:g} s; change mode and back to choose anew"
            return None
        camera = self.get_camera((scene.width, scene.height))
        tracks = measure_tracks(scene, camera, self.gauge_m + RAIL_HEAD_M)
        elapsed_s = min(self._undetected_s, MAX_STEP_S) if self._previous else 0.0
        track = self._select_track(tracks, elapsed_s)
        if track is None:
            return None

        guidance = Guidance(
            track.track_id, track.offset_m, track.heading_error_rad, track.curvature_per_m, None, Command()
        )
        if not self._previous and abs(track.offset_m - self.beside_m) > MAX_START_OFFSET_M:
            self.stop_reason = f"no track is within {MAX_START_OFFSET_M:g} m of where it should be"
            return replace(guidance, ahead_m=track.visible_m if track.has_end else None)

        ahead_m = self._update_filters(track, camera, elapsed_s)
        if obeyed:
            self._estimate_drift(track, elapsed_s)
        is_at_end = ahead_m is not None and ahead_m < STOP_MARGIN_M + HOVER_M_S
        self.stop_reason = "no more track is seen ahead" if is_at_end else None
        self._previous = replace(guidance, ahead_m=ahead_m, command=self._compute_command(track, ahead_m))
        self._undetected_s = 0.0
        return self._previous

    def _update_time(self, scene: Scene) -> None:
        # A stream's timestamps may jump back too, but only a new source starts at zero.
        is_restart = scene.time == 0 and self._time_s > 0
        if scene.time is None or scene.source != self._source or is_restart:
            self.reset()
        now_s = scene.time or 0.0
        self._undetected_s += max(now_s - self._time_s, 0)
        self._time_s = now_s
        self._source = scene.source

    def get_camera(self, size: Size) -> Camera:
        """Returns the camera for images of `size`. Its height is arbitrary, since the gauge gives the scale."""
        camera = self.camera.resized(size) if self.camera else Camera(Lens.pinhole(size, self.field_of_view_deg or 90))
        return replace(camera, mount=camera.mount or Mount(1.0, self.camera_pitch_deg, -self.camera_yaw_deg))

    def _select_track(self, tracks: list[Measurement], elapsed_s: float) -> Measurement | None:
        """Sets `stop_reason` where it returns None."""
        self.stop_reason = "the track is not in view"
        previous = self._previous
        if not previous:
            return select_initial_track(tracks, self.beside_m)
        max_turn_rad = MAX_HEADING_CHANGE_RAD + MAX_YAW_RAD_S * elapsed_s
        tracks = [track for track in tracks if abs(track.heading_error_rad - previous.heading_error_rad) < max_turn_rad]
        heading_rad = previous.heading_error_rad if self._scan.is_active else self._course.predict_heading_error_rad()
        heading_rad -= previous.command.yaw_rad_s * elapsed_s
        prediction = Prediction(previous.offset_m, heading_rad, previous.ahead_m is not None)
        track = select_continuing_track(tracks, prediction)
        is_past_toe = 0 < self._course.distance_m - self._toe_distance_m < SWITCH_LENGTH_M
        if track and is_past_toe and not self._scan.is_active and may_be_branch(track, tracks, prediction):
            self.stop_reason = "only the diverging leg of a switch is in view"
            return None
        return track

    def _update_filters(self, track: Measurement, camera: Camera, elapsed_s: float) -> float | None:
        """Advances the filters by the previous command and adds `track`. Returns the distance to its end."""
        along_m_s = rotation_rad = 0.0
        if previous := self._previous:
            velocity = complex(previous.command.forward_m_s, previous.command.right_m_s)
            along_m_s = (velocity * cmath.rect(1, -previous.heading_error_rad)).real
            rotation_rad = previous.command.yaw_rad_s * elapsed_s
            if self._scan.is_active:
                # The drone lags a fast yaw command, so its rotation is measured against the track.
                track_rotation_rad = track.curvature_per_m * along_m_s * elapsed_s
                rotation_rad = previous.heading_error_rad - track.heading_error_rad + track_rotation_rad
        self._course.advance(along_m_s * elapsed_s, rotation_rad)
        self._end_filter.advance(along_m_s * elapsed_s)
        self._scan.advance(along_m_s * elapsed_s, elapsed_s)
        if previous and abs(track.offset_m - previous.offset_m) > LEG_CHANGE_M:
            self._course.discard_detour()
        self._course.add_measurement(track.heading_error_rad, track.curvature_per_m)
        if track.facing_switch_m is not None:
            self._toe_distance_m = self._course.distance_m + track.facing_switch_m
        is_in_switch = self._course.distance_m - self._toe_distance_m < SWITCH_LENGTH_M
        ahead_m = self._end_filter.update(track, elapsed_s, along_m_s < SLOW_M_S and not self._scan.is_active)
        self._scan.update(camera, track, ahead_m, is_in_switch)
        return ahead_m

    def _estimate_drift(self, track: Measurement, elapsed_s: float) -> None:
        error_m = track.offset_m - self.beside_m
        if abs(error_m) < MAX_DRIFT_ERROR_M:
            self._drift_m_s = _clamp_magnitude(self._drift_m_s + DRIFT_GAIN * error_m * elapsed_s, MAX_DRIFT_M_S)

    def _compute_command(self, track: Measurement, ahead_m: float | None) -> Command:
        error_m = track.offset_m - self.beside_m
        heading_rad = track.heading_error_rad
        yaw_error_rad = heading_rad - self._scan.heading_error_rad
        # Slow down at a large offset or yaw error.
        along_m_s = self.speed_m_s * max(math.cos(yaw_error_rad), 0) ** 2 / (1 + (error_m / HALF_SPEED_ERROR_M) ** 2)
        # An end may lie just outside the image.
        along_m_s = min(
            along_m_s, math.sqrt(2 * HARD_BRAKING_M_S2 * max(track.visible_m, 0)), self._scan.get_max_speed_m_s(track)
        )
        if ahead_m is not None:
            previous_m_s = self._previous.command.forward_m_s if self._previous else 0.0
            remaining_m = max(ahead_m - STOP_MARGIN_M - RESPONSE_TIME_S * max(previous_m_s, 0), 0)
            along_m_s = min(along_m_s, math.sqrt(2 * BRAKING_M_S2 * remaining_m), APPROACH_GAIN * remaining_m)
        lateral_m_s = _clamp_magnitude(-OFFSET_GAIN * error_m - self._drift_m_s, MAX_LATERAL_M_S)
        velocity = complex(along_m_s, lateral_m_s) * cmath.rect(1, heading_rad)
        if abs(velocity) > self.speed_m_s:
            velocity *= self.speed_m_s / abs(velocity)
        yaw_rad_s = _clamp_magnitude(HEADING_GAIN * yaw_error_rad + along_m_s * track.curvature_per_m, MAX_YAW_RAD_S)
        return Command(velocity.real, velocity.imag, yaw_rad_s)


def _clamp_magnitude(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
