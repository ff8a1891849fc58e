"""labelme: one JSON file per image."""

import base64
import io
import json
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from railpath.io.formats.annotations import (
    AnnotationFile,
    Context,
    ImageReference,
    Kind,
    Shape,
    convert_mask_to_shapes,
    convert_scene_to_shapes,
    get_scene_attributes,
    parse_points,
    resolve_image_size,
    sanitize_filename,
    translate_read_errors,
)
from railpath.io.formats.image_search import path_exists, resolve_named_path
from railpath.io.sources.images import read_image
from railpath.structures.scene import Scene

KIND_BY_SHAPE_TYPE: dict[str, Kind] = {
    "linestrip": "line",
    "line": "line",
    "polygon": "polygon",
    "point": "point",
    "rectangle": "box",
}


def read_annotations(file: Path, data: dict[str, Any], context: Context) -> Iterator[AnnotationFile]:
    shapes = []
    for number, item in enumerate(data["shapes"], 1):
        with translate_read_errors(file, f"shape {number}"):
            shapes += _parse_shapes(item)
    reference = _resolve_image(file, data, context)
    size = resolve_image_size(reference, data.get("imageWidth"), data.get("imageHeight"))
    yield AnnotationFile(reference, *size, shapes, data.get("railpath", {}))


def _resolve_image(file: Path, data: dict[str, Any], context: Context) -> ImageReference:
    name = data["imagePath"] or f"{file.stem}.jpg"
    named_path = resolve_named_path(file, name)
    if data.get("imageData") and not path_exists(named_path):
        return ImageReference(named_path, _extract_embedded_image(data["imageData"], named_path.name))
    reference = context.find_image(file, name)
    if reference.found_path:
        return reference
    # If an image was renamed together with its label file, `imagePath` still has the old name.
    same_stem_file = context.search.find(file, file.stem)
    return (
        ImageReference(named_path, same_stem_file)
        if same_stem_file and same_stem_file.parent == file.parent
        else reference
    )


def _parse_shapes(item: dict[str, Any]) -> list[Shape]:
    kind = item.get("shape_type") or "polygon"
    if kind == "mask":
        left, top = parse_points(item["points"]).min(axis=0).astype(int).tolist()
        try:
            mask = read_image(io.BytesIO(base64.b64decode(item["mask"]))).max(axis=2) > 0
        except ValueError:
            raise ValueError("the mask is not an image") from None
        shapes = convert_mask_to_shapes(item["label"], mask, (left, top))
    elif kind in KIND_BY_SHAPE_TYPE:
        attributes = item.get("railpath", {})
        shapes = [Shape(item["label"], KIND_BY_SHAPE_TYPE[kind], [parse_points(item["points"])], attributes=attributes)]
    else:
        shapes = [Shape(item["label"], "other", [])]
    for shape in shapes:
        shape.group = None if item.get("group_id") is None else str(item["group_id"])
    return shapes


@cache
def _get_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="railpath-embedded-")


def _extract_embedded_image(text: str, name: str) -> Path:
    """Writes an embedded image to a temporary file called `name`, which is deleted at exit."""
    file = Path(tempfile.mkdtemp(dir=_get_temporary_directory().name), sanitize_filename(name))
    file.write_bytes(base64.b64decode(text))
    return file


def is_embedded_image(file: Path) -> bool:
    """Returns True if `file` is a temporary file from `_extract_embedded_image`."""
    return bool(_get_temporary_directory.cache_info().currsize) and file.is_relative_to(_get_temporary_directory().name)


def write(scene: Scene, file: Path) -> None:
    shapes = [
        {
            "label": shape.label,
            "points": shape.parts[0].tolist(),
            "group_id": shape.group and int(shape.group),
            "shape_type": "linestrip" if shape.kind == "line" else shape.kind,
            "flags": {},
            "railpath": shape.attributes,
        }
        for shape in convert_scene_to_shapes(scene)
    ]
    image_fields = {
        "imagePath": scene.source,
        "imageData": None,
        "imageHeight": scene.height,
        "imageWidth": scene.width,
    }
    content = {
        "version": "5.5.0",
        "flags": {},
        "shapes": shapes,
        **image_fields,
        "railpath": get_scene_attributes(scene),
    }
    file.write_text(json.dumps(content), encoding="utf-8")
