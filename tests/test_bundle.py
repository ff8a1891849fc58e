import json
import pickle
import shutil

import pytest

from railpath import Detector, UsageError
from railpath.inference.bundle import MANIFEST_NAME, load_bundle, write_bundle
from railpath.inference.model_file import WEIGHTS_DIRECTORY


def copy_network(name, directory):
    directory.mkdir(exist_ok=True)
    return directory / shutil.copy(WEIGHTS_DIRECTORY / f"{name}.onnx", directory / "model.onnx")


@pytest.mark.parametrize("name", ["", MANIFEST_NAME, "compact-overhead.onnx", "compact-survey.onnx"])
def test_the_shipped_bundle_by_any_path_equals_the_default(name):
    assert load_bundle(WEIGHTS_DIRECTORY / name, "overhead") == load_bundle("compact", "overhead")


@pytest.mark.parametrize(
    ("name", "role", "view"),
    [
        ("compact-cab", "cab", "cab"),
        ("blades", "blades", "cab"),
        ("compact-overhead", "overhead", "overhead"),
        ("compact-survey", "survey", "overhead"),
        ("compact-along", "aligned", "overhead"),
    ],
)
def test_a_written_bundle_replaces_one_role_and_keeps_the_others(tmp_path, name, role, view):
    default = load_bundle("compact", view)
    write_bundle(default, copy_network(name, tmp_path / "run"))
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    bundle = load_bundle(moved / "model.onnx")
    assert bundle == load_bundle(moved)
    assert (bundle.view, bundle.roles) == (view, default.roles)
    assert bundle.files[role] == moved / "model.onnx"
    assert {bundle.files[each].parent for each in bundle.roles} == {moved}
    assert bundle.compute_digest() == default.compute_digest()


def test_a_written_bundle_detects_narrow_tracks_as_the_default_does(tmp_path, detector, plain_line):
    write_bundle(load_bundle("compact", "overhead"), copy_network("compact-overhead", tmp_path / "run"))
    image = plain_line("overhead")[::4, ::4]
    expected = detector("overhead").extract_centerlines(image, 11)
    predicted = Detector(model=tmp_path / "run" / "model.onnx").extract_centerlines(image, 11)
    assert expected
    assert [line.points.tolist() for line in predicted] == [line.points.tolist() for line in expected]


@pytest.mark.parametrize("manifest", [None, '{"name": "a web page"}'])
def test_a_file_outside_a_manifest_is_a_bundle_of_one_with_the_shared_roles(tmp_path, manifest):
    if manifest:
        (tmp_path / MANIFEST_NAME).write_text(manifest)
    bundle = load_bundle(copy_network("compact-cab", tmp_path))
    assert bundle.files["cab"] == tmp_path / "model.onnx"
    assert bundle.files["blades"] == WEIGHTS_DIRECTORY / "blades.onnx"
    assert not {"overhead", "survey", "aligned"} & set(bundle.files)


def test_the_blades_option_replaces_that_role(tmp_path):
    file = copy_network("blades", tmp_path)
    assert load_bundle("compact", "cab", file).files["blades"] == file


def test_the_digest_changes_with_any_network(tmp_path):
    write_bundle(load_bundle("compact", "overhead"), copy_network("compact-overhead", tmp_path))
    before = load_bundle(tmp_path).compute_digest()
    (tmp_path / "aligned.onnx").write_bytes(b"other weights")
    assert load_bundle(tmp_path).compute_digest() != before


def test_a_scene_refers_to_its_bundle(detector, picture):
    scenes = [detector("cab")(picture), detector("cab").tracker()(picture, 0)]
    assert [pickle.loads(pickle.dumps(scene)).bundle for scene in scenes] == [detector("cab").bundle] * 2


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"version": 2, "networks": {"cab": "model.onnx"}}, "newer railpath"),
        ({"version": 1, "networks": {"signals": "model.onnx"}}, "newer railpath"),
        ({"version": 1, "networks": {"cab": "missing.onnx"}}, "not a file in its directory"),
        ({"version": 1, "networks": {"cab": str(WEIGHTS_DIRECTORY / "tpenet.onnx")}}, "not a file in its directory"),
        ({"version": 1, "networks": {"cab": "model.onnx"}}, "for the role blades, not cab"),
        ({"version": 1, "networks": {}}, "names no network"),
        ({"version": 1}, "not a model manifest"),
        ([], "not a model manifest"),
    ],
)
def test_an_invalid_manifest_is_rejected(tmp_path, manifest, message):
    copy_network("blades", tmp_path)
    (tmp_path / MANIFEST_NAME).write_text(json.dumps(manifest))
    with pytest.raises(UsageError, match=message):
        Detector("cab", tmp_path)
