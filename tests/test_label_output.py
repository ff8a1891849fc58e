"""Exported labels meet the requirements of the tools that import them."""

import json
import os
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import build_layout, build_overhead_scene, label_layout, sample_straight_line, write_video
from hypothesis import given
from hypothesis import strategies as st
from label_files import create_blank_image, write_file
from PIL import Image

from railpath import read_labels
from railpath.evaluation.evaluation import match_results
from railpath.labels.writing import infer_format, write_labels

SCENE = label_layout(build_layout())


def write_scene_images(directory, names):
    """Each image's gray level is ten times its scene's track id."""
    scenes = []
    for number, name in enumerate(names, 1):
        image = write_file(directory / name, create_blank_image(SCENE, 10 * number))
        scenes.append(replace(SCENE, source=str(image), tracks=[replace(SCENE.tracks[0], id=number)]))
    return scenes


def assert_images_match_scenes(scenes, count):
    pairs = sorted((scene.tracks[0].id, np.asarray(Image.open(scene.source)).mean()) for scene in scenes)
    assert pairs == [(number, 10 * number) for number in range(1, count + 1)]


NAMES = ["first/a.jpg", "second/a.jpg", "second/a.tif", "bell\x07.jpg", "x" * 251 + ".jpg"]


def test_labelme_finds_each_image_with_its_labels_beside_it(tmp_path):
    write_labels(write_scene_images(tmp_path, [*NAMES, "out/a.jpg", "out/sub/b.png"]), tmp_path / "out", "labelme")
    images = [file for file in (tmp_path / "out").rglob("*.*") if file.suffix != ".json"]
    assert len(images) == 7
    for image in images:
        assert json.loads(image.with_suffix(".json").read_text())["imagePath"] == image.name
    assert_images_match_scenes(read_labels(tmp_path / "out").scenes, 7)


def test_labelme_gets_the_size_of_the_image(tmp_path):
    [scene] = write_scene_images(tmp_path, ["a.jpg"])
    write_labels([scene.resized(320, 176)], tmp_path / "out", "labelme")
    [reloaded] = read_labels(tmp_path / "out").scenes
    assert (reloaded.width, reloaded.height) == (640, 352)
    assert reloaded.tracks[0].left == pytest.approx(scene.tracks[0].left, abs=0.01)


def test_cvat_can_match_images_by_name_and_by_nothing_else(tmp_path):
    write_labels(write_scene_images(tmp_path, NAMES), tmp_path / "out.xml", "cvat")
    images = ElementTree.parse(tmp_path / "out.xml").findall("image")
    uploaded = sorted(file.name for file in (tmp_path / "out-frames").iterdir())
    assert sorted(image.get("name") for image in images) == uploaded
    assert len({Path(name).stem for name in uploaded}) == 5
    assert min(int(image.get("id")) for image in images) > 10**6
    to_create = {label["name"] for label in json.loads((tmp_path / "out-labels.txt").read_text())}
    assert {shape.get("label") for image in images for shape in image} <= to_create
    assert_images_match_scenes(read_labels(tmp_path / "out.xml").scenes, 5)


def test_control_characters_in_the_name_of_a_missing_image(tmp_path):
    skipped = write_labels([replace(SCENE, source=str(tmp_path / "a\x01.jpg"))], tmp_path / "out.xml", "cvat")
    assert Path(read_labels(tmp_path / "out.xml").scenes[0].source).name == "a\x01.jpg"
    assert skipped.total() == 1


def test_an_unreadable_image_does_not_affect_others(tmp_path):
    scenes = write_scene_images(tmp_path, ["a.jpg", "b.jpg"])
    write_file(tmp_path / "a.jpg", b"no image")
    [reason] = write_labels(scenes, tmp_path / "out", "labelme")
    assert "a.jpg: not an image" in reason
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["a.json", "b.jpg", "b.json"]


def test_an_image_on_another_drive_is_named_in_full(tmp_path, monkeypatch):
    def raise_mount_error(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    [scene] = write_scene_images(tmp_path, ["a.jpg"])
    monkeypatch.setattr(os.path, "relpath", raise_mount_error)
    write_labels([scene], tmp_path / "out.jsonl", "records")
    assert json.loads((tmp_path / "out.jsonl").read_text())["source"] == (tmp_path / "a.jpg").as_posix()


@given(start=st.floats(-200, 700), end=st.floats(50, 450), upwards=st.booleans())
def test_railbench_rails_stay_in_the_image_and_reach_its_border(tmp_path_factory, start, end, upwards):
    line = sample_straight_line((start, 300), (end, -0.4))
    scene = replace(build_overhead_scene(line if upwards else line[::-1]), source="a.png")
    file = tmp_path_factory.mktemp("bench") / "out.json"
    write_labels([scene], file, "railbench")
    rails = [np.array(rail) for rail in json.loads(file.read_text())["a.png"]["rails"]]
    assert len(rails) == 2
    for rail in rails:
        to_border = np.concatenate([rail, (511, 287) - rail], axis=1).min(axis=1)
        assert to_border.min() >= 0
        assert to_border[0] < 1
        assert rail[0, 1] >= rail[-1, 1]


def test_corrected_stills_are_matched_with_the_results_of_their_video():
    results = [replace(SCENE, source="ride.mp4", frame=frame) for frame in range(3)] + [replace(SCENE, source="b.tif")]
    targets = [replace(SCENE, source="out/ride-000002.jpg", frame=2), replace(SCENE, source="out/b.png")]
    assert match_results(targets, results) == results[2:]


def test_a_bag_is_written_without_stills(tmp_path):
    highlevel = pytest.importorskip("rosbags.highlevel")
    video = write_video(tmp_path / "ride.mp4", [create_blank_image(SCENE)] * 2)
    route = replace(SCENE.paths[0], ground_m=np.linspace((5, 0, 0), (50, 0, 0), len(SCENE.paths[0].left)))
    scenes = [replace(SCENE, paths=[route], source=str(video), frame=frame, time=frame / 25) for frame in range(2)]
    target = tmp_path / "routes.mcap"
    write_labels(scenes, target, infer_format(target, None))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["ride.mp4", "routes.mcap"]
    with highlevel.AnyReader([target]) as bag:
        assert [stamp_ns for _, stamp_ns, _ in bag.messages()] == [0, 40_000_000]
