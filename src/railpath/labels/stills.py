"""Reads and saves the images that labels refer to, including video frames."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from railpath.errors import InputError
from railpath.io.files import UniqueNames, write_atomically
from railpath.io.formats.annotations import sanitize_filename
from railpath.io.formats.image_search import path_exists
from railpath.io.formats.labelme import is_embedded_image
from railpath.io.sources.frame_source import create_file_source
from railpath.io.sources.images import read_image_comment, read_image_size, write_image
from railpath.structures.arrays import Image
from railpath.structures.scene import Scene

OnError = Callable[[InputError], object] | None
JPEG_SUFFIXES = (".jpg", ".jpeg")


def iterate_images(scenes: list[Scene], on_error: OnError = None) -> Iterator[tuple[int, Image]]:
    """Yields each scene's index and image. A video is decoded once, and one image is in memory at a time.

    With `on_error`, a missing or unreadable file is passed to it as an error, and only its scenes are skipped.
    """
    indices_by_frame: dict[Path, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, scene in enumerate(scenes):
        indices_by_frame[_get_source_path(scene)][scene.frame if _is_video_frame(scene) else 0].append(index)
    for file, frames in indices_by_frame.items():
        try:
            yield from _read_frames(file, frames)
        except InputError as error:
            if not on_error:
                raise
            on_error(error)


def _read_frames(file: Path, frames: dict[int, list[int]]) -> Iterator[tuple[int, Image]]:
    if not path_exists(file):
        raise InputError(f"{file}: no such image")
    for frame in create_file_source(file).read_frames():
        for index in frames.pop(frame.index, []):
            yield index, frame.pixels
        if not frames:
            return
    raise InputError(f"{file}: has no frame {min(frames)}, which the labels name")


def _get_source_path(scene: Scene) -> Path:
    return Path(scene.source or "")


def has_source_file(scene: Scene) -> bool:
    return bool(scene.source) and path_exists(_get_source_path(scene))


def is_drawing(file: Path) -> bool:
    """Returns True if `file` is a drawing that `detect` wrote."""
    if create_file_source(file).kind == "video":
        from railpath.io.sources.video import read_video_comment

        comment = read_video_comment(file)
    else:
        comment = read_image_comment(file) if file.is_file() else None
    return str(comment).startswith("railpath drawing")


def _is_video_frame(scene: Scene) -> bool:
    return has_source_file(scene) and create_file_source(_get_source_path(scene)).kind != "still"


def assign_still_paths(
    scenes: list[Scene], directory: Path, copy_stills: bool = False, extract_frames: bool = True
) -> list[Scene]:
    """Returns the scenes, with a new path in `directory` as the source of each that needs an image file.

    Args:
        scenes: Those whose image is embedded in a label file always get a new path.
        directory: The output directory. Stems are unique in it, since label tools match by stem.
        copy_stills: Whether stills outside `directory` get a new path, as a JPEG or PNG.
        extract_frames: Whether video frames get a new path.
    """
    names = UniqueNames(directory)
    are_in_directory = [_is_in_directory(scene, directory) for scene in scenes]
    for scene, is_in_directory in zip(scenes, are_in_directory):
        if is_in_directory:
            names.reserve_path(_get_source_path(scene).stem, ".jpeg")
    stills = []
    for scene, is_in_directory in zip(scenes, are_in_directory):
        file = _get_source_path(scene)
        if extract_frames and _is_video_frame(scene):
            new_path = names.reserve_path(f"{sanitize_filename(file.stem)}-{scene.frame:06}", ".jpeg").with_suffix(
                ".jpg"
            )
        elif is_embedded_image(file) or (copy_stills and has_source_file(scene) and not is_in_directory):
            suffix = file.suffix if file.suffix.lower() in JPEG_SUFFIXES else ".png"
            new_path = names.reserve_path(sanitize_filename(file.stem), ".jpeg").with_suffix(suffix)
        else:
            new_path = None
        stills.append(replace(scene, source=str(new_path)) if new_path else scene)
    return stills


def _is_in_directory(scene: Scene, directory: Path) -> bool:
    file = _get_source_path(scene)
    is_jpeg_or_png = (
        has_source_file(scene) and file.suffix.lower() in (*JPEG_SUFFIXES, ".png") and not _is_video_frame(scene)
    )
    return is_jpeg_or_png and file.parent.resolve().is_relative_to(directory.resolve())


def save_stills(scenes: list[Scene], stills: list[Scene], on_error: OnError = None) -> list[Scene]:
    """Writes the images that `assign_still_paths` named, and returns the stills resized to those images.

    With `on_error`, a scene whose image cannot be read keeps its original source.
    """
    saved = list(scenes)
    moved_indices = [index for index, scene in enumerate(scenes) if stills[index] is not scene]
    for moved_index, pixels in iterate_images([scenes[index] for index in moved_indices], on_error):
        index = moved_indices[moved_index]
        old_path = _get_source_path(scenes[index])
        new_path = _get_source_path(stills[index])
        if old_path.suffix.lower() in JPEG_SUFFIXES:
            # Re-encoding would lose detail.
            with write_atomically(new_path) as temporary_path:
                shutil.copyfile(old_path, temporary_path)
        else:
            write_image(pixels, new_path)
        saved[index] = stills[index].resized(*read_image_size(new_path))
    return saved
