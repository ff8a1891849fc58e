"""`--resume` and `--overwrite` never lose records or unrelated files."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import cv2
import pytest
from helpers import get_small_frames, run_detect, write_video
from PIL import Image
from streams import Server

from railpath import Camera, Detector, Lens, UsageError
from railpath.applications.batch import provenance
from railpath.applications.batch.outputs import open_record_writer
from railpath.defaults import HALF_WIDTH_M
from railpath.io.files import choose_output_directory
from railpath.io.sources.frame_source import FrameSource
from railpath.io.sources.frames import Frame

RECORDS = Path("out.jsonl")
RESUME = ("--json", RECORDS, "--resume")


@pytest.fixture(autouse=True)
def create_inputs(monkeypatch, tmp_path, ride):
    monkeypatch.chdir(tmp_path)
    for directory, image in zip(("monday", "tuesday"), get_small_frames(ride, 2)):
        Path(directory).mkdir()
        Image.fromarray(image).save(f"{directory}/a.jpg")
    write_video(Path("ride.mkv"), get_small_frames(ride, 12))


@pytest.fixture
def list_recorded_frames(records):
    return lambda: [(Path(record["source"]).name, record["frame"]) for record in records(RECORDS)]


def keep_lines(count):
    RECORDS.write_text("".join(RECORDS.read_text().splitlines(keepends=True)[:count]))


def test_a_stream_adds_to_its_records_and_drawings():
    with Server("rtsp") as server:
        assert run_detect(server.url, "--end", 0.2, "--draw", "drawn", *RESUME) == 0
        first_content = RECORDS.read_text()
        drawing = Path("drawn/live.mp4").read_bytes()
        assert run_detect(server.url, "--end", 0.2, "--draw", "drawn", *RESUME) == 0
    assert RECORDS.read_text().startswith(first_content)
    assert len(RECORDS.read_text()) > len(first_content)
    assert Path("drawn/live.mp4").read_bytes() == drawing
    assert Path("drawn/live-2.mp4").exists()


def test_only_an_inputs_own_drawing_is_replaced():
    Path("drawn").mkdir()
    shutil.copy("monday/a.jpg", "drawn/a.jpg")
    run_detect("monday", "--draw", "drawn", *RESUME)
    before = {file: file.read_bytes() for file in Path("drawn").iterdir()}
    run_detect("tuesday", "--draw", "drawn", *RESUME)
    keep_lines(1)
    run_detect("tuesday", "monday", "--draw", "drawn", *RESUME)
    assert {file.name for file in Path("drawn").iterdir()} == {"a.jpg", "a-2.jpg", "a-3.jpg"}
    assert {file: file.read_bytes() for file in before} == before
    assert before[Path("drawn/a.jpg")] == Path("monday/a.jpg").read_bytes()
    with pytest.raises(UsageError, match="exists already"):
        run_detect("tuesday", "--draw", "drawn/a.jpg", *RESUME)


def test_an_interrupted_video_is_detected_again(list_recorded_frames):
    run_detect("ride.mkv", *RESUME)
    keep_lines(11)
    with RECORDS.open("a") as lines:
        lines.write('{"version":1,"sou')
    run_detect("monday", *RESUME)
    run_detect("ride.mkv", "monday", *RESUME)
    assert list_recorded_frames() == [("a.jpg", 0), *(("ride.mkv", frame) for frame in range(12))]


def test_a_video_that_was_still_being_copied_is_not_complete(list_recorded_frames):
    complete_data = Path("ride.mkv").read_bytes()
    Path("ride.mkv").write_bytes(complete_data[: len(complete_data) // 2])
    for _ in range(2):
        assert run_detect("ride.mkv", "monday", *RESUME) == 1
    Path("ride.mkv").write_bytes(complete_data)
    assert run_detect("ride.mkv", "monday", *RESUME) == 0
    assert len(list_recorded_frames()) == len(set(list_recorded_frames())) == 13


def test_another_path_is_the_same_input(list_recorded_frames, tmp_path, monkeypatch, capsys):
    run_detect("monday", "ride.mkv", *RESUME)
    run_detect(tmp_path / "monday", "tuesday/../ride.mkv", *RESUME)
    with monkeypatch.context() as patch:
        patch.chdir("monday")
        run_detect(".", "--json", "../out.jsonl", "--resume")
    assert len(list_recorded_frames()) == 13
    assert capsys.readouterr().err.count("0 frames") == 2


def test_records_with_unresolved_paths_are_rejected(monkeypatch):
    monkeypatch.chdir("monday")
    run_detect(".", "--json", "../out.jsonl")
    monkeypatch.chdir("..")
    with pytest.raises(UsageError, match="where the run began"):
        run_detect("monday", *RESUME)


def test_views_and_excerpts_are_not_mixed(list_recorded_frames, capsys):
    run_detect("ride.mkv", "--every", 5, *RESUME)
    with pytest.raises(UsageError, match="cab view"):
        run_detect("monday", *RESUME, view="overhead")
    for other in ((), ("--every", 5, "--start", 0.1), ("--every", 5, "--end", 0.3)):
        with pytest.raises(UsageError, match="other frames"):
            run_detect("ride.mkv", *other, *RESUME)
    run_detect("ride.mkv", "--every", 5, *RESUME)
    assert "0 frames" in capsys.readouterr().err
    assert [frame for _, frame in list_recorded_frames()] == [0, 5, 10]


def test_an_unreadable_input_truncates_no_records(list_recorded_frames):
    run_detect("monday", "--json", RECORDS)
    Path("bad.mp4").write_text("x")
    assert run_detect("bad.mp4", "--json", RECORDS, "--overwrite") == 1
    assert list_recorded_frames() == [("a.jpg", 0)]
    run_detect("ride.mkv", "--json", RECORDS, "--overwrite")
    assert len(list_recorded_frames()) == 12


def test_runs_that_are_concurrent_get_separate_directories():
    assert len({choose_output_directory() for _ in range(3)}) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="needs file locks")
@pytest.mark.parametrize("option", ["--overwrite", "--resume"])
def test_records_that_are_being_written_are_locked(option):
    with open_record_writer(str(RECORDS)) as write:
        write('{"version"')
        with pytest.raises(UsageError, match="another run"):
            run_detect("monday", "--json", RECORDS, option)
    assert RECORDS.read_text() == '{"version"'


def test_records_saved_by_an_editor_are_kept(list_recorded_frames):
    run_detect("monday", *RESUME)
    RECORDS.write_text(RECORDS.read_text().strip())
    run_detect("tuesday", *RESUME)
    assert len(list_recorded_frames()) == 2


@pytest.mark.parametrize(
    "options",
    [("--model", "tpenet"), ("--camera", "camera.yaml"), ("--boxes", "boxes.json"), ("--no-steady",), ("--gauge", 1)],
)
def test_other_options_are_rejected(options):
    Camera(Lens.pinhole((200, 112), 60)).save("camera.yaml")
    Path("boxes.json").write_text("[]")
    run_detect("monday", *RESUME)
    content = RECORDS.read_bytes()
    with pytest.raises(UsageError, match=f"another {options[0].replace('no-', '')} than"):
        run_detect("monday", "tuesday", *options, *RESUME)
    assert RECORDS.read_bytes() == content


def test_an_option_file_is_compared_by_content(list_recorded_frames):
    Camera(Lens.pinhole((200, 112), 60)).save("camera.yaml")
    run_detect("monday", "--camera", "camera.yaml", *RESUME)
    shutil.copy("camera.yaml", "copy.yaml")
    run_detect("monday", "tuesday", "--camera", "copy.yaml", "--half-width", HALF_WIDTH_M, "--draw", "drawn", *RESUME)
    assert len(list_recorded_frames()) == 2
    Camera(Lens.pinhole((200, 112), 70)).save("camera.yaml")
    for options in (("--camera", "camera.yaml"), ()):
        with pytest.raises(UsageError, match="another --camera"):
            run_detect("monday", *options, *RESUME)


def test_only_replaced_inputs_are_detected_again(ride, records, capsys):
    inputs = ("monday", "tuesday", "ride.mkv")
    run_detect(*inputs, *RESUME)
    first_records = records(RECORDS)
    inverted_images = [255 - image for image in get_small_frames(ride, 12)]
    Image.fromarray(inverted_images[0]).save("monday/a.jpg")
    os.utime("monday/a.jpg", (0, 0))
    write_video(Path("ride.mkv"), inverted_images)
    Path("tuesday/a.jpg").touch()
    run_detect(*inputs, *RESUME)
    assert "13 frames" in capsys.readouterr().err
    kept, *replaced = records(RECORDS)
    assert kept == first_records[1]
    assert len(replaced) == 13
    assert not {record["fingerprint"] for record in replaced} & {record["fingerprint"] for record in first_records}


@pytest.mark.parametrize("size", [100, 1003, 5000])
def test_an_input_digest_covers_the_start_and_the_end(monkeypatch, size):
    monkeypatch.setattr(provenance, "BLOCK_BYTES", 8)
    digests = set()
    for content in (bytes(size), b"x" + bytes(size - 1), bytes(size - 1) + b"x", bytes(size + 1)):
        Path("a.mp4").write_bytes(content)
        digests.add(provenance.compute_input_digest(FrameSource("a.mp4", "video")))
    assert len(digests) == 4


def test_records_without_provenance_resume_with_a_note(list_recorded_frames, records, capsys):
    """Versions up to 0.5.0 wrote neither key."""
    run_detect("monday", "ride.mkv", *RESUME)
    legacy_records = [
        {key: value for key, value in record.items() if key not in ("provenance", "fingerprint")}
        for record in records(RECORDS)
    ]
    content = "".join(json.dumps(record) + "\n" for record in legacy_records)
    RECORDS.write_text(content)
    Path("boxes.json").write_text("[]")
    with pytest.raises(UsageError, match="--boxes"):
        run_detect("tuesday", "--boxes", "boxes.json", *RESUME)
    assert run_detect("monday", "ride.mkv", "tuesday", *RESUME) == 0
    assert "13 records in out.jsonl do not state their model" in capsys.readouterr().err
    assert RECORDS.read_text().startswith(content)
    assert len(list_recorded_frames()) == 14
    os.utime("monday/a.jpg", (time.time() + 60,) * 2)
    run_detect("monday", *RESUME)
    assert "provenance" in records(RECORDS)[-1]
    assert (records(RECORDS)[-1]["source"], len(list_recorded_frames())) == (str(Path("monday/a.jpg")), 14)


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("std::bad_alloc"), cv2.error("Insufficient memory")])
@pytest.mark.parametrize(
    ("owner", "name"), [(Frame, "get_image"), (Detector, "predict_scene")], ids=["decoding", "inference"]
)
def test_out_of_memory_fails_only_that_input(list_recorded_frames, monkeypatch, capsys, error, owner, name):
    original = getattr(owner, name)

    def fail_for_monday(*arguments):
        if any(isinstance(frame, Frame) and "monday" in frame.source for frame in arguments):
            raise error
        return original(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, fail_for_monday)
        assert run_detect("ride.mkv", "monday", "tuesday", "--end", 0.05, *RESUME) == 1
    assert f"{Path('monday/a.jpg')}: out of memory" in capsys.readouterr().err
    assert list_recorded_frames() == [("ride.mkv", 0), ("ride.mkv", 1), ("a.jpg", 0)]
