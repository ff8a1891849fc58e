"""The cache of compiled networks changes no result, even if it is corrupt or unwritable."""

import shutil
import sys
from pathlib import Path

import pytest

from railpath import Detector
from railpath.inference import backends, model_file
from railpath.inference.bundle import load_bundle, write_bundle

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or backends.select_default_backend() != "openvino",
    reason="needs OpenVINO and XDG_CACHE_HOME",
)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "railpath"


def test_a_second_start_compiles_nothing(cache_directory, picture, monkeypatch):
    first = Detector("cab")(picture).to_dict()
    monkeypatch.setattr(sys.modules["openvino"].Core, "compile_model", None)
    assert first["paths"]
    assert Detector("cab")(picture).to_dict() == first


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:-9], lambda data: data[:90_000] + bytes(4096) + data[94_096:]],
    ids=["empty", "truncated", "zeroed block"],
)
def test_a_corrupt_entry_is_replaced(cache_directory, picture, damage):
    first = Detector("cab")(picture).to_dict()
    damaged = {file: damage(file.read_bytes()) for file in cache_directory.iterdir()}
    assert len(damaged) == 4, "the whole frame, the far crop, and both blade networks"
    for file, data in damaged.items():
        file.write_bytes(data)
    assert Detector("cab")(picture).to_dict() == first
    assert all(file.read_bytes() != data for file, data in damaged.items())


def test_detection_works_without_a_writable_cache(cache_directory, picture):
    cache_directory.touch()
    assert Detector("cab")(picture).paths


def test_private_weights_are_not_cached(cache_directory, picture):
    file = Path(shutil.copy(model_file.locate_model("compact", "cab"), cache_directory.parent))
    write_bundle(load_bundle("compact", "cab"), file)
    assert Detector(model=file)(picture).switches
    assert not cache_directory.exists()


def test_the_next_call_does_not_overwrite_outputs(picture):
    backend = backends.create_backend(model_file.locate_model("compact", "cab").read_bytes())
    first = backend.run(picture[None, :128, :320])["lines"]
    expected = first.copy()
    second = backend.run(picture[None, -128:, 200:520])["lines"]
    assert (first == expected).all()
    assert (second != expected).any()
