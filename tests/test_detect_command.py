import os
import shutil
import signal
import subprocess
import sys
import time

import av
import numpy as np
import pytest
from helpers import get_small_frames, measure_gap_px, run_detect, write_video
from PIL import Image

from railpath import UsageError
from railpath.io.sources.video import read_video

CAB = ("--view", "cab")


def test_default_outputs_never_replace_earlier_ones(cli, records, tmp_path, photo):
    assert "railpath-out" in cli("detect", photo, *CAB).stderr
    assert "run-2" in cli("detect", photo, *CAB).stderr
    [record] = records(tmp_path / "railpath-out/records.jsonl")
    assert (record["version"], record["source"], record["frame"], record["time"]) == (1, str(photo), 0, None)
    assert len(record["paths"][0]["left"]) == len(record["paths"][0]["center"])
    assert Image.open(tmp_path / "railpath-out/run-2/photo.png").size == (800, 448)


def test_the_view_is_never_guessed(cli, photo):
    assert "choose a view" in cli("detect", photo, status=2).stderr


def test_bad_inputs_do_not_affect_others(cli, records, tmp_path, photo):
    (tmp_path / "broken.jpg").write_text("x")
    (tmp_path / "empty.mp4").touch()
    result = cli("detect", "gone.jpg", "broken.jpg", "empty.mp4", photo, *CAB, "--json", "-", status=1)
    assert [line.split(": ")[1] for line in result.stderr.splitlines()[:3]] == ["gone.jpg", "broken.jpg", "empty.mp4"]
    assert len(records(result.stdout)) == 1


def test_outputs_preserve_inputs_and_earlier_results(cli, tmp_path, photo):
    before = photo.read_bytes()
    for output in (("--draw", photo), ("--draw", "."), ("--json", photo)):
        assert "is an input" in cli("detect", photo, *CAB, *output, "--overwrite", status=2).stderr
    assert photo.read_bytes() == before
    (tmp_path / "old.jsonl").write_text("precious\n")
    assert "--overwrite" in cli("detect", photo, *CAB, "--json", "old.jsonl", status=2).stderr
    assert "cannot be resumed" in cli("detect", photo, *CAB, "--json", "old.jsonl", "--resume", status=2).stderr
    assert (tmp_path / "old.jsonl").read_text() == "precious\n"


def test_inputs_of_one_name_do_not_collide_and_drawings_are_not_inputs(cli, records, tmp_path, photo):
    (tmp_path / "more").mkdir()
    shutil.copy(photo, tmp_path / "more/PHOTO.png")
    for _ in range(2):
        assert len(records(cli("detect", ".", *CAB, "--draw", "drawn", "--json", "-", "--overwrite").stdout)) == 2
    assert len({file.name.lower() for file in (tmp_path / "drawn").iterdir()}) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_failed_writes_get_one_line(cli, tmp_path, photo, picture):
    assert (
        cli("detect", photo, *CAB, "--json", "/dev/full", status=1).stderr
        == "railpath: /dev/full: No space left on device\n"
    )
    (tmp_path / "full.mp4").symlink_to("/dev/full")
    video = write_video(tmp_path / "in.mp4", [picture] * 3)
    assert "No space left" in cli("detect", video, *CAB, "--draw", "full.mp4", status=1).stderr
    reader, writer = os.pipe()
    os.close(reader)
    assert (
        cli("detect", photo, *CAB, "--json", "-", stdout=writer, status=1).stderr
        == "railpath: standard output: Broken pipe\n"
    )
    os.close(writer)


@pytest.mark.skipif(sys.platform != "linux", reason="needs file modes and setpriv")
@pytest.mark.parametrize("output", [(), ("--json", "out.jsonl"), ("--draw", "out.png"), ("--draw", "drawn")])
def test_a_read_only_directory_gets_one_line(tmp_path, photo, output):
    (tmp_path / "locked").mkdir(0o555)
    # Root can write anywhere unless it drops this capability.
    as_user = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    command = [*as_user, sys.executable, "-m", "railpath", "detect", photo, *CAB, *output]
    result = subprocess.run(command, cwd=tmp_path / "locked", capture_output=True, text=True)
    name = output[1] if output else "railpath-out"
    assert (result.returncode, result.stderr) == (1, f"railpath: {name}: Permission denied\n")


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP", "SIGKILL"])
def test_an_interrupted_run_leaves_valid_outputs_and_resumes(
    monkeypatch, offline, records, tmp_path, photo, ride, name
):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "long.mp4", get_small_frames(ride, 200))
    arguments = ["photo.png", "long.mp4", "--json", "out.jsonl", "--draw", "drawn"]
    record_file = tmp_path / "out.jsonl"

    def restore_signals():
        # A shell makes its background jobs ignore these signals.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    command = [sys.executable, "-m", "railpath", "detect", *arguments, *CAB]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=restore_signals, env=offline.environment())
    while process.poll() is None and not (record_file.exists() and record_file.read_text().count("\n") > 60):
        time.sleep(0.01)
    process.send_signal(getattr(signal, name))
    assert b"Traceback" not in process.communicate()[1]
    record_count = len(records(record_file))
    assert 60 < record_count < 201
    with av.open("drawn/long.mp4") as drawing:
        assert len(list(drawing.decode())) >= (25 if name == "SIGKILL" else record_count - 2)
    assert run_detect(*arguments, "--resume") == 0
    assert [record["frame"] for record in records(record_file)] == [0, *range(200)]
    assert sorted(file.name for file in (tmp_path / "drawn").iterdir()) == ["long.mp4", "photo.png"]
    assert len(list(read_video(tmp_path / "drawn/long.mp4"))) == 200


def test_start_end_and_every(tmp_path, ride, records):
    video = write_video(tmp_path / "a.mp4", get_small_frames(ride, 40))
    outputs = ("--json", tmp_path / "a.jsonl", "--draw", tmp_path / "drawn.mp4")
    assert run_detect(video, "--start", 0.8, "--end", 1.2, "--every", 5, *outputs) == 0
    assert [(record["frame"], record["time"]) for record in records(tmp_path / "a.jsonl")] == [(20, 0.8), (25, 1.0)]
    assert [frame.time for frame in read_video(tmp_path / "drawn.mp4")] == [0, 0.2]
    with pytest.raises(UsageError, match="before the end"):
        run_detect(video, "--start", 2, "--end", 1)


def test_a_map_is_left_to_the_map_command(tmp_path, photo):
    with pytest.raises(UsageError, match="railpath map"):
        run_detect(photo, "--json", tmp_path / "tracks.GeoJSON")
    assert not (tmp_path / "tracks.GeoJSON").exists()


@pytest.mark.parametrize("view", ["cab", "overhead"])
def test_a_processor_with_only_avx2_finds_the_same_rails(cli, records, plain_line, tmp_path, view):
    Image.fromarray(plain_line(view)).save(tmp_path / "still.png")
    default_tracks, avx2_tracks = (
        records(cli("detect", "still.png", "--view", view, "--json=-", env=os.environ | kernels).stdout)[0]["tracks"]
        for kernels in ({}, {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    )
    assert len(avx2_tracks) == len(default_tracks) > 0
    assert measure_gap_px(np.array(avx2_tracks[0]["left"]), np.array(default_tracks[0]["left"])) < 0.5
