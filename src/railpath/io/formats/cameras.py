"""Camera files: the calibrations that ROS and OpenCV write, and a bag's `CameraInfo`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import yaml

from railpath.errors import InputError
from railpath.geometry.camera import Camera, Mount
from railpath.geometry.lens import Lens
from railpath.io.files import write_atomically
from railpath.io.formats.annotations import read_bytes, translate_read_errors
from railpath.io.formats.calibration_keys import MOUNT_KEYS, is_null, parse_calibration, select_known_keys
from railpath.io.formats.camera_info import is_rectified_topic, read_camera_info
from railpath.io.sources.bags import list_image_topics, read_bag
from railpath.io.sources.frame_source import FrameSource, create_file_source
from railpath.io.sources.pixel_values import validate_image_size

MAX_FILE_BYTES = 5_000_000
IS_FISHEYE = {"plumb_bob": False, "rational_polynomial": False, "equidistant": True, "fisheye": True}
MIN_FOCAL_LENGTH_WIDTHS = 0.1
"""In image widths. A pinhole then covers 157 degrees; a focal length in mm or normalized to 1 is below it."""
MAX_PRINCIPAL_POINT_OFFSET = 0.75
"""From the image center, as a fraction of the image size. A cropped image may not contain the principal point."""


def read_camera(file: Path, topic: str | None = None, sources: Sequence[FrameSource] = ()) -> Camera:
    """Returns the camera of a YAML, JSON or XML calibration, or of a bag.

    Args:
        file: The calibration or the bag.
        topic: The image topic. It selects among a bag's cameras, and its name tells whether images are rectified.
        sources: The inputs that the camera is for. Without `topic`, the image topics of their bags tell that.
    """
    with translate_read_errors(file):
        is_bag = create_file_source(file).kind == "bag"
        own_topics = list_image_topics(file) if is_bag and not topic else []
        content = _read_bag_calibration(file, topic, own_topics) if is_bag else _read_file_calibration(file)
        image_topics = [topic] if topic else _list_source_topics(sources) or own_topics
        cameras = {_build_camera(content, is_rectified_topic(name)) for name in image_topics or [""]}
        if len(cameras) > 1:
            raise ValueError(
                f"raw and rectified images need different lenses; choose one of {', '.join(image_topics)} with --topic"
            )
        return cameras.pop()


def write_camera(camera: Camera, file: Path) -> None:
    """Writes ROS's calibration YAML, which ROS's own tools read too."""
    lens = camera.lens
    distortion = [float(value) for value in lens.distortion]
    model = "equidistant"
    if not lens.fisheye:
        distortion += [0.0] * (5 - len(distortion))
        model = "plumb_bob" if len(distortion) == 5 else "rational_polynomial"
    content: dict[str, Any] = {
        "image_width": int(lens.size[0]),
        "image_height": int(lens.size[1]),
        "camera_name": "camera",
        "camera_matrix": _format_matrix(lens.matrix.tolist()),
        "distortion_model": model,
        "distortion_coefficients": _format_matrix([distortion]),
        "rectification_matrix": _format_matrix([[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
        "projection_matrix": _format_matrix([[*row, 0.0] for row in lens.matrix.tolist()]),
    }
    if camera.gauge_m:
        content["gauge_m"] = float(camera.gauge_m)
    if camera.mount:
        mount = asdict(camera.mount)
        hidden = [[float(x), float(y)] for x, y in mount.pop("hidden")]
        content["mount"] = {key: float(value) for key, value in mount.items()}
        if hidden:
            content["mount"]["hidden"] = hidden
    with write_atomically(file) as temporary_path:
        temporary_path.write_text(yaml.safe_dump(content, sort_keys=False, default_flow_style=None), encoding="utf-8")


def _format_matrix(rows: list[list[float]]) -> dict[str, Any]:
    return {"rows": len(rows), "cols": len(rows[0]), "data": [value for row in rows for value in row]}


def _list_source_topics(sources: Sequence[FrameSource]) -> list[str]:
    topics: set[str] = set()
    for source in sources:
        if source.kind == "bag":
            # An unreadable bag is reported when its frames are read.
            with suppress(InputError):
                topics.update(list_image_topics(source.path))
    return sorted(topics)


def _read_file_calibration(file: Path) -> dict[str, Any]:
    content = parse_calibration(read_bytes(file, MAX_FILE_BYTES))
    if not isinstance(content, dict):
        raise ValueError("this is no camera calibration")
    return select_known_keys(content)


def _read_bag_calibration(bag: Path, topic: str | None, image_topics: list[str]) -> dict[str, Any]:
    image_topic = topic or (image_topics[0] if len(image_topics) == 1 else None)
    values = select_known_keys(read_camera_info(bag, image_topic))
    sensor_size = (values["image_width"], values["image_height"])
    roi_size = (values["roi"]["width"], values["roi"]["height"])
    is_cropped = all(roi_size) and roi_size != sensor_size
    if is_cropped and image_topic in list_image_topics(bag):
        frame = next(read_bag(bag, image_topic), None)
        if frame and frame.size == sensor_size:
            raise ValueError(
                f"CameraInfo's roi is {roi_size[0]}×{roi_size[1]}, but {image_topic} has the whole sensor's size; "
                "give a calibration file of these images"
            )
    return values


def _build_camera(values: dict[str, Any], is_rectified: bool) -> Camera:
    lens = _build_lens(values)
    if is_rectified:
        lens = _build_rectified_lens(lens, values)
    _validate_intrinsics(lens)
    lens = _apply_roi_and_binning(lens, values)
    mount = _build_mount(values["mount"]) if values.get("mount") else None
    gauge_m = _parse_number("gauge_m", values["gauge_m"]) if "gauge_m" in values else None
    camera = Camera(lens, mount, gauge_m)
    if mount and mount.hidden and not camera.hidden.any():
        raise ValueError(f"hidden lies outside the image of {lens.size[0]}×{lens.size[1]} pixels")
    return camera


def _build_lens(values: dict[str, Any]) -> Lens:
    matrix = _parse_matrix("camera_matrix", values)
    if len(matrix) != 9 or matrix[6:] not in ([0, 0, 1], [0, 0, 0]):
        raise ValueError("camera_matrix must be the 9 numbers fx, 0, cx, 0, fy, cy, 0, 0, 1")
    width, height = (round(_parse_number(key, values[key])) for key in ("image_width", "image_height"))
    validate_image_size("the calibrated image", width, height)
    # The key is required, so that coefficients under an unknown name are not read as a lens without distortion.
    distortion = _parse_matrix("distortion_coefficients", values)
    is_fisheye = _is_fisheye(values, distortion)
    if is_fisheye and not any(distortion[4:]):
        distortion = distortion[:4]
    return Lens((width, height), (matrix[0], matrix[4]), (matrix[2], matrix[5]), tuple(distortion), is_fisheye)


def _build_rectified_lens(raw_lens: Lens, values: dict[str, Any]) -> Lens:
    """A rectified image has no distortion, and its intrinsics are in `projection_matrix`."""
    matrix = _parse_matrix("projection_matrix", values) if "projection_matrix" in values else []
    if len(matrix) == 12 and any(matrix):
        return Lens(raw_lens.size, (matrix[0], matrix[5]), (matrix[2], matrix[6]))
    if raw_lens.fisheye or any(raw_lens.distortion):
        raise ValueError("the image topic is rectified, so the calibration needs a projection_matrix of 12 numbers")
    return raw_lens


def _validate_intrinsics(lens: Lens) -> None:
    width, height = lens.size
    if min(lens.focal_px) < MIN_FOCAL_LENGTH_WIDTHS * width:
        raise ValueError(f"the focal length is {min(lens.focal_px):g} for a width of {width}; it must be in pixels")
    if any(abs(center / side - 0.5) >= MAX_PRINCIPAL_POINT_OFFSET for center, side in zip(lens.center_px, lens.size)):
        raise ValueError(
            f"the principal point ({lens.center_px[0]:g}, {lens.center_px[1]:g}) is far outside the image of "
            f"{width}×{height} pixels; image_width and image_height must be those of the calibration"
        )


def _apply_roi_and_binning(lens: Lens, values: dict[str, Any]) -> Lens:
    """`CameraInfo` describes the whole sensor. `roi` is in its pixels, and 0 means no cropping and no binning."""
    roi = values.get("roi", {})
    keys = ("x_offset", "y_offset", "width", "height")
    left, top, width, height = (round(_parse_number(f"roi.{key}", roi[key])) if roi else 0 for key in keys)
    width = width or lens.size[0]
    height = height or lens.size[1]
    if min(left, top, width, height) < 0 or left + width > lens.size[0] or top + height > lens.size[1]:
        raise ValueError(
            f"roi is {width}×{height} at ({left}, {top}), which exceeds the sensor's {lens.size[0]}×{lens.size[1]}"
        )
    binning_x, binning_y = (round(_parse_number(key, values.get(key, 0))) or 1 for key in ("binning_x", "binning_y"))
    # The center of the first binned pixel is at (binning - 1) / 2 in the region's pixels.
    center_x = (lens.center_px[0] - left - (binning_x - 1) / 2) / binning_x
    center_y = (lens.center_px[1] - top - (binning_y - 1) / 2) / binning_y
    return replace(
        lens,
        size=(width // binning_x, height // binning_y),
        focal_px=(lens.focal_px[0] / binning_x, lens.focal_px[1] / binning_y),
        center_px=(center_x, center_y),
    )


def _is_fisheye(values: dict[str, Any], distortion: list[float]) -> bool:
    if model := values.get("distortion_model"):
        if model not in IS_FISHEYE:
            raise ValueError(f"distortion_model is {model!r}, not one of {', '.join(IS_FISHEYE)}")
        return IS_FISHEYE[model]
    if "fisheye_model" in values:
        return bool(_parse_number("fisheye_model", values["fisheye_model"]))
    if len(distortion) == 4:
        raise ValueError("four coefficients fit two lenses; add distortion_model: equidistant (a fisheye) or plumb_bob")
    return False


def _build_mount(values: Any) -> Mount:
    if not isinstance(values, dict):
        raise ValueError(f"mount must be a mapping with the keys {', '.join(MOUNT_KEYS)}")
    if unknown_keys := [key for key in values if key not in MOUNT_KEYS]:
        hint = "; gauge_m is a top-level key" * ("gauge" in unknown_keys[0])
        raise ValueError(f"the mount has {unknown_keys[0]!r}, but its keys are {', '.join(MOUNT_KEYS)}{hint}")
    if "height_m" not in values:
        raise KeyError("height_m")
    numbers = {key: _parse_number(key, value) for key, value in values.items() if key != "hidden"}
    vertices = [] if is_null(values.get("hidden")) else values["hidden"]
    if not all(isinstance(vertex, list) and len(vertex) == 2 for vertex in vertices):
        raise ValueError("hidden must be a polygon of three or more [x, y]")
    return Mount(**numbers, hidden=tuple((_parse_number("hidden", x), _parse_number("hidden", y)) for x, y in vertices))


def _parse_matrix(key: str, values: dict[str, Any]) -> list[float]:
    rows = values[key]["data"] if isinstance(values[key], dict) else values[key]
    if not isinstance(rows, list):
        raise ValueError(f"{key} must be a list of numbers")
    return [_parse_number(key, value) for row in rows for value in (row if isinstance(row, list) else [row])]


def _parse_number(key: str, value: Any) -> float:
    if isinstance(value, list | dict):
        raise ValueError(f"{key} has a list or mapping where a number is expected")
    try:
        return float(value)
    except ValueError:
        raise ValueError(f"{key} is {value!r}, but it must be a number with a decimal point and no unit") from None
