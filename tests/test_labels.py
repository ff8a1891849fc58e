import json
from itertools import permutations

import numpy as np
import pytest
from helpers import (
    build_layout,
    build_overhead_scene,
    create_facing_branch,
    create_parallel_line,
    create_trailing_branch,
    label_layout,
    measure_gap_px,
    sample_straight_line,
    write_video,
)
from hypothesis import given
from hypothesis import strategies as st
from label_files import assert_same_tracks
from PIL import Image
from pycocotools import mask as run_lengths

from railpath import InputError, UsageError, read_labels
from railpath.geometry.polylines import interpolate_x_at_rows
from railpath.labels.writing import write_labels
from railpath.models.compact.targets import build_targets
from railpath.structures.scene import Junction

scenes = st.one_of(
    st.builds(
        lambda toe, side, curve: label_layout(
            build_layout(create_facing_branch(toe, side), create_parallel_line(-5 * side), curve=curve)
        ),
        st.floats(6, 25),
        st.sampled_from([-1, 1]),
        st.floats(-0.002, 0.002),
    ),
    st.builds(
        lambda x, gauge: build_overhead_scene(sample_straight_line((x, 300), (512 - x, -10)), gauge=gauge),
        st.floats(100, 400),
        st.floats(20, 80),
    ),
)


def write_labelme_file(file, scene, shapes):
    items = [
        {"label": name, "points": np.asarray(points).tolist(), "shape_type": kind} for name, kind, points in shapes
    ]
    content = {
        "shapes": items,
        "imagePath": "..\\pictures\\a.jpg",
        "imageWidth": scene.width,
        "imageHeight": scene.height,
    }
    file.write_bytes(b"\xef\xbb\xbf" + json.dumps(content, indent=1).replace("\n", "\r\n").encode())
    return file


@pytest.mark.parametrize(("name", "target"), [("labelme", "out"), ("cvat", "out.xml"), ("records", "out.jsonl")])
@given(scene=scenes)
def test_round_trips_lose_nothing(tmp_path_factory, name, target, scene):
    directory = tmp_path_factory.mktemp("trip")
    scene.source = str(directory / "<a> & b.jpg")
    scene.extra = {"groups": ["x"]}
    scene.tracks[0].id = 7
    scene.tracks[0].score = 0.5
    scene.tracks[0].seen = np.arange(len(scene.tracks[0].left)) > 3
    scene.junctions = [Junction("crossing", np.array([5.0, 6.0]), [7])]
    write_labels([scene], directory / target, name)
    [reloaded] = read_labels(directory / target).scenes
    first, second = scene.to_dict(), reloaded.to_dict()
    for record in (first, second):
        assert record.pop("source").endswith("<a> & b.jpg")
        for item in record["tracks"] + record["paths"]:
            del item["center"]
    assert first == second


@pytest.mark.parametrize("name", ["coco", "openlabel"])
@given(scene=scenes)
def test_round_trips_keep_the_rails(tmp_path_factory, name, scene):
    file, scene.source = tmp_path_factory.mktemp("trip") / "out.json", "a.jpg"
    write_labels([scene], file, name)
    [reloaded] = read_labels(file).scenes
    assert len(reloaded.tracks) == len(scene.tracks)
    assert measure_gap_px(reloaded.tracks[0].left, scene.tracks[0].left) < 1.5
    assert len(reloaded.paths) == len(scene.paths)


def test_openlabel_is_accepted_by_raillabel_and_railbench_has_single_rails(tmp_path):
    scene = label_layout(build_layout(create_facing_branch(12)))
    scene.source = "a.jpg"
    write_labels([scene], tmp_path / "bench.json", "railbench")
    assert len(json.loads((tmp_path / "bench.json").read_text())["a.jpg"]["rails"]) == 4
    write_labels([scene], tmp_path / "open.json", "openlabel")
    assert len(pytest.importorskip("raillabel").load(tmp_path / "open.json").frames[0].annotations) == 5


@pytest.mark.parametrize(
    "expected",
    [
        label_layout(build_layout(create_facing_branch(12))),
        label_layout(build_layout(create_trailing_branch(25))),
        label_layout(build_layout(create_parallel_line(3.6))),
        build_overhead_scene(sample_straight_line((0, 90), (511, 60)), sample_straight_line((0, 170), (511, 140))),
    ],
)
def test_ungrouped_rails_pair_in_any_order_and_direction(tmp_path, expected):
    rails = [rail for track in expected.tracks for rail in (track.left, track.right[::-1])]
    for order in list(permutations(rails))[::5]:
        file = write_labelme_file(
            tmp_path / "a.json",
            expected,
            [(name, "linestrip", rail) for name, rail in zip(["Rail", "RAIL"] * 2, order)],
        )
        [actual] = read_labels(file, expected.view).scenes
        assert_same_tracks(actual, expected)
        assert len(actual.paths) == len(expected.paths)


def test_shapes_resolve_an_ambiguous_class_name(tmp_path):
    expected = build_overhead_scene(sample_straight_line((200, 287), (300, 0)), gauge=60)
    [track] = expected.tracks
    outlines = [
        ("track", "polygon", np.r_[rail - (2, 0), (rail + np.array([2, 0]))[::-1]])
        for rail in (track.left, track.right)
    ]
    area_shapes = [("rail", "polygon", np.r_[track.left, track.right[::-1]])]
    for shapes in (outlines, area_shapes):
        assert_same_tracks(
            read_labels(write_labelme_file(tmp_path / "a.json", expected, shapes), "overhead").scenes[0], expected, 1
        )


def test_unknown_classes_are_named_and_can_be_mapped(tmp_path):
    expected = label_layout(build_layout())
    shapes = [
        ("A", "linestrip", expected.tracks[0].left),
        ("A", "linestrip", expected.tracks[0].right),
        ("B", "line", [[0, 0], [9, 9]]),
    ]
    file = write_labelme_file(tmp_path / "a.json", expected, shapes)
    with pytest.raises(UsageError, match=r"'a' \(2 lines\), 'b' \(1 lines\).*--class"):
        read_labels(file, "cab")
    labels = read_labels(file, "cab", {"A": "rail"})
    assert_same_tracks(labels.scenes[0], expected)
    assert labels.skipped == {"shapes of class 'B'": 1}


@pytest.mark.parametrize("as_text", [True, False])
def test_coco_run_lengths(tmp_path, as_text):
    expected = build_overhead_scene(sample_straight_line((150, 330), (330, -40)), gauge=50)
    mask = expected.tracks[0].mask(512, 288)
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False, append=not mask[-1, -1]))
    text = run_lengths.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    segmentation = {"size": [288, 512], "counts": text if as_text else np.diff(changes, prepend=0).tolist()}
    content = {
        "images": [{"id": 3, "file_name": "a.jpg", "width": 512, "height": 288}],
        "annotations": [{"image_id": 3, "category_id": 9, "segmentation": segmentation}],
        "categories": [{"id": 9, "name": "Railway"}],
    }
    (tmp_path / "coco.json").write_text(json.dumps(content))
    assert_same_tracks(read_labels(tmp_path / "coco.json", "overhead").scenes[0], expected, 1)


def test_yolo_as_windows_saves_it(tmp_path):
    expected = label_layout(build_layout())
    outline = (np.r_[expected.tracks[0].left, expected.tracks[0].right[::-1]] + 0.5) / (640, 352)
    for directory in ("train/labels", "train/images"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "data.yaml").write_bytes(b"\xef\xbb\xbftrain: ..\\train\\images\r\nnames: ['Rail Track']\r\n")
    (tmp_path / "train/labels/a.rf.1.txt").write_bytes(
        b"\xef\xbb\xbf\r\n0 " + " ".join(map(str, outline.ravel())).encode() + b"\r\n\r\n"
    )
    (tmp_path / "train/labels/b.txt").touch()
    Image.new("RGB", (640, 352)).save(tmp_path / "train/images/a.rf.1.JPG")
    with_track, empty = read_labels(tmp_path, "cab").scenes
    assert_same_tracks(with_track, expected, 1)
    assert (with_track.source[-10:], empty.tracks) == ("a.rf.1.JPG", [])


def test_cvat_video_tracks(tmp_path):
    lines = "".join(
        f'<track id="{x}" label="rail"><polyline frame="4" outside="0" points="{x},99;{x},0"/>'
        f'<polyline frame="5" outside="1" points="0,0;1,1"/></track>'
        for x in (60, 40)
    )
    meta = "<meta><task><original_size><width>100</width><height>100</height></original_size></task></meta>"
    (tmp_path / "a.xml").write_text(f"<annotations>{meta}{lines}</annotations>")
    [scene] = read_labels(tmp_path / "a.xml", "overhead").scenes
    assert (scene.tracks[0].left[0].tolist(), scene.tracks[0].right[0].tolist()) == ([40, 99], [60, 99])


def test_ego_only_labels_leave_other_tracks_unknown(tmp_path):
    expected = label_layout(build_layout(create_parallel_line(4))).resized(1920, 1080)
    ego = {"left_rail": expected.paths[0].left.tolist(), "right_rail": expected.paths[0].right[:-3].tolist()}
    (tmp_path / "ego.json").write_text(json.dumps({"rs00000.jpg": ego}))
    [scene] = read_labels(tmp_path / "ego.json").scenes
    weights = build_targets(scene.resized(640, 352))[1]
    downscaled = expected.resized(160, 88)
    row = 55
    x, other_x = (int(interpolate_x_at_rows(track.center, np.array([row]))[0]) for track in downscaled.tracks)
    assert weights[0, row, x] > 0
    assert not weights[:, row, other_x].any()


def test_results_of_a_video_become_stills_to_correct(cli, tmp_path, picture):
    write_video(tmp_path / "ride.mp4", [picture] * 3)
    cli("detect", "ride.mp4", "--view", "cab", "--json", "found.jsonl")
    cli("convert", "found.jsonl", "correct")
    scenes = read_labels(tmp_path / "correct").scenes
    assert [(Image.open(scene.source).size, bool(scene.paths)) for scene in scenes] == [((800, 448), True)] * 3
    assert "exists already" in cli("convert", "found.jsonl", "correct", status=2).stderr
    assert "is an input" in cli("convert", "correct", "correct", "--overwrite", status=2).stderr


def test_a_source_is_not_confused_with_its_drawing(cli, tmp_path, picture, photo):
    write_video(tmp_path / "ride.mp4", [picture] * 2)
    cli("detect", "ride.mp4", "photo.png", "--view", "cab")
    assert (tmp_path / "railpath-out/ride.mp4").exists()
    scenes = read_labels(tmp_path / "railpath-out/records.jsonl").scenes
    assert {scene.source for scene in scenes} == {str(tmp_path / "ride.mp4"), str(photo)}


def test_a_symlink_is_written_through(tmp_path):
    (tmp_path / "link.jsonl").symlink_to(tmp_path / "real.jsonl")
    write_labels([label_layout(build_layout())], tmp_path / "link.jsonl", "records")
    assert (tmp_path / "link.jsonl").is_symlink()
    assert read_labels(tmp_path / "real.jsonl").scenes[0].paths


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
LABELME_TEMPLATE = '{"imagePath": "a.jpg", "imageWidth": 9, "imageHeight": 9, "shapes": [%s]}'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"shapes": [\n1,,', "line 2 column 3"),
        ("a.json", LABELME_TEMPLATE % '{"label": "rail"}', "shape 1: 'points' is missing"),
        ("a.json", LABELME_TEMPLATE % '{"label": "rail", "points": [[1, NaN]]}', "shape 1: points must be"),
        ("a.json", LABELME_TEMPLATE % ('{"label": "rail", "points": [' + "[1,1]," * 3_000_000 + "[1,1]]}"), "limit"),
        ("a.json", "[" * 200_000, "nested too deeply"),
        ("a.json", "", "line 1"),
        ("a.json", "[]", "holds no labels"),
        ("a.jsonl", '\n{"view": "cab"}', "line 2: 'width' is missing"),
        ("a.jsonl", '{"version": 2}', "newer railpath"),
        ("a.xml", "<annotations><image></annotations>", "line 1"),
        ("a.xml", f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]><annotations>&e9;</annotations>', "EntitiesForbidden"),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_files_name_the_file_and_location(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_labels(tmp_path / name, "cab")


@pytest.mark.parametrize(
    ("directory", "view", "images", "with_tracks"),
    [
        ("formats/labelme", "overhead", 2, 2),
        ("formats/openlabel", "cab", 90, 60),
        ("formats/labels4rails", "cab", 123, 123),
        ("materials/madiun", "cab", 130, 120),
    ],
)
def test_real_files(data, directory, view, images, with_tracks):
    scenes = read_labels(data / directory, view).scenes
    assert len(scenes) == images
    assert sum(bool(scene.tracks) for scene in scenes) >= with_tracks
    assert all((track.right - track.left)[:, 0].mean() > 0 for scene in scenes for track in scene.tracks)
