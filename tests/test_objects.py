import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import build_layout, label_layout, run_detect

from railpath import UsageError
from railpath.applications.warning.objects import ObjectDetector, compute_far_window, locate_object_model
from railpath.cli.options import fill_optional_values
from railpath.defaults import OBJECT_MODEL
from railpath.structures.obstacle import Obstacle


@pytest.fixture(scope="module")
def detr():
    try:
        return locate_object_model(OBJECT_MODEL)
    except UsageError as error:
        pytest.skip(str(error))


def test_a_bare_option_takes_no_footage_for_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/config.json").touch()
    for rest in ([], ["--view"], ["photos"], ["day/ride.mp4"], ["rtsp://host/cab"], ["camera:0"]):
        assert fill_optional_values(["--objects", *rest]) == [f"--objects={OBJECT_MODEL}", *rest]
    for model in ("mine", "hustvl/yolos-tiny", "someone/detector-v1.5"):
        assert fill_optional_values(["--objects", model]) == ["--objects", model]


def test_the_far_end_gets_a_closer_look():
    class LargeObjectDetector(ObjectDetector):
        """Finds the white patch only where it fills enough of the picture."""

        def __init__(self):
            pass

        def _detect_objects(self, image):
            rows, columns = np.nonzero(image[..., 0])
            if len(rows) < 0.002 * image[..., 0].size:
                return []
            return [Obstacle(np.array([columns.min(), rows.min(), columns.max(), rows.max()], float), score=0.9)]

    def actual(left, top, right, bottom, scene):
        image = np.zeros((352, 640, 3), np.uint8)
        image[top : bottom + 1, left : right + 1] = 255
        return [item.box.tolist() for item in LargeObjectDetector()(image, scene)]

    scene = label_layout(build_layout())
    assert actual(317, 118, 322, 132, replace(scene, paths=[])) == []
    assert actual(317, 118, 322, 132, scene) == [[317, 118, 322, 132]]
    assert actual(300, 110, 340, 150, scene) == [[300, 110, 340, 150]]
    cut_by_the_window = [compute_far_window(scene)[2] - 20, 110, 600, 150]
    assert actual(*cut_by_the_window, scene) == [cut_by_the_window]


def test_a_download_is_announced_and_takes_no_pickle(monkeypatch, capsys, tmp_path):
    requests = []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, **options: requests.append(options) or tmp_path
    )
    assert locate_object_model("nobody/nothing") == tmp_path
    assert "Downloading nobody/nothing" in capsys.readouterr().err
    assert requests == [{"allow_patterns": ["*.json", "*.safetensors"]}]


def test_what_is_no_model_is_refused_before_any_output(tmp_path, photo, monkeypatch):
    (tmp_path / "config.json").write_text("{}")
    for model, cause in ((tmp_path, "cannot be loaded"), (tmp_path / "gone", "neither a directory nor")):
        with pytest.raises(UsageError, match=cause):
            run_detect(photo, f"--objects={model}", "--json", tmp_path / "out.jsonl")
    assert not (tmp_path / "out.jsonl").exists()
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(UsageError, match="objects extra"):
        locate_object_model(tmp_path)


def test_detr_finds_a_person_on_the_track_without_any_connection(cli, data, detr):
    picture = data / "real/hard-cab/images/web-photo-001.jpg"
    result = cli("detect", picture, "--objects", "--view", "cab", "--json", "-")
    record = json.loads(result.stdout)
    assert record["warning"] == "stop"
    assert ("person", "fouls") in [(item["label"], item["status"]) for item in record["obstacles"]]
    assert "Downloading" not in result.stderr
