"""Find railway tracks, switches and routes in pictures from a cab or a drone."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from railpath.bindings import IMPLEMENTATIONS
from railpath.errors import InputError, RailpathError, UsageError

if TYPE_CHECKING:
    from railpath.applications.follow.follower import Follower
    from railpath.applications.inspection.api import inspect_tracks as inspect_tracks
    from railpath.applications.mapping.mapper import map_tracks as map_tracks
    from railpath.applications.mapping.track_map import TrackMap as TrackMap
    from railpath.applications.review.events import Event
    from railpath.applications.review.page import write_review
    from railpath.applications.review.ride import find_events
    from railpath.applications.warning.lookout import Lookout, check_clearance
    from railpath.applications.warning.objects import ObjectDetector
    from railpath.geometry.camera import Camera, Mount
    from railpath.geometry.lens import Lens
    from railpath.inference.detector import Detector
    from railpath.labels.reading import read_labels
    from railpath.structures.scene import Junction, Path, Scene, Switch, Track

__all__ = [
    "Camera",
    "Detector",
    "Event",
    "Follower",
    "InputError",
    "Junction",
    "Lens",
    "Lookout",
    "Mount",
    "ObjectDetector",
    "Path",
    "RailpathError",
    "Scene",
    "Switch",
    "Track",
    "UsageError",
    "check_clearance",
    "find_events",
    "read_labels",
    "write_review",
]
_MODULES = {
    # TrackMap, map_tracks and inspect_tracks need the map extra, so `import *` omits them.
    "Camera": "geometry.camera",
    "Detector": "inference.detector",
    "Event": "applications.review.events",
    "Follower": "applications.follow.follower",
    "Junction": "structures.scene",
    "Lens": "geometry.lens",
    "Lookout": "applications.warning.lookout",
    "Mount": "geometry.camera",
    "ObjectDetector": "applications.warning.objects",
    "Path": "structures.scene",
    "Scene": "structures.scene",
    "Switch": "structures.scene",
    "Track": "structures.scene",
    "TrackMap": "applications.mapping.track_map",
    "check_clearance": "applications.warning.lookout",
    "find_events": "applications.review.ride",
    "inspect_tracks": "applications.inspection.api",
    "map_tracks": "applications.mapping.mapper",
    "read_labels": "labels.reading",
    "write_review": "applications.review.page",
}

IMPLEMENTATIONS.update(
    {
        "Camera.load": "railpath.io.formats.cameras:read_camera",
        "Camera.measure": "railpath.geometry.route_metrics:measure_scene",
        "Camera.save": "railpath.io.formats.cameras:write_camera",
        "Scene.draw": "railpath.io.drawing:draw_on_input",
    }
)
# ONNX Runtime creates its telemetry store and device id at import, and several libraries import it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `railpath --help` does not load NumPy and OpenCV.
    if name not in _MODULES:
        raise AttributeError(f"module 'railpath' has no attribute {name!r}")
    return getattr(import_module(f"railpath.{_MODULES[name]}"), name)
