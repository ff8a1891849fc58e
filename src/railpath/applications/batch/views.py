"""Detects inputs that were given with the wrong --view."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from statistics import mean

from railpath.errors import InputError
from railpath.geometry.polylines import compute_norms
from railpath.inference.detector import Detector
from railpath.io.sources.frame_source import FrameSource
from railpath.io.sources.frames import Frame
from railpath.structures.pixel_grid import is_inside_image
from railpath.structures.scene import Rails, Scene, View

CHECKED_FRAME_COUNT = 5
MAX_OVERHEAD_TAPER = 2.0
"""In the overhead view, the ratio of a track's largest to its smallest gauge in pixels is below this."""
MIN_CAB_TAPER = 4.0
"""In the cab view, that ratio is above this."""


@dataclass
class ViewCheck:
    """Checks the view on the first `CHECKED_FRAME_COUNT` records of a run."""

    view: View
    scenes: list[Scene] = field(default_factory=list)

    def add_record(self, record: str) -> None:
        if len(self.scenes) < CHECKED_FRAME_COUNT:
            self.scenes.append(Scene.from_dict(json.loads(record)))

    def suggest_view(self, inputs: list[FrameSource]) -> View | None:
        """Returns the other view if most scenes contradict this one, and the other model's scenes match its own."""
        scenes_with_tracks = [scene for scene in self.scenes if scene.tracks]
        if not scenes_with_tracks or mean(map(_matches_view, scenes_with_tracks)) > 0.5:
            return None
        frames = list(islice(chain.from_iterable(map(_read_first_frames, inputs)), CHECKED_FRAME_COUNT))
        if not frames:
            return None
        other_view: View = "cab" if self.view == "overhead" else "overhead"
        scenes = map(Detector(other_view).detect_frame, frames)
        return other_view if mean(map(_matches_view, scenes)) > 0.5 else None


def _read_first_frames(source: FrameSource) -> Iterator[Frame]:
    """Yields nothing for a stream, which is not reopened. Read errors have already been reported."""
    if source.is_on_disk:
        with suppress(InputError):
            yield from islice(source.read_frames(), CHECKED_FRAME_COUNT)


def _compute_taper(rails: Rails) -> float:
    gauges_px = compute_norms(rails.right - rails.left)
    return float(gauges_px.max() / max(gauges_px.min(), 1))


def _matches_view(scene: Scene) -> bool:
    """Returns True if rails converge in the cab view, or are parallel and span the image in the overhead view."""
    if scene.view == "cab":
        return any(_compute_taper(track) > MIN_CAB_TAPER for track in scene.tracks)
    size = (scene.width, scene.height)
    margin_px = 0.05 * min(size)
    return any(
        _compute_taper(track) < MAX_OVERHEAD_TAPER
        and not is_inside_image(track.center[[0, -1]], size, -margin_px).any()
        for track in scene.tracks
    )
