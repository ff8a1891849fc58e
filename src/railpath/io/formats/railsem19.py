"""RailSem19 as downloaded, and the ego paths that TEP-Net's authors published for it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from railpath.io.formats.annotations import (
    RAIL_LABEL,
    ROUTE_RAIL_LABEL,
    SWITCHES,
    AnnotationFile,
    Context,
    Shape,
    parse_points,
    translate_read_errors,
)
from railpath.io.sources.images import read_image_size

RAILSEM19_SIZE = (1920, 1080)


def read_annotations(file: Path, data: dict[str, Any], context: Context) -> Iterator[AnnotationFile]:
    shapes = []
    for number, item in enumerate(data["objects"], 1):
        with translate_read_errors(file, f"object {number}"):
            if item["label"] in SWITCHES.values():
                shapes.append(Shape(item["label"], "box", [parse_points(item["boundingbox"])]))
            elif item["label"] != RAIL_LABEL:
                context.skipped[f"objects of class {item['label']!r}"] += 1
            elif "polyline-pair" in item:
                shapes += [
                    Shape(RAIL_LABEL, "line", [parse_points(line)], str(number))
                    for line in item["polyline-pair"]
                    if line
                ]
            else:
                shapes.append(Shape(RAIL_LABEL, "line", [parse_points(item["polyline"])], str(number)))
    directory = file.absolute().parent
    attributes = {"view": "cab", "partial": False}
    mask = directory.parent.parent / "uint8" / directory.name / f"{data['frame']}.png"
    if mask.exists():
        attributes["mask"] = str(mask)
    reference = context.find_image(file, f"../../jpgs/{directory.name}/{data['frame']}.jpg")
    yield AnnotationFile(reference, data["imgWidth"], data["imgHeight"], shapes, attributes)


def read_ego_paths(file: Path, data: dict[str, Any], context: Context) -> Iterator[AnnotationFile]:
    for name, rails in data.items():
        with translate_read_errors(file, name):
            reference = context.find_image(file, f"jpgs/rs19_val/{name}")
            shapes = [
                Shape(ROUTE_RAIL_LABEL, "line", [parse_points(rails[side])], "ego")
                for side in ("left_rail", "right_rail")
            ]
            size = read_image_size(reference.found_path) if reference.found_path else RAILSEM19_SIZE
            yield AnnotationFile(reference, *size, shapes, {"view": "cab"})
