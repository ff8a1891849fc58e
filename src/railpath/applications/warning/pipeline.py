"""The warning as `railpath detect` runs it: from the command's options to one checker for each input."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from railpath.applications.warning.lookout import Lookout
from railpath.applications.warning.objects import ObjectDetector
from railpath.io.formats.boxes import BoxFile
from railpath.io.sources.frame_source import FrameSource
from railpath.io.sources.odometry import read_speed_log
from railpath.structures.scene import Scene


@dataclass(frozen=True)
class WarningPipeline:
    """Holds only options, so it can be sent to a Ray worker."""

    lookout_arguments: dict[str, Any] = field(default_factory=dict)
    boxes: BoxFile | None = None
    object_model_directory: Path | None = None
    device: str = "cpu"
    speed_m_s: float | None = None
    """By default a bag's odometry gives it, or else it is measured from the video."""

    def load_object_detector(self) -> ObjectDetector | None:
        directory = self.object_model_directory
        return _load_object_detector(directory, self.device) if directory else None

    def create_checker(self, source: FrameSource) -> Callable[[Scene], Scene]:
        """Returns the function that adds obstacles and the warning to each scene of `source`."""
        lookout = Lookout(**self.lookout_arguments, find_objects=self.load_object_detector(), device=self.device)
        speed_log = read_speed_log(source) if self.speed_m_s is None else None

        def check_scene(scene: Scene) -> Scene:
            boxes = self.boxes.get_obstacles(scene) if self.boxes else None
            speed_m_s = speed_log(scene.time) if speed_log and scene.time is not None else self.speed_m_s
            return lookout(scene, boxes, speed_m_s=speed_m_s)

        return check_scene


@cache
def _load_object_detector(directory: Path, device: str) -> ObjectDetector:
    return ObjectDetector(directory, device=device)
