import math
from dataclasses import replace

import numpy as np
import pytest
from helpers import (
    Z,
    build_layout,
    build_overhead_scene,
    create_crossing_line,
    create_facing_branch,
    create_parallel_line,
    label_layout,
)
from hypothesis import given
from hypothesis import strategies as st

from railpath import Follower, UsageError
from railpath.applications.follow.course import CourseEstimator
from railpath.applications.follow.follower import Command
from railpath.applications.follow.scan import find_longest_view_rad
from railpath.geometry import camera as calibrated
from railpath.geometry.lens import Lens
from railpath.render.world_camera import WorldCamera
from railpath.structures.pixel_grid import is_inside_image
from railpath.structures.scene import Junction, Scene, Track

PX_PER_M = 10


def create_nadir_scene(plan, x, z, yaw, now=0.0, pitch=90):
    camera = WorldCamera((x, 20, z), yaw, math.radians(pitch), 0, math.radians(84), (640, 480))
    return replace(label_layout(plan, camera, "overhead"), time=now)


@given(
    st.floats(-4, 4), st.floats(-0.6, 0.6), st.floats(-1 / 150, 1 / 150), st.sampled_from([(0, 90), (90, 90), (0, 65)])
)
def test_offset_heading_and_curvature_are_measured(x, yaw, curve, mount):
    follower = Follower(camera_yaw_deg=mount[0], camera_pitch_deg=mount[1], field_of_view_deg=84)
    guidance = follower(
        create_nadir_scene(build_layout(curve=curve), x, 0, yaw + math.radians(mount[0]), pitch=mount[1])
    )
    assert guidance.offset_m == pytest.approx(x, abs=0.08)
    assert guidance.heading_error_rad == pytest.approx(-yaw, abs=0.02)
    assert guidance.curvature_per_m == pytest.approx(curve, abs=0.001)


def simulate_flight(plan, follower, seconds, x=0.0):
    z = yaw = 0.0
    for step in range(seconds * 5):
        guidance = follower(create_nadir_scene(plan, x, z, yaw, step / 5))
        command = guidance.command if guidance else Command()
        x += (command.forward_m_s * math.sin(yaw) + command.right_m_s * math.cos(yaw)) / 5
        z += (command.forward_m_s * math.cos(yaw) - command.right_m_s * math.sin(yaw)) / 5
        yaw += command.yaw_rad_s / 5
    return x, z


def test_offset_is_held_past_a_switch_though_another_track_is_nearer():
    x, z = simulate_flight(
        build_layout(create_facing_branch(30), create_parallel_line(-4.5)), Follower(5, beside_m=3), 16, x=2.5
    )
    assert x == pytest.approx(3, abs=0.1)
    assert z > 70


def test_drone_stops_before_the_end():
    plan = build_layout(create_parallel_line(4))
    plan.lines[1] = replace(plan.lines[1], start_m=Z[0], end_m=40)
    x, z = simulate_flight(plan, Follower(5), 20)
    assert (x, z) == (pytest.approx(0, abs=0.1), pytest.approx(37, abs=0.3))


def test_end_persists_through_three_seconds_of_missed_detections():
    endless_plan, plan, follower = build_layout(), build_layout(), Follower(5)
    plan.lines[1] = replace(plan.lines[1], end_m=3)
    for step in range(50):
        guidance = follower(create_nadir_scene(plan if step < 20 else endless_plan, 0, 0, 0, step / 10))
    assert guidance.command.forward_m_s < 0.3


def test_neighbouring_or_carried_track_is_not_followed():
    follower, scene = Follower(), create_nadir_scene(build_layout(create_parallel_line(4)), 0, 0, 0)
    assert follower(scene).offset_m == pytest.approx(0, abs=0.01)
    assert follower(replace(scene, time=0.1, tracks=scene.tracks[1:])) is None
    assert follower(replace(scene, time=0.2, tracks=[replace(scene.tracks[0], carried=True)])) is None
    assert follower(replace(scene, time=60, tracks=scene.tracks[1:])) is None


def test_discarded_detour_does_not_change_the_course():
    course = CourseEstimator()
    for distance_m in range(100):
        course.advance(1, 0)
        course.add_measurement(0.08 if 50 <= distance_m < 75 else 0, 1 / 300 if 50 <= distance_m < 75 else 0)
        if distance_m == 75:
            course.discard_detour()
    assert course.predict_heading_error_rad() == 0


def test_wind_estimate_is_not_updated_while_commands_are_ignored():
    scene = create_nadir_scene(build_layout(), 0.3, 0, 0)
    lateral_speeds = {}
    for obeyed in (False, True):
        follower = Follower()
        for step in range(75):
            lateral_speeds[obeyed] = follower(replace(scene, time=step / 5), obeyed).command.right_m_s
    assert lateral_speeds == {False: pytest.approx(-0.3, abs=0.03), True: pytest.approx(-1.1, abs=0.1)}


def test_track_timeout_requires_a_reset():
    follower = Follower()
    scene = create_nadir_scene(build_layout(), 0, 0, 0)
    assert follower(scene)
    assert follower(replace(scene, time=2))
    for second in range(3, 63):
        follower(replace(scene, time=second, tracks=[]))
    assert follower(replace(scene, time=63)) is None
    follower.reset()
    assert follower(replace(scene, time=64))


def test_backward_timestamp_does_not_reset_the_selection():
    follower = Follower()
    assert follower(create_nadir_scene(build_layout(), 0, 0, 0, now=10))
    assert follower(create_nadir_scene(build_layout(), 2, 0, 0, now=7)) is None


def test_distant_track_is_not_selected_at_the_start():
    follower = Follower()
    scene = create_nadir_scene(build_layout(create_parallel_line(4)), 0, 0, 0)
    assert follower(replace(scene, tracks=scene.tracks[1:])).command == Command()
    assert follower(replace(scene, time=0.1)).offset_m == pytest.approx(0, abs=0.01)


def test_crossing_track_is_not_selected():
    follower = Follower()
    scene = create_nadir_scene(build_layout(create_crossing_line(0, 0.4)), 0, 0, 0)
    assert follower(scene).heading_error_rad == pytest.approx(0, abs=0.01)
    assert follower(replace(scene, time=0.1, tracks=scene.tracks[1:])) is None


def test_speed_allows_a_stop_within_the_image():
    assert Follower(20)(create_nadir_scene(build_layout(), 0, 0, 0)).command.forward_m_s == pytest.approx(
        math.sqrt(4 * 13.5), abs=0.2
    )


def define_line(start_m=-99, end_m=299, x_m=lambda z: 0 * z, is_seen=lambda z: z == z):
    return start_m, end_m, x_m, is_seen


def create_line_scene(x, z, now, lines, switch_m=None):
    """A decoder's output from 16 m behind the drone to 16 m ahead, with the drone facing north."""

    def to_pixels(east, north):
        return np.stack([(east - x) * PX_PER_M + 199.5, (z - north) * PX_PER_M + 159.5], axis=-1)

    centers = []
    flags = []
    for start_m, end_m, x_m, is_seen in lines:
        north = np.linspace(max(start_m, z - 16), min(end_m, z + 16), 64)
        if north[-1] > north[0] + 1:
            centers.append(to_pixels(x_m(north), north))
            flags.append(is_seen(north))
    scene = build_overhead_scene(*centers, gauge=1.505 * PX_PER_M, size=(400, 320))
    for track, flag in zip(scene.tracks, flags):
        track.seen = flag
    if switch_m is not None and abs(switch_m - z) < 16:
        scene.junctions = [Junction("switch", to_pixels(0, switch_m), [0, 1])]
    return replace(scene, time=now)


def simulate_over_lines(get_lines, switch_m=None):
    """Returns the position of a drone with fixed yaw after 20 s. `get_lines(z, time)` gives the detections."""
    follower = Follower(5)
    x = z = 0.0
    for step in range(100):
        if guidance := follower(create_line_scene(x, z, step / 5, get_lines(z, step / 5), switch_m)):
            x += guidance.command.right_m_s / 5
            z += guidance.command.forward_m_s / 5
    return x, z


def test_drone_stops_before_the_last_seen_point():
    _, z = simulate_over_lines(lambda *_: [define_line(is_seen=lambda z: z < 30)])
    # The points are 0.5 m apart, and the nearest end counts.
    assert 26.5 <= z <= 27


def test_occlusion_is_crossed_when_its_far_side_is_seen():
    def get_lines(z, _):
        return [define_line(is_seen=lambda z: abs(z - 35) > 4)]

    assert simulate_over_lines(get_lines)[1] > 50


def test_occlusion_linked_to_the_neighbouring_track_is_not_crossed():
    mislinked_line = define_line(x_m=lambda z: np.interp(z, [30, 38], [0, 4]), is_seen=lambda z: abs(z - 34) > 4)
    x, z = simulate_over_lines(lambda *_: [mislinked_line])
    assert abs(x) < 0.2
    assert 25 < z < 30


def test_end_in_a_third_of_the_frames_stops_the_drone():
    def get_lines(_, now):
        return [define_line(end_m=30 if round(now * 5) % 3 == 0 else 42)]

    assert 26 < simulate_over_lines(get_lines)[1] < 29


def test_confirmed_end_is_not_cancelled_by_a_false_track_of_varying_length():
    def get_lines(z, now):
        return [define_line(end_m=30 if z < 22 else 39 if round(now * 5) % 3 == 0 else 299)]

    assert 26 < simulate_over_lines(get_lines)[1] < 28


def test_false_end_in_one_frame_is_filtered():
    assert simulate_over_lines(lambda _, now: [define_line(end_m=25 if now == 3 else 299)])[1] > 85


def test_track_is_extended_only_at_a_switch():
    lines = [define_line(end_m=30), define_line(x_m=lambda z: (30 - z).clip(0) ** 2 / 300)]
    assert simulate_over_lines(lambda *_: lines, switch_m=30)[1] > 85
    lines = [define_line(end_m=30), define_line(start_m=31)]
    assert simulate_over_lines(lambda *_: lines)[1] < 29


def test_trailing_switch_is_passed_when_only_the_other_leg_is_seen():
    converging = define_line(x_m=lambda z: (50 - z).clip(0) ** 2 / 400)
    x, z = simulate_over_lines(lambda *_: [define_line(is_seen=lambda z: z < 28), converging])
    assert abs(x) < 0.1
    assert z > 85


def test_converging_track_is_not_selected():
    follower = Follower()
    converging = define_line(x_m=lambda z: 1.2 - 0.1 * z)
    # The followed track previously had the direction of the converging one.
    follower(create_line_scene(0, 0, 0, [define_line(x_m=lambda z: -0.1 * z)]))
    assert follower(create_line_scene(0, 0, 0.2, [define_line(), converging])).offset_m == pytest.approx(0, abs=0.01)


def test_crossover_is_not_taken_when_the_straight_track_is_missed():
    def define_crossover(start_m):
        return define_line(start_m, x_m=lambda z: ((z - 30).clip(0) ** 2 / 380).clip(0, 4.5))

    x, z = simulate_over_lines(
        lambda z, _: [define_line(), define_crossover(30)] if z < 28 else [define_crossover(-99)], switch_m=30
    )
    assert x < 1
    assert z < 50
    x, z = simulate_over_lines(lambda *_: [define_line(), define_crossover(30)], switch_m=30)
    assert abs(x) < 0.1
    assert z > 85


def test_track_that_is_inferred_only_beyond_the_border_has_no_end():
    follower = Follower(5)
    for step in range(10):
        guidance = follower(create_line_scene(0, 0, step / 5, [define_line(is_seen=lambda z: z < 15.9)]))
    assert guidance.ahead_m is None
    assert guidance.command.forward_m_s == 5


def test_gap_is_crossed_only_if_some_frames_link_it():
    linked = [define_line(is_seen=lambda z: abs(z - 34) > 4)]
    split = [define_line(end_m=30), define_line(start_m=38)]
    assert simulate_over_lines(lambda _, now: linked if round(now * 5) % 3 == 0 else split)[1] > 50
    assert simulate_over_lines(lambda *_: split)[1] < 28


@pytest.mark.parametrize(("occlusion_m", "is_crossed"), [(14, True), (30, False)])
def test_yaw_reveals_the_far_side_of_a_long_occlusion(occlusion_m, is_crossed):
    """The camera shows 13.5 m ahead, and 18 m to each side."""
    follower = Follower(5)
    position, yaw_rad = 0j, 0.0
    trajectory = []
    for step in range(150):
        scene = create_nadir_scene(build_layout(), position.imag, position.real, yaw_rad, step / 5)
        (track,) = scene.tracks
        forward_m, left_m, _ = (
            calibrated.Camera(Lens.pinhole((640, 480), 84), calibrated.Mount(20, 90)).intersect_ground(track.center).T
        )
        north_m = (position + (forward_m - 1j * left_m) * np.exp(1j * yaw_rad)).real
        track.seen = ((north_m < 20) | (north_m > 20 + occlusion_m)) & is_inside_image(track.center, (640, 480))
        command = follower(scene).command
        position += complex(command.forward_m_s, command.right_m_s) * np.exp(1j * yaw_rad) / 5
        yaw_rad += command.yaw_rad_s / 5
        trajectory.append(position)
    assert position.real > 50 if is_crossed else position.real < 18
    assert abs(np.imag(trajectory)).max() < 0.3
    assert abs(yaw_rad) < 0.02


@pytest.mark.parametrize(
    ("size", "pitch_deg", "yaw_deg", "expected_deg"),
    [((640, 480), 90, 0, 60), ((640, 360), 90, 0, 60), ((640, 480), 90, 90, 0), ((640, 480), 45, 0, 0)],
)
def test_scan_angle_depends_on_the_camera_mount(size, pitch_deg, yaw_deg, expected_deg):
    camera = calibrated.Camera(Lens.pinhole(size, 84), calibrated.Mount(20, pitch_deg, yaw_deg))
    assert math.degrees(find_longest_view_rad(camera)) == pytest.approx(expected_deg)


def define_curve(offset_m=0.0, start_m=-99, end_m=299):
    """A straight track, which curves with a 250 m radius from 30 m on."""
    return define_line(
        start_m, end_m, x_m=lambda z: offset_m + (z - 30).clip(0, 30) * (2 * z - 60 - (z - 30).clip(0, 30)) / 500
    )


def test_switch_between_two_pieces_of_one_track_is_ignored():
    def get_lines(z, _):
        return [define_curve(end_m=30), define_curve(start_m=30)] if 20 < z < 25 else [define_curve()]

    assert simulate_over_lines(get_lines, switch_m=30)[1] > 75


@pytest.mark.parametrize("has_neighbour", [False, True])
def test_parallel_neighbour_confirms_a_curve_after_a_switch(has_neighbour):
    def get_lines(z, _):
        branch = define_line(25, x_m=lambda z: -0.1 * (z - 25))
        return [define_curve()] + [define_curve(5.5)] * has_neighbour + [branch] * (z < 24)

    assert (simulate_over_lines(get_lines, switch_m=25)[1] > 75) == has_neighbour


def test_calibrated_lens_and_mount_are_applied():
    lens = Lens((640, 480), (400, 400), (330, 230), (-0.2, 0.03, 0, 0, 0))
    camera = calibrated.Camera(lens, calibrated.Mount(20, pitch_deg=70, yaw_deg=15))
    ahead_m = np.linspace(-2, 20, 32)
    left, right = (
        camera.project(np.column_stack([ahead_m, 0 * ahead_m + 2 + side * 1.505 / 2, 0 * ahead_m])) for side in (1, -1)
    )
    guidance = Follower(camera=camera)(Scene("overhead", 640, 480, [Track(left, right)]).resized(320, 240))
    assert (guidance.offset_m, guidance.heading_error_rad, guidance.curvature_per_m) == pytest.approx(
        (2, 0, 0), abs=0.002
    )
    with pytest.raises(UsageError, match="look down"):
        Follower(camera=calibrated.Camera(lens, calibrated.Mount(2.5)))
