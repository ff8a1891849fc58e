"""Tells a working camera from one that is frozen, black or covered."""

from collections import deque

import cv2
import numpy as np

from railpath.structures.arrays import Image
from railpath.structures.scene import CameraState

SAMPLE_SIZE = (160, 90)
MIN_DETAIL = 3.0
"""In gray levels: the contrast that the most detailed 2% of a working camera's pixels exceed."""
FROZEN_WINDOW_S = 0.5
MAX_REPEAT_DIFFERENCE = 0.05
"""The mean absolute difference in gray levels under which a frame repeats the last. Sensor noise exceeds it."""
MAX_STATIC_DIFFERENCE = 1.5
"""The same, for a frame that shows no motion, but noise or a new key frame."""
MIN_MOVING_SPEED_M_S = 2.0


class CameraMonitor:
    """Takes the frames of one video in order."""

    def __init__(self) -> None:
        self._previous: np.ndarray | None = None
        self._differences: deque[tuple[float, float]] = deque()

    def update_state(self, image: Image, time_s: float | None, given_speed_m_s: float | None) -> CameraState:
        """`given_speed_m_s` must not come from the video: a static image contradicts it."""
        # Point samples, since averaging would remove the sensor noise.
        samples = cv2.cvtColor(cv2.resize(image, SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST), cv2.COLOR_RGB2GRAY)
        is_frozen = time_s is not None and self._update_frozen(samples, time_s, given_speed_m_s or 0.0)
        detail = cv2.absdiff(cv2.blur(samples, (3, 3)), cv2.blur(samples, (7, 7)))
        if np.percentile(detail, 98) < MIN_DETAIL:
            return "blocked"
        return "frozen" if is_frozen else "ok"

    def _update_frozen(self, samples: np.ndarray, time_s: float, speed_m_s: float) -> bool:
        history = self._differences
        if history and time_s < history[-1][0]:
            history.clear()
        if self._previous is not None:
            history.append((time_s, cv2.mean(cv2.absdiff(samples, self._previous))[0]))
        self._previous = samples
        while len(history) > 1 and time_s - history[1][0] >= FROZEN_WINDOW_S:
            history.popleft()
        if not history or time_s - history[0][0] < FROZEN_WINDOW_S:
            return False
        differences = [difference for _, difference in history]
        is_repeating = np.median(differences) < MAX_REPEAT_DIFFERENCE
        return max(differences) < MAX_STATIC_DIFFERENCE and bool(is_repeating or speed_m_s >= MIN_MOVING_SPEED_M_S)
