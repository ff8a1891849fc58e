"""The interface between the detector and a model: from a frame to a scene."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from railpath.errors import UsageError
from railpath.geometry.camera import Camera
from railpath.geometry.resizing import compute_input_size
from railpath.inference import slicer
from railpath.inference.backends import Backend
from railpath.inference.model_file import ModelMetadata
from railpath.inference.registry import MODEL_SPECS, Settings, resolve_settings
from railpath.io.sources.frames import Frame
from railpath.structures.arrays import Image, Size
from railpath.structures.maps import Maps
from railpath.structures.scene import Scene


@dataclass
class StreamState:
    """What is known of one source before its next frame is processed."""

    metres_per_px: float | None = None
    """From a georeference."""
    gauge_px: float | None = None
    """In frame pixels: of the last detected tracks, or estimated from the drone's altitude."""
    camera: Camera | None = None
    last_scene: Scene | None = None
    """The last scene that had tracks."""
    missed_count: int = 0
    """The number of frames without tracks since `last`."""
    frame_count: int = 0
    """The number of frames processed."""
    off_route_gauges: float = 0.0
    """In the cab view, `measure_off_route_gauges` of the last frame, if the model predicts route area."""
    skipped_rows: int = 0
    """In the cab view, the top rows of the network's input that lie above the horizon of earlier frames."""


@dataclass
class Predictor(ABC):
    metadata: ModelMetadata
    """Of the bundle's primary network."""
    settings: Settings
    backends: Mapping[str, Backend]
    """By role. The roles that are present decide which passes run."""

    def get_input_size(self, frame: Frame, zoom: float = 1.0) -> Size:
        return compute_input_size(frame.size, round(self.metadata.input_pixels * zoom**2), self.metadata.multiple)

    def prepare_image(self, frame: Frame) -> Image:
        """Returns the frame at the size that the first pass reads. The frame caches it, so readers can prefetch it."""
        return frame.get_image(self.get_input_size(frame))

    def precompile_shapes(self, frame: Frame) -> None:
        """Starts compiling the networks in the background, for frames like this one."""
        self.backends[self.metadata.role].precompile_size(self.get_input_size(frame))

    def predict_maps(self, role: str, images: Iterable[Image]) -> Iterator[Maps]:
        """Yields the maps of each image. With `role` bound, this is a `slicer.Network`."""
        return (Maps(**outputs) for outputs in slicer.run_batches(self.backends[role], images))

    @abstractmethod
    def predict_scene(self, frame: Frame, state: StreamState) -> Scene:
        """Returns the scene at any resolution, and updates `state`."""


def create_predictor(
    metadata: ModelMetadata,
    overrides: Mapping[str, Any],
    backend: Backend,
    other_backends: Mapping[str, Backend] = {},
) -> Predictor:
    """Creates the predictor of a primary network, with its stored decoding settings changed by `overrides`."""
    spec = MODEL_SPECS[metadata.model]
    if spec.predictors is None:
        advice = "give it with --blades, not --model" if metadata.role == "blades" else "give the bundle that holds it"
        raise UsageError(f"a {metadata.model} model finds no tracks by itself; {advice}")
    stored = {name: value for name, value in metadata.settings.items() if name in spec.decoding_settings}
    settings = resolve_settings(spec.decoding_settings, stored, overrides)
    return resolve_name(spec.predictors[metadata.view])(metadata, settings, {**other_backends, metadata.role: backend})
