"""The vehicle's speed, from the odometry or twist messages of a bag."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from railpath.errors import InputError
from railpath.io.sources.frame_source import FrameSource
from railpath.io.sources.messages import get_stamp_ns
from railpath.structures.arrays import Array

if TYPE_CHECKING:
    from rosbags.highlevel import AnyReader

SPEED_TYPES = (
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/TwistStamped",
    "geometry_msgs/msg/TwistWithCovarianceStamped",
)
MAX_SAMPLE_OFFSET_S = 0.6
"""Between a frame and the nearest sample. A GNSS receiver at 1 Hz stays within it."""
MAX_DIFFERENCE_M_S = 0.5
MAX_RELATIVE_DIFFERENCE = 0.1
"""Two topics agree at a frame if they differ by less than either limit."""
MIN_AGREEMENT_FRACTION = 0.95
MAX_STATIONARY_DRIFT_M = 1.0
_COMMAND_TOPIC = re.compile(r"(?<![a-z])(cmd|command|commanded|setpoint|target|desired|goal)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class SpeedLog:
    """The speed at each frame of a bag; NaN where the log has no sample."""

    times_s: Array
    speeds_m_s: Array

    def __call__(self, time_s: float) -> float | None:
        """Returns the speed in m/s at a frame's `time`, or None if there is no sample near it."""
        speed_m_s = float(_interpolate_samples(np.array([time_s]), self.times_s, self.speeds_m_s)[0])
        return None if np.isnan(speed_m_s) else speed_m_s


def read_speed_log(source: FrameSource) -> Callable[[float], float | None] | None:
    """Returns a function from a frame's `time` to the speed in m/s, or None if `source` has no measured speed.

    The speed is the magnitude of the linear velocity. Command topics, such as `/cmd_vel`, are ignored.
    Raises InputError if several topics give different speeds.

    Example:
        >>> get_speed = read_speed_log(source)
        >>> speeds_m_s = [get_speed(frame.time) for frame in source.frames()]
    """
    if source.kind != "bag":
        return None
    from railpath.io.sources.bags import open_bag, read_frame_times

    with open_bag(source.path) as reader:
        samples_by_topic = _read_samples(reader)
        if not samples_by_topic:
            return None
        entries = read_frame_times(source.path, reader, source.topic)
        frames = [
            (get_stamp_ns(entry.message) / 1e9, entry.logged_ns / 1e9, time_s)
            for time_s, entry in takewhile(lambda item: item[0] < source.excerpt.end_s, entries)
        ]
    if not frames:
        return None
    frame_rows = np.array(frames)
    speeds_by_topic = {topic: _sample_at_frames(frame_rows, samples) for topic, samples in samples_by_topic.items()}
    speeds_m_s = np.array(list(speeds_by_topic.values()))  # (topics, frames)
    max_speeds_m_s = np.fmax.reduce(speeds_m_s)
    differences_m_s = max_speeds_m_s - np.fmin.reduce(speeds_m_s)
    is_conflict = differences_m_s > np.maximum(MAX_DIFFERENCE_M_S, MAX_RELATIVE_DIFFERENCE * max_speeds_m_s)
    if is_conflict.mean() > 1 - MIN_AGREEMENT_FRACTION:
        raise InputError(
            f"{source}: the topics {', '.join(sorted(speeds_by_topic))} give different speeds, by up to "
            f"{np.nanmax(differences_m_s):.1f} m/s; give --speed, or keep only the vehicle's topic in the bag"
        )
    # The highest speed gives the longest stopping distance.
    return SpeedLog(frame_rows[:, 2], max_speeds_m_s)


def _read_samples(reader: AnyReader) -> dict[str, Array]:
    """Returns (N, 3) rows of stamp in s, log time in s and speed in m/s, for each topic that measures a speed."""
    connections = [
        connection
        for connection in reader.connections
        if connection.msgtype in SPEED_TYPES and not _COMMAND_TOPIC.search(connection.topic)
    ]
    rows_by_topic = defaultdict(list)
    # An empty list would select all connections.
    for connection, logged_ns, data in reader.messages(connections) if connections else []:
        message: Any = reader.deserialize(data, connection.msgtype)
        velocity = getattr(message.twist, "twist", message.twist).linear
        speed_m_s = math.hypot(velocity.x, velocity.y, velocity.z)
        position = message.pose.pose.position if hasattr(message, "pose") else None
        position_m = (position.x, position.y) if position else (0, 0)
        if math.isfinite(speed_m_s):
            rows_by_topic[connection.topic].append(
                (get_stamp_ns(message) / 1e9, logged_ns / 1e9, speed_m_s, *position_m)
            )
    tables = {topic: np.array(rows) for topic, rows in rows_by_topic.items()}
    return {topic: table[:, :3] for topic, table in tables.items() if not _is_pose_only(table[:, 2], table[:, 3:])}


def _is_pose_only(speeds_m_s: Array, positions_m: Array) -> bool:
    """Lidar and visual odometry often leave the twist at zero while the pose changes."""
    return not speeds_m_s.any() and bool(np.ptp(positions_m, axis=0).max() > MAX_STATIONARY_DRIFT_M)


def _sample_at_frames(frame_rows: Array, samples: Array) -> Array:
    """Matches by stamps if both topics stamp by one clock, and else by log times. Both arrays start with those two."""
    frame_stamps_s = frame_rows[:, 0]
    sample_stamps_s = samples[:, 0]
    are_increasing = all((np.diff(stamps_s, prepend=0) > 0).all() for stamps_s in (frame_stamps_s, sample_stamps_s))
    do_overlap = frame_stamps_s[0] <= sample_stamps_s[-1] and sample_stamps_s[0] <= frame_stamps_s[-1]
    column = 0 if are_increasing and do_overlap else 1
    return _interpolate_samples(frame_rows[:, column], samples[:, column], samples[:, 2])


def _interpolate_samples(times_s: Array, sample_times_s: Array, values: Array) -> Array:
    """Interpolates linearly. The result is NaN where no sample is within `MAX_SAMPLE_OFFSET_S`."""
    first_indices = np.searchsorted(sample_times_s, times_s - MAX_SAMPLE_OFFSET_S)
    end_indices = np.searchsorted(sample_times_s, times_s + MAX_SAMPLE_OFFSET_S)
    return np.where(first_indices < end_indices, np.interp(times_s, sample_times_s, values), np.nan)
