"""Writes scenes in any format, with image paths relative to the output file."""

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from railpath.errors import UsageError
from railpath.io.files import UniqueNames, check_outputs, write_atomically
from railpath.io.formats import coco, cvat, labelme, openlabel, railbench, records, ros_paths
from railpath.io.formats.annotations import Skipped, sanitize_filename
from railpath.labels.stills import assign_still_paths, has_source_file, save_stills
from railpath.structures.scene import Scene

WRITERS: dict[str, Callable[[list[Scene], Path], None]] = {
    "records": records.write,
    "cvat": cvat.write_scenes,
    "coco": coco.write_scenes,
    "openlabel": openlabel.write_scenes,
    "railbench": railbench.write_scenes,
    "bag": ros_paths.write_scenes,
}
FORMAT_BY_SUFFIX = {".jsonl": "records", ".xml": "cvat", ".mcap": "bag", "": "labelme"}
LABEL_TOOLS = ("labelme", "cvat")
VIDEO_FORMATS = ("records", "bag")
"""Formats that reference video frames directly, and need no extracted stills."""


def infer_format(target: Path, requested_format: str | None) -> str:
    name = requested_format or FORMAT_BY_SUFFIX.get("" if target.is_dir() else target.suffix.lower())
    if name not in (*WRITERS, "labelme"):
        raise UsageError(f"{target}: choose a format with --to: labelme, {', '.join(WRITERS)}")
    return name


def get_image_directory(target: Path, format_name: str) -> Path:
    return target if format_name == "labelme" else target.with_name(f"{target.stem}-frames")


def get_cvat_label_path(target: Path) -> Path:
    return target.with_name(f"{target.stem}-labels.txt")


def write_labels(
    scenes: list[Scene], target: Path, format_name: str, overwrite: bool = False, inputs: Iterable[Path] = ()
) -> Skipped:
    """Writes labels and the images that the format needs. Returns the number of skipped images, by reason.

    Args:
        scenes: Each `source` is absolute or relative to the working directory.
        target: For labelme, a directory that receives each image with its label file. Otherwise a file.
        format_name: labelme, or a key of `WRITERS`.
        overwrite: Whether existing files may be replaced.
        inputs: Files that are never replaced.
    """
    is_for_tool = format_name in LABEL_TOOLS
    stills = assign_still_paths(
        scenes, get_image_directory(target, format_name), is_for_tool, extract_frames=format_name not in VIDEO_FORMATS
    )
    files = _choose_labelme_paths(stills, target) if format_name == "labelme" else [target]
    additional_files = [Path(str(still.source)) for still, scene in zip(stills, scenes) if still is not scene]
    if format_name == "cvat":
        additional_files.append(get_cvat_label_path(target))
    images = [Path(str(scene.source)) for scene in scenes if has_source_file(scene)]
    check_outputs([*files, *additional_files], overwrite, [*inputs, *images])

    skipped = Skipped()
    if is_for_tool:
        skipped["images that were not found, so the tool cannot show their labels"] = len(scenes) - len(images)
    stills = save_stills(scenes, stills, lambda error: skipped.update([str(error)]))
    if format_name == "labelme":
        for still, file in zip(stills, files):
            with write_atomically(file) as temporary_path:
                labelme.write(_relativize_source(file.parent, still), temporary_path)
    else:
        with write_atomically(target) as temporary_path:
            WRITERS[format_name]([_relativize_source(target.parent, still) for still in stills], temporary_path)
    if format_name == "cvat":
        with write_atomically(get_cvat_label_path(target)) as temporary_path:
            temporary_path.write_text(json.dumps(cvat.build_label_list(), indent=1), encoding="utf-8")
    return +skipped


def _choose_labelme_paths(stills: list[Scene], directory: Path) -> list[Path]:
    """labelme expects a label file in its image's directory, with the same stem."""
    names: dict[Path, UniqueNames] = {}
    files: dict[int, Path] = {}
    images = [Path(still.source or "image") for still in stills]
    is_inside = [image.parent.resolve().is_relative_to(directory.resolve()) for image in images]
    # Images that are already in the directory reserve their names first.
    for index in sorted(range(len(stills)), key=lambda index: not is_inside[index]):
        parent = images[index].parent if is_inside[index] else directory
        stem = images[index].stem if is_inside[index] else sanitize_filename(images[index].stem)
        files[index] = names.setdefault(parent.resolve(), UniqueNames(parent)).reserve_path(stem, ".json")
    return [files[index] for index in range(len(stills))]


def _relativize_source(directory: Path, scene: Scene) -> Scene:
    if not scene.source or "://" in scene.source:
        return scene
    # Symlinks are resolved, since `..` is relative to a directory's real path.
    image = Path(scene.source).parent.resolve() / Path(scene.source).name
    try:
        path = Path(os.path.relpath(image, directory.resolve()))
    except ValueError:
        # Windows has no relative path to another drive.
        path = image
    return replace(scene, source=path.as_posix())
