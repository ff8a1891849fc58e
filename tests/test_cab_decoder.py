"""The cab decoder on perfect maps, so that a failure is the decoder's."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import (
    CAB,
    Z,
    build_layout,
    build_overhead_scene,
    create_crossing_line,
    create_facing_branch,
    create_parallel_line,
    create_trailing_branch,
    label_layout,
    measure_gap_px,
    sample_straight_line,
)

from railpath import Path, Scene, Track, read_labels
from railpath.evaluation import route_scores
from railpath.geometry.polylines import interpolate_x_at_rows
from railpath.models.compact.targets import build_targets
from railpath.postprocessing.decoder import decode_maps
from railpath.render.ground_truth import GroundTruthBuilder
from railpath.render.layout import Line
from railpath.render.stage import build_stage
from railpath.structures.maps import AREA, AUX

CAMERA = replace(CAB, size=(1024, 576))


def build_maps(expected):
    return build_targets(expected)[0]


def score_routes(expected, predicted):
    return route_scores.score_routes(expected.resized(960, 540), predicted.resized(960, 540), strict=True)


def build_slip(at, slope, half_length=10):
    """The curve from line 1 onto line 2, which crosses it."""
    return Line(
        slope * (Z - at + half_length).clip(0) ** 2 / (4 * half_length),
        at - half_length,
        at + half_length,
        leaves=1,
        joins=2,
    )


def build_ladder_step(toe, first_toe):
    """The second step of a ladder, which leaves line 2."""
    return Line(create_facing_branch(first_toe).offset_m - create_facing_branch(toe).offset_m, toe, Z[-1], leaves=2)


@pytest.mark.parametrize("curve", [0, 1 / 500])
@pytest.mark.parametrize(
    ("lines", "tracks", "paths", "junctions"),
    [
        ([], 1, 1, []),
        ([create_parallel_line(-4), create_parallel_line(4.5)], 3, 1, []),
        ([create_facing_branch(12)], 2, 2, ["switch"]),
        ([create_facing_branch(22, -1)], 2, 2, ["switch"]),
        ([create_facing_branch(1)], 2, 2, []),
        ([create_facing_branch(8), create_facing_branch(25, -1)], 3, 3, ["switch", "switch"]),
        ([create_facing_branch(8), build_ladder_step(30, 8)], 3, 3, ["switch", "switch"]),
        ([create_trailing_branch(28)], 2, 1, ["switch"]),
        ([create_trailing_branch(23, -1), create_facing_branch(29)], 3, 2, ["switch", "switch"]),
        ([create_crossing_line(18, 0.12)], 2, 1, ["crossing"]),
        ([create_crossing_line(14, -0.3)], 2, 1, ["crossing"]),
    ],
)
def test_layouts(lines, tracks, paths, junctions, curve):
    expected = label_layout(build_layout(*lines, curve=curve), CAMERA)
    predicted = decode_maps(build_maps(expected), "cab")
    assert (len(predicted.tracks), len(predicted.paths), len(predicted.switches)) == (tracks, paths, paths - 1)
    assert [junction.kind for junction in predicted.junctions] == junctions
    assert min(score_routes(expected, predicted).values()) > 0.93


@pytest.mark.parametrize("last_row", [126, 131])
def test_a_far_crossing_with_few_rows_beyond_it_is_not_a_switch(last_row):
    def build_oblique_track(near, far):
        center = np.linspace(near, far, 120)
        half_length = np.outer(0.36 * (center[:, 1] - 104), (1, 0))
        return Track(center - half_length, center + half_length)

    tracks = [
        build_oblique_track((0, 225), (3.74 * (225 - last_row), last_row)),
        build_oblique_track((1023, 288), (297, 124)),
    ]
    predicted = decode_maps(build_maps(Scene("cab", *CAMERA.size, tracks)), "cab")
    assert [junction.kind for junction in predicted.junctions] == ["crossing"]


def test_aux_separates_a_slip_from_a_diamond():
    crossing = label_layout(build_layout(create_crossing_line(25, 0.15)), CAMERA)
    maps = build_maps(crossing)
    assert len(decode_maps(maps, "cab").paths) == 1
    with_slip = label_layout(build_layout(create_crossing_line(25, 0.15), build_slip(25, 0.15)), CAMERA)
    maps.shape[AUX] = build_maps(with_slip).shape[AUX]
    predicted = decode_maps(maps, "cab")
    assert len(predicted.paths) == 2
    assert all(
        min(measure_gap_px(path.center[-5:], true.center) for path in predicted.paths) < 1 for true in with_slip.paths
    )


@pytest.mark.parametrize("side", [1, -1])
def test_the_straight_route_and_the_ego_track_rank_first(side):
    expected = label_layout(build_layout(create_facing_branch(12, side), create_parallel_line(-4 * side)), CAMERA)
    predicted = decode_maps(build_maps(expected), "cab")
    assert measure_gap_px(predicted.paths[0].center, expected.paths[0].center) < 1
    assert measure_gap_px(predicted.tracks[0].center, expected.paths[0].center) < 1
    assert predicted.paths[0].score > predicted.paths[1].score


def test_a_low_score_branch_is_a_route_only_with_aux():
    maps = build_maps(label_layout(build_layout(create_facing_branch(12)), CAMERA))
    straight = build_maps(label_layout(build_layout(), CAMERA))
    maps.shape[AREA] = np.maximum(straight.shape[AREA], 0.45 * maps.shape[AREA])
    assert len(decode_maps(maps, "cab").paths) == 2
    maps.shape[AUX] = straight.shape[AUX]
    assert len(decode_maps(maps, "cab").paths) == 1


def test_a_switch_is_marked_near_its_toe_and_lists_its_routes_and_tracks():
    expected = label_layout(build_layout(create_facing_branch(12)), CAMERA)
    predicted = decode_maps(build_maps(expected), "cab")
    [switch] = predicted.switches
    [junction] = predicted.junctions
    assert switch.paths == junction.tracks == [0, 1]
    assert np.hypot(*(switch.point - expected.switches[0].point)) < 15
    assert np.hypot(*(predicted.tracks[1].center[0] - junction.point)) < 2


def test_a_gap_is_bridged_and_an_occluded_start_is_extrapolated_to_the_train():
    expected = label_layout(build_layout(), CAMERA)
    maps = build_maps(expected)
    maps.lines[:, 160:185] = maps.lines[:, 260:] = 0
    predicted = decode_maps(maps, "cab")
    assert len(predicted.tracks) == 1
    assert min(score_routes(expected, predicted).values()) > 0.95
    [path] = predicted.paths
    rows = path.center[:, 1]
    is_occluded = (abs(rows - 345) < 20) | (rows > 526)
    is_visible = (rows < 314) | (abs(rows - 445) < 68)
    assert is_occluded.any()
    assert not path.seen[is_occluded].any()
    assert path.seen[is_visible].all()


def test_a_route_does_not_run_across_a_dashboard():
    maps = build_maps(label_layout(build_layout(), CAMERA))
    maps.lines[:, 216:] = maps.shape[:, 108:] = 0
    [path] = decode_maps(maps, "cab").paths
    assert path.center[0, 1] == pytest.approx(432, abs=4)


def test_a_track_beside_the_camera_is_no_route():
    expected = label_layout(build_layout(create_parallel_line(5)), CAMERA)
    predicted = decode_maps(build_maps(Scene("cab", *CAMERA.size, expected.tracks[1:])), "cab")
    assert (len(predicted.tracks), predicted.paths) == (1, [])


def test_a_mount_determines_the_ego_track():
    expected = label_layout(build_layout(create_parallel_line(3.2)), replace(CAMERA, position_m=(1.4, 2.5, 0)))
    maps = build_maps(expected)
    maps.shape[AUX] = 0.5
    for track in expected.tracks:
        [path] = decode_maps(maps, "cab", own_track=complex(*track.center[0])).paths
        assert measure_gap_px(path.center, track.center) < 1


def test_random_layouts(renderer):
    scores = []
    for seed in range(60):
        stage = build_stage("cab", str(seed), renderer("cab").textures, CAMERA.size)
        expected = GroundTruthBuilder(stage.world.layout, stage.create_camera(0, CAMERA.size)).build_scene(
            "cab", stage.route
        )
        if expected.paths:
            scores.append(score_routes(expected, decode_maps(build_maps(expected), "cab")))
    for name in ("path_precision", "path_recall", "pixel_recall"):
        assert np.mean([frame[name] for frame in scores]) > 0.95


def test_real_switch_geometry(data):
    """The labelled ego track must be among the routes, and merges alone must give no second route."""
    directory, has_ego, merges_only = data / "formats/labels4rails", [], []
    for scene, file in zip(read_labels(directory).scenes, sorted(directory.glob("annotations/*.json"))):
        content = json.loads(file.read_text())
        ego = scene.tracks[[track["relative position"] for track in content["tracks"].values()].index("ego")]
        resized = Scene("cab", scene.width, scene.height, scene.tracks).resized(*CAMERA.size)
        decoded = decode_maps(build_maps(resized), "cab").resized(scene.width, scene.height)
        ego, rows = Path(ego.left, ego.right), np.arange(ego.left[-1, 1] + 25, 1075)
        # The labels' own routes come from the same graph, without any maps.
        for predicted in (decoded, scene):
            errors_px = [
                abs(interpolate_x_at_rows(path.center, rows) - interpolate_x_at_rows(ego.center, rows)).mean()
                for path in predicted.paths
            ]
            has_ego.append(min(errors_px, default=99) < 5)
            if {switch["kind"] for switch in content["switches"].values()} == {"merge"}:
                merges_only.append(len(predicted.paths) == 1)
    assert np.reshape(has_ego, (-1, 2)).mean(axis=0).min() > 0.95
    assert np.reshape(merges_only, (-1, 2)).mean(axis=0).min() > 0.95


def test_rails_that_do_not_converge_are_rejected():
    overhead_scene = build_overhead_scene(sample_straight_line((500, 575), (540, 0)), gauge=90, size=CAMERA.size)
    assert len(decode_maps(build_maps(overhead_scene), "overhead").tracks) == 1
    predicted = decode_maps(build_maps(replace(overhead_scene, view="cab")), "cab")
    assert (predicted.tracks, predicted.paths) == ([], [])
