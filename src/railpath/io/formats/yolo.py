"""YOLO segmentation: a class list, and one text file per image, in its directory or in a parallel `labels`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from railpath.io.formats.annotations import (
    MAX_POINT_COUNT,
    MAX_TEXT_FILE_BYTES,
    AnnotationFile,
    Context,
    ImageReference,
    Shape,
    parse_points,
    read_bytes,
    translate_read_errors,
)
from railpath.io.sources.directories import list_files, list_images
from railpath.io.sources.images import read_image_size
from railpath.structures.arrays import Size

YOLO_SIZE = (640, 640)
YAML_SUFFIXES = (".yaml", ".yml")
CLASS_LIST_NAMES = ("classes.txt", "obj.names")
MAX_CLASS_FILE_BYTES = 1_000_000


def find_class_file(path: Path) -> Path | None:
    """Returns the file with the class names. `path` is that file, its directory, or a split's directory."""
    if not path.is_dir():
        return path if path.suffix.lower() in YAML_SUFFIXES or path.name.lower() in CLASS_LIST_NAMES else None
    for file in (*sorted(path.iterdir()), path / ".." / "data.yaml"):
        is_yaml = file.suffix.lower() in YAML_SUFFIXES and file.is_file() and file.stat().st_size < MAX_CLASS_FILE_BYTES
        if is_yaml and b"names" in read_bytes(file):
            return file
    candidates = (*path.iterdir(), *path.glob("labels/*"), *(path / ".." / name for name in CLASS_LIST_NAMES))
    return next((file for file in candidates if file.name.lower() in CLASS_LIST_NAMES and file.is_file()), None)


def read_annotations(class_file: Path, directory: Path, context: Context) -> Iterator[AnnotationFile]:
    """Reads the labels in `directory`. Splits are found by layout, since exported paths often do not resolve."""
    names = _read_class_names(class_file)
    images = list_images(directory)
    stems = {reference.with_suffix("") for reference in images}
    labelled = set()
    for file in list_files(directory, frozenset({".txt"})):
        in_labels = "labels" in (directory.resolve().name, *file.relative_to(directory).parts)
        if file.name.lower() in CLASS_LIST_NAMES or not (in_labels or file.with_suffix("") in stems):
            continue
        stem = _replace_directory_name(file.absolute().with_suffix(""), "labels", "images")
        found_path = context.search.find(file, str(stem))
        labelled.add(found_path)
        with context.collect_errors(file):
            size = read_image_size(found_path) if found_path else YOLO_SIZE
            context.skipped["image sizes (no image was found, so 640×640 is assumed)"] += not found_path
            reference = ImageReference(stem.with_name(f"{stem.name}.jpg"), found_path)
            yield AnnotationFile(reference, *size, list(_parse_shapes(file, size, names)))
    if labelled:
        yield from _read_background_images(images, {reference for reference in labelled if reference}, context)


def _read_background_images(images: list[Path], labelled: set[Path], context: Context) -> Iterator[AnnotationFile]:
    """Yields the images without a text file in labelled splits, as negatives. Unlabelled splits are skipped."""
    splits = {image.parent for image in labelled}
    stems = {image.with_suffix("") for image in labelled}
    for image in images:
        if image in labelled:
            continue
        labels = _replace_directory_name(image.absolute().parent, "images", "labels")
        # Text files that match no image may be the labels of these images, under other names.
        is_all_background = labels != image.absolute().parent and _has_no_text_files(labels)
        in_labelled_split = image.parent in splits or is_all_background
        has_text = image.with_suffix("") in stems or (labels / f"{image.stem}.txt").exists()
        if in_labelled_split and not has_text:
            with context.collect_errors(image):
                yield AnnotationFile(ImageReference(image, image), *read_image_size(image))
        else:
            context.skipped["images without labels"] += 1


def _has_no_text_files(directory: Path) -> bool:
    return directory.is_dir() and not any(directory.glob("*.txt"))


def _replace_directory_name(path: Path, old: str, new: str) -> Path:
    """Returns `path` with its last component named `old` replaced by `new`."""
    parts = list(path.parts[::-1])
    if old in parts:
        parts[parts.index(old)] = new
    return Path(*parts[::-1])


def _parse_shapes(file: Path, size: Size, names: dict[int, str]) -> Iterator[Shape]:
    with translate_read_errors(file):
        lines = read_bytes(file, MAX_TEXT_FILE_BYTES).decode("utf-8-sig").splitlines()
    for line_number, line in enumerate(lines, 1):
        with translate_read_errors(file, f"line {line_number}"):
            fields = line.split(maxsplit=2 * MAX_POINT_COUNT + 1)
            if not fields:
                continue
            # NumPy saves class 0 as 0.0.
            if float(fields[0]) not in names:
                raise ValueError(f"class {fields[0]} is not in the list of classes")
            fractions = parse_points(fields[1:])
            if abs(fractions).max() > 2:
                raise ValueError("points must be fractions of the image's size, from 0 to 1")
            if len(fractions) == 2:
                center, extent = fractions
                fractions = np.array([center - extent / 2, center + extent / 2])
            label = names[round(float(fields[0]))]
            vertices = fractions * size - 0.5
            yield Shape(label, "box" if len(vertices) == 2 else "polygon", [vertices])


def _read_class_names(class_file: Path) -> dict[int, str]:
    with translate_read_errors(class_file):
        content = read_bytes(class_file, MAX_CLASS_FILE_BYTES)
        if class_file.name.lower() in CLASS_LIST_NAMES:
            names = content.decode("utf-8-sig").strip().splitlines()
        else:
            try:
                names = yaml.load(content, yaml.BaseLoader)["names"]
            except yaml.YAMLError as error:
                raise ValueError(error) from None
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(class_id): name.strip() for class_id, name in pairs}
