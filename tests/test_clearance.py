import json
import math
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from calibrated_scenes import LENSES, MOUNT, build_curved_route, build_route_scene, compute_arc_points, project_box
from helpers import CAB, build_layout, create_crossing_line, create_facing_branch, create_parallel_line, label_layout
from hypothesis import given
from hypothesis import strategies as st

from railpath import InputError, Path, Scene, Track, UsageError, check_clearance
from railpath.geometry.camera import Camera, Mount
from railpath.structures.obstacle import Clearance


def create_box(x_m, z_m, width_m=0.5):
    corners, _ = CAB.project(np.array([[x_m - width_m / 2, 1.7, z_m], [x_m + width_m / 2, 0, z_m]]))
    return [min(corners[:, 0]), corners[0, 1], max(corners[:, 0]), corners[1, 1]]


@given(st.floats(0.5, 4), st.sampled_from([-1, 1]), st.floats(8, 50), st.floats(-1 / 400, 1 / 400))
def test_offset_and_distance(beside_m, side, z_m, curve):
    x_m = curve * z_m**2 / 2 + side * beside_m
    scene = check_clearance(
        label_layout(build_layout(curve=curve)), [create_box(x_m, z_m)], field_of_view_deg=math.degrees(1)
    )
    [clearance] = scene.obstacles[0].paths
    assert clearance.offset_m == pytest.approx(side * (beside_m - 0.25), abs=0.15)
    assert clearance.distance_m == pytest.approx(z_m, rel=0.05)


def test_each_route_gets_its_own_verdict(picture):
    boxes = [create_box(0, 9), create_box(0, 50), create_box(-2.5, 10), create_box(-6, 20), [300, 10, 320, 40]]
    scene = check_clearance(label_layout(build_layout(create_facing_branch(12))), boxes)
    statuses = [[path.status for path in obstacle.paths] for obstacle in scene.obstacles]
    assert statuses == [["fouls"] * 2, ["fouls", "clear"], ["near"] * 2, ["clear"] * 2, ["unknown"] * 2]
    assert not np.array_equal(scene.draw(picture), label_layout(build_layout(create_facing_branch(12))).draw(picture))


def test_what_cannot_be_judged_is_never_clear():
    assert check_clearance(Scene("cab", 640, 352), [create_box(9, 20)]).obstacles[0].status == "unknown"
    cut_off = [[0, 200, 5, 351.5]]
    assert check_clearance(label_layout(build_layout()), cut_off).obstacles[0].status == "unknown"
    assert check_clearance(label_layout(build_layout()), cut_off, half_width_m=0.3).obstacles[0].status == "near"
    assert (
        check_clearance(label_layout(build_layout(create_crossing_line(12, 0.3))), [create_box(6, 32)])
        .obstacles[0]
        .status
        == "unknown"
    )
    assert (
        check_clearance(label_layout(build_layout(create_parallel_line(4))), [create_box(4, 32)]).obstacles[0].status
        == "clear"
    )
    two_tracks = label_layout(build_layout(create_parallel_line(3.2)))
    two_tracks.paths[0].left, two_tracks.paths[0].right = two_tracks.tracks[1].left, two_tracks.tracks[1].right
    assert check_clearance(two_tracks, [create_box(0, 15)]).obstacles[0].status == "unknown"


def test_boxes_must_be_corners():
    assert check_clearance(label_layout(build_layout()), []).obstacles == []
    for boxes in ([[100, 100, 20, 40]], [[1, 2, 3]], [[0, 0, np.nan, 1]]):
        with pytest.raises(InputError):
            check_clearance(label_layout(build_layout()), boxes)


def test_a_ruler_that_defies_perspective_clears_nothing():
    scene, box = label_layout(build_layout()), create_box(3.5, 30)
    assert check_clearance(scene, [box]).obstacles[0].status == "clear"
    [path] = scene.paths
    far = path.left[:, 1] < box[3] + 20
    path.right[far] = path.center[far]
    assert check_clearance(scene, [box]).obstacles[0].status == "unknown"


@pytest.mark.parametrize("name", ["gauge_m", "half_width_m", "field_of_view_deg"])
@pytest.mark.parametrize("value", [math.nan, math.inf, 0, -1])
def test_a_measure_that_is_no_positive_number_is_refused(name, value):
    with pytest.raises(UsageError, match=str(value)):
        check_clearance(label_layout(build_layout()), [create_box(0, 15)], **{name: value})


@pytest.mark.parametrize("box", [[700, 200, 720, 300], [-90, 200, -60, 300], [300, 400, 340, 500]])
def test_a_box_outside_the_picture_is_not_judged(box):
    assert check_clearance(label_layout(build_layout()), [box]).obstacles[0].paths == [Clearance("unknown")]


def test_label_score_and_id_are_kept():
    box = create_box(0, 15)
    [row] = check_clearance(label_layout(build_layout()), np.array([[*box, 0.75, 2]])).obstacles
    assert (row.status, row.label, row.score) == ("fouls", "2", 0.75)
    detections = SimpleNamespace(
        xyxy=np.array([box]),
        confidence=np.float32([0.5]),
        class_id=np.array([0]),
        tracker_id=np.array([41]),
        data={"class_name": np.array(["person"])},
    )
    record = json.loads(json.dumps(check_clearance(label_layout(build_layout()), detections).to_dict()))
    [item] = Scene.from_dict(record).obstacles
    assert (item.status, item.label, item.score, item.id) == ("fouls", "person", 0.5, 41)


LEVEL = Camera(LENSES["pinhole"], Mount(2.6, pitch_deg=5))
TRAM = (30, 2.65, 3.4)
CAR = (4.5, 1.8, 1.5)
CAR_ACROSS = (1.8, 4.5, 1.5)


def classify_box(box, label=None, mask=None, **line):
    detections = SimpleNamespace(xyxy=np.array([box]), data={"class_name": [label]} if label else {}, mask=mask)
    return check_clearance(build_route_scene(LEVEL, **line), detections, field_of_view_deg=60).obstacles[0]


@pytest.mark.parametrize(("left_m", "status"), [(0, "fouls"), (-2.5, "fouls"), (9, "clear")])
def test_the_route_runs_on_behind_what_hides_it(left_m, status):
    car = classify_box(project_box(LEVEL, 28, left_m, CAR_ACROSS), "car", sight_m=22)
    assert (car.status, car.distance_m) == (status, pytest.approx(28, rel=0.03))


def test_an_unseen_curve_runs_on_as_a_curve():
    assert classify_box(project_box(LEVEL, 42, 42**2 / 200), sight_m=33, curvature=1 / 100).paths[
        0
    ].offset_m == pytest.approx(0, abs=0.3)


@pytest.mark.parametrize("left_m", [0, 4, 9])
def test_far_past_the_routes_end_nothing_is_known(left_m):
    assert classify_box(project_box(LEVEL, 90, left_m), sight_m=20).status == "unknown"


@pytest.mark.parametrize("label", ["tram", None])
@pytest.mark.parametrize("ahead_m", [12, 20, 40])
def test_a_tram_fouls_only_its_own_track(ahead_m, label):
    statuses = [
        classify_box(project_box(LEVEL, ahead_m, left_m, TRAM), label, sight_m=100).status
        for left_m in (3.4, -3.4, 2, 0)
    ]
    assert statuses == ["near", "near", "fouls", "fouls"]


@pytest.mark.parametrize("length_m", [10, 30])
@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize(("nose_m", "fouls"), [(0.9, True), (1.4, True), (3.5, False)])
def test_a_tram_that_noses_onto_a_crossing_fouls(nose_m, fouls, side, length_m):
    box = project_box(LEVEL, 25, side * (nose_m + length_m / 2), (2.65, length_m, 3.4))
    assert (classify_box(box, "tram", sight_m=100).status == "fouls") == fouls


def test_a_car_alongside_is_told_from_one_across():
    assert classify_box(project_box(LEVEL, 9, 3, CAR), "car").status == "near"
    assert classify_box(project_box(LEVEL, 12, 3.6, CAR_ACROSS), "car").status == "fouls"
    assert classify_box(project_box(LEVEL, 25, 6.5, (2.5, 12, 3.2)), "bus").status == "fouls"
    assert classify_box(project_box(LEVEL, 15, 3.4, TRAM), "tree").status == "fouls"


def test_a_mask_shows_the_footprint():
    corners_m = np.indices((2, 2, 2)).reshape(3, -1).T * TRAM + (15, 2.1, 0)
    mask = np.zeros((1, 720, 1280), np.uint8)
    cv2.fillConvexPoly(mask[0], cv2.convexHull(LEVEL.project(corners_m).round().astype(np.int32)), 1)
    box = project_box(LEVEL, 15, 2.1 + 2.65 / 2, TRAM)
    assert classify_box(box, "crane").status == "fouls"
    assert classify_box(box, "crane", mask).paths[0] == Clearance(
        "near", pytest.approx(-2.1, abs=0.1), pytest.approx(15, abs=0.3)
    )
    with pytest.raises(InputError, match="mask of shape"):
        classify_box(box, "crane", mask[:, ::2, ::2])


@given(st.sampled_from(list(LENSES.values())), st.floats(8, 60), st.floats(-1.8, 1.8), st.floats(12, 70))
def test_nothing_on_the_track_is_clear(lens, ahead_m, left_m, sight_m):
    camera = Camera(lens, MOUNT)
    scene = camera.measure(build_route_scene(camera, sight_m=sight_m))
    boxes = [project_box(camera, ahead_m, left_m, size_m) for size_m in (TRAM, CAR, CAR_ACROSS, (0.4, 0.5, 1.75))]
    statuses = {item.status for item in check_clearance(scene, boxes).obstacles}
    assert statuses <= ({"fouls"} if ahead_m < sight_m else {"fouls", "unknown"})


@pytest.mark.parametrize("mount", [MOUNT, None])
def test_a_fisheyes_distances_are_right(mount):
    true_camera = Camera(LENSES["fisheye"], mount or Mount(2.6, pitch_deg=12))
    scene = check_clearance(
        Camera(true_camera.lens, mount).measure(build_route_scene(true_camera)),
        [project_box(true_camera, 10, -6), project_box(true_camera, 30, 0)],
    )
    assert [item.distance_m for item in scene.obstacles] == pytest.approx([10, 30], rel=0.04)
    assert scene.obstacles[0].paths[0].offset_m == pytest.approx(5.75, abs=0.4)
    assert (scene.warning, scene.nearest_m) == ("stop", scene.obstacles[1].distance_m)
    assert Scene.from_dict(scene.to_dict()).nearest_m == scene.nearest_m


def test_what_fouls_only_a_route_that_is_not_set_is_told_apart():
    scene = label_layout(build_layout(create_facing_branch(12)))
    results = []
    for set_route in (0, 1, None):
        for index, path in enumerate(scene.paths):
            path.set = index == set_route
        checked = check_clearance(scene, [create_box(0, 50)])
        results.append((checked.obstacles[0].status, checked.obstacles[0].status_on_route, checked.warning))
    assert results == [("fouls", "fouls", "stop"), ("fouls", "clear", "caution"), ("fouls", "fouls", "stop")]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("camera", [None, Camera(LENSES["fisheye"]), Camera(LENSES["barrel"], MOUNT)])
def test_senseless_routes_give_plain_numbers(camera):
    rng = np.random.default_rng(0)
    for count in (2, 3, 5, 32) * 10:
        left = rng.uniform(-200, 1400, (count, 2))
        left[:, 1] = np.sort(left[:, 1])[::-1] if rng.random() < 0.8 else 300
        right = left + np.outer(rng.uniform(0, 300, count) * (rng.random() < 0.8), (1, 0))
        scene = Scene("cab", 1280, 720, [Track(left, right)], [Path(left, right)])
        boxes = np.sort(rng.uniform(-100, 1300, (10, 2, 2)), axis=1).reshape(10, 4)
        scene = check_clearance(camera.measure(scene) if camera else scene, boxes, field_of_view_deg=60)
        assert len(json.loads(json.dumps(scene.to_dict(), allow_nan=False))["obstacles"]) == 10
        assert scene.draw(np.zeros((180, 320, 3), np.uint8)).any()


@pytest.mark.parametrize(("radius_m", "sight_m", "along_m"), [(60, 45, 70), (-60, 45, 85), (150, 90, 80)])
def test_nothing_on_the_track_round_a_bend_is_clear(radius_m, sight_m, along_m):
    x, y, _ = compute_arc_points(np.array([along_m]), curvature=1 / radius_m)[0]
    wide = Camera(LENSES["fisheye"], MOUNT)
    scene = wide.measure(build_route_scene(wide, curvature=1 / radius_m, sight_m=sight_m))
    boxes = [
        project_box(wide, x, y) + lower_px * np.array([0, 1, 0, 1])
        for lower_px in range(-3, 9 * (along_m > sight_m) + 4)
    ]
    assert "clear" not in {item.status for item in check_clearance(scene, boxes).obstacles}


@pytest.mark.parametrize(
    ("along_m", "curvatures"),
    [([20, 50, 60], [0, 1 / 60, 1 / 60]), ([44, 45, 46], [1 / 55, 1 / 55, 0])],
    ids=["begins", "ends"],
)
def test_nothing_is_clear_on_a_curve_that_changes_and_goes_over_a_crest(along_m, curvatures):
    wide = Camera(LENSES["fisheye"], MOUNT)
    center_m, _ = build_curved_route(wide, [*along_m, 95], [*curvatures, curvatures[-1]])
    _, scene = build_curved_route(wide, along_m, curvatures)
    boxes = [
        project_box(wide, x, y + MOUNT.left_m) + lower_px * np.array([0, 1, 0, 1])
        for x, y, _ in center_m[650::50]
        for lower_px in (0, 3, 6)
    ]
    assert "clear" not in {item.status for item in check_clearance(wide.measure(scene), boxes).obstacles}


def test_distances_in_a_tight_curve():
    x, y, _ = compute_arc_points(np.array([30.0]), curvature=1 / 50)[0]
    wide = Camera(LENSES["fisheye"], MOUNT)
    scene = wide.measure(build_route_scene(wide, curvature=1 / 50, sight_m=40))
    assert check_clearance(scene, [project_box(wide, x, y)]).nearest_m == pytest.approx(x, rel=0.05)


def test_a_doubtful_route_clears_nothing():
    scene = build_route_scene(LEVEL)
    scene.paths[0].score = 0.35
    obstacles = check_clearance(scene, [project_box(LEVEL, 20, left_m) for left_m in (0, 5)]).obstacles
    assert [item.status for item in obstacles] == ["fouls", "unknown"]


def test_the_corridor_is_drawn_though_nothing_is_near_it():
    record = check_clearance(build_route_scene(LEVEL), []).to_dict()
    drawn = Scene.from_dict(record).draw(np.zeros((720, 1280, 3), np.uint8))
    x, y = LEVEL.project(np.array([[15, 1.7, 0]]))[0].round().astype(int)
    assert drawn[y, x - 2 : x + 3].max() > 100
