"""Runs the blade networks on a cab scene."""

import math
import threading
from functools import cache, partial

from railpath.geometry.blade_crop import SIZE, BladeCrop
from railpath.geometry.resizing import compute_input_size, halve_size
from railpath.geometry.switches import clear_set_route
from railpath.inference import backends
from railpath.inference.bundle import ModelBundle
from railpath.io.sources.frames import Frame
from railpath.postprocessing.blades import (
    MAX_BRANCH_LOG_ODDS,
    MAX_OFF_ROUTE_GAUGES,
    compute_branch_log_odds,
    needs_blade_search,
    read_blades,
)
from railpath.structures.scene import Scene, Switch

SEARCH_PIXELS = 512 * 288
"""The blade search reads the frame halved until it is at most 3.5 times as wide as an image of this area."""
SEARCH_GAUGE_FRACTION = 0.03
"""The search ends where the gauge is this fraction of the square root of the image area: 22 px at 960×540."""


class SwitchReader:
    """Threads may share it. Its networks are too small to gain from more threads or a GPU."""

    def __init__(self, bundle: ModelBundle, engine: backends.EngineName | None = None) -> None:
        self._backends = {
            role: backends.defer_backend(cache(partial(bundle.create_backend, role, engine, threads=1)))
            for role in {"blades", "blade-search"}.intersection(bundle.roles)
        }
        self._get_lock = backends.make_process_local(threading.Lock)

    def precompile_networks(self) -> None:
        """Starts compiling in the background, so that the first switch does not wait for it."""
        with self._get_lock():
            for backend in self._backends.values():
                backend.precompile_size(SIZE)

    def read_still(self, frame: Frame, scene: Scene, off_route_gauges: float) -> Scene:
        """Returns `scene` with its switches read and `set` decided from this frame alone."""
        scene = self.read_switches(scene, frame)
        if off_route_gauges > MAX_OFF_ROUTE_GAUGES:
            return clear_set_route(scene)
        if needs_blade_search(scene) and self.search_blades(scene, frame, off_route_gauges) > MAX_BRANCH_LOG_ODDS:
            return clear_set_route(scene)
        return scene

    def read_switches(self, scene: Scene, frame: Frame, switches: list[Switch] | None = None) -> Scene:
        """Returns `scene`, in frame pixels, with `switches` (by default all) read and the set route first."""
        with self._get_lock():
            return read_blades(
                scene, lambda crop: self._backends["blades"].run_image(crop.crop_image(frame.pixels)), switches
            )

    def search_blades(self, scene: Scene, frame: Frame, off_route_gauges: float) -> float:
        """Returns the log odds that the first route passes a facing switch whose branch was not detected."""
        # This is the size that the cab predictor has already converted.
        image = frame.get_image(halve_size(frame.size, compute_input_size(frame.size, SEARCH_PIXELS), 3.5))
        crop = BladeCrop.along_route(scene.paths[0], SEARCH_GAUGE_FRACTION * math.sqrt(scene.width * scene.height))
        with self._get_lock():
            outputs = self._backends["blade-search"].run_image(crop.crop_image(image, image.shape[1] / scene.width))
        return compute_branch_log_odds(outputs["setting"], off_route_gauges)
