"""Runs a detector over the frames of one video: prediction, blade reading, smoothing and metres."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count, cycle

from railpath.concurrency import prefetch_items
from railpath.geometry.camera import Camera
from railpath.geometry.route_metrics import SmoothedMeasurer
from railpath.geometry.switches import clear_set_route
from railpath.inference.predictor import Predictor, StreamState
from railpath.inference.recent_frames import RecentFrames, create_frame
from railpath.inference.switch_reader import SwitchReader
from railpath.io.sources.frames import Frame
from railpath.io.sources.images import ImageInput
from railpath.postprocessing.blades import MAX_OFF_ROUTE_GAUGES
from railpath.structures.scene import Scene
from railpath.tracking.smoother import TemporalSmoother

PredictScene = Callable[[Frame, StreamState | None], tuple[Scene, float]]
"""As `Detector.predict_scene`."""

CAB_WORKER_COUNT = 2
"""Cab frames alternate between this many `StreamState`s, so that results are equal with and without parallelism."""


class Tracker:
    """Takes the frames of one video in order. Create it with `Detector.tracker`."""

    def __init__(
        self,
        predict_scene: PredictScene,
        predictor: Predictor,
        switch_reader: SwitchReader,
        camera: Camera | None,
        steady: bool,
    ) -> None:
        self.is_live = False
        """Copied to each scene."""
        self._predict_scene = predict_scene
        self._predictor = predictor
        self._switch_reader = switch_reader
        self._smoother = TemporalSmoother() if steady else None
        self._measure_scene = SmoothedMeasurer(camera) if camera else None
        state_count = CAB_WORKER_COUNT if predictor.metadata.view == "cab" else 1
        self._states = cycle([StreamState(camera=camera) for _ in range(state_count)])
        self._indices = count()
        self._recent_frames = RecentFrames()

    def __call__(self, image: ImageInput, time_s: float) -> Scene:
        """Returns the scene in `image` (an RGB array, a PIL image or a file), taken at `time_s` on any clock."""
        frame = create_frame(image)
        frame.index = next(self._indices)
        frame.time = float(time_s)
        return self.track_frame(frame)

    def track_frame(self, frame: Frame) -> Scene:
        state = None if frame.time is None else next(self._states)
        return self._finish_scene(frame, *self._predict_scene(frame, state))

    def track_frames(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Scene]]:
        return ((frame, self.track_frame(frame)) for frame in frames)

    def track_frames_in_parallel(
        self, frames: Iterable[Frame], workers: Sequence[PredictScene]
    ) -> Iterator[tuple[Frame, Scene]]:
        """As `track_frames`. One worker's network runs while another holds the GIL to decode its maps."""
        with ExitStack() as stack:
            executors = [stack.enter_context(ThreadPoolExecutor(1)) for _ in workers]
            futures = (
                (frame, executor.submit(worker, frame, state))
                for frame, executor, worker, state in zip(frames, cycle(executors), cycle(workers), self._states)
            )
            for frame, future in prefetch_items(futures):
                yield frame, self._finish_scene(frame, *future.result())

    def _finish_scene(self, frame: Frame, scene: Scene, off_route_gauges: float) -> Scene:
        reader = self._switch_reader
        if self._smoother and frame.time is not None:
            switch_tracker = self._smoother.switch_tracker
            switches = [switch for switch in scene.switches if not switch_tracker.is_held(scene, switch)]
            scene = reader.read_switches(scene, frame, switches)
            scene = self._smoother.smooth_scene(scene, self._predictor.prepare_image(frame))
            scene = switch_tracker.verify_set_route(
                scene, partial(reader.search_blades, scene, frame, off_route_gauges)
            )
            if off_route_gauges > MAX_OFF_ROUTE_GAUGES:
                scene = clear_set_route(scene)
        else:
            scene = reader.read_still(frame, scene, off_route_gauges)
        if self._measure_scene:
            scene = self._measure_scene(scene)
        scene.is_live = self.is_live
        return self._recent_frames.attach_frame(scene, frame)
