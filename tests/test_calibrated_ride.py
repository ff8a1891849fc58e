"""`calibrate` and `detect --camera` on a rendered ride through a distorting lens, on a curve and a dip."""

import json

import numpy as np
import pytest
from calibrated_ride import CalibratedRide, LineGeometry
from helpers import run_detect, write_video

from railpath import Camera, InputError, Lens, Mount, Scene, UsageError
from railpath.applications.calibration.mount_estimation import calibrate_camera
from railpath.cli import app

LENS = Lens((800, 448), (640, 640), (405, 220), (-0.25, 0.08, 0, 0, 0))
DASHBOARD = ((0, 380), (400, 405), (799, 380), (799, 447), (0, 447))
CAMERA = Camera(LENS, Mount(2.7, pitch_deg=6, yaw_deg=2, roll_deg=-1.5, left_m=0.4, hidden=DASHBOARD))
POSITIONS_M = 3.1 * np.arange(12)


@pytest.fixture(scope="module")
def ride(renderer):
    return CalibratedRide("dip", renderer("cab").textures, CAMERA, LineGeometry(1 / 500, 1 / 3000), POSITIONS_M[-1])


@pytest.fixture(scope="module")
def video(ride, tmp_path_factory):
    return write_video(
        tmp_path_factory.mktemp("ride") / "ride.mp4", [ride.render_image(z_m) for z_m in POSITIONS_M], rate=5
    )


def run_command(*arguments):
    return app(list(map(str, arguments)), standalone_mode=False)


def test_calibrate_estimates_the_mount_and_the_dashboard(video, tmp_path):
    Camera(LENS).save(tmp_path / "lens.yaml")
    run_command("calibrate", video, "--camera", tmp_path / "lens.yaml", "--out", tmp_path / "camera.yaml")
    estimated = Camera.load(tmp_path / "camera.yaml")
    assert estimated.lens == LENS
    assert estimated.mount.height_m == pytest.approx(2.7, rel=0.05)
    for name in ("pitch_deg", "yaw_deg", "roll_deg"):
        assert getattr(estimated.mount, name) == pytest.approx(getattr(CAMERA.mount, name), abs=0.3)
    assert estimated.mount.left_m == pytest.approx(0.4, abs=0.05)
    assert np.mean(estimated.hidden != CAMERA.hidden) < 0.02
    with pytest.raises(UsageError, match="exists already"):
        run_command("calibrate", video, "--fov", 60, "--out", tmp_path / "camera.yaml")
    with pytest.raises(UsageError, match="--fov"):
        run_command("calibrate", video, "--out", tmp_path / "other.yaml")


def test_a_stationary_vehicle_gets_no_dashboard(ride, detector):
    tracker = detector("cab").tracker()
    image = ride.render_image(0)
    calibration = calibrate_camera(Camera(LENS), (tracker(image, time_s) for time_s in range(4)))
    assert calibration.camera.mount.hidden == ()
    assert "hardly moves" in calibration.notes[0]
    with pytest.raises(InputError, match="0 frames show a route"):
        calibrate_camera(Camera(LENS), [Scene("cab", 800, 448)] * 5)


def test_one_command_gives_metres_and_the_warning(ride, video, tmp_path, records, capsys):
    CAMERA.save(tmp_path / "camera.yaml")
    x, y = CAMERA.project(ride.compute_centerline_m(0)[[50]])[0]
    boxes = [{"image_id": frame, "bbox": [x - 6, y - 44, 12, 44]} for frame in (5, 6, 99)]
    (tmp_path / "boxes.json").write_text(json.dumps(boxes))
    options = ["--camera", tmp_path / "camera.yaml", "--boxes", tmp_path / "boxes.json"]
    assert run_detect(video, *options, "--json", tmp_path / "ride.jsonl", "--draw", tmp_path / "drawn.mp4") == 0
    assert "Skipped 1: boxes past the last frame read, which is 11" in capsys.readouterr().err
    scenes = list(map(Scene.from_dict, records(tmp_path / "ride.jsonl")))
    assert [scene.warning for scene in scenes[4:8]] == ["none", "caution", "stop", "stop"]
    assert scenes[-1].warning == "none"
    assert scenes[6].nearest_m == pytest.approx(25, rel=0.1)
    assert scenes[5].obstacles[0].id == scenes[6].obstacles[0].id == 0

    measured_m = np.median(
        [[np.interp(40, *scene.paths[0].ground_m[:, [0, axis]].T) for axis in (1, 2)] for scene in scenes], axis=0
    )
    assert measured_m == pytest.approx([40**2 / 1000 - 0.4, 40**2 / 6000], abs=0.15)
    assert np.median([scene.paths[0].radius_m for scene in scenes]) == pytest.approx(500, rel=0.1)


def test_conflicting_options_are_rejected(video, tmp_path):
    CAMERA.save(tmp_path / "camera.yaml")
    for options in (
        ["--camera", tmp_path / "camera.yaml", "--fov", 60],
        ["--boxes=a", "--objects=b"],
    ):
        with pytest.raises(UsageError):
            run_detect(video, *options, "--json", tmp_path / "ride.jsonl")
