"""The vehicle's speed from a bag's odometry."""

import pickle
from types import SimpleNamespace

import av
import numpy as np
import pytest
from helpers import write_video
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

from railpath import InputError
from railpath.io.sources.frame_source import FrameSource, create_file_source
from railpath.io.sources.odometry import read_speed_log

STORE = get_typestore(Stores.LATEST)
TYPES = SimpleNamespace(**{name.rpartition("/")[2]: message_type for name, message_type in STORE.types.items()})
TIMES_S = np.arange(0, 8, 0.25)
LOG_START_S = 1000


def build_header(stamp_s):
    return TYPES.Header(TYPES.Time(*divmod(round(stamp_s * 1e9), 10**9)), "")


def build_image(stamp_s):
    return TYPES.Image(build_header(stamp_s), 2, 2, "mono8", 0, 2, np.zeros(4, np.uint8))


def build_twist(stamp_s, speed_m_s):
    """In east and north components, as a GNSS receiver gives it."""
    twist = TYPES.Twist(TYPES.Vector3(-0.6 * speed_m_s, 0.8 * speed_m_s, 0), TYPES.Vector3(0, 0, 0))
    return TYPES.TwistStamped(build_header(stamp_s), twist)


def build_odometry(stamp_s, speed_m_s, position_m=0):
    pose = TYPES.Pose(TYPES.Point(position_m, 0, 0), TYPES.Quaternion(0, 0, 0, 1))
    twist = TYPES.TwistWithCovariance(build_twist(0, speed_m_s).twist, np.zeros(36))
    return TYPES.Odometry(build_header(stamp_s), "", TYPES.PoseWithCovariance(pose, np.zeros(36)), twist)


@pytest.fixture
def write_source(tmp_path):
    def write_topics(**topics):
        """Each topic is a function from a time in `TIMES_S` to the message that is logged then, or None."""
        topics = {"image": lambda time_s: build_image(50 + time_s)} | topics
        with rosbag2.Writer(tmp_path / "bag", version=9) as writer:
            for topic, build_message in topics.items():
                entries = [(time_s, message) for time_s in TIMES_S if (message := build_message(time_s))]
                name = entries[0][1].__msgtype__
                connection = writer.add_connection(f"/{topic}", name, typestore=STORE)
                for time_s, message in entries:
                    writer.write(connection, round((LOG_START_S + time_s) * 1e9), STORE.serialize_cdr(message, name))
        return create_file_source(tmp_path / "bag")

    return write_topics


def read_speeds(source):
    get_speed = pickle.loads(pickle.dumps(read_speed_log(source)))
    return [get_speed(frame.time) for frame in source.read_frames()]


@pytest.mark.parametrize("build_message", [build_odometry, build_twist])
def test_samples_are_interpolated_at_the_frames_stamps(write_source, build_message):
    """They are logged 0.4 s late."""
    source = write_source(odom=lambda time_s: build_message(49.6 + time_s, 9.6 + time_s))
    assert read_speeds(source)[:-2] == pytest.approx(10 + TIMES_S[:-2])


@pytest.mark.parametrize(
    ("get_image_stamp", "get_speed_stamp"),
    [
        (lambda time_s: 50 + time_s, lambda time_s: 9000 + time_s),
        (lambda time_s: 50 + time_s, lambda time_s: 0),
        (lambda time_s: 50 + time_s % 4, lambda time_s: 50 + time_s % 4),
    ],
    ids=["two clocks", "no stamps", "clock jump"],
)
def test_log_times_replace_unusable_stamps(write_source, get_image_stamp, get_speed_stamp):
    source = write_source(
        image=lambda time_s: build_image(get_image_stamp(time_s)),
        odom=lambda time_s: build_odometry(get_speed_stamp(time_s), time_s),
    )
    assert read_speeds(source) == pytest.approx(TIMES_S)


def test_a_gap_in_the_log_has_no_speed(write_source):
    source = write_source(odom=lambda time_s: build_odometry(50 + time_s, np.nan if 2 < time_s < 6 else 5))
    assert read_speeds(source) == [None if 2.6 < time_s < 5.4 else pytest.approx(5) for time_s in TIMES_S]
    assert read_speed_log(source)(100) is None


def test_video_times_start_at_the_first_key_frame(write_source, tmp_path):
    images = [np.zeros((48, 64, 3), np.uint8)] * (len(TIMES_S) + 3)
    with av.open(write_video(tmp_path / "a.h264", images, encoding={"sc_threshold": "0"})) as container:
        packets = iter([np.frombuffer(bytes(packet), np.uint8) for packet in container.demux()][3:])
    source = write_source(
        image=lambda time_s: TYPES.CompressedImage(build_header(50 + time_s), "h264", next(packets)),
        odom=lambda time_s: build_odometry(50 + time_s, time_s),
    )
    assert read_speeds(source) == pytest.approx(TIMES_S[2:])


def test_commands_and_pose_only_odometry_are_not_a_speed(write_source):
    source = write_source(
        cmd_vel=lambda time_s: build_twist(50 + time_s, 5),
        lidar_odom=lambda time_s: build_odometry(50 + time_s, 0, position_m=10 * time_s),
    )
    assert read_speed_log(source) is None
    assert read_speed_log(FrameSource("ride.mp4", "video")) is None


def test_topics_that_agree_give_the_higher_speed(write_source):
    source = write_source(
        odom=lambda time_s: build_odometry(50 + time_s, 10), gnss=lambda time_s: build_twist(50 + time_s, 10.4)
    )
    assert read_speeds(source) == pytest.approx([10.4] * len(TIMES_S))


def test_topics_that_differ_are_rejected(write_source):
    source = write_source(
        odom=lambda time_s: build_odometry(50 + time_s, 10), other=lambda time_s: build_twist(50 + time_s, 3)
    )
    with pytest.raises(InputError, match=r"/odom, /other give different speeds, by up to 7\.0 m/s"):
        read_speed_log(source)
