"""Converts the stills and videos of a survey to mosaics."""

from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import mkdtemp

from railpath.geospatial.flight.keyframes import read_still_keyframe, read_video_keyframes
from railpath.geospatial.flight.mosaic import MIN_DEPRESSION_DEG, Mosaic, build_mosaics
from railpath.inference.detector import Detector
from railpath.io.telemetry.pose import Pose
from railpath.io.telemetry.subtitles import FlightLog


def build_flight_mosaics(
    stills: Mapping[Path, Pose],
    videos: Mapping[Path, FlightLog],
    detector: Detector,
    gauge_m: float,
    temporary_directory: Path,
    on_keyframe: Callable[[], None] = lambda: None,
) -> tuple[list[Mosaic], list[str]]:
    """Returns one mosaic per site, and messages that count the skipped frames.

    The mosaics read copies of video frames from `temporary_directory`, which must outlive them.
    """
    keyframes = []
    warnings: list[str] = []
    for file, pose in stills.items():
        keyframes.append(read_still_keyframe(file, pose, detector))
        on_keyframe()
    for file, log in videos.items():
        for keyframe in read_video_keyframes(file, log, detector, Path(mkdtemp(dir=temporary_directory)), warnings):
            keyframes.append(keyframe)
            on_keyframe()
    mosaics = build_mosaics(keyframes, gauge_m)
    if skipped_count := len(keyframes) - sum(len(mosaic.keyframes) for mosaic in mosaics):
        reason = f"the camera points less than {MIN_DEPRESSION_DEG:g}° down"
        warnings.append(f"Skipped {skipped_count} of {len(keyframes)} keyframes: {reason}")
    return mosaics, warnings
