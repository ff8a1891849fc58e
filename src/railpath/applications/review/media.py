"""Writes a clip's footage into the page's directory, in a format that all browsers display."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from railpath.applications.review.footage_search import TIME_TOLERANCE_S, MismatchError, read_frames_at
from railpath.applications.review.remux import copy_packets, find_packet_range, read_copied_frame
from railpath.applications.review.ride import Clip
from railpath.io.sources.frame_source import FrameSource, create_file_source
from railpath.io.sources.frames import Frame
from railpath.io.sources.images import write_image
from railpath.io.sources.video import VideoWriter
from railpath.structures.arrays import Image

CONTINUOUS_TIMESTAMP_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm")
MAX_STILL_SIDE_PX = 2560
MAX_VIDEO_SIDE_PX = 1920
KEY_FRAME_INTERVAL = 15
"""A seek decodes all frames from the preceding key frame."""

ProgressCallback = Callable[[], object]


@dataclass(frozen=True)
class MediaFile:
    path: Path
    start_s: float = 0.0
    """The record time at which the file starts."""

    def read_frame(self, time_s: float | None) -> Frame | None:
        """`time_s` is a record's time, which is None for a still. Returns None if the frame is corrupt."""
        if time_s is None:
            return next(create_file_source(self.path).read_frames())
        return read_copied_frame(self.path, time_s - self.start_s)


def downscale_frame(frame: Frame, max_side_px: int) -> Image:
    scale = min(max_side_px / max(frame.size), 1)
    width, height = (max(round(side * scale), 1) for side in frame.size)
    return frame.get_image((width, height))


def write_clips(
    clips: list[Clip], footage: FrameSource, directory: Path, advance: ProgressCallback
) -> Iterator[tuple[Clip, MediaFile]]:
    """Writes the clips of one source. `advance` is called for each encoded image."""
    # The pages of a TIFF are read in one pass.
    stills = sorted((clip for clip in clips if not clip.times), key=lambda clip: clip.frames[0])
    timestamps = (clip.get_timestamp(clip.first_index) for clip in stills)
    for clip, frame in zip(stills, read_frames_at(footage, timestamps, clips[0].size)):
        file = directory / f"{clip.first_index}.jpg"
        write_image(downscale_frame(frame, MAX_STILL_SIDE_PX), file)
        advance()
        yield clip, MediaFile(file)
    for clip in clips:
        if clip.times:
            yield clip, _write_video(clip, footage, directory / str(clip.first_index), advance)


def _write_video(clip: Clip, footage: FrameSource, stem: Path, advance: ProgressCallback) -> MediaFile:
    """Writes no audio, no metadata, and no frame before the first record or after the last."""
    # This rejects footage of another size before anything is copied.
    next(read_frames_at(footage, [clip.get_timestamp(clip.first_index)], clip.size))
    if footage.kind == "video" and (media := _remux_video(clip, footage, stem)):
        return media
    media = MediaFile(stem.with_suffix(".mp4"), clip.times[0])
    frames = read_frames_at(footage, map(clip.get_timestamp, clip.record_indices), clip.size)
    with VideoWriter(media.path, key_frame_every=KEY_FRAME_INTERVAL) as writer:
        for frame, time_s in zip(frames, clip.times):
            writer.write(downscale_frame(frame, MAX_VIDEO_SIDE_PX), time_s - media.start_s)
            advance()
    return media


def _remux_video(clip: Clip, footage: FrameSource, stem: Path) -> MediaFile | None:
    """Returns None if the video must be re-encoded."""
    record_times = np.asarray(clip.times)
    end_s = record_times[-1] + TIME_TOLERANCE_S
    with suppress(av.ArgumentError, av.InvalidDataError):
        packet_range = find_packet_range(footage.path, record_times[0] + TIME_TOLERANCE_S, end_s)
        if not packet_range:
            return None
        missing_s = _find_missing_time(record_times, packet_range.times)
        # In other formats timestamps may be discontinuous, and only decoding gives the records' times.
        if missing_s is not None and footage.path.suffix.lower() in CONTINUOUS_TIMESTAMP_SUFFIXES:
            raise MismatchError(footage, f"it has no frame at {missing_s:g} s")
        # The clip's frames may reference frames outside it, which must not be disclosed.
        packet_range = packet_range.truncate_after(end_s)
        is_complete = _find_missing_time(record_times, packet_range.times) is None
        if is_complete and packet_range.times[0] >= record_times[0] - TIME_TOLERANCE_S:
            file = stem.with_suffix(packet_range.suffix)
            copy_packets(footage.path, packet_range, file)
            return MediaFile(file, float(packet_range.times[0]))
    return None


def _find_missing_time(record_times: np.ndarray, frame_times: np.ndarray) -> float | None:
    """Returns the first of `record_times` that is not in `frame_times`."""
    sorted_times = np.append(np.sort(frame_times), np.inf)
    next_times = sorted_times[np.searchsorted(sorted_times, record_times - TIME_TOLERANCE_S)]
    missing = record_times[next_times > record_times + TIME_TOLERANCE_S]
    return float(missing[0]) if len(missing) else None
