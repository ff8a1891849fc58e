"""Reads labels in the layouts that other tools export."""

import json
from pathlib import Path

import cv2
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
from label_files import (
    assert_same_tracks,
    build_area_polygon,
    build_coco_file,
    build_labelme_file,
    build_labelme_shape,
    create_blank_image,
    encode_base64,
    format_cvat_image,
    format_cvat_points,
    format_yolo_row,
    write_file,
)
from PIL import Image

from railpath import InputError, UsageError, read_labels
from railpath.geometry.rasterization import RAIL_CLASS, rasterize_class_map, rasterize_union
from railpath.io.formats.labels4rails import interpolate_spline
from railpath.labels.stills import iterate_images
from railpath.labels.writing import write_labels

ONE_TRACK = label_layout(build_layout())
TWO_TRACKS = label_layout(build_layout(create_parallel_line(4)))
SIZE = (ONE_TRACK.width, ONE_TRACK.height)


def crop_mask(mask):
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return mask[top : top + height, left : left + width], left, top


def write_cvat_mask(directory, mask):
    patch, left, top = crop_mask(mask)
    changes = np.flatnonzero(np.diff(patch.ravel(), prepend=False, append=not patch[-1, -1]))
    runs = ", ".join(map(str, np.diff(changes, prepend=0)))
    box = f'left="{left}" top="{top}" width="{patch.shape[1]}" height="{patch.shape[0]}"'
    image = format_cvat_image(ONE_TRACK, "a.jpg", f'<mask label="track" rle="{runs}" {box}/>')
    write_file(directory / "annotations.xml", f"<annotations>{image}</annotations>")


def write_labelme_mask(directory, mask):
    patch, left, top = crop_mask(mask)
    corners = [[left, top], [left + patch.shape[1] - 1, top + patch.shape[0] - 1]]
    shape = build_labelme_shape("track", "mask", corners, mask=encode_base64(patch.astype(np.uint8)))
    write_file(directory / "a.json", build_labelme_file(ONE_TRACK, shapes=[shape]))


def write_mask_image(directory, mask):
    write_file(directory / "a_mask.png", mask.astype(np.uint8) * 255)


@pytest.mark.parametrize("write_mask", [write_cvat_mask, write_labelme_mask, write_mask_image])
@pytest.mark.parametrize("expected", [ONE_TRACK, TWO_TRACKS], ids=["one", "two"])
def test_masks_of_the_area_give_the_tracks(tmp_path, write_mask, expected):
    write_mask(tmp_path, rasterize_union(expected.tracks, SIZE))
    assert_same_tracks(read_labels(tmp_path, "cab").scenes[0], expected, 2)


@pytest.mark.parametrize("write_mask", [write_cvat_mask, write_mask_image])
@pytest.mark.parametrize("expected", [ONE_TRACK, TWO_TRACKS], ids=["one", "two"])
def test_masks_of_the_rails_give_the_tracks(tmp_path, write_mask, expected):
    write_mask(tmp_path, rasterize_class_map(expected.tracks, SIZE) == RAIL_CLASS)
    assert_same_tracks(read_labels(tmp_path, "cab").scenes[0], expected, 2)


@pytest.mark.parametrize(
    ("image", "mask", "encode_mask"),
    [
        ("a.jpg", "a_mask.png", lambda mask: mask * 255),
        ("a.png", "a-gt.png", lambda mask: 255 - mask * 255),
        ("images/a.jpg", "masks/a.png", lambda mask: mask),
        ("images/train/a.png", "annotations/train/a.png", lambda mask: mask[..., None] * np.uint8([128, 0, 0])),
        ("JPEGImages/a.jpg", "SegmentationClass/a.png", lambda mask: cv2.GaussianBlur(mask * 255, (0, 0), 1)),
        ("img/a.jpg", "mask/a.png", lambda mask: mask[..., None] * np.uint8([0, 0, 0, 255])),
        ("img/a.jpg", "mask/a.png", lambda mask: mask[..., None] * np.uint8([255, 0, 0, 100])),
        ("img/a.jpg", "mask/a.png", lambda mask: mask[..., None] * np.uint8([255, 0, 0, 0])),
        ("img/a.jpg", "mask/a.png", lambda mask: 255 - mask[..., None] * np.uint8([0, 255, 255])),
        ("img/a.jpg", "mask/a.png", lambda mask: mask.astype(np.uint16) * 1000),
        ("images/a.jpg", "masks/a.jpg", lambda mask: mask * 255),
    ],
)
def test_mask_directories(tmp_path, image, mask, encode_mask):
    write_file(tmp_path / image, create_blank_image(ONE_TRACK))
    write_file((tmp_path / image).with_stem("unlabelled"), create_blank_image(ONE_TRACK))
    write_file(tmp_path / mask, encode_mask(rasterize_union(ONE_TRACK.tracks, SIZE).astype(np.uint8)))
    for source_path in (tmp_path, (tmp_path / mask).parent):
        labels = read_labels(source_path, "cab")
        [scene] = labels.scenes
        assert_same_tracks(scene, ONE_TRACK, 2)
        assert Path(scene.source) == tmp_path / image
        assert labels.skipped == {"images without a mask": 1}


def test_a_mask_of_several_classes_requires_class_roles(tmp_path):
    write_file(tmp_path / "a_mask.png", rasterize_class_map(ONE_TRACK.tracks, SIZE))
    with pytest.raises(UsageError, match=r"'1' .*'2' .*--class"):
        read_labels(tmp_path, "cab")
    assert_same_tracks(read_labels(tmp_path, "cab", {"2": "rail"}).scenes[0], ONE_TRACK, 2)


@pytest.mark.parametrize(("row", "is_partial"), [("0 .5 .5 .2 .4", True), ("1 .5 .5 .2 .4", False)])
def test_a_box_around_a_track_is_not_a_frame_without_rails(tmp_path, row, is_partial):
    write_file(tmp_path / "data.yaml", "names: [track, person]")
    write_file(tmp_path / "labels/a.txt", format_yolo_row(ONE_TRACK))
    write_file(tmp_path / "labels/b.txt", row)
    boxed = read_labels(tmp_path, "cab").scenes[1]
    assert not boxed.tracks
    assert boxed.extra.get("partial", False) == is_partial


@pytest.mark.parametrize(
    "shape",
    [
        build_labelme_shape("rail", "circle", [[1, 1], [5, 5]]),
        build_labelme_shape("track area", "polygon", build_area_polygon(ONE_TRACK.tracks[0])),
    ],
)
def test_a_skipped_shape_makes_its_frame_partial(tmp_path, shape):
    rails = [
        build_labelme_shape("rail", "linestrip", rail)
        for track in TWO_TRACKS.tracks
        for rail in (track.left, track.right)
    ]
    write_file(tmp_path / "a.json", build_labelme_file(TWO_TRACKS, "a.jpg", rails))
    write_file(tmp_path / "b.json", build_labelme_file(TWO_TRACKS, "b.jpg", [shape]))
    labels = read_labels(tmp_path, "cab")
    assert [scene.extra.get("partial") for scene in labels.scenes] == [None, True]
    assert labels.skipped.total() == 1


@pytest.mark.parametrize(
    ("classes", "images", "labels"),
    [
        ("data.yaml", "images/train", "labels/train"),
        ("classes.txt", "images", "labels"),
        ("obj.names", "obj_train_data", "obj_train_data"),
    ],
)
def test_yolo_layouts_with_backgrounds(tmp_path, classes, images, labels):
    write_file(tmp_path / classes, "names: [track]" if classes == "data.yaml" else "track\r\n")
    write_file(tmp_path / labels / "a.txt", format_yolo_row(ONE_TRACK))
    for name in (f"{images}/a.jpg", f"{images}/street.jpg", "test/images/unlabelled.jpg"):
        write_file(tmp_path / name, create_blank_image(ONE_TRACK))
    actual = read_labels(tmp_path, "cab")
    with_track, background = actual.scenes
    assert_same_tracks(with_track, ONE_TRACK, 1)
    assert (Path(background.source).name, background.tracks, background.extra) == ("street.jpg", [], {})
    assert actual.skipped == {"images without labels": 1}


@pytest.mark.parametrize(
    ("file", "name", "image"),
    [
        ("annotations/instances_default.json", "a.jpg", "images/default/a.jpg"),
        ("result.json", "..\\..\\label-studio\\media\\upload\\4\\1f2e-a.jpg", "images/1f2e-a.jpg"),
        ("result.json", "/data/upload/4/a%20b.jpg", "images/a b.jpg"),
        ("result.json", "C:\\Users\\x\\A.JPG", "pictures/a.jpg"),
        ("result.json", "frame_000000", "images/frame_000000.PNG"),
        ("result.json", "/data/upload/4/8f3a01bc-a.jpg", "images/a.jpg"),
        ("result.json", "/data/local-files/?d=day%5Ca.jpg", "images/a.jpg"),
        ("result.json", "https://bucket.invalid/day/a.jpg?Signature=x/y", "images/a.jpg"),
        ("result.json", "br\u00fccke.jpg", "images/bru\u0308cke.jpg"),
    ],
)
def test_images_are_found_where_tools_put_them(tmp_path, file, name, image):
    write_file(tmp_path / file, build_coco_file(ONE_TRACK, name))
    write_file(tmp_path / image, create_blank_image(ONE_TRACK))
    for source_path in (tmp_path, tmp_path / file):
        assert Path(read_labels(source_path, "cab").scenes[0].source) == tmp_path / image


def test_an_image_of_the_same_name_is_not_mistaken(tmp_path):
    for split, scene in (("train", ONE_TRACK), ("val", TWO_TRACKS)):
        write_file(tmp_path / f"annotations/instances_{split}.json", build_coco_file(scene, "a.jpg"))
        write_file(tmp_path / f"images/{split}/a.jpg", create_blank_image(ONE_TRACK))
    write_file(tmp_path / "annotations/instances_other.json", build_coco_file(ONE_TRACK, "a.jpg"))
    other, train, val = (Path(scene.source) for scene in read_labels(tmp_path, "cab").scenes)
    assert (other.exists(), train.parent.name, val.parent.name) == (False, "train", "val")


def test_a_missing_image_is_not_replaced_by_that_of_another_ride(tmp_path):
    write_file(tmp_path / "first/a.json", build_labelme_file(ONE_TRACK))
    write_file(tmp_path / "first/a.jpg", create_blank_image(ONE_TRACK))
    write_file(tmp_path / "first/Info/a.json", build_labelme_file(ONE_TRACK))
    write_file(tmp_path / "second/a.json", build_labelme_file(TWO_TRACKS))
    labels = read_labels(tmp_path, "cab")
    assert [Path(scene.source).exists() for scene in labels.scenes] == [True, False]
    assert labels.skipped == {"copies of another image's labels": 1}


def test_an_embedded_image_is_used_and_survives_a_conversion(tmp_path):
    write_file(
        tmp_path / "in/a.json",
        build_labelme_file(ONE_TRACK, imageData=encode_base64(create_blank_image(ONE_TRACK, 77), "JPEG")),
    )
    write_labels(read_labels(tmp_path / "in", "cab").scenes, tmp_path / "out.jsonl", "records")
    [scene] = read_labels(tmp_path / "out.jsonl").scenes
    assert Path(scene.source) == tmp_path / "out-frames/a.jpg"
    assert np.asarray(Image.open(scene.source)).mean() == 77


def test_a_bad_file_does_not_affect_others(cli, tmp_path, ride):
    image, expected = ride("cab")[0]
    shapes = [build_labelme_shape("route", "polygon", build_area_polygon(expected.paths[0]))]
    for name in ("good", "missing", "cut", "turned"):
        write_file(tmp_path / f"set/{name}.json", build_labelme_file(expected, f"{name}.jpg", shapes))
    write_file(tmp_path / "set/good.jpg", image)
    write_file(tmp_path / "set/cut.jpg", b"\xff\xd8\xff")
    write_file(tmp_path / "set/turned.jpg", np.rot90(image))
    write_file(
        tmp_path / "set/gbk.json",
        json.dumps(build_labelme_file(expected, "轨道.jpg"), ensure_ascii=False).encode("gbk"),
    )
    (tmp_path / "set/loop.json").symlink_to("loop.json")
    stderr = cli("eval", "set", "--view", "cab", "--json", "scores.json").stderr
    for message in (
        "gbk.json: not UTF-8",
        "missing.jpg: no such",
        "cut.jpg: ",
        "turned.jpg: is 448×800",
        "loop.json: ",
    ):
        assert message in stderr
    assert [Path(frame["source"]).name for frame in json.loads((tmp_path / "scores.json").read_text())["frames"]] == [
        "good.jpg"
    ]


@pytest.mark.parametrize("second_starts_at", [0, 3])
def test_each_video_of_a_cvat_project_keeps_its_own_labels(tmp_path, second_starts_at):
    tasks = ""
    tracks = ""
    for number, (width, first) in enumerate([(128, 0), (192, second_starts_at)], 1):
        gray_images = [np.full((96, width, 3), 60 * frame, np.uint8) for frame in range(3)]
        write_video(tmp_path / f"ride{number}.mp4", gray_images)
        size = f"<original_size><width>{width}</width><height>96</height></original_size>"
        tasks += f"<task><id>{number}</id><size>3</size><subset/>{size}<source>ride{number}.mp4</source></task>"
        for x in (30 * number, 30 * number + 20):
            line = f'<polyline frame="{first + 2}" outside="0" points="{x},95;{x},0"/>'
            tracks += f'<track id="{x}" label="rail" task_id="{number}" subset="default">{line}</track>'
    meta = f"<meta><project><tasks>{tasks}</tasks></project></meta>"
    scenes = read_labels(
        write_file(tmp_path / "a.xml", f"<annotations>{meta}{tracks}</annotations>"), "overhead"
    ).scenes
    summaries = [(Path(scene.source).name, scene.frame, scene.width, scene.tracks[0].left[0, 0]) for scene in scenes]
    assert summaries == [("ride1.mp4", 2, 128, 30), ("ride2.mp4", 2, 192, 60)]
    assert [pixels.mean() for _, pixels in iterate_images(scenes)] == pytest.approx([120, 120], abs=3)


def test_cvat_frames_of_a_video_task_that_were_exported_as_images(tmp_path):
    image = format_cvat_image(
        ONE_TRACK,
        "frame_000007",
        f'<polygon label="track" points="{format_cvat_points(build_area_polygon(ONE_TRACK.tracks[0]))}"/>',
    )
    meta = "<meta><task><source>ride.mp4</source></task></meta>"
    file = write_file(tmp_path / "annotations.xml", f"<annotations>{meta}{image}</annotations>")
    [scene] = read_labels(file, "cab").scenes
    assert (Path(scene.source).name, scene.frame) == ("ride.mp4", 7)
    still = write_file(tmp_path / "images/frame_000007.PNG", create_blank_image(ONE_TRACK))
    assert Path(read_labels(file, "cab").scenes[0].source) == still


def test_railbench_ground_truth(tmp_path):
    expected = label_layout(build_layout(create_facing_branch(12)))
    content = build_coco_file(expected, "a.png")
    content["categories"] = [{"id": 1, "name": "rail"}, {"id": 2, "name": "ignore_area"}]
    content["annotations"] = [
        {"image_id": 1, "category_id": 1, "polyline": rail.tolist(), "occlusion": 0, "rightRail": is_right}
        for track in expected.tracks
        for is_right, rail in enumerate((track.left, track.right))
    ]
    [scene] = read_labels(write_file(tmp_path / "gt.json", content)).scenes
    assert_same_tracks(scene, expected)
    assert (len(scene.paths), scene.extra) == (2, {})
    content["annotations"].append({"image_id": 1, "category_id": 2, "polygon": [[0, 0], [9, 0], [9, 9]]})
    assert read_labels(write_file(tmp_path / "gt.json", content)).scenes[0].extra == {"partial": True}


def test_labels4rails_rails_are_centripetal_catmull_rom_splines(tmp_path):
    marks = np.array([[800.0, 1079], [860, 800], [1000, 620], [1250, 540]])
    knots = np.cumsum([0, *np.hypot(*np.diff(marks, axis=0).T) ** 0.5])
    time = knots[1:3].mean()
    # Barry and Goldman's pyramid, at the midpoint of the second segment.
    level = list(marks)
    for spans in ([(0, 1), (1, 2), (2, 3)], [(0, 2), (1, 3)], [(1, 2)]):
        fractions = [(time - knots[start]) / (knots[end] - knots[start]) for start, end in spans]
        level = [first + fraction * (second - first) for fraction, first, second in zip(fractions, level, level[1:])]
    assert interpolate_spline(marks[[0, 1, 1, 2, 3]])[12] == pytest.approx(level[0])
    track = {"relative position": "ego"}
    for side, shift in (("left rail", 0), ("right rail", 200)):
        track[side] = {"points": [{"x": x + shift, "y": y} for x, y in marks]}
    [scene] = read_labels(write_file(tmp_path / "annotations/a.json", {"tracks": {"0": track}})).scenes
    assert measure_gap_px(np.array(level), scene.tracks[0].left) < 0.5 < 5 < measure_gap_px(np.array(level), marks)


def test_one_group_may_be_a_string(tmp_path):
    record = build_overhead_scene(sample_straight_line((9, 99), (9, 0))).to_dict() | {"groups": "night"}
    assert read_labels(write_file(tmp_path / "a.jsonl", record)).scenes[0].extra["groups"] == ["night"]


def test_results_saved_in_a_label_directory_are_not_read_as_its_labels(tmp_path):
    write_file(tmp_path / "a.json", build_labelme_file(ONE_TRACK))
    write_file(tmp_path / "found.jsonl", TWO_TRACKS.to_dict())
    labels = read_labels(tmp_path, "cab")
    assert len(labels.scenes[0].tracks) == 1
    assert labels.skipped == {"files of records beside the labels": 1}


@pytest.mark.parametrize(
    ("directory", "tracks"),
    [
        ("brush-masks/cvat", [1, 1, 1]),
        ("coco-paths/cvat", [1]),
        ("coco-paths/studio", [1]),
        ("yolo-layouts/backgrounds", [1, 0, 0]),
        ("yolo-layouts/studio", [1]),
        ("labelme/embedded", [1]),
        ("labelme/copies", [1]),
        ("labelme/gbk", [1]),
        ("mask-folder", [1, 1, 1]),
        ("cvat-video/task", [1]),
    ],
)
def test_real_exports(data, directory, tracks):
    scenes = read_labels(data / "files" / directory, "cab").scenes
    assert [len(scene.tracks) for scene in scenes] == tracks
    assert [pixels.shape for _, pixels in iterate_images(scenes)] == [(360, 640, 3)] * len(tracks)


def test_a_photograph_is_not_read_as_a_mask(tmp_path, picture):
    write_file(tmp_path / "labels/a.png", picture)
    with pytest.raises(InputError, match=r"a\.png: has the shades of a photograph"):
        read_labels(tmp_path / "labels", "cab")


@pytest.mark.parametrize("kind", ["area", "rails"])
def test_the_mask_of_crossing_tracks_gives_no_false_track(tmp_path, kind):
    plain = build_overhead_scene(
        sample_straight_line((100, 290), (100, -2)), sample_straight_line((400, 290), (400, -2)), gauge=40
    )
    crossing = build_overhead_scene(
        sample_straight_line((216, 290), (296, -2)), sample_straight_line((296, 290), (216, -2)), gauge=40
    )
    for name, scene in (("a", plain), ("b", crossing)):
        classes = rasterize_class_map(scene.tracks, (512, 288))
        write_file(
            tmp_path / f"{name}_mask.png",
            255 * (classes > 0 if kind == "area" else classes == RAIL_CLASS).astype(np.uint8),
        )
    first, second = read_labels(tmp_path, "overhead", {"255": "track" if kind == "area" else "rail"}).scenes
    assert_same_tracks(first, plain, 2)
    assert (second.tracks, second.extra) == ([], {"partial": True})


def test_outlined_rails_with_another_between_them_are_no_track(tmp_path):
    shapes = [
        build_labelme_shape("rail", "polygon", [[x - 2, 280], [x + 2, 280], [x + 2, top], [x - 2, top]])
        for x, top in ((100, 10), (150, 90), (240, 10))
    ]
    file = write_file(tmp_path / "a.json", build_labelme_file(ONE_TRACK, shapes=shapes))
    [scene] = read_labels(file, "overhead", {"rail": "rail"}).scenes
    assert (scene.tracks, scene.extra) == ([], {"partial": True})


def test_an_area_with_a_nonlinear_gauge_is_not_one_track(tmp_path):
    outline = [[100, 340], [140, 340], [190, 170], [140, 10], [100, 10], [50, 170]]
    file = write_file(
        tmp_path / "a.json",
        build_labelme_file(ONE_TRACK, shapes=[build_labelme_shape("track area", "polygon", outline)]),
    )
    [scene] = read_labels(file, "overhead").scenes
    assert (scene.tracks, scene.extra) == ([], {"partial": True})


def test_tracks_that_merge_at_the_far_end_are_truncated(tmp_path):
    mask = rasterize_union(TWO_TRACKS.tracks, SIZE)
    top = int(TWO_TRACKS.tracks[0].left[:, 1].min())
    columns = np.flatnonzero(mask[top + 12])
    mask[top + 8 : top + 12, columns[0] : columns[-1]] = True
    write_mask_image(tmp_path, mask)
    [scene] = read_labels(tmp_path, "cab").scenes
    assert_same_tracks(scene, TWO_TRACKS, 2)
    assert scene.extra == {"partial": True}


def test_yolo_splits_may_repeat_names(tmp_path):
    write_file(tmp_path / "data.yaml", "names: [track]")
    for split, row in (("test", ""), ("train", format_yolo_row(ONE_TRACK))):
        write_file(tmp_path / split / "labels/a.txt", row)
    image = write_file(tmp_path / "train/images/a.png", create_blank_image(ONE_TRACK))
    without_image, actual = read_labels(tmp_path, "cab").scenes
    assert (Path(without_image.source).exists(), Path(actual.source)) == (False, image)


def read_mask(directory, expected, role):
    is_marked = (
        rasterize_union(expected.tracks, SIZE)
        if role == "track"
        else rasterize_class_map(expected.tracks, SIZE) == RAIL_CLASS
    )
    write_mask_image(directory, is_marked)
    return read_labels(directory, "cab", {"255": role})


@pytest.mark.parametrize("role", ["track", "rail"])
def test_the_mask_of_a_facing_switch_is_read_until_its_tracks_diverge(tmp_path, role):
    labels = read_mask(tmp_path, label_layout(build_layout(create_facing_branch(20))), role)
    assert_same_tracks(labels.scenes[0], label_layout(build_layout()), 2)
    assert any("branches of switches" in reason for reason in labels.skipped)


def test_two_tracks_that_join_are_not_one_wide_track(tmp_path):
    [scene] = read_mask(tmp_path, label_layout(build_layout(create_trailing_branch(28, -1))), "track").scenes
    assert (scene.tracks, scene.extra) == ([], {"partial": True})


def test_an_area_that_the_border_cuts_keeps_its_far_curve(tmp_path):
    expected = label_layout(build_layout(create_parallel_line(4.5), curve=1 / 80))
    assert_same_tracks(read_mask(tmp_path, expected, "track").scenes[0], expected, 3)


@pytest.mark.parametrize(
    ("background", "palette"),
    [(1, [255, 255, 255, 0, 0, 0]), (1, [0, 0, 0, 255, 255, 255]), (0, [68, 1, 84, 253, 231, 36]), (0, [0] * 6)],
)
def test_a_palette_in_any_order(tmp_path, background, palette):
    image = Image.fromarray(rasterize_union(ONE_TRACK.tracks, SIZE) ^ np.uint8(background))
    image.putpalette(palette)
    image.save(tmp_path / "a_mask.png")
    assert_same_tracks(read_labels(tmp_path, "cab").scenes[0], ONE_TRACK, 2)


def test_classes_on_a_transparent_background_stay_apart(tmp_path):
    colors = np.uint8([[0, 0, 0, 0], [0, 0, 255, 255], [255, 0, 0, 255]])
    write_file(tmp_path / "a_mask.png", colors[rasterize_class_map(ONE_TRACK.tracks, SIZE)])
    assert_same_tracks(read_labels(tmp_path, "cab", {"#ff0000": "rail"}).scenes[0], ONE_TRACK, 2)


def test_cvats_masks_of_objects_do_not_double_the_frames(tmp_path):
    for directory, level in (("SegmentationClass", 255), ("SegmentationObject", 128)):
        write_file(tmp_path / directory / "a.png", rasterize_union(ONE_TRACK.tracks, SIZE) * np.uint8(level))
    labels = read_labels(tmp_path, "cab")
    assert ([len(scene.tracks) for scene in labels.scenes], labels.skipped.total()) == ([1], 1)


def test_yolo_images_whose_labels_have_other_names_are_no_backgrounds(tmp_path):
    write_file(tmp_path / "classes.txt", "track")
    write_file(tmp_path / "labels/task-17.txt", format_yolo_row(ONE_TRACK).replace("0 ", "0.0 ", 1))
    write_file(tmp_path / "images/a.jpg", create_blank_image(ONE_TRACK))
    labels = read_labels(tmp_path, "cab")
    assert [len(scene.tracks) for scene in labels.scenes] == [1]
    assert labels.skipped["images without labels"] == 1


def test_an_image_that_was_renamed_with_its_labels_is_found(tmp_path):
    write_file(tmp_path / "001.json", build_labelme_file(ONE_TRACK, "IMG_4711.jpg"))
    image = write_file(tmp_path / "001.png", create_blank_image(ONE_TRACK))
    assert Path(read_labels(tmp_path, "cab").scenes[0].source) == image


def test_gaps_in_a_coco_file_affect_only_their_image(tmp_path):
    content = build_coco_file(ONE_TRACK, "a.jpg")
    content["images"] = [{"id": n, "file_name": f"{n}.jpg", "width": None, "height": None} for n in (1, 2)]
    content["annotations"].append({"image_id": 1, "category_id": 1, "segmentation": [[]], "bbox": [1, 1, 9, 9]})
    write_file(tmp_path / "images/1.jpg", create_blank_image(ONE_TRACK))
    labels = read_labels(write_file(tmp_path / "result.json", content), "cab")
    [scene] = labels.scenes
    assert_same_tracks(scene, ONE_TRACK, 1)
    assert ((scene.width, scene.height), scene.extra) == (SIZE, {"partial": True})
    assert any("2.jpg is not found" in reason for reason in labels.skipped)


def test_labels_and_images_that_are_skipped_are_counted(tmp_path):
    write_file(tmp_path / "a.json", build_labelme_file(ONE_TRACK))
    for name in ("a.jpg", "b.jpg"):
        write_file(tmp_path / name, create_blank_image(ONE_TRACK))
    assert read_labels(tmp_path, "cab").skipped == {"images without labels": 1}
    write_file(tmp_path / "labels.jsonl", ONE_TRACK.to_dict())
    assert read_labels(tmp_path).skipped == {"JSON and XML files beside the labels (name one to read it)": 1}


@pytest.mark.parametrize(("text", "cause"), [("", "skipped 1: empty files"), ("{,}", "a.json: not valid JSON")])
def test_a_failed_export_names_its_cause(tmp_path, text, cause):
    write_file(tmp_path / "a.json", text)
    with pytest.raises(InputError, match=cause):
        read_labels(tmp_path, "cab")
