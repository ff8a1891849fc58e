import av
import cv2
import numpy as np
import pytest
from helpers import get_small_frames, write_video
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from railpath import InputError
from railpath.io.sources.frame_source import resolve_sources
from railpath.io.sources.images import to_rgb

RAW = "sensor_msgs/msg/Image"
COMPRESSED = "sensor_msgs/msg/CompressedImage"
FOXGLOVE = "foxglove_msgs/msg/CompressedVideo"
FOXGLOVE_FIELDS = "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"


def write_bag(bag, topics, kind="sqlite3", stamps_s=None, logged_s=None, compression=None):
    """`topics` gives each topic's message type, and the fields of each of its messages."""
    store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.LATEST)
    store.register(get_types_from_msg(FOXGLOVE_FIELDS, FOXGLOVE))
    if kind == "ros1":
        writer = rosbag1.Writer(bag)
    else:
        writer = rosbag2.Writer(bag, version=9, storage_plugin=rosbag2.StoragePlugin[kind.upper()])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    serialize = store.serialize_ros1 if kind == "ros1" else store.serialize_cdr
    with writer:
        for topic, (name, messages) in topics.items():
            connection = writer.add_connection(topic, name, typestore=store)
            for number, fields in enumerate(messages):
                stamp_ns = round((stamps_s[number] if stamps_s else 100 + number / 20) * 1e9)
                stamp = store.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
                header = store.types["std_msgs/msg/Header"](*[number] * (kind == "ros1"), stamp, "camera")
                message = store.types[name](*((stamp, "camera") if name == FOXGLOVE else (header,)), **fields)
                writer.write(
                    connection,
                    round((logged_s[number] if logged_s else 1 + number / 20) * 1e9),
                    serialize(message, name),
                )
    return bag


def build_raw_fields(values, encoding, padding=0):
    height, width = values.shape[:2]
    rows = np.pad(np.ascontiguousarray(values).reshape(height, -1).view(np.uint8), ((0, 0), (0, padding)))
    layout = {"height": height, "width": width, "step": rows.shape[1], "is_bigendian": values.dtype.byteorder == ">"}
    return layout | {"encoding": encoding, "data": rows.ravel()}


def build_png_fields(values, format_name="png"):
    return {"format": format_name, "data": cv2.imencode(".png", values)[1]}


def apply_bayer_filter(image):
    rggb = image[..., 1].copy()
    rggb[::2, ::2] = image[::2, ::2, 0]
    rggb[1::2, 1::2] = image[1::2, 1::2, 2]
    return rggb


def build_nv12_fields(image):
    height, width = image.shape[:2]
    planes = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
    interleaved = planes[height:].reshape(2, -1).T.reshape(-1, width)
    return build_raw_fields(np.vstack([planes[:height], interleaved]), "nv12") | {"height": height}


def read_frames(bag):
    [source] = resolve_sources(bag)
    return list(source.read_frames())


@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap"])
def test_bags(tmp_path, picture, detector, kind):
    bgr = picture[..., ::-1]
    topics = {
        "/raw": (RAW, [build_raw_fields(bgr, "bgr8", padding=8)] * 2),
        "/packed": (COMPRESSED, [build_png_fields(bgr)] * 2),
    }
    bag = write_bag(tmp_path / ("a.bag" if kind == "ros1" else "a"), topics, kind)
    for topic in topics:
        scenes = list(detector("cab").stream(bag, topic=topic))
        assert [scene.time for scene in scenes] == [0, 0.05]
        assert np.array_equal(scenes[0].paths[0].left, detector("cab")(picture).paths[0].left)
    with pytest.raises(InputError, match="--topic; it has /packed, /raw"):
        next(detector("cab").stream(bag))


ENCODERS = {
    "uyvy": lambda rgb: build_raw_fields(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_UYVY), "uyvy"),
    "yuyv": lambda rgb: build_raw_fields(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUY2), "yuyv"),
    "nv12": build_nv12_fields,
    "rgb16": lambda rgb: build_raw_fields(rgb.astype("u2") * 16, "rgb16"),
    "big-endian bgr16": lambda rgb: build_raw_fields((rgb[..., ::-1].astype("u2") * 16).astype(">u2"), "bgr16"),
    "bayer16": lambda rgb: build_raw_fields(apply_bayer_filter(rgb).astype("u2") * 16, "bayer_rggb16"),
    "compressed bayer": lambda rgb: build_png_fields(apply_bayer_filter(rgb), "bayer_rggb8; png compressed "),
    "bayer made colour": lambda rgb: build_png_fields(rgb[..., ::-1], "bayer_rggb8; png compressed bgr8"),
    "12-bit png": lambda rgb: build_png_fields(rgb[..., ::-1].astype("u2") * 16, "rgb16; png compressed bgr16"),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_encodings(tmp_path, picture, name):
    # Blurred, so that demosaicing is nearly lossless, and full-range, so that normalization changes little.
    rgb = to_rgb(cv2.GaussianBlur(picture, (0, 0), 2).astype("u2") * 16)
    fields = ENCODERS[name](rgb)
    [frame] = read_frames(write_bag(tmp_path / "a", {"/camera": (RAW if "step" in fields else COMPRESSED, [fields])}))
    assert abs(frame.pixels.astype(int) - rgb).mean() < 1.5


@pytest.mark.parametrize("name", [COMPRESSED, FOXGLOVE])
def test_h264_is_read_from_its_first_key_frame(tmp_path, ride, name):
    images = get_small_frames(ride, 8)
    with av.open(write_video(tmp_path / "a.h264", images)) as container:
        packets = [np.frombuffer(bytes(packet), np.uint8) for packet in container.demux() if packet.size]
    messages = [{"format": "h264", "data": data} for data in packets[3:]]
    frames = read_frames(write_bag(tmp_path / "a", {"/camera": (name, messages)}))
    assert [(frame.index, frame.time) for frame in frames] == [(0, 0), (1, 0.05), (2, 0.1)]
    assert abs(frames[-1].pixels.astype(int) - images[-1]).mean() < 5


@pytest.mark.parametrize("compression", ["FILE", "MESSAGE"])
def test_zstd(tmp_path, ride, compression):
    [image] = get_small_frames(ride, 1)
    write_bag(tmp_path / "a", {"/camera": (RAW, [build_raw_fields(image, "rgb8")])}, compression=compression)
    [frame] = read_frames(tmp_path)
    assert np.array_equal(frame.pixels, image)


@pytest.mark.parametrize(
    ("stamps_s", "logged_s", "times"),
    [
        ([50, 50.1, 7, 7.1], None, [0, 0.1, 0.2, 0.3]),
        ([50, 50, 50, 50], None, [0, 0.05, 0.1, 0.15]),
        ([50, 50, 51, 51], [7, 7.5, 8, 8.5], [0, 0.5, 1, 1.5]),
        ([50, 50.1, 3650, 3650.1], None, [0, 0.1, 0.2, 0.3]),
        ([50, 50.1, 1e8, 1e8 + 0.1], [50, 50.1, 1e8, 1e8 + 0.1], [0, 0.1, 0.2, 0.3]),
        ([50, 50.1, 110, 110.1], [50, 50.1, 110, 110.1], [0, 0.1, 60, 60.1]),
    ],
)
def test_a_clock_jump_is_removed_and_a_pause_is_kept(tmp_path, ride, stamps_s, logged_s, times):
    topics = {"/camera": (RAW, [build_raw_fields(image, "rgb8") for image in get_small_frames(ride, 4)])}
    bag = write_bag(tmp_path / "a", topics, stamps_s=stamps_s, logged_s=logged_s)
    assert [frame.time for frame in read_frames(bag)] == times
