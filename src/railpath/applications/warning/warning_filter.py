"""One steady warning for a video, and obstacle ids that hold from frame to frame."""

from dataclasses import dataclass, replace
from itertools import count

from railpath.geometry.polylines import compute_norms
from railpath.structures.obstacle import Obstacle, WarningLevel
from railpath.tracking.association import associate_detections

CONFIRM_S = 0.1
"""The warning is stop once two searches have found the route fouled, the first at least this long ago."""
VOTING_S = 0.25
"""And it must be fouled in a third of the frames with obstacles that are at most this old."""
HOLD_S = 0.6
"""A stop, a caution and an obstacle's id outlast their cause by this long."""
MAX_MOVE_DIAGONALS = 1.5
"""Two boxes whose corners have moved by less than this in all are one obstacle."""
URGENCY: tuple[WarningLevel, ...] = ("none", "unknown", "caution", "stop")


@dataclass
class WarningState:
    time_s: float
    evidence_time_s: float
    """Of the frame in which its obstacles were found. Frames that reuse one search share it."""
    frame_level: WarningLevel
    """What the frame alone says."""
    level: WarningLevel
    nearest_m: float | None
    has_obstacles: bool


class WarningFilter:
    def __init__(self) -> None:
        self._history: list[WarningState] = []

    def update_warning(self, state: WarningState) -> WarningState:
        """Takes the state of the next frame, and returns the state whose `level` holds now."""
        history = self._history = [old for old in self._history if 0 <= state.time_s - old.time_s <= HOLD_S]
        is_stopped = any(old.level == "stop" for old in history)
        # Between slow frames there is no time to wait for a second detection.
        can_wait = bool(history) and state.time_s - history[-1].time_s <= VOTING_S
        history.append(state)
        if can_wait and not is_stopped:
            if confirmed := self._find_confirmed_stop(state.time_s):
                confirmed.level = "stop"
            elif state.frame_level == "stop":
                state.level = "caution"
        if state.frame_level == "unknown" and is_stopped and state.has_obstacles:
            # An obstacle that has come close enough to hide the whole route has not gone.
            state.level = "stop"
        held = [old for old in reversed(history) if old is state or old.level in ("stop", "caution")]
        return max(held, key=lambda old: URGENCY.index(old.level))

    def _find_confirmed_stop(self, time_s: float) -> WarningState | None:
        """Returns the latest state with a fouled route, if there have been enough of them."""
        fouled = [old for old in self._history if old.frame_level == "stop"]
        if len({old.evidence_time_s for old in fouled}) < 2 or time_s - fouled[0].time_s < CONFIRM_S - 1e-6:
            return None
        voters = [old for old in self._history if old.has_obstacles and time_s - old.time_s <= VOTING_S]
        return fouled[-1] if 3 * sum(old.frame_level == "stop" for old in voters) >= len(voters) > 0 else None


class ObstacleTracker:
    def __init__(self) -> None:
        self._ids = count()
        self._history: list[tuple[float, Obstacle]] = []

    def assign_ids(self, obstacles: list[Obstacle], time_s: float) -> list[Obstacle]:
        """Returns `obstacles`, each with an id. Ids from the caller's own tracker are kept."""
        history = [entry for entry in self._history if 0 <= time_s - entry[0] <= HOLD_S]
        matches, unmatched = associate_detections(obstacles, history, _compute_move_diagonals, MAX_MOVE_DIAGONALS)
        identified = [
            replace(obstacle, id=match[1].id if match else next(self._ids)) if obstacle.id is None else obstacle
            for obstacle, match in zip(obstacles, matches)
        ]
        self._history = [(time_s, obstacle) for obstacle in identified] + unmatched
        return identified


def _compute_move_diagonals(obstacle: Obstacle, entry: tuple[float, Obstacle]) -> float:
    diagonal_px = compute_norms(obstacle.box[2:] - obstacle.box[:2]) + 1
    return float(compute_norms((obstacle.box - entry[1].box).reshape(2, 2)).sum() / diagonal_px)
