"""Runs the obstruction network on strips, from the cab or from above."""

import threading
from functools import lru_cache

import cv2
import numpy as np

from railpath.geometry.route_strip import STRIP_SIZE
from railpath.inference.backends import Backend, make_process_local
from railpath.inference.bundle import ModelBundle, load_bundle
from railpath.models.obstructions.channels import CAB_OBSTRUCTION, OVERHEAD_CHANNELS
from railpath.structures.arrays import Image
from railpath.structures.scene import View

ROLE = "obstructions"
OVERHEAD_WINDOW_SIZE = (112, 224)
"""Width and height of an overhead strip, at 0.1 m a pixel, with the track upright in its center."""

_get_lock = make_process_local(threading.Lock)


class ObstructionSegmenter:
    """Segments what lies on a track. All segmenters of one bundle share a loaded network, and their calls take turns.

    Args:
        view: Selects the output channels: one from the cab, and `OVERHEAD_CLASSES` from above.
        bundle: By default the shipped model.
        device: "cpu" or "cuda".
        threads: By default all cores.
    """

    def __init__(
        self, view: View, bundle: ModelBundle | None = None, device: str = "cpu", threads: int | None = None
    ) -> None:
        self._channels = OVERHEAD_CHANNELS if view == "overhead" else slice(CAB_OBSTRUCTION, CAB_OBSTRUCTION + 1)
        bundle = bundle or load_bundle(view=view)
        self._backend = _load_backend(bundle, bundle.files[ROLE].stat().st_mtime_ns, device, threads)

    def analyze(self, strip: Image) -> tuple[np.ndarray, np.ndarray]:
        """Returns probabilities (classes, H, W) at the size of `strip`, and unit-length features (24, 12, 384)."""
        with _get_lock():
            outputs = self._backend.run_image(cv2.resize(strip, STRIP_SIZE))
        size = (strip.shape[1], strip.shape[0])
        probabilities = np.array([cv2.resize(channel, size) for channel in outputs["probabilities"][self._channels]])
        features = outputs["features"].transpose(1, 2, 0)
        return probabilities, features / np.linalg.norm(features, axis=2, keepdims=True)


@lru_cache(maxsize=2)
def _load_backend(bundle: ModelBundle, _modified_ns: int, device: str, threads: int | None) -> Backend:
    return bundle.create_backend(ROLE, device=device, threads=threads)
