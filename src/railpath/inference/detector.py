"""The detector: from a frame to a `Scene`."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from railpath.concurrency import prefetch_items
from railpath.errors import InputError, UsageError
from railpath.geometry.camera import Camera
from railpath.geometry.smoothing import load_banded_solver
from railpath.inference import backends
from railpath.inference.bundle import DEFAULT_MODEL, load_bundle
from railpath.inference.model_file import SURVEY_MODEL
from railpath.inference.overhead_predictor import STANDARD_RAIL_SPACING_M, OverheadPredictor
from railpath.inference.predictor import StreamState, create_predictor
from railpath.inference.recent_frames import RecentFrames, create_frame
from railpath.inference.registry import MODEL_SPECS
from railpath.inference.switch_reader import SwitchReader
from railpath.inference.tracker import CAB_WORKER_COUNT, Tracker
from railpath.io.ground_scale import read_ground_scale
from railpath.io.sources.frame_source import FrameSource, resolve_sources
from railpath.io.sources.frames import Frame
from railpath.io.sources.images import ImageInput
from railpath.structures.arrays import Image
from railpath.structures.centerline import Centerline
from railpath.structures.scene import Scene, View


class Detector:
    """Finds tracks in images from one view.

    Threads may share a detector, which serializes their calls. It can be pickled, and used after a fork.

    Args:
        view: "cab" or "overhead". Required only if `model` serves both, as the default does.
        model: "compact", "tpenet", "dwpis", or the directory or `model.onnx` that `railpath train` wrote.
        blades: In the cab view, a file from `railpath train --model blades` to replace the model's blade classifier.
        camera: In the cab view, adds metres to tracks and routes. Its mount determines the train's own track.
        settings: The model's settings, such as `{"correction": False}` for tpenet.
        device: "cpu" or "cuda".
        engine: "openvino" or "onnxruntime"; by default OpenVINO if it is installed.
        threads: The number of inference threads; by default all cores.

    Example:
        >>> scene = Detector("cab")("photo.jpg")
    """

    def __init__(
        self,
        view: View | None = None,
        model: str | Path = DEFAULT_MODEL,
        *,
        blades: str | Path = "blades",
        camera: Camera | None = None,
        settings: Mapping[str, Any] = {},
        device: str = "cpu",
        engine: backends.EngineName | None = None,
        threads: int | None = None,
    ) -> None:
        self.bundle = load_bundle(model, view, blades)
        self.view = self.bundle.view
        if camera and self.view != "cab":
            raise UsageError("a camera gives metres in the cab view only; from the air, `railpath map` does")
        self.camera = camera
        self._factory = partial(
            Detector,
            view,
            _make_absolute(model),
            blades=_make_absolute(blades),
            camera=camera,
            settings=dict(settings),
            device=device,
            engine=engine,
            threads=threads,
        )
        create_backend = partial(self.bundle.create_backend, engine=engine, device=device, threads=threads)
        primary_role, *other_roles = self.bundle.roles
        self.metadata = self.bundle.read_network(primary_role)[1]
        lazy_backends = {role: backends.defer_backend(cache(partial(create_backend, role))) for role in other_roles}
        self._predictor = create_predictor(self.metadata, settings, create_backend(primary_role), lazy_backends)
        self._switch_reader = SwitchReader(self.bundle, engine)
        self._recent_frames = RecentFrames()
        self._get_lock = backends.make_process_local(threading.Lock)
        self._is_compiled = False

    def __reduce__(self) -> tuple:
        return self._factory, ()

    def __call__(self, image: ImageInput) -> Scene:
        """Returns the scene in `image`: an RGB array, a PIL image or an image file."""
        frame = create_frame(image)
        scene = self.detect_frame(frame)
        return self._recent_frames.attach_frame(self.camera.measure(scene) if self.camera else scene, frame)

    def tracker(self, *, steady: bool = True) -> Tracker:
        """Returns a callable for the frames of one video that the caller decodes. `steady` is as for `stream`."""
        return Tracker(self.predict_scene, self._predictor, self._switch_reader, self.camera, steady)

    def stream(
        self, source: str | int | os.PathLike[str], *, steady: bool = True, topic: str | None = None
    ) -> Iterator[Scene]:
        """Yields a scene for each frame, with the frame as `scene.image`.

        Args:
            source: An image, video, bag or directory; or a camera's index or a URL, which give their newest frames.
            steady: Whether tracks in video keep their ids and are smoothed over time.
            topic: The image topic, for a bag that has several.
        """
        for results in self.track_sources(resolve_sources(source, topic), steady):
            yield from (scene for _, scene in results)

    def extract_centerlines(self, image: Image, gauge_px: float) -> list[Centerline]:
        """Returns the unlinked segments in an overhead RGB `image` of any size, whose gauge is about `gauge_px`."""
        if not isinstance(self._predictor, OverheadPredictor):
            raise UsageError("centerlines need a compact model for the overhead view")
        with self._get_lock():
            return self._predictor.extract_centerlines(image, gauge_px)

    def read_sources(self, sources: list[FrameSource]) -> Iterator[Iterable[Frame]]:
        """Yields the frames of each source. The next few stills are decoded in the background."""

        def open_source(source: FrameSource) -> Iterable[Frame]:
            if source.kind == "still":
                # The error is raised again when the consumer reaches this source.
                with suppress(InputError):
                    return [self._preload_frame(frame) for frame in source.read_frames()]
            return self.read_frames(source)

        return prefetch_items(map(open_source, sources))

    def read_frames(self, source: FrameSource) -> Iterator[Frame]:
        """Yields frames, which are decoded and resized in the background. Live frames must not wait in a queue."""
        if source.kind in ("still", "live"):
            return source.read_frames()
        return prefetch_items(map(self._preload_frame, source.read_frames()))

    def track_frames(self, frames: Iterable[Frame], steady: bool = True) -> Iterator[tuple[Frame, Scene]]:
        """Yields each frame of one source with its scene."""
        return self.tracker(steady=steady).track_frames(frames)

    def track_sources(self, sources: list[FrameSource], steady: bool = True) -> Iterator[Iterator[tuple[Frame, Scene]]]:
        """Yields what `watch` returns for each source."""
        for source, frames in zip(sources, self.read_sources(sources)):
            tracker = self.tracker(steady=steady)
            tracker.is_live = source.kind == "live"
            if source.kind in ("video", "bag") and self._worker_detectors:
                workers = [worker.predict_scene for worker in self._worker_detectors]
                yield tracker.track_frames_in_parallel(source.read_frames(), workers)
            else:
                yield tracker.track_frames(frames)

    def detect_frame(self, frame: Frame) -> Scene:
        """Returns the scene in one frame by itself, without metres."""
        return self._switch_reader.read_still(frame, *self.predict_scene(frame))

    def predict_scene(self, frame: Frame, state: StreamState | None = None) -> tuple[Scene, float]:
        """Returns the scene in frame pixels before any blade is read, and its `off_route_gauges`.

        `state` is None for a still.
        """
        state = state or self._create_still_state(frame)
        with self._get_lock():
            if not self._is_compiled:
                self._predictor.precompile_shapes(frame)
                self._switch_reader.precompile_networks()
                # SciPy is imported while the networks compile.
                load_banded_solver()
                self._is_compiled = True
            scene = self._predictor.predict_scene(frame, state).resized(*frame.size)
        scene.bundle = self.bundle
        scene.source = frame.source
        scene.frame = frame.index
        scene.time = frame.time
        return scene, state.off_route_gauges

    @cached_property
    def _worker_detectors(self) -> list[Detector]:
        """Detectors that divide the threads. The overhead view has none, since each frame depends on the last."""
        threads = self._factory.keywords["threads"] or backends.count_cores()
        if self.view != "cab" or self._factory.keywords["device"] != "cpu" or threads < CAB_WORKER_COUNT:
            return []
        workers = [self._factory(threads=threads // CAB_WORKER_COUNT) for _ in range(CAB_WORKER_COUNT)]
        for worker in workers:
            worker._switch_reader = self._switch_reader
        return workers

    def _preload_frame(self, frame: Frame) -> Frame:
        self._predictor.prepare_image(frame)
        return frame

    def _create_still_state(self, frame: Frame) -> StreamState:
        is_file = frame.time is None and frame.source and Path(frame.source).is_file()
        scale = read_ground_scale(Path(str(frame.source))) if self.view == "overhead" and is_file else None
        if scale is None:
            return StreamState(camera=self.camera)
        if scale.source == "dji":
            # A drone reports its height above the take-off point, which may differ much from that above the track.
            return StreamState(gauge_px=STANDARD_RAIL_SPACING_M / scale.metres_per_px)
        return StreamState(metres_per_px=scale.metres_per_px)


def _make_absolute(model: str | Path) -> str | Path:
    """Returns a reference that stays valid in another working directory. A shipped name is valid on any machine."""
    return model if model in (*MODEL_SPECS, SURVEY_MODEL) else Path(model).absolute()
