"""The overhead decoder on perfect maps, so that a failure is the decoder's."""

import numpy as np
import pytest
from helpers import build_overhead_scene, measure_gap_px, sample_straight_line
from hypothesis import given
from hypothesis import strategies as st

from railpath.evaluation import centerlines
from railpath.geometry.polylines import compute_norms, project_onto_polyline
from railpath.models.compact.targets import build_targets
from railpath.postprocessing import decoder
from railpath.postprocessing.config import OVERHEAD
from railpath.postprocessing.peaks import extract_segments_at_any_angle
from railpath.structures.maps import AREA, AUX, CENTER, LOG_GAUGE, RAIL, Maps
from railpath.structures.pixel_grid import is_inside_image


def decode_overhead(maps, **options):
    return decoder.decode_maps(maps, "overhead", **options)


def build_central_line(angle, shift=0.0):
    direction = np.array([np.cos(angle), np.sin(angle)])
    center = np.array([256, 144]) + shift * direction[::-1] * (1, -1)
    return sample_straight_line(center - 400 * direction, center + 400 * direction)


@given(st.floats(0, np.pi), st.floats(8, 110))
def test_any_angle_and_gauge(angle, gauge):
    expected = build_overhead_scene(build_central_line(angle), gauge=gauge)
    predicted = decode_overhead(build_targets(expected)[0])
    [track] = predicted.tracks
    assert measure_gap_px(track.center, expected.tracks[0].center) < 0.7
    assert centerlines.score_centerlines(expected, predicted)["iou"] > 0.88
    assert track.center[0, 1] >= track.center[-1, 1] - 1


@pytest.mark.parametrize(
    "centers",
    [
        [build_central_line(1.2, shift) for shift in (-70, 0, 70)],
        [build_central_line(0.3), build_central_line(0.55)],
        [build_central_line(0.1), build_central_line(1.5)],
        [np.column_stack([300 * np.cos(np.linspace(-0.2, 1.8, 60)), 250 * np.sin(np.linspace(-0.2, 1.8, 60))])],
    ],
    ids=["parallel", "diamond", "square crossing", "quarter turn"],
)
def test_each_track_is_one_instance(centers):
    expected = build_overhead_scene(*centers, gauge=20)
    scores = centerlines.score_centerlines(expected, decode_overhead(build_targets(expected)[0]))
    assert scores["track_precision"] == scores["track_recall"] == 1
    assert scores["iou"] > 0.88


@pytest.mark.parametrize("occluded", [slice(50, 95), slice(0, 60)])
def test_a_track_is_inferred_under_an_occluder(occluded):
    expected = build_overhead_scene(build_central_line(1.3))
    maps = build_targets(expected)[0]
    maps.lines[:, occluded] = 0
    predicted = decode_overhead(maps)
    assert min(centerlines.score_centerlines(expected, predicted).values()) > 0.93
    [track] = predicted.tracks
    cells = track.center[:, 1] / 2
    assert not track.seen[(cells > occluded.start + 3) & (cells < occluded.stop - 3)].any()
    assert track.seen[(cells > occluded.stop + 3) & (cells < 140)].all()


def test_a_gap_is_not_linked_to_the_adjacent_track():
    maps = build_targets(
        build_overhead_scene(
            sample_straight_line((200, 330), (200, 180)), sample_straight_line((260, 100), (260, -40)), gauge=20
        )
    )[0]
    assert [np.ptp(track.center[:, 0]) < 2 for track in decode_overhead(maps).tracks] == [True, True]


def test_tracks_of_different_gauges_are_not_joined():
    wide = build_overhead_scene(sample_straight_line((250, 330), (250, 160)), gauge=40)
    wide.tracks += build_overhead_scene(sample_straight_line((250, 130), (250, -40)), gauge=18).tracks
    assert len(decode_overhead(build_targets(wide)[0]).tracks) == 2


def test_ripples_on_a_broad_ridge_are_one_segment():
    maps = build_targets(
        build_overhead_scene(
            sample_straight_line((244, 330), (244, -40)), sample_straight_line((256, 330), (256, -40)), gauge=200
        )
    )[0]
    maps.lines[CENTER, :, 124:126] *= 0.8
    [segment] = extract_segments_at_any_angle(maps, OVERHEAD)
    assert segment.points.real == pytest.approx(250, abs=1)


def test_low_score_points_do_not_affect_the_fit():
    maps = build_targets(
        build_overhead_scene(sample_straight_line((250, 330), (250, 100)), sample_straight_line((250, 100), (290, -40)))
    )[0]
    maps.shape[AREA, :25] *= 0.3
    maps.shape[AREA, :25, 55:70] = np.maximum(maps.shape[AREA, :25, 55:70], 0.35)
    maps.shape[AUX] = 0
    [track] = decode_overhead(maps).tracks
    assert track.center[-1, 1] < 1
    assert track.center[:, 0] == pytest.approx(250, abs=4)


def test_a_curve_is_extrapolated_with_its_curvature():
    angles = np.linspace(-0.2, 0.7, 80)
    expected = build_overhead_scene(np.column_stack([600 * np.sin(angles), 600 * np.cos(angles) - 330]), gauge=24)
    maps = build_targets(expected)[0]
    maps.lines[:, :, 150:] = 0
    maps.shape[AREA, :, 75:] = 0.5
    maps.shape[AUX] = 0
    maps = Maps(maps.lines[:, :, :192].copy(), maps.shape[:, :, :96].copy())
    [track] = decode_overhead(maps).tracks
    assert track.center[:, 0].max() > 380
    assert measure_gap_px(track.center[~track.seen], expected.tracks[0].center) < 4


def test_rails_snap_to_the_rail_map():
    expected = build_overhead_scene(sample_straight_line((253, 330), (253, -40)), gauge=40)
    maps = build_targets(build_overhead_scene(sample_straight_line((250, 330), (250, -40)), gauge=40))[0]
    maps.lines[RAIL] = build_targets(expected)[0].lines[RAIL]
    assert measure_gap_px(decode_overhead(maps).tracks[0].left, expected.tracks[0].left) < 0.5


def test_a_duplicated_ridge_is_one_track():
    duplicated = build_overhead_scene(
        sample_straight_line((250, 330), (250, -40)), sample_straight_line((262, 230), (262, 60)), gauge=60
    )
    [track] = decode_overhead(build_targets(duplicated)[0]).tracks
    assert measure_gap_px(track.center, duplicated.tracks[0].center) < 3


@given(st.floats(120, 400), st.sampled_from([1, 3.75, 8]))
def test_a_curve_is_simplified_within_the_tolerance(radius, enlargement):
    angles = np.linspace(-0.2, 1.8, 400)
    maps = build_targets(build_overhead_scene(radius * np.column_stack([np.cos(angles), np.sin(angles)]), gauge=12))[0]
    [exact] = decode_overhead(maps, enlargement=1e6).tracks
    [track] = decode_overhead(maps, enlargement=enlargement).tracks
    assert compute_norms(project_onto_polyline(track.left, exact.left) - exact.left).max() * enlargement < 0.5
    assert len(track.left) < 0.7 * len(exact.left) or enlargement > 1


def test_a_visible_end_is_not_extrapolated():
    [track] = decode_overhead(
        build_targets(build_overhead_scene(sample_straight_line((250, 330), (250, 120))))[0]
    ).tracks
    assert track.center[-1] == pytest.approx((250, 120), abs=6)
    assert not is_inside_image(track.center[0], (512, 288), -2)


def test_extrapolation_is_limited_in_length():
    maps = build_targets(build_overhead_scene(build_central_line(0), gauge=8))[0]
    maps.lines[:, :, 100:] = 0
    [track] = decode_overhead(maps).tracks
    assert track.center[:, 0].max() < 205


@pytest.mark.parametrize("error", [-0.25, 0.3])
def test_a_wide_gauge_is_measured_on_the_rails(error):
    expected = build_overhead_scene(build_central_line(-1.4), gauge=200)
    maps = build_targets(expected)[0]
    maps.shape[LOG_GAUGE] += error
    assert measure_gap_px(decode_overhead(maps).tracks[0].left, expected.tracks[0].left) < 1.5


def test_each_track_has_its_own_score():
    maps = build_targets(
        build_overhead_scene(sample_straight_line((100, 330), (100, -40)), sample_straight_line((400, 330), (400, -40)))
    )[0]
    maps.shape[AREA, :, 64:] *= 0.5
    confident, weak = sorted(decode_overhead(maps).tracks, key=lambda track: track.center[0, 0])
    assert (confident.score, weak.score) == pytest.approx((1, 0.5**0.5), abs=0.05)


def test_one_rail_is_no_track():
    maps = build_targets(build_overhead_scene(build_central_line(np.pi / 2)))[0]
    maps.lines[RAIL, :, :128] = 0
    assert decode_overhead(maps).tracks == []


def test_a_short_line_needs_a_confident_track_in_the_image():
    stub, line = sample_straight_line((150, 190), (150, 100)), sample_straight_line((380, 330), (380, -40))
    assert decode_overhead(build_targets(build_overhead_scene(stub, gauge=40))[0]).tracks == []
    assert len(decode_overhead(build_targets(build_overhead_scene(stub, line, gauge=40))[0]).tracks) == 2
