"""Tracks facing switches from frame to frame, and accumulates the evidence from their blades."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from railpath.geometry.switches import (
    are_tips_visible,
    clear_set_route,
    find_divergence_row,
    get_other_branch,
    mark_set_route,
    sample_centers,
    sample_gauges,
    select_paths,
)
from railpath.postprocessing.blades import MAX_BRANCH_LOG_ODDS, MIN_LOG_ODDS, classify_side, needs_blade_search
from railpath.structures.scene import Path, Scene, Switch
from railpath.tracking.association import associate_detections
from railpath.tracking.line_tracker import MAX_AGE_S, MIN_HIT_COUNT

MAX_LOG_DISTANCE_RATIO = 0.6
"""Between two detections of one switch."""
EVIDENCE_TIME_CONSTANT_S = 0.3
"""Evidence decays, so that a switch that is thrown in view changes its reading."""
EFFECTIVE_SAMPLE_COUNT = 2.0
"""The frames within that time are correlated, and together count as this many."""
SEARCH_INTERVAL_S = 0.09
PASSED_GAUGES = 0.25
"""An undetected switch is behind the camera once its routes enter the image this far apart."""


@dataclass(eq=False)
class SwitchHistory:
    switch: Switch
    """Its `evidence` is the accumulated value."""
    path_ids: list[int]
    log_gauge: float
    """Of the gauge in pixels where its routes diverge. This measures its distance even if the toe is out of view."""
    time_s: float
    hit_count: int
    is_held: bool = False
    """Its side was read and its tips have left the image, so further readings are ignored."""


@dataclass
class SwitchTracker:
    histories: list[SwitchHistory] = field(default_factory=list)
    ids: Iterator[int] = field(default_factory=count)
    first_path_id: int | None = None
    """Of the last frame's first route. None at the start of a video and after a cut."""
    branch_log_odds: float = 0.0
    """Of a missed branch on the first route, as an exponential moving average."""
    search_time_s: float = -math.inf
    """Of the last blade search."""

    def reset(self) -> None:
        self.search_time_s = -math.inf
        self.histories = []
        self.first_path_id = None

    def is_held(self, scene: Scene, switch: Switch) -> bool:
        """Returns True if `switch`, a detection in the next frame, continues a held one and so needs no reading."""
        held = [history for history in self._get_recent_histories(scene) if history.is_held]
        if not held or are_tips_visible(scene, switch):
            return False
        detection = self._create_history(scene, switch)
        return any(_compute_cost(detection, history) < MAX_LOG_DISTANCE_RATIO for history in held)

    def update(self, scene: Scene, missed_paths: list[Path]) -> Scene:
        """Returns `scene` with only its confirmed switches, each set according to the accumulated evidence.

        Args:
            scene: The next frame, whose routes have their persistent ids.
            missed_paths: Routes of earlier frames that this one lacks.
        """
        detected = [self._create_history(scene, switch) for switch in scene.switches]
        histories = self._get_recent_histories(scene)
        matches, missed = associate_detections(detected, histories, _compute_cost, MAX_LOG_DISTANCE_RATIO)
        for detection, history in zip(detected, matches):
            if history:
                _accumulate_evidence(detection, history, scene)
            else:
                detection.switch.id = next(self.ids)
        self.histories = detected + missed

        scene = replace(scene, switches=[history.switch for history in detected])
        for history in missed:
            scene = _restore_switch(scene, history, missed_paths)
        # Until the blades are read, the first route stays first.
        order = sorted(range(len(scene.paths)), key=lambda index: scene.paths[index].id != self.first_path_id)
        unconfirmed = [history.switch for history in detected if history.hit_count < MIN_HIT_COUNT]
        for switch in unconfirmed:
            first_index = next((index for index in order if index in switch.paths), switch.paths[0])
            other_branch = get_other_branch(scene, switch, first_index)
            order = [index for index in order if index not in other_branch]
        scene = mark_set_route(select_paths(scene, order))
        if scene.paths:
            self.first_path_id = scene.paths[0].id
        # These switches are not reported, but the first route may pass through them.
        unread = [history for history in missed if history.hit_count >= MIN_HIT_COUNT and not history.switch.set]
        if unconfirmed or any(self.first_path_id in history.path_ids for history in unread):
            return clear_set_route(scene)
        return scene

    def verify_set_route(self, scene: Scene, search_blades: Callable[[], float]) -> Scene:
        """Returns the result of `update` with no set route if the recent frames suggest a missed branch.

        `search_blades` returns this frame's log odds of one. It is called at most once in `SEARCH_INTERVAL_S`.
        """
        if not needs_blade_search(scene):
            self.search_time_s = -math.inf
            return scene
        elapsed_s = (scene.time or 0.0) - self.search_time_s
        if elapsed_s >= SEARCH_INTERVAL_S:
            decay = math.exp(-elapsed_s / EVIDENCE_TIME_CONSTANT_S)
            self.branch_log_odds = decay * self.branch_log_odds + (1 - decay) * search_blades()
            self.search_time_s = scene.time or 0.0
        return clear_set_route(scene) if self.branch_log_odds > MAX_BRANCH_LOG_ODDS else scene

    def _get_recent_histories(self, scene: Scene) -> list[SwitchHistory]:
        return [history for history in self.histories if 0 <= (scene.time or 0.0) - history.time_s <= MAX_AGE_S]

    def _create_history(self, scene: Scene, switch: Switch) -> SwitchHistory:
        paths = [scene.paths[index] for index in switch.paths]
        gauge_px = sample_gauges(paths[0], np.array([find_divergence_row(paths)])).item()
        # No earlier frame can contradict a switch in the first one.
        hit_count = MIN_HIT_COUNT if self.first_path_id is None else 1
        path_ids = [path.id for path in paths]
        return SwitchHistory(replace(switch), path_ids, math.log(gauge_px), scene.time or 0.0, hit_count)


def _compute_cost(detection: SwitchHistory, history: SwitchHistory) -> float:
    return abs(detection.log_gauge - history.log_gauge)


def _accumulate_evidence(detection: SwitchHistory, history: SwitchHistory, scene: Scene) -> None:
    """Gives `detection` the id of `history`, and the evidence of both."""
    detection.hit_count = history.hit_count + 1
    switch = detection.switch
    previous = history.switch
    switch.id = previous.id
    detection.is_held = bool(previous.set) and not are_tips_visible(scene, switch)
    if detection.is_held:
        # The heel of a blade carries little evidence, and no switch is thrown under a train.
        switch.evidence = previous.evidence
        switch.set = previous.set
        return
    decay = math.exp((history.time_s - detection.time_s) / EVIDENCE_TIME_CONSTANT_S)
    switch.evidence = decay * previous.evidence + (1 - decay) * EFFECTIVE_SAMPLE_COUNT * switch.evidence
    counter_evidence = -switch.evidence if previous.set == "right" else switch.evidence
    switch.set = classify_side(switch.evidence) or (previous.set if counter_evidence < MIN_LOG_ODDS / 2 else None)


def _restore_switch(scene: Scene, history: SwitchHistory, missed_paths: list[Path]) -> Scene:
    """Returns `scene` with an undetected switch that was read and is still ahead, and with its missing routes."""
    if history.switch.set is None or history.hit_count < MIN_HIT_COUNT:
        return scene
    detected_ids = {path.id for path in scene.paths}
    missing = [path for path in missed_paths if path.id in history.path_ids and path.id not in detected_ids]
    paths = scene.paths + [replace(path, carried=True) for path in missing]
    indices = [index for index, path in enumerate(paths) if path.id in history.path_ids]
    if not missing or len(indices) < 2:
        return scene
    bottom_row = np.array([min(paths[index].left[0, 1] for index in indices)])
    separation_px = np.ptp(sample_centers([paths[index] for index in indices], bottom_row))
    if separation_px > PASSED_GAUGES * sample_gauges(paths[indices[0]], bottom_row).item():
        return scene
    switches = [*scene.switches, replace(history.switch, paths=indices)]
    return replace(scene, paths=paths, switches=sorted(switches, key=lambda switch: -switch.point[1]))
