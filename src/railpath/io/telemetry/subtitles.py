"""Reads the telemetry that DJI drones write as a video's subtitles."""

import json
import re
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import av
import numpy as np

from railpath.errors import InputError
from railpath.io.sources.video import open_video
from railpath.io.telemetry.pose import Orientation, Pose, convert_gimbal_angles, is_valid_fix
from railpath.structures.arrays import Array

METRES_PER_DEGREE = 111_320.0
MAX_GAP_S = 3.0
"""Positions are not interpolated across a longer interval without a fix."""
TIME_TOLERANCE_S = 0.05
DURATION_TOLERANCE_S, DURATION_TOLERANCE_FRACTION = 2.0, 0.02
"""The allowed difference in duration between subtitles and video. Some dialects count whole seconds, from 1."""

NUMBER = r"([-+]?\d+(?:\.\d+)?)"
CUE_INDEX = re.compile(r"^\d+[ \t]*\n", re.MULTILINE)
CUE_TIME = re.compile(r"(\d+):(\d\d):(\d\d[,.]\d+) *-->")
DATE = re.compile(r"(\d{4})[-.](\d\d?)[-.](\d\d?) (\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")
NAMED_POSITION = re.compile(rf"latitude ?: ?{NUMBER}\W+longt?itude ?: ?{NUMBER}")
TUPLE_POSITION = re.compile(rf"(?:GPS|RTK) ?\( ?{NUMBER}, ?{NUMBER}, ?(-?\d+[,)])?")
HEIGHT = re.compile(rf"(?:rel_alt ?: ?|BAROMETER[:(] ?|\bHb:|\bH ){NUMBER}")
GIMBAL_YAW = re.compile(rf"(?:gb_yaw ?: ?|G\.PRY \([^,]*,[^,]*, ?){NUMBER}")
GIMBAL_PITCH = re.compile(rf"(?:gb_pitch ?: ?|G\.PRY \( ?){NUMBER}")
GIMBAL_ROLL = re.compile(rf"(?:gb_roll ?: ?|G\.PRY \([^,]*, ?){NUMBER}")
BODY_YAW = re.compile(rf"F\.PRY \([^,]*,[^,]*, ?{NUMBER}")
FOCAL_LENGTH = re.compile(rf"focal_len ?: ?{NUMBER}")

Cue = tuple[float, str]
"""Seconds from the video's start, and the text."""


@dataclass
class FlightLog:
    times_s: Array
    poses: list[Pose]

    def __post_init__(self) -> None:
        # Unwrapped for interpolation across the antimeridian.
        longitudes = np.unwrap([pose.longitude for pose in self.poses], period=360)
        self._longitudes = _merge_repeated_values(self.times_s, longitudes)
        self._latitudes = _merge_repeated_values(self.times_s, np.array([pose.latitude for pose in self.poses]))

    def interpolate_pose(self, time_s: float) -> Pose | None:
        """Returns None before the first fix, after the last, and in a gap longer than MAX_GAP_S."""
        next_index = min(int(self.times_s.searchsorted(time_s)), len(self.poses) - 1)
        previous_index = next_index - 1 if next_index and self.times_s[next_index] > time_s else next_index
        start_s = self.times_s[previous_index]
        end_s = self.times_s[next_index]
        if not start_s - TIME_TOLERANCE_S <= time_s <= end_s + TIME_TOLERANCE_S or end_s - start_s > MAX_GAP_S:
            return None
        longitude = float(np.interp(time_s, *self._longitudes))
        latitude = float(np.interp(time_s, *self._latitudes))
        nearest_index = previous_index if time_s - start_s < end_s - time_s else next_index
        return replace(self.poses[nearest_index], longitude=(longitude + 180) % 360 - 180, latitude=latitude)


def _merge_repeated_values(times_s: Array, values: Array) -> tuple[Array, Array]:
    """Replaces each run of equal values, which rounding or a low GPS rate causes, by one sample at its center."""
    first_indices = np.flatnonzero(np.diff(values, prepend=np.nan))
    last_indices = np.append(first_indices[1:], len(values)) - 1
    return (times_s[first_indices] + times_s[last_indices]) / 2, values[first_indices]


def read_flight_log(video: Path) -> FlightLog:
    """Reads the .srt sidecar of `video`, or else its embedded subtitle stream."""
    sidecar = next(filter(Path.is_file, map(video.with_suffix, (".SRT", ".srt"))), None)
    with open_video(video) as container:
        duration_s = (container.duration or 0) / av.time_base
        cues = read_cues(sidecar) if sidecar else _read_embedded_cues(container)
    if not cues and not sidecar:
        raise InputError(f"{video}: has no telemetry; record with video captions on, and keep the .SRT file beside it")
    log = parse_cues(cues, sidecar or video)
    logged_s = cues[-1][0]
    if duration_s and abs(logged_s - duration_s) > DURATION_TOLERANCE_S + DURATION_TOLERANCE_FRACTION * duration_s:
        raise InputError(
            f"{video}: lasts {duration_s:.1f} s but its subtitles {logged_s:.1f} s, so they do not match;"
            " use the uncut video with its own subtitles"
        )
    return log


def read_cues(file: Path) -> list[Cue]:
    """Reads an .srt file in UTF-8, UTF-16 or UTF-32. One dialect has only the time of day, and no cue times."""
    # JSON's rule applies, since subtitles start with an ASCII character too.
    encoding = json.detect_encoding(file.read_bytes())
    texts = CUE_INDEX.split(file.read_text(encoding, errors="replace"))
    if cues := [(_parse_seconds(*time.groups()), text) for text in texts if (time := CUE_TIME.search(text))]:
        return cues
    try:
        dated_cues = [(_parse_datetime(*date.groups("0")), text) for text in texts if (date := DATE.search(text))]
    except ValueError as error:
        raise InputError(f"{file}: contains an invalid date ({error})") from None
    return [((timestamp - dated_cues[0][0]).total_seconds(), text) for timestamp, text in dated_cues]


def _parse_seconds(hours: str, minutes: str, seconds: str) -> float:
    return int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))


def _parse_datetime(*fields: str) -> datetime:
    year, month, day, hour, minute, second, millisecond = map(int, fields)
    return datetime(year, month, day, hour, minute, second, 1000 * millisecond)


def _read_embedded_cues(container: av.container.InputContainer) -> list[Cue]:
    if not container.streams.subtitles:
        return []
    packets = container.demux(container.streams.subtitles[0])
    # In both MP4 and Matroska a packet is the text, after a length prefix of at most two bytes.
    return [
        (float(packet.pts * packet.time_base), bytes(packet).decode(errors="replace"))
        for packet in packets
        if packet.pts is not None and packet.size > 2
    ]


def parse_cues(cues: list[Cue], source: Path) -> FlightLog:
    fixes = sorted((time_s, text, position) for time_s, text in cues if (position := _find_position(text)))
    if not fixes:
        raise InputError(f"{source}: the subtitles contain no GPS position; the drone logs none, or had no fix")
    decimal_count = max(len(coordinate.partition(".")[2]) for _, _, position in fixes for coordinate in position)
    poses = [_parse_pose(text, position, METRES_PER_DEGREE / 10**decimal_count) for _, text, position in fixes]
    return FlightLog(np.array([time_s for time_s, _, _ in fixes]), poses)


def _find_position(text: str) -> tuple[str, str] | None:
    """The longitude and latitude as strings, which keep their precision."""
    if match := NAMED_POSITION.search(text):
        latitude, longitude = match.groups()
    elif match := TUPLE_POSITION.search(text):
        first, second, satellite_count = match.groups()
        # The order is (longitude, latitude, satellite count) or (latitude, longitude, altitude).
        is_longitude_first = abs(float(first)) > 90 or (satellite_count and abs(float(second)) <= 90)
        longitude, latitude = (first, second) if is_longitude_first else (second, first)
    else:
        return None
    return (longitude, latitude) if is_valid_fix(float(longitude), float(latitude)) else None


def _parse_pose(text: str, position: tuple[str, str], rounding_m: float) -> Pose:
    longitude, latitude = map(float, position)
    height_m = _find_number(HEIGHT, text)
    return Pose(longitude, latitude, height_m, *_parse_orientation(text), _parse_focal_mm(text), rounding_m)


def _parse_orientation(text: str) -> Orientation:
    patterns = (GIMBAL_YAW, GIMBAL_PITCH, GIMBAL_ROLL, BODY_YAW)
    return convert_gimbal_angles(*(_find_number(pattern, text) for pattern in patterns))


def _find_number(pattern: re.Pattern[str], text: str) -> float | None:
    match = pattern.search(text)
    return float(match[1]) if match else None


def _parse_focal_mm(text: str) -> float | None:
    """24 mm is written as 24.00, or in tenths as 240."""
    match = FOCAL_LENGTH.search(text)
    if not match:
        return None
    return float(match[1]) / (1 if "." in match[1] else 10) or None
