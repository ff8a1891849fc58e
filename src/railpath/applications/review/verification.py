"""Verifies by content that footage is the footage that its records describe."""

from collections.abc import Iterable, Iterator
from functools import cache

from railpath.applications.review.events import Timestamp
from railpath.applications.review.footage_search import FootageSearch, MismatchError, read_frames_at
from railpath.applications.review.uncertainty import get_primary_lines, measure_lateral_offset
from railpath.inference.detector import Detector
from railpath.io.sources.fingerprint import FINGERPRINT_KEY, matches_fingerprint
from railpath.io.sources.frame_source import FrameSource
from railpath.io.sources.frames import Frame
from railpath.structures.scene import Scene, View

MAX_SAMPLE_COUNT = 6
"""Of one source's records. At least half as many are kept, evenly spaced."""
MAX_OFFSET_GAUGES = 0.15
MIN_SCORE = 0.8
"""A recorded line with a lower score need not be detected again."""


class FootageVerifier:
    """Samples each source's records as they are read, and later compares the samples with the footage."""

    def __init__(self, search: FootageSearch) -> None:
        self._compares_rails = search.footage_path is not None
        self._samples: dict[str, list[Scene]] = {}
        self._record_counts: dict[str, int] = {}
        self._strides: dict[str, int] = {}
        self._get_detector = cache(lambda view: Detector(view))

    def sample_records(self, scenes: Iterable[Scene]) -> Iterator[Scene]:
        """Yields `scenes` unchanged."""
        for scene in scenes:
            if FINGERPRINT_KEY in scene.extra or self._compares_rails:
                self._add_sample(scene)
            yield scene

    def verify_footage(self, source: str, footage: FrameSource) -> None:
        """Raises MismatchError if most samples differ from their frames.

        Records without a fingerprint are compared by their rails, and only if the user gave the footage's path.
        """
        scenes = sorted(self._samples.get(source, []), key=lambda scene: (scene.time or 0.0, scene.frame))
        if not scenes:
            return
        frames = read_frames_at(footage, map(Timestamp.from_scene, scenes), (scenes[0].width, scenes[0].height))
        results = [(scene, self._compare_frame(scene, frame)) for scene, frame in zip(scenes, frames)]
        mismatches = [scene for scene, is_match in results if is_match is False]
        if len(mismatches) > sum(is_match is True for _, is_match in results):
            raise MismatchError(footage, f"its frame {mismatches[0].frame} has different content")

    def _add_sample(self, scene: Scene) -> None:
        source = scene.source or ""
        index = self._record_counts.get(source, 0)
        self._record_counts[source] = index + 1
        samples = self._samples.setdefault(source, [])
        if index % self._strides.setdefault(source, 1) == 0:
            samples.append(_copy_sample(scene))
        if len(samples) > MAX_SAMPLE_COUNT:
            del samples[1::2]
            self._strides[source] *= 2

    def _compare_frame(self, scene: Scene, frame: Frame) -> bool | None:
        """Returns whether the record describes the frame, or None if it contains nothing to compare."""
        if FINGERPRINT_KEY in scene.extra:
            return matches_fingerprint(frame.pixels, scene.extra[FINGERPRINT_KEY])
        recorded = [line for line in get_primary_lines(scene) if line.score >= MIN_SCORE and not line.carried]
        if not recorded:
            return None
        detected = self._detect_rails(scene.view, frame)
        offsets = (measure_lateral_offset(recorded[0], line) for line in (*detected.paths, *detected.tracks))
        return any(abs(offset) <= MAX_OFFSET_GAUGES for offset in offsets)

    def _detect_rails(self, view: View, frame: Frame) -> Scene:
        return self._get_detector(view)(frame.pixels)


def _copy_sample(scene: Scene) -> Scene:
    """Keeps only what is compared, since a set of stills has a sample for every record."""
    sample = Scene(scene.view, scene.width, scene.height, source=scene.source, frame=scene.frame, time=scene.time)
    if FINGERPRINT_KEY in scene.extra:
        sample.extra[FINGERPRINT_KEY] = scene.extra[FINGERPRINT_KEY]
    else:
        sample.paths = scene.paths[:1]
        sample.tracks = scene.tracks[:1]
    return sample
