"""The route strip, the shipped obstruction network, and the speed estimate."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from calibrated_scenes import LENSES, build_route_scene
from helpers import run_detect
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from railpath import Camera, Lookout, Mount, UsageError, check_clearance
from railpath.applications.warning.classifier import ClearanceClassifier
from railpath.applications.warning.speed_estimation import SpeedEstimator
from railpath.geometry.route_strip import STRIP_GAUGE_PX, STRIP_SIZE, RouteStrip
from railpath.models.obstructions.channels import STRIDE
from railpath.randomness import RandomGenerator
from railpath.render.renderer import Renderer
from railpath.structures.obstacle import Obstacle
from railpath.training.tasks import obstruction_samples
from railpath.training.transforms.pasting import PasteSources


@given(st.floats(0.8, 4), st.floats(2, 15), st.integers(-5, 5).map(lambda step: step / 1000))
def test_the_strip_has_straight_rails_at_one_gauge(height_m, pitch_deg, curvature):
    [path] = build_route_scene(Camera(LENSES["pinhole"], Mount(height_m, pitch_deg)), curvature=curvature).paths
    strip = RouteStrip.along(path, 720)
    pixels = strip.resample(path.mask(1280, 720).astype(np.uint8) * 255)
    on_route = pixels[(strip.rows > strip.end_row + 3) & (strip.rows < 715)] / 255
    assert np.median(on_route.sum(axis=1)) == pytest.approx(STRIP_GAUGE_PX, abs=2.5)
    assert np.median(on_route @ np.arange(STRIP_SIZE[0]) / on_route.sum(axis=1)) == pytest.approx(83.5, abs=1)
    bottom_center = strip.to_image_points(np.array([83.5, STRIP_SIZE[1] - 1]))
    assert bottom_center == pytest.approx(path.center[0], abs=1.5)


def draw_crate(image, path, gauge_px):
    """Returns a copy with a crate of half a gauge on the route, where the gauge is `gauge_px`, and its box."""
    gauges_px = (path.right - path.left)[::-1, 0]
    x, y = (round(np.interp(gauge_px, gauges_px, values)) for values in path.center[::-1].T)
    half = gauge_px // 4
    image = cv2.rectangle(image.copy(), (x - half, y - 2 * half), (x + half, y), (170, 90, 40), cv2.FILLED)
    cv2.rectangle(image, (x - half, y - 2 * half), (x + half, y - 3 * half // 2), (220, 150, 90), cv2.FILLED)
    return image, np.array([x - half, y - 2 * half, x + half, y])


@pytest.fixture(scope="module")
def empty_tracks(renderer, ride):
    ballast = next(
        (image, scene)
        for image, scene in renderer("cab").generate_stills("ballast")
        if "cloud" in scene.extra["groups"] and len(scene.paths) == 1 and not scene.obstacles
    )
    return {"ballast": ballast, "snow at night": ride("cab")[0]}


KNOWN_MISS = pytest.mark.xfail(strict=True, reason="a plain rectangle on featureless ground is taken for a flat plate")


@pytest.mark.parametrize("gauge_px", [32, 80])
@pytest.mark.parametrize("ground", ["ballast", pytest.param("snow at night", marks=KNOWN_MISS)])
def test_an_object_on_the_track_is_a_stop(detector, empty_tracks, ground, gauge_px):
    image, target = empty_tracks[ground]
    empty = check_clearance(detector("cab")(image), field_of_view_deg=60)
    image, box = draw_crate(image, target.paths[0], gauge_px)
    scene = check_clearance(detector("cab")(image), field_of_view_deg=60)
    assert (empty.warning, scene.warning) == ("none", "stop")
    [obstacle] = scene.obstacles
    assert obstacle.box == pytest.approx(box, abs=gauge_px / 6)
    assert scene.clear_m < min(obstacle.distance_m, empty.clear_m)


def test_the_command_warns_with_a_given_speed(tmp_path, empty_tracks):
    image, target = empty_tracks["ballast"]
    Image.fromarray(draw_crate(image, target.paths[0], 50)[0]).save(tmp_path / "crate.png")
    options = ["--warn", "--fov", 60, "--speed", 36, "--braking", 2, "--json", tmp_path / "out.jsonl"]
    run_detect(tmp_path / "crate.png", *options)
    record = json.loads((tmp_path / "out.jsonl").read_text())
    assert (record["warning"], record["speed_m_s"], record["stopping_m"]) == ("stop", 10, 40)
    assert record["obstacles"][0]["time_to_collision_s"] == pytest.approx(record["nearest_m"] / 10, abs=0.01)


@pytest.mark.parametrize(
    ("options", "view", "cause"),
    [
        (["--speed", 9], "cab", "need --warn"),
        (["--warn", "--braking", 1], "cab", "--fov"),
        (["--warn"], "overhead", "cab"),
    ],
)
def test_options_that_cannot_apply_are_refused(tmp_path, photo, options, view, cause):
    with pytest.raises(UsageError, match=cause):
        run_detect(photo, *options, "--json", tmp_path / "out.jsonl", view=view)


def test_real_debris_is_found_and_empty_track_is_not(data, detector):
    def collect_warnings(name):
        images = sorted((data / "real" / name / "images").iterdir())
        return [check_clearance(detector("cab")(image), field_of_view_deg=60).warning for image in images]

    debris = collect_warnings("debris")
    assert debris.count("stop") >= 0.85 * len(debris)
    assert debris.count("none") <= 1
    assert collect_warnings("cab").count("stop") <= 1


@pytest.mark.parametrize("speed_m_s", [0, 3, 15, 33])
def test_the_speed_is_measured_from_the_ground(renderer, speed_m_s):
    small_renderer = Renderer("cab", (640, 360), seed=302)
    small_renderer.textures = renderer("cab").textures
    estimator = SpeedEstimator()
    for image, target in small_renderer.generate_ride(3, speed_m_s):
        assert target.to_dict()["speed_m_s"] == speed_m_s
        [corridor] = ClearanceClassifier(target, None, None, 1.7).possible_corridors
        estimate_m_s = estimator.update_speed(image, target.time, corridor)
    assert estimate_m_s == pytest.approx(speed_m_s, rel=0.05, abs=0.1)


def test_ground_that_does_not_correlate_gives_no_speed(ride):
    target = ride("cab")[0][1]
    lookout = Lookout()
    noise = np.random.default_rng(0).integers(0, 255, (3, target.height, target.width, 3), np.uint8)
    scenes = [replace(target, time=index / 25, read_image=noise[index].copy) for index in range(3)]
    assert [lookout(scene).speed_m_s for scene in scenes] == [None] * 3


def test_a_rendered_ride_comes_with_its_camera_and_speed(cli, records, tmp_path):
    cli("render", "ride", "--view", "cab", "--ride", 0.16, "--speed", 72, "--seed", 302)
    assert [label["speed_m_s"] for label in records(tmp_path / "ride/labels.jsonl")] == [20] * 4
    result = cli("detect", "ride/ride.mp4", "--view", "cab", "--warn", "--camera", "ride/camera.yaml", "--json", "-")
    assert records(result.stdout)[-1]["speed_m_s"] == pytest.approx(20, rel=0.05)


@pytest.mark.parametrize(("label", "has_outline"), [("crate", False), ("crate", True), ("obstruction", False)])
def test_labelled_boxes_and_masks_are_targets(ride, monkeypatch, label, has_outline):
    monkeypatch.setattr(obstruction_samples, "CAB_OBJECT_PROBABILITY", 0)
    image, scene = ride("cab")[0]
    _, box = draw_crate(image, scene.paths[0], 60)
    outline = box[[[0, 1], [2, 1], [0, 3]]].astype(float) if has_outline else None
    scene = replace(scene, paths=scene.paths[:1], obstacles=[Obstacle(box, label=label, outline=outline)])
    _, targets, _ = obstruction_samples.sample_cab_strip(RandomGenerator(1), scene, image, PasteSources(image))
    filled = targets[0] > 127
    if label == "obstruction":
        assert not filled.any()
    else:
        _, _, width, height = cv2.boundingRect(filled.view(np.uint8))
        assert width * STRIDE == pytest.approx(STRIP_GAUGE_PX / 2, rel=0.3)
        assert filled.sum() / (width * height) == pytest.approx(0.5 if has_outline else 0.78, abs=0.13)
