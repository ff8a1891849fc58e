"""A stale frame never moves the drone. Arrival times are simulated, so no test sleeps."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import build_overhead_scene, sample_straight_line, write_video

from railpath import Follower
from railpath.applications.follow.follower import Command
from railpath.applications.follow.steering import Steering
from railpath.io.sources.frame_source import resolve_sources
from railpath.io.sources.frames import create_array_frame

GROUND = cv2.resize(np.random.default_rng(0).integers(60, 160, (60, 40, 3), np.uint8), (320, 480))


def render_ground(shift_px):
    matrix = np.array([[1, 0, 0], [0, 1, shift_px]], float)
    return cv2.warpAffine(GROUND, matrix, (320, 240), borderMode=cv2.BORDER_WRAP)


class SteeringHarness:
    """`Steering` with a mock autopilot that stores the last command."""

    def __init__(self, is_live=False):
        self.vehicle = SimpleNamespace(obeys=True, in_other_mode=False)
        self.reports = []
        self.steering = Steering(Follower(), self, is_live, self.reports.append)

    def steer(self, command, capture_time):
        self.command = command or Command()
        self.capture_time = capture_time

    def process_frame(self, image, arrived, stamp_s=None, connection=0, offset_m=0.0, has_track=True):
        frame = replace(create_array_frame(image), time=arrived, arrival_time=arrived)
        frame.stamp_s = stamp_s
        frame.connection = connection
        x = 255.5 - offset_m * 30 / 1.505
        scene = build_overhead_scene(*[sample_straight_line((x, 288), (x, 0))] * has_track)
        self.steering(frame, replace(scene, time=arrived))
        return self.command != Command() and arrived - self.capture_time <= 0.5


@pytest.mark.parametrize("distortion", ["none", "noise", "clock", "compression"])
def test_a_frozen_camera_stops_the_drone_in_half_a_second(tmp_path, distortion):
    images = [render_ground(min(step, 10) * 2) for step in range(30)]
    rng = np.random.default_rng(1)
    for step, image in enumerate(images):
        if distortion == "noise":
            image += rng.integers(0, 6, image.shape, np.uint8)
        if distortion == "clock":
            cv2.putText(image, f"12:00:{step:02}", (5, 25), 0, 0.7, (255, 255, 255), 2)
    if distortion == "compression":
        [video] = resolve_sources(write_video(tmp_path / "frozen.mp4", images))
        images = [frame.pixels for frame in video.read_frames()]
    harness = SteeringHarness()
    is_moving = [harness.process_frame(image, step / 8) for step, image in enumerate(images)]
    assert is_moving == [True] * 15 + [False] * 15
    assert harness.reports == ["Holding: the image is frozen"]


def test_a_slow_flight_is_not_frozen():
    harness = SteeringHarness()
    assert all(harness.process_frame(render_ground(step / 8), step / 10) for step in range(30))


@pytest.mark.parametrize("is_frozen", [False, True])
def test_drone_resumes_after_a_hover_unless_the_image_stays_static(is_frozen):
    harness = SteeringHarness()
    for step in range(24):
        harness.process_frame(render_ground(2 * min(step, 7)), step / 8, has_track=step < 7)
    # The track is detected again, in all but every eighth frame. Only a working camera shows the resulting motion.
    images = [render_ground(14 + (0 if is_frozen else 2 * max(step - 2, 0))) for step in range(23)]
    is_moving = [
        harness.process_frame(image, 3 + step / 8, has_track=step % 8 < 7) for step, image in enumerate(images)
    ]
    assert is_moving == [step < 5 if is_frozen else step % 8 < 7 for step in range(23)]


def create_live_harness():
    """Returns a rig that has received two seconds of a healthy stream."""
    harness = SteeringHarness(is_live=True)
    is_moving = [harness.process_frame(render_ground(step), step / 8, step / 8) for step in range(17)]
    assert is_moving == [False] * 4 + [True] * 13
    return harness


@pytest.mark.parametrize("stamp_s", [2.125, None])
def test_a_buffered_frame_after_a_stall_moves_nothing(stamp_s):
    assert not create_live_harness().process_frame(render_ground(17), 5, stamp_s)


@pytest.mark.parametrize("connection", [0, 1])
def test_a_backlog_moves_nothing_until_it_is_cleared(connection):
    harness = create_live_harness()
    for step in range(16):
        assert not harness.process_frame(render_ground(20 + step), 4 + step / 8, 2 + step / 4, connection)
    is_moving = [
        harness.process_frame(render_ground(40 + step), 6 + step / 8, 6 + step / 8, connection) for step in range(8)
    ]
    assert is_moving[-1]


def test_a_stream_that_has_growing_latency_moves_nothing():
    harness = create_live_harness()
    is_moving = [harness.process_frame(render_ground(20 + step), 2 + step / 8, 2 + step / 16) for step in range(1, 80)]
    assert not any(is_moving[9:])


@pytest.mark.parametrize("connection", [0, 1])
def test_a_camera_that_restarts_its_clock_is_trusted_again(connection):
    harness = create_live_harness()
    is_moving = [
        harness.process_frame(render_ground(20 + step), 4 + step / 8, step / 8, connection) for step in range(8)
    ]
    assert is_moving == [False] * 4 + [True] * 4


def test_after_a_minute_of_black_only_the_pilot_chooses_a_track():
    harness = SteeringHarness()
    assert harness.process_frame(render_ground(0), 0)
    for second in range(1, 61):
        assert not harness.process_frame(render_ground(0) * 0, second, has_track=False)
    assert not harness.process_frame(render_ground(1), 61)
    harness.vehicle.in_other_mode = True
    harness.process_frame(render_ground(2), 62)
    harness.vehicle.in_other_mode = False
    assert harness.process_frame(render_ground(2), 62.1)


@pytest.mark.parametrize("in_other_mode", [True, False])
def test_hovering_before_offboard_causes_no_integral_windup(in_other_mode):
    harness = SteeringHarness()
    harness.vehicle = SimpleNamespace(obeys=False, in_other_mode=in_other_mode)
    for step in range(75):
        harness.process_frame(render_ground(step % 2), step / 5, offset_m=0.3)
    harness.vehicle = SimpleNamespace(obeys=True, in_other_mode=False)
    assert harness.process_frame(render_ground(2), 15, offset_m=0.3)
    assert harness.command.right_m_s == pytest.approx(-0.3, abs=0.03)
