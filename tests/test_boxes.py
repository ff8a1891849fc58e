import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import build_layout, label_layout
from pycocotools.mask import encode

from railpath import InputError, UsageError, check_clearance
from railpath.io.formats.boxes import BoxFile

ON_TRACK_BBOX = [300, 200, 40, 80]


@pytest.fixture
def load_boxes(tmp_path):
    def load_content(content):
        (tmp_path / "boxes.json").write_text(json.dumps(content))
        return BoxFile(tmp_path / "boxes.json")

    return load_content


def build_sized_dataset(width, height, bbox):
    return {
        "images": [{"id": 3, "file_name": "day\\a.jpg", "width": width, "height": height}],
        "categories": [{"id": 1, "name": "person"}],
        "annotations": [{"image_id": 3, "category_id": 1, "bbox": bbox, "score": 0.8}],
    }


def check_frame(load_boxes, **fields):
    scene = replace(label_layout(build_layout()), **fields)
    scene = check_clearance(scene, load_boxes.get_obstacles(scene))
    load_boxes.mark_checked(scene)
    return scene.obstacles


@pytest.mark.parametrize("scale", [0.75, 1, 3])
def test_boxes_for_another_size_are_rescaled(load_boxes, scale):
    file = load_boxes(build_sized_dataset(640 * scale, 352 * scale, [scale * value for value in ON_TRACK_BBOX]))
    [person] = check_frame(file, source="a.jpg")
    assert person.box == pytest.approx([299.5, 199.5, 339.5, 279.5])
    assert (person.status, person.label, person.score) == ("fouls", "person", 0.8)
    assert not file.count_skipped()


def test_boxes_for_another_aspect_ratio_are_rejected(load_boxes):
    with pytest.raises(InputError, match=r"640×352.*640×640"):
        check_frame(load_boxes(build_sized_dataset(640, 640, ON_TRACK_BBOX)), source="a.jpg")


def test_a_box_outside_the_image_is_reported(load_boxes):
    file = load_boxes([{"image_id": "a", "bbox": bbox} for bbox in (ON_TRACK_BBOX, [900, 200, 40, 80])])
    assert [item.status for item in check_frame(file, source="a.jpg")] == ["fouls", "unknown"]
    assert file.count_skipped() == {"boxes outside the image, which are unknown": 1}


def test_boxes_past_the_videos_end_are_reported(load_boxes):
    file = load_boxes([{"image_id": frame, "bbox": ON_TRACK_BBOX} for frame in (0, 1, 2, 500, 501)])
    for frame in (0, 2):
        assert len(check_frame(file, frame=frame, time=frame / 25)) == 1
    assert file.count_skipped() == {"boxes past the last frame read, which is 2": 2}


def test_an_unknown_image_skips_only_its_boxes(load_boxes):
    file = load_boxes([{"image_id": name, "bbox": ON_TRACK_BBOX} for name in ("gone.jpg", "a.jpg")])
    file.bind_inputs([Path("a.jpg")])
    assert [item.status for item in check_frame(file, source="a.jpg")] == ["fouls"]
    assert file.count_skipped() == {"boxes of images that were not read, such as gone.jpg": 1}


@pytest.mark.parametrize("stills", [[Path("b.jpg")], []])
def test_a_file_about_other_inputs_is_rejected(load_boxes, stills):
    with pytest.raises(UsageError, match=r"a\.jpg names no input"):
        load_boxes(build_sized_dataset(640, 352, ON_TRACK_BBOX)).bind_inputs(stills)


def test_the_pages_of_a_tiff_get_their_boxes_by_number(load_boxes):
    file = load_boxes([{"image_id": 1, "bbox": ON_TRACK_BBOX}])
    file.bind_inputs([])
    assert [len(check_frame(file, source="pages.tif", frame=page)) for page in (0, 1)] == [0, 1]
    assert not file.count_skipped()


def test_integer_ids_may_be_floats(load_boxes):
    file = load_boxes([{"image_id": 12.0, "category_id": 1.0, "bbox": ON_TRACK_BBOX}])
    file.bind_inputs([])
    assert [item.label for item in check_frame(file, frame=12, time=0.48)] == ["1"]


def build_dataset(*names):
    """The first image has a box, and the others have none."""
    images = [{"id": index, "file_name": name} for index, name in enumerate(names)]
    return {"images": images, "annotations": [{"image_id": 0, "bbox": ON_TRACK_BBOX}]}


@pytest.fixture
def stills(tmp_path):
    files = [tmp_path / directory / "0001.jpg" for directory in ("ride_a", "ride_b", "ride_c")]
    for file in files:
        file.parent.mkdir()
        file.write_text(file.parent.name)
    return files


@pytest.mark.parametrize(
    "content",
    [
        build_dataset("ride_a/0001.jpg", "ride_b/0001.jpg"),
        build_dataset("D:\\data\\ride_a\\0001.jpg", "D:\\data\\ride_b\\0001.jpg"),
        build_dataset("./ride_a/0001.jpg", "0001.jpg"),
        build_dataset("ride_a/0001.jpg"),
        [{"image_id": "ride_a/0001.jpg", "bbox": ON_TRACK_BBOX}],
        [{"image_id": "ride_a/0001", "bbox": ON_TRACK_BBOX}],
    ],
)
def test_images_with_one_base_name_get_their_own_boxes(load_boxes, stills, content, monkeypatch):
    box_file = load_boxes(content)
    box_file.bind_inputs(stills[:2])
    assert [len(check_frame(box_file, source=str(still))) for still in stills[:2]] == [1, 0]
    monkeypatch.chdir(stills[0].parent)
    assert len(check_frame(box_file, source="0001.jpg")) == 1


def test_ambiguous_image_names_are_rejected(load_boxes, stills):
    with pytest.raises(UsageError, match="matches both"):
        load_boxes(build_dataset("0001.jpg")).bind_inputs(stills)
    for names in (("0001.jpg", "0001.jpg"), ("x/0001.jpg", "y/0001.jpg")):
        with pytest.raises(InputError, match="matches 2 images"):
            load_boxes(build_dataset(*names)).bind_inputs(stills[:1])
    content = build_dataset("a.jpg", "b.jpg")
    content["images"][1]["id"] = 0
    with pytest.raises(InputError, match="same id"):
        load_boxes(content)


def test_a_copy_of_an_image_gets_its_boxes(load_boxes, stills):
    box_file = load_boxes(build_dataset("ride_a/0001.jpg"))
    stills[2].write_bytes(stills[0].read_bytes())
    assert len(check_frame(box_file, source=str(stills[2]))) == 1


def test_only_a_dataset_states_which_frames_it_omits(load_boxes, stills):
    scenes = [replace(label_layout(build_layout()), source=str(still)) for still in stills]
    dataset = load_boxes(build_dataset("ride_a/0001.jpg", "ride_b/0001.jpg"))
    assert [dataset.covers_frame(scene) for scene in scenes] == [True, True, False]
    results = load_boxes([{"image_id": "ride_a/0001.jpg", "bbox": ON_TRACK_BBOX}])
    assert [results.covers_frame(scene) for scene in scenes] == [True, None, None]


@pytest.mark.parametrize("bbox", [[0.47, 0.57, 0.06, 0.23], [-0.01, 0.5, 1.02, 0.4]])
def test_normalized_boxes_are_rejected(load_boxes, bbox):
    with pytest.raises(InputError, match=r"box 2: .*normalized.*pixels"):
        load_boxes([{"image_id": 0, "bbox": values} for values in (ON_TRACK_BBOX, bbox)])
    with pytest.raises(InputError, match="normalized"):
        load_boxes(build_sized_dataset(640, 352, bbox))


def test_boxes_as_two_corners_are_rejected(load_boxes):
    corners = {"image_id": "a", "bbox": [300, 200, 340, 280]}
    with pytest.raises(InputError, match="only as left, top, right, bottom"):
        check_frame(load_boxes([corners]), source="a.jpg")
    assert len(check_frame(load_boxes([corners, {"image_id": "a", "bbox": ON_TRACK_BBOX}]), source="a.jpg")) == 2


@pytest.mark.parametrize("is_run_length", [False, True])
def test_a_segmentation_gives_the_rescaled_outline(load_boxes, is_run_length):
    mask = np.zeros((704, 1280), np.uint8, order="F")
    mask[400:560, 600:680] = mask[:9, :9] = 1
    run_length = {"size": [704, 1280], "counts": encode(mask)["counts"].decode()}
    polygons = [[0, 0, 9, 0, 9, 9], [600, 400, 680, 400, 680, 560, 600, 560]]
    content = build_sized_dataset(1280, 704, [600, 400, 80, 160])
    content["annotations"][0]["segmentation"] = run_length if is_run_length else polygons
    [obstacle] = load_boxes(content).get_obstacles(replace(label_layout(build_layout()), source="a.jpg"))
    assert [*obstacle.outline.min(axis=0), *obstacle.outline.max(axis=0)] == pytest.approx(obstacle.box, abs=0.3)


def test_names_match_in_either_unicode_form(load_boxes):
    box_file = load_boxes(build_dataset("Z\u00fcrich/gr\u00fcn.jpg", "Bern/gr\u00fcn.jpg"))
    assert len(check_frame(box_file, source="Zu\u0308rich/gru\u0308n.jpg")) == 1
