"""Summarizes the records in one pass, keeping only a few numbers of each."""

import math
import os
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from railpath.applications.review.events import Event, Timestamp
from railpath.applications.review.interval_events import IntervalEventCollector
from railpath.applications.review.junction_events import JunctionEventCollector
from railpath.applications.review.uncertainty import UncertaintyScorer
from railpath.applications.review.warning_causes import get_clearance_values, get_warning_level
from railpath.errors import InputError
from railpath.io.formats import records
from railpath.io.formats.annotations import translate_read_errors
from railpath.io.sources.fingerprint import FINGERPRINT_KEY, decode_fingerprint
from railpath.structures.arrays import Size
from railpath.structures.scene import Scene, View

WARNING_LEVELS = (None, "none", "unknown", "caution", "stop")
"""In order of urgency. None is for a record that was not checked."""


@dataclass
class Clip:
    """Consecutive records of one video, or the record of one still."""

    source: str
    size: Size
    first_index: int
    """The index of its first record among all records."""
    frames: array[int] = field(default_factory=lambda: array("q"))
    times: array[float] = field(default_factory=lambda: array("d"))
    """Empty for a still."""
    events: list[Event] = field(default_factory=list)

    @property
    def record_indices(self) -> range:
        return range(self.first_index, self.first_index + len(self.frames))

    def get_record_index(self, frame: int) -> int:
        return self.first_index + bisect_left(self.frames, frame)

    def get_timestamp(self, record_index: int) -> Timestamp:
        index = record_index - self.first_index
        return Timestamp(self.frames[index], self.times[index] if self.times else None)


@dataclass
class Ride:
    clips: list[Clip] = field(default_factory=list)
    uncertainties: array[int] = field(default_factory=lambda: array("B"))
    """For each record, in percent."""
    warning_levels: array[int] = field(default_factory=lambda: array("B"))
    """For each record, an index into `WARNING_LEVELS`."""
    view: View = "cab"
    layers: set[str] = field(default_factory=set)
    """The layers that are present in any record."""
    sight_distances_m: array[float] = field(default_factory=lambda: array("f"))
    """The first route's `sight_m`, for each record that has one."""

    @property
    def events(self) -> list[Event]:
        return [event for clip in self.clips for event in clip.events]

    def get_clip(self, record_index: int) -> Clip:
        return self.clips[bisect_right(self.clips, record_index, key=lambda clip: clip.first_index) - 1]


def find_events(scenes: str | os.PathLike[str] | Iterable[Scene]) -> list[Event]:
    """Returns the switches, crossings, warnings, lost routes and unreliable intervals, in the order of the footage.

    Args:
        scenes: A file of records, or scenes such as those of `Detector.stream`. The footage is not needed.

    Example:
        >>> [event.time for event in find_events("ride.jsonl") if event.kind == "switch"]
    """
    return summarize_ride(read_records(Path(scenes)) if isinstance(scenes, str | os.PathLike) else scenes).events


def read_records(file: Path) -> Iterator[Scene]:
    record_count = 0
    for record_count, scene in enumerate(records.read(file), 1):
        with translate_read_errors(file, f"record {record_count}"):
            _validate_record(scene)
        yield scene
    if not record_count:
        raise InputError(f"{file}: contains no records")


def _validate_record(scene: Scene) -> None:
    if not isinstance(scene.frame, int) or not 0 <= scene.frame < 2**53:
        raise ValueError(f"frame is {scene.frame!r}, not a non-negative integer")
    if not isinstance(scene.source, str | None):
        raise ValueError(f"source is {scene.source!r}, not a string")
    if scene.warning not in WARNING_LEVELS:
        raise ValueError(f"warning is {scene.warning!r}, not one of {', '.join(map(str, WARNING_LEVELS[1:]))}")
    numbers = [("time", scene.time), *(("sight_m", path.sight_m) for path in scene.paths)]
    numbers += [item for item in get_clearance_values(scene).items() if item[0] != "camera_state"]
    for key, value in numbers:
        if value is not None and not (isinstance(value, int | float) and math.isfinite(value)):
            raise ValueError(f"{key} is {value!r}, not a finite number")
    points = [*(switch.point for switch in scene.switches), *(junction.point for junction in scene.junctions)]
    if any(point.shape != (2,) for point in points) or any(item.box.shape != (4,) for item in scene.obstacles):
        raise ValueError("a point must be [x, y], and a box [left, top, right, bottom]")
    if FINGERPRINT_KEY in scene.extra:
        decode_fingerprint(scene.extra[FINGERPRINT_KEY])


def summarize_ride(scenes: Iterable[Scene]) -> Ride:
    ride = Ride()
    for _, group in groupby(_assign_clip_indices(scenes), key=lambda pair: pair[0]):
        _add_clip(ride, (scene for _, scene in group))
    return ride


def _assign_clip_indices(scenes: Iterable[Scene]) -> Iterator[tuple[int, Scene]]:
    clip_index = 0
    previous = None
    for scene in scenes:
        clip_index += not (previous and _is_same_clip(previous, scene))
        previous = scene
        yield clip_index, scene


def _is_same_clip(previous: Scene, scene: Scene) -> bool:
    if previous.time is None or scene.time is None:
        return False
    return scene.source == previous.source and scene.frame > previous.frame and scene.time >= previous.time


def _add_clip(ride: Ride, scenes: Iterable[Scene]) -> None:
    scorer = UncertaintyScorer()
    junctions = JunctionEventCollector()
    intervals = IntervalEventCollector()
    for index, scene in enumerate(scenes):
        if not index:
            clip = Clip(scene.source or "", (scene.width, scene.height), len(ride.uncertainties))
        uncertainty = scorer.score_scene(scene, (scene.time or 0.0) - clip.times[-1] if index else math.inf)
        junctions.add_scene(scene)
        intervals.add_scene(scene, uncertainty)
        ride.uncertainties.append(round(100 * min(max(0.0, uncertainty.value), 1.0)))
        ride.warning_levels.append(WARNING_LEVELS.index(get_warning_level(scene)))
        ride.view = scene.view
        ride.layers.update(_list_layers(scene))
        ride.sight_distances_m.extend(path.sight_m for path in scene.paths[:1] if path.sight_m)
        clip.frames.append(scene.frame)
        if scene.time is not None:
            clip.times.append(scene.time)
    step_count = len(clip.frames) - 1
    mean_step_s = (clip.times[-1] - clip.times[0]) / step_count if step_count else math.inf
    events = [*junctions.iterate_events(clip.source, mean_step_s), *intervals.iterate_events(clip.source, mean_step_s)]
    clip.events = sorted(events, key=lambda event: event.frame)
    ride.clips.append(clip)


def _list_layers(scene: Scene) -> list[str]:
    layers = {
        "paths": scene.paths,
        "tracks": scene.tracks,
        "junctions": scene.switches or scene.junctions,
        "obstacles": scene.obstacles,
        "ground": any(line.ground_m is not None for line in (*scene.paths, *scene.tracks)),
    }
    return [name for name, is_present in layers.items() if is_present]
