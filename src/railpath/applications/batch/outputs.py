"""Output paths and writers for records and drawings. All outputs are validated before any is written."""

import hashlib
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from railpath.concurrency import start_background_writer
from railpath.errors import UsageError
from railpath.io.files import UniqueNames, acquire_lock, check_outputs
from railpath.io.sources.directories import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from railpath.io.sources.frame_source import FrameSource
from railpath.io.sources.frames import Frame
from railpath.io.sources.images import read_image_comment, write_image
from railpath.structures.arrays import Image

IMAGE_OUTPUT_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
VIDEO_OUTPUT_SUFFIXES = (".mp4", ".mov", ".mkv")
MAP_SUFFIXES = (".geojson", ".gpkg", ".shp", ".kml")
STANDARD_OUTPUT = "-"

BatchItem = tuple[FrameSource, Path | None]
"""An input, and the path of its drawing."""


def plan_outputs(
    inputs: list[FrameSource],
    records: str | None,
    drawings: Path | None,
    overwrite: bool,
    protected_files: Iterable[Path] = (),
    resume: bool = False,
) -> list[BatchItem]:
    """Returns each input with its drawing's path. No input and none of `protected_files` may be an output.

    With `resume`, the record file may exist, and a drawing replaces only an earlier drawing of the same input.
    """
    targets = _choose_drawing_paths(inputs, drawings, resume) if drawings and inputs else []
    files = [Path(records)] if records and records != STANDARD_OUTPUT else []
    if files and files[0].suffix.lower() in MAP_SUFFIXES:
        raise UsageError(f"--json writes records in pixels, not a map; for a map, run railpath map --out {records}")
    if files and os.path.realpath(files[0]) in map(os.path.realpath, filter(None, [drawings, *targets])):
        raise UsageError(f"{records}: cannot hold both the records and the drawings")
    protected = [*(source.path for source in inputs if source.is_on_disk), *protected_files]
    check_outputs([*files, *targets], overwrite=True, inputs=protected)
    check_outputs(files, overwrite or resume)
    new_targets = (
        target for source, target in zip(inputs, targets) if not (resume and _is_replaceable(source, target))
    )
    check_outputs(new_targets, overwrite)
    for directory in {output.parent for output in (*targets, *files)}:
        directory.mkdir(parents=True, exist_ok=True)
    return [(source, targets[index] if targets else None) for index, source in enumerate(inputs)]


def _choose_drawing_paths(inputs: list[FrameSource], drawings: Path, resume: bool) -> list[Path]:
    suffix = drawings.suffix.lower()
    if suffix in IMAGE_SUFFIXES | VIDEO_SUFFIXES and not drawings.is_dir():
        allowed_suffixes = IMAGE_OUTPUT_SUFFIXES if inputs[0].kind == "still" else VIDEO_OUTPUT_SUFFIXES
        if len(inputs) > 1:
            raise UsageError(f"--draw {drawings} is one file, but there are {len(inputs)} inputs; give a directory")
        if suffix not in allowed_suffixes:
            raise UsageError(f"--draw {drawings} must be a directory, or end in one of {', '.join(allowed_suffixes)}")
        return [drawings]
    names = UniqueNames(drawings)

    def choose_path(source: FrameSource) -> Path:
        return names.reserve_path(
            source.path.stem, _choose_drawing_suffix(source), lambda file: not resume or _is_replaceable(source, file)
        )

    return list(map(choose_path, inputs))


def _choose_drawing_suffix(source: FrameSource) -> str:
    if source.kind != "still":
        return ".mp4"
    return ".png" if source.path.suffix.lower() == ".png" else ".jpg"


def canonicalize_source(source: str) -> str:
    """Returns the canonical name of an input. Symlinks to one file stay distinct, since they are separate inputs."""
    if "://" in source:
        return source
    path = Path(source)
    real_path = os.path.realpath(path) if os.path.isdir(path) else Path(os.path.realpath(path.parent), path.name)  # noqa: PTH112
    return os.path.normcase(real_path)


def _build_drawing_comment(source: str) -> str:
    """Returns the metadata comment that identifies a drawing of `source`. It is a hash, so it discloses no path."""
    return f"railpath drawing {hashlib.sha256(os.fsencode(canonicalize_source(source))).hexdigest()[:16]}"


def _is_replaceable(source: FrameSource, file: Path) -> bool:
    """Returns True if `file` does not exist, or is a drawing of `source` that can be regenerated."""
    if not os.path.lexists(file):
        return True
    if source.kind == "live" or not file.is_file():
        return False
    if source.kind == "still":
        return read_image_comment(file) == _build_drawing_comment(repr(source))
    from railpath.io.sources.video import read_video_comment

    return read_video_comment(file) == _build_drawing_comment(repr(source))


@contextmanager
def open_drawing_writer(target: Path | None) -> Iterator[Callable[[Frame, Callable[[Image], Image]], None]]:
    """Yields a function of a frame and a drawing callback. Video is drawn and encoded in a background thread."""
    if target is None:
        yield lambda frame, draw: None
        return
    if target.suffix.lower() not in VIDEO_OUTPUT_SUFFIXES:
        yield lambda frame, draw: write_image(draw(frame.pixels), target, _build_drawing_comment(frame.source or ""))
        return
    from railpath.io.sources.video import VideoWriter

    video: VideoWriter | None = None
    start_s = 0.0

    def write(frame: Frame, draw: Callable[[Image], Image]) -> None:
        nonlocal video, start_s
        pixels = draw(frame.pixels)
        # The pages of a TIFF have no times, and are shown for one second each.
        time_s = frame.index if frame.time is None else frame.time
        if video is None:
            # A slower preset gives smaller files, but cannot encode 1080p in real time on two busy cores.
            video = files.enter_context(
                VideoWriter(target, preset="ultrafast", comment=_build_drawing_comment(frame.source or ""))
            )
            start_s = time_s
        video.write(pixels, time_s - start_s)

    with ExitStack() as files, start_background_writer() as submit_work:
        yield lambda frame, draw: submit_work(lambda: write(frame, draw))


@contextmanager
def open_record_writer(records: str | None, append: bool = False) -> Iterator[Callable[[str], None]]:
    """Yields a function that writes one line unbuffered, so that an interruption leaves only complete lines.

    Unless `append` is True, the file is truncated, but only when the first record is written.
    """
    if records is None:
        yield lambda _: None
        return
    to_file = records != STANDARD_OUTPUT
    with open(records if to_file else sys.stdout.fileno(), "ab" if to_file else "wb", 0, closefd=to_file) as stream:
        is_regular_file = to_file and stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
        if is_regular_file:
            acquire_lock(stream)
        needs_truncation = is_regular_file and not append

        def write(line: str) -> None:
            nonlocal needs_truncation
            data = line.encode()
            written_bytes = 0
            try:
                if needs_truncation:
                    stream.truncate(0)
                    needs_truncation = False
                while written_bytes < len(data):
                    written_bytes += stream.write(data[written_bytes:])
            except OSError as error:
                if written_bytes:
                    with suppress(OSError):
                        stream.truncate(stream.tell() - written_bytes)
                raise OSError(0, error.strerror, records if to_file else "standard output") from None

        yield write
