import multiprocessing
import pickle
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest
from helpers import measure_gap_px, write_video

from railpath import Detector, UsageError, read_labels
from railpath.evaluation.evaluation import evaluate_scenes
from railpath.inference.model_file import WEIGHTS_DIRECTORY
from railpath.inference.recent_frames import MAX_RETAINED_FRAMES
from railpath.labels.stills import iterate_images
from railpath.render.ground_truth import GroundTruthBuilder
from railpath.render.rasterizer import Rasterizer
from railpath.render.stage import build_stage
from railpath.render.world_camera import WorldCamera

MODELS = [("cab", "compact"), ("overhead", "compact"), ("cab", "tpenet"), ("overhead", "dwpis")]


@pytest.mark.parametrize(("view", "model"), MODELS)
def test_shipped_models_find_rendered_tracks(detector, renderer, request, view, model):
    if (view, model) == ("overhead", "compact"):
        reason = "the IoU is 0.72: one of the 16 tracks, which trees half cover, is found only in another orientation"
        request.applymarker(pytest.mark.xfail(strict=True, reason=reason))
    images, targets = zip(*islice(renderer(view).generate_stills("ballast"), 16))
    scores = evaluate_scenes(targets, [detector(view, model)(picture) for picture in images]).groups["all"]
    assert scores["iou"] > (0.75 if model == "compact" else 0.45)


@pytest.mark.parametrize(
    ("view", "model", "minimums"),
    [
        ("cab", "compact", {"iou": 0.975, "pixel_precision": 0.965, "pixel_recall": 0.965, "path_recall": 0.99}),
        ("overhead", "compact", {"iou": 0.95, "center_f": 0.975, "track_precision": 0.98, "track_recall": 0.98}),
        ("cab", "tpenet", {"iou": 0.96, "pixel_precision": 0.945, "path_recall": 0.96}),
        ("overhead", "dwpis", {"iou": 0.9, "center_f": 0.95}),
    ],
)
def test_real_footage(detector, data, view, model, minimums):
    targets = read_labels(data / "real" / view).scenes
    scores = evaluate_scenes(
        targets, [detector(view, model)(picture) for _, picture in iterate_images(targets)]
    ).groups["all"]
    assert {name: scores[name] for name in minimums if scores[name] < minimums[name]} == {}
    assert scores["false_alarms"] == 0


@pytest.mark.parametrize(("view", "model"), MODELS)
@pytest.mark.parametrize("shape", [(1, 1), (250, 7000), (900, 31), (361, 641)])
def test_blank_and_noisy_images_of_any_shape_give_no_tracks(detector, view, model, shape):
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    for picture in (noise * 0, noise * 0 + 255, *[noise] * (shape == (361, 641))):
        scene = detector(view, model)(picture)
        assert (scene.height, scene.width, scene.tracks, scene.paths) == (*shape, [], [])
        assert np.array_equal(scene.draw(picture), picture)


def test_a_4k_frame_from_high_up(detector, renderer):
    stage = build_stage("overhead", "overhead 4 ride", renderer("overhead").textures, (640, 360), 250)
    camera = WorldCamera((0, 215 / 2, 125), 1.4, np.pi / 2, 0, np.pi / 2, (3840, 2160))
    stage.world.light = stage.world.light._replace(visibility_m=1e4)
    picture, hidden = Rasterizer(stage.world).render_image(camera)
    target = GroundTruthBuilder(stage.world.layout, camera, hidden).build_scene("overhead", stage.route)
    assert np.hypot(*(target.tracks[0].right[9] - target.tracks[0].left[9])) < 0.0085 * 3840
    assert evaluate_scenes([target], [detector("overhead")(picture)]).groups["all"]["center_f"] > 0.8


def test_the_engines_agree_on_plain_track(detector, picture):
    ours, other = detector("cab")(picture), Detector("cab", engine="onnxruntime")(picture)
    assert measure_gap_px(ours.paths[0].left, other.paths[0].left) < 0.5


@pytest.mark.parametrize(
    ("view", "group", "minimums"),
    [
        ("cab", "facing-switch", {"iou": 0.99, "path_precision": 0.95, "path_recall": 0.95, "junction_recall": 0.8}),
        ("overhead", "junction", {"iou": 0.93, "center_f": 0.9, "track_precision": 0.9, "track_recall": 0.9}),
    ],
)
def test_the_engines_differ_within_bounds_at_junctions(detector, renderer, view, group, minimums):
    """They round 8-bit layers differently, which can tip a decision of the decoder."""
    stills = renderer(view).generate_stills(group)
    images = list(islice((image for image, scene in stills if "high" not in scene.extra["groups"]), 12))
    expected = [detector(view, engine="openvino")(image) for image in images]
    predicted = [detector(view, engine="onnxruntime")(image) for image in images]
    assert sum(len(scene.junctions) for scene in expected) >= 2
    scores = evaluate_scenes(expected, predicted).groups["all"]
    assert {name: scores[name] for name in minimums if scores[name] < minimums[name]} == {}
    assert scores.get("set_wrong", 0) == 0


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
@pytest.mark.parametrize("passed", ["detector", "lambda picture: detector(picture)"])
def test_a_pool_may_use_a_detector_that_was_made_before_it(photo, engine, passed):
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("this system cannot fork")
    script = f"""
import multiprocessing, railpath
detector = railpath.Detector("cab", engine={engine!r}, threads=2)
expected = detector({str(photo)!r}).to_dict()
def inherited(picture): return ({passed})(picture)
with multiprocessing.get_context("fork").Pool(1) as pool:
    [scene] = pool.map_async(detector if {passed == "detector"} else inherited, [{str(photo)!r}]).get(120)
assert scene.paths and scene.to_dict() == expected
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_pickled_detector_keeps_its_model_and_settings(tmp_path, picture, monkeypatch):
    monkeypatch.chdir(WEIGHTS_DIRECTORY)
    original = Detector(model="tpenet.onnx", settings={"degree": 1})
    monkeypatch.chdir(tmp_path)
    assert pickle.loads(pickle.dumps(original))(picture).to_dict() == original(picture).to_dict()


def test_a_tracker_smooths_as_a_stream_does_and_scenes_have_their_image(detector, ride, tmp_path):
    video_file = write_video(tmp_path / "ride.mp4", [picture for picture, _ in ride("cab")[:5]])
    tracker = detector("cab").tracker()
    for streamed in detector("cab").stream(video_file):
        tracked = tracker(streamed.image, streamed.time)
        assert np.array_equal(tracked.image, streamed.image)
        assert tracked.frame == streamed.frame
        assert measure_gap_px(tracked.paths[0].left, streamed.paths[0].left) < 1
    assert pickle.loads(pickle.dumps(streamed)).image is None


def test_a_list_of_all_scenes_does_not_hold_all_frames(detector):
    tracker = detector("cab").tracker()
    scenes = [tracker(np.full((32, 32, 3), index, np.uint8), index / 25) for index in range(MAX_RETAINED_FRAMES + 1)]
    assert scenes[1].image[0, 0, 0] == 1
    with pytest.raises(UsageError, match="latest"):
        _ = scenes[0].image


def test_a_frame_is_freed_with_its_scene(detector):
    tracker = detector("cab").tracker()
    picture = np.zeros((32, 32, 3), np.uint8)
    scene = tracker(picture, 0)
    reference = weakref.ref(scene.image)
    del picture, scene
    tracker(np.zeros((32, 32, 3), np.uint8), 0.04)
    assert reference() is None


def test_parallel_workers_give_the_same_scenes_as_one_thread(ride, tmp_path):
    video_file = write_video(tmp_path / "ride.mp4", [picture for picture, _ in ride("cab")[:12]])
    parallel_detector = Detector("cab", threads=2)
    # Only its workers may run the predictor.
    parallel_detector.predict_scene = None
    sequential_records = [scene.to_dict() for scene in Detector("cab", threads=1).stream(video_file)]
    assert len(sequential_records) == 12
    assert [scene.to_dict() for scene in parallel_detector.stream(video_file)] == sequential_records


def test_threads_may_share_a_detector(detector, ride):
    images = [picture for picture, _ in ride("cab")[::4]]
    with ThreadPoolExecutor(4) as pool:
        concurrent_records = [scene.to_dict() for scene in pool.map(detector("cab"), images)]
    assert concurrent_records == [detector("cab")(picture).to_dict() for picture in images]


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
def test_detection_needs_no_pytorch_and_no_network(photo, engine):
    script = f"""
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo", "os.fork") and os._exit(3))
import railpath
assert railpath.Detector("cab", engine={engine!r})({str(photo)!r}).paths
assert not {{"torch", "numba", "av", "scipy.spatial"}} & set(sys.modules) and not sys.modules.get("openvino_telemetry")
assert {engine!r} == "openvino" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_wrong_models_and_options_get_clear_errors(tmp_path, photo):
    shipped = (WEIGHTS_DIRECTORY / "compact-cab.onnx").read_bytes()
    (tmp_path / "cut.onnx").write_bytes(shipped[:1000] + shipped[-1000:])
    for arguments, message in [
        ({}, "choose a view"),
        ({"view": "side"}, "cab or overhead"),
        ({"view": "overhead", "model": "tpenet"}, "for the cab view"),
        ({"model": "yolo"}, "no such model"),
        ({"model": shutil.copy(WEIGHTS_DIRECTORY / "compact-along.onnx", tmp_path)}, "finds no tracks by itself"),
        ({"model": photo}, "not a railpath model"),
        ({"model": tmp_path / "cut.onnx"}, "not a railpath model"),
        ({"model": "tpenet", "settings": {"correction": "maybe"}}, "one of on, off"),
        ({"view": "cab", "settings": {"degree": 2}}, "no setting"),
    ]:
        with pytest.raises(UsageError, match=message):
            Detector(**arguments)


def test_cuda_is_rejected_where_it_is_missing():
    import onnxruntime

    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this machine has CUDA")
    with pytest.raises(UsageError, match="CUDA is not available"):
        Detector("cab", device="cuda")


def test_shipped_files_are_small():
    limits = {"compact-cab": 8e6, "compact-overhead": 8e6, "tpenet": 12e6, "dwpis": 16e6}
    assert all((WEIGHTS_DIRECTORY / f"{name}.onnx").stat().st_size <= limit for name, limit in limits.items())


def test_a_still_has_its_image_and_is_not_live(detector, picture, photo):
    for scene in (detector("cab")(picture), detector("cab")(photo)):
        assert np.array_equal(scene.image, picture)
        assert not scene.is_live
