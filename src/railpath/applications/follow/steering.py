"""Connects frames and scenes to the autopilot, and decides whether the follower may act on them."""

import math
from collections.abc import Callable
from dataclasses import replace

from railpath.applications.follow.follower import HOVER_M_S, Command, Follower, Guidance
from railpath.applications.follow.freshness import MAX_FRAME_AGE_S, FreezeDetector, StreamClock
from railpath.applications.follow.mavlink import Autopilot
from railpath.io.sources.frames import Frame
from railpath.structures.scene import Scene

REPORT_DELAY_S = 1.0
"""A shorter stop is not reported."""
HOVER_YAW_RAD_S = 0.2


class Steering:
    """Call it with each frame and its scene. `report` receives a line whenever the stop reason changes."""

    def __init__(
        self, follower: Follower, autopilot: Autopilot | None, is_live: bool, report: Callable[[str], None]
    ) -> None:
        self._follower = follower
        self._autopilot = autopilot
        self._clock = StreamClock() if is_live else None
        self._freeze_detector = FreezeDetector()
        self._motion_start: float | None = None
        """The capture time at the first command to move since the image last changed."""
        self._guidance: Guidance | None = None
        self._report = report
        self._reason: str | None = None
        self._reason_start = 0.0
        self._reported_reason: str | None = None

    def __call__(self, frame: Frame, scene: Scene) -> Guidance | None:
        vehicle = self._autopilot.vehicle if self._autopilot else None
        in_other_mode = vehicle is not None and vehicle.in_other_mode
        if in_other_mode:
            # The pilot is flying, and so selects the track. A hovering drone has no optical flow either.
            self._follower.reset()
            self._freeze_detector = FreezeDetector()

        capture_time = self._clock.estimate_capture_time(frame) if self._clock else frame.arrival_time
        if capture_time is None or frame.arrival_time - capture_time > MAX_FRAME_AGE_S:
            self._guidance = None
            return self._send_guidance(frame, frame.arrival_time, "the camera's frames come late")

        first_capture_time = self._freeze_detector.get_first_capture_time(frame, capture_time)
        if first_capture_time == capture_time:
            self._motion_start = None
        # A hovering drone's image is static too. So the timeout runs from the first command to move, once per image.
        if self._motion_start is None or frame.arrival_time - self._motion_start <= MAX_FRAME_AGE_S:
            is_static = frame.arrival_time - first_capture_time > MAX_FRAME_AGE_S
            self._guidance = self._follower(scene, obeyed=vehicle is not None and vehicle.obeys and not is_static)
            if self._motion_start is None and self._guidance and self._causes_motion(self._guidance.command):
                self._motion_start = capture_time

        reference_time = first_capture_time if self._motion_start is None else self._motion_start
        reason = "the autopilot is not in Offboard or Guided" if in_other_mode else None
        if frame.arrival_time - reference_time > MAX_FRAME_AGE_S:
            self._guidance = replace(self._guidance, command=Command()) if self._guidance else None
            reason = "the image is frozen"
        return self._send_guidance(frame, reference_time, self._follower.stop_reason or reason)

    def _causes_motion(self, command: Command) -> bool:
        """Whether `command` is large enough to cause optical flow within MAX_FRAME_AGE_S."""
        speed_m_s = math.hypot(command.forward_m_s, command.right_m_s)
        return speed_m_s > min(HOVER_M_S, self._follower.speed_m_s / 2) or abs(command.yaw_rad_s) > HOVER_YAW_RAD_S

    def _send_guidance(self, frame: Frame, capture_time: float, stop_reason: str | None) -> Guidance | None:
        if self._autopilot:
            self._autopilot.steer(self._guidance.command if self._guidance else None, capture_time)
        if stop_reason != self._reason:
            self._reason = stop_reason
            self._reason_start = frame.arrival_time
        if stop_reason != self._reported_reason and frame.arrival_time - self._reason_start >= REPORT_DELAY_S:
            self._reported_reason = stop_reason
            self._report(f"Holding: {stop_reason}" if stop_reason else "Following")
        return self._guidance
