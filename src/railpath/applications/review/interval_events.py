"""Events that span an interval: warnings, lost routes, and uncertain or unstable results."""

from collections.abc import Iterator

from railpath.applications.review.events import Event, EventInterval, EventKind, Timestamp
from railpath.applications.review.uncertainty import UNCERTAINTY_THRESHOLD, Uncertainty
from railpath.applications.review.warning_causes import describe_cause, get_warning_level
from railpath.structures.scene import Scene

MAX_GAP_S = 1.0
"""Intervals of one kind are merged across a gap of up to this duration."""
MIN_UNCERTAIN_DURATION_S = 0.3
INTERVAL_KINDS: tuple[EventKind, ...] = ("warning", "lost route", "doubtful", "jumpy")


class IntervalEventCollector:
    """Takes the scenes of one video in order."""

    def __init__(self) -> None:
        self._intervals: dict[EventKind, list[EventInterval]] = {kind: [] for kind in INTERVAL_KINDS}
        self._previous: Timestamp | None = None

    def add_scene(self, scene: Scene, uncertainty: Uncertainty) -> None:
        timestamp = Timestamp.from_scene(scene)
        level = get_warning_level(scene)
        if level in ("stop", "caution"):
            cause = describe_cause(scene)
            # A warning is held after its object leaves the view, so frames that show the cause take priority.
            priority = 2 * (level == "stop") + bool(cause)
            self._add_frame("warning", timestamp, priority, f"{level}: {cause}" if cause else level)
        if uncertainty.is_lost:
            self._add_frame("lost route", timestamp, 0, uncertainty.reason)
        elif jump_gauges := uncertainty.jump_gauges:
            self._add_frame("jumpy", timestamp, jump_gauges, f"jumps {jump_gauges:.1f} gauges")
        elif uncertainty.value >= UNCERTAINTY_THRESHOLD:
            self._add_frame("doubtful", timestamp, uncertainty.value, uncertainty.reason)
        self._previous = timestamp

    def iterate_events(self, source: str, mean_step_s: float) -> Iterator[Event]:
        """`mean_step_s` is the mean time between consecutive records."""
        for kind, intervals in self._intervals.items():
            min_duration_s = MIN_UNCERTAIN_DURATION_S if kind == "doubtful" else 0
            for interval in intervals:
                if interval.weighted_frame_count * mean_step_s >= min_duration_s:
                    yield interval.to_event(kind, source)

    def _add_frame(self, kind: EventKind, timestamp: Timestamp, priority: float, detail: str) -> None:
        intervals = self._intervals[kind]
        if not (intervals and intervals[-1].is_open(self._previous, timestamp, MAX_GAP_S)):
            intervals.append(EventInterval(timestamp))
        intervals[-1].add_frame(timestamp, priority, detail)
