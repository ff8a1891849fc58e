"""Parses a calibration file into a mapping, and rejects keys that would be ignored by mistake."""

import re
from collections.abc import Iterator
from dataclasses import fields
from difflib import get_close_matches
from typing import Any
from xml.etree.ElementTree import Element

import yaml
from defusedxml import ElementTree

from railpath.geometry.camera import Mount

MOUNT_KEYS = tuple(field.name for field in fields(Mount))
KEY_ALIASES = {
    "image_width": ("width",),
    "image_height": ("height",),
    "camera_matrix": ("k",),
    "distortion_coefficients": ("dist_coeffs", "dist_coeff", "d"),
    "projection_matrix": ("p",),
    "distortion_model": (),
    "fisheye_model": (),
    "binning_x": (),
    "binning_y": (),
    "roi": (),
    "gauge_m": (),
    "mount": (),
}
"""Each top-level key that is read, with its other names in OpenCV files and ROS messages."""
OPTIONAL_KEYS = {
    **{key: key for key in ("gauge_m", "mount", "distortion_model", "fisheye_model", "binning_x", "binning_y")},
    **{key: f"mount.{key}" for key in MOUNT_KEYS},
    **{key: f"mount.{key}_deg" for key in ("pitch", "yaw", "roll")},
    "gauge": "gauge_m",
    "camera_height": "mount.height_m",
    "tilt": "mount.pitch_deg",
    "extrinsics": "mount",
    "fisheye": "fisheye_model",
}
"""Spellings of the keys whose absence raises no error, each with the key path that is meant."""
MIN_KEY_SIMILARITY = 0.75
UNRELATED_KEYS = ("count", "imagecount", "framecount", "extrinsicparameters")
"""Normalized keys of other tools that resemble one of `OPTIONAL_KEYS`."""


def parse_calibration(data: bytes) -> Any:
    """Returns the content of YAML, JSON or XML `data` as strings, lists and dictionaries."""
    if data.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
        return _convert_element(ElementTree.fromstring(data))
    try:
        # YAML allows neither OpenCV's first line nor the tabs that indent JSON.
        documents = list(yaml.load_all(re.sub(rb"%YAML:1\.0|\t", b" ", data), _UniqueKeyLoader))
    except yaml.YAMLError as error:
        raise ValueError(f"not valid YAML: {error}") from None
    # `ros2 topic echo` ends each message with ---, so keys that a user appends are in a later document.
    mappings = [document for document in documents if isinstance(document, dict)]
    return {key: value for mapping in reversed(mappings) for key, value in mapping.items()} or None


def select_known_keys(content: dict[str, Any]) -> dict[str, Any]:
    """Returns the non-null values of `KEY_ALIASES`' keys. Raises ValueError for a misspelt or misplaced key.

    Other keys are ignored, since calibration tools add their own, such as `board_width`.
    """
    canonical_keys = {_normalize_key(name): key for key, aliases in KEY_ALIASES.items() for name in (key, *aliases)}
    values: dict[str, Any] = {}
    for name, value in content.items():
        key = canonical_keys.get(_normalize_key(name))
        if key is None:
            _validate_unknown_key(name)
        # An empty gauge_m must not default to standard gauge.
        elif key == "gauge_m" or not is_null(value):
            if key in values and values[key] != value:
                raise ValueError(f"{name!r} gives {key} a second value; the camera's own height is mount.height_m")
            values[key] = value
        if key != "mount":
            _validate_nested_keys(name, value)
    return values


def is_null(value: Any) -> bool:
    """Returns True for YAML's null, which the base loader leaves as a string."""
    return value is None or (isinstance(value, str) and value in ("", "~", "null"))


def _normalize_key(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def _validate_unknown_key(key: str) -> None:
    key_paths = {_normalize_key(spelling): key_path for spelling, key_path in OPTIONAL_KEYS.items()}
    normalized_key = _normalize_key(key)
    matches = get_close_matches(normalized_key, key_paths, 1, MIN_KEY_SIMILARITY)
    matches += re.findall("gauge|mount", normalized_key)
    if matches and normalized_key not in UNRELATED_KEYS:
        raise ValueError(f"{key!r} is not a top-level key; write it as {key_paths[matches[0]]}, or remove it")


def _validate_nested_keys(parent_key: str, value: Any) -> None:
    key_paths = {_normalize_key(key): OPTIONAL_KEYS[key] for key in ("gauge", "gauge_m", "mount", *MOUNT_KEYS)}
    for key in _iterate_keys(value):
        if key_path := key_paths.get(_normalize_key(key)):
            raise ValueError(f"{key!r} is indented under {parent_key!r}; write it as {key_path}")


def _iterate_keys(value: Any) -> Iterator[str]:
    """Yields the keys of nested dictionaries. One that YAML aliases repeat is visited once."""
    stack = [value]
    visited_ids = set()
    while stack:
        mapping = stack.pop()
        if isinstance(mapping, dict) and id(mapping) not in visited_ids:
            visited_ids.add(id(mapping))
            yield from mapping
            stack.extend(mapping.values())


def _build_mapping(items: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in items:
        if mapping.setdefault(key, value) != value:
            raise ValueError(f"{key!r} occurs twice, with different values")
    return mapping


class _UniqueKeyLoader(yaml.BaseLoader):
    """Ignores OpenCV's tags and builds only strings, lists and dictionaries."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        return _build_mapping(self.construct_pairs(node, deep))


def _convert_element(element: Element) -> Any:
    children = list(element)
    if not children:
        words = (element.text or "").split()
        return words if len(words) > 1 else "".join(words)
    # OpenCV writes the items of a sequence as <_>.
    if children[0].tag == "_":
        return [_convert_element(child) for child in children]
    return _build_mapping([(child.tag, _convert_element(child)) for child in children])
