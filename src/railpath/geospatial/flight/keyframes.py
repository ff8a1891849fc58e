"""Selects the frames of a flight that show new ground, with the data that georeferences them."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from railpath.errors import InputError
from railpath.geometry.camera import Camera, Mount
from railpath.geometry.lens import Lens
from railpath.geometry.polylines import compute_norms
from railpath.geospatial.flight.features import MIN_MATCH_COUNT, Features, extract_features, limit_size, match_features
from railpath.inference.detector import Detector
from railpath.io.gis.plane import compute_geodesic_length_m
from railpath.io.sources.frames import Frame, create_still_frame
from railpath.io.sources.images import write_image
from railpath.io.sources.video import read_video
from railpath.io.telemetry.pose import DEFAULT_FOCAL_MM, NADIR_PITCH_DEG, Pose, compute_focal_px
from railpath.io.telemetry.subtitles import FlightLog
from railpath.structures.arrays import Array, Points
from railpath.structures.scene import Track

COPY_SIDE_PX = 1600
"""Sufficient for the mosaic's resolution up to a height of 150 m."""
MIN_SHIFT, TARGET_SHIFT = 0.08, 0.25
"""Between consecutive keyframes, as fractions of the image's shorter side."""
INTERVAL_RANGE_S = (0.1, 1.0)
MAX_HOVER_DRIFT_M = 10.0


@dataclass
class Keyframe:
    source: Path
    image_file: Path
    """The still itself, or a copy of the video frame."""
    time_s: float | None
    pose: Pose
    lens: Lens
    features: Features
    tracks: list[Track]
    pitch_deg: float = NADIR_PITCH_DEG
    """As logged, or else as estimated from the images."""

    def project_to_ground(self, pixels: Array, pitch_deg: float | None = None) -> Points:
        """Returns ground points for a camera at height 1 that heads north, and NaN above the horizon."""
        camera = _create_unit_camera(self.lens, self.pitch_deg if pitch_deg is None else pitch_deg)
        forward, left, _ = camera.intersect_ground(pixels).T
        return 1j * forward - left

    def is_successor_of(self, other: Keyframe) -> bool:
        """Whether this is a later frame of the same video."""
        return self.source == other.source and (self.time_s or 0) > (other.time_s or 0)


@lru_cache(maxsize=512)
def _create_unit_camera(lens: Lens, pitch_deg: float) -> Camera:
    return Camera(lens, Mount(height_m=1.0, pitch_deg=pitch_deg))


def read_still_keyframe(file: Path, pose: Pose, detector: Detector) -> Keyframe:
    return _create_keyframe(file, file, create_still_frame(file), pose, detector)


def read_video_keyframes(
    file: Path, log: FlightLog, detector: Detector, copy_directory: Path, warnings: list[str]
) -> Iterator[Keyframe]:
    """Writes a copy of each keyframe to `copy_directory`, and appends to `warnings` if frames have no position."""
    previous: Keyframe | None = None
    next_time_s = 0.0
    for frame, pose, is_last in _read_frames_with_pose(file, log, warnings):
        time_s = frame.time or 0.0
        if time_s < next_time_s and not is_last:
            continue
        keyframe = _create_keyframe(file, copy_directory / f"{frame.index}.jpg", frame, pose, detector)
        shift = _measure_shift(previous, keyframe) if previous else TARGET_SHIFT
        interval_s = time_s - (previous.time_s or 0) if previous else INTERVAL_RANGE_S[0]
        next_time_s = time_s + float(np.clip(interval_s * TARGET_SHIFT / max(shift, 1e-3), *INTERVAL_RANGE_S))
        if shift >= MIN_SHIFT or is_last:
            write_image(frame.get_image(limit_size(frame.size, COPY_SIDE_PX)), keyframe.image_file)
            previous = keyframe
            yield keyframe


def _create_keyframe(source: Path, image_file: Path, frame: Frame, pose: Pose, detector: Detector) -> Keyframe:
    tracks = detector.detect_frame(frame).tracks
    # At nadir, an error in the default focal length does not affect the map.
    focal_px = compute_focal_px(pose.focal_mm or DEFAULT_FOCAL_MM, frame.size)
    lens = Lens.pinhole(frame.size, math.degrees(2 * math.atan(frame.size[0] / 2 / focal_px)))
    return Keyframe(source, image_file, frame.time, pose, lens, extract_features(frame, tracks), tracks)


def _read_frames_with_pose(file: Path, log: FlightLog, warnings: list[str]) -> Iterator[tuple[Frame, Pose, bool]]:
    """Yields each frame that has a pose, its pose, and whether it is the last such frame."""
    pending = None
    counts_by_has_pose: Counter[bool] = Counter()
    for frame in read_video(file):
        pose = log.interpolate_pose(frame.time or 0.0)
        counts_by_has_pose[pose is not None] += 1
        if pose:
            if pending:
                yield *pending, False
            pending = (frame, pose)
    if not pending:
        raise InputError(f"{file}: its subtitles give no position at the time of any frame, so they do not match")
    if skipped_count := counts_by_has_pose[False]:
        warnings.append(f"{file}: skipped {skipped_count} of {counts_by_has_pose.total()} frames: no GPS position")
    yield *pending, True


def _measure_shift(previous: Keyframe, keyframe: Keyframe) -> float:
    """The median feature displacement, as a fraction of the image's shorter side."""
    previous_indices, indices = match_features(previous.features, keyframe.features)
    if len(indices) < MIN_MATCH_COUNT:
        return 2 * TARGET_SHIFT
    displacements_px = compute_norms(keyframe.features.pixels[indices] - previous.features.pixels[previous_indices])
    shift = float(np.median(displacements_px)) / min(keyframe.lens.size)
    distance_m = compute_geodesic_length_m(np.array([previous.pose.degrees, keyframe.pose.degrees]))
    # A static image with a moving GPS position is kept, so that the adjustment detects the mismatch.
    return max(shift, MIN_SHIFT) if distance_m > MAX_HOVER_DRIFT_M + 2 * previous.pose.rounding_m else shift
