"""Routes in metres as `nav_msgs/Path` messages in an MCAP bag."""

import math
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from railpath.errors import UsageError, require_extra
from railpath.structures.arrays import Array
from railpath.structures.scene import Scene

MESSAGE_TYPE = "nav_msgs/msg/Path"
TOPIC = "/railpath/route"
"""For the first route. The others use /railpath/route_1 and so on."""
FRAME_ID = "base_link"


def write_scenes(scenes: list[Scene], file: Path) -> None:
    """Writes one message per frame and topic. It is empty if the frame has no such route."""
    require_extra("ros", "writing bags", "rosbags")
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    routes = [path for scene in scenes for path in scene.paths]
    if any(path.ground_m is None for path in routes):
        raise UsageError("a bag needs routes in metres, which these records lack; run detect with --camera")
    if len({scene.source for scene in scenes if scene.time is not None}) > 1:
        raise UsageError("a bag has one clock, but these records are of several videos; convert one at a time")
    store = get_typestore(Stores.ROS2_HUMBLE)
    topic_count = max([1, *(len(scene.paths) for scene in scenes)])
    topics = [TOPIC, *(f"{TOPIC}_{route_index}" for route_index in range(1, topic_count))]
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory, "bag")
        with Writer(directory, version=9, storage_plugin=StoragePlugin.MCAP) as bag:
            connections = [bag.add_connection(topic, MESSAGE_TYPE, typestore=store) for topic in topics]
            for index, scene in enumerate(scenes):
                # Stills have no time, and are stamped one second apart.
                stamp_ns = round(1e9 * (index if scene.time is None else max(scene.time, 0)))
                for route_index, connection in enumerate(connections):
                    points_m = scene.paths[route_index].ground_m if route_index < len(scene.paths) else None
                    message = _build_path_message(store.types, stamp_ns, points_m)
                    bag.write(connection, stamp_ns, store.serialize_cdr(message, MESSAGE_TYPE))
        shutil.copyfile(next(directory.glob("*.mcap")), file)


def _build_path_message(types: dict[str, Any], stamp_ns: int, points_m: Array | None) -> Any:
    header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9)), FRAME_ID)
    poses = []
    if points_m is not None:
        steps_m: Array = np.gradient(points_m, axis=0)
        for point_m, step_m in zip(points_m.tolist(), steps_m.tolist()):
            half_yaw = math.atan2(step_m[1], step_m[0]) / 2
            position = types["geometry_msgs/msg/Point"](*point_m)
            orientation = types["geometry_msgs/msg/Quaternion"](0.0, 0.0, math.sin(half_yaw), math.cos(half_yaw))
            pose = types["geometry_msgs/msg/Pose"](position, orientation)
            poses.append(types["geometry_msgs/msg/PoseStamped"](header, pose))
    return types[MESSAGE_TYPE](header, poses)
