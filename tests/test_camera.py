import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from calibrated_scenes import (
    LENSES,
    MOUNT,
    SIZE,
    TILTED,
    build_curved_route,
    build_route_scene,
    compute_arc_points,
    project_rails,
)
from hypothesis import given
from hypothesis import strategies as st

from railpath import InputError, Scene, Track
from railpath.geometry.back_projection import back_project_rails
from railpath.geometry.camera import Camera, Mount
from railpath.geometry.polylines import compute_norms, project_onto_polyline
from railpath.geometry.route_metrics import SmoothedMeasurer, estimate_mount

ROS_YAML = """\
image_width: 1280
image_height: 720
camera_name: narrow_stereo
camera_matrix: {rows: 3, cols: 3, data: [900., 0., 650., 0., 905., 350., 0., 0., 1.]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.3, 0.11, 1e-3, -5e-04, -0.015]}
"""
lenses = st.sampled_from(list(LENSES.values()))


@given(lenses, st.floats(0, 1279), st.floats(0, 719))
def test_a_pixels_ray_projects_back_to_it(lens, x, y):
    assert lens.project(lens.compute_rays(np.array([[x, y]])))[0] == pytest.approx([x, y], abs=0.01)


def test_a_fisheye_is_opencvs():
    lens = LENSES["fisheye"]
    points = np.random.default_rng(0).uniform((-2, -2, 1), (2, 2, 3), (50, 1, 3))
    expected, _ = cv2.fisheye.projectPoints(points, np.zeros(3), np.zeros(3), lens.matrix, np.array(lens.distortion))
    assert lens.project(points[:, 0]) == pytest.approx(expected[:, 0], abs=0.01)


def test_rays_outside_the_lens_range_project_to_nan():
    assert np.isnan(LENSES["barrel"].project(np.array([[0, 0, -1.0], [2.3, 0, 1]]))).all()


def test_the_mounts_signs():
    def project_point(point_m, **angles):
        return Camera(LENSES["pinhole"], Mount(2, **angles)).project(np.array([point_m]))[0] - (639.5, 359.5)

    assert project_point((10, 1, 3)) == pytest.approx([-110.85, -110.85], abs=0.01)
    assert project_point((10, 0, 0), pitch_deg=np.degrees(np.arctan(0.2))) == pytest.approx([0, 0], abs=1e-6)
    assert project_point((10, 10, -8), yaw_deg=45, pitch_deg=35.2644, roll_deg=20) == pytest.approx([0, 0], abs=0.01)
    assert project_point((10, 1, 2), roll_deg=10)[1] > 0


def test_level_ground_and_the_ego_track():
    assert TILTED.intersect_ground(TILTED.project(np.array([[20.0, 3, 0]])))[0] == pytest.approx([20, 3, 0], abs=1e-3)
    assert np.isnan(TILTED.intersect_ground(np.array([[640.0, 0]]))).all()
    assert TILTED.ego_track_px == pytest.approx(build_route_scene(TILTED).paths[0].center[0], abs=8)
    dashboard = replace(TILTED, mount=replace(MOUNT, hidden=((0, 600), (1279, 600), (1279, 719), (0, 719))))
    assert dashboard.resized((640, 360)).ego_track_px[1] == pytest.approx(299, abs=2)


def test_ros_files_load_unmodified(tmp_path):
    file = tmp_path / "camera.yaml"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        file.write_text(
            ROS_YAML + "mount: {height_m: 2.6, pitch_deg: 7, yaw_deg: -3, roll_deg: 1.5, left_m: 0.4}", encoding
        )
        assert Camera.load(file) == TILTED


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
@pytest.mark.parametrize("name", ["barrel", "fisheye"])
def test_opencv_files_load_unmodified(tmp_path, name, suffix):
    lens = LENSES[name]
    storage = cv2.FileStorage(str(tmp_path / f"camera.{suffix}"), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", SIZE[0])
    storage.write("image_height", SIZE[1])
    storage.write("fisheye_model", int(lens.fisheye))
    storage.write("camera_matrix", lens.matrix)
    storage.write("distortion_coefficients", np.array(lens.distortion)[:, None])
    storage.release()
    assert Camera.load(tmp_path / f"camera.{suffix}") == Camera(lens)


def test_opencv_4s_first_line(tmp_path):
    (tmp_path / "camera.yml").write_text("%YAML:1.0\n---\n" + ROS_YAML)
    assert Camera.load(tmp_path / "camera.yml").lens == LENSES["barrel"]


@pytest.mark.parametrize("name", ["barrel", "rational", "fisheye"])
def test_a_saved_camera_loads_the_same(tmp_path, name):
    camera = Camera(LENSES[name], replace(MOUNT, hidden=((0, 600), (900, 650), (0, 719))), gauge_m=1.0)
    camera.save(tmp_path / "camera.yaml")
    assert Camera.load(tmp_path / "camera.yaml") == camera == pickle.loads(pickle.dumps(camera))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no camera calibration"),
        ("a: [", "not valid YAML"),
        (ROS_YAML.replace("900.", "0"), "is the camera calibrated"),
        (ROS_YAML.replace("905.", "nan"), "not a number"),
        (ROS_YAML.replace("plumb_bob", "omni"), "'omni'"),
        (ROS_YAML.replace("distortion_coefficients", "coeffs"), "'distortion_coefficients' is missing"),
        (ROS_YAML.replace(", -0.015", "").replace("distortion_model", "model"), "four coefficients"),
        (ROS_YAML + "mount: {height_m: 2, pitch: 5}", "'pitch'"),
        (ROS_YAML + "mount: {height_m: -2}", "above the rails"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, text, cause):
    (tmp_path / "camera.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"camera\.yaml: .*{cause}"):
        Camera.load(tmp_path / "camera.yaml")


# The far end of a tighter curve is nearly horizontal in the image, where the gauge does not constrain a gradient.
lines = st.tuples(st.floats(50, 1000), st.just(0)) | st.tuples(st.floats(200, 1000), st.floats(-1 / 2000, 1 / 2000))


@given(lenses, lines, st.sampled_from([-1, 1]))
def test_curves_and_gradients_in_metres(lens, line, side):
    radius_m, vertical_curvature = line
    camera = Camera(lens, MOUNT)
    curvatures = {"curvature": side / radius_m, "vertical_curvature": vertical_curvature}
    sight_m = min(55, 0.7 * radius_m)
    [path] = camera.measure(build_route_scene(camera, sight_m=sight_m, **curvatures)).paths
    x, y, z = compute_arc_points(np.linspace(0, 1.1 * sight_m, 200), -MOUNT.left_m, **curvatures).T
    plan_points = path.ground_m[:, :2]
    assert compute_norms(project_onto_polyline(np.column_stack([x, y]), plan_points) - plan_points).max() < 0.15
    assert path.ground_m[:, 2] == pytest.approx(np.interp(path.ground_m[:, 0], x, z), abs=0.15)
    assert path.radius_m == pytest.approx(side * radius_m, rel=0.05)
    assert path.sight_m == pytest.approx(sight_m, rel=0.06)


@pytest.mark.parametrize(
    ("along_m", "curvatures", "radius_m"),
    [
        ([14, 16, 38], [0, 1 / 25, 1 / 25], 25),
        ([15, 20, 60], [-1 / 50, 0, 0], -50),
        ([10, 11, 27, 29, 40, 41, 60], [0, 1 / 50, 1 / 50, -1 / 80, -1 / 80, 0, 0], 50),
    ],
    ids=["street corner", "end of a curve", "reverse curve"],
)
def test_a_curvature_that_changes_is_not_read_as_a_gradient(along_m, curvatures, radius_m):
    center_m, scene = build_curved_route(TILTED, along_m, curvatures)
    [path] = TILTED.measure(scene).paths
    plan_points = path.ground_m[:, :2]
    assert compute_norms(project_onto_polyline(center_m[:, :2], plan_points) - plan_points).max() < 0.3
    assert path.radius_m == pytest.approx(radius_m, rel=0.2)


@pytest.mark.parametrize("wider_px", [-2, 2])
def test_the_curve_fit_corrects_a_far_gauge_error(wider_px):
    scene = build_route_scene(TILTED, curvature=1 / 120, sight_m=55)
    [path] = scene.paths
    gauge_error = np.outer(np.linspace(0, 1, len(path.left)) ** 4, (wider_px / 2, 0))
    path.left -= gauge_error
    path.right += gauge_error
    scene = TILTED.measure(scene)
    expected_m = compute_arc_points(np.linspace(0, 70, 200), -MOUNT.left_m, 1 / 120)[:, :2]
    fitted_error_m, gauge_error_m = (
        compute_norms(project_onto_polyline(expected_m, points_m[:, :2]) - points_m[:, :2]).max()
        for points_m in (scene.paths[0].ground_m, back_project_rails(path, TILTED).points_m)
    )
    assert fitted_error_m < gauge_error_m / 2
    assert np.array_equal(scene.tracks[0].ground_m, scene.paths[0].ground_m)


@pytest.mark.parametrize("camera", [TILTED, replace(TILTED, gauge_m=1.0)])
def test_a_straight_narrow_line_and_its_neighbour(camera):
    scene = build_route_scene(TILTED, gauge_m=1.0)
    scene.tracks.append(Track(*project_rails(TILTED, left_m=4, gauge_m=1.0), id=1))
    scene = Scene.from_dict(camera.measure(scene.resized(640, 360)).to_dict())
    assert scene.paths[0].radius_m is None
    assert scene.paths[0].sight_m == pytest.approx(70, rel=0.02)
    assert scene.tracks[1].ground_m[:, 1] == pytest.approx(3.6, abs=0.05)


def test_a_lens_alone_measures_too():
    camera = Camera(LENSES["fisheye"], Mount(3.1, pitch_deg=14))
    [path] = Camera(camera.lens).measure(build_route_scene(camera, curvature=1 / 300)).paths
    assert (path.sight_m, path.radius_m) == pytest.approx((70, 300), rel=0.03)
    assert path.ground_m[:, 2] == pytest.approx(0, abs=0.05)


def test_an_image_of_another_aspect_ratio_is_rejected():
    with pytest.raises(InputError, match=r"640×480.*1280×720"):
        TILTED.measure(Scene("cab", 640, 480))


def test_an_outlier_frame_changes_neither_sight_nor_radius():
    measurer = SmoothedMeasurer(TILTED)
    lines = [{"curvature": 1 / 400}] * 3 + [{"sight_m": 20}]
    scenes = [measurer(replace(build_route_scene(TILTED, **line), time=frame / 25)) for frame, line in enumerate(lines)]
    assert (scenes[-1].paths[0].sight_m, scenes[-1].paths[0].radius_m) == pytest.approx((70, 400), rel=0.03)


def test_the_ego_track_gives_the_mount():
    estimated = estimate_mount(
        build_route_scene(TILTED, curvature=1 / 500).paths[0], Camera(TILTED.lens), Mount(1, roll_deg=MOUNT.roll_deg)
    )
    for name in ("height_m", "pitch_deg", "yaw_deg", "left_m"):
        assert getattr(estimated, name) == pytest.approx(getattr(MOUNT, name), abs=0.03)
