"""Remembers an obstacle that has left the bottom of the image, until the vehicle has passed it."""

from railpath.structures.obstacle import Obstacle

ENTRY_FACTOR = 1.25
"""An obstacle that is lost within this multiple of the nearest visible distance is taken to be out of sight."""
ENTRY_S = 0.25
"""So is one that the vehicle would have brought there within this time."""


class BlindZone:
    """Takes the frames of one video in order."""

    def __init__(self) -> None:
        self._distance_m: float | None = None
        self._obstacle_id: int | None = None
        self._time_s = 0.0
        self._speed_m_s = 0.0
        self._visible_from_m = 0.0

    def update_distance_m(
        self,
        obstacles: list[Obstacle],
        is_stop_confirmed: bool,
        time_s: float,
        speed_m_s: float | None,
        visible_from_m: float | None,
    ) -> float | None:
        """Returns the distance of the remembered obstacle, or None.

        Args:
            obstacles: Those of this frame, classified and with ids.
            is_stop_confirmed: Whether the warning is stop.
            time_s: Of this frame.
            speed_m_s: While it is unknown, the vehicle is not taken to advance.
            visible_from_m: The nearest distance at which the route is in the image, if there is a route.
        """
        if self._distance_m is not None:
            self._distance_m -= (speed_m_s or 0.0) * max(time_s - self._time_s, 0)
        self._time_s = time_s
        self._speed_m_s = speed_m_s or self._speed_m_s
        self._visible_from_m = visible_from_m or self._visible_from_m
        entry_m = ENTRY_FACTOR * self._visible_from_m + ENTRY_S * max(self._speed_m_s, 0)
        has_left_route = any(
            obstacle.id == self._obstacle_id and obstacle.status_on_route in ("near", "clear") for obstacle in obstacles
        )
        if has_left_route or (self._distance_m is not None and not 0 < self._distance_m <= 2 * entry_m):
            self._distance_m = None
        for obstacle in obstacles:
            distance_m = obstacle.distance_m
            if is_stop_confirmed and obstacle.status_on_route == "fouls" and distance_m and distance_m <= entry_m:
                self._distance_m = distance_m
                self._obstacle_id = obstacle.id
        return self._distance_m
