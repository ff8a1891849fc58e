"""Footage in, records and drawings out. `make newest` also runs this on the newest Python and libraries."""

import av
import numpy as np
import pillow_heif
import pytest
from helpers import measure_gap_px, write_video
from PIL import Image

from railpath import Detector, Scene


def measure_error_px(predicted, target):
    return min(measure_gap_px(predicted.paths[0].center, path.center) for path in target.paths)


def test_a_video_gives_records_and_a_drawing(cli, records, tmp_path, ride):
    images, targets = zip(*ride("cab")[:10])
    write_video(tmp_path / "in.mp4", images)

    cli("detect", "in.mp4", "--view", "cab", "--json", "out.jsonl", "--draw", "out.mp4")

    predicted = [Scene.from_dict(record) for record in records(tmp_path / "out.jsonl")]
    assert max(measure_error_px(*pair) for pair in zip(predicted, targets, strict=True)) < 4
    with av.open(str(tmp_path / "out.mp4")) as container:
        drawn = np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    change = np.abs(drawn.astype(int) - np.array(images)).max(axis=-1)
    assert np.median(change) < 10, "the image keeps its colours"
    assert (change > 50).mean() > 0.002, "the rails are drawn"


def test_pictures_as_cameras_save_them(cli, records, tmp_path, ride):
    image, target = ride("cab")[0]
    (tmp_path / "in").mkdir()
    for suffix in ("jpg", "png", "webp", "avif", "tiff"):
        Image.fromarray(image).save(tmp_path / f"in/photo.{suffix}", quality=90 if suffix != "tiff" else None)
    pillow_heif.from_pillow(Image.fromarray(image)).save(tmp_path / "in/photo.heic", quality=90)

    predicted = records(cli("detect", "in", "--view", "cab", "--json", "-").stdout)

    assert len(predicted) == 6
    assert max(measure_error_px(Scene.from_dict(record), target) for record in predicted) < 4


def test_a_bag(tmp_path, ride, detector):
    image, target = ride("cab")[0]
    rosbag2 = pytest.importorskip("rosbags.rosbag2")
    typesys = pytest.importorskip("rosbags.typesys")
    store = typesys.get_typestore(typesys.Stores.LATEST)
    kind = "sensor_msgs/msg/Image"
    header = store.types["std_msgs/msg/Header"](store.types["builtin_interfaces/msg/Time"](1, 0), "camera")
    height, width = image.shape[:2]
    message = store.types[kind](header, height, width, "rgb8", 0, 3 * width, image.ravel())
    with rosbag2.Writer(tmp_path / "bag", version=9) as writer:
        writer.write(writer.add_connection("/camera", kind, typestore=store), 1, store.serialize_cdr(message, kind))

    [scene] = detector("cab").stream(tmp_path / "bag")

    assert measure_error_px(scene, target) < 4


@pytest.mark.parametrize("view", ["cab", "overhead"])
def test_both_engines_find_the_same_tracks(plain_line, detector, view):
    image = plain_line(view)
    default_tracks = detector(view)(image).tracks
    other = Detector(view, engine="onnxruntime")(image).tracks
    assert min(measure_gap_px(other[0].center, track.center) for track in default_tracks) < 2


def test_rendered_labels_are_converted_and_scored(cli):
    cli("render", "scenes", "--view", "overhead", "--count", 2, "--only", "several-tracks")
    cli("convert", "scenes", "coco.json", "--to", "coco")
    assert "center_f" in cli("eval", "coco.json", "--view", "overhead").stdout
