from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from stills import write_still

from railpath import InputError
from railpath.io.telemetry.geotags import read_still_pose
from railpath.io.telemetry.pose import convert_gimbal_angles
from railpath.io.telemetry.subtitles import parse_cues, read_cues

DIALECTS = {
    # Longitude, latitude, height, heading, pitch and focal length of the first cue; and the time of the last.
    "MAVIC3.srt": (-3.5044, 3.50531, -2.4, None, None, 24, 0.38),
    "air2s.srt": (2.504156, 41.504724, None, None, None, 24, 0.53),
    "avata2.SRT": (116.501305, 39.506217, 91.2, None, None, None, 0.03),
    "avata360.SRT": (6.500739, 53.50508, 5.4, -162.8, 0, 28, 0.17),
    "broken_incomplete.SRT": (-58.5063, -34.5083, 20.1, None, None, None, 19),
    "m2zoom.SRT": (74.508751, 31.502012, None, None, None, 24, 0.32),
    "matrice_300.srt": (-6.502, 36.5046, 0.3, None, None, None, 19),
    "mavic_2_style.SRT": (149.5051, -20.5033, None, None, None, None, 19),
    "mavic_air2.srt": (2.502162, 41.500684, None, None, None, 24, 0.32),
    "mavic_mini.SRT": (-121.5058, 48.5071, 200.7, None, None, None, 19),
    "mavic_pro.SRT": (149.5051, -20.5033, 1.9, None, None, None, 20),
    "mini5pro.SRT": (6.500719, 53.505108, 6, None, None, 24, 0.16),
    "neo2_nogps.SRT": (-84.501966, 32.508932, 0.4, None, None, None, 0.17),
    "old_format.SRT": (149.5051, -20.5033, 1.9, None, None, None, 20),
    "p4_rtk.SRT": (-58.501745, -34.507922, 85.8, 110.4, 24.4, None, 19),
}
IMAGE = np.zeros((12, 16, 3), np.uint8)


def parse_log(*cues):
    return parse_cues(list(cues), Path("flight.srt"))


@pytest.mark.parametrize("name", DIALECTS)
def test_every_dialect_is_parsed(data, name):
    log = parse_log(*read_cues(data / "formats/dji" / name))
    pose = log.poses[0]
    fields = (pose.longitude, pose.latitude, pose.height_m, pose.heading_deg, pose.pitch_deg, pose.focal_mm)
    assert fields == DIALECTS[name][:-1]
    assert log.times_s[-1] == pytest.approx(DIALECTS[name][-1], abs=0.01)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_subtitles_are_decoded(tmp_path, encoding, newline):
    cue = "{0}\n00:00:0{0},000 --> 00:00:09,000\nRTK (8.123{0}, 47.4321, 17), G.PRY (-80.0°, 0.0°, 30.0°)\n\n"
    (tmp_path / "a.srt").write_text(cue.format(1) + cue.format(2), encoding, newline=newline)
    log = parse_log(*read_cues(tmp_path / "a.srt"))
    assert [(pose.longitude, pose.pitch_deg) for pose in log.poses] == [(8.1231, 80), (8.1232, 80)]


def test_subtitles_without_a_position_are_rejected(data):
    with pytest.raises(InputError, match="no GPS position"):
        parse_log(*read_cues(data / "formats/dji/mavic_air.SRT"))


@pytest.mark.parametrize("text", ["GPS(8.1234,47.4321,17)", "GPS(47.4321,8.1234,0.0M)", "GPS(47.4321,8.1234,69.800)"])
def test_third_number_determines_the_coordinate_order(text):
    pose = parse_log((0, text)).poses[0]
    assert (pose.longitude, pose.latitude) == (8.1234, 47.4321)
    assert pose.rounding_m == pytest.approx(11, abs=0.2)


def test_quantized_positions_are_interpolated_to_constant_velocity():
    log = parse_log(*((time_s, f"GPS(8.0000,{47 + time_s / 50_000:.4f},17)") for time_s in range(30)))
    for time_s in (7, 11.5, 19):
        assert log.interpolate_pose(time_s).latitude == pytest.approx(47 + time_s / 50_000, abs=1e-6)


def test_no_position_is_interpolated_in_a_gap():
    texts = ["GPS(8.0,47.0,17)"] * 2 + ["GPS(0.0,0.0,0)"] * 5 + ["GPS(8.1,47.0,17)"]
    log = parse_log(*enumerate(texts))
    assert [log.interpolate_pose(time_s) is None for time_s in (-1, 0.5, 4, 7, 8)] == [True, False, True, False, True]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[gb_yaw: 0.0 gb_pitch: 0.0 gb_roll: 0.0]", (None, None)),
        ("F.PRY (2.7°, -7.0°, 110.1°), G.PRY (0.0°, 0.0°, 0.0°)", (110.1, None)),
        ("[gb_yaw: 0.0 gb_pitch: -90.0 gb_roll: 0.0]", (0, 90)),
        ("[gb_yaw: -150.0 gb_pitch: -75.0 gb_roll: 180.0]", (30, 105)),
        ("G.PRY (-75.0°, 180.0°, -150.0°)", (30, 105)),
    ],
)
def test_subtitle_gimbal_angles_are_converted(text, expected):
    pose = parse_log((0, f"GPS(8.1234,47.4321,17) {text}")).poses[0]
    assert (pose.heading_deg, pose.pitch_deg) == pytest.approx(expected)


@given(st.floats(-179, 179), st.floats(20, 160))
def test_euler_angles_of_any_downward_camera_round_trip(heading_deg, pitch_deg):
    rotation = Rotation.from_euler("ZYX", [heading_deg, -pitch_deg, 0], degrees=True)
    orientation = convert_gimbal_angles(*rotation.as_euler("ZYX", degrees=True, suppress_warnings=True), None)
    assert np.exp(1j * np.radians(orientation.heading_deg - heading_deg)) == pytest.approx(1, abs=1e-3)
    assert orientation.pitch_deg == pytest.approx(pitch_deg, abs=0.01)


def test_roll_at_nadir_adds_to_the_heading():
    assert convert_gimbal_angles(10, -89.9, 35, None) == pytest.approx((45, 89.9), abs=0.05)


def test_pose_of_a_real_dji_still(data):
    pose = read_still_pose(data / "formats/dji/DJI_0018.JPG")
    assert (pose.longitude, pose.latitude) == pytest.approx((-91.99456, 46.842607), abs=1e-6)
    assert (pose.height_m, pose.heading_deg, pose.pitch_deg, pose.focal_mm) == (39.8, 45, 89.9, 20)


def test_zero_gimbal_angles_of_a_still_are_missing_values(tmp_path):
    angles = {"GimbalYawDegree": 0, "GimbalPitchDegree": 0, "GimbalRollDegree": 0, "FlightYawDegree": -60.5}
    pose = read_still_pose(write_still(tmp_path / "a.jpg", IMAGE, (9, 47), xmp=angles))
    assert (pose.heading_deg, pose.pitch_deg) == (-60.5, None)


@pytest.mark.parametrize(
    ("hemispheres", "xmp"),
    [
        (("W", "S"), {}),
        (("w", "South"), {}),
        ((None, None), {"GpsLongtitude": -61.5, "GpsLatitude": -34.25}),
        (("", "S"), {"GpsLongitude": -61.5}),
    ],
)
def test_hemisphere_is_read_from_exif_or_xmp(tmp_path, hemispheres, xmp):
    pose = read_still_pose(write_still(tmp_path / "a.jpg", IMAGE, (-61.5, -34.25), hemispheres, xmp))
    assert pose.degrees == (-61.5, -34.25)


@pytest.mark.parametrize(("hemispheres", "tag"), [((None, None), "GPSLongitudeRef"), (("W", "?"), "GPSLatitudeRef")])
def test_unknown_hemisphere_is_an_error(tmp_path, hemispheres, tag):
    with pytest.raises(InputError, match=f"hemisphere is unknown.*{tag}"):
        read_still_pose(write_still(tmp_path / "a.jpg", IMAGE, (-61.5, -34.25), hemispheres))
