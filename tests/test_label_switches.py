"""A switch's setting in labels, through conversions, and in scores."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import build_layout, build_overhead_scene, create_facing_branch, label_layout, sample_straight_line
from label_files import build_labelme_file, build_labelme_shape, write_file

from railpath import read_labels
from railpath.evaluation.evaluation import evaluate_scenes
from railpath.geometry.switches import mark_set_route
from railpath.labels.writing import write_labels
from railpath.structures.scene import Junction

FORK = replace(label_layout(build_layout(create_facing_branch(12))), source="a.jpg")
TOE = FORK.switches[0].point
BOX = [TOE - (60, 40), TOE + np.array([60, 3])]


def build_set_switch(side):
    return mark_set_route(replace(FORK, switches=[replace(FORK.switches[0], set=side)]))


def assert_set(scene, side):
    """The straight route is the left one."""
    assert [switch.set for switch in scene.switches] == [side]
    assert [path.set for path in scene.paths] == [side is not None, False]
    if side:
        assert (scene.paths[0].center[-1, 0] > scene.paths[1].center[-1, 0]) == (side == "right")


@pytest.mark.parametrize("side", ["left", "right", None])
@pytest.mark.parametrize(("name", "target"), [("labelme", "out"), ("cvat", "out.xml"), ("openlabel", "out.json")])
def test_the_setting_survives_a_conversion(tmp_path, name, target, side):
    write_labels([build_set_switch(side)], tmp_path / target, name)
    [scene] = read_labels(tmp_path / target).scenes
    assert_set(scene, side)
    assert scene.switches[0].point == pytest.approx(TOE, abs=0.01)


@pytest.mark.parametrize("side", ["right", None])
@pytest.mark.parametrize("edit", ["rename", "draw anew", "delete routes"])
def test_a_corrected_setting_moves_the_set_route(tmp_path, edit, side):
    write_labels([build_set_switch("left")], tmp_path, "labelme")
    content = json.loads((tmp_path / "a.json").read_text())
    [mark] = [shape for shape in content["shapes"] if shape["label"] == "switch-left"]
    mark["label"] = f"switch-{side}" if side else "switch"
    if edit == "draw anew":
        del mark["railpath"]
    if edit == "delete routes":
        content["shapes"] = [shape for shape in content["shapes"] if shape["label"] != "route rail"]
    assert_set(read_labels(write_file(tmp_path / "a.json", content)).scenes[0], side)


def build_railsem19_file(side, box):
    objects = [{"label": "rail", "polyline-pair": [item.left.tolist(), item.right.tolist()]} for item in FORK.tracks]
    objects.append({"label": f"switch-{side}", "boundingbox": np.ravel(box).tolist()})
    return {"frame": "rs0", "imgWidth": FORK.width, "imgHeight": FORK.height, "objects": objects}


def build_labels4rails_file(side, box, kind="fork"):
    def format_points(line):
        return [{"x": 3 * x, "y": 3 * y} for x, y in line]

    tracks = {
        str(track.id): {
            "relative position": "right" if number else "ego",
            "left rail": {"points": format_points(track.left[::3] + np.array([0, 8]))},
            "right rail": {"points": format_points(track.right[::3] + np.array([0, 8]))},
        }
        for number, track in enumerate(FORK.tracks)
    }
    return {"tracks": tracks, "switches": {"0": {"kind": kind, "direction": side, "marks": format_points(box[::-1])}}}


def build_labelme_box_file(side, box):
    shapes = [
        build_labelme_shape("rail", "linestrip", rail) for track in FORK.tracks for rail in (track.left, track.right)
    ]
    return build_labelme_file(FORK, shapes=[*shapes, build_labelme_shape(f"Switch_{side}", "rectangle", box)])


@pytest.mark.parametrize("side", ["left", "right", "unknown"])
@pytest.mark.parametrize("build_file", [build_railsem19_file, build_labels4rails_file, build_labelme_box_file])
def test_a_box_around_the_blades_gives_the_setting(tmp_path, build_file, side):
    [scene] = read_labels(write_file(tmp_path / "a.json", build_file(side, BOX)), "cab").scenes
    assert_set(scene, None if side == "unknown" else side)


@pytest.mark.parametrize(
    "content",
    [
        build_railsem19_file("right", np.add(BOX, (200, 0))),
        build_railsem19_file("right", [FORK.paths[0].left[0] - (0, 10), FORK.paths[0].right[0]]),
        build_labels4rails_file("right", BOX, "merge"),
    ],
    ids=["beside", "far before", "trailing"],
)
def test_the_setting_of_another_switch_is_not_taken(tmp_path, content):
    labels = read_labels(write_file(tmp_path / "a.json", content))
    assert_set(labels.scenes[0], None)
    assert labels.skipped.total() == 1


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (build_set_switch("right"), (1, 0, 1)),
        (build_set_switch("left"), (0, 1, 0)),
        (replace(FORK, paths=[replace(path, set=False) for path in build_set_switch("right").paths]), (0, 0, 1)),
        (replace(FORK, paths=build_set_switch("left").paths[:1], switches=[]), (0, 1, 0)),
        (replace(FORK, paths=[], switches=[]), (0, 0, 0)),
    ],
    ids=["right", "wrong", "unread", "switch missed", "nothing"],
)
def test_set_metrics_count_only_frames_whose_setting_is_labelled(actual, expected):
    metrics = evaluate_scenes([build_set_switch("right"), build_set_switch(None)], [actual, actual]).groups["all"]
    assert (metrics["set_right"], metrics["set_wrong"], metrics["first_is_set"]) == expected


def test_junctions_match_by_kind_within_two_gauges():
    plain = build_overhead_scene(sample_straight_line((100, 288), (100, 0)), gauge=20)

    def add_junctions(*positions):
        return replace(plain, junctions=[Junction(kind, np.array([100.0, y]), [0]) for kind, y in positions])

    targets = [add_junctions(("switch", 50), ("switch", 200)), add_junctions(("crossing", 100)), plain]
    actual = [
        add_junctions(("switch", 89), ("switch", 241)),
        add_junctions(("switch", 100)),
        add_junctions(("switch", 9)),
    ]
    metrics = evaluate_scenes(targets, actual).groups["all"]
    assert (metrics["junction_recall"], metrics["junction_precision"]) == (1 / 3, 1 / 4)
    assert "junction_precision" not in evaluate_scenes([plain], actual[2:]).groups["all"]


@pytest.mark.parametrize(("marks", "point"), [([[203, 140]], [203, 140]), ([], [200, 140])], ids=["marked", "derived"])
def test_junctions_get_their_tracks(tmp_path, marks, point):
    expected = build_overhead_scene(
        sample_straight_line((0, 0), (400, 280)),
        sample_straight_line((0, 280), (400, 0)),
        sample_straight_line((490, 280), (490, 0)),
    )
    shapes = [
        build_labelme_shape("rail", "linestrip", rail, group_id=track.id)
        for track in expected.tracks
        for rail in (track.left, track.right)
    ]
    shapes += [build_labelme_shape("track crossing", "point", [mark]) for mark in marks]
    [scene] = read_labels(
        write_file(tmp_path / "a.json", build_labelme_file(expected, shapes=shapes)), "overhead"
    ).scenes
    assert [junction.to_dict() for junction in scene.junctions] == [
        {"kind": "crossing", "point": pytest.approx(point, abs=2), "tracks": [0, 1]}
    ]


def test_a_track_that_partial_labels_omit_is_no_false_alarm():
    both = build_overhead_scene(sample_straight_line((100, 288), (100, 0)), sample_straight_line((300, 288), (300, 0)))
    targets = [replace(both, tracks=both.tracks[:count], extra={"partial": True}) for count in (0, 1)]
    evaluation = evaluate_scenes(targets, [both, both])
    assert evaluation.frames[0] == {}
    assert (evaluation.frames[1]["track_precision"], evaluation.whole_set["AP50"]) == pytest.approx((1, 1))
