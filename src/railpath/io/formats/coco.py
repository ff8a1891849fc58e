"""COCO instance segmentation, with polygons or run-length masks, and RAIL-BENCH's ground truth, which adds lines."""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as rle

from railpath.geometry.outlines import find_outlines
from railpath.geometry.polylines import clip_rail_polygon
from railpath.io.formats.annotations import (
    AnnotationFile,
    Context,
    Shape,
    check_mask_size,
    convert_mask_to_shapes,
    parse_points,
    resolve_image_size,
    translate_read_errors,
)
from railpath.structures.arrays import Array
from railpath.structures.scene import Scene

PIXEL_CENTER_OFFSET = 0.5
"""COCO has pixel corners on integers, and railpath pixel centers."""


def read_annotations(file: Path, data: dict[str, Any], context: Context) -> Iterator[AnnotationFile]:
    names = {category["id"]: category["name"] for category in data["categories"]}
    shapes: dict[Any, list[Shape]] = defaultdict(list)
    for number, item in enumerate(data["annotations"], 1):
        with translate_read_errors(file, f"annotation {number}"):
            shapes[item["image_id"]] += _parse_shapes(item, names[item["category_id"]])
    is_railbench = any("rightRail" in item for item in data["annotations"])
    # As in instances_train.json.
    split = file.stem.rpartition("_")[2]
    for number, image in enumerate(data["images"], 1):
        with context.collect_errors(file, f"image {number}"):
            attributes = {"view": "cab", "partial": False} if is_railbench else {}
            if "view" in image:
                attributes["view"] = image["view"]
            reference = context.find_image(file, image["file_name"], split)
            image_shapes = shapes.pop(image["id"], [])
            yield AnnotationFile(
                reference,
                *resolve_image_size(reference, image.get("width"), image.get("height")),
                image_shapes,
                attributes,
            )
    context.skipped["objects of an unlisted image"] += sum(map(len, shapes.values()))


def _parse_shapes(item: dict[str, Any], label: str) -> list[Shape]:
    if item.get("polyline"):
        attributes = {"side": "right" if item["rightRail"] else "left"} if "rightRail" in item else {}
        return [Shape(label, "line", [parse_points(item["polyline"])], attributes=attributes)]
    segmentation = item.get("segmentation")
    if isinstance(segmentation, dict):
        return convert_mask_to_shapes(label, _decode_mask(segmentation))
    if polygons := [parse_points(polygon) - PIXEL_CENTER_OFFSET for polygon in segmentation or [] if polygon != []]:
        return [Shape(label, "polygon", polygons)]
    if item.get("bbox"):
        corner_and_size = parse_points(item["bbox"])
        return [Shape(label, "box", [corner_and_size.cumsum(axis=0) - PIXEL_CENTER_OFFSET])]
    return [Shape(label, "other", [])]


def extract_outline(segmentation: Any) -> Array | None:
    """Returns the largest polygon of a polygon or run-length `segmentation`, or None if it is empty."""
    if isinstance(segmentation, dict):
        polygons = find_outlines(_decode_mask(segmentation))
    else:
        polygons = [parse_points(polygon) - PIXEL_CENTER_OFFSET for polygon in segmentation or [] if len(polygon) >= 6]
    return max(polygons, key=lambda polygon: cv2.contourArea(polygon.astype(np.float32)), default=None)


def _decode_mask(segmentation: Any) -> np.ndarray:
    height, width = segmentation["size"]
    check_mask_size(width, height)
    if isinstance(segmentation["counts"], list):
        segmentation = rle.frPyObjects(segmentation, height, width)
    with warnings.catch_warnings(action="ignore"):
        return rle.decode(segmentation)


def build_coco_dataset(scenes: list[Scene]) -> dict[str, Any]:
    """Returns a COCO dataset in which each track is the polygon between its rails."""
    images = []
    annotations: list[dict[str, Any]] = []
    for number, scene in enumerate(scenes, 1):
        size = {"width": scene.width, "height": scene.height}
        images.append({"id": number, "file_name": scene.source, **size, "view": scene.view})
        for track in scene.tracks or scene.paths:
            outline = clip_rail_polygon(track.left, track.right, (scene.width, scene.height)) + PIXEL_CENTER_OFFSET
            if len(outline) > 2:
                top_left = outline.min(axis=0)
                bottom_right = outline.max(axis=0)
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": number,
                        "category_id": 1,
                        "segmentation": [outline.round(2).ravel().tolist()],
                        "area": round(cv2.contourArea(outline.astype(np.float32)), 2),
                        "bbox": np.concatenate([top_left, bottom_right - top_left]).round(2).tolist(),
                        "iscrowd": 0,
                        "score": round(track.score, 3),
                    }
                )
    return {"info": {}, "images": images, "annotations": annotations, "categories": [{"id": 1, "name": "track area"}]}


def write_scenes(scenes: list[Scene], file: Path) -> None:
    file.write_text(json.dumps(build_coco_dataset(scenes)), encoding="utf-8")
