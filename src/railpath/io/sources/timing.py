"""Frame times, and the selection of frames by time and stride."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from railpath.errors import UsageError
from railpath.io.sources.frames import Frame

MAX_GAP_S = 10.0
"""In formats with discontinuous timestamps, a longer step is a clock jump. FFmpeg uses the same threshold."""


@dataclass(frozen=True)
class Excerpt:
    """Selects each `every`-th frame with `start_s` <= time < `end_s`, in seconds from the start of the source."""

    start_s: float = 0.0
    end_s: float = math.inf
    every: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.start_s < self.end_s:
            raise UsageError(f"the start ({self.start_s:g} s) must be 0 or more, and before the end ({self.end_s:g} s)")
        if self.every < 1:
            raise UsageError(f"got every {self.every} frames, but that must be 1 or more")

    def select_frames(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Yields the selected frames with their original indices and times. Without times, only `every` applies."""
        next_index = 0
        for frame in frames:
            if frame.time is not None and frame.time >= self.end_s:
                return
            has_started = frame.time is None or frame.time >= self.start_s
            if has_started and frame.index >= next_index:
                next_index = frame.index + self.every
                yield frame


FULL_EXCERPT = Excerpt()


class Clock:
    """Converts timestamps to monotonic times. Across a clock jump, the time advances by one frame interval."""

    def __init__(self, interval_s: float | None = None) -> None:
        """`interval_s` is the frame interval, and defaults to the last observed one."""
        self._interval_s = interval_s
        self._last_step_s = 1 / 25
        self._offset_s = 0.0
        self._last_s: float | None = None

    def convert_stamp(self, stamp_s: float | None, max_gap_s: float = math.inf) -> float:
        """Returns the next frame's time. `stamp_s` is relative to the source's start, or None if it is missing."""
        expected_s = 0.0 if self._last_s is None else self._last_s + (self._interval_s or self._last_step_s)
        time_s = expected_s if stamp_s is None else stamp_s + self._offset_s
        if self._last_s is not None and not 0 <= time_s - self._last_s <= max_gap_s:
            self._offset_s += expected_s - time_s
            time_s = expected_s
        if self._last_s is not None and time_s > self._last_s:
            self._last_step_s = time_s - self._last_s
        self._last_s = time_s
        return time_s
