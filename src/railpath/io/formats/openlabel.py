"""ASAM OpenLABEL, with the ontology of OSDaR23."""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from railpath.io.formats.annotations import (
    RAIL_LABEL,
    SWITCHES,
    AnnotationFile,
    Context,
    Shape,
    parse_points,
    translate_read_errors,
)
from railpath.structures.scene import Rails, Scene, Switch


def read_annotations(file: Path, data: dict[str, Any], context: Context) -> Iterator[AnnotationFile]:
    root = data["openlabel"]
    streams = root.get("streams", {})
    cameras = {name: stream for name, stream in streams.items() if stream.get("type") == "camera"}
    for frame_index, frame in root.get("frames", {}).items():
        with translate_read_errors(file, f"frame {frame_index}"):
            shapes = _parse_shapes_by_sensor(frame, root, context)
            frame_streams = frame.get("frame_properties", {}).get("streams", {})
            for name, stream in frame_streams.items():
                if name not in cameras:
                    continue
                lens = cameras[name]["stream_properties"]["intrinsics_pinhole"]
                view = "overhead" if name.startswith("overhead") else "cab"
                uri = stream.get("uri", f"{name}/{frame_index}.png")
                reference = context.find_image(file, uri.lstrip("/"))
                attributes = {"view": view, "groups": [name], "partial": False}
                yield AnnotationFile(reference, lens["width_px"], lens["height_px"], shapes.pop(name, []), attributes)
            context.skipped["lines of a sensor without an image"] += sum(map(len, shapes.values()))


def _parse_shapes_by_sensor(frame: dict[str, Any], root: dict[str, Any], context: Context) -> dict[str, list[Shape]]:
    shapes = defaultdict(list)
    for key, item in frame.get("objects", {}).items():
        kind = root["objects"][key]["type"]
        if kind not in ("track", "transition", "switch"):
            context.skipped[f"objects of class {kind!r}"] += 1
            continue
        for line in item["object_data"].get("poly2d", []):
            sensor = line["coordinate_system"]
            shapes[sensor].append(_parse_shape(line, kind, key))
    return shapes


def _parse_shape(line: dict[str, Any], kind: str, key: str) -> Shape:
    values_by_name: dict[str, Any] = {}
    for attribute_list in line.get("attributes", {}).values():
        values_by_name |= {item["name"]: item["val"] for item in attribute_list}
    parts = [parse_points(line["val"])]
    if kind == "switch":
        label = SWITCHES.get(values_by_name.get("state"), SWITCHES[None])
        return Shape(label, "line", parts)
    attributes: dict[str, Any] = {name: values_by_name[name] for name in ("score", "id") if name in values_by_name}
    if "trackID" in values_by_name:
        attributes["ego"] = str(values_by_name["trackID"]) in ("0", "0.0")
    return Shape(RAIL_LABEL, "line", parts, key, attributes)


def write_scenes(scenes: list[Scene], file: Path) -> None:
    """Writes one camera per view and image size. The intrinsics are unknown, so the matrix is all zeros."""
    streams = {}
    objects: dict[str, Any] = {}
    frames = {}
    for frame_index, scene in enumerate(scenes):
        camera = f"{scene.view}_{scene.width}x{scene.height}"
        lens = {"camera_matrix": [0.0] * 12, "distortion_coeffs": [0.0] * 5}
        lens_and_size = lens | {"width_px": scene.width, "height_px": scene.height}
        streams[camera] = {"type": "camera", "stream_properties": {"intrinsics_pinhole": lens_and_size}}
        elements = [("track", _format_rails(track)) for track in scene.tracks or scene.paths]
        elements += [("switch", [_format_switch(switch)]) for switch in scene.switches]
        frame_objects = {}
        for index, (kind, lines) in enumerate(elements):
            key = _generate_uid(frame_index, index)
            objects[key] = {"name": f"{kind}_{len(objects):04}", "type": kind}
            for side, line in enumerate(lines):
                line |= {"uid": _generate_uid(frame_index, index, side), "name": f"{camera}__poly2d__{kind}"}
                line |= {"closed": False, "mode": "MODE_POLY2D_ABSOLUTE", "coordinate_system": camera}
            frame_objects[key] = {"object_data": {"poly2d": lines}}
        stream = {"uri": scene.source, "stream_properties": {"sync": {"timestamp": str(scene.time or 0)}}}
        frames[str(frame_index)] = {"frame_properties": {"streams": {camera: stream}}, "objects": frame_objects}
    systems = {name: {"type": "sensor", "parent": "base"} for name in streams}
    base = {"base": {"type": "local", "parent": "", "children": list(streams)}}
    root = {"metadata": {"schema_version": "1.0.0"}, "streams": streams, "coordinate_systems": base | systems}
    root |= {"objects": objects, "frames": frames}
    file.write_text(json.dumps({"openlabel": root}), encoding="utf-8")


def _generate_uid(*indices: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(indices)))


def _format_rails(track: Rails) -> list[dict[str, Any]]:
    record = track.to_dict()
    numeric_attributes = [{"name": name, "val": record[name]} for name in ("score", "id")]
    lines = []
    for side in ("left", "right"):
        values = [value for point in record[side] for value in point]
        rail_side = {"name": "railSide", "val": f"{side}Rail"}
        lines.append({"val": values, "attributes": {"text": [rail_side], "num": numeric_attributes}})
    return lines


def _format_switch(switch: Switch) -> dict[str, Any]:
    """The ontology has only polylines for a switch, so its point becomes a zero-length line."""
    state = {"name": "state", "val": switch.set or "unknown"}
    return {"val": switch.point.round(2).tolist() * 2, "attributes": {"text": [state]}}
