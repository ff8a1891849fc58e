"""The warning's logic. A scripted route check replaces the network, which test_obstructions.py covers."""

import threading
import time
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from calibrated_scenes import LENSES, build_route_scene, project_box

from railpath import Camera, Lookout, Mount, Scene, UsageError, check_clearance
from railpath.applications.warning import lookout as lookout_module
from railpath.applications.warning.route_check import RouteCheck
from railpath.geometry.route_strip import RouteStrip
from railpath.structures.obstacle import Obstacle

CAMERA = Camera(LENSES["pinhole"], Mount(2.6, pitch_deg=5))
SCENE = CAMERA.measure(build_route_scene(CAMERA))
BOXES = {"x": [project_box(CAMERA, 30, 0)], "-": [project_box(CAMERA, 30, 5)], " ": []}
"""On the route, well beside it, and missed."""
NOISE = np.random.default_rng(0).integers(0, 255, (720 + 100, 1280, 3), np.uint8)


@pytest.fixture(autouse=True)
def obstruction_boxes(monkeypatch):
    """The boxes that the next route check finds."""
    boxes = []

    def check_routes(scene, image, device):
        if not scene.paths:
            return None
        obstructions = [Obstacle(box, label="obstruction") for box in boxes]
        return RouteCheck(obstructions, RouteStrip.along(scene.paths[0], scene.height).end_row)

    monkeypatch.setattr(lookout_module, "check_routes", check_routes)
    return boxes


def create_frame(index=None, rate=25, scene=SCENE, image=None):
    """A still, or a frame of a video whose image differs from its neighbours'."""
    top = (index or 0) * 37 % 100
    image = NOISE[top : top + 720] if image is None else image
    return replace(scene, time=None if index is None else index / rate, read_image=lambda: image)


def collect_warnings(pattern, rate=25):
    lookout = Lookout()
    return [lookout(create_frame(index, rate), BOXES[key], speed_m_s=0).warning for index, key in enumerate(pattern)]


def test_the_warning_of_one_frame():
    results = [check_clearance(create_frame(), [project_box(CAMERA, 20, left_m)]) for left_m in (0, 2.5, 5)]
    assert [scene.warning for scene in results] == ["stop", "caution", "none"]
    assert check_clearance(create_frame(scene=Scene("cab", 1280, 720))).warning == "unknown"


def test_none_needs_the_image():
    def raise_expired():
        raise UsageError("expired")

    assert check_clearance(create_frame()).warning == "none"
    for scene in (SCENE, replace(SCENE, read_image=raise_expired)):
        checked = check_clearance(scene, [])
        assert (checked.warning, checked.clear_m) == ("unknown", None)


@pytest.mark.parametrize(("sight_m", "expected_warning"), [(9, "unknown"), (18, "unknown"), (40, "none")])
def test_clear_m_ends_with_the_route(sight_m, expected_warning):
    scene = check_clearance(create_frame(scene=build_route_scene(CAMERA, sight_m=sight_m)), field_of_view_deg=60)
    assert (scene.warning, scene.clear_m) == (expected_warning, pytest.approx(sight_m, rel=0.05))


def test_clear_m_ends_where_the_image_is_too_coarse():
    scene = check_clearance(create_frame(scene=CAMERA.measure(build_route_scene(CAMERA, sight_m=400))))
    object_px = 0.5 * CAMERA.lens.focal_px[0] / scene.clear_m
    assert object_px == pytest.approx(5.3, rel=0.1)


def test_clear_m_ends_at_hidden_rails():
    [path] = SCENE.paths
    seen = (path.ground_m[:, 0] < 12) | (path.ground_m[:, 0] > 20)
    scene = check_clearance(create_frame(scene=replace(SCENE, paths=[replace(path, seen=seen)])))
    assert (scene.warning, scene.clear_m) == ("unknown", pytest.approx(12, abs=1))


def test_a_carried_route_is_not_checked():
    scene = replace(SCENE, paths=[replace(SCENE.paths[0], carried=True)])
    assert check_clearance(create_frame(scene=scene)).warning == "unknown"


def test_an_obstruction_stops_and_ends_clear_m(obstruction_boxes):
    obstruction_boxes += BOXES["x"]
    record = check_clearance(create_frame(), speed_m_s=10).to_dict()
    [obstacle] = record["obstacles"]
    assert (record["warning"], obstacle["label"], record["camera_state"]) == ("stop", "obstruction", "ok")
    assert 25 < record["clear_m"] < 30
    assert record["clear_row"] == pytest.approx(CAMERA.project(np.array([[record["clear_m"], 0, 0]]))[0, 1], abs=1.5)
    assert obstacle["time_to_collision_s"] == pytest.approx(3, rel=0.03)
    restored = Scene.from_dict(record)
    assert (restored.clear_m, restored.speed_m_s, restored.camera_state) == (record["clear_m"], 10, "ok")


def test_no_metres_without_a_lens(obstruction_boxes):
    obstruction_boxes += BOXES["x"]
    record = check_clearance(create_frame(scene=build_route_scene(CAMERA))).to_dict()
    assert (record["warning"], record["clear_m"], record["speed_m_s"]) == ("stop", None, None)
    assert record["obstacles"][0]["paths"][0]["distance_m"] is None


def test_a_box_stands_for_the_obstruction_that_it_covers_only_if_it_fouls(obstruction_boxes):
    obstruction_boxes += BOXES["x"]
    assert [item.label for item in check_clearance(create_frame(), BOXES["x"]).obstacles] == [None]
    tram = Obstacle(project_box(CAMERA, 12, 3.4, (30, 2.65, 3.4)), label="tram")
    obstruction_boxes[:] = [project_box(CAMERA, 25, 1.8, (0.2, 0.6, 0.6))]
    tram.box[2] = obstruction_boxes[0][2]
    tram.lower_edge = CAMERA.project(np.array([[12, 2.1, 0], [12, 4.7, 0]]))
    statuses = {item.label: item.status for item in check_clearance(create_frame(), [tram]).obstacles}
    assert statuses == {"tram": "near", "obstruction": "fouls"}


@pytest.mark.parametrize(("speed_m_s", "stopping_m", "warning"), [(8, 44, "none"), (20, 230, "caution")])
def test_a_route_too_short_to_stop_in_is_caution(speed_m_s, stopping_m, warning):
    scene = check_clearance(create_frame(), speed_m_s=speed_m_s, braking_m_s2=1)
    assert (scene.stopping_m, scene.warning) == (stopping_m, warning)


def test_a_frozen_camera_is_unknown():
    lookout = Lookout()
    scenes = [lookout(create_frame(index, image=NOISE[:720])) for index in range(20)]
    assert [(scene.warning, scene.camera_state) for scene in scenes[::19]] == [("none", "ok"), ("unknown", "frozen")]
    assert (scenes[-1].clear_m, scenes[-1].speed_m_s) == (0, None)
    assert lookout(create_frame(21)).warning == "none"


@pytest.mark.parametrize(("speed_m_s", "camera_state"), [(0, "ok"), (10, "frozen")])
def test_a_static_image_with_noise_is_frozen_only_if_the_vehicle_moves(speed_m_s, camera_state):
    lookout = Lookout()
    for index in range(20):
        scene = lookout(create_frame(index, image=NOISE[:720] + np.uint8(index % 2)), speed_m_s=speed_m_s)
    assert scene.camera_state == camera_state


@pytest.mark.parametrize("image", [NOISE[:720] // 64, np.tile(np.arange(1280)[:, None] // 8, (720, 1, 3))])
def test_a_black_or_covered_camera_is_unknown(image):
    scene = check_clearance(create_frame(image=image.astype(np.uint8)))
    assert (scene.warning, scene.camera_state) == ("unknown", "blocked")


@pytest.mark.parametrize("rate", [2, 5, 10, 25, 60])
@pytest.mark.parametrize("before", [" ", "-"])
def test_stop_comes_within_three_tenths_of_a_second(before, rate):
    assert 0 <= collect_warnings(before * 20 + "x" * 20, rate).index("stop") - 20 <= 0.3 * rate


@pytest.mark.parametrize("pattern", ["xx ", "x    ", "xxx-"])
def test_the_warning_outlasts_missed_frames_and_then_ends(pattern):
    warnings = collect_warnings("  " + pattern * 8 + " " * 20)
    assert [warning for warning, _ in groupby(warnings)] == ["none", "caution", "stop", "none"]
    assert warnings.index("stop") <= 2 + 0.3 * 25


def test_two_detections_are_a_stop_though_the_next_are_missed():
    assert collect_warnings("  xx    ")[2:] == ["caution"] * 3 + ["stop"] * 3


def test_stray_frames_are_no_stop():
    assert set(collect_warnings("-----x------x------x---")) == {"none", "caution"}


@pytest.mark.parametrize(("search_count", "most_urgent"), [(1, "caution"), (3, "stop")])
def test_one_search_does_not_confirm_itself_by_being_reused(obstruction_boxes, search_count, most_urgent):
    lookout = Lookout()
    warnings = set()
    for index in range(60):
        obstruction_boxes[:] = BOXES["x"] if 10 <= index < 10 + 5 * search_count else []
        warnings.add(lookout(create_frame(index, rate=60), speed_m_s=0).warning)
    assert warnings - {"none"} == {"caution", most_urgent}


def test_a_missed_obstacle_still_ends_clear_m():
    lookout = Lookout()
    scenes = [lookout(create_frame(index), BOXES[key], speed_m_s=10) for index, key in enumerate("xxxxx  ")]
    assert max(scene.clear_m for scene in scenes) < 30


def test_what_comes_to_hide_the_whole_route_is_still_a_stop():
    lookout = Lookout()
    lookout(create_frame(0), BOXES["x"])
    scenes = [lookout(create_frame(index, 10, replace(SCENE, paths=[])), BOXES["x"]) for index in range(1, 20)]
    assert {scene.warning for scene in scenes} == {"stop"}


def test_an_obstacle_below_the_image_keeps_its_warning_until_it_is_passed():
    lookout = Lookout()
    speeds_m_s = [2] * 20 + [0] * 50 + [2] * 50
    distances_m = 10 - np.cumsum(speeds_m_s) / 10
    for index, (speed_m_s, distance_m) in enumerate(zip(speeds_m_s, distances_m)):
        boxes = [project_box(CAMERA, distance_m, 0, (0.3, 0.3, 0.3))] if distance_m > 6.5 else []
        scene = lookout(create_frame(index, 10), boxes, speed_m_s=speed_m_s)
        if abs(distance_m) > 0.5:
            assert scene.warning == ("stop" if distance_m > 0 else "none"), distance_m
        if 0.5 < distance_m < 6:
            assert (scene.nearest_m, scene.clear_m) == (pytest.approx(distance_m, abs=0.4), 0)


def test_a_person_who_steps_aside_close_ahead_is_not_remembered():
    lookout = Lookout()
    for index in range(40):
        boxes = [project_box(CAMERA, 7, index / 10)] if index < 25 else []
        scene = lookout(create_frame(index, 10), boxes, speed_m_s=0)
    assert scene.warning == "none"


def test_ids_hold_through_a_missed_frame_and_a_change_of_order():
    lookout = Lookout()
    ids = []
    for index, offsets_m in enumerate([(0, 4), (4, 0), (4,), (-4, 0, 4)]):
        boxes = [project_box(CAMERA, 30 - index / 2, left_m) for left_m in offsets_m]
        ids.append([item.id for item in lookout(create_frame(index), boxes).obstacles])
    assert ids == [[0, 1], [1, 0], [1], [2, 0, 1]]


@pytest.mark.parametrize("slow_search", ["route", "objects"])
def test_live_rails_wait_for_no_search(monkeypatch, slow_search):
    may_finish = threading.Semaphore(0)
    check_routes = lookout_module.check_routes
    times_s = iter(np.arange(0, 1, 1e-4))

    def block_then(search):
        return lambda *arguments, **options: may_finish.acquire(timeout=60) and search(*arguments, **options)

    def check_frame(delay_s=0):
        time_s = next(times_s)
        return lookout(replace(create_frame(round(time_s * 1e4)), time=time_s + delay_s, is_live=True), speed_m_s=0)

    if slow_search == "route":
        monkeypatch.setattr(lookout_module, "check_routes", block_then(check_routes))
    lookout = Lookout(find_objects=block_then(lambda image, scene: []) if slow_search == "objects" else None)
    assert [check_frame().warning for _ in range(3)] == ["unknown"] * 3
    may_finish.release()
    for _ in range(6000):
        if (scene := check_frame()).warning == "none":
            break
        time.sleep(0.01)
    assert scene.warning == "none"
    assert ("objects_age_s" in scene.extra) == (slow_search == "objects")
    assert check_frame(delay_s=6).warning == "unknown"
    may_finish.release(10)


@pytest.mark.parametrize(("score", "warning"), [(0.6, "caution"), (0.99, "stop")])
def test_an_uncertain_obstruction_is_caution_and_still_ends_clear_m(monkeypatch, score, warning):
    check = RouteCheck([Obstacle(BOXES["x"][0], label="obstruction", score=score)], end_row=0)
    monkeypatch.setattr(lookout_module, "check_routes", lambda *_, device: check)
    scene = check_clearance(create_frame())
    assert scene.warning == warning
    assert scene.clear_m < 30
