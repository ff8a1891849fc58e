"""Estimates a frame's capture time, which differs from its arrival: links buffer frames, and cameras repeat them."""

import math

import cv2
import numpy as np

from railpath.geometry.polylines import compute_norms
from railpath.io.sources.frames import Frame
from railpath.structures.arrays import Image

MAX_FRAME_AGE_S = 0.5
"""An older frame gives a zero command."""
SETTLE_S = 0.5
"""How long a stream's delay must be stable, at its start and after a stall."""
BACKLOG_THRESHOLD_S = 0.1
"""A stream whose delay drops by this much while it settles is still draining a buffer."""
MAX_CLOCK_DRIFT = 1e-3
"""The relative rate by which a camera's clock may lag the local one."""
FLOW_SIZE_PX = 320
FLOW_GRID_SIZE = 10
MAX_STATIC_FLOW_PX = 0.25
"""At FLOW_SIZE_PX. At a low bit rate, key frames shift a repeated image by about half of this."""


class StreamClock:
    """Converts a live stream's timestamps to local time. The smallest delay so far is assumed to be zero."""

    def __init__(self) -> None:
        self._arrival_time = -math.inf
        self._connection = 0
        self._stamp_s = math.inf
        self._min_delay_s = math.inf
        self._settling_start: float | None = None
        self._settling_delay_s = 0.0

    def estimate_capture_time(self, frame: Frame) -> float | None:
        """Returns a `time.monotonic` value, or None if the frame may have been buffered for an unknown time."""
        stamp_s = frame.arrival_time if frame.stamp_s is None else frame.stamp_s
        delay_s = frame.arrival_time - stamp_s
        gap_s = frame.arrival_time - self._arrival_time
        has_new_clock = frame.connection != self._connection or stamp_s < self._stamp_s
        self._min_delay_s = delay_s if has_new_clock else min(self._min_delay_s + MAX_CLOCK_DRIFT * gap_s, delay_s)
        self._arrival_time = frame.arrival_time
        self._connection = frame.connection
        self._stamp_s = stamp_s

        # With new or missing timestamps, a backlog shows only as frames that arrive too fast.
        is_draining_backlog = (
            self._settling_start is not None and delay_s < self._settling_delay_s - BACKLOG_THRESHOLD_S
        )
        if has_new_clock or gap_s > MAX_FRAME_AGE_S or is_draining_backlog:
            self._settling_start = frame.arrival_time
            self._settling_delay_s = delay_s
        if self._settling_start is not None and frame.arrival_time - self._settling_start < SETTLE_S:
            return None
        self._settling_start = None
        return frame.arrival_time - (delay_s - self._min_delay_s)


class FreezeDetector:
    """Detects a frozen camera by the absence of optical flow.

    Comparing bytes is insufficient: compression, analog noise or an on-screen clock changes a frozen image too.
    """

    def __init__(self) -> None:
        self._reference: Image | None = None
        self._motion_time = 0.0

    def get_first_capture_time(self, frame: Frame, capture_time: float) -> float:
        """Returns `capture_time` for a new image, and the time of its first occurrence for a repeated one."""
        scale = min(FLOW_SIZE_PX / max(frame.size), 1)
        size = (max(round(frame.size[0] * scale), 1), max(round(frame.size[1] * scale), 1))
        gray = cv2.cvtColor(frame.get_image(size), cv2.COLOR_RGB2GRAY)
        if self._reference is None or _measure_flow_px(self._reference, gray) > MAX_STATIC_FLOW_PX:
            self._reference = gray
            self._motion_time = capture_time
        return self._motion_time


def _measure_flow_px(before: Image, after: Image) -> float:
    """The median optical flow on a grid."""
    if before.shape != after.shape:
        return math.inf
    fractions = (np.arange(FLOW_GRID_SIZE) + 0.5) / FLOW_GRID_SIZE
    grid = np.stack(np.meshgrid(fractions * before.shape[1], fractions * before.shape[0]), axis=-1)
    points = grid.reshape(-1, 2).astype(np.float32)
    tracked_points, status, _ = cv2.calcOpticalFlowPyrLK(before, after, points, points.copy())
    shifts = compute_norms(np.asarray(tracked_points - points, float))[status.ravel() == 1]
    if len(shifts):
        return float(np.median(shifts))
    # A uniform image has no trackable points.
    return 0.0 if np.array_equal(before, after) else math.inf
