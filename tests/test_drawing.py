from dataclasses import replace
from itertools import combinations

import numpy as np
from helpers import build_layout, build_overhead_scene, create_facing_branch, label_layout, sample_straight_line

from railpath import check_clearance
from railpath.geometry.polylines import find_true_runs
from railpath.io.drawing import PALETTE, WARNING_COLORS, LabelLayout
from railpath.structures.scene import Junction


def drawn(scene):
    return scene.draw(np.zeros((scene.height, scene.width, 3), np.uint8))


def count(picture, color):
    return int((abs(picture.astype(int) - color).sum(axis=2) < 60).sum())


def test_the_set_route_is_bold_and_the_others_faint():
    scene = label_layout(build_layout(create_facing_branch(12)))
    scene.paths[0].set = scene.paths[1].set = False
    undecided = drawn(scene)
    scene.paths[0].set = True
    decided = drawn(scene)
    assert count(decided, PALETTE[0]) > 1.3 * count(undecided, PALETTE[0])
    other_middle = tuple(scene.paths[1].center[-8].round().astype(int)[::-1])
    assert undecided[other_middle].any()
    assert not decided[other_middle].any()


def test_inferred_stretches_are_dashed():
    scene = build_overhead_scene(sample_straight_line((20, 100), (490, 100)))
    scene.tracks[0].seen = np.arange(32) < 16
    dashes = find_true_runs(drawn(scene)[100].min(axis=1) > 200)
    assert dashes[0][1] - dashes[0][0] > 220
    assert len(dashes) > 8


def test_switches_and_crossings_have_their_own_marks():
    scene = build_overhead_scene()
    marks = [
        drawn(replace(scene, junctions=[Junction(kind, np.array([99.0, 99]), [])])) for kind in ("switch", "crossing")
    ]
    assert all(mark[90:110, 90:110].any() for mark in marks)
    assert not np.array_equal(*marks)


def test_the_warning_is_shown():
    scene = check_clearance(label_layout(build_layout()), [[300, 200, 340, 280]])
    assert count(drawn(scene)[:30, :60], WARNING_COLORS["stop"]) > 300


def test_labels_in_a_crowd_do_not_cover_each_other():
    plates = LabelLayout(np.zeros((360, 640, 3), np.uint8))
    for left in range(500, 640, 5):
        plates.draw_label("person near 30 m", (255, 200, 0), (left, 150, left + 12, 190))
    assert len(plates.occupied_boxes) >= 5
    for first, second in combinations(np.array(plates.occupied_boxes), 2):
        assert (np.minimum(first[2:], second[2:]) <= np.maximum(first[:2], second[:2])).any()
    assert np.max(plates.occupied_boxes, axis=0)[2] <= 640
