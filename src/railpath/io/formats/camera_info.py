"""Reads the `CameraInfo` message that describes an image topic of a bag."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from railpath.errors import InputError
from railpath.io.sources.bags import open_bag

CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
_RECTIFIED_TOPIC = re.compile(r"(?<![a-z])(rect|rectified|undist|undistort|undistorted)(?![a-z])", re.IGNORECASE)


def is_rectified_topic(topic: str | None) -> bool:
    """Returns True for a name such as `/cab/image_rect_color`. The messages themselves do not state it."""
    return bool(topic and _RECTIFIED_TOPIC.search(topic))


def read_camera_info(bag: Path, image_topic: str | None) -> dict[str, Any]:
    """Returns the first `CameraInfo` in the innermost namespace of `image_topic` that has one."""
    with open_bag(bag) as reader:
        connections = [connection for connection in reader.connections if connection.msgtype == CAMERA_INFO_TYPE]
        topics = sorted({connection.topic for connection in connections})
        candidates = _select_by_namespace(topics, image_topic) if image_topic else topics
        if len(candidates) != 1:
            raise InputError(
                f"{bag}: needs one CameraInfo topic, chosen with --topic; it has {', '.join(topics) or 'none'}"
            )
        selected = [connection for connection in connections if connection.topic == candidates[0]]
        for connection, _, data in reader.messages(selected):
            message: Any = reader.deserialize(data, connection.msgtype)
            return {
                key: value.tolist() if hasattr(value, "tolist") else value for key, value in asdict(message).items()
            }
    raise InputError(f"{bag}: {candidates[0]} has no messages")


def _select_by_namespace(info_topics: list[str], image_topic: str) -> list[str]:
    if image_topic in info_topics:
        return [image_topic]
    namespaces = {topic: topic[: topic.rfind("/") + 1] for topic in info_topics}
    enclosing = [namespace for namespace in namespaces.values() if image_topic.startswith(namespace)]
    innermost = max(enclosing, key=len, default=None)
    return [topic for topic, namespace in namespaces.items() if namespace == innermost]
