"""The directory that `railpath review` writes, and the one that it makes of marks."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import run_detect, write_video
from PIL import ExifTags, Image
from reviews import (
    HEIGHT,
    WIDTH,
    create_numbered_image,
    create_numbered_scene,
    decode_frame_number,
    get_route_x,
    write_ride,
)
from typer.main import Typer, get_command

from railpath import Detector, InputError, UsageError, read_labels
from railpath.applications.review.page import write_review
from railpath.cli.review import review as review_command
from railpath.io.formats import records
from railpath.io.sources.fingerprint import FINGERPRINT_KEY, compute_fingerprint
from railpath.io.sources.images import read_image
from railpath.io.sources.video import read_video

CONSTANT_TIMES = [number / 25 for number in range(30)]
SPARSE_TIMES = [number / 5 for number in range(48)]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_review(*arguments):
    app = Typer()
    app.command()(review_command)
    return get_command(app)(list(map(str, arguments)), standalone_mode=False)


def read_summary(directory="out"):
    return json.loads(
        Path(directory, "review-files/ride.js").read_text().removeprefix("receiveRide(").removesuffix(");\n")
    )


def get_footage_copy(directory="out"):
    [file] = Path(directory, "review-files/footage").iterdir()
    return file


def read_packets(file):
    with av.open(str(file)) as container:
        return [bytes(packet) for packet in container.demux(video=0) if packet.size]


def save_marks(*marks):
    Path("marks.json").write_text(json.dumps({"marks": [{"source": name, "frame": frame} for name, frame in marks]}))


def test_page_shows_the_footage_and_not_its_drawing():
    write_video(Path("ride.mp4"), list(map(create_numbered_image, range(3))))
    run_detect("ride.mp4")
    assert run_review("railpath-out/records.jsonl", "--out", "out") == 0
    assert read_packets(get_footage_copy()) == read_packets("ride.mp4")
    assert Path("out/events.csv").read_text(encoding="utf-8-sig").startswith("kind,source,frame,time,")


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.webm", "libvpx-vp9"), ("b.webm", "libvpx")]
)
def test_video_that_browsers_play_is_not_reencoded(tmp_path, name, codec):
    write_review(write_ride(tmp_path, CONSTANT_TIMES, name, codec=codec), "out")
    assert read_packets(get_footage_copy()) == read_packets(name)


@pytest.mark.parametrize(
    ("excerpt", "encoding", "expected"),
    [
        (slice(10, 19, 4), {}, list(range(10, 19))),
        (slice(12, 19, 3), {}, [12, 15, 18]),
        (slice(0, 7), {"g": "25", "bf": "3", "b_strategy": "0"}, list(range(7))),
    ],
    ids=["starts at a key frame", "starts after a key frame", "ends on a B-frame"],
)
def test_no_frame_outside_the_records_is_copied(tmp_path, excerpt, encoding, expected):
    write_review(write_ride(tmp_path, CONSTANT_TIMES, excerpt=excerpt, encoding=encoding), "out")
    assert [decode_frame_number(frame.pixels) for frame in read_video(get_footage_copy())] == expected


def test_a_copy_keeps_the_rotation(tmp_path):
    write_video(Path("ride.mp4"), [np.rot90(create_numbered_image(5), -1)] * 2, rotation=90)
    records.write([create_numbered_scene(0, 0.0)], Path("ride.jsonl"))
    write_review("ride.jsonl", "out")
    assert decode_frame_number(next(read_video(get_footage_copy())).pixels) == 5


def test_output_contains_no_absolute_path(tmp_path):
    def modify_scene(scene):
        scene.source = str(tmp_path / "ride.mp4")
        scene.paths = []

    write_review(write_ride(tmp_path, CONSTANT_TIMES, modify_scene=modify_scene), "out")
    assert not any(tmp_path.name.encode() in file.read_bytes() for file in Path("out").rglob("*.*"))


def test_moved_footage_requires_the_footage_option(tmp_path):
    def modify_scene(scene):
        scene.extra[FINGERPRINT_KEY] = compute_fingerprint(create_numbered_image(scene.frame))

    write_ride(tmp_path, CONSTANT_TIMES, modify_scene=modify_scene)
    Path("disk").mkdir()
    shutil.move("ride.mp4", "disk")
    with pytest.raises(InputError, match=r"ride.mp4: not found.*--footage"):
        write_review("ride.jsonl", "out")
    assert not Path("out").exists()
    assert run_review("ride.jsonl", "--out", "out", "--footage", "disk") == 0
    shutil.move("disk/ride.mp4", "renamed.mp4")
    assert run_review("ride.jsonl", "--out", "other", "--footage", "renamed.mp4") == 0


def test_ambiguous_footage_is_rejected(tmp_path):
    Path("results").mkdir()
    write_ride(tmp_path / "results", CONSTANT_TIMES)
    shutil.copy("results/ride.mp4", ".")
    with pytest.raises(InputError, match="could be"):
        write_review("results/ride.jsonl", "out")


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
@pytest.mark.parametrize(
    ("images", "rate", "difference"),
    [
        ([create_numbered_image(0)[::2, ::2]] * 30, 25, "its size is 160×90, and theirs is 320×180"),
        ([create_numbered_image(0)] * 10, 25, "no frame at 0.4 s|ends before frame 10"),
        ([create_numbered_image(0)] * 40, 30, "no frame at 0.04 s"),
    ],
)
def test_footage_of_another_size_or_timing_is_rejected(tmp_path, codec, images, rate, difference):
    write_ride(tmp_path, CONSTANT_TIMES)
    write_video(Path("ride.mp4"), images, rate=rate, codec=codec)
    with pytest.raises(InputError, match=f"ride.mp4: does not match the records: .*({difference})"):
        write_review("ride.jsonl", "out")


def test_a_stream_is_not_opened():
    records.write([create_numbered_scene(0, 0.0, "rtsp://127.0.0.1:9/live")], Path("live.jsonl"))
    with pytest.raises(InputError, match="names no file"):
        write_review("live.jsonl", "out")


def test_missing_still_does_not_affect_the_others(capsys):
    Image.fromarray(create_numbered_image(1)).save(
        "a.tif", append_images=[Image.fromarray(create_numbered_image(2))], save_all=True
    )
    records.write(
        [
            create_numbered_scene(0, None, "gone.jpg"),
            create_numbered_scene(0, None, "a.tif"),
            create_numbered_scene(1, None, "a.tif"),
        ],
        Path("r.jsonl"),
    )
    assert run_review("r.jsonl", "--out", "out") == 1
    assert "gone.jpg: not found" in capsys.readouterr().err
    missing, *files = (clip["file"] for clip in read_summary()["clips"])
    assert missing is None
    assert [decode_frame_number(read_image(Path("out/review-files/footage", file))) for file in files] == [1, 2]


def test_page_is_replaced_only_with_overwrite_and_on_success(tmp_path):
    write_review(write_ride(tmp_path, CONSTANT_TIMES), "out")
    Path("out/notes.txt").write_text("mine")
    with pytest.raises(UsageError, match="--overwrite"):
        write_review("ride.jsonl", "out")
    with pytest.raises(UsageError, match="is an input"):
        write_review("ride.jsonl", "out", footage=get_footage_copy(), overwrite=True)
    assert len(read_summary()["uncertainties"]) == 30
    write_review(write_ride(tmp_path, CONSTANT_TIMES[:5]), "out", overwrite=True)
    assert len(read_summary()["uncertainties"]) == 5
    assert {entry.name for entry in Path("out").iterdir()} == {"events.csv", "index.html", "notes.txt", "review-files"}


def test_proposals_are_the_most_uncertain_distinct_frames():
    rng = np.random.default_rng(0)
    backgrounds = [np.kron(rng.integers(0, 255, (9, 16, 3)), np.ones((20, 20, 1))).astype(np.uint8) for _ in range(5)]
    # The train stands for a long time at the lowest score.
    background_indices = [0] * 10 + [1] * 160 + [2] * 10 + [3] * 10 + [4] * 10
    scores = [1.0, 0.3, 0.8, 0.5, 1.0]
    write_video(Path("ride.mp4"), [backgrounds[index] for index in background_indices], rate=5)
    scenes = [create_numbered_scene(0, number / 5) for number in range(len(background_indices))]
    for number, scene in enumerate(scenes):
        scene.frame = number
        scene.paths[0].score = scores[background_indices[number]]
    records.write(scenes, Path("ride.jsonl"))
    write_review("ride.jsonl", "out")
    assert [background_indices[index] for index in read_summary()["proposals"]] == [1, 3, 2]


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": {"g": "12", "bf": "3", "b_strategy": "0"}},
        {"name": "ride.webm", "codec": "libvpx", "encoding": {"g": "12"}},
        {"name": "ride.avi", "codec": "mpeg4"},
    ],
    ids=["h264", "vp8", "re-encoded"],
)
def test_a_proposal_shows_its_own_frame(tmp_path, options):
    def modify_scene(scene):
        scene.paths[0].score = 0.1 if scene.frame in (18, 29, 47) else 1.0

    write_review(
        write_ride(tmp_path, SPARSE_TIMES, excerpt=slice(15, None), modify_scene=modify_scene, **options), "out"
    )
    thumbnails = Path("out/review-files/proposals").iterdir()
    displayed = {15 + int(file.stem): decode_frame_number(read_image(file)) for file in thumbnails}
    assert len(displayed) >= 2
    assert all(frame == number for frame, number in displayed.items()), displayed


def test_reencoded_video_has_frequent_key_frames(tmp_path):
    write_review(write_ride(tmp_path, SPARSE_TIMES, "ride.avi", codec="mpeg4"), "out")
    with av.open(str(get_footage_copy())) as container:
        keys = np.flatnonzero([packet.is_keyframe for packet in container.demux(video=0)])
    assert np.diff([*keys, len(SPARSE_TIMES)]).max() <= 15


@pytest.mark.parametrize("name", ["ride.mp4", "ride.mkv"])
def test_marks_become_a_labelme_directory(tmp_path, name):
    write_ride(tmp_path, [number / 2 for number in range(60)], name, slice(1, None, 2))
    save_marks((name, 57), (name, 3), (name, 31))
    run_review("ride.jsonl", "--marks", "marks.json", "--out", "labels")
    scenes = sorted(read_labels("labels").scenes, key=lambda scene: scene.source)
    assert [Path(scene.source).name for scene in scenes] == ["ride-000003.jpg", "ride-000031.jpg", "ride-000057.jpg"]
    assert [decode_frame_number(read_image(Path(scene.source))) for scene in scenes] == [3, 31, 57]
    assert [scene.paths[0].center[0, 0] for scene in scenes] == pytest.approx(
        list(map(get_route_x, [3, 31, 57])), abs=0.1
    )
    with pytest.raises(UsageError, match="exists already"):
        run_review("ride.jsonl", "--marks", "marks.json", "--out", "labels")


def test_marked_stills_with_the_same_name_are_distinguished():
    for number, directory in enumerate(["photos/a", "photos/b"]):
        Path(directory).mkdir(parents=True)
        Image.fromarray(create_numbered_image(number)).save(f"{directory}/1.png")
    records.write(
        [replace(create_numbered_scene(0, None), source=f"photos/{name}/1.png") for name in "ab"], Path("r.jsonl")
    )
    save_marks(("b/1.png", 0))
    run_review("r.jsonl", "--marks", "marks.json", "--out", "labels")
    [scene] = read_labels("labels").scenes
    assert (decode_frame_number(read_image(Path(scene.source))), scene.width, scene.height) == (1, WIDTH, HEIGHT)


def test_marks_of_other_records_are_rejected(tmp_path):
    write_ride(tmp_path, CONSTANT_TIMES)
    save_marks(("other.mp4", 3))
    with pytest.raises(InputError, match=r"marks frame 3 of other.mp4, but ride.jsonl has no record of it"):
        run_review("ride.jsonl", "--marks", "marks.json", "--out", "labels")
    with pytest.raises(InputError, match="should be a list that the page saved"):
        run_review("ride.jsonl", "--marks", "ride.jsonl", "--out", "labels")


def write_stills(*names, **save_options):
    """Writes a numbered image for each name, and their records as r.jsonl."""
    for number, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(create_numbered_image(number)).save(name, **save_options)
    scenes = [replace(create_numbered_scene(0, None, str(name)), paths=[]) for name in names]
    records.write(scenes, Path("r.jsonl"))


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        (["secret/a.png", "private/x/b.png"], ["a.png", "b.png"]),
        (["secret/a/1.png", "secret/b/1.png", "private/2.png"], ["a/1.png", "b/1.png", "2.png"]),
        (["secret/x/1.png", "private/y/1.png"], ["1.png (1)", "1.png (2)"]),
    ],
)
def test_sources_are_named_without_their_directories(tmp_path, sources, expected):
    write_stills(*(tmp_path / source for source in sources))
    write_review("r.jsonl", "out")
    clips = read_summary()["clips"]
    assert [clip["name"] for clip in clips] == expected
    assert [row.split(",")[1] for row in Path("out/events.csv").read_text("utf-8").splitlines()[1:]] == expected
    contents = b"".join(file.read_bytes() for file in Path("out").rglob("*.*"))
    assert b"secret" not in contents
    assert b"private" not in contents
    save_marks((expected[1], 0))
    run_review("r.jsonl", "--marks", "marks.json", "--out", "labels")
    assert [decode_frame_number(read_image(file)) for file in Path("labels").glob("*.png")] == [1]


def test_exported_stills_have_no_gps_position():
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N", ExifTags.GPS.GPSLatitude: (46.0, 19.0, 0.0)}
    write_stills("a.jpg", exif=exif, xmp=b"<x drone-dji:GpsLatitude='46.3'/>")
    save_marks(("a.jpg", 0))
    run_review("r.jsonl", "--out", "out")
    run_review("r.jsonl", "--marks", "marks.json", "--out", "labels")
    assert Image.open("a.jpg").getexif().get_ifd(ExifTags.IFD.GPSInfo)
    for file in (Path("labels/a.jpg"), get_footage_copy()):
        assert not Image.open(file).getexif().get_ifd(ExifTags.IFD.GPSInfo)
        assert b"GpsLatitude" not in file.read_bytes()


@pytest.mark.parametrize("has_fingerprint", [True, False], ids=["fingerprint", "rails"])
def test_other_video_of_the_same_size_and_timing_is_rejected(ride, has_fingerprint):
    images = [image for image, _ in ride("cab")[:3]]
    write_video(Path("ride.mp4"), images)
    write_video(Path("recompressed.mp4"), images, encoding={"crf": "28"})
    write_video(Path("other.mp4"), [np.roll(image, image.shape[1] // 4, axis=1) for image in images])
    scenes = list(Detector("cab").stream("ride.mp4"))
    for scene in scenes if has_fingerprint else []:
        scene.extra = {FINGERPRINT_KEY: compute_fingerprint(scene.image)}
    records.write(scenes, Path("ride.jsonl"))
    save_marks(("ride.mp4", 1))
    assert write_review("ride.jsonl", "out", footage="recompressed.mp4").problems == []
    for options in ([], ["--marks", "marks.json"]):
        with pytest.raises(InputError, match=r"other.mp4: does not match the records: its frame 0 has different"):
            run_review("ride.jsonl", "--out", "rejected", "--footage", "other.mp4", *options)
    assert not Path("rejected").exists()


def test_overwrite_keeps_user_files_and_removes_stale_output():
    write_stills("a.png", "b.png")
    write_review("r.jsonl", "out")
    user_files = [Path("out/review-files", name) for name in ("notes.txt", "footage/7.jpg", "footage/0.json")]
    for file in user_files:
        file.write_text("mine")
    write_stills("a.png")
    write_review("r.jsonl", "out", overwrite=True)
    assert [file.read_text() for file in user_files] == ["mine"] * 3
    assert not Path("out/review-files/footage/1.jpg").exists()


@pytest.mark.parametrize("name", ["index.html", "events.csv"])
@pytest.mark.parametrize("has_page", [True, False])
def test_overwrite_does_not_replace_a_modified_or_foreign_file(name, has_page):
    write_stills("a.png")
    Path("out").mkdir()
    if has_page:
        write_review("r.jsonl", "out")
    with Path("out", name).open("a") as stream:
        stream.write("mine")
    with pytest.raises(UsageError, match=f"{name}: (was modified|is not railpath's output)"):
        write_review("r.jsonl", "out", overwrite=True)
    assert Path("out", name).read_text("utf-8").endswith("mine")


def test_overwrite_replaces_a_page_of_version_0_5_0():
    old_summary = {"doubts": [0, 0], "chunkSize": 100, "clips": [{"file": "0.jpg"}, {"file": "1.jpg"}], "proposals": []}
    Path("out/review-files/footage").mkdir(parents=True)
    Path("out/review-files/ride.js").write_text(f"receiveRide({json.dumps(old_summary)});\n")
    for name in ("index.html", "events.csv", *(f"review-files/{name}" for name in ("lists.js", "main.js", "mine.js"))):
        Path("out", name).write_text("old")
    Path("out/review-files/footage/1.jpg").write_text("old")
    write_stills("a.png")
    write_review("r.jsonl", "out", overwrite=True)
    assert [file.name for file in Path("out").rglob("*.*") if file.read_bytes() == b"old"] == ["mine.js"]


def test_overwrite_keeps_corrected_labels_and_updates_the_others(tmp_path, capsys):
    write_ride(tmp_path, CONSTANT_TIMES)
    save_marks(("ride.mp4", 1), ("ride.mp4", 2))
    run_review("ride.jsonl", "--marks", "marks.json", "--out", "labels")
    corrected = Path("labels/ride-000001.json")
    corrected.write_text(corrected.read_text().replace("route rail", "rail"))
    expected = corrected.read_text()
    write_ride(tmp_path, CONSTANT_TIMES, modify_scene=lambda scene: scene.paths.clear())
    run_review("ride.jsonl", "--marks", "marks.json", "--out", "labels", "--overwrite")
    assert corrected.read_text() == expected
    assert json.loads(Path("labels/ride-000002.json").read_text())["shapes"] == []
    assert "Kept 1" in capsys.readouterr().err


def test_export_does_not_replace_another_image_with_the_same_name():
    write_stills("a/1.png", "b/1.png")
    for name in ("a/1.png", "b/1.png"):
        save_marks((name, 0))
        run_review("r.jsonl", "--marks", "marks.json", "--out", "labels", "--overwrite")
    assert [decode_frame_number(read_image(Path("labels", name))) for name in ("1.png", "1-2.png")] == [0, 1]


def test_saved_marks_resolve_after_an_image_is_added():
    write_stills("x/a/1.png", "x/a/2.png")
    write_review("r.jsonl", "out")
    source_id = read_summary()["clips"][0]["sourceId"]
    write_stills("x/a/1.png", "x/a/2.png", "y/1.png")
    marks = [{"source": "1.png", "source_id": source_id, "frame": 0}, {"source": "a/2.png", "frame": 0}]
    Path("marks.json").write_text(json.dumps({"marks": marks}))
    run_review("r.jsonl", "--marks", "marks.json", "--out", "labels")
    assert [decode_frame_number(read_image(Path("labels", name))) for name in ("1.png", "2.png")] == [0, 1]
    save_marks(("1.png", 0))
    with pytest.raises(InputError, match=r"1.png could be x/a/1.png or y/1.png"):
        run_review("r.jsonl", "--marks", "marks.json", "--out", "other")
