"""Resolves an input argument to stills, videos, bags or a live stream."""

import glob
import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from railpath.errors import InputError, redact_url
from railpath.io.sources.directories import IMAGE_SUFFIXES, VIDEO_SUFFIXES, compute_natural_sort_key, list_all_files
from railpath.io.sources.frames import Frame, create_still_frame
from railpath.io.sources.images import list_pages
from railpath.io.sources.pages import read_pages
from railpath.io.sources.timing import FULL_EXCERPT, Excerpt

BAG_PART_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
BAG_SUFFIXES = (".bag", *BAG_PART_SUFFIXES)
BAG_METADATA_NAME = "metadata.yaml"
_STREAM_ADDRESS = re.compile(r"[a-z][a-z0-9+]+://|camera:|/dev/video\d+$", re.IGNORECASE)
_HTTP_URL = re.compile(r"https?://")


@dataclass(frozen=True, repr=False)
class FrameSource:
    location: str
    kind: Literal["still", "pages", "video", "bag", "live"]
    topic: str | None = None
    """The image topic of a bag."""
    excerpt: Excerpt = FULL_EXCERPT

    def __repr__(self) -> str:
        """Returns the name for records and messages, with any credentials redacted."""
        return self.location if self.is_on_disk else redact_url(self.location, is_file=self.kind == "video")

    @property
    def is_on_disk(self) -> bool:
        return self.kind != "live" and not _HTTP_URL.match(self.location)

    @property
    def path(self) -> Path:
        """The file's path. For a URL or a camera, a placeholder from which output names are derived."""
        if self.is_on_disk:
            return Path(self.location)
        name = repr(self).rpartition("/")[2].strip(".")
        is_file_name = Path(name).suffix[1:].isalnum() and ":" not in name
        return Path(name if self.kind == "video" and is_file_name else "live")

    def read_frames(self) -> Iterator[Frame]:
        is_empty = True
        for frame in self.excerpt.select_frames(self._read_all_frames()):
            is_empty = False
            yield frame
        if is_empty:
            start_text = f" from {self.excerpt.start_s:g} s" if self.excerpt.start_s else ""
            end_text = f" until {self.excerpt.end_s:g} s" if self.excerpt.end_s < FULL_EXCERPT.end_s else ""
            raise InputError(f"{self}: has no frame{start_text}{end_text}")

    def _read_all_frames(self) -> Iterator[Frame]:
        # Readers are imported lazily, since importing PyAV would double the time to the first result.
        if self.kind == "still":
            yield create_still_frame(self.path)
        elif self.kind == "pages":
            yield from read_pages(self.path)
        elif self.kind == "video" and not self.is_on_disk:
            from railpath.io.sources.downloads import read_video_url

            yield from read_video_url(self.location, self.excerpt.start_s)
        elif self.kind == "video":
            from railpath.io.sources.video import read_video

            yield from read_video(self.path, self.excerpt.start_s)
        elif self.kind == "bag":
            from railpath.io.sources.bags import read_bag

            yield from read_bag(self.path, self.topic)
        else:
            from railpath.io.sources.live import read_live

            yield from read_live(self.location)

    def estimate_frame_count(self) -> int:
        """Returns the estimated number of frames, or 0 if it is unknown."""
        if self.kind != "video" or not self.is_on_disk:
            return int(self.kind == "still")
        from railpath.io.sources.video import estimate_frame_count

        return estimate_frame_count(self.path, self.excerpt)

    def count_additional_streams(self) -> int:
        """Returns the number of video streams in the file that are not read."""
        if self.kind != "video" or not self.is_on_disk:
            return 0
        from railpath.io.sources.video import count_video_streams

        return max(count_video_streams(self.path) - 1, 0)


def create_file_source(file: Path, topic: str | None = None) -> FrameSource:
    if file.name.lower().endswith(BAG_SUFFIXES) or os.path.isdir(file):  # noqa: PTH112
        return FrameSource(str(file), "bag", topic)
    if file.suffix.lower() not in IMAGE_SUFFIXES:
        return FrameSource(str(file), "video")
    return FrameSource(str(file), "pages" if len(list_pages(file)) > 1 else "still")


def resolve_sources(
    source: str | int | os.PathLike[str], topic: str | None = None, skipped: Counter[str] | None = None
) -> list[FrameSource]:
    """Resolves a file, a directory, a glob pattern, a URL, a camera index or camera:NAME.

    `topic` selects a bag's image topic. `skipped` counts the ignored directory entries, by reason.
    """
    if isinstance(source, int):
        source = f"camera:{source}"
    if isinstance(source, str) and _HTTP_URL.match(source):
        from railpath.io.sources.downloads import is_video_file

        return [FrameSource(source, "video" if is_video_file(source) else "live")]
    if isinstance(source, str) and _STREAM_ADDRESS.match(source):
        return [FrameSource(source, "live")]
    path = Path(source)
    if os.path.isdir(path):  # noqa: PTH112
        return _resolve_directory(path, topic, Counter() if skipped is None else skipped)
    if os.path.lexists(path):
        return [create_file_source(path, topic)]
    # The Windows shell does not expand glob patterns.
    matches = sorted(map(Path, glob.glob(str(path))), key=compute_natural_sort_key)  # noqa: PTH207
    if not matches:
        raise InputError(f"{path}: no such file or directory")
    return [item for match in matches for item in resolve_sources(match, topic, skipped)]


def _resolve_directory(directory: Path, topic: str | None, skipped: Counter[str]) -> list[FrameSource]:
    files = list_all_files(directory, skipped)
    # A ROS 2 bag is a directory with storage files and metadata.yaml.
    metadata_directories = {file.parent for file in files if file.name == BAG_METADATA_NAME}
    bags = metadata_directories & {file.parent for file in files if file.name.endswith(BAG_PART_SUFFIXES)}
    suffixes = (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *BAG_SUFFIXES)
    paths = []
    for file in files:
        if file.parent in bags and file.name.endswith((BAG_METADATA_NAME, *BAG_PART_SUFFIXES)):
            paths.append(file.parent)
        elif file.name.lower().endswith(suffixes):
            paths.append(file)
        else:
            skipped[f"files ending in {file.suffix.lower()}" if file.suffix else "files without a suffix"] += 1
    if not paths:
        raise InputError(f"{directory}: holds no images, videos or bags")
    return [create_file_source(path, topic) for path in dict.fromkeys(paths)]


def replay_in_real_time(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Yields each frame of a recording at its timestamp, and drops late frames, as a live source does."""
    start = None
    last_s = None
    for frame in frames:
        now = time.monotonic()
        time_s = frame.time or 0.0
        interval_s = 0.0 if last_s is None else time_s - last_s
        last_s = time_s
        if start is None:
            start = now - time_s
        frame.arrival_time = start + time_s
        if now - frame.arrival_time <= max(interval_s, 0.02):
            time.sleep(max(frame.arrival_time - now, 0))
            yield frame
