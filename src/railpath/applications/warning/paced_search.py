"""Runs a search that is slower than the rails, and reuses its latest result in between."""

import math
from collections.abc import Callable
from concurrent.futures import Future

from railpath.concurrency import submit_task
from railpath.structures.arrays import Image
from railpath.structures.scene import Scene


class PacedSearch[Result]:
    """In a recording, `search` runs whenever its last result is `min_interval_s` old.

    On a live source it runs in a thread, and starts on the current frame whenever it is idle.
    """

    def __init__(self, search: Callable[[Scene, Image], Result], min_interval_s: float = 0.0) -> None:
        self._search = search
        self._min_interval_s = min_interval_s
        self._running: Future[tuple[float, Result]] | None = None
        self._time_s = -math.inf
        self._result: Result | None = None

    def update_result(self, scene: Scene, image: Image) -> tuple[Result | None, float]:
        """Returns the latest result and the age of its frame in seconds, which is infinite before the first."""
        if scene.time is None:
            return self._search(scene, image), 0.0
        time_s = scene.time
        if scene.is_live:
            if self._running and self._running.done():
                self._time_s, self._result = self._running.result()
                self._running = None
            if not self._running:
                self._running = submit_task(lambda: (time_s, self._search(scene, image)))
        elif self._result is None or not 0 < time_s - self._time_s < self._min_interval_s:
            self._time_s, self._result = time_s, self._search(scene, image)
        return self._result, abs(time_s - self._time_s)
