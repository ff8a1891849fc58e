"""Smooths the scenes of one video: persistent ids, less jitter, and lines carried through a short occlusion."""

from dataclasses import replace

import cv2
import numpy as np

from railpath.structures.arrays import Image
from railpath.structures.scene import Junction, Path, Scene, Track
from railpath.tracking.line_tracker import MAX_AGE_S, LineTracker, compute_distance_gauges
from railpath.tracking.switch_tracker import SwitchTracker

MIN_SHOT_CORRELATION = 0.45
"""Between the thumbnails of consecutive frames of one shot. A lower value is a cut."""
MIN_GRAY_DEVIATION = 4
"""A frame whose gray levels deviate less is under- or overexposed, and is not a cut."""
MIN_CARRIED_SEPARATION_GAUGES = 1.5
"""In the overhead view, a missed track is carried only if it lies this far from every detected one."""


class TemporalSmoother:
    """Takes the scenes of one video in order."""

    def __init__(self) -> None:
        self.switch_tracker = SwitchTracker()
        self._tracks = LineTracker[Track]()
        self._paths = LineTracker[Path]()
        self._last_scene: Scene | None = None
        self._thumbnail: np.ndarray | None = None
        self._own_track_id: int | None = None

    def smooth_scene(self, scene: Scene, image: Image) -> Scene:
        """Returns `scene` filtered with the earlier frames.

        Args:
            scene: The detections of this frame alone, with its `time`.
            image: The frame as RGB at any size, for cut detection.
        """
        if self._detect_cut(image) or not self._is_consecutive(scene):
            self._reset()
        self._tracks.update(scene.tracks, scene)
        self._update_paths(scene)
        if self._paths.detected and self._tracks.detected:
            self._preserve_own_track_id()
        smoothed = replace(scene, tracks=self._collect_tracks(scene), junctions=self._remap_junctions(scene))
        self._last_scene = self._add_routes(smoothed)
        return self._last_scene

    def _reset(self) -> None:
        self._tracks.reset()
        self._paths.reset()
        self.switch_tracker.reset()
        self._last_scene = None
        self._own_track_id = None

    def _is_consecutive(self, scene: Scene) -> bool:
        last = self._last_scene
        if last is None:
            return True
        elapsed_s = (scene.time or 0.0) - (last.time or 0.0)
        return 0 <= elapsed_s <= MAX_AGE_S and (scene.width, scene.height) == (last.width, last.height)

    def _detect_cut(self, image: Image) -> bool:
        gray = cv2.cvtColor(cv2.resize(image, (64, 48)), cv2.COLOR_RGB2GRAY)
        thumbnail = cv2.resize(gray, (16, 12), interpolation=cv2.INTER_AREA)
        mean, deviation = (value.item() for value in cv2.meanStdDev(thumbnail))
        if deviation < MIN_GRAY_DEVIATION:
            return False
        previous = self._thumbnail
        self._thumbnail = (thumbnail.ravel() - mean) / deviation
        return previous is not None and bool(previous @ self._thumbnail < MIN_SHOT_CORRELATION * len(previous))

    def _update_paths(self, scene: Scene) -> None:
        paths = self._paths
        paths.update(scene.paths, scene)
        if all(history.hit_count == 1 for history in paths.detected) and paths.get_carried_lines():
            # A train cannot jump to another track, so routes that match no confirmed one are false positives.
            paths.detected = []

    def _preserve_own_track_id(self) -> None:
        """The first track is the train's own, and keeps its id through a switch."""
        detected_id = self._tracks.detected[0].line.id
        if self._own_track_id is None:
            self._own_track_id = detected_id
        elif detected_id != self._own_track_id:
            self._tracks.swap_ids(detected_id, self._own_track_id)

    def _collect_tracks(self, scene: Scene) -> list[Track]:
        tracks = self._tracks.get_lines()
        if tracks and scene.view == "cab":
            return tracks
        return tracks + [
            missed
            for missed in self._tracks.get_carried_lines()
            if all(compute_distance_gauges(missed, track, scene) > MIN_CARRIED_SEPARATION_GAUGES for track in tracks)
        ]

    def _remap_junctions(self, scene: Scene) -> list[Junction]:
        """Returns the scene's junctions with the persistent ids of their tracks."""
        persistent_ids = {track.id: tracked.id for track, tracked in zip(scene.tracks, self._tracks.get_lines())}
        return [
            replace(junction, tracks=sorted(persistent_ids[track_id] for track_id in junction.tracks))
            for junction in scene.junctions
        ]

    def _add_routes(self, scene: Scene) -> Scene:
        if paths := self._paths.get_lines():
            missed_paths = [history.line for history in self._paths.missed]
            return self.switch_tracker.update(replace(scene, paths=paths), missed_paths)
        last = self._last_scene
        if last is None or not self._paths.get_carried_lines():
            return replace(scene, paths=[], switches=[])
        return replace(scene, paths=[replace(path, carried=True) for path in last.paths], switches=last.switches)
