"""The scale estimate and the tiled search, with the shipped networks on rendered images."""

import math
from collections import Counter
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

import railpath
from railpath.geometry.polylines import compute_length, compute_norms, project_onto_polyline
from railpath.inference.overhead_predictor import STANDARD_RAIL_SPACING_M
from railpath.inference.predictor import StreamState
from railpath.inference.scale_estimation import estimate_gauge_px, measure_gauge_px
from railpath.io.sources.frames import create_array_frame
from railpath.randomness import RandomGenerator
from railpath.render import land
from railpath.render.ground_truth import GroundTruthBuilder
from railpath.render.rasterizer import Rasterizer
from railpath.render.survey import plans
from railpath.render.survey.beds import lay_bed
from railpath.render.survey.site_builder import build_site
from railpath.render.survey.survey_renderer import FLYING_HEIGHT_M
from railpath.render.world import World
from railpath.render.world_camera import WorldCamera

SIZE = (960, 540)


@pytest.fixture(scope="module")
def render_line(renderer):
    """Returns a function that renders open land with straight tracks at `offsets_m`, and gives their labels."""
    textures = renderer("overhead").textures
    light = build_site("light", "road", textures, 10, bare=True).world.light

    @cache
    def render(gauge_px, offsets_m=(0,), size=SIZE):
        layout = plans.plan_through_tracks(RandomGenerator(1), (-300, 300), len(offsets_m))
        layout.gauge_m = STANDARD_RAIL_SPACING_M
        layout.spine_m[:] = 0
        for lane, offset_m in zip(layout.lanes, offsets_m):
            layout.lines[lane].offset_m[:] = offset_m
        world = World("overhead", RandomGenerator(2), textures, layout, light, "summer", (-250, 250))
        land.add_ground_cover(world, 60)
        lay_bed(world, "ballast")
        span_m = max(size) * layout.gauge_m / gauge_px
        field_of_view_rad = 2 * math.atan(span_m / 2 / FLYING_HEIGHT_M)
        camera = WorldCamera((0, FLYING_HEIGHT_M, 0), 0.3, math.pi / 2, 0, field_of_view_rad, size)
        image = cv2.GaussianBlur(Rasterizer(world).render_image(camera)[0], (0, 0), 0.5)
        return image, GroundTruthBuilder(layout, camera).build_scene("overhead", [])

    return render


@pytest.fixture
def calls():
    return Counter()


@pytest.fixture
def predictor(detector, calls, monkeypatch):
    """The default predictor. It counts the inputs of each network in `calls`."""
    predictor = replace(detector("overhead")._predictor)
    predict_maps = predictor.predict_maps

    def predict_and_count(role, images):
        for maps in predict_maps(role, images):
            calls[role] += 1
            yield maps

    monkeypatch.setattr(predictor, "predict_maps", predict_and_count)
    return predictor


def detect_tracks(predictor, image, state=None, time_s=None):
    frame = replace(create_array_frame(image), time=time_s)
    return predictor.predict_scene(frame, state or StreamState()).resized(*frame.size).tracks


def run_video(predictor, calls, images):
    """Returns the number of tracks and the number of survey tiles of each frame."""
    state = StreamState()
    counts = []
    for index, image in enumerate(images):
        calls.clear()
        counts.append((len(detect_tracks(predictor, image, state, index / 25)), calls["survey"]))
    return np.array(counts).T


def assert_matches(tracks, expected, gauge_px):
    [track] = tracks
    [expected_track] = expected.tracks
    assert measure_gauge_px(track) == pytest.approx(gauge_px, rel=0.1)
    assert compute_length(track.center) == pytest.approx(compute_length(expected_track.center), rel=0.05)
    distances_px = compute_norms(project_onto_polyline(expected_track.center, track.center) - track.center)
    assert distances_px.max() < 0.2 * gauge_px


@pytest.mark.parametrize("gauge_px", [5, 8, 13, 19, 26, 120])
def test_track_of_any_gauge_is_found_without_options(predictor, render_line, gauge_px):
    image, expected = render_line(gauge_px)
    assert_matches(detect_tracks(predictor, image), expected, gauge_px)


def test_wide_track_needs_no_tile(predictor, calls, render_line):
    assert detect_tracks(predictor, render_line(120)[0])
    assert set(calls) == {"overhead"}


def test_1080p_still_without_rails_needs_one_pyramid_pass(predictor, calls, render_line):
    assert not detect_tracks(predictor, render_line(11, (), (1920, 1080))[0])
    assert calls["survey"] == 18 + 6 + 2
    assert calls["aligned"] <= 8


@pytest.mark.parametrize("gauge_px", [8, 120])
@pytest.mark.parametrize("axes", [(1,), (0,), (0, 1)])
def test_mirrored_still_gives_the_mirrored_result(predictor, render_line, gauge_px, axes):
    image, _ = render_line(gauge_px)
    [track] = detect_tracks(predictor, image)
    [mirrored] = detect_tracks(predictor, np.flip(image, axes).copy())
    expected = np.where([1 in axes, 0 in axes], np.subtract(SIZE, 1) - track.center, track.center)
    assert mirrored.center == pytest.approx(expected[:: -1 if 0 in axes else 1], abs=0.01)
    assert (mirrored.left[:, 0] < mirrored.right[:, 0]).all()
    assert mirrored.center[0, 1] > mirrored.center[-1, 1]


@pytest.mark.parametrize(("model", "gauge_px"), [("compact-survey.onnx", 30), ("compact-overhead.onnx", 13)])
def test_bundle_of_one_network_finds_the_scale(render_line, tmp_path, detector, model, gauge_px):
    file = tmp_path / "single.onnx"
    file.write_bytes(detector("overhead").bundle.files["survey"].with_name(model).read_bytes())
    image, expected = render_line(gauge_px)
    assert_matches(railpath.Detector("overhead", file)(image).tracks, expected, gauge_px)


def test_known_scale_skips_the_pyramid(predictor, calls, render_line):
    image, expected = render_line(13)
    state = StreamState(metres_per_px=STANDARD_RAIL_SPACING_M / 13)
    assert_matches(detect_tracks(predictor, image, state), expected, 13)
    assert (calls["overhead"], calls["survey"]) == (0, 6)


def test_track_that_contradicts_the_known_scale_is_dropped(predictor, render_line):
    assert not detect_tracks(predictor, render_line(120)[0], StreamState(metres_per_px=STANDARD_RAIL_SPACING_M / 50))


def test_centerlines_are_in_image_pixels(predictor, render_line):
    image, expected = render_line(8)
    segment = max(predictor.extract_centerlines(image, 8), key=len)
    points = np.column_stack([segment.points.real, segment.points.imag])
    assert compute_norms(project_onto_polyline(expected.tracks[0].center, points) - points).mean() < 0.6
    assert segment.gauge_px.mean() == pytest.approx(8, rel=0.15)


def test_gauge_estimate_is_the_weighted_mode():
    gauges_px = np.array([5, 5.2, 5.4, 14.8, 15.2])
    assert estimate_gauge_px(gauges_px, np.array([1, 1, 1, 1, 1.0])) == pytest.approx(5.2, rel=0.02)
    assert estimate_gauge_px(gauges_px, np.array([1, 1, 1, 2, 2.0])) == pytest.approx(15, rel=0.02)
    assert estimate_gauge_px(gauges_px, np.ones(5), prior_gauge_px=14) == pytest.approx(15, rel=0.02)
    assert estimate_gauge_px(np.zeros(0), np.zeros(0)) is None


def test_video_keeps_its_scale_and_searches_few_tiles_a_frame(predictor, calls, render_line):
    track_counts, tile_counts = run_video(predictor, calls, [render_line(8)[0]] * 4)
    assert track_counts.tolist() == [1] * 4
    assert tile_counts[1:].max() <= 2 < tile_counts[0]


def test_video_finds_a_track_that_appears_later(predictor, calls, render_line):
    track_counts, tile_counts = run_video(predictor, calls, [render_line(8, ())[0]] * 3 + [render_line(8)[0]] * 12)
    assert track_counts[[0, 1, 2, -1]].tolist() == [0, 0, 0, 1]
    assert tile_counts[1:3].tolist() == [1, 1]


def test_video_finds_a_second_track_elsewhere(predictor, calls, render_line):
    images = [render_line(8, (-50,))[0]] + [render_line(8, (-50, 50))[0]] * 13
    assert run_video(predictor, calls, images)[0][[0, -1]].tolist() == [1, 2]


def test_video_recovers_a_track_directly_after_blank_frames(predictor, calls, render_line):
    image, _ = render_line(8)
    assert run_video(predictor, calls, [image, 0 * image, 0 * image, image])[0].tolist() == [1, 0, 0, 1]


def test_climb_and_descent_lose_no_frame(predictor, calls, render_line):
    climb = [render_line(gauge_px)[0] for gauge_px in (30, 26, 22, 19, 16, 13)]
    track_counts, tile_counts = run_video(predictor, calls, climb + climb[::-1])
    assert (track_counts == 1).all()
    assert tile_counts[-1] == 0
