"""The events of a ride, and their CSV table."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Literal, NamedTuple, Self

from railpath.io.pages.tables import write_csv
from railpath.structures.scene import Scene, Side

EventKind = Literal["switch", "trailing switch", "crossing", "warning", "lost route", "doubtful", "jumpy"]


@dataclass(frozen=True)
class Event:
    """One interval to review. Times are seconds from the start of the footage, and None for a still."""

    kind: EventKind
    source: str
    frame: int
    """The most representative frame."""
    time: float | None
    start_frame: int
    start_time: float | None
    end_frame: int
    """The last frame that shows it. In the cab view, a switch is passed just after this."""
    end_time: float | None
    set: Side | None = None
    """The side to which a facing switch is set; None if its blades were not classified."""
    detail: str = ""


class Timestamp(NamedTuple):
    frame: int
    time: float | None

    @classmethod
    def from_scene(cls, scene: Scene) -> Self:
        return cls(scene.frame, scene.time)


class EventInterval:
    """Accumulates the frames of one event, which need not be consecutive."""

    def __init__(self, timestamp: Timestamp) -> None:
        self.first = timestamp
        self.last = timestamp
        self.best = timestamp
        self.weighted_frame_count = 0.0
        self.detail = ""
        self._best_priority = -math.inf

    def add_frame(self, timestamp: Timestamp, priority: float, detail: str = "", weight: float = 1.0) -> None:
        """The first frame with the highest `priority` represents the event, with its `detail`."""
        self.last = timestamp
        self.weighted_frame_count += weight
        if priority > self._best_priority:
            self._best_priority = priority
            self.best = timestamp
            self.detail = detail

    def compute_gap_s(self, timestamp: Timestamp) -> float:
        return (timestamp.time or 0.0) - (self.last.time or 0.0)

    def is_open(self, previous: Timestamp | None, timestamp: Timestamp, max_gap_s: float) -> bool:
        """Returns True if the interval includes the `previous` record, or ended at most `max_gap_s` ago."""
        return self.last == previous or self.compute_gap_s(timestamp) <= max_gap_s

    def to_event(self, kind: EventKind, source: str, side: Side | None = None) -> Event:
        return Event(kind, source, *self.best, *self.first, *self.last, side, self.detail)


def write_events(events: Iterable[Event], file: Path) -> None:
    write_csv(file, (field.name for field in fields(Event)), map(astuple, events))
