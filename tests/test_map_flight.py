"""Georeferencing of a flight's frames. The images are rendered, so their true positions are known."""

from dataclasses import replace

import av
import numpy as np
import pytest
from stills import write_still

from railpath import InputError
from railpath.applications.mapping.mapper import map_tracks
from railpath.geospatial.flight.keyframes import read_still_keyframe, read_video_keyframes
from railpath.geospatial.flight.mosaic import build_mosaics
from railpath.geospatial.flight.survey import build_flight_mosaics
from railpath.io.telemetry.geotags import read_still_pose
from railpath.io.telemetry.subtitles import read_flight_log
from railpath.render.flights import Flight
from railpath.render.ground_truth import GroundTruthBuilder
from railpath.render.rasterizer import Rasterizer
from railpath.structures.graph import TrackGraph

SIZE, FRAME_RATE = (480, 320), 3
GAUGE_M = 1.435
PROBE_PIXELS = np.array([(40.0, 100), (440, 100), (240, 300)])
ZERO_GIMBAL = {"GimbalYawDegree": 0, "GimbalPitchDegree": 0, "GimbalRollDegree": 0}


class GroundTruthDetector:
    """Replaces the network, so that a test depends on the geometry alone. A still's name is its frame index."""

    def __init__(self, flight):
        self.flight = flight

    def detect_frame(self, frame):
        index = int(frame.source.rpartition("-")[2].removesuffix(".jpg")) if frame.time is None else frame.index
        camera = self.flight.create_camera(index, SIZE)
        return GroundTruthBuilder(self.flight.yard.world.layout, camera).build_scene("overhead", [])


def write_flight(flight, directory):
    list(flight.write_video(directory / "flight.mp4", SIZE))
    flight.write_subtitles(directory / "flight.srt")
    return directory / "flight.mp4"


def write_stills(flight, directory, indices, create_xmp=lambda index: {}):
    rasterizer = Rasterizer(flight.yard.world)
    positions = flight.yard.to_degrees(flight.positions_m)
    images = {index: rasterizer.render_image(flight.create_camera(index, SIZE))[0] for index in indices}
    return [
        write_still(directory / f"still-{index:02}.jpg", image, positions[index], xmp=create_xmp(index))
        for index, image in images.items()
    ]


def read_keyframes(flight, video):
    return list(read_video_keyframes(video, read_flight_log(video), GroundTruthDetector(flight), video.parent, []))


@pytest.fixture(scope="module")
def flight(renderer):
    return Flight.create_round_trip(0, renderer("overhead").textures, 12, FRAME_RATE)


@pytest.fixture(scope="module")
def video(flight, tmp_path_factory):
    return write_flight(flight, tmp_path_factory.mktemp("flight"))


@pytest.fixture(scope="module")
def keyframes(flight, video):
    return read_keyframes(flight, video)


@pytest.fixture
def video_copy(video, tmp_path):
    return video.copy(tmp_path / "a.mp4")


def compute_errors_m(flight, keyframes, frame_indices=None):
    """The position error of each probe pixel, with the shape (keyframe, probe)."""
    (mosaic,) = build_mosaics([replace(keyframe) for keyframe in keyframes], GAUGE_M)
    frame_indices = frame_indices or [round(keyframe.time_s * FRAME_RATE) for keyframe in mosaic.keyframes]
    errors_m = []
    for index, keyframe, transform in zip(frame_indices, mosaic.keyframes, mosaic.transforms, strict=True):
        camera = flight.create_camera(index, SIZE)
        rays = np.column_stack([PROBE_PIXELS, np.ones(3)]) @ camera.pixel_to_ray.T
        x, _, z = (camera.position_m - rays * camera.position_m[1] / rays[:, 1:2]).T
        expected_m = mosaic.plane.to_metres(flight.yard.to_degrees(x + 1j * z))
        errors_m.append(transform.apply(keyframe.project_to_ground(PROBE_PIXELS)) - expected_m)
    return np.array(errors_m)


def add_gps_drift(flight, keyframes, video_copy):
    flight.write_subtitles(video_copy.with_suffix(".srt"), drift_m=2)
    log = read_flight_log(video_copy)
    return [replace(keyframe, pose=log.interpolate_pose(keyframe.time_s)) for keyframe in keyframes]


def replace_poses(keyframes, **fields):
    return [replace(keyframe, pose=replace(keyframe.pose, **fields)) for keyframe in keyframes]


def test_heading_is_derived_from_motion_and_scale_from_the_gauge(flight, keyframes):
    assert all(keyframe.pose.heading_deg is None for keyframe in keyframes)
    assert abs(compute_errors_m(flight, keyframes)).max() < 0.3


def test_hovering_drone_needs_a_logged_heading(flight, tmp_path):
    hover = replace(flight, times_s=flight.times_s[:12], positions_m=np.zeros(12, complex), yaws_rad=np.zeros(12))
    keyframes = read_keyframes(hover, write_flight(hover, tmp_path))
    assert len(keyframes) == 2
    with pytest.raises(InputError, match="no heading is logged"):
        build_mosaics(keyframes, GAUGE_M)
    # With a heading, the gauge alone gives the scale: the logged height is 7 m too low.
    keyframes = replace_poses(keyframes, heading_deg=-np.degrees(flight.yard.rotation_rad))
    assert abs(compute_errors_m(hover, keyframes)).max() < 0.3


def test_two_passes_align_despite_gps_drift(flight, keyframes, video_copy):
    errors_m = compute_errors_m(flight, add_gps_drift(flight, keyframes, video_copy))
    # The first and the last frame show the same ground, with GPS errors of -2 m and +2 m.
    assert abs(errors_m[0].mean() - errors_m[-1].mean()) < 0.6
    assert abs(errors_m).max() < 2


def test_tracks_align_two_passes_without_feature_matches(flight, keyframes, video_copy):
    order = np.random.default_rng(0).permutation(128)
    keyframes = [
        replace(keyframe, features=replace(keyframe.features, descriptors=keyframe.features.descriptors[:, order]))
        if keyframe.time_s > 6
        else keyframe
        for keyframe in add_gps_drift(flight, keyframes, video_copy)
    ]
    errors_m = compute_errors_m(flight, keyframes)
    lateral_error_m = ((errors_m[0].mean() - errors_m[-1].mean()) * np.exp(-1j * flight.yard.rotation_rad)).real
    assert abs(lateral_error_m) < 0.6


def test_unlogged_pitch_is_estimated(flight, tmp_path):
    oblique = replace(flight, pitch_deg=55, times_s=flight.times_s[:14], positions_m=flight.positions_m[:14])
    errors_m = compute_errors_m(oblique, read_keyframes(oblique, write_flight(oblique, tmp_path)))
    assert np.median(abs(errors_m)) < 1


@pytest.mark.parametrize(
    ("pitch_deg", "encoding"), [(90, "zeros"), (60, "zeros"), (115, "mirrored"), (115, "unwrapped")]
)
def test_stills_with_zero_or_past_nadir_gimbal_angles_are_georeferenced(flight, tmp_path, pitch_deg, encoding):
    flight = replace(flight, pitch_deg=pitch_deg)

    def create_xmp(index):
        heading_deg = np.degrees(flight.yaws_rad[index] - flight.yard.rotation_rad)
        angles = {
            "zeros": (0, 0, 0),
            "mirrored": (heading_deg + 180, pitch_deg - 180, 180),
            "unwrapped": (heading_deg, -pitch_deg, 0),
        }
        return dict(zip(ZERO_GIMBAL, angles[encoding])) | {"FlightYawDegree": heading_deg}

    indices = [6, 8, 10]
    files = write_stills(flight, tmp_path, indices, create_xmp)
    keyframes = [read_still_keyframe(file, read_still_pose(file), GroundTruthDetector(flight)) for file in files]
    assert np.median(abs(compute_errors_m(flight, keyframes, indices))) < 1
    # The footprint is clipped at the horizon on neither side of nadir.
    (mosaic,) = build_mosaics(keyframes, GAUGE_M)
    assert all(1500 < outline.area < 5000 for outline in mosaic.outlines.geometries)


def test_positions_with_four_decimals_are_within_the_reported_accuracy(flight, keyframes):
    def quantize_pose(pose):
        return replace(pose, longitude=round(pose.longitude, 4), latitude=round(pose.latitude, 4), rounding_m=11)

    quantized = [replace(keyframe, pose=quantize_pose(keyframe.pose)) for keyframe in keyframes]
    (mosaic,) = build_mosaics(quantized, GAUGE_M)
    assert abs(compute_errors_m(flight, quantized)).max() < mosaic.accuracy_m < 10


def test_telemetry_of_another_flight_is_rejected(keyframes):
    origin = keyframes[0].pose.longitude
    stretched = [
        replace(keyframe, pose=replace(keyframe.pose, longitude=origin + 3 * (keyframe.pose.longitude - origin)))
        for keyframe in keyframes
    ]
    shifted = [replace(keyframe, pose=other.pose) for keyframe, other in zip(keyframes, keyframes[4:] + keyframes[:4])]
    build_mosaics(keyframes, GAUGE_M)[0].check_scale(TrackGraph())
    for mismatched in (stretched, shifted):
        with pytest.raises(InputError, match="do not match"):
            build_mosaics(mismatched, GAUGE_M)[0].check_scale(TrackGraph())


@pytest.mark.parametrize("pitch_deg", [0, 175])
def test_camera_that_points_at_the_horizon_is_rejected(keyframes, pitch_deg):
    with pytest.raises(InputError, match="points at the horizon"):
        build_mosaics(replace_poses(keyframes, pitch_deg=pitch_deg), GAUGE_M)


def test_skipped_frames_are_counted(flight, video, tmp_path):
    log = read_flight_log(video)
    # No fix for the first 24 frames, and then 6 frames with a level camera.
    poses = [replace(pose, pitch_deg=0 if index < 6 else 90) for index, pose in enumerate(log.poses[24:])]
    videos = {video: replace(log, times_s=log.times_s[24:], poses=poses)}
    _, warnings = build_flight_mosaics({}, videos, GroundTruthDetector(flight), GAUGE_M, tmp_path)
    assert len(warnings) == 2
    assert "skipped 24 of 36 frames: no GPS position" in warnings[0]
    assert "keyframes: the camera points less than 20° down" in warnings[1]


def test_missing_or_truncated_subtitles_are_rejected(video, video_copy):
    with pytest.raises(InputError, match="has no telemetry"):
        map_tracks(video_copy)
    cues = video.with_suffix(".srt").read_text().split("\n\n")
    video_copy.with_suffix(".SRT").write_text("\n\n".join(cues[:10]))
    with pytest.raises(InputError, match=r"subtitles 3\.0 s, so they do not match"):
        map_tracks(video_copy)


def test_embedded_subtitles_are_read(video, tmp_path):
    with (
        av.open(video.with_suffix(".srt")) as subtitles,
        av.open(video) as frames,
        av.open(tmp_path / "a.mkv", "w") as output,
    ):
        streams = {source: output.add_stream_from_template(source.streams[0]) for source in (frames, subtitles)}
        for source, stream in streams.items():
            for packet in source.demux():
                if packet.size:
                    packet.stream = stream
                    output.mux(packet)
    assert read_flight_log(tmp_path / "a.mkv").poses == read_flight_log(video).poses


def test_two_passes_map_each_track_once(flight, video_copy, tmp_path):
    flight.write_subtitles(video_copy.with_suffix(".srt"), drift_m=2)
    flight.yard.write_network(tmp_path / "expected.geojson")
    network = map_tracks(video_copy)
    figures = network.compare(tmp_path / "expected.geojson").figures
    assert 0.9 < network.summary["track_km"] / figures["recorded_km"] < 1.05
    assert figures["new_km"] < 0.05 * figures["recorded_km"]
    assert 3 <= network.summary["accuracy_m"] < 6


def test_geotagged_stills_are_mapped(flight, tmp_path):
    write_stills(flight, tmp_path, range(0, 15, 3))
    flight.yard.write_network(tmp_path / "expected.geojson")
    figures = map_tracks(tmp_path).compare(tmp_path / "expected.geojson").figures
    assert figures["length_precision"] > 0.9
    assert figures["length_recall"] > 0.93


def test_real_stills_agree_on_a_ground_feature(data, detector):
    # The western tip of a bare patch in the lawn.
    pixels = {"DJI_0018.JPG": (894, 28), "DJI_0019.JPG": (879, 266), "DJI_0020.JPG": (870, 454)}
    files = [data / "formats/dji" / name for name in pixels]
    keyframes = [read_still_keyframe(file, read_still_pose(file), detector("overhead")) for file in files]
    (mosaic,) = build_mosaics(keyframes, GAUGE_M)
    positions_m = np.concatenate(
        [
            transform.apply(keyframe.project_to_ground(np.array([pixel], float)))
            for keyframe, transform, pixel in zip(mosaic.keyframes, mosaic.transforms, pixels.values())
        ]
    )
    assert abs(positions_m[:, None] - positions_m).max() < 1
