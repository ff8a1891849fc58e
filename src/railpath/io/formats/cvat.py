"""CVAT XML 1.1, for images and for video, from a job, a task or a project."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
from defusedxml.ElementTree import fromstring

from railpath.io.formats.annotations import (
    JUNCTIONS,
    RAIL_LABEL,
    ROUTE_RAIL_LABEL,
    SWITCHES,
    AnnotationFile,
    Context,
    ImageReference,
    Kind,
    Shape,
    check_mask_size,
    convert_mask_to_shapes,
    convert_scene_to_shapes,
    get_scene_attributes,
    parse_points,
    read_bytes,
    resolve_image_size,
    sanitize_filename,
    translate_read_errors,
)
from railpath.structures.scene import Scene

KIND_BY_TAG: dict[str, Kind] = {"polyline": "line", "polygon": "polygon", "points": "point"}
ATTRIBUTE_NAME = "railpath"
"""The name of the tag and the attribute that store, as JSON, the record keys that CVAT does not support."""
FIRST_ID = 10_000_000
"""CVAT falls back to an image's id as the frame index. Ids from this value make an unmatched name an error."""


@dataclass
class CvatTask:
    width: int
    height: int
    video: str | None
    first_frame: int
    """A project numbers the frames of a subset's tasks consecutively."""


def read_annotations(file: Path, context: Context) -> Iterator[AnnotationFile]:
    with translate_read_errors(file):
        root = fromstring(read_bytes(file))
        if root.tag != "annotations":
            raise ValueError(f"the root is <{root.tag}>, not CVAT's <annotations>")
        tasks = _parse_tasks(root)
    for image in root.iter("image"):
        with context.collect_errors(file, f"image {image.get('name')!r}"):
            yield _parse_image(file, image, tasks, context)
    videos: dict[tuple[str | None, str], dict[int, list[Shape]]] = defaultdict(lambda: defaultdict(list))
    for track in root.iter("track"):
        with translate_read_errors(file, f"track {track.get('id')}"):
            frames = videos[track.get("task_id"), track.get("subset", "")]
            for item in track:
                if item.get("outside") != "1":
                    frames[int(item.attrib["frame"])] += _parse_shapes(item, track)
    for (task_id, subset), frames in videos.items():
        with translate_read_errors(file, f"task {task_id}" if task_id else "meta"):
            task = tasks[task_id]
            if min(frames, default=0) < task.first_frame:
                # Older versions number each task from 0.
                task.first_frame = 0
            for frame_index, shapes in sorted(frames.items()):
                reference, attributes = _resolve_frame(file, frame_index, subset, task, context)
                yield AnnotationFile(
                    reference, *resolve_image_size(reference, task.width, task.height), shapes, attributes
                )


def _parse_tasks(root: Element) -> dict[str | None, CvatTask]:
    """Returns the tasks of a project by id. A single task also has the key None."""
    tasks: dict[str | None, CvatTask] = {}
    lengths = Counter[str | None]()
    for item in root.iterfind("meta/project/tasks/task"):
        subset = item.findtext("subset")
        tasks[item.findtext("id")] = _parse_task(item, lengths[subset])
        step = int((item.findtext("frame_filter") or "step=1").removeprefix("step="))
        start = int(item.findtext("start_frame", "0"))
        frame_count = int(item.findtext("size", "0"))
        lengths[subset] += start + step * frame_count
    if len(tasks) < 2 and (meta := root.find("meta")) is not None:
        tasks[None] = _parse_task(meta, 0)
    return tasks


def _parse_task(item: Element, first_frame: int) -> CvatTask:
    width = int(item.findtext(".//original_size/width", "0"))
    height = int(item.findtext(".//original_size/height", "0"))
    return CvatTask(width, height, item.findtext(".//source"), first_frame)


def _parse_image(file: Path, image: Element, tasks: dict[str | None, CvatTask], context: Context) -> AnnotationFile:
    shapes = [shape for item in image if item.tag != "tag" for shape in _parse_shapes(item, item)]
    tags = [tag for tag in image.iter("tag") if tag.get("label") != ATTRIBUTE_NAME]
    context.skipped["tags"] += len(tags)
    attributes = _parse_attributes(image.find(f"tag[@label='{ATTRIBUTE_NAME}']"))
    name = image.attrib["name"]
    subset = image.get("subset", "")
    task = tasks.get(image.get("task_id")) or tasks.get(None)
    if task and (match := re.fullmatch(r"frame_(\d+)", name)):
        reference, frame_attributes = _resolve_frame(file, int(match[1]), subset, task, context)
        attributes |= frame_attributes
    else:
        reference = context.find_image(file, attributes.pop("picture", name), subset)
    return AnnotationFile(reference, int(image.attrib["width"]), int(image.attrib["height"]), shapes, attributes)


def _resolve_frame(
    file: Path, frame_index: int, subset: str, task: CvatTask, context: Context
) -> tuple[ImageReference, dict[str, Any]]:
    """Returns the frame's exported image if it exists, and else its video with the frame index."""
    still = context.find_image(file, str(PurePosixPath("images", subset, f"frame_{frame_index:06}")), subset)
    if still.found_path or not task.video:
        return still, {}
    return context.find_image(file, task.video), {"frame": frame_index - task.first_frame}


def _parse_attributes(item: Element | None) -> dict[str, Any]:
    return json.loads((item is not None and item.findtext(f"attribute[@name='{ATTRIBUTE_NAME}']")) or "{}")


def _parse_shapes(item: Element, owner: Element) -> list[Shape]:
    label = owner.attrib["label"]
    if item.tag == "mask":
        mask = _decode_mask(item)
        origin = (int(item.attrib["left"]), int(item.attrib["top"]))
        shapes = convert_mask_to_shapes(label, mask, origin)
    elif item.tag == "box":
        corners = [item.attrib[name] for name in ("xtl", "ytl", "xbr", "ybr")]
        shapes = [Shape(label, "box", [parse_points(corners)])]
    elif item.tag in KIND_BY_TAG:
        line = parse_points(item.attrib["points"].replace(";", ",").split(","))
        shapes = [Shape(label, KIND_BY_TAG[item.tag], [line], attributes=_parse_attributes(item))]
    else:
        shapes = [Shape(label, "other", [])]
    for shape in shapes:
        shape.group = None if owner.get("group_id") == "0" else owner.get("group_id")
    return shapes


def _decode_mask(item: Element) -> np.ndarray:
    """Decodes row-major run lengths within the mask's box. The first run is background."""
    width = int(item.attrib["width"])
    height = int(item.attrib["height"])
    check_mask_size(width, height)
    runs = [int(run) for run in item.attrib["rle"].split(",")]
    if min(runs) < 0 or sum(runs) > width * height:
        raise ValueError(f"the mask's runs do not fit its size of {width}×{height}")
    is_foreground = np.arange(len(runs)) % 2 == 1
    pixels = np.repeat(is_foreground, runs)
    missing_count = width * height - len(pixels)
    return np.pad(pixels, (0, missing_count)).reshape(height, width)


def build_label_list() -> list[dict[str, Any]]:
    """Returns the labels that a task needs to import the output of `write_scenes`, in the format of CVAT's Raw tab."""
    attribute = {"name": ATTRIBUTE_NAME, "mutable": False, "input_type": "text", "default_value": "", "values": [""]}
    names = (RAIL_LABEL, ROUTE_RAIL_LABEL, *SWITCHES.values(), *JUNCTIONS.values(), ATTRIBUTE_NAME)
    return [{"name": name, "type": "any", "attributes": [attribute]} for name in names]


def write_scenes(scenes: list[Scene], file: Path) -> None:
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    task = SubElement(SubElement(root, "meta"), "task")
    labels = SubElement(task, "labels")
    for entry in build_label_list():
        label = SubElement(labels, "label")
        SubElement(label, "name").text = entry["name"]
        attribute = SubElement(SubElement(label, "attributes"), "attribute")
        for key in ("name", "mutable", "input_type", "default_value"):
            SubElement(attribute, key).text = str(entry["attributes"][0][key])
    paths = [PurePosixPath(scene.source or "") for scene in scenes]
    stems = Counter(path.stem for path in paths)
    for image_id, (scene, path) in enumerate(zip(scenes, paths), FIRST_ID):
        # CVAT identifies an uploaded image by its file name only.
        name = sanitize_filename(path.name if stems[path.stem] == 1 else str(path))
        image = SubElement(root, "image", id=str(image_id), name=name, width=str(scene.width), height=str(scene.height))
        for shape in convert_scene_to_shapes(scene):
            text = ";".join(f"{x},{y}" for x, y in shape.parts[0].tolist())
            xml_attributes = {"label": shape.label, "occluded": "0", "points": text, "group_id": shape.group or "0"}
            item = SubElement(image, "polyline" if shape.kind == "line" else "points", xml_attributes)
            SubElement(item, "attribute", name=ATTRIBUTE_NAME).text = json.dumps(shape.attributes)
        attributes = get_scene_attributes(scene) | {"picture": str(path)}
        tag = SubElement(image, "tag", label=ATTRIBUTE_NAME)
        SubElement(tag, "attribute", name=ATTRIBUTE_NAME).text = json.dumps(attributes)
    indent(root)
    ElementTree(root).write(file, "utf-8", xml_declaration=True)
