from dataclasses import replace

import numpy as np
import pytest
from calibrated_scenes import LENSES, TILTED, build_route_scene
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from railpath import Camera, InputError, UsageError
from railpath.io.formats import ros_paths


def test_routes_round_trip_through_a_bag(tmp_path):
    scene = build_route_scene(TILTED)
    scene.paths += build_route_scene(TILTED, curvature=1 / 200).paths
    scene = TILTED.measure(scene)
    ros_paths.write_scenes([replace(scene, time=1.5), replace(scene, paths=[], time=1.54)], tmp_path / "routes.mcap")
    with AnyReader([tmp_path / "routes.mcap"]) as bag:
        messages = {
            (connection.topic, ns): bag.deserialize(data, connection.msgtype) for connection, ns, data in bag.messages()
        }
        assert {connection.msgtype for connection in bag.connections} == {"nav_msgs/msg/Path"}
    assert messages["/railpath/route", 1_540_000_000].poses == []
    curve = messages["/railpath/route_1", 1_500_000_000]
    assert (curve.header.frame_id, curve.header.stamp.sec, curve.header.stamp.nanosec) == ("base_link", 1, 500_000_000)
    positions = [(item.pose.position.x, item.pose.position.y, item.pose.position.z) for item in curve.poses]
    assert np.array_equal(positions, scene.paths[1].ground_m)
    assert 2 * np.arcsin(curve.poses[-1].pose.orientation.z) == pytest.approx(70 / 200, abs=0.03)


def test_routes_without_metres_are_rejected(tmp_path):
    with pytest.raises(UsageError, match="--camera"):
        ros_paths.write_scenes([build_route_scene(TILTED)], tmp_path / "routes.mcap")


def test_a_bags_camera_info(tmp_path):
    store = get_typestore(Stores.LATEST)
    kind = "sensor_msgs/msg/CameraInfo"
    header = store.types["std_msgs/msg/Header"](store.types["builtin_interfaces/msg/Time"](0, 0), "")
    region = store.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    with Writer(tmp_path / "bag", version=9, storage_plugin=StoragePlugin.MCAP) as bag:
        for name, model in (("barrel", "plumb_bob"), ("fisheye", "equidistant")):
            lens = LENSES[name]
            numbers = (np.array(lens.distortion), lens.matrix.ravel(), np.eye(3).ravel(), np.zeros(12))
            info = store.types[kind](header, 720, 1280, model, *numbers, 0, 0, region)
            connection = bag.add_connection(f"/{name}/camera_info", kind, typestore=store)
            bag.write(connection, 0, store.serialize_cdr(info, kind))
    assert Camera.load(tmp_path / "bag", "/fisheye/image_raw/compressed").lens == LENSES["fisheye"]
    with pytest.raises(InputError, match="--topic; it has /barrel/camera_info, /fisheye/camera_info"):
        Camera.load(tmp_path / "bag")
