"""Camera files and `CameraInfo` messages give the right lens, or an error that names the cause."""

import json

import numpy as np
import pytest
import yaml
from helpers import run_detect
from rosbags.typesys import Stores, get_typestore
from test_bags import RAW, build_raw_fields, write_bag

from railpath import Camera, InputError, Lens, Mount, UsageError
from railpath.io.formats.cameras import read_camera
from railpath.io.sources.frame_source import resolve_sources

ROS_YAML = """\
image_width: 1280
image_height: 720
camera_matrix: {rows: 3, cols: 3, data: [900, 0, 650, 0, 905, 350, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.3, 0.11, 0, 0, 0]}
projection_matrix:
  rows: 3
  cols: 4
  data: [750, 0, 655, 0, 0, 850, 345, 0, 0, 0, 1, 0]
"""
RAW_LENS = Lens((1280, 720), (900, 905), (650, 350), (-0.3, 0.11, 0, 0, 0))
RECTIFIED_LENS = Lens((1280, 720), (750, 850), (655, 345))


@pytest.fixture
def write_camera_file(tmp_path):
    def write_text(text):
        (tmp_path / "camera.yaml").write_text(text)
        return tmp_path / "camera.yaml"

    return write_text


def write_camera_bag(bag, image_topics=("/cab/image_raw",), image_size=(16, 9), roi=(0, 0, 0, 0), binning=(0, 0)):
    """The calibration is that of `ROS_YAML`. `roi` is left, top, width, height."""
    region_type = get_typestore(Stores.LATEST).types["sensor_msgs/msg/RegionOfInterest"]
    info = {
        "width": 1280,
        "height": 720,
        "distortion_model": "plumb_bob",
        "d": np.array(RAW_LENS.distortion, float),
        "k": RAW_LENS.matrix.ravel(),
        "r": np.eye(3).ravel(),
        "p": np.column_stack([RECTIFIED_LENS.matrix, np.zeros(3)]).ravel(),
        "binning_x": binning[0],
        "binning_y": binning[1],
        "roi": region_type(x_offset=roi[0], y_offset=roi[1], width=roi[2], height=roi[3], do_rectify=False),
    }
    image = build_raw_fields(np.zeros(image_size[::-1], np.uint8), "mono8")
    topics = {"/cab/camera_info": ("sensor_msgs/msg/CameraInfo", [info])}
    return write_bag(bag, topics | dict.fromkeys(image_topics, (RAW, [image])))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ROS_YAML + "gauge_m: 1067", "gauge_m is 1067.*metres"),
        (ROS_YAML + "gauge_m:", "gauge_m is ''"),
        (ROS_YAML + "gauge_m: 1,067", "gauge_m is '1,067'"),
        (ROS_YAML + "gauge_m: 1\ngauge_m: 1.6", "'gauge_m' occurs twice"),
        (ROS_YAML + "guage_m: 1", "'guage_m'.* as gauge_m"),
        (ROS_YAML + "track_gauge_mm: 1000", "as gauge_m"),
        (ROS_YAML + "  gauge_m: 1", "indented under 'projection_matrix'"),
        (ROS_YAML + "mount: {height_m: 2, gauge_m: 1}", "gauge_m is a top-level key"),
        (ROS_YAML + "mout: {height_m: 2}", "'mout'.* as mount"),
        (ROS_YAML + "pose: {height_m: 2}", "as mount.height_m"),
        (ROS_YAML + "mount:\n  height_m: 2\npitch_deg: 5", "as mount.pitch_deg"),
        (ROS_YAML + "mount:\nheight_m: 2", "as mount.height_m"),
        (ROS_YAML + "height: 2.6", "mount.height_m"),
        (ROS_YAML + "mount: {height_m: 2600}", "height_m is 2600"),
        (ROS_YAML + "mount: {height_m: 2, hidden: [[0, 0.9], [1, 0.9], [1, 1]]}", "in pixels"),
        (ROS_YAML + "mount: {height_m: 2, hidden: [[0, 900], [1900, 900], [0, 1000]]}", "outside the image"),
        (ROS_YAML.replace("distortion_model", "distorsion_model"), "as distortion_model"),
        (ROS_YAML.replace("900", "4.5"), "must be in pixels"),
        (ROS_YAML.replace("650", "1920"), "principal point"),
        (ROS_YAML + "roi: {x_offset: 320, y_offset: 0, width: 1280, height: 720}", "exceeds the sensor"),
    ],
)
def test_an_implausible_value_or_a_wrong_key_is_rejected(write_camera_file, text, cause):
    with pytest.raises(InputError, match=rf"camera\.yaml: .*{cause}"):
        Camera.load(write_camera_file(text))


def test_keys_of_other_tools_are_ignored(write_camera_file):
    keys = "camera_name calibration_time nr_of_frames board_width board_height square_size flags rms pixel_pitch"
    text = ROS_YAML + "".join(f"{key}: 1\n" for key in keys.split())
    assert Camera.load(write_camera_file(text)) == Camera(RAW_LENS)


def test_keys_after_an_echoed_message_are_read(write_camera_file):
    assert Camera.load(write_camera_file(ROS_YAML + "---\ngauge_m: 1.067")).gauge_m == 1.067


def test_json_may_be_indented_with_tabs(write_camera_file):
    assert Camera.load(write_camera_file(json.dumps(yaml.safe_load(ROS_YAML), indent="\t"))) == Camera(RAW_LENS)


def test_a_mount_in_xml_is_read(write_camera_file):
    text = """<opencv_storage><image_width>1280</image_width><image_height>720</image_height>
        <camera_matrix><data>900 0 650 0 905 350 0 0 1</data></camera_matrix>
        <distortion_coefficients><data>-0.3 0.11 0 0 0</data></distortion_coefficients>
        <mount><height_m>2.6</height_m></mount></opencv_storage>"""
    assert Camera.load(write_camera_file(text)) == Camera(RAW_LENS, Mount(2.6))


def test_constructors_reject_other_units():
    for gauge_m in (1067, 56.5, 0.001, float("nan")):
        with pytest.raises(UsageError, match="gauge_m"):
            Camera(RAW_LENS, gauge_m=gauge_m)
    with pytest.raises(UsageError, match="left_m"):
        Mount(2.6, left_m=400)
    with pytest.raises(UsageError, match="degrees"):
        Lens.pinhole((1280, 720), 1.05)


def test_estimates_are_clamped():
    assert Camera(RAW_LENS).apply_gauge_estimate(7).gauge_m == 3
    assert Mount(1).apply_estimates(height_m=1e4, left_m=0.4) == Mount(500, left_m=0.4)


@pytest.mark.parametrize("mount", ["height_m: 260", "height_m: 2, left_m: 40", "height_m: 2, yaw_deg: -90"])
def test_the_cab_view_rejects_a_mount_that_only_a_drone_can_have(write_camera_file, photo, mount):
    file = write_camera_file(f"{ROS_YAML}mount: {{{mount}}}")
    with pytest.raises(InputError, match=r"camera\.yaml: .*cab view"):
        run_detect(photo, "--camera", file, "--json", "-")


@pytest.mark.parametrize("gauge", ["1067", "nan"])
def test_the_gauge_option_is_validated(photo, gauge):
    with pytest.raises(UsageError, match=r"--gauge is .*metres"):
        run_detect(photo, "--gauge", gauge, "--json", "-")


@pytest.mark.parametrize(("topic", "sensor_lens"), [("/cab/image_raw", RAW_LENS), ("/cab/image_rect", RECTIFIED_LENS)])
@pytest.mark.parametrize(
    ("roi", "binning", "size"),
    [
        ((0, 0, 0, 0), (0, 0), (1280, 720)),
        ((320, 240, 640, 360), (1, 1), (640, 360)),
        ((0, 0, 0, 0), (2, 1), (640, 720)),
        ((100, 40, 800, 600), (4, 2), (200, 300)),
    ],
)
def test_roi_crops_and_binning_scales(tmp_path, topic, sensor_lens, roi, binning, size):
    lens = Camera.load(write_camera_bag(tmp_path / "a", [topic], size, roi, binning)).lens
    rays = np.random.default_rng(0).uniform((-0.3, -0.2, 1), (0.3, 0.2, 1), (20, 3))
    expected = (sensor_lens.project(rays) + 0.5 - roi[:2]) / np.maximum(binning, 1) - 0.5
    assert lens.size == size
    assert lens.project(rays) == pytest.approx(expected)


def test_a_roi_that_the_images_contradict_is_rejected(tmp_path):
    with pytest.raises(InputError, match="whole sensor"):
        Camera.load(write_camera_bag(tmp_path / "a", image_size=(1280, 720), roi=(320, 180, 640, 360)))


def test_the_image_topic_decides_whether_images_are_rectified(tmp_path, write_camera_file):
    bag = write_camera_bag(tmp_path / "both", ["/cab/image_raw", "/cab/image_rect_color/compressed"])
    assert Camera.load(bag, "/cab/image_raw").lens == RAW_LENS
    assert Camera.load(bag, "/cab/image_rect_color/compressed").lens == RECTIFIED_LENS
    with pytest.raises(InputError, match="--topic"):
        Camera.load(bag)
    sources = resolve_sources(write_camera_bag(tmp_path / "rectified", ["/cab/undistorted"]))
    assert read_camera(write_camera_file(ROS_YAML), sources=sources).lens == RECTIFIED_LENS
    assert Camera.load(write_camera_file(ROS_YAML), "/direct/image_unrectified").lens == RAW_LENS
    with pytest.raises(InputError, match="needs a projection_matrix"):
        read_camera(write_camera_file(ROS_YAML.partition("projection_matrix")[0]), sources=sources)
