"""Metres are reported only where the image supports them."""

import json
from dataclasses import replace

import calibrated_scenes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from railpath import Camera, Lens, Mount, Path, Scene, Track
from railpath.geometry import route_metrics
from railpath.structures.scene import Junction

SIZE = (640, 368)
CAMERA = Camera(Lens.pinhole(SIZE, 60), Mount(3.0, pitch_deg=-1), gauge_m=1.435)
MIN_GAUGE_PX = 0.0064 * SIZE[0]


def make_straight_rails(near_m, far_m, left_m=0.0, camera=CAMERA):
    """Returns exact rails with 33 points that are evenly spaced in image rows."""
    depths_m = 1 / np.linspace(1 / near_m, 1 / far_m, 33)
    return [
        camera.project(np.column_stack([depths_m, np.full(33, left_m + offset_m), np.zeros(33)]))
        for offset_m in (1.505 / 2, -1.505 / 2)
    ]


def make_scene(rails):
    return Scene("cab", *SIZE, [Track(*rails)], [Path(*rails, seen=np.ones(len(rails[0]), bool))])


@given(st.floats(30, 90), st.floats(600, 1500), st.booleans())
def test_lines_end_at_the_minimum_gauge(field_of_view_deg, far_m, has_mount):
    camera = replace(CAMERA, lens=Lens.pinhole(SIZE, field_of_view_deg))
    scene = make_scene(make_straight_rails(20, far_m, camera=camera))
    scene.tracks.append(Track(*make_straight_rails(20, far_m, 4, camera), id=1))
    measured = (camera if has_mount else Camera(camera.lens)).measure(scene)
    measured = Scene.from_dict(json.loads(json.dumps(measured.to_dict(), allow_nan=False)))
    for line in (*measured.paths, *measured.tracks):
        assert line.right[-1, 0] - line.left[-1, 0] == pytest.approx(MIN_GAUGE_PX, rel=0.02)
        assert camera.project(line.ground_m) == pytest.approx(line.center, abs=0.2)
    assert measured.paths[0].sight_m == pytest.approx(1.505 * camera.lens.focal_px[0] / MIN_GAUGE_PX, rel=0.01)
    assert route_metrics.is_same_line(measured.tracks[0], measured.paths[0])


def test_measuring_changes_neither_the_input_nor_a_line_within_range():
    scene = make_scene(make_straight_rails(9, 900))
    scene.tracks.append(Track(*make_straight_rails(9, 150, 4), id=1))
    record = scene.to_dict()
    measured = CAMERA.measure(scene)
    assert scene.to_dict() == record
    assert np.array_equal(measured.tracks[1].center, scene.tracks[1].center)


def test_a_track_beyond_the_range_is_dropped_with_its_junction():
    scene = make_scene(make_straight_rails(9, 900))
    scene.tracks.append(Track(*make_straight_rails(300, 900, 4), id=1))
    scene.junctions = [Junction("switch", scene.tracks[1].center[-1], [0, 1])]
    measured = CAMERA.measure(scene)
    assert [track.id for track in measured.tracks] == [0]
    assert measured.junctions == []


def test_a_route_beyond_the_range_has_no_sight_and_no_radius():
    [path] = CAMERA.measure(make_scene(make_straight_rails(300, 900))).paths
    assert (path.sight_m, path.radius_m, len(path.ground_m), len(path.center)) == (0, None, 2, 2)


@pytest.mark.parametrize("camera", [CAMERA, Camera(CAMERA.lens)], ids=["mount", "lens only"])
@pytest.mark.parametrize("peak_index", [8, 12, 16, 20])
def test_one_rail_misplaced_at_a_frog_gives_no_radius(camera, peak_index):
    left, right = make_straight_rails(9, 180)
    bump = np.interp(np.arange(33), [0, peak_index, peak_index + 6], [0.1, 0.25, 0])
    left[:, 0] -= bump * (right - left)[:, 0]
    assert camera.measure(make_scene([left, right])).paths[0].radius_m is None


def test_a_warm_start_takes_one_step_and_gives_the_same_metres(monkeypatch):
    camera = replace(CAMERA, mount=Mount(2.6, pitch_deg=6, yaw_deg=2))
    scene = calibrated_scenes.build_route_scene(camera, curvature=1 / 400)
    expected = Camera(camera.lens).measure(scene)
    measurer = route_metrics.SmoothedMeasurer(Camera(camera.lens))
    measurer(replace(scene, time=0.0))
    steps = []
    fit_circle = route_metrics.fit_near_circle
    monkeypatch.setattr(route_metrics, "fit_near_circle", lambda *args: steps.append(1) or fit_circle(*args))
    measured = measurer(replace(scene, time=0.04))
    assert len(steps) == 1
    assert measured.paths[0].ground_m == pytest.approx(expected.paths[0].ground_m, abs=0.05)
