"""The records and labels that release 0.4.0 wrote, in release_0_4_0/, load without loss."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from railpath import read_labels
from railpath.io.formats import records

STORED = Path(__file__).parent / "release_0_4_0"
IMAGE_SIZES = {"cab": (640, 352), "overhead": (512, 288)}


@pytest.fixture
def stored_directory(tmp_path):
    """A copy of the stored files, with the images that they refer to."""
    copy = shutil.copytree(STORED, tmp_path / "stored")
    for view, size in IMAGE_SIZES.items():
        Image.new("RGB", size, "grey").save(copy / f"{view}.png")
    return copy


def assert_contains(new, old, key_path="record"):
    """Asserts that every value of `old` is in `new`, which may have further keys."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{key_path}.{key}"
            assert_contains(new[key], value, f"{key_path}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), key_path
        for index, value in enumerate(old):
            assert_contains(new[index], value, f"{key_path}[{index}]")
    elif "center" in key_path:
        # The center is recomputed from the rounded rails.
        assert new == pytest.approx(old, abs=0.011), key_path
    else:
        assert new == old, key_path


@pytest.mark.parametrize("name", ["results", "cab", "overhead"])
def test_records(name):
    file = STORED / f"{name}.jsonl"
    [scene] = records.read(file)
    assert_contains(scene.to_dict(), json.loads(file.read_text()))


@pytest.mark.parametrize("name", ["cab.jsonl", "labelme.json", "cvat.xml"])
def test_labels(stored_directory, name):
    labels = read_labels(stored_directory / name)
    written = json.loads((STORED / "cab.jsonl").read_text())
    written["source"] = str(stored_directory / "cab.png")
    [scene] = labels.scenes
    assert_contains(scene.to_dict(), written)
    assert not labels.skipped
