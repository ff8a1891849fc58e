from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from helpers import (
    build_layout,
    build_overhead_scene,
    create_facing_branch,
    create_parallel_line,
    label_layout,
    sample_straight_line,
)
from PIL import Image

from railpath.geometry.switches import are_tips_visible, get_branch_side, mark_set_route, select_paths
from railpath.postprocessing.blades import MIN_LOG_ODDS, classify_side
from railpath.structures.scene import Junction
from railpath.tracking.association import associate_detections
from railpath.tracking.smoother import TemporalSmoother
from railpath.tracking.switch_tracker import SwitchTracker


def shift_scene(scene, time, shift=0.0):
    def shift_rails(rails):
        return replace(rails, left=rails.left + np.array([shift, 0]), right=rails.right + np.array([shift, 0]))

    return replace(
        scene, time=time, tracks=list(map(shift_rails, scene.tracks)), paths=list(map(shift_rails, scene.paths))
    )


@pytest.mark.parametrize(
    "scene", [label_layout(build_layout()), build_overhead_scene(sample_straight_line((200, 290), (200, -2)))]
)
def test_jitter_is_damped_and_a_constant_drift_has_no_lag(picture, scene):
    smoother, noise, errors = TemporalSmoother(), np.random.default_rng(0).normal(0, 0.5, 150), []
    for frame, offset_px in enumerate(noise):
        smoothed = smoother.smooth_scene(shift_scene(scene, frame / 25, 0.4 * frame + offset_px), picture)
        errors.append(smoothed.tracks[0].left[5, 0] - scene.tracks[0].left[5, 0] - 0.4 * frame)
    assert np.diff(errors).std() < 0.45 * np.diff(noise).std()
    assert abs(np.mean(errors[30:])) < 0.25


def test_a_route_that_moves_and_lengthens_gets_no_step(picture):
    full_scene = label_layout(build_layout())
    [path] = full_scene.paths
    near = replace(full_scene, paths=[replace(path, left=path.left[:50], right=path.right[:50])])
    smoother = TemporalSmoother()
    smoother.smooth_scene(shift_scene(near, 0), picture)
    [smoothed] = smoother.smooth_scene(shift_scene(full_scene, 0.04, 10), picture).paths
    shifts_px = smoothed.center[:, 0] - path.center[:, 0]
    assert shifts_px[0] < 5
    assert abs(np.diff(shifts_px)).max() < 1


def test_ids_follow_tracks_whatever_their_order(picture):
    smoother, scene = (
        TemporalSmoother(),
        build_overhead_scene(sample_straight_line((100, 290), (100, 0)), sample_straight_line((300, 290), (300, 0))),
    )
    first = smoother.smooth_scene(shift_scene(scene, 0), picture)
    second = smoother.smooth_scene(shift_scene(replace(scene, tracks=scene.tracks[::-1]), 0.04, 3), picture)
    assert [track.id for track in second.tracks] == [track.id for track in first.tracks][::-1]


def test_lines_are_carried_through_dark_frames_for_half_a_second(picture):
    smoother, scene = TemporalSmoother(), label_layout(build_layout(create_parallel_line(4)))
    for frame in range(5):
        smoother.smooth_scene(shift_scene(scene, frame / 10), picture)
    empty_scene = replace(scene, tracks=[], paths=[])
    dark = [smoother.smooth_scene(shift_scene(empty_scene, time), picture * 0).to_dict() for time in (0.5, 0.85, 0.95)]
    assert [[path["carried"] for path in record["paths"]] for record in dark] == [[True], [True], []]
    assert [len(record["tracks"]) for record in dark] == [2, 2, 0]


def test_a_cut_resets_at_once(picture):
    smoother, scene = TemporalSmoother(), label_layout(build_layout())
    for frame in range(5):
        before = smoother.smooth_scene(shift_scene(scene, frame / 25), picture)
    after = smoother.smooth_scene(shift_scene(scene, 0.2, 1), picture[::-1].copy())
    assert after.tracks[0].id != before.tracks[0].id
    assert np.array_equal(after.paths[0].left, shift_scene(scene, 0, 1).paths[0].left)


def test_stills_are_never_smoothed_together(tmp_path, ride, detector):
    for index, (picture, _) in enumerate(ride("cab")[:4]):
        Image.fromarray(picture).save(tmp_path / f"{index}.png")
    expected = [detector("cab")(file).to_dict() for file in sorted(tmp_path.iterdir())]
    assert [scene.to_dict() for scene in detector("cab").stream(tmp_path)] == expected


def test_a_real_ride_keeps_its_track_and_its_set_route(detector, data):
    scenes = list(detector("cab").stream(data / "real/unlabelled/cab-ride.mp4"))
    assert all(scene.paths for scene in scenes)
    assert {scene.tracks[0].id for scene in scenes} == {0}
    assert np.mean([scene.paths[0].set for scene in scenes]) > 0.9
    # The train goes right at the ride's one facing switch.
    at_switch = [scene for scene in scenes if scene.switches]
    assert len({switch.id for scene in at_switch for switch in scene.switches}) == 1
    assert {scene.switches[0].set for scene in at_switch} - {None} == {"right"}
    assert sum(before != after for before, after in pairwise(list_first_sides(at_switch))) <= 1


def smooth_scenes(picture, scenes):
    smoother = TemporalSmoother()
    return [smoother.smooth_scene(replace(scene, time=index / 25), picture) for index, scene in enumerate(scenes)]


def create_switch_scene(toe_m, evidence=0.0, swapped=False):
    """One frame's reading of a switch whose branch goes right."""
    scene = label_layout(build_layout(create_facing_branch(toe_m)))
    switch = replace(scene.switches[0], set=classify_side(evidence), evidence=evidence)
    return mark_set_route(select_paths(replace(scene, switches=[switch]), [1, 0] if swapped else [0, 1]))


def list_first_sides(scenes):
    return [get_branch_side(scene, scene.switches[0], 0) for scene in scenes]


def test_routes_and_switches_keep_their_ids_and_order(picture):
    smoothed = smooth_scenes(picture, [create_switch_scene(30 - index / 2, swapped=index % 2) for index in range(20)])
    assert len({(*(path.id for path in scene.paths), scene.switches[0].id) for scene in smoothed}) == 1
    assert set(list_first_sides(smoothed)) == {"left"}
    assert not any(path.set for scene in smoothed for path in scene.paths)


def test_a_switch_that_shows_for_one_frame_is_not_reported(picture):
    plain = label_layout(build_layout())
    smoothed = smooth_scenes(picture, [plain] * 4 + [create_switch_scene(20, 9, swapped=True)] + [plain] * 4)
    assert {(len(scene.paths), len(scene.switches), scene.paths[0].id) for scene in smoothed} == {(1, 0, 0)}
    assert smooth_scenes(picture, [plain] * 4 + [create_switch_scene(20)] * 3)[-1].switches


def test_weak_evidence_accumulates(picture):
    smoothed = smooth_scenes(picture, [create_switch_scene(20, 0.7 * MIN_LOG_ODDS)] * 15)
    assert smoothed[0].switches[0].set is None
    assert (smoothed[-1].switches[0].set, smoothed[-1].paths[0].set, list_first_sides(smoothed)[-1]) == (
        "right",
        True,
        "right",
    )


def test_one_wrong_reading_changes_nothing(picture):
    smoothed = smooth_scenes(
        picture, [create_switch_scene(20, 8)] * 8 + [create_switch_scene(20, -8)] + [create_switch_scene(20, 8)]
    )
    assert {scene.switches[0].set for scene in smoothed} == {"right"}


def test_the_reading_holds_while_the_blades_pass_under_the_train(picture):
    toes_m = np.arange(12, -2, -0.25)
    scenes = [label_layout(build_layout(create_facing_branch(toe_m))) for toe_m in toes_m]
    are_visible = [are_tips_visible(scene, scene.switches[0]) for scene in scenes]
    assert are_visible.count(False) > 20
    smoothed = smooth_scenes(
        picture,
        [
            create_switch_scene(toe_m, 8 if is_visible else -MIN_LOG_ODDS)
            for toe_m, is_visible in zip(toes_m, are_visible)
        ],
    )
    assert set(list_first_sides(smoothed)) == {"right"}


def test_the_reading_changes_when_a_switch_is_thrown(picture):
    smoothed = smooth_scenes(picture, [create_switch_scene(20, 10)] * 25 + [create_switch_scene(20, -10)] * 12)
    assert (smoothed[24].switches[0].set, smoothed[-1].switches[0].set) == ("right", "left")
    assert smoothed[-1].paths[0].id == smoothed[24].paths[1].id


def test_a_set_route_that_one_frame_misses_is_carried(picture):
    smoothed = smooth_scenes(picture, [create_switch_scene(20, 8)] * 5 + [label_layout(build_layout())])[-1]
    assert [(path.set, path.carried) for path in smoothed.paths] == [(True, True), (False, False)]
    assert list_first_sides([smoothed]) == ["right"]


def test_junctions_and_seen_follow_their_tracks(picture):
    lines = [sample_straight_line((x, 290), (x, 0)) for x in (100, 250, 400)]
    after = build_overhead_scene(lines[2][::3], lines[0], lines[1])
    after.tracks[0].seen = np.arange(11) < 5
    after.junctions = [Junction("switch", np.zeros(2), [0, 1])]
    smoothed = smooth_scenes(picture, [build_overhead_scene(*lines), after])[1]
    assert [track.id for track in smoothed.tracks] == [2, 0, 1]
    assert smoothed.junctions[0].tracks == [0, 2]
    assert smoothed.tracks[0].seen.tolist() == after.tracks[0].seen.tolist()
    assert len(smoothed.tracks[0].left) == 11


def test_association_minimizes_the_total_cost_and_applies_the_limit():
    matches, unmatched = associate_detections([1.0, 0.7, 9.0], [0.9, 1.6, 5.0], lambda new, old: abs(new - old), 1)
    assert (matches, unmatched) == ([1.6, 0.9, None], [5.0])


def test_no_route_is_set_while_a_switch_is_unconfirmed(picture):
    smoothed = smooth_scenes(picture, [label_layout(build_layout())] * 4 + [create_switch_scene(20, 9)] * 3)
    assert [scene.paths[0].set for scene in smoothed] == [True] * 4 + [False, False, True]


def test_no_route_is_set_while_an_unread_switch_is_missed(picture):
    smoothed = smooth_scenes(picture, [create_switch_scene(20)] * 4 + [label_layout(build_layout())] * 14)
    assert [scene.paths[0].set for scene in smoothed[4:]] == [False] * 12 + [True] * 2


@pytest.mark.parametrize(("evidence", "is_held"), [(8, True), (0, False)])
def test_only_a_read_switch_whose_tips_have_left_the_image_is_held(picture, evidence, is_held):
    smoother = TemporalSmoother()
    results = []
    for index, toe_m in enumerate(np.arange(10, 0, -0.5)):
        scene = replace(create_switch_scene(toe_m, evidence), time=index / 25)
        results.append(smoother.switch_tracker.is_held(scene, scene.switches[0]))
        smoother.smooth_scene(scene, picture)
    assert (results[4], results[-1]) == (False, is_held)


def test_the_blade_search_is_rate_limited_and_averaged():
    tracker = SwitchTracker()
    log_odds = iter([-4, 5, -4] + [5] * 4)
    scenes = (replace(label_layout(build_layout()), time=index / 25) for index in range(21))
    is_set = [tracker.verify_set_route(scene, log_odds.__next__).paths[0].set for scene in scenes]
    assert is_set == [True] * 12 + [False] * 9
    assert not list(log_odds)
