"""Detects a label set's format and reads it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from railpath.errors import InputError, UsageError
from railpath.io.formats import coco, cvat, labelme, labels4rails, masks, openlabel, railsem19, records, yolo
from railpath.io.formats.annotations import AnnotationFile, Context, ImageReference, Skipped, read_json
from railpath.io.formats.image_search import ImageSearch, path_exists, resolve_named_path
from railpath.io.sources.directories import IMAGE_SUFFIXES, list_files
from railpath.labels.interpret import interpret_annotations
from railpath.labels.roles import assign_roles
from railpath.labels.stills import is_drawing
from railpath.structures.scene import VIEWS, Scene, View

Reader = Callable[[Path, dict[str, Any], Context], Iterator[AnnotationFile]]
JSON_READERS: dict[str, Reader] = {
    "shapes": labelme.read_annotations,
    "annotations": coco.read_annotations,
    "openlabel": openlabel.read_annotations,
    "imgWidth": railsem19.read_annotations,
    "tracks": labels4rails.read_annotations,
}
"""By a top-level key that is unique to the format."""
KNOWN_FORMATS = (
    "railpath records, labelme, CVAT XML, COCO, YOLO segmentation, mask images, OpenLABEL, RailSem19, TEP-Net, "
    "Labels4Rails or RAIL-BENCH"
)
NATIVE_LABELS_NAME = "labels.jsonl"
RECORD_SUFFIXES = frozenset({".jsonl", ".ndjson"})
ANNOTATION_SUFFIXES = frozenset({".json", ".xml"})


@dataclass
class Labels:
    scenes: list[Scene]
    """Each `source` is absolute or relative to the working directory."""
    skipped: Skipped = field(default_factory=Skipped)
    """The number of skipped items, by reason. An unreadable file is listed with its error."""
    files: list[Path] = field(default_factory=list)
    """The label files that were read."""


def read_labels(source: str | os.PathLike[str], view: View | None = None, classes: Mapping[str, str] = {}) -> Labels:
    """Reads labels in any known format. In a directory, a malformed file is skipped and reported.

    Args:
        source: A label file, or a directory of them.
        view: cab or overhead; required if the labels do not state it.
        classes: Maps class names to rail, track, route or ignore, for classes whose role cannot be inferred.
    """
    path = Path(source)
    if not path_exists(path):
        raise InputError(f"{path}: no such file or directory")
    if path.suffix.lower() == ".zip":
        raise InputError(f"{path}: unpack it, and give the directory")
    context = Context(ImageSearch(path if path.is_dir() else path.parent))
    labels = Labels([], context.skipped)
    record_files = _list_label_files(path, RECORD_SUFFIXES)
    # Other record files in a label directory are detection results.
    native_files = [file for file in record_files if file.name == NATIVE_LABELS_NAME or file == path]
    if native_files:
        _count_other_formats(path, context)
    else:
        annotations = _resolve_image_conflicts(_read_annotations(path, context, labels.files), context)
        labels.scenes = _build_scenes(annotations, path, view, classes, context)
    if not labels.scenes:
        labels.files = native_files or record_files
        labels.scenes = _read_records(labels.files, context)
    context.skipped["files of records beside the labels"] += len(set(record_files) - set(labels.files))
    if not labels.scenes:
        skipped_text = "".join(f"; skipped {count}: {reason}" for reason, count in (+context.skipped).items())
        raise (
            context.errors[0]
            if context.errors
            else InputError(f"{path}: holds no labels as {KNOWN_FORMATS}{skipped_text}")
        )
    for scene in labels.scenes:
        if view not in (None, scene.view):
            raise UsageError(f"{path}: the labels are for the {scene.view} view, not {view}")
        groups = scene.extra.get("groups", [])
        if not isinstance(groups, list):
            scene.extra["groups"] = [] if groups is None else [groups]
    labels.skipped = context.skipped + Skipped(map(str, context.errors))
    return labels


def _list_label_files(path: Path, suffixes: frozenset[str]) -> list[Path]:
    if path.is_dir():
        return list_files(path, suffixes)
    return [path] if path.suffix.lower() in suffixes else []


def _read_records(files: list[Path], context: Context) -> list[Scene]:
    scenes = []
    for file in files:
        with context.collect_errors(file):
            file_scenes = list(records.read(file))
            sources = {source: _resolve_source(source, file) for source in {scene.source for scene in file_scenes}}
            scenes += [replace(scene, source=sources[scene.source]) for scene in file_scenes]
    return scenes


def _resolve_source(source: str | None, file: Path) -> str | None:
    """`source` is relative to the file in labels, and to the working directory of `detect` in results."""
    if not source or "://" in source:
        return source
    named_path = resolve_named_path(file, source)
    if not path_exists(named_path):
        return source if path_exists(Path(source)) else str(named_path)
    if file.name == NATIVE_LABELS_NAME or not is_drawing(named_path):
        return str(named_path)
    # `detect` saves a drawing under the input's name next to its records, and ran in a parent directory.
    candidates = [Path(source), *(directory / source for directory in file.resolve().parents[1:])]
    return next(
        (str(candidate) for candidate in candidates if path_exists(candidate) and not is_drawing(candidate)), None
    )


def _read_annotations(path: Path, context: Context, read_files: list[Path]) -> list[AnnotationFile]:
    """Reads the first format that `path` contains. Masks are last, since other formats often include them."""
    directory = path if path.is_dir() else path.parent
    if class_file := yolo.find_class_file(path):
        read_files.append(class_file)
        with context.collect_errors(class_file):
            if annotations := list(yolo.read_annotations(class_file, directory, context)):
                _count_other_formats(path, context)
                return annotations
    annotations = _read_annotation_files(path, context, read_files)
    if not path.is_dir():
        return annotations
    if annotations:
        _count_unlabelled_images(annotations, context)
        return annotations
    for file in masks.list_masks(path, context):
        with context.collect_errors(file):
            annotations.append(masks.read_annotations(file, context))
            read_files.append(file)
    if annotations:
        labelled = {annotation.reference.found_path for annotation in annotations}
        context.skipped["images without a mask"] += len(set(context.search.media_files) - labelled)
    return annotations


def _count_other_formats(path: Path, context: Context) -> None:
    context.skipped["JSON and XML files beside the labels (name one to read it)"] += len(
        _list_label_files(path, ANNOTATION_SUFFIXES)
    )


def _count_unlabelled_images(annotations: list[AnnotationFile], context: Context) -> None:
    """Label tools save no file for an image without shapes, whether or not it shows rails."""
    image_paths = (annotation.reference.found_path for annotation in annotations if annotation.reference.found_path)
    labelled = {image.parent.resolve() / image.name for image in image_paths}
    sibling_files = {file for directory in {image.parent for image in labelled} for file in directory.glob("[!.]*")}
    context.skipped["images without labels"] += sum(
        file.suffix.lower() in IMAGE_SUFFIXES for file in sibling_files - labelled
    )


def _read_annotation_files(path: Path, context: Context, read_files: list[Path]) -> list[AnnotationFile]:
    annotations: list[AnnotationFile] = []
    ego_paths: list[AnnotationFile] = []
    for file in list_files(path, ANNOTATION_SUFFIXES) if path.is_dir() else [path]:
        with context.collect_errors(file):
            if path.is_dir() and not file.stat().st_size:
                context.skipped["empty files"] += 1
            elif file.suffix.lower() == ".xml":
                annotations += list(cvat.read_annotations(file, context))
            elif reader := _select_json_reader(data := read_json(file)):
                destination = ego_paths if reader is railsem19.read_ego_paths else annotations
                destination += list(reader(file, data, context))
            elif file.name != "rs19-config.json":
                context.skipped["JSON files in no known format"] += 1
        read_files.append(file)
    if annotations:
        # TEP-Net's file would duplicate the images of RailSem19's full labels.
        context.skipped["ego paths (name their file to use them)"] += len(ego_paths)
    return annotations or ego_paths


def _select_json_reader(data: Any) -> Reader | None:
    if not isinstance(data, dict):
        return None
    first = next(iter(data.values()), None)
    if isinstance(first, dict) and "left_rail" in first:
        return railsem19.read_ego_paths
    return next((reader for key, reader in JSON_READERS.items() if key in data), None)


def _resolve_image_conflicts(annotations: list[AnnotationFile], context: Context) -> list[AnnotationFile]:
    """If several annotations resolve to one image, keeps it at most for the one that names its exact path."""
    annotations_by_image: dict[tuple[Path | None, str], list[AnnotationFile]] = defaultdict(list)
    for annotation in annotations:
        annotations_by_image[_get_image_key(annotation)].append(annotation)
    kept = []
    for annotation in annotations:
        conflicts = annotations_by_image[_get_image_key(annotation)]
        if not annotation.reference.found_path or len(conflicts) == 1 or annotation.reference.is_at_named_path:
            kept.append(annotation)
            continue
        owner = next((other for other in conflicts if other.reference.is_at_named_path), conflicts[0])
        if owner is not annotation and _serialize_shapes(owner) == _serialize_shapes(annotation):
            context.skipped["copies of another image's labels"] += 1
        elif all(
            other.reference == annotation.reference or _serialize_shapes(other) == _serialize_shapes(annotation)
            for other in conflicts
        ):
            kept.append(annotation)
        else:
            kept.append(replace(annotation, reference=ImageReference(annotation.reference.named_path)))
    return kept


def _get_image_key(annotation: AnnotationFile) -> tuple[Path | None, str]:
    found_path = annotation.reference.found_path
    return found_path and found_path.resolve(), str(annotation.attributes.get("frame"))


def _serialize_shapes(annotation: AnnotationFile) -> list[tuple[str, list[bytes]]]:
    return [(shape.label, [part.tobytes() for part in shape.parts]) for shape in annotation.shapes]


def _build_scenes(
    annotations: list[AnnotationFile], path: Path, view: View | None, classes: Mapping[str, str], context: Context
) -> list[Scene]:
    stated_views = [
        name for name in VIEWS if any(annotation.attributes.get("view") == name for annotation in annotations)
    ]
    if not view and len(stated_views) == 1:
        # Images that were added to a directory of railpath's labels have the same view.
        view = stated_views[0]
    if any(annotation.attributes.setdefault("view", view) not in VIEWS for annotation in annotations):
        raise UsageError(f"{path}: the labels do not say their view; choose cab or overhead")
    roles = assign_roles(annotations, classes) if annotations else {}
    scenes = []
    for annotation in annotations:
        with context.collect_errors(annotation.reference.path):
            scenes.append(interpret_annotations(annotation, annotation.attributes["view"], roles, context.skipped))
    _mark_partial(scenes)
    return scenes


def _mark_partial(scenes: list[Scene]) -> None:
    """Marks a cab set as partial if under 10% of its scenes have a second track, since it labels only the ego track."""
    multi_track_count = sum(scene.view != "cab" or len(scene.tracks) > 1 for scene in scenes)
    is_ego_only = multi_track_count < 0.1 * len(scenes)
    for scene in scenes:
        if scene.extra.pop("partial", is_ego_only and bool(scene.tracks)):
            scene.extra["partial"] = True
