"""Gives scenes access to their frames, with bounded memory."""

import os
import weakref
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from railpath.errors import UsageError
from railpath.io.sources.frames import Frame, create_array_frame, create_still_frame
from railpath.io.sources.images import ImageInput, to_rgb
from railpath.structures.arrays import Image
from railpath.structures.scene import Scene

MAX_RETAINED_FRAMES = 32


@dataclass
class _FrameHandle:
    frame: Frame | None

    def __call__(self) -> Image:
        if not self.frame:
            raise UsageError(f"only the latest {MAX_RETAINED_FRAMES} scenes keep their image; read it as each arrives")
        return self.frame.pixels


class RecentFrames:
    """Only the latest `MAX_RETAINED_FRAMES` scenes retain their frames, so that a list of all scenes stays small."""

    def __init__(self) -> None:
        # The references are weak, so that a frame is freed with its scene and the next one reuses the memory.
        self._handles: deque[weakref.ref[_FrameHandle]] = deque()

    def attach_frame(self, scene: Scene, frame: Frame) -> Scene:
        """Makes `scene.image` read `frame`, and returns `scene`."""
        scene.read_image = handle = _FrameHandle(frame)
        self._handles.append(weakref.ref(handle))
        if len(self._handles) > MAX_RETAINED_FRAMES and (oldest := self._handles.popleft()()):
            oldest.frame = None
        return scene


def create_frame(image: ImageInput) -> Frame:
    if isinstance(image, str | os.PathLike):
        return create_still_frame(Path(image))
    return create_array_frame(to_rgb(image))
