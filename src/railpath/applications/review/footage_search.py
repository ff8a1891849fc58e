"""Finds the footage that records name, and reads the frames that they describe."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from railpath.applications.review.events import Timestamp
from railpath.applications.review.source_names import split_source
from railpath.errors import InputError, UsageError
from railpath.io.files import OUTPUT_DIRECTORY
from railpath.io.formats.image_search import path_exists
from railpath.io.sources.frame_source import FrameSource, create_file_source
from railpath.io.sources.frames import Frame
from railpath.io.sources.video import read_video
from railpath.labels.stills import is_drawing
from railpath.structures.arrays import Size

TIME_TOLERANCE_S = 0.002
"""Matroska rounds times to a millisecond."""
MIN_SEEK_DISTANCE_S = 5.0


class MismatchError(InputError):
    def __init__(self, footage: FrameSource, difference: str) -> None:
        super().__init__(f"{footage}: does not match the records: {difference}; name the right footage with --footage")


@dataclass(frozen=True)
class FootageSearch:
    records_file: Path
    footage_path: Path | None = None
    """The value of --footage: a directory, or the only video or bag."""
    topic: str | None = None

    def check_footage_path(self, source_count: int) -> None:
        path = self.footage_path
        if path and not path_exists(path):
            raise InputError(f"{path}: no such file or directory")
        if path and path.is_file() and source_count > 1:
            raise UsageError(f"--footage {path} is one file, but the records name {source_count}; give a directory")

    def find_footage(self, source: str) -> FrameSource:
        path = self.footage_path
        return create_file_source(_find_under(source, path) if path else self._find_near_records(source), self.topic)

    def _find_near_records(self, source: str) -> Path:
        """Results name their footage relative to the working directory of `detect`, and labels to their own."""
        if not source or "://" in source:
            raise InputError(f"{source or self.records_file}: names no file; name the recorded footage with --footage")
        records_directory = self.records_file.parent
        is_explicit = Path(source).is_absolute() or OUTPUT_DIRECTORY.name in split_source(source)
        for directories in ([Path(), records_directory], records_directory.absolute().parents):
            files = [directory / name for directory in directories for name in {source, source.replace("\\", "/")}]
            files = [file for file in files if path_exists(file) and (is_explicit or not _is_detect_output(file))]
            matches = list({file.resolve(): file for file in files}.values())
            if len(matches) > 1:
                raise InputError(f"{source}: could be {matches[0]} or {matches[1]}; choose one with --footage")
            if matches:
                return matches[0]
        raise InputError(f"{source}: not found; if it has moved, give its new path with --footage")


def _find_under(source: str, footage_path: Path) -> Path:
    parts = split_source(source)
    candidates = (footage_path.joinpath(*parts[start:]) for start in range(len(parts)))
    if match := next(filter(path_exists, candidates), None):
        return match
    if footage_path.is_file() or (footage_path / "metadata.yaml").is_file():
        return footage_path
    raise InputError(f"{source}: is not in {footage_path}")


def _is_detect_output(file: Path) -> bool:
    """`detect` gives a drawing the name of its input, and writes it beside the records."""
    directory = file.resolve().parent
    output_directory = directory.parent if directory.name.startswith("run-") else directory
    return output_directory.name == OUTPUT_DIRECTORY.name or is_drawing(file)


def read_frames_at(footage: FrameSource, timestamps: Iterable[Timestamp], size: Size) -> Iterator[Frame]:
    """Yields the frame of each of the ascending `timestamps`. The first must have this `size`."""
    frames: Iterator[Frame] = footage.read_frames()
    frame = None
    can_seek = footage.kind == "video"
    for index, timestamp in enumerate(timestamps):
        current_s = (frame.time or 0.0) if frame else 0.0
        if can_seek and timestamp.time is not None and timestamp.time > current_s + MIN_SEEK_DISTANCE_S:
            frames_after_seek = read_video(footage.path, timestamp.time)
            key_frame = next(frames_after_seek)
            # Some files can be decoded only from their start.
            can_seek = key_frame.index > 0 or timestamp.time < 10 * MIN_SEEK_DISTANCE_S
            if (key_frame.time or 0.0) > current_s:
                frames = frames_after_seek
                frame = key_frame
        while frame is None or _is_before(frame, timestamp):
            frame = next(frames, None)
            if frame is None:
                raise MismatchError(footage, f"it ends before frame {timestamp.frame}")
        if not index and frame.size != size:
            raise MismatchError(footage, "its size is {}×{}, and theirs is {}×{}".format(*frame.size, *size))
        if timestamp.time is not None and abs((frame.time or 0.0) - timestamp.time) > TIME_TOLERANCE_S:
            raise MismatchError(footage, f"it has no frame at {timestamp.time:g} s")
        yield frame


def _is_before(frame: Frame, timestamp: Timestamp) -> bool:
    if frame.time is None:
        return timestamp.time is not None or frame.index < timestamp.frame
    if timestamp.time is None:
        return frame.index < timestamp.frame
    return frame.time < timestamp.time - TIME_TOLERANCE_S / 2
