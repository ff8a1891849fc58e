"""Processes the inputs of a batch, in the main process or on a Ray worker."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from railpath.applications.batch.outputs import BatchItem, open_drawing_writer
from railpath.applications.batch.provenance import PROVENANCE_KEY, compute_input_digest
from railpath.errors import InputError
from railpath.inference.detector import Detector
from railpath.io.drawing import draw_scene
from railpath.io.formats.records import format_record
from railpath.io.memory import OUT_OF_MEMORY_MESSAGE, is_out_of_memory
from railpath.io.sources.fingerprint import FINGERPRINT_KEY, compute_fingerprint
from railpath.io.sources.frame_source import FrameSource
from railpath.io.sources.frames import Frame
from railpath.structures.scene import Scene

Result = str | InputError
"""A frame's record as a JSON line, or the error that ended an input."""


@dataclass(frozen=True)
class BatchWorker:
    detector_arguments: dict[str, Any]
    steady: bool = True
    create_checker: Callable[[FrameSource], Callable[[Scene], Scene]] | None = None
    """For an input, returns the function that adds the warning to each of its scenes."""
    option_digests: dict[str, str] | None = None
    """If given, each record gets its provenance."""

    def process_items(self, detector: Detector, items: list[BatchItem]) -> Generator[Result]:
        """Yields the results in order. An input that is unreadable or exhausts the memory does not end the batch."""
        pending_items = deque(items)
        while pending_items:
            try:
                for detections in detector.track_sources([source for source, _ in pending_items], self.steady):
                    yield from self._process_item(pending_items[0], detections)
                    pending_items.popleft()
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
            else:
                return
            # The exception has ended the prefetching, which the next iteration restarts with the memory released.
            source, _ = pending_items.popleft()
            yield InputError(f"{source}: {OUT_OF_MEMORY_MESSAGE}; use a lower resolution, or free some memory")

    def _process_item(self, item: BatchItem, detections: Iterable[tuple[Frame, Scene]]) -> Iterator[Result]:
        source, drawing_path = item
        extra: dict[str, Any] = {}
        if self.option_digests is not None:
            extra[PROVENANCE_KEY] = {"input": compute_input_digest(source), "options": self.option_digests}
        try:
            check_scene = self.create_checker(source) if self.create_checker else None
            with open_drawing_writer(drawing_path) as write_drawing:
                for frame, scene in detections:
                    if source.kind != "live":
                        extra[FINGERPRINT_KEY] = compute_fingerprint(frame.get_smallest_image())
                    scene = check_scene(scene) if check_scene else scene
                    write_drawing(frame, partial(draw_scene, scene))
                    yield format_record(replace(scene, extra=scene.extra | extra))
        except InputError as error:
            yield error
